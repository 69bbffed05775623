/* MVars behave as GHC's do. */
#include "kernel/support.h"

enum { WAITERS = 5 };

static weft_mvar box;

static weft_word putter(weft_word value)
{
    return weft_mvar_put(&box, value, WEFT_NEVER);
}

static weft_tid blocked_putter(weft_word value)
{
    return blocked(spawn(putter, (void *)value), WEFT_WHY_MVAR);
}

static weft_tid blocked_reader(void)
{
    return blocked(spawn(reader, &box), WEFT_WHY_MVAR_READ);
}

WEFT_TEST(a_zeroed_mvar_is_empty_and_holds_any_word)
{
    const weft_word words[] = {0, 1, UINTPTR_MAX};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        REQUIRE(is_empty(&box));
        put(&box, words[i]);
        REQUIRE_EQ(weft_mvar_put(&box, 9, WEFT_NOW), WEFT_ETIMEDOUT);
        REQUIRE_EQ(reader((weft_word)&box), words[i]);
        REQUIRE_EQ(take(&box), words[i]);
    }
}

WEFT_TEST(takers_are_served_in_order_of_arrival)
{
    weft_tid takers[WAITERS];
    for (int i = 0; i < WAITERS; i++)
        takers[i] = blocked_taker(&box);
    for (int i = 0; i < WAITERS; i++)
        REQUIRE_OK(weft_mvar_put(&box, i, WEFT_NOW));
    for (int i = 0; i < WAITERS; i++)
        REQUIRE_EQ(join(takers[i]), i);
}

WEFT_TEST(putters_are_served_in_order_of_arrival)
{
    weft_tid putters[WAITERS];
    put(&box, 0);
    for (int i = 0; i < WAITERS; i++)
        putters[i] = blocked_putter(i + 1);
    for (int i = 0; i <= WAITERS; i++) {
        weft_word value;
        REQUIRE_OK(weft_mvar_take(&box, &value, WEFT_NOW));
        REQUIRE_EQ(value, i);
    }
    for (int i = 0; i < WAITERS; i++)
        REQUIRE_OK(join(putters[i]));
}

WEFT_TEST(nobody_cuts_in_ahead_of_a_woken_taker)
{
    weft_tid t = blocked_taker(&box);
    put(&box, 1);
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(join(t), 1);
}

WEFT_TEST(nobody_cuts_in_ahead_of_a_woken_putter)
{
    put(&box, 1);
    weft_tid t = blocked_putter(2);
    REQUIRE_EQ(take(&box), 1);
    REQUIRE_EQ(weft_mvar_put(&box, 3, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(take(&box), 2);
    REQUIRE_OK(join(t));
}

WEFT_TEST(one_put_serves_every_reader_and_then_one_taker)
{
    weft_tid first_taker = blocked_taker(&box), first_reader = blocked_reader();
    weft_tid second_taker = blocked_taker(&box), second_reader = blocked_reader();
    put(&box, 7);
    REQUIRE_EQ(join(first_reader), 7);
    REQUIRE_EQ(join(second_reader), 7);
    REQUIRE_EQ(join(first_taker), 7);
    REQUIRE_EQ(why_blocked(second_taker), WEFT_WHY_MVAR);
    put(&box, 8);
    REQUIRE_EQ(join(second_taker), 8);
}

WEFT_TEST(a_put_that_finds_only_readers_leaves_it_full)
{
    weft_tid t = blocked_reader();
    put(&box, 7);
    REQUIRE_EQ(join(t), 7);
    REQUIRE_EQ(take(&box), 7);
}

WEFT_TEST(reading_a_full_mvar_leaves_putters_waiting)
{
    put(&box, 1);
    weft_tid t = blocked_putter(2);
    REQUIRE_EQ(reader((weft_word)&box), 1);
    REQUIRE_EQ(why_blocked(t), WEFT_WHY_MVAR);
    REQUIRE_EQ(take(&box), 1);
    REQUIRE_OK(join(t));
}

WEFT_TEST(a_waiter_that_leaves_keeps_the_others_in_order)
{
    for (int leaver = 0; leaver < 3; leaver++) {
        weft_tid takers[] = {0, 0, 0};
        for (int i = 0; i < 3; i++)
            takers[i] = blocked_taker(&box);
        REQUIRE_OK(weft_cancel(takers[leaver], 1));
        join_killed(takers[leaver]);
        for (int i = 0; i < 3; i++) {
            if (i != leaver) {
                put(&box, i);
                REQUIRE_EQ(join(takers[i]), i);
            }
        }
    }
}

WEFT_TEST(a_cancelled_putter_puts_nothing)
{
    put(&box, 1);
    weft_tid t = blocked_putter(2);
    REQUIRE_OK(weft_throw_to(t, 9));
    REQUIRE_EQ(take(&box), 1);
    REQUIRE(is_empty(&box));
    REQUIRE_EQ(join_killed(t), 9);
}

static weft_word take_and_free(weft_word mvar)
{
    weft_word value = take((weft_mvar *)mvar);
    memset((void *)mvar, 0xff, sizeof(weft_mvar));
    free((void *)mvar);
    return value;
}

WEFT_TEST(a_woken_taker_may_free_the_mvar_at_once)
{
    for (size_t i = 0; i < test_scaled(300); i++) {
        weft_mvar *m = calloc(1, sizeof *m);
        weft_tid t = spawn_on(1, take_and_free, m);
        if (i % 2)
            blocked(t, WEFT_WHY_MVAR);
        put(m, i);
        REQUIRE_EQ(join(t), i);
    }
}

static weft_word incrementer(weft_word times)
{
    while (times--)
        put(&box, take(&box) + 1);
    return 0;
}

WEFT_TEST(an_mvar_used_as_a_lock_loses_no_update)
{
    size_t times = test_scaled(1000);
    weft_tid threads[WAITERS];
    for (int i = 0; i < WAITERS; i++)
        threads[i] = i % 2 ? spawn_on(i, incrementer, (void *)times) : spawn(incrementer, (void *)times);
    put(&box, 0);
    for (int i = 0; i < WAITERS; i++)
        join(threads[i]);
    REQUIRE_EQ(take(&box), WAITERS * times);
}
