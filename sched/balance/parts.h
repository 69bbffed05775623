/* What balancing keeps in a capability and in the runtime. */
#ifndef WEFT_BALANCE_PARTS_H
#define WEFT_BALANCE_PARTS_H

#include <weft/primitive.h>
#include <weft/runtime.h>

#include "os/compiler.h"

enum role {
    BUSY,      /* it is running threads */
    SEARCHING, /* it is looking for some, or has been woken to */
    ASLEEP,    /* and may be woken to help */
    OFFERING,  /* see Note [Offers] */
    ROLES
};

enum { CAPS_PER_LINE = 64 };

/* The roster says who has each role, a bit for each capability. It is spread over cache lines, so that no more
 * than 64 capabilities ever contend for one. */
struct roster_line {
    _Alignas(CACHE_LINE) _Atomic uint64_t members[ROLES];
};

struct runtime_balance {
    struct roster_line roster[WEFT_MAX_CAPS / CAPS_PER_LINE];
    _Atomic uint16_t cpus[WEFT_MAX_CAPS]; /* where Linux last ran each capability; see note_cpu() */
};

/* What thieves read and write of a capability. It has a cache line to itself, and seldom changes. */
struct cap_exposure {
    /* See Note [Sharing must pay]. Any capability writes these, in no order: a lost update misjudges one steal. */
    _Alignas(CACHE_LINE) _Atomic weft_ns in_debt_until; /* when the passing of time will have paid its debt */
    _Atomic weft_ns calm_until;                         /* when its calm may end; 0 if it is not calm */
    _Atomic weft_ns calm_ended_at;                      /* when its last calm did end */

    /* These are used only inside the capability. */
    unsigned false_alarms; /* how many sleepers it has woken since a thief last got anything from it */
    weft_ns respite_end;   /* thieves leave its queue alone until then; see take_loot() */
};

/* The rest is used only inside the capability. */
struct cap_balance {
    /* See Note [Sharing must pay]. */
    weft_cap *partner;  /* the capability that it last robbed, or took a gate from */
    weft_ns settled_at; /* when it last worked out whether sharing paid */
    weft_ns cost;       /* what its steals and crossings have cost since then */
    unsigned crossings; /* how many it has ever made */
    weft_ns line_time;  /* what it lately took to fetch a cache line from another capability */

    weft_ns evicts_until;   /* until then, threads that cross with `partner` are sent there; or 0 */
    struct thread *evictee; /* the thread that will be, if it gives way now; only ever compared */

    /* See Note [Offers]. */
    unsigned lone_pushes; /* how many single threads it has queued without an offer since `renewed_at` */
    weft_ns renewed_at;   /* when weft__offer_renew() last ran */
    bool expects_reply; /* it has sent a thread away since it was last idle, so another may soon come back */

    /* When it last ran dry, or 0 if it then found a backlog. Sleepers read it, as a hint, to tell whether this
     * capability is already polling the descriptors. */
    _Atomic weft_ns ran_dry_at;

    _Atomic uint64_t steals_tried, steals_won, threads_stolen, sleeps; /* statistics, which anyone may read */
};

/* Where a thread that is giving way should go, or NULL if it stays. */
INLINE weft_cap *take_eviction(struct cap_balance *balance, const struct thread *t)
{
    bool goes = balance->evictee == t;
    balance->evictee = NULL;
    return goes ? balance->partner : NULL;
}

#endif
