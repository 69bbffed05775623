#include "table.h"
#include "text.h"

#include <stdbool.h>

#define ALIGNED_WIDTH_MAX 48 /* one longer cell juts out, and does not widen every row */

static char *format_cell(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    if (json_is_string(value))
        return text_printable(json_string_value(value), "");
    if (json_is_real(value))
        return g_strdup_printf("%.1f%%", 100 * json_real_value(value));
    if (!json_is_integer(value))
        return g_strdup("-");
    uint64_t number = (uint64_t)json_integer_value(value);
    return g_str_has_suffix(key, "_ns") ? text_duration(number) : g_strdup_printf("%" PRIu64, number);
}

/* Add a column to `lines`: its title, then a cell for each row. */
static void append_column(GString **lines, size_t count, const json_t *rows, const column *c)
{
    char **cells = g_new0(char *, count + 1);
    size_t width = 0;
    for (size_t i = 0; i < count; i++) {
        cells[i] = i == 0 ? text_printable(c->title, "") : format_cell(json_array_get(rows, i - 1), c->key);
        width = MAX(width, MIN(text_width(cells[i]), ALIGNED_WIDTH_MAX));
    }
    bool left = json_is_string(json_object_get(json_array_get(rows, 0), c->key));
    for (size_t i = 0; i < count; i++) {
        int padding = (int)(width - MIN(width, text_width(cells[i])));
        g_string_append_printf(lines[i], "  %*s%s%*s", left ? 0 : padding, "", cells[i], left ? padding : 0,
                               "");
    }
    g_strfreev(cells);
}

void print_table(FILE *out, const char *title, const json_t *rows, size_t limit, const column *columns)
{
    size_t shown = MIN(json_array_size(rows), limit);
    if (shown == 0)
        return;
    GString **lines = g_new(GString *, shown + 1);
    for (size_t i = 0; i <= shown; i++)
        lines[i] = g_string_new(NULL);
    for (; columns->key; columns++)
        append_column(lines, shown + 1, rows, columns);
    fprintf(out, "\n%s\n", title);
    for (size_t i = 0; i <= shown; i++) {
        g_autofree char *line = g_string_free(lines[i], FALSE);
        fprintf(out, "%s\n", g_strchomp(line));
    }
    g_free(lines);
    if (shown < json_array_size(rows))
        fprintf(out, "  ... and %zu more (--top)\n", json_array_size(rows) - shown);
}
