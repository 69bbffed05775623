/* The kernel's hot paths, cut down to the calls that each makes on sched/state/. */
#include "path.h"
#include "state/state.h"

static void encode(void *record, struct sample sample)
{
    state_init(record, sample.next, sample.masking);
    state_set_pinned(record, sample.pinned);
    state_set_throws(record, THROWS_QUEUED, sample.throws & THROWS_QUEUED);
    state_set_throws(record, THROWS_RAISED, sample.throws & THROWS_RAISED);
    if (sample.reasons)
        state_block(record, sample.reasons);
}

#define KERNEL_PATH(name) DEFINE_PATH(name, "kernel", name, struct state, encode)

/* The two words of a stop event. */
KERNEL_PATH(after_run)
{
    return (uint64_t)state_stop_code(t) + state_reasons(t);
}

/* It writes, so it works on a copy, which the barriers keep in memory as a thread's state is. */
KERNEL_PATH(wake)
{
    struct state woken = *t;
    __asm__ volatile("" : "+m"(woken));
    state_unblock(&woken);
    bool is_pinned = state_is_pinned(&woken);
    __asm__ volatile("" : : "m"(woken));
    return is_pinned ? ARM(1) : ARM(2);
}

KERNEL_PATH(throw)
{
    return state_is_interruptible(t) ? ARM(1) : ARM(2);
}

KERNEL_PATH(safepoint)
{
    return state_must_raise(t) ? ARM(1) : ARM(2);
}

/* A census gets its filter at run time, so this one is not const. */
weft_reasons scan_filter = WEFT_WHY_MVAR | WEFT_WHY_MUTEX | WEFT_WHY_JOIN | WEFT_WHY_READ;

KERNEL_PATH(scan)
{
    struct state seen = state_snapshot(t);
    return state_waits_for(&seen, scan_filter) ? ARM(1) : ARM(2);
}
