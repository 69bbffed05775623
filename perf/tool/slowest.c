/* `weft report --slowest`. A first pass finds the slowest spans, and a second follows only those,
 * so that asking whom each queued behind costs little however many spans are open. */
#include "commands.h"
#include "replay.h"
#include "stats.h"

#define STRETCHES_MAX 1024 /* a busy capability looks at its timers far more often */

typedef struct span_totals {
    histogram durations;
    uint64_t unfinished;
} span_totals;

typedef struct survey {
    replay replay;
    ranking slowest; /* with each span's serial as the detail */
} survey;

static void survey_span(void *self, thread *t, bool finished)
{
    survey *s = self;
    name *called = t->span->name;
    span_totals *totals = called->notes = called->notes ? called->notes : g_new0(span_totals, 1);
    uint64_t duration = s->replay.now - t->span->start;
    if (finished)
        histogram_add(&totals->durations, duration);
    else
        totals->unfinished++;
    if (ranking_wants(&s->slowest, duration))
        ranking_add(&s->slowest, (ranked){.duration = duration, .detail = t->span->serial});
}

static json_t *survey_json(const survey *s)
{
    json_t *rows = json_object();
    GHashTableIter names;
    g_hash_table_iter_init(&names, s->replay.span_names);
    for (name *called; g_hash_table_iter_next(&names, NULL, (void **)&called);) {
        const span_totals *totals = called->notes;
        json_t *row = json_pack("{ss sI}", "name", called->text, "unfinished", INTEGER(totals->unfinished));
        json_object_update_new(row, histogram_json(&totals->durations));
        json_object_set_new(rows, called->text, row);
    }
    return sorted_rows(rows, "total_ns");
}

/* A stretch of time in which nothing changed for a followed thread. */
typedef struct stretch {
    uint64_t start;
    bool paused;
    const name *ahead; /* the label that holds its capability, or NULL */
} stretch;

typedef struct followed {
    const thread *thread;
    const span *span;
    GArray *stretches;   /* not yet charged, since a wait may prove to have ended: see Note [Late timers] */
    uint64_t unassigned; /* blocked time whose waker is not yet known */
    json_t *result, *behind, *blocked;
} followed;

typedef struct inquiry {
    replay replay;
    GHashTable *wanted; /* serials */
    GPtrArray *open;    /* of followed */
    json_t *results;
} inquiry;

static void charge_stretch(followed *f, const stretch *s, uint64_t time)
{
    static const char *const keys[] = {
        [RUNNABLE] = "runnable_ns", [RUNNING] = "running_ns", [BLOCKED] = "blocked_ns"};
    thread_state state = f->thread->state;
    add_at(f->result, s->paused ? "paused_ns" : keys[state], time);
    if (!s->paused && state == BLOCKED)
        f->unassigned += time;
    if (!s->paused && state == RUNNABLE && time) {
        const char *label = s->ahead ? s->ahead->text : "(no thread)";
        add_at(row_at(f->behind, label, json_pack("{ss}", "label", label)), "time_ns", time);
    }
}

/* Charge the time before `until` to the thread's present state. */
static void charge(followed *f, uint64_t until)
{
    stretch *all = &g_array_index(f->stretches, stretch, 0);
    unsigned done = 0;
    for (; done + 1 < f->stretches->len && all[done + 1].start <= until; done++)
        charge_stretch(f, &all[done], all[done + 1].start - all[done].start);
    if (all[done].start < until) {
        charge_stretch(f, &all[done], until - all[done].start);
        all[done].start = until;
    }
    g_array_remove_range(f->stretches, 0, done);
}

static void follow(const replay *r, followed *f)
{
    const thread *ahead = replay_running(r, f->thread->cap);
    stretch next = {r->now, r->paused_caps > 0, ahead ? ahead->label : NULL};
    const stretch *last =
        f->stretches->len ? &g_array_index(f->stretches, stretch, f->stretches->len - 1) : NULL;
    if (!last || last->paused != next.paused || last->ahead != next.ahead)
        g_array_append_val(f->stretches, next);
    if (f->stretches->len == STRETCHES_MAX)
        charge(f, g_array_index(f->stretches, stretch, STRETCHES_MAX / 2).start);
}

