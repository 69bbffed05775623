/* The default policy, which the kernel inlines.
 *
 * Woken threads run first, in order, on the capability that woke them. New threads run newest first, so
 * that fork and join goes depth first and few stacks are live; thieves take the oldest, which tend to hold
 * the most work. Lest one starve, the oldest new thread joins the woken ones at intervals. */
#ifndef WEFT_CORE_DEFAULT_POLICY_H
#define WEFT_CORE_DEFAULT_POLICY_H

#include <weft/policy.h>

#include "os/compiler.h"

struct default_queues {
    weft_queue ready, fresh;
    _Atomic uint32_t fresh_epoch; /* changes when the oldest fresh thread does; only a hint */
    uint32_t epoch_at_tick, reviews;
    size_t fresh_removed_at_review;
};

extern const weft_policy weft__default_policy;

void weft__default_promote_oldest(struct default_queues *queues);

INLINE void default_enqueue(struct default_queues *queues, weft_link *thread, weft_cause cause)
{
    if (cause == WEFT_CAUSE_SPAWNED) {
        if (weft_queue_is_empty(&queues->fresh))
            bump(&queues->fresh_epoch, 1);
        weft_queue_push_back(&queues->fresh, thread);
        return;
    }
    if (cause == WEFT_CAUSE_YIELDED && unlikely(!weft_queue_is_empty(&queues->fresh)))
        weft_queue_append(&queues->ready, &queues->fresh);
    if (cause == WEFT_CAUSE_PREEMPTED)
        weft__default_promote_oldest(queues);
    weft_queue_push_back(&queues->ready, thread);
}

INLINE weft_link *default_pick(struct default_queues *queues)
{
    weft_link *thread = weft_queue_pop_front(&queues->ready);
    return likely(thread) ? thread : weft_queue_pop_back(&queues->fresh);
}

#endif
