/* One pass over a log, summed up as the JSON of `weft report`. */
#include "commands.h"
#include "replay.h"
#include "stats.h"
#include "text.h"

/* Waits that share a label, a reason set and a waker. */
typedef struct wait_group {
    const name *label, *waker, *origin;
    reason_set why;
    uint64_t count, time;
} wait_group;

typedef struct label_totals {
    uint64_t threads, runs, longest_delay;
    uint64_t time[THREAD_STATES];
    uint64_t counts[WIRE_COUNTERS_MAX];
    wait_group *recent;
} label_totals;

typedef struct profile {
    replay replay;
    uint64_t threads;
    uint64_t stops[STOP_MEANING_COUNT];
    GHashTable *waits;
    histogram wake_to_run, pauses;
    ranking longest_waits, longest_runs;
    char *runtime;
    char *counter_names[WIRE_COUNTERS_MAX];
    uint64_t readings, scaled_readings, reading_time;
    json_t *census;
    uint64_t census_time;
} profile;

static guint hash_group(const void *key)
{
    const wait_group *g = key;
    uint64_t mixed = ((uintptr_t)g->label * 31 + (uintptr_t)g->waker * 7 + (uintptr_t)g->origin + g->why) *
                     0x9E3779B97F4A7C15;
    return (guint)(mixed >> 32);
}

static gboolean same_group(const void *first, const void *second)
{
    const wait_group *a = first;
    const wait_group *b = second;
    return a->label == b->label && a->waker == b->waker && a->origin == b->origin && a->why == b->why;
}

static label_totals *totals_of(const thread *t)
{
    if (G_UNLIKELY(!t->label->notes))
        t->label->notes = g_new0(label_totals, 1);
    return t->label->notes;
}

static void count_wait(profile *p, const thread *t, uint64_t duration)
{
    label_totals *totals = totals_of(t);
    waker by = p->replay.waker;
    wait_group key = {
        .label = t->label, .waker = by.label, .origin = replay_origin(&p->replay, t), .why = t->why};
    if (!totals->recent || !same_group(totals->recent, &key))
        totals->recent = g_hash_table_lookup(p->waits, &key);
    if (!totals->recent)
        g_hash_table_add(p->waits, totals->recent = g_memdup2(&key, sizeof key));
    totals->recent->count++;
    totals->recent->time += duration;
    if (ranking_wants(&p->longest_waits, duration))
        ranking_add(&p->longest_waits,
                    (ranked){duration, t->since, t->id, by.id, t->label, by.label, t->why});
}

static void on_leave(void *self, thread *t)
{
    profile *p = self;
    label_totals *totals = totals_of(t);
    uint64_t duration = p->replay.now - t->since;
    totals->time[t->state] += duration;
    if (t->state == BLOCKED) {
        count_wait(p, t, duration);
    } else if (t->state == RUNNING) {
        totals->runs++;
        if (ranking_wants(&p->longest_runs, duration))
            ranking_add(&p->longest_runs,
                        (ranked){duration, t->since, t->id, .label = t->label, .detail = t->cap});
    } else {
        totals->longest_delay = MAX(totals->longest_delay, duration);
        if (t->woken && !p->replay.ended)
            histogram_add(&p->wake_to_run, duration);
    }
}

static void on_gone(void *self, thread *t)
{
    (void)self;
    totals_of(t)->threads++;
}

static void on_pause(void *self, uint64_t start)
{
    profile *p = self;
    histogram_add(&p->pauses, p->replay.now - start);
}

static void count_record(profile *p, const event *e)
{
    record r;
    wire_record kind = event_record(p->replay.header, e, &r);
    const thread *t = replay_running(&p->replay, e->cap);
    if (kind == WIRE_COUNTER_NAME && r.numbers[0] < WIRE_COUNTERS_MAX && !p->counter_names[r.numbers[0]])
        p->counter_names[r.numbers[0]] = text_from_wire(r.name, r.name_size);
    if (kind != WIRE_COUNTS || !t)
        return;
    p->readings++;
    p->reading_time += r.numbers[0];
    p->scaled_readings += r.numbers[1] != 0;
    for (size_t i = 2; i < r.count; i++)
        totals_of(t)->counts[i - 2] += r.numbers[i];
}

