/* `weft report`, and its tables. */
#include "commands.h"
#include "stats.h"
#include "text.h"

/* clang-format off */
#define PERCENTILES \
    {"count", "count"}, {"p50", "p50_ns"}, {"p90", "p90_ns"}, {"p99", "p99_ns"}, {"p99.9", "p999_ns"}, \
    {"max", "max_ns"}, {"total", "total_ns"}
/* clang-format on */

enum { STOP_REASONS_SHOWN = 8, HOLDERS_SHOWN = 3, FUNCTIONS_SHOWN = 5 };

static double share_of(uint64_t part, uint64_t whole)
{
    return (double)part / (double)MAX(whole, 1);
}

/* A stop's code stands for several reasons, so those that block are counted by their reasons instead. */
static void print_stops(const sheet *s, const json_t *report)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int meaning = 0; meaning < STOP_FOREIGN; meaning++) {
        uint64_t count = number_at(json_object_get(report, "stops"), stop_names[meaning]);
        if (count)
            g_string_append_printf(text, ", %" PRIu64 " %s", count, stop_names[meaning]);
    }
    json_t *by_count = json_object(), *row = NULL;
    size_t i = 0;
    json_array_foreach(json_object_get(report, "reasons"), i, row) add_row(by_count, json_incref(row));
    json_auto_t *reasons = sorted_rows(by_count, "waits");
    json_array_foreach(reasons, i, row)
    {
        if (i < STOP_REASONS_SHOWN)
            g_string_append_printf(text, ", %" PRIu64 " %s", number_at(row, "waits"),
                                   string_at(row, "reasons"));
    }
    print_line(s, "Stops:%s%s", text->len ? text->str + 1 : " none", i > STOP_REASONS_SHOWN ? ", ..." : "");
}

static void print_summary(const sheet *s, const json_t *report)
{
    const char *runtime = string_at(report, "runtime");
    g_autofree char *duration = text_duration(number_at(report, "duration_ns"));
    print_line(s, "%s: %s, %" PRIu64 " events, %" PRIu64 " threads, %" PRIu64 " migrations%s",
               runtime ? runtime : "GHC", duration, number_at(report, "events"), number_at(report, "threads"),
               number_at(report, "migrations"),
               string_at(report, "damage")                          ? " (the log is damaged)"
               : json_is_true(json_object_get(report, "truncated")) ? " (the log is cut off)"
                                                                    : "");
    print_stops(s, report);
}

static void print_one_row(const sheet *s, const char *title, json_t *row, const column *columns)
{
    json_auto_t *rows = json_pack("[O]", row);
    print_table(s, title, rows, 1, columns);
}

static void print_percentiles(const sheet *s, const char *title, json_t *summary)
{
    if (number_at(summary, "count"))
        print_one_row(s, title, summary, COLUMNS(PERCENTILES));
}

void print_cycle(const sheet *s, const char *title, const json_t *threads, unsigned top)
{
    print_table(s, title, threads, top,
                COLUMNS({"thread", "thread"}, {"label", "label"}, {"reasons", "reasons"},
                        {"object", "object"}, {"held by", "holder_label"}, {"thread", "holder"},
                        {"waits in", "site"}));
}

static void print_cycles(const sheet *s, const json_t *report, unsigned top)
{
    const json_t *cycles = json_object_get(report, "cycles");
    for (size_t i = 0; i < json_array_size(cycles); i++) {
        const json_t *cycle = json_array_get(cycles, i);
        const char *by = string_at(cycle, "ended_by");
        bool lasts = g_str_equal(by, "(still waiting)");
        g_autofree char *start = text_duration(number_at(cycle, "start_ns"));
        g_autofree char *duration = text_duration(number_at(cycle, "duration_ns"));
        g_autofree char *title =
            g_strdup_printf("Deadlock: a cycle of waits from %s, for %s, %s%s", start, duration,
                            lasts ? "until the log ends" : "ended by ", lasts ? "" : by);
        print_cycle(s, title, json_object_get(cycle, "threads"), top);
    }
    if (number_at(report, "cycle_count") > json_array_size(cycles))
        print_line(s, "  ... and %" PRIu64 " shorter cycles (--top)",
                   number_at(report, "cycle_count") - json_array_size(cycles));
}

