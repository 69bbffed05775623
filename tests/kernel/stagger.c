/* Where in its last page a stack begins. See weft__stack_stagger(). */
#include "kernel/support.h"

enum { STAGGER_SPAN = 2048 }; /* bytes, after which the offsets repeat */

static weft_mvar tops, never_filled;

static weft_word report_top_and_stay(weft_word unused)
{
    void *top;
    REQUIRE_OK(weft_stack_bounds(NULL, &top));
    REQUIRE_OK(weft_mvar_put(&tops, (weft_word)top, WEFT_NEVER));
    return weft_mvar_take(&never_filled, NULL, WEFT_NEVER) + unused;
}

static weft_word top_of_new_stack(unsigned cap)
{
    weft_word top;
    spawn_on(cap, report_top_and_stay, NULL);
    REQUIRE_OK(weft_mvar_take(&tops, &top, WEFT_NEVER));
    return top;
}

/* Of three new stacks, the outer two are capability 0's. Returns whether a constant stride leads through all three. */
static weft_word is_on_one_stride(weft_word middle_cap)
{
    weft_word first = top_of_new_stack(0), middle = top_of_new_stack(middle_cap), last = top_of_new_stack(0);
    REQUIRE((first - last) % STAGGER_SPAN);
    return (first + last - 2 * middle) % STAGGER_SPAN == 0;
}

HOST_TEST(a_stride_through_one_capabilitys_stacks_misses_anothers_frames)
{
    weft_config config = {.caps = 2, .policy = weft_policy_named("default")};
    ck_assert(run_once(config, is_on_one_stride, (void *)0));
    ck_assert(!run_once(config, is_on_one_stride, (void *)1));
}
