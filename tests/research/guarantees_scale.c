/* Short threads gain from more capabilities where they can, and lose little where they cannot. */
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
static double efficiency_of_labelled_spawns(void)
{
    static weft_tid parents[WEFT_MAX_CAPS];
    for (unsigned cap = 0; cap < trial.caps; cap++)
        parents[cap] = spawn_on(cap, spawn_labelled, (void *)(weft_word)cap);
    weft_ns longest = 0;
    for (unsigned cap = 0; cap < trial.caps; cap++) {
        weft_ns time = (weft_ns)join(parents[cap]);
        longest = MAX(longest, time);
    }
    return (double)(ROUNDS * trial.grain) / (double)longest;
}

HOST_TEST(capabilities_spawn_with_the_same_labels_and_do_not_slow_each_other)
{
    FOR_EACH (unsigned, caps, 2, 64, 256)
        AT_LEAST(0.85, efficiency_of_labelled_spawns, caps, .grain = WEFT_US);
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
    FOR_EACH (unsigned, caps, 2, 8) {
        AT_LEAST(0.55, speed_up_of_phases, caps, .grain = 100);
        AT_LEAST(0.45, speed_up_of_phases, caps, .grain = 200);
    }
}

static weft_word sleeps_in_a_hundred_ticks(weft_word unused)
{
    for (weft_deadline end = weft_after(100 * TICK); weft_now() < end.at;)
        run_phase();
    weft_stats stats;
    REQUIRE_OK(weft_get_stats(weft_current_runtime(), &stats));
    return stats.sleeps + unused;
}

/* This one is not simulated, as a simulation gives each capability a CPU. Each sleep follows a search in vain. There
 * are about 40, and would be 500 if the capabilities went on sharing. */
HOST_TEST(capabilities_that_share_a_cpu_stop_sharing_threads)
{
    keep_to_one_cpu();
    trial.grain = WEFT_US;
    weft_config config = {.caps = 2, .policy = weft_policy_named("default")};
    ck_assert_uint_le(run_once(config, sleeps_in_a_hundred_ticks, NULL), 250UL * SLOWDOWN);
}
