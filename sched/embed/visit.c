/* Showing a collector every word of the program's that the runtime holds: in stacks, waits, exceptions and fields.
 * The world is stopped. No capability but the stopper's is active, so nothing here takes a lock. */
#include "core/wait.h"
#include "embed/world.h"

struct visit {
    weft_runtime *rt;
    const weft_visitor *visitor;
    const struct context *caller; /* below the frames and the registers of whoever asked */
};

static void visit_range(const weft_visitor *visitor, uintptr_t low, const void *high)
{
    visitor->range(visitor->context, (const void *)(low & -sizeof(weft_word)), high);
}

/* The thread's saved stack pointer. A thread whose foreign call returns just now is switching away, so its new context
 * may be seen half written. That context itself lies below all the frames that matter, so its address is a safe bound
 * whenever its `sp` looks wrong. */
UNSANITIZED static uintptr_t lowest_frame(const struct thread *t)
{
    const struct context *context = *(struct context *const volatile *)&t->context;
    const void *sp = *(void *const volatile *)&context->sp;
    bool is_doubtful = is_on_stack(t->stack, context) && (!is_on_stack(t->stack, sp) || sp > (void *)context);
    return (uintptr_t)(is_doubtful ? context : sp);
}

/* The switch leaves every live register in a frame or in the context, which may lie in the red zone. */
static void visit_stack(const struct visit *visit, const struct thread *t)
{
    uintptr_t low = (uintptr_t)visit->caller->sp, bottom = (uintptr_t)t->stack->fiber.bottom;
    if (!is_on_stack(t->stack, visit->caller->sp))
        low = lowest_frame(t) - RED_ZONE;
    visit_range(visit->visitor, low > bottom ? low : bottom, stack_top(t->stack));
}

/* Only the stopper can be in the middle of a step, whose frames are on its worker's stack. */
static void visit_step(const struct visit *visit, weft_cap *cap)
{
    visit_slot(visit->visitor, &cap->steps.step.state, WEFT_SLOT_STATE);
    visit_slot(visit->visitor, &cap->steps.step.value, WEFT_SLOT_INCOMING);
    if (visit->visitor->range)
        visit_range(visit->visitor, (uintptr_t)visit->caller->sp, cap->worker->loop_frame);
}

static void visit_fields(const struct visit *visit, weft_owner owner, void *base)
{
    const struct field_layout *layout = &visit->rt->memory.fields;
    for (const struct field *field = layout->fields; field != layout->fields + layout->count; field++) {
        if (field->declared.owner != owner || !field->declared.is_root)
            continue;
        weft_word *words = weft_field_at(base, field->offset);
        for (size_t i = 0; i < field->declared.size / sizeof *words; i++)
            visit_slot(visit->visitor, &words[i], WEFT_SLOT_FIELD);
    }
}

static bool is_waiting(const struct thread *t)
{
    return peek(&t->claim) & CLAIM_WAITING;
}

/* While a thread waits its clauses hold the words, and afterwards its own waiter holds the outcome. */
static void visit_wait(const weft_visitor *visitor, struct thread *t)
{
    weft_waiter *own = &t->waiter;
    if (own->form == FORM_HOLDING) {
        for (size_t i = 0; i < own->word; i++)
            if (own->held[i].kind->gives_value)
                visit_slot(visitor, &own->held[i].word, WEFT_SLOT_OUTGOING);
    } else if (own->form == FORM_SEVERAL && is_waiting(t)) {
        for (size_t i = 0; i < own->set->count; i++)
            if (own->set->nodes[i].waiter.holds_value)
                visit_slot(visitor, &own->set->nodes[i].waiter.word, WEFT_SLOT_OUTGOING);
    } else if (own->holds_value) {
        visit_slot(visitor, &own->word, is_waiting(t) ? WEFT_SLOT_OUTGOING : WEFT_SLOT_INCOMING);
    }
}

/* An address on the thread's own stack is the exception of a weft_timeout(). */
static void visit_exception(const weft_visitor *visitor, const struct thread *t, weft_word *exception)
{
    if (!state_has_stack(&t->state) || !is_on_stack(t->stack, (const void *)*exception))
        visit_slot(visitor, exception, WEFT_SLOT_EXCEPTION);
}

