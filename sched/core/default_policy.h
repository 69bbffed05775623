/* The default policy, which the kernel inlines. It serves three queues, in this order:
 *
 *   woken    first come, first served, on the capability that woke them
 *   fresh    threads that have not started, newest first, so that fork and join goes depth first and few
 *            stacks are live; thieves take the oldest, which tend to hold the most work
 *   yielded  those that gave way, so that a wake-up does not wait for a round of time slices
 *
 * Lest they starve, the oldest of a queue that is being passed over joins the woken at intervals. */
#ifndef WEFT_CORE_DEFAULT_POLICY_H
#define WEFT_CORE_DEFAULT_POLICY_H

#include <weft/policy.h>

#include "os/compiler.h"

/* How many had left each queue at some earlier time. */
struct default_progress {
    size_t woken, fresh, yielded;
};

struct default_queues {
    weft_queue woken, fresh, yielded;
    _Atomic uint32_t fresh_epoch; /* changes when the oldest fresh thread does; only a hint */
    uint32_t epoch_at_tick, reviews;
    struct default_progress at_review, at_tick;
};

extern const weft_policy weft__default_policy;

INLINE void default_enqueue(struct default_queues *queues, weft_link *thread, weft_cause cause)
{
    if (cause == WEFT_CAUSE_SPAWNED) {
        if (weft_queue_is_empty(&queues->fresh))
            bump(&queues->fresh_epoch, 1);
        weft_queue_push_back(&queues->fresh, thread);
    } else if (cause == WEFT_CAUSE_YIELDED || cause == WEFT_CAUSE_PREEMPTED) {
        if (cause == WEFT_CAUSE_YIELDED && unlikely(!weft_queue_is_empty(&queues->fresh)))
            weft_queue_append(&queues->yielded, &queues->fresh);
        weft_queue_push_back(&queues->yielded, thread);
    } else {
        weft_queue_push_back(&queues->woken, thread);
    }
}

INLINE weft_link *default_pick(struct default_queues *queues)
{
    if (!weft_queue_is_empty(&queues->woken))
        return weft_queue_pop_front(&queues->woken);
    if (!weft_queue_is_empty(&queues->fresh))
        return weft_queue_pop_back(&queues->fresh);
    return weft_queue_pop_front(&queues->yielded);
}

/* A yield's enqueue and the pick after it, without asking anything twice. */
INLINE weft_link *default_yield(struct default_queues *queues, weft_link *thread)
{
    weft_queue *yielded = &queues->yielded;
    if (unlikely(!weft_queue_is_empty(&queues->woken) || !weft_queue_is_empty(&queues->fresh))) {
        default_enqueue(queues, thread, WEFT_CAUSE_YIELDED);
        return default_pick(queues);
    }
    weft_queue_push_back(yielded, thread);
    return weft_queue_remove(yielded, &yielded->ring, yielded->ring.next, yielded->ring.next->next);
}

#endif
