/* A capability: the right to run one thread at a time, and all the state that comes with that right.
 *
 * Note [A capability is a biased lock]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * A capability's queues, caches and trace buffer are plain data, with no lock of their own. They may be used only
 * *inside* the capability, which for its worker is between cap_enter() and cap_leave(). The program's own code always
 * runs outside. Entering costs the worker a store and a load: it sets `presence`, and then reads `attention`, which a
 * safepoint must read anyway.
 *
 * Any other OS thread gets inside by *borrowing* the capability: it sets ATTEND_BORROWED, and then reads `presence`.
 * Once it sees that the worker is outside, it has sole use of the capability until it clears the flag. So a thief can
 * take the queue, inbox and timers of a capability whose thread never yields, and no switch needs an atomic
 * instruction.
 *
 * Each side stores and then loads, which is safe only with a fence on both sides. There are three ways to get the
 * worker's:
 *   - The worker notices the flag and answers with PRESENCE_AWAY, which promises that it will fence when it returns.
 *   - The borrower tires of waiting for that, and calls membarrier, which makes Linux fence every running OS thread.
 *     That takes microseconds, and interrupts every core.
 *   - A capability that expects borrowers has ATTEND_FENCE, and fences for itself at each entry. Only whoever is
 *     inside may raise that flag; anyone may lower it.
 *
 * A borrower first steps away from its own capability, so that two can borrow each other without deadlock.
 * Model: models/borrow.pml.
 *
 * Note [Solo]
 * ~~~~~~~~~~~
 * While only one capability is active nobody can race it, so it takes no locks and claims waits with plain
 * stores. A capability that becomes active first borrows that one and sets its `shared`. No gate is ever locked
 * outside a capability, so that change is safe at any borrow. This is why a hand-off costs the same beside
 * idle capabilities as with none. */
#ifndef WEFT_CORE_CAP_H
#define WEFT_CORE_CAP_H

#include "arch/context.h"
#include "balance/parts.h"
#include "core/thread.h"
#include "core/timer.h"
#include "memory/parts.h"
#include "observe/parts.h"
#include "os/platform.h"
#include "policy/parts.h"
#include "runtime/parts.h"

/* Everything that anyone may want of a capability, in one word. While it is 0, an entry has nothing else to check. */
enum attention {
    /* These describe a lasting condition. They ask for nothing, but keep the capability off the shortest paths. */
    ATTEND_SHARED = 1 << 0,  /* it is not solo; a copy of `shared` */
    ATTEND_HOLDING = 1 << 1, /* its thread has stopped the world */
    ATTEND_FENCE = 1 << 2,   /* each entry must fence for itself */

    /* These are dealt with at every entry. */
    ATTEND_NOWHERE = 1 << 3,  /* this is not a capability: see weft__nowhere */
    ATTEND_BORROWED = 1 << 4, /* another OS thread is inside, or waits to be */
    ATTEND_SOLO = 1 << 5,     /* it may now be the only one active, and should find out */
    ATTEND_ANSWER = 1 << 15,  /* someone waits for it to pass a fence: see weft__cap_await_fence() */

    /* These wait for a safepoint. */
    ATTEND_INBOX = 1 << 6,     /* a message has come */
    ATTEND_TICK = 1 << 7,      /* the monitor says that a millisecond has passed */
    ATTEND_CLOCK = 1 << 8,     /* a timer, or the end of the time slice, is near: see Note [Keeping time] */
    ATTEND_COUNT = 1 << 9,     /* each safepoint has a duty, in a runtime that is hosted or simulated */
    ATTEND_SHUTDOWN = 1 << 10, /* weft_destroy() has been called, so safepoints fail */
    ATTEND_RECHECK = 1 << 14,  /* it must become active, if only to look for a deadlock again */

    /* These make the thread give way at a safepoint. */
    ATTEND_PREEMPT = 1 << 11,  /* its time slice is over, or the policy prefers another thread */
    ATTEND_STOP = 1 << 12,     /* the run is over, or someone else has stopped the world */
    ATTEND_DISABLED = 1 << 13, /* weft_set_cap_count() has left this capability out */

    ATTEND_PASSIVE = ATTEND_SHARED | ATTEND_FENCE,
    ATTEND_AT_ENTRY = ATTEND_NOWHERE | ATTEND_BORROWED | ATTEND_SOLO | ATTEND_ANSWER,
    ATTEND_GIVE_WAY = ATTEND_PREEMPT | ATTEND_STOP | ATTEND_DISABLED
};

