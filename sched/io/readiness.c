/* Registering a descriptor with epoll, and waking its waiters. See Note [News of a descriptor]. */
#include <poll.h>
#include <weft/io.h>

#include "io/operation.h"

static const uint16_t interest_in[DIRECTIONS] = {EPOLLIN | EPOLLPRI | EPOLLRDHUP, EPOLLOUT};

int weft__descriptor_poll(int fd, enum direction direction)
{
    struct pollfd probe = {fd, direction == READING ? POLLIN : POLLOUT, 0};
    while (poll(&probe, 1, 0) < 0)
        if (errno != EINTR)
            return WEFT_ERRNO(errno);
    return probe.revents & POLLNVAL ? WEFT_ERRNO(EBADF) : probe.revents ? 0 : WEFT_MUST_WAIT;
}

static bool is_awaited_in(weft_cap *cap, struct descriptor *descriptor, unsigned queue)
{
    return *gate_queue(&descriptor->gate, queue) && weft_gate_has_waiter(cap, &descriptor->gate, queue);
}

static uint16_t interest_of_waiters(weft_cap *cap, struct descriptor *descriptor)
{
    uint16_t interest = is_awaited_in(cap, descriptor, TAKERS) ? interest_in[READING] : 0;
    for (unsigned direction = 0; direction < DIRECTIONS; direction++)
        if (is_awaited_in(cap, descriptor, RETRIERS + direction) ||
            is_awaited_in(cap, descriptor, WATCHERS + direction))
            interest |= interest_in[direction];
    return interest;
}

bool weft__descriptor_has_waiters(weft_cap *cap, struct descriptor *descriptor)
{
    return interest_of_waiters(cap, descriptor);
}

/* Registering. */

static int control(struct descriptor *descriptor, int operation, uint32_t events)
{
    return weft__poller_control(descriptor->poller, operation, descriptor->fd, events,
                                &descriptor->subscriber);
}

/* Adding and modifying both queue an event if the file is ready now, so no earlier edge is missed. */
static int register_for(struct descriptor *descriptor, uint16_t interest)
{
    bool seems_registered = peek(&descriptor->hints.is_registered);
    int error = control(descriptor, seems_registered ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, interest | EPOLLET);
    if (unlikely(error == (seems_registered ? WEFT_ERRNO(ENOENT) : WEFT_ERRNO(EEXIST))))
        error = control(descriptor, seems_registered ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, interest | EPOLLET);
    poke(&descriptor->hints.is_registered, !error);
    if (!error)
        descriptor->interest = interest;
    return error;
}

static void deregister(struct descriptor *descriptor)
{
    control(descriptor, EPOLL_CTL_DEL, 0);
    poke(&descriptor->hints.is_registered, false);
}

/* This keeps the interest that the record has, even where no waiter shows it. A select arms for all its clauses
 * before it queues a waiter for any, so its second clause must not undo its first. */
int weft__descriptor_arm(weft_cap *cap, struct descriptor *descriptor, enum direction direction)
{
    if (unlikely(!descriptor->is_awaited)) {
        _Atomic(struct descriptor *) *top = &descriptor->poller->awaited;
        descriptor->is_awaited = true;
        descriptor->next_awaited = peek(top);
        while (!atomic_compare_exchange_weak(top, &descriptor->next_awaited, descriptor))
            continue;
    }
    uint16_t others = descriptor->interest | interest_of_waiters(cap, descriptor);
    return register_for(descriptor, others | interest_in[direction]);
}

bool weft__descriptor_is_armed(const struct descriptor *descriptor, enum direction direction)
{
    return descriptor->interest & interest_in[direction];
}

/* close() alone would not do: Linux keeps a registration for as long as the file has another descriptor. */
void weft__descriptor_disarm(weft_cap *cap, struct descriptor *descriptor)
{
    (void)cap;
    if (peek(&descriptor->hints.is_registered))
        deregister(descriptor);
    descriptor->interest = 0;
    weft__descriptor_forget(descriptor);
}

void weft__descriptor_rearm(weft_cap *cap, struct descriptor *descriptor)
{
    uint16_t interest = interest_of_waiters(cap, descriptor);
    int error = 0;
    if (interest)
        error = weft__descriptor_arm(cap, descriptor, interest & EPOLLIN ? READING : WRITING);
    if (error == WEFT_ERRNO(EPERM)) { /* a regular file, which is always ready */
        weft__descriptor_announce(cap, descriptor, READING);
        weft__descriptor_announce(cap, descriptor, WRITING);
    } else if (error) {
        weft__descriptor_wake_all(cap, descriptor, error);
    }
}

