/* Workloads that report a delay's median and 99th percentile: wake_idle, wake_busy, stranded and late. */
#include "workload.h"

#include <stdlib.h>

enum { BUSY_TURNS = 100 }; /* of 10 µs: how long a waker stays busy in `stranded` */

static const weft_ns pause_between_wakes = 200 * WEFT_US, short_sleep = 100 * WEFT_US;

static weft_ns *samples;
static weft_mvar mailbox, reply;
static atomic_bool is_over;

/* Each word is the time at which it was sent. */
static weft_word receiver(weft_word count)
{
    size_t j = 0;
    for (weft_word sent; j < count; j++) {
        MUST(weft_mvar_take(&mailbox, &sent, WEFT_NEVER));
        samples[j] = weft_now() - (weft_ns)sent;
        MUST(weft_mvar_put(&reply, 0, WEFT_NEVER));
    }
    return j;
}

static weft_word background(weft_word zero)
{
    for (; !is_over; zero = compute_10us(zero))
        MUST(weft_yield());
    return zero;
}

static weft_word report(struct job *job, weft_word checksum)
{
    job_stop(job);
    job_set_latencies(job, samples);
    free(samples);
    return checksum;
}

static weft_word time_wakes(struct job *job, size_t background_threads, int busy_turns)
{
    weft_tid *threads = must_allocate(1 + background_threads, sizeof *threads);
    samples = must_allocate(job->ops, sizeof *samples);
    mailbox = reply = (weft_mvar){0};
    is_over = false;
    job_start(job);
    MUST(weft_spawn(receiver, job->ops, NULL, &threads[0]));
    for (size_t i = 1; i <= background_threads; i++)
        MUST(weft_spawn(background, 0, NULL, &threads[i]));
    weft_word zero = 0;
    for (size_t j = 0; j < job->ops; j++) {
        MUST(weft_sleep(pause_between_wakes));
        MUST(weft_mvar_put(&mailbox, weft_now(), WEFT_NEVER));
        for (int turn = 0; turn < busy_turns; turn++)
            zero = compute_10us(zero);
        MUST(weft_mvar_take(&reply, NULL, WEFT_NEVER));
    }
    is_over = true;
    weft_word received = zero + join_all(threads, 1 + background_threads);
    free(threads);
    return report(job, received);
}

static weft_word drive_wake_idle(struct job *job)
{
    return time_wakes(job, 0, 0);
}

static weft_word drive_wake_busy(struct job *job)
{
    return time_wakes(job, job->threads, 0);
}

static weft_word drive_stranded(struct job *job)
{
    return time_wakes(job, 0, BUSY_TURNS);
}

static weft_word drive_late(struct job *job)
{
    size_t on_time_or_late = 0;
    samples = must_allocate(job->ops, sizeof *samples);
    job_start(job);
    for (size_t j = 0; j < job->ops; j++) {
        weft_ns due = weft_now() + short_sleep;
        MUST(weft_sleep(short_sleep));
        samples[j] = weft_now() - due;
        on_time_or_late += samples[j] >= 0;
    }
    return report(job, on_time_or_late);
}

#define LATENCY(id, threads, ops)                                                                          \
    WORKLOAD(id, .drive = drive_##id, .expect = expect_ops, .sizes = {{threads, ops}}, .table = "latency", \
             .unit = "ns")

LATENCY(wake_idle, 1, 400)
LATENCY(wake_busy, 8, 400)
LATENCY(stranded, 1, 200)
LATENCY(late, 1, 400)
