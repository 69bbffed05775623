/* Spawning, putting and sending through a port. The caller enters the capability as a guest.
 *
 * Note [Errands]
 * ~~~~~~~~~~~~~~
 * Only a thread can stand in a gate's queue. So a put or a send that has to wait becomes an errand: a
 * stackless proxy waits, and reports to the caller, whose OS thread sleeps. A proxy does not run between
 * runs, but the caller must not wait for the next: the root may have taken the value and returned, and the host may
 * now be joining the caller's OS thread. So the errand is *settled*, once, by whoever first knows its outcome: the
 * proxy, the end of a run, or the caller at its deadline. */
#include "core/lifetime.h"
#include "core/wait.h"
#include "io/port.h"
#include "os/memory.h"
#include "sync/visit.h"

#define PROXY_PAUSE (100 * WEFT_US) /* past the deadline, for a proxy that is about to wait or to report */

enum stage { DISPATCHED, BEGUN, SETTLED };

/* The harbour's lock guards it. The proxy lives at least until it is settled. */
struct errand {
    weft_link link;
    struct harbour *harbour;
    weft_clause clause; /* its status is the outcome */
    weft_tid proxy;
    enum stage stage;
    unsigned owners;
    struct parker parker;
};

/* The OS threads that use ports are dealt out among the capabilities, so that they do not all queue for one. Each
 * keeps to its own, which spares it from waking them all. If that one has just been disabled, it passes the work
 * on. Relaxed: the number guards nothing. */
static weft_cap *enter_as_guest(weft_runtime *rt)
{
    static _Atomic unsigned outsiders;
    static _Thread_local unsigned number; /* from 1 */
    if (unlikely(!number))
        number = atomic_fetch_add_explicit(&outsiders, 1, memory_order_relaxed) + 1;
    return weft__guest_enter_at(rt->caps[(number - 1) % enabled_caps(rt)]);
}

static weft_cap *enter_as_caller(weft_runtime *rt)
{
    return current_cap()->rt == rt ? enter_current_cap() : enter_as_guest(rt);
}

static void leave_as_caller(weft_cap *cap)
{
    if (current_cap() == cap)
        cap_leave(cap);
    else
        weft__guest_leave(cap);
}

static int spawn(weft_port *port, struct birth birth, const weft_spawn_opts *opts, weft_tid *out)
{
    int error = weft__port_enter(port);
    if (error)
        return error;
    if (!(error = weft__birth_options(port->rt, &birth, opts))) {
        weft_cap *cap = enter_as_caller(port->rt);
        error = weft__spawn(cap, &birth, out);
        leave_as_caller(cap);
    }
    return weft__port_leave(port, error);
}

int weft_port_spawn(weft_port *port, weft_fn fn, weft_word arg, const weft_spawn_opts *opts, weft_tid *out)
{
    return spawn(port, (struct birth){.fn = fn, .arg = arg, .site = __builtin_return_address(0)}, opts, out);
}

int weft_port_spawn_stackless(weft_port *port, weft_step_fn fn, weft_word state, const weft_spawn_opts *opts,
                              weft_tid *out)
{
    return spawn(port, (struct birth){.step = fn, .arg = state, .site = __builtin_return_address(0)}, opts,
                 out);
}

static int attempt(weft_cap *cap, weft_clause clause)
{
    if (peek(&cap->attention) & ATTEND_SHUTDOWN)
        return WEFT_ESHUTDOWN;
    return wait_begin(cap, clause.kind, clause.object, &clause.word, false);
}

/* These three are called with the harbour's lock held. */

static void settle(weft_runtime *rt, struct errand *errand, int status)
{
    ASSERT(errand->stage != SETTLED); /* see Note [Errands] */
    errand->stage = SETTLED;
    errand->clause.status = status;
    ring_remove(&errand->harbour->errands, &errand->link);
    rt->platform->unpark(rt->platform, &errand->parker);
}

static void disown_and_unlock(weft_runtime *rt, struct errand *errand)
{
    bool was_last = --errand->owners == 0;
    pthread_mutex_unlock(&errand->harbour->lock);
    if (was_last)
        release(&rt->allocator, errand, sizeof *errand);
}

static struct thread *proxy_of(weft_runtime *rt, const struct errand *errand)
{
    return table_find(&rt->memory.threads, errand->proxy);
}

static weft_step_next run_errand(weft_step *step)
{
    struct errand *errand = (struct errand *)step->state;
    weft_runtime *rt = current_cap()->rt;
    pthread_mutex_lock(&errand->harbour->lock);
    if (errand->stage == DISPATCHED) {
        errand->stage = BEGUN;
        pthread_mutex_unlock(&errand->harbour->lock);
        return weft_step_wait(step, errand->clause, WEFT_NEVER);
    }
    if (errand->stage == BEGUN)
        settle(rt, errand, step->status);
    disown_and_unlock(rt, errand);
    return weft_step_done(step, 0);
}

/* Nothing runs, so a proxy that has begun either waits or has its outcome. */
static int outcome_at_rest(weft_cap *cap, const struct errand *errand)
{
    if (errand->stage == DISPATCHED)
        return attempt(cap, errand->clause);
    const struct thread *proxy = proxy_of(cap->rt, errand);
    return peek(&proxy->claim) & CLAIM_WAITING ? WEFT_MUST_WAIT : proxy->waiter.status;
}

