/* The scheduler's state machine, replayed from events. Every subcommand watches this one copy of it.
 * It forgets a thread when that finishes, and makes the best of a log that breaks the rules. */
#ifndef WEFT_TOOL_REPLAY_H
#define WEFT_TOOL_REPLAY_H

#include "reader.h"

/* An interned label or span name. Once a log has shown too many, the rest share one. */
typedef struct name {
    void *notes; /* the observer's; freed with g_free() */
    char text[];
} name;

typedef struct span {
    struct span *outer;
    name *name;
    uint64_t start;
    uint64_t serial; /* the same in each replay of a log */
    unsigned depth;
} span;

typedef enum thread_state { RUNNABLE, RUNNING, BLOCKED, THREAD_STATES } thread_state;

typedef struct thread {
    uint32_t id;
    thread_state state;
    uint64_t since;
    name *label;
    reason_set why;        /* while BLOCKED */
    span *span;            /* the innermost */
    uint32_t unseen_spans; /* open ones nested too deeply to keep */
    uint16_t cap;          /* where it runs or queues */
    uint16_t ran_on;       /* where it last ran, or WIRE_NO_CAP */
    name *origin;          /* from a wake-up to the next stop: see Note [Chains] */
    bool woken;            /* while RUNNABLE: it came from BLOCKED */
    void *notes;           /* the observer's */
} thread;

/* Who ended a wait: a thread, or with id 0 something else, such as "(timer)". */
typedef struct waker {
    uint32_t id;
    name *label;
} waker;

typedef struct capability {
    bool exists;
    bool paused;
    wire_waker next_waker;
    uint64_t overdue; /* of the next wakeup */
    thread *running;
    waker last_stopped;
    uint64_t last_event, since;
    uint64_t running_time, paused_time, runs, arrivals;
} capability;

typedef enum fault_kind {
    CERTAIN,
    UNLESS_CUT,    /* another capability's lost events could explain it */
    UNKNOWN_THREAD /* likewise, unless the thread is known to have finished */
} fault_kind;

/* Any of these may be NULL. */
typedef struct observer {
    void (*on_leave)(void *self, thread *t); /* t is about to leave its state; if BLOCKED, see replay.waker */
    void (*on_enter)(void *self, thread *t);
    void (*on_gone)(void *self, thread *t); /* it has finished, or the log has ended */
    void (*on_span_begin)(void *self, thread *t);
    void (*on_span_end)(void *self, thread *t, bool finished);
    void (*on_pause)(void *self, uint64_t start); /* a pause has just ended */
    void (*on_fault)(void *self, const event *e, fault_kind kind, const char *what);
} observer;

/* Note [Chains]
 * ~~~~~~~~~~~~~
 * In a convoy each waiter is woken by the one before it, which says nothing of the cause. So a thread that
 * was woken from some reasons, and before its next stop wakes another from the same, passes its origin on.
 *
 * Note [Late timers]
 * ~~~~~~~~~~~~~~~~~~
 * A capability that is hogged fires its timers late. The thread could have run from its deadline on, so
 * that is when its wait ends: while observers hear of it, `now` is turned back. */
typedef struct replay {
    const header *header;
    observer observer;
    void *self;
    uint64_t start, now; /* it never falls, but see Note [Late timers] */
    bool started, ended;
    waker waker;
    GHashTable *threads;
    GHashTable *labels, *span_names;
    name *unlabelled, *still_waiting, *wakers[WIRE_WAKERS];
    capability *caps;
    unsigned cap_count;
    unsigned paused_caps;
    uint64_t pause_start;
    uint64_t spans;
} replay;

void replay_init(replay *r, const header *h, observer o, void *self);
void replay_event(replay *r, const event *e);
void replay_end(replay *r); /* closes whatever is open, as of the last event */
void replay_clear(replay *r);

thread *replay_thread(const replay *r, uint32_t id); /* or NULL */

static inline thread *replay_running(const replay *r, uint16_t cap)
{
    return cap < r->cap_count ? r->caps[cap].running : NULL;
}

/* In on_leave, of a BLOCKED thread. */
static inline name *replay_origin(const replay *r, const thread *t)
{
    return t->origin ? t->origin : r->waker.label;
}

/* Who would cause a wakeup written on `cap` now. In weft, a thread wakes its joiner after its last stop. */
static inline waker replay_waker(const replay *r, uint16_t cap)
{
    const thread *t = replay_running(r, cap);
    wire_waker cause = cap < r->cap_count ? r->caps[cap].next_waker : WIRE_BY_RUNTIME;
    if (cause == WIRE_BY_THREAD && t)
        return (waker){t->id, t->label};
    if (cause == WIRE_BY_THREAD && r->header->from_weft && r->caps[cap].last_stopped.id)
        return r->caps[cap].last_stopped;
    return (waker){0, r->wakers[cause]};
}

#endif
