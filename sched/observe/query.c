/* Asking about threads and capabilities, and naming threads. */
#include <stdio.h>
#include <urcu/arch.h>

#include "core/lifetime.h"
#include "observe/tracing.h"

weft_tid weft_self(void)
{
    const struct thread *self = current_cap()->current;
    return self ? peek(&self->id) : 0;
}

weft_runtime *weft_current_runtime(void)
{
    return current_cap()->rt;
}

int weft_current_cap(void)
{
    const weft_cap *cap = current_cap();
    return cap->rt ? cap->index : WEFT_ECONTEXT;
}

int weft_cap_count(void)
{
    const weft_runtime *rt = current_cap()->rt;
    return rt ? (int)enabled_caps(rt) : WEFT_ECONTEXT;
}

/* A wait counts only once it has been published. A foreign call is never published, so it counts at once.
 * Acquire: what the thread did before it waited. Pairs with claim_replace() in wait_publish(). A wait that was
 * published under a bias needs none: either the bias is this capability's, or locking the gate has revoked it. */
static int read_state(weft_cap *cap, void *object, weft_word *out)
{
    (void)cap;
    struct thread *t = thread_of_gate(object);
    struct state state = state_snapshot(&t->state);
    cmm_smp_rmb(); /* so that the claim is not that of an earlier wait */
    bool is_published = atomic_load_explicit(&t->claim, memory_order_acquire) & CLAIM_WAITING;
    if (!is_published && state_is_blocked(&state) && state_reasons(&state) != WEFT_WHY_FOREIGN)
        state_unblock(&state);
    *(struct state *)*out = state;
    return 0;
}

static int state_of(weft_tid t, struct state *state)
{
    return thread_apply(t, read_state, &(weft_word){(weft_word)state});
}

int weft_why_blocked(weft_tid t, weft_reasons *out)
{
    struct state state;
    int error = state_of(t, &state);
    if (!error && out)
        *out = state_reasons(&state);
    return error;
}

int weft_thread_status(weft_tid t, weft_status *out)
{
    struct state state;
    int error = state_of(t, &state);
    if (!error && out)
        *out = state_status(&state);
    return error;
}

/* It takes over the reference to the new label. */
static int swap_label(weft_cap *cap, void *object, weft_word *label)
{
    struct thread *t = thread_of_gate(object);
    /* Release: publishes the text. Pairs with the acquires in key_of() and report_laggard(). */
    struct label *old = atomic_exchange_explicit(&t->label, (struct label *)*label, memory_order_release);
    if (old)
        label_shelve(&cap->labels, old);
    if (traces_threads(cap) && !(t->gate.state & LIFE_ENDED))
        weft__trace_label(cap, t);
    return 0;
}

int weft_set_label(weft_tid t, const char *text)
{
    weft_runtime *rt = weft_current_runtime();
    struct label *label;
    int error = rt ? weft__label_intern(rt, text, &label) : WEFT_ECONTEXT;
    if (error)
        return error;
    if ((error = thread_apply(t, swap_label, &(weft_word){(weft_word)label})))
        label_release(label);
    return error;
}

static int copy_label(weft_cap *cap, void *object, weft_word *out)
{
    (void)cap;
    const struct label *label = peek(&thread_of_gate(object)->label);
    if (label)
        memcpy((char *)*out, label->text, label->length + 1);
    return 0;
}

int weft_get_label(weft_tid t, char *text, size_t size)
{
    char copy[WEFT_MAX_LABEL + 1] = "";
    int error = thread_apply(t, copy_label, &(weft_word){(weft_word)copy});
    return error ? error : snprintf(text, text ? size : 0, "%s", copy);
}

int weft_get_stats(weft_runtime *rt, weft_stats *out)
{
    int error = weft__runtime_check(rt);
    if (error || !out)
        return error;
    pthread_mutex_lock(&rt->lock);
    *out = (weft_stats){.handoffs = rt->workers.handoffs};
    pthread_mutex_unlock(&rt->lock);
    FOR_EACH_CAP (cap, rt) {
        out->switches += peek(&cap->switches);
        out->steals_tried += peek(&cap->balance.steals_tried);
        out->steals_won += peek(&cap->balance.steals_won);
        out->threads_stolen += peek(&cap->balance.threads_stolen);
        out->sleeps += peek(&cap->balance.sleeps);
    }
    return 0;
}
