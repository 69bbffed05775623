/* Boehm's collector, unmodified, keeps alive the objects that only parked threads point to.
 * With --blind it is not shown weft's roots, and frees them.
 *
 * Boehm scans each OS thread from its stack pointer to its stack's base, which makes no sense while that is on
 * a weft stack. So it may not collect by itself. A stackless thread does it, once weft has stopped the world:
 * then every worker is on its own stack, provided that none is in a foreign call. */
/* pkg-config: bdw-gc */
#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_mark.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>
#include <weft/world.h>

enum { OBJECTS = 3000 };

static weft_runtime *rt;
static GC_push_other_roots_proc push_os_threads;
static _Thread_local bool is_registered;

static GC_hidden_pointer watched[OBJECTS]; /* Boehm clears each when it frees the object */
static weft_mvar go_on, mailbox;

static void check(int error)
{
    if (error) {
        fprintf(stderr, "boehm: %s. %s\n", weft_strerror(error), weft_error_detail());
        exit(1);
    }
}

static void register_worker(void *unused)
{
    (void)unused;
    struct GC_stack_base base;
    is_registered = GC_get_stack_base(&base) == GC_SUCCESS && GC_register_my_thread(&base) == GC_SUCCESS;
}

static void unregister_worker(void *unused)
{
    (void)unused;
    if (is_registered)
        GC_unregister_my_thread();
}

static void push_range(void *unused, const void *low, const void *high)
{
    (void)unused;
    GC_push_all_eager((void *)low, (void *)high);
}

static void push_slot(void *unused, weft_word *slot, weft_slot_kind kind)
{
    (void)kind;
    push_range(unused, slot, slot + 1);
}

static void push_roots(void)
{
    push_os_threads();
    check(weft_visit_roots(rt, &(weft_visitor){.slot = push_slot, .range = push_range}));
}

static weft_step_next collect_step(weft_step *step)
{
    int error = weft_world_stop(rt, WEFT_NEVER, NULL);
    if (error == WEFT_EYIELD)
        return weft_step_yield(step);
    check(error);
    GC_enable();
    GC_gcollect();
    GC_disable();
    weft_word alive = 0;
    for (size_t i = 0; i < OBJECTS; i++)
        alive += watched[i] != 0;
    check(weft_world_resume(rt));
    return weft_step_done(step, alive);
}

/* Returns how many of the objects are left. */
static size_t collect(void)
{
    weft_tid collector;
    weft_word alive;
    check(weft_spawn_stackless(collect_step, 0, NULL, &collector));
    check(weft_join(collector, &alive, WEFT_NEVER));
    return alive;
}

static weft_word make_object(weft_word i)
{
    weft_word *object = GC_MALLOC(sizeof *object);
    check(object ? 0 : WEFT_ENOMEM);
    *object = i;
    watched[i] = GC_HIDE_POINTER(object);
    check(GC_general_register_disappearing_link((void **)&watched[i], object) ? WEFT_ENOMEM : 0);
    return (weft_word)object;
}

/* An object is held in one of three ways: on a stack, as a value waiting to be put, or as a result. */
static weft_word hold(weft_word i)
{
    weft_word object = make_object(i);
    if (i % 3 == 1)
        return weft_mvar_put(&mailbox, object, WEFT_NEVER) ? 1 : 0;
    return i % 3 == 0 && weft_mvar_read(&go_on, NULL, WEFT_NEVER) ? 1 : object;
}

static void await_rest(weft_tid t)
{
    for (weft_status status; check(weft_thread_status(t, &status)), status == WEFT_STATUS_RUNNING;)
        check(weft_yield());
}

static weft_word demonstrate(weft_word is_blind)
{
    static weft_tid holders[OBJECTS];
    check(weft_mvar_put(&mailbox, 0, WEFT_NEVER));
    for (size_t i = 0; i < OBJECTS; i++)
        check(weft_spawn(hold, i, NULL, &holders[i]));
    for (size_t i = 0; i < OBJECTS; i++)
        await_rest(holders[i]);
    printf("alive while their threads are parked: %zu of %d\n", collect(), OBJECTS);
    if (is_blind)
        return 0;

    weft_word object, sum = 0;
    check(weft_mvar_put(&go_on, 0, WEFT_NEVER));
    for (size_t i = 0; i <= OBJECTS / 3; i++) {
        check(weft_mvar_take(&mailbox, &object, WEFT_NEVER));
        sum += object ? *(weft_word *)object : 0;
    }
    for (size_t i = 0; i < OBJECTS; i++) {
        check(weft_join(holders[i], &object, WEFT_NEVER));
        sum += object ? *(weft_word *)object : 0;
    }
    printf("sum of their contents: %zu\n", sum);
    printf("alive once the threads are gone: %zu of %d\n", collect(), OBJECTS);
    return 0;
}

int main(int argc, char **argv)
{
    bool is_blind = argc == 2 && strcmp(argv[1], "--blind") == 0;
    if (argc > 1 && !is_blind) {
        fputs("usage: boehm [--blind]\n", stderr);
        return 2;
    }
    GC_INIT();
    GC_allow_register_threads();
    GC_disable();
    push_os_threads = GC_get_push_other_roots();
    if (!is_blind)
        GC_set_push_other_roots(push_roots);
    weft_config config = {.hooks = {.worker_start = register_worker, .worker_stop = unregister_worker}};
    check(weft_create(&config, &rt));
    check(weft_run(rt, demonstrate, is_blind, NULL));
    check(weft_destroy(rt));
    return 0;
}
