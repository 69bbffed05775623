/* Mapping stacks, promising them, handing them out and taking their memory back.
 * See Note [Stacks are promised, then given]. */
#include "memory/stack.h"

#include <sys/mman.h>
#include <valgrind/valgrind.h>

#include "arch/context.h"
#include "core/worker.h"
#include "os/memory.h"

/* Capabilities trade stacks with the depot in batches. A larger batch takes the depot's lock less often, and leaves
 * more stacks lying unused in caches. */
enum {
    MOST_IN_BATCH = 16,
    MOST_IN_ALL_BATCHES = 256, /* so batches shrink as capabilities grow */
    SMALL_BATCH = 4, /* but not below this, or a tree of forks on 1,024 capabilities queues for the depot */
    BATCH_BYTES = 40 << 20, /* huge stacks go in smaller batches; those of 8 MiB still get SMALL_BATCH */
    PROMISES_PER_BATCH = 4  /* a promise takes no memory, so a batch of those is this many times larger */
};

enum {
    LARGEST_CHUNK = 1 << 30,            /* bytes of address space that are mapped ahead at once */
    MOST_GUARD_MAPPINGS_IN_CHUNK = 256, /* before Linux 6.13 each guard counts against vm.max_map_count */
};

/* In cache lines; see weft__stack_stagger(). The second is odd, so that 32 capabilities all have different offsets, and
 * large enough to clear a thread's hottest frames. */
enum { STAGGER_STEPS = 32, STAGGER_PER_CAP = 13 };

static size_t size_of_chunk(size_t count)
{
    return sizeof(struct stack_chunk) + count * sizeof(struct stack);
}

/* One page more makes up for the stagger. An odd number of pages spreads the tops over the TLB's sets. */
static size_t stride_for(size_t size)
{
    size_t page = weft__page_size();
    return ((ROUND_UP(size, page) + page + weft__guard_size()) / page | 1) * page;
}

void weft__stacks_init(weft_runtime *rt, size_t default_size, unsigned caps)
{
    rt->memory.stacks.has_guard_regions = weft__has_guard_regions();
    size_t most_in_batch = MIN(MOST_IN_BATCH, MAX(MOST_IN_ALL_BATCHES / caps, SMALL_BATCH));
    for (unsigned i = 0; i < STACK_CLASSES; i++) {
        struct stack_class *class = &rt->memory.stacks.classes[i];
        pthread_mutex_init(&class->depot.lock, NULL);
        class->stride = stride_for(i ? WEFT_MIN_STACK << (i - 1) : default_size);
        size_t in_batch = MIN(BATCH_BYTES / class->stride, most_in_batch);
        class->depot.batch_size = in_batch ? in_batch : 1;
        class->promise_batch = in_batch ? in_batch * PROMISES_PER_BATCH : 1;
    }
}

unsigned weft__stack_class_of(size_t size)
{
    unsigned size_class = 1;
    while (WEFT_MIN_STACK << (size_class - 1) < size)
        size_class++;
    return size_class;
}

/* Stacks begin at different offsets in their last page, or their hot frames would share a few cache sets. Neighbours
 * differ by one line, since a regular stride lets the processor prefetch the next thread's frames.
 * Capabilities that start threads at the same time take neighbouring stacks in turns, and that prefetching would then
 * snatch the frames that another core is using. So each capability has its own offset, and the guesses miss. */
void weft__stack_stagger(const weft_cap *cap, struct stack *stack)
{
    ASSERT(!stack->parked);
    stack->stagger =
        ((uintptr_t)stack / sizeof *stack + (size_t)cap->index * STAGGER_PER_CAP) % STAGGER_STEPS;
}

static void free_chunk(weft_runtime *rt, struct stack_chunk *chunk)
{
    weft__guards_release(chunk);
    if (chunk->start)
        munmap(chunk->start, chunk->count * chunk->stride);
    release(&rt->allocator, chunk, size_of_chunk(chunk->count));
}

static int add_chunk(weft_runtime *rt, struct stack_class *class, size_t count)
{
    struct stack_chunk *chunk = allocate(&rt->allocator, size_of_chunk(count), _Alignof(struct stack_chunk));
    if (!chunk)
        return WEFT_ENOMEM;
    *chunk =
        (struct stack_chunk){.class = class, weft__map_stacks(count * class->stride), class->stride, count};
    int error = chunk->start ? weft__guards_prepare(&rt->memory.stacks, chunk) : WEFT_ENOMEM;
    if (error) {
        free_chunk(rt, chunk);
        return error;
    }
    if (class->newest)
        class->newest->next_in_class = chunk;
    else
        class->carving = chunk;
    class->newest = chunk;
    class->mapped += count;
    /* Publishes the chunk to the load in weft__stack_around(). */
    while (!atomic_compare_exchange_weak(&rt->memory.stacks.chunks, &chunk->next_in_pool, chunk))
        continue;
    return 0;
}

