/* A model of the state in GHC's thread object, in the same two choices as weft's four representations. */
#ifndef WEFT_STUDY_GHC_TSO_H
#define WEFT_STUDY_GHC_TSO_H

#include "sample.h"
#include "state/state.h"

#if defined(WEFT_STATE_FLAGS) || defined(WEFT_STATE_FUSED)
#define TSO_WHY_IS_FLAGS 1
#define WHY(number) (1 << (number))
#else
#define TSO_WHY_IS_FLAGS 0
#define WHY(number) (number)
#endif

/* GHC 9.0.2's constants. Those that weft shares come from its table of reasons. */
enum why_blocked {
    NotBlocked = WHY(WEFT_STATUS_RUNNING),
    BlockedOnMVar = WHY(STATUS_OF_MVAR),
    BlockedOnMVarRead = WHY(STATUS_OF_MVAR_READ),
    BlockedOnBlackHole = WHY(STATUS_OF_THUNK),
    BlockedOnRead = WHY(STATUS_OF_READ),
    BlockedOnWrite = WHY(STATUS_OF_WRITE),
    BlockedOnDelay = WHY(STATUS_OF_DELAY),
    BlockedOnSTM = WHY(STATUS_OF_STM),
    BlockedOnCCall = WHY(STATUS_OF_FOREIGN),
    BlockedOnCCall_Interruptible = WHY(STATUS_OF_FOREIGN_INTERRUPTIBLE),
    BlockedOnMsgThrowTo = WHY(STATUS_OF_THROW_TO),
    ThreadMigrating = WHY(13),
    BlockedOnIOCompletion = WHY(15)
};
enum tso_next { ThreadRunGHC = 1, ThreadInterpret, ThreadKilled, ThreadComplete };
enum tso_flag { TSO_LOCKED = 2, TSO_BLOCKEX = 4, TSO_INTERRUPTIBLE = 8, TSO_ALLOC_LIMIT = 256 };

#if defined(WEFT_STATE_PACKED) || defined(WEFT_STATE_FUSED)

/* The flags gain one for a pending throw and one for a thread that has ended. The other two fields lie
 * where a narrower load reaches them. */
struct tso {
    _Alignas(16) uint64_t word;
};
enum { TSO_THROWN_AT = 1 << 9, TSO_ENDED = 1 << 10, TSO_NEXT_SHIFT = 16, TSO_WHY_SHIFT = 32 };

INLINE struct tso tso_make(unsigned next, unsigned why, unsigned flags, bool thrown_at)
{
    flags |= (thrown_at ? TSO_THROWN_AT : 0) | (next >= ThreadKilled ? TSO_ENDED : 0);
    return (struct tso){(uint64_t)why << TSO_WHY_SHIFT | next << TSO_NEXT_SHIFT | flags};
}

#define tso_next(t) ((uint8_t)((t)->word >> TSO_NEXT_SHIFT))
#define tso_why(t) ((uint32_t)((t)->word >> TSO_WHY_SHIFT))
#define tso_flags(t) ((t)->word)
#define tso_has_ended(t) ((t)->word & TSO_ENDED)
#define tso_has_ended_or_is_thrown_at(t) ((t)->word & (TSO_ENDED | TSO_THROWN_AT))
#define tso_is_thrown_at(t) ((t)->word & TSO_THROWN_AT)

#else

struct tso {
    _Alignas(16) uint16_t what_next;
    uint16_t why_blocked;
    uint32_t flags;
    uintptr_t blocked_exceptions;
};

INLINE struct tso tso_make(unsigned next, unsigned why, unsigned flags, bool thrown_at)
{
    return (struct tso){next, why, flags, thrown_at};
}

#define tso_next(t) ((t)->what_next)
#define tso_why(t) ((t)->why_blocked)
#define tso_flags(t) ((t)->flags)
#define tso_has_ended(t) ((t)->what_next == ThreadKilled || (t)->what_next == ThreadComplete)
#define tso_has_ended_or_is_thrown_at(t) (tso_has_ended(t) || tso_is_thrown_at(t))
#define tso_is_thrown_at(t) ((t)->blocked_exceptions != 0)

#endif

/* Is why_blocked one of up to seven reasons? For numbers, WHY_IN leaves the choice of code to the optimiser,
 * as GHC does, and WHY_IN_MASK turns the number into a flag by a shift. For flags they are the same. */
#define WHY_IN(t, ...) \
    WITH_SEVEN(WHY_COMPARED, tso_why(t), __VA_ARGS__, NONE, NONE, NONE, NONE, NONE, NONE, NONE)
#define WHY_IN_MASK(t, ...) \
    WITH_SEVEN(WHY_MASKED, tso_why(t), __VA_ARGS__, NONE, NONE, NONE, NONE, NONE, NONE, NONE)
#define WITH_SEVEN(test, w, a, b, c, d, e, f, g, ...) test(w, a, b, c, d, e, f, g)
#define WHY_MASKED(w, a, b, c, d, e, f, g) \
    ((FLAG(w) & (FLAG(a) | FLAG(b) | FLAG(c) | FLAG(d) | FLAG(e) | FLAG(f) | FLAG(g))) != 0)

#if TSO_WHY_IS_FLAGS
enum { NONE = 0 };
#define FLAG(why) (why)
#define WHY_COMPARED WHY_MASKED
#define tso_why_number(t) __builtin_ctz(tso_why(t))
#else
enum { NONE = 31 };
#define FLAG(why) (1U << (why))
#define IS(w, a) ((int)(a) != NONE && (int)(w) == (int)(a))
#define WHY_COMPARED(w, a, b, c, d, e, f, g) \
    (IS(w, a) || IS(w, b) || IS(w, c) || IS(w, d) || IS(w, e) || IS(w, f) || IS(w, g))
#define tso_why_number(t) tso_why(t)
#endif

#endif
