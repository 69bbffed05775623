/* When a searcher takes its CPU to be needed by another capability. These run on one real CPU.
 * guarantees_scale.c tests what the rule gains, and its worst case. */
#include <unistd.h>
#include <weft/foreign.h>

#include "balance/balance.h"
#include "kernel/support.h"

/* What the thread on capability 0 keeps doing, while the one on capability 1 asks. */
enum doing { POLLING, SPINNING, CALLING };

static atomic_bool is_answered;

static weft_word nap(weft_word microseconds)
{
    return usleep(microseconds);
}

static void keep_at(enum doing doing)
{
    while (!atomic_load(&is_answered)) {
        if (doing == POLLING)
            REQUIRE_OK(weft_poll());
        else if (doing == CALLING)
            REQUIRE_OK(weft_foreign_call(nap, 100, NULL));
    }
}

/* 0 unless the capability is doing that now. Each foreign call is a *spell* with a number of its own. */
static uint64_t spell_of(const weft_cap *cap, enum doing doing)
{
    if (doing == CALLING)
        return atomic_load(&cap->foreign.serial);
    return doing == POLLING || is_stuck(cap, weft_now());
}

/* An answer counts only if it was given within one spell. At time 0 nobody is stuck, however long Linux has held them up. */
static weft_word ask(weft_word doing)
{
    const weft_cap *other = current_cap()->rt->caps[0];
    for (;; sched_yield()) {
        uint64_t spell = spell_of(other, doing);
        bool intrudes = weft__account_intrusion(current_cap(), doing == SPINNING ? weft_now() : 0);
        if (spell && spell == spell_of(other, doing)) {
            atomic_store(&is_answered, true);
            return intrudes;
        }
    }
}

static weft_word ask_during(weft_word doing)
{
    REQUIRE_OK(weft_pin(0));
    weft_tid asker = spawn_on(1, ask, (void *)doing);
    keep_at(doing);
    return join(asker);
}

static bool intrudes_on(enum doing doing)
{
    keep_to_one_cpu();
    atomic_store(&is_answered, false);
    weft_config config = {.caps = 2, .policy = weft_policy_named("default"), .time_slice = ENDLESS_SLICE};
    return run_once(config, ask_during, (void *)(weft_word)doing);
}

HOST_TEST(a_capability_that_passes_safepoints_needs_its_cpu)
{
    ck_assert(intrudes_on(POLLING));
}

HOST_TEST(the_cpu_of_a_stuck_capability_is_not_believed)
{
    ck_assert(!intrudes_on(SPINNING));
}

HOST_TEST(a_capability_in_a_foreign_call_does_not_need_its_cpu)
{
    ck_assert(!intrudes_on(CALLING));
}
