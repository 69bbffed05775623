/* A counting semaphore. Waiters are served in the order of their arrival, and nobody can cut in. */
#ifndef WEFT_SEMAPHORE_H
#define WEFT_SEMAPHORE_H

#include <weft/select.h>

/* It lives in the caller's memory and must not move while in use. Begin with `{.permits = n}`. */
typedef struct weft_semaphore {
    weft_gate gate;
    size_t permits;
} weft_semaphore;

/* Wait for a permit, and take it. */
WEFT_BLOCKING int weft_semaphore_acquire(weft_semaphore *s, weft_deadline deadline);
WEFT_API weft_clause weft_on_acquire(weft_semaphore *s);

/* Add `count` permits. Any weft thread may; this is not a safepoint.
 * Returns: WEFT_ELIMIT, having added none, if the sum would pass SIZE_MAX; or WEFT_ECONTEXT. */
WEFT_API int weft_semaphore_release(weft_semaphore *s, size_t count);

#endif