void weft__errands_settle(weft_runtime *rt, struct attachment *attachment)
{
    struct harbour *harbour = (struct harbour *)attachment;
    pthread_mutex_lock(&harbour->lock);
    bool has_errands = harbour->errands;
    pthread_mutex_unlock(&harbour->lock);
    if (!has_errands)
        return;
    weft_cap *cap = weft__guest_enter(rt);
    pthread_mutex_lock(&harbour->lock);
    FOR_EACH_IN_RING (struct errand, errand, harbour->errands) {
        int status = outcome_at_rest(cap, errand);
        if (status != WEFT_MUST_WAIT)
            settle(rt, errand, status);
    }
    pthread_mutex_unlock(&harbour->lock);
    weft__guest_leave(cap);
}

/* No guest and no proxy can be active. Once a proxy has begun, its own wait holds the value. */
void weft__errands_visit(struct attachment *attachment, const weft_visitor *visitor)
{
    FOR_EACH_IN_RING (struct errand, errand, ((struct harbour *)attachment)->errands)
        if (errand->stage == DISPATCHED)
            visit_slot(visitor, &errand->clause.word, WEFT_SLOT_OUTGOING);
}

/* Settle the errand as timed out, unless the proxy is about to wait or to report. Then the caller tries again soon. */
static void time_out(weft_runtime *rt, struct errand *errand)
{
    weft_cap *cap = weft__guest_enter(rt);
    pthread_mutex_lock(&errand->harbour->lock);
    struct thread *proxy = errand->stage == BEGUN ? proxy_of(rt, errand) : NULL;
    bool withdraws = proxy && weft__wait_interrupt(cap, proxy, WEFT_ETIMEDOUT);
    if (withdraws)
        make_ready(cap, proxy, WEFT_CAUSE_WOKEN, false);
    if (withdraws || errand->stage == DISPATCHED)
        settle(rt, errand, WEFT_ETIMEDOUT);
    pthread_mutex_unlock(&errand->harbour->lock);
    weft__guest_leave(cap);
}

static int await_outcome(weft_runtime *rt, struct errand *errand, weft_deadline deadline)
{
    for (;;) {
        rt->platform->park(rt->platform, &errand->parker, deadline.at, NULL);
        if (deadline.at != NEVER && weft_now() >= deadline.at) {
            time_out(rt, errand);
            deadline = weft_after(PROXY_PAUSE);
        }
        pthread_mutex_lock(&errand->harbour->lock);
        if (errand->stage == SETTLED)
            break;
        pthread_mutex_unlock(&errand->harbour->lock);
    }
    int status = errand->clause.status;
    disown_and_unlock(rt, errand);
    return status;
}

/* Returns: WEFT_MUST_WAIT, or a failure. */
static int dispatch(weft_cap *cap, struct harbour *harbour, weft_clause clause, struct errand **out)
{
    struct errand *errand = allocate(&cap->rt->allocator, sizeof *errand, _Alignof(struct errand));
    if (!errand)
        return WEFT_ENOMEM;
    *errand = (struct errand){.harbour = harbour, .clause = clause, .owners = 2};
    struct birth birth = {.step = run_errand, .arg = (weft_word)errand, .site = weft_port_put};
    pthread_mutex_lock(&harbour->lock);
    int error = weft__spawn(cap, &birth, &errand->proxy);
    if (!error) {
        proxy_of(cap->rt, errand)->gate.state |= LIFE_DETACHED;
        ring_add(&harbour->errands, &errand->link, false);
        *out = errand;
    }
    pthread_mutex_unlock(&harbour->lock);
    if (error)
        release(&cap->rt->allocator, errand, sizeof *errand);
    return error ? error : WEFT_MUST_WAIT;
}

static int perform_as_guest(weft_port *port, weft_clause clause, weft_deadline deadline)
{
    struct errand *errand = NULL;
    weft_cap *cap = enter_as_guest(port->rt);
    int status = attempt(cap, clause);
    if (status == WEFT_MUST_WAIT)
        status = deadline.at <= weft_now()                   ? WEFT_ETIMEDOUT
                 : current_cap()->rt || is_stopper(port->rt) ? WEFT_ECONTEXT
                                                             : dispatch(cap, port->harbour, clause, &errand);
    weft__guest_leave(cap);
    return errand ? await_outcome(port->rt, errand, deadline) : status;
}

static int perform(weft_port *port, weft_clause clause, weft_deadline deadline)
{
    int error = weft__port_enter(port);
    if (error)
        return error;
    bool is_insider = current_cap()->rt == port->rt;
    return weft__port_leave(port, is_insider ? weft_wait(clause, deadline)
                                             : perform_as_guest(port, clause, deadline));
}

int weft_port_put(weft_port *port, weft_mvar *m, weft_word value, weft_deadline deadline)
{
    return perform(port, weft_on_put(m, value), deadline);
}

int weft_port_send(weft_port *port, weft_chan *c, weft_word value, weft_deadline deadline)
{
    return perform(port, weft_on_send(c, value), deadline);
}
