/* Calls that a capability tries together. What they cost is counted, and what they do must not differ. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <weft/policy.h>
#include <weft/world.h>

#include "os/uring.h"
#include "support.h"

enum { PAIRS = 8, EXCHANGES = SLOWDOWN > 1 ? 100 : 400 };

static weft_word echo_bytes(weft_word fd)
{
    char byte;
    while (weft_read((int)fd, &byte, 1, WEFT_NEVER) == 1 && weft_write((int)fd, &byte, 1, WEFT_NEVER) == 1)
        continue;
    return 0;
}

/* Full once every pair has started. Until then, a pair that ran would have no company. */
static weft_mvar all_started;

static weft_word ask(weft_word fd, int times)
{
    for (int i = 0; i < times; i++) {
        write_byte((int)fd, (char)(i % 100));
        REQUIRE_EQ(read_byte(fd), i % 100);
    }
    return 0;
}

static weft_word ask_often(weft_word fd)
{
    REQUIRE_OK(weft_mvar_read(&all_started, NULL, WEFT_NEVER));
    return ask(fd, EXCHANGES);
}

static void run_pairs(int count, weft_fn client, weft_fn server)
{
    struct ends *ends = calloc(count, sizeof *ends);
    weft_tid(*threads)[2] = calloc(count, sizeof *threads);
    for (int i = 0; i < count; i++)
        ends[i] = open_ends(blocking(SOCKET_PAIR));
    for (int i = 0; i < count; i++) {
        threads[i][0] = start(client, ends[i].out);
        threads[i][1] = start(server, ends[i].in);
        REQUIRE_OK(weft_yield());
    }
    REQUIRE_OK(weft_mvar_put(&all_started, 0, WEFT_NEVER));
    for (int i = 0; i < count; i++) {
        finish(threads[i][0]);
        REQUIRE_OK(shutdown(ends[i].out, SHUT_WR));
        finish(threads[i][1]);
        close_ends(ends[i]);
    }
    REQUIRE_OK(weft_mvar_take(&all_started, &(weft_word){0}, WEFT_NEVER));
    free(ends);
    free(threads);
}

static weft_word exchange_bytes(weft_word unused)
{
    run_pairs(PAIRS, ask_often, echo_bytes);
    return unused;
}

HOST_TEST(prompt_replies_need_no_epoll_and_with_a_ring_few_system_calls)
{
    const size_t messages = 2 * PAIRS * EXCHANGES;
    run_with_clock_stopped(exchange_bytes);
    REQUIRE(epoll_ctl_calls < messages / 4);
    if (uses_uring())
        REQUIRE(receive_calls < messages / 4 && send_calls < messages / 2);
    else
        REQUIRE(receive_calls >= messages && receive_calls < messages * 5 / 4 && send_calls == messages);
}

static weft_mvar notes;

static weft_word take_notes(weft_word word)
{
    for (int i = 0; i < PAIRS * EXCHANGES; i++)
        REQUIRE_OK(weft_mvar_take(&notes, &word, WEFT_NEVER));
    return 0;
}

static weft_word echo_with_a_note(weft_word fd)
{
    for (char byte; weft_read((int)fd, &byte, 1, WEFT_NEVER) == 1; write_byte((int)fd, byte))
        REQUIRE_OK(weft_mvar_put(&notes, 0, WEFT_NEVER));
    return 0;
}

static weft_word exchange_bytes_and_notes(weft_word unused)
{
    weft_tid clerk = start(take_notes, unused);
    run_pairs(PAIRS, ask_often, echo_with_a_note);
    return finish(clerk);
}

/* Without a ring some reads may still go to the epoll, as a reply that waits for the clerk can miss its look. */
HOST_TEST(threads_that_io_did_not_wake_do_not_keep_reads_out_of_the_batch)
{
    run_with_clock_stopped(exchange_bytes_and_notes);
    REQUIRE(epoll_ctl_calls < 2 * PAIRS * EXCHANGES / (uses_uring() ? 20 : 2));
}

