/* A capability's batch: the reads and writes of its threads on sockets, tried together.
 *
 * Note [A batch holds tries]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~
 * When I/O has woken several threads, each will soon write a reply or wait for one. Such a call joins the batch.
 * While woken threads are still to run, the batch has *company*, and more calls are expected. When the last of them
 * has run, the capability takes a *look* at the batch, which is to have each call in it tried. If a thread
 * computes for long before that, the look comes at the next tick.
 *
 * With io_uring a look is a send or a receive with MSG_DONTWAIT for each call, in one io_uring_enter(). Without, only
 * reads join, and a look wakes each thread to make its own try. A read that finds nothing stays, or joins again, for a
 * few looks while others have work to do, and then waits in the epoll like any other. A prompt reply thus needs no
 * epoll at all.
 *
 * Invariant: Linux holds no request of a batch between looks.
 * So there is nothing to cancel. A thread in a batch is as one that was preempted just before its system call:
 * no throw or deadline can claim it, though either makes it leave at the next look.
 * Rejected: leaving each receive with Linux until it completes. That was no faster. Its completion interrupts
 * the OS thread that submitted it, which may by then be in a foreign call, and a throw could cost the data.
 * Model: models/batch.pml. */
#ifndef WEFT_IO_BATCH_H
#define WEFT_IO_BATCH_H

#include <liburing.h>

#include "io/operation.h"

enum { BATCH_ROOM = 256 };

/* Only whoever is inside the batch's capability uses it. The capability's `batched` counts the calls in it. */
struct batch {
    weft_gate gate; /* a queue for each direction; a waiter's word is its operation */
    struct batch *next;
    weft_ns last_look;
    unsigned writes; /* how many have joined since the last look */

    /* A read is running out of looks. Its peer may be a thread that waits in the epoll, so the capability
     * polls that first. Otherwise two threads that had once gone to the epoll could keep each other there. */
    bool wants_poll;

    bool has_ring;
    bool may_open_ring; /* the runtime uses io_uring, and this batch has not yet tried to open its own */
    struct io_uring ring;
    struct operation *tries[BATCH_ROOM];
};

/* io/batch.c */

/* Leave a try on a socket to the batch, if that is likely to pay. The call has one part, and its thread is
 * unmasked and can wait. Returns: a result, TRY_NOT_READY, TRY_IN_BATCH, TRY_AGAIN for the thread to try by
 * itself, or whatever such a try has answered. */
ssize_t weft__batch_try(struct operation *op);

/* After TRY_IN_BATCH, the thread waits for this clause while WEFT_UNINTERRUPTIBLE, with no deadline and before
 * any other thread has run. Given that wait's status, the second returns what weft__batch_try() would have, which
 * may be TRY_IN_BATCH again. */
weft_clause weft__on_batch(struct operation *op);
ssize_t weft__batch_outcome(struct operation *op, int status);

/* The rest are called inside the capability. */

/* Look if that is due, or if `must`, and wake the threads that leave. */
void weft__batch_serve(weft_cap *cap, struct batch *batch, weft_ns now, bool must);

/* Unless another look is sure to come soon, send every call off to wait in the epoll. */
void weft__batch_disband_if_alone(weft_cap *cap, struct batch *batch);

/* io/look.c */

int weft__batch_open_ring(struct batch *batch);
void weft__batch_close_ring(struct batch *batch);

/* Set the outcome of each of the first `count` tries. */
void weft__batch_look(struct batch *batch, unsigned count);

#endif
