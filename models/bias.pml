/* Note [Biased gates]: core/lock.h and gate.c, and weft__cap_await_fence() in core/cap.c.
 *
 * One capability, the owner, keeps using a gate, and may bias it to itself whenever it has locked it. It goes away and comes
 * back, and at any time a borrower may be inside in its worker's place. Two other capabilities lock the gate. The
 * plain stores of whoever is inside the owner pass through a store buffer, as on x86-64.
 *
 * Holds: one party at a time holds the gate; no deadlock. */
#include "shared.inc"

#define FREE 0
#define LOCKED 1
#define BIASED 2

byte word, holders;
bool slot, is_away = true, is_borrowed, must_answer;
chan buffer = [2] of { bool }; /* stores to the slot; each change of hands is a fence, so one buffer will do */

inline fence()
{
    do
    :: buffer?slot
    :: empty(buffer) -> break
    od
}

inline hold() { holders++; d_step { assert(holders == 1); holders-- } }

/* hold_or_lock() and gate_unlock(), or lengthen_streak(). */
inline use_gate()
{
#ifdef MUTANT_SLOT_IS_SET_TOO_LATE
    if
    :: word == BIASED -> buffer!true; hold(); buffer!false
    :: else ->
#else
    buffer!true;
    if
    :: word == BIASED -> hold(); buffer!false
    :: else ->
       buffer!false;
#endif
       atomic { word == FREE -> fence(); word = LOCKED };
       hold();
       if
       :: word = FREE
       :: word = BIASED
       fi
    fi
}

active proctype owner()
{
    do
    :: atomic { fence(); is_away = false }; /* weft__cap_admit() */
       do
       :: use_gate()
       :: atomic { must_answer -> fence(); must_answer = false }
       :: atomic { fence(); is_away = true }; break /* a store that comes out behind those to the slot */
       od
    :: atomic { fence(); is_borrowed = true };
       use_gate();
       atomic { fence(); is_borrowed = false }
    :: break
    od
}

active [2] proctype other()
{
    bool was_borrowed;
    do
    :: if
       :: atomic { word == FREE -> word = LOCKED }
       :: atomic { word == BIASED -> word = LOCKED };
#ifdef MUTANT_BORROWERS_ARE_FORGOTTEN
          must_answer = true;
#else
          atomic { must_answer = true; was_borrowed = is_borrowed };
#endif
          if
          :: !must_answer
          :: !was_borrowed && is_away
#ifdef MUTANT_NO_MEMBARRIER
          :: skip
#else
          :: atomic { fence() }
#endif
          fi;
          was_borrowed = false;
#ifndef MUTANT_SLOT_IS_NOT_AWAITED
          !slot
#endif
       fi;
       hold();
       word = FREE
    :: break
    od
}

active proctype memory()
{
end:
    do
    :: buffer?slot
    od
}
