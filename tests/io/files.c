/* Regular files, cached and not, and what a hosted runtime leaves with its ring. */
#include <string.h>
#include <sys/eventfd.h>
#include <termios.h>

#include "support.h"

static const char digits[] = "0123456789";

WEFT_TEST(positioned_calls_leave_the_position_alone)
{
    char bytes[4] = "";
    int fd = open_file_of(digits, 10);
    REQUIRE_EQ(weft_writev(fd, (struct iovec[]){{"a", 1}, {"b", 1}}, 2, 8, WEFT_NEVER), 2);
    REQUIRE_OK(weft_fsync(fd, WEFT_NEVER));
    REQUIRE(weft_readv(fd, &(struct iovec){bytes, 4}, 1, 7, WEFT_NEVER) == 3 && strcmp(bytes, "7ab") == 0);
    REQUIRE_EQ(weft_readv(fd, &(struct iovec){bytes, 4}, 1, 10, WEFT_NEVER), 0);
    REQUIRE_EQ(read_byte(fd), '0');
    struct ends ends = open_ends(blocking(PIPE));
    REQUIRE_EQ(weft_fsync(ends.out, WEFT_NEVER), WEFT_ERRNO(EINVAL));
}

WEFT_TEST(read_is_whole_however_little_is_cached)
{
    int fd = open_file_of(digits, 10);
    for (cached_bytes = 0; cached_bytes <= 10; cached_bytes++) {
        for (off_t offset = WEFT_AT_POSITION; offset <= 0; offset++) {
            char bytes[16] = "";
            const struct iovec parts[] = {{bytes, 3}, {bytes + 3, 0}, {bytes + 3, 4}, {bytes + 7, 8}};
            REQUIRE_OK(lseek(fd, 0, SEEK_SET));
            REQUIRE(weft_readv(fd, parts, 4, offset, WEFT_NOW) == 10 && strcmp(bytes, digits) == 0);
            REQUIRE_EQ(lseek(fd, 0, SEEK_CUR), offset ? 10 : 0);
        }
    }
}

static weft_word block_on(weft_word fd)
{
    return read((int)fd, &(char){0}, 1);
}

static weft_word block_in_a_foreign_call(weft_word fd)
{
    return weft_foreign_call(block_on, fd, NULL);
}

static weft_word sync_patiently(weft_word fd)
{
    int status = weft_fsync((int)fd, WEFT_NEVER);
    weft_catch(NULL);
    return status;
}

