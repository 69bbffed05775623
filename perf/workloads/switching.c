/* Workloads that do little but leave a thread and come back: yield, sleep and foreign. */
#include "workload.h"

#include <stdlib.h>

static size_t rounds;

static weft_word yielder(weft_word index)
{
    (void)index;
    size_t count = 0;
    for (size_t n = rounds; count < n; count++)
        MUST(weft_yield());
    return count;
}

/* The state is the number of yields so far, above the index that it starts as. */
enum { COUNT_SHIFT = 32 };

static weft_step_next yielder_step(weft_step *step)
{
    MUST(step->status);
    size_t count = step->state >> COUNT_SHIFT;
    if (count == rounds)
        return weft_step_done(step, count);
    step->state += (weft_word)1 << COUNT_SHIFT;
    return weft_step_yield(step);
}

static weft_word drive_yield(struct job *job)
{
    rounds = job->rounds;
    return job_fork_join(job, job->threads, yielder, yielder_step);
}

WORKLOAD(yield, .drive = drive_yield, .expect = expect_ops, .sizes = {{2, 6000000}, {1000, 6000000}},
         .table = "peers", .has_stackless_form = true)

static weft_ns nap_ms(uint32_t index)
{
    return 1 + index % 10;
}

static weft_word sleeper(weft_word index)
{
    weft_ns ms = nap_ms(index), slept = 0;
    for (size_t j = 0; j < rounds; j++, slept += ms)
        MUST(weft_sleep(ms * WEFT_MS));
    return slept;
}

static weft_step_next sleeper_step(weft_step *step)
{
    MUST(step->status);
    weft_ns ms = nap_ms((uint32_t)step->state);
    size_t count = step->state >> COUNT_SHIFT;
    if (count == rounds)
        return weft_step_done(step, count * ms);
    step->state += (weft_word)1 << COUNT_SHIFT;
    return weft_step_sleep(step, ms * WEFT_MS);
}

static weft_word drive_sleep(struct job *job)
{
    rounds = job->rounds;
    weft_word slept = job_fork_join(job, job->threads, sleeper, sleeper_step);
    job->value = (double)job->cpu / (double)job->ops;
    return slept;
}

static weft_word expect_sleep(const struct job *job)
{
    weft_word ms = 0;
    for (uint32_t i = 0; i < job->threads; i++)
        ms += nap_ms(i);
    return ms * job->rounds;
}

WORKLOAD(sleep, .drive = drive_sleep, .expect = expect_sleep, .sizes = {{100000, 1000000}}, .table = "peers",
         .has_stackless_form = true)

/* Through a pointer, so that the C library's function is called, as it is by the peers. */
static long (*volatile library_labs)(long) = labs;

static weft_word absolute(weft_word value)
{
    return library_labs((long)value);
}

static weft_word drive_foreign(struct job *job)
{
    weft_word sum = 0, result;
    job_start(job);
    for (size_t j = 0, n = job->ops; j < n; j++) {
        MUST(weft_foreign_call(absolute, -j, &result));
        sum += result;
    }
    job_stop(job);
    return sum;
}

WORKLOAD(foreign, .drive = drive_foreign, .expect = expect_sum_below_ops, .sizes = {{1, 4000000}},
         .table = "peers")
