/* The create workload: make a runtime of THREADS capabilities, run a root that returns at once, destroy it. */
#include "workload.h"

static weft_word identity(weft_word value)
{
    return value;
}

static weft_word drive_create(struct job *job)
{
    weft_word sum = 0, result;
    job_start(job);
    for (size_t j = 0; j < job->ops; j++, sum += result) {
        weft_runtime *rt;
        MUST(weft_create(&(weft_config){.caps = (unsigned)job->threads}, &rt));
        MUST(weft_run(rt, identity, j, &result));
        MUST(weft_destroy(rt));
    }
    job_stop(job);
    return sum;
}

WORKLOAD(create, .drive = drive_create, .expect = expect_sum_below_ops, .sizes = {{1, 500}, {64, 64}},
         .drives_from_outside = true)
