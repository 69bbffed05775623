#include "core/tracing.h"

#include <unistd.h>

#include "core/observe.h"
#include "core/sim.h"
#include "os/error.h"
#include "trace/eventlog.h"

int weft__trace_open(weft_runtime *rt, const weft_config *config)
{
    if (!config->eventlog)
        return 0;
    eventlog_config log = {.path = config->eventlog, .caps = config->caps, .max_caps = WEFT_MAX_CAPS};
    if (is_simulated(rt)) {
        log.clock = weft__sim_clock;
        log.clock_arg = rt->platform;
    }
    int error = weft__eventlog_open(&log, &rt->eventlog);
    if (error == WEFT_ETRACE)
        weft__fail(error, "cannot write the eventlog %s: %s", log.path, weft_strerror(WEFT_ERRNO(errno)));
    return error;
}

int weft__trace_close(weft_runtime *rt)
{
    int error = rt->eventlog ? weft__eventlog_close(rt->eventlog) : 0;
    return error ? weft__fail(WEFT_ETRACE, "the eventlog was cut short: %s", weft_strerror(error)) : 0;
}

int weft__trace_set_caps(weft_runtime *rt, unsigned count)
{
    return rt->eventlog ? weft__eventlog_set_caps(rt->eventlog, count) : 0;
}

void weft__trace_add_cap(weft_cap *cap)
{
    cap->trace = cap->rt->eventlog ? weft__eventlog_buffer(cap->rt->eventlog, cap->index) : NULL;
    weft__observe_refresh(cap);
}

void weft__trace_worker_takes(struct worker *worker, weft_cap *cap)
{
    if (worker->rt->eventlog && !worker->task) {
        worker->task = is_simulated(worker->rt) ? weft__sim_os_thread_id(worker->rt) : (uint64_t)gettid();
        weft__eventlog_task_create(worker->rt->eventlog, worker->task, cap->index, worker->task);
    }
}

void weft__trace_worker_departs(struct worker *worker)
{
    if (worker->task)
        weft__eventlog_task_delete(worker->rt->eventlog, worker->task);
    worker->task = 0;
}

void weft__trace_spawn(weft_cap *cap, struct thread *t)
{
    t->trace_id = weft__event_create(cap->trace);
    if (peek(&t->label))
        weft__trace_label(cap, t);
}

void weft__trace_label(weft_cap *cap, struct thread *t)
{
    const struct label *label = peek(&t->label);
    weft__event_label(cap->trace, t->trace_id, label ? label->text : "");
}

void weft__trace_run(weft_cap *cap, struct thread *t)
{
    weft__event_run(cap->trace, t->trace_id);
}

void weft__trace_stop(weft_cap *cap, struct thread *t)
{
    weft__event_block_coded(cap->trace, t->trace_id, state_stop_code(&t->state), state_reasons(&t->state), 0);
}

void weft__trace_end(weft_cap *cap, struct thread *t)
{
    weft__event_stop(cap->trace, t->trace_id, WEFT_STOP_FINISHED, 0);
}

static void follow(weft_cap *cap, unsigned other)
{
    if (other != cap->index)
        weft__event_follow(cap->trace, cap->rt->caps[other]->trace);
}

void weft__trace_ready(weft_cap *cap, struct thread *t, weft_cause cause, unsigned to)
{
    unsigned from = cause == WEFT_CAUSE_WOKEN ? t->home : cap->index;
    follow(cap, from);
    if (from != to)
        weft__event_migrate(cap->trace, t->trace_id, to);
    if (cause == WEFT_CAUSE_WOKEN)
        weft__event_wakeup(cap->trace, t->trace_id, to);
}

void weft__trace_arrival(weft_cap *cap, struct thread *t, unsigned from, bool stolen)
{
    follow(cap, from);
    if (stolen)
        weft__event_migrate(cap->trace, t->trace_id, cap->index);
}
