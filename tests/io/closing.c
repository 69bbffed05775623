/* weft_close() beside calls that are under way. See Note [Closing]. */
#include <limits.h>

#include "io/operation.h"
#include "support.h"

static int next_file;

static weft_word close_and_reuse(weft_word fd)
{
    REQUIRE_OK(weft_close((int)fd));
    return dup2(next_file, (int)fd) != (int)fd;
}

/* The close comes when the writer's foreign call has found the descriptor open, but has not yet reached Linux. */
static intptr_t close_under(weft_fn writer_fn, int fd)
{
    next_file = open_file_of("", 0);
    holds_writes = true;
    weft_tid writer = start(writer_fn, fd);
    while (!held_writes)
        REQUIRE_OK(weft_sleep(100 * WEFT_US));
    weft_tid closer = start(close_and_reuse, fd);
    await_blocked(closer, WEFT_WHY_FOREIGN);
    REQUIRE_EQ(weft_join(closer, NULL, weft_after(5 * WEFT_MS)), WEFT_ETIMEDOUT);
    holds_writes = false;
    REQUIRE_OK(finish(closer));
    intptr_t result = finish(writer);
    REQUIRE_EQ(lseek(next_file, 0, SEEK_END), 0);
    return result;
}

static weft_word write_a_byte(weft_word fd)
{
    return weft_write((int)fd, "a", 1, WEFT_NEVER);
}

WEFT_TEST(write_on_its_way_to_the_disk_does_not_go_to_the_next_file)
{
    int fd = open_file_of("", 0), copy = dup(fd);
    REQUIRE_EQ(close_under(write_a_byte, fd), 1);
    REQUIRE_EQ(lseek(copy, 0, SEEK_END), 1);
}

static weft_word close_number(weft_word fd)
{
    return weft_close((int)fd);
}

/* It plays a try whose OS thread loses its CPU just before the system call, while two others close the descriptor. */
static ssize_t try_late(struct operation *op)
{
    weft_tid *closers = op->address;
    for (unsigned i = 0; i < 2; i++)
        REQUIRE_OK(
            weft_spawn(close_number, op->fd, &(weft_spawn_opts){.pinned = true, .cap = 1 + i}, &closers[i]));
    while (atomic_load(&op->descriptor->news[READING]) != op->news + 2 * NEWS_CLOSE)
        usleep(100);
    usleep(5000);
    return fcntl(op->fd, F_GETFD) >= 0;
}

static weft_word try_beside_closes(weft_word fd)
{
    weft_tid closers[2];
    struct operation op = {.fd = (int)fd, .address = closers};
    REQUIRE_OK(weft__operation_begin(&op));
    REQUIRE_EQ(operation_try(&op, try_late), true);
    return finish(closers[0]) + finish(closers[1]);
}

WEFT_TEST_CAPS(every_close_waits_for_a_try_that_has_begun, 3)
{
    weft_tid trier;
    REQUIRE_OK(weft_spawn(try_beside_closes, open_ends(blocking(SOCKET_PAIR)).in,
                          &(weft_spawn_opts){.pinned = true}, &trier));
    REQUIRE_EQ(finish(trier), WEFT_ERRNO(EBADF));
}

static weft_step_next close_twice(weft_step *step)
{
    REQUIRE_OK(weft_close((int)step->state));
    return weft_step_done(step, weft_close((int)step->state));
}

WEFT_TEST(stackless_close_leaves_the_number_taken_until_the_last_write_has_ended)
{
    int fd = open_file_of("", 0), copy = dup(fd);
    holds_writes = true;
    weft_tid closer, writers[] = {start(write_a_byte, fd), start(write_a_byte, fd)};
    while (held_writes < 2)
        REQUIRE_OK(weft_sleep(100 * WEFT_US));
    REQUIRE_OK(weft_spawn_stackless(close_twice, fd, NULL, &closer));
    REQUIRE(finish(closer) == WEFT_ERRNO(EBADF) && fcntl(fd, F_GETFD) >= 0);
    holds_writes = false;
    REQUIRE(finish(writers[0]) == 1 && finish(writers[1]) == 1 && lseek(copy, 0, SEEK_END) == 2);
    REQUIRE_EQ(fcntl(fd, F_GETFD), -1);
    REQUIRE(dup2(copy, fd) == fd && weft_close(fd) == 0);
}

/* Such a call shares a count with the present ones, for the instant until it sees that it is too late. This test
 * plays its part, as nothing can hold a real one there. */
WEFT_TEST_CAPS(stackless_close_can_be_left_to_a_call_that_began_two_closes_ago, 1)
{
    int fd = open_file_of("", 0), copy = dup(fd);
    struct operation late = {.fd = fd, .direction = WRITING};
    REQUIRE_OK(weft__operation_begin(&late));
    for (int closes = 0; closes < 2; closes++)
        REQUIRE(weft_close(fd) == 0 && dup2(copy, fd) == fd);
    weft_tid closer;
    atomic_fetch_add(slow_users_at(late.descriptor, late.news), 1);
    REQUIRE_OK(weft_spawn_stackless(close_twice, fd, NULL, &closer));
    REQUIRE_EQ(finish(closer), WEFT_ERRNO(EBADF));
    atomic_fetch_sub(slow_users_at(late.descriptor, late.news), 1);
    weft__operation_wake_closers(&late);
    REQUIRE_EQ(fcntl(fd, F_GETFD), -1);
}

static weft_word write_two_pieces(weft_word fd)
{
    static const char zeros[2 * PIPE_BUF];
    size_t written;
    int status = weft_write_all((int)fd, zeros, sizeof zeros, &written, WEFT_NEVER);
    REQUIRE_EQ(written, PIPE_BUF);
    return status;
}

WEFT_TEST(close_between_two_pieces_ends_a_write_of_all)
{
    refuses_nowait = true;
    REQUIRE_EQ(close_under(write_two_pieces, open_ends(blocking(PIPE)).out), WEFT_ECLOSED);
}
