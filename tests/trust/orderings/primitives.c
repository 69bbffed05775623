/* Scenarios for the hand-overs that primitives make. See stage.h. */
#include "stage.h"

static weft_mvar box;

static void put(void)
{
    OK(weft_mvar_put(&box, 1, WEFT_NOW));
}

static void take(void)
{
    OK(weft_mvar_take(&box, NULL, WEFT_NOW));
}

SCENARIO(lock_a_gate)
{
    hand_over(put, take);
}

static void earn_bias(void)
{
    while (!__atomic_load_n(&box.gate.lock, __ATOMIC_RELAXED))
        EXPECT(weft_mvar_take(&box, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
}

SCENARIO(revoke_a_bias)
{
    on(0, earn_bias);
    hand_over(put, take);
}

static void lock_and_unlock(void)
{
    static weft_mutex mutex;
    OK(weft_mutex_lock(&mutex, WEFT_NEVER));
    OK(weft_mutex_unlock(&mutex));
}

SCENARIO(lock_a_mutex)
{
    hand_over(lock_and_unlock, lock_and_unlock);
}

/* Transactions. */

static weft_tvar variable, from_an_earlier_runtime = {.version = 100};

static int write_variable(weft_tx *tx, weft_word v)
{
    return weft_tvar_write(tx, (weft_tvar *)v, 1);
}

static int read_variable(weft_tx *tx, weft_word v)
{
    return weft_tvar_read(tx, (weft_tvar *)v, NULL);
}

static void commit(void)
{
    OK(weft_atomically(write_variable, (weft_word)&variable, WEFT_NEVER));
}

static void read_another_variable(void)
{
    OK(weft_atomically(read_variable, (weft_word) & (weft_tvar){0}, WEFT_NEVER));
}

static void advance_clock(void)
{
    OK(weft_atomically(read_variable, (weft_word)&from_an_earlier_runtime, WEFT_NEVER));
}

SCENARIO(begin_after_a_commit)
{
    on(0, read_another_variable);
    hand_over(commit, read_another_variable);
}

SCENARIO(begin_after_the_clock_has_jumped)
{
    on(0, read_another_variable);
    hand_over(advance_clock, read_another_variable);
}

static atomic_bool has_committed;

static int read_after_commit(weft_tx *tx, weft_word v)
{
    for (give_cue(); !peek(&has_committed);)
        nap();
    EXPECT(read_variable(tx, v), WEFT_ECONFLICT);
    read_payload();
    poke(&has_committed, false);
    cue_and_stay();
}

static void begin_reading(void)
{
    OK(weft_atomically(read_after_commit, (weft_word)&variable, WEFT_NEVER));
}

SCENARIO(read_what_was_committed_meanwhile)
{
    start_on(1, begin_reading);
    await_cue();
    begin();
    on(0, write_payload);
    on(0, commit);
    for (poke(&has_committed, true); peek(&has_committed);)
        nap();
}

/* The first transaction makes the runtime's attachment for them. */
SCENARIO(find_an_attachment)
{
    hand_over(read_another_variable, read_another_variable);
}

/* A sleep whose time is up before it has begun sets no timer. */
static void nod_off(void)
{
    while (!passes("catch_up"))
        OK(weft_sleep(WEFT_MS));
}

SCENARIO(walk_the_attachments_for_a_timer)
{
    hand_over(read_another_variable, nod_off);
}

/* Thunks and sparks. */

static int evaluate(weft_word arg, weft_word *value)
{
    *value = arg;
    return 0;
}

static int evaluate_for_good(weft_word arg, weft_word *value)
{
    (void)arg, (void)value;
    cue_and_stay();
}

static weft_thunk thunk = {.fn = evaluate}, endless = {.fn = evaluate_for_good};

static void force(void)
{
    OK(weft_force(&thunk, &(weft_word){0}, WEFT_NEVER));
}

SCENARIO(force_an_evaluated_thunk)
{
    hand_over(force, force);
}

static void spark(void)
{
    OK(weft_spark(&thunk));
}

static void spark_endless(void)
{
    OK(weft_spark(&endless));
}

static void count_sparks(void)
{
    OK(weft_get_spark_stats(&(weft_spark_stats){0}));
}

SCENARIO(lock_a_pool_of_sparks)
{
    on(0, spark_endless);
    hand_over(spark, count_sparks);
}

static void fail_to_claim(void)
{
    EXPECT(weft_thunk_claim(&endless), WEFT_EBUSY);
}

/* A spark's thread claims it without the lock of its gate. */
SCENARIO(find_a_spark_under_way)
{
    on(0, spark_endless);
    begin();
    on(0, write_payload);
    start_on(0, block_for_good);
    await_cue();
    on(1, fail_to_claim);
    on(1, read_payload);
}
