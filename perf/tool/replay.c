#include "replay.h"
#include "text.h"

#define LABELS_MAX 50000
#define SPAN_NAMES_MAX 1000
#define SPAN_DEPTH_MAX 64

#define NOTIFY(r, callback, ...) \
    ((r)->observer.callback ? (r)->observer.callback((r)->self, __VA_ARGS__) : (void)0)

static void free_name(void *data)
{
    g_free(((name *)data)->notes);
    g_free(data);
}

static name *intern(GHashTable *names, const char *text)
{
    name *found = g_hash_table_lookup(names, text);
    if (!found) {
        size_t size = strlen(text) + 1;
        found = g_malloc0(sizeof *found + size);
        g_hash_table_insert(names, memcpy(found->text, text, size), found);
    }
    return found;
}

static name *intern_from_wire(GHashTable *names, unsigned limit, const uint8_t *bytes, size_t size)
{
    g_autofree char *text = text_from_wire(bytes, size);
    bool fits = g_hash_table_size(names) < limit || g_hash_table_contains(names, text);
    return intern(names, fits ? text : "(too many names)");
}

void replay_init(replay *r, const header *h, observer o, void *self)
{
    static const char *const wakers[WIRE_WAKERS] = {[WIRE_BY_THREAD] = "(scheduler)",
                                                    [WIRE_BY_TIMER] = "(timer)",
                                                    [WIRE_BY_IO] = "(I/O)",
                                                    [WIRE_BY_OUTSIDE] = "(outside)",
                                                    [WIRE_BY_RUNTIME] = "(scheduler)"};
    *r = (replay){.header = h, .observer = o, .self = self};
    r->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    r->labels = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_name);
    r->span_names = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_name);
    r->unlabelled = intern(r->labels, "(no label)");
    r->still_waiting = intern(r->labels, "(still waiting)");
    for (int i = 0; i < WIRE_WAKERS; i++)
        r->wakers[i] = intern(r->labels, wakers[i]);
}

void replay_clear(replay *r)
{
    g_hash_table_unref(r->threads);
    g_hash_table_unref(r->labels);
    g_hash_table_unref(r->span_names);
    g_free(r->caps);
}

thread *replay_thread(const replay *r, uint32_t id)
{
    return g_hash_table_lookup(r->threads, GUINT_TO_POINTER(id));
}

static inline capability *use_cap(replay *r, uint16_t cap)
{
    if (G_UNLIKELY(cap >= r->cap_count)) {
        unsigned count = MIN(MAX(cap + 1U, 2 * r->cap_count), WIRE_NO_CAP);
        r->caps = g_renew(capability, r->caps, count);
        memset(r->caps + r->cap_count, 0, (count - r->cap_count) * sizeof *r->caps);
        r->cap_count = count;
    }
    r->caps[cap].exists = true;
    return &r->caps[cap];
}

static void charge_cap(const replay *r, capability *c)
{
    if (c->paused)
        c->paused_time += r->now - c->since;
    else if (c->running)
        c->running_time += r->now - c->since;
    c->since = r->now;
}

static inline void leave_state(replay *r, thread *t)
{
    NOTIFY(r, on_leave, t);
    if (t->state == RUNNING) {
        charge_cap(r, &r->caps[t->cap]);
        r->caps[t->cap].running = NULL;
    }
}

static inline void enter_state(replay *r, thread *t, thread_state state, uint16_t cap)
{
    t->woken = t->state == BLOCKED;
    t->state = state;
    t->since = r->now;
    t->cap = cap;
    NOTIFY(r, on_enter, t);
}

static void end_span(replay *r, thread *t, bool finished)
{
    NOTIFY(r, on_span_end, t, finished);
    span *ended = t->span;
    t->span = ended->outer;
    g_free(ended);
}

static void retire(replay *r, thread *t)
{
    leave_state(r, t);
    t->since = r->now;
    while (t->span)
        end_span(r, t, !r->ended);
    NOTIFY(r, on_gone, t);
}

