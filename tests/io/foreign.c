/* Foreign calls, plain and interruptible. */
#include <dirent.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "support.h"

static weft_word add_one(weft_word value)
{
    return value + 1;
}

#ifndef WEFT_EMULATED /* qemu has no ptrace */
enum { SHORT_CALLS = 20000 };

static weft_word make_short_calls(weft_word count)
{
    while (count < SHORT_CALLS)
        REQUIRE_OK(weft_foreign_call(add_one, count, &count));
    return syscall(SYS_exit_group, 0); /* with no sanitizer's farewell */
}

HOST_TEST(short_call_makes_no_system_call)
{
    pid_t child = fork();
    if (child == 0) {
        weft_runtime *rt = create_runtime((weft_config){.caps = 1});
        REQUIRE(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0);
        run_root(rt, make_short_calls, 0);
    }
    int status, stops = 0;
    for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); stops++)
        ptrace(PTRACE_SYSCALL, child, NULL, NULL);
    REQUIRE_EQ(status, 0);
    REQUIRE(stops > 1 && stops < SHORT_CALLS / 20); /* starting the run takes a few */
}
#endif

static struct ends line;
static atomic_uint calls_inside, calls_begun;

/* Gives the byte, or else the failure, which it also leaves in errno. */
static weft_word block_on_line(weft_word unused)
{
    (void)unused;
    char byte;
    calls_inside++;
    calls_begun++;
    ssize_t count = read(line.in, &byte, 1);
    calls_inside--;
    errno = count == 1 ? EDOM : errno;
    return count == 1 ? byte : WEFT_ERRNO(errno);
}

static weft_word call_plainly(weft_word unused)
{
    weft_word result;
    int error = weft_foreign_call(block_on_line, unused, &result);
    REQUIRE(error || errno == EDOM);
    return error ? (weft_word)error : result;
}

static void await_calls_begun(unsigned count)
{
    while (calls_begun < count)
        REQUIRE_OK(weft_sleep(50 * WEFT_US));
}

static weft_word call_from_inside(weft_word unused)
{
    return weft_self() == unused && weft_yield() == WEFT_ECONTEXT;
}

static weft_step_next call_without_a_stack(weft_step *step)
{
    REQUIRE_EQ(weft_foreign_call(add_one, 0, NULL), WEFT_ECONTEXT);
    return weft_step_done(step, weft_foreign_call_interruptible(add_one, 0, NULL, WEFT_NEVER));
}

WEFT_TEST(call_needs_a_function_and_a_stack_and_is_no_weft_thread)
{
    weft_word result;
    weft_tid stackless;
    REQUIRE_EQ(weft_foreign_call(NULL, 0, NULL), WEFT_EINVAL);
    REQUIRE_EQ(weft_foreign_call_interruptible(NULL, 0, NULL, WEFT_NEVER), WEFT_EINVAL);
    REQUIRE(weft_foreign_call(call_from_inside, 0, &result) == 0 && result);
    REQUIRE_OK(weft_spawn_stackless(call_without_a_stack, 0, NULL, &stackless));
    REQUIRE_EQ(finish(stackless), WEFT_ECONTEXT);
}

WEFT_TEST(long_calls_hand_their_capabilities_on_and_keep_errno)
{
    enum { CALLERS = 10 };
    weft_tid callers[CALLERS];
    line = open_ends(blocking(PIPE));
    for (int i = 0; i < CALLERS; i++)
        callers[i] = start(call_plainly, 0);
    await_calls_begun(CALLERS);
    for (int i = 0; i < CALLERS; i++)
        await_blocked(callers[i], WEFT_WHY_FOREIGN);
    for (int i = 0; i < CALLERS; i++)
        write_byte(line.out, 'a');
    for (int i = 0; i < CALLERS; i++)
        REQUIRE_EQ(finish(callers[i]), 'a');
}

static int count_os_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

enum { LIMIT = 4, CROWD = 24 };

