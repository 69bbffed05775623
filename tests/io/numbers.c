/* Descriptor numbers that pass from one file to another. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "support.h"

/* The reader waits before the byte is written. */
static void pass_byte(struct ends ends, weft_fn reader)
{
    weft_tid t = start(reader, ends.in);
    await_blocked(t, WEFT_WHY_READ);
    write_byte(ends.out, 'a');
    REQUIRE_EQ(finish(t), reader == read_byte ? 'a' : 0);
    if (reader != read_byte)
        REQUIRE_EQ(read_byte(ends.in), 'a');
}

/* What plain close() and a new file do. */
static void replace(struct ends ends, struct ends with)
{
    REQUIRE(dup2(with.in, ends.in) == ends.in && dup2(with.out, ends.out) == ends.out);
    REQUIRE(close(with.in) == 0 && close(with.out) == 0);
}

static weft_word outlive_a_close(weft_word choice)
{
    int first = choice % MEDIA, second = choice / MEDIA % MEDIA;
    weft_fn reader = choice & 1 ? read_byte : await_readable;
    struct ends ends = open_ends(blocking(first) + (choice >> 1 & 1));
    int copies[] = {dup(ends.in), dup(ends.out)}; /* they keep the old registration alive */
    pass_byte(ends, reader);
    if (choice % 3)
        REQUIRE(close(copies[0]) == 0 && close(copies[1]) == 0);
    replace(ends, open_ends(blocking(second) + (choice >> 2 & 1)));
    if (choice % 3 == 0)
        REQUIRE_EQ(write(copies[1], "z", 1), 1);
    pass_byte(ends, reader);
    pass_byte(ends, reader);
    return close(ends.in) | close(ends.out);
}

HOST_TEST(number_may_pass_from_any_kind_of_file_to_any_other_and_to_a_new_runtime)
{
    for (weft_word choice = 0; choice < 2 * MEDIA * MEDIA; choice++) {
        weft_runtime *rt = create_runtime((weft_config){.caps = 1 + choice % 3});
        REQUIRE_OK(run_root(rt, outlive_a_close, choice));
        REQUIRE_OK(weft_destroy(rt));
    }
}

WEFT_TEST(program_that_always_uses_plain_close_works)
{
    for (weft_word choice = 0; choice < MEDIA * MEDIA; choice++)
        REQUIRE_OK(outlive_a_close(choice));
}

WEFT_TEST(number_may_pass_to_a_regular_file_and_back)
{
    char byte;
    for (int flavour = 0; flavour < FLAVOURS; flavour++) {
        struct ends ends = open_ends(flavour);
        pass_byte(ends, read_byte);
        int file = open("/tmp", O_TMPFILE | O_RDWR, 0600);
        replace(ends, (struct ends){file, dup(file)});
        REQUIRE_EQ(weft_write(ends.out, "b", 1, flavour % 2 ? WEFT_NOW : WEFT_NEVER), 1);
        REQUIRE_OK(lseek(ends.in, 0, SEEK_SET));
        REQUIRE_EQ(read_byte(ends.in), 'b');
        replace(ends, open_ends(flavour));
        REQUIRE_EQ(weft_read(ends.in, &byte, 1, weft_after(WEFT_US)), WEFT_ETIMEDOUT);
        close_ends(ends);
    }
}

static weft_word wait_in_short_spells(weft_word fd)
{
    int status;
    while ((status = weft_wait(weft_on_readable((int)fd), weft_after(100 * WEFT_US))) == WEFT_ETIMEDOUT)
        continue;
    return status;
}

WEFT_TEST(short_waits_outlive_a_close_too)
{
    struct ends ends = open_ends(blocking(PIPE));
    pass_byte(ends, read_byte);
    replace(ends, open_ends(blocking(PIPE)));
    weft_tid watcher = start(wait_in_short_spells, ends.in);
    REQUIRE_OK(weft_sleep(3 * WEFT_MS));
    write_byte(ends.out, 'c');
    REQUIRE(finish(watcher) == 0 && read_byte(ends.in) == 'c');
    pass_byte(ends, read_byte);
}

