/* Linux's perf counters. A set names them for a runtime; each OS thread opens a meter of its own. */
#ifndef WEFT_TRACE_COUNTERS_H
#define WEFT_TRACE_COUNTERS_H

#include <weft/trace.h>

typedef struct counter_set counter_set;

/* Counters that one system call reads. */
typedef struct counter_group {
    int leader;
    bool software;
    unsigned size;
    uint8_t members[WEFT_MAX_COUNTERS];
} counter_group;

typedef struct counter_meter {
    unsigned count, group_count;
    int fds[WEFT_MAX_COUNTERS];
    counter_group groups[WEFT_MAX_COUNTERS];
    uint64_t last[WEFT_MAX_COUNTERS];
} counter_meter;

/* What was counted between two readings. */
typedef struct counter_reading {
    uint64_t values[WEFT_MAX_COUNTERS];
    bool estimated;
} counter_reading;

/* Look up a list of names, and try each on this machine. weft_error_detail() explains a failure.
 * Returns: WEFT_EINVAL, WEFT_ELIMIT, WEFT_ENOTSUP, WEFT_ENOMEM or WEFT_ERRNO(). */
int weft__counters_choose(const char *names, counter_set **out);
void weft__counters_free(counter_set *set);
unsigned weft__counters_count(const counter_set *set);
const char *weft__counters_name(const counter_set *set, unsigned index);

/* Start counting the calling OS thread. After a failure the meter reads nothing. */
int weft__meter_open(counter_meter *meter, const counter_set *set);
void weft__meter_read(counter_meter *meter, counter_reading *out);
void weft__meter_close(counter_meter *meter);

/* Note [Multiplexing]
 * ~~~~~~~~~~~~~~~~~~~
 * When counters outnumber the hardware's, Linux takes turns among them every few milliseconds. Most runs
 * of a green thread are far shorter, and lie wholly inside a turn or wholly outside. So a count is scaled
 * by the counter's share of its whole life, which is right on average over many runs.
 * Rejected: its share of the run itself, which is 1 or 0, and would lose all that was not counted. */
static inline uint64_t weft__counter_scale(uint64_t count, uint64_t time_enabled, uint64_t time_running)
{
    if (time_running == time_enabled || time_running == 0)
        return count;
    return (uint64_t)((double)count * (double)time_enabled / (double)time_running + 0.5);
}

#endif
