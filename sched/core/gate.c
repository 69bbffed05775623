/* The slow halves of core/lock.h and gate.h: a lock that is contended or biased, taking a waiter out of a gate that may be
 * freed, and wake-ups that had to wait for an unlock. */
#include "core/gate.h"

#include <urcu/arch.h>

enum { STREAK_STEP = 1 << MARK_BITS }; /* a bias is earned when the streak overflows, at 32 samples */

/* The caller has taken the lock word from a bias. `owner` is NULL if that was of an earlier, larger runtime.
 * Acquire: all that was done under the bias. Pairs with set_slot(). */
static void revoke_bias(weft_cap *cap, weft_gate *gate, weft_cap *owner)
{
    if (!owner || owner == cap)
        return;
    weft__cap_await_fence(owner);
    for (enum bias_slot slot = 0; slot < BIAS_SLOTS; slot++)
        for (unsigned turns = 0;
             atomic_load_explicit(&owner->gates.held_by_bias[slot], memory_order_acquire) == gate;)
            weft__back_off(&turns);
    notice_crossing(cap, gate, TO_PASS_THROUGH);
}

void weft__gate_lock_slowly(weft_cap *cap, weft_gate *gate)
{
    for (unsigned turns = 0;; weft__back_off(&turns)) {
        uint16_t word = peek(lock_word(gate));
        if (word & LOCK_BIASED && gate_seize(cap, gate, word)) {
            revoke_bias(cap, gate, cap_numbered(cap->rt, mark_in(word) - 1U));
            return;
        }
        if (!turns)
            weft__note_collision(cap, 0);
        if (!word && gate_try_lock(cap, gate))
            return;
    }
}

void weft__gate_lock_shared(weft_cap *cap, weft_gate *gate)
{
    if (!peek(&cap->gates.held_by_bias[SLOT_FOR_GATE]))
        hold_or_lock(cap, gate);
    else if (!gate_try_lock(cap, gate))
        weft__gate_lock_slowly(cap, gate);
}

/* A crossing starts the streak again, as it writes the whole of `last_holder`. */
static void lengthen_streak(weft_cap *cap, weft_gate *gate)
{
    if (peek(lock_word(gate)) == bias_mark(cap))
        return;
    gate_lock(cap, gate);
    uint16_t last = peek(last_holder(gate)) + STREAK_STEP;
    poke(last_holder(gate), last);
    gate_release_to(gate, last == lock_mark(cap) ? bias_mark(cap) : 0);
}

/* No thunk is biased, because weft_thunk_is_evaluated() reads its lock word. */
void weft__gate_sample(weft_cap *cap, weft_gate *gate, weft_reasons reasons)
{
    cap->gates.odds = sampling_odds(cap_count(cap->rt));
    if (!peek(&cap->rt->has_remote_fence) || sanitizer_misses_atomics() || reasons & WEFT_WHY_THUNK)
        return;
    lengthen_streak(cap, gate);
    if (cap->current)
        lengthen_streak(cap, &cap->current->gate);
}

/* Someone else may drop the waiter at any moment, and then free the gate. So the gate is named in
 * `withdrawing` before the waiter is looked at again: a hazard pointer. Sequentially consistent, as are the
 * fence and the loads in weft_gate_retire(), so that one of the two sees the other. A timer wheel is never freed. */
void weft__waiter_withdraw_in_full(weft_cap *cap, weft_waiter *waiter, weft_gate *gate)
{
    if (gate != &cap->timers.gate)
        atomic_store(&cap->gates.withdrawing, gate);
    if (atomic_load(&waiter->gate)) {
        gate_lock(cap, gate);
        if (peek(&waiter->gate)) {
            waiter_unlink(gate, waiter);
            if (waiter_gives_notice(waiter))
                ((struct wait_node *)waiter)->kind->left(cap, gate, waiter->word);
        }
        gate_unlock(cap, gate);
    }
    atomic_store_explicit(&cap->gates.withdrawing, NULL, memory_order_release);
}

uint8_t weft__claim_await(const struct thread *t)
{
    uint8_t claim;
    for (unsigned turns = 0; (claim = peek(&t->claim)) & CLAIM_HELD;)
        weft__back_off(&turns);
    return claim;
}

/* Waiters whose wait is over are dropped, so that none comes back to the gate. */
static int check_unused(weft_gate *gate)
{
    for (unsigned queue = 0; queue < COUNT_OF(gate->queues); queue++)
        if (weft_gate_has_waiter(NULL, gate, queue))
            return WEFT_EBUSY;
    for (unsigned queue = 0; queue < COUNT_OF(gate->queues); queue++)
        while (gate->queues[queue])
            waiter_unlink(gate, (weft_waiter *)gate->queues[queue]);
    return 0;
}

int weft_gate_retire(weft_gate *gate)
{
    weft_cap *cap = enter_current_cap();
    if (!cap)
        return check_unused(gate);
    gate_lock(cap, gate);
    int error = check_unused(gate);
    gate_unlock(cap, gate);
    if (!error && cap->shared) {
        enum { OVERLAPPING_READS = 8 };
        charge_lines(cap->platform, NULL, cap_count(cap->rt) / OVERLAPPING_READS);
        cmm_smp_mb();
        FOR_EACH_CAP (other, cap->rt)
            for (unsigned turns = 0; atomic_load(&other->gates.withdrawing) == gate;)
                weft__back_off(&turns);
    }
    return cap_leave_with(cap, error);
}

/* A thread that waits on several clauses withdraws them itself, when it resumes. */
void weft__wait_abort(weft_cap *cap, struct thread *t, int status)
{
    if (t->waiter.form == FORM_ALONE)
        waiter_withdraw(cap, &t->waiter);
    set_outcome(t, -1, status, 0);
    state_unblock(&t->state);
}

/* The thread's own gate is locked for the sake of Note [Biased gates]. */
bool weft__wait_interrupt(weft_cap *cap, struct thread *t, int status)
{
    if (!(peek(&t->claim) & CLAIM_WAITING))
        return false;
    gate_lock(cap, &t->gate);
    bool won = claim_wait(cap, t);
    gate_unlock(cap, &t->gate);
    if (won)
        weft__wait_abort(cap, t, status);
    return won;
}

void weft__flush_deferred(weft_cap *cap)
{
    struct thread *t = cap->gates.interrupted;
    cap->gates.interrupted = NULL;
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
