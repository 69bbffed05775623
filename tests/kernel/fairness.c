/* No runnable thread starves, whatever the others do. A failure here is a test that never ends. */
#include <weft/policy.h>

#include "kernel/support.h"

static atomic_bool stop;
static weft_mvar ping, pong, gate;

static weft_word echo(weft_word unused)
{
    (void)unused;
    for (weft_word goes_on; (goes_on = take(&ping));)
        put(&pong, goes_on);
    return 0;
}

static weft_word ping_pong(weft_word unused)
{
    (void)unused;
    weft_tid partner = spawn_on(0, echo, NULL);
    while (!stop) {
        put(&ping, true);
        take(&pong);
    }
    put(&ping, false);
    return join(partner);
}

static weft_word always_ready(weft_word unused)
{
    (void)unused;
    for (put(&ping, 1); !stop;)
        reader((weft_word)&ping);
    return 0;
}

static weft_word always_timing_out(weft_word unused)
{
    (void)unused;
    while (!stop)
        REQUIRE_EQ(weft_select(NULL, 0, WEFT_NOW), WEFT_ETIMEDOUT);
    return 0;
}

static weft_word poller(weft_word unused)
{
    (void)unused;
    while (!stop)
        REQUIRE_OK(weft_poll());
    return 0;
}

static weft_word forker(weft_word unused)
{
    (void)unused;
    while (!stop)
        join(spawn_on(0, identity, NULL));
    return 0;
}

/* No thread of the chain ever passes a safepoint. */
static weft_word chain(weft_word unused)
{
    (void)unused;
    if (!stop)
        REQUIRE_OK(weft_spawn(chain, 0, &(weft_spawn_opts){.pinned = true}, NULL));
    return 0;
}

static weft_step_next ready_steps(weft_step *step)
{
    return stop ? weft_step_done(step, 0) : weft_step_wait(step, weft_on_read(&ping, NULL), WEFT_NEVER);
}

static weft_word stackless_always_ready(weft_word unused)
{
    (void)unused;
    weft_tid t;
    put(&ping, 1);
    REQUIRE_OK(weft_spawn_stackless(ready_steps, 0, &(weft_spawn_opts){.pinned = true}, &t));
    return join(t);
}

/* On the greedy thread's capability, the others start, yield, are woken, sleep, and come from elsewhere. */
static void get_by_beside(weft_fn greedy)
{
    REQUIRE_OK(weft_pin(0));
    weft_tid older = spawn_on(0, identity, NULL), t = spawn_on(0, greedy, NULL),
             newer = spawn_on(0, taker, &gate);
    join(older);
    blocked(newer, WEFT_WHY_MVAR);
    put(&gate, 1);
    join(newer);
    REQUIRE_OK(weft_sleep(100 * WEFT_US));
    REQUIRE_OK(weft_pin(test_caps - 1));
    REQUIRE_OK(weft_pin(0));
    stop = true;
    join(t);
}

WEFT_TEST_CAPS(a_ping_pong_pair_starves_nobody, 2)
{
    get_by_beside(ping_pong);
}

WEFT_TEST_CAPS(a_loop_of_calls_that_are_always_ready_starves_nobody, 2)
{
    get_by_beside(always_ready);
}

WEFT_TEST_CAPS(a_loop_of_calls_that_always_time_out_starves_nobody, 1)
{
    get_by_beside(always_timing_out);
}

WEFT_TEST_CAPS(a_loop_that_polls_starves_nobody, 1)
{
    get_by_beside(poller);
}

WEFT_TEST_CAPS(a_loop_of_forks_and_joins_starves_nobody, 2)
{
    get_by_beside(forker);
}

WEFT_TEST_CAPS(an_endless_chain_of_spawns_starves_nobody, 2)
{
    get_by_beside(chain);
}

WEFT_TEST_CAPS(a_stackless_loop_that_is_always_ready_starves_nobody, 2)
{
    get_by_beside(stackless_always_ready);
}

