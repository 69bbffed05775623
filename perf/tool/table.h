/* An array of JSON objects as an aligned text table. */
#ifndef WEFT_TOOL_TABLE_H
#define WEFT_TOOL_TABLE_H

#include <jansson.h>
#include <stdio.h>

/* Strings are set left, and numbers right: as durations if the key ends in "_ns", as percentages if real. */
typedef struct column {
    const char *title, *key;
} column;

/* `columns` ends with a zeroed one. Prints at most `limit` rows, and nothing at all if there are none. */
void print_table(FILE *out, const char *title, const json_t *rows, size_t limit, const column *columns);

#endif
