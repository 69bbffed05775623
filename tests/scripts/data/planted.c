/* A user's program with the bug that its argument names, in a weft thread. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/weft.h>

static volatile int unguarded;
static volatile size_t past_the_end = 8;

/* The sleep keeps each thread on its capability until the other has written too. */
static weft_word planted_race(weft_word arg)
{
    for (int i = 0; i < 20; i++) {
        unguarded++;
        usleep(1000);
    }
    return arg;
}

static weft_word planted_heap_overflow(weft_word arg)
{
    volatile char *bytes = malloc(past_the_end);
    if (weft_yield() == 0)
        bytes[past_the_end] = 1;
    free((void *)bytes);
    return arg;
}

/* The frame's red zones must outlast a move to another OS thread. */
static weft_word planted_stack_overflow(weft_word arg)
{
    char bytes[8] = "";
    char *volatile hidden = bytes;
    if (weft_pin(!weft_current_cap()) == 0)
        hidden[past_the_end] = 1;
    return arg + bytes[0];
}

static weft_word on_both_capabilities(weft_word fn)
{
    weft_tid threads[2];
    for (unsigned cap = 0; cap < 2; cap++)
        if (weft_spawn((weft_fn)fn, 0, &(weft_spawn_opts){.pinned = true, .cap = cap}, &threads[cap]))
            return 1;
    return weft_join(threads[0], NULL, WEFT_NEVER) || weft_join(threads[1], NULL, WEFT_NEVER);
}

int main(int argc, char **argv)
{
    weft_fn fn = argc < 2                       ? planted_race
                 : strcmp(argv[1], "heap") == 0 ? planted_heap_overflow
                                                : planted_stack_overflow;
    weft_runtime *rt;
    return weft_create(&(weft_config){.caps = 2}, &rt) ||
           weft_run(rt, on_both_capabilities, (weft_word)fn, NULL) || weft_destroy(rt);
}
