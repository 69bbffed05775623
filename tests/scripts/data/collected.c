/* Stops the world from a thread, a step and an OS thread, and once while a trace ends and another starts. */
#include <stdlib.h>
#include <weft/trace.h>
#include <weft/weft.h>
#include <weft/world.h>

static weft_runtime *rt;

static void check(int error)
{
    if (error)
        abort();
}

static weft_word pause_once(weft_word unused)
{
    check(weft_world_stop(rt, WEFT_NEVER, NULL));
    check(weft_world_resume(rt));
    return unused;
}

static weft_step_next end_as_stopper(weft_step *step)
{
    check(weft_world_stop(rt, WEFT_NEVER, NULL));
    return weft_step_done(step, 0);
}

static weft_word root(weft_word unused)
{
    weft_tid t;
    check(weft_world_stop(rt, WEFT_NEVER, NULL));
    check(weft_trace_stop(rt));
    check(weft_trace_start(rt, "second.eventlog", NULL));
    check(weft_world_resume(rt));
    pause_once(0);
    check(weft_spawn_stackless(end_as_stopper, 0, NULL, &t));
    check(weft_join(t, NULL, WEFT_NEVER));
    check(weft_foreign_call(pause_once, 0, NULL));
    return unused;
}

int main(void)
{
    check(weft_create(&(weft_config){.caps = 2, .eventlog = "first.eventlog"}, &rt));
    check(weft_run(rt, root, 0, NULL));
    pause_once(0);
    return weft_destroy(rt) != 0;
}