/* An object takes a line for each of its first few holders and call sites. */
static void add_object_lines(json_t *lines, json_t *object)
{
    const json_t *holders = json_object_get(object, "holders"), *sites = json_object_get(object, "sites");
    for (size_t i = 0; i < MIN(MAX(json_array_size(holders), json_array_size(sites)), HOLDERS_SHOWN); i++) {
        json_t *line = i ? json_object() : json_copy(object);
        const json_t *holder = json_array_get(holders, i), *site = json_array_get(sites, i);
        uint64_t blocked = number_at(object, "blocked_ns");
        if (holder)
            json_object_update_new(line,
                                   json_pack("{ss sf}", "holder", string_at(holder, "label"), "holder_share",
                                             share_of(number_at(holder, "blocked_ns"), blocked)));
        if (site)
            json_object_update_new(line, json_pack("{ss++ sf}", "site", string_at(site, "label"), " in ",
                                                   string_at(site, "site"), "site_share",
                                                   share_of(number_at(site, "blocked_ns"), blocked)));
        json_array_append_new(lines, line);
    }
}

static bool is_lock(const json_t *object)
{
    g_auto(GStrv) reasons = g_strsplit(string_at(object, "reasons"), "|", -1);
    return g_strv_contains((const char **)reasons, "mutex") ||
           g_strv_contains((const char **)reasons, "semaphore");
}

/* Locks have a table of their own, or threads that idle on a channel would bury them. */
static void print_objects(const sheet *s, const json_t *objects, bool locks, unsigned top)
{
    json_auto_t *lines = json_array();
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(objects); i++)
        if (is_lock(json_array_get(objects, i)) == locks && count++ < top)
            add_object_lines(lines, json_array_get(objects, i));
    print_table(s, locks ? "Contended locks" : "Other objects that threads waited on", lines, SIZE_MAX,
                COLUMNS({"object", "object"}, {"reasons", "reasons"}, {"waits", "waits"},
                        {"blocked", "blocked_ns"}, {"longest", "longest_ns"},
                        {locks ? "held by" : "waiting for", "holder"}, {"share", "holder_share"},
                        {"waiter", "site"}, {"share", "site_share"}));
    if (count > top)
        print_line(s, "  ... and %zu more (--top)", count - top);
}

static void add_function_lines(json_t *lines, const json_t *group, const char *key, const char *weight_key,
                               size_t most)
{
    const json_t *functions = json_object_get(group, "functions");
    uint64_t weight = number_at(group, "weight");
    for (size_t i = 0; i < most && number_at(json_array_get(functions, i), "self"); i++) {
        const json_t *function = json_array_get(functions, i);
        json_t *line = json_pack("{ss sf sf}", "function", string_at(function, "function"), "self",
                                 share_of(number_at(function, "self"), weight), "total",
                                 share_of(number_at(function, "total"), weight));
        if (i == 0)
            json_object_update_new(line, json_pack("{ss sI sI}", key, string_at(group, key), weight_key,
                                                   INTEGER(weight), "samples",
                                                   INTEGER(number_at(group, "samples"))));
        json_array_append_new(lines, line);
    }
}

/* `key` is "label" or "span". */
static void print_functions(const sheet *s, const json_t *samples, const json_t *groups, const char *key,
                            unsigned top)
{
    const char *weight_key = json_is_true(json_object_get(samples, "is_time")) ? "weight_ns" : "weight";
    json_auto_t *lines = json_array();
    for (size_t i = 0; i < MIN(json_array_size(groups), top); i++)
        add_function_lines(lines, json_array_get(groups, i), key, weight_key, MAX(top / 2, FUNCTIONS_SHOWN));
    g_autofree char *title = g_strconcat("Top functions by ", key, NULL);
    print_table(s, title, lines, SIZE_MAX,
                COLUMNS({key, key}, {string_at(samples, "event"), weight_key}, {"samples", "samples"},
                        {"self", "self"}, {"with callees", "total"}, {"function", "function"}));
    if (json_array_size(groups) > top)
        print_line(s, "  ... and %zu more (--top)", json_array_size(groups) - top);
}

static void print_samples(const sheet *s, const json_t *samples, unsigned top)
{
    print_functions(s, samples, json_object_get(samples, "labels"), "label", top);
    print_functions(s, samples, json_object_get(samples, "spans"), "span", top);
    if (json_is_object(samples) && !number_at(samples, "count")) {
        print_paragraph(s);
        print_line(s, "No sample of %s was taken: the program ran too briefly, or the event never happened.",
                   string_at(samples, "event"));
    }
    if (number_at(samples, "lost"))
        print_line(s, "%" PRIu64 " samples were lost: lower the --rate.", number_at(samples, "lost"));
    if (number_at(samples, "unsampled_os_threads"))
        print_line(s, "Some OS threads could not be sampled: raise kernel.perf_event_mlock_kb.");
}

