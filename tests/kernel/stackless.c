/* Stackless threads wait, and are thrown at, as stackful ones are. */
#include "kernel/support.h"

static weft_mvar box, other;

static weft_tid spawn_steps(weft_step_fn fn, weft_word state)
{
    weft_tid t;
    REQUIRE_OK(weft_spawn_stackless(fn, state, NULL, &t));
    return t;
}

static weft_step_next count_to_ten(weft_step *step)
{
    REQUIRE(step->status == 0 && step->value == 0 && step->chosen == (step->state ? -1 : 0));
    if (++step->state == 10)
        return weft_step_done(step, 77);
    return weft_step_yield(step);
}

WEFT_TEST(a_step_keeps_its_state_and_ends_with_a_result)
{
    REQUIRE_EQ(join(spawn_steps(count_to_ten, 0)), 77);
}

/* A thread that makes one request, and keeps what its second step is told. */
static weft_step_fn request;
static weft_step outcome;

static weft_step_next ask_once(weft_step *step)
{
    if (!step->state++)
        return request(step);
    outcome = *step;
    return weft_step_done(step, 0);
}

static weft_tid ask(weft_step_fn what)
{
    request = what;
    return spawn_steps(ask_once, 0);
}

static void require_outcome(int status, int chosen)
{
    REQUIRE_EQ(outcome.status, status);
    REQUIRE_EQ(outcome.chosen, chosen);
}

static weft_step_next take_box(weft_step *step)
{
    return weft_step_wait(step, weft_on_take(&box, NULL), WEFT_NEVER);
}

WEFT_TEST(a_stackless_taker_queues_among_stackful_ones)
{
    weft_tid first = blocked_taker(&box), second = blocked(ask(take_box), WEFT_WHY_MVAR);
    weft_tid third = blocked_taker(&box);
    for (int value = 1; value <= 3; value++)
        put(&box, value);
    join(second);
    require_outcome(0, 0);
    REQUIRE(join(first) == 1 && outcome.value == 2 && join(third) == 3);
}

static weft_step_next take_either(weft_step *step)
{
    weft_clause clauses[] = {weft_on_take(&box, NULL), weft_on_take(&other, NULL)};
    return weft_step_select(step, clauses, 2, FAR_OFF);
}

WEFT_TEST(a_stackless_select_shows_its_reasons_and_takes_one_value)
{
    weft_tid t = blocked(ask(take_either), WEFT_WHY_MVAR | WEFT_WHY_DELAY);
    put(&other, 5);
    put(&box, 6);
    join(t);
    require_outcome(0, 1);
    REQUIRE_EQ(outcome.value, 5);
    REQUIRE_EQ(take(&box), 6);
}

static weft_step_next take_briefly(weft_step *step)
{
    return weft_step_wait(step, weft_on_take(&box, NULL), weft_after(100 * WEFT_US));
}

static weft_step_next sleep_briefly(weft_step *step)
{
    return weft_step_sleep(step, 100 * WEFT_US);
}

WEFT_TEST(a_stackless_thread_times_out_and_sleeps)
{
    weft_ns start = weft_now();
    join(ask(take_briefly));
    require_outcome(WEFT_ETIMEDOUT, -1);
    join(ask(sleep_briefly));
    REQUIRE_OK(outcome.status);
    REQUIRE(weft_now() - start >= 200 * WEFT_US);
}

WEFT_TEST(a_stackless_thread_is_killed_blocked_or_new)
{
    weft_tid t = blocked(ask(take_box), WEFT_WHY_MVAR);
    REQUIRE_OK(weft_throw_to(t, 7));
    REQUIRE_EQ(join_killed(t), 7);
    require_outcome(WEFT_ETHROWN, -1);
    outcome.status = 0;
    t = ask(take_either);
    REQUIRE_OK(weft_cancel(t, 8));
    REQUIRE_EQ(join_killed(t), 8);
    require_outcome(WEFT_ETHROWN, -1);
}

WEFT_TEST(a_stackless_thread_is_told_of_a_deadlock)
{
    weft_tid t = ask(take_box);
    REQUIRE_EQ(joiner(t), WEFT_EDEADLOCK);
    join(t);
    require_outcome(WEFT_EDEADLOCK, -1);
}

static weft_step_next try_to_block(weft_step *step)
{
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NEVER), WEFT_ECONTEXT);
    REQUIRE_EQ(weft_mvar_take(&box, NULL, FAR_OFF), WEFT_ECONTEXT);
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_mvar_take(&box, NULL, (weft_deadline){weft_now()}), WEFT_ETIMEDOUT);
    REQUIRE_EQ(long_sleeper(0), WEFT_ECONTEXT);
    REQUIRE_EQ(weft_foreign_call(identity, 0, NULL), WEFT_ECONTEXT);
    put(&box, 5);
    return weft_step_done(step, spawn(taker, &box));
}

WEFT_TEST(inside_a_step_only_calls_that_would_block_are_refused)
{
    REQUIRE_EQ(join(join(spawn_steps(try_to_block, 0))), 5);
}

static weft_step_next wait_for_no_clause(weft_step *step)
{
    return weft_step_wait(step, (weft_clause){0}, WEFT_NEVER);
}

static weft_step_next select_too_many(weft_step *step)
{
    return weft_step_select(step, NULL, SIZE_MAX, WEFT_NEVER);
}

static weft_step_next ask_nonsense(weft_step *step)
{
    (void)step;
    return (weft_step_next)99;
}

WEFT_TEST(a_bad_request_is_answered_in_the_next_step)
{
    join(ask(wait_for_no_clause));
    require_outcome(WEFT_EINVAL, -1);
    join(ask(select_too_many));
    require_outcome(WEFT_ELIMIT, -1);
    join(ask(ask_nonsense));
    require_outcome(WEFT_EINVAL, -1);
}

static weft_step_next poll_until_told(weft_step *step)
{
    int status;
    while (!(status = weft_poll()))
        continue;
    return weft_step_done(step, status);
}

WEFT_TEST(a_long_step_is_asked_to_yield)
{
    REQUIRE_EQ(join(spawn_steps(poll_until_told, 0)), WEFT_EYIELD);
}

/* Its state is whether it has just taken. */
static weft_step_next relay(weft_step *step)
{
    if (step->status)
        return weft_step_done(step, step->status);
    step->state = !step->state;
    return step->state ? take_box(step)
                       : weft_step_wait(step, weft_on_put(&other, step->value + 1), WEFT_NEVER);
}

WEFT_TEST(values_pass_between_stackless_and_stackful_threads)
{
    REQUIRE_OK(
        weft_spawn_stackless(relay, 0, &(weft_spawn_opts){.pinned = true, .cap = test_caps - 1}, NULL));
    for (size_t i = 0; i < test_scaled(500); i++) {
        put(&box, i);
        REQUIRE_EQ(take(&other), i + 1);
    }
}
