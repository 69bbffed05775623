/* Every function that a lower module links to in a higher one. The layering test reads this list, and checks it
 * against the objects' symbols. All are called by core/, at moments that only core/ sees, and nearly all from behind a
 * flag, so that the hot paths do not pay for them.
 *
 * Calls that leave no symbol are not listed. Those go through a pointer, as to a policy or an attachment, or to an
 * inline function, such as those of policy/default_policy.h. */
#ifndef WEFT_CORE_UPCALLS_H
#define WEFT_CORE_UPCALLS_H

#include "core/cap.h"

/* To sim/: a policy has taken these threads out of its queues on `cap`. Under weft_policy_check() that is checked,
 * and after a foul `threads` is left empty. */
void weft__referee_inspect(weft_cap *cap, weft_queue *threads);

/* To balance/: the capability has a thread to spare. See Note [Offers]. */
void weft__offer(weft_cap *cap);

/* What a capability uses a gate for: to pass a value or a waiting thread through it, or only to change a word that
 * lies beside it, as a mutex does. */
enum gate_use { TO_PASS_THROUGH, TO_CHANGE_A_WORD };

/* The capability has locked a gate or a mutex that another locked last; and it has found one locked, and
 * spun for so long. See Note [Sharing must pay]. */
void weft__note_crossing(weft_cap *cap, weft_gate *gate, enum gate_use use);
void weft__note_collision(weft_cap *cap, weft_ns spun);

/* A busy capability has seen a tick, and may even out its queue with another's. */
void weft__balance(weft_cap *cap, weft_ns now);

/* To policy/: the default policy's pick, for when it may have left the usual order that core/ inlines. */
weft_link *weft__default_pick(struct default_queues *queues);

/* To observe/, from inside the capability, by the thread's owner. The first two are called only if `observes_life`
 * is set, and the other four only if is_observed(). */

void weft__observe_spawn(weft_cap *cap, struct thread *t);
void weft__observe_end(weft_cap *cap, struct thread *t); /* in place of its last stop */

/* It becomes the current thread; and it stops being so, for the reasons in its state. */
void weft__observe_run(weft_cap *cap, struct thread *t);
void weft__observe_stop(weft_cap *cap, struct thread *t);

/* It is about to be queued on capability `to`; and it has come from capability `from`, by the inbox or by theft. */
void weft__observe_ready(weft_cap *cap, struct thread *t, weft_cause cause, unsigned to);
void weft__observe_arrival(weft_cap *cap, struct thread *t, unsigned from, bool stolen);

/* Take a reference to the label for `text`, or give NULL for none. It may wait for a grace period, so the
 * caller is outside the capability. Returns: 0, WEFT_ELIMIT or WEFT_ENOMEM. */
int weft__label_intern(weft_runtime *rt, const char *text, struct label **out);

/* To runtime/: end a world stop. core/ does so for a thread that ends, or a step that returns, while it has the
 * world stopped. */
void weft__world_resume(weft_runtime *rt);

/* A safepoint with ATTEND_COUNT. A hosted runtime has no monitor, and so keeps time for itself here. */
void weft__host_safepoint(weft_cap *cap);

#endif
