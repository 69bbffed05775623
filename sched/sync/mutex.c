/* Mutexes.
 *
 * Handing the lock straight to the first waiter would make every later lock a switch: a convoy. So an unlock
 * leaves it free, and only wakes that waiter to try again; a running thread may get there first. A waiter
 * that has been overtaken once goes back to the front and is handed the lock, so none starves. Some are handed it at
 * once: a waiter whose deadline is near, and one that came through weft_on_lock(), but for is_step_that_can_retry().
 *
 * Note [The owner is the lock]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * Locking replaces an `owner` of 0 with the thread's id, and unlocking puts 0 back. Neither needs the gate, unless
 * `owner` has the flag MUTEX_MUST_WAKE beside the id. That flag changes only under the gate's lock.
 * Invariant: while the gate is unlocked, if a thread waits and none has been woken to try again, the mutex is held
 * and has the flag.
 * The next thread to lock the mutex may go on to free its memory. So an unlock that holds the gate sets `owner` to 0
 * only after it has claimed a waiter. That waiter needs the gate, and so keeps the mutex in use until it is unlocked.
 * Model: models/mutex.pml. */
#include <weft/mutex.h>

#include "core/wait.h"
#include "observe/waits.h"

enum { RETRY_PENDING = 1 };              /* the gate's state: a woken waiter has yet to try again */
enum { TRY_AGAIN = WEFT_MUST_WAIT + 1 }; /* the status that wakes it */

/* A waiter's word says how it came to wait. */
enum {
    BY_CLAUSE = LOCK_WAITER, /* through weft_on_lock(), or with a near deadline */
    BY_CALL,                 /* in weft_mutex_lock(), which knows how to try again */
    OVERTAKEN                /* it has tried again, in vain */
};

#define LONGEST_SPIN (2 * WEFT_US) /* about what it costs to block, and be woken on another capability */

/* A woken waiter may stay queued for several time slices before it can try again. With a deadline nearer than this,
 * it could time out every time, while the mutex was unlocked again and again. */
#define FAR_DEADLINE (500 * WEFT_MS)

/* After so many looks a spinner pauses for this many ns, which is what makes time pass in a simulation. */
enum { LOOKS_IN_A_ROW = 16, SPIN_PAUSE = 50 };

/* The word `owner`. `shared` is the capability's field of that name: a solo capability needs no atomic instruction. */

INLINE _Atomic weft_tid *owner_word(weft_mutex *m)
{
    return (_Atomic weft_tid *)&m->owner; /* plain in the public header, for C++ */
}

INLINE bool replace_if_solo(weft_mutex *m, weft_tid from, weft_tid to)
{
    if (unlikely(peek(owner_word(m)) != from))
        return false;
    poke(owner_word(m), to);
    return true;
}

/* Acquire: all that earlier owners did. Pairs with the release in give_up(). */
INLINE bool take_if_free(weft_cap *cap, bool shared, weft_mutex *m, weft_tid owner)
{
    if (!shared)
        return replace_if_solo(m, 0, owner);
    if (!atomic_compare_exchange_strong_explicit(owner_word(m), &(weft_tid){0}, owner, memory_order_acquire,
                                                 memory_order_relaxed))
        return false;
    annotate_acquire(&m->owner);
    notice_crossing(cap, &m->gate, TO_CHANGE_A_WORD);
    return true;
}

/* Unlock it, if `owner` is exactly that. Release: pairs with the acquire in take_if_free(). */
INLINE bool give_up(bool shared, weft_mutex *m, weft_tid owner)
{
    if (!shared)
        return replace_if_solo(m, owner, 0);
    annotate_release(&m->owner);
    return atomic_compare_exchange_strong_explicit(owner_word(m), &owner, 0, memory_order_release,
                                                   memory_order_relaxed);
}

/* With the gate locked. False if `owner` has changed. Relaxed: the owner reads the queue under the gate's lock. */
INLINE bool ask_to_be_woken(bool shared, weft_mutex *m, weft_tid owner)
{
    if (!shared)
        return replace_if_solo(m, owner, owner | MUTEX_MUST_WAKE);
    return atomic_compare_exchange_strong_explicit(owner_word(m), &owner, owner | MUTEX_MUST_WAKE,
                                                   memory_order_relaxed, memory_order_relaxed);
}

