/* Short threads gain from more capabilities where they can, and lose little where they cannot. */
#include <weft/barrier.h>

#include "balance/balance.h"
#include "guarantees.h"

enum { ROUNDS = 200 };

static weft_word spend_a_grain(weft_word unused)
{
    return weft_sim_spend(trial.grain) + unused;
}

static weft_word spawn_labelled(weft_word cap)
{
    weft_ns began = 0;
    for (unsigned round = 0; round < 2 * ROUNDS; round++) {
        began = round == ROUNDS ? weft_now() : began;
        char label[] = {(char)('a' + round % STOCKED_LABELS), 0};
        join(spawn_with((weft_spawn_opts){.label = label, .pinned = true, .cap = cap}, spend_a_grain, NULL));
    }
    return weft_now() - began;
}

/* The share of the slowest capability's time that goes into its threads' work, once all have begun. */
static double efficiency_of(weft_fn parent)
{
    static weft_tid parents[WEFT_MAX_CAPS];
    for (unsigned cap = 0; cap < trial.caps; cap++)
        parents[cap] = spawn_on(cap, parent, (void *)(weft_word)cap);
    weft_ns longest = 0;
    for (unsigned cap = 0; cap < trial.caps; cap++) {
        weft_ns time = (weft_ns)join(parents[cap]);
        longest = MAX(longest, time);
    }
    return (double)(ROUNDS * trial.grain) / (double)longest;
}

static double efficiency_of_labelled_spawns(void)
{
    return efficiency_of(spawn_labelled);
}

HOST_TEST(capabilities_spawn_with_the_same_labels_and_do_not_slow_each_other)
{
    FOR_EACH (unsigned, caps, 2, 64, 256)
        AT_LEAST(0.85, efficiency_of_labelled_spawns, caps, .grain = WEFT_US);
}

static weft_word spawn_with_large_stacks(weft_word cap)
{
    weft_spawn_opts opts = {.stack_size = 8 << 20, .pinned = true, .cap = cap};
    weft_tid threads[8];
    weft_ns began = 0;
    for (unsigned round = 0; round < 2 * ROUNDS; round++) {
        began = round == ROUNDS ? weft_now() : began;
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            threads[i] = spawn_with(opts, spend_a_grain, NULL);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            join(threads[i]);
    }
    return (weft_now() - began) / COUNT_OF(threads);
}

static double efficiency_with_large_stacks(void)
{
    return efficiency_of(spawn_with_large_stacks);
}

HOST_TEST(capabilities_spawn_with_stacks_of_8_mib_and_do_not_slow_each_other)
{
    AT_LEAST(0.8, efficiency_with_large_stacks, 8, .grain = 200);
}

enum { PHASES = 4000, TASKS = 6, PHASES_PER_HICCUP = 100 };

static void run_phase(void)
{
    weft_tid tasks[TASKS];
    for (unsigned i = 0; i < TASKS; i++)
        tasks[i] = spawn(spend_a_grain, NULL);
    for (unsigned i = 0; i < TASKS; i++)
        join(tasks[i]);
}

/* Phases of a few short threads. Now and then the parent is held up for `other_grain`, while a thief searches. */
static double speed_up_of_phases(void)
{
    weft_ns began = weft_now();
    for (unsigned phase = 0; phase < PHASES; phase++) {
        if (phase % PHASES_PER_HICCUP == 0)
            weft_sim_spend(trial.other_grain);
        run_phase();
    }
    weft_ns hiccups = trial.other_grain * PHASES / PHASES_PER_HICCUP;
    return (double)(trial.grain * PHASES * TASKS) / (double)(weft_now() - began - hiccups);
}

HOST_TEST(one_long_search_does_not_end_sharing_that_pays)
{
    FOR_EACH (weft_ns, hiccup, 0, 45 * WEFT_US)
        AT_LEAST(1.3, speed_up_of_phases, 2, .grain = 2 * WEFT_US, .other_grain = hiccup);
}