/* Only the last census is kept. */
static void note_census(profile *p, const event *e)
{
    size_t prefix = strlen(WIRE_CENSUS_PREFIX);
    if (e->size < prefix || memcmp(e->payload, WIRE_CENSUS_PREFIX, prefix) != 0)
        return;
    g_autofree char *line = text_from_wire(e->payload + prefix, e->size - prefix);
    if (g_str_has_prefix(line, "threads=") || json_array_size(p->census) == 0) {
        json_array_clear(p->census);
        p->census_time = e->time;
    }
    json_array_append_new(p->census, json_string(line));
}

static void count_event(profile *p, const event *e)
{
    if (e->type == WIRE_STOP)
        p->stops[event_stop(p->replay.header, e).meaning]++;
    else if (e->type == WIRE_CREATE)
        p->threads++;
    else if (e->type == WIRE_LOG)
        count_record(p, e);
    else if (e->type == WIRE_MESSAGE)
        note_census(p, e);
    else if (e->type == WIRE_RTS_NAME && e->size >= 4 && !p->runtime)
        p->runtime = text_from_wire(e->payload + 4, e->size - 4);
}

static json_t *stops_json(const profile *p)
{
    json_t *stops = json_object();
    for (int meaning = 0; meaning < STOP_MEANING_COUNT; meaning++)
        add_at(stops, stop_names[meaning], p->stops[meaning]);
    return stops;
}

static void add_caps(json_t *report, const replay *r)
{
    json_t *rows = json_array();
    uint64_t duration = r->now - r->start;
    add_at(report, "migrations", 0);
    for (unsigned i = 0; i < r->cap_count; i++) {
        const capability *c = &r->caps[i];
        if (!c->exists)
            continue;
        add_at(report, "migrations", c->arrivals);
        json_array_append_new(rows,
                              json_pack("{si sf sI sI sI sI sI}", "cap", (int)i, "use",
                                        (double)c->running_time / (double)MAX(duration, 1), "running_ns",
                                        INTEGER(c->running_time), "paused_ns", INTEGER(c->paused_time),
                                        "idle_ns", INTEGER(duration - c->running_time - c->paused_time),
                                        "runs", INTEGER(c->runs), "migrations_in", INTEGER(c->arrivals)));
    }
    json_object_set_new(report, "caps", rows);
}

static json_t *counts_json(const profile *p, const label_totals *totals)
{
    json_t *counts = json_object();
    for (int i = 0; i < WIRE_COUNTERS_MAX; i++)
        if (p->counter_names[i])
            add_at(counts, p->counter_names[i], totals->counts[i]);
    return counts;
}

static json_t *labels_json(const profile *p)
{
    json_t *rows = json_object();
    GHashTableIter labels;
    g_hash_table_iter_init(&labels, p->replay.labels);
    for (name *label; g_hash_table_iter_next(&labels, NULL, (void **)&label);) {
        const label_totals *t = label->notes;
        if (t)
            json_object_set_new(
                rows, label->text,
                json_pack("{ss sI sI sI sI sI sI so}", "label", label->text, "threads", INTEGER(t->threads),
                          "runs", INTEGER(t->runs), "running_ns", INTEGER(t->time[RUNNING]), "runnable_ns",
                          INTEGER(t->time[RUNNABLE]), "blocked_ns", INTEGER(t->time[BLOCKED]),
                          "longest_runnable_ns", INTEGER(t->longest_delay), "counters", counts_json(p, t)));
    }
    return sorted_rows(rows, "running_ns");
}

/* Blocked time by reason set, and by label and waker too if `in_detail`. */
static json_t *waits_json(const profile *p, bool in_detail)
{
    json_t *rows = json_object();
    GHashTableIter groups;
    g_hash_table_iter_init(&groups, p->waits);
    for (wait_group *g; g_hash_table_iter_next(&groups, (void **)&g, NULL);) {
        g_autofree char *reasons = header_format_reasons(p->replay.header, g->why);
        g_autofree char *key = in_detail ? g_strdup_printf("%p", (void *)g) : g_strdup(reasons);
        json_t *row = row_at(rows, key,
                             json_pack("{ss* ss ss* ss*}", "label", in_detail ? g->label->text : NULL,
                                       "reasons", reasons, "ended_by", in_detail ? g->waker->text : NULL,
                                       "chain_from", in_detail ? g->origin->text : NULL));
        add_at(row, "waits", g->count);
        add_at(row, "blocked_ns", g->time);
    }
    return sorted_rows(rows, "blocked_ns");
}

