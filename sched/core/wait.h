/* The one way to wait, which every primitive uses. A wait *locates* the clause's object, locks its gate, and *attempts*
 * the operation. If that cannot happen yet, it queues a waiter, *publishes* the wait so that others can claim it, and
 * switches away. Whoever claims it completes the operation. See Note [One claim a wait].
 *
 * These functions are templates: given a constant kind of clause, its attempt is inlined and the branches fold away. */
#ifndef WEFT_CORE_WAIT_H
#define WEFT_CORE_WAIT_H

#include "core/gate.h"
#include "core/safepoint.h"
#include "core/switch.h"

enum { NODES_IN_PLACE = 6 };

/* The waiters of a wait on several clauses: on the thread's stack, or from the heap if they do not fit. */
struct wait_set {
    size_t count;
    size_t heap_size; /* 0 if it is on the stack */
    struct wait_node *nodes;
};

/* core/select.c */

/* Returns: 0, WEFT_EINVAL or WEFT_ELIMIT. */
int weft__select_check(const weft_clause *clauses, size_t n);

/* Make one clause happen, or publish a wait for all. Returns whether it waits; if not, the outcome is in
 * the thread's waiter. `in_place` has NODES_IN_PLACE nodes, or is NULL. `was_attempted` says that the caller has just
 * found that none can happen. */
bool weft__select_begin(weft_cap *cap, const weft_clause *clauses, size_t n, weft_deadline deadline,
                        struct wait_set *in_place, bool was_attempted);
void weft__select_end(weft_cap *cap, struct thread *self);

/* The rest of wait_one(), for a clause that must wait with a deadline, or where the thread cannot. */
int weft__wait_until(weft_cap *cap, const weft_clause_kind *kind, void *key, weft_word word, weft_word *out,
                     weft_deadline deadline);

/* wait_for(), out of line and for any kind. */
int weft__wait_for(void *key, weft_word word, weft_word *out, weft_deadline deadline,
                   const weft_clause_kind *kind);

/* core/throw.c */

/* wait_publish() has refused, and the waiters are out of their queues again. Returns: WEFT_ETHROWN, or 0 to retry. */
int weft__wait_refused(weft_cap *cap);

INLINE bool status_has_result(int status)
{
    return status == 0 || status == WEFT_EKILLED;
}

/* Find the object that a clause names. Its key is usually the address, but may be a thread's id, for example. */
INLINE int clause_locate(weft_cap *cap, const weft_clause_kind *kind, void *key, void **object)
{
    *object = key;
    if (kind->locate)
        return kind->locate(cap, key, object);
    return likely(key) ? 0 : WEFT_EINVAL;
}

/* The caller has located the object and locked its gate. The key may have gone stale between those two. */
INLINE int clause_attempt(weft_cap *cap, const weft_clause_kind *kind, void *key, void *object,
                          weft_word *word)
{
    void *again;
    int stale = kind->locate && unlikely(cap->shared) ? kind->locate(cap, key, &again) : 0;
    return stale ? stale : kind->attempt(cap, object, word);
}

/* Fill in `waiter`, and put it in the queue of the gate, which is locked. */
INLINE void clause_enqueue(weft_cap *cap, const weft_clause_kind *kind, weft_gate *gate, weft_word word,
                           weft_waiter *waiter, enum waiter_form form, int index)
{
    bool is_timer = kind->queue == QUEUE_BY_DEADLINE;
    waiter->word = word;
    waiter->queue = is_timer ? weft__timers_place(&cap->timers, (weft_ns)word) : kind->queue;
    waiter->clause = (int16_t)index;
    waiter->status = 0;
    waiter->form = form;
    waiter->holds_value = kind->gives_value;
    poke(&waiter->gate, gate); /* under its lock */
    waiter_link(gate, waiter, kind->at_front);
}

/* Let others claim the wait. Returns false, *refusing* the wait, if a throw may be due. After true the thread belongs
 * to whoever claims it, and no longer to the caller. */
