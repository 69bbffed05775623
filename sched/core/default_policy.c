#include "core/default_policy.h"

#include "core/switch.h"

enum { REVIEWS_PER_PROMOTION = 64 }; /* each one opens another branch of a tree of forks */
enum { LONG_QUEUE = 2048 };          /* more stacks than a TLB holds */

void weft__default_promote_oldest(struct default_queues *queues)
{
    weft_link *oldest = weft_queue_pop_front(&queues->fresh);
    if (oldest) {
        weft_queue_push_back(&queues->ready, oldest);
        bump(&queues->fresh_epoch, 1);
    }
}

static void prefetch_next_threads(const weft_queue *ready)
{
    weft_link *link = ready->ring.next;
    for (unsigned i = 0; i < WEFT_PICKS_PER_REVIEW; i++, link = link->next)
        thread_prefetch(thread_of_link(link));
}

static void review(void *state)
{
    struct default_queues *queues = state;
    bool was_passed_over = queues->fresh.removed == queues->fresh_removed_at_review;
    if (was_passed_over || ++queues->reviews % REVIEWS_PER_PROMOTION == 0)
        weft__default_promote_oldest(queues);
    queues->fresh_removed_at_review = queues->fresh.removed;
    if (weft_queue_length(&queues->ready) >= LONG_QUEUE)
        prefetch_next_threads(&queues->ready);
}

static void init(void *state)
{
    struct default_queues *queues = state;
    weft_queue_init(&queues->ready);
    weft_queue_init(&queues->fresh);
}

static void enqueue(void *state, weft_link *thread, weft_cause cause)
{
    default_enqueue(state, thread, cause);
}

static weft_link *pick(void *state)
{
    return default_pick(state);
}

static size_t length(const void *state)
{
    const struct default_queues *queues = state;
    return weft_queue_length(&queues->ready) + weft_queue_length(&queues->fresh);
}

static void steal(void *state, weft_queue *loot)
{
    struct default_queues *queues = state;
    weft_queue_steal_half(&queues->ready, loot);
    weft_queue_steal_half(&queues->fresh, loot);
}

/* Note where the ready queue ends, and which fresh thread is oldest. All loads are relaxed: these are hints. */
static uint64_t glance(const void *state)
{
    const struct default_queues *queues = state;
    uint32_t epoch = peek(&queues->fresh_epoch) - !weft_queue_length(&queues->fresh);
    return (uint64_t)epoch << 32 | (uint32_t)__atomic_load_n(&queues->ready.added, __ATOMIC_RELAXED);
}

/* Whether a thread that was queued at the glance still is. */
static bool overdue(const void *state, uint64_t seen)
{
    const struct default_queues *queues = state;
    int32_t still_ready = (int32_t)(seen - __atomic_load_n(&queues->ready.removed, __ATOMIC_RELAXED));
    return still_ready > 0 || (weft_queue_length(&queues->fresh) && peek(&queues->fresh_epoch) == seen >> 32);
}

static void tick(void *state)
{
    struct default_queues *queues = state;
    if (peek(&queues->fresh_epoch) == queues->epoch_at_tick)
        weft__default_promote_oldest(queues);
    queues->epoch_at_tick = peek(&queues->fresh_epoch);
}

const weft_policy weft__default_policy = {
    .name = "default",
    .state_size = sizeof(struct default_queues),
    .init = init,
    .enqueue = enqueue,
    .pick = pick,
    .length = length,
    .steal = steal,
    .glance = glance,
    .overdue = overdue,
    .review = review,
    .tick = tick,
};
