/* Deadlock is reported when, and only when, nothing could wake anyone. */
#include <unistd.h>

#include "kernel/support.h"

static weft_mvar box, other;

WEFT_TEST(a_root_that_waits_alone_is_told_every_time)
{
    for (int i = 0; i < 20; i++)
        REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NEVER), WEFT_EDEADLOCK);
    put(&box, 1);
    REQUIRE_EQ(weft_mvar_put(&box, 2, WEFT_NEVER), WEFT_EDEADLOCK);
    REQUIRE_EQ(take(&box), 1);
    REQUIRE(!weft_catch(NULL));
}

WEFT_TEST(every_blocked_call_is_told_whatever_its_mask_and_capability)
{
    weft_tid threads[9];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        weft_mask(i % 3);
        threads[i] = spawn_on(i, i % 2 ? taker : reader, &box);
    }
    REQUIRE_EQ(weft_mvar_take(&other, NULL, WEFT_NEVER), WEFT_EDEADLOCK);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        REQUIRE_EQ(join(threads[i]), WEFT_EDEADLOCK);
}

WEFT_TEST(a_join_that_deadlocks_leaves_the_thread_joinable)
{
    weft_tid t = spawn(taker, &box);
    REQUIRE_EQ(weft_join(t, NULL, WEFT_NEVER), WEFT_EDEADLOCK);
    REQUIRE_EQ(join(t), WEFT_EDEADLOCK);
}

static weft_word thrower(weft_word target)
{
    return weft_throw_to(target, 7);
}

WEFT_TEST(two_uninterruptible_threads_that_throw_at_each_other_deadlock)
{
    weft_mask(WEFT_UNINTERRUPTIBLE);
    weft_tid t = spawn(thrower, (void *)weft_self());
    REQUIRE_EQ(weft_throw_to(t, 8), WEFT_EDEADLOCK);
    REQUIRE_EQ(join(t), WEFT_EDEADLOCK);
    weft_mask(WEFT_UNMASKED);
    REQUIRE_OK(weft_poll());
}

static weft_word sleep_then_put(weft_word unused)
{
    (void)unused;
    REQUIRE_OK(weft_sleep(2 * WEFT_MS));
    return weft_mvar_put(&box, 1, WEFT_NEVER);
}

WEFT_TEST(a_timer_on_any_capability_is_no_deadlock)
{
    weft_tid t = spawn_on(test_caps - 1, sleep_then_put, NULL);
    REQUIRE_EQ(take(&box), 1);
    REQUIRE_OK(join(t));
}

static weft_word doze(weft_word microseconds)
{
    return usleep(microseconds);
}

static weft_word call_then_put(weft_word unused)
{
    (void)unused;
    REQUIRE_OK(weft_foreign_call(doze, 10000, NULL));
    return weft_mvar_put(&box, 1, WEFT_NEVER);
}

WEFT_TEST(a_foreign_call_is_no_deadlock)
{
    weft_tid t = spawn(call_then_put, NULL);
    REQUIRE_EQ(take(&box), 1);
    REQUIRE_OK(join(t));
    REQUIRE_EQ(taker((weft_word)&box), WEFT_EDEADLOCK);
}

WEFT_TEST(a_withdrawn_timer_does_not_put_off_the_verdict)
{
    for (unsigned cap = 0; cap < test_caps; cap++) {
        weft_tid t = blocked(spawn_on(cap, long_sleeper, NULL), WEFT_WHY_DELAY);
        REQUIRE_OK(weft_sleep(100 * WEFT_US));
        REQUIRE_OK(weft_cancel(t, 1));
        join_killed(t);
    }
    REQUIRE_EQ(taker((weft_word)&box), WEFT_EDEADLOCK);
}

static weft_word echo(weft_word rounds)
{
    while (rounds--)
        put(&other, take(&box));
    return 0;
}

WEFT_TEST(a_wake_up_on_its_way_to_a_sleeping_capability_is_no_deadlock)
{
    size_t rounds = test_scaled(1000);
    REQUIRE_OK(weft_pin(0));
    weft_tid t = spawn_on(1, echo, (void *)rounds);
    for (size_t i = 0; i < rounds; i++) {
        put(&box, i);
        REQUIRE_EQ(take(&other), i);
    }
    join(t);
}