INLINE bool wait_publish(weft_cap *cap, struct thread *self, weft_reasons reasons)
{
    state_block(&self->state, reasons);
    bool interruptible = state_is_interruptible(&self->state);
    uint8_t claim = peek(&self->claim);
    if (unlikely(claim || (state_has_throws(&self->state, THROWS_QUEUED) && interruptible)))
        return false;
    if (is_observed(cap))
        weft__observe_stop(cap, self);
    uint8_t waiting = CLAIM_WAITING | (interruptible ? CLAIM_INTERRUPTIBLE : 0);
    if ((unlikely(cap->shared) && claim_replace_by_bias(cap, self, waiting)) ||
        likely(claim_replace(cap, self, &claim, waiting)))
        return true;
    if (is_observed(cap))
        weft__observe_run(cap, self);
    return false;
}

/* Make a clause happen and return its status, or return WEFT_MUST_WAIT, having published a wait for it if
 * `waits` is set. */
INLINE int wait_begin(weft_cap *cap, const weft_clause_kind *kind, void *key, weft_word *word, bool waits)
{
    struct thread *self = cap->current;
    for (;;) {
        void *object;
        int status = clause_locate(cap, kind, key, &object);
        if (unlikely(status))
            return status;
        gate_enter(cap, object, kind->reasons);
        status = clause_attempt(cap, kind, key, object, word);
        if (status == WEFT_MUST_WAIT && likely(waits)) {
            clause_enqueue(cap, kind, object, *word, &self->waiter, FORM_ALONE, 0);
            if (unlikely(!wait_publish(cap, self, kind->reasons))) {
                waiter_unlink(object, &self->waiter);
                gate_unlock(cap, object);
                if ((status = weft__wait_refused(cap)))
                    return status;
                continue;
            }
        }
        gate_unlock(cap, object);
        return status;
    }
}

/* Leave the capability, and only then write to the program's memory. */
INLINE int wait_finish(weft_cap *cap, int status, weft_word result, weft_word *out)
{
    cap_leave(cap);
    if (out && likely(status_has_result(status)))
        *out = result;
    return status;
}

/* Whether the thread's own waiter will do for the wait. See waiter_gives_notice(). */
INLINE bool may_wait_alone(const weft_cap *cap, const weft_clause_kind *kind, weft_deadline deadline)
{
    return deadline.at == NEVER && cap->may_block && !kind->left;
}

/* Run other threads until the published wait has ended, and leave the capability with its outcome. */
INLINE int wait_sleep(weft_cap *cap, struct thread *self, weft_word *out)
{
    cap = switch_away(cap, self);
    self = cap->current;
    self->waiter.holds_value = false;
    return wait_finish(cap, self->waiter.status, self->waiter.word, out);
}

/* Wait for one clause, from inside the capability, and leave it. */
INLINE int wait_one(weft_cap *cap, const weft_clause_kind *kind, void *key, weft_word word, weft_word *out,
                    weft_deadline deadline)
{
    struct thread *self = cap->current;
    bool waits = may_wait_alone(cap, kind, deadline);
    int status = wait_begin(cap, kind, key, &word, waits);
    if (status != WEFT_MUST_WAIT)
        return wait_finish(cap, status, word, out);
    if (unlikely(!waits))
        return weft__wait_until(cap, kind, key, word, out, deadline);
    return wait_sleep(cap, self, out);
}

/* A whole blocking call: a safepoint, and a wait for one clause. */
INLINE int wait_for(weft_cap *cap, const weft_clause_kind *kind, void *key, weft_word word, weft_word *out,
                    weft_deadline deadline)
{
    int error = safepoint(&cap, kind, &word);
    return unlikely(error) ? error : wait_one(cap, kind, key, word, out, deadline);
}

/* Whether wait_solo() will do. A masked thread may have throws queued, which a wait must look at. */
INLINE bool may_wait_solo(const weft_cap *cap, const weft_clause_kind *kind, weft_deadline deadline)
{
    return may_wait_alone(cap, kind, deadline) && state_masking(&cap->current->state) == WEFT_UNMASKED;
}

/* The rest of wait_one(), when the attempt has just failed on a solo capability, behind a clear safepoint.
 * That has answered all of wait_publish()'s questions: there is no mail, no throw, and nobody to race. */
INLINE int wait_solo(weft_cap *cap, const weft_clause_kind *kind, weft_gate *gate, weft_word word,
                     weft_word *out)
{
    struct thread *self = cap->current;
    ASSERT(!cap->shared && !peek(&self->claim) && !state_has_throws(&self->state, THROWS_QUEUED));
    clause_enqueue(cap, kind, gate, word, &self->waiter, FORM_ALONE, 0);
    state_block(&self->state, kind->reasons);
    if (is_observed(cap))
        weft__observe_stop(cap, self);
    poke(&self->claim, CLAIM_WAITING | CLAIM_INTERRUPTIBLE);
    return wait_sleep(cap, self, out);
}