static atomic_bool ran, hog_has_begun;

static weft_word take_then_run(weft_word unused)
{
    (void)unused;
    take(&gate);
    return flag_setter((weft_word)&ran);
}

static weft_word sleep_then_run(weft_word unused)
{
    (void)unused;
    REQUIRE_OK(weft_unpin());
    while (!hog_has_begun)
        REQUIRE_OK(weft_sleep(2 * WEFT_MS));
    return flag_setter((weft_word)&ran);
}

static void hog_until_it_ran(weft_tid t)
{
    hog_has_begun = true;
    hog_until(&ran);
    join(t);
    ran = hog_has_begun = false;
}

/* The caller passes no safepoint while a new, a woken and a sleeping thread wait on its capability. */
static void leave_work_behind_a_hog(void)
{
    REQUIRE_OK(weft_pin(0));
    hog_until_it_ran(spawn(flag_setter, &ran));
    weft_tid woken = blocked(spawn(take_then_run, NULL), WEFT_WHY_MVAR);
    put(&gate, 1);
    hog_until_it_ran(woken);
    hog_until_it_ran(blocked(spawn_on(0, sleep_then_run, NULL), WEFT_WHY_DELAY));
}

WEFT_TEST_CAPS(an_idle_capability_serves_the_queue_and_timers_of_a_hog, 2)
{
    leave_work_behind_a_hog();
}

WEFT_TEST_CAPS(a_busy_capability_serves_the_queue_and_timers_of_a_hog, 2)
{
    weft_tid busy = spawn_on(1, yielder, &stop);
    leave_work_behind_a_hog();
    stop = true;
    join(busy);
}

WEFT_TEST_CAPS(pinned_threads_behind_a_hog_hide_nothing_from_thieves, 2)
{
    REQUIRE_OK(weft_pin(0));
    for (int i = 0; i < 5000; i++)
        spawn_on(0, identity, NULL);
    hog_until_it_ran(spawn(flag_setter, &ran));
}

static atomic_uint arrived;

static weft_word meet_without_safepoints(weft_word unused)
{
    (void)unused;
    if (++arrived == test_caps)
        stop = true;
    hog_until(&stop);
    return weft_current_cap();
}

WEFT_TEST(long_threads_spawned_by_one_thread_run_on_every_capability)
{
    REQUIRE_OK(weft_sleep(3 * WEFT_MS)); /* so that the others are asleep */
    weft_tid *threads = calloc(test_caps, sizeof *threads);
    for (unsigned i = 0; i < test_caps; i++)
        threads[i] = spawn(meet_without_safepoints, NULL);
    weft_word sum = 0;
    for (unsigned i = 0; i < test_caps; i++)
        sum += join(threads[i]);
    REQUIRE_EQ(sum, test_caps * (test_caps - 1) / 2);
    free(threads);
}

static size_t children_started;

static weft_word count_start(weft_word unused)
{
    (void)unused;
    return children_started++;
}

/* Returns the most children that were ever waiting to start. A round is slow, so that ticks come into it. */
static weft_word spawn_at_each_hand_off(weft_word rounds)
{
    weft_tid partner = spawn(echo, NULL);
    size_t backlog = 0;
    for (size_t spawned = 1; spawned <= rounds; spawned++) {
        REQUIRE_OK(weft_spawn(count_start, 0, NULL, NULL));
        for (weft_ns end = weft_now() + 50 * WEFT_US; weft_now() < end;)
            continue;
        put(&ping, true);
        take(&pong);
        if (spawned - children_started > backlog)
            backlog = spawned - children_started;
    }
    put(&ping, false);
    join(partner);
    return backlog;
}

HOST_TEST(a_ping_pong_pair_that_keeps_spawning_builds_up_no_backlog)
{
    weft_config config = {.caps = 1, .policy = weft_policy_named("default")};
    REQUIRE(run_once(config, spawn_at_each_hand_off, (void *)2000) < 500);
}
