#include "support.h"

static weft_spark_stats stats(void)
{
    weft_spark_stats s;
    REQUIRE_OK(weft_get_spark_stats(&s));
    REQUIRE_EQ(s.created, s.converted + s.collected + s.fizzled + s.remaining);
    return s;
}

static void idle(void)
{
    REQUIRE_OK(weft_sleep(50 * WEFT_US));
}

static int own_id(weft_word unused, weft_word *value)
{
    (void)unused;
    *value = weft_self();
    return 0;
}

WEFT_TEST(an_idle_capability_evaluates_a_spark)
{
    weft_thunk t = {.fn = own_id};
    REQUIRE_OK(weft_spark(&t));
    while (!weft_thunk_is_evaluated(&t))
        idle();
    REQUIRE(force(&t) != weft_self());
    REQUIRE_EQ(stats().converted, 1);
}

static void count_spark(weft_thunk *t, void *count)
{
    *(size_t *)count += t->fn == own_id;
}

WEFT_TEST_CAPS(a_busy_capability_leaves_sparks_alone_and_each_fate_is_counted, 1)
{
    static weft_thunk thunks[WEFT_MAX_SPARKS + 2];
    for (size_t i = 0; i < COUNT_OF(thunks); i++) {
        thunks[i].fn = own_id;
        REQUIRE_OK(weft_spark(&thunks[i]));
    }
    for (int i = 0; i < 10; i++)
        REQUIRE_OK(weft_yield());
    REQUIRE_OK(weft_spark(&thunks[1]));
    REQUIRE_OK(weft_unspark(&thunks[1]));
    REQUIRE(!weft_thunk_is_evaluated(&thunks[1]));
    size_t visited = 0;
    weft_visit_sparks(test_runtime, count_spark, &visited);
    REQUIRE_EQ(visited, WEFT_MAX_SPARKS - 1);
    for (size_t i = 0; i < COUNT_OF(thunks); i++)
        REQUIRE_EQ(force(&thunks[i]), weft_self());
    weft_spark_stats expected = {WEFT_MAX_SPARKS, .dud = 1, .overflowed = 2, .collected = 1,
                                 .fizzled = WEFT_MAX_SPARKS - 1},
                     got = stats();
    REQUIRE(memcmp(&got, &expected, sizeof got) == 0);
}

static atomic_uint running;
static atomic_bool all_running;

static int hog_until_all_run(weft_word count, weft_word *value)
{
    if (++running == count)
        all_running = true;
    hog_until(&all_running);
    *value = weft_current_cap();
    return 0;
}

WEFT_TEST_CAPS(sparks_spread_to_every_idle_capability, 4)
{
    weft_thunk thunks[4];
    weft_word caps_used = 0;
    for (size_t i = 0; i < COUNT_OF(thunks); i++) {
        thunks[i] = (weft_thunk){.fn = hog_until_all_run, .word = COUNT_OF(thunks)};
        REQUIRE_OK(weft_spark(&thunks[i]));
    }
    for (size_t i = 0; i < COUNT_OF(thunks); i++)
        caps_used |= 1U << force(&thunks[i]);
    REQUIRE_EQ(caps_used, 0xf);
}

WEFT_TEST(a_spark_that_blocks_holds_up_no_other_and_can_be_taken_back)
{
    weft_mvar source = {0};
    weft_thunk stuck = {.fn = take_value, .word = (weft_word)&source}, easy = {.fn = own_id};
    REQUIRE_OK(weft_spawn(long_sleeper, 0, NULL, NULL));
    REQUIRE_OK(weft_spark(&stuck));
    REQUIRE_OK(weft_spark(&easy));
    while (!weft_thunk_is_evaluated(&easy))
        idle();
    REQUIRE_EQ(weft_force(&stuck, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_throw_to(weft_self(), 1), WEFT_ETHROWN);
    REQUIRE_OK(weft_unspark(&stuck));
    REQUIRE_EQ(caught(), 1);
    put(&source, 42);
    REQUIRE_EQ(force(&stuck), 42);
}

/* Each thunk is freed as early as the contract allows, which a sanitizer checks. */
static int fibonacci(weft_word n, weft_word *value)
{
    *value = n;
    if (n < 2)
        return weft_poll();
    weft_thunk *left = malloc(sizeof *left);
    *left = (weft_thunk){.fn = fibonacci, .word = n - 1};
    weft_word a = 0, b = 0;
    int error = weft_spark(left);
    if (error || (error = fibonacci(n - 2, &b)) || (error = weft_force(left, &a, WEFT_NEVER)))
        REQUIRE_OK(weft_unspark(left));
    free(left);
    *value = a + b;
    return error;
}

static weft_word run_fibonacci(weft_word n)
{
    weft_word value;
    int error = fibonacci(n, &value);
    return error ? (weft_word)error : value;
}

WEFT_TEST(a_tree_of_sparks_gives_the_right_value)
{
    for (size_t i = 0; i < test_scaled(20); i++)
        REQUIRE_EQ(run_fibonacci(20), 6765);
    REQUIRE_EQ(stats().remaining, 0);
}

WEFT_TEST(a_timeout_unwinds_a_whole_tree_of_sparks)
{
    REQUIRE_EQ(weft_timeout(run_fibonacci, 80, NULL, weft_after(3 * WEFT_MS)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(stats().remaining, 0);
}

WEFT_TEST(a_shutdown_unwinds_a_whole_tree_of_sparks)
{
    REQUIRE_OK(weft_spawn(run_fibonacci, 80, NULL, NULL));
    while (stats().fizzled < 1000)
        idle();
}
