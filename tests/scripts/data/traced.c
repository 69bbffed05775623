/* Programs for test_eventlog.py to trace: `traced SCENE`, with the trace's settings in the environment. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/trace.h>
#include <weft/weft.h>

enum { RING = 6, ROUNDS = 40 };

static weft_runtime *rt;
static weft_mvar never, boxes[RING];
static atomic_bool enough;
static atomic_uint rounds_done;

#define MUST(call) must(call, #call)

static int must(int code, const char *call)
{
    if (code < 0) {
        fprintf(stderr, "%s: %s: %s\n", call, weft_strerror(code), weft_error_detail());
        exit(1);
    }
    return code;
}

static weft_tid start(const char *label, weft_fn fn, weft_word arg)
{
    weft_tid t = 0;
    MUST(weft_spawn(fn, arg, &(weft_spawn_opts){.label = label}, &t));
    return t;
}

static void finish(weft_tid t)
{
    int code = weft_join(t, NULL, WEFT_NEVER);
    MUST(code == WEFT_EKILLED ? 0 : code);
}

static weft_word wait_for_ever(weft_word unused)
{
    return weft_mvar_take(&never, NULL, WEFT_NEVER) == 0 ? unused : 1;
}

static weft_word pass_tokens(weft_word place)
{
    for (weft_word i = 0; i < 10; i++) {
        weft_span_begin("hop");
        MUST(weft_mvar_take(&boxes[place], NULL, WEFT_NEVER));
        MUST(i % 3 ? 0 : weft_migrate((place + i) % 2));
        MUST(weft_mvar_put(&boxes[(place + 1) % RING], i, WEFT_NEVER));
        weft_span_end();
    }
    return 0;
}

static weft_word fork_and_join(weft_word depth)
{
    if (depth == 0)
        return (weft_word)MUST(weft_yield());
    weft_tid child = start(NULL, fork_and_join, depth - 1);
    fork_and_join(depth - 1);
    finish(child);
    return 0;
}

static weft_word doze(weft_word microseconds)
{
    return (weft_word)usleep(microseconds);
}

static weft_word race_a_deadline(weft_word round)
{
    weft_tid child = start("caller", fork_and_join, 2);
    weft_clause clauses[] = {weft_on_take(&never, NULL), weft_on_join(child, NULL)};
    if (weft_select(clauses, 2, weft_after((weft_ns)round * 200)) != 1)
        MUST(weft_detach(child));
    MUST(weft_sleep(10 * WEFT_US));
    return (weft_word)MUST(weft_foreign_call(doze, round % 16 ? 0 : 3000, NULL));
}

static weft_word kill_threads(weft_word round)
{
    weft_tid victims[] = {start("victim", wait_for_ever, 0), start("doomed", wait_for_ever, 0)};
    MUST(weft_cancel(victims[0], round));
    MUST(weft_set_label(victims[1], "victim"));
    MUST(weft_throw_to(victims[1], round));
    finish(victims[0]);
    finish(victims[1]);
    return 0;
}

static weft_step_next count_down(weft_step *step)
{
    if (step->state-- == 0)
        return weft_step_done(step, 0);
    return step->state % 2 ? weft_step_yield(step) : weft_step_sleep(step, WEFT_US);
}

/* A little of everything, all at once. */
static void one_round(weft_word round)
{
    weft_tid threads[RING + 4];
    for (weft_word i = 0; i < RING; i++)
        threads[i] = start("ring", pass_tokens, i);
    threads[RING] = start("tree", fork_and_join, 4);
    threads[RING + 1] = start("racer", race_a_deadline, round);
    threads[RING + 2] = start("killer", kill_threads, round);
    MUST(weft_spawn_stackless(count_down, 6, &(weft_spawn_opts){.label = "steps"}, &threads[RING + 3]));
    MUST(weft_mvar_put(&boxes[0], 0, WEFT_NEVER));
    for (int i = 0; i < RING + 4; i++)
        finish(threads[i]);
    MUST(weft_mvar_take(&boxes[0], NULL, WEFT_NOW));
}

static weft_word busy(weft_word rounds)
{
    weft_trace_marker("begin");
    for (weft_word round = 0; round < rounds && !enough; round++, rounds_done++)
        one_round(round % ROUNDS);
    weft_trace_message("caf\xc3\xa9 \xff");
    return 0;
}

static void scene_busy(void)
{
    start("idler", wait_for_ever, 0);
    busy(ROUNDS);
}

static void scene_resize(void)
{
    weft_tid worker = start("busy", busy, ROUNDS / 2);
    for (unsigned i = 0; weft_join(worker, NULL, weft_after(WEFT_MS)) == WEFT_ETIMEDOUT; i++)
        MUST(weft_set_cap_count(rt, 2 + i % 3));
}

/* Three logs, 1.eventlog and so on, from the middle of the work. */
static void sample_work(void (*sample)(const char *path))
{
    start("idler", wait_for_ever, 0);
    weft_tid worker = start("busy", busy, UINTPTR_MAX);
    for (char path[] = "1.eventlog"; *path <= '3'; ++*path) {
        MUST(weft_sleep(10 * WEFT_MS));
        sample(path);
    }
    enough = true;
    finish(worker);
}

static void start_and_stop(const char *path)
{
    MUST(weft_trace_start(rt, path, NULL));
    MUST(weft_sleep(5 * WEFT_MS));
    MUST(weft_trace_stop(rt));
}

static void scene_late(void)
{
    sample_work(start_and_stop);
}

static void overflow_and_dump(const char *path)
{
    for (unsigned wanted = rounds_done + 20; rounds_done < wanted;)
        MUST(weft_sleep(100 * WEFT_US));
    MUST(weft_trace_dump(rt, path));
}

static void scene_flight(void)
{
    sample_work(overflow_and_dump);
}

static void scene_deadlock(void)
{
    MUST(weft_set_label(weft_self(), "root"));
    weft_tid idler = start("idler", wait_for_ever, 0);
    if (weft_join(idler, NULL, WEFT_NEVER) != WEFT_EDEADLOCK)
        exit(1);
}

static void scene_exit(void)
{
    busy(1);
    exit(0);
}

/* It runs until its standard input closes, and meanwhile hogs a capability. */
static void scene_server(void)
{
    MUST(weft_set_label(weft_self(), "hog"));
    start("idler", wait_for_ever, 0);
    busy(3);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF || !feof(stdin)) {
    }
}

static weft_word create_and_destroy(weft_word unused)
{
    weft_runtime *second = NULL;
    MUST(weft_create(NULL, &second));
    MUST(weft_destroy(second));
    return unused;
}

static void scene_second_runtime(void)
{
    MUST(weft_foreign_call(create_and_destroy, 0, NULL));
}

static weft_word play(weft_word scene)
{
    ((void (*)(void))scene)();
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"busy", scene_busy},     {"resize", scene_resize},        {"late", scene_late},
                  {"flight", scene_flight}, {"deadlock", scene_deadlock},    {"exit", scene_exit},
                  {"server", scene_server}, {"second", scene_second_runtime}};
    for (size_t i = 0; argc == 2 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            MUST(weft_create(&(weft_config){.caps = 2}, &rt));
            MUST(weft_run(rt, play, (weft_word)scenes[i].play, NULL));
            puts("finished");
            return MUST(weft_destroy(rt));
        }
    }
    return 2;
}
