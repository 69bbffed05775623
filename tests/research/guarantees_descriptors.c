/* How soon a thread runs once its descriptor is ready. The pipes are real, and the rest is simulated. */
#include <fcntl.h>
#include <unistd.h>
#include <weft/io.h>

#include "guarantees.h"

enum { ROUNDS = 20 };

static int ends[2];
static weft_ns longest_wait;

static weft_word keep_reading(weft_word unused)
{
    for (weft_ns written_at; weft_read(ends[0], &written_at, sizeof written_at, WEFT_NEVER) > 0;)
        longest_wait = MAX(longest_wait, weft_now() - written_at);
    return unused;
}

/* The root sleeps on each capability in turn, and so sometimes on the one that polls. Then it writes and computes. */
static double longest_wait_for_a_pipe(void)
{
    REQUIRE_OK(pipe2(ends, O_NONBLOCK | O_CLOEXEC));
    longest_wait = 0;
    weft_tid reader = spawn(keep_reading, NULL);
    for (unsigned round = 0; round < ROUNDS; round++) {
        REQUIRE_OK(weft_pin(round / 2 % trial.caps));
        REQUIRE_OK(weft_sleep(TICK / 4 + draw(TICK / 2)));
        REQUIRE_OK(weft_yield()); /* so that the reader may preempt it */
        REQUIRE_OK(weft_sim_work(100 * WEFT_US));
        weft_ns now = weft_now();
        REQUIRE_EQ(write(ends[1], &now, sizeof now), sizeof now);
        REQUIRE_OK(weft_sim_work(3 * TICK / 2));
    }
    REQUIRE_OK(close(ends[1]));
    join(reader);
    REQUIRE_OK(weft_close(ends[0]));
    return (double)longest_wait;
}

HOST_TEST(a_sleeper_polls_while_the_one_that_polled_before_is_busy)
{
    FOR_EACH (unsigned, caps, 2, 3, 8)
        AT_MOST(WAKE_UP, longest_wait_for_a_pipe, caps);
}

HOST_TEST(a_busy_capability_polls_at_each_tick)
{
    AT_MOST(TICK + 10 * WEFT_US, longest_wait_for_a_pipe, 1);
}
