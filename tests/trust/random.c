/* Random programs, on friendly machines and on hostile ones.
 *
 * WEFT_RANDOM_SEED is the first seed. WEFT_RANDOM_JUDGE is a program that is given each eventlog to validate.
 * WEFT_SOAK_SECONDS makes the soak that long, and has it check that memory stays flat. */
#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"
#include "system.h"

enum { SAMPLE = 12, HANG_SECONDS = 50, TRACED_ROUND = 25, MEMORY_SLACK = 2 << 20 };

static const unsigned cap_counts[] = {1, 2, 8, 64};

/* Shared with the parent, which names the program that failed, crashed or hung. */
static struct attempt {
    uint64_t seed;
    unsigned caps;
    bool simulated;
} * attempt;

static struct tally tally;

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void supervise(void (*body)(void))
{
    attempt = mmap(NULL, sizeof *attempt, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(attempt != MAP_FAILED);
    attempt->seed = setting("WEFT_RANDOM_SEED", 1) - 1;
    pid_t child = fork();
    if (!child) {
        signal(SIGALRM, SIG_DFL);
        body();
        REQUIRE(tally.steps > 0);
        exit(0);
    }
    int status;
    REQUIRE_EQ(waitpid(child, &status, 0), child);
    if (status) {
        fprintf(stderr, "seed %" PRIu64 " on %u %s capabilities: %s\n", attempt->seed, attempt->caps,
                attempt->simulated ? "simulated" : "real",
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "failed");
        _exit(1); /* leaves Check the child's message */
    }
}

#define SUPERVISED_TEST(name)      \
    static void name##_body(void); \
    HOST_TEST(name)                \
    {                              \
        supervise(name##_body);    \
    }                              \
    static void name##_body(void)

static void run_next(weft_runtime *rt, weft_config config)
{
    *attempt = (struct attempt){attempt->seed + 1, config.caps, config.seed != 0};
    alarm(HANG_SECONDS);
    run_random_program(rt, config.caps, attempt->seed, &tally);
}

static void run_batch(weft_config config, size_t count)
{
    weft_runtime *rt = create(config);
    while (count--)
        run_next(rt, config);
    REQUIRE_OK(weft_destroy(rt));
}

static void run_sample(unsigned caps)
{
    run_batch((weft_config){.caps = caps}, 1 + test_scaled(SAMPLE));
}

/* A log that fails is left behind. */
static void run_traced(weft_config config)
{
    char path[] = "/tmp/weft-random-XXXXXX", *judge = getenv("WEFT_RANDOM_JUDGE");
    REQUIRE_OK(close(mkstemp(path)));
    config.eventlog = path;
    run_batch(config, 1);
    if (judge) {
        pid_t child;
        int status;
        REQUIRE_OK(posix_spawn(&child, judge, NULL, NULL, (char *[]){judge, path, NULL}, environ));
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    unlink(path);
}

SUPERVISED_TEST(random_programs_keep_their_invariants_on_real_threads)
{
    for (size_t i = 0; i < COUNT(cap_counts); i++)
        run_batch((weft_config){.caps = cap_counts[i]}, 2 + test_scaled(2 * SAMPLE));
    REQUIRE(tally.values && tally.exceptions && tally.timeouts && tally.deadlocks);
}

/* One seed drives the program and the simulation, so a failure can be repeated exactly. */
static weft_config simulated(unsigned caps)
{
    return (weft_config){.caps = caps, .seed = attempt->seed + 1};
}

SUPERVISED_TEST(random_programs_keep_their_invariants_in_simulation)
{
    for (size_t n = 0; n < 2 + test_scaled(SAMPLE); n++)
        for (size_t i = 0; i < COUNT(cap_counts); i++)
            run_batch(simulated(cap_counts[i]), 1);
    REQUIRE(tally.values && tally.exceptions && tally.timeouts && tally.deadlocks);
}

SUPERVISED_TEST(random_programs_leave_valid_traces)
{
    for (size_t i = 0; i < COUNT(cap_counts); i++) {
        run_traced((weft_config){.caps = cap_counts[i]});
        run_traced(simulated(cap_counts[i]));
    }
}

SUPERVISED_TEST(random_programs_run_without_guard_regions)
{
    system_lacks_guard_regions = true;
    run_sample(2);
}

SUPERVISED_TEST(random_programs_run_without_membarrier)
{
    system_lacks_membarrier = true;
    run_sample(2);
    run_sample(8);
}

SUPERVISED_TEST(random_programs_run_with_eight_capabilities_on_one_cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE_OK(sched_setaffinity(0, sizeof one, &one));
    run_sample(8);
}

static atomic_bool enough_signals;
static atomic_uint signals_taken;

static void take_signal(int number)
{
    (void)number;
    ADD(signals_taken, 1);
}

static void *signal_every_thread(void *unused)
{
    for (; !enough_signals; usleep(1000)) {
        DIR *tasks = opendir("/proc/self/task");
        for (struct dirent *task; (task = readdir(tasks));)
            if (task->d_name[0] != '.')
                tgkill(getpid(), (pid_t)strtol(task->d_name, NULL, 10), SIGPROF);
        closedir(tasks);
    }
    return unused;
}

SUPERVISED_TEST(random_programs_run_under_a_1_khz_signal)
{
    pthread_t profiler;
    REQUIRE_OK(sigaction(SIGPROF, &(struct sigaction){.sa_handler = take_signal}, NULL));
    REQUIRE_OK(pthread_create(&profiler, NULL, signal_every_thread, NULL));
    do
        run_sample(4);
    while (signals_taken < 100);
    enough_signals = true;
    REQUIRE_OK(pthread_join(profiler, NULL));
}

/* For repeating a failure: WEFT_RANDOM_SEED, with WEFT_CAPS, and WEFT_SEED if it was simulated. */
SUPERVISED_TEST(one_random_program)
{
    run_traced((weft_config){.caps = setting("WEFT_CAPS", 2), .seed = setting("WEFT_SEED", 0)});
}

/* Four runtimes live through all of it, so that whatever they keep shows. Stacks are given back a moment
 * after a burst, so it is the lowest reading in each quarter that must stay flat. */
SUPERVISED_TEST(soak)
{
    weft_ns length = (weft_ns)setting("WEFT_SOAK_SECONDS", 0) * WEFT_SECOND + 1, began = weft_now();
    long lowest[4] = {LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX};
    weft_runtime *lasting[COUNT(cap_counts)];
    for (size_t i = 0; i < COUNT(cap_counts); i++)
        lasting[i] = create((weft_config){.caps = cap_counts[i]});
    for (weft_ns elapsed = 0, round = 0; elapsed < length; elapsed = weft_now() - began, round++) {
        for (size_t i = 0; i < COUNT(cap_counts); i++)
            run_next(lasting[i], (weft_config){.caps = cap_counts[i]});
        run_batch(simulated(cap_counts[round % COUNT(cap_counts)]), 1);
        if (round % TRACED_ROUND == TRACED_ROUND - 1) {
            run_traced((weft_config){.caps = cap_counts[round % COUNT(cap_counts)]});
            run_traced(simulated(cap_counts[round % COUNT(cap_counts)]));
        }
        long resident = resident_bytes(), *low = &lowest[elapsed * 4 / length];
        *low = resident < *low ? resident : *low;
    }
    for (size_t i = 0; i < COUNT(cap_counts); i++)
        REQUIRE_OK(weft_destroy(lasting[i]));
    if (length == 1)
        return;
    printf("%s: %lu programs, %lu steps, %lu deadlocks audited; resident KiB by quarter: %ld %ld %ld %ld\n",
           weft_representation(), tally.programs, tally.steps, tally.deadlocks, lowest[0] >> 10,
           lowest[1] >> 10, lowest[2] >> 10, lowest[3] >> 10);
    REQUIRE(lowest[3] <= lowest[1] + lowest[1] / 10 + MEMORY_SLACK);
}