static void on_leave(void *self, thread *t)
{
    inquiry *q = self;
    for (unsigned i = 0; i < q->open->len; i++) {
        followed *f = q->open->pdata[i];
        if (f->thread != t)
            continue;
        charge(f, q->replay.now);
        if (!f->unassigned)
            continue;
        g_autofree char *reasons = header_format_reasons(q->replay.header, t->why);
        const char *origin = replay_origin(&q->replay, t)->text;
        g_autofree char *key = g_strconcat(reasons, " ", origin, NULL);
        add_at(row_at(f->blocked, key, json_pack("{ss ss}", "reasons", reasons, "chain_from", origin)),
               "time_ns", f->unassigned);
        f->unassigned = 0;
    }
}

static void start_following(void *self, thread *t)
{
    inquiry *q = self;
    if (!g_hash_table_contains(q->wanted, &t->span->serial))
        return;
    json_t *result = json_pack("{ss sI sI si si si si}", "name", t->span->name->text, "thread",
                               INTEGER(t->id), "start_ns", INTEGER(t->span->start), "running_ns", 0,
                               "runnable_ns", 0, "blocked_ns", 0, "paused_ns", 0);
    followed f = {
        t, t->span, g_array_new(false, false, sizeof(stretch)), 0, result, json_object(), json_object()};
    g_ptr_array_add(q->open, g_memdup2(&f, sizeof f));
}

static gboolean follows(const void *f, const void *wanted)
{
    return ((const followed *)f)->span == wanted;
}

static void stop_following(void *self, thread *t, bool finished)
{
    inquiry *q = self;
    unsigned index = 0;
    if (!g_ptr_array_find_with_equal_func(q->open, t->span, follows, &index))
        return;
    followed *f = q->open->pdata[index];
    charge(f, q->replay.now);
    g_array_unref(f->stretches);
    json_object_update_new(f->result, json_pack("{ss sI sb so so}", "label", t->label->text, "duration_ns",
                                                INTEGER(q->replay.now - t->span->start), "finished", finished,
                                                "behind", sorted_rows(f->behind, "time_ns"), "blocked",
                                                sorted_rows(f->blocked, "time_ns")));
    g_autofree char *key = g_strdup_printf("%zu", json_object_size(q->results));
    json_object_set_new(q->results, key, f->result);
    g_ptr_array_remove_index_fast(q->open, index);
}

static json_t *inquire(reader *log, const ranking *slowest)
{
    inquiry q = {.wanted = g_hash_table_new(g_int64_hash, g_int64_equal),
                 .open = g_ptr_array_new_with_free_func(g_free),
                 .results = json_object()};
    for (unsigned i = 0; i < slowest->entries->len; i++)
        g_hash_table_add(q.wanted, &g_array_index(slowest->entries, ranked, i).detail);
    replay_init(
        &q.replay, &log->header,
        (observer){.on_leave = on_leave, .on_span_begin = start_following, .on_span_end = stop_following},
        &q);
    reader_rewind(log);
    for (const event *e; json_object_size(q.results) < slowest->entries->len && (e = reader_next(log));) {
        replay_event(&q.replay, e);
        for (unsigned i = 0; i < q.open->len; i++)
            follow(&q.replay, q.open->pdata[i]);
    }
    replay_end(&q.replay);
    replay_clear(&q.replay);
    g_hash_table_unref(q.wanted);
    g_ptr_array_unref(q.open);
    return sorted_rows(q.results, "duration_ns");
}

json_t *explain_slowest(reader *log, unsigned top)
{
    survey s = {.slowest = ranking_new(top)};
    replay_init(&s.replay, &log->header, (observer){.on_span_end = survey_span}, &s);
    for (const event *e; (e = reader_next(log));)
        replay_event(&s.replay, e);
    replay_end(&s.replay);
    ranking_settle(&s.slowest);

    json_t *report = describe_reading(log);
    json_object_set_new(report, "spans", survey_json(&s));
    json_object_set_new(report, "slowest", inquire(log, &s.slowest));
    replay_clear(&s.replay);
    g_array_unref(s.slowest.entries);
    return report;
}
