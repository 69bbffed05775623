/* Stackless threads. They run on their worker's own stack, and wait as stackful ones do, but with the
 * switch left out: begin the wait, return to the worker's loop, and end it before the next step. */
#include "core/lifetime.h"
#include "core/wait.h"
#include "os/memory.h"

static int make_room_for_clauses(weft_cap *cap, size_t n)
{
    if (n <= cap->steps.clause_room)
        return 0;
    weft_clause *larger = allocate(&cap->rt->allocator, 2 * n * sizeof *larger, _Alignof(weft_clause));
    if (!larger)
        return WEFT_ENOMEM;
    release(&cap->rt->allocator, cap->steps.clauses, cap->steps.clause_room * sizeof *larger);
    cap->steps.clauses = larger;
    cap->steps.clause_room = 2 * n;
    return 0;
}

weft_step_next weft_step_select(weft_step *step, const weft_clause *clauses, size_t n, weft_deadline deadline)
{
    weft_cap *cap = CONTAINER_OF(step, weft_cap, steps.step);
    int error = weft__select_check(clauses, n);
    step->error = error ? error : make_room_for_clauses(cap, n);
    cap->steps.clause_count = step->error ? 0 : n;
    for (size_t i = 0; i < cap->steps.clause_count; i++)
        cap->steps.clauses[i] = clauses[i];
    step->deadline = deadline;
    return WEFT_STEP_SELECT;
}

weft_step_next weft_step_sleep(weft_step *step, weft_ns duration)
{
    return duration > 0 ? weft_step_wait(step, on_deadline(weft_after(duration)), WEFT_NEVER)
                        : WEFT_STEP_YIELD;
}

/* Each of these returns whether the thread now belongs to a queue. If not, its outcome is in its waiter. */

INLINE bool fail(struct thread *self, int error)
{
    set_outcome(self, -1, error, 0);
    return false;
}

INLINE bool begin_wait(weft_cap *cap, struct thread *self, const weft_step *step)
{
    if (unlikely(!step->kind))
        return fail(self, WEFT_EINVAL);
    if (step->deadline.at != NEVER || unlikely(step->kind->left))
        return weft__select_begin(cap, &(weft_clause){step->kind, step->object, step->word, NULL, 0}, 1,
                                  step->deadline, NULL, false);
    weft_word word = step->word;
    int status = wait_begin(cap, step->kind, step->object, &word, true);
    if (status == WEFT_MUST_WAIT)
        return true;
    set_outcome(self, status == WEFT_ETHROWN ? -1 : 0, status, status_has_result(status) ? word : 0);
    return false;
}

INLINE bool obey(weft_cap *cap, struct thread *self, weft_step_next request)
{
    const weft_step *step = &cap->steps.step;
    if (request == WEFT_STEP_WAIT)
        return begin_wait(cap, self, step);
    if (request == WEFT_STEP_YIELD) {
        set_outcome(self, -1, 0, 0);
        requeue(cap, self, WEFT_CAUSE_YIELDED);
        return true;
    }
    if (request != WEFT_STEP_SELECT || step->error)
        return fail(self, request == WEFT_STEP_SELECT ? step->error : WEFT_EINVAL);
    return weft__select_begin(cap, cap->steps.clauses, cap->steps.clause_count, step->deadline, NULL, false);
}

/* The details of a step's request lie in the capability, where the next step would overwrite them. So the request
 * is dealt with first, and only then does the thread give way. */
static NOINLINE bool obey_at_safepoint(weft_cap *cap, struct thread *self, weft_step_next request)
{
    if (cap_enter(cap) & ATTEND_HOLDING)
        weft__world_resume(cap->rt);
    bool gives_way = weft__attend(cap);
    weft_clause awaited = {.kind = request == WEFT_STEP_WAIT ? cap->steps.step.kind : NULL};
    int error = weft__safepoint_verdict(cap, &awaited, awaited.kind != NULL);
    if (error ? fail(self, error) : obey(cap, self, request))
        return true;
    if (gives_way)
        weft__requeue_preempted(cap, self);
    return gives_way;
}

/* The thread now belongs to a queue. */
INLINE void let_go_of(weft_cap *cap, struct thread *self)
{
    cap->current = NULL;
    annotate_release(&self->on_cpu);
    /* Release: this capability has done with the thread. Pairs with is_on_cpu(). */
    atomic_store_explicit(&self->on_cpu, false, memory_order_release);
}

/* Returns whether the thread is to be stepped again at once. */
INLINE bool run_step(weft_cap *cap, struct thread *self)
{
    weft_step *step = &cap->steps.step;
    step->state = self->word;
    step->status = self->waiter.status;
    step->chosen = self->waiter.clause;
    step->value = self->waiter.word;
    self->waiter.holds_value = false;
    cap_leave(cap);
    weft_step_next request = self->step(step);
    if (request == WEFT_STEP_DONE) {
        thread_end(cap, self, step->state);
        return false;
    }
    self->word = step->state;
    if (!(enter_at_clear_safepoint(cap) ? obey(cap, self, request) : obey_at_safepoint(cap, self, request)))
        return true;
    let_go_of(cap, self);
    return false;
}

/* Finish the wait from which the thread has been woken. Returns false if it must wait again. */
static NOINLINE bool finish_wait(weft_cap *cap, struct thread *self)
{
    if (self->waiter.form == FORM_SEVERAL) {
        weft__select_end(cap, self);
        return true;
    }
    self->waiter.form = FORM_ALONE;
    weft_step retry = {
        .kind = self->waiter.retry, .object = (void *)self->waiter.word, .deadline = WEFT_NEVER};
    if (!begin_wait(cap, self, &retry))
        return true;
    let_go_of(cap, self);
    return false;
}

void weft__run_steps(weft_cap *cap, struct thread *t)
{
    cap->may_block = false;
    do {
        begin_run(cap, t);
        if (unlikely(t->waiter.form >= FORM_SEVERAL) && !finish_wait(cap, t))
            return;
        t->waiter.form = FORM_ALONE;
        while (run_step(cap, t))
            continue;
        t = unlikely(peek(&cap->attention) & ATTEND_GIVE_WAY) ? NULL : pick_next(cap);
    } while (likely(t && state_next(&t->state) == NEXT_STEP && !is_on_cpu(t)));
    cap->next = t;
}
