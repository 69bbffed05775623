/* From a set of reasons to its published numbers. See Note [Published numbers are symbolic]. */
#ifndef WEFT_STATE_CODES_H
#define WEFT_STATE_CODES_H

#include <weft/reasons.h>

#include "os/compiler.h"

#define CUSTOM_REASONS (~(weft_reasons)0 << WEFT_BUILTIN_REASONS)

#define CODES_OF(flag, name, bit, stop, status, interruptible) \
    STOP_OF_##flag = (stop), STATUS_OF_##flag = (status),
enum { WEFT_REASONS(CODES_OF) };

/* A table of numbers has a slot for each flag, one for a deadline alone, and one for no flag. */
enum { LAST_RANK = 32, NO_REASON = 63, REASON_SLOTS };

/* The slot of the reason whose numbers stand for a set. */
INLINE int reasons_first(weft_reasons set)
{
#define CODES_IN_ORDER(flag, name, bit, stop, status, interruptible) &&WEFT_REASON_BIT(bit) == RANK_OF_##flag
#define CODES_RANK(flag, name, bit, stop, status, interruptible) RANK_OF_##flag,
#define CODES_IF_MEMBER(flag, name, bit, stop, status, interruptible) \
    guarded &WEFT_WHY_##flag ? WEFT_WHY_##flag:
    enum { WEFT_REASONS(CODES_RANK) };
    weft_reasons guarded = set & ~WEFT_WHY_DELAY;
    if (!(true WEFT_REASONS(CODES_IN_ORDER))) /* the lowest flag is the first, if the table says so */
        guarded = WEFT_REASONS(CODES_IF_MEMBER) guarded;
    return __builtin_ctzll(guarded | (uint64_t)set << LAST_RANK | (uint64_t)1 << NO_REASON);
}

/* The slots that no line of WEFT_REASONS fills, in the table of STOP codes or of STATUS numbers. */
#define OTHER_SLOTS(kind, none)          \
    [WEFT_BUILTIN_REASONS... LAST_RANK - \
        1] = kind##_OF_MVAR,             \
        [LAST_RANK + __builtin_ctz(WEFT_WHY_DELAY)] = kind##_OF_DELAY, [NO_REASON] = (none)

INLINE weft_stop reasons_stop_code(weft_reasons set)
{
#define CODES_STOP(flag, name, bit, stop, status, interruptible) [WEFT_REASON_BIT(bit)] = (stop),
    static const uint8_t stops[REASON_SLOTS] = {WEFT_REASONS(CODES_STOP) OTHER_SLOTS(STOP, WEFT_STOP_YIELD)};
    return (weft_stop)stops[reasons_first(set)];
}

#endif