/* Numbers that each lie a golden ratio of the way round from the last are spread as evenly as by chance, and no
 * repeating pattern of calls can keep step with them. */
#define GOLDEN_STEP 0x9e3779b9U

/* Where the capability's worker is. */
enum presence {
    PRESENCE_AWAY,    /* idle or borrowing another; it will fence before it comes inside again */
    PRESENCE_OUTSIDE, /* running the program's code; it may come inside at any moment, with no fence */
    PRESENCE_INSIDE
};

/* Why a switch, or the queueing of a thread (a *push*), cannot take the path that is inlined. */
enum diversion {
    DIVERT_OBSERVED = 1, /* a trace, a hook or a sanitizer must hear of it; see observe/observe.h */
    DIVERT_POLICY = 2,   /* the policy is not the default one */
    DIVERT_ONCE = 4,     /* switches only: the next one must go to the worker's loop */
    DIVERT_TIMED = 8,    /* switches only: each must read the clock, to start a time slice */
    DIVERT_TURN = 16,    /* switches only: the default policy has left its usual order; see Note [Turns] */
    DIVERT_OFFER = 32,   /* pushes only: the next one must make an offer; see Note [Offers] */
    DIVERT_BOUND = 64,   /* switches only: the worker may run no other thread; see Note [Bound threads] */
    DIVERT_BATCH = 128   /* switches only: its batch may hold calls; see Note [A batch holds tries] */
};

/* See Note [Keeping time]. */
struct timekeeping {
    weft_ns slice_end;           /* of the current thread's time slice, if `slice_owner` is up to date */
    uint64_t slice_owner;        /* the value of `switches` when that slice began */
    weft_ns tick_delay;          /* how long the last tick had to wait for a safepoint */
    weft_ns last_alarm;          /* the last time for which it asked to be woken */
    weft_ns last_review;         /* when a review last served its timers */
    weft_ns reviews_serve_until; /* timers that are due before this can be left to the next review */
    unsigned clock_reads;        /* how often it has read the clock since something last came due */
    unsigned countdown;          /* safepoints until a hosted runtime next reads the clock */

    /* Shared with the monitor. */
    _Atomic weft_ns ticked_at; /* when ATTEND_TICK was raised; the raising of the flag publishes it */
    _Atomic weft_ns alarm;     /* when the monitor is to raise ATTEND_CLOCK, or NEVER */
};

/* What the stackless thread that is running has asked for. No borrower touches it. */
struct cap_steps {
    weft_step step;
    weft_clause *clauses; /* a copy of those given to weft_step_select() */
    size_t clause_count, clause_room;
};

/* Where a capability names the gates that it holds by their bias. See Note [Biased gates]. */
enum bias_slot {
    SLOT_FOR_CLAIM,  /* the gate of a thread whose claim word it writes */
    SLOT_FOR_GATE,   /* the gate at which it works */
    SLOTS_FOR_NODES, /* from here on, those of a select's first few clauses */
    BIAS_SLOTS = SLOTS_FOR_NODES + 5
};

/* What the capability has in hand while it locks gates. */
struct cap_gates {
    _Atomic(weft_gate *) held_by_bias[BIAS_SLOTS];
    uint32_t draw, odds; /* a wait is sampled if the next draw is below the odds */

    /* See Note [Wake after unlocking]. */
    weft_queue outbox;
    struct thread *interrupted;

    _Atomic(weft_gate *) withdrawing; /* see weft__waiter_withdraw_in_full() */
};

/* *Chores* are the serving of the inbox, the timers and the descriptors. */
struct cap_chores {
    weft_ns next_poll;      /* a busy capability does not poll the descriptors before this */
    uint64_t company_until; /* where the threads that I/O woke end, in `woken` or in `policy_picks` */
    uint64_t policy_picks;  /* how many picks a policy other than the default one has made */
    bool are_being_done;    /* so a thread that is woken now was not woken by the current thread */
};

/* Messages from other OS threads, in a queue of liburcu's to which even a signal handler can add. */
struct inbox {
    struct __cds_wfcq_head head;
    struct cds_wfcq_tail tail;
};

