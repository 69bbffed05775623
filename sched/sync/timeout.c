/* Timeouts. As in GHC, a helper thread sleeps and then throws an exception that nothing else can equal.
 * The caller joins the helper before it takes the throw back, so none can arrive late. */
#include <weft/semaphore.h>
#include <weft/timeout.h>

#include "core/throw.h"
#include "sync/cleanup.h"

/* It is on the caller's stack, and its address is the exception. */
struct timeout {
    weft_semaphore finished;
    weft_deadline deadline;
    weft_tid target;
    bool is_armed;
};

/* Its result is why it threw, or 0. Whatever keeps it from waiting makes it throw early, rather than never. */
static weft_step_next watch_the_clock(weft_step *step)
{
    struct timeout *timeout = (struct timeout *)step->state;
    if (!timeout->is_armed) {
        timeout->is_armed = true;
        return weft_step_wait(step, weft_on_acquire(&timeout->finished), timeout->deadline);
    }
    if (step->status == 0 || step->status == WEFT_ESHUTDOWN)
        return weft_step_done(step, 0);
    if (weft_cancel(timeout->target, (weft_word)timeout) == WEFT_ENOMEM)
        return weft_step_wait(step, weft_on_acquire(&timeout->finished), WEFT_NOW); /* and try again */
    return weft_step_done(step, (weft_word)step->status);
}

/* Returns: why the helper's exception was raised in the caller, or 0 if it was not. */
static int disarm(struct timeout *timeout, weft_tid helper)
{
    weft_word why = 0;
    weft_semaphore_release(&timeout->finished, 1);
    while (wait_regardless(weft_on_join(helper, &why)) == WEFT_ESHUTDOWN)
        continue;
    return why && weft__throw_retract((weft_word)timeout) ? (int)why : 0;
}

int weft_timeout(weft_fn fn, weft_word arg, weft_word *result, weft_deadline deadline)
{
    static const weft_clause_kind holds_arg = {.gives_value = true};
    weft_cap *cap = current_cap();
    int error = fn ? safepoint(&cap, &holds_arg, &arg) : WEFT_EINVAL;
    if (error || (error = kernel_leave(cap, cap->may_block ? 0 : WEFT_ECONTEXT)))
        return error;
    struct thread *self = cap->current;
    bool was_raised = state_has_throws(&self->state, THROWS_RAISED);
    struct timeout timeout = {.deadline = deadline, .target = peek(&self->id)};
    weft_tid helper = 0;
    if (deadline.at != NEVER &&
        (error = weft_spawn_stackless(watch_the_clock, (weft_word)&timeout, NULL, &helper)))
        return error;
    weft_word value = fn(arg);
    if (helper && (error = disarm(&timeout, helper)))
        return error;
    if (!was_raised && state_has_throws(&self->state, THROWS_RAISED))
        return WEFT_ETHROWN;
    if (result)
        *result = value;
    return 0;
}
