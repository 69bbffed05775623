/* `weft report`, and its text form. */
#include "commands.h"
#include "stats.h"
#include "table.h"
#include "text.h"

#define COLUMNS(...) ((const column[]){__VA_ARGS__, {0}})
#define PERCENTILES                                                                                    \
    {"count", "count"}, {"p50", "p50_ns"}, {"p90", "p90_ns"}, {"p99", "p99_ns"}, {"p99.9", "p999_ns"}, \
        {"max", "max_ns"},                                                                             \
    {                                                                                                  \
        "total", "total_ns"                                                                            \
    }

static void print_summary(FILE *out, const json_t *report)
{
    const char *runtime = string_at(report, "runtime");
    g_autofree char *writer = text_printable(runtime ? runtime : "GHC", "");
    g_autofree char *duration = text_duration(number_at(report, "duration_ns"));
    fprintf(out, "%s: %s, %" PRIu64 " events, %" PRIu64 " threads, %" PRIu64 " migrations%s\nStops:", writer,
            duration, number_at(report, "events"), number_at(report, "threads"),
            number_at(report, "migrations"),
            json_is_true(json_object_get(report, "truncated")) ? " (the log is cut off)" : "");
    const char *separator = "";
    for (int meaning = 0; meaning < STOP_MEANING_COUNT; meaning++) {
        uint64_t count = number_at(json_object_get(report, "stops"), stop_names[meaning]);
        if (count) {
            fprintf(out, "%s %" PRIu64 " %s", separator, count, stop_names[meaning]);
            separator = ",";
        }
    }
    fputs(*separator ? "\n" : " none\n", out);
}

static void print_percentiles(FILE *out, const char *title, json_t *summary)
{
    json_auto_t *rows = json_pack("[O]", summary);
    if (number_at(summary, "count"))
        print_table(out, title, rows, 1, COLUMNS(PERCENTILES));
}

static void print_counter(FILE *out, const json_t *labels, const char *counter, unsigned top)
{
    uint64_t total = 0;
    for (size_t i = 0; i < json_array_size(labels); i++)
        total += number_at(json_object_get(json_array_get(labels, i), "counters"), counter);
    json_t *rows = json_object();
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const char *label = string_at(json_array_get(labels, i), "label");
        uint64_t count = number_at(json_object_get(json_array_get(labels, i), "counters"), counter);
        json_object_set_new(rows, label,
                            json_pack("{ss sI sf}", "label", label, "count", INTEGER(count), "share",
                                      (double)count / (double)MAX(total, 1)));
    }
    json_auto_t *sorted = sorted_rows(rows, "count");
    print_table(out, "Counter, by label", sorted, top,
                COLUMNS({"label", "label"}, {counter, "count"}, {"share", "share"}));
}

static void print_counters(FILE *out, const json_t *report, unsigned top)
{
    const json_t *counters = json_object_get(report, "counters");
    const json_t *names = json_object_get(counters, "names");
    uint64_t readings = number_at(counters, "readings");
    if (readings == 0)
        return;
    for (size_t i = 0; i < json_array_size(names); i++)
        print_counter(out, json_object_get(report, "labels"), json_string_value(json_array_get(names, i)),
                      top);
    g_autofree char *cost = text_duration(number_at(counters, "cost_ns"));
    g_autofree char *each = text_duration(number_at(counters, "cost_ns") / readings);
    fprintf(out, "\nReading the counters cost %s: %s for each of %" PRIu64 " runs.\n", cost, each, readings);
    if (number_at(counters, "scaled_readings"))
        fprintf(out,
                "The counts of %" PRIu64 " runs are estimates, because Linux multiplexed the counters.\n",
                number_at(counters, "scaled_readings"));
}

static void print_census(FILE *out, const json_t *census)
{
    const json_t *lines = json_object_get(census, "lines");
    g_autofree char *time = text_duration(number_at(census, "time_ns"));
    if (lines)
        fprintf(out, "\nCensus at %s\n", time);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        g_autofree char *line = text_printable(json_string_value(json_array_get(lines, i)), "");
        fprintf(out, "  %s\n", line);
    }
}