static void print_counter(const sheet *s, const json_t *labels, const char *counter, unsigned top)
{
    uint64_t total = 0;
    for (size_t i = 0; i < json_array_size(labels); i++)
        total += number_at(json_object_get(json_array_get(labels, i), "counters"), counter);
    json_t *rows = json_object();
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const char *label = string_at(json_array_get(labels, i), "label");
        const json_t *counts = json_object_get(json_array_get(labels, i), "counters");
        uint64_t count = number_at(counts, counter);
        add_row(rows, json_is_null(json_object_get(counts, counter))
                          ? json_pack("{ss ss}", "label", label, "count", "not counted")
                          : json_pack("{ss sI sf}", "label", label, "count", INTEGER(count), "share",
                                      share_of(count, total)));
    }
    json_auto_t *sorted = sorted_rows(rows, "count");
    print_table(s, "Counter, by label", sorted, top,
                COLUMNS({"label", "label"}, {counter, "count"}, {"share", "share"}));
}

static void print_counters(const sheet *s, const json_t *report, unsigned top)
{
    const json_t *counters = json_object_get(report, "counters");
    const json_t *names = json_object_get(counters, "names");
    uint64_t readings = number_at(counters, "readings");
    if (readings == 0)
        return;
    for (size_t i = 0; i < json_array_size(names); i++)
        print_counter(s, json_object_get(report, "labels"), json_string_value(json_array_get(names, i)), top);
    g_autofree char *cost = text_duration(number_at(counters, "cost_ns"));
    g_autofree char *each = text_duration(number_at(counters, "cost_ns") / readings);
    print_paragraph(s);
    print_line(s, "Reading the counters cost %s: %s for each of %" PRIu64 " readings.", cost, each, readings);
    if (number_at(counters, "scaled_readings"))
        print_line(s,
                   "%" PRIu64
                   " readings are estimates: Linux multiplexed the counters, or a foreign call had none.",
                   number_at(counters, "scaled_readings"));
}

static void print_census(const sheet *s, const json_t *census)
{
    const json_t *lines = json_object_get(census, "lines");
    g_autofree char *time = text_duration(number_at(census, "time_ns"));
    if (!lines)
        return;
    print_paragraph(s);
    print_line(s, "Census at %s", time);
    for (size_t i = 0; i < json_array_size(lines); i++)
        print_line(s, "  %s", json_string_value(json_array_get(lines, i)));
}

void print_report(const sheet *s, const json_t *report, unsigned top)
{
    print_summary(s, report);
    print_cycles(s, report, top);
    print_table(s, "Capabilities", json_object_get(report, "caps"), SIZE_MAX,
                COLUMNS({"cap", "cap"}, {"use", "use"}, {"running", "running_ns"}, {"paused", "paused_ns"},
                        {"idle", "idle_ns"}, {"runs", "runs"}, {"migrations in", "migrations_in"},
                        {"steals", "steals"}));
    print_table(s, "Time by label", json_object_get(report, "labels"), top,
                COLUMNS({"label", "label"}, {"threads", "threads"}, {"runs", "runs"},
                        {"running", "running_ns"}, {"runnable", "runnable_ns"}, {"blocked", "blocked_ns"},
                        {"longest runnable", "longest_runnable_ns"}));
    print_samples(s, json_object_get(report, "samples"), top);
    print_table(s, "Blocked time by reason", json_object_get(report, "reasons"), top,
                COLUMNS({"reasons", "reasons"}, {"waits", "waits"}, {"blocked", "blocked_ns"}));
    print_objects(s, json_object_get(report, "objects"), true, top);
    print_objects(s, json_object_get(report, "objects"), false, top);
    print_table(s, "Blocked time by label, reason and who ended it", json_object_get(report, "waits"), top,
                COLUMNS({"label", "label"}, {"reasons", "reasons"}, {"ended by", "ended_by"},
                        {"chain from", "chain_from"}, {"waits", "waits"}, {"blocked", "blocked_ns"}));
    print_percentiles(s, "Wake-to-run latency", json_object_get(report, "wake_to_run"));
    print_percentiles(s, "Of that, from a spawn to the first run", json_object_get(report, "first_runs"));
    print_percentiles(s, "Pauses", json_object_get(report, "pauses"));
    if (json_is_object(json_object_get(report, "sparks")))
        print_one_row(s, "Sparks", json_object_get(report, "sparks"),
                      COLUMNS({"created", "created"}, {"converted", "converted"}, {"fizzled", "fizzled"},
                              {"collected", "collected"}, {"dud", "dud"}, {"overflowed", "overflowed"}));
    print_table(s, "Longest waits", json_object_get(report, "longest_waits"), top,
                COLUMNS({"blocked", "duration_ns"}, {"from", "start_ns"}, {"thread", "thread"},
                        {"label", "label"}, {"reasons", "reasons"}, {"object", "object"},
                        {"ended by", "ended_by"}, {"thread", "ended_by_thread"}));
    print_table(s, "Longest runs", json_object_get(report, "longest_runs"), top,
                COLUMNS({"running", "duration_ns"}, {"from", "start_ns"}, {"thread", "thread"},
                        {"label", "label"}, {"cap", "cap"}));
    print_counters(s, report, top);
    print_census(s, json_object_get(report, "census"));
}

