/* The three ways to look at a batch: through a ring, one read at a time, and by leaving each read to its thread.
 * See Note [A batch holds tries]. */
#include "io/batch.h"
#include "io/transfer.h"
#include "os/uring.h"

enum { FEW_READS = 2 }; /* for so few, plain receives cost less than the ring, or than waking their threads */

int weft__batch_open_ring(struct batch *batch)
{
    int error = weft__uring_open(&batch->ring, BATCH_ROOM);
    batch->may_open_ring = false;
    batch->has_ring = !error;
    return error;
}

void weft__batch_close_ring(struct batch *batch)
{
    if (batch->has_ring)
        io_uring_queue_exit(&batch->ring);
    batch->has_ring = false;
}

static void prepare(struct io_uring_sqe *sqe, struct operation *op)
{
    if (op->direction == READING)
        io_uring_prep_recv(sqe, op->fd, op->parts->iov_base, op->size, MSG_DONTWAIT);
    else
        io_uring_prep_send(sqe, op->fd, op->parts->iov_base, op->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    io_uring_sqe_set_data(sqe, op);
    op->outcome = TRY_AGAIN; /* unless Linux takes it */
}

/* A try is complete when the submission returns, so this does not wait. */
static void collect(struct io_uring *ring, int count)
{
    for (struct io_uring_cqe *cqe; count > 0;) {
        if (io_uring_wait_cqe(ring, &cqe) != 0)
            continue;
        struct operation *op = io_uring_cqe_get_data(cqe);
        op->outcome = cqe->res >= 0 ? cqe->res : cqe->res == -ENOTSOCK ? TRY_AGAIN : WEFT_ERRNO(-cqe->res);
        io_uring_cqe_seen(ring, cqe);
        count--;
    }
}

/* An entry that Linux refuses stays in the ring, and would be submitted with the next look, when its buffer may be
 * gone. So after a refusal the capability goes on without its ring. */
static void look_by_ring(struct batch *batch, unsigned count)
{
    struct io_uring *ring = &batch->ring;
    for (unsigned i = 0; i < count; i++)
        prepare(io_uring_get_sqe(ring), batch->tries[i]);
    int submitted = io_uring_submit(ring);
    collect(ring, submitted);
    ASSERT(!io_uring_cq_ready(ring)); /* every completion was of this look: see Note [A batch holds tries] */
    if (unlikely(submitted == -EBADF || submitted == -EOPNOTSUPP))
        ring->ring_fd = -1; /* the program has closed it, and the number is the program's now */
    if (unlikely(submitted != (int)count))
        weft__batch_close_ring(batch);
}

/* Each thread goes to the back of the woken threads, and tries when its turn comes. However many they are, a peer among
 * them has then had time to reply. Rejected: asking poll() first, which costs more than the receives that it saves. */
static void leave_to_threads(struct batch *batch, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        batch->tries[i]->outcome = TRY_AGAIN;
}

/* With so few reads, a receive costs no more than asking whether there is something to receive. The first to get
 * something has a thread to run, and the newer read may be waiting for just that thread's reply. */
static void look_one_by_one(struct batch *batch, unsigned count)
{
    bool is_answered = false;
    for (unsigned i = 0; i < count; i++) {
        struct operation *op = batch->tries[i];
        ssize_t answer = is_answered ? TRY_NOT_READY : weft__transfer_try_socket(op);
        op->outcome = answer == WEFT_ERRNO(ENOTSOCK) ? TRY_AGAIN : answer;
        is_answered |= answer != TRY_NOT_READY;
    }
}

void weft__batch_look(struct batch *batch, unsigned count)
{
    if (!batch->writes && count <= FEW_READS)
        look_one_by_one(batch, count);
    else if (batch->has_ring)
        look_by_ring(batch, count);
    else
        leave_to_threads(batch, count);
}
