/* Running random programs, each on the next seed. */
#ifndef WEFT_TESTS_TRUST_RANDOM_H
#define WEFT_TESTS_TRUST_RANDOM_H

#include "program.h"

enum { SAMPLE = 12 };

extern const unsigned cap_counts[4];
extern struct tally tally;

/* Run `body` in a child, and name the seed if that fails, crashes or hangs. */
void supervise(void (*body)(void));

#define SUPERVISED_TEST(name)      \
    static void name##_body(void); \
    HOST_TEST(name)                \
    {                              \
        supervise(name##_body);    \
    }                              \
    static void name##_body(void)

void run_next(weft_runtime *rt, weft_config config);
void run_batch(weft_config config, size_t count); /* on a runtime of their own */
void run_traced(weft_config config);              /* a log that is not valid is left behind */

/* One seed drives the next program and its simulation, so that a failure can be repeated exactly. */
weft_config simulated(unsigned caps);

/* A number from the environment. */
uint64_t setting(const char *name, uint64_t otherwise);

#endif
