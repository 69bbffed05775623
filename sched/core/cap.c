/* Entering a capability, borrowing one, and sending it messages. See Note [A capability is a biased lock]. */
#include "core/cap.h"

#include "core/runtime.h"
#include "os/fence.h"

enum { TURNS_BEFORE_FENCING = 32 }; /* about as long as a worker that keeps switching needs to answer */

void weft__set_solo(weft_cap *cap, bool solo)
{
    ASSERT(cap_is_held(cap) && (!solo || cap->rt->activity.count == 1)); /* Note [Solo] */
    cap->shared = !solo;
    cap_set_attention(cap, ATTEND_SHARED, !solo);
    cap->rt->activity.solo = solo ? cap : NULL;
}

/* Returns the attention. A ThreadSanitizer that cannot see the atomics needs the locks, so then they are kept. */
static uint32_t try_solo(weft_cap *cap)
{
    pthread_mutex_lock(&cap->rt->lock);
    cap_lower(cap, ATTEND_SOLO);
    if (cap->rt->activity.count == 1 && peek(&cap->active) && !sanitizer_misses_atomics())
        weft__set_solo(cap, true);
    pthread_mutex_unlock(&cap->rt->lock);
    return peek(&cap->attention);
}

static void await_end_of_borrow(weft_cap *cap)
{
    for (unsigned turns = 0; peek(&cap->attention) & ATTEND_BORROWED;)
        weft__back_off(&turns);
}

uint32_t weft__cap_admit(weft_cap *cap)
{
    for (;;) {
        uint32_t attention = cap_announce_fenced(cap);
        if (!(attention & ATTEND_BORROWED)) {
            if (unlikely(attention & ATTEND_ANSWER))
                cap_lower(cap, ATTEND_ANSWER);
            return attention & ATTEND_SOLO ? try_solo(cap) : attention & ~ATTEND_ANSWER;
        }
        cap_step_away(cap);
        await_end_of_borrow(cap);
    }
}

/* If a sandbox has taken membarrier away since the runtime was made, each worker fences for itself from the next
 * time that its capability is borrowed. */
static void fence_others(weft_runtime *rt)
{
    if (!rt->platform->fence(rt->platform)) {
        poke(&rt->has_remote_fence, false);
        await_remote_stores();
    }
}

/* A worker that is away fences when it returns, as a borrower does when it comes. Only a borrower that is there already
 * might not. All of this is sequentially consistent. */
void weft__cap_await_fence(weft_cap *cap)
{
    bool is_borrowed = cap_raise(cap, ATTEND_ANSWER) & ATTEND_BORROWED;
    for (unsigned turns = 0; turns < TURNS_BEFORE_FENCING; weft__back_off(&turns))
        if (!(atomic_load(&cap->attention) & ATTEND_ANSWER) ||
            (!is_borrowed && atomic_load(&cap->presence) == PRESENCE_AWAY))
            return;
    fence_others(cap->rt);
}

/* PRESENCE_OUTSIDE can be believed only after a fence on the worker's side, since the worker's store of
 * PRESENCE_INSIDE may be on its way. PRESENCE_AWAY can always be believed. */
void weft__borrow_begin(weft_cap *cap)
{
    ASSERT(!current_cap()->rt || peek(&current_cap()->presence) != PRESENCE_INSIDE); /* Note [Lock order] */
    while (cap_raise(cap, ATTEND_BORROWED) & ATTEND_BORROWED)
        await_end_of_borrow(cap);
    bool fenced = false;
    for (unsigned turns = 0;; weft__back_off(&turns)) {
        fenced = fenced || atomic_load(&cap->attention) & ATTEND_FENCE;
        enum presence presence = atomic_load(&cap->presence);
        if (presence == PRESENCE_AWAY || (presence == PRESENCE_OUTSIDE && fenced))
            break;
        if (!fenced && turns >= TURNS_BEFORE_FENCING) {
            fence_others(cap->rt);
            fenced = true;
        }
    }
    if (unlikely(!peek(&cap->rt->has_remote_fence)))
        cap_set_attention(cap, ATTEND_FENCE, true);
}

void weft__borrow_end(weft_cap *cap)
{
    ASSERT(peek(&cap->attention) & ATTEND_BORROWED);
    cap_lower(cap, ATTEND_BORROWED);
}

void weft__cap_stop_fencing(weft_cap *cap)
{
    if (peek(&cap->rt->has_remote_fence))
        cap_set_attention(cap, ATTEND_FENCE, false);
}

void weft__inbox_send(weft_cap *to, struct message *message, void (*deliver)(weft_cap *, struct message *))
{
    message->deliver = deliver;
    cds_wfcq_node_init(&message->node);
    annotate_unseen_release(message); /* liburcu's atomics are hidden from ThreadSanitizer */
    cds_wfcq_enqueue(&to->inbox.head, &to->inbox.tail, &message->node);
    cap_nudge(to, ATTEND_INBOX);
}

/* A sender that is halfway through blocks the queue, but raises the flag again when it is done. */
void weft__inbox_drain(weft_cap *cap)
{
    ASSERT(cap_is_held(cap));
    cap_lower(cap, ATTEND_INBOX);
    cap->chores.are_being_done = true;
    for (;;) {
        struct cds_wfcq_node *node = __cds_wfcq_dequeue_nonblocking(&cap->inbox.head, &cap->inbox.tail);
        if (!node || node == CDS_WFCQ_WOULDBLOCK)
            break;
        charge_lines(cap->platform, NULL, 1);
        struct message *message = CONTAINER_OF(node, struct message, node);
        annotate_unseen_acquire(message);
        wire_waker waker = trace_waker(cap, WIRE_BY_OUTSIDE);
        message->deliver(cap, message);
        trace_waker(cap, waker);
    }
    cap->chores.are_being_done = false;
}

/* The high half of Knuth's linear congruential generator. */
uint32_t weft_cap_random(weft_cap *cap)
{
    cap->random = cap->random * 6364136223846793005U + 1442695040888963407U;
    return cap->random >> 32;
}
