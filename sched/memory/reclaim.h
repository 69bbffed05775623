/* Giving memory back to Linux after a burst of threads. The monitor does it; a hosted runtime does it for itself.
 *
 * To *cool* a free stack or thread record is to give back its pages and keep its address; it is then *cold*. Time
 * is cut into *periods*, and what lay unused in a depot for a whole period is cooled. */
#ifndef WEFT_MEMORY_RECLAIM_H
#define WEFT_MEMORY_RECLAIM_H

#include "memory/stack.h"

/* A pass over all stacks, in steps. See memory/sweep.c. */
struct sweep {
    struct stack_chunk *chunk; /* where it has got to; NULL between sweeps */
    size_t index;              /* of the next stack in that chunk */
    weft_ns next;              /* the earliest time at which the next sweep may begin */
    weft_ns cost;              /* how long this sweep's steps have taken so far */
    bool measures;             /* this sweep asks Linux how deep each stack goes */
    bool found_deep;           /* this sweep met a deep stack; between sweeps, the last one did */
    bool was_cut_short;        /* the last step left dead pages in the stack at `index` */
    bool is_wanted;            /* there is work for the next sweep, even if no thread runs until then */
    long faults;               /* the process's page faults, when stacks were last measured */
    uint64_t switches;         /* of all capabilities, when a sweep was last considered */
};

struct reclaim {
    weft_ns stack_period_end, record_period_end; /* 0 while there is nothing that could be cooled */
    struct sweep sweep;
};

/* memory/reclaim.c */

/* Do a short step of whatever is due. Returns when to call it again, or NEVER if not before a thread has run. */
weft_ns weft__stacks_trim(weft_runtime *rt, weft_ns now);

/* Borrow every capability, so that no thread can be resumed, and return their number; and end that many borrows. */
unsigned weft__borrow_all(weft_runtime *rt);
void weft__borrow_end_all(weft_runtime *rt, unsigned count);

/* memory/sweep.c */

void weft__sweep_init(struct sweep *sweep);

/* Do a step of the sweep, if one is due. Returns: as weft__stacks_trim(). */
weft_ns weft__sweep(weft_runtime *rt, weft_ns now);

#endif
