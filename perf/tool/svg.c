/* `weft report --svg`: blocked time by label and reason, and the wake-to-run histogram. */
#include "commands.h"
#include "stats.h"
#include "text.h"

#include <math.h>

enum {
    WIDTH = 900,
    MARGIN = 20,
    HEADING = 44,
    ROW = 24,
    BAR = 16,
    BARS_LEFT = 210,
    BARS_WIDTH = 600,
    LEGEND_COLUMNS = 4,
    PLOT_LEFT = 90,
    PLOT_HEIGHT = 160,
    PLOT_FOOT = 56,
    TEXT_COLUMNS = 24,
};

/* Okabe and Ito's colours, which colour-blind readers tell apart. The last is for all further reason sets. */
static const char *const colours[] = {"#0072b2", "#e69f00", "#009e73", "#d55e00",
                                      "#56b4e9", "#cc79a7", "#f0e442", "#999999"};
#define COLOURS G_N_ELEMENTS(colours)

/* Every piece of a log's text passes through here. */
static void put_text(GString *svg, const char *text)
{
    g_autofree char *printable = text_printable(text, "");
    g_autofree char *escaped = g_markup_escape_text(printable, -1);
    g_string_append(svg, escaped);
}

static void draw_text(GString *svg, double x, double y, const char *style, const char *text)
{
    g_string_append_printf(svg, "<text x='%.1f' y='%.1f' class='%s'>", x, y, style);
    put_text(svg, text);
    g_string_append(svg, "</text>\n");
}

static void draw_name(GString *svg, double x, double y, const char *style, const char *name)
{
    g_autofree char *printable = text_printable(name, "");
    g_autofree char *shown = g_utf8_substring(printable, 0, MIN(g_utf8_strlen(printable, -1), TEXT_COLUMNS));
    while (text_width(shown) > TEXT_COLUMNS)
        *g_utf8_prev_char(shown + strlen(shown)) = '\0';
    g_autofree char *marked = g_strconcat(shown, g_str_equal(shown, printable) ? "" : "…", NULL);
    draw_text(svg, x, y, style, marked);
}

static void draw_box(GString *svg, double x, double y, double width, double height, const char *colour,
                     const char *tip)
{
    g_string_append_printf(svg, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'><title>", x, y,
                           width, height, colour);
    put_text(svg, tip);
    g_string_append(svg, "</title></rect>\n");
}

static const char *colour_name(const json_t *reasons, size_t colour)
{
    bool shared = colour == COLOURS - 1 && json_array_size(reasons) > COLOURS;
    return shared ? "(the rest)" : string_at(json_array_get(reasons, colour), "reasons");
}

/* For each label that blocked: its blocked_ns, and under "parts" the same by colour_name(). */
static json_t *stack_waits(const json_t *report)
{
    const json_t *waits = json_object_get(report, "waits");
    const json_t *reasons = json_object_get(report, "reasons");
    json_t *rows = json_object();
    for (size_t i = 0; i < json_array_size(waits); i++) {
        const json_t *wait = json_array_get(waits, i);
        const char *label = string_at(wait, "label");
        size_t colour = 0;
        while (colour < COLOURS - 1 && !g_str_equal(colour_name(reasons, colour), string_at(wait, "reasons")))
            colour++;
        json_t *row = row_at(rows, label, json_pack("{ss s{}}", "label", label, "parts"));
        add_at(row, "blocked_ns", number_at(wait, "blocked_ns"));
        add_at(json_object_get(row, "parts"), colour_name(reasons, colour), number_at(wait, "blocked_ns"));
    }
    return sorted_rows(rows, "blocked_ns");
}

static void draw_stack(GString *svg, double y, const json_t *row, const json_t *reasons, double scale)
{
    double x = BARS_LEFT;
    draw_name(svg, x - 8, y + BAR - 4, "end", string_at(row, "label"));
    for (size_t colour = 0; colour < MIN(json_array_size(reasons), COLOURS); colour++) {
        uint64_t time = number_at(json_object_get(row, "parts"), colour_name(reasons, colour));
        g_autofree char *duration = text_duration(time);
        g_autofree char *tip =
            g_strdup_printf("%s: %s on %s", string_at(row, "label"), duration, colour_name(reasons, colour));
        if (time)
            draw_box(svg, x, y, (double)time * scale, BAR, colours[colour], tip);
        x += (double)time * scale;
    }
    g_autofree char *total = text_duration(number_at(row, "blocked_ns"));
    draw_text(svg, x + 6, y + BAR - 4, "note", total);
}

