/* Wakers, deadlines and throwers race for the same waits. Exactly one wins each, and nothing is lost. */
#include "kernel/support.h"

enum { BOXES = 3, PRODUCERS = 3, CONSUMERS = 4, MOST_VALUES = 1500 };

static weft_mvar boxes[BOXES];
static atomic_uchar received[PRODUCERS * MOST_VALUES];
static atomic_size_t received_count, throws_caught;
static size_t values_each;

static weft_deadline random_deadline(uint64_t *seed)
{
    return next_random(seed) % 3 ? weft_after(next_random(seed) % (20 * WEFT_US)) : WEFT_NEVER;
}

/* One clause by itself, or a select of several. Returns whether one happened. */
static bool try_some(weft_clause *clauses, uint64_t *seed)
{
    size_t n = 1 + next_random(seed) % BOXES;
    weft_deadline deadline = random_deadline(seed);
    int outcome = n == 1 ? weft_wait(clauses[0], deadline) : weft_select(clauses, n, deadline);
    if (outcome == WEFT_ETHROWN)
        throws_caught += caught();
    else
        REQUIRE(outcome >= 0 || outcome == WEFT_ETIMEDOUT || outcome == WEFT_ESHUTDOWN);
    return outcome >= 0;
}

static weft_word produce(weft_word number)
{
    uint64_t seed = number;
    for (weft_word value = number * values_each; value < (number + 1) * values_each;) {
        weft_clause clauses[BOXES];
        size_t first = next_random(&seed) % BOXES;
        for (size_t i = 0; i < BOXES; i++)
            clauses[i] = weft_on_put(&boxes[(first + i) % BOXES], value);
        value += try_some(clauses, &seed);
    }
    return 0;
}

static weft_word consume(weft_word seed)
{
    while (received_count < PRODUCERS * values_each) {
        weft_word value = 0;
        weft_clause clauses[BOXES];
        size_t first = next_random(&seed) % BOXES;
        for (size_t i = 0; i < BOXES; i++)
            clauses[i] = weft_on_take(&boxes[(first + BOXES - i) % BOXES], &value);
        if (try_some(clauses, &seed)) {
            REQUIRE_EQ(received[value]++, 0);
            received_count++;
        }
    }
    return 0;
}

WEFT_TEST(every_value_is_received_exactly_once_amid_deadlines_and_throws)
{
    weft_tid threads[PRODUCERS + CONSUMERS];
    values_each = test_scaled(MOST_VALUES);
    for (weft_word i = 0; i < COUNT_OF(threads); i++) {
        weft_mask(i % 3 ? WEFT_UNMASKED : WEFT_MASKED);
        weft_fn fn = i < PRODUCERS ? produce : consume;
        threads[i] = i % 2 ? spawn(fn, (void *)i) : spawn_on(i / 2, fn, (void *)i);
    }
    for (uint64_t seed = 0; received_count < PRODUCERS * values_each;) {
        weft_tid target = threads[next_random(&seed) % COUNT_OF(threads)];
        REQUIRE_OK(next_random(&seed) % 2 ? weft_cancel(target, 1) : weft_throw_to(target, 1));
        REQUIRE_OK(weft_yield());
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        REQUIRE_OK(weft_cancel(threads[i], 1));
        join(threads[i]);
    }
    for (size_t i = 0; i < BOXES; i++)
        REQUIRE(is_empty(&boxes[i]));
    REQUIRE(throws_caught > 0);
}

enum { THROWERS = 3 };

static weft_tid target;

/* An exception is a thrower's number and a serial number. */
static weft_word throw_in_sequence(weft_word number)
{
    uint64_t seed = number;
    for (weft_word serial = 0; serial < values_each;) {
        weft_word exception = serial * THROWERS + number;
        int status = next_random(&seed) % 3
                         ? weft_wait(weft_on_throw(target, exception), random_deadline(&seed))
                         : weft_cancel(target, exception);
        REQUIRE(status == 0 || status == WEFT_ETIMEDOUT);
        serial += status == 0;
    }
    return 0;
}

static weft_word catch_in_sequence(weft_word seed)
{
    weft_word expected[THROWERS] = {0};
    for (size_t count = 0; count < THROWERS * values_each;) {
        weft_masking masking = next_random(&seed) % 3;
        weft_mask(masking);
        weft_deadline deadline =
            masking == WEFT_UNINTERRUPTIBLE ? weft_after(WEFT_US) : random_deadline(&seed);
        int status = next_random(&seed) % 2 ? weft_yield() : weft_mvar_take(&boxes[0], NULL, deadline);
        if (status == WEFT_ETHROWN) {
            weft_word exception = caught();
            REQUIRE_EQ(exception / THROWERS, expected[exception % THROWERS]++);
            count++;
        }
    }
    return 0;
}

WEFT_TEST(every_throw_that_stands_is_raised_exactly_once_and_in_order)
{
    weft_tid throwers[THROWERS];
    values_each = test_scaled(500);
    target = spawn(catch_in_sequence, NULL);
    for (weft_word i = 0; i < THROWERS; i++)
        throwers[i] = spawn_on(i, throw_in_sequence, (void *)i);
    for (weft_word i = 0; i < THROWERS; i++)
        join(throwers[i]);
    join(target);
}

static weft_word spin_for(weft_word duration)
{
    for (weft_deadline end = weft_after((weft_ns)duration); weft_now() < end.at;)
        continue;
    return duration;
}

WEFT_TEST(a_join_that_races_its_deadline_gets_the_result_once)
{
    uint64_t seed = 0;
    for (size_t i = 0; i < test_scaled(500); i++) {
        weft_word duration = next_random(&seed) % (20 * WEFT_US), result;
        weft_tid t = spawn_on(i, spin_for, (void *)duration);
        int status;
        while ((status = weft_join(t, &result, random_deadline(&seed))) == WEFT_ETIMEDOUT)
            continue;
        REQUIRE(status == 0 && result == duration);
        REQUIRE_EQ(weft_detach(t), WEFT_ESTALE);
    }
}

enum { WIDTH = WEFT_MAX_CLAUSES };

static weft_word select_widely(weft_word backwards)
{
    static weft_mvar many[WIDTH];
    static weft_clause clauses[2][WIDTH];
    for (size_t i = 0; i < WIDTH; i++)
        clauses[backwards][i] = weft_on_take(&many[backwards ? WIDTH - 1 - i : i], NULL);
    for (size_t round = 0; round < test_scaled(100); round++)
        REQUIRE_EQ(weft_select(clauses[backwards], WIDTH, weft_after(300 * WEFT_US)), WEFT_ETIMEDOUT);
    return 0;
}

WEFT_TEST_CAPS(two_wide_selects_in_opposite_orders_both_get_on, 2)
{
    weft_tid forwards = spawn_on(0, select_widely, (void *)false),
             backwards = spawn_on(1, select_widely, (void *)true);
    join(forwards);
    join(backwards);
}
