/* The part of `weft report` that ranks objects, with their holders and call sites, and lists cycles of waits. */
#ifndef WEFT_TOOL_CONTENDED_H
#define WEFT_TOOL_CONTENDED_H

#include "commands.h"
#include "replay.h"
#include "stats.h"
#include "symbols.h"

/* It keeps its sums in the notes of the objects' names. */
typedef struct contended {
    const replay *replay;
    GHashTable *holders, *sites;
    GPtrArray *cycles; /* the longest `top` */
    unsigned top;
    uint64_t cycle_count;
} contended;

void contended_init(contended *c, const replay *r, unsigned top);
void contended_clear(contended *c);

/* For an observer's on_leave of a BLOCKED thread, on_blame and on_cycle. */
void contended_add_wait(contended *c, const thread *t);
void contended_add_blame(contended *c, object *o, const name *holder, int64_t blocked);
void contended_add_cycle(contended *c, const thread *first);

/* Add "objects", "cycles" and "cycle_count". */
void contended_report(const contended *c, symbols *s, json_t *report);

/* The program's name for it, or else its variable's, or else its address. NULL for NULL. The caller frees it. */
char *object_text(symbols *s, const name *object_name);

#endif
