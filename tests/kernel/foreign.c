/* The least that a foreign call must do, and the queue of those that wait for room. */
#include <semaphore.h>
#include <unistd.h>

#include "kernel/support.h"

static sem_t release;

static weft_word fail_with(weft_word number)
{
    REQUIRE(!weft_self());
    REQUIRE_EQ(weft_yield(), WEFT_ECONTEXT);
    errno = (int)number;
    return number + 1;
}

WEFT_TEST(a_foreign_call_gives_its_result_and_errno_and_is_no_weft_thread)
{
    weft_word result;
    weft_tid self = weft_self();
    REQUIRE_OK(weft_foreign_call(fail_with, EDOM, &result));
    REQUIRE_EQ(errno, EDOM);
    REQUIRE_EQ(result, EDOM + 1);
    REQUIRE_EQ(weft_self(), self);
}

static atomic_bool has_begun;

static weft_word block_os_thread(weft_word number)
{
    has_begun = true;
    REQUIRE_OK(sem_wait(&release));
    return fail_with(number);
}

static weft_word call_and_poll(weft_word unused)
{
    (void)unused;
    weft_word result;
    REQUIRE_OK(weft_foreign_call(block_os_thread, EDOM, &result));
    REQUIRE_EQ(errno, EDOM);
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    return result + caught();
}

WEFT_TEST(others_run_during_a_foreign_call_and_its_result_outranks_a_throw)
{
    REQUIRE_OK(sem_init(&release, 0, 0));
    REQUIRE_OK(weft_pin(0));
    weft_tid t = spawn_on(0, call_and_poll, NULL);
    await_flag(&has_begun);
    REQUIRE_EQ(why_blocked(t), WEFT_WHY_FOREIGN);
    REQUIRE_EQ(status_of(t), 10);
    REQUIRE_OK(weft_cancel(t, 1000));
    REQUIRE_OK(sem_post(&release));
    REQUIRE_EQ(join(t), EDOM + 1 + 1000);
}

static weft_word doze(weft_word microseconds)
{
    has_begun = true;
    return usleep(microseconds);
}

static weft_word call_doze(weft_word microseconds)
{
    return weft_foreign_call(doze, microseconds, NULL);
}

static weft_word call_identity(weft_word unused)
{
    return weft_foreign_call(identity, unused, NULL);
}

static weft_config with_room_for_one_call(void)
{
    weft_config config = in_order();
    config.foreign_limit = 1;
    return config;
}

enum { CALLERS = 200 };

/* Returns the number of switches. */
static weft_word call_in_a_crowd(weft_word unused)
{
    (void)unused;
    weft_tid threads[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        threads[i] = spawn(call_doze, (void *)300);
    for (int i = 0; i < CALLERS; i++)
        REQUIRE_OK(join(threads[i]));
    weft_stats stats;
    REQUIRE_OK(weft_get_stats(weft_current_runtime(), &stats));
    return stats.switches;
}

HOST_TEST(the_end_of_a_call_does_not_wake_everyone_who_waits_for_room)
{
    ck_assert_uint_lt(run_once(with_room_for_one_call(), call_in_a_crowd, NULL), 20 * CALLERS);
}

static atomic_bool stop;

static weft_word keep_calling(weft_word unused)
{
    (void)unused;
    while (!stop)
        REQUIRE_OK(call_doze(5000));
    return 0;
}

static weft_word call_beside_a_greedy_caller(weft_word unused)
{
    (void)unused;
    weft_tid greedy = spawn(keep_calling, NULL);
    await_flag(&has_begun);
    for (int i = 0; i < 3; i++)
        REQUIRE_OK(call_identity(0));
    stop = true;
    return join(greedy);
}

HOST_TEST(a_thread_that_keeps_calling_does_not_keep_the_room)
{
    run_once(with_room_for_one_call(), call_beside_a_greedy_caller, NULL);
}

static weft_word call_blocking(weft_word unused)
{
    return weft_foreign_call(block_os_thread, unused, NULL);
}

static weft_word cancel_the_first_in_line(weft_word unused)
{
    (void)unused;
    weft_tid holder = spawn(call_blocking, NULL), line[3];
    await_flag(&has_begun);
    for (int i = 0; i < 3; i++)
        line[i] = blocked(spawn(call_identity, NULL), WEFT_WHY_FOREIGN);
    REQUIRE_OK(weft_cancel(line[0], 1));
    REQUIRE_OK(sem_post(&release));
    join_killed(line[0]);
    return join(holder) | join(line[1]) | join(line[2]);
}

HOST_TEST(room_passes_down_the_line_past_short_calls_and_cancelled_ones)
{
    REQUIRE_OK(sem_init(&release, 0, 0));
    REQUIRE_OK(run_once(with_room_for_one_call(), cancel_the_first_in_line, NULL));
}
