/* Gates. Everything that can be waited for, such as an MVar, a channel or a thread, begins with a *gate*: a lock, and
 * two queues of waiters. A *clause* is one thing that a thread waits for, such as "take from this MVar".
 *
 * Note [One claim a wait]
 * ~~~~~~~~~~~~~~~~~~~~~~~
 * A thread that must wait queues a waiter for each clause and sets CLAIM_WAITING, all before it unlocks any
 * of their gates. Wakers, its deadline and throwers then race to clear that bit. The one that does owns the
 * thread: it completes the operation, writes the outcome and makes the thread runnable. The losers treat the
 * waiter as gone. All of a wait's waiters are out of their queues before the thread waits again, so a claim
 * can never hit the wrong wait.
 *
 * A thrower that finds no interruptible wait sets CLAIM_MAIL in the same word, and that makes the next
 * wait_publish() fail. So no throw is left behind a thread that was just going to sleep.
 * Model: models/claim.pml.
 *
 * Note [Wake after unlocking]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * A woken thread may free the object at once, so it must not run while its waker still holds the gate's lock. A thread
 * that is queued on the waker's capability cannot, since nobody can steal it until the waker leaves the capability.
 * One that is going to another capability, or to a queue that all share, waits in the *outbox* until the unlock.
 *
 * A thread that a throw has `interrupted` waits for the unlock too, for another reason. The thrower holds the thread's
 * own gate, and may not lock the gate where the thread was waiting, to take its waiter out, until it has let that go. */
#ifndef WEFT_CORE_GATE_H
#define WEFT_CORE_GATE_H

#include "core/lock.h"
#include "core/ready.h"
#include "os/ring.h"

/* A clause of a wait on several. */
struct wait_node {
    weft_waiter waiter;
    struct thread *thread;
    const weft_clause_kind *kind;
    bool holds_lock; /* see core/select.c */
};

/* Wait until a claim word is not CLAIM_HELD, and return it. See Note [Claiming several at once]. */
uint8_t weft__claim_await(const struct thread *t);

/* A queue is a ring of waiters, known by its first. A gate has two, but the timer wheel keeps hundreds more right
 * behind its gate, so this does not index the array. */
INLINE weft_link **gate_queue(weft_gate *gate, unsigned queue)
{
    return (weft_link **)((char *)gate + offsetof(weft_gate, queues)) + queue;
}

INLINE void waiter_link(weft_gate *gate, weft_waiter *waiter, bool at_front)
{
    ring_add(gate_queue(gate, waiter->queue), &waiter->link, at_front);
}

/* Release: whoever took it out of its queue has done with it. Pairs with the acquire in waiter_withdraw(). */
INLINE void waiter_mark_gone(weft_waiter *waiter)
{
    atomic_store_explicit(&waiter->gate, NULL, memory_order_release);
}

INLINE void waiter_unlink(weft_gate *gate, weft_waiter *waiter)
{
    ring_remove(gate_queue(gate, waiter->queue), &waiter->link);
    waiter_mark_gone(waiter);
}

/* Whether its primitive wants to hear when it leaves. Such a waiter is always a node, and stays in its queue until
 * its own thread withdraws it, so that the primitive hears once, and never in the middle of another operation. */
INLINE bool waiter_gives_notice(const weft_waiter *waiter)
{
    return waiter->form == FORM_NODE && ((const struct wait_node *)waiter)->kind->left;
}

void weft__waiter_withdraw_in_full(weft_cap *cap, weft_waiter *waiter, weft_gate *gate);

/* Take a waiter of a claimed wait out of its queue. If it is out already, its gate may no longer exist. */
INLINE void waiter_withdraw(weft_cap *cap, weft_waiter *waiter)
{
    weft_gate *gate = atomic_load_explicit(&waiter->gate, memory_order_acquire);
    if (gate && unlikely(cap->shared || waiter_gives_notice(waiter)))
        weft__waiter_withdraw_in_full(cap, waiter, gate);
    else if (gate)
        waiter_unlink(gate, waiter);
}

INLINE struct thread *waiter_thread(weft_waiter *waiter)
{
    return unlikely(waiter->form == FORM_NODE) ? ((struct wait_node *)waiter)->thread
                                               : (struct thread *)waiter;
}

/* Replace a claim word that was `*seen`. Acquire and release: a thread passes from the one that publishes
 * its wait to the one that claims it. */
INLINE bool claim_replace(weft_cap *cap, struct thread *t, uint8_t *seen, uint8_t claim)
{
    if (unlikely(cap->shared)) {
        if (likely(!(*seen & CLAIM_HELD)))
            return atomic_compare_exchange_strong_explicit(&t->claim, seen, claim, memory_order_acq_rel,
                                                           memory_order_relaxed);
        *seen = weft__claim_await(t);
        return false;
    }
    poke(&t->claim, claim);
    return true;
}

/* As claim_replace(), where the only rivals are those who lock the thread's own gate. See Note [Biased gates].
 * Relaxed: whoever acts on the word holds that gate, or the one at which the thread waits. */