/* One capability gives 0.72 and 0.84. The second is near the worst case, where the model's cost of a migration, which the
 * kernel cannot see, hides the loss. */
HOST_TEST(phases_too_short_to_share_lose_under_half)
{
    FOR_EACH (unsigned, caps, 2, 8, 32) {
        AT_LEAST(0.55, speed_up_of_phases, caps, .grain = 100);
        AT_LEAST(0.45, speed_up_of_phases, caps, .grain = 200);
    }
}

static weft_barrier barrier;

static weft_word work_in_step(weft_word unused)
{
    for (unsigned round = 0; round < ROUNDS; round++)
        REQUIRE(weft_sim_spend(trial.grain) && weft_barrier_wait(&barrier, NULL, WEFT_NEVER) == 0);
    return unused;
}

/* One thread for each capability, so that all run dry at the end of each round. */
static double speed_up_of_rounds(void)
{
    weft_ns began = weft_now();
    barrier = (weft_barrier){.parties = trial.caps};
    for (unsigned i = 0; i < trial.caps; i++)
        enlist(work_in_step, 0);
    await_crew();
    return (double)(trial.grain * ROUNDS * trial.caps) / (double)(weft_now() - began);
}

/* If any slept in between, each round would wait for one wake-up after another. */
HOST_TEST(capabilities_that_run_dry_together_are_all_there_for_the_next_round)
{
    FOR_EACH (unsigned, caps, 4, 8)
        AT_LEAST(0.7 * caps, speed_up_of_rounds, caps, .grain = 10 * WEFT_US);
    FOR_EACH (unsigned, caps, 16, 64)
        AT_LEAST(0.65 * caps, speed_up_of_rounds, caps, .grain = 30 * WEFT_US);
}

static weft_ns total_wait;

static weft_word add_wait_since(weft_word then)
{
    total_wait += weft_now() - (weft_ns)then;
    return 0;
}

/* Spawn a thread that does nothing, once in each `gap` of work. Returns their mean wait. */
static double drip(weft_ns gap, unsigned count)
{
    total_wait = 0;
    for (unsigned i = 0; i < count; i++) {
        enlist(add_wait_since, weft_now());
        REQUIRE(weft_sim_spend(gap) && weft_poll() == 0);
    }
    await_crew();
    return (double)total_wait / count;
}

/* The capabilities rob each other for a while. Then a drip begins, and has time to outlast any calm. */
static double mean_wait_in_a_drip(void)
{
    for (weft_deadline end = weft_after(5 * TICK); weft_now() < end.at;)
        run_phase();
    drip(trial.other_grain, 7 * TICK / trial.other_grain);
    return drip(trial.other_grain, ROUNDS);
}

HOST_TEST(a_past_robbery_is_not_held_against_later_steals)
{
    FOR_EACH (unsigned, caps, 2, 8)
        FOR_EACH (weft_ns, grain, 200, 2 * WEFT_US)
            FOR_EACH (weft_ns, gap, 3 * WEFT_US, 30 * WEFT_US)
                AT_MOST(4 * WEFT_US, mean_wait_in_a_drip, caps, .grain = grain, .other_grain = gap);
}

static double searchers_in_a_drip(void)
{
    speed_up_of_rounds(); /* which wakes all */
    drip(trial.other_grain, 7 * TICK / trial.other_grain);
    return roster_count(current_cap()->rt, SEARCHING);
}

HOST_TEST(searchers_that_are_not_needed_go_to_sleep)
{
    FOR_EACH (unsigned, caps, 8, 64)
        FOR_EACH (weft_ns, gap, WEFT_US, 10 * WEFT_US)
            AT_MOST(4, searchers_in_a_drip, caps, .grain = 10 * WEFT_US, .other_grain = gap);
}

static weft_word sleeps_in_a_hundred_ticks(weft_word unused)
{
    for (weft_deadline end = weft_after(100 * TICK); weft_now() < end.at;)
        run_phase();
    weft_stats stats;
    REQUIRE_OK(weft_get_stats(weft_current_runtime(), &stats));
    return stats.sleeps + unused;
}

