/* Writing a blocking primitive of your own. weft's are written in the same way.
 *
 * The object begins with a weft_gate. Each operation is a weft_clause_kind, whose `attempt` either
 * completes it or answers WEFT_MUST_WAIT. weft does the rest: locks, queues, select, deadlines, throws,
 * stackless threads and tracing. Nobody retries: whoever makes a waiter's operation possible claims
 * that waiter and completes the operation for it. */
#ifndef WEFT_PRIMITIVE_H
#define WEFT_PRIMITIVE_H

#include <weft/reasons.h>
#include <weft/select.h>

typedef struct weft_cap weft_cap;
typedef struct weft_waiter weft_waiter;

enum { WEFT_MUST_WAIT = 1 };

/* Runs with the gate locked, so it must be short, and call nothing of weft's but the weft_gate_...() and
 * weft_waiter_...() functions that take `cap` or a waiter. *word holds the clause's word, and takes the result.
 * Returns: the clause's status (0, or a negative code down to -32768), or WEFT_MUST_WAIT with nothing changed. */
typedef int (*weft_attempt_fn)(weft_cap *cap, void *object, weft_word *word);

typedef struct weft_clause_kind {
    weft_attempt_fn attempt;
    weft_reasons reasons; /* what a thread that waits for it shows; not empty */
    uint16_t queue;       /* which of the gate's two queues it waits in */
    bool at_front;        /* it waits ahead of those already there */
    bool gives_value;     /* its word is a value of the program's, which a collector must see */

    /* If set, the clause's `object` is a key, such as an id, and this finds the object. It may be asked
     * again once that is locked, in case the key has gone stale. Returns: 0, or the clause's status. */
    int (*locate)(weft_cap *cap, void *key, void **object);
} weft_clause_kind;

/* Take the first thread that still waits in `queue`, or NULL. The caller must go on to wake it. */
WEFT_API weft_waiter *weft_gate_claim(weft_cap *cap, weft_gate *gate, unsigned queue);

/* Whether a thread still waits in `queue`. A deadline or a throw may end that at any moment. */
WEFT_API bool weft_gate_has_waiter(weft_cap *cap, weft_gate *gate, unsigned queue);

/* The word of a claimed waiter's clause. */
WEFT_API weft_word weft_waiter_word(const weft_waiter *waiter);

/* End a claimed waiter's wait with a status and a result. It runs only after the gate is unlocked. */
WEFT_API void weft_waiter_wake(weft_cap *cap, weft_waiter *waiter, int status, weft_word result);

/* Run an operation that never waits and never raises, such as an unlock or a close, with the gate locked.
 * Caller:  a weft thread.
 * Returns: what `operation` does, or WEFT_ECONTEXT. */
WEFT_API int weft_gate_apply(void *object, weft_attempt_fn operation, weft_word *word);

/* Call this before you free an object, unless every call on it is known to have returned. A thread whose
 * wait has ended in some other way may still be on its way out of the queue.
 * Caller:  a weft thread, or anyone while the runtime is not running.
 * Returns: 0 once weft will not touch the gate again, or WEFT_EBUSY while a thread waits there. */
WEFT_API int weft_gate_retire(weft_gate *gate);

#endif
