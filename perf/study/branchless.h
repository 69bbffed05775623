/* A representation for `--states`: `numeric`, but it never branches on whether a wait has several reasons. */
#define STATE_NAME "branchless"

#define why_reasons branching_reasons
#define why_stop_code branching_stop_code
#define why_is_any_of branching_is_any_of
#include "state/why_numbers.h"
#undef why_reasons
#undef why_stop_code
#undef why_is_any_of

INLINE weft_reasons why_reasons(why_t why, weft_reasons side)
{
    static const weft_reasons flags[WHY_LIMIT] = {WEFT_REASONS(WHY_FLAG)};
    static const weft_reasons side_counts[WHY_LIMIT] = {[WHY_SEVERAL] = ~(weft_reasons)0};
    return flags[why] | (side & side_counts[why]);
}

INLINE weft_stop why_stop_code(why_t why, weft_reasons side)
{
    return reasons_stop_code(why_reasons(why, side));
}

INLINE bool why_is_any_of(why_t why, weft_reasons side, state_filter any)
{
    return why_reasons(why, side) & any.set;
}

#include "state/separate_fields.h"
