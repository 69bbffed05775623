/* Memory goes back to Linux after a burst. Each test waits for that, and fails by its time-out. */
#include <sys/mman.h>
#include <unistd.h>

#include "core/runtime.h"
#include "kernel/stack_use.h"
#include "os/memory.h"

static weft_mvar gate;

enum { BURST = 400, BURST_DEPTH = 32 * KIB };

static weft_word use_stack_and_wait(weft_word size)
{
    weft_word deepest = use_stack(size);
    reader((weft_word)&gate);
    return deepest;
}

static bool is_resident(weft_word address)
{
    unsigned char resident;
    REQUIRE_OK(mincore((void *)(address & -(weft_word)getpagesize()), 1, &resident));
    return resident & 1;
}

static size_t count_resident(const weft_word *addresses, size_t count)
{
    size_t resident = 0;
    while (count--)
        resident += is_resident(addresses[count]);
    return resident;
}

WEFT_TEST_CAPS(resident_memory_follows_use_and_is_given_back_after_a_burst, 2)
{
    static weft_word deepest[BURST];
    weft_tid threads[BURST];
    for (int i = 0; i < BURST; i++)
        threads[i] = spawn(use_stack_and_wait, (void *)BURST_DEPTH);
    for (int i = 0; i < BURST; i++)
        blocked(threads[i], WEFT_WHY_MVAR_READ);
    put(&gate, 1);
    for (int i = 0; i < BURST; i++) {
        deepest[i] = join(threads[i]);
        REQUIRE(!is_resident(deepest[i] - 128 * KIB));
    }
    while (count_resident(deepest, BURST) > BURST / 4)
        REQUIRE_OK(weft_sleep(10 * WEFT_MS));
    take(&gate);
    for (int i = 0; i < BURST; i++) /* and the stacks can be used again */
        blocked(spawn(use_stack_and_wait, (void *)KIB), WEFT_WHY_MVAR_READ);
}

WEFT_TEST_CAPS(one_very_deep_stack_is_given_back_too, 1)
{
    weft_word deepest =
        join(spawn_with((weft_spawn_opts){.stack_size = 64 << 20}, use_stack, (void *)(60 << 20)));
    while (is_resident(deepest))
        REQUIRE_OK(weft_sleep(10 * WEFT_MS));
    /* It takes one sweep. At 4 MiB a sweep, the rest would take over 5 s. */
    for (unsigned naps = 0; is_resident(deepest + (56 << 20)); naps++)
        REQUIRE(naps < 400 * SLOWDOWN && weft_sleep(10 * WEFT_MS) == 0);
}

static weft_word dead_pages[BURST];

static weft_word keep_a_deep_frame(weft_word index)
{
    volatile char live[20 * KIB];
    for (size_t i = 0; i < sizeof live; i += 64)
        live[i] = (char)(index | 1);
    dead_pages[index] = use_stack(128 * KIB);
    reader((weft_word)&gate);
    for (size_t i = 0; i < sizeof live; i += 64)
        REQUIRE_EQ(live[i], (char)(index | 1));
    return 0;
}

static weft_word park_after_going_deep(weft_word count)
{
    weft_tid threads[BURST];
    for (size_t i = 0; i < count; i++)
        threads[i] = blocked(spawn(keep_a_deep_frame, (void *)i), WEFT_WHY_MVAR_READ);
    while (count_resident(dead_pages, count))
        REQUIRE_OK(weft_sleep(10 * WEFT_MS));
    put(&gate, 1);
    for (size_t i = 0; i < count; i++)
        join(threads[i]);
    return take(&gate);
}

HOST_TEST(a_parked_stack_loses_its_dead_pages_and_keeps_its_live_ones)
{
    run_once((weft_config){.caps = 2}, park_after_going_deep, (void *)40);
}

HOST_TEST(a_hosted_runtime_sweeps_its_own_stacks)
{
    run_once((weft_config){.hosted = true}, park_after_going_deep, (void *)40);
}