/* A ring could take the very number that another thread is closing under the read. */
WEFT_TEST_CAPS(lone_read_opens_no_ring, 2)
{
    struct ends ends = open_ends(blocking(SOCKET_PAIR));
    int descriptors = 0;
    for (unsigned cap = 0; cap < 2; cap++) {
        descriptors = test_open_descriptors(); /* the first read makes the poller */
        REQUIRE_OK(weft_pin(cap));
        REQUIRE_EQ(weft_read(ends.in, &(char){0}, 1, weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    }
    REQUIRE_EQ(test_open_descriptors(), descriptors);
}

static weft_word ask_a_few_times(weft_word fd)
{
    return ask(fd, 5);
}

WEFT_TEST(more_calls_than_a_batch_has_room_for_all_complete)
{
    run_pairs(300, ask_a_few_times, echo_bytes);
}

enum { CROWD = 400, CROWD_EXCHANGES = 40 }; /* pairs, of which at least one thread each is ready to run */

static weft_word ask_in_a_crowd(weft_word fd)
{
    REQUIRE_OK(weft_mvar_read(&all_started, NULL, WEFT_NEVER));
    return ask(fd, CROWD_EXCHANGES);
}

/* Its state is the descriptor, and a bit that says whether the latest call was a read. */
static weft_step_next echo_step(weft_step *step)
{
    static char bytes[4 * CROWD];
    int fd = (int)(step->state / 2);
    REQUIRE(step->status == 0 && fd < 4 * CROWD);
    if ((step->state ^= 1) & 1)
        return weft_step_read(step, fd, &bytes[fd], 1, WEFT_NEVER);
    return step->value ? weft_step_write(step, fd, &bytes[fd], 1, WEFT_NEVER) : weft_step_done(step, 0);
}

static weft_word echo_without_a_stack(weft_word fd)
{
    weft_tid echoer;
    REQUIRE_OK(weft_spawn_stackless(echo_step, 2 * fd, NULL, &echoer));
    return finish(echoer);
}

static weft_word exchange_in_crowds(weft_word unused)
{
    run_pairs(CROWD, ask_in_a_crowd, echo_bytes);
    run_pairs(CROWD, ask_in_a_crowd, echo_without_a_stack);
    return unused;
}

HOST_TEST(reads_behind_a_long_queue_need_no_epoll)
{
    const size_t messages = 2 * 2 * CROWD * CROWD_EXCHANGES;
    weft_runtime *rt =
        create_runtime((weft_config){.caps = 1, .io = WEFT_IO_EPOLL, .policy = weft_policy_named("default")});
    REQUIRE(run_root(rt, exchange_in_crowds, 0) == 0 && weft_destroy(rt) == 0);
    REQUIRE(epoll_ctl_calls < messages / 4 && receive_calls < messages * 5 / 4);
}

static atomic_uint interruptions;

static bool was_interrupted(ssize_t count)
{
    REQUIRE(count == 1 || count == WEFT_ETIMEDOUT || (count == WEFT_ETHROWN && weft_catch(NULL)));
    interruptions += count != 1;
    return count != 1;
}

static weft_word pester(weft_word target)
{
    for (unsigned turn = 0; weft_sleep((weft_ns)(turn % 16) * 10 * WEFT_US) == 0; turn++)
        weft_cancel(target, 1);
    weft_catch(NULL);
    return 0;
}

/* A byte that was sent twice, or lost, puts the replies out of step. */
static weft_word ask_under_fire(weft_word fd)
{
    weft_tid pest = start(pester, weft_self());
    for (int i = 0; i < EXCHANGES; i++) {
        char byte = (char)(i % 100);
        while (was_interrupted(weft_write((int)fd, &byte, 1, weft_after(i % 7 * WEFT_US))))
            continue;
        for (byte = 127; was_interrupted(weft_read((int)fd, &byte, 1, weft_after(i % 50 * WEFT_US + 1)));)
            REQUIRE(byte == 127 && (weft_yield() == 0 || weft_catch(NULL)));
        REQUIRE_EQ(byte, i % 100);
    }
    weft_mask(WEFT_UNINTERRUPTIBLE);
    REQUIRE_OK(weft_cancel(pest, 1));
    return finish(pest);
}

WEFT_TEST(deadlines_and_throws_lose_no_byte_and_repeat_none)
{
    run_pairs(PAIRS, ask_under_fire, echo_bytes);
    REQUIRE(interruptions > 0);
}

static weft_word throw_at(weft_word target)
{
    return weft_cancel(target, 1);
}

/* Nobody will answer its last read, which a throw or a deadline must end. */
static weft_word ask_and_give_up(weft_word fd)
{
    ask_in_a_crowd(fd);
    bool is_thrown_at = fd / 2 % 2;
    weft_tid thrower = is_thrown_at ? start(throw_at, weft_self()) : 0;
    char byte = 127;
    ssize_t result = weft_read((int)fd, &byte, 1, is_thrown_at ? WEFT_NEVER : weft_after(WEFT_MS));
    REQUIRE(byte == 127 && result == (is_thrown_at ? WEFT_ETHROWN : WEFT_ETIMEDOUT));
    REQUIRE(!is_thrown_at || (weft_catch(NULL) && finish(thrower) == 0));
    return 0;
}

WEFT_TEST(deadlines_and_throws_end_reads_in_a_crowd)
{
    run_pairs(CROWD, ask_and_give_up, echo_bytes);
}

static atomic_bool is_over;

static weft_word ask_until_over(weft_word fd)
{
    while (!is_over && weft_write((int)fd, "a", 1, WEFT_NEVER) == 1 && read_byte(fd) == 'a')
        continue;
    return 0;
}

static weft_word stop_the_world_often(weft_word rt)
{
    for (size_t i = 0; i < test_scaled(100); i++, usleep(100))
        REQUIRE(weft_world_stop((weft_runtime *)rt, WEFT_NEVER, NULL) == 0 &&
                weft_world_resume((weft_runtime *)rt) == 0);
    is_over = true;
    return 0;
}

WEFT_TEST(batch_goes_on_after_the_world_has_stopped)
{
    pthread_t stopper = start_outside(stop_the_world_often, (weft_word)test_runtime);
    run_pairs(1, ask_until_over, echo_bytes);
    finish_outside(stopper);
}

static weft_word start_traffic(weft_word count)
{
    for (weft_word i = 0; i < count; i++) {
        struct ends ends = open_ends(blocking(SOCKET_PAIR));
        start(ask_until_over, ends.out);
        start(echo_bytes, ends.in);
    }
    return weft_sleep(500 * WEFT_US);
}

HOST_TEST(batch_outlasts_a_run_and_a_change_of_capabilities_and_ends_at_a_shutdown)
{
    weft_runtime *rt = create_runtime((weft_config){.caps = 3});
    for (unsigned run = 0; run < 20; run++) {
        REQUIRE_OK(run_root(rt, start_traffic, 1));
        REQUIRE_OK(weft_set_cap_count(rt, 1 + run % 3));
    }
    REQUIRE_OK(weft_destroy(rt));
}

static weft_word count_sends(weft_word unused)
{
    send_calls = 0;
    run_pairs(PAIRS, ask_often, echo_bytes);
    return send_calls + unused;
}

static bool sends_through_a_ring(weft_io_backend io)
{
    weft_runtime *rt = create_runtime((weft_config){.caps = 1, .io = io});
    intptr_t sends = run_root(rt, count_sends, 0);
    REQUIRE_OK(weft_destroy(rt));
    return sends < 2 * PAIRS * EXCHANGES;
}

HOST_TEST(setting_forces_a_back_end_or_says_why_not)
{
    weft_runtime *rt;
    setenv("WEFT_IO", "select", true);
    REQUIRE(weft_create(NULL, &rt) == WEFT_ECONFIG && strstr(weft_error_detail(), "\"select\""));
    REQUIRE_EQ(weft_create(&(weft_config){.io = 3}, &rt), WEFT_EINVAL);
    setenv("WEFT_IO", " EPoll\n", true);
    REQUIRE(!sends_through_a_ring(WEFT_IO_DEFAULT));
    if (weft__uring_probe() == 0)
        REQUIRE(sends_through_a_ring(WEFT_IO_URING));
    else
        REQUIRE_EQ(weft_create(&(weft_config){.io = WEFT_IO_URING}, &rt), WEFT_ENOTSUP);
}

#ifndef WEFT_EMULATED /* qemu-user has no seccomp */
HOST_TEST(where_linux_forbids_io_uring_the_default_is_epoll)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    REQUIRE_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    REQUIRE_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
    unsetenv("WEFT_IO");
    REQUIRE(!sends_through_a_ring(WEFT_IO_DEFAULT));
    weft_runtime *rt;
    setenv("WEFT_IO", "io_uring", true);
    REQUIRE(weft_create(NULL, &rt) == WEFT_ENOTSUP && strstr(weft_error_detail(), "io_uring"));
}
#endif
