/* A record for each descriptor number, where threads wait for that descriptor.
 *
 * Note [News of a descriptor]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * A record's `news` counts the events that epoll has reported for it, which are edges: each is reported once.
 * A call reads the news, tries its system call, and on EAGAIN waits for the news to differ from what it read.
 * Invariant: the news changes only under the gate's lock. So an edge between the try and the wait is not lost.
 * An event is only ever a reason to look again: a call tries once more, and a clause is checked with poll().
 * So one that was meant for an earlier file of the same number does no harm.
 *
 * Note [A number is not a file]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * Between any two calls, plain close() may have given the number to another file, and ended its registration
 * with epoll, without a word to weft. So no call relies on what an earlier one did. Each registers the number
 * afresh before it first waits, and all that the record remembers of the file is hints.
 * Rejected: registering once and checking the silent descriptors later, which makes the new file's wait late.
 *
 * Note [One taker at a time]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~
 * Reads and accepts are *takers*: they compete for what arrives, so an edge wakes only the first of them. There may
 * be enough for a second, and epoll will not say so again. So if more are waiting, the first wakes the next as it
 * returns, unless it found nothing itself. */
#ifndef WEFT_IO_DESCRIPTOR_H
#define WEFT_IO_DESCRIPTOR_H

#include "io/poller.h"

enum direction { READING, WRITING, DIRECTIONS };

/* A descriptor's queues. The first two come once for each direction. */
enum {
    RETRIERS = 0,                     /* calls that all try again at any news */
    WATCHERS = RETRIERS + DIRECTIONS, /* weft_on_readable() and weft_on_writable() */
    TAKERS = WATCHERS + DIRECTIONS,   /* see Note [One taker at a time] */
    CLOSE_WATCHERS,                   /* calls that block elsewhere, which only weft_close() has to wake */
    CLOSERS,                          /* calls of weft_close() that wait for slow users; see Note [Closing] */
    DESCRIPTOR_QUEUES
};

/* The low half of the news counts calls of weft_close(), and the high half edges. */
#define NEWS_CLOSE ((uint64_t)1)
#define NEWS_EDGE ((uint64_t)1 << 32)

INLINE bool closed_between(uint64_t earlier, uint64_t later)
{
    return (uint32_t)earlier != (uint32_t)later;
}

/* What calls have learnt of the file. A wrong hint only costs time, so any thread may write one, with no ordering. */
struct file_hints {
    _Atomic uint32_t refuses_nowait[DIRECTIONS]; /* kind_of() the file that last refused RWF_NOWAIT */
    _Atomic uint8_t method[DIRECTIONS];          /* enum method */
    atomic_bool is_registered; /* with epoll, so that modifying is likelier to work than adding */

    /* See Note [Expecting a reply]. */
    atomic_bool has_written;               /* the latest call was a write */
    _Atomic uint8_t reads_that_wait_first; /* how many more will assume that nothing has come */

    /* A peer that answers too late for a batch is likely to do so again: see learn_from_read(). */
    _Atomic uint8_t reads_that_skip_batch, skips_after_next_miss;
};

/* Take one from a hint that counts, and say whether there was one to take. */
INLINE bool count_down(_Atomic uint8_t *hint)
{
    uint8_t left = peek(hint);
    if (left)
        poke(hint, left - 1);
    return left;
}

enum { TRIER_BITS = 64 }; /* capabilities whose numbers are this far apart share a bit */

/* It lasts as long as the runtime, whatever files come and go under its number. */
struct descriptor {
    _Alignas(CACHE_LINE) weft_gate gate;
    weft_link *more_queues[DESCRIPTOR_QUEUES - 2];
    struct subscriber subscriber;

    /* These five are sequentially consistent, which Note [Closing] relies on. */
    _Atomic uint64_t news[DIRECTIONS];
    _Atomic uint64_t triers;          /* a bit for each capability that has made a try since the last close */
    _Atomic uint32_t users;           /* tries in batches now, and closers that wait for `triers` */
    _Atomic uint32_t slow_users[2];   /* see slow_users_at() */
    _Atomic uint8_t turn[DIRECTIONS]; /* see Note [Taking turns] */

