/* weft_close(), and how it keeps the calls in progress away from the number's next file. See Note [Closing]. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <weft/foreign.h>
#include <weft/io.h>
#include <weft/throw.h>

#include "io/operation.h"
#include "sync/cleanup.h"

/* Giving the number up. */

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

static weft_word close_in_a_foreign_call(weft_word fd)
{
    const weft_runtime *rt = current_cap()->rt;
    if (peek(&rt->foreign.long_calls) >= rt->settings.foreign_limit)
        return close_now(fd);
    weft_word result;
    weft_masking masking = weft_mask(WEFT_UNINTERRUPTIBLE);
    int refused = weft_foreign_call(close_now, fd, &result);
    weft_mask(masking);
    return refused ? close_now(fd) : result;
}

/* Of a file that may be slow to close. A connection has yet to send its end, and lingers until that is acknowledged. */
static bool has_output_left(int fd)
{
    int unsent = 0;
    return (ioctl(fd, TIOCOUTQ, &unsent) == 0 && unsent) ||
           /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): a bad number only gives EBADF */
           getpeername(fd, &(struct sockaddr){0}, &(socklen_t){sizeof(struct sockaddr)}) == 0;
}

/* For a thread that cannot make a foreign call. Only a file's last close waits for its output to drain, so a
 * thread with a stack is left to close a copy of the descriptor, and the number itself is free at once. */
static int close_and_drain_elsewhere(int fd)
{
    int copy = has_output_left(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    int status = (int)close_now(fd);
    if (copy >= 0 &&
        weft_spawn(close_in_a_foreign_call, copy, &(weft_spawn_opts){.label = "weft: close"}, NULL) != 0)
        close_now(copy);
    return status;
}

static int close_without_stalling(int fd)
{
    if (!may_be_slow_to_close(fd))
        return (int)close_now(fd);
    return current_cap()->may_block ? (int)close_in_a_foreign_call(fd) : close_and_drain_elsewhere(fd);
}

static int catch_latecomers(weft_cap *cap, void *object, weft_word *unused)
{
    (void)unused;
    weft__descriptor_rearm(cap, object);
    return 0;
}

static int give_number_up(int fd)
{
    int status = close_without_stalling(fd);
    struct descriptor *descriptor = descriptor_if_any(current_cap()->rt, fd);
    if (descriptor)
        gate_apply(descriptor, catch_latecomers, NULL);
    return status;
}

/* The side of a system call that may block. */

weft_word weft__operation_call_if_open(weft_word arg)
{
    struct operation *op = (struct operation *)arg;
    ssize_t result = begin_slow_use(op) ? op->call(op) : WEFT_ECLOSED;
    end_slow_use(op);
    return result;
}

/* Returns whether the caller is the last slow user, and has been left to give the number up. It may have begun before
 * an earlier close, so its own news does not say which count to look at. */
static int tell_closer(weft_cap *cap, void *object, weft_word *unused)
{
    (void)unused;
    struct descriptor *descriptor = object;
    weft__gate_wake_all(cap, &descriptor->gate, CLOSERS, 0);
    uint64_t old_news = peek(&descriptor->news[READING]) - NEWS_CLOSE;
    if (!descriptor->is_left_to_close || atomic_load(slow_users_at(descriptor, old_news)))
        return false;
    descriptor->is_left_to_close = false;
    return true;
}

void weft__operation_wake_closers(struct operation *op)
{
    if (likely(!closed_between(op->news, atomic_load(&op->descriptor->news[op->direction]))))
        return;
    if (gate_apply(op->descriptor, tell_closer, NULL) == true)
        give_number_up(op->fd);
}

/* The closer's side. */

/* End every wait, and make each call that has begun fail at its next try. The hints are dropped before the news
 * changes, so that a call that begins after that does not lose, midway, what it has learnt of the file. */
static int retire(weft_cap *cap, void *object, weft_word *old_news)
{
    struct descriptor *descriptor = object;
    ASSERT(holds_gate(cap, &descriptor->gate)); /* see Note [News of a descriptor] */
    if (descriptor->is_left_to_close)
        return WEFT_ERRNO(EBADF);
    weft__descriptor_disarm(cap, descriptor);
    *old_news = peek(&descriptor->news[READING]);
    for (int direction = 0; direction < DIRECTIONS; direction++)
        atomic_fetch_add(&descriptor->news[direction], NEWS_CLOSE);
    weft__descriptor_wake_all(cap, descriptor, WEFT_ECLOSED);
    return 0;
}

static int attempt_unused(weft_cap *cap, void *object, weft_word *old_news)
{
    (void)cap;
    return atomic_load(slow_users_at(object, *old_news)) ? WEFT_MUST_WAIT : 0;
}

/* Returns whether there is a slow user to leave the close to. */
static int leave_to_slow_users(weft_cap *cap, void *object, weft_word *old_news)
{
    (void)cap;
    struct descriptor *descriptor = object;
    return descriptor->is_left_to_close = atomic_load(slow_users_at(descriptor, *old_news)) != 0;
}

/* This takes the bits of `triers` away, so it stands in for their tries as a user. Otherwise a second weft_close() that
 * came meanwhile would not wait for them. */
static void outlast_triers(weft_runtime *rt, struct descriptor *descriptor)
{
    atomic_fetch_add(&descriptor->users, 1);
    for (uint64_t triers = atomic_exchange(&descriptor->triers, 0); triers; triers &= triers - 1)
        for (unsigned index = __builtin_ctzll(triers); index < cap_count(rt); index += TRIER_BITS)
            for (unsigned turns = 0; atomic_load(&rt->caps[index]->trying) == descriptor;)
                weft__back_off(&turns);
    atomic_fetch_sub(&descriptor->users, 1);
}

/* Returns false if the thread cannot wait for the slow users, and has left the last of them to close. */
static bool outlast_users(weft_runtime *rt, struct descriptor *descriptor, weft_word old_news)
{
    static const weft_clause_kind kind = {
        .attempt = attempt_unused, .reasons = WEFT_WHY_FOREIGN, .queue = CLOSERS};
    const weft_clause unused = {.kind = &kind, .object = descriptor, .word = old_news};
    outlast_triers(rt, descriptor);
    for (unsigned turns = 0; atomic_load(&descriptor->users);)
        weft__back_off(&turns);
    while (atomic_load(slow_users_at(descriptor, old_news)))
        if (wait_regardless(unused) != 0)
            return !gate_apply(descriptor, leave_to_slow_users, &old_news);
    return true;
}

int weft_close(int fd)
{
    weft_runtime *rt = current_cap()->rt;
    if (!rt)
        return WEFT_ECONTEXT;
    struct descriptor *descriptor = descriptor_if_any(rt, fd);
    if (descriptor) {
        weft_word old_news = 0;
        int error = gate_apply(descriptor, retire, &old_news);
        if (error || !outlast_users(rt, descriptor, old_news))
            return error;
    }
    return give_number_up(fd);
}