/* With the gate locked: what `owner` must be if that thread holds the mutex. */
INLINE weft_tid owner_with_flag(const weft_mutex *m, const struct thread *t)
{
    bool must_wake = m->gate.state != RETRY_PENDING && m->gate.queues[0];
    return peek(&t->id) | (must_wake ? MUTEX_MUST_WAKE : 0);
}

/* Locking. */

INLINE int attempt_lock(weft_cap *cap, void *object, weft_word *word)
{
    weft_mutex *m = object;
    for (;;) {
        weft_tid owner = peek(owner_word(m));
        if (!owner && take_if_free(cap, cap->shared, m, owner_with_flag(m, cap->current))) {
            *word = 0;
            return 0;
        }
        if (owner && (m->gate.state == RETRY_PENDING || ask_to_be_woken(cap->shared, m, owner)))
            return WEFT_MUST_WAIT;
    }
}

static int attempt_retry(weft_cap *cap, void *object, weft_word *word)
{
    weft_mutex *m = object;
    if (*word != OVERTAKEN) /* and not again, if this attempt is repeated */
        m->gate.state = 0;
    *word = OVERTAKEN;
    return attempt_lock(cap, object, word);
}

static const weft_clause_kind lock_kind = {.attempt = attempt_lock, .reasons = WEFT_WHY_MUTEX};
static const weft_clause_kind retry_kind = {
    .attempt = attempt_retry, .reasons = WEFT_WHY_MUTEX, .at_front = true};

/* From inside the capability, which it leaves. The retry is not behind a safepoint, where a throw could make the thread
 * go off with the wake-up that the other waiters depend on. */
static NOINLINE int wait_for_lock(weft_mutex *m, weft_deadline deadline, weft_cap *cap)
{
    bool can_retry = deadline.at == NEVER || (deadline.at > 0 && deadline.at - cap_now(cap) >= FAR_DEADLINE);
    int status = wait_one(cap, &lock_kind, m, can_retry ? BY_CALL : BY_CLAUSE, NULL, deadline);
    return status == TRY_AGAIN ? wait_one(enter_current_cap(), &retry_kind, m, 0, NULL, deadline) : status;
}

/* It need not set the flag. If the mutex is free and threads wait, one has been woken, and that one will set it. */
INLINE bool try_lock(weft_cap *cap, bool shared, weft_mutex *m)
{
    return take_if_free(cap, shared, m, peek(&cap->current->id));
}

/* Returns whether the mutex has been locked. It only reads one that is held, which disturbs the owner less. It reads the
 * clock between looks, so that it need not once it holds the mutex. */
static bool try_lock_a_few_times(weft_cap *cap, weft_mutex *m, weft_ns *now)
{
    for (unsigned looks = 0; looks < LOOKS_IN_A_ROW; looks++) {
        if (!peek(owner_word(m)) && try_lock(cap, cap->shared, m))
            return true;
        *now = cap_now(cap);
    }
    return false;
}

/* A hint. An owner that is running on another capability will probably unlock sooner than this thread could block. One
 * that is queued or waiting will not, and may need this very capability. */
static bool is_worth_spinning(const weft_cap *cap, weft_mutex *m)
{
    const struct thread *owner = table_find(&cap->rt->memory.threads, holder_in(peek(owner_word(m))));
    return owner ? owner != cap->current && peek(&owner->on_cpu) : !peek(owner_word(m));
}

/* Returns whether the mutex has been locked. It comes out of the capability now and then, so that it keeps no borrower
 * waiting. */
static bool spin(weft_cap *cap, weft_mutex *m, weft_deadline deadline)
{
    weft_ns began = cap_now(cap), now = began, end = MIN(began + LONGEST_SPIN, deadline.at);
    bool is_locked;
    while (!(is_locked = try_lock_a_few_times(cap, m, &now)) && now < end && is_worth_spinning(cap, m)) {
        cap_leave(cap);
        now = cap->platform->spin(cap->platform, now + SPIN_PAUSE);
        cap_enter(cap);
    }
    weft__note_collision(cap, MIN(now - began, LONGEST_SPIN));
    return is_locked;
}

static NOINLINE int spin_or_block(weft_mutex *m, weft_deadline deadline, weft_cap *cap)
{
    bool is_locked = deadline.at > 0 && is_worth_spinning(cap, m) && spin(cap, m, deadline);
    return is_locked ? cap_leave_with(cap, 0) : wait_for_lock(m, deadline, cap);
}

