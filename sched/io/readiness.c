/* Waiting for a descriptor, and waking those who do. See Note [News of a descriptor]. */
#include <poll.h>
#include <weft/io.h>

#include "core/gate.h"
#include "io/poller.h"

int weft__descriptor_poll(int fd, enum direction direction)
{
    struct pollfd probe = {fd, direction == READING ? POLLIN : POLLOUT, 0};
    while (poll(&probe, 1, 0) < 0)
        if (errno != EINTR)
            return WEFT_ERRNO(errno);
    return probe.revents & POLLNVAL ? WEFT_ERRNO(EBADF) : probe.revents ? 0 : WEFT_MUST_WAIT;
}

static int prepare_to_wait(struct descriptor *descriptor, enum direction direction)
{
    int error = weft__descriptor_arm(descriptor, direction);
    return error ? error : WEFT_MUST_WAIT;
}

/* The clauses of the interface. Their word is the direction. */

static int locate(weft_cap *cap, void *key, void **object)
{
    struct descriptor *descriptor = NULL;
    int error = weft__descriptor(cap->rt, (int)(intptr_t)key, &descriptor);
    *object = descriptor;
    return error;
}

static int attempt_ready(weft_cap *cap, void *object, weft_word *direction)
{
    (void)cap;
    struct descriptor *descriptor = object;
    int status = weft__descriptor_poll(descriptor->fd, *direction);
    if (status == WEFT_MUST_WAIT)
        return prepare_to_wait(descriptor, *direction);
    *direction = 0;
    return status;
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

/* The clauses of the calls. Their word is the news that the caller has seen. */

static int attempt_news(struct descriptor *descriptor, enum direction direction, uint64_t seen)
{
    uint64_t news = peek(&descriptor->news[direction]);
    if (news == seen)
        return prepare_to_wait(descriptor, direction);
    return closed_between(seen, news) ? WEFT_ECLOSED : 0;
}

static int attempt_news_of_data(weft_cap *cap, void *object, weft_word *seen)
{
    (void)cap;
    return attempt_news(object, READING, *seen);
}

static int attempt_news_of_room(weft_cap *cap, void *object, weft_word *seen)
{
    (void)cap;
    return attempt_news(object, WRITING, *seen);
}

static int attempt_closed(weft_cap *cap, void *object, weft_word *seen)
{
    (void)cap;
    struct descriptor *descriptor = object;
    return closed_between(*seen, peek(&descriptor->news[READING])) ? WEFT_ECLOSED : WEFT_MUST_WAIT;
}

weft_clause weft__on_news(struct descriptor *descriptor, enum direction direction, uint64_t seen)
{
    static const weft_clause_kind kinds[DIRECTIONS] = {
        {.attempt = attempt_news_of_data, .reasons = WEFT_WHY_READ, .queue = RETRIERS + READING},
        {.attempt = attempt_news_of_room, .reasons = WEFT_WHY_WRITE, .queue = RETRIERS + WRITING}};
    return (weft_clause){.kind = &kinds[direction], .object = descriptor, .word = seen};
}

weft_clause weft__on_close(struct descriptor *descriptor, uint64_t seen)
{
    static const weft_clause_kind kind = {
        .attempt = attempt_closed, .reasons = WEFT_WHY_FOREIGN_INTERRUPTIBLE, .queue = FOREIGN_CALLERS};
    return (weft_clause){.kind = &kind, .object = descriptor, .word = seen};
}

/* Waking. */

static bool is_awaited_in(weft_cap *cap, struct descriptor *descriptor, unsigned queue)
{
    return *gate_queue(&descriptor->gate, queue) && weft_gate_has_waiter(cap, &descriptor->gate, queue);
}

bool weft__descriptor_has_waiters(weft_cap *cap, struct descriptor *descriptor)
{
    for (unsigned queue = 0; queue < FOREIGN_CALLERS; queue++)
        if (is_awaited_in(cap, descriptor, queue))
            return true;
    return false;
}

void weft__descriptor_wake_all(weft_cap *cap, struct descriptor *descriptor, int status)
{
    unsigned queues = status == WEFT_ECLOSED ? DESCRIPTOR_QUEUES : FOREIGN_CALLERS;
    for (unsigned queue = 0; queue < queues; queue++)
        weft__gate_wake_all(cap, &descriptor->gate, queue, status);
}

static void announce_edge(weft_cap *cap, struct descriptor *descriptor, enum direction direction)
{
    atomic_fetch_add(&descriptor->news[direction], NEWS_EDGE);
    weft__gate_wake_all(cap, &descriptor->gate, RETRIERS + direction, 0);
    if (is_awaited_in(cap, descriptor, WATCHERS + direction)) {
        int status = weft__descriptor_poll(descriptor->fd, direction);
        if (status != WEFT_MUST_WAIT)
            weft__gate_wake_all(cap, &descriptor->gate, WATCHERS + direction, status);
    }
}

void weft__descriptor_notify(weft_cap *cap, struct descriptor *descriptor, uint32_t events)
{
    if (unlikely(events & ~(EPOLLIN | EPOLLOUT)))
        poke(&descriptor->may_stop_short, true); /* published by the news */
    if (events & ~EPOLLOUT)
        announce_edge(cap, descriptor, READING);
    if (events & (EPOLLOUT | EPOLLERR | EPOLLHUP))
        announce_edge(cap, descriptor, WRITING);
    if (!weft__descriptor_has_waiters(cap, descriptor)) { /* one that stays may be waiting for another file */
        descriptor->in_doubt = false;
        descriptor->was_answered = true;
    }
}
