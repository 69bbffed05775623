/* What the subcommands share. */
#include "commands.h"
#include "stats.h"

json_t *describe_reading(const reader *log)
{
    return json_pack("{si sI sb ss?}", "version", WIRE_VERSION, "events", INTEGER(log->events), "truncated",
                     log->truncated, "damage", log->damage);
}

void print_json(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
    fputc('\n', out);
    json_decref(value);
}

int complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "weft: %s\n", text);
    return EXIT_TROUBLE;
}

int export_command(reader *log, const options *o)
{
    (o->folded ? export_folded : export_timeline)(log, o);
    return 0;
}