/* Waking. */

void weft__descriptor_wake_all(weft_cap *cap, struct descriptor *descriptor, int status)
{
    /* A failure of the epoll is nothing to the close watchers, and the closers wait only for slow users. */
    unsigned queues = status == WEFT_ECLOSED ? CLOSERS : CLOSE_WATCHERS;
    for (unsigned queue = 0; queue < queues; queue++)
        weft__gate_wake_all(cap, &descriptor->gate, queue, status);
}

void weft__descriptor_announce(weft_cap *cap, struct descriptor *descriptor, enum direction direction)
{
    ASSERT(holds_gate(cap, &descriptor->gate)); /* see Note [News of a descriptor] */
    atomic_fetch_add(&descriptor->news[direction], NEWS_EDGE);
    weft_waiter *taker = direction == READING ? gate_claim(cap, &descriptor->gate, TAKERS) : NULL;
    if (taker) { /* see Note [One taker at a time] */
        ASSERT(operation_of(taker)->is_taker);
        operation_of(taker)->wakes_next = is_awaited_in(cap, descriptor, TAKERS);
        waiter_wake(cap, taker, 0, 0);
    }
    weft__gate_wake_all(cap, &descriptor->gate, RETRIERS + direction, 0);
    if (is_awaited_in(cap, descriptor, WATCHERS + direction)) {
        int status = weft__descriptor_poll(descriptor->fd, direction);
        if (status != WEFT_MUST_WAIT)
            weft__gate_wake_all(cap, &descriptor->gate, WATCHERS + direction, status);
    }
}

/* If nobody waited for the event, the descriptor's calls are doing without epoll, and the next wait registers afresh
 * anyway. Masking its events would not be enough: Linux would still call into the epoll for each packet. */
void weft__descriptor_notify(weft_cap *cap, struct subscriber *subscriber, uint32_t events)
{
    struct descriptor *descriptor = CONTAINER_OF(subscriber, struct descriptor, subscriber);
    gate_lock(cap, &descriptor->gate);
    uint16_t wanted = interest_of_waiters(cap, descriptor);
    if (descriptor->interest && !wanted)
        deregister(descriptor);
    descriptor->interest &= wanted; /* so the next registration leaves out a direction that nobody waits in */
    if (events & ~EPOLLOUT)
        weft__descriptor_announce(cap, descriptor, READING);
    if (events & (EPOLLOUT | EPOLLERR | EPOLLHUP))
        weft__descriptor_announce(cap, descriptor, WRITING);
    gate_unlock(cap, &descriptor->gate);
}

/* weft_on_readable() and weft_on_writable(). The word of their clauses is the direction. */

static int locate(weft_cap *cap, void *key, void **object)
{
    struct descriptor *descriptor = NULL;
    int error = descriptor_of(cap->rt, (int)(intptr_t)key, &descriptor);
    *object = descriptor;
    return error;
}

static int attempt_ready(weft_cap *cap, void *object, weft_word *direction)
{
    struct descriptor *descriptor = object;
    if (unlikely(peek(&descriptor->is_fetching)) && *direction == READING)
        return WEFT_MUST_WAIT; /* see Note [Files and stackless threads] */
    int status = weft__descriptor_poll(descriptor->fd, *direction);
    if (status != WEFT_MUST_WAIT) {
        *direction = 0;
        return status;
    }
    int error = weft__descriptor_arm(cap, descriptor, *direction);
    return error ? error : WEFT_MUST_WAIT;
}

static const weft_clause_kind ready_kinds[DIRECTIONS] = {
    {.attempt = attempt_ready, .locate = locate, .reasons = WEFT_WHY_READ, .queue = WATCHERS + READING},
    {.attempt = attempt_ready, .locate = locate, .reasons = WEFT_WHY_WRITE, .queue = WATCHERS + WRITING}};

weft_clause weft_on_readable(int fd)
{
    return (weft_clause){.kind = &ready_kinds[READING], .object = (void *)(intptr_t)fd, .word = READING};
}

weft_clause weft_on_writable(int fd)
{
    return (weft_clause){.kind = &ready_kinds[WRITING], .object = (void *)(intptr_t)fd, .word = WRITING};
}
