/* One thread waits on an MVar, a channel, a socket and a deadline, under a storm of wakers and throws. */
#include "support.h"

enum source { BOX, CHANNEL, SOCKET, SOURCES };
enum { WAKERS_EACH = 3, WAKERS = WAKERS_EACH * SOURCES, THROWERS = 2, MOST_VALUES = 1000 };

#define ALL_FOUR (WEFT_WHY_MVAR | WEFT_WHY_CHAN | WEFT_WHY_READ | WEFT_WHY_DELAY)
#define FAR_OFF (3600 * WEFT_SECOND)

static weft_mvar box;
static weft_chan *chan;
static int sockets[2];
static weft_port *port;

static weft_tid waiter;
static size_t values_each;
static atomic_bool all_have_arrived;
static atomic_size_t throws_made;

/* The waiter's. */
static size_t next_from[WAKERS], received, throws_caught;

/* A value names its waker and its place in that waker's order, so a loss or a repeat shows at once. */
static void record(enum source source, weft_word value)
{
    REQUIRE_EQ(value % WAKERS % SOURCES, source);
    REQUIRE_EQ(value / WAKERS, next_from[value % WAKERS]++);
    all_have_arrived = ++received == WAKERS * values_each;
}

/* Nobody else reads the socket, so readiness that was reported must still be there. */
static weft_word read_value(void)
{
    weft_word value;
    weft_masking masking = weft_mask(WEFT_MASKED);
    REQUIRE_EQ(weft_read(sockets[0], &value, sizeof value, WEFT_NOW), sizeof value);
    weft_mask(masking);
    return value;
}

static int wait_once(weft_ns patience)
{
    weft_word value;
    weft_clause clauses[] = {weft_on_take(&box, &value), weft_on_recv(chan, &value),
                             weft_on_readable(sockets[0])};
    weft_deadline deadline = weft_after(patience);
    int chosen = weft_select(clauses, SOURCES, deadline);
    if (chosen >= 0) {
        REQUIRE_OK(clauses[chosen].status);
        record(chosen, chosen == SOCKET ? read_value() : value);
    } else if (chosen == WEFT_ETHROWN) {
        REQUIRE(weft_catch(NULL));
        throws_caught++;
    } else {
        REQUIRE(chosen == WEFT_ETIMEDOUT && weft_now() >= deadline.at);
    }
    return chosen;
}

static atomic_bool is_over;

static weft_word wait_for_all(weft_word unused)
{
    REQUIRE_EQ(wait_once(FAR_OFF), WEFT_ETHROWN);
    for (unsigned turn = 0; !is_over; turn++)
        wait_once(turn % 4 || all_have_arrived ? (weft_ns)(turn % 32 + 1) * WEFT_US : 20 * WEFT_MS);
    REQUIRE_EQ(wait_once(0), WEFT_ETIMEDOUT); /* nothing is left over */
    return unused;
}

static int offer(enum source source, weft_word value, weft_deadline deadline)
{
    if (source == BOX)
        return weft_port_put(port, &box, value, deadline);
    if (source == CHANNEL)
        return weft_port_send(port, chan, value, deadline);
    ssize_t count = weft_self() ? weft_write(sockets[1], &value, sizeof value, deadline)
                                : write(sockets[1], &value, sizeof value);
    return count == sizeof value ? 0 : (int)count;
}

/* The pauses let the waiter run dry, so that wakers race for its claim. Their own deadlines race too. */
static weft_word wake(weft_word waker)
{
    for (size_t sent = 0, turn = waker; sent < values_each; turn++) {
        int status =
            offer(waker % SOURCES, sent * WAKERS + waker, turn % 3 ? WEFT_NEVER : weft_after(10 * WEFT_US));
        REQUIRE(status == 0 || status == WEFT_ETIMEDOUT);
        sent += status == 0;
        REQUIRE_OK(weft_self() ? weft_sleep((weft_ns)(turn % 8) * 20 * WEFT_US) : usleep(turn % 8));
    }
    return 0;
}

static weft_word throw_until_the_end(weft_word unused)
{
    for (unsigned turn = 0; !all_have_arrived; turn++, throws_made++)
        REQUIRE(weft_throw_to(waiter, 1) == 0 && weft_sleep((weft_ns)(turn % 8) * 10 * WEFT_US) == 0);
    return unused;
}

static weft_tid start_on(unsigned cap, weft_fn fn, weft_word arg)
{
    weft_tid t;
    REQUIRE_OK(weft_spawn(fn, arg, &(weft_spawn_opts){.pinned = true, .cap = cap % test_caps}, &t));
    return t;
}

static void check_reasons(void)
{
    weft_reasons why;
    await_blocked(waiter, WEFT_WHY_DELAY);
    REQUIRE(weft_why_blocked(waiter, &why) == 0 && why == ALL_FOUR);
    REQUIRE_OK(weft_throw_to(waiter, 1));
    throws_made++;
}

WEFT_TEST(no_value_is_lost_or_delivered_twice)
{
    values_each = test_scaled(MOST_VALUES);
    REQUIRE(weft_chan_create(0, &chan) == 0 && weft_port_create(test_runtime, &port) == 0);
    REQUIRE_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    waiter = start(wait_for_all, 0);
    check_reasons();

    pthread_t outsiders[SOURCES];
    weft_tid insiders[WAKERS - SOURCES + THROWERS];
    for (unsigned i = 0; i < SOURCES; i++)
        outsiders[i] = start_outside(wake, i);
    for (unsigned i = SOURCES; i < WAKERS + THROWERS; i++)
        insiders[i - SOURCES] = start_on(i, i < WAKERS ? wake : throw_until_the_end, i);
    for (unsigned i = 0; i < WAKERS - SOURCES + THROWERS; i++)
        finish(insiders[i]);
    for (unsigned i = 0; i < SOURCES; i++)
        finish_outside(outsiders[i]);
    is_over = true;
    finish(waiter);

    REQUIRE_EQ(received, WAKERS * values_each);
    REQUIRE(throws_caught == throws_made && throws_made > 1);
    REQUIRE_OK(weft_chan_destroy(chan));
    weft_port_destroy(port);
}
