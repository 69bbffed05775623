/* A server with a thread leak, and the census that finds it. With --fixed there is none to find.
 *
 * Each request starts an auditor, which waits to hear the outcome. A request that is refused forgets to tell
 * it. The pool's workers are just as old as the leaked threads, and wait as they do, but they keep running. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <weft/census.h>
#include <weft/weft.h>

enum { WORKERS = 8, HOURS = 12, REQUESTS_AN_HOUR = 1000, REFUSED_ONE_IN = 250, SUSPICIOUS_HOURS = 2 };

static bool is_fixed;
static weft_mvar inboxes[WORKERS], replies;

static void check(int error)
{
    if (error) {
        fprintf(stderr, "leak: %s. %s\n", weft_strerror(error), weft_error_detail());
        exit(1);
    }
}

static weft_word audit(weft_word outcome)
{
    int error = weft_mvar_take((weft_mvar *)outcome, NULL, WEFT_NEVER);
    free((void *)outcome);
    return error;
}

/* It is not static, so that a program linked with -rdynamic has its name in the census. */
__attribute__((noinline)) void handle_request(weft_word request)
{
    weft_tid auditor;
    weft_mvar *outcome = calloc(1, sizeof *outcome);
    check(outcome ? 0 : WEFT_ENOMEM);
    check(weft_spawn(audit, (weft_word)outcome, &(weft_spawn_opts){.label = "auditor"}, &auditor));
    check(weft_yield()); /* a real one would read the request here */
    if (request % REFUSED_ONE_IN == 0 && !is_fixed)
        return; /* the leak */
    check(weft_mvar_put(outcome, request, WEFT_NEVER));
    check(weft_join(auditor, NULL, WEFT_NEVER));
}

static weft_word work(weft_word inbox)
{
    for (weft_word request; weft_mvar_take((weft_mvar *)inbox, &request, WEFT_NEVER) == 0;) {
        handle_request(request);
        if (weft_mvar_put(&replies, request, WEFT_NEVER) != 0)
            break;
    }
    return 0;
}

/* The operator is a plain OS thread, and the server goes on while it looks. */
static void *inspect(void *rt)
{
    weft_census_opts idle = {.min_idle = SUSPICIOUS_HOURS,
                             .group_by = WEFT_BY_LABEL | WEFT_BY_SITE | WEFT_BY_REASONS};
    printf("Threads that have not run for %d hours:\n", SUSPICIOUS_HOURS);
    check(weft_census_print(rt, &idle, stdout));
    check(weft_census_trace(rt, &idle));
    return NULL;
}

static weft_word await_inspector(weft_word inspector)
{
    return pthread_join(inspector, NULL);
}

static void serve_for_an_hour(void)
{
    for (weft_word request = 1; request <= REQUESTS_AN_HOUR; request++) {
        check(weft_mvar_put(&inboxes[request % WORKERS], request, WEFT_NEVER));
        check(weft_mvar_take(&replies, NULL, WEFT_NEVER));
    }
}

/* A real server would set weft_config.era_period instead of advancing the era by hand. */
static weft_word serve(weft_word unused)
{
    weft_runtime *rt = weft_current_runtime();
    for (int i = 0; i < WORKERS; i++)
        check(weft_spawn(work, (weft_word)&inboxes[i], &(weft_spawn_opts){.label = "worker"}, NULL));
    for (int hour = 0; hour < HOURS; hour++) {
        serve_for_an_hour();
        weft_era_advance(rt);
    }
    pthread_t inspector;
    int error = pthread_create(&inspector, NULL, inspect, rt);
    check(error ? WEFT_ERRNO(error) : 0);
    serve_for_an_hour();
    check(weft_foreign_call(await_inspector, inspector, NULL));
    return unused;
}

int main(int argc, char **argv)
{
    is_fixed = argc == 2 && strcmp(argv[1], "--fixed") == 0;
    if (argc > 1 && !is_fixed) {
        fputs("usage: leak [--fixed]\n", stderr);
        return 2;
    }
    weft_runtime *rt;
    check(weft_create(NULL, &rt));
    check(weft_run(rt, serve, 0, NULL));
    check(weft_destroy(rt));
    return 0;
}
