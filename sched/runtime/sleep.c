/* How a capability that has found nothing to run goes to sleep, and wakes.
 *
 * Note [Sleeping]
 * ~~~~~~~~~~~~~~~
 * Work that only one capability can do reaches it through its inbox or a guest, and both unpark it afterwards.
 * A parker remembers an unpark that comes early, so that wake-up cannot be lost, and no timeout backs it up.
 *
 * For work that any could do, a capability joins the roster's ASLEEP, leaves SEARCHING, and only then takes a
 * last look. Whoever has such work first shows it, as an offer or in the policy's shared queue, and then reads
 * the roster. All of that is sequentially consistent, so one of the two sees the other.
 * Models: models/idle.pml and roster.pml. */
#include <urcu/arch.h>

#include "balance/balance.h"
#include "runtime/worker.h"

#define POLLING_GAP (20 * WEFT_US) /* a capability that runs dry this often is polling the descriptors */

/* Whether another capability keeps running dry and finding a single event. It polls the descriptors each time, and a
 * sleeper that polled too would only snatch its events. No event is missed if that changes: should the other go to
 * sleep, it sees this one inactive and polls; should it get busy, the monitor wakes this one. It is asked only before
 * the first sleep, since one that wakes and finds no work may have been woken to poll. */
static bool another_keeps_polling(const weft_cap *cap)
{
    if (!event_source(cap->rt))
        return false;
    weft_ns recently = cap_now(cap) - POLLING_GAP;
    FOR_EACH_CAP (other, cap->rt)
        if (peek(&other->active) && peek(&other->balance.ran_dry_at) > recently &&
            !(peek(&other->attention) & ATTEND_DISABLED))
            return true;
    return false;
}

/* One sleeper at a time polls the event source. Returns whether that has something to say. */
static bool sleep_until(weft_cap *cap, weft_ns until, bool may_poll)
{
    weft_runtime *rt = cap->rt;
    struct event_source *source = event_source(rt);
    bool polls =
        may_poll && source && !peek(&rt->source.is_polled) && !atomic_exchange(&rt->source.is_polled, true);
    if (polls)
        annotate_acquire(source);
    bump(&cap->balance.sleeps, 1);
    const struct poll_request request = {polls ? source->fd : -1, polls ? rt->source.bell : -1};
    bool readable = cap->platform->park(cap->platform, &cap->parker, until, polls ? &request : NULL);
    if (polls) {
        atomic_store(&rt->source.is_polled, false);
        if (atomic_load(&cap->attention) & ATTEND_DISABLED)
            cap_nudge(rt->caps[0], 0); /* which must poll from now on, and may have found the place taken */
    }
    return readable;
}

/* Between runs the first capability has no worker, so that the OS thread that the next run lends can take it.
 * Returns whether the worker has given this capability up. */
static bool give_up(weft_cap *cap)
{
    weft_runtime *rt = cap->rt;
    pthread_mutex_lock(&rt->lock);
    weft__signal_mask_adopt(cap->worker);
    bool gives_up = rt->workers.exiting || (!rt->run.is_on && cap->index == 0);
    if (gives_up) {
        cap->worker->cap = NULL;
        cap->worker = NULL;
        weft__announce_change(rt);
    }
    pthread_mutex_unlock(&rt->lock);
    return gives_up;
}

static weft_ns next_alarm(weft_cap *cap)
{
    weft_ns due = peek(&cap->timers.due);
    return due == NEVER ? NEVER : weft__space_alarm(cap, due, cap_now(cap));
}

static bool has_own_work(const weft_cap *cap)
{
    return cap_has_work(cap, cap_now(cap)) || peek(&cap->attention) & ATTEND_RECHECK;
}

/* Sleep once, as one that may be woken to help. Returns whether there is reason to become active. */
static bool sleep_on_call(weft_cap *cap, weft_ns retry, bool may_poll)
{
    ASSERT(!peek(&cap->active) && !roster_has(cap, BUSY));
    roster_add(cap, ASLEEP);
    roster_remove(cap, SEARCHING);
    cmm_smp_mb(); /* a policy reads its lengths relaxed; pairs with weft_cap_wake() */
    bool has_reason = shared_queued(cap->rt) || weft__search_last_look(cap) ||
                      sleep_until(cap, MIN(next_alarm(cap), retry), may_poll);
    bool was_called = !roster_remove(cap, ASLEEP);
    return has_reason || was_called || (retry != NEVER && cap_now(cap) >= retry);
}

/* The capability has woken, and may stay busy for long. If it was the one that polled, events would wait for the next
 * tick. So another sleeper is disturbed, and polls when it sleeps again. */
static void pass_polling_on(weft_cap *cap)
{
    weft_runtime *rt = cap->rt;
    weft_cap *sleeper =
        event_source(rt) && !peek(&rt->source.is_polled) ? roster_next(rt, ASLEEP, cap->index) : NULL;
    if (sleeper)
        cap_nudge(sleeper, 0);
}

/* Sleep until the capability can and should be active again, and make it so. `retry` is when the policy wants to look
 * for work anyway. Returns false if the worker gave the capability up instead. */
static bool rest(weft_cap *cap, weft_ns retry)
{
    for (bool may_poll = !another_keeps_polling(cap);; may_poll = true) {
        uint32_t attention = atomic_load(&cap->attention);
        bool has_reason = false;
        if (attention & (ATTEND_STOP | ATTEND_DISABLED)) {
            roster_remove(cap, SEARCHING);
            if (attention & ATTEND_STOP && give_up(cap))
                return false;
            sleep_until(cap, attention & ATTEND_STOP ? NEVER : next_alarm(cap), false);
            has_reason = !searches_by_offers(cap->rt); /* it may have missed the policy's call */
        } else {
            has_reason = sleep_on_call(cap, retry, may_poll);
        }
        if ((has_reason || has_own_work(cap)) && weft__activate(cap))
            break;
    }
    pass_polling_on(cap);
    weft_ns now = cap_now(cap);
    /* It has slept through a tick, or was paused with threads to spare. */
    if (now - cap->balance.renewed_at >= TICK || cap_queued(cap) > 1)
        weft__offer_renew(cap, now);
    return true;
}

bool weft__rest(weft_cap *cap)
{
    return rest(cap, NEVER);
}

static bool find_work(weft_cap *cap, weft_ns *retry)
{
    weft_ns now = cap_now(cap);
    if (weft__look_at_home(cap, now))
        return true;
    weft__host_ran_dry(cap->rt, now);
    return weft__look_elsewhere(cap, now, retry);
}

bool weft__idle(weft_cap *cap)
{
    weft_ns retry = NEVER;
    if (!(peek(&cap->attention) & ATTEND_STOP) && find_work(cap, &retry))
        return true;
    roster_remove(cap, BUSY);
    cap_set_attention(cap, ATTEND_TICK | ATTEND_CLOCK, false); /* they would be stale when it wakes */
    weft__offer_withdraw(cap);
    return !weft__deactivate(cap) || rest(cap, retry);
}
