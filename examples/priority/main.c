/* Checks the priority policy, then shows when the jobs of each priority finish on 4 simulated capabilities. */
#include <stdio.h>
#include <stdlib.h>
#include <weft/sim.h>
#include <weft/weft.h>

#include "priority.h"

enum { JOBS_EACH = 25, STEPS = 10 };

static void must(int status)
{
    if (status) {
        fprintf(stderr, "%s: %s\n", weft_strerror(status), weft_error_detail());
        exit(EXIT_FAILURE);
    }
}

/* Returns how long after `start` it finished. */
static weft_word job(weft_word start)
{
    for (int step = 0; step < STEPS; step++) {
        weft_sim_spend(10 * WEFT_US);
        must(weft_yield());
    }
    return weft_now() - start;
}

static weft_word root(weft_word unused)
{
    weft_tid jobs[PRIORITIES][JOBS_EACH];
    weft_ns start = weft_now();
    for (int priority = 0; priority < PRIORITIES; priority++) {
        priority_set(priority);
        for (int i = 0; i < JOBS_EACH; i++)
            must(weft_spawn(job, start, NULL, &jobs[priority][i]));
    }
    for (int priority = PRIORITIES - 1; priority >= 0; priority--) {
        weft_word total = 0, elapsed;
        for (int i = 0; i < JOBS_EACH; i++, total += elapsed)
            must(weft_join(jobs[priority][i], &elapsed, WEFT_NEVER));
        printf("priority %d: done after %4.0f us on average\n", priority,
               (double)total / JOBS_EACH / WEFT_US);
    }
    return unused;
}

int main(void)
{
    weft_config config = {.policy = &priority_policy,
                          .fields = &priority_field,
                          .field_count = 1,
                          .caps = 4,
                          .seed = 1,
                          .sim_model = &(weft_sim_model){.steady = true}};
    must(weft_policy_check(&config, priority_prepare));
    puts("the policy conforms");

    weft_runtime *rt;
    must(weft_create(&config, &rt));
    priority_prepare(rt);
    must(weft_run(rt, root, 0, NULL));
    must(weft_destroy(rt));
    return 0;
}
