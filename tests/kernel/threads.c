/* Spawn, join, detach and ids. */
#include "kernel/support.h"

WEFT_TEST(join_gives_the_whole_result_word)
{
    REQUIRE(join(spawn(identity, (void *)UINTPTR_MAX)) == UINTPTR_MAX);
}

WEFT_TEST(options_and_result_pointers_may_be_null)
{
    weft_tid t;
    REQUIRE_OK(weft_spawn(identity, 1, NULL, &t));
    REQUIRE_OK(weft_why_blocked(t, NULL));
    REQUIRE_OK(weft_thread_status(t, NULL));
    REQUIRE_OK(weft_join(t, NULL, WEFT_NEVER));
}

static weft_word own_id(weft_word unused)
{
    (void)unused;
    return weft_self();
}

WEFT_TEST(a_thread_knows_its_id_and_its_runtime)
{
    weft_tid t = spawn(own_id, NULL);
    REQUIRE(t && weft_self() && t != weft_self());
    REQUIRE_EQ(join(t), t);
    REQUIRE(weft_current_runtime() == test_runtime);
}

WEFT_TEST(join_that_times_out_leaves_the_thread_joinable)
{
    weft_mvar gate = {0};
    weft_tid t = spawn(taker, &gate);
    weft_word result = 99;
    REQUIRE_EQ(weft_join(t, &result, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_join(t, &result, weft_after(50 * WEFT_US)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(result, 99);
    put(&gate, 1);
    REQUIRE_EQ(join(t), 1);
}

WEFT_TEST(an_id_outlives_its_thread_until_the_join)
{
    weft_tid t = ended(spawn(identity, (void *)5));
    weft_word result;
    REQUIRE_OK(weft_join(t, &result, WEFT_NOW));
    REQUIRE_EQ(result, 5);
    REQUIRE_EQ(weft_join(t, NULL, WEFT_NEVER), WEFT_ESTALE);
}

WEFT_TEST(an_id_is_never_given_to_another_thread)
{
    weft_tid first = spawn(identity, NULL);
    join(first);
    for (size_t i = 0; i < test_scaled(70000); i++) {
        weft_tid t = spawn(identity, NULL);
        REQUIRE(t != first);
        REQUIRE_EQ(weft_cancel(first, 1), WEFT_ESTALE);
        join(t);
    }
}

WEFT_TEST(a_detached_thread_goes_stale_when_it_ends)
{
    weft_mvar gate = {0};
    weft_tid t = blocked_taker(&gate);
    REQUIRE_OK(weft_detach(t));
    REQUIRE_EQ(why_blocked(t), WEFT_WHY_MVAR);
    REQUIRE_EQ(weft_join(t, NULL, WEFT_NEVER), WEFT_EINVAL);
    REQUIRE_EQ(weft_detach(t), WEFT_EINVAL);
    put(&gate, 1);
    await_stale(t);
}

WEFT_TEST(detaching_an_ended_thread_makes_it_stale_at_once)
{
    weft_tid t = spawn(identity, NULL);
    REQUIRE_OK(weft_detach(ended(t)));
    await_stale(t);
    REQUIRE_EQ(weft_detach(t), WEFT_ESTALE);
}

WEFT_TEST(a_thread_spawned_without_an_id_runs)
{
    static atomic_bool ran;
    REQUIRE_OK(weft_spawn(flag_setter, (weft_word)&ran, NULL, NULL));
    await_flag(&ran);
}

WEFT_TEST(a_second_joiner_is_refused_and_the_first_is_served)
{
    weft_mvar gate = {0};
    weft_tid t = spawn(taker, &gate);
    weft_tid first = blocked(spawn(joiner, (void *)t), WEFT_WHY_JOIN);
    REQUIRE_EQ(weft_join(t, NULL, WEFT_NEVER), WEFT_EBUSY);
    REQUIRE_EQ(weft_detach(t), WEFT_EBUSY);
    put(&gate, 7);
    REQUIRE_EQ(join(first), 7);
}

WEFT_TEST(a_cancelled_joiner_makes_room_for_another)
{
    weft_mvar gate = {0};
    weft_tid t = spawn(taker, &gate);
    weft_tid first = blocked(spawn(joiner, (void *)t), WEFT_WHY_JOIN);
    REQUIRE_OK(weft_throw_to(first, 1));
    put(&gate, 7);
    REQUIRE_EQ(join(t), 7);
    join_killed(first);
}

static weft_word self_joiner(weft_word unused)
{
    (void)unused;
    return weft_join(weft_self(), NULL, FAR_OFF);
}

WEFT_TEST(joining_oneself_is_a_deadlock)
{
    REQUIRE_EQ(join(ended(spawn(self_joiner, NULL))), WEFT_EDEADLOCK);
}

WEFT_TEST(a_root_cannot_be_joined)
{
    REQUIRE_EQ(join(spawn(joiner, (void *)weft_self())), WEFT_EINVAL);
}

static weft_word fibonacci(weft_word n)
{
    if (n < 2)
        return n;
    weft_tid left = spawn(fibonacci, (void *)(n - 1)), right = spawn(fibonacci, (void *)(n - 2));
    return join(left) + join(right);
}

WEFT_TEST(a_tree_of_threads_adds_up)
{
    REQUIRE_EQ(fibonacci(14), 377);
}

WEFT_TEST(of_two_racing_joiners_exactly_one_gets_the_result)
{
    for (size_t i = 0; i < test_scaled(300); i++) {
        weft_tid t = spawn_on(i, identity, (void *)7);
        weft_tid one = spawn_on(0, joiner, (void *)t), other = spawn_on(1, joiner, (void *)t);
        intptr_t a = join(one), b = join(other), loser = a == 7 ? b : a;
        REQUIRE(a == 7 || b == 7);
        REQUIRE(loser == WEFT_EBUSY || loser == WEFT_ESTALE);
    }
}

WEFT_TEST(a_detach_that_races_the_end_still_frees_the_id)
{
    for (size_t i = 0; i < test_scaled(300); i++) {
        weft_tid t = spawn_on(1, identity, NULL);
        REQUIRE_OK(weft_detach(t));
        await_stale(t);
    }
}
