/* A representation that is `fused`, but notes the state that each hot path asks about. */
#ifndef WEFT_STUDY_RECORDER_H
#define WEFT_STUDY_RECORDER_H

#include "sample.h"

#define STATE_NAME "recorder"

#define state_init fused_init
#define state_unblock fused_unblock
#define state_must_raise fused_must_raise
#define state_is_interruptible fused_is_interruptible
#define state_stop_code fused_stop_code
#include "state/why_flags.h"

#include "state/one_word.h"
#undef state_init
#undef state_unblock
#undef state_must_raise
#undef state_is_interruptible
#undef state_stop_code

void recorder_add_thread(const struct state *s);
void recorder_note(enum site site, const struct state *s);

INLINE void state_init(struct state *s, enum what_next next, weft_masking masking)
{
    fused_init(s, next, masking);
    recorder_add_thread(s);
}

INLINE void state_unblock(struct state *s)
{
    recorder_note(SITE_wake, s);
    fused_unblock(s);
}

INLINE bool state_must_raise(const struct state *s)
{
    recorder_note(SITE_safepoint, s);
    return fused_must_raise(s);
}

INLINE bool state_is_interruptible(const struct state *s)
{
    recorder_note(SITE_throw, s);
    return fused_is_interruptible(s);
}

INLINE weft_stop state_stop_code(const struct state *s)
{
    recorder_note(SITE_after_run, s);
    return fused_stop_code(s);
}

#endif
