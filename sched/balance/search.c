/* The standard search: an idle capability spins for a while, looking at the offers. See Note [Offers]. */
#include "balance/balance.h"

/* How long a search lasts. It is longer than waking a sleeper takes. Otherwise, of two capabilities that work in turns,
 * one that slept once would start late, and make the other wait long enough to sleep too. */
#define SEARCH_TIME (50 * WEFT_US)

/* How long a lone thread must stay queued, in ns, before it is stolen. In a hand-off the waker blocks sooner than this,
 * and runs the thread itself. */
#define PATIENCE 300

/* How late another capability's timers must be before a searcher serves them. One that passes safepoints is sooner. */
#define TIMER_PATIENCE (5 * WEFT_US)

/* Each look takes a cache line from whoever offers, so a searcher pauses between looks: for this many ns at first, and
 * later for this part of the time that it has searched. */
enum { SHORTEST_PAUSE = 50, PAUSE_DIVISOR = 16 };

enum { LOOKS_PER_ROUND = 8 }; /* how many offers are compared before one is chosen */

/* A searcher looks at the nearest offers, and at all of them only if that brings nothing. So that far offers do not
 * starve while near ones last, one search in so many begins with all of them. */
enum { STEALS_PER_FAR_LOOK = 4 };

enum {
    FEW_OFFERS = 2
}; /* so many empty offers are left standing, which is cheaper than having them made again */

static weft_ns spin_until(weft_cap *cap, weft_ns until)
{
    return cap->platform->spin(cap->platform, until);
}

static bool has_late_timers(const weft_cap *victim, weft_ns now)
{
    return peek(&victim->timers.due) <= now - TIMER_PATIENCE;
}

/* How much a thief could hope for there: its queued threads, and one for any timers that are late. */
static size_t appeal_of(weft_cap *cap, weft_cap *victim, weft_ns now)
{
    if (victim == cap || is_calm(victim) || !may_rob(victim, now))
        return 0;
    return cap->rt->policy->length(victim->policy_state) + has_late_timers(victim, now);
}

/* Whether a victim with some appeal has threads that it is not about to run. */
static bool has_overdue(weft_cap *cap, weft_cap *victim, weft_ns *now)
{
    const weft_policy *policy = cap->rt->policy;
    if (has_late_timers(victim, *now))
        return true;
    if (policy->overdue) {
        uint64_t glance = policy->glance ? policy->glance(victim->policy_state) : 0;
        *now = spin_until(cap, *now + PATIENCE);
        return policy->overdue(victim->policy_state, glance);
    }
    if (policy->length(victim->policy_state) > 1)
        return true;
    uint64_t switches = peek(&victim->switches);
    *now = spin_until(cap, *now + PATIENCE);
    return peek(&victim->switches) == switches && policy->length(victim->policy_state);
}

/* Withdraw an offer, and look once more, for a push that came just before. Returns whether it still stands. */
static bool survives_withdrawal(weft_cap *cap, weft_cap *victim, weft_ns *now)
{
    weft__offer_withdraw(victim);
    if (!appeal_of(cap, victim, *now) || !has_overdue(cap, victim, now))
        return false;
    roster_add(victim, OFFERING);
    return true;
}

/* A thief that waited for another to finish would mostly find nothing left. A lone searcher need not ask, which saves
 * fetching a cache line. */
static bool is_being_robbed(weft_cap *cap, weft_cap *victim)
{
    return roster_count(cap->rt, SEARCHING) > 1 &&
           (peek(&victim->attention) & ATTEND_BORROWED || is_contended(cap->platform, victim));
}

/* How far away the nearest capability with an offer is. */
static weft_distance nearest_offer(weft_cap *cap)
{
    weft_distance nearest = WEFT_OTHER_NODE;
    unsigned from = 0;
    for (weft_cap *victim; nearest > WEFT_SAME_CACHE && from < cap_count(cap->rt) &&
                           (victim = roster_next(cap->rt, OFFERING, from)) && victim->index >= from;
         from = victim->index + 1)
        if (victim != cap)
            nearest = MIN(nearest, weft_cap_distance(cap, victim->index));
    return MAX(nearest, WEFT_SAME_CACHE);
}