/* It frees `what`. */
static void add_part(json_t *parts, const json_t *span, uint64_t time, char *what)
{
    if (time)
        add_row(parts, json_pack("{sI sf ss}", "time_ns", INTEGER(time), "share",
                                 share_of(time, number_at(span, "duration_ns")), "what", what));
    g_free(what);
}

static void print_span(const sheet *s, const json_t *span, unsigned top)
{
    json_t *parts = json_object();
    json_t *row = NULL;
    size_t i = 0;
    add_part(parts, span, number_at(span, "running_ns"), g_strdup("running"));
    add_part(parts, span, number_at(span, "paused_ns"), g_strdup("paused"));
    json_array_foreach(json_object_get(span, "behind"), i, row)
    {
        add_part(parts, span, number_at(row, "time_ns"),
                 g_strconcat("runnable, behind ", string_at(row, "label"), NULL));
    }
    json_array_foreach(json_object_get(span, "blocked"), i, row)
    {
        const char *object = string_at(row, "object");
        add_part(parts, span, number_at(row, "time_ns"),
                 g_strconcat("blocked on ", string_at(row, "reasons"), object ? " " : "",
                             object ? object : "", ", waiting for ", string_at(row, "chain_from"), NULL));
    }
    json_auto_t *sorted = sorted_rows(parts, "time_ns");
    g_autofree char *duration = text_duration(number_at(span, "duration_ns"));
    g_autofree char *start = text_duration(number_at(span, "start_ns"));
    g_autofree char *title =
        g_strdup_printf("%s: %s%s from %s, in thread %" PRIu64 " (%s)", string_at(span, "name"), duration,
                        json_is_true(json_object_get(span, "finished")) ? "" : " and unfinished,", start,
                        number_at(span, "thread"), string_at(span, "label"));
    print_table(s, title, sorted, MAX(top, 5),
                COLUMNS({"time", "time_ns"}, {"share", "share"}, {"spent", "what"}));
}

void print_slowest(const sheet *s, const json_t *report, unsigned top)
{
    const json_t *slowest = json_object_get(report, "slowest");
    if (json_array_size(slowest) == 0)
        print_line(
            s, "The log has no spans. Mark them with weft_span_begin() and weft_span_end(), or in Haskell "
               "with the messages \"START name\" and \"STOP name\".");
    print_table(s, "Spans", json_object_get(report, "spans"), top,
                COLUMNS({"name", "name"}, PERCENTILES, {"unfinished", "unfinished"}));
    for (size_t i = 0; i < json_array_size(slowest); i++)
        print_span(s, json_array_get(slowest, i), top);
}

int report_command(reader *log, const options *o)
{
    unsigned top = (unsigned)o->top;
    json_auto_t *report = (o->slowest ? explain_slowest : profile_log)(log, top);
    if (o->json)
        print_json(o->out, json_incref(report));
    else if (o->html)
        write_page(log, report, o);
    else if (o->svg)
        draw_report(o->out, report, top);
    else
        (o->slowest ? print_slowest : print_report)(&(sheet){.out = o->out}, report, top);
    return 0;
}
