/* A crowd that waits on one MVar, and leaves it in an order unrelated to its queue's: by deadline, by
 * cancellation, or by a select's other clause. The cost for each waiter must not grow with the crowd. */
#include "workload.h"

#include <stdlib.h>

enum { STRIDE = 7919 }; /* a prime, so that it visits a crowd of any other size in full */

static weft_mvar shared, *own;
static atomic_size_t started;
static weft_ns first_deadline;
static size_t crowd_size;
static enum way_out { BY_DEADLINE, BY_CANCEL, BY_OTHER_CLAUSE } way_out;

static size_t turn_of(size_t index)
{
    return crowd_size % STRIDE ? index * STRIDE % crowd_size : index;
}

/* Fills in the clauses, of which the second counts only if it is the way out. */
static weft_deadline plan_wait(size_t index, weft_clause clauses[2])
{
    started++;
    clauses[0] = weft_on_take(&shared, NULL);
    clauses[1] = weft_on_take(&own[index], NULL);
    return way_out == BY_DEADLINE ? (weft_deadline){first_deadline + (weft_ns)turn_of(index)} : WEFT_NEVER;
}

static bool left_as_planned(int outcome)
{
    weft_catch(NULL);
    return outcome == (way_out == BY_DEADLINE ? WEFT_ETIMEDOUT : way_out == BY_CANCEL ? WEFT_ETHROWN : 1);
}

static weft_word waiter(weft_word index)
{
    weft_clause clauses[2];
    weft_deadline deadline = plan_wait(index, clauses);
    return left_as_planned(way_out == BY_OTHER_CLAUSE ? weft_select(clauses, 2, deadline)
                                                      : weft_mvar_take(&shared, NULL, deadline));
}

static weft_step_next waiter_step(weft_step *step)
{
    if (step->state == crowd_size)
        return weft_step_done(step, left_as_planned(step->status ? step->status : step->chosen));
    weft_clause clauses[2];
    weft_deadline deadline = plan_wait(step->state, clauses);
    step->state = crowd_size;
    return way_out == BY_OTHER_CLAUSE ? weft_step_select(step, clauses, 2, deadline)
                                      : weft_step_wait(step, clauses[0], deadline);
}

static void send_off(const weft_tid *waiters)
{
    for (size_t i = 0; i < crowd_size && way_out != BY_DEADLINE; i++)
        MUST(way_out == BY_CANCEL ? weft_cancel(waiters[turn_of(i)], 1)
                                  : weft_mvar_put(&own[turn_of(i)], 1, WEFT_NEVER));
}

/* Deadlines lie far enough off for the whole crowd to be waiting by then, and that sleep is not timed. */
static weft_word drive(struct job *job, enum way_out way)
{
    weft_tid *waiters = must_allocate(crowd_size = job->threads, sizeof *waiters);
    own = must_allocate(crowd_size, sizeof *own);
    way_out = way;
    weft_word left = 0;
    for (size_t round = 0; round < job->rounds; round++) {
        started = 0;
        weft_ns gathering = (job->stackless ? 1 : 10) * WEFT_US * (weft_ns)crowd_size + 15 * WEFT_MS;
        first_deadline = weft_now() + gathering;
        for (size_t i = 0; i < crowd_size; i++)
            job_spawn(job, waiter, waiter_step, i, &waiters[i]);
        settle(&started, crowd_size);
        if (way == BY_DEADLINE)
            MUST(weft_sleep(first_deadline - weft_now() - 100 * WEFT_US));
        job_start(job);
        send_off(waiters);
        left += join_all(waiters, crowd_size);
        job_stop(job);
    }
    free(own);
    free(waiters);
    return left;
}

static weft_word drive_timeout(struct job *job)
{
    return drive(job, BY_DEADLINE);
}

static weft_word drive_cancel(struct job *job)
{
    return drive(job, BY_CANCEL);
}

static weft_word drive_select(struct job *job)
{
    return drive(job, BY_OTHER_CLAUSE);
}

#define CROWD .expect = expect_ops, .sizes = {{2000, 10000}, {20000, 20000}}, .has_stackless_form = true

WORKLOAD(crowd_timeout, .drive = drive_timeout, CROWD)
WORKLOAD(crowd_cancel, .drive = drive_cancel, CROWD)
WORKLOAD(crowd_select, .drive = drive_select, CROWD)
