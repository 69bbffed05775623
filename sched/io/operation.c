/* What all calls on a descriptor have in common, and closing.
 *
 * Note [Closing]
 * ~~~~~~~~~~~~~~
 * A call that has been woken must not try again on the next file to get its number. So a try counts itself
 * among the record's users and then reads the news, while weft_close() changes the news and then waits for
 * the users to leave, before it gives the number up. A try never blocks, so that wait is short. A foreign
 * call may, so it is not counted, and only reads the news at the last moment.
 *
 * A call that begins after the news has changed may yet wait on the old file, which close() then takes out of
 * epoll in silence. So the registration is verified afterwards, which does a new file's waiters no harm. */
#include "io/operation.h"

#include <fcntl.h>
#include <unistd.h>
#include <weft/foreign.h>
#include <weft/io.h>
#include <weft/throw.h>

#include "core/wait.h"
#include "io/interrupt.h"

#define GRACE WEFT_MS /* for a foreign call that should not block, before a deadline interrupts it */

/* The news is read first, because the descriptor may be closed while the thread gives way. */
int weft__operation_begin(struct operation *op)
{
    weft_cap *cap = current_cap();
    int bad_descriptor = cap->rt ? weft__descriptor(cap->rt, op->fd, &op->descriptor) : WEFT_ECONTEXT;
    if (likely(!bad_descriptor))
        op->news = atomic_load(&op->descriptor->news[op->direction]);
    int error = safepoint(&cap, NULL, NULL);
    if (unlikely(error))
        return error;
    op->may_block = cap->may_block;
    op->is_last_try = op->deadline.at <= 0;
    return kernel_leave(cap, bad_descriptor);
}

static bool catch_up(struct operation *op)
{
    uint64_t seen = op->news;
    op->news = atomic_load(&op->descriptor->news[op->direction]);
    return likely(!closed_between(seen, op->news));
}

static weft_word call_if_open(weft_word arg)
{
    struct operation *op = (struct operation *)arg;
    return catch_up(op) ? op->call(op) : WEFT_ECLOSED;
}

/* A thread that cannot make a foreign call makes the system call where it is. */
static ssize_t call_on_disk(struct operation *op)
{
    weft_word result;
    if (!op->may_block)
        return (ssize_t)call_if_open((weft_word)op);
    int error = weft_foreign_call(call_if_open, (weft_word)op, &result);
    return error ? error : (ssize_t)result;
}

static ssize_t call_interruptibly(struct operation *op)
{
    if (!can_be_interrupted(op))
        return call_on_disk(op);
    weft_clause closing = weft__on_close(op->descriptor, op->news);
    weft_deadline soonest = weft_after(GRACE),
                  deadline = op->deadline.at > soonest.at ? op->deadline : soonest;
    weft_word result;
    int cause,
        error = weft__call_interruptibly(call_if_open, (weft_word)op, &result, deadline, &closing, &cause);
    if (error)
        return error;
    return (ssize_t)result == WEFT_ERRNO(EINTR) && cause ? cause : (ssize_t)result;
}

ssize_t weft__operation_try_plainly(struct operation *op)
{
    int flags = fcntl(op->fd, F_GETFL);
    int wrong_mode = op->direction == READING ? O_WRONLY : O_RDONLY;
    if (flags < 0 || flags & O_NONBLOCK || (flags & O_ACCMODE) == wrong_mode) /* then it cannot block */
        return op->call(op);
    int status = weft__descriptor_poll(op->fd, op->direction);
    return status == WEFT_MUST_WAIT ? TRY_NOT_READY : status ? status : TRY_MAY_BLOCK;
}

static ssize_t try_once(struct operation *op)
{
    atomic_fetch_add(&op->descriptor->users, 1);
    ssize_t result = catch_up(op) ? op->try_now(op) : WEFT_ECLOSED;
    atomic_fetch_sub(&op->descriptor->users, 1);
    if (unlikely(result == TRY_MAY_BLOCK))
        return call_interruptibly(op);
    return unlikely(result == TRY_USES_DISK) ? call_on_disk(op) : result;
}

/* There is a try after the deadline, as the poller may not yet have heard of what came before it. */
ssize_t weft__operation_run(struct operation *op, bool waits_first)
{
    for (ssize_t result = waits_first ? TRY_NOT_READY : try_once(op);; result = try_once(op)) {
        if (unlikely(result == WEFT_ERRNO(EINTR)))
            continue;
        if (result != TRY_NOT_READY)
            return result;
        if (op->is_last_try)
            return WEFT_ETIMEDOUT;
        int status = weft_wait(weft__on_news(op->descriptor, op->direction, op->news), op->deadline);
        if (unlikely(status == WEFT_ERRNO(EPERM)))
            return call_on_disk(op);
        op->is_last_try = status == WEFT_ETIMEDOUT;
        if (status && !op->is_last_try)
            return status;
    }
}

static int renew(weft_cap *cap, void *object, weft_word *unused)
{
    (void)unused;
    if (!weft__descriptor_has_waiters(cap, object))
        weft__descriptor_forget(object);
    return 0;
}

void weft__descriptor_renew(int fd)
{
    struct descriptor *descriptor = weft__descriptor_if_any(current_cap()->rt, fd);
    if (descriptor)
        gate_apply(descriptor, renew, NULL);
}

static int retire(weft_cap *cap, void *object, weft_word *unused)
{
    (void)unused;
    struct descriptor *descriptor = object;
    for (int direction = 0; direction < DIRECTIONS; direction++)
        atomic_fetch_add(&descriptor->news[direction], NEWS_CLOSE);
    weft__descriptor_disarm(descriptor);
    weft__descriptor_wake_all(cap, descriptor, WEFT_ECLOSED);
    return 0;
}

/* Linux gives the number up even if close() is interrupted. */
static weft_word close_now(weft_word fd)
{
    return close((int)fd) == 0 || errno == EINTR ? 0 : (weft_word)WEFT_ERRNO(errno);
}

/* A socket may linger, a terminal drain, and a file be flushed to its server. */
static bool may_be_slow_to_close(int fd)
{
    struct linger linger;
    if (getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger}) == 0)
        return linger.l_onoff && linger.l_linger;
    return errno == ENOTSOCK && fcntl(fd, F_GETPIPE_SZ) < 0;
}

static int close_without_stalling(int fd)
{
    const weft_runtime *rt = current_cap()->rt;
    if (!may_be_slow_to_close(fd) || peek(&rt->long_foreign_calls) >= rt->foreign_limit)
        return (int)close_now(fd);
    weft_word result;
    weft_masking masking = weft_mask(WEFT_UNINTERRUPTIBLE);
    int refused = weft_foreign_call(close_now, fd, &result);
    weft_mask(masking);
    return (int)(refused ? close_now(fd) : result);
}

static int catch_latecomers(weft_cap *cap, void *object, weft_word *unused)
{
    (void)unused;
    weft__descriptor_verify(cap, object);
    return 0;
}

int weft_close(int fd)
{
    weft_runtime *rt = current_cap()->rt;
    if (!rt)
        return WEFT_ECONTEXT;
    struct descriptor *descriptor = weft__descriptor_if_any(rt, fd);
    if (descriptor) {
        gate_apply(descriptor, retire, NULL);
        for (unsigned turns = 0; atomic_load(&descriptor->users);)
            weft__back_off(&turns);
    }
    int status = close_without_stalling(fd);
    if ((descriptor = weft__descriptor_if_any(rt, fd)))
        gate_apply(descriptor, catch_latecomers, NULL);
    return status;
}
