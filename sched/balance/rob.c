/* Taking threads, the *loot*, from another capability, the *victim*; and evening out the queues of busy ones. */
#include "balance/balance.h"
#include "core/switch.h"
#include "sim/sim.h"

/* See take_loot(). A walk along a queue is long if it takes more than the first, and one step of it takes at most the
 * second, in ns. The respite is so many times as long as the walk. */
#define LONG_WALK (100 * WEFT_US)
enum { LONGEST_STEP = 20, RESPITE_FACTOR = 16 };

enum {
    LINES_PER_BORROW = 3
}; /* what a simulation charges for one: the line of the flags, and two of the queues */
enum { PARTNER_STRIDE = 751 }; /* odd, and large enough to put successive partners far apart */

static void take_by_policy(weft_cap *victim, weft_queue *loot, weft_ns now)
{
    const weft_policy *policy = victim->rt->policy;
    if (policy->steal)
        policy->steal(victim->policy_state, loot);
    else if (may_rob(victim, now))
        policy->share(victim->policy_state, loot, 1);
}

/* A policy may walk past any number of pinned threads while the victim stands still. So that this takes only
 * a share of the victim's time, a long walk earns it a respite. The queue's length bounds that, in case the
 * thief merely lost its CPU. */
static void take_loot(weft_cap *victim, weft_queue *loot, weft_take_fn take, size_t most, weft_ns now)
{
    if (now < victim->exposure.respite_end)
        return;
    if (take)
        take(victim->policy_state, loot, most);
    else
        take_by_policy(victim, loot, now);
    if (is_simulated(victim->rt))
        weft__referee_inspect(victim, loot);
    weft_ns longest = (weft_ns)victim->rt->policy->length(victim->policy_state) * LONGEST_STEP;
    weft_ns spent = longest > LONG_WALK ? MIN(cap_now(victim) - now, longest) : 0;
    if (spent > LONG_WALK)
        victim->exposure.respite_end = now + RESPITE_FACTOR * spent;
}

/* It writes only if something changes, since a write takes the cache line from every searcher. */
static void forget_false_alarms(weft_cap *cap)
{
    if (cap->exposure.false_alarms)
        cap->exposure.false_alarms = 0;
}

/* Where one thief has come more are likely, so the victim fences for them until a tick passes with none. */
static void borrow_and_take(weft_cap *thief, weft_cap *victim, weft_queue *loot, weft_take_fn take,
                            size_t most)
{
    weft_ns now = cap_now(thief);
    prefetch_to_write(&victim->queues.woken);
    prefetch_to_write(&victim->queues.yielded);
    weft__borrow_begin(victim);
    if (peek(&victim->active)) {
        if (peek(&victim->timers.due) <= now)
            weft__do_chores_as_borrower(victim, now);
        take_loot(victim, loot, take, most, now);
    }
    if (!weft_queue_is_empty(loot)) {
        cap_set_attention(victim, ATTEND_FENCE, true);
        victim->robbed_at = now;
        forget_false_alarms(victim);
    }
    charge_lines_from(thief, victim, victim, LINES_PER_BORROW + weft_queue_length(loot));
    weft__borrow_end(victim);
}

size_t weft_cap_rob(weft_cap *cap, unsigned other, weft_take_fn take, size_t most)
{
    weft_cap *victim = cap_numbered(cap->rt, other);
    if (!victim || victim == cap)
        return 0;
    weft_queue loot;
    weft_queue_init(&loot);
    cap_step_away(cap);
    borrow_and_take(cap, victim, &loot, take, most);
    if (cap->platform->charge)
        cap->platform->spin(cap->platform, 0); /* the loot arrives only when it has been paid for */
    weft__cap_admit(cap);

    size_t count = weft_queue_length(&loot);
    if (count) {
        roster_remove(cap, SEARCHING);
        forget_false_alarms(cap);
    }
    for (weft_link *link; (link = weft_queue_pop_front(&loot));)
        weft__accept_thread(cap, thread_of_link(link), victim->index, true);
    bump(&cap->balance.steals_tried, 1);
    bump(&cap->balance.steals_won, count != 0);
    bump(&cap->balance.threads_stolen, count);
    return count;
}

/* The capability with which this one compares its queue at this tick. All use the same offset at one tick, so each is
 * some other's partner. The offsets follow the triangular numbers, which reach every value. Evenly spaced offsets would
 * too, but sums of those coincide, so threads that were passed on twice would keep reaching the same few. */
static unsigned partner_of(const weft_cap *cap, unsigned count)
{
    uint64_t ticks = peek(&cap->rt->clock.ticks);
    unsigned offset = ticks * (ticks + 1) / 2 * PARTNER_STRIDE % WEFT_MAX_CAPS;
    return (cap->index + 1 + offset % (count - 1)) % count;
}

void weft__balance(weft_cap *cap, weft_ns now)
{
    const weft_policy *policy = cap->rt->policy;
    unsigned count = enabled_caps(cap->rt);
    note_cpu(cap);
    if (now - cap->robbed_at >= TICK)
        weft__cap_stop_fencing(cap);
    weft__offer_renew(cap, now);
    if (count > 1 && cap->index < count && !(peek(&cap->attention) & ATTEND_STOP)) {
        unsigned partner = partner_of(cap, count);
        bool must_be_relieved =
            weft_cap_status_of(cap, partner) == WEFT_CAP_STUCK && weft_cap_length_of(cap, partner);
        if (policy->balance && (must_be_relieved || !is_calm(cap)))
            policy->balance(cap->policy_state, partner);
        else if (must_be_relieved)
            weft_cap_rob(cap, partner, NULL, 0);
    }
}
