/* The mutex workload: a shared counter, whose lock is sometimes held across a yield. */
#include "workload.h"

#include <stdlib.h>

/* What a stackless thread keeps between steps. */
struct frame {
    _Alignas(CACHE_LINE) enum { STARTING, LOCKING, YIELDING } paused_in;
    size_t round;
    weft_word seen;
};

static size_t rounds;
static struct frame *frames;
static struct {
    _Alignas(CACHE_LINE) weft_mutex lock;
    weft_word count;
} shared;

static bool yields_in(size_t round)
{
    return round % 16 == 15;
}

static weft_word incrementer(weft_word index)
{
    (void)index;
    for (size_t j = 0, n = rounds; j < n; j++) {
        MUST(weft_mutex_lock(&shared.lock, WEFT_NEVER));
        weft_word seen = shared.count;
        if (yields_in(j))
            MUST(weft_yield());
        shared.count = seen + 1;
        MUST(weft_mutex_unlock(&shared.lock));
    }
    return 0;
}

static weft_step_next incrementer_step(weft_step *step)
{
    struct frame *frame = &frames[step->state];
    MUST(step->status);
    size_t j = frame->round;
    if (frame->paused_in == YIELDING) {
        shared.count = frame->seen + 1;
        MUST(weft_mutex_unlock(&shared.lock));
        j++;
    }
    for (bool holds_lock = frame->paused_in == LOCKING; j < rounds; j++, holds_lock = false) {
        if (!holds_lock && weft_mutex_lock(&shared.lock, WEFT_NOW)) {
            *frame = (struct frame){LOCKING, j, 0};
            return weft_step_wait(step, weft_on_lock(&shared.lock), WEFT_NEVER);
        }
        if (yields_in(j)) {
            *frame = (struct frame){YIELDING, j, shared.count};
            return weft_step_yield(step);
        }
        shared.count++;
        MUST(weft_mutex_unlock(&shared.lock));
    }
    return weft_step_done(step, 0);
}

static weft_word drive_mutex(struct job *job)
{
    rounds = job->rounds;
    shared.lock = (weft_mutex){0};
    shared.count = 0;
    frames = must_allocate(job->threads, sizeof *frames);
    job_fork_join(job, job->threads, incrementer, incrementer_step);
    free(frames);
    return shared.count;
}

WORKLOAD(mutex, .drive = drive_mutex, .expect = expect_ops, .sizes = {{100, 6400000}}, .table = "peers",
         .has_stackless_form = true)