/* Double the class if there is room for that, and otherwise map only what is lacking. */
static int promise(weft_runtime *rt, struct stack_class *class, size_t count)
{
    size_t needed = class->promised + count + class->cached;
    if (needed > class->mapped) {
        size_t lacking = needed - class->mapped;
        size_t most = rt->memory.stacks.has_guard_regions ? LARGEST_CHUNK / class->stride
                                                          : MOST_GUARD_MAPPINGS_IN_CHUNK;
        size_t ample = MIN(class->mapped, most);
        int error = ample > lacking && add_chunk(rt, class, ample) == 0 ? 0 : add_chunk(rt, class, lacking);
        if (error)
            return error;
    }
    class->promised += count;
    ASSERT(class->mapped >= class->promised + class->cached); /* Note [Stacks are promised, then given] */
    return 0;
}

int weft__stacks_allow_for(weft_runtime *rt, unsigned caps)
{
    int error = 0;
    for (unsigned i = 0; i < STACK_CLASSES && !error; i++) {
        struct stack_class *class = &rt->memory.stacks.classes[i];
        pthread_mutex_lock(&class->depot.lock);
        class->cached = 2 * class->depot.batch_size * caps;
        error = class->promised ? promise(rt, class, 0) : 0;
        pthread_mutex_unlock(&class->depot.lock);
    }
    return error;
}

int weft__stacks_get_promises(weft_cap *cap, unsigned size_class)
{
    struct stack_class *class = &cap->rt->memory.stacks.classes[size_class];
    charge_if_shared(cap, &class->depot, 1);
    pthread_mutex_lock(&class->depot.lock);
    unsigned count = class->promise_batch;
    int error = promise(cap->rt, class, count);
    if (error && count > 1)
        error = promise(cap->rt, class, count = 1);
    pthread_mutex_unlock(&class->depot.lock);
    cap->memory.stacks[size_class].promises = error ? 0 : count;
    return error;
}

void weft__stacks_return_promises(weft_cap *cap, unsigned size_class)
{
    struct stack_class *class = &cap->rt->memory.stacks.classes[size_class];
    charge_if_shared(cap, &class->depot, 1);
    pthread_mutex_lock(&class->depot.lock);
    class->promised -= class->promise_batch;
    pthread_mutex_unlock(&class->depot.lock);
    cap->memory.stacks[size_class].promises -= class->promise_batch;
}

static struct stack *carve(weft_runtime *rt, unsigned size_class)
{
    struct stack_class *class = &rt->memory.stacks.classes[size_class];
    while (chunk_carved(class->carving) == class->carving->count)
        class->carving = class->carving->next_in_class;
    struct stack_chunk *chunk = class->carving;
    size_t index = chunk_carved(chunk);
    char *bottom = chunk->start + index * chunk->stride + weft__guard_size();
    struct stack *stack = &chunk->stacks[index];
    *stack = (struct stack){.fiber = {bottom, chunk->stride - weft__guard_size(), NULL},
                            .chunk = chunk,
                            .size_class = size_class,
                            .is_guarded = chunk->guards != GUARDS_ON_DEMAND};
    stack->valgrind_id = VALGRIND_STACK_REGISTER(bottom, bottom + stack->fiber.size);
    /* Release: publishes the stack. Pairs with chunk_carved(). */
    atomic_store_explicit(&chunk->carved, index + 1, memory_order_release);
    return stack;
}

/* The caller holds the class's lock. */
static void put_cold(struct stack_pool *pool, struct stack *stack)
{
    struct stack_class *class = stack->chunk->class;
    stack->link.next = class->cold;
    class->cold = &stack->link;
    poke(&stack->is_cold, true);
    atomic_fetch_sub_explicit(&pool->warm, 1, memory_order_relaxed);
}

