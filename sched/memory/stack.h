/* Threads' stacks. Each has a guard below it, so that an overflow faults. A stack is *warm* while it holds memory,
 * and *cold* once that has gone back to Linux. Stacks of one size form a *class*.
 *
 * Note [Stacks are promised, then given]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * A spawn takes only a promise of a stack: a count, backed by address space that is already mapped. The
 * thread gets a real one when it first runs, usually the one that the last thread has just left warm.
 * Invariant: a class has a stack for each promise, and enough more to fill every capability's cache.
 * So a thread always finds a stack that no other capability is hoarding. */
#ifndef WEFT_MEMORY_STACK_H
#define WEFT_MEMORY_STACK_H

#include <weft/primitive.h>
#include <weft/runtime.h>

#include "memory/cache.h"
#include "os/sanitizer.h"

/* Class 0 has the runtime's default size. The others double from WEFT_MIN_STACK to WEFT_MAX_STACK. */
enum { STACK_CLASSES = 18 };

/* It is written as threads start and end. The alignment keeps two capabilities from writing one cache line. */
struct stack {
    _Alignas(CACHE_LINE) weft_link link;
    struct context *parked; /* where it waits for its next thread; NULL if it holds no memory */
    struct thread *owner;   /* for the report of an overflow */
    struct fiber fiber;     /* its bounds, above the guard */
    const char *deepest;    /* its lowest page that took memory, when memory/reclaim.c last looked; or NULL */
    struct worker *worker;  /* the only one that may run its thread, if that is bound; else NULL */
    struct stack_chunk *chunk;
    unsigned valgrind_id;
    uint8_t size_class;
    uint8_t stagger;     /* how many cache lines below its end the first frame is */
    bool is_guarded;     /* under the class's lock while it is cold, and otherwise its taker's */
    atomic_bool is_cold; /* written under the class's lock; a hint to others */
};

/* One mapping. Each stride of it is a guard with a stack above. */
struct stack_chunk {
    struct stack_chunk *next_in_pool, *next_in_class;
    struct stack_class *class;
    char *start;
    size_t stride, count;
    _Atomic size_t carved; /* rises under the class's lock; see chunk_carved() */
    enum chunk_guards {
        GUARDS_ON_DEMAND, /* a stack gets a guard region when it is taken */
        GUARDS_LOCKED_IN, /* all have their guard regions, and the host has locked the memory */
        GUARDS_MAPPED     /* all have a mapping for a guard */
    } guards;             /* under the class's lock */
    struct stack stacks[];
};

struct stack_class {
    struct depot depot; /* stacks that still hold memory; its lock guards the whole class */
    weft_link *cold;    /* stacks whose memory was given back */
    struct stack_chunk *carving, *newest;
    size_t stride, mapped, promised;
    size_t cached; /* the most that the capabilities' caches can hold */
    unsigned promise_batch;
};

struct stack_pool {
    struct stack_class classes[STACK_CLASSES];
    _Atomic(struct stack_chunk *) chunks; /* of all classes; it only grows */
    bool has_guard_regions;
    _Atomic size_t warm; /* stacks that are in use, or kept for reuse with their memory; only a count */
};

/* One capability's share of a class. */
struct stack_cache {
    struct cache warm;
    unsigned promises; /* not yet given to a thread */
};

/* Acquire: that many of its stacks are readable. Pairs with the release in carve(). */
INLINE size_t chunk_carved(const struct stack_chunk *chunk)
{
    return atomic_load_explicit(&chunk->carved, memory_order_acquire);
}

INLINE const char *stack_end(const struct stack *stack)
{
    return (const char *)stack->fiber.bottom + stack->fiber.size;
}

/* Where its first frame begins. */
INLINE void *stack_top(const struct stack *stack)
{
    return (char *)stack_end(stack) - (size_t)stack->stagger * CACHE_LINE;
}

INLINE bool is_on_stack(const struct stack *stack, const void *address)
{
    return (uintptr_t)address - (uintptr_t)stack->fiber.bottom < stack->fiber.size;
}

void weft__stacks_init(weft_runtime *rt, size_t default_size, unsigned caps);
int weft__stacks_allow_for(weft_runtime *rt, unsigned caps); /* before there are that many */
void weft__stacks_destroy(weft_runtime *rt);

/* The class of a size from 1 to WEFT_MAX_STACK. */
unsigned weft__stack_class_of(size_t size);

/* Returns: 0, WEFT_ENOMEM or WEFT_EMAPCOUNT. */
int weft__stacks_get_promises(weft_cap *cap, unsigned size_class);
void weft__stacks_return_promises(weft_cap *cap, unsigned size_class);

/* Keep a promise. NULL only if Linux has no memory for a guard just now; the promise then stands. */
struct stack *weft__stack_take(weft_cap *cap, unsigned size_class);

/* Choose stack_top() for a stack that holds no frames. */
void weft__stack_stagger(const weft_cap *cap, struct stack *stack);

/* Give back the memory of one batch of stacks that nobody has needed since the period began. False if there is
 * no such batch. */
bool weft__stacks_cool(weft_runtime *rt);

/* Returns whether there are stacks that may prove unneeded in the new period. */
bool weft__stacks_begin_period(weft_runtime *rt);

/* The stack that holds `address`, in its guard or above; or NULL. Safe in a signal handler. */
struct stack *weft__stack_around(weft_runtime *rt, const void *address);

/* memory/guard.c */

/* The size of the gap below each stack. */
size_t weft__guard_size(void);

/* Choose how a new chunk is guarded, and undo that. Returns: 0 or WEFT_EMAPCOUNT. */
int weft__guards_prepare(const struct stack_pool *pool, struct stack_chunk *chunk);
void weft__guards_release(const struct stack_chunk *chunk);

/* Before a cold stack is used, without the class's lock. False if Linux has no memory for the guard. */
bool weft__guard_install(struct stack *stack);

/* Free the page tables of a row of cold stacks that begins at index `first`, and return its length. */
size_t weft__guards_strip(struct stack_chunk *chunk, size_t first);

#endif