/* This one is on a real CPU. Each sleep follows a search in vain. There
 * are about 40, and would be 500 if the capabilities went on sharing. */
HOST_TEST(capabilities_that_share_a_cpu_stop_sharing_threads)
{
    keep_to_one_cpu();
    trial.grain = WEFT_US;
    weft_config config = {.caps = 2, .policy = weft_policy_named("default")};
    ck_assert_uint_le(run_once(config, sleeps_in_a_hundred_ticks, NULL), 250UL * SLOWDOWN);
}

static bool are_on_one_cpu;

static uint16_t staged_cpu(unsigned cap)
{
    return are_on_one_cpu ? 0 : cap;
}

/* The simulator goes on running them side by side. Only what they are told of their CPUs changes. */
static void run_phases_on_one_cpu(void)
{
    are_on_one_cpu = true;
    current_cap()->platform->cpu = staged_cpu;
    for (weft_deadline end = weft_after(20 * TICK + draw(5 * TICK)); weft_now() < end.at;)
        run_phase();
}

static bool is_anyone_calm(void)
{
    FOR_EACH_CAP (cap, current_cap()->rt)
        if (is_calm(cap))
            return true;
    return false;
}

/* From when Linux moves them apart. */
static double time_until_the_last_calm_ends(void)
{
    run_phases_on_one_cpu();
    while (!is_anyone_calm())
        run_phase();
    are_on_one_cpu = false;
    weft_ns parted = weft_now(), last_calm = parted;
    for (; weft_now() < parted + 30 * TICK; run_phase())
        last_calm = is_anyone_calm() ? weft_now() : last_calm;
    return (double)(last_calm - parted);
}

HOST_TEST(capabilities_that_are_moved_apart_soon_share_threads_again)
{
    FOR_EACH (unsigned, caps, 2, 4)
        FOR_EACH (weft_ns, grain, 4 * WEFT_US, 10 * WEFT_US)
            AT_MOST(7 * TICK, time_until_the_last_calm_ends, caps, .grain = grain);
}

static double length_of_a_search_on_a_busy_cpu(void)
{
    run_phases_on_one_cpu();
    REQUIRE_OK(weft_pin(0));
    static atomic_bool has_run;
    has_run = false;
    enlist_on(1, flag_setter, (weft_word)&has_run);
    while (!has_run)
        REQUIRE(weft_sim_spend(100) && weft_poll() == 0);
    weft_ns ran_dry = weft_now();
    while (!roster_has(current_cap()->rt->caps[1], ASLEEP))
        REQUIRE(weft_sim_spend(100) && weft_poll() == 0);
    return (double)(weft_now() - ran_dry);
}

HOST_TEST(a_searcher_on_a_busy_cpu_looks_once_and_sleeps)
{
    AT_MOST(5 * WEFT_US, length_of_a_search_on_a_busy_cpu, 2, .grain = 4 * WEFT_US);
}

static weft_word time_since(weft_word then)
{
    return weft_now() - then;
}

/* A capability is last seen on the other's CPU. Then its thread spawns others, and passes no safepoint. */
static double longest_wait_behind_a_stale_sighting(void)
{
    run_phases_on_one_cpu();
    weft_tid threads[400];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        threads[i] = spawn(time_since, (void *)weft_now());
        weft_sim_spend(30 * WEFT_US);
    }
    weft_ns longest = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        weft_ns wait = (weft_ns)join(threads[i]);
        longest = i < COUNT_OF(threads) / 2 ? 0 : MAX(longest, wait); /* by then it has long been stuck */
    }
    return (double)longest;
}

HOST_TEST(a_stale_sighting_keeps_no_thief_from_a_stuck_capability)
{
    AT_MOST(4 * WEFT_US, longest_wait_behind_a_stale_sighting, 2, .grain = 4 * WEFT_US);
}
