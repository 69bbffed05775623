/* A runtime at rest uses no CPU and has no periodic wake-ups, yet misses none. */
#include <sys/resource.h>
#include <unistd.h>

#include "kernel/support.h"

static weft_mvar box;

static long microseconds_used(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

/* How long it takes to settle depends on the load, so look for one spell in which only the caller stirs. */
static weft_word await_stillness(weft_word unused)
{
    (void)unused;
    long stirrings = has_thread_sanitizer() ? 3 : 1; /* it has a periodic thread of its own */
    for (int spell = 0; spell < 50; spell++) {
        struct rusage before, after;
        usleep(10000);
        REQUIRE_OK(getrusage(RUSAGE_SELF, &before));
        usleep(120000);
        REQUIRE_OK(getrusage(RUSAGE_SELF, &after));
        if (after.ru_nvcsw - before.ru_nvcsw <= stirrings &&
            microseconds_used(&after) - microseconds_used(&before) < 2000)
            return true;
    }
    return false;
}

static weft_word leave_waiters(weft_word unused)
{
    (void)unused;
    for (unsigned cap = 0; cap < 4; cap++) {
        blocked(spawn_on(cap, long_sleeper, NULL), WEFT_WHY_DELAY);
        blocked(spawn_on(cap, taker, &box), WEFT_WHY_MVAR);
    }
    return 0;
}

WEFT_TEST_CAPS(nothing_stirs_while_every_thread_waits, 4)
{
    weft_word is_still;
    leave_waiters(0);
    REQUIRE_OK(weft_foreign_call(await_stillness, 0, &is_still));
    REQUIRE(is_still);
}

static weft_word leave_a_yielder(weft_word unused)
{
    static atomic_bool never;
    spawn(yielder, &never);
    return leave_waiters(unused);
}

HOST_TEST(nothing_stirs_between_runs)
{
    weft_runtime *rt = create((weft_config){.caps = 4});
    run(rt, leave_a_yielder, NULL);
    REQUIRE(await_stillness(0));
    REQUIRE_OK(weft_destroy(rt));
}

/* The pauses sweep across the moment at which a capability stops searching and goes to sleep. */
WEFT_TEST(work_sent_to_a_capability_that_is_falling_asleep_wakes_it)
{
    REQUIRE_OK(weft_pin(0));
    for (size_t i = 0; i < test_scaled(600); i++) {
        for (weft_deadline end = weft_after(i * 977 % 60000); weft_now() < end.at;)
            continue;
        REQUIRE_EQ(join(spawn_on(1, identity, (void *)i)), i);
    }
}