INLINE bool claim_replace_by_bias(weft_cap *cap, struct thread *t, uint8_t claim)
{
    if (!hold_by_bias(cap, SLOT_FOR_CLAIM, &t->gate))
        return false;
    poke(&t->claim, claim);
    set_slot(cap, SLOT_FOR_CLAIM, NULL);
    return true;
}

/* Whether its thread's wait is still unclaimed. Unless nothing else is running, that may end at any moment. */
INLINE bool waiter_is_live(weft_waiter *waiter)
{
    return peek(&waiter_thread(waiter)->claim) & CLAIM_WAITING;
}

/* Returns whether the caller has won the right to end the thread's wait. */
INLINE bool claim_wait(weft_cap *cap, struct thread *t)
{
    for (uint8_t claim = peek(&t->claim); likely(claim & CLAIM_WAITING);)
        if (likely(claim_replace(cap, t, &claim, claim & CLAIM_MAIL)))
            return true;
    return false;
}

/* The same, through a waiter whose gate the caller holds. A thread that waits alone cannot have CLAIM_HELD set just
 * now, since whoever sets that keeps this same gate locked until it is cleared. */
INLINE bool claim_waiter(weft_cap *cap, weft_waiter *waiter)
{
    struct thread *t = waiter_thread(waiter);
    uint8_t claim = peek(&t->claim);
    if (unlikely(!(claim & CLAIM_WAITING)))
        return false;
    if (likely(!cap->shared))
        return claim_replace(cap, t, &claim, claim & CLAIM_MAIL);
    return (waiter->form == FORM_ALONE && claim_replace_by_bias(cap, t, claim & CLAIM_MAIL)) ||
           claim_wait(cap, t);
}

/* Take the first waiter out of a queue that is not empty, and say whether its wait could be claimed. */
INLINE bool gate_claim_first(weft_cap *cap, weft_link **head)
{
    weft_waiter *waiter = (weft_waiter *)*head;
    ring_remove(head, &waiter->link);
    bool won = claim_waiter(cap, waiter);
    waiter_mark_gone(waiter);
    return won;
}

/* The inline forms of weft_gate_claim(), weft_waiter_wake() and weft_gate_apply(), for kinds without `left`. */

INLINE weft_waiter *gate_claim(weft_cap *cap, weft_gate *gate, unsigned queue)
{
    for (weft_link **head = gate_queue(gate, queue), *first; (first = *head);)
        if (likely(gate_claim_first(cap, head)))
            return (weft_waiter *)first;
    return NULL;
}

/* Leave word for the thread of how its wait ended. */
INLINE void set_outcome(struct thread *t, int clause, int status, weft_word result)
{
    t->waiter.clause = (int16_t)clause;
    t->waiter.status = (int16_t)status;
    t->waiter.word = result;
    t->waiter.holds_value = true;
}

INLINE void waiter_wake(weft_cap *cap, weft_waiter *waiter, int status, weft_word result)
{
    struct thread *t = waiter_thread(waiter);
    ASSERT(!(peek(&t->claim) & CLAIM_WAITING) && state_is_blocked(&t->state)); /* Note [One claim a wait] */
    set_outcome(t, waiter->clause, status, result);
    state_unblock(&t->state);
    make_ready(cap, t, WEFT_CAUSE_WOKEN, true);
}

/* Wake a stackless thread that waits alone, but not to run its next step: it must first wait on `object` again, with a
 * clause of that kind. A thread with a stack can do that for itself. */
INLINE void waiter_wake_to_retry(weft_cap *cap, weft_waiter *waiter, const weft_clause_kind *kind,
                                 void *object)
{
    struct thread *t = waiter_thread(waiter);
    ASSERT(waiter->form == FORM_ALONE && state_next(&t->state) == NEXT_STEP && !waiter->holds_value);
    waiter->form = FORM_RETRYING;
    waiter->retry = kind;
    waiter->word = (weft_word)object;
    state_unblock(&t->state);
    make_ready(cap, t, WEFT_CAUSE_WOKEN, true);
}

INLINE int gate_apply(void *object, weft_attempt_fn operation, weft_word *word)
{
    weft_cap *cap = enter_current_cap();
    if (unlikely(!cap))
        return WEFT_ECONTEXT;
    gate_lock(cap, object);
    int status = operation(cap, object, word);
    gate_unlock(cap, object);
    return cap_leave_with(cap, status);
}

/* End every wait in a queue with `status`. */
void weft__gate_wake_all(weft_cap *cap, weft_gate *gate, unsigned queue, int status);

/* End a wait that was claimed by none of its clauses. The caller holds no lock, and then makes it ready. */
void weft__wait_abort(weft_cap *cap, struct thread *t, int status);

/* Claim the thread's wait, if it has one, and abort it. Returns whether it had. */
bool weft__wait_interrupt(weft_cap *cap, struct thread *t, int status);

#endif
