/* Calls that a hosted runtime leaves with io_uring, because it has no OS thread to make them on.
 *
 * Note [A request outlives no call]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * Linux uses a request's buffer until it posts the completion. So a deadline, a throw or a close only asks
 * Linux to cancel, and the thread goes on waiting for the completion. That says whether the call had an effect,
 * and if it had, the call reports that and not what interrupted it.
 * Linux may look the descriptor's number up at any time until then, so a request is a slow user: see Note [Closing].
 * Model: models/request.pml. */
#include <poll.h>
#include <weft/throw.h>

#include "io/batch.h"
#include "os/memory.h"

enum { CANCEL_PAUSE_MS = 1 }; /* before a cancellation is repeated, as it may not have been submitted */

/* A hosted runtime has one capability and makes no batches, so requests use the ring of that capability's batch. */
struct requests {
    struct attachment attachment;
    struct subscriber subscriber;
    struct io_uring *ring;
};

/* On the stack of the thread that waits for it. */
struct request {
    weft_gate gate;
    bool is_complete;
    int result; /* Linux's */
};

static void collect_completions(weft_cap *cap, struct subscriber *subscriber, uint32_t events)
{
    (void)events;
    struct io_uring *ring = CONTAINER_OF(subscriber, struct requests, subscriber)->ring;
    for (struct io_uring_cqe *cqe; io_uring_peek_cqe(ring, &cqe) == 0; io_uring_cqe_seen(ring, cqe)) {
        struct request *request = io_uring_cqe_get_data(cqe);
        if (!request)
            continue;
        gate_lock(cap, &request->gate);
        request->is_complete = true;
        request->result = cqe->res;
        weft__gate_wake_all(cap, &request->gate, 0, 0);
        gate_unlock(cap, &request->gate);
    }
}

static void destroy(weft_runtime *rt, struct attachment *attachment)
{
    release(&rt->allocator, attachment, sizeof(struct requests));
}

static int create(weft_runtime *rt, struct attachment **out)
{
    struct poller *poller = poller_of(rt);
    struct requests *requests = weft__allocate_zeroed(&rt->allocator, sizeof *requests);
    if (!requests)
        return WEFT_ENOMEM;
    requests->subscriber.notify = collect_completions;
    requests->ring = &weft__poller_batch(poller, rt->caps[0])->ring;
    int error =
        weft__poller_control(poller, EPOLL_CTL_ADD, requests->ring->ring_fd, EPOLLIN, &requests->subscriber);
    if (error)
        destroy(rt, &requests->attachment);
    else
        *out = &requests->attachment;
    return error;
}

/* Returns whether Linux took the entry. If not, it stays in the ring and goes with the next, so it becomes a no-op. */
static bool submit(struct io_uring *ring, struct io_uring_sqe *sqe, struct request *request)
{
    io_uring_sqe_set_data(sqe, request);
    if (io_uring_submit(ring) > 0 && !io_uring_sq_ready(ring))
        return true;
    io_uring_prep_nop(sqe);
    io_uring_sqe_set_data(sqe, NULL);
    return false;
}

static void cancel(struct io_uring *ring, struct request *request)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
    if (sqe) {
        io_uring_prep_cancel(sqe, request, 0);
        submit(ring, sqe, NULL);
    } else {
        io_uring_submit(ring);
    }
}

static int attempt_complete(weft_cap *cap, void *object, weft_word *unused)
{
    (void)cap, (void)unused;
    return ((struct request *)object)->is_complete ? 0 : WEFT_MUST_WAIT;
}

static weft_clause on_complete(struct request *request, enum direction direction)
{
    static const weft_clause_kind kinds[DIRECTIONS] = {
        {.attempt = attempt_complete, .reasons = WEFT_WHY_READ},
        {.attempt = attempt_complete, .reasons = WEFT_WHY_WRITE}};
    return (weft_clause){.kind = &kinds[direction], .object = request};
}

/* Wait for the completion whatever happens, and if `cancels`, keep asking Linux to cancel. Late in a shutdown every
 * wait fails at once, and then the OS thread itself waits for the ring. */
static void see_to_the_end(struct requests *requests, weft_clause completion, bool cancels)
{
    struct request *request = completion.object;
    weft_masking masking = weft_mask(WEFT_UNINTERRUPTIBLE);
    while (!request->is_complete) {
        if (cancels)
            cancel(requests->ring, request);
        int status = weft_wait(completion, cancels ? weft_after(CANCEL_PAUSE_MS * WEFT_MS) : WEFT_NEVER);
        if (status == WEFT_ESHUTDOWN && !request->is_complete)
            poll(&(struct pollfd){requests->ring->ring_fd, POLLIN, 0}, 1, CANCEL_PAUSE_MS);
        if (status) {
            weft_cap *cap = enter_current_cap();
            collect_completions(cap, &requests->subscriber, 0);
            cap_leave(cap);
        }
    }
    weft_mask(masking);
}

static struct requests *requests_for(const struct operation *op)
{
    static const struct attachment_kind kind = {.create = create, .destroy = destroy};
    weft_runtime *rt = current_cap()->rt;
    const struct poller *poller = op->descriptor->poller;
    struct attachment *attachment;
    bool has_ring = rt->settings.hosted && poller->uses_uring && !peek(&poller->failure);
    if (!has_ring || !op->may_block || !op->request || weft__attachment(rt, &kind, &attachment) != 0)
        return NULL;
    return (struct requests *)attachment;
}

static ssize_t make_request(struct requests *requests, struct operation *op, const weft_clause *stop,
                            weft_deadline deadline, int *cause)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(requests->ring);
    if (!sqe)
        return NO_RING;
    struct request request = {0};
    op->request(op, sqe);
    if (stop) /* or Linux would make the call on this OS thread, because the descriptor is ready */
        sqe->flags |= IOSQE_ASYNC;
    if (!submit(requests->ring, sqe, &request))
        return NO_RING;

    outside_waker_add(current_cap()->rt);
    weft_clause clauses[] = {on_complete(&request, op->direction), stop ? *stop : (weft_clause){0}};
    int chosen = stop ? weft_select(clauses, COUNT_OF(clauses), deadline) : 0;
    *cause = chosen < 0 ? chosen : clauses[chosen].status;
    see_to_the_end(requests, clauses[0], *cause);
    ASSERT(request.is_complete); /* see Note [A request outlives no call] */
    outside_waker_drop(current_cap()->rt);
    if (request.result >= 0)
        return request.result;
    if (request.result != -ECANCELED)
        return WEFT_ERRNO(-request.result);
    if (*cause == WEFT_ETIMEDOUT) /* Linux had not begun the call, so the next try decides */
        *cause = 0;
    return TRY_AGAIN;
}

ssize_t weft__request(struct operation *op, const weft_clause *stop, weft_deadline deadline, int *cause)
{
    struct requests *requests = requests_for(op);
    if (!requests)
        return NO_RING;
    ssize_t result = begin_slow_use(op) ? make_request(requests, op, stop, deadline, cause) : WEFT_ECLOSED;
    end_slow_use(op);
    weft__operation_wake_closers(op);
    return result;
}