static weft_word crowd_the_limit(weft_word unused)
{
    weft_tid callers[CROWD];
    finish(start(call_plainly, unused)); /* so that the capability has a worker of weft's own */
    int before = count_os_threads();
    for (int i = 0; i < CROWD; i++)
        callers[i] = start(call_plainly, 0);
    for (int i = 0; i < CROWD; i++)
        await_blocked(callers[i], WEFT_WHY_FOREIGN);
    await_calls_begun(1 + LIMIT);
    REQUIRE_EQ(calls_inside, LIMIT);
    REQUIRE_EQ(weft_foreign_call_interruptible(add_one, 0, NULL, weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    for (int i = 0; i < CROWD; i++)
        REQUIRE(write(line.out, "b", 1) == 1 && weft_sleep(100 * WEFT_US) == 0 && calls_inside <= LIMIT);
    for (int i = 0; i < CROWD; i++)
        REQUIRE_EQ(finish(callers[i]), 'b');
    REQUIRE(count_os_threads() <=
            before + 2 * LIMIT); /* a worker that has just returned is not yet a spare */
    while (count_os_threads() > before)
        REQUIRE_OK(weft_sleep(20 * WEFT_MS));
    return 0;
}

HOST_TEST(spare_os_threads_are_bounded_and_retire)
{
    weft_runtime *rt = create_runtime((weft_config){.caps = 1, .foreign_limit = LIMIT});
    line = open_ends(blocking(PIPE));
    REQUIRE_EQ(write(line.out, "b", 1), 1);
    run_root(rt, crowd_the_limit, 0);
    REQUIRE_OK(weft_destroy(rt));
}

static weft_word call_then_catch(weft_word unused)
{
    weft_word result = call_plainly(unused), exception;
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    REQUIRE(weft_catch(&exception) && exception == 7);
    return result;
}

WEFT_TEST(throw_waits_for_a_plain_call_whose_result_stands)
{
    line = open_ends(blocking(PIPE));
    weft_tid caller = start(call_then_catch, 0);
    await_calls_begun(1);
    REQUIRE_OK(weft_cancel(caller, 7));
    REQUIRE_EQ(weft_join(caller, NULL, weft_after(3 * WEFT_MS)), WEFT_ETIMEDOUT);
    write_byte(line.out, 'c');
    REQUIRE_EQ(finish(caller), 'c');
    REQUIRE_OK(weft_cancel(weft_self(), 7));
    REQUIRE_EQ(call_then_catch(0), WEFT_ETHROWN);
    REQUIRE_EQ(calls_begun, 1);
}

static weft_word outcome;

static weft_word call_until_shutdown(weft_word is_interruptible)
{
    REQUIRE_OK(is_interruptible ? weft_foreign_call_interruptible(block_on_line, 0, &outcome, WEFT_NEVER)
                                : weft_foreign_call(block_on_line, 0, &outcome));
    REQUIRE_EQ(weft_foreign_call(add_one, 0, NULL), WEFT_ESHUTDOWN);
    return 0;
}

static weft_word leave_a_call_behind(weft_word is_interruptible)
{
    unsigned before = calls_begun;
    REQUIRE_OK(weft_spawn(call_until_shutdown, is_interruptible, NULL, NULL));
    await_calls_begun(before + 1);
    return 0;
}

static weft_word write_later(weft_word unused)
{
    usleep(3000);
    return write(line.out, "d", 1) + unused;
}

HOST_TEST(run_returns_during_a_plain_call_and_destroy_waits_for_it)
{
    line = open_ends(blocking(PIPE));
    for (unsigned caps = 1; caps <= 2; caps++, outcome = 0) {
        weft_runtime *rt = create_runtime((weft_config){.caps = caps});
        run_root(rt, leave_a_call_behind, false);
        pthread_t writer = start_outside(write_later, 0);
        REQUIRE_OK(weft_destroy(rt));
        REQUIRE_EQ(outcome, 'd');
        finish_outside(writer);
    }
}

HOST_TEST(destroy_breaks_an_interruptible_call)
{
    line = open_ends(blocking(PIPE));
    for (unsigned caps = 1; caps <= 2; caps++, outcome = 0) {
        weft_runtime *rt = create_runtime((weft_config){.caps = caps});
        run_root(rt, leave_a_call_behind, true);
        REQUIRE_OK(weft_destroy(rt));
        REQUIRE_EQ(outcome, WEFT_ERRNO(EINTR));
    }
}

static weft_word call_interruptibly(weft_word fn)
{
    weft_word result;
    REQUIRE_OK(weft_foreign_call_interruptible((weft_fn)fn, 0, &result, WEFT_NEVER));
    REQUIRE_EQ(errno, result == (weft_word)WEFT_ERRNO(EINTR) ? EINTR : EDOM);
    weft_mask(WEFT_UNMASKED);
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    REQUIRE(weft_catch(NULL));
    return result;
}

static weft_tid start_interruptible(weft_fn fn, weft_masking masking)
{
    unsigned before = calls_begun;
    weft_masking own = weft_mask(masking);
    weft_tid caller = start(call_interruptibly, (weft_word)fn);
    weft_mask(own);
    await_calls_begun(before + 1);
    await_blocked(caller, WEFT_WHY_FOREIGN_INTERRUPTIBLE);
    return caller;
}

static weft_word throw_at_a_call(weft_word masking)
{
    weft_tid caller = start_interruptible(block_on_line, masking);
    REQUIRE_OK(weft_throw_to(caller, 1));
    return finish(caller);
}

WEFT_TEST(throw_breaks_a_system_call_unless_the_caller_is_uninterruptible)
{
    line = open_ends(blocking(PIPE));
    REQUIRE_EQ(throw_at_a_call(WEFT_UNMASKED), WEFT_ERRNO(EINTR));
    REQUIRE_EQ(throw_at_a_call(WEFT_MASKED), WEFT_ERRNO(EINTR));
    weft_tid caller = start_interruptible(block_on_line, WEFT_UNINTERRUPTIBLE);
    REQUIRE_OK(weft_cancel(caller, 1));
    REQUIRE_EQ(weft_join(caller, NULL, weft_after(3 * WEFT_MS)), WEFT_ETIMEDOUT);
    write_byte(line.out, 'e');
    REQUIRE_EQ(finish(caller), 'e');
}

static weft_word block_twice(weft_word unused)
{
    REQUIRE_EQ(block_on_line(unused), WEFT_ERRNO(EINTR));
    return block_on_line(unused);
}

WEFT_TEST(signal_that_comes_before_the_system_call_is_not_the_last)
{
    line = open_ends(blocking(PIPE));
    weft_tid caller = start_interruptible(block_twice, WEFT_UNMASKED);
    REQUIRE_OK(weft_cancel(caller, 1));
    REQUIRE_EQ(finish(caller), WEFT_ERRNO(EINTR));
}

static weft_word nap(weft_word nanoseconds)
{
    return nanosleep(&(struct timespec){0, (long)nanoseconds}, NULL);
}

WEFT_TEST(deadline_breaks_a_system_call_and_no_later_one)
{
    weft_word result;
    line = open_ends(blocking(PIPE));
    REQUIRE(weft_foreign_call_interruptible(add_one, 1, &result, WEFT_NOW) == 0 && result == 2);
    weft_deadline deadline = weft_after(WEFT_MS);
    REQUIRE_OK(weft_foreign_call_interruptible(block_on_line, 0, &result, deadline));
    REQUIRE(result == (weft_word)WEFT_ERRNO(EINTR) && weft_now() >= deadline.at && !weft_catch(NULL));
    for (weft_ns lead = 0; lead < 200 * WEFT_US; lead += 5 * WEFT_US) {
        REQUIRE_OK(weft_foreign_call_interruptible(nap, 50 * WEFT_US, NULL, weft_after(lead)));
        REQUIRE(weft_foreign_call(nap, 100 * WEFT_US, &result) == 0 && result == 0);
    }
}

static void must_not_run(int number)
{
    REQUIRE_EQ(number, 0);
}

HOST_TEST(interrupt_gets_past_blocked_signals_and_leaves_a_host_its_handler)
{
    sigset_t all, after;
    sigfillset(&all);
    sigdelset(&all, SIGTERM);
    sigaction(SIGURG, &(struct sigaction){.sa_handler = must_not_run}, NULL);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    line = open_ends(blocking(PIPE));
    weft_runtime *rt = create_runtime((weft_config){.caps = 1});
    REQUIRE_EQ(run_root(rt, throw_at_a_call, WEFT_UNMASKED), WEFT_ERRNO(EINTR));
    REQUIRE_OK(weft_destroy(rt));
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    struct sigaction present;
    sigaction(SIGURG, NULL, &present);
    REQUIRE(sigismember(&after, SIGURG) && present.sa_handler == must_not_run);
}
