/* Thunks that many threads force, and sparks. */
#include "workload.h"

#include <stdlib.h>

static size_t thunk_count;
static weft_thunk *thunks;

static void make_thunks(size_t count, weft_thunk_fn fn)
{
    thunk_count = count;
    thunks = must_allocate(count, sizeof *thunks);
    for (size_t k = 0; k < count; k++)
        thunks[k] = (weft_thunk){.fn = fn, .word = k};
}

static weft_word force_all(weft_word unused)
{
    (void)unused;
    weft_word sum = 0, value = 0;
    for (weft_thunk *t = thunks, *end = t + thunk_count; t < end; t++) {
        MUST(weft_force(t, &value, WEFT_NEVER));
        sum += value;
    }
    return sum;
}

static weft_word force_in_each_thread(struct job *job, weft_thunk_fn fn)
{
    make_thunks(job->rounds, fn);
    weft_word sum = job_fork_join(job, job->threads, force_all, NULL);
    free(thunks);
    return sum;
}

static int one(weft_word k, weft_word *value)
{
    *value = k + 1 > 0;
    return 0;
}

static int one_after_a_yield(weft_word k, weft_word *value)
{
    int error = weft_yield();
    return error ? error : one(k, value);
}

static weft_word drive_thunk(struct job *job)
{
    return force_in_each_thread(job, one);
}

static weft_word drive_thunk_wait(struct job *job)
{
    return force_in_each_thread(job, one_after_a_yield);
}

/* Count `leaves` by halves, with one half sparked: the finest grain there is. */
static int count_leaves(weft_word leaves, weft_word *value)
{
    *value = 1;
    if (leaves == 1)
        return 0;
    weft_thunk half = {.fn = count_leaves, .word = leaves / 2};
    weft_word mine, theirs = 0;
    MUST(weft_spark(&half));
    MUST(count_leaves(leaves - leaves / 2, &mine));
    MUST(weft_force(&half, &theirs, WEFT_NEVER));
    *value = mine + theirs;
    return 0;
}

/* Each round is a tree with as many leaves as the job has threads. */
static weft_word drive_spark(struct job *job)
{
    weft_word sum = 0, leaves;
    job_start(job);
    for (size_t j = 0; j < job->rounds; j++, sum += leaves)
        MUST(count_leaves(job->threads, &leaves));
    job_stop(job);
    return sum;
}

WORKLOAD(thunk, .drive = drive_thunk, .expect = expect_ops, .sizes = {{1, 1000000}, {100, 5000000}},
         .table = "ghc")
WORKLOAD(thunk_wait, .drive = drive_thunk_wait, .expect = expect_ops, .sizes = {{2, 400000}, {100, 1000000}},
         .table = "ghc")
WORKLOAD(spark, .drive = drive_spark, .expect = expect_ops, .sizes = {{4, 2000000}, {1000000, 2000000}})
