/* The eventlog's clock: the time-stamp counter where Linux itself trusts it, at half the price of clock_gettime. */
#include "trace/log.h"

#include <stdio.h>
#include <time.h>

static weft_ns monotonic(void *unused)
{
    (void)unused;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * WEFT_SECOND + now.tv_nsec;
}

#ifdef __x86_64__
#define CALIBRATION_TIME WEFT_MS

static uint64_t tsc_scale;

static bool linux_uses_tsc(void)
{
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
    if (!file)
        return false;
    char name[8];
    bool tsc = fgets(name, sizeof name, file) && strcmp(name, "tsc\n") == 0;
    (void)fclose(file);
    return tsc;
}

typedef struct clock_pair {
    uint64_t ticks;
    weft_ns time;
} clock_pair;

/* Both clocks at one instant: the tightest of a few tries, in case one is interrupted. */
static clock_pair read_both(void)
{
    clock_pair best = {0};
    uint64_t best_gap = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = __builtin_ia32_rdtsc();
        weft_ns time = monotonic(NULL);
        uint64_t gap = __builtin_ia32_rdtsc() - before;
        if (gap < best_gap) {
            best_gap = gap;
            best = (clock_pair){before + gap / 2, time};
        }
    }
    return best;
}

static void calibrate(void)
{
    if (!linux_uses_tsc())
        return;
    clock_pair start = read_both();
    clock_pair end = start;
    while (end.time - start.time < CALIBRATION_TIME)
        end = read_both();
    tsc_scale = (uint64_t)((double)(end.time - start.time) * 0x1p32 / (double)(end.ticks - start.ticks));
}
#endif

eventlog_clock weft__eventlog_clock(weft_ns (*simulated)(void *arg), void *arg)
{
    if (simulated)
        return (eventlog_clock){.read = simulated, .arg = arg, .origin = simulated(arg)};
#ifdef __x86_64__
    static pthread_once_t calibrated = PTHREAD_ONCE_INIT;
    pthread_once(&calibrated, calibrate);
    if (tsc_scale)
        return (eventlog_clock){.tsc_scale = tsc_scale, .origin = (int64_t)__builtin_ia32_rdtsc()};
#endif
    return (eventlog_clock){.read = monotonic, .origin = monotonic(NULL)};
}
