/* Balancing: getting waiting threads to idle capabilities. Nothing here is needed for a thread to run, only for it
 * to run sooner, except for Note [Sleeping]. docs/scheduling.md states what it guarantees. */
#ifndef WEFT_BALANCE_BALANCE_H
#define WEFT_BALANCE_BALANCE_H

#include "balance/roster.h"
#include "core/tick.h" /* core/upcalls.h declares the rest of this module */

/* Whether the policy would part with any of the victim's threads now; a hint. A policy that only pushes threads
 * to others cannot do so from behind a stuck thread, so there a thief collects its share. */
INLINE bool may_rob(const weft_cap *victim, weft_ns now)
{
    const weft_policy *policy = victim->rt->policy;
    return policy->steal || (policy->share && is_stuck(victim, now));
}

/* How many threads a capability has to run, counting those in its batch, which are about to be queued; a hint. */
INLINE size_t load_of(const weft_cap *asker, unsigned index)
{
    return weft_cap_length_of(asker, index) + peek(&cap_numbered(asker->rt, index)->batched);
}

/* Record on which CPU the capability's worker runs, for weft_cap_distance() and weft__account_intrusion(). It is a hint,
 * and seldom changes. */
INLINE void note_cpu(const weft_cap *cap)
{
    uint16_t cpu = cap->platform->cpu(cap->index);
    if (peek(&cap->rt->balance.cpus[cap->index]) != cpu)
        poke(&cap->rt->balance.cpus[cap->index], cpu);
}

/* balance/idle.c */

/* The capability has run dry. Serve its own inbox, timers and descriptors, and say whether that woke anything. */
bool weft__look_at_home(weft_cap *cap, weft_ns now);

/* Search other capabilities for a while. Returns whether there is something to do. If not, it may set *retry to the
 * time at which the policy wants to look again. */
bool weft__look_elsewhere(weft_cap *cap, weft_ns now, weft_ns *retry);

/* It has a thread to run, after a spell with none. */
void weft__become_busy(weft_cap *cap);

/* balance/offer.c: see Note [Offers]. */

/* Wake a capability to search: that one, or one near `by`. False if there was none asleep. */
bool weft__call(weft_cap *sleeper);
bool weft__call_sleeper(weft_cap *by);

/* From inside the capability: look afresh at whether it has a thread to spare. */
void weft__offer_renew(weft_cap *cap, weft_ns now);

/* Any capability may do these. */
void weft__offer_withdraw(weft_cap *cap);
bool weft__match_offers(weft_cap *by); /* returns whether it woke a sleeper */

/* balance/search.c */

/* The standard search. It spins for a while, and returns whether there is something to do. */
bool weft__search(weft_cap *cap, weft_ns now);

/* The searcher is on the roster as asleep, and no longer as searching. Returns whether it found work after all. */
bool weft__search_last_look(weft_cap *cap);

/* balance/account.c: see Note [Sharing must pay]. */

enum { LONGEST_CALM_TICKS = 4 };

INLINE bool is_calm(const weft_cap *cap)
{
    return peek(&cap->exposure.calm_until);
}

/* It has robbed `victim` between `began` and `ended`; and it has run out of work. */
void weft__account_steal(weft_cap *cap, weft_cap *victim, weft_ns idle_since, weft_ns began, weft_ns ended);
void weft__account_settle(weft_cap *cap, weft_ns now);

/* Whether a searcher is using the CPU of a busy capability, which thus stands still. If so, sharing has lost. */
bool weft__account_intrusion(weft_cap *cap, weft_ns now);

/* balance/monitor.c */

/* The monitor's round of the capabilities. Returns when it must make the next. */
weft_ns weft__check_caps(weft_runtime *rt, weft_ns now, bool is_tick);

#endif
