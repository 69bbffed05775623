/* What the kernel's tests share: short forms that must succeed, and ways to force an order. */
#ifndef WEFT_TESTS_KERNEL_SUPPORT_H
#define WEFT_TESTS_KERNEL_SUPPORT_H

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/policy.h>

#include "harness.h"
#include "os/compiler.h"
#include "os/sanitizer.h"

/* A deadline that no test reaches. */
#define FAR_OFF weft_after(3600 * WEFT_SECOND)

static inline weft_tid spawn_with(weft_spawn_opts opts, weft_fn fn, const void *arg)
{
    weft_tid t;
    REQUIRE_OK(weft_spawn(fn, (weft_word)arg, &opts, &t));
    return t;
}

static inline weft_tid spawn(weft_fn fn, const void *arg)
{
    return spawn_with((weft_spawn_opts){0}, fn, arg);
}

/* Pinned to `cap`, modulo the number of capabilities. */
static inline weft_tid spawn_on(unsigned cap, weft_fn fn, const void *arg)
{
    return spawn_with((weft_spawn_opts){.pinned = true, .cap = cap % weft_cap_count()}, fn, arg);
}

static inline weft_word caught(void)
{
    weft_word exception;
    REQUIRE(weft_catch(&exception));
    return exception;
}

static inline void put(weft_mvar *m, weft_word value)
{
    REQUIRE_OK(weft_mvar_put(m, value, WEFT_NEVER));
}

static inline weft_word take(weft_mvar *m)
{
    weft_word value;
    REQUIRE_OK(weft_mvar_take(m, &value, WEFT_NEVER));
    return value;
}

static inline bool is_empty(weft_mvar *m)
{
    return weft_mvar_read(m, NULL, WEFT_NOW) == WEFT_ETIMEDOUT;
}

/* Let other weft threads run, and other OS threads too, as there may be more capabilities than CPUs. */
static inline void give_way(void)
{
    REQUIRE_OK(weft_yield());
    sched_yield();
}

static inline weft_reasons why_blocked(weft_tid t)
{
    weft_reasons why;
    REQUIRE_OK(weft_why_blocked(t, &why));
    return why;
}

static inline int status_of(weft_tid t)
{
    weft_status status;
    REQUIRE_OK(weft_thread_status(t, &status));
    return status;
}

/* Returns `t`, once it waits for exactly `why`. */
static inline weft_tid blocked(weft_tid t, weft_reasons why)
{
    while (why_blocked(t) != why)
        give_way();
    return t;
}

/* Returns `t`, once it has ended; it is still joinable. */
static inline weft_tid ended(weft_tid t)
{
    while (status_of(t) != WEFT_STATUS_FINISHED && status_of(t) != WEFT_STATUS_KILLED)
        give_way();
    return t;
}

static inline void await_stale(weft_tid t)
{
    while (weft_why_blocked(t, &(weft_reasons){0}) != WEFT_ESTALE)
        give_way();
}

static inline void await_flag(atomic_bool *flag)
{
    while (!*flag)
        give_way();
}

/* Wait without passing a safepoint. */
static inline void hog_until(atomic_bool *flag)
{
    while (!*flag)
        sched_yield();
}

/* A seeded generator (splitmix64). */
static inline uint64_t next_random(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* For host tests. */

/* It holds for the OS threads that the caller starts afterwards, too. */
static inline void keep_to_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE_OK(sched_setaffinity(0, sizeof one, &one));
}

static inline weft_runtime *create(weft_config config)
{
    weft_runtime *rt;
    REQUIRE_OK(weft_create(&config, &rt));
    return rt;
}

static inline weft_word run(weft_runtime *rt, weft_fn fn, const void *arg)
{
    weft_word result;
    REQUIRE_OK(weft_run(rt, fn, (weft_word)arg, &result));
    return result;
}

static inline weft_word run_once(weft_config config, weft_fn fn, const void *arg)
{
    weft_runtime *rt = create(config);
    weft_word result = run(rt, fn, arg);
    REQUIRE_OK(weft_destroy(rt));
    return result;
}

/* One capability, the default policy and no preemption: threads run in an order that can be foretold. */
static inline weft_config in_order(void)
{
    return (weft_config){.caps = 1, .policy = weft_policy_named("default"), .time_slice = ENDLESS_SLICE};
}

/* A number from /proc/self/status, such as "Threads:". */
static inline long process_status(const char *name)
{
    char line[256] = "";
    FILE *file = fopen("/proc/self/status", "re");
    REQUIRE(file);
    while (strncmp(line, name, strlen(name)) != 0)
        REQUIRE(fgets(line, sizeof line, file));
    fclose(file);
    return strtol(line + strlen(name), NULL, 10);
}

/* Whether a sanitizer or an emulator adds memory and OS threads of its own to the process. */
static inline bool is_instrumented(void)
{
    return test_scaled(100) < 100;
}

/* Thread functions. Those that block return the value that they got, or else the call's code. */

static inline weft_word taker(weft_word mvar)
{
    weft_word value;
    int status = weft_mvar_take((weft_mvar *)mvar, &value, WEFT_NEVER);
    return status ? (weft_word)status : value;
}

static inline weft_word reader(weft_word mvar)
{
    weft_word value;
    int status = weft_mvar_read((weft_mvar *)mvar, &value, WEFT_NEVER);
    return status ? (weft_word)status : value;
}

static inline weft_word joiner(weft_word t)
{
    weft_word result;
    int status = weft_join(t, &result, WEFT_NEVER);
    return status ? (weft_word)status : result;
}

static inline weft_word long_sleeper(weft_word unused)
{
    (void)unused;
    return weft_sleep(3600 * WEFT_SECOND);
}

static inline weft_word flag_setter(weft_word flag)
{
    *(atomic_bool *)flag = true;
    return 0;
}

/* Returns the code that ended it, or 0 if the flag did. */
static inline weft_word yielder(weft_word flag)
{
    int status = 0;
    while (!*(atomic_bool *)flag && !(status = weft_yield()))
        sched_yield();
    return status;
}

static inline weft_word cap_reporter(weft_word unused)
{
    (void)unused;
    return weft_current_cap();
}

static inline weft_tid blocked_taker(weft_mvar *m)
{
    return blocked(spawn(taker, m), WEFT_WHY_MVAR);
}

#endif
