/* From a set of reasons to its published numbers. See Note [Published numbers are symbolic]. */
#ifndef WEFT_STATE_CODES_H
#define WEFT_STATE_CODES_H

#include <weft/reasons.h>

#include "os/compiler.h"

#define CUSTOM_REASONS (~(weft_reasons)0 << WEFT_BUILTIN_REASONS)

#define CODES_OF(flag, name, bit, stop, status, interruptible) \
    STOP_OF_##flag = (stop), STATUS_OF_##flag = (status),
enum { WEFT_REASONS(CODES_OF) };

/* The flag whose numbers stand for a set that is not empty. */
INLINE weft_reasons reasons_first(weft_reasons set)
{
    if (set & CUSTOM_REASONS && !(set & ~(CUSTOM_REASONS | WEFT_WHY_DELAY)))
        return WEFT_WHY_MVAR;
#define CODES_IN_ORDER(flag, name, bit, stop, status, interruptible) &&WEFT_REASON_BIT(bit) == RANK_OF_##flag
#define CODES_RANK(flag, name, bit, stop, status, interruptible) RANK_OF_##flag,
    enum { WEFT_REASONS(CODES_RANK) };
    if (true WEFT_REASONS(CODES_IN_ORDER)) /* the lowest flag is the first, if the table says so */
        return set & -set;
#define CODES_IF_MEMBER(flag, name, bit, stop, status, interruptible) set &WEFT_WHY_##flag ? WEFT_WHY_##flag:
    return WEFT_REASONS(CODES_IF_MEMBER) WEFT_WHY_MVAR;
}

INLINE weft_stop reasons_stop_code(weft_reasons set)
{
#define CODES_STOP(flag, name, bit, stop, status, interruptible) [WEFT_REASON_BIT(bit)] = (stop),
    static const uint8_t stops[WEFT_BUILTIN_REASONS] = {WEFT_REASONS(CODES_STOP)};
    return set ? (weft_stop)stops[__builtin_ctz(reasons_first(set))] : WEFT_STOP_YIELD;
}

#endif
