#include "support.h"

enum { MANY = 2000 };
static weft_thunk thunks[MANY];
static atomic_uint evaluations[MANY];

static int square(weft_word k, weft_word *value)
{
    evaluations[k]++;
    *value = k * k;
    return k % 4 ? 0 : weft_yield();
}

static weft_word force_all(weft_word unused)
{
    (void)unused;
    for (size_t k = 0; k < MANY; k++)
        REQUIRE_EQ(force(&thunks[k]), k * k);
    return 0;
}

WEFT_TEST(racing_threads_evaluate_each_thunk_once)
{
    for (size_t k = 0; k < MANY; k++)
        thunks[k] = (weft_thunk){.fn = square, .word = k};
    sum_of_threads(6, force_all);
    for (size_t k = 0; k < MANY; k++)
        REQUIRE(evaluations[k] == 1 && weft_thunk_is_evaluated(&thunks[k]));
}

WEFT_TEST(a_waiter_takes_over_from_an_owner_that_is_thrown_at)
{
    weft_mvar source = {0};
    weft_thunk t = {.fn = take_value, .word = (weft_word)&source};
    weft_tid owner = blocked(spawn(forcer, &t), WEFT_WHY_MVAR);
    weft_tid first = blocked(spawn(forcer, &t), WEFT_WHY_THUNK);
    weft_tid second = blocked(spawn(forcer, &t), WEFT_WHY_THUNK);
    REQUIRE_OK(weft_cancel(owner, 9));
    REQUIRE_EQ(join_killed(owner), 9);
    put(&source, 42);
    REQUIRE_EQ(join(first), 42);
    REQUIRE_EQ(join(second), 42);
}

static int overlook_a_throw(weft_word arg, weft_word *value)
{
    *value = evaluations[0]++ ? arg : (weft_word)weft_throw_to(weft_self(), 1);
    return 0;
}

WEFT_TEST(a_value_made_after_an_overlooked_throw_is_not_kept)
{
    weft_thunk t = {.fn = overlook_a_throw, .word = 5};
    REQUIRE_EQ(weft_force(&t, NULL, WEFT_NEVER), WEFT_ETHROWN);
    weft_mask(WEFT_MASKED); /* but clean-up may force thunks before it catches */
    REQUIRE_EQ(force(&t), 5);
    REQUIRE_EQ(caught(), 1);
}

static int force_next(weft_word next, weft_word *value)
{
    return weft_force((weft_thunk *)next, value, WEFT_NEVER);
}

/* This keeps the runtime alive, so that only a thunk's own check can report a cycle. */
static void rule_out_deadlock(void)
{
    REQUIRE_OK(weft_spawn(long_sleeper, 0, NULL, NULL));
}

WEFT_TEST(a_thunk_that_needs_itself_gives_an_error_each_time)
{
    rule_out_deadlock();
    thunks[0] = (weft_thunk){.fn = force_next, .word = (weft_word)&thunks[1]};
    thunks[1] = (weft_thunk){.fn = force_next, .word = (weft_word)&thunks[0]};
    REQUIRE_EQ(weft_force(&thunks[0], NULL, WEFT_NEVER), WEFT_EDEADLOCK);
    REQUIRE_EQ(weft_force(&thunks[1], NULL, WEFT_NOW), WEFT_EDEADLOCK);
}

static size_t ring_size;
static atomic_size_t claimed;

static int force_next_once_all_are_claimed(weft_word k, weft_word *value)
{
    claimed++;
    while (claimed < ring_size)
        give_way();
    return weft_force(&thunks[(k + 1) % ring_size], value, WEFT_NEVER);
}

static weft_word expect_cycle(weft_word k)
{
    REQUIRE_EQ(weft_force(&thunks[k], NULL, WEFT_NEVER), WEFT_EDEADLOCK);
    return 0;
}

WEFT_TEST(a_cycle_across_threads_gives_each_an_error_while_others_run)
{
    rule_out_deadlock();
    for (size_t round = 0; round < test_scaled(60); round++) {
        ring_size = 2 + round % 5;
        claimed = 0;
        for (size_t k = 0; k < ring_size; k++)
            thunks[k] = (weft_thunk){.fn = force_next_once_all_are_claimed, .word = k};
        sum_of_threads(ring_size, expect_cycle);
    }
}

