/* What the kernel tells the eventlog. */
#ifndef WEFT_CORE_TRACING_H
#define WEFT_CORE_TRACING_H

#include "core/worker.h"

/* Before any capability is made, and after all have stopped. Returns: 0, WEFT_ETRACE or WEFT_ENOMEM. */
int weft__trace_open(weft_runtime *rt, const weft_config *config);
int weft__trace_close(weft_runtime *rt);

/* Before the count changes; and for each new capability, before it runs. */
int weft__trace_set_caps(weft_runtime *rt, unsigned count);
void weft__trace_add_cap(weft_cap *cap);

/* On the worker's own OS thread: it takes a capability up, and it ends. */
void weft__trace_worker_takes(struct worker *worker, weft_cap *cap);
void weft__trace_worker_departs(struct worker *worker);

/* The rest is called only if the capability has a `trace`. See core/observe.h. */
void weft__trace_spawn(weft_cap *cap, struct thread *t);
void weft__trace_label(weft_cap *cap, struct thread *t); /* under its gate's lock; it has not ended */
void weft__trace_run(weft_cap *cap, struct thread *t);
void weft__trace_stop(weft_cap *cap, struct thread *t);
void weft__trace_end(weft_cap *cap, struct thread *t);
void weft__trace_ready(weft_cap *cap, struct thread *t, weft_cause cause, unsigned to);
void weft__trace_arrival(weft_cap *cap, struct thread *t, unsigned from, bool stolen);

#endif