static json_t *wait_details(const profile *p, const ranked *wait)
{
    g_autofree char *reasons = header_format_reasons(p->replay.header, wait->detail);
    return json_pack("{ss ss so}", "reasons", reasons, "ended_by", wait->other->text, "ended_by_thread",
                     wait->other_thread ? json_integer(wait->other_thread) : json_null());
}

static json_t *longest_json(const profile *p, ranking *longest)
{
    json_t *rows = json_array();
    ranking_settle(longest);
    for (unsigned i = 0; i < longest->entries->len; i++) {
        const ranked *r = &g_array_index(longest->entries, ranked, i);
        json_t *row = json_pack("{sI sI sI ss}", "duration_ns", INTEGER(r->duration), "start_ns",
                                INTEGER(r->start), "thread", INTEGER(r->thread), "label", r->label->text);
        json_object_update_new(row,
                               r->other ? wait_details(p, r) : json_pack("{sI}", "cap", INTEGER(r->detail)));
        json_array_append_new(rows, row);
    }
    return rows;
}

static json_t *counters_json(const profile *p)
{
    json_t *names = json_array();
    for (int i = 0; i < WIRE_COUNTERS_MAX; i++)
        if (p->counter_names[i])
            json_array_append_new(names, json_string(p->counter_names[i]));
    return json_pack("{so sI sI sI}", "names", names, "readings", INTEGER(p->readings), "scaled_readings",
                     INTEGER(p->scaled_readings), "cost_ns", INTEGER(p->reading_time));
}

static json_t *profile_json(profile *p, const reader *log)
{
    json_t *report = describe_reading(log);
    json_object_update_new(report, json_pack("{ss? ss sI sI so}", "runtime", p->runtime, "dialect",
                                             log->header.dialect, "duration_ns",
                                             INTEGER(p->replay.now - p->replay.start), "threads",
                                             INTEGER(p->threads), "stops", stops_json(p)));
    add_caps(report, &p->replay);
    json_object_set_new(report, "labels", labels_json(p));
    json_object_set_new(report, "reasons", waits_json(p, false));
    json_object_set_new(report, "waits", waits_json(p, true));
    json_object_set_new(report, "wake_to_run", histogram_json(&p->wake_to_run));
    json_object_set_new(report, "pauses", histogram_json(&p->pauses));
    json_object_set_new(report, "longest_waits", longest_json(p, &p->longest_waits));
    json_object_set_new(report, "longest_runs", longest_json(p, &p->longest_runs));
    json_object_set_new(report, "counters", counters_json(p));
    json_object_set_new(report, "census",
                        json_array_size(p->census) == 0
                            ? json_null()
                            : json_pack("{sI sO}", "time_ns", INTEGER(p->census_time), "lines", p->census));
    return report;
}

static void free_profile(profile *p)
{
    replay_clear(&p->replay);
    g_hash_table_unref(p->waits);
    g_array_unref(p->longest_waits.entries);
    g_array_unref(p->longest_runs.entries);
    for (int i = 0; i < WIRE_COUNTERS_MAX; i++)
        g_free(p->counter_names[i]);
    g_free(p->runtime);
    json_decref(p->census);
    g_free(p);
}

json_t *profile_log(reader *log, unsigned top)
{
    profile *p = g_new0(profile, 1);
    p->waits = g_hash_table_new_full(hash_group, same_group, g_free, NULL);
    p->longest_waits = ranking_new(top);
    p->longest_runs = ranking_new(top);
    p->census = json_array();
    replay_init(&p->replay, &log->header,
                (observer){.on_leave = on_leave, .on_gone = on_gone, .on_pause = on_pause}, p);
    for (const event *e; (e = reader_next(log));) {
        count_event(p, e);
        replay_event(&p->replay, e);
    }
    replay_end(&p->replay);
    json_t *report = profile_json(p, log);
    free_profile(p);
    return report;
}