/* The depot has been found empty, but another capability may have filled it since. */
static struct stack *take_from_class(weft_cap *cap, unsigned size_class)
{
    struct stack_class *class = &cap->rt->memory.stacks.classes[size_class];
    struct stack *stack = (struct stack *)class->cold;
    weft_link *batch = stack ? NULL : weft__depot_pop(&class->depot);
    if (batch) {
        cap->memory.stacks[size_class].warm.items = batch->next;
        cap->memory.stacks[size_class].warm.room = 1;
        return (struct stack *)batch;
    }
    atomic_fetch_add_explicit(&cap->rt->memory.stacks.warm, 1, memory_order_relaxed);
    if (!stack)
        return carve(cap->rt, size_class);
    class->cold = stack->link.next;
    poke(&stack->is_cold, false);
    return stack;
}

struct stack *weft__stack_take(weft_cap *cap, unsigned size_class)
{
    struct stack_class *class = &cap->rt->memory.stacks.classes[size_class];
    struct stack *stack = (struct stack *)cache_take(&cap->memory.stacks[size_class].warm, &class->depot);
    if (stack)
        return stack;
    pthread_mutex_lock(&class->depot.lock);
    stack = take_from_class(cap, size_class);
    pthread_mutex_unlock(&class->depot.lock);
    if (weft__guard_install(stack)) /* outside the lock, which other capabilities would sleep on meanwhile */
        return stack;
    pthread_mutex_lock(&class->depot.lock);
    put_cold(&cap->rt->memory.stacks, stack);
    pthread_mutex_unlock(&class->depot.lock);
    return NULL;
}

static void forget_frames(struct stack *stack)
{
    if (stack->parked)
        fiber_forget(&stack->fiber);
    stack->parked = NULL;
}

/* Stacks that lie next to each other go back to Linux in one call, which leaves their guards in place. */
static void cool_batch(struct stack_pool *pool, const struct stack_class *class, weft_link *batch)
{
    char *low = NULL, *high = NULL;
    for (weft_link *next; batch; batch = next) {
        struct stack *stack = (struct stack *)batch;
        char *start = (char *)stack->fiber.bottom - weft__guard_size();
        if (start + class->stride == low) {
            low = start;
        } else {
            if (start != high) {
                weft__discard_pages(low, high);
                low = start;
            }
            high = start + class->stride;
        }
        forget_frames(stack);
        next = batch->next;
        put_cold(pool, stack);
    }
    weft__discard_pages(low, high);
}

bool weft__stacks_cool(weft_runtime *rt)
{
    weft_link *batch = NULL;
    for (unsigned i = 0; i < STACK_CLASSES && !batch; i++) {
        struct stack_class *class = &rt->memory.stacks.classes[i];
        pthread_mutex_lock(&class->depot.lock);
        if ((batch = weft__depot_pop_surplus(&class->depot, 0)))
            cool_batch(&rt->memory.stacks, class, batch);
        pthread_mutex_unlock(&class->depot.lock);
    }
    return batch;
}

bool weft__stacks_begin_period(weft_runtime *rt)
{
    size_t batches = 0;
    for (unsigned i = 0; i < STACK_CLASSES; i++)
        batches += weft__depot_begin_period(&rt->memory.stacks.classes[i].depot);
    return batches;
}

struct stack *weft__stack_around(weft_runtime *rt, const void *address)
{
    for (struct stack_chunk *chunk = atomic_load(&rt->memory.stacks.chunks); chunk;
         chunk = chunk->next_in_pool) {
        size_t index = ((uintptr_t)address - (uintptr_t)chunk->start) / chunk->stride;
        if (index < chunk_carved(chunk))
            return &chunk->stacks[index];
    }
    return NULL;
}

int weft_stack_bounds(void **low, void **high)
{
    const struct thread *self = current_cap()->current;
    const struct stack *stack = self && state_next(&self->state) != NEXT_STEP ? self->stack : NULL;
    if (!self && weft__worker) /* a foreign call */
        stack = weft__stack_around(weft__worker->rt, __builtin_frame_address(0));
    if (!stack)
        return WEFT_ECONTEXT;
    if (low)
        *low = (void *)stack->fiber.bottom;
    if (high)
        *high = stack_top(stack);
    return 0;
}

void weft__stacks_destroy(weft_runtime *rt)
{
    for (struct stack_chunk *chunk = atomic_load(&rt->memory.stacks.chunks), *next; chunk; chunk = next) {
        next = chunk->next_in_pool;
        for (size_t i = 0; i < chunk_carved(chunk); i++) {
            forget_frames(&chunk->stacks[i]);
            VALGRIND_STACK_DEREGISTER(chunk->stacks[i].valgrind_id);
        }
        free_chunk(rt, chunk);
    }
}
