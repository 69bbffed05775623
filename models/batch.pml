/* Note [A batch holds tries] and Note [Closing]: io/batch.c, operation.h and close.c.
 *
 * A reader joins a batch, and if it finds nothing there, waits in the epoll. Its capability looks at the batch,
 * while a byte arrives, a thrower cancels the reader, and weft_close() gives the number to another file.
 * All the words that race are sequentially consistent or under a lock, so no store is buffered.
 *
 * Holds: a byte that was taken is reported; nothing is read from the next file; no buffer is touched after the
 * call has returned; the reader is never left waiting. */
#include "shared.inc"

mtype = { NOT_READY, AGAIN, GOT_BYTE, CLOSED, THROWN };

bool socket_has_byte, byte_was_taken, number_is_reused, has_returned;
byte users;
bool news_of_close, news_of_data;
bool in_batch, batch_lock, waiting, interruptible, mail, raised;
byte looks_left;
mtype outcome = NOT_READY;

inline receive()
{
    d_step {
        assert(!number_is_reused && !has_returned);
        if
        :: socket_has_byte -> socket_has_byte = false; byte_was_taken = true; outcome = GOT_BYTE
        :: else
        fi
    }
}

inline try_once()
{
#ifdef MUTANT_TRY_IS_NOT_COUNTED
    if :: news_of_close -> outcome = CLOSED :: else -> receive() fi
#else
    users++; /* begin_batched_try(); triers.pml has how a thread's own try does the same */
    if :: news_of_close -> outcome = CLOSED :: else -> receive() fi;
    users--
#endif
}

active proctype reader()
{
    looks_left = 2;
join:
    LOCK(batch_lock); /* wait_in_batch() */
#ifdef MUTANT_THROW_CLAIMS_A_BATCHED_CALL
    interruptible = true;
#endif
    d_step { in_batch = true; waiting = true };
    UNLOCK(batch_lock);
    !waiting;
    LOCK(batch_lock); /* withdrawn, if someone else ended the wait */
    in_batch = false;
    UNLOCK(batch_lock);
    if /* weft__batch_outcome() */
    :: outcome == AGAIN ->
       outcome = NOT_READY;
       try_once();
       if :: outcome == NOT_READY && looks_left && !mail -> goto join :: skip fi
    :: else
    fi;
    do /* weft__operation_run() */
    :: raised -> outcome = THROWN; break
    :: !raised && outcome != NOT_READY -> break
    :: else ->
       if
       :: mail -> raised = true
       :: d_step { news_of_data || news_of_close -> news_of_data = false }; try_once()
       fi
    od;
    has_returned = true;
    assert(byte_was_taken == (outcome == GOT_BYTE))
}

/* flush(), and weft__batch_disband_if_alone() */
active proctype capability()
{
end:
    do
    :: in_batch ->
       LOCK(batch_lock);
       if
       :: in_batch && looks_left && outcome == NOT_READY && !mail ->
          looks_left--;
          if :: try_once() :: outcome = AGAIN /* leave_to_threads() */ fi
       :: in_batch -> d_step { in_batch = false; waiting = false }
       :: !in_batch
       fi;
       UNLOCK(batch_lock)
    od
}

active proctype peer()
{
    socket_has_byte = true;
    news_of_data = true
}

active proctype thrower()
{
    if
    :: d_step { if :: waiting && interruptible -> waiting = false; raised = true :: else -> mail = true fi }
    :: skip
    fi
}

active proctype closer()
{
    if
    :: news_of_close = true;
#ifndef MUTANT_CLOSE_DOES_NOT_WAIT
       !users;
#endif
       number_is_reused = true
    :: skip
    fi
}
