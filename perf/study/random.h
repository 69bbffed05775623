/* Seeded choices, so that every contestant is given the same work. */
#ifndef WEFT_STUDY_RANDOM_H
#define WEFT_STUDY_RANDOM_H

#include <stdint.h>

/* The high half of Knuth's 64-bit linear congruential generator. */
static inline uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 32;
}

#endif
