/* The lock of a gate. It is a spin lock, held only inside a capability, and never across a switch.
 *
 * Note [Biased gates]
 * ~~~~~~~~~~~~~~~~~~~
 * An atomic instruction costs half as much as a switch, and many gates are used by one capability for long
 * stretches. Such a gate becomes *biased* to that capability, which then holds it with plain stores: it names the
 * gate in a *slot* of its own, and then reads the lock word to see that the bias still stands.
 *
 * To everyone else a biased gate looks locked. They *revoke* the bias: they put their own mark in the word, see to it
 * that the capability passes a fence, and wait until no slot of that capability names the gate. Each side stores and
 * then loads, so one sees the other. Revoking waits only for what an ordinary lock would, and so cannot deadlock.
 * A capability with no slot free for a gate ends its own bias there, which needs no fence.
 *
 * A thread's own gate guards its claim word in the same way. Whoever ends a wait from outside its clauses, as a thrower
 * does, first locks that gate. So the capability to which it is biased publishes the thread's waits with a plain store,
 * and claims them with one unless the wait has other clauses.
 *
 * The fence may take a membarrier, which costs about as much as a thousand atomic instructions for each capability. So
 * that is how many waits one capability must make at a gate, with no other in between, to earn a bias. At worst another
 * then comes at once, every time, and locking costs about twice what it would without biases.
 * Model: models/bias.pml. */
#ifndef WEFT_CORE_LOCK_H
#define WEFT_CORE_LOCK_H

#include "core/upcalls.h"

/* The lock word is 0, or the *mark* of the capability that holds it, or a mark with LOCK_BIASED. `last_holder` has a mark
 * too, and in the bits above that its *streak*: how many samples in a row have found that capability there. */
enum { MARK_BITS = 11, LOCK_BIASED = 1 << 15 };

_Static_assert(WEFT_MAX_CAPS < 1 << MARK_BITS, "every capability has a mark");

void weft__gate_lock_shared(weft_cap *cap, weft_gate *gate);
void weft__gate_lock_slowly(weft_cap *cap, weft_gate *gate); /* it uses no slot */
void weft__flush_deferred(weft_cap *cap);

/* Lengthen the streaks of the gate and of the current thread's, and bias those that have earned it. */
void weft__gate_sample(weft_cap *cap, weft_gate *gate, weft_reasons reasons);

/* One wait in so many for each capability is sampled. */
INLINE uint32_t sampling_odds(unsigned caps)
{
    enum { WAITS_PER_SAMPLE = 32 };
    return UINT32_MAX / (WAITS_PER_SAMPLE * caps);
}

/* It says who has locked a gate, so that a select can tell a gate that it has locked already. */
INLINE uint16_t lock_mark(const weft_cap *cap)
{
    return cap->index + 1U;
}

INLINE uint16_t bias_mark(const weft_cap *cap)
{
    return cap->index + 1U + LOCK_BIASED;
}

INLINE uint16_t mark_in(uint16_t word)
{
    return word % (1 << MARK_BITS);
}

INLINE _Atomic uint16_t *lock_word(weft_gate *gate)
{
    return (_Atomic uint16_t *)&gate->lock; /* plain in the public header, for C++ */
}

/* Relaxed: it is only a hint. */
INLINE _Atomic uint16_t *last_holder(weft_gate *gate)
{
    return (_Atomic uint16_t *)&gate->last_holder;
}

INLINE void notice_crossing(weft_cap *cap, weft_gate *gate, enum gate_use use)
{
    if (mark_in(peek(last_holder(gate))) != lock_mark(cap))
        weft__note_crossing(cap, gate, use);
}

/* Put the capability's mark in a lock word that is `from`. Acquire: all that earlier holders did. Pairs with the
 * store in gate_release_to(). */
INLINE bool gate_seize(weft_cap *cap, weft_gate *gate, uint16_t from)
{
    return atomic_compare_exchange_strong_explicit(lock_word(gate), &from, lock_mark(cap),
                                                   memory_order_acquire, memory_order_relaxed);
}

INLINE bool gate_try_lock(weft_cap *cap, weft_gate *gate)
{
    if (!gate_seize(cap, gate, 0))
        return false;
    annotate_acquire(gate);
    notice_crossing(cap, gate, TO_PASS_THROUGH);
    return true;
}