    atomic_bool is_fetching; /* see Note [Files and stackless threads]; cleared under the gate's lock */
    bool is_awaited;         /* it is in the poller's `awaited`; under the gate's lock */
    bool is_left_to_close;   /* by its last slow user; see Note [Closing]; under the gate's lock */
    uint16_t interest;       /* events that epoll is sure to report; under the gate's lock */
    int fd;
    struct file_hints hints;
    struct poller *poller;
    struct descriptor *next_awaited;
    _Atomic off_t fetched; /* one more than the offset of the latest fetch, or 0; a hint */
};

/* The count of slow users that began with this news. Each weft_close() switches to the other of two counts, so that
 * it waits only for the calls that began before it. It has no way to end one that begins later. */
INLINE _Atomic uint32_t *slow_users_at(struct descriptor *descriptor, uint64_t news)
{
    return &descriptor->slow_users[news / NEWS_CLOSE % 2];
}

/* io/descriptor.c */

int weft__descriptor_add(weft_runtime *rt, int fd, struct descriptor **out);
void weft__descriptors_destroy(weft_runtime *rt, struct poller *poller);

/* Drop the hints, because the number has passed to a new file, or is about to. */
void weft__descriptor_forget(struct descriptor *descriptor);

enum { LEAF = 1 << LEAF_BITS, BRANCH = 1 << BRANCH_BITS };

/* Acquire: the node as it was made. Pairs with graft(). */
INLINE void *follow(_Atomic(void *) *slot)
{
    return atomic_load_explicit(slot, memory_order_acquire);
}

INLINE struct descriptor *descriptor_if_any(weft_runtime *rt, int fd)
{
    struct event_source *source = event_source(rt);
    if (unlikely(!source || fd < 0))
        return NULL;
    _Atomic(void *) *branch = follow(&CONTAINER_OF(source, struct poller, source)->root[fd / LEAF / BRANCH]);
    struct descriptor *leaf = likely(branch) ? follow(&branch[fd / LEAF % BRANCH]) : NULL;
    return likely(leaf) ? &leaf[fd % LEAF] : NULL;
}

/* The record of `fd`, made along with the poller if need be. Returns: 0, WEFT_ENOMEM or WEFT_ERRNO(). */
INLINE int descriptor_of(weft_runtime *rt, int fd, struct descriptor **out)
{
    return likely(*out = descriptor_if_any(rt, fd)) ? 0 : weft__descriptor_add(rt, fd, out);
}

/* io/readiness.c. A function that takes `cap` is called with the gate locked, unless it says otherwise. */

/* Whether poll() reports it: 0, WEFT_MUST_WAIT or a failure. */
int weft__descriptor_poll(int fd, enum direction direction);

/* See to it that a wait in this direction will hear from epoll. Returns: 0 or epoll's failure. */
int weft__descriptor_arm(weft_cap *cap, struct descriptor *descriptor, enum direction direction);
bool weft__descriptor_is_armed(const struct descriptor *descriptor, enum direction direction);
void weft__descriptor_disarm(weft_cap *cap, struct descriptor *descriptor);

/* Register it afresh for the waiters that it has, or give them the failure. */
void weft__descriptor_rearm(weft_cap *cap, struct descriptor *descriptor);

/* Change the news, and wake those who should look again. */
void weft__descriptor_announce(weft_cap *cap, struct descriptor *descriptor, enum direction direction);
void weft__descriptor_wake_all(weft_cap *cap, struct descriptor *descriptor, int status);
bool weft__descriptor_has_waiters(weft_cap *cap, struct descriptor *descriptor);

/* The record's `notify`. It locks the gate itself. */
void weft__descriptor_notify(weft_cap *cap, struct subscriber *subscriber, uint32_t events);

#endif
