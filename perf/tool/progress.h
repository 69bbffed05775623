/* A progress bar on standard error, which appears only once the work has proved long. */
#ifndef WEFT_TOOL_PROGRESS_H
#define WEFT_TOOL_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    int64_t next_draw; /* microseconds; 0 before the work starts */
    bool drawn;
} progress;

void progress_show(progress *p, double fraction);
void progress_end(progress *p);

#endif
