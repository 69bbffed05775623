/* `weft report --slowest`. A first pass finds the slowest spans, and a second follows only those,
 * so that asking whom each queued behind costs little however many spans are open. */
#include "commands.h"
#include "replay.h"
#include "stats.h"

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

/* What a followed span is doing. Its time is charged only when this changes. */
typedef struct activity {
    thread_state state;
    bool paused;
    reason_set why;
    const name *ahead; /* the label that holds the capability on which it queues, or NULL */
} activity;

typedef struct followed {
    const thread *thread;
    const span *span;
    activity activity;
    uint64_t since;
    json_t *result, *behind, *blocked;
} followed;

typedef struct inquiry {
    replay replay;
    GHashTable *wanted; /* serials */
    GPtrArray *open;    /* of followed */
    json_t *results;
} inquiry;

static activity activity_of(const replay *r, const thread *t)
{
    if (r->paused_caps)
        return (activity){.paused = true};
    const thread *ahead = t->state == RUNNABLE ? replay_running(r, t->cap) : NULL;
    return (activity){t->state, false, t->state == BLOCKED ? t->why : 0, ahead ? ahead->label : NULL};
}

static void charge_part(json_t *parts, const char *title, const char *key, uint64_t time)
{
    if (!json_object_get(parts, key))
        json_object_set_new(parts, key, json_pack("{ss}", title, key));
    add_at(json_object_get(parts, key), "time_ns", time);
}

static void charge(const replay *r, followed *f)
{
    static const char *const keys[] = {
        [RUNNABLE] = "runnable_ns", [RUNNING] = "running_ns", [BLOCKED] = "blocked_ns"};
    activity a = f->activity;
    uint64_t time = r->now - f->since;
    f->since = r->now;
    add_at(f->result, a.paused ? "paused_ns" : keys[a.state], time);
    if (!a.paused && a.state == RUNNABLE)
        charge_part(f->behind, "label", a.ahead ? a.ahead->text : "(no thread)", time);
    if (a.why) {
        g_autofree char *reasons = header_format_reasons(r->header, a.why);
        charge_part(f->blocked, "reasons", reasons, time);
    }
}

static void follow(inquiry *q)
{
    for (unsigned i = 0; i < q->open->len; i++) {
        followed *f = q->open->pdata[i];
        activity was = f->activity;
        activity is = activity_of(&q->replay, f->thread);
        if (is.state != was.state || is.paused != was.paused || is.why != was.why || is.ahead != was.ahead) {
            charge(&q->replay, f);
            f->activity = is;
        }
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
        t, t->span, activity_of(&q->replay, t), q->replay.now, result, json_object(), json_object()};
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
    charge(&q->replay, f);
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
    replay_init(&q.replay, &log->header,
                (observer){.on_span_begin = start_following, .on_span_end = stop_following}, &q);
    reader_rewind(log);
    for (const event *e; json_object_size(q.results) < slowest->entries->len && (e = reader_next(log));) {
        replay_event(&q.replay, e);
        follow(&q);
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
