#include "support.h"

static void send_word(weft_chan *c, weft_word value)
{
    REQUIRE_OK(weft_chan_send(c, value, WEFT_NEVER));
}

static weft_word receive(weft_chan *c)
{
    weft_word value;
    REQUIRE_OK(weft_chan_recv(c, &value, WEFT_NEVER));
    return value;
}

static weft_tid blocked_on(weft_clause clause)
{
    return blocked(spawn(clause_waiter, &clause), WEFT_WHY_CHAN);
}

WEFT_TEST(a_channel_holds_its_capacity_and_keeps_order_as_it_wraps)
{
    weft_chan *c = new_chan(3);
    for (weft_word sent = 0, got = 0; got < 20;) {
        while (weft_chan_send(c, sent, WEFT_NOW) == 0)
            sent++;
        REQUIRE_EQ(sent - got, 3);
        REQUIRE_EQ(receive(c), got++);
        REQUIRE_EQ(receive(c), got++);
    }
    REQUIRE_OK(weft_chan_destroy(c));
}

WEFT_TEST(blocked_senders_follow_the_buffer_in_order_of_arrival)
{
    for (size_t capacity = 0; capacity < 3; capacity++) {
        weft_chan *c = new_chan(capacity);
        weft_tid senders[4];
        for (size_t i = 0; i < capacity; i++)
            send_word(c, i);
        for (size_t i = 0; i < COUNT_OF(senders); i++)
            senders[i] = blocked_on(weft_on_send(c, capacity + i));
        for (size_t i = 0; i < capacity + COUNT_OF(senders); i++)
            REQUIRE_EQ(receive(c), i);
        for (size_t i = 0; i < COUNT_OF(senders); i++)
            REQUIRE_OK(join(senders[i]));
        REQUIRE_OK(weft_chan_destroy(c));
    }
}

