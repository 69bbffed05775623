/* What may and may not happen while a write waits in a batch. */
#include <sched.h>
#include <weft/policy.h>

#include "balance/balance.h"
#include "support.h"

/* A scene on one capability: I/O wakes a writer and then a second thread, which runs while the write is batched. */
static struct ends first, second;
static void (*second_act)(void);
static bool has_called_write;

static weft_word reply_twice(weft_word unused)
{
    write_byte(first.in, 'a');
    REQUIRE_EQ(read_byte(first.in), 'b'); /* it finds nothing at first, so the next write is a reply */
    has_called_write = true;
    return weft_write(first.in, "c", 1, WEFT_NEVER) + unused;
}

static weft_word act_when_woken(weft_word unused)
{
    REQUIRE_EQ(read_byte(second.in), 'b');
    second_act();
    return unused;
}

static weft_tid begin_scene_with(weft_fn reply, void (*act)(void), weft_tid *actor)
{
    first = open_ends(blocking(SOCKET_PAIR));
    second = open_ends(blocking(SOCKET_PAIR));
    second_act = act;
    has_called_write = false;
    weft_tid writer = start(reply, 0);
    REQUIRE_EQ(read_byte(first.out), 'a');
    await_blocked(*actor = start(act_when_woken, 0), WEFT_WHY_READ);
    REQUIRE_OK(weft_sleep(100 * WEFT_US));
    REQUIRE(write(first.out, "b", 1) == 1 && write(second.out, "b", 1) == 1);
    return writer;
}

static weft_tid begin_scene(void (*act)(void), weft_tid *actor)
{
    return begin_scene_with(reply_twice, act, actor);
}

static void end_scene(weft_tid actor, weft_tid writer)
{
    REQUIRE(finish(actor) == 0 && finish(writer) == 1);
    close_ends(first);
    close_ends(second);
}

/* The scene relies on the order in which the default policy runs woken threads, with none preempted. */
#define SCENE_TEST(name)                                                                                    \
    static void name##_scene(void);                                                                         \
    static weft_word name##_root(weft_word unused)                                                          \
    {                                                                                                       \
        name##_scene();                                                                                     \
        return unused;                                                                                      \
    }                                                                                                       \
    HOST_TEST(name)                                                                                         \
    {                                                                                                       \
        weft_runtime *rt = create_runtime(                                                                  \
            (weft_config){.caps = 1, .policy = weft_policy_named("default"), .time_slice = ENDLESS_SLICE}); \
        REQUIRE(run_root(rt, name##_root, 0) == 0 && weft_destroy(rt) == 0);                                \
    }                                                                                                       \
    static void name##_scene(void)

static bool write_was_batched;

static bool reply_has_come(void)
{
    return recv(first.out, &(char){0}, 1, MSG_DONTWAIT | MSG_PEEK) == 1;
}

static void spin_until_the_reply_comes(void)
{
    write_was_batched |= !reply_has_come();
    while (!reply_has_come())
        sched_yield();
}

/* A tick may end the batch early, so the scene is played until it has gone as meant. */
SCENE_TEST(thread_that_never_yields_keeps_back_no_batched_write)
{
    do {
        weft_tid actor, writer = begin_scene(spin_until_the_reply_comes, &actor);
        end_scene(actor, writer);
    } while (uses_uring() && !write_was_batched);
}

static void note_whether_batched(void)
{
    write_was_batched = has_called_write && !reply_has_come();
}

static void count_the_writer(void)
{
    size_t load = load_of(current_cap(), 0), length = weft_cap_length_of(current_cap(), 0);
    note_whether_batched();
    REQUIRE(!write_was_batched || (load == 1 && length == 0));
}

/* Otherwise busy capabilities would seem uneven, and keep sending each other their threads. No thief can take it. */
SCENE_TEST(thread_in_a_batch_counts_as_load_but_not_as_queued)
{
    do {
        weft_tid actor, writer = begin_scene(count_the_writer, &actor);
        end_scene(actor, writer);
    } while (uses_uring() && !write_was_batched);
}

/* The root stands for a thread that would now compute until the next tick. */
SCENE_TEST(batch_is_tried_before_a_thread_that_io_did_not_wake_runs)
{
    do {
        weft_tid actor, writer = begin_scene(note_whether_batched, &actor);
        while (!has_called_write)
            REQUIRE_OK(weft_yield());
        REQUIRE(reply_has_come());
        end_scene(actor, writer);
    } while (uses_uring() && !write_was_batched);
}

static struct ends third;
static weft_mvar cue;
static weft_tid newcomer;

/* Once its first reply has been tried, it is the only thread that I/O has woken. */
static weft_word reply_and_cue_another(weft_word unused)
{
    write_byte(third.in, 'a');
    REQUIRE_EQ(weft_read(third.in, &(char){0}, 1, weft_after(50 * WEFT_US)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(recv(third.out, &(char){0}, 1, MSG_DONTWAIT), 1);
    REQUIRE_EQ(reply_twice(unused), 1);
    REQUIRE_OK(weft_mvar_put(&cue, 0, WEFT_NEVER));
    return weft_write(third.in, "d", 1, WEFT_NEVER);
}

static weft_word receive_on_cue(weft_word word)
{
    REQUIRE_OK(weft_mvar_take(&cue, &word, WEFT_NEVER));
    return recv(third.out, &(char){0}, 1, MSG_DONTWAIT);
}

/* With a new thread queued, it is a pick that tries the batch, and not the worker's loop. */
static void start_a_newcomer(void)
{
    note_whether_batched();
    newcomer = start(identity, 0);
}

SCENE_TEST(write_is_not_batched_for_a_thread_that_io_did_not_wake)
{
    do {
        third = open_ends(blocking(SOCKET_PAIR));
        weft_tid receiver = start(receive_on_cue, 0);
        weft_tid actor, writer = begin_scene_with(reply_and_cue_another, start_a_newcomer, &actor);
        REQUIRE(finish(writer) == 1 && finish(actor) == 0 && finish(newcomer) == 0);
        REQUIRE(finish(receiver) == 1 || (uses_uring() && !write_was_batched));
        close_ends(first);
        close_ends(second);
        close_ends(third);
    } while (uses_uring() && !write_was_batched);
}

static struct ends successor;

static void close_and_reuse_the_number(void)
{
    successor = open_ends(blocking(SOCKET_PAIR));
    REQUIRE_OK(weft_close(first.in));
    REQUIRE_EQ(dup2(successor.out, first.in), first.in);
}

SCENE_TEST(batched_write_does_not_go_to_the_next_file)
{
    intptr_t outcome;
    do {
        weft_tid actor, writer = begin_scene(close_and_reuse_the_number, &actor);
        REQUIRE_OK(finish(actor));
        outcome = finish(writer);
        REQUIRE_EQ(outcome, recv(first.out, &(char){0}, 1, MSG_DONTWAIT) == 1 ? 1 : WEFT_ECLOSED);
        REQUIRE_EQ(recv(successor.in, &(char){0}, 1, MSG_DONTWAIT), -1);
        close_ends(first);
        close_ends(second);
        close_ends(successor);
    } while (uses_uring() && outcome != WEFT_ECLOSED);
}
