/* A bias takes thousands of waits to earn, so the tests that race against one grant it themselves. */
#ifndef WEFT_TESTS_TRUST_BIAS_H
#define WEFT_TESTS_TRUST_BIAS_H

#include "core/lock.h"

static inline weft_gate *own_gate(void)
{
    return &current_cap()->current->gate;
}

static inline bool is_biased(weft_gate *gate)
{
    return peek(lock_word(gate)) & LOCK_BIASED;
}

/* To the caller's capability, unless that is solo. */
static inline void grant_bias(weft_gate *gate)
{
    weft_cap *cap = enter_current_cap();
    if (cap->shared && peek(lock_word(gate)) != bias_mark(cap)) {
        gate_lock(cap, gate);
        gate_release_to(gate, bias_mark(cap));
    }
    cap_leave(cap);
}

#endif
