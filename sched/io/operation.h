/* One call on a descriptor, from its safepoint to its result. It tries and waits in turn.
 *
 * Note [Closing]
 * ~~~~~~~~~~~~~~
 * Invariant: a call that began before a weft_close() never makes a system call on the number's next file.
 * A try makes itself known as a *user* of the record, and then reads the news. weft_close() changes the news, waits for
 * the users to leave, and only then gives the number up. So either the try sees the close, or the close waits for
 * the try. A try never blocks, so that wait is a spin.
 *
 * A batch counts its tries in the record. A thread's own try names the record in its capability instead, so that cores
 * which read one file share no cache line. The record's `triers` tell weft_close() at which capabilities to look.
 *
 * A system call that may block is a *slow user*, and for those weft_close() waits as any thread waits.
 * A stackless thread cannot wait, so it leaves the number open, and the last slow user gives it up.
 *
 * A call that begins after the news has changed may yet wait on the old file, which close() then takes out of
 * epoll in silence. So weft_close() registers the number again for such waiters, which tells them of that.
 * Models: models/batch.pml and triers.pml for the tries, and close.pml for the slow users. */
#ifndef WEFT_IO_OPERATION_H
#define WEFT_IO_OPERATION_H

#include <limits.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "io/descriptor.h"

struct io_uring_sqe;

/* What a try can answer besides a result. */
enum {
    TRY_AGAIN = WEFT_ERRNO(EINTR),      /* at once */
    TRY_NOT_READY = WEFT_ERRNO(EAGAIN), /* epoll will say when to try again */
    TRY_LATER = INT_MIN,                /* no event will come, so try again after a pause */
    TRY_MAY_BLOCK,                      /* the descriptor is in blocking mode */
    TRY_USES_DISK,                      /* it takes time, and epoll knows nothing of that */
    TRY_IN_BATCH                        /* only between steps: the thread is to wait for weft__on_batch() */
};

struct operation {
    int fd;
    enum direction direction;
    weft_deadline deadline;
    ssize_t (*try_now)(struct operation *op);    /* never blocks */
    ssize_t (*call)(const struct operation *op); /* the plain system call, with weft's error codes */
    void (*request)(const struct operation *op, struct io_uring_sqe *sqe); /* the same for a ring, or NULL */
    bool is_taker;                                                         /* Note [One taker at a time] */
    bool moves_position; /* it uses the file's position, not `offset` */

    /* The system call's arguments; each kind of call uses its own. */
    const struct iovec *parts;
    int part_count, flags;
    size_t size; /* of all the parts, or of the address */
    off_t offset;
    struct iovec only_part;
    void *address; /* of the peer; or the struct msghdr */
    socklen_t *address_length;

    /* Set by weft__operation_begin(), and kept by weft__operation_run(). */
    struct descriptor *descriptor;
    uint64_t news;  /* the record's, just before the latest try */
    bool may_block; /* the thread can wait, and make foreign calls */
    bool
        is_between_steps; /* it cannot, and returns each wait to its caller: see Note [Calls between steps] */
    bool is_last_try;     /* the deadline has passed */
    bool has_registered;  /* see Note [A number is not a file] */
    bool wakes_next;      /* set by its waker; see Note [One taker at a time] */
    bool awaits_turn;     /* see Note [Taking turns] */
    bool missed_cache;    /* a regular file has more to give than it gave at once */

    /* While it is in a batch, the lock of that batch's gate guards these. */
    struct batch *batch;
    uint8_t looks_left; /* before it leaves the batch */
    ssize_t outcome;    /* the answer of the latest look */
};

/* The operation of a waiter that is in a batch, or among the takers or retriers. */
INLINE struct operation *operation_of(const weft_waiter *waiter)
{
    return (struct operation *)waiter->word;
}

INLINE bool can_wait(const struct operation *op)
{
    return op->may_block || op->is_between_steps;
}

INLINE ssize_t result_of(ssize_t returned)
{
    return likely(returned >= 0) ? returned : WEFT_ERRNO(errno);
}

/* Catch up with the news. Returns false if weft_close() has been called since the call began. */
INLINE bool is_still_open(struct operation *op)
{
    uint64_t news = atomic_load(&op->descriptor->news[op->direction]);
    if (unlikely(closed_between(op->news, news)))
        return false;
    op->news = news;
    return true;
}

