/* One OS thread pays for a memory fence in all the others. */
#ifndef WEFT_OS_FENCE_H
#define WEFT_OS_FENCE_H

#include <linux/membarrier.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* False on a kernel, or in a sandbox, that has no membarrier. */
static inline bool enable_remote_fence(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

/* When this returns true, every thread of the process has passed a full fence since it was called. */
static inline bool remote_fence(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

#endif
