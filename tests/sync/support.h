/* What the primitives' tests share, beyond the kernel's short forms. */
#ifndef WEFT_TESTS_SYNC_SUPPORT_H
#define WEFT_TESTS_SYNC_SUPPORT_H

#include "kernel/support.h"

static inline weft_tid spawn_steps(weft_step_fn fn, const void *state)
{
    weft_tid t;
    REQUIRE_OK(weft_spawn_stackless(fn, (weft_word)state, NULL, &t));
    return t;
}

/* Run fn(0) to fn(count - 1), pinned to the capabilities in turn so that they race, and sum their results. */
static inline weft_word sum_of_threads(size_t count, weft_fn fn)
{
    weft_tid threads[64];
    REQUIRE(count <= COUNT_OF(threads));
    for (size_t i = 0; i < count; i++)
        threads[i] = spawn_on(i, fn, (void *)i);
    weft_word sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += join(threads[i]);
    return sum;
}

/* A third are past, a third are close enough to race a waker, and a third never come. */
static inline weft_deadline random_deadline(uint64_t *seed)
{
    uint64_t bits = next_random(seed);
    return bits % 3 == 0 ? WEFT_NOW : bits % 3 == 1 ? weft_after((weft_ns)(bits >> 50)) : WEFT_NEVER;
}

static inline weft_chan *new_chan(size_t capacity)
{
    weft_chan *c;
    REQUIRE_OK(weft_chan_create(capacity, &c));
    return c;
}

static inline void lock(weft_mutex *m)
{
    REQUIRE_OK(weft_mutex_lock(m, WEFT_NEVER));
}

static inline void unlock(weft_mutex *m)
{
    REQUIRE_OK(weft_mutex_unlock(m));
}

static inline weft_word force(weft_thunk *t)
{
    weft_word value = 0;
    REQUIRE_OK(weft_force(t, &value, WEFT_NEVER));
    return value;
}

/* A collector that moves every word by the same distance. */

enum { MOVE = 1000 };
static weft_tid waiter_seen;

static inline void move_word(void *context, weft_word *slot, weft_slot_kind kind)
{
    (void)context, (void)kind;
    *slot += MOVE;
}

static inline void note_waiter(void *context, weft_tid t)
{
    (void)context;
    waiter_seen = t;
}

__attribute__((unused)) static const weft_visitor mover = {.slot = move_word, .waiter = note_waiter};

/* Thread functions, which return the value that they got, or else the call's code. */

static inline weft_word clause_waiter(weft_word clause)
{
    weft_word value = 0;
    weft_clause mine = *(weft_clause *)clause;
    mine.out = &value;
    int status = weft_wait(mine, WEFT_NEVER);
    return status ? (weft_word)status : value;
}

static inline weft_word forcer(weft_word thunk)
{
    weft_word value = 0;
    int status = weft_force((weft_thunk *)thunk, &value, WEFT_NEVER);
    return status ? (weft_word)status : value;
}

/* A thunk whose value is what it takes from an MVar. */
static inline int take_value(weft_word mvar, weft_word *value)
{
    return weft_mvar_take((weft_mvar *)mvar, value, WEFT_NEVER);
}

/* Transactions. */

static inline int await_nonzero(weft_tx *tx, weft_word tvar)
{
    weft_word value;
    int error = weft_tvar_read(tx, (weft_tvar *)tvar, &value);
    return error ? error : value ? 0 : WEFT_ERETRY;
}

static inline int add(weft_tx *tx, weft_tvar *v, weft_word more)
{
    weft_word value;
    int error = weft_tvar_read(tx, v, &value);
    return error ? error : weft_tvar_write(tx, v, value + more);
}

static inline int increment(weft_tx *tx, weft_word tvar)
{
    return add(tx, (weft_tvar *)tvar, 1);
}

static inline void atomically(weft_tx_fn body, const void *arg)
{
    REQUIRE_OK(weft_atomically(body, (weft_word)arg, WEFT_NEVER));
}

#endif
