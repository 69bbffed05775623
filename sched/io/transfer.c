/* Reading and writing without blocking, whatever the descriptor's mode. Other processes may share that mode,
 * so each call asks for itself: a socket by MSG_DONTWAIT, and a pipe by RWF_NOWAIT where Linux has that.
 *
 * Note [Expecting a reply]
 * ~~~~~~~~~~~~~~~~~~~~~~~~
 * A read that follows a write on the same socket mostly finds nothing, as the peer has not yet replied. Once one
 * such read has found nothing, the next few skip their own first try: they join the batch, or else go straight to
 * the epoll. A wrong guess costs time but loses nothing, because registering with epoll reports what is there. */
#include "io/transfer.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>
#include <weft/io.h>

#include "io/batch.h"

#ifndef RWF_NOSIGNAL
#define RWF_NOSIGNAL 0x100 /* newer than the C library's headers */
#endif

enum {
    TERMINAL_ROOM = 256,             /* what a terminal that polls as writable is expected to take */
    READS_THAT_WAIT_FIRST = 63,      /* before one tries first, to see whether replies still come late */
    LARGEST_BATCHED_WRITE = 16 << 10 /* beside copying more, a system call's own cost is nothing */
};

/* The system calls. */

static ssize_t read_plainly(const struct operation *op)
{
    return result_of(op->moves_position ? readv(op->fd, op->parts, op->part_count)
                                        : preadv(op->fd, op->parts, op->part_count, op->offset));
}

static ssize_t write_plainly(const struct operation *op)
{
    return result_of(op->moves_position ? writev(op->fd, op->parts, op->part_count)
                                        : pwritev(op->fd, op->parts, op->part_count, op->offset));
}

static void request_transfer(const struct operation *op, struct io_uring_sqe *sqe)
{
    if (op->direction == READING)
        io_uring_prep_readv(sqe, op->fd, op->parts, op->part_count, op->offset);
    else
        io_uring_prep_writev(sqe, op->fd, op->parts, op->part_count, op->offset);
}

/* A pipe has no MSG_NOSIGNAL. But SIGPIPE goes to the OS thread that wrote, so that blocks it during the write, and
 * then consumes it. One that was pending beforehand is the program's, and is left. */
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

static ssize_t write_to_pipe(const struct operation *op)
{
    return without_sigpipe(write_plainly, op);
}

static ssize_t write_with_flags(const struct operation *op, int flags)
{
    return result_of(pwritev2(op->fd, op->parts, op->part_count, op->offset, flags));
}

static ssize_t write_nowait(const struct operation *op)
{
    return write_with_flags(op, RWF_NOWAIT);
}

/* The methods. */

static NOINLINE ssize_t try_nowait(const struct operation *op)
{
    static atomic_bool lacks_nosignal; /* a hint about this Linux */
    if (op->direction == READING)
        return read_nowait(op);
    ssize_t result = WEFT_ERRNO(EOPNOTSUPP);
    if (!peek(&lacks_nosignal) &&
        (result = write_with_flags(op, RWF_NOWAIT | RWF_NOSIGNAL)) != WEFT_ERRNO(EOPNOTSUPP))
        return result;
    if ((result = without_sigpipe(write_nowait, op)) != WEFT_ERRNO(EOPNOTSUPP))
        poke(&lacks_nosignal, true);
    return result;
}

static NOINLINE ssize_t try_socket_in_parts(const struct operation *op, int flags)
{
    struct msghdr message = {.msg_iov = (struct iovec *)op->parts, .msg_iovlen = op->part_count};
    return result_of(op->direction == READING ? recvmsg(op->fd, &message, flags)
                                              : sendmsg(op->fd, &message, flags));
}

INLINE ssize_t try_socket(const struct operation *op)
{
    int flags = op->direction == READING ? MSG_DONTWAIT : MSG_DONTWAIT | MSG_NOSIGNAL;
    if (unlikely(op->part_count != 1 || !may_bypass_libc()))
        return try_socket_in_parts(op, flags);
    long number = op->direction == READING ? SYS_recvfrom : SYS_sendto;
    return result_of(syscall(number, op->fd, op->parts->iov_base, op->size, flags, NULL, NULL));
}

