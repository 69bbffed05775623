/* A condition variable. A wait can end when its condition does not hold, so test that in a loop. */
#ifndef WEFT_COND_H
#define WEFT_COND_H

#include <weft/mutex.h>

/* It lives in the caller's memory and must not move while in use. All zero is ready. */
typedef struct weft_cond {
    weft_gate gate;
    weft_word signals; /* how many there have been */
} weft_cond;

/* Unlock `m`, wait for a signal, and lock `m` again, which neither the deadline nor a throw cuts short.
 * A wait that fails has used up no signal.
 * Returns: WEFT_EINVAL unless the caller holds `m`. It holds it afterwards too, unless locking it was itself
 *          ended by WEFT_EDEADLOCK or WEFT_ESHUTDOWN. */
WEFT_BLOCKING int weft_cond_wait(weft_cond *c, weft_mutex *m, weft_deadline deadline);

/* Happens at a signal that comes after this call. It leaves mutexes alone: make the clause while you hold
 * yours, unlock, wait, and lock again. Make a new one for each wait. */
WEFT_API weft_clause weft_on_signal(weft_cond *c);

/* Wake the oldest waiter, or all of them; not safepoints. Returns: WEFT_ECONTEXT. */
WEFT_API int weft_cond_signal(weft_cond *c);
WEFT_API int weft_cond_broadcast(weft_cond *c);

#endif
