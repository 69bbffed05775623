/* Workloads on a crowd of blocked threads: cancel and parked. */
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_size_t started, passed;

static weft_word victim(weft_word mailbox)
{
    started++;
    return weft_mvar_take((weft_mvar *)mailbox, NULL, WEFT_NEVER);
}

static weft_step_next victim_step(weft_step *step)
{
    weft_mvar *mailbox = (weft_mvar *)step->state;
    if (!mailbox)
        return weft_step_done(step, step->status);
    started++;
    step->state = 0;
    return weft_step_wait(step, weft_on_take(mailbox, NULL), WEFT_NEVER);
}

static size_t cancel_all(const weft_tid *victims, size_t count)
{
    size_t killed = 0;
    for (size_t i = 0; i < count; i++)
        MUST(weft_cancel(victims[i], 1));
    for (size_t i = 0; i < count; i++)
        killed += weft_join(victims[i], NULL, WEFT_NEVER) == WEFT_EKILLED;
    return killed;
}

static weft_word drive_cancel(struct job *job)
{
    weft_tid *victims = must_allocate(job->threads, sizeof *victims);
    weft_mvar *mailboxes = must_allocate(job->threads, sizeof *mailboxes);
    size_t killed = 0;
    for (size_t round = 0; round < job->rounds; round++) {
        started = 0;
        for (size_t i = 0; i < job->threads; i++)
            job_spawn(job, victim, victim_step, (weft_word)&mailboxes[i], &victims[i]);
        settle(&started, job->threads);
        job_start(job);
        killed += cancel_all(victims, job->threads);
        job_stop(job);
    }
    free(mailboxes);
    free(victims);
    return killed;
}

WORKLOAD(cancel, .drive = drive_cancel, .expect = expect_ops, .sizes = {{100000, 1000000}}, .table = "peers",
         .has_stackless_form = true)

static double resident_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        workload_fail(WEFT_ERRNO(errno), "/proc/self/status");
    double kib = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "VmRSS:", 6) == 0 || strncmp(line, "VmPTE:", 6) == 0)
            kib += strtod(line + 6, NULL);
    fclose(status);
    return 1024 * kib;
}

static weft_word visitor(weft_word gate)
{
    started++;
    MUST(weft_mvar_read((weft_mvar *)gate, NULL, WEFT_NEVER));
    return passed++;
}

static weft_step_next visitor_step(weft_step *step)
{
    weft_mvar *gate = (weft_mvar *)step->state;
    MUST(step->status);
    if (!gate)
        return weft_step_done(step, passed++);
    started++;
    step->state = 0;
    return weft_step_wait(step, weft_on_read(gate, NULL), WEFT_NEVER);
}

static weft_word drive_parked(struct job *job)
{
    weft_mvar gate = {0};
    started = passed = 0;
    double before = resident_bytes();
    job_start(job);
    for (size_t i = 0; i < job->threads; i++)
        job_spawn(job, visitor, visitor_step, (weft_word)&gate, NULL);
    settle(&started, job->threads);
    job->value = (resident_bytes() - before) / (double)job->threads;
    MUST(weft_mvar_put(&gate, 0, WEFT_NEVER));
    settle(&passed, job->threads);
    job_stop(job);
    return passed;
}

static const char *refuse_rounds(const struct job *job)
{
    return job->ops == job->threads ? NULL : "OPS must equal THREADS";
}

WORKLOAD(parked, .drive = drive_parked, .expect = expect_ops, .sizes = {{1000000, 1000000}}, .table = "peers",
         .unit = "bytes/thread", .has_stackless_form = true, .refuse = refuse_rounds)
