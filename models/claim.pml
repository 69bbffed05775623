/* Note [One claim a wait]: core/gate.h, wait.h, select.c and throw.c.
 *
 * A thread takes from an MVar twice, under any mask, with or without a deadline. Two puts, the timer and two
 * cancels race to end its waits, and in the end the MVar may be freed. Every access is under a lock, to one
 * word, or sequentially consistent, so no store is buffered.
 *
 * Holds: a wait is claimed once, and never through the waiter of an earlier one; no value and no throw is
 * lost or doubled; the thread does not sleep past a value, a deadline or a throw that it could take;
 * nobody touches a gate that has been freed. */
#include "shared.inc"

#define WAITING 1
#define INTERRUPTIBLE 2
#define MAIL 4

#define MVAR 0
#define WHEEL 1
#define OWN 2

mtype = { UNMASKED, MASKED, UNINTERRUPTIBLE, VALUE, TIMED_OUT, THROWN };

bool locked[3];
bool linked[2];   /* the thread's waiter is in that gate's ring */
bool has_gate[2]; /* waiter->gate is not NULL */
byte withdrawing; /* the hazard pointer names the MVar */
bool retired, freed;
byte claim;
mtype mask, outcome;
bool timed, runnable, has_value;
bool throws_queued; /* the state's bit */
byte orphans;       /* the THROWERS queue */
byte wait_number, puts, takes, cancels, raises;

inline claim_wait(won)
{
#ifdef MUTANT_CLAIM_IS_NOT_ATOMIC
    won = (claim & WAITING);
    claim = (won -> claim & MAIL : claim)
#else
    d_step { won = (claim & WAITING); claim = (won -> claim & MAIL : claim) }
#endif
}

inline gate_claim(gate, won)
{
    if
    :: d_step { linked[gate] -> linked[gate] = false; queued_for = wait_number };
#ifdef MUTANT_GONE_BEFORE_CLAIMED
       has_gate[gate] = false;
#endif
       claim_wait(won);
       assert(!won || queued_for == wait_number);
       has_gate[gate] = false
    :: else -> won = false
    fi
}

inline wake(how)
{
    d_step { assert(!runnable); outcome = how; runnable = true }
}

inline waiter_withdraw(gate)
{
    if
    :: has_gate[gate] ->
#ifndef MUTANT_NO_HAZARD_POINTER
       withdrawing = withdrawing + (gate == MVAR);
#endif
       if
       :: has_gate[gate] ->
          atomic { !locked[gate] -> locked[gate] = true; assert(gate != MVAR || !freed) };
          d_step { linked[gate] = false; has_gate[gate] = false };
          UNLOCK(locked[gate])
       :: else
       fi;
       withdrawing = 0
    :: else
    fi
}

inline collect_mail()
{
    if
    :: claim & MAIL -> claim = claim & ~MAIL; throws_queued = true
    :: else
    fi
}

inline raise_queued()
{
    LOCK(locked[OWN]);
    d_step {
        if
        :: orphans -> orphans--; outcome = THROWN
        :: else
        fi;
        throws_queued = orphans > 0
    };
    UNLOCK(locked[OWN])
}

inline wait_publish(published)
{
    if
#ifdef MUTANT_PUBLISH_IGNORES_MAIL
    :: !claim && !(throws_queued && mask != UNINTERRUPTIBLE) ->
       d_step { published = true; claim = WAITING | (mask == UNINTERRUPTIBLE -> 0 : INTERRUPTIBLE) }
#else
    :: !claim && !(throws_queued && mask != UNINTERRUPTIBLE) ->
       d_step {
           published = !claim;
           claim = (claim -> claim : WAITING | (mask == UNINTERRUPTIBLE -> 0 : INTERRUPTIBLE))
       }
#endif
    :: else -> published = false
    fi
}

inline set_waiters(present)
{
    d_step {
        linked[MVAR] = present; has_gate[MVAR] = present;
        linked[WHEEL] = present && timed; has_gate[WHEEL] = present && timed
    }
}

