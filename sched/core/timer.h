/* A capability's timers: a hierarchical wheel, so that arming and cancelling take constant time.
 *
 * The wheel is one gate with a queue for each slot, and a timer is a waiter whose word is its deadline.
 * So a deadline is a clause like any other, and is withdrawn like any other, from any capability. */
#ifndef WEFT_CORE_TIMER_H
#define WEFT_CORE_TIMER_H

#include <weft/primitive.h>

#include "os/compiler.h"

enum {
    TIMER_TICK_BITS = 13, /* a timer is rounded up to 8 microseconds */
    TIMER_LEVEL_BITS = 6,
    TIMER_SLOTS = 1 << TIMER_LEVEL_BITS,
    TIMER_LEVELS = 9, /* enough for any deadline */
    QUEUE_BY_DEADLINE = UINT16_MAX
};

struct timers {
    _Atomic weft_ns due; /* no timer expires before this. Written under the gate's lock; a hint to others */
    uint64_t elapsed;    /* in ticks */
    uint64_t occupied[TIMER_LEVELS]; /* a set bit may be stale */
    weft_gate gate;
    weft_link *more_queues[TIMER_LEVELS * TIMER_SLOTS - 2];
};

/* The queue for a new timer. The caller holds the lock. */
unsigned weft__timers_place(struct timers *timers, weft_ns deadline);

/* Wake the threads whose time has come. */
void weft__timers_expire(weft_cap *cap, weft_ns now);

/* Forget timers that were withdrawn, and return the new `due`. The caller holds the lock, or nothing runs. */
weft_ns weft__timers_refresh(struct timers *timers);

extern const weft_clause_kind weft__timer_kind;

INLINE weft_clause on_deadline(weft_deadline deadline)
{
    return (weft_clause){.kind = &weft__timer_kind, .word = (weft_word)deadline.at};
}

#endif
