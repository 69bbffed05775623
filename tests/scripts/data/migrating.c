/* Each failed system call's errno is read on the OS thread that made it, however often the thread moves. */
#include <stdio.h>
#include <unistd.h>
#include <weft/weft.h>

#ifdef LIBC_ERRNO
#undef errno
#define errno (*__errno_location())
#endif

static weft_word count_wrong_readings(weft_word rounds)
{
    weft_word wrong = 0;
    weft_tid self = weft_self();
    for (unsigned round = 0; round < rounds; round++) {
        unsigned cap = round % 2;
        errno = 0;
        wrong += weft_pin(cap) != 0 || weft_current_cap() != (int)cap || weft_self() != self;
        wrong += cap ? close(-1) == 0 || errno != EBADF : chdir("") == 0 || errno != ENOENT;
    }
    return wrong;
}

int main(void)
{
    weft_runtime *rt;
    weft_word wrong;
    if (weft_create(&(weft_config){.caps = 2}, &rt) || weft_run(rt, count_wrong_readings, 200, &wrong))
        return 1;
    printf("%d wrong\n", (int)wrong);
    return weft_destroy(rt) != 0;
}