static void print_report(FILE *out, const json_t *report, unsigned top)
{
    print_summary(out, report);
    print_table(out, "Capabilities", json_object_get(report, "caps"), SIZE_MAX,
                COLUMNS({"cap", "cap"}, {"use", "use"}, {"running", "running_ns"}, {"paused", "paused_ns"},
                        {"idle", "idle_ns"}, {"runs", "runs"}, {"migrations in", "migrations_in"}));
    print_table(out, "Time by label", json_object_get(report, "labels"), top,
                COLUMNS({"label", "label"}, {"threads", "threads"}, {"runs", "runs"},
                        {"running", "running_ns"}, {"runnable", "runnable_ns"}, {"blocked", "blocked_ns"},
                        {"longest runnable", "longest_runnable_ns"}));
    print_table(out, "Blocked time by reason", json_object_get(report, "reasons"), top,
                COLUMNS({"reasons", "reasons"}, {"waits", "waits"}, {"blocked", "blocked_ns"}));
    print_table(out, "Blocked time by label, reason and who ended it", json_object_get(report, "waits"), top,
                COLUMNS({"label", "label"}, {"reasons", "reasons"}, {"ended by", "ended_by"},
                        {"chain from", "chain_from"}, {"waits", "waits"}, {"blocked", "blocked_ns"}));
    print_percentiles(out, "Wake-to-run latency", json_object_get(report, "wake_to_run"));
    print_percentiles(out, "Pauses", json_object_get(report, "pauses"));
    print_table(out, "Longest waits", json_object_get(report, "longest_waits"), top,
                COLUMNS({"blocked", "duration_ns"}, {"from", "start_ns"}, {"thread", "thread"},
                        {"label", "label"}, {"reasons", "reasons"}, {"ended by", "ended_by"},
                        {"thread", "ended_by_thread"}));
    print_table(out, "Longest runs", json_object_get(report, "longest_runs"), top,
                COLUMNS({"running", "duration_ns"}, {"from", "start_ns"}, {"thread", "thread"},
                        {"label", "label"}, {"cap", "cap"}));
    print_counters(out, report, top);
    print_census(out, json_object_get(report, "census"));
}

/* It frees `what`. */
static void add_part(json_t *parts, const json_t *span, uint64_t time, char *what)
{
    double share = (double)time / (double)number_at(span, "duration_ns");
    if (time)
        json_object_set_new(parts, what,
                            json_pack("{sI sf ss}", "time_ns", INTEGER(time), "share", share, "what", what));
    g_free(what);
}

static void print_span(FILE *out, const json_t *span, unsigned top)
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
        add_part(parts, span, number_at(row, "time_ns"),
                 g_strconcat("blocked on ", string_at(row, "reasons"), ", waiting for ",
                             string_at(row, "chain_from"), NULL));
    }
    json_auto_t *sorted = sorted_rows(parts, "time_ns");
    g_autofree char *duration = text_duration(number_at(span, "duration_ns"));
    g_autofree char *start = text_duration(number_at(span, "start_ns"));
    g_autofree char *title =
        g_strdup_printf("%s: %s%s from %s, in thread %" PRIu64 " (%s)", string_at(span, "name"), duration,
                        json_is_true(json_object_get(span, "finished")) ? "" : " and unfinished,", start,
                        number_at(span, "thread"), string_at(span, "label"));
    g_autofree char *printable = text_printable(title, "");
    print_table(out, printable, sorted, MAX(top, 5),
                COLUMNS({"time", "time_ns"}, {"share", "share"}, {"spent", "what"}));
}

static void print_slowest(FILE *out, const json_t *report, unsigned top)
{
    const json_t *slowest = json_object_get(report, "slowest");
    if (json_array_size(slowest) == 0)
        fputs("The log has no spans. Mark them with weft_span_begin() and weft_span_end().\n", out);
    print_table(out, "Spans", json_object_get(report, "spans"), top,
                COLUMNS({"name", "name"}, PERCENTILES, {"unfinished", "unfinished"}));
    for (size_t i = 0; i < json_array_size(slowest); i++)
        print_span(out, json_array_get(slowest, i), top);
}

int report_command(reader *log, const options *o)
{
    unsigned top = (unsigned)o->top;
    json_auto_t *report = (o->slowest ? explain_slowest : profile_log)(log, top);
    if (o->json)
        print_json(o->out, json_incref(report));
    else
        (o->svg ? draw_report : o->slowest ? print_slowest : print_report)(o->out, report, top);
    return 0;
}
