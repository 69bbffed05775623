/* Stopping the world for a collector. runtime/pause.c does the stopping. This file lets a thread or any OS thread
 * ask for it, names the thread that held a stop up (the *laggard*), and shows the stop in the eventlog. */
#include "embed/world.h"
#include "observe/era.h"

#include <inttypes.h>

#include "core/gate.h"
#include "core/switch.h"
#include "observe/describe.h"
#include "observe/tracing.h"
#include "os/error.h"

/* The caller's capability, if it is a thread of `rt`. */
static weft_cap *own_cap(const weft_runtime *rt)
{
    weft_cap *cap = current_cap();
    return cap->rt == rt ? cap : NULL;
}

int weft__check_stopper(const weft_runtime *rt)
{
    int error = weft__runtime_check(rt);
    return error || is_stopper(rt) ? error : WEFT_ECONTEXT;
}

/* ThreadScope, the viewer of GHC's eventlogs, draws a capability pale between GC_START and GC_END, and orange
 * between GC_WORK and GC_DONE. The stopper's thread shows as stopped meanwhile, as in GHC. */
static void draw_start(weft_cap *cap, bool collects)
{
    event_buffer *trace = trace_buffer(cap, WEFT_TRACE_RUNTIME);
    if (!trace || (!collects && peek(&cap->attention) & ATTEND_DISABLED))
        return;
    if (cap == cap->rt->world.stopper && traces_threads(cap))
        weft__event_stop(trace, cap->current->trace_id, WEFT_STOP_YIELD, 0);
    weft__event_plain(trace, WIRE_GC_START);
    if (collects)
        weft__event_plain(trace, WIRE_GC_WORK);
    cap->tracing.in_collection = true;
}

/* If a trace began or ended during the stop, that cleared `in_collection`, and there is no start to match. */
static void draw_end(weft_cap *cap, bool collects)
{
    if (!cap->tracing.in_collection)
        return;
    cap->tracing.in_collection = false;
    if (collects)
        weft__event_plain(cap->tracing.buffer, WIRE_GC_DONE);
    weft__event_plain(cap->tracing.buffer, WIRE_GC_END);
    if (cap == cap->rt->world.stopper && traces_threads(cap))
        weft__event_run(cap->tracing.buffer, cap->current->trace_id);
}

/* The others are inactive, but a trace may start or end at any time, so they are borrowed all the same. */
static void draw_on_all(weft_runtime *rt, void (*draw)(weft_cap *cap, bool collects))
{
    weft_cap *own = rt->world.stopper;
    if (own && !own->tracing.buffer)
        return;
    if (own) {
        draw(own, true);
        cap_step_away(own);
    }
    FOR_EACH_CAP (cap, rt) {
        if (cap != own) {
            weft__borrow_begin(cap);
            draw(cap, !own && cap->index == 0);
            weft__borrow_end(cap);
        }
    }
    if (own)
        weft__cap_admit(own);
}

/* A stopper that is a thread calls both from inside its capability. */

static void end_collection(weft_runtime *rt)
{
    if (rt->settings.era_per_collection)
        weft__era_advance(rt, 1);
    draw_on_all(rt, draw_end);
    poke(&rt->world.os_thread, 0);
    rt->world.end = NULL;
}

static void begin_collection(weft_runtime *rt)
{
    poke(&rt->world.os_thread, pthread_self());
    rt->world.end = end_collection;
    draw_on_all(rt, draw_start);
}

/* This races, because borrowing the capability could take as long as the stop did.
 * Records outlive their threads, so at worst it names a thread that has only just begun to run. */
UNSANITIZED static struct thread *running_on(const weft_cap *cap)
{
    return *(struct thread *const volatile *)&cap->current;
}

