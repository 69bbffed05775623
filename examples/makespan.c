/* Comparing policies by the time that a program takes, in a simulation and on the real machine.
 *
 *   makespan [CAPS...]    simulated times; default: 2, 16 and 128 capabilities
 *   makespan --real       simulated and real times on 2 capabilities, side by side */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/policy.h>
#include <weft/sim.h>
#include <weft/weft.h>

enum { RUNS = 5, TASKS = 1024, STAGES = 8, ITEMS = 128, BURSTS = 64 };

static void must(int status)
{
    if (status) {
        fprintf(stderr, "%s: %s\n", weft_strerror(status), weft_error_detail());
        exit(EXIT_FAILURE);
    }
}

static void work(weft_ns cost)
{
    if (!weft_sim_spend(cost))
        for (weft_ns end = weft_now() + cost; weft_now() < end;)
            continue;
}

static void fork_join(weft_fn fn, size_t count, weft_word first, weft_word step)
{
    weft_tid threads[count];
    for (size_t i = 0; i < count; i++)
        must(weft_spawn(fn, first + i * step, NULL, &threads[i]));
    for (size_t i = 0; i < count; i++)
        must(weft_join(threads[i], NULL, WEFT_NEVER));
}

/* One thread spawns all the tasks, of 10 to 70 µs. */
static weft_word task(weft_word index)
{
    work((weft_ns)(1 + index % 7) * 10 * WEFT_US);
    return 0;
}

static void flat(void)
{
    fork_join(task, TASKS, 0, 1);
}

/* Divide and conquer, down to leaves of 40 µs. */
static weft_word branch(weft_word leaves)
{
    if (leaves > 1)
        fork_join(branch, 2, leaves / 2, 0);
    else
        work(40 * WEFT_US);
    return 0;
}

static void tree(void)
{
    branch(TASKS);
}

/* Stages of 40 µs an item, joined by mailboxes. */
static weft_mvar mailboxes[STAGES];

static weft_word stage(weft_word index)
{
    for (int item = 0; item < ITEMS; item++) {
        if (index > 0)
            must(weft_mvar_take(&mailboxes[index - 1], NULL, WEFT_NEVER));
        work(40 * WEFT_US);
        if (index + 1 < STAGES)
            must(weft_mvar_put(&mailboxes[index], 0, WEFT_NEVER));
    }
    return 0;
}

static void pipeline(void)
{
    fork_join(stage, STAGES, 0, 1);
}

/* Serial stretches of 100 µs, long enough for the others to fall asleep, between bursts of 4 short tasks. */
static void bursts(void)
{
    for (int burst = 0; burst < BURSTS; burst++) {
        work(100 * WEFT_US);
        fork_join(task, 4, 0, 1);
    }
}

static const struct program {
    const char *name;
    void (*body)(void);
} programs[] = {{"flat", flat}, {"tree", tree}, {"pipeline", pipeline}, {"bursts", bursts}};

static weft_word timed(weft_word program)
{
    weft_ns start = weft_now();
    ((const struct program *)program)->body();
    return weft_now() - start;
}

static int by_size(const void *a, const void *b)
{
    return (*(const weft_word *)a > *(const weft_word *)b) - (*(const weft_word *)a < *(const weft_word *)b);
}

static double median_ms(const struct program *program, const char *policy, unsigned caps, bool is_real)
{
    weft_word times[RUNS];
    for (int run = 0; run < RUNS; run++) {
        weft_config config = {.caps = caps,
                              .policy = weft_policy_named(policy),
                              .seed = is_real ? 0 : run + 1,
                              .sim_model = &(weft_sim_model){.steady = true}};
        weft_runtime *rt;
        must(weft_create(&config, &rt));
        must(weft_run(rt, timed, (weft_word)program, &times[run]));
        must(weft_destroy(rt));
    }
    qsort(times, RUNS, sizeof *times, by_size);
    weft_word median = times[RUNS / 2];
    return (double)median / WEFT_MS;
}

static void print_row(const struct program *program, const char *policy, char **cap_counts)
{
    printf("%-8s  %-7s", program->name, policy);
    if (strcmp(cap_counts[0], "--real") == 0) {
        double simulated = median_ms(program, policy, 2, false), real = median_ms(program, policy, 2, true);
        printf("  simulated %5.1f ms  real %5.1f ms  error %+3.0f%%", simulated, real,
               100 * (simulated / real - 1));
    } else {
        for (; *cap_counts; cap_counts++) {
            char *end;
            unsigned long caps = strtoul(*cap_counts, &end, 10);
            must(*end || !caps || caps > WEFT_MAX_CAPS ? WEFT_EINVAL : 0);
            printf("  %lu caps %5.2f ms", caps, median_ms(program, policy, caps, false));
        }
    }
    putchar('\n');
}

int main(int argc, char **argv)
{
    static const char *const policies[] = {"default", "ghc", "go"};
    static char *usual[] = {"2", "16", "128", NULL};
    for (int program = 0; program < 4; program++)
        for (int policy = 0; policy < 3; policy++)
            print_row(&programs[program], policies[policy], argc > 1 ? argv + 1 : usual);
    return 0;
}
