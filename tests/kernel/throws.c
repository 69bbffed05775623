/* Throwing, catching and masking. */
#include "kernel/support.h"

static weft_mvar box, gate;

static weft_tid spawn_masked(weft_masking masking, weft_fn fn, const void *arg)
{
    weft_masking last = weft_mask(masking);
    weft_tid t = spawn(fn, arg);
    weft_mask(last);
    return t;
}

static weft_word thrower(weft_word target)
{
    return weft_throw_to(target, 7);
}

/* Returns the exception. */
static weft_word catching_taker(weft_word mvar)
{
    REQUIRE_EQ(taker(mvar), WEFT_ETHROWN);
    return caught();
}

WEFT_TEST(a_throw_ends_a_wait_and_kills_a_thread_that_does_not_catch)
{
    weft_tid t = blocked_taker(&box);
    REQUIRE_OK(weft_throw_to(t, UINTPTR_MAX));
    REQUIRE(join_killed(t) == UINTPTR_MAX);
    REQUIRE_EQ(weft_join(t, NULL, WEFT_NOW), WEFT_ESTALE);
}

WEFT_TEST(a_thread_that_catches_ends_normally)
{
    weft_tid t = spawn(catching_taker, &box);
    REQUIRE_OK(weft_throw_to(t, 7));
    REQUIRE_EQ(join(t), 7);
}

WEFT_TEST(zero_is_an_exception_like_any_other)
{
    weft_tid t = spawn(taker, &box);
    REQUIRE_OK(weft_cancel(t, 0));
    REQUIRE_EQ(join_killed(t), 0);
}

WEFT_TEST(a_throw_ends_a_sleep)
{
    weft_tid t = blocked(spawn(long_sleeper, NULL), WEFT_WHY_DELAY);
    REQUIRE_OK(weft_cancel(t, 7));
    REQUIRE_EQ(join_killed(t), 7);
}

static weft_word poll_until_thrown(weft_word started)
{
    *(atomic_bool *)started = true;
    while (weft_poll() == 0)
        continue;
    return caught();
}

WEFT_TEST(a_throw_reaches_a_running_thread_at_its_next_poll)
{
    atomic_bool started = false;
    weft_tid t = spawn_on(1, poll_until_thrown, &started);
    await_flag(&started);
    REQUIRE_OK(weft_throw_to(t, 7));
    REQUIRE_EQ(join(t), 7);
}

WEFT_TEST_CAPS(a_thread_cancelled_before_it_starts_still_runs, 1)
{
    put(&box, 1);
    weft_tid t = spawn(catching_taker, &box);
    REQUIRE_OK(weft_cancel(t, 7));
    REQUIRE_EQ(join(t), 7);
    REQUIRE_EQ(take(&box), 1);
}

WEFT_TEST(a_throw_at_an_ended_thread_does_nothing)
{
    weft_tid t = ended(spawn(identity, (void *)5));
    REQUIRE_OK(weft_throw_to(t, 7));
    REQUIRE_OK(weft_cancel(t, 7));
    REQUIRE_EQ(join(t), 5);
}

