/* Finding that nothing can happen, and ending waits. */
#include "core/gate.h"
#include "observe/tracing.h"
#include "runtime/runtime.h"

bool weft__awaits_outside(weft_runtime *rt, weft_ns until)
{
    FOR_EACH_CAP (cap, rt)
        if (weft__timers_refresh(&cap->timers) < until)
            return true;
    struct event_source *source = event_source(rt);
    return source && source->has_waiters(source);
}

/* A waker sends its message before it stops being counted, so the counts are read before the inboxes. */
bool weft__nothing_can_happen(weft_runtime *rt)
{
    bool has_foreign_calls = atomic_load(&rt->foreign.long_calls);
    if (!rt->shutdown.has_begun &&
        (rt->run.goal == GOAL_SLICE || has_foreign_calls || atomic_load(&rt->outside_wakers)))
        return false;
    FOR_EACH_CAP (cap, rt)
        if (atomic_load(&cap->attention) & ATTEND_INBOX || cap_has_queued(cap))
            return false;
    return rt->shutdown.has_begun ? weft__shutdown_is_stuck(rt, has_foreign_calls)
                                  : !weft__awaits_outside(rt, NEVER);
}

/* All are claimed before any can run, so that none can be rescued by another, or wait again and be hit twice. */
size_t weft__fail_waits(weft_cap *cap, int status, bool (*is_chosen)(const struct thread *t, unsigned how),
                        unsigned how)
{
    const struct thread_table *table = &cap->rt->memory.threads;
    wire_waker waker = trace_waker(cap, WIRE_BY_RUNTIME);
    weft_queue claimed;
    weft_queue_init(&claimed);
    for (uint32_t index = 0; index < table_size(table); index++) {
        struct thread *t = table_thread_at(table, index);
        if (t && (!is_chosen || is_chosen(t, how)) && weft__wait_interrupt(cap, t, status))
            weft_queue_push_back(&claimed, &t->link);
    }
    for (weft_link *link; (link = weft_queue_pop_front(&claimed));)
        make_ready(cap, thread_of_link(link), WEFT_CAUSE_WOKEN, false);
    trace_waker(cap, waker);
    return claimed.added;
}

bool weft__interrupt_all(weft_cap *cap, int status)
{
    if (status == WEFT_ESHUTDOWN)
        return weft__shutdown_unstick(cap);
    weft__trace_deadlock(cap->rt);
    return weft__fail_waits(cap, status, NULL, 0);
}
