/* Whether sharing threads between capabilities pays.
 *
 * Note [Sharing must pay]
 * ~~~~~~~~~~~~~~~~~~~~~~~
 * A second capability gains the time for which it runs threads. It loses the time of its steals, and of its
 * *crossings*: each time it locks a gate that another locked last, cache lines have to travel. A tree of forks
 * gains, and a crowd round one channel loses.
 *
 * A capability works this out when it runs dry, and after every few crossings, and charges the result to the one
 * that it dealt with. Once the losses there pass a small part of the time, that one becomes *calm* for a
 * tick, or for four if it has only just been: it offers nothing, and threads elsewhere that keep crossing with it
 * are sent to it. So the losses that it can see cost a few percent, and work that would have paid waits five ticks
 * at worst. No other capability is affected. docs/scheduling.md has the worst case of those that it cannot. */
#include "balance/balance.h"
#include "core/gate.h"
#include "core/switch.h"
#include "sim/sim.h"

#define MOST_DEBT TICK /* a capability that owes more becomes calm */

/* What a crossing costs its two sides together, in cache lines. These put the break-even where the shapes of
 * perf/workloads have it. */
enum {
    CROSSING_LINES_OF_WORD = 2,      /* only the gate's own line travels, there and back */
    CROSSING_LINES = 3,              /* a value travels too */
    CROSSING_LINES_WITH_WAITERS = 8, /* so does a waiting thread, with its record and its stack */
    COLLISION_LINES = 6              /* more, if the gate or the mutex was found locked */
};

/* A line takes from 30 to 300 ns, by how far apart the cores are, and Linux or a hypervisor may move them. A longer
 * sample was interrupted, and is cut short. */
enum { SHORTEST_LINE = 30, LONGEST_LINE = 400, CROSSINGS_PER_PROBE = 64 };

/* Likewise for a steal and its search. If they took longer, Linux held a worker up or the program had nothing to share.
 * Neither is the fault of sharing, and one such sample would be enough to make a capability calm. */
#define DEAREST_STEAL (10 * WEFT_US)

enum { CROSSINGS_PER_SETTLEMENT = 32 }; /* so that reading the clock adds little to them */
enum { LOSS_DIVISOR = 32 };             /* losses may take this part of the time */

/* A loss adds to the debt, a gain pays it off, and so does the passing of time. */
static void charge(weft_cap *debtor, weft_ns loss, weft_ns now)
{
    struct cap_exposure *account = &debtor->exposure;
    weft_ns old_debt = MAX(peek(&account->in_debt_until) - now, 0);
    if (is_calm(debtor) || (loss <= 0 && !old_debt))
        return;
    weft_ns debt = old_debt + LOSS_DIVISOR * MAX(loss, -MOST_DEBT);
    poke(&account->in_debt_until, debt > MOST_DEBT ? 0 : now + debt);
    if (debt > MOST_DEBT) {
        bool is_relapse = now - peek(&account->calm_ended_at) < TICK;
        poke(&account->calm_until,
             now + (is_relapse ? LONGEST_CALM_TICKS : 1) * TICK - TICK / 2); /* a tick ends it */
        weft__offer_withdraw(debtor);
    }
}

/* Charge the partner with what sharing has cost since the last settlement, less the time gained. Returns that loss. */
static weft_ns settle(weft_cap *cap, weft_ns now)
{
    struct cap_balance *balance = &cap->balance;
    weft_ns loss = balance->cost - (now - balance->settled_at);
    if (balance->cost)
        charge(balance->partner, loss, now);
    balance->cost = 0;
    balance->settled_at = now;
    return loss;
}

void weft__account_settle(weft_cap *cap, weft_ns now)
{
    if (searches_by_offers(cap->rt))
        settle(cap, now);
}

/* The victim stood still for the steal, and must then fetch its own cache lines back, as in a crossing.
 * A thief that has just been robbed itself was idle only for that reason, so its search is a cost too. And it has
 * stood still for that robbery, which was no gain, although it was counted as one. */
void weft__account_steal(weft_cap *cap, weft_cap *victim, weft_ns idle_since, weft_ns began, weft_ns ended)
{
    struct cap_balance *balance = &cap->balance;
    weft_ns spent = ended - began;
    if (began - cap->robbed_at < DEAREST_STEAL)
        spent = 2 * spent + (ended - idle_since);
    if (balance->cost) /* the last steal brought nothing */
        settle(cap, balance->settled_at);
    balance->partner = victim;
    balance->cost = MIN(spent, DEAREST_STEAL) + CROSSING_LINES * balance->line_time;
    balance->settled_at = ended;
}

