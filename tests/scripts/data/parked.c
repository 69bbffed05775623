/* For test_linux_tools.py: threads parked in several ways or, given an argument, two that compute and yield. */
#include <signal.h>
#include <stdlib.h>
#include <weft/weft.h>

#define VISIBLE __attribute__((noinline))

static weft_mvar never;
static volatile int sink;

static weft_tid start(const char *label, weft_fn fn)
{
    weft_tid t = 0;
    if (weft_spawn(fn, 0, &(weft_spawn_opts){.label = label}, &t) != 0)
        abort();
    return t;
}

static VISIBLE void wait_inner(void)
{
    sink = weft_mvar_take(&never, NULL, weft_after(1000 * WEFT_SECOND));
}

static weft_word wait_outer(weft_word unused)
{
    wait_inner();
    return unused + sink;
}

static weft_word read_for_ever(weft_word unused)
{
    return unused + weft_mvar_read(&never, NULL, WEFT_NEVER);
}

static weft_step_next take_a_step(weft_step *step)
{
    return step->status ? weft_step_done(step, 0)
                        : weft_step_wait(step, weft_on_take(&never, NULL), WEFT_NEVER);
}

static VISIBLE void all_parked(void)
{
    raise(SIGABRT);
    sink++;
}

static weft_word park(weft_word unused)
{
    weft_set_label(weft_self(), "root");
    start("waiter", wait_outer);
    start("reader", read_for_ever);
    weft_spawn_stackless(take_a_step, 0, &(weft_spawn_opts){.label = "steps"}, NULL);
    sink = weft_sleep(WEFT_MS);
    start("new\nborn", wait_outer);
    all_parked();
    return unused + sink;
}

static VISIBLE void compute(void)
{
    for (volatile int i = 0; i < 10; i++)
        sink++;
}

static VISIBLE void spin_inner(void)
{
    compute();
    sink = weft_yield();
}

static weft_word spin_outer(weft_word unused)
{
    for (int i = 0; i < 5000000; i++)
        spin_inner();
    return unused;
}

static weft_word spin(weft_word unused)
{
    weft_tid threads[] = {start("first", spin_outer), start("second", spin_outer)};
    return unused + weft_join(threads[0], NULL, WEFT_NEVER) + weft_join(threads[1], NULL, WEFT_NEVER);
}

int main(int argc, char **argv)
{
    (void)argv;
    weft_runtime *rt = NULL;
    return weft_create(&(weft_config){.caps = 1}, &rt) || weft_run(rt, argc > 1 ? spin : park, 0, NULL) ||
           weft_destroy(rt);
}