WEFT_TEST(short_read_does_not_hide_the_data_of_the_next_file)
{
    char bytes[8];
    struct ends ends = open_ends(blocking(TCP));
    pass_byte(ends, read_byte);
    write_byte(ends.out, 'd');
    REQUIRE_OK(weft_sleep(WEFT_MS));
    REQUIRE_EQ(weft_read(ends.in, bytes, sizeof bytes, WEFT_NEVER), 1);
    replace(ends, open_ends(blocking(PIPE)));
    write_byte(ends.out, 'e');
    REQUIRE_EQ(read_byte(ends.in), 'e');
}

/* It is woken, but before it runs the descriptor is closed and its number is taken. */
WEFT_TEST_CAPS(woken_reader_does_not_read_from_the_next_file, 1)
{
    struct ends ends = open_ends(blocking(SOCKET_PAIR));
    int taken = 0;
    for (int round = 0; round < 20; round++) {
        weft_tid reader = start(read_byte, ends.in);
        await_blocked(reader, WEFT_WHY_READ);
        write_byte(ends.out, 'f');
        for (weft_reasons why = WEFT_WHY_READ; why; REQUIRE_OK(weft_why_blocked(reader, &why)))
            REQUIRE_OK(weft_poll());
        close_ends(ends);
        ends = open_ends(blocking(SOCKET_PAIR));
        write_byte(ends.out, 'g');
        intptr_t got = finish(reader);
        REQUIRE(got == 'f' || got == WEFT_ECLOSED);
        taken += got == WEFT_ECLOSED;
        REQUIRE_EQ(read_byte(ends.in), 'g');
    }
    REQUIRE(taken > 0);
}

/* A timer fires only after every event has been delivered, so one short sleep is enough to tell. */
WEFT_TEST_CAPS(first_wait_on_the_next_file_is_not_late, 1)
{
    struct ends ends = open_ends(blocking(SOCKET_PAIR));
    for (size_t round = 0; round < test_scaled(300); round++) {
        weft_tid t = start(round % 2 ? read_byte : await_readable, ends.in);
        await_blocked(t, WEFT_WHY_READ);
        write_byte(ends.out, 'h');
        REQUIRE(weft_sleep(20 * WEFT_US) == 0 && !reasons_of(t));
        REQUIRE_EQ(finish(t), round % 2 ? 'h' : 0);
        replace(ends, open_ends(blocking(round % 3 ? SOCKET_PAIR : PIPE) + 1));
    }
}

static int find_descriptor(const char *kind)
{
    for (int fd = 0;; fd++) {
        char path[64], target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, kind))
            return fd;
    }
}

static weft_word replace_the_epoll(weft_word unused)
{
    struct ends ends = open_ends(blocking(PIPE));
    weft_tid waiters[] = {start(read_byte, ends.in), start(await_readable, ends.in)};
    await_blocked(waiters[0], WEFT_WHY_READ);
    await_blocked(waiters[1], WEFT_WHY_READ);
    int stolen = dup2(open("/dev/null", O_RDONLY), find_descriptor("eventpoll"));
    REQUIRE(finish(waiters[0]) == WEFT_ERRNO(EINVAL) && finish(waiters[1]) == WEFT_ERRNO(EINVAL));
    REQUIRE_EQ(read_byte(ends.in), WEFT_ERRNO(EINVAL));
    weft_stats before, after;
    REQUIRE(weft_get_stats(weft_current_runtime(), &before) == 0 && weft_sleep(20 * WEFT_MS) == 0);
    REQUIRE(weft_get_stats(weft_current_runtime(), &after) == 0 && after.sleeps < before.sleeps + 50);
    return stolen + unused;
}

HOST_TEST(poller_whose_descriptor_is_taken_away_says_so_and_leaves_the_number_alone)
{
    weft_runtime *rt = create_runtime((weft_config){.caps = 1});
    int stolen = (int)run_root(rt, replace_the_epoll, 0);
    REQUIRE(weft_destroy(rt) == 0 && fcntl(stolen, F_GETFD) >= 0);
}

