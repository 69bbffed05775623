/* A scene that uses each primitive is played again and again, with one allocation after another refused. */
#include "support.h"

static atomic_long allowance, bytes_held;

static void *allocate(void *context, size_t size, size_t alignment)
{
    (void)context;
    void *memory = NULL;
    if (allowance-- == 0 ||
        posix_memalign(&memory, alignment < sizeof memory ? sizeof memory : alignment, size))
        return NULL;
    bytes_held += (long)size;
    return memory;
}

static void release(void *context, void *memory, size_t size)
{
    (void)context;
    bytes_held -= (long)size;
    free(memory);
}

/* Only one allocation is refused, so a call that reports it must work the second time. */
#define OR_AGAIN(call) ((status = (call)) == WEFT_ENOMEM ? (call) : status)

static weft_tvar vars[100];

static int increment_all(weft_tx *tx, weft_word ending)
{
    for (size_t i = 0; i < COUNT_OF(vars); i++)
        increment(tx, (weft_word)&vars[i]);
    return (int)ending;
}

static int increment_all_once(weft_tx *tx, weft_word ending)
{
    return weft_or_else(tx, increment_all, WEFT_ERETRY, increment_all, ending);
}

static void play_stm(void)
{
    int status;
    memset(vars, 0, sizeof vars);
    REQUIRE_OK(OR_AGAIN(weft_atomically(increment_all_once, 0, WEFT_NEVER)));
    weft_watch *watch;
    REQUIRE_EQ(OR_AGAIN(weft_atomically_or_watch(increment_all_once, WEFT_ERETRY, &watch)), WEFT_ERETRY);
    REQUIRE_OK(weft_watch_destroy(watch));
    for (size_t i = 0; i < COUNT_OF(vars); i++)
        REQUIRE(vars[i].value == 1 && !vars[i].watchers);
}

static void play_thunks(void)
{
    int status;
    weft_mvar source = {0};
    weft_thunk t = {.fn = take_value, .word = (weft_word)&source};
    REQUIRE_OK(OR_AGAIN(weft_spark(&t)));
    REQUIRE_OK(weft_sleep(WEFT_US));
    if (weft_thunk_claim(&t) == WEFT_EBUSY)
        REQUIRE_EQ(OR_AGAIN(weft_force(&t, NULL, weft_after(WEFT_US))), WEFT_ETIMEDOUT);
    else
        REQUIRE_OK(weft_thunk_abandon(&t));
    put(&source, 42);
    REQUIRE_OK(weft_unspark(&t));
    REQUIRE_EQ(force(&t), 42);
}

static weft_word spin(weft_word unused)
{
    while (weft_yield() == 0)
        continue;
    return unused;
}

static void play_groups_and_timeouts(void)
{
    int status;
    weft_group group = {0};
    for (int i = 0; i < 3; i++)
        REQUIRE_OK(OR_AGAIN(weft_group_spawn(&group, spin, 0, NULL)));
    REQUIRE_EQ(OR_AGAIN(weft_timeout(spin, 0, NULL, weft_after(50 * WEFT_US))), WEFT_ETIMEDOUT);
    REQUIRE_OK(OR_AGAIN(weft_group_cancel(&group, 7)));
    REQUIRE_OK(OR_AGAIN(weft_group_spawn(&group, spin, 0, NULL)));
    REQUIRE_OK(weft_group_join(&group, NULL, WEFT_NEVER));
}

static weft_word play(weft_word allowed)
{
    allowance = (long)allowed;
    play_stm();
    play_thunks();
    play_groups_and_timeouts();
    return atomic_exchange(&allowance, -1) < 0;
}

HOST_TEST(each_refused_allocation_is_reported_and_nothing_is_lost_or_leaked)
{
    size_t allowed = 0;
    allowance = -1;
    while (
        run_once((weft_config){.caps = 1, .allocator = {allocate, release, NULL}}, play, (void *)allowed)) {
        REQUIRE_EQ(bytes_held, 0);
        allowed++;
    }
    REQUIRE(allowed > 20);
}
