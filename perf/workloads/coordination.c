/* Condition variables, semaphores, timeouts and groups. */
#include "workload.h"

#include <stdlib.h>

static size_t rounds, thread_count;

/* cond: threads take turns, each waiting on a condition variable of its own, under one mutex. */

static weft_mutex lock;
static weft_cond *turn_has_come;
static size_t turns;

static weft_word take_turns(weft_word index)
{
    size_t next = (index + 1) % thread_count;
    for (size_t j = 0; j < rounds; j++) {
        MUST(weft_mutex_lock(&lock, WEFT_NEVER));
        while (turns != j * thread_count + index)
            MUST(weft_cond_wait(&turn_has_come[index], &lock, WEFT_NEVER));
        turns++;
        MUST(weft_cond_signal(&turn_has_come[next]));
        MUST(weft_mutex_unlock(&lock));
    }
    return 0;
}

static weft_word drive_cond(struct job *job)
{
    rounds = job->rounds;
    thread_count = job->threads;
    turns = 0;
    turn_has_come = must_allocate(job->threads, sizeof *turn_has_come);
    job_fork_join(job, job->threads, take_turns, NULL);
    free(turn_has_come);
    return turns;
}

/* semaphore: four permits, each held across a yield. */

static weft_semaphore permits;

static weft_word use_permits(weft_word unused)
{
    (void)unused;
    size_t used = 0;
    for (; used < rounds; used++) {
        MUST(weft_semaphore_acquire(&permits, WEFT_NEVER));
        MUST(weft_yield());
        MUST(weft_semaphore_release(&permits, 1));
    }
    return used;
}

static weft_word drive_semaphore(struct job *job)
{
    rounds = job->rounds;
    permits = (weft_semaphore){.permits = 4};
    return job_fork_join(job, job->threads, use_permits, NULL);
}

/* timeout: one that does not expire, around a yield. */

static weft_word yield_once(weft_word value)
{
    MUST(weft_yield());
    return value;
}

static weft_word beat_timeouts(weft_word unused)
{
    (void)unused;
    weft_word sum = 0, value;
    for (size_t j = 0; j < rounds; j++, sum += value)
        MUST(weft_timeout(yield_once, 1, &value, weft_after(60 * WEFT_SECOND)));
    return sum;
}

static weft_word drive_timeout(struct job *job)
{
    rounds = job->rounds;
    return job_fork_join(job, job->threads, beat_timeouts, NULL);
}

/* group: spawn members that block, cancel them all, and join. */

static atomic_size_t cancelled;

static weft_word await_cancel(weft_word mvar)
{
    cancelled += weft_mvar_take((weft_mvar *)mvar, NULL, WEFT_NEVER) == WEFT_ETHROWN;
    return 0;
}

static weft_word drive_group(struct job *job)
{
    weft_mvar never = {0};
    cancelled = 0;
    job_start(job);
    for (size_t j = 0; j < job->rounds; j++) {
        weft_group group = {0};
        for (size_t i = 0; i < job->threads; i++)
            MUST(weft_group_spawn(&group, await_cancel, (weft_word)&never, NULL));
        MUST(weft_yield());
        MUST(weft_group_cancel(&group, 1));
        MUST(weft_group_join(&group, NULL, WEFT_NEVER));
    }
    job_stop(job);
    return cancelled;
}

WORKLOAD(cond, .drive = drive_cond, .expect = expect_ops, .sizes = {{2, 1000000}, {503, 1006000}})
WORKLOAD(semaphore, .drive = drive_semaphore, .expect = expect_ops, .sizes = {{2, 2000000}, {1000, 1000000}})
WORKLOAD(timeout, .drive = drive_timeout, .expect = expect_ops, .sizes = {{1, 200000}, {1000, 200000}})
WORKLOAD(group, .drive = drive_group, .expect = expect_ops, .sizes = {{4, 400000}, {1000, 400000}})
