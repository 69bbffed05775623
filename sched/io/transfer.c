/* Reading and writing without blocking, whatever the descriptor's mode. Other processes may share that mode,
 * so each call asks for itself: a socket by MSG_DONTWAIT, and a pipe by RWF_NOWAIT where Linux has that.
 *
 * Note [Short reads]
 * ~~~~~~~~~~~~~~~~~~
 * A read from TCP that leaves room in its buffer has emptied the socket, so the next one would only get
 * EAGAIN. If there has been no news since, that one waits first. Anything that came meanwhile has an edge
 * on its way. A read also stops short of urgent data and of the stream's end, whose edge may be past, so
 * a socket that has reported either is always tried. So are other sockets, which stop between messages. */
#include <netinet/in.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <weft/io.h>

#include "io/operation.h"
#include "os/sanitizer.h"

#ifndef RWF_NOSIGNAL
#define RWF_NOSIGNAL 0x100 /* newer than the C library's headers */
#endif

enum { TERMINAL_ROOM = 256 }; /* what a terminal that polls as writable is expected to take */

/* SIGPIPE goes to the OS thread that wrote, which takes it back unless one was pending already. */
static ssize_t without_sigpipe(ssize_t (*write_fn)(const struct operation *), const struct operation *op)
{
    sigset_t sigpipe, before, pending;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
    bool was_blocked = sigismember(&before, SIGPIPE);
    bool was_pending = was_blocked && sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE);
    ssize_t result = write_fn(op);
    if (result == WEFT_ERRNO(EPIPE) && !was_pending)
        sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    if (!was_blocked)
        pthread_sigmask(SIG_UNBLOCK, &sigpipe, NULL);
    return result;
}

static ssize_t read_plainly(const struct operation *op)
{
    return result_of(read(op->fd, op->buffer, op->size));
}

static ssize_t write_plainly(const struct operation *op)
{
    return result_of(write(op->fd, op->buffer, op->size));
}

static ssize_t write_to_pipe(const struct operation *op)
{
    return without_sigpipe(write_plainly, op);
}

static ssize_t write_with_flags(const struct operation *op, int flags)
{
    return result_of(pwritev2(op->fd, &(struct iovec){op->buffer, op->size}, 1, -1, flags));
}

static ssize_t write_nowait(const struct operation *op)
{
    return write_with_flags(op, RWF_NOWAIT);
}

static ssize_t try_nowait(const struct operation *op)
{
    static atomic_bool lacks_nosignal; /* a hint about this Linux */
    if (op->direction == READING)
        return result_of(preadv2(op->fd, &(struct iovec){op->buffer, op->size}, 1, -1, RWF_NOWAIT));
    ssize_t result = WEFT_ERRNO(EOPNOTSUPP);
    if (!peek(&lacks_nosignal) &&
        (result = write_with_flags(op, RWF_NOWAIT | RWF_NOSIGNAL)) != WEFT_ERRNO(EOPNOTSUPP))
        return result;
    if ((result = without_sigpipe(write_nowait, op)) != WEFT_ERRNO(EOPNOTSUPP))
        poke(&lacks_nosignal, true);
    return result;
}

static ssize_t try_socket(const struct operation *op, enum method method)
{
    if (op->direction == WRITING)
        return result_of(send(op->fd, op->buffer, op->size, MSG_DONTWAIT | MSG_NOSIGNAL));
    ssize_t count = result_of(recv(op->fd, op->buffer, op->size, MSG_DONTWAIT));
    if (method == METHOD_TCP && count > 0 && (size_t)count < op->size)
        poke(&op->descriptor->drained, ~op->news);
    return count;
}

static ssize_t try_method(const struct operation *op, enum method method)
{
    return method == METHOD_NOWAIT ? try_nowait(op) : try_socket(op, method);
}

static bool is_refusal(ssize_t result)
{
    return result == WEFT_ERRNO(ENOTSOCK) || result == WEFT_ERRNO(EOPNOTSUPP) || result == WEFT_ERRNO(ENOSYS);
}

static enum method method_for(int fd, mode_t mode)
{
    int protocol = 0, type = 0;
    if (!S_ISSOCK(mode)) /* ThreadSanitizer would not see what preadv2() synchronises */
        return has_thread_sanitizer() ? METHOD_UNKNOWN : METHOD_NOWAIT;
    getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
    if (protocol == IPPROTO_TCP)
        getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM ? METHOD_TCP : METHOD_SOCKET;
}

/* A write in blocking mode waits until all is written, so it is offered only what should fit. */
static ssize_t try_without_method(struct operation *op, mode_t mode)
{
    if (op->direction == WRITING && S_ISFIFO(mode))
        op->call = write_to_pipe;
    ssize_t result = weft__operation_try_plainly(op);
    if (result == TRY_MAY_BLOCK && op->direction == WRITING) {
        size_t room = S_ISFIFO(mode) ? PIPE_BUF : op->size;
        if (!can_be_interrupted(op) && isatty(op->fd))
            room = TERMINAL_ROOM;
        op->size = op->size < room ? op->size : room;
    }
    return result;
}

/* What could block on the wrong kind of file is never remembered. */
static NOINLINE ssize_t try_afresh(struct operation *op)
{
    struct stat file;
    poke(&op->descriptor->method, METHOD_UNKNOWN);
    if (fstat(op->fd, &file) != 0)
        return WEFT_ERRNO(errno);
    if (S_ISREG(file.st_mode) || S_ISBLK(file.st_mode) || S_ISDIR(file.st_mode))
        return TRY_USES_DISK;
    enum method method = method_for(op->fd, file.st_mode);
    if (method != METHOD_UNKNOWN) {
        ssize_t result = try_method(op, method);
        if (S_ISSOCK(file.st_mode) || !is_refusal(result)) {
            poke(&op->descriptor->method, method);
            return result;
        }
    }
    return try_without_method(op, file.st_mode);
}

/* RWF_NOWAIT also gives EAGAIN on a regular file that has taken over the number, and must not time out. */
static ssize_t try_transfer(struct operation *op)
{
    enum method method = peek(&op->descriptor->method);
    if (unlikely(method == METHOD_UNKNOWN))
        return try_afresh(op);
    ssize_t result = try_method(op, method);
    bool is_doubtful =
        method == METHOD_NOWAIT && result == TRY_NOT_READY && (op->is_last_try || !op->may_block);
    return unlikely(is_refusal(result) || is_doubtful) ? try_afresh(op) : result;
}

/* Only a thread that could not tell a needless wait from a slow try may wait first. */
static bool is_drained(const struct operation *op)
{
    const struct descriptor *descriptor = op->descriptor;
    return peek(&descriptor->drained) == ~op->news && !peek(&descriptor->may_stop_short) && op->may_block &&
           !op->is_last_try && state_masking(&current_cap()->current->state) == WEFT_UNMASKED;
}

ssize_t weft_read(int fd, void *buf, size_t n, weft_deadline deadline)
{
    struct operation op = {fd, READING, deadline, try_transfer, read_plainly, .buffer = buf, .size = n};
    int error = weft__operation_begin(&op);
    if (unlikely(error || !n))
        return error ? error : read_plainly(&op);
    return weft__operation_run(&op, is_drained(&op));
}

ssize_t weft_write(int fd, const void *buf, size_t n, weft_deadline deadline)
{
    struct operation op = {fd,       WRITING, deadline, try_transfer, write_plainly, .buffer = (void *)buf,
                           .size = n};
    int error = weft__operation_begin(&op);
    return unlikely(error) ? error : weft__operation_run(&op, false);
}