ssize_t weft__transfer_try_socket(const struct operation *op)
{
    return try_socket(op);
}

static void offer_at_most(struct operation *op, size_t room)
{
    if (op->size <= room)
        return;
    const struct iovec *first = op->parts;
    while (!first->iov_len)
        first++;
    narrow_to(op, first->iov_base, first->iov_len < room ? first->iov_len : room);
}

/* A write in blocking mode waits until all is written, so it is offered only what should fit. */
static ssize_t try_plainly(struct operation *op, bool is_pipe, int flags)
{
    if (is_pipe)
        op->request = NULL; /* a ring would raise SIGPIPE */
    if (is_pipe && op->direction == WRITING)
        op->call = write_to_pipe;
    ssize_t answer = weft__operation_try_plainly(op, flags);
    /* A terminal gives EAGAIN while another thread is reading it, even if it has more, and no event follows. Registering
     * again makes epoll look at what is there. */
    if (answer == TRY_NOT_READY && op->direction == READING)
        op->has_registered = false;
    if (answer == TRY_MAY_BLOCK && op->direction == WRITING) {
        if (is_pipe)
            offer_at_most(op, PIPE_BUF);
        else if (!weft__can_be_interrupted(op) && isatty(op->fd))
            offer_at_most(op, TERMINAL_ROOM);
    }
    return answer;
}

/* Finding the method. */

static bool is_on_disk(mode_t mode)
{
    return S_ISREG(mode) || S_ISBLK(mode) || S_ISDIR(mode);
}

/* A hash, never 0, of the file's type and device. Files that agree in those all take RWF_NOWAIT, or all refuse it. */
static uint32_t kind_of(const struct stat *file)
{
    return (uint32_t)((file->st_dev * 65599 + file->st_rdev) * 65599 + (file->st_mode & S_IFMT)) | 1U << 31;
}

/* RWF_NOWAIT is passed over in three cases. ThreadSanitizer would not see what preadv2() synchronises through a
 * pipe. With O_DIRECT, a read waits for the disk despite the flag. And what is cached must not steer a simulation. */
static enum method method_for(const struct operation *op, const struct stat *file, int flags)
{
    if (S_ISSOCK(file->st_mode))
        return METHOD_SOCKET;
    if (peek(&op->descriptor->hints.refuses_nowait[op->direction]) == kind_of(file))
        return METHOD_PLAIN;
    if (!is_on_disk(file->st_mode))
        return has_thread_sanitizer() ? METHOD_PLAIN : METHOD_NOWAIT;
    bool has_cache = S_ISREG(file->st_mode) && !(flags & O_DIRECT) && !current_cap()->platform->is_repeatable;
    return has_cache && op->direction == READING ? METHOD_CACHE : METHOD_PLAIN;
}

/* Find out what kind of file this is, note its method in the hints, and try by that. `flags` are from F_GETFL. */
static NOINLINE ssize_t try_afresh(struct operation *op, int flags)
{
    struct file_hints *hints = &op->descriptor->hints;
    struct stat file;
    if (fstat(op->fd, &file) != 0)
        return WEFT_ERRNO(errno);
    if (!op->moves_position && !is_on_disk(file.st_mode) && lseek(op->fd, 0, SEEK_CUR) < 0)
        return WEFT_ERRNO(errno); /* a stream has no offsets, so there is nothing to wait for */
    enum method method = method_for(op, &file, flags);
    poke(&hints->method[op->direction], method);
    if (method == METHOD_SOCKET)
        return try_socket(op);
    if (method != METHOD_PLAIN) {
        ssize_t answer = method == METHOD_CACHE ? try_cache(op) : try_nowait(op);
        if (!is_refusal(answer))
            return method == METHOD_CACHE && answer == TRY_NOT_READY ? weft__file_answer_miss(op) : answer;
        poke(&hints->method[op->direction], METHOD_PLAIN);
        if (answer != WEFT_ERRNO(EINVAL)) /* which may be the caller's fault */
            poke(&hints->refuses_nowait[op->direction], kind_of(&file));
    }
    return is_on_disk(file.st_mode) ? TRY_USES_DISK : try_plainly(op, S_ISFIFO(file.st_mode), flags);
}