/* Look at a few offers within `reach`, going on round the roster from *cursor, and choose the largest. Robbing the
 * first that came would leave some thieves with a hundredth of what others have. */
static weft_cap *choose_victim(weft_cap *cap, weft_distance reach, unsigned *cursor, weft_ns *now)
{
    unsigned offers = roster_count(cap->rt, OFFERING);
    weft_cap *best = NULL, *victim;
    size_t most = 0;
    charge_lines(cap->platform, NULL, offers != 0); /* the looks overlap */
    for (unsigned left = offers, looks = 0;
         left && looks < LOOKS_PER_ROUND && (victim = roster_next(cap->rt, OFFERING, *cursor)); left--) {
        *cursor = (victim->index + 1) % cap_count(cap->rt);
        if (weft_cap_distance(cap, victim->index) > reach)
            continue;
        looks++;
        size_t appeal = appeal_of(cap, victim, *now);
        if (appeal > most) {
            best = victim;
            most = appeal;
        } else if (!appeal && offers > FEW_OFFERS && peek(&victim->timers.due) > *now + SEARCH_TIME) {
            survives_withdrawal(cap, victim, now);
        }
    }
    return best && has_overdue(cap, best, now) && !is_being_robbed(cap, best) ? best : NULL;
}

/* If the victim has threads but gives none, they are pinned. Its offer is then withdrawn, so that no thief comes back
 * before it queues one that is not. */
static bool rob(weft_cap *cap, weft_cap *victim, weft_ns idle_since, weft_ns *now)
{
    weft_ns began = *now;
    bool won = weft_cap_rob(cap, victim->index, NULL, 0);
    weft__account_steal(cap, victim, idle_since, began, *now = cap_now(cap));
    if (!won && cap_has_queued(victim))
        weft__offer_withdraw(victim);
    return won;
}

static bool is_wanted_at_home(const weft_cap *cap, weft_ns now)
{
    return cap_has_work(cap, now) || peek(&cap->attention) & (ATTEND_STOP | ATTEND_DISABLED);
}

bool weft__search(weft_cap *cap, weft_ns now)
{
    unsigned cursor = cap->index;
    bool looks_once = weft__account_intrusion(cap, now);
    bool looks_far = looks_once || (peek(&cap->balance.steals_won) + 1) % STEALS_PER_FAR_LOOK == 0;
    bool expects_reply = cap->balance.expects_reply; /* a borrower may write it from here on */
    cap_step_away(cap);
    for (weft_ns began = now; !is_wanted_at_home(cap, now); looks_far = !looks_far) {
        weft_cap *victim =
            choose_victim(cap, looks_far ? WEFT_OTHER_NODE : nearest_offer(cap), &cursor, &now);
        if (victim && rob(cap, victim, began, &now))
            return true;
        cap_step_away(cap);
        bool may_get_work = expects_reply || roster_next(cap->rt, BUSY, 0);
        if (looks_once || now - began >= SEARCH_TIME || !may_get_work)
            break;
        now = spin_until(cap, now + MAX((now - began) / PAUSE_DIVISOR, SHORTEST_PAUSE));
    }
    weft__cap_admit(cap);
    return cap_has_work(cap, now);
}

/* A capability whose offer stands wakes nobody when it queues more. So a searcher that is going to sleep must leave no
 * offer without a searcher: it withdraws those that are empty, and stays awake for one that is not. */
bool weft__search_last_look(weft_cap *cap)
{
    weft_runtime *rt = cap->rt;
    weft_ns now = cap_now(cap);
    unsigned cursor = cap->index;
    for (unsigned offers = roster_count(rt, OFFERING); offers > roster_count(rt, SEARCHING); offers--) {
        weft_cap *victim = roster_next(rt, OFFERING, cursor);
        if (!victim)
            break;
        if (survives_withdrawal(cap, victim, &now))
            return true;
        cursor = (victim->index + 1) % cap_count(rt);
    }
    return false;
}
