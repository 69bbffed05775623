/* Living in a process: fork, descriptors, and other runtimes. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel/support.h"

static weft_mvar box;

static int exit_status_of(pid_t child)
{
    int status;
    REQUIRE_EQ(waitpid(child, &status, 0), child);
    REQUIRE(WIFEXITED(status));
    return WEXITSTATUS(status);
}

WEFT_TEST(fork_then_exec_works_and_the_parent_goes_on)
{
    weft_tid t = blocked_taker(&box);
    pid_t child = fork();
    if (child == 0)
        _exit(execl("/bin/sh", "sh", "-c", "exit 7", (char *)NULL));
    REQUIRE_EQ(exit_status_of(child), 7);
    put(&box, 1);
    REQUIRE_EQ(join(t), 1);
}

static bool runtime_is_refused(weft_runtime *rt)
{
    return weft_run(rt, identity, 0, NULL) == WEFT_EFORKED && weft_set_cap_count(rt, 2) == WEFT_EFORKED &&
           weft_get_stats(rt, &(weft_stats){0}) == WEFT_EFORKED && weft_destroy(rt) == WEFT_EFORKED;
}

static bool everything_is_refused(void)
{
    return weft_yield() < 0 && weft_sleep(1) < 0 && weft_spawn(identity, 0, NULL, NULL) < 0 &&
           weft_mvar_take(&box, NULL, WEFT_NEVER) < 0 && runtime_is_refused(test_runtime);
}

WEFT_TEST(the_child_of_a_thread_gets_errors)
{
    pid_t child = fork();
    if (child == 0)
        _exit(everything_is_refused() ? 7 : 1);
    REQUIRE_EQ(exit_status_of(child), 7);
}

static weft_word fork_after(weft_word microseconds)
{
    if (microseconds)
        usleep(microseconds);
    return fork();
}

WEFT_TEST(the_child_of_a_foreign_call_gets_errors)
{
    for (weft_word microseconds = 0; microseconds <= 5000; microseconds += 5000) {
        weft_word child;
        REQUIRE_OK(weft_foreign_call(fork_after, microseconds, &child));
        if (child == 0)
            _exit(everything_is_refused() ? 7 : 1);
        REQUIRE_EQ(exit_status_of((pid_t)child), 7);
    }
}

static weft_word fork_and_return(weft_word unused)
{
    (void)unused;
    pid_t child = fork();
    if (child == 0)
        close(STDERR_FILENO);
    return child;
}

WEFT_TEST(a_child_that_returns_from_its_thread_exits)
{
    REQUIRE_EQ(exit_status_of((pid_t)join(spawn(fork_and_return, NULL))), 127);
}

static weft_word sleep_and_join(weft_word value)
{
    REQUIRE_OK(weft_sleep(10 * WEFT_US));
    return join(spawn_on(1, identity, (void *)value));
}

HOST_TEST(a_child_cannot_use_an_old_runtime_but_can_make_its_own)
{
    weft_runtime *rt = create((weft_config){.caps = 2});
    run(rt, sleep_and_join, NULL);
    pid_t child = fork();
    if (child == 0) {
        /* Neither ThreadSanitizer nor qemu can start an OS thread in the child of a process that had some. */
        weft_config config = {.hosted = is_instrumented()};
        _exit(runtime_is_refused(rt) ? (int)run_once(config, sleep_and_join, (void *)7) : 1);
    }
    REQUIRE_EQ(exit_status_of(child), 7);
    REQUIRE_OK(weft_destroy(rt));
}

enum { DESCRIPTORS = 64 };

/* The set of descriptors that are open, and have none of `flags`. */
static uint64_t descriptors_without(int flags)
{
    uint64_t set = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        int present = fcntl(fd, F_GETFD);
        set |= (uint64_t)(present >= 0 && !(present & flags)) << fd;
    }
    return set;
}

HOST_TEST(descriptors_are_closed_on_exec_and_by_destroy)
{
    uint64_t open = descriptors_without(0), inherited = descriptors_without(FD_CLOEXEC);
    weft_runtime *rt = create((weft_config){.hosted = true, .eventlog = "/dev/null"});
    run(rt, sleep_and_join, NULL);
    REQUIRE(descriptors_without(0) != open);
    REQUIRE_EQ(descriptors_without(FD_CLOEXEC), inherited);
    REQUIRE_OK(weft_destroy(rt));
    REQUIRE_EQ(descriptors_without(0), open);
}

static void *use_runtimes_in_turn(void *unused)
{
    for (weft_word i = 0; i < test_scaled(30); i++)
        REQUIRE_EQ(run_once((weft_config){.caps = 1 + i % 3}, sleep_and_join, (void *)i), i);
    return unused;
}

HOST_TEST(runtimes_come_and_go_side_by_side)
{
    pthread_t hosts[3];
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        REQUIRE_OK(pthread_create(&hosts[i], NULL, use_runtimes_in_turn, NULL));
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        REQUIRE_OK(pthread_join(hosts[i], NULL));
}

static weft_word leave_a_thread(weft_word unused)
{
    return spawn(identity, (void *)unused);
}

HOST_TEST(an_id_from_one_runtime_is_stale_in_another)
{
    weft_runtime *one = create((weft_config){.caps = 1}), *other = create((weft_config){.caps = 1});
    weft_tid t = run(one, leave_a_thread, (void *)7);
    run(other, leave_a_thread, NULL);
    REQUIRE_EQ(run(other, joiner, (void *)t), WEFT_ESTALE);
    REQUIRE_OK(weft_destroy(other));
    REQUIRE_EQ(run(one, joiner, (void *)t), 7);
    REQUIRE_OK(weft_destroy(one));
}

static weft_word run_inner_runtime(weft_word value)
{
    return run_once((weft_config){.caps = 2}, sleep_and_join, (void *)value);
}

WEFT_TEST(a_foreign_call_may_run_another_runtime)
{
    weft_word result;
    REQUIRE_OK(weft_foreign_call(run_inner_runtime, 7, &result));
    REQUIRE_EQ(result, 7);
    REQUIRE(weft_current_runtime() == test_runtime);
    REQUIRE_EQ(sleep_and_join(8), 8);
}