static weft_word use_a_file_at_the_limit(weft_word unused)
{
    int fd = open_file_of(digits, 10);
    struct ends ends = open_ends(blocking(PIPE));
    weft_tid blocker = start(block_in_a_foreign_call, ends.in);
    await_blocked(blocker, WEFT_WHY_FOREIGN);
    cached_bytes = 1;
    REQUIRE_EQ(read_byte(fd), '0');
    REQUIRE_EQ(weft_read(fd, &(char){0}, 1, weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_write(fd, "a", 1, weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_fsync(fd, weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    weft_tid syncer = start(sync_patiently, fd);
    await_blocked(syncer, WEFT_WHY_FOREIGN);
    REQUIRE(weft_throw_to(syncer, 1) == 0 && finish(syncer) == WEFT_ETHROWN);
    REQUIRE(write(ends.out, "b", 1) == 1 && finish(blocker) == 0);
    return read_byte(fd) + unused;
}

HOST_TEST(cached_read_needs_no_foreign_call_and_a_deadline_ends_the_wait_for_one)
{
    weft_runtime *rt = create_runtime((weft_config){.caps = 1, .foreign_limit = 1});
    REQUIRE(run_root(rt, use_a_file_at_the_limit, 0) == '1' && weft_destroy(rt) == 0);
}

static char copied[16];
static size_t copied_size, misses;

static weft_step_next copy_file(weft_step *step)
{
    int fd = (int)step->state;
    ssize_t count;
    while ((count = weft_read(fd, copied + copied_size, 5, WEFT_NOW)) > 0)
        copied_size += count;
    misses += count == WEFT_ETIMEDOUT;
    return count == WEFT_ETIMEDOUT ? weft_step_wait(step, weft_on_readable(fd), WEFT_NEVER)
                                   : weft_step_done(step, count);
}

/* The pretended cache never fills, so each offset misses once and is then read in place. */
static weft_word copy_without_a_stack(weft_word unused)
{
    weft_tid t;
    copied_size = misses = 0;
    cached_bytes = 3;
    REQUIRE_OK(weft_spawn_stackless(copy_file, open_file_of(digits, 10), NULL, &t));
    REQUIRE(finish(t) == 0 && copied_size == 10 && strcmp(copied, digits) == 0);
    return misses + unused;
}

HOST_TEST(step_that_misses_the_cache_waits_for_a_fetch)
{
    for (unsigned caps = 0; caps <= 2; caps++) {
        weft_runtime *rt = create_runtime((weft_config){.caps = caps, .hosted = !caps});
        REQUIRE(run_root(rt, copy_without_a_stack, 0) == 3 && weft_destroy(rt) == 0);
    }
}

static void run_hosted(weft_fn root)
{
    weft_runtime *rt = create_runtime((weft_config){.hosted = true, .time_slice = ENDLESS_SLICE});
    REQUIRE(run_root(rt, root, 0) == 0 && weft_destroy(rt) == 0);
}

enum { WRITERS = 8, LINES = 20 };

static weft_word append_lines(weft_word fd)
{
    for (int i = 0; i < LINES; i++)
        REQUIRE_OK(weft_write_all((int)fd, digits, 10, NULL, WEFT_NEVER));
    return weft_fsync((int)fd, WEFT_NEVER);
}

static weft_word count_bytes(weft_word fd)
{
    weft_word count = 0;
    while (read_byte(fd) >= '0')
        count++;
    return count;
}

static weft_word share_a_position(weft_word unused)
{
    weft_tid threads[WRITERS];
    int fd = open_file_of("", 0);
    for (int i = 0; i < WRITERS; i++)
        threads[i] = start(append_lines, fd);
    REQUIRE_OK(weft_yield());
    /* With a ring, the first writer has let the others go on before it was done. */
    REQUIRE_EQ(weft_await_end(threads[0], NULL, WEFT_NOW), uses_uring() ? WEFT_ETIMEDOUT : 0);
    for (int i = 0; i < WRITERS; i++)
        REQUIRE_OK(finish(threads[i]));
    REQUIRE_EQ(lseek(fd, 0, SEEK_END), WRITERS * LINES * 10);
    cached_bytes = 100;
    intptr_t total = lseek(fd, 0, SEEK_SET);
    for (int i = 0; i < WRITERS; i++)
        threads[i] = start(count_bytes, fd);
    for (int i = 0; i < WRITERS; i++)
        total += finish(threads[i]);
    REQUIRE_EQ(total, WRITERS * LINES * 10);
    return unused;
}

HOST_TEST(hosted_threads_share_a_files_position_and_with_a_ring_do_not_stall_on_it)
{
    run_hosted(share_a_position);
}

static weft_word leave_a_sync_behind(weft_word unused)
{
    start(sync_patiently, open_file_of(digits, 10));
    return weft_yield() + unused;
}

HOST_TEST(shutdown_waits_for_a_request)
{
    run_hosted(leave_a_sync_behind);
}

static weft_word read_pair(weft_word fd)
{
    char bytes[2] = "";
    ssize_t count = weft_read((int)fd, bytes, 2, WEFT_NEVER);
    weft_catch(NULL);
    return count > 0 ? bytes[0] : count;
}

/* A terminal polls as readable at the first byte if VTIME is set, and then makes the read wait for the second. */
static struct ends open_slow_terminal(void)
{
    struct termios mode;
    struct ends ends = open_ends(blocking(TERMINAL));
    REQUIRE_OK(tcgetattr(ends.out, &mode));
    mode.c_cc[VMIN] = 2;
    mode.c_cc[VTIME] = 255;
    REQUIRE_OK(tcsetattr(ends.out, TCSANOW, &mode));
    return (struct ends){ends.out, ends.in};
}

static weft_word interrupt_a_terminal(weft_word unused)
{
    struct ends ends = open_slow_terminal();
    REQUIRE(write(ends.out, "a", 1) == 1 && await_readable(ends.in) == 0);
    char bytes[2] = "";
    REQUIRE(weft_read(ends.in, bytes, 2, weft_after(WEFT_MS)) == 1 && bytes[0] == 'a');

    /* Either the read had taken the byte and gives it, or it had not and leaves it. */
    for (int round = 0; round < 20; round++) {
        REQUIRE(write(ends.out, "b", 1) == 1 && await_readable(ends.in) == 0);
        weft_tid reader = start(read_pair, ends.in);
        REQUIRE(weft_sleep(round * 20 * WEFT_US) == 0 && weft_throw_to(reader, 1) == 0);
        intptr_t got = finish(reader);
        bool is_left = weft_wait(weft_on_readable(ends.in), WEFT_NOW) == 0;
        REQUIRE_EQ(got, is_left ? WEFT_ETHROWN : 'b');
        REQUIRE(!is_left || read(ends.in, bytes, 1) == 1);
    }
    return unused;
}

WEFT_TEST(terminal_that_blocks_after_all_is_interrupted_and_loses_nothing)
{
    interrupt_a_terminal(0);
}

HOST_TEST(the_same_holds_in_a_hosted_runtime)
{
    run_hosted(interrupt_a_terminal);
}

static weft_step_next read_pair_now(weft_step *step)
{
    char bytes[2] = "";
    ssize_t count = weft_read((int)step->state, bytes, 2, WEFT_NOW);
    return weft_step_done(step, count == 1 ? bytes[0] : count);
}

WEFT_TEST(terminal_that_blocks_after_all_does_not_hold_a_stackless_thread)
{
    weft_tid reader;
    struct ends ends = open_slow_terminal();
    REQUIRE(write(ends.out, "a", 1) == 1 && await_readable(ends.in) == 0);
    weft_ns began = weft_now();
    REQUIRE(weft_spawn_stackless(read_pair_now, ends.in, NULL, &reader) == 0 && finish(reader) == 'a');
    REQUIRE(weft_now() - began < 25 * WEFT_SECOND); /* when the terminal itself would have given up */
}

/* An event descriptor polls as writable while it has room for 1, and makes the write of a larger number wait. */
static const uint64_t too_large = UINT64_MAX - 1;

static weft_word write_too_much(weft_word fd)
{
    return weft_write((int)fd, &too_large, sizeof too_large, WEFT_NEVER);
}

static weft_step_next write_too_much_now(weft_step *step)
{
    return weft_step_done(step, weft_write((int)step->state, &too_large, sizeof too_large, WEFT_NOW));
}

static weft_word block_although_ready(weft_word unused)
{
    weft_tid writer;
    int fd = eventfd(1, 0);
    REQUIRE_EQ(weft_write(fd, &too_large, sizeof too_large, weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    REQUIRE_OK(weft_spawn_stackless(write_too_much_now, fd, NULL, &writer));
    REQUIRE_EQ(finish(writer), WEFT_ETIMEDOUT);
    writer = start(write_too_much, fd);
    REQUIRE(weft_sleep(3 * WEFT_MS) == 0 && eventfd_read(fd, &(eventfd_t){0}) == 0);
    REQUIRE_EQ(finish(writer), sizeof too_large);
    return unused;
}

HOST_TEST(call_that_keeps_blocking_although_ready_meets_its_deadline_and_lets_others_run)
{
    run_hosted(block_although_ready);
}

static weft_word close_under_a_request(weft_word unused)
{
    for (int round = 0; round < 20; round++) {
        struct ends ends = open_ends(blocking(TERMINAL)), next = open_ends(blocking(PIPE));
        REQUIRE(write(ends.out, "a", 1) == 1 && write(next.out, "b", 1) == 1 && await_readable(ends.in) == 0);
        weft_tid reader = start(read_byte, ends.in);
        REQUIRE(weft_yield() == 0 && weft_close(ends.in) == 0 && dup2(next.in, ends.in) == ends.in);
        usleep(200); /* for Linux to begin the request */
        intptr_t got = finish(reader);
        REQUIRE(got == 'a' || got == WEFT_ECLOSED);
        REQUIRE_EQ(read_byte(ends.in), 'b');
        close_ends(ends);
        close_ends(next);
    }
    return unused;
}

HOST_TEST(request_does_not_read_from_the_next_file)
{
    run_hosted(close_under_a_request);
}

/* Linux does not promise to look the number up when a request is submitted, so it must stay open until the end. */
static weft_word close_under_a_sync(weft_word unused)
{
    int fd = open_file_of(digits, 10);
    weft_tid syncer = start(sync_patiently, fd);
    REQUIRE(weft_yield() == 0 && weft_close(fd) == 0);
    REQUIRE_OK(weft_await_end(syncer, NULL, WEFT_NOW));
    REQUIRE_OK(finish(syncer));
    return unused;
}

HOST_TEST(close_waits_for_a_request)
{
    run_hosted(close_under_a_sync);
}
