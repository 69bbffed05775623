#include "support.h"

static weft_group group;
static atomic_size_t started, cancelled;

static void spawn_member(weft_fn fn, weft_word arg)
{
    REQUIRE_OK(weft_group_spawn(&group, fn, arg, NULL));
}

static void join_group(void)
{
    REQUIRE_OK(weft_group_join(&group, NULL, WEFT_NEVER));
}

static weft_word grow_tree(weft_word depth)
{
    started++;
    for (int i = 0; depth && i < 2; i++)
        spawn_member(grow_tree, depth - 1);
    return weft_yield();
}

WEFT_TEST(a_join_waits_for_members_that_members_spawned_and_can_be_repeated)
{
    REQUIRE_OK(weft_group_join(&group, NULL, WEFT_NOW));
    for (size_t round = 1; round <= 2; round++) {
        spawn_member(grow_tree, 6);
        join_group();
        REQUIRE_EQ(started, round * 127);
    }
}

/* It must be told exactly once, so it leaves time for a second throw. */
static weft_word await_cancel(weft_word exception)
{
    started++;
    REQUIRE_EQ(long_sleeper(0), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), exception);
    REQUIRE_OK(weft_yield());
    cancelled++;
    return 0;
}

static weft_step_next await_cancel_in_steps(weft_step *step)
{
    if (!step->status)
        return weft_step_sleep(step, 3600 * WEFT_SECOND);
    REQUIRE_EQ(step->status, WEFT_ETHROWN);
    cancelled += step->state;
    return weft_step_done(step, 0);
}

WEFT_TEST(a_cancel_reaches_blocked_unstarted_and_later_members_once_each)
{
    size_t batch = test_scaled(300);
    for (size_t i = 0; i < 3 * batch; i++) {
        while (i == batch && started < batch)
            give_way();
        for (weft_word exception = 7; i == 2 * batch && exception < 9; exception++)
            REQUIRE_OK(weft_group_cancel(&group, exception));
        spawn_member(await_cancel, 7);
        REQUIRE_OK(weft_group_spawn_stackless(&group, await_cancel_in_steps, 2, NULL));
    }
    join_group();
    REQUIRE_EQ(cancelled, 3 * batch * (1 + 2));
}

static weft_word breed(weft_word generations)
{
    if (generations)
        spawn_member(breed, generations - 1);
    return await_cancel(7);
}

WEFT_TEST(a_cancel_that_races_spawns_misses_nobody)
{
    for (size_t round = 1; round <= test_scaled(50); round++) {
        group = (weft_group){0};
        for (unsigned cap = 0; cap < 2; cap++)
            REQUIRE_OK(weft_group_spawn(&group, breed, 9,
                                        &(weft_spawn_opts){.pinned = true, .cap = cap % test_caps}));
        REQUIRE_OK(weft_sleep((weft_ns)round * WEFT_US));
        REQUIRE_OK(weft_group_cancel(&group, 7));
        join_group();
        REQUIRE_EQ(cancelled, round * 20);
    }
}

static weft_word die_of(weft_word exception)
{
    return weft_throw_to(weft_self(), exception);
}

WEFT_TEST(a_join_reports_the_first_uncaught_exception_to_every_joiner)
{
    weft_mvar may_end = {0};
    weft_clause emptied = weft_on_group(&group, NULL);
    spawn_member(taker, (weft_word)&may_end);
    weft_tid other = blocked(spawn(clause_waiter, &emptied), WEFT_WHY_JOIN);
    spawn_member(die_of, 5);
    put(&may_end, 0);
    REQUIRE_EQ(join(other), WEFT_EKILLED);
    spawn_member(die_of, 6);
    weft_word exception = 0;
    REQUIRE_EQ(weft_group_join(&group, &exception, WEFT_NEVER), WEFT_EKILLED);
    REQUIRE_EQ(exception, 5);
}

static weft_word join_own_group(weft_word unused)
{
    started += !unused;
    return weft_group_join(&group, NULL, WEFT_NEVER);
}

static weft_word cancel_own_group(weft_word exception)
{
    REQUIRE_OK(weft_group_cancel(&group, exception));
    return await_cancel(exception);
}

WEFT_TEST(a_member_can_cancel_its_group_even_those_that_wait_on_it)
{
    spawn_member(join_own_group, 0);
    while (!started)
        give_way();
    spawn_member(cancel_own_group, 7);
    join_group();
    REQUIRE_EQ(cancelled, 1);
}

WEFT_TEST(a_spawn_that_fails_leaves_no_member)
{
    REQUIRE_EQ(weft_group_spawn(&group, identity, 0, &(weft_spawn_opts){.stack_size = SIZE_MAX}),
               WEFT_ELIMIT);
    REQUIRE_OK(weft_group_join(&group, NULL, WEFT_NOW));
}

WEFT_TEST(a_collector_can_rewrite_a_groups_exceptions)
{
    spawn_member(die_of, 5);
    REQUIRE_EQ(weft_group_join(&group, NULL, WEFT_NEVER), WEFT_EKILLED);
    REQUIRE_OK(weft_group_cancel(&group, 7));
    weft_visit_group(&group, &mover);
    spawn_member(await_cancel, 7 + MOVE);
    weft_word exception = 0;
    REQUIRE_EQ(weft_group_join(&group, &exception, WEFT_NEVER), WEFT_EKILLED);
    REQUIRE(cancelled == 1 && exception == 5 + MOVE);
}
