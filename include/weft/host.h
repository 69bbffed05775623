/* Running inside another event loop. A runtime made with `hosted` set starts no OS thread, so a foreign
 * call blocks the loop. Start its threads with weft_run() or through a port.
 * Caller: the loop's OS thread. A runtime that is not hosted gives WEFT_EINVAL. */
#ifndef WEFT_HOST_H
#define WEFT_HOST_H

#include <weft/base.h>

/* Run threads until none can run or `budget` has passed, and store when the next slice is due: WEFT_NOW,
 * a timer's deadline, or WEFT_NEVER. It never sleeps, and detects no deadlock, as the host may yet act. */
WEFT_API int weft_host_slice(weft_runtime *rt, weft_ns budget, weft_deadline *next);

/* A descriptor that is readable when a slice is due before that deadline. The runtime owns it. */
WEFT_API int weft_host_fd(weft_runtime *rt);

#endif
