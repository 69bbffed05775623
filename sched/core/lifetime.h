/* How threads begin and end. */
#ifndef WEFT_CORE_LIFETIME_H
#define WEFT_CORE_LIFETIME_H

#include "core/gate.h"
#include "core/safepoint.h"
#include "core/throw.h"

/* Everything that is needed to make a thread. */
struct birth {
    weft_fn fn;        /* for a thread with a stack */
    weft_step_fn step; /* for a stackless one */
    weft_word arg;
    const void *site; /* the address that the spawn was called from */
    weft_masking masking;
    struct label *label;
    unsigned stack_class;
    bool pinned;
    bool is_wrapped; /* see program_word() */
    unsigned home;   /* where it is pinned */
    weft_word hint;  /* for the policy */
};

/* core/spawn.c */

/* Check `opts`, which may be NULL, and fill them in. The caller is outside the capability. */
int weft__birth_options(weft_runtime *rt, struct birth *birth, const weft_spawn_opts *opts);

/* From inside the capability, perhaps as a guest. It takes over the reference to the label, even if it fails. */
int weft__spawn(weft_cap *cap, const struct birth *birth, weft_tid *out);

/* core/start.c */

/* Give a new thread a stack, and return the context that runs it; NULL as from weft__stack_take(). */
struct context *weft__start(weft_cap *cap, struct thread *t);

INLINE void give_stack(struct thread *t, struct stack *stack)
{
    t->stack = stack;
    stack->owner = t;
    state_set_next(&t->state, NEXT_RESUME);
}

/* Give the thread a stack that is parked, and return the context that runs the thread. */
INLINE struct context *start_on(struct thread *t, struct stack *stack)
{
    give_stack(t, stack);
    context_reset_fp(stack->parked);
    return stack->parked;
}

/* core/step.c */

/* From the worker's loop: run a stackless thread until it waits, yields or ends. */
void weft__run_steps(weft_cap *cap, struct thread *t);

/* core/join.c */

/* The thread's function has returned, and `attention` has a flag raised. */
void weft__attend_at_end(weft_cap *cap);

/* The `locate` of clauses whose key is a thread's id. */
INLINE int locate_thread(weft_cap *cap, void *key, void **object)
{
    struct thread *t = table_find(&cap->rt->memory.threads, (weft_tid)key);
    if (unlikely(!t))
        return WEFT_ESTALE;
    if (unlikely(cap->shared))
        prefetch_to_write(t); /* so that the record's two lines come together */
    *object = &t->gate;
    return 0;
}

/* gate_apply() on the gate of the thread with that id, or WEFT_ESTALE. */
INLINE int thread_apply(weft_tid id, weft_attempt_fn operation, weft_word *word)
{
    weft_cap *cap = enter_current_cap();
    if (unlikely(!cap))
        return WEFT_ECONTEXT;
    struct thread *t = table_find(&cap->rt->memory.threads, id);
    if (unlikely(!t))
        return cap_leave_with(cap, WEFT_ESTALE);
    gate_lock(cap, &t->gate);
    int status = likely(thread_id(t) == id) ? operation(cap, &t->gate, word) : WEFT_ESTALE;
    gate_unlock(cap, &t->gate);
    return cap_leave_with(cap, status);
}

INLINE int status_of_ended(const struct thread *t)
{
    return unlikely(state_next(&t->state) == NEXT_KILLED) ? WEFT_EKILLED : 0;
}

/* Make the id stale and recycle the record, whose gate is locked. One whose generations are used up is
 * retired instead, so that no id ever comes round again. */
INLINE void thread_free(weft_cap *cap, struct thread *t)
{
    weft_tid id = peek(&t->id);
    poke(&t->id, id ^ TID_FREE);
    struct label *label = peek(&t->label);
    if (unlikely(label)) {
        poke(&t->label, NULL);
        label_shelve(&cap->labels, label);
    }
    if (likely(id < TID_SPARE_BIT - TID_GENERATION))
        cache_put(&cap->memory.records, &cap->rt->memory.threads.depot, &t->link);
}

/* Enter the capability and end the current thread. Its record may be gone afterwards. */
INLINE void thread_end(weft_cap *cap, struct thread *t, weft_word result)
{
    if (unlikely(cap_announce(cap) & ~ATTEND_SHARED))
        weft__attend_at_end(cap);
    if (unlikely(cap->observes_life))
        weft__observe_end(cap, t);
    cap->current = NULL;
    bool killed = unlikely(state_has_throws(&t->state, THROWS_RAISED));
    gate_enter(cap, &t->gate, WEFT_WHY_JOIN);
    t->word = killed ? t->exception : result;
    state_set_next(&t->state, killed ? NEXT_KILLED : NEXT_FINISHED);
    if (unlikely(t->gate.queues[THROWERS]))
        weft__throws_discard(cap, t);
    bool is_joined = false;
    for (weft_waiter *waiter; !is_joined && (waiter = gate_claim(cap, &t->gate, JOINERS));) {
        is_joined = waiter->word == JOINS;
        waiter_wake(cap, waiter, status_of_ended(t), t->word);
    }
    if (is_joined || t->gate.state & LIFE_DETACHED)
        thread_free(cap, t);
    else
        t->gate.state |= LIFE_ENDED;
    gate_unlock(cap, &t->gate);
}

#endif