/* Whether this Linux frees a page table that a discard has left empty. */
static bool frees_page_tables(void)
{
    size_t size = 64 * HUGE_PAGE;
    char *start = weft__map_stacks(size);
    for (size_t at = 0; at < size; at += HUGE_PAGE)
        start[at] = 1;
    long before = process_status("VmPTE:");
    weft__discard_pages(start, start + size);
    return process_status("VmPTE:") < before;
}

static void come_and_go(size_t count)
{
    weft_group group = {0};
    for (size_t i = 0; i < count; i++)
        REQUIRE_OK(weft_group_spawn(&group, reader, (weft_word)&gate, NULL));
    REQUIRE_OK(weft_yield());
    put(&gate, 1);
    REQUIRE_OK(weft_group_join(&group, NULL, WEFT_NEVER));
    take(&gate);
}

WEFT_TEST_CAPS(page_tables_go_back_and_the_stacks_are_guarded_again, 1)
{
    if (is_instrumented() || !weft__has_guard_regions() || !frees_page_tables())
        return;
    long before = process_status("VmPTE:");
    come_and_go(5000);
    long peak = process_status("VmPTE:");
    while (process_status("VmPTE:") - before > (peak - before) / 4)
        REQUIRE_OK(weft_sleep(10 * WEFT_MS));
    int ends[2];
    REQUIRE_OK(pipe(ends));
    for (int i = 0; i < 500; i++) {
        weft_tid t = blocked(spawn(reader, &gate), WEFT_WHY_MVAR_READ);
        const char *bottom = table_find(&test_runtime->memory.threads, t)->stack->fiber.bottom;
        REQUIRE(write(ends[1], bottom - 1, 1) < 0 && errno == EFAULT);
    }
}

enum { CROWD = 60000 };

static weft_step_next finish_at_once(weft_step *step)
{
    return weft_step_done(step, step->state);
}

static void spawn_and_join_crowd(weft_tid *ids)
{
    for (size_t i = 0; i < CROWD; i++)
        REQUIRE_OK(weft_spawn_stackless(finish_at_once, i, NULL, &ids[i]));
    for (size_t i = 0; i < CROWD; i++)
        REQUIRE_EQ(join(ids[i]), i);
}

/* Do now what Linux does in the background every few seconds, wherever it is allowed to. */
static void gather_huge_pages(const weft_word *addresses, size_t count)
{
    enum { ADVICE_TO_COLLAPSE = 25 }; /* MADV_COLLAPSE, of Linux 6.1 */
    while (count--)
        madvise((void *)(addresses[count] & -(weft_word)HUGE_PAGE), HUGE_PAGE, ADVICE_TO_COLLAPSE);
}

WEFT_TEST_CAPS(records_go_back_and_their_old_ids_stay_stale, 2)
{
    static weft_tid old[CROWD], fresh[CROWD];
    static weft_word places[CROWD / 100];
    const struct thread_table *table = &test_runtime->memory.threads;
    spawn_and_join_crowd(old);
    uint32_t records = table_size(table);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        places[i] = (weft_word)table_record(table, i * 100);
    while (count_resident(places, COUNT_OF(places)) > COUNT_OF(places) / 2)
        REQUIRE_OK(weft_sleep(10 * WEFT_MS));
    gather_huge_pages(places, COUNT_OF(places));
    REQUIRE(count_resident(places, COUNT_OF(places)) <= COUNT_OF(places) / 2);
    for (size_t i = 0; i < CROWD; i++)
        REQUIRE_OK(weft_spawn_stackless(finish_at_once, i, NULL, &fresh[i]));
    for (size_t i = 0; i < CROWD; i++)
        REQUIRE_EQ(weft_cancel(old[i], 0), WEFT_ESTALE);
    for (size_t i = 0; i < CROWD; i++)
        REQUIRE_EQ(join(fresh[i]), i);
    REQUIRE(table_size(table) < records + CROWD / 4); /* the same records served again */
}
