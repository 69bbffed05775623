/* Mutexes.
 *
 * Handing the lock straight to the first waiter would make every later lock a switch: a convoy. So an unlock
 * leaves it free, and only wakes that waiter to try again; a running thread may get there first. A waiter
 * that has been overtaken once goes back to the front and is handed the lock, so none starves. Waiters in a
 * select, or with a deadline, are always handed it, as their wait must end in exactly one outcome. */
#include <weft/mutex.h>

#include "core/wait.h"

enum { RETRY_PENDING = 1 };              /* the gate's state: a woken waiter has yet to try again */
enum { WANTS_HANDING, WILL_RETRY };      /* a waiter's word */
enum { TRY_AGAIN = WEFT_MUST_WAIT + 1 }; /* the status that wakes one that will */

INLINE int attempt_lock(weft_cap *cap, void *object, weft_word *word)
{
    weft_mutex *m = object;
    if (m->owner)
        return WEFT_MUST_WAIT;
    m->owner = peek(&cap->current->id);
    *word = 0;
    return 0;
}

static int attempt_retry(weft_cap *cap, void *object, weft_word *word)
{
    weft_mutex *m = object;
    if (*word == WILL_RETRY) /* and not again, if this attempt is repeated */
        m->gate.state = 0;
    *word = WANTS_HANDING;
    return attempt_lock(cap, object, word);
}

static const weft_clause_kind lock_kind = {.attempt = attempt_lock, .reasons = WEFT_WHY_MUTEX};
static const weft_clause_kind retry_kind = {
    .attempt = attempt_retry, .reasons = WEFT_WHY_MUTEX, .at_front = true};

/* The retry is not behind a safepoint, where a throw could make the thread leave with the others' wake-up. */
static NOINLINE int lock_in_full(weft_mutex *m, weft_deadline deadline, weft_cap *cap)
{
    int status =
        wait_for(cap, &lock_kind, m, deadline.at == NEVER ? WILL_RETRY : WANTS_HANDING, NULL, deadline);
    return status == TRY_AGAIN ? wait_one(kernel_enter(), &retry_kind, m, WILL_RETRY, NULL, WEFT_NEVER)
                               : status;
}

int weft_mutex_lock(weft_mutex *m, weft_deadline deadline)
{
    weft_cap *cap = current_cap();
    if (safepoint_is_clear(cap, cap_announce(cap)) && likely(m && attempt_lock(cap, m, &(weft_word){0}) == 0))
        return kernel_leave(cap, 0);
    return lock_in_full(m, deadline, cap);
}

weft_clause weft_on_lock(weft_mutex *m)
{
    return (weft_clause){.kind = &lock_kind, .object = m, .word = WANTS_HANDING};
}

INLINE int unlock(weft_cap *cap, void *object, weft_word *unused)
{
    (void)unused;
    weft_mutex *m = object;
    if (unlikely(m->owner != peek(&cap->current->id)))
        return WEFT_EINVAL;
    m->owner = 0;
    weft_waiter *first = m->gate.state == RETRY_PENDING ? NULL : gate_claim(cap, &m->gate, 0);
    if (!first)
        return 0;
    bool retries = first->word == WILL_RETRY;
    if (retries)
        m->gate.state = RETRY_PENDING;
    else
        m->owner = peek(&waiter_thread(first)->id);
    waiter_wake(cap, first, retries ? TRY_AGAIN : 0, 0);
    return 0;
}

int weft_mutex_unlock(weft_mutex *m)
{
    weft_cap *cap = current_cap();
    if (likely(!cap_announce(cap) && m && (m->gate.state == RETRY_PENDING || !m->gate.queues[0])))
        return kernel_leave(cap, unlock(cap, m, NULL));
    return m ? weft_gate_apply(m, unlock, NULL) : kernel_leave(cap, WEFT_EINVAL);
}
