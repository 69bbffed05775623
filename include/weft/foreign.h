/* Calls that may block their OS thread: GHC's safe foreign calls. */
#ifndef WEFT_FOREIGN_H
#define WEFT_FOREIGN_H

#include <weft/base.h>

/* Call fn(arg) on the caller's stack. A short call costs no system call; a long one loses its capability
 * to another OS thread, so that the other threads keep running. To weft, `fn` is not a weft thread.
 * Once `fn` has begun its result stands: a throw waits for the next safepoint. errno is as `fn` left it.
 * Caller: a thread with a stack. `result` may be NULL. */
WEFT_BLOCKING int weft_foreign_call(weft_fn fn, weft_word arg, weft_word *result);

#endif