struct weft_cap {
    /* The first cache line is all that a switch needs, besides the run queues. */
    _Atomic uint32_t attention; /* enum attention */
    _Atomic uint8_t presence;   /* enum presence */
    _Atomic uint8_t on_push;    /* enum diversion, for pushes; searchers write it too, as a hint */
    uint8_t diverted;           /* enum diversion, for switches */
    bool shared;                /* it is not solo, and so must lock gates; see Note [Solo] */
    bool may_block;             /* the current thread has a stack, and has not stopped the world */
    bool observes_life;         /* something must hear of each spawn and end; see observe/observe.h */
    bool has_deferred;          /* `gates` holds a thread for the next unlock to wake */
    _Atomic uint32_t era;       /* a copy of the runtime's stamp; see Note [Stamps] */
    uint32_t select_turn;       /* decides which clause the next select tries first */
    struct thread *current;     /* NULL in the worker's loop */
    _Atomic uint64_t switches;  /* how many picks there have been; others read it as a sign of progress */
    struct worker *worker;      /* changes under the runtime's lock */
    weft_ns robbed_at;          /* when a thief last took threads from it; a thief has this line anyway */

    _Alignas(CACHE_LINE) struct default_queues queues; /* the run queues, under the default policy */
    struct thread *next;                               /* picked, and left for the worker's loop to run */

    /* These never change. Searchers keep reading them, so they must not share a cache line with any that do. */
    _Alignas(CACHE_LINE) weft_runtime *rt;
    struct platform *platform; /* a copy of the runtime's */
    void *policy_state;        /* &queues, or another policy's state */
    uint16_t index;            /* its number */

    _Alignas(CACHE_LINE) struct cap_steps steps;
    struct cap_memory memory;
    struct cap_gates gates;
    struct cap_foreign foreign;
    struct cap_tracing tracing;
    struct cap_chores chores;
    uint32_t enqueues; /* see cap_intake() */
    struct timekeeping time;
    struct cap_balance balance;
    struct label_stock labels;
    uint64_t random; /* the state of weft_cap_random() */

    /* How many calls wait in its batch (io/batch.h). Written inside the capability; a hint to others.
     * It is 0 while the capability sleeps: a poll that leaves nothing to run also empties the batch. */
    _Atomic unsigned batched;
    _Atomic(struct descriptor *) trying; /* on which its thread is making a try; see Note [Closing] */

    _Alignas(CACHE_LINE) struct timers timers;

    /* Other OS threads write the rest. */
    _Alignas(CACHE_LINE) struct inbox inbox;
    struct parker parker;         /* where its worker sleeps when there is nothing to run */
    atomic_bool active;           /* written under the runtime's lock; a hint to others */
    uint64_t foreign_serial_seen; /* the monitor's note of `foreign.serial` at its last check */
    struct cap_exposure exposure;
    /* The embedder's fields follow. */
};

/* The capability of every OS thread that is not running weft threads. It sends all callers down the slow
 * path, so that no fast path tests for NULL. */
extern weft_cap weft__nowhere;
extern _Thread_local weft_cap *weft__current;

INLINE weft_cap *current_cap(void)
{
    weft_cap *cap;
    LOAD_THREAD_LOCAL(weft__current, cap);
    return cap;
}

INLINE void set_current_cap(weft_cap *cap)
{
    STORE_THREAD_LOCAL(weft__current, cap);
}

INLINE weft_ns cap_now(const weft_cap *cap)
{
    return cap->platform->now(cap->platform);
}

/* As charge_lines(), for what any capability may have used last. One that is solo has it already.
 * Only a simulation reads `shared` here, so the caller need not be inside the capability. */
INLINE void charge_if_shared(const weft_cap *cap, const void *object, unsigned lines)
{
    if (cap->platform->charge && cap->shared)
        charge_lines(cap->platform, object, lines);
}

INLINE bool is_observed(const weft_cap *cap)
{
    return unlikely(cap->diverted & DIVERT_OBSERVED);
}

/* Tell the trace what causes the wake-ups that follow, if no thread does. Returns the cause to restore. */
INLINE wire_waker trace_waker(weft_cap *cap, wire_waker cause)
{
    wire_waker before = cap->tracing.waker;
    cap->tracing.waker = cause;
    cap->tracing.just_stopped = false;
    return before;
}

/* Finish an entry that found ATTEND_AT_ENTRY, or come back from cap_step_away(). Returns the attention. */
uint32_t weft__cap_admit(weft_cap *cap);