static int report_laggard(weft_runtime *rt, const weft_cap *cap, weft_tid *laggard)
{
    const struct thread *t = cap ? running_on(cap) : NULL;
    if (!t)
        return weft__fail(WEFT_ETIMEDOUT, "the world did not stop: the scheduler or another stop was busy");
    char description[DESCRIPTION_SIZE];
    *laggard = thread_id(t);
    weft__labels_read_begin(rt);
    /* Acquire: the text. Pairs with the releases in thread_create() and swap_label(). */
    const struct label *label = atomic_load_explicit(&t->label, memory_order_acquire);
    weft__describe(description, label ? label->text : "", peek(&rt->memory.threads.sites[site_slot_of(t)]));
    weft__labels_read_end(rt);
    return weft__fail(WEFT_ETIMEDOUT, "thread %" PRIu64 " on capability %u reached no safepoint: %s",
                      *laggard, cap->index, description);
}

/* While somebody else is stopping the world, the caller gives way, as it would at a safepoint, but takes no throw. */
static int stop_from_thread(weft_cap *cap, weft_ns deadline, weft_cap **laggard)
{
    int error;
    cap_enter(cap);
    while ((error = weft__world_stop(cap->rt, cap, deadline, laggard)) == WEFT_EBUSY) {
        if (!cap->may_block)
            return cap_leave_with(cap, WEFT_EYIELD);
        if (cap_now(cap) >= deadline)
            return cap_leave_with(cap, WEFT_ETIMEDOUT);
        cap = weft__give_way(cap);
    }
    if (!error)
        begin_collection(cap->rt);
    return cap_leave_with(cap, error);
}

static int stop_from_outside(weft_runtime *rt, weft_ns deadline, weft_cap **laggard)
{
    for (const struct worker *worker = weft__worker; worker && rt->settings.hosted; worker = worker->outer)
        if (worker->rt == rt)
            return weft__fail(WEFT_ECONTEXT, "a hosted runtime cannot stop inside its own foreign call");
    int error = weft__world_stop(rt, NULL, deadline, laggard);
    if (!error)
        begin_collection(rt);
    return error;
}

int weft_world_stop(weft_runtime *rt, weft_deadline deadline, weft_tid *laggard)
{
    weft_tid unwanted;
    laggard = laggard ? laggard : &unwanted;
    *laggard = 0;
    int error = weft__check_stopper(rt);
    if (error != WEFT_ECONTEXT)
        return error ? error : WEFT_EBUSY;
    weft_cap *cap = own_cap(rt), *slow = NULL;
    error = cap ? stop_from_thread(cap, deadline.at, &slow) : stop_from_outside(rt, deadline.at, &slow);
    return error == WEFT_ETIMEDOUT ? report_laggard(rt, slow, laggard) : error;
}

int weft_world_resume(weft_runtime *rt)
{
    int error = weft__check_stopper(rt);
    if (error)
        return error;
    weft_cap *cap = rt->world.stopper;
    if (cap)
        cap_enter(cap);
    weft__world_resume(rt);
    return cap ? cap_leave_with(cap, 0) : 0;
}

static int wake_unreachable(weft_cap *cap, const weft_tid *threads, size_t count)
{
    int woken = 0;
    for (size_t i = 0; i < count; i++) {
        struct thread *t = table_find(&cap->rt->memory.threads, threads[i]);
        if (t && weft__wait_interrupt(cap, t, WEFT_EDEADLOCK)) {
            weft__drop_spent_nodes(t);
            make_ready(cap, t, WEFT_CAUSE_WOKEN, false);
            woken++;
        }
    }
    return woken;
}

int weft_wake_unreachable(weft_runtime *rt, const weft_tid *threads, size_t count)
{
    int error = weft__check_stopper(rt);
    if (error || !count || !threads)
        return error || !count ? error : WEFT_EINVAL;
    if (rt->world.stopper)
        return cap_leave_with(rt->world.stopper, wake_unreachable(enter_current_cap(), threads, count));
    weft_cap *guest = weft__guest_enter(rt);
    int woken = wake_unreachable(guest, threads, count);
    weft__guest_leave(guest);
    return woken;
}