static thread *add_thread(replay *r, const event *e)
{
    thread *t = g_new(thread, 1);
    *t = (thread){
        .id = event_thread(e), .since = r->now, .label = r->unlabelled, .cap = e->cap, .ran_on = WIRE_NO_CAP};
    g_hash_table_insert(r->threads, GUINT_TO_POINTER(t->id), t);
    return t;
}

static void create(replay *r, const event *e)
{
    if (replay_thread(r, event_thread(e)))
        NOTIFY(r, on_fault, e, CERTAIN, "is created while it exists");
    else
        add_thread(r, e);
}

static void run(replay *r, capability *c, const event *e)
{
    thread *t = replay_thread(r, event_thread(e));
    if (!t) {
        NOTIFY(r, on_fault, e, UNKNOWN_THREAD, "runs");
        t = add_thread(r, e);
    }
    if (c->running) {
        NOTIFY(r, on_fault, e, CERTAIN, "runs on a capability that is already running a thread");
        thread *ousted = c->running;
        leave_state(r, ousted);
        enter_state(r, ousted, RUNNABLE, e->cap);
    }
    if (t->state == RUNNING)
        NOTIFY(r, on_fault, e, UNLESS_CUT, "runs while it is running on another capability");
    r->waker = (waker){0, r->wakers[WIRE_BY_RUNTIME]}; /* as after a foreign call, which needs no wakeup */
    leave_state(r, t);
    charge_cap(r, c);
    c->running = t;
    c->runs++;
    c->arrivals += t->ran_on != e->cap && t->ran_on != WIRE_NO_CAP;
    t->ran_on = e->cap;
    enter_state(r, t, RUNNING, e->cap);
}

static void stop_running(replay *r, capability *c, const event *e)
{
    thread *t = c->running;
    if (!t || t->id != event_thread(e)) {
        NOTIFY(r, on_fault, e, CERTAIN, "stops on a capability that is not running it");
        return;
    }
    c->last_stopped = (waker){t->id, t->label};
    stop s = event_stop(r->header, e);
    if (s.meaning == STOP_FINISHED) {
        retire(r, t);
        g_hash_table_remove(r->threads, GUINT_TO_POINTER(t->id));
        return;
    }
    leave_state(r, t);
    t->why = s.why;
    t->origin = NULL;
    enter_state(r, t, s.why ? BLOCKED : RUNNABLE, e->cap);
}

static void wake(replay *r, capability *c, const event *e)
{
    uint16_t cap = e->type == WIRE_WAKEUP ? event_other_cap(e) : e->cap;
    r->waker = replay_waker(r, e->cap);
    uint64_t overdue = c->overdue;
    c->next_waker = WIRE_BY_THREAD;
    c->overdue = 0;
    thread *t = replay_thread(r, event_thread(e));
    if (t && t->state == BLOCKED) {
        const thread *by = r->waker.id ? c->running : NULL;
        t->origin = by && by->origin && by->why == t->why ? by->origin : r->waker.label;
        uint64_t now = r->now;
        r->now -= MIN(overdue, now - t->since);
        leave_state(r, t);
        enter_state(r, t, RUNNABLE, cap);
        r->now = now;
    } else if (e->type == WIRE_WAKEUP && (r->header->from_weft || cap == e->cap)) {
        /* GHC's wakeup for another capability is only a request, which may come at any time. */
        if (!t)
            NOTIFY(r, on_fault, e, UNKNOWN_THREAD, "is woken");
        else if (t->state == RUNNING)
            NOTIFY(r, on_fault, e, t->cap == e->cap ? CERTAIN : UNLESS_CUT, "is woken while it is running");
    }
}

static void migrate(replay *r, const event *e)
{
    thread *t = replay_thread(r, event_thread(e));
    if (!t)
        NOTIFY(r, on_fault, e, UNKNOWN_THREAD, "migrates");
    else if (t->state != RUNNING)
        t->cap = event_other_cap(e);
}

static void set_paused(replay *r, capability *c, bool paused)
{
    if (c->paused == paused)
        return;
    charge_cap(r, c);
    c->paused = paused;
    if (paused && r->paused_caps++ == 0)
        r->pause_start = r->now;
    if (!paused && --r->paused_caps == 0)
        NOTIFY(r, on_pause, r->pause_start);
}