/* These two surround a thread's own try, during which it keeps its capability. See Note [Closing]. */
INLINE bool begin_try(weft_cap *cap, struct operation *op)
{
    ASSERT(!peek(&cap->trying));
    uint64_t trier = (uint64_t)1 << cap->index % TRIER_BITS;
    atomic_store(&cap->trying, op->descriptor);
    if (unlikely(!(atomic_load(&op->descriptor->triers) & trier)))
        atomic_fetch_or(&op->descriptor->triers, trier);
    return is_still_open(op);
}

/* Release: the system call. Pairs with the load in outlast_triers(). */
INLINE void end_try(weft_cap *cap)
{
    atomic_store_explicit(&cap->trying, NULL, memory_order_release);
}

/* These two surround a try that a batch makes. */
INLINE bool begin_batched_try(struct operation *op)
{
    atomic_fetch_add(&op->descriptor->users, 1);
    return is_still_open(op);
}

INLINE void end_batched_try(struct operation *op)
{
    ASSERT(peek(&op->descriptor->users) > 0);
    atomic_fetch_sub(&op->descriptor->users, 1);
}

/* These two surround a system call or a request that may block. The first is as is_still_open(), and the second
 * follows whatever it said. */
INLINE bool begin_slow_use(struct operation *op)
{
    atomic_fetch_add(slow_users_at(op->descriptor, op->news), 1);
    return is_still_open(op);
}

INLINE void end_slow_use(struct operation *op)
{
    atomic_fetch_sub(slow_users_at(op->descriptor, op->news), 1);
}

/* io/operation.c */

/* Find the record and pass the safepoint. */
int weft__operation_begin(struct operation *op);

/* Go on from what a try answered, or from TRY_AGAIN, until there is a result. */
ssize_t weft__operation_run(struct operation *op, ssize_t answer);

/* Happens when it is worth trying again, after TRY_NOT_READY. */
weft_clause weft__on_news(struct operation *op);

/* What to go on from, when the wait for that has ended with `status`. */
ssize_t weft__operation_after_wait(struct operation *op, int status);

/* The try for a call that has no flag to keep it from blocking. `flags` are what F_GETFL gave. */
ssize_t weft__operation_try_plainly(struct operation *op, int flags);

/* Happens, with WEFT_ECLOSED, if weft_close() has been called since the call began. */
weft_clause weft__on_close(const struct operation *op);

/* Change the news, as an event would. */
void weft__operation_announce(struct operation *op);

/* io/close.c */

/* Make the plain system call as a slow user, unless the descriptor has been closed. `arg` is the operation.
 * Once it is a weft thread again, the caller must call weft__operation_wake_closers(). See Note [Closing]. */
weft_word weft__operation_call_if_open(weft_word arg);
void weft__operation_wake_closers(struct operation *op);

/* io/blocking.c. Each makes the plain system call, without holding up the capability if that can be helped. */

ssize_t weft__call_that_may_block(struct operation *op);
ssize_t weft__call_on_disk(struct operation *op);

/* Whether a system call that blocks would be a foreign call that a signal can end. */
bool weft__can_be_interrupted(const struct operation *op);

/* Run `call` unless another thread has the descriptor's turn. See Note [Taking turns]. */
ssize_t weft__in_turn(struct operation *op, ssize_t (*call)(struct operation *op));

/* Try once. Returns: a result, TRY_AGAIN, TRY_NOT_READY or TRY_LATER. `try_now` is the operation's, named so that
 * it can be inlined: after a system call the processor mispredicts the return from every frame above it. */
INLINE ssize_t operation_try(struct operation *op, ssize_t (*try_now)(struct operation *op))
{
    weft_cap *cap = current_cap();
    op->awaits_turn = false;
    ssize_t answer = begin_try(cap, op) ? try_now(op) : WEFT_ECLOSED;
    end_try(cap);
    if (unlikely(answer == TRY_MAY_BLOCK))
        return weft__call_that_may_block(op);
    return unlikely(answer == TRY_USES_DISK) ? weft__call_on_disk(op) : answer;
}

/* io/request.c */

enum { NO_RING = INT_MIN };

/* Make the call through the ring of a hosted runtime, or give NO_RING. `stop`, unless NULL, cancels it, as do
 * `deadline` and a throw. Returns: the result; or TRY_AGAIN with what cancelled it, if anything, in *cause. */
ssize_t weft__request(struct operation *op, const weft_clause *stop, weft_deadline deadline, int *cause);

#endif
