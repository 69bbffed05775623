/* One round of random programs; or, with WEFT_SOAK_SECONDS, rounds for that long, in flat memory. */
#include <limits.h>
#include <stdio.h>

#include "random.h"
#include "system.h"

enum { TRACED_ROUND = 25, MEMORY_SLACK = 2 << 20 };

/* Four runtimes live through all of it, so that whatever they keep shows. Stacks are given back a moment
 * after a burst, so it is the lowest reading in each quarter that must stay flat. */
SUPERVISED_TEST(soak)
{
    weft_ns length = (weft_ns)setting("WEFT_SOAK_SECONDS", 0) * WEFT_SECOND + 1, began = weft_now();
    long lowest[4] = {LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX};
    weft_runtime *lasting[COUNT_OF(cap_counts)];
    for (size_t i = 0; i < COUNT_OF(cap_counts); i++)
        lasting[i] = create((weft_config){.caps = cap_counts[i]});
    for (weft_ns elapsed = 0, round = 0; elapsed < length; elapsed = weft_now() - began, round++) {
        for (size_t i = 0; i < COUNT_OF(cap_counts); i++)
            run_next(lasting[i], (weft_config){.caps = cap_counts[i]});
        run_batch(simulated(cap_counts[round % COUNT_OF(cap_counts)]), 1);
        if (round % TRACED_ROUND == TRACED_ROUND - 1) {
            run_traced((weft_config){.caps = cap_counts[round % COUNT_OF(cap_counts)]});
            run_traced(simulated(cap_counts[round % COUNT_OF(cap_counts)]));
        }
        long resident = resident_bytes(), *low = &lowest[elapsed * 4 / length];
        *low = resident < *low ? resident : *low;
    }
    for (size_t i = 0; i < COUNT_OF(cap_counts); i++)
        REQUIRE_OK(weft_destroy(lasting[i]));
    if (length == 1)
        return;
    printf("%s: %lu programs, %lu steps, %lu deadlocks audited; resident KiB by quarter: %ld %ld %ld %ld\n",
           weft_representation(), tally.programs, tally.steps, tally.deadlocks, lowest[0] >> 10,
           lowest[1] >> 10, lowest[2] >> 10, lowest[3] >> 10);
    fflush(stdout);
    REQUIRE(lowest[3] <= lowest[1] + lowest[1] / 10 + MEMORY_SLACK);
}
