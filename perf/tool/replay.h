/* The scheduler's state machine, replayed from events. Each subcommand is an *observer* of this one copy.
 * It forgets a thread when that finishes, and makes the best of a log that breaks the rules. */
#ifndef WEFT_TOOL_REPLAY_H
#define WEFT_TOOL_REPLAY_H

#include "reader.h"

/* An interned label, or name of a span or an object. Once a log has shown too many, the rest share one. */
typedef struct name {
    void *notes;      /* the observer's; freed with g_free() */
    uint64_t address; /* of an object that the program did not name, or 0 */
    char text[];
} name;

typedef struct span {
    struct span *outer;
    name *name;
    uint64_t start;
    uint64_t serial; /* the same in each replay of a log */
    unsigned depth;
    void *notes; /* the observer's */
} span;

/* Something that threads wait on. See Note [Tenures]. */
typedef struct object {
    uint64_t address;
    name *name;
    uint64_t holder;             /* the id of the thread that is thought to hold it, or 0 */
    uint64_t woken;              /* of a lock, the id of the last waiter to be woken from it; or 0 */
    uint64_t woken_by, woken_at; /* who last woke a waiter from it, and when */
    unsigned waiters;
    uint64_t tenure_start;
    name *last_blamed; /* for the tenure before that */
    uint64_t starts;   /* the sum, over the waiters, of when each one's part in the tenure began */
    GArray *tenures;   /* those that no later one outlasts, oldest first; or NULL */
    void *notes;       /* the observer's */
} object;

/* What a blocked thread waits for. */
typedef struct awaited {
    uint64_t site;   /* or 0 */
    uint64_t holder; /* a thread's id when the wait began, or 0 */
    unsigned object_count;
    object *objects[WIRE_OBJECTS_MAX];
} awaited;

typedef enum thread_state { RUNNABLE, RUNNING, BLOCKED, THREAD_STATES } thread_state;

/* How a thread came to be RUNNABLE. */
typedef enum arrival { BY_YIELD, BY_WAKEUP, BY_SPAWN, BEFORE_THE_LOG } arrival;

typedef struct thread {
    uint64_t id;     /* its weft_tid, or in a log that has none its number */
    uint32_t number; /* in the log's events */
    thread_state state;
    uint64_t since; /* when it entered that state */
    name *label;
    reason_set why;        /* while BLOCKED */
    awaited wait;          /* likewise */
    span *span;            /* the innermost */
    uint32_t unseen_spans; /* open ones nested too deeply to keep */
    uint16_t cap;          /* where it runs or queues */
    uint16_t ran_on;       /* where it last ran, or WIRE_NO_CAP */
    name *origin;          /* the label that is blamed for its last wait, until its next stop */
    arrival arrival;       /* while RUNNABLE */
    uint64_t searched;     /* see contention.c */
    void *notes;           /* the observer's */
} thread;

/* Who ended a wait: a thread, or with id 0 something else, such as "(timer)". */
typedef struct waker {
    uint64_t id;
    name *label;
} waker;

typedef struct capability {
    bool exists;
    bool paused;           /* the world is stopped */
    wire_waker next_waker; /* the cause of the next wakeup, as a record before it said */
    uint64_t overdue;      /* how late the timer of that wakeup is */
    uint64_t next_id;      /* of the next thread created, or 0 */
    bool next_is_old;
    awaited *wait_slots; /* or NULL; see Note [Wait slots] */
    uint64_t worker;     /* the OS thread that runs it, if samples are taken */
    thread *running;
    unsigned queued; /* RUNNABLE threads */
    waker last_stopped;
    uint64_t last_event, since;
    uint64_t running_time, paused_time, runs, arrivals, steals;
} capability;

/* Whether a broken rule proves that the log is wrong, even if the log was cut short. */
typedef enum fault_kind {
    CERTAIN,
    UNLESS_CUT,    /* another capability's lost events could explain it */
    UNKNOWN_THREAD /* likewise, unless the thread is known to have finished */
} fault_kind;

typedef struct sample {
    thread *thread; /* or NULL if the OS thread was running none */
    name *label;
    uint64_t weight;
    uint64_t link;          /* where it returns to, if its function has made no frame */
    const uint64_t *frames; /* where it was, and then return addresses */
    size_t depth;
} sample;

