/* The platform of a real Linux machine. */
#include "os/platform.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <urcu/arch.h>

#include "os/descriptor.h"
#include "os/error.h"
#include "os/fence.h"
#include "os/sanitizer.h"

enum {
    TIMER_SLACK_NS = 1000,
    DEFAULT_SLACK_NS = 50000,
    SHORTEST_LINUX_SLICE_NS = 100000,
    SPINS_BEFORE_YIELDING = 100
};

#define LONG_SLEEP (50 * WEFT_MS) /* the default slack is a thousandth of this */

static weft_ns native_now(struct platform *platform)
{
    (void)platform;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * WEFT_SECOND + now.tv_nsec;
}

/* The new OS thread takes none of the host's signals. Those that a fault raises stay open, because Linux kills a
 * process that has blocked one, whatever handler the host has for it. */
static int native_start(struct platform *platform, void *(*fn)(void *), void *arg, os_thread *out)
{
    (void)platform;
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, fn, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *out = error ? 0 : (os_thread)thread;
    return error;
}

static void native_join(struct platform *platform, os_thread thread)
{
    (void)platform;
    pthread_join((pthread_t)thread, NULL);
}

static uint64_t native_thread_id(struct platform *platform)
{
    (void)platform;
    return (uint64_t)gettid();
}

/* Linux lets a timer run late by the OS thread's *slack*, 50 microseconds by default. Lowering the slack for good
 * would pass it on to child processes. So a sleep on a futex leaves it alone, and asks to end that much sooner. */
static weft_ns less_slack(weft_ns until)
{
    static _Thread_local int slack;
    if (!slack)
        slack = MAX(prctl(PR_GET_TIMERSLACK), 1);
    weft_ns soonest = native_now(NULL) + TIMER_SLACK_NS; /* a time that has passed would not sleep at all */
    return MAX(until - MIN(slack, DEFAULT_SLACK_NS), MIN(until, soonest));
}

/* A poll cannot just ask to end sooner, because one whose time is up does not sleep at all. So the slack is lowered
 * for the length of the poll. Returns the slack to put back, or 0. */
static int sharpen_timers(weft_ns until)
{
    if (until == NEVER || until - native_now(NULL) >= LONG_SLEEP)
        return 0;
    int slack = prctl(PR_GET_TIMERSLACK);
    return slack > TIMER_SLACK_NS && prctl(PR_SET_TIMERSLACK, (unsigned long)TIMER_SLACK_NS) == 0 ? slack : 0;
}

static const struct timespec *timeout_of(weft_ns time, struct timespec *timeout)
{
    time = time < 0 ? 0 : time;
    *timeout = (struct timespec){time / WEFT_SECOND, time % WEFT_SECOND};
    return timeout;
}

/* Every change of a parker's state is a sequentially consistent exchange, so whatever was done before
 * an unpark is visible after the park that it ends. */
static bool begin_park(struct parker *parker, enum parker_state how)
{
    uint32_t awake = PARKER_AWAKE;
    return atomic_compare_exchange_strong(&parker->state, &awake, how);
}

/* ppoll() may run late by a thousandth of its timeout, or a two-hundredth in a niced process. So a long sleep
 * stops short by more than that, and then sleeps for the rest. */
static weft_ns time_to_poll(weft_ns until)
{
    weft_ns left = until - native_now(NULL);
    return left > WEFT_MS ? left - left / 128 : left;
}

static bool sleep_on_descriptor(const struct poll_request *request, weft_ns until)
{
    struct timespec timeout;
    struct pollfd fds[] = {{request->fd, POLLIN, 0}, {request->bell, POLLIN, 0}};
    while (
        !ppoll(fds, COUNT_OF(fds), until == NEVER ? NULL : timeout_of(time_to_poll(until), &timeout), NULL) &&
        native_now(NULL) < until)
        continue;
    if (fds[1].revents)
        eventfd_read(request->bell, &(eventfd_t){0});
    return fds[0].revents;
}

