/* A thread spins for a mutex only while that can pay, and then not for long. */
#include <weft/mutex.h>

#include "balance/roster.h"
#include "guarantees.h"

static weft_mutex mutex;
static weft_ns work_done, asked_at;

/* It holds the mutex for the last quarter of each unit of work. */
static weft_word keep_locking(weft_word grain)
{
    while (!is_over()) {
        weft_sim_spend(3 * (weft_ns)grain / 4);
        REQUIRE_OK(weft_mutex_lock(&mutex, WEFT_NEVER));
        weft_sim_spend((weft_ns)grain / 4);
        work_done += (weft_ns)grain;
        REQUIRE_OK(weft_mutex_unlock(&mutex));
    }
    return 0;
}

static double speed_up_round_one_mutex(void)
{
    weft_ns began = weft_now();
    work_done = 0;
    end_after(10 * TICK);
    for (unsigned i = 0; i < trial.size; i++)
        enlist(keep_locking, trial.grain);
    await_crew();
    return (double)work_done / (double)(weft_now() - began);
}

HOST_TEST(threads_that_share_a_mutex_briefly_keep_two_capabilities_busy)
{
    AT_LEAST(1.7, speed_up_round_one_mutex, 2, .size = 2, .grain = WEFT_US);
    AT_LEAST(1.7, speed_up_round_one_mutex, 2, .size = 16, .grain = WEFT_US);
}

/* The two calls take as long as the work here, so one capability alone gives 0.5. */
HOST_TEST(threads_that_do_little_but_lock_one_mutex_lose_little_to_a_second_capability)
{
    AT_MOST(0.52, speed_up_round_one_mutex, 1, .size = 16, .grain = 20);
    AT_LEAST(0.47, speed_up_round_one_mutex, 2, .size = 16, .grain = 20);
}

static double busy_samples, samples;

static weft_word keep_holding(weft_word grain)
{
    while (!is_over()) {
        REQUIRE_OK(weft_mutex_lock(&mutex, WEFT_NEVER));
        weft_sim_spend((weft_ns)grain);
        busy_samples += roster_count(current_cap()->rt, BUSY);
        samples++;
        REQUIRE_OK(weft_mutex_unlock(&mutex));
        weft_sim_spend((weft_ns)grain / 8);
    }
    return 0;
}

static double capabilities_kept_busy(void)
{
    busy_samples = samples = 0;
    end_after(20 * TICK);
    for (unsigned i = 0; i < trial.size; i++)
        enlist(keep_holding, trial.grain);
    await_crew();
    return busy_samples / samples;
}

HOST_TEST(spinning_for_a_mutex_does_not_count_as_a_gain)
{
    FOR_EACH (weft_ns, grain, 400, 700)
        AT_MOST(1.3, capabilities_kept_busy, 2, .size = 16, .grain = grain);
}

enum { OWNER_RUNS, OWNER_SLEEPS };

static weft_word hold_for_long(weft_word shape)
{
    REQUIRE_OK(weft_mutex_lock(&mutex, WEFT_NEVER));
    REQUIRE_OK(shape == OWNER_RUNS ? weft_sim_work(TICK) : weft_sleep(TICK));
    return weft_mutex_unlock(&mutex);
}

static weft_word note_delay(weft_word delay)
{
    *(weft_ns *)delay = weft_now() - asked_at;
    return 0;
}

/* How long a thread that is queued behind the one that wants the mutex has to wait. */
static double delay_behind_a_locker(void)
{
    weft_ns delay = NEVER;
    REQUIRE_OK(weft_pin(0));
    enlist_on(1, hold_for_long, trial.shape);
    enlist_on(2, keep_polling, WEFT_US); /* so that the locker's capability is not solo */
    REQUIRE_OK(weft_sim_work(TICK / 4));
    enlist_on(0, note_delay, (weft_word)&delay);
    weft_sim_spend(1); /* and with that, what it owes for having been interrupted by fences */
    asked_at = weft_now();
    REQUIRE_OK(weft_mutex_lock(&mutex, WEFT_NEVER));
    REQUIRE_OK(weft_mutex_unlock(&mutex));
    return (double)delay;
}

HOST_TEST(a_thread_spins_for_two_microseconds_if_the_owner_runs)
{
    hold("delay_behind_a_locker", delay_behind_a_locker, (struct trial){.caps = 3, .shape = OWNER_RUNS},
         2 * WEFT_US, 2.5 * WEFT_US);
}

HOST_TEST(a_thread_does_not_spin_if_the_owner_is_waiting)
{
    AT_MOST(0.5 * WEFT_US, delay_behind_a_locker, 3, .shape = OWNER_SLEEPS);
}