WEFT_TEST(every_safepoint_raises_before_it_acts_until_the_catch)
{
    atomic_bool called = false;
    weft_tid done = ended(spawn(identity, NULL)), other = blocked_taker(&gate);
    put(&box, 1);
    REQUIRE_OK(weft_cancel(weft_self(), 7));
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NOW), WEFT_ETHROWN);
    REQUIRE_EQ(weft_mvar_read(&box, NULL, WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_EQ(weft_mvar_put(&gate, 1, WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_EQ(weft_select((weft_clause[]){weft_on_take(&box, NULL)}, 1, WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_EQ(weft_wait(weft_on_take(&box, NULL), WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_EQ(weft_join(done, NULL, WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_EQ(weft_throw_to(other, 1), WEFT_ETHROWN);
    REQUIRE_EQ(weft_foreign_call(flag_setter, (weft_word)&called, NULL), WEFT_ETHROWN);
    REQUIRE_EQ(weft_sleep(WEFT_SECOND), WEFT_ETHROWN);
    REQUIRE_EQ(weft_migrate(0), WEFT_ETHROWN);
    REQUIRE_EQ(weft_pin(0), WEFT_ETHROWN);
    REQUIRE_EQ(weft_yield(), WEFT_ETHROWN);
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 7);
    REQUIRE(!weft_catch(NULL) && !called);
    REQUIRE_EQ(take(&box), 1);
    put(&gate, 2);
    REQUIRE_EQ(join(other), 2);
    join(done);
}

WEFT_TEST(a_throw_that_is_not_yet_raised_cannot_be_caught)
{
    REQUIRE_OK(weft_cancel(weft_self(), 7));
    weft_mask(WEFT_MASKED);
    REQUIRE(!weft_catch(NULL));
    weft_mask(WEFT_UNMASKED);
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    REQUIRE(weft_catch(NULL));
}

WEFT_TEST(a_throw_to_oneself_is_raised_whatever_the_mask)
{
    for (weft_masking masking = WEFT_UNMASKED; masking <= WEFT_UNINTERRUPTIBLE; masking++) {
        weft_mask(masking);
        REQUIRE_EQ(weft_throw_to(weft_self(), masking), WEFT_ETHROWN);
        REQUIRE_EQ(caught(), masking);
    }
}

static weft_word own_mask(weft_word unused)
{
    (void)unused;
    return weft_mask(WEFT_UNMASKED);
}

WEFT_TEST(a_child_inherits_the_mask)
{
    REQUIRE_EQ(weft_mask(WEFT_UNMASKED), WEFT_UNMASKED);
    for (weft_masking masking = WEFT_UNMASKED; masking <= WEFT_UNINTERRUPTIBLE; masking++)
        REQUIRE_EQ(join(spawn_masked(masking, own_mask, NULL)), masking);
}

WEFT_TEST(a_masked_thread_is_hit_only_where_it_really_blocks)
{
    weft_mask(WEFT_MASKED);
    REQUIRE_OK(weft_cancel(weft_self(), 7));
    REQUIRE_OK(weft_yield());
    REQUIRE_OK(weft_poll());
    put(&box, 1);
    REQUIRE_EQ(take(&box), 1);
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 7);
}

WEFT_TEST(a_masked_thread_is_hit_in_a_sleep_and_in_a_wait_with_a_deadline)
{
    weft_mask(WEFT_MASKED);
    REQUIRE_OK(weft_cancel(weft_self(), 7));
    REQUIRE_OK(weft_cancel(weft_self(), 8));
    REQUIRE_EQ(long_sleeper(0), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 7);
    REQUIRE_EQ(weft_mvar_take(&box, NULL, FAR_OFF), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 8);
}

WEFT_TEST(a_masked_thread_that_is_already_blocked_is_hit)
{
    weft_tid t = blocked(spawn_masked(WEFT_MASKED, taker, &box), WEFT_WHY_MVAR);
    REQUIRE_OK(weft_throw_to(t, 7));
    REQUIRE_EQ(join_killed(t), 7);
}

static weft_word take_then_unmask(weft_word unused)
{
    (void)unused;
    take(&box);
    weft_mask(WEFT_UNMASKED);
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    return caught();
}

WEFT_TEST(the_thrower_waits_until_an_uninterruptible_thread_unmasks)
{
    weft_tid t = blocked(spawn_masked(WEFT_UNINTERRUPTIBLE, take_then_unmask, NULL), WEFT_WHY_MVAR);
    weft_tid waiting = blocked(spawn(thrower, (void *)t), WEFT_WHY_THROW_TO);
    REQUIRE_EQ(why_blocked(t), WEFT_WHY_MVAR);
    put(&box, 1);
    REQUIRE_OK(join(waiting));
    REQUIRE_EQ(join(t), 7);
}

WEFT_TEST(the_thrower_is_released_when_the_target_ends_unharmed)
{
    weft_tid t = spawn_masked(WEFT_UNINTERRUPTIBLE, taker, &box);
    weft_tid waiting = blocked(spawn(thrower, (void *)t), WEFT_WHY_THROW_TO);
    REQUIRE_OK(weft_cancel(t, 8));
    put(&box, 1);
    REQUIRE_OK(join(waiting));
    REQUIRE_EQ(join(t), 1);
}

static weft_word count_throws_after_take(weft_word unused)
{
    (void)unused;
    weft_word digits = 0;
    take(&box);
    weft_mask(WEFT_UNMASKED);
    while (weft_poll() == WEFT_ETHROWN)
        digits = digits * 10 + caught();
    return digits;
}

WEFT_TEST(throws_queue_oldest_first)
{
    weft_tid t = spawn_masked(WEFT_UNINTERRUPTIBLE, count_throws_after_take, NULL);
    REQUIRE_OK(weft_cancel(t, 1));
    weft_tid waiting = blocked(spawn(thrower, (void *)t), WEFT_WHY_THROW_TO);
    REQUIRE_OK(weft_cancel(t, 2));
    put(&box, 0);
    REQUIRE_EQ(join(t), 172);
    REQUIRE_OK(join(waiting));
}

WEFT_TEST(a_throw_whose_wait_is_cut_short_is_withdrawn)
{
    weft_tid t = spawn_masked(WEFT_UNINTERRUPTIBLE, count_throws_after_take, NULL);
    weft_tid waiting = blocked(spawn(thrower, (void *)t), WEFT_WHY_THROW_TO);
    REQUIRE_OK(weft_throw_to(waiting, 9));
    REQUIRE_EQ(weft_wait(weft_on_throw(t, 1), WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_wait(weft_on_throw(t, 2), weft_after(50 * WEFT_US)), WEFT_ETIMEDOUT);
    put(&box, 0);
    REQUIRE_EQ(join(t), 0);
    REQUIRE_EQ(join_killed(waiting), 9);
}

static weft_word clean_up_masked(weft_word unused)
{
    (void)unused;
    REQUIRE_EQ(taker((weft_word)&box), WEFT_ETHROWN);
    weft_mask(WEFT_MASKED);
    REQUIRE_OK(weft_sleep(10 * WEFT_US));
    REQUIRE_EQ(reader((weft_word)&gate), 5);
    weft_mask(WEFT_UNMASKED);
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    weft_word first = caught();
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    return first * 10 + caught();
}

WEFT_TEST(masked_cleanup_runs_normally_while_further_throws_queue)
{
    weft_tid t = spawn(clean_up_masked, NULL);
    REQUIRE_OK(weft_throw_to(t, 1));
    REQUIRE_OK(weft_cancel(blocked(t, WEFT_WHY_MVAR_READ), 2));
    put(&gate, 5);
    REQUIRE_EQ(join(t), 12);
}

WEFT_TEST(a_thread_is_killed_by_the_first_of_several_throws)
{
    weft_tid t = blocked_taker(&box);
    REQUIRE_OK(weft_cancel(t, 1));
    REQUIRE_OK(weft_cancel(t, 2));
    REQUIRE_EQ(join_killed(t), 1);
}

static weft_word take_then_meet_throw(weft_word unused)
{
    (void)unused;
    weft_word value = take(&box);
    REQUIRE_EQ(taker((weft_word)&gate), WEFT_ETHROWN);
    return value * 10 + caught();
}

WEFT_TEST(an_operation_that_a_waker_has_completed_stands)
{
    weft_tid t = blocked(spawn(take_then_meet_throw, NULL), WEFT_WHY_MVAR);
    put(&box, 4);
    REQUIRE_OK(weft_cancel(t, 2));
    REQUIRE_EQ(join(t), 42);
}

static weft_tid duellists[2];

/* Returns whether it was hit. */
static weft_word duel(weft_word side)
{
    weft_masking masking = weft_mask(WEFT_UNINTERRUPTIBLE);
    reader((weft_word)&gate);
    weft_mask(masking);
    int status = weft_throw_to(duellists[!side], 7);
    REQUIRE(status == 0 || status == WEFT_ETHROWN);
    return weft_catch(NULL);
}

WEFT_TEST(of_two_masked_threads_that_throw_at_each_other_exactly_one_is_hit)
{
    for (size_t round = 0; round < test_scaled(300); round++) {
        weft_mask(WEFT_MASKED);
        for (weft_word side = 0; side < 2; side++)
            duellists[side] = spawn_on(side, duel, (void *)side);
        put(&gate, 1);
        ended(duellists[0]), ended(duellists[1]);
        REQUIRE_EQ(join(duellists[0]) + join(duellists[1]), 1);
        take(&gate);
    }
}

static weft_word killed_root(weft_word exception)
{
    REQUIRE_EQ(weft_throw_to(weft_self(), exception), WEFT_ETHROWN);
    return 0;
}

HOST_TEST(a_killed_root_is_reported_by_its_run)
{
    weft_runtime *rt = create((weft_config){.caps = 2});
    weft_word result;
    REQUIRE_EQ(weft_run(rt, killed_root, 7, &result), WEFT_EKILLED);
    REQUIRE_EQ(result, 7);
    REQUIRE_EQ(run(rt, identity, (void *)8), 8);
    REQUIRE_OK(weft_destroy(rt));
}