static double draw_legend(GString *svg, double y, const json_t *reasons)
{
    for (size_t colour = 0; colour < MIN(json_array_size(reasons), COLOURS); colour++) {
        double x = MARGIN + (double)(colour % LEGEND_COLUMNS) * (WIDTH - 2 * MARGIN) / LEGEND_COLUMNS;
        y += colour % LEGEND_COLUMNS == 0 ? ROW : 0;
        draw_box(svg, x, y - 11, 12, 12, colours[colour], colour_name(reasons, colour));
        draw_name(svg, x + 18, y, "note", colour_name(reasons, colour));
    }
    return y + BAR;
}

/* Each of these draws below `y`, and returns where it ended. */
static double draw_blocked(GString *svg, double y, const json_t *report, unsigned top)
{
    const json_t *reasons = json_object_get(report, "reasons");
    json_auto_t *rows = stack_waits(report);
    size_t count = json_array_size(rows);
    g_autofree char *title = g_strdup_printf(
        "Blocked time by label and reason, summed over threads (%zu of %zu labels)", MIN(count, top), count);
    draw_text(svg, MARGIN, y += HEADING - BAR, "title", count ? title : "No thread blocked");
    y = draw_legend(svg, y, reasons);
    double scale = BARS_WIDTH / (double)MAX(number_at(json_array_get(rows, 0), "blocked_ns"), 1);
    for (size_t i = 0; i < MIN(count, top); i++)
        draw_stack(svg, y + (double)i * ROW, json_array_get(rows, i), reasons, scale);
    return y + (double)MIN(count, top) * ROW;
}

static char *latency_title(const json_t *latency)
{
    g_autofree char *p50 = text_duration(number_at(latency, "p50_ns"));
    g_autofree char *p99 = text_duration(number_at(latency, "p99_ns"));
    g_autofree char *max = text_duration(number_at(latency, "max_ns"));
    return g_strdup_printf("Wake-to-run latency: p50 %s, p99 %s, max %s", p50, p99, max);
}

/* The count axis is logarithmic, or the tail would be invisible. It starts a decade below 1, so that 1 shows. */
static double draw_count_axis(GString *svg, double base, uint64_t total)
{
    int decades = (int)ceil(log10((double)total)) + 1;
    double per_decade = (double)PLOT_HEIGHT / decades;
    for (int decade = 1; decade <= decades; decade++) {
        g_autofree char *count = g_strdup_printf("%.0f", pow(10, decade - 1));
        draw_box(svg, PLOT_LEFT, base - decade * per_decade, WIDTH - MARGIN - PLOT_LEFT, 1, "#dddddd", count);
        draw_text(svg, PLOT_LEFT - 8, base - decade * per_decade + 4, "note end", count);
    }
    return per_decade;
}

static double draw_latency(GString *svg, double y, const json_t *latency)
{
    const json_t *bars = json_object_get(latency, "histogram");
    size_t count = json_array_size(bars);
    g_autofree char *title = latency_title(latency);
    draw_text(svg, MARGIN, y += HEADING, "title", count ? title : "No thread was woken");
    if (count == 0)
        return y + MARGIN;
    double base = y + ROW + PLOT_HEIGHT;
    double per_decade = draw_count_axis(svg, base, number_at(latency, "count"));
    double step = (double)(WIDTH - MARGIN - PLOT_LEFT) / (double)count;
    for (size_t i = 0; i < count; i++) {
        uint64_t wakeups = number_at(json_array_get(bars, i), "count");
        g_autofree char *from = text_duration(number_at(json_array_get(bars, i), "from_ns"));
        g_autofree char *tip = g_strdup_printf("%" PRIu64 " wake-ups of %s or more", wakeups, from);
        double height = wakeups ? (log10((double)wakeups) + 1) * per_decade : 0;
        draw_box(svg, PLOT_LEFT + (double)i * step + 1, base - height, step - 2, height, colours[0], tip);
        if (i % (count / 12 + 1) == 0)
            draw_text(svg, PLOT_LEFT + (double)i * step, base + BAR, "note middle", from);
    }
    draw_text(svg, WIDTH / 2.0, base + 2 * BAR + 6, "note middle",
              "wake-ups by latency; both axes are logarithmic");
    return base + PLOT_FOOT;
}

void draw_report(FILE *out, const json_t *report, unsigned top)
{
    g_autoptr(GString) body = g_string_new(NULL);
    double height =
        draw_latency(body, draw_blocked(body, 0, report, top), json_object_get(report, "wake_to_run"));
    fprintf(
        out,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%.0f' font-family='sans-serif' "
        "font-size='12'>\n"
        "<style>.title{font-size:15px;font-weight:bold}.note{fill:#444}.end{text-anchor:end}"
        ".middle{text-anchor:middle}</style>\n<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n",
        WIDTH, height, body->str);
}
