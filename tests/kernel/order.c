/* The order in which the default policy runs threads on one capability. */
#include "kernel/support.h"

static weft_mvar box;
static char history[32];

static void note(weft_word letter)
{
    history[strlen(history)] = (char)letter;
}

static weft_word wait_and_note(weft_word letter)
{
    (letter < 'a' ? reader : taker)((weft_word)&box);
    note(letter);
    return 0;
}

/* Capitals read, and small letters take. */
static weft_word queue_up_and_serve(weft_word letters)
{
    for (const char *letter = (const char *)letters; *letter; letter++) {
        spawn(wait_and_note, (void *)(weft_word)*letter);
        REQUIRE_OK(weft_yield());
    }
    put(&box, 1);
    put(&box, 2);
    note('.');
    return weft_yield();
}

HOST_TEST(the_waker_goes_on_and_then_readers_run_newest_first_and_takers_oldest_first)
{
    REQUIRE_OK(run_once(in_order(), queue_up_and_serve, "aBcD"));
    ck_assert_str_eq(history, ".DBac");
}

static weft_word note_thrice(weft_word letter)
{
    for (int i = 0; i < 3; i++) {
        note(letter);
        REQUIRE_OK(weft_yield());
    }
    return 0;
}

static weft_word take_turns(weft_word unused)
{
    (void)unused;
    spawn(note_thrice, (void *)'b');
    spawn(note_thrice, (void *)'c');
    return note_thrice('a');
}

HOST_TEST(threads_that_yield_take_turns)
{
    run_once(in_order(), take_turns, NULL);
    ck_assert_str_eq(history, "abcabcabc");
}

static weft_word poll_beside_another(weft_word unused)
{
    (void)unused;
    static atomic_bool ran;
    spawn(flag_setter, &ran);
    for (weft_deadline end = weft_after(5 * WEFT_MS); weft_now() < end.at;)
        REQUIRE_OK(weft_poll());
    return ran;
}

HOST_TEST(a_poll_does_not_yield_within_the_time_slice)
{
    REQUIRE(!run_once(in_order(), poll_beside_another, NULL));
}

static size_t live, most_live;

static weft_word fork_and_join(weft_word depth)
{
    most_live = ++live > most_live ? live : most_live;
    if (depth) {
        weft_tid left = spawn(fork_and_join, (void *)(depth - 1)),
                 right = spawn(fork_and_join, (void *)(depth - 1));
        join(left);
        join(right);
    }
    return live--;
}

HOST_TEST(fork_and_join_keeps_few_threads_under_way)
{
    enum { DEPTH = 12 };
    weft_config config = in_order();
    weft_policy timeless = *config.policy;
    timeless.tick = NULL; /* it starts old threads as time passes, and so as the machine is slow */
    config.policy = &timeless;
    run_once(config, fork_and_join, (void *)DEPTH);
    ck_assert_uint_le(most_live, 2 * DEPTH);
}