/* wait_begin(), or wait_for_all() if there is a deadline. */
inline try_to_wait()
{
    atomic { !locked[MVAR] && !(timed && locked[WHEEL]) -> locked[MVAR] = true; locked[WHEEL] = locked[WHEEL] || timed };
    if
    :: has_value -> has_value = false; outcome = VALUE; waits = false; refused = false
    :: else ->
       set_waiters(true);
       wait_publish(waits);
       refused = !waits;
       if
       :: refused -> set_waiters(false)
       :: else
       fi
    fi;
    UNLOCK(locked[MVAR]);
    if
    :: timed -> UNLOCK(locked[WHEEL])
    :: else
    fi;
    if
    :: waits ->
end_asleep:
       atomic { runnable -> runnable = false };
       if
       :: timed -> waiter_withdraw(MVAR); waiter_withdraw(WHEEL)
       :: else
       fi
    :: refused ->
       collect_mail();
       if
       :: mask != UNINTERRUPTIBLE -> raise_queued()
       :: else
       fi
    :: else
    fi
}

active proctype thread()
{
    bool waits, refused;
    do
    :: wait_number < 2 ->
       atomic {
           assert(!linked[MVAR] && !linked[WHEEL]);
           wait_number++;
           outcome = 0;
           if :: mask = UNMASKED :: mask = MASKED :: mask = UNINTERRUPTIBLE fi;
           if :: timed = true :: timed = false fi
       };
       collect_mail(); /* the safepoint */
       if
       :: mask == UNMASKED && throws_queued -> raise_queued()
       :: else
       fi;
       do
       :: outcome -> break
       :: else -> try_to_wait()
       od;
       atomic { takes = takes + (outcome == VALUE); raises = raises + (outcome == THROWN) }
    :: else -> break
    od
}

active proctype putter()
{
    bool won;
    byte queued_for;
end:
    do
    :: atomic { puts < 2 && !has_value && !retired && !locked[MVAR] -> locked[MVAR] = true; puts++ };
       gate_claim(MVAR, won);
       if
       :: won -> wake(VALUE)
       :: else -> has_value = true
       fi;
       d_step { UNLOCK(locked[MVAR]); won = false; queued_for = 0 }
    :: true -> break
    od
}

active proctype timer()
{
    bool won;
    byte queued_for;
end:
    do
    :: atomic { linked[WHEEL] && !locked[WHEEL] -> locked[WHEEL] = true };
       gate_claim(WHEEL, won);
       if
       :: won -> wake(TIMED_OUT)
       :: else
       fi;
       d_step { UNLOCK(locked[WHEEL]); won = false; queued_for = 0 }
    od
}

/* attempt_cancel(), and then weft__flush_deferred(). */
active proctype canceller()
{
    bool won;
    do
    :: cancels < 2 ->
       LOCK(locked[OWN]);
       d_step { cancels++; won = (claim & INTERRUPTIBLE) != 0; claim = (won -> 0 : claim | MAIL) };
       orphans = orphans + !won;
       UNLOCK(locked[OWN]);
       if
       :: won && !timed -> waiter_withdraw(MVAR); wake(THROWN)
       :: won && timed -> wake(THROWN)
       :: else
       fi
    :: true -> break
    od
}

/* weft_gate_retire(), while the thread's last wait is over but not yet withdrawn. */
active proctype destroyer()
{
end:
    atomic {
        wait_number == 2 && linked[MVAR] && !locked[MVAR] && !(claim & WAITING) -> locked[MVAR] = true; retired = true
    };
    d_step { linked[MVAR] = false; has_gate[MVAR] = false };
    UNLOCK(locked[MVAR]);
    !withdrawing;
    freed = true
}

active proctype at_rest()
{
    timeout;
    assert(puts == takes + has_value && cancels == raises + orphans && !runnable);
    assert(!(claim & WAITING) || (!has_value && !timed && (mask == UNINTERRUPTIBLE || !orphans)))
}
