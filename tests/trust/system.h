/* A Linux that fails on demand. The linker sends this program's calls, and so the library's, through system.c. */
#ifndef WEFT_TESTS_TRUST_SYSTEM_H
#define WEFT_TESTS_TRUST_SYSTEM_H

#include <stdbool.h>

/* Let `skipped` requests for memory, mappings, OS threads and descriptors through, and refuse the next `count`. */
void system_refuse(long skipped, long count);

/* How many it has refused since then. */
long system_refusals(void);

/* Behave as an old or sandboxed kernel does. */
extern bool system_lacks_guard_regions, system_lacks_membarrier;

struct holdings {
    long blocks, mapped_bytes, os_threads, descriptors;
};

struct holdings system_holdings(void);
void require_holdings(struct holdings expected);

/* From /proc/self/statm. */
long address_space_bytes(void);
long resident_bytes(void);

#endif