static bool native_park(struct platform *platform, struct parker *parker, weft_ns until,
                        const struct poll_request *request)
{
    (void)platform;
    bool readable = false;
    struct timespec timeout;
    int slack = request ? sharpen_timers(until) : 0;
    if (request) {
        poke(&parker->bell, request->bell);
        annotate_release(parker);
        readable = begin_park(parker, PARKER_ON_BELL) && sleep_on_descriptor(request, until);
    } else if (begin_park(parker, PARKER_ON_FUTEX)) {
        /* ThreadSanitizer puts off a signal's handler until the system call returns. SA_RESTART would resume a wait
         * that has no timeout, and the handler would never run. So under that sanitizer every wait has one. */
        bool is_endless = until == NEVER && !has_thread_sanitizer();
        syscall(SYS_futex, &parker->state, FUTEX_WAIT_BITSET_PRIVATE, PARKER_ON_FUTEX,
                is_endless ? NULL : timeout_of(less_slack(until), &timeout), NULL, FUTEX_BITSET_MATCH_ANY);
    }
    atomic_exchange(&parker->state, PARKER_AWAKE);
    if (slack)
        prctl(PR_SET_TIMERSLACK, (unsigned long)slack);
    return readable;
}

static void native_unpark(struct platform *platform, struct parker *parker)
{
    (void)platform;
    uint32_t was = atomic_exchange(&parker->state, PARKER_NOTIFIED);
    if (was == PARKER_ON_FUTEX) {
        syscall(SYS_futex, &parker->state, FUTEX_WAKE_PRIVATE, 1);
    } else if (was == PARKER_ON_BELL) {
        annotate_acquire(parker);
        eventfd_write(peek(&parker->bell), 1);
    }
}

static weft_ns native_spin(struct platform *platform, weft_ns until)
{
    weft_ns now;
    while ((now = native_now(platform)) < until)
        caa_cpu_relax();
    return now;
}

/* The second reading of the clock waits for the load. The cost of a reading is not subtracted, because about as much
 * of the load is hidden by running alongside it. */
static weft_ns native_time_fetch(struct platform *platform, const _Atomic uint32_t *word)
{
    weft_ns before = native_now(platform);
    (void)*(const volatile _Atomic uint32_t *)word;
    return native_now(platform) - before;
}

static uint16_t native_cpu(unsigned cap)
{
    (void)cap;
    return sched_getcpu(); /* its -1 becomes UNKNOWN_CPU */
}

static bool native_fence(struct platform *platform)
{
    (void)platform;
    return remote_fence();
}

/* Since Linux 6.12 a thread that asks for a shorter slice preempts those with longer ones. Earlier releases ignore
 * the request. The C library has no wrapper for these calls, and Linux's header clashes with it. */
void weft__wake_promptly(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
        attributes.policy == SCHED_OTHER && attributes.nice >= 0) {
        /* Without this flag, the workers that this OS thread starts, and their child processes, would inherit the
         * slice. The flag would also take a negative nice value from them, hence the test above. */
        attributes.flags |= SCHED_FLAG_RESET_ON_FORK;
        attributes.runtime = SHORTEST_LINUX_SLICE_NS;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

void weft__back_off(unsigned *turns)
{
    if (++*turns < SPINS_BEFORE_YIELDING)
        caa_cpu_relax();
    else
        sched_yield(); /* the other OS thread may need this very CPU */
}

struct platform weft__native_platform = {
    .now = native_now,
    .thread_id = native_thread_id,
    .cpu = native_cpu,
    .start = native_start,
    .join = native_join,
    .park = native_park,
    .unpark = native_unpark,
    .spin = native_spin,
    .fence = native_fence,
    .time_fetch = native_time_fetch,
};

int weft__open_bell(int *bell)
{
    if (*bell < 0 && (*bell = keep_off_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) < 0)
        return weft__fail_errno("cannot open an eventfd");
    return 0;
}
