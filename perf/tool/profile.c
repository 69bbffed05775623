/* One pass over a log, summed up as the JSON of `weft report`. */
#include "contended.h"
#include "stacks.h"
#include "text.h"

typedef struct label_totals {
    uint64_t threads, runs, longest_delay;
    uint64_t time[THREAD_STATES];
    uint64_t counts[WIRE_COUNTERS_MAX];
    uint64_t counted; /* WIRE_NOT_COUNTED() of each counter that was on in some run */
    bool has_readings;
    tally *recent_wait;
} label_totals;

/* In the order of a WIRE_SPARK_COUNTERS event, with the events that count each. */
static const struct {
    const char *key;
    wire_event events[2];
} spark_fates[] = {{"created", {WIRE_SPARK_CREATE}},      {"dud", {WIRE_SPARK_DUD}},
                   {"overflowed", {WIRE_SPARK_OVERFLOW}}, {"converted", {WIRE_SPARK_RUN, WIRE_SPARK_STEAL}},
                   {"collected", {WIRE_SPARK_GC}},        {"fizzled", {WIRE_SPARK_FIZZLE}}};
#define SPARK_FATES G_N_ELEMENTS(spark_fates)

typedef struct profile {
    replay replay;
    uint64_t events[WIRE_TICKET_9003]; /* by type */
    uint64_t stops[STOP_MEANING_COUNT];
    GHashTable *waits; /* tallies by label, waker, origin and reason set */
    contended contended;
    stack_table stacks;
    histogram wake_to_run, first_runs, pauses;
    ranking longest_waits, longest_runs;
    char *runtime;
    uint64_t readings, scaled_readings, reading_time;
    GHashTable *spark_counters; /* the payload of the last such event, by capability */
    json_t *census;
    uint64_t census_time;
} profile;

static label_totals *totals_of(const thread *t)
{
    if (G_UNLIKELY(!t->label->notes))
        t->label->notes = g_new0(label_totals, 1);
    return t->label->notes;
}