/* Each thunk needs two earlier ones, so threads wait for each other in every order, but never in a cycle. */
static int sum_of_earlier(weft_word k, weft_word *value)
{
    weft_word a = 1, b = 0;
    int error = weft_yield();
    if (!error && k && !(error = weft_force(&thunks[k / 2], &a, WEFT_NEVER)))
        error = weft_force(&thunks[k * 7 / 8], &b, WEFT_NEVER);
    *value = a + b;
    return error ? error : evaluations[k]++ == 0 && k % 5 == 0 ? WEFT_EBUSY : 0;
}

static weft_word force_at_random(weft_word index)
{
    uint64_t seed = index;
    for (size_t i = 0; i < test_scaled(1000); i++) {
        int status = weft_force(&thunks[next_random(&seed) % MANY], NULL, random_deadline(&seed));
        REQUIRE(status == 0 || status == WEFT_ETIMEDOUT || status == WEFT_EBUSY);
    }
    return 0;
}

WEFT_TEST(failures_and_deadlines_never_make_a_false_cycle_or_a_wrong_value)
{
    static weft_word expected[MANY];
    for (size_t k = 0; k < MANY; k++) {
        thunks[k] = (weft_thunk){.fn = sum_of_earlier, .word = k};
        expected[k] = k ? expected[k / 2] + expected[k * 7 / 8] : 1;
    }
    sum_of_threads(16, force_at_random);
    for (size_t k = 0; k < MANY; k++) {
        weft_word value = forcer((weft_word)&thunks[k]);
        REQUIRE_EQ(value == (weft_word)WEFT_EBUSY ? force(&thunks[k]) : value, expected[k]);
    }
}

static weft_step_next evaluate_in_steps(weft_step *step)
{
    if (step->chosen == 0 && step->value) {
        REQUIRE_OK(weft_thunk_update(&thunks[0], step->value));
        return weft_step_done(step, 0);
    }
    REQUIRE_OK(weft_thunk_claim(&thunks[0]));
    return weft_step_wait(step, weft_on_take((weft_mvar *)step->state, NULL), WEFT_NEVER);
}

WEFT_TEST(a_stackless_thread_can_own_a_thunk_across_steps)
{
    weft_mvar source = {0};
    weft_tid owner = blocked(spawn_steps(evaluate_in_steps, &source), WEFT_WHY_MVAR);
    REQUIRE_EQ(weft_thunk_claim(&thunks[0]), WEFT_EBUSY);
    REQUIRE_EQ(weft_thunk_update(&thunks[0], 1), WEFT_EINVAL);
    REQUIRE_EQ(weft_thunk_abandon(&thunks[0]), WEFT_EINVAL);
    put(&source, 42);
    REQUIRE_EQ(force(&thunks[0]), 42);
    REQUIRE_EQ(weft_thunk_claim(&thunks[0]), WEFT_EBUSY);
    join(owner);
}

WEFT_TEST(the_clause_says_when_a_thunk_is_free_to_claim)
{
    weft_clause value = weft_on_value(&thunks[0], NULL);
    REQUIRE_EQ(weft_wait(value, WEFT_NEVER), WEFT_EUNEVALUATED);
    REQUIRE_OK(weft_thunk_claim(&thunks[0]));
    REQUIRE_EQ(weft_wait(value, WEFT_NOW), WEFT_EDEADLOCK);
    weft_tid waiter = blocked(spawn(clause_waiter, &value), WEFT_WHY_THUNK);
    REQUIRE_OK(weft_thunk_abandon(&thunks[0]));
    REQUIRE_EQ(join(waiter), WEFT_EUNEVALUATED);
}

WEFT_TEST(a_collector_finds_a_thunks_argument_and_its_waiters)
{
    thunks[0] = (weft_thunk){.fn = square, .word = 4};
    REQUIRE_OK(weft_thunk_claim(&thunks[0]));
    weft_tid waiter = blocked(spawn(forcer, &thunks[0]), WEFT_WHY_THUNK);
    REQUIRE_OK(weft_world_stop(test_runtime, WEFT_NEVER, NULL));
    weft_visit_thunk(&thunks[0], &mover);
    REQUIRE_OK(weft_world_resume(test_runtime));
    REQUIRE_EQ(waiter_seen, waiter);
    REQUIRE_OK(weft_thunk_abandon(&thunks[0]));
    REQUIRE_EQ(join(waiter), (4 + MOVE) * (4 + MOVE));
}
