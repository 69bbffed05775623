/* Note [The owner is the lock]: sync/mutex.c.
 *
 * Three threads on capabilities of their own lock a mutex, and one does so twice. Each lock is either a call, which is
 * woken to try again, or a clause, which is handed the mutex. A clause may give up, and so may a call that has a deadline. A thread that unlocks the mutex when
 * all the others have made their last lock, or given up, then frees it.
 *
 * Holds: one thread at a time has the mutex; no waiter is left asleep; nobody touches the mutex once it is freed. */
#include "shared.inc"

#define THREADS 3
#define me (_pid + 1)
#define FLAG 4
#define USE assert(!is_freed)

mtype = { BY_CALL, BY_CLAUSE, OVERTAKEN, TRY_AGAIN, HANDED };

byte owner, inside, users = THREADS;
bool gate, retry_pending, is_freed;
byte queue[THREADS + 1]; /* thread numbers, ended by 0 */
mtype waits[THREADS + 1], outcome[THREADS + 1];

#define with_flag(id) ((id) + (!retry_pending && queue[0] -> FLAG : 0))

inline remove(id)
{
    if
    :: queue[0] == id -> queue[0] = queue[1]; queue[1] = queue[2]; queue[2] = 0
    :: queue[1] == id -> queue[1] = queue[2]; queue[2] = 0
    :: queue[2] == id -> queue[2] = 0
    :: else
    fi
}

inline replace(from, to)
{
    atomic { USE; won = owner == (from); owner = (won -> (to) : owner) }
}

inline lock_gate() { atomic { !gate -> USE; gate = true } }
inline unlock_gate() { atomic { USE; gate = false } }

/* attempt_lock(), with the gate locked. Leaves `holds` set if the thread has the mutex. */
inline attempt()
{
    do
    :: seen = owner;
       if
#ifdef MUTANT_RETRIER_FORGETS_THE_OTHERS
       :: !seen -> replace(0, me); holds = won
#else
       :: !seen -> replace(0, with_flag(me)); holds = won
#endif
       :: seen && retry_pending -> won = true
#ifdef MUTANT_FLAG_IS_NOT_SET_ATOMICALLY
       :: else -> owner = seen | FLAG; won = true
#else
       :: else -> replace(seen, seen | FLAG)
#endif
       fi;
       if
       :: won -> seen = 0; break
       :: else
       fi
    od
}

/* An attempt, and then the wait. A retry with a deadline unlocks the gate in between, and so attempts twice. */
inline wait_one(form)
{
    lock_gate();
    retry_pending = retry_pending && form != OVERTAKEN;
    attempt();
    if
    :: !holds && form == OVERTAKEN && is_timed -> unlock_gate(); lock_gate(); attempt()
    :: else
    fi;
    atomic {
        outcome[me] = 0;
        if
        :: holds
        :: !holds && form == OVERTAKEN -> queue[2] = queue[1]; queue[1] = queue[0]; queue[0] = me; waits[me] = form
        :: else -> seen = (!queue[0] -> 0 : (!queue[1] -> 1 : 2)); queue[seen] = me; seen = 0; waits[me] = form
        fi
    };
    unlock_gate();
    if
    :: holds
    :: outcome[me] -> holds = outcome[me] == HANDED
    :: atomic { is_timed && waits[me] -> waits[me] = 0 }; /* its deadline has claimed it */
       lock_gate();
       atomic { remove(me) };
       unlock_gate()
    fi
}

/* unlock_for_waiter(). The woken thread can run only after the gate is unlocked: Note [Wake after unlocking]. */
inline unlock_for_waiter()
{
    lock_gate();
    assert(owner == me + FLAG && !retry_pending);
    do
    :: atomic { !first && queue[0] -> first = queue[0]; remove(first); how = waits[first]; waits[first] = 0;
                first = (how -> first : 0) }
    :: else -> break
    od;
    if
#ifdef MUTANT_UNLOCKS_UNDER_THE_GATE
    :: !first -> owner = 0; won = true
#else
    :: !first -> owner = me
#endif
    :: first && how == BY_CALL -> retry_pending = true; owner = 0; won = true
#ifdef MUTANT_HAND_OVER_FORGETS_THE_OTHERS
    :: else -> owner = first; won = true
#else
    :: else -> owner = with_flag(first); won = true
#endif
    fi;
    unlock_gate();
    atomic { outcome[first] = (!first -> 0 : (how == BY_CALL -> TRY_AGAIN : HANDED)); first = 0; how = 0 }
}

active [THREADS] proctype thread()
{
    byte seen, first, locks_left = 2;
    mtype how;
    bool won, holds, is_last, is_timed;
    do
    :: locks_left ->
       replace(0, me);
       holds = won;
       if
       :: holds
       :: !holds -> is_timed = true; wait_one(BY_CLAUSE)
       :: !holds ->
          select(seen : 0 .. 1);
          atomic { is_timed = seen; seen = 0 };
          wait_one(BY_CALL);
          if
          :: outcome[me] == TRY_AGAIN -> wait_one(OVERTAKEN); assert(holds || is_timed)
          :: else
          fi
       fi;
       atomic {
           locks_left = (me == 1 -> locks_left - 1 : 0);
           users = users - !locks_left;
           is_last = !users;
           inside = inside + holds;
           assert(inside <= 1)
       };
       if
       :: holds ->
          inside--;
          do
          :: replace(me, 0);
             if
             :: !won -> unlock_for_waiter()
             :: else
             fi;
             if
             :: won -> break
             :: else
             fi
          od;
          is_freed = is_freed || is_last
       :: else
       fi;
       atomic { holds = false; won = false; is_timed = false; outcome[me] = 0 }
    :: else -> break
    od
}
