/* Random programs, on real threads and in simulation.
 *
 * WEFT_RANDOM_SEED is the first seed. WEFT_RANDOM_JUDGE is a program that is given each eventlog to validate. */
#include "random.h"

#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit.h"

enum { HANG_SECONDS = 50 };

const unsigned cap_counts[4] = {1, 2, 8, 64};

/* Shared with the parent, which names the program that failed, crashed or hung. */
struct attempt {
    uint64_t seed;
    unsigned caps;
    bool simulated;
};
static struct attempt *attempt;

struct tally tally;

uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

void supervise(void (*body)(void))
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

void run_next(weft_runtime *rt, weft_config config)
{
    *attempt = (struct attempt){attempt->seed + 1, config.caps, config.seed != 0};
    alarm(HANG_SECONDS);
    run_random_program(rt, config.caps, attempt->seed, &tally);
}

void run_batch(weft_config config, size_t count)
{
    weft_runtime *rt = create(config);
    while (count--)
        run_next(rt, config);
    REQUIRE_OK(weft_destroy(rt));
}

void run_traced(weft_config config)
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
    for (size_t i = 0; i < COUNT_OF(cap_counts); i++)
        run_batch((weft_config){.caps = cap_counts[i]}, 2 + test_scaled(2 * SAMPLE));
    REQUIRE(tally.values && tally.exceptions && tally.timeouts && tally.deadlocks);
}

weft_config simulated(unsigned caps)
{
    return (weft_config){.caps = caps, .seed = attempt->seed + 1};
}

SUPERVISED_TEST(random_programs_keep_their_invariants_in_simulation)
{
    for (size_t n = 0; n < 2 + test_scaled(SAMPLE); n++)
        for (size_t i = 0; i < COUNT_OF(cap_counts); i++)
            run_batch(simulated(cap_counts[i]), 1);
    REQUIRE(tally.values && tally.exceptions && tally.timeouts && tally.deadlocks);
}

/* Few programs leave a thread queued beside a sleeper, so a sanitizer's small sample goes on until one has. */
SUPERVISED_TEST(random_programs_neither_starve_nor_idle_under_the_default_policy)
{
    enum { MOST = 4 + 2 * SAMPLE };
    for (size_t n = 0; n < 4 + test_scaled(2 * SAMPLE) || (n < MOST && !sleepers_audited); n++) {
        weft_config config = simulated(cap_counts[n % COUNT_OF(cap_counts)]);
        config.policy = weft_policy_named("default");
        run_batch(config, 1);
    }
    REQUIRE(waits_audited && sleepers_audited);
}

SUPERVISED_TEST(random_programs_leave_valid_traces)
{
    for (size_t i = 0; i < COUNT_OF(cap_counts); i++) {
        run_traced((weft_config){.caps = cap_counts[i]});
        run_traced(simulated(cap_counts[i]));
    }
}

/* For repeating a failure: WEFT_RANDOM_SEED, with WEFT_CAPS, and WEFT_SEED if it was simulated. */
SUPERVISED_TEST(one_random_program)
{
    run_traced((weft_config){.caps = setting("WEFT_CAPS", 2), .seed = setting("WEFT_SEED", 0)});
}