/* Sequentially consistent, as are a borrower's raise and loads: one of the two sees the other. */
INLINE uint32_t cap_announce_fenced(weft_cap *cap)
{
    atomic_store(&cap->presence, PRESENCE_INSIDE);
    return atomic_load(&cap->attention);
}

/* The first half of an entry. Returns the attention; unless that has something of ATTEND_AT_ENTRY, the caller is inside. */
INLINE uint32_t cap_announce(weft_cap *cap)
{
    poke(&cap->presence, PRESENCE_INSIDE);
    atomic_signal_fence(memory_order_seq_cst); /* made a real fence by weft__borrow_begin() */
    /* Acquire: what the last borrower did. Pairs with weft__borrow_end(). */
    uint32_t attention = atomic_load_explicit(&cap->attention, memory_order_acquire);
    if (likely(!attention) || likely(!(attention & ATTEND_FENCE)))
        return attention;
    return cap_announce_fenced(cap) & ~ATTEND_FENCE;
}

INLINE uint32_t cap_enter(weft_cap *cap)
{
    uint32_t attention = cap_announce(cap);
    return unlikely(attention & ATTEND_AT_ENTRY) ? weft__cap_admit(cap) : attention;
}

/* For assertions: somebody is inside the capability, either its worker or a borrower. */
INLINE bool cap_is_held(const weft_cap *cap)
{
    return peek(&cap->presence) == PRESENCE_INSIDE || peek(&cap->attention) & ATTEND_BORROWED;
}

/* Release, in both: what was done inside. Pairs with the loads in weft__borrow_begin(). */
INLINE void cap_leave(weft_cap *cap)
{
    atomic_store_explicit(&cap->presence, PRESENCE_OUTSIDE, memory_order_release);
}

INLINE void cap_step_away(weft_cap *cap)
{
    atomic_store_explicit(&cap->presence, PRESENCE_AWAY, memory_order_release);
}

/* Enter the caller's capability without passing a safepoint; NULL if it is not a weft thread. */
INLINE weft_cap *enter_current_cap(void)
{
    weft_cap *cap = current_cap();
    return unlikely(cap_enter(cap) & ATTEND_NOWHERE) ? NULL : cap;
}

INLINE int cap_leave_with(weft_cap *cap, int result)
{
    cap_leave(cap);
    return result;
}

/* Sequentially consistent, so each also hands over whatever the flag is about. */
INLINE uint32_t cap_raise(weft_cap *cap, uint32_t flags)
{
    return atomic_fetch_or(&cap->attention, flags);
}

INLINE uint32_t cap_lower(weft_cap *cap, uint32_t flags)
{
    return atomic_fetch_and(&cap->attention, ~flags);
}

INLINE void cap_set_attention(weft_cap *cap, uint32_t flags, bool raised)
{
    if ((peek(&cap->attention) & flags) != (raised ? flags : 0))
        (void)(raised ? cap_raise(cap, flags) : cap_lower(cap, flags));
}

/* Raise a flag and wake the capability if it sleeps. Any OS thread may, even in a signal handler. */
INLINE void cap_nudge(weft_cap *cap, uint32_t flags)
{
    cap_raise(cap, flags);
    cap->platform->unpark(cap->platform, &cap->parker);
}

/* Wait for sole use of the capability, and give that up. The caller is inside no capability and holds no gate. */
void weft__borrow_begin(weft_cap *cap);
void weft__borrow_end(weft_cap *cap);

/* Have `to` call deliver(to, message) from inside. Any OS thread may send, even in a signal handler, but it must be
 * active or count as an outside waker. */
void weft__inbox_send(weft_cap *to, struct message *message, void (*deliver)(weft_cap *, struct message *));
void weft__inbox_drain(weft_cap *cap);

/* Return once whoever is inside the capability, now or later, must have passed a fence since this was called. Unlike a
 * borrow, it does not wait for anyone to leave, so the caller may be inside another capability and hold gates. */
void weft__cap_await_fence(weft_cap *cap);

/* Lower ATTEND_FENCE, unless borrowers have no membarrier to fence with. */
void weft__cap_stop_fencing(weft_cap *cap);

/* From inside the capability, with the runtime's lock held. */
void weft__set_solo(weft_cap *cap, bool solo);

#endif