/* Attempt the clause if that takes no lock and wakes nobody. Otherwise it gives WEFT_MUST_WAIT. */
INLINE int attempt_by_bias(weft_cap *cap, const weft_clause_kind *kind, weft_gate *gate, weft_word *word)
{
    prefetch_to_write(gate); /* as in hold_or_lock() */
    if (!hold_by_bias(cap, SLOT_FOR_GATE, gate))
        return WEFT_MUST_WAIT;
    int status = gate->queues[!kind->queue] ? WEFT_MUST_WAIT : kind->attempt(cap, gate, word);
    set_slot(cap, SLOT_FOR_GATE, NULL);
    return status;
}

/* Define name(gate, word, out, deadline), which does what wait_for() does, with short cuts for a solo capability. One
 * test of `attention` shows that it is solo, and saves all the later tests. Then the call goes one of three ways:
 *   - Nobody waits in the gate's other queue, and the attempt succeeds. That calls nothing, and needs no stack frame.
 *   - Somebody does wait there, and name_serves() completes that thread's operation too.
 *   - The attempt fails, and name_blocks() waits.
 * A capability that is not solo has the first short cut too, in name_shared(), if the gate is biased to it.
 * name_inside() is the general case. */
#define DEFINE_WAIT(name, kind)                                                                           \
    static NOINLINE int name##_inside(void *key, weft_word word, weft_word *out, weft_deadline deadline,  \
                                      weft_cap *cap)                                                      \
    {                                                                                                     \
        return wait_one(cap, &(kind), key, word, out, deadline);                                          \
    }                                                                                                     \
    static NOINLINE int name##_shared(void *key, weft_word word, weft_word *out, weft_deadline deadline,  \
                                      weft_cap *cap)                                                      \
    {                                                                                                     \
        int status = attempt_by_bias(cap, &(kind), key, &word);                                           \
        if (status == WEFT_MUST_WAIT)                                                                     \
            return name##_inside(key, word, out, deadline, cap);                                          \
        return wait_finish(cap, status, word, out);                                                       \
    }                                                                                                     \
    static NOINLINE int name##_blocks(void *gate, weft_word word, weft_word *out, weft_deadline deadline, \
                                      weft_cap *cap)                                                      \
    {                                                                                                     \
        if (unlikely(!may_wait_solo(cap, &(kind), deadline)))                                             \
            return name##_inside(gate, word, out, deadline, cap);                                         \
        return wait_solo(cap, &(kind), gate, word, out);                                                  \
    }                                                                                                     \
    static NOINLINE int name##_serves(void *gate, weft_word word, weft_word *out, weft_deadline deadline, \
                                      weft_cap *cap)                                                      \
    {                                                                                                     \
        int status = (kind).attempt(cap, gate, &word);                                                    \
        if (unlikely(status == WEFT_MUST_WAIT))                                                           \
            return name##_inside(gate, word, out, deadline, cap);                                         \
        return wait_finish(cap, status, word, out);                                                       \
    }                                                                                                     \
    INLINE int name(weft_gate *gate, weft_word word, weft_word *out, weft_deadline deadline)              \
    {                                                                                                     \
        weft_cap *cap = current_cap();                                                                    \
        uint32_t attention = cap_announce(cap);                                                           \
        if (!safepoint_is_clear(cap, attention) || unlikely(!gate))                                       \
            return safepoint_is_clear(cap, attention & ~ATTEND_SHARED) && gate                            \
                       ? name##_shared(gate, word, out, deadline, cap)                                    \
                       : weft__wait_for(gate, word, out, deadline, &(kind));                              \
        if (gate->queues[!(kind).queue])                                                                  \
            return name##_serves(gate, word, out, deadline, cap);                                         \
        int status = (kind).attempt(cap, gate, &word);                                                    \
        if (likely(status != WEFT_MUST_WAIT))                                                             \
            return wait_finish(cap, status, word, out);                                                   \
        return name##_blocks(gate, word, out, deadline, cap);                                             \
    }

#endif
