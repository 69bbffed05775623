/* A worker's loop. Threads switch straight to each other, and come here only when there is nothing to run,
 * the next one is stackless, or the capability is wanted for something else. */
#include "balance/balance.h"
#include "core/lifetime.h"
#include "core/safepoint.h"
#include "core/switch.h"
#include "core/tick.h"
#include "observe/tracing.h"
#include "runtime/binding.h"

/* Returns the capability, or NULL if a foreign call lost it. */
static weft_cap *run_stackful(struct worker *worker, weft_cap *cap, struct thread *t)
{
    ASSERT(state_next(&t->state) != NEXT_BOUND || t->stack->worker == worker); /* Note [Bound threads] */
    struct context *to = weft__prepare_switch(cap, t);
    if (cap->next) { /* it found no stack; another thread may free one, or Linux some memory */
        cap->next = NULL;
        cap->rt->policy->enqueue(cap->policy_state, &t->link, WEFT_CAUSE_YIELDED);
        return cap;
    }
    cap->may_block = true;
    if (is_sanitized(cap))
        return weft__switch_with_care(cap, worker, &worker->context, &worker->on_cpu, to);
    return context_switch(&worker->context, &worker->on_cpu, to, cap, KEEP_FP);
}

static bool run(struct worker *worker, weft_cap *cap, struct thread *t)
{
    for (unsigned turns = 0; is_on_cpu(t);) /* see Note [Off the stack first] */
        weft__back_off(&turns);
    if (state_next(&t->state) == NEXT_STEP) {
        weft__run_steps(cap, t);
    } else if (!run_stackful(worker, cap, t)) {
        weft__takeover_send_back(worker, cap);
        return false;
    }
    return true;
}

/* The next thread to run, or NULL if the capability should be idle. */
static struct thread *choose(weft_cap *cap)
{
    uint32_t attention = cap_enter(cap);
    cap->tracing.just_stopped = false;
    if (attention & ~ATTEND_PASSIVE) {
        weft__attend(cap);
        attention = peek(&cap->attention);
    }
    cap->diverted &= ~(DIVERT_ONCE | DIVERT_BOUND);
    if (attention & ATTEND_PREEMPT)
        cap_lower(cap, ATTEND_PREEMPT);
    if (attention & ATTEND_STOP)
        return NULL;
    if (attention & ATTEND_DISABLED && weft__pass_work_on(cap))
        return NULL;
    struct thread *next = pick_next(cap);
    if (next && attention & ATTEND_PREEMPT && !(cap->diverted & DIVERT_TIMED))
        weft__slice_begin(cap, next);
    return next;
}

void weft__schedule(struct worker *worker, weft_cap *cap)
{
    set_current_cap(cap);
    worker->loop_frame = __builtin_frame_address(0);
    bool holds_cap = true;
    if (peek(&cap->active)) { /* it was taken over from another worker */
        weft__cap_admit(cap);
        annotate_acquire(&cap->foreign.serial);
        cap->current = NULL;
        note_cpu(cap);
        weft__trace_worker_takes(worker, cap);
    } else {
        weft__trace_worker_takes(worker, cap);
        holds_cap = weft__activate(cap) || weft__rest(cap);
    }
    for (bool was_idle = true; holds_cap && !worker->successor;) {
        struct thread *t = cap->next ? cap->next : choose(cap);
        cap->next = NULL;
        if (t && was_idle)
            weft__become_busy(cap);
        was_idle = !t;
        if (involves_binding(worker, t) && !weft__binding_admit(worker, cap, t))
            continue;
        holds_cap = t ? run(worker, cap, t) : weft__idle(cap);
    }
    weft__trace_worker_takes(worker, NULL);
    if (worker->successor)
        weft__takeover_to_successor(worker);
    set_current_cap(&weft__nowhere);
}
