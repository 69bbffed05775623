/* Finding bugs by sweeping seeds. Each of these programs almost always works on a real machine.
 *
 *   sweep                 search for a seed that breaks each
 *   WEFT_SEED=N sweep     run each once with that seed; WEFT_EVENTLOG=... sweep NAME records one */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/sim.h>
#include <weft/weft.h>

enum { MOST_SEEDS = 1000 };

static struct {
    weft_mutex locks[2];
    weft_word balance;
} bank;

/* The bug: the lock is let go between the read and the write. */
static weft_word deposit(weft_word unused)
{
    (void)unused;
    int error = weft_mutex_lock(&bank.locks[0], WEFT_NEVER);
    weft_word seen = bank.balance;
    if (error || (error = weft_mutex_unlock(&bank.locks[0])) ||
        (error = weft_mutex_lock(&bank.locks[0], WEFT_NEVER)))
        return error;
    bank.balance = seen + 1;
    return weft_mutex_unlock(&bank.locks[0]);
}

/* The bug: each direction takes the two locks in its own order. */
static weft_word transfer(weft_word from)
{
    int error = weft_mutex_lock(&bank.locks[from], WEFT_NEVER);
    if (error)
        return error;
    if (!(error = weft_mutex_lock(&bank.locks[!from], WEFT_NEVER))) {
        bank.balance++;
        weft_mutex_unlock(&bank.locks[!from]);
    }
    weft_mutex_unlock(&bank.locks[from]);
    return error;
}

static const struct program {
    const char *name;
    weft_fn thread;
} programs[] = {{"deposit", deposit}, {"transfer", transfer}};

/* Returns what went wrong, or NULL. */
static weft_word run_pair(weft_word thread)
{
    weft_tid pair[2];
    weft_word result = 0;
    int error = 0;
    for (int i = 0; i < 2 && !error; i++)
        error = weft_spawn((weft_fn)thread, i, NULL, &pair[i]);
    for (int i = 0; i < 2 && !error; i++)
        if (!(error = weft_join(pair[i], &result, WEFT_NEVER)))
            error = (int)result;
    return (weft_word)(error ? weft_strerror(error) : bank.balance != 2 ? "an update was lost" : NULL);
}

/* Seed 0 leaves the choice to WEFT_SEED. */
static const char *try(const struct program *program, uint64_t seed)
{
    weft_runtime *rt;
    weft_word fault;
    memset(&bank, 0, sizeof bank);
    int error = weft_create(&(weft_config){.seed = seed}, &rt);
    if (error || (error = weft_run(rt, run_pair, (weft_word)program->thread, &fault)) ||
        (error = weft_destroy(rt))) {
        fprintf(stderr, "%s: %s\n", weft_strerror(error), weft_error_detail());
        exit(EXIT_FAILURE);
    }
    return (const char *)fault;
}

static void sweep(const struct program *program)
{
    for (uint64_t seed = 1; seed <= MOST_SEEDS; seed++) {
        const char *fault = try(program, seed);
        if (fault) {
            printf("%s: %s; replay with WEFT_SEED=%" PRIu64 "\n", program->name, fault, seed);
            return;
        }
    }
    printf("%s: no fault in %d seeds\n", program->name, MOST_SEEDS);
}

int main(int argc, char **argv)
{
    for (const struct program *program = programs; program < programs + 2; program++) {
        if (argc > 1 && strcmp(argv[1], program->name) != 0)
            continue;
        if (getenv("WEFT_SEED")) {
            const char *fault = try(program, 0);
            printf("%s: %s\n", program->name, fault ? fault : "no fault");
        } else {
            sweep(program);
        }
    }
    return 0;
}
