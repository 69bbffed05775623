/* Making, disabling and enabling capabilities. A disabled one keeps its worker, which sleeps, and passes
 * on whatever its timers and inbox still bring. */
#include "core/lock.h"
#include "core/tick.h"
#include "observe/observe.h"
#include "observe/tracing.h"
#include "os/error.h"
#include "os/memory.h"
#include "runtime/worker.h"

static uint32_t first_attention(const weft_runtime *rt)
{
    bool counts = rt->settings.hosted || is_simulated(rt);
    return ATTEND_SHARED | (peek(&rt->has_remote_fence) ? 0 : ATTEND_FENCE) | (counts ? ATTEND_COUNT : 0);
}

/* Whether each switch must read the clock, because ticks are too coarse to tell when a time slice began. */
static bool times_each_slice(const weft_runtime *rt)
{
    return rt->policy->quantum || is_simulated(rt) || rt->settings.time_slice < 2 * TICK;
}

static weft_cap *create_cap(weft_runtime *rt, unsigned index)
{
    weft_cap *cap = weft__allocate_zeroed(&rt->allocator, rt->memory.fields.cap_size);
    if (!cap)
        return NULL;
    bool inlined = rt->policy == &weft__default_policy;
    cap->policy_state =
        inlined ? &cap->queues : weft__allocate_zeroed(&rt->allocator, rt->policy->state_size);
    if (!cap->policy_state) {
        release(&rt->allocator, cap, rt->memory.fields.cap_size);
        return NULL;
    }
    cap->rt = rt;
    cap->platform = rt->platform;
    cap->index = index;
    cap->shared = true;
    cap->diverted = (inlined ? 0 : DIVERT_POLICY) | (times_each_slice(rt) ? DIVERT_TIMED : 0);
    cap->random = rt->platform->seed + index;
    cap->select_turn = weft_cap_random(cap);
    atomic_init(&cap->attention, first_attention(rt));
    atomic_init(&cap->timers.due, NEVER);
    atomic_init(&cap->time.alarm, NEVER);
    cap->time.slice_end = NEVER;
    cap->gates.odds = sampling_odds(index + 1); /* each sample puts that right */
    weft_queue_init(&cap->gates.outbox);
    __cds_wfcq_init(&cap->inbox.head, &cap->inbox.tail);
    rt->policy->init(cap->policy_state);
    if (rt->policy->attach)
        rt->policy->attach(cap->policy_state, cap);
    weft__observe_refresh(cap);
    weft__fields_construct(rt, WEFT_PER_CAP, cap);
    return cap;
}

static void destroy_cap(weft_cap *cap)
{
    weft_runtime *rt = cap->rt;
    weft__fields_destroy(rt, WEFT_PER_CAP, cap);
    if (cap->policy_state != &cap->queues)
        release(&rt->allocator, cap->policy_state, rt->policy->state_size);
    release(&rt->allocator, cap->steps.clauses, cap->steps.clause_room * sizeof(weft_clause));
    release(&rt->allocator, cap, rt->memory.fields.cap_size);
}

void weft__caps_destroy(weft_runtime *rt)
{
    FOR_EACH_CAP (cap, rt)
        destroy_cap(cap);
}

/* The first capability waits for the OS thread that weft_run() lends. */
static int add_cap(weft_runtime *rt, unsigned index)
{
    weft_cap *cap = create_cap(rt, index);
    if (!cap)
        return WEFT_ENOMEM;
    weft__trace_add_cap(cap);
    cap_raise(cap, ATTEND_DISABLED);
    struct worker *worker = NULL;
    pthread_mutex_lock(&rt->lock);
    int error = index ? weft__worker_hire_untainted(rt, &worker) : 0;
    if (!error)
        weft__caps_publish(rt, cap);
    if (worker)
        weft__worker_assign(worker, cap);
    pthread_mutex_unlock(&rt->lock);
    if (error)
        destroy_cap(cap);
    return error;
}

static void enable_first(weft_runtime *rt, unsigned count)
{
    atomic_store(&rt->enabled_caps, count);
    FOR_EACH_CAP (cap, rt) {
        bool disabled = cap->index >= count;
        if (disabled != !!(peek(&cap->attention) & ATTEND_DISABLED)) {
            cap_set_attention(cap, ATTEND_DISABLED, disabled);
            cap_nudge(cap, 0);
        }
    }
    cap_nudge(rt->caps[0], 0); /* it may have to take over polling the event source */
}

int weft__caps_resize(weft_runtime *rt, unsigned count)
{
    pthread_mutex_lock(&rt->resize_lock);
    int error = count > cap_count(rt) ? weft__stacks_allow_for(rt, count) : 0;
    if (!error)
        error = weft__trace_set_caps(rt, count);
    while (!error && cap_count(rt) < count)
        error = add_cap(rt, cap_count(rt));
    if (!error)
        enable_first(rt, count);
    pthread_mutex_unlock(&rt->resize_lock);
    return error;
}

int weft_set_cap_count(weft_runtime *rt, unsigned count)
{
    int error = weft__runtime_check(rt);
    if (error)
        return error;
    if (!count || count > WEFT_MAX_CAPS)
        return weft__fail(count ? WEFT_ELIMIT : WEFT_EINVAL, "a runtime has 1 to %d capabilities",
                          WEFT_MAX_CAPS);
    if (rt->settings.hosted && count > 1)
        return weft__fail(WEFT_ENOTSUP, "a hosted runtime has one capability");
    return weft__caps_resize(rt, count);
}
