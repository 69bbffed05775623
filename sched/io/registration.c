/* Keeping descriptors registered with epoll.
 *
 * Note [Stale registrations]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~
 * A descriptor is registered at its first wait, and stays so. But plain close() ends that in silence, and a
 * wait on the next file to get the number would never hear a thing. Only epoll_ctl can tell, and a call for
 * each wait is what edge triggering is there to save.
 *
 * So a wait relies on the registration, and makes its record a suspect. An event clears it. A timer, which
 * runs only while there are suspects, audits those that have been silent for a whole period. Audits that
 * find nothing lengthen the period, and their cost is bounded by time, not by the number of waits. One that
 * finds a stale registration has met a program that uses close(), so the next waits check for themselves.
 * Rejected: a check before each sleep, which a client that waits for each reply would pay every time. */
#include <sys/timerfd.h>

#include "core/gate.h"
#include "io/poller.h"

#define TIME_PER_CHECK (100 * WEFT_US) /* keeps audits under a hundredth of one CPU */

enum { DISTRUSTFUL_WAITS = 256 };

static const uint32_t interest_in[DIRECTIONS] = {EPOLLIN | EPOLLPRI | EPOLLRDHUP, EPOLLOUT};

static int control(struct descriptor *descriptor, int operation)
{
    struct epoll_event event = {descriptor->interest | EPOLLET, {.ptr = descriptor}};
    annotate_acquire(&descriptor->poller->source);
    return epoll_ctl(descriptor->poller->source.fd, operation, descriptor->fd, &event) ? WEFT_ERRNO(errno)
                                                                                       : 0;
}

void weft__descriptor_forget(struct descriptor *descriptor)
{
    descriptor->is_registered = descriptor->in_doubt = false;
    poke(&descriptor->method, METHOD_UNKNOWN);
    poke(&descriptor->drained, 0);
    poke(&descriptor->may_stop_short, false);
}

/* Adding and modifying both queue an event if the file is ready now, so no earlier edge is missed. */
static int register_now(struct descriptor *descriptor)
{
    if (descriptor->is_registered) {
        descriptor->in_doubt = false;
        if (control(descriptor, EPOLL_CTL_MOD) == 0)
            return 0;
        weft__descriptor_forget(descriptor);
        poke(&descriptor->poller->distrust, DISTRUSTFUL_WAITS);
    }
    int error = control(descriptor, EPOLL_CTL_ADD);
    if (error == WEFT_ERRNO(EEXIST))
        error = control(descriptor, EPOLL_CTL_MOD);
    descriptor->is_registered = !error;
    return error;
}

/* Linux would keep the registration for as long as the file has another descriptor. */
void weft__descriptor_disarm(struct descriptor *descriptor)
{
    if (descriptor->interest)
        control(descriptor, EPOLL_CTL_DEL);
    descriptor->interest = 0;
    weft__descriptor_forget(descriptor);
}

/* Sequentially consistent, as are the pushes: a new suspect is seen by the audit that is just ending, or
 * finds that none is due. The exchange also hands the backlog from one audit to the next. */
static void schedule_audit(struct poller *poller)
{
    if (atomic_load(&poller->audit_is_due) || atomic_exchange(&poller->audit_is_due, true))
        return;
    struct itimerspec once = {.it_value.tv_nsec = peek(&poller->period)};
    timerfd_settime(poller->audit_timer, 0, &once, NULL);
}

static void push(_Atomic(struct descriptor *) *top, struct descriptor *descriptor, struct descriptor **next)
{
    *next = peek(top);
    while (!atomic_compare_exchange_weak(top, next, descriptor))
        continue;
}

static void suspect(struct descriptor *descriptor)
{
    descriptor->in_doubt = true;
    if (descriptor->is_suspect)
        return;
    descriptor->is_suspect = true;
    descriptor->was_answered = false;
    push(&descriptor->poller->suspects, descriptor, &descriptor->next_suspect);
    schedule_audit(descriptor->poller);
}

int weft__descriptor_arm(struct descriptor *descriptor, enum direction direction)
{
    struct poller *poller = descriptor->poller;
    if (unlikely(!descriptor->is_awaited)) {
        descriptor->is_awaited = true;
        push(&poller->awaited, descriptor, &descriptor->next_awaited);
    }
    if (unlikely(peek(&poller->distrust) > 0)) {
        atomic_fetch_sub_explicit(&poller->distrust, 1, memory_order_relaxed);
    } else if (likely(descriptor->is_registered && descriptor->interest & interest_in[direction] &&
                      !poller->never_trusts)) {
        suspect(descriptor);
        return 0;
    }
    descriptor->interest |= interest_in[direction];
    return register_now(descriptor);
}

/* With no waiter the number may be anyone's, and is left alone. */
bool weft__descriptor_verify(weft_cap *cap, struct descriptor *descriptor)
{
    if (!weft__descriptor_has_waiters(cap, descriptor)) {
        weft__descriptor_forget(descriptor);
        return false;
    }
    int error = register_now(descriptor);
    if (error)
        weft__descriptor_wake_all(cap, descriptor, error);
    return true;
}

/* Returns whether it took a system call. */
static bool examine(weft_cap *cap, struct descriptor *descriptor)
{
    descriptor->is_suspect = false;
    if (!descriptor->in_doubt)
        return false;
    if (descriptor->was_answered) {
        suspect(descriptor);
        return false;
    }
    return weft__descriptor_verify(cap, descriptor);
}

void weft__audit(weft_cap *cap, struct poller *poller)
{
    (void)atomic_load(&poller->audit_is_due); /* pairs with schedule_audit() */
    weft_ns period = peek(&poller->period);
    for (weft_ns budget = period; poller->backlog && budget > 0;) {
        struct descriptor *descriptor = poller->backlog;
        gate_lock(cap, &descriptor->gate);
        poller->backlog = descriptor->next_suspect;
        budget -= examine(cap, descriptor) ? TIME_PER_CHECK : 0;
        gate_unlock(cap, &descriptor->gate);
    }
    if (!poller->backlog)
        poller->backlog = atomic_exchange(&poller->suspects, NULL);
    period = peek(&poller->distrust) > 0 ? SHORTEST_PERIOD : 2 * period;
    poke(&poller->period, period < LONGEST_PERIOD ? period : LONGEST_PERIOD);
    bool has_backlog = poller->backlog;
    atomic_store(&poller->audit_is_due, false);
    if (has_backlog || atomic_load(&poller->suspects))
        schedule_audit(poller);
}