#if !defined(WEFT_DEBUG) && !defined(WEFT_EMULATED) /* sanitizers and qemu have threads of their own */
static long count_wake_ups(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static weft_word write_once_at_rest(weft_word fd)
{
    for (long before = -2; count_wake_ups() > before + 1; usleep(80000))
        before = count_wake_ups();
    return write((int)fd, "i", 1);
}

WEFT_TEST_CAPS(nothing_wakes_while_a_wait_goes_on, 2)
{
    struct ends ends = open_ends(blocking(PIPE));
    pass_byte(ends, read_byte);
    pthread_t writer = start_outside(write_once_at_rest, ends.out);
    REQUIRE_EQ(read_byte(ends.in), 'i');
    finish_outside(writer);
}
#endif

WEFT_TEST(only_a_descriptor_that_is_waited_for_holds_off_a_deadlock)
{
    weft_mvar never = {0};
    struct ends ends = open_ends(blocking(PIPE));
    pass_byte(ends, read_byte);
    REQUIRE_EQ(weft_wait(weft_on_readable(ends.in), weft_after(100 * WEFT_US)), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_mvar_take(&never, NULL, WEFT_NEVER), WEFT_EDEADLOCK);
}

WEFT_TEST_CAPS(high_number_works, 1)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max < 600000 ? files.rlim_max : 600000;
    REQUIRE_OK(setrlimit(RLIMIT_NOFILE, &files));
    struct ends ends = open_ends(blocking(PIPE));
    pass_byte((struct ends){dup2(ends.in, (int)files.rlim_cur - 1), ends.out}, read_byte);
}

enum { FEW_DESCRIPTORS = 64 };

static uint64_t descriptors_where(int flags)
{
    uint64_t set = 0;
    for (int fd = 0; fd < FEW_DESCRIPTORS; fd++)
        set |= (uint64_t)(fcntl(fd, F_GETFD) == flags) << fd;
    return set;
}

static struct ends shared;
static weft_port *port;

static weft_word fork_beside_a_reader(weft_word unused)
{
    weft_tid reader = start(read_byte, shared.in);
    await_blocked(reader, WEFT_WHY_READ);
    pid_t child = fork();
    if (child == 0) {
        bool is_refused = (intptr_t)read_byte(shared.in) == WEFT_ECONTEXT &&
                          weft_close(shared.in) == WEFT_ECONTEXT && weft_port_wake(port) == WEFT_EFORKED;
        if (is_refused)
            execl("/bin/sh", "sh", "-c", "exit 5", NULL);
        _exit(1);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 5);
    write_byte(shared.out, 'j');
    return finish(reader) + unused;
}

HOST_TEST(child_of_a_fork_can_only_exec_and_inherits_nothing_of_the_poller)
{
    shared = open_ends(blocking(PIPE));
    uint64_t inherited = descriptors_where(0), kept_back = descriptors_where(FD_CLOEXEC);
    weft_runtime *rt = create_runtime((weft_config){.caps = 2});
    REQUIRE_OK(weft_port_create(rt, &port));
    REQUIRE_EQ(run_root(rt, fork_beside_a_reader, 0), 'j');
    REQUIRE(descriptors_where(0) == inherited && descriptors_where(FD_CLOEXEC) != kept_back);
    weft_port_destroy(port);
    REQUIRE_OK(weft_destroy(rt));
    REQUIRE_EQ(descriptors_where(FD_CLOEXEC), kept_back);
}

static weft_word read_until_shutdown(weft_word fd)
{
    REQUIRE_EQ(read_byte(fd), WEFT_ESHUTDOWN);
    REQUIRE_OK(weft_close((int)fd));
    return 0;
}

static weft_word leave_a_reader_behind(weft_word fd)
{
    await_blocked(start(read_until_shutdown, fd), WEFT_WHY_READ);
    return 0;
}

HOST_TEST(destroy_ends_a_read)
{
    for (int flavour = 0; flavour < FLAVOURS; flavour++) {
        weft_runtime *rt = create_runtime((weft_config){.caps = 2});
        struct ends ends = open_ends(flavour);
        run_root(rt, leave_a_reader_behind, ends.in);
        REQUIRE_OK(weft_destroy(rt));
        REQUIRE(fcntl(ends.in, F_GETFD) < 0);
    }
}