/* From inside the capability, past the safepoint, while other capabilities are active. */
static NOINLINE int lock_shared(weft_mutex *m, weft_deadline deadline, weft_cap *cap)
{
    return likely(try_lock(cap, true, m)) ? cap_leave_with(cap, 0) : spin_or_block(m, deadline, cap);
}

static NOINLINE int lock_in_full(weft_mutex *m, weft_deadline deadline, weft_cap *cap)
{
    int error = safepoint(&cap, &lock_kind, NULL);
    if (error)
        return error;
    return m && cap->shared ? lock_shared(m, deadline, cap) : wait_for_lock(m, deadline, cap);
}

int weft_mutex_lock(weft_mutex *m, weft_deadline deadline)
{
    weft_cap *cap = current_cap();
    uint32_t attention = cap_announce(cap);
    if (safepoint_is_clear(cap, attention) && likely(m && try_lock(cap, false, m)))
        return cap_leave_with(cap, 0);
    if (attention == ATTEND_SHARED && m && safepoint_is_clear(cap, 0))
        return lock_shared(m, deadline, cap);
    return lock_in_full(m, deadline, cap);
}

weft_clause weft_on_lock(weft_mutex *m)
{
    return (weft_clause){.kind = &lock_kind, .object = m, .word = BY_CLAUSE};
}

/* Unlocking. */

/* Of a waiter that has been claimed. One that is alone has no deadline, and no other clause. */
INLINE bool is_step_that_can_retry(weft_waiter *waiter)
{
    return waiter->word == BY_CLAUSE && waiter->form == FORM_ALONE &&
           state_next(&waiter_thread(waiter)->state) == NEXT_STEP;
}

/* With the gate locked, and the flag set, so that nobody else changes `owner`. If no thread waits after all, this
 * only clears the flag, and returns false. */
INLINE bool unlock_for_waiter(weft_cap *cap, weft_mutex *m, weft_tid self)
{
    ASSERT(peek(owner_word(m)) == (self | MUTEX_MUST_WAKE) && m->gate.state != RETRY_PENDING);
    weft_waiter *first = gate_claim(cap, &m->gate, 0);
    if (!first) {
        poke(owner_word(m), self);
    } else if (first->word == BY_CALL || is_step_that_can_retry(first)) {
        m->gate.state = RETRY_PENDING;
        give_up(cap->shared, m, self | MUTEX_MUST_WAKE);
        if (first->word == BY_CALL)
            waiter_wake(cap, first, TRY_AGAIN, 0);
        else
            waiter_wake_to_retry(cap, first, &retry_kind, m);
    } else {
        poke(owner_word(m), owner_with_flag(m, waiter_thread(first)));
        waiter_wake(cap, first, 0, 0);
    }
    return first;
}

static NOINLINE int unlock_in_full(weft_mutex *m, weft_cap *cap)
{
    if (unlikely(cap_enter(cap) & ATTEND_NOWHERE || !m))
        return cap_leave_with(cap, m ? WEFT_ECONTEXT : WEFT_EINVAL);
    weft_tid self = peek(&cap->current->id);
    if (unlikely(holder_in(peek(owner_word(m))) != self))
        return cap_leave_with(cap, WEFT_EINVAL);
    for (bool is_done = false; !is_done && !give_up(cap->shared, m, self);) {
        gate_lock(cap, &m->gate);
        is_done = unlock_for_waiter(cap, m, self);
        gate_unlock(cap, &m->gate);
    }
    return cap_leave_with(cap, 0);
}

static NOINLINE int unlock_shared(weft_mutex *m, weft_cap *cap)
{
    return likely(give_up(true, m, peek(&cap->current->id))) ? cap_leave_with(cap, 0)
                                                             : unlock_in_full(m, cap);
}

int weft_mutex_unlock(weft_mutex *m)
{
    weft_cap *cap = current_cap();
    uint32_t attention = cap_announce(cap);
    if (likely(!attention && m && give_up(false, m, peek(&cap->current->id))))
        return cap_leave_with(cap, 0);
    return attention == ATTEND_SHARED && m ? unlock_shared(m, cap) : unlock_in_full(m, cap);
}
