#include "core/gate.h"

void weft__gate_lock_slowly(weft_cap *cap, weft_gate *gate)
{
    cap->collisions++;
    for (unsigned turns = 0; peek(lock_word(gate)) || !gate_try_lock(cap, gate);)
        weft__back_off(&turns);
}

/* A thread that waits on several clauses withdraws them itself, when it resumes. */
void weft__wait_abort(weft_cap *cap, struct thread *t, int status)
{
    if (t->waiter.form == FORM_ALONE)
        waiter_withdraw(cap, &t->waiter);
    set_outcome(t, -1, status, 0);
    state_unblock(&t->state);
}

void weft__flush_deferred(weft_cap *cap)
{
    struct thread *t = cap->interrupted;
    cap->interrupted = NULL;
    cap->has_deferred = false;
    weft__flush_outbox(cap);
    if (t) {
        weft__wait_abort(cap, t, WEFT_ETHROWN);
        make_ready(cap, t, WEFT_CAUSE_WOKEN, false);
    }
}

void weft__gate_wake_all(weft_cap *cap, weft_gate *gate, unsigned queue, int status)
{
    for (weft_waiter *waiter; (waiter = gate_claim(cap, gate, queue));)
        waiter_wake(cap, waiter, status, 0);
}

weft_waiter *weft_gate_claim(weft_cap *cap, weft_gate *gate, unsigned queue)
{
    return gate_claim(cap, gate, queue);
}

/* Waiters whose wait is over are dropped on the way, so that nobody passes them twice. */
bool weft_gate_has_waiter(weft_cap *cap, weft_gate *gate, unsigned queue)
{
    (void)cap;
    for (weft_waiter *first; (first = (weft_waiter *)*gate_queue(gate, queue)); waiter_unlink(gate, first))
        if (peek(&waiter_thread(first)->claim) & CLAIM_WAITING)
            return true;
    return false;
}

weft_word weft_waiter_word(const weft_waiter *waiter)
{
    return waiter->word;
}

void weft_waiter_wake(weft_cap *cap, weft_waiter *waiter, int status, weft_word result)
{
    waiter_wake(cap, waiter, status, result);
}

int weft_gate_apply(void *object, weft_attempt_fn operation, weft_word *word)
{
    weft_word unused = 0;
    return object && operation ? gate_apply(object, operation, word ? word : &unused) : WEFT_EINVAL;
}
