/* Deadlines and sleeps. */
#include <sys/time.h>

#include "kernel/support.h"

static weft_mvar box;

HOST_TEST(weft_after_saturates)
{
    REQUIRE_EQ(weft_after(INT64_MAX).at, WEFT_NEVER.at);
    REQUIRE_EQ(weft_after(INT64_MAX - 1).at, WEFT_NEVER.at);
    REQUIRE_EQ(weft_after(INT64_MIN).at, WEFT_NOW.at);
    weft_ns before = weft_now(), at = weft_after(WEFT_SECOND).at;
    REQUIRE(before + WEFT_SECOND <= at && at <= weft_now() + WEFT_SECOND);
}

WEFT_TEST(an_operation_that_can_complete_does_whatever_the_deadline)
{
    const weft_deadline past[] = {WEFT_NOW, {1}, {-1}, {INT64_MIN}, {weft_now()}};
    for (size_t i = 0; i < COUNT_OF(past); i++) {
        REQUIRE_EQ(weft_mvar_take(&box, NULL, past[i]), WEFT_ETIMEDOUT);
        REQUIRE_EQ(weft_select(NULL, 0, past[i]), WEFT_ETIMEDOUT);
        REQUIRE_OK(weft_mvar_put(&box, 1, past[i]));
        REQUIRE_OK(weft_mvar_read(&box, NULL, past[i]));
        REQUIRE_OK(weft_select((weft_clause[]){weft_on_take(&box, NULL)}, 1, past[i]));
        REQUIRE_OK(weft_join(ended(spawn(identity, NULL)), NULL, past[i]));
    }
}

WEFT_TEST(a_wait_that_times_out_has_no_effect)
{
    weft_word value = 99;
    REQUIRE_EQ(weft_mvar_take(&box, &value, weft_after(50 * WEFT_US)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(value, 99);
    put(&box, 1);
    REQUIRE_EQ(weft_mvar_put(&box, 2, weft_after(50 * WEFT_US)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(take(&box), 1);
    REQUIRE(is_empty(&box));
}

static weft_word wait_at_random(weft_word seed)
{
    for (int i = 0; i < 4; i++) {
        weft_ns duration = next_random(&seed) % (WEFT_MS >> next_random(&seed) % 16);
        weft_deadline deadline = weft_after(duration);
        if (i % 2)
            REQUIRE_OK(weft_sleep(duration));
        else
            REQUIRE_EQ(weft_mvar_take(&box, NULL, deadline), WEFT_ETIMEDOUT);
        REQUIRE(weft_now() >= deadline.at);
    }
    return 0;
}

WEFT_TEST(no_sleep_or_deadline_ends_early)
{
    weft_tid threads[100];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = spawn(wait_at_random, (void *)i);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
}

WEFT_TEST(a_sleep_that_is_not_positive_returns)
{
    REQUIRE_OK(weft_sleep(0));
    REQUIRE_OK(weft_sleep(INT64_MIN));
}

static weft_word take_by(weft_word deadline)
{
    return weft_mvar_take(&box, NULL, (weft_deadline){(weft_ns)deadline});
}

WEFT_TEST(the_last_finite_deadline_is_an_ordinary_one)
{
    weft_tid t = blocked(spawn(take_by, (void *)(INT64_MAX - 1)), WEFT_WHY_MVAR | WEFT_WHY_DELAY);
    REQUIRE_OK(weft_sleep(100 * WEFT_US));
    put(&box, 1);
    REQUIRE_OK(join(t));
}

WEFT_TEST(a_deadline_that_was_met_does_not_end_a_later_wait)
{
    for (int i = 0; i < 5; i++) {
        weft_tid t = spawn(identity, NULL);
        if (weft_join(t, NULL, weft_after(300 * WEFT_US)))
            join(t);
        weft_deadline later = weft_after(600 * WEFT_US);
        REQUIRE_EQ(weft_mvar_take(&box, NULL, later), WEFT_ETIMEDOUT);
        REQUIRE(weft_now() >= later.at);
    }
}

WEFT_TEST(a_short_sleep_is_not_held_up_by_a_long_one)
{
    weft_tid t = blocked(spawn_on(0, long_sleeper, NULL), WEFT_WHY_DELAY);
    for (unsigned cap = 0; cap < test_caps; cap++) {
        REQUIRE_OK(weft_pin(cap));
        REQUIRE_OK(weft_sleep(100 * WEFT_US));
    }
    REQUIRE_EQ(why_blocked(t), WEFT_WHY_DELAY);
}

/* Load can make any one sleep late, but not every one. */
WEFT_TEST(a_sleep_is_not_rounded_up_to_a_millisecond)
{
    for (int tries = 0;; tries++) {
        REQUIRE(tries < 2000);
        weft_ns start = weft_now();
        REQUIRE_OK(weft_sleep(150 * WEFT_US));
        if (weft_now() - start < 800 * WEFT_US)
            return;
    }
}

static atomic_int signals;

static void count_signal(int signal)
{
    (void)signal;
    signals++;
}

WEFT_TEST(a_stream_of_signals_neither_shortens_nor_starves_a_sleep)
{
    struct itimerval often = {.it_interval.tv_usec = 200, .it_value.tv_usec = 200};
    REQUIRE_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL));
    REQUIRE_OK(setitimer(ITIMER_REAL, &often, NULL));
    while (signals < 10) {
        weft_deadline end = weft_after(3 * WEFT_MS);
        REQUIRE_OK(weft_sleep(3 * WEFT_MS));
        REQUIRE(weft_now() >= end.at);
    }
    REQUIRE_OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
}

static weft_word fill(weft_word mvar)
{
    return weft_mvar_put((weft_mvar *)mvar, 1, WEFT_NEVER);
}

static weft_word take_too_late(weft_word mvar)
{
    weft_deadline past = weft_after(1);
    while (weft_now() < past.at)
        continue;
    weft_tid filler = spawn(fill, (weft_mvar *)mvar);
    int status = weft_mvar_take((weft_mvar *)mvar, NULL, past);
    REQUIRE_OK(join(filler));
    return status;
}

HOST_TEST(a_deadline_that_has_passed_lets_nobody_else_run_first)
{
    weft_config unpreempted = {.caps = 1, .time_slice = 3600 * WEFT_SECOND};
    REQUIRE_EQ(run_once(unpreempted, take_too_late, &(weft_mvar){0}), WEFT_ETIMEDOUT);
}
