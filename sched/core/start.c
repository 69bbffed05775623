/* What a stack does: it runs one thread after another, and is parked in between. */
#include "core/lifetime.h"
#include "core/switch.h"

/* A thread has ended, so its promise of a stack can serve for another. A capability hoards only so many. */
INLINE void return_promise(weft_cap *cap, unsigned size_class)
{
    if (unlikely(++cap->memory.stacks[size_class].promises >
                 2 * cap->rt->memory.stacks.classes[size_class].promise_batch))
        weft__stacks_return_promises(cap, size_class);
}

/* A new thread that follows one that has ended takes its stack over, with no switch at all. */
INLINE weft_cap *find_next_thread(weft_cap *cap, struct stack *stack)
{
    unsigned size_class = stack->size_class;
    return_promise(cap, size_class);
    struct thread *next = pick_next(cap);
    if (next && state_next(&next->state) == NEXT_START && next->stack_class == size_class) {
        give_stack(next, stack);
        reset_fp();
        begin_run(cap, next);
        return cap;
    }
    cache_put(&cap->memory.stacks[size_class].warm, &cap->rt->memory.stacks.classes[size_class].depot,
              &stack->link);
    return switch_to(cap, next, !cap->diverted, &stack->parked, &cap->worker->on_cpu, DROP_FP);
}

static NOINLINE void run_threads(weft_cap *cap)
{
    *(void *volatile *)__builtin_frame_address(0) = NULL; /* the chain of frame pointers ends in our caller */
    if (is_sanitized(cap))
        weft__arrive_sanitized();
    struct stack *stack = cap->current->stack;
    for (;;) {
        struct thread *self = cap->current;
        weft_fn fn = (weft_fn)self->waiter.word;
        weft_word arg = self->word;
        self->waiter.form = FORM_ALONE;
        cap_leave(cap);
        weft_word result = fn(arg);
        cap = current_cap();
        thread_end(cap, self, result);
        cap = find_next_thread(cap, stack);
    }
}

/* If the compiler knew that the call never returns, its return address would lie outside this function. */
static void weft_thread_entry(void *cap)
{
    void (*volatile run)(weft_cap *) = run_threads;
    OUTERMOST_FRAME();
    run(cap);
    __builtin_trap();
}

struct context *weft__start(weft_cap *cap, struct thread *t)
{
    struct stack *stack = weft__stack_take(cap, t->stack_class);
    if (!stack)
        return NULL;
    if (!stack->parked) {
        weft__stack_stagger(cap, stack);
        stack->parked = context_create(stack_top(stack), weft_thread_entry);
    }
    return start_on(t, stack);
}