/* This spares a non-blocking pipe the fstat(). Linux sets O_LARGEFILE on whatever is opened by name, so a file that
 * has no flag but O_NONBLOCK is on no disk. */
static NOINLINE ssize_t try_by_flags(struct operation *op)
{
    int flags = fcntl(op->fd, F_GETFL);
    return (flags & ~O_ACCMODE) == O_NONBLOCK ? try_plainly(op, true, flags) : try_afresh(op, flags);
}

/* Whether the answer stands, although the hint that chose the method may be about an earlier file. EAGAIN could mean
 * a regular file that is not cached. A thread that goes on to wait finds that out, as epoll refuses such a file. */
static bool is_trusted(const struct operation *op, enum method method, ssize_t answer)
{
    if (answer == TRY_NOT_READY)
        return method == METHOD_NOWAIT && can_wait(op) && !op->is_last_try;
    return answer != TRY_USES_DISK && !is_refusal(answer);
}

INLINE ssize_t try_transfer(struct operation *op)
{
    enum method method = peek(&op->descriptor->hints.method[op->direction]);
    if (method == METHOD_PLAIN)
        return try_by_flags(op);
    if (method != METHOD_SOCKET) {
        ssize_t answer = method == METHOD_CACHE ? try_cache(op) : try_nowait(op);
        if (likely(answer >= 0) || is_trusted(op, method, answer))
            return answer;
    } else if (op->moves_position) {
        ssize_t answer = try_socket(op);
        if (likely(answer != WEFT_ERRNO(ENOTSOCK)))
            return answer;
    }
    return try_afresh(op, fcntl(op->fd, F_GETFL));
}

/* The calls. */

/* Whether the try may be left to a batch, or skipped in favour of a wait. The caller must not be able to tell, so its
 * deadline must allow a wait. A masked thread could tell, as a throw can end its waits but not its tries. */
INLINE bool may_put_off(const struct operation *op)
{
    return peek(&op->descriptor->hints.method[op->direction]) == METHOD_SOCKET && op->part_count == 1 &&
           op->size <= INT_MAX && op->moves_position && can_wait(op) && !op->is_last_try &&
           state_masking(&current_cap()->current->state) == WEFT_UNMASKED;
}

/* See Note [Expecting a reply]. */
INLINE ssize_t run_read(struct operation *op)
{
    struct file_hints *hints = &op->descriptor->hints;
    bool follows_write = peek(&hints->has_written);
    if (follows_write)
        poke(&hints->has_written, false);
    bool waits_first = follows_write && may_put_off(op) && count_down(&hints->reads_that_wait_first);
    ssize_t answer = waits_first ? TRY_NOT_READY : operation_try(op, try_transfer);
    if (answer == TRY_NOT_READY && may_put_off(op)) {
        if (follows_write && !waits_first)
            poke(&hints->reads_that_wait_first, READS_THAT_WAIT_FIRST);
        answer = weft__batch_try(op);
    }
    ssize_t result = likely(answer >= 0) ? answer : weft__operation_run(op, answer);
    return unlikely(op->missed_cache) ? weft__file_read_rest(op, result) : result;
}

/* Only a write that follows a read joins a batch. One that follows a write is part of a stream, and its thread would
 * be slowed by a wait for each part. */
INLINE ssize_t run_write(struct operation *op)
{
    struct file_hints *hints = &op->descriptor->hints;
    bool takes_turns_with_reads = !peek(&hints->has_written) && peek(&hints->reads_that_wait_first);
    bool is_put_off = takes_turns_with_reads && poller_of(current_cap()->rt)->uses_uring &&
                      op->size <= LARGEST_BATCHED_WRITE && may_put_off(op);
    ssize_t answer = is_put_off ? weft__batch_try(op) : TRY_AGAIN;
    if (answer == TRY_AGAIN)
        answer = operation_try(op, try_transfer);
    ssize_t result = likely(answer >= 0) ? answer : weft__operation_run(op, answer);
    poke(&hints->has_written, true);
    return result;
}

