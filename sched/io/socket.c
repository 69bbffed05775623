/* Accepting and connecting. Neither has a flag that keeps one call from blocking. */
#include <fcntl.h>
#include <weft/io.h>

#include "io/operation.h"

#define BACKLOG_PAUSE WEFT_MS

enum { BACKLOG_IS_FULL = WEFT_EBUSY };

/* A connection that was given up while it queued is no fault of the listener's. */
static ssize_t accept_plainly(const struct operation *op)
{
    ssize_t fd = result_of(accept4(op->fd, op->buffer, op->address_length, SOCK_CLOEXEC));
    return fd == WEFT_ERRNO(ECONNABORTED) ? WEFT_ERRNO(EINTR) : fd;
}

/* What is not listening might never be readable. */
static ssize_t try_accept(struct operation *op)
{
    int listens;
    ssize_t result = weft__operation_try_plainly(op);
    if (result != TRY_NOT_READY)
        return result;
    if (getsockopt(op->fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) != 0)
        return WEFT_ERRNO(errno);
    return listens ? TRY_NOT_READY : WEFT_ERRNO(EINVAL);
}

int weft_accept(int fd, struct sockaddr *address, socklen_t *length, weft_deadline deadline)
{
    struct operation op = {
        fd, READING, deadline, try_accept, accept_plainly, address, .address_length = length};
    int error = weft__operation_begin(&op);
    int accepted = error ? error : (int)weft__operation_run(&op, false);
    if (accepted >= 0)
        weft__descriptor_renew(accepted);
    return accepted;
}

/* Asked again, connect() tells how the first attempt stands. */
static ssize_t connect_plainly(const struct operation *op)
{
    if (connect(op->fd, op->buffer, op->size) == 0)
        return 0;
    if (errno == EINPROGRESS || errno == EALREADY)
        return TRY_NOT_READY;
    return errno == EAGAIN && ((struct sockaddr *)op->buffer)->sa_family == AF_UNIX ? BACKLOG_IS_FULL
                                                                                    : WEFT_ERRNO(errno);
}

static ssize_t try_connect(struct operation *op)
{
    int flags = fcntl(op->fd, F_GETFL);
    if (flags < 0 || flags & O_NONBLOCK)
        return connect_plainly(op);
    return op->may_block ? TRY_MAY_BLOCK : WEFT_ECONTEXT;
}

/* No event tells of room in the backlog of a Unix socket, so only time can. */
static int pause_for_backlog(struct operation *op)
{
    weft_ns now = weft_now();
    if (now >= op->deadline.at)
        return WEFT_ETIMEDOUT;
    return weft_sleep(op->deadline.at - now < BACKLOG_PAUSE ? op->deadline.at - now : BACKLOG_PAUSE);
}

int weft_connect(int fd, const struct sockaddr *address, socklen_t length, weft_deadline deadline)
{
    struct operation op = {
        fd, WRITING, deadline, try_connect, connect_plainly, (void *)address, .size = length};
    int status = weft__operation_begin(&op);
    if (status)
        return status;
    weft__descriptor_renew(fd);
    while ((status = (int)weft__operation_run(&op, false)) == BACKLOG_IS_FULL &&
           !(status = pause_for_backlog(&op)))
        continue;
    return status;
}