/* Only throws that nobody waits for are shown here. Any other is a clause of its thrower, and is shown with that. */
static void visit_exceptions(const weft_visitor *visitor, struct thread *t)
{
    if (state_has_throws(&t->state, THROWS_RAISED))
        visit_exception(visitor, t, &t->exception);
    FOR_EACH_IN_RING (weft_waiter, thrower, t->gate.queues[THROWERS])
        if (thrower->form == FORM_ORPHAN)
            visit_exception(visitor, t, &thrower->word);
}

/* The only live threads that are on a CPU are the stopper and those in foreign calls. They have no wait to show. */
static void visit_thread(const struct visit *visit, struct thread *t)
{
    const weft_visitor *visitor = visit->visitor;
    enum what_next next = state_next(&t->state);
    if (state_has_ended(&t->state)) {
        visit_slot(visitor, &t->word, next == NEXT_KILLED ? WEFT_SLOT_EXCEPTION : WEFT_SLOT_RESULT);
        return;
    }
    bool is_running = is_on_cpu(t);
    if (next == NEXT_STEP && is_running)
        visit_step(visit, visit->rt->world.stopper);
    else if (!state_has_stack(&t->state))
        visit_slot(visitor, program_word(t), next == NEXT_STEP ? WEFT_SLOT_STATE : WEFT_SLOT_ARGUMENT);
    else if (visitor->range)
        visit_stack(visit, t);
    if (!is_running)
        visit_wait(visitor, t);
    visit_exceptions(visitor, t);
    visit_fields(visit, WEFT_PER_THREAD, t);
}

void weft__drop_spent_nodes(struct thread *t)
{
    if (state_has_ended(&t->state) || is_on_cpu(t) || t->waiter.form != FORM_SEVERAL || is_waiting(t))
        return;
    for (size_t i = 0; i < t->waiter.set->count; i++) {
        weft_waiter *node = &t->waiter.set->nodes[i].waiter;
        if (peek(&node->gate) && !waiter_gives_notice(node))
            waiter_unlink(peek(&node->gate), node);
    }
}

static void visit_roots(const struct visit *visit)
{
    weft_runtime *rt = visit->rt;
    ASSERT(is_stopper(rt));
    const weft_visitor *visitor = visit->visitor;
    for (uint32_t index = 0; index < table_size(&rt->memory.threads); index++) {
        struct thread *t = table_thread_at(&rt->memory.threads, index);
        if (!t)
            continue;
        weft__drop_spent_nodes(t);
        if (!visitor->thread || visitor->thread(visitor->context, thread_id(t), state_reasons(&t->state)))
            visit_thread(visit, t);
    }
    visit_slot(visitor, &rt->run.root_result, rt->run.root_status ? WEFT_SLOT_EXCEPTION : WEFT_SLOT_RESULT);
    FOR_EACH_CAP (cap, rt)
        visit_fields(visit, WEFT_PER_CAP, cap);
    FOR_EACH_ATTACHMENT (attachment, rt)
        if (attachment->kind->visit)
            attachment->kind->visit(attachment, visitor);
}

/* Visit `only`, or everything, below a frame that holds the caller's registers. */
static NOINLINE int visit_from_here(weft_runtime *rt, const weft_visitor *visitor, struct thread *only)
{
    if (!visitor)
        return WEFT_EINVAL;
    __builtin_unwind_init();
    struct context here;
    context_capture(&here);
    struct visit visit = {rt, visitor, &here};
    if (only)
        visit_thread(&visit, only);
    else
        visit_roots(&visit);
    return 0;
}

int weft_visit_roots(weft_runtime *rt, const weft_visitor *visitor)
{
    int error = weft__check_stopper(rt);
    return error ? error : visit_from_here(rt, visitor, NULL);
}

int weft_visit_thread(weft_runtime *rt, weft_tid t, const weft_visitor *visitor)
{
    int error = weft__check_stopper(rt);
    if (error)
        return error;
    struct thread *only = table_find(&rt->memory.threads, t);
    return only ? visit_from_here(rt, visitor, only) : WEFT_ESTALE;
}