INLINE ssize_t run_transfer(struct operation *op, enum direction direction)
{
    if (direction == WRITING)
        return run_write(op);
    return likely(op->size) ? run_read(op) : read_plainly(op);
}

INLINE int measure_parts(struct operation *op)
{
    if (op->part_count < 0 || op->part_count > IOV_MAX || op->offset < WEFT_AT_POSITION)
        return WEFT_ERRNO(EINVAL);
    if (op->part_count && !op->parts)
        return WEFT_ERRNO(EFAULT);
    for (int i = 0; i < op->part_count; i++)
        if (__builtin_add_overflow(op->size, op->parts[i].iov_len, &op->size))
            return WEFT_ERRNO(EINVAL);
    return 0;
}

INLINE struct operation describe_transfer(enum direction direction, int fd, const struct iovec *parts,
                                          int count, off_t offset, weft_deadline deadline)
{
    return (struct operation){fd,
                              direction,
                              deadline,
                              try_transfer,
                              direction == READING ? read_plainly : write_plainly,
                              request_transfer,
                              .is_taker = direction == READING,
                              .moves_position = offset == WEFT_AT_POSITION,
                              .parts = parts,
                              .part_count = count,
                              .offset = offset};
}

INLINE ssize_t transfer(enum direction direction, int fd, const struct iovec *parts, int count, off_t offset,
                        weft_deadline deadline)
{
    struct operation op = describe_transfer(direction, fd, parts, count, offset, deadline);
    int error = weft__operation_begin(&op);
    if (unlikely(error || (error = measure_parts(&op))))
        return error;
    return run_transfer(&op, direction);
}

struct operation weft__describe_transfer(enum direction direction, int fd, const struct iovec *part,
                                         weft_deadline deadline)
{
    struct operation op = describe_transfer(direction, fd, part, 1, WEFT_AT_POSITION, deadline);
    op.size = part->iov_len;
    return op;
}

ssize_t weft__transfer_run(struct operation *op)
{
    return run_transfer(op, op->direction);
}

ssize_t weft_readv(int fd, const struct iovec *parts, int count, off_t offset, weft_deadline deadline)
{
    return transfer(READING, fd, parts, count, offset, deadline);
}

ssize_t weft_writev(int fd, const struct iovec *parts, int count, off_t offset, weft_deadline deadline)
{
    return transfer(WRITING, fd, parts, count, offset, deadline);
}

ssize_t weft_read(int fd, void *buf, size_t n, weft_deadline deadline)
{
    return transfer(READING, fd, &(struct iovec){buf, n}, 1, WEFT_AT_POSITION, deadline);
}

ssize_t weft_write(int fd, const void *buf, size_t n, weft_deadline deadline)
{
    return transfer(WRITING, fd, &(struct iovec){(void *)buf, n}, 1, WEFT_AT_POSITION, deadline);
}

/* The pieces of a weft_write_all() are one call to weft_close(), so each goes on from the news of the last. */
static ssize_t write_piece(int fd, struct iovec rest, weft_deadline deadline, bool is_first, uint64_t *news)
{
    struct operation op = weft__describe_transfer(WRITING, fd, &rest, deadline);
    int error = weft__operation_begin(&op);
    if (unlikely(error))
        return error;
    if (!is_first)
        op.news = *news;
    ssize_t count = run_write(&op);
    *news = op.news;
    return count;
}

/* A device that takes nothing and gives no reason would be asked for ever. */
int weft_write_all(int fd, const void *buf, size_t n, size_t *written, weft_deadline deadline)
{
    size_t done = 0;
    ssize_t count;
    uint64_t news = 0;
    do
        count = write_piece(fd, (struct iovec){(char *)buf + done, n - done}, deadline, !done, &news);
    while (count > 0 && (done += count) < n);
    if (written)
        *written = done;
    return count < 0 ? (int)count : done < n ? WEFT_ERRNO(EIO) : 0;
}