/* Release: pairs with the exchange in gate_seize(). */
INLINE void gate_release_to(weft_gate *gate, uint16_t word)
{
    ASSERT(peek(lock_word(gate)) && peek(lock_word(gate)) < LOCK_BIASED);
    annotate_release(gate);
    atomic_store_explicit(lock_word(gate), word, memory_order_release);
}

/* For a gate that is held in no slot. Unlike gate_unlock(), it sends off no woken thread. */
INLINE void gate_release(weft_gate *gate)
{
    gate_release_to(gate, 0);
}

/* See Note [Wake after unlocking]. */
INLINE void send_off_woken(weft_cap *cap)
{
    if (unlikely(cap->has_deferred))
        weft__flush_deferred(cap);
}

/* For assertions: what Note [Wake after unlocking] requires once a gate is unlocked. */
INLINE bool has_sent_off_all(const weft_cap *cap)
{
    return weft_queue_is_empty(&cap->gates.outbox) && !cap->gates.interrupted;
}

/* Release: what was done to the gate that the slot named before. Pairs with the load in revoke_bias(). */
INLINE void set_slot(weft_cap *cap, enum bias_slot slot, weft_gate *gate)
{
    atomic_store_explicit(&cap->gates.held_by_bias[slot], gate, memory_order_release);
}

/* Hold the gate if it is biased to this capability, until the slot is set to NULL. */
INLINE bool hold_by_bias(weft_cap *cap, enum bias_slot slot, weft_gate *gate)
{
    ASSERT(cap_is_held(cap) && !peek(&cap->gates.held_by_bias[slot]));
    set_slot(cap, slot, gate);
    atomic_signal_fence(memory_order_seq_cst); /* made a real fence by revoke_bias() */
    if (likely(peek(lock_word(gate)) == bias_mark(cap)))
        return true;
    set_slot(cap, slot, NULL);
    return false;
}

/* Count a wait at the gate towards a bias. `reasons` are those of the wait. The caller holds no gate. */
INLINE void earn_bias(weft_cap *cap, weft_gate *gate, weft_reasons reasons)
{
    if (unlikely((cap->gates.draw += GOLDEN_STEP) < cap->gates.odds))
        weft__gate_sample(cap, gate, reasons);
}

/* For a capability that is not solo, and whose SLOT_FOR_GATE is free. */
INLINE void hold_or_lock(weft_cap *cap, weft_gate *gate)
{
    /* Without this, a line from another core would travel twice: to be read, and to be locked. */
    prefetch_to_write(gate);
    if (!hold_by_bias(cap, SLOT_FOR_GATE, gate) && !gate_try_lock(cap, gate))
        weft__gate_lock_slowly(cap, gate);
}

/* A solo capability needs no lock. See Note [Solo]. */
INLINE void gate_lock(weft_cap *cap, weft_gate *gate)
{
    ASSERT(cap_is_held(cap));
    if (unlikely(cap->shared))
        weft__gate_lock_shared(cap, gate);
}

/* gate_lock() for the hot paths, which also earn biases. The caller holds no other gate. */
INLINE void gate_enter(weft_cap *cap, weft_gate *gate, weft_reasons reasons)
{
    if (unlikely(cap->shared)) {
        earn_bias(cap, gate, reasons);
        hold_or_lock(cap, gate);
    }
}

INLINE void gate_unlock(weft_cap *cap, weft_gate *gate)
{
    if (unlikely(cap->shared)) {
        if (peek(&cap->gates.held_by_bias[SLOT_FOR_GATE]) == gate)
            set_slot(cap, SLOT_FOR_GATE, NULL);
        else
            gate_release(gate);
        send_off_woken(cap);
    }
    ASSERT(has_sent_off_all(cap));
}

/* For assertions: the caller has locked this gate, or is solo and need not. */
INLINE bool holds_gate(const weft_cap *cap, weft_gate *gate)
{
    for (enum bias_slot slot = SLOT_FOR_GATE; slot < BIAS_SLOTS; slot++)
        if (peek(&cap->gates.held_by_bias[slot]) == gate)
            return true;
    return !cap->shared || peek(lock_word(gate)) == lock_mark(cap);
}

#endif