WEFT_TEST(blocked_receivers_are_served_in_order_and_nobody_cuts_in)
{
    weft_chan *c = new_chan(2);
    weft_tid receivers[4];
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        receivers[i] = blocked_on(weft_on_recv(c, NULL));
    for (size_t i = 0; i < COUNT_OF(receivers); i++) {
        send_word(c, i);
        REQUIRE_EQ(weft_chan_recv(c, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
    }
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        REQUIRE_EQ(join(receivers[i]), i);
    REQUIRE_OK(weft_chan_destroy(c));
}

WEFT_TEST(a_closed_channel_refuses_senders_and_is_drained_first)
{
    weft_chan *c = new_chan(2);
    send_word(c, 1);
    send_word(c, 2);
    weft_tid sender = blocked_on(weft_on_send(c, 3));
    REQUIRE_OK(weft_chan_close(c));
    REQUIRE_EQ(join(sender), WEFT_ECLOSED);
    REQUIRE_EQ(weft_chan_close(c), WEFT_ECLOSED);
    REQUIRE_EQ(receive(c), 1);
    REQUIRE_EQ(weft_chan_send(c, 4, WEFT_NEVER), WEFT_ECLOSED);
    REQUIRE_EQ(receive(c), 2);
    weft_word untouched = 9;
    weft_clause clause = weft_on_recv(c, &untouched);
    REQUIRE_EQ(weft_select(&clause, 1, WEFT_NEVER), 0);
    REQUIRE_EQ(clause.status, WEFT_ECLOSED);
    REQUIRE_EQ(untouched, 9);
    REQUIRE_OK(weft_chan_destroy(c));
}

WEFT_TEST(a_channel_with_waiters_can_be_destroyed_once_it_is_closed)
{
    weft_chan *c = new_chan(0);
    weft_tid first = blocked_on(weft_on_recv(c, NULL)), second = blocked_on(weft_on_recv(c, NULL));
    REQUIRE_EQ(weft_chan_destroy(c), WEFT_EBUSY);
    REQUIRE_OK(weft_chan_close(c));
    REQUIRE_OK(weft_chan_destroy(c));
    REQUIRE_EQ(join(first), WEFT_ECLOSED);
    REQUIRE_EQ(join(second), WEFT_ECLOSED);
}

WEFT_TEST(closing_works_with_an_exception_raised_and_sending_does_not)
{
    weft_chan *c = new_chan(1);
    REQUIRE_EQ(weft_throw_to(weft_self(), 5), WEFT_ETHROWN);
    REQUIRE_EQ(weft_chan_send(c, 1, WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_OK(weft_chan_close(c));
    REQUIRE_EQ(caught(), 5);
    REQUIRE_EQ(weft_chan_recv(c, NULL, WEFT_NEVER), WEFT_ECLOSED);
    REQUIRE_OK(weft_chan_destroy(c));
}

HOST_TEST(a_capacity_past_the_limit_is_refused)
{
    weft_chan *c;
    REQUIRE_EQ(weft_chan_create(WEFT_MAX_CHAN_CAPACITY + 1, &c), WEFT_ELIMIT);
    REQUIRE_EQ(weft_chan_create(SIZE_MAX, &c), WEFT_ELIMIT);
    REQUIRE_OK(weft_chan_destroy(NULL));
}

WEFT_TEST(a_select_does_not_meet_itself)
{
    weft_chan *c = new_chan(0);
    weft_clause both[] = {weft_on_send(c, 1), weft_on_recv(c, NULL)};
    REQUIRE_EQ(weft_select(both, 2, weft_after(100 * WEFT_US)), WEFT_ETIMEDOUT);
    REQUIRE_OK(weft_chan_destroy(c));
}

static weft_chan *chans[2];

/* Offer to send and to receive, on both channels at once. Returns what it sent less what it received. */
static weft_word trade(weft_word index)
{
    weft_word balance = 0, got = 0;
    for (size_t i = 1; i <= test_scaled(2000); i++) {
        weft_word mine = 2 * i + index;
        weft_clause clauses[] = {weft_on_send(chans[index], mine), weft_on_recv(chans[!index], &got),
                                 weft_on_send(chans[!index], mine), weft_on_recv(chans[index], &got)};
        int chosen = weft_select(clauses, COUNT_OF(clauses), WEFT_NEVER);
        REQUIRE(chosen >= 0);
        REQUIRE(chosen % 2 == 0 || got == 2 * i + !index);
        balance += chosen % 2 ? -got : mine;
    }
    return balance;
}

WEFT_TEST(two_selects_meet_exactly_once_a_round)
{
    chans[0] = new_chan(0);
    chans[1] = new_chan(0);
    REQUIRE_EQ(sum_of_threads(2, trade), 0);
    REQUIRE_OK(weft_chan_destroy(chans[0]));
    REQUIRE_OK(weft_chan_destroy(chans[1]));
}

enum { SENDERS = 3, RECEIVERS = 3, MOST_EACH = 1000 };
static atomic_uchar times_received[SENDERS][MOST_EACH];
static atomic_size_t senders_left;

static void expect_no_effect(int error)
{
    REQUIRE(error == WEFT_ETIMEDOUT || (error == WEFT_ETHROWN && weft_catch(NULL)));
}

static weft_word storm_sender(weft_word index)
{
    uint64_t seed = index;
    for (size_t i = 0; i < test_scaled(MOST_EACH);) {
        weft_word value = index * MOST_EACH + i;
        weft_clause clauses[] = {weft_on_send(chans[0], value), weft_on_send(chans[1], value)};
        int result = i % 3 == 2 ? weft_select(clauses, 2, random_deadline(&seed))
                                : weft_chan_send(chans[i % 3], value, random_deadline(&seed));
        if (result >= 0)
            i++;
        else
            expect_no_effect(result);
    }
    if (--senders_left == 0)
        REQUIRE(weft_chan_close(chans[0]) == 0 && weft_chan_close(chans[1]) == 0);
    return 0;
}

static weft_word storm_receiver(weft_word index)
{
    uint64_t seed = index;
    weft_word value = 0;
    weft_clause open[] = {weft_on_recv(chans[0], &value), weft_on_recv(chans[1], &value)};
    for (size_t count = 2; count;) {
        int chosen = weft_select(open, count, random_deadline(&seed));
        if (chosen < 0)
            expect_no_effect(chosen);
        else if (open[chosen].status == WEFT_ECLOSED)
            open[chosen] = open[--count];
        else
            times_received[value / MOST_EACH][value % MOST_EACH]++;
    }
    return 0;
}

WEFT_TEST(each_value_arrives_exactly_once_in_a_storm_of_deadlines_and_throws)
{
    chans[0] = new_chan(0);
    chans[1] = new_chan(2);
    senders_left = SENDERS;
    weft_tid threads[SENDERS + RECEIVERS];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = spawn_on(i, i < SENDERS ? storm_sender : storm_receiver, (void *)i);
    for (uint64_t seed = 1; senders_left; REQUIRE_OK(weft_sleep(10 * WEFT_US)))
        REQUIRE_OK(weft_throw_to(threads[next_random(&seed) % COUNT_OF(threads)], 1));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    for (size_t sender = 0; sender < SENDERS; sender++)
        for (size_t i = 0; i < test_scaled(MOST_EACH); i++)
            REQUIRE_EQ(times_received[sender][i], 1);
    REQUIRE_OK(weft_chan_destroy(chans[0]));
    REQUIRE_OK(weft_chan_destroy(chans[1]));
}