/* Any of these may be NULL. */
typedef struct observer {
    void (*on_leave)(void *self, thread *t); /* t is about to leave its state; if BLOCKED, see replay.waker */
    void (*on_enter)(void *self, thread *t);
    void (*on_move)(void *self, thread *t, uint16_t to); /* a RUNNABLE thread is about to change queues */
    void (*on_queue)(void *self, uint16_t cap);          /* its `queued` has changed */
    void (*on_steal)(void *self, uint16_t thief);
    void (*on_relabel)(void *self, thread *t); /* it has changed */
    void (*on_gone)(void *self, thread *t);    /* it has finished, or the log has ended */
    void (*on_span_begin)(void *self, thread *t);
    void (*on_span_end)(void *self, thread *t, bool finished);
    void (*on_pause)(void *self, uint64_t start);           /* a pause has just ended */
    void (*on_tenure)(void *self, object *o, name *holder); /* one that began at o->tenure_start has ended */
    void (*on_blame)(void *self, object *o, name *holder,
                     int64_t blocked);       /* summed over threads; may be a refund */
    void (*on_cycle)(void *self, thread *t); /* t is in a cycle of waits, which its wait's end now breaks */
    void (*on_sample)(void *self, const sample *s);
    void (*on_record)(void *self, wire_record kind, const record *r, thread *running); /* which may be NULL */
    void (*on_fault)(void *self, const event *e, fault_kind kind, const char *what);
} observer;

/* Note [Late timers]
 * ~~~~~~~~~~~~~~~~~~
 * A capability whose thread does not yield fires its timers late. The sleeper could have run from its deadline on, so
 * the replay ends its wait at the deadline. While observers hear of that, `now` is turned back. */
typedef struct replay {
    const header *header;
    observer observer;
    void *self;
    uint64_t start, now; /* it never falls, but see Note [Late timers] */
    bool started, ended;
    waker waker;
    GHashTable *threads, *threads_by_id;
    GHashTable *objects;
    GHashTable *workers;     /* by OS thread */
    GHashTable *span_owners; /* in GHC's logs: the number of the last thread to start a span, by its name */
    GHashTable *labels, *span_names, *object_names;
    name *unlabelled, *still_waiting, *wakers[WIRE_WAKERS];
    capability *caps;
    unsigned cap_count;
    unsigned paused_caps;
    uint64_t pause_start;
    uint64_t spans;
    uint64_t searches, first_valid_search; /* see contention.c */
} replay;

void replay_init(replay *r, const header *h, observer o, void *self);
void replay_event(replay *r, const event *e);
void replay_end(replay *r); /* closes whatever is open, as of the last event */
void replay_clear(replay *r);

/* All of a log's events, and then its end. */
void replay_log(replay *r, reader *log);

/* Each gives NULL if there is none. */
thread *replay_thread(const replay *r, uint32_t number);
thread *replay_holder(const replay *r, const thread *waiter);

/* Before the event is replayed: the id of the thread that it names, and what a stop that blocks waits for. */
uint64_t replay_id(const replay *r, const event *e);
const awaited *replay_wait(const replay *r, const event *e);

static inline thread *replay_running(const replay *r, uint16_t cap)
{
    return cap < r->cap_count ? r->caps[cap].running : NULL;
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

/* The one object of a wait, or NULL if it has none or several. */
static inline object *sole_object(const thread *t)
{
    return t->wait.object_count == 1 ? t->wait.objects[0] : NULL;
}

/* The rest serves the replay's own files. */

#define NOTIFY(r, callback, ...) \
    ((r)->observer.callback ? (r)->observer.callback((r)->self, __VA_ARGS__) : (void)0)

name *replay_intern(GHashTable *names, unsigned limit, const uint8_t *bytes, size_t size);

/* contention.c */
object *replay_object(replay *r, uint64_t address);
void replay_name_object(replay *r, uint64_t address, const uint8_t *text, size_t size);
void replay_free_object(void *data);
void replay_wait_begins(replay *r, thread *t);
void replay_wait_ends(replay *r, thread *t, const thread *by); /* which is NULL unless it is running */

/* spans.c */
void replay_begin_span(replay *r, thread *t, const uint8_t *text, size_t size);
void replay_end_span(replay *r, thread *t, bool finished);
void replay_ghc_message(replay *r, thread *running, const event *e);

#endif
