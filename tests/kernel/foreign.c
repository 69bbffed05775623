/* The least that a foreign call must do. */
#include <semaphore.h>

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
