/* Block a million threads at once. Each first checks that a guard lies within its stack's size below it. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft/weft.h>

enum { THREADS = 1000000, STACK = 16 << 10, LOOK_BELOW = STACK + (16 << 10) };

static weft_mvar gate;
static long started, guarded;

/* Linux answers EFAULT for a path that it cannot read. */
static weft_word probe_and_wait(weft_word unused)
{
    const char *below = (const char *)__builtin_frame_address(0) - LOOK_BELOW;
    guarded += access(below, F_OK) != 0 && errno == EFAULT;
    started++;
    return weft_mvar_read(&gate, &unused, WEFT_NEVER);
}

static weft_word spawn_all(weft_word unused)
{
    int error = 0;
    for (long i = 0; i < THREADS && !error; i++)
        error = weft_spawn(probe_and_wait, unused, NULL, NULL);
    while (started < THREADS && !error)
        error = weft_yield();
    return error;
}

int main(void)
{
    weft_runtime *rt;
    weft_word error;
    if (weft_create(&(weft_config){.caps = 1, .stack_size = STACK}, &rt) ||
        weft_run(rt, spawn_all, 0, &error))
        return 1;
    if (error)
        puts(weft_strerror((int)error));
    else
        printf("%ld guarded\n", guarded);
    return weft_destroy(rt) != 0;
}