/* A hint. A capability says where it runs at each tick that it answers, so one that is stuck may have moved long ago.
 * One in a foreign call is probably asleep. Calming either would shut thieves out just when its threads need them. */
static bool needs_cpu(const weft_cap *other, weft_ns now)
{
    return roster_has(other, BUSY) && !is_stuck(other, now) && !peek(&other->foreign.serial);
}

bool weft__account_intrusion(weft_cap *cap, weft_ns now)
{
    weft_runtime *rt = cap->rt;
    note_cpu(cap);
    uint16_t cpu = peek(&rt->balance.cpus[cap->index]);
    if (cpu == UNKNOWN_CPU)
        return false;
    for (unsigned other = 0, count = cap_count(rt); other < count; other++) {
        if (other != cap->index && peek(&rt->balance.cpus[other]) == cpu && needs_cpu(rt->caps[other], now)) {
            charge(rt->caps[other], DEAREST_STEAL, now);
            return true;
        }
    }
    return false;
}

/* Send the current thread to the partner. Of two capabilities that crowd each other, the one with the lower number
 * keeps the threads. A borrower evicts nobody: its crossing is not the current thread's doing, and that thread may be
 * changing its own state meanwhile. */
static void evict_current(weft_cap *cap)
{
    struct cap_balance *balance = &cap->balance;
    if (cap_now(cap) >= balance->evicts_until) {
        balance->evicts_until = 0;
    } else if (balance->partner->index < cap->index && cap == current_cap() && cap->current &&
               !state_is_pinned(&cap->current->state)) {
        balance->evictee = cap->current;
        cap_raise(cap, ATTEND_PREEMPT);
    }
}

/* Costs are for both sides together, and the other will spin in its turn. */
void weft__note_collision(weft_cap *cap, weft_ns spun)
{
    if (cap->balance.partner)
        cap->balance.cost += COLLISION_LINES * cap->balance.line_time + 2 * spun;
}

/* The other capability's worker has just entered it, so its first cache line is on that worker's core. */
static void time_a_line(weft_cap *cap, weft_cap *other)
{
    weft_ns sample = cap->platform->time_fetch(cap->platform, &other->attention),
            *mean = &cap->balance.line_time;
    sample = MIN(MAX(sample, SHORTEST_LINE), LONGEST_LINE);
    *mean = *mean ? (3 * *mean + sample) / 4 : sample;
}

/* Every few crossings it measures a line's trip again, and settles up. A loss may make `from` calm, and then the threads
 * that keep crossing with it are sent there for as long as that lasts. */
static NOINLINE void review_crossings(weft_cap *cap, weft_cap *from)
{
    struct cap_balance *balance = &cap->balance;
    if (balance->crossings % CROSSINGS_PER_PROBE == 0)
        time_a_line(cap, from);
    if (balance->crossings && settle(cap, cap_now(cap)) > 0)
        balance->evicts_until = peek(&from->exposure.calm_until);
}

/* The first thread that waits at the gate will probably be woken, and run here. Returns how many lines that makes. */
INLINE unsigned expect_waiter(const weft_gate *gate)
{
    weft_waiter *first = (weft_waiter *)(gate->queues[0] ? gate->queues[0] : gate->queues[1]);
    if (first && first->form == FORM_ALONE) /* it cannot run while its one gate is locked */
        prefetch_stack(waiter_thread(first));
    return first ? CROSSING_LINES_WITH_WAITERS : CROSSING_LINES;
}

void weft__note_crossing(weft_cap *cap, weft_gate *gate, enum gate_use use)
{
    struct cap_balance *balance = &cap->balance;
    weft_cap *from = cap_numbered(cap->rt, mark_in(peek(last_holder(gate))) - 1U);
    poke(last_holder(gate), lock_mark(cap));
    if (!from)
        return;
    charge_lines_from(cap, from, gate, 2);
    if (!searches_by_offers(cap->rt) || !cap->rt->policy->steal)
        return; /* the policy decides for itself what is worth sharing */
    balance->partner = from;
    if (balance->crossings % CROSSINGS_PER_SETTLEMENT == 0)
        review_crossings(cap, from);
    balance->crossings++;
    balance->cost +=
        (use == TO_CHANGE_A_WORD ? CROSSING_LINES_OF_WORD : expect_waiter(gate)) * balance->line_time;
    if (balance->evicts_until)
        evict_current(cap);
}
