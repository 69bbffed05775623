/* State in one word, over either encoding of the reasons. The low byte holds all but the reasons. */
#ifndef WEFT_STATE_ONE_WORD_H
#define WEFT_STATE_ONE_WORD_H

#if WHY_IS_FLAGS
struct state {
    uint64_t word;
};
enum { STATE_WHY_SHIFT = 32 };
#else
struct state {
    _Alignas(uint64_t) uint32_t word;
    weft_reasons several;
};
enum { STATE_WHY_SHIFT = 24 };
#endif

enum {
    STATE_MASKING = WEFT_MASKED | WEFT_UNINTERRUPTIBLE,
    STATE_THROWS_SHIFT = 2,
    STATE_THROWS = (THROWS_QUEUED | THROWS_RAISED) << STATE_THROWS_SHIFT,
    STATE_RAISED = THROWS_RAISED << STATE_THROWS_SHIFT,
    STATE_PINNED = 1 << 4,
    STATE_NEXT_SHIFT = 5,
    STATE_NEXT = 7 << STATE_NEXT_SHIFT
};

INLINE why_t state_why(const struct state *s)
{
    return s->word >> STATE_WHY_SHIFT;
}

INLINE weft_reasons state_side(const struct state *s)
{
#if WHY_IS_FLAGS
    return state_why(s);
#else
    return s->several;
#endif
}

INLINE void state_replace(struct state *s, uint64_t field, uint64_t bits)
{
    s->word = (s->word & ~field) | bits;
}

INLINE void state_init(struct state *s, enum what_next next, weft_masking masking)
{
    s->word = next << STATE_NEXT_SHIFT | masking;
}

INLINE void state_set_next(struct state *s, enum what_next next)
{
    state_replace(s, STATE_NEXT, next << STATE_NEXT_SHIFT);
}

INLINE void state_block(struct state *s, weft_reasons reasons)
{
    why_t why = why_of(reasons);
#if !WHY_IS_FLAGS
    if (why == WHY_SEVERAL)
        s->several = reasons;
#endif
    s->word |= (uint64_t)why << STATE_WHY_SHIFT;
}

INLINE void state_unblock(struct state *s)
{
    s->word = (uint8_t)s->word;
}

INLINE void state_set_masking(struct state *s, weft_masking masking)
{
    state_replace(s, STATE_MASKING, masking);
}

INLINE void state_set_pinned(struct state *s, bool pinned)
{
    state_replace(s, STATE_PINNED, pinned ? STATE_PINNED : 0);
}

INLINE void state_set_throws(struct state *s, enum throws which, bool set)
{
    state_replace(s, which << STATE_THROWS_SHIFT, set ? which << STATE_THROWS_SHIFT : 0);
}

INLINE enum what_next state_next(const struct state *s)
{
    return (s->word & STATE_NEXT) >> STATE_NEXT_SHIFT;
}

INLINE weft_masking state_masking(const struct state *s)
{
    return s->word & STATE_MASKING;
}

INLINE bool state_is_pinned(const struct state *s)
{
    return s->word & STATE_PINNED;
}

INLINE bool state_has_throws(const struct state *s, enum throws which)
{
    return s->word & which << STATE_THROWS_SHIFT;
}

INLINE bool state_is_blocked(const struct state *s)
{
    return state_why(s);
}

INLINE weft_reasons state_reasons(const struct state *s)
{
    return why_reasons(state_why(s), state_side(s));
}

INLINE bool state_waits_for(const struct state *s, state_filter any)
{
    return why_is_any_of(state_why(s), state_side(s), any);
}

INLINE bool state_must_raise(const struct state *s)
{
    return unlikely(s->word & STATE_THROWS) && !(s->word & STATE_MASKING);
}

INLINE bool state_is_interruptible(const struct state *s)
{
    if (s->word & (STATE_RAISED | WEFT_UNINTERRUPTIBLE))
        return false;
    return !(s->word & WEFT_MASKED) || !state_waits_for(s, state_filter_of(UNINTERRUPTIBLE_REASONS));
}

INLINE weft_stop state_stop_code(const struct state *s)
{
    return why_stop_code(state_why(s), state_side(s));
}

#endif