static void count_wait(profile *p, const thread *t, uint64_t duration)
{
    waker by = p->replay.waker;
    tally *group = tally_for(p->waits, (tally){t->label, by.label, t->origin, .detail = t->why},
                             &totals_of(t)->recent_wait);
    group->count++;
    group->time += duration;
    contended_add_wait(&p->contended, t);
    if (ranking_wants(&p->longest_waits, duration))
        ranking_add(&p->longest_waits, (ranked){duration, t->since, t->id, by.id, t->label, by.label,
                                                sole_object(t) ? sole_object(t)->name : NULL, t->why});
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
        if ((t->arrival == BY_WAKEUP || t->arrival == BY_SPAWN) && !p->replay.ended)
            histogram_add(&p->wake_to_run, duration);
        if (t->arrival == BY_SPAWN && !p->replay.ended)
            histogram_add(&p->first_runs, duration);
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

static void on_blame(void *self, object *o, name *holder, int64_t blocked)
{
    contended_add_blame(&((profile *)self)->contended, o, holder, blocked);
}

static void on_cycle(void *self, thread *t)
{
    contended_add_cycle(&((profile *)self)->contended, t);
}

static void on_sample(void *self, const sample *s)
{
    stacks_add_sample(&((profile *)self)->stacks, s);
}

static void on_record(void *self, wire_record kind, const record *r, thread *t)
{
    profile *p = self;
    stacks_note(&p->stacks, kind, r);
    if (kind != WIRE_COUNTS || !t)
        return;
    p->readings++;
    p->reading_time += r->numbers[0];
    p->scaled_readings += (r->numbers[1] & WIRE_ESTIMATED) != 0;
    label_totals *totals = totals_of(t);
    totals->has_readings = true;
    totals->counted |= ~r->numbers[1];
    for (size_t i = 2; i < r->count; i++)
        totals->counts[i - 2] += r->numbers[i];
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
    if (e->type < G_N_ELEMENTS(p->events))
        p->events[e->type]++;
    if (e->type == WIRE_STOP)
        p->stops[event_stop(p->replay.header, e).meaning]++;
    else if (e->type == WIRE_SPARK_COUNTERS)
        g_hash_table_insert(p->spark_counters, GUINT_TO_POINTER(e->cap), g_memdup2(e->payload, e->size));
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

/* GHC writes its sums at each collection, and an event for each spark only if asked to. */
static json_t *sparks_json(const profile *p)
{
    g_autoptr(GList) payloads = g_hash_table_get_values(p->spark_counters);
    json_auto_t *sparks = json_object();
    bool has_any = false;
    for (size_t fate = 0; fate < SPARK_FATES; fate++) {
        const wire_event *types = spark_fates[fate].events;
        uint64_t summed = 0, seen = p->events[types[0]] + (types[1] ? p->events[types[1]] : 0);
        for (const GList *at = payloads; at; at = at->next)
            summed += wire_get64((const uint8_t *)at->data + fate * sizeof(uint64_t));
        add_at(sparks, spark_fates[fate].key, MAX(summed, seen));
        has_any |= summed || seen;
    }
    return has_any ? json_incref(sparks) : json_null();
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
        json_array_append_new(
            rows, json_pack("{si sf sI sI sI sI sI sI}", "cap", (int)i, "use",
                            (double)c->running_time / (double)MAX(duration, 1), "running_ns",
                            INTEGER(c->running_time), "paused_ns", INTEGER(c->paused_time), "idle_ns",
                            INTEGER(duration - c->running_time - c->paused_time), "runs", INTEGER(c->runs),
                            "migrations_in", INTEGER(c->arrivals), "steals", INTEGER(c->steals)));
    }
    json_object_set_new(report, "caps", rows);
}

static json_t *counts_json(const profile *p, const label_totals *totals)
{
    json_t *counts = json_object();
    for (int i = 0; i < WIRE_COUNTERS_MAX; i++)
        if (p->stacks.counter_names[i])
            json_object_set_new(counts, p->stacks.counter_names[i],
                                totals->has_readings && !(totals->counted & WIRE_NOT_COUNTED(i))
                                    ? json_null()
                                    : json_integer(INTEGER(totals->counts[i])));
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
    FOR_EACH_TALLY (g, p->waits) {
        g_autofree char *reasons = header_format_reasons(p->replay.header, g->detail);
        g_autofree char *key = in_detail ? g_strdup_printf("%p", (void *)g) : g_strdup(reasons);
        json_t *row = row_at(rows, key,
                             json_pack("{ss* ss ss* ss*}", "label", in_detail ? g->first->text : NULL,
                                       "reasons", reasons, "ended_by", in_detail ? g->second->text : NULL,
                                       "chain_from", in_detail ? g->third->text : NULL));
        add_at(row, "waits", g->count);
        add_at(row, "blocked_ns", g->time);
    }
    return sorted_rows(rows, "blocked_ns");
}

static json_t *wait_details(const profile *p, const ranked *wait)
{
    g_autofree char *reasons = header_format_reasons(p->replay.header, wait->detail);
    g_autofree char *what = object_text(p->stacks.symbols, wait->object);
    return json_pack("{ss ss? ss so}", "reasons", reasons, "object", what, "ended_by", wait->other->text,
                     "ended_by_thread",
                     wait->other_thread ? json_integer(INTEGER(wait->other_thread)) : json_null());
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
        if (p->stacks.counter_names[i])
            json_array_append_new(names, json_string(p->stacks.counter_names[i]));
    return json_pack("{so sI sI sI}", "names", names, "readings", INTEGER(p->readings), "scaled_readings",
                     INTEGER(p->scaled_readings), "cost_ns", INTEGER(p->reading_time));
}

static json_t *profile_json(profile *p, const reader *log)
{
    json_t *report = describe_reading(log);
    json_object_update_new(report,
                           json_pack("{ss? ss sI sI sI so}", "runtime", p->runtime, "dialect",
                                     log->header.dialect, "start_ns", INTEGER(p->replay.start), "duration_ns",
                                     INTEGER(p->replay.now - p->replay.start), "threads",
                                     INTEGER(p->events[WIRE_CREATE]), "stops", stops_json(p)));
    add_caps(report, &p->replay);
    json_object_set_new(report, "labels", labels_json(p));
    json_object_set_new(report, "reasons", waits_json(p, false));
    json_object_set_new(report, "waits", waits_json(p, true));
    json_object_set_new(report, "wake_to_run", histogram_json(&p->wake_to_run));
    json_object_set_new(report, "first_runs", histogram_json(&p->first_runs));
    contended_report(&p->contended, p->stacks.symbols, report);
    json_object_set_new(report, "samples", functions_json(&p->stacks));
    json_object_set_new(report, "sparks", sparks_json(p));
    json_object_set_new(report, "span_count", json_integer(INTEGER(p->replay.spans)));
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
    contended_clear(&p->contended);
    stacks_clear(&p->stacks);
    g_hash_table_unref(p->spark_counters);
    g_free(p->runtime);
    json_decref(p->census);
    g_free(p);
}

json_t *profile_log(reader *log, unsigned top)
{
    profile *p = g_new0(profile, 1);
    p->waits = tallies_new();
    p->spark_counters = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    contended_init(&p->contended, &p->replay, top);
    stacks_init(&p->stacks);
    p->longest_waits = ranking_new(top);
    p->longest_runs = ranking_new(top);
    p->census = json_array();
    replay_init(&p->replay, &log->header,
                (observer){.on_leave = on_leave,
                           .on_gone = on_gone,
                           .on_pause = on_pause,
                           .on_blame = on_blame,
                           .on_cycle = on_cycle,
                           .on_sample = on_sample,
                           .on_record = on_record},
                p);
    for (const event *e; (e = reader_next(log));) {
        count_event(p, e);
        replay_event(&p->replay, e);
    }
    replay_end(&p->replay);
    json_t *report = profile_json(p, log);
    free_profile(p);
    return report;
}
