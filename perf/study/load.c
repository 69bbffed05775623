/* The workloads `open_loop` and `fairness`, which report delays and not throughput. */
#include <math.h>
#include <stdlib.h>

#include "random.h"
#include "workloads/workload.h"

static weft_ns *samples;
static struct job *job;

/* open_loop: THREADS sources make requests at Poisson times, however far behind the server is. A request
 * is a thread that computes for 10 µs, or one time in twenty for 100 µs. Its latency runs from when it
 * was due, so that a source which is itself held up hides nothing. */

enum { LONG_ONE_IN = 20, LONG_TURNS = 10 };
static const weft_ns gap_on_each_cap = 25 * WEFT_US;

static weft_word serve(weft_word request)
{
    weft_word one = 1;
    for (int turns = request % LONG_ONE_IN ? 1 : LONG_TURNS; turns > 0; turns--) {
        MUST(weft_poll());
        one = compute_10us(one);
    }
    samples[request] = weft_now() - samples[request];
    return one;
}

static weft_word source(weft_word index)
{
    weft_tid *requests = must_allocate(job->rounds, sizeof *requests);
    double mean_gap = (double)gap_on_each_cap * (double)job->threads / weft_cap_count();
    uint64_t seed = index;
    weft_ns due = weft_now();
    for (size_t j = 0; j < job->rounds; j++) {
        due += (weft_ns)(-mean_gap * log((next_random(&seed) + 1.0) / 0x1p32));
        weft_ns early = due - weft_now();
        if (early > 0)
            MUST(weft_sleep(early));
        samples[index * job->rounds + j] = due;
        MUST(weft_spawn(serve, index * job->rounds + j, NULL, &requests[j]));
    }
    weft_word served = join_all(requests, job->rounds);
    free(requests);
    return served;
}

static weft_word drive_open_loop(struct job *given)
{
    job = given;
    samples = must_allocate(job->ops, sizeof *samples);
    weft_word served = job_fork_join(job, job->threads, source, NULL);
    job_set_latencies(job, samples);
    free(samples);
    return served;
}

WORKLOAD(open_loop, .drive = drive_open_loop, .expect = expect_ops, .sizes = {{4, 1000}}, .table = "latency",
         .unit = "ns")

/* fairness: THREADS clients compete for OPS turns of 10 µs. Half yield between turns, and half call a
 * partner and wait for its answer, so a policy that favours either hand-offs or yields shows. The samples
 * are the waits between turns, and the index is Jain's: 1 for equal shares, 1/THREADS if one takes all. */

static weft_ns began;
static atomic_size_t turns_taken;
static atomic_size_t sum_of_squares;

static weft_word partner(weft_word arg)
{
    weft_mvar *boxes = (weft_mvar *)arg;
    while (weft_mvar_take(&boxes[0], NULL, WEFT_NEVER) == 0 && weft_mvar_put(&boxes[1], 0, WEFT_NEVER) == 0)
        ;
    return weft_catch(NULL);
}

static weft_word compete(weft_word index)
{
    weft_mvar boxes[2] = {0};
    weft_tid helper;
    MUST(weft_spawn(partner, (weft_word)boxes, NULL, &helper));
    weft_word mine = 0;
    for (weft_ns since = began;;) {
        size_t turn = turns_taken++;
        samples[turn] = weft_now() - since;
        if (turn >= job->ops)
            break;
        mine = compute_10us(mine) + 1;
        since = weft_now();
        MUST(index % 2 ? weft_yield() : weft_mvar_put(&boxes[0], 0, WEFT_NEVER));
        MUST(index % 2 ? 0 : weft_mvar_take(&boxes[1], NULL, WEFT_NEVER));
    }
    MUST(weft_cancel(helper, 0));
    MUST(weft_join(helper, NULL, WEFT_NEVER));
    sum_of_squares += mine * mine;
    return mine;
}

/* The wait that has `share` of all the waiting time below it. By count, the starved would hardly show. */
static double wait_at(double share, size_t count)
{
    double below = 0;
    for (size_t i = 0; i < count; i++)
        below += share * (double)samples[i];
    size_t i = 0;
    while (i + 1 < count && (below -= (double)samples[i]) > 0)
        i++;
    return (double)samples[i];
}

static weft_word drive_fairness(struct job *given)
{
    job = given;
    size_t waits = job->ops + job->threads; /* each client's last is for a turn that is not there */
    samples = must_allocate(waits, sizeof *samples);
    turns_taken = sum_of_squares = 0;
    began = weft_now();
    weft_word turns = job_fork_join(job, job->threads, compete, NULL);
    job_set_latencies(&(struct job){.ops = waits}, samples); /* sorts them */
    job->value = wait_at(0.5, waits);
    job->p99 = wait_at(0.99, waits);
    job->fairness = (double)turns * (double)turns / (double)job->threads / (double)sum_of_squares;
    free(samples);
    return turns;
}

WORKLOAD(fairness, .drive = drive_fairness, .expect = expect_ops, .sizes = {{16, 1600}}, .table = "latency",
         .unit = "ns")
