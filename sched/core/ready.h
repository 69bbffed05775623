/* Making a thread runnable. */
#ifndef WEFT_CORE_READY_H
#define WEFT_CORE_READY_H

#include "core/cap.h"

/* With `under_lock`, a thread that is bound for another capability waits for the caller's gate_unlock(). */
void weft__make_ready(weft_cap *cap, struct thread *t, weft_cause cause, bool under_lock);

INLINE void make_ready(weft_cap *cap, struct thread *t, weft_cause cause, bool under_lock)
{
    if (unlikely(peek(&cap->on_push) || state_is_pinned(&t->state)))
        weft__make_ready(cap, t, cause, under_lock);
    else
        default_enqueue(&cap->queues, &t->link, cause);
}

/* Queue a thread that has come from capability `from`. */
void weft__accept_thread(weft_cap *cap, struct thread *t, unsigned from, bool stolen);

/* Send a runnable thread to capability `to`, which becomes its home. */
void weft__move_thread(weft_cap *cap, struct thread *t, unsigned to);

void weft__flush_outbox(weft_cap *cap);

#endif