static void begin_span(replay *r, thread *t, const record *begin)
{
    unsigned depth = t->span ? t->span->depth + 1 : 0;
    if (depth == SPAN_DEPTH_MAX) {
        t->unseen_spans++;
        return;
    }
    name *called = intern_from_wire(r->span_names, SPAN_NAMES_MAX, begin->name, begin->name_size);
    t->span = g_memdup2(&(span){t->span, called, r->now, ++r->spans, depth}, sizeof(span));
    NOTIFY(r, on_span_begin, t);
}

static void apply_record(replay *r, capability *c, const event *e)
{
    record found;
    wire_record kind = event_record(r->header, e, &found);
    thread *t = c->running;
    if (kind == WIRE_WAKER) {
        c->next_waker = found.numbers[0] < WIRE_WAKERS ? found.numbers[0] : WIRE_BY_RUNTIME;
        c->overdue = found.count > 1 ? found.numbers[1] : 0;
    } else if (kind == WIRE_SPAN_BEGIN && t) {
        begin_span(r, t, &found);
    } else if (kind == WIRE_SPAN_END && t && t->unseen_spans) {
        t->unseen_spans--;
    } else if (kind == WIRE_SPAN_END && t && t->span) { /* else it began before the trace did */
        end_span(r, t, true);
    }
}

static void relabel(replay *r, const event *e)
{
    thread *t = replay_thread(r, event_thread(e));
    size_t size = e->size - sizeof t->id;
    if (t)
        t->label =
            size ? intern_from_wire(r->labels, LABELS_MAX, e->payload + sizeof t->id, size) : r->unlabelled;
}

static void capless_event(replay *r, const event *e)
{
    if (e->type == WIRE_CAP_CREATE && wire_get16(e->payload) != WIRE_NO_CAP)
        use_cap(r, wire_get16(e->payload));
    else if (e->type == WIRE_LABEL)
        relabel(r, e);
    else if (e->type <= WIRE_MIGRATE || e->type == WIRE_GC_START || e->type == WIRE_GC_END)
        NOTIFY(r, on_fault, e, CERTAIN, "lies outside any capability's block");
}

void replay_event(replay *r, const event *e)
{
    if (G_UNLIKELY(!r->started)) {
        r->started = true;
        r->start = e->time;
    }
    r->now = MAX(r->now, e->time);
    if (G_UNLIKELY(e->cap == WIRE_NO_CAP)) {
        capless_event(r, e);
        return;
    }
    capability *c = use_cap(r, e->cap);
    if (e->time < c->last_event && r->header->from_weft) /* GHC backdates the events of a collection */
        NOTIFY(r, on_fault, e, CERTAIN, "is earlier than the event before it");
    c->last_event = e->time;
    switch (e->type) {
    case WIRE_CREATE:
        create(r, e);
        break;
    case WIRE_RUN:
        run(r, c, e);
        break;
    case WIRE_STOP:
        stop_running(r, c, e);
        break;
    case WIRE_RUNNABLE:
    case WIRE_WAKEUP:
        wake(r, c, e);
        break;
    case WIRE_MIGRATE:
        migrate(r, e);
        break;
    case WIRE_LABEL:
        relabel(r, e);
        break;
    case WIRE_GC_START:
    case WIRE_GC_END:
        set_paused(r, c, e->type == WIRE_GC_START);
        break;
    case WIRE_LOG:
        apply_record(r, c, e);
        break;
    default:
        break;
    }
}

void replay_end(replay *r)
{
    r->ended = true;
    r->waker = (waker){0, r->still_waiting};
    for (unsigned cap = 0; cap < r->cap_count; cap++)
        set_paused(r, &r->caps[cap], false);
    GHashTableIter threads;
    g_hash_table_iter_init(&threads, r->threads);
    for (void *t; g_hash_table_iter_next(&threads, NULL, &t); g_hash_table_iter_remove(&threads))
        retire(r, t);
}
