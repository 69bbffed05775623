/* What must not involve the whole runtime, as capabilities are added. */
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
        weft_spawn_opts opts = {.label = label, .pinned = true, .cap = cap};
        weft_tid child;
        REQUIRE_OK(weft_spawn(spend_a_grain, 0, &opts, &child));
        join(child);
    }
    return weft_now() - began;
}

/* The share of the slowest capability's time that goes into its threads' work, once all have begun. */
static double efficiency_of_labelled_spawns(void)
{
    static weft_tid parents[WEFT_MAX_CAPS];
    for (unsigned cap = 0; cap < trial.caps; cap++)
        REQUIRE_OK(
            weft_spawn(spawn_labelled, cap, &(weft_spawn_opts){.pinned = true, .cap = cap}, &parents[cap]));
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
