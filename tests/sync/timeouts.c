#include "support.h"

#define SOON weft_after(200 * WEFT_US)

static void require_no_throw_follows(void)
{
    REQUIRE(!weft_catch(NULL));
    REQUIRE_OK(weft_sleep(300 * WEFT_US));
}

static weft_word spin(weft_word unused)
{
    while (weft_poll() == 0)
        continue;
    return unused;
}

WEFT_TEST(a_computation_that_is_in_time_gives_its_result)
{
    const weft_deadline deadlines[] = {WEFT_NOW, FAR_OFF, WEFT_NEVER};
    for (size_t i = 0; i < COUNT_OF(deadlines); i++) {
        weft_word result = 0;
        REQUIRE_OK(weft_timeout(identity, 42, &result, deadlines[i]));
        REQUIRE_EQ(result, 42);
        require_no_throw_follows();
    }
}

WEFT_TEST(a_timeout_cuts_short_a_wait_or_a_loop_and_never_early)
{
    weft_mvar never = {0};
    const weft_fn computations[] = {taker, spin};
    for (size_t i = 0; i < COUNT_OF(computations); i++) {
        weft_deadline deadline = SOON;
        weft_word result = 9;
        REQUIRE_EQ(weft_timeout(computations[i], (weft_word)&never, &result, deadline), WEFT_ETIMEDOUT);
        REQUIRE(weft_now() >= deadline.at && result == 9);
        require_no_throw_follows();
    }
}

static int inner_status;

static weft_word nest(weft_word deadline)
{
    inner_status = weft_timeout(long_sleeper, 0, NULL, *(weft_deadline *)deadline);
    return weft_yield();
}

WEFT_TEST(nested_timeouts_each_catch_only_their_own)
{
    weft_deadline inner = SOON;
    REQUIRE_OK(weft_timeout(nest, (weft_word)&inner, NULL, FAR_OFF));
    REQUIRE_EQ(inner_status, WEFT_ETIMEDOUT);
    inner = FAR_OFF;
    REQUIRE_EQ(weft_timeout(nest, (weft_word)&inner, NULL, SOON), WEFT_ETIMEDOUT);
    REQUIRE_EQ(inner_status, WEFT_ETHROWN);
    require_no_throw_follows();
}

static weft_word nest_and_stay(weft_word deadline)
{
    nest(deadline);
    return long_sleeper(0);
}

WEFT_TEST(an_outer_timeout_is_not_lost_when_both_expire_together)
{
    for (size_t i = 0; i < test_scaled(200); i++) {
        weft_deadline both = weft_after((weft_ns)i * 100);
        REQUIRE_EQ(weft_timeout(nest_and_stay, (weft_word)&both, NULL, both), WEFT_ETIMEDOUT);
    }
    require_no_throw_follows();
}

static void outstay_the_deadline(void)
{
    weft_masking masking = weft_mask(WEFT_UNINTERRUPTIBLE);
    REQUIRE_OK(weft_sleep(WEFT_MS));
    weft_mask(masking);
}

static weft_word be_thrown_at_first(weft_word exception)
{
    weft_mask(WEFT_MASKED); /* or the timeout could come first */
    REQUIRE_EQ(weft_throw_to(weft_self(), exception), WEFT_ETHROWN);
    outstay_the_deadline();
    weft_mask(WEFT_UNMASKED);
    return 0;
}

static weft_word be_thrown_at_second(weft_word exception)
{
    REQUIRE_EQ(long_sleeper(0), WEFT_ETHROWN);
    return weft_cancel(weft_self(), exception);
}

WEFT_TEST(a_timeout_never_swallows_another_throw)
{
    REQUIRE_EQ(weft_timeout(be_thrown_at_first, 7, NULL, SOON), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 7);
    require_no_throw_follows();
    REQUIRE_EQ(weft_timeout(be_thrown_at_second, 8, NULL, SOON), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 8);
    require_no_throw_follows();
}

static weft_word finish_late(weft_word result)
{
    outstay_the_deadline();
    return result;
}

WEFT_TEST(work_that_the_timeout_never_interrupted_stands)
{
    weft_word result = 0;
    REQUIRE_OK(weft_timeout(finish_late, 42, &result, SOON));
    REQUIRE_EQ(result, 42);
    require_no_throw_follows();
}

static weft_mvar box;

static weft_word take_or_put_in_order(weft_word index)
{
    uint64_t seed = index;
    for (weft_word next = 1, value; next <= test_scaled(1000);) {
        if (index) {
            put(&box, next++);
            continue;
        }
        int status = weft_timeout(taker, (weft_word)&box, &value, random_deadline(&seed));
        REQUIRE(status == WEFT_ETIMEDOUT || (status == 0 && value == next++));
    }
    return 0;
}

WEFT_TEST(a_timeout_that_races_a_take_loses_no_value)
{
    sum_of_threads(2, take_or_put_in_order);
}

static weft_step_next try_timeout(weft_step *step)
{
    return weft_step_done(step, weft_timeout(identity, 0, NULL, FAR_OFF));
}

WEFT_TEST(a_timeout_needs_a_stack)
{
    REQUIRE_EQ(join(spawn_steps(try_timeout, NULL)), WEFT_ECONTEXT);
}

static weft_word stop_the_world(weft_word unused)
{
    (void)unused;
    return weft_world_stop(test_runtime, WEFT_NEVER, NULL);
}

WEFT_TEST(a_function_that_leaves_the_world_stopped_leaves_no_helper_behind)
{
    REQUIRE_OK(weft_timeout(stop_the_world, 0, NULL, FAR_OFF));
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NEVER),
               WEFT_EDEADLOCK); /* a helper's timer would prevent that */
}

static weft_word sleep_under_timeout(weft_word result)
{
    return weft_timeout(long_sleeper, 0, (weft_word *)result, FAR_OFF);
}

static weft_word leave_under_timeout(weft_word result)
{
    return blocked(spawn(sleep_under_timeout, (void *)result), WEFT_WHY_DELAY);
}

HOST_TEST(a_shutdown_ends_a_timeout_and_its_helper)
{
    weft_word result = 0;
    run_once((weft_config){.caps = 2}, leave_under_timeout, &result);
    REQUIRE_EQ(result, WEFT_ESHUTDOWN);
}
