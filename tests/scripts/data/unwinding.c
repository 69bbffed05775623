/* Stops for a debugger in a thread that has moved to another OS thread. */
#include <weft/weft.h>

static volatile weft_word sink;

static __attribute__((noinline)) void innermost(void)
{
    sink++;
}

static weft_word traveller(weft_word cap)
{
    int error = weft_pin(cap);
    innermost();
    return sink += error;
}

static weft_word root(weft_word cap)
{
    weft_tid t;
    return weft_spawn(traveller, cap, NULL, &t) || weft_join(t, NULL, WEFT_NEVER);
}

int main(void)
{
    weft_runtime *rt;
    return weft_create(&(weft_config){.caps = 2}, &rt) || weft_run(rt, root, 1, NULL) || weft_destroy(rt);
}
