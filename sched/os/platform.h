/* The platform is everything that differs from one run to the next: the clock, OS threads, sleeping and chance.
 * The kernel reaches them only through this interface, so that a simulation can stand in for the machine. */
#ifndef WEFT_OS_PLATFORM_H
#define WEFT_OS_PLATFORM_H

#include <pthread.h>
#include <weft/base.h>

#include "os/compiler.h"

#define NEVER INT64_MAX

INLINE weft_ns time_after(weft_ns now, weft_ns duration)
{
    return duration < NEVER - now ? now + duration : NEVER;
}

/* Where one OS thread sleeps. An unpark that comes first is remembered, and ends the next park at once. */
enum parker_state { PARKER_AWAKE, PARKER_NOTIFIED, PARKER_ON_FUTEX, PARKER_ON_BELL };
struct parker {
    _Atomic uint32_t state;
    _Atomic int bell; /* the eventfd that ends PARKER_ON_BELL; ordered by `state` */
};

/* Asks a park to end also when `fd` is readable. Such a park sleeps in poll(), which a futex cannot interrupt, so an
 * unpark writes to `bell`, an eventfd. */
struct poll_request {
    int fd, bell;
};

typedef uintptr_t os_thread;

enum { UNKNOWN_CPU = UINT16_MAX };

struct platform {
    weft_ns (*now)(struct platform *platform);
    uint64_t seed;       /* of the kernel's random choices */
    pthread_t sole_user; /* the only OS thread that may use it, or 0 if any may */
    bool is_ideal; /* a simulation in which waking costs nothing, so there is no need to do it less often */

    /* The seed decides all that a run does and logs. So nothing may depend on addresses, page faults, signals,
     * the real clock, or what else the process has done. */
    bool is_repeatable;

    /* What stamps the eventlog, given the platform; NULL to let the log use the machine's fastest clock. */
    weft_ns (*log_clock)(void *platform);

    /* The number by which a log knows the calling OS thread. */
    uint64_t (*thread_id)(struct platform *platform);

    /* The CPU on which the worker of capability `cap` runs, or UNKNOWN_CPU. Only that worker asks. */
    uint16_t (*cpu)(unsigned cap);

    int (*start)(struct platform *platform, void *(*fn)(void *), void *arg, os_thread *out); /* 0 or errno */
    void (*join)(struct platform *platform, os_thread thread);

    /* Sleep until the time `until` or an unpark; it may also return early for no reason. `request` may be NULL.
     * Returns whether the request's descriptor is readable. */
    bool (*park)(struct platform *platform, struct parker *parker, weft_ns until,
                 const struct poll_request *request);
    void (*unpark)(struct platform *platform, struct parker *parker); /* safe in a signal handler */

    /* Busy-wait, and return the time. */
    weft_ns (*spin)(struct platform *platform, weft_ns until);

    /* If set, it is called at every safepoint, outside the capability, and may run other workers meanwhile. */
    void (*interleave)(struct platform *platform);

    /* Make every other OS thread pass a memory fence. False if that could not be done. */
    bool (*fence)(struct platform *platform);

    /* How long it takes to read a word that another core has written. */
    weft_ns (*time_fetch)(struct platform *platform, const _Atomic uint32_t *word);

    /* See charge_lines() and is_contended(). A real machine needs neither. */
    bool (*is_contended)(struct platform *platform, const void *object);
    void (*charge)(struct platform *platform, const void *object, unsigned lines);
};

/* Tell a simulation that the caller has just fetched so many cache lines from other cores, which takes virtual time.
 * Callers that name the same `object` pay one after another, as writers would. NULL is for lines that are only read. */
INLINE void charge_lines(struct platform *platform, const void *object, unsigned lines)
{
    if (unlikely(platform->charge))
        platform->charge(platform, object, lines);
}

/* Whether, in a simulation, somebody is still paying for that object's lines. */
INLINE bool is_contended(struct platform *platform, const void *object)
{
    return unlikely(platform->is_contended) && platform->is_contended(platform, object);
}

/* For assertions: some OS thread holds the mutex. If none does, the caller is left holding it. */
static inline bool mutex_is_held(pthread_mutex_t *mutex)
{
    return pthread_mutex_trylock(mutex) != 0;
}

extern struct platform weft__native_platform;

/* Make *bell an eventfd that can end a park, unless it is one already. Returns: 0 or a system call's failure. */
int weft__open_bell(int *bell);

/* Ask Linux to run the calling OS thread as soon as it wakes, even on a busy CPU. */
void weft__wake_promptly(void);

/* One turn of a wait for another OS thread to leave a short critical section. `turns` starts at 0. */
void weft__back_off(unsigned *turns);

#endif
