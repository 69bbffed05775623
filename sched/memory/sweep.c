/* Giving back the pages of stacks that are in use, below where their threads now stand.
 *
 * Note [Sweeping stacks]
 * ~~~~~~~~~~~~~~~~~~~~~~
 * A stack keeps every page that it has touched, so a thread that once went deep, or took over a stack that did,
 * holds dead pages while it waits. A sweep gives them back, at no cost to any switch:
 *
 * - It asks Linux how deep each stack goes, but only if the process has had enough page faults since the last time
 *   to have made some deep. So a program in a steady state is not measured at all.
 * - If a deep stack's thread is waiting, it writes MARK as the wait's status, which any wake-up overwrites. A thread
 *   that still has the mark at the next sweep has waited all that time, so its dead pages are unlikely to be missed.
 * - It looks at threads, and discards pages, only while it has borrowed every capability. So none can resume meanwhile.
 *
 * On its way it also frees the page tables of cold stacks. */
#include <sys/resource.h>

#include "arch/context.h"
#include "core/runtime.h"
#include "os/memory.h"

#define SHORTEST_REST (400 * WEFT_MS) /* between two sweeps */
#define LONGEST_STEP (200 * WEFT_US)  /* so that the monitor's other duties are not late */
#define STEP_PAUSE WEFT_MS            /* between two steps of a sweep */

enum {
    SHALLOW_PAGES = 3,      /* a stack with no more is not worth a system call */
    FAULTS_PER_STACK = 2,   /* the page faults that a shallow stack may have caused */
    FEWEST_FAULTS = 256,    /* a megabyte's worth; any fewer beyond those are not worth a measurement */
    REST_PER_COST = 16,     /* so sweeps take at most a sixteenth of one CPU */
    MOST_DEEP_IN_STEP = 64, /* these two bound the time for which the capabilities are borrowed */
    MOST_BYTES_IN_STEP = 4 << 20,
    MARK = INT16_MAX /* no wait ends with this status */
};

/* The deep stacks that one step has met. */
struct findings {
    size_t count, bytes;
    struct stack *stacks[MOST_DEEP_IN_STEP];
};

static long page_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

void weft__sweep_init(struct sweep *sweep)
{
    sweep->faults = page_faults();
}

static bool may_have_deepened(const weft_runtime *rt)
{
    long explained = FEWEST_FAULTS + FAULTS_PER_STACK * (long)peek(&rt->memory.stacks.warm);
    return page_faults() - rt->memory.reclaim.sweep.faults > explained;
}

static uint64_t all_switches(const weft_runtime *rt)
{
    uint64_t switches = 0;
    FOR_EACH_CAP (cap, rt)
        switches += peek(&cap->switches);
    return switches;
}

/* A stack still names its last thread after that has ended, and the record may have been used again. */
UNSANITIZED static struct thread *live_owner(const struct thread_table *table, const struct stack *stack)
{
    struct thread *t = stack->owner;
    if (!t || table_find(table, thread_id(t)) != t)
        return NULL;
    struct state state = state_snapshot(&t->state);
    return state_has_stack(&state) && t->stack == stack ? t : NULL;
}

/* Where the stack will resume, if it has been at rest for long enough to trim; else NULL. */
static const struct context *resting_context(weft_runtime *rt, const struct stack *stack)
{
    struct thread *t = live_owner(&rt->memory.threads, stack);
    if (!t)
        return stack->parked;
    if (!(peek(&t->claim) & CLAIM_WAITING))
        return NULL;
    if (t->waiter.status == MARK)
        return t->context;
    t->waiter.status = MARK;
    rt->memory.reclaim.sweep.is_wanted = true;
    return NULL;
}

/* The thread may be waiting on a coroutine's stack of its own making, and then nothing is known of this one.
 * Returns false if the stack has more dead pages than one step may discard; the next step goes on with it. */
static bool trim(weft_runtime *rt, struct stack *stack)
{
    ASSERT(!rt->settings.starts_workers || cap_is_held(rt->caps[0])); /* See Note [Sweeping stacks] */
    const struct context *context = resting_context(rt, stack);
    if (!context || !is_on_stack(stack, context->sp))
        return true;
    const char *live = (const char *)(((uintptr_t)context->sp - RED_ZONE) & -weft__page_size());
    const char *end = MIN(live, stack->deepest + MOST_BYTES_IN_STEP);
    weft__discard_pages(stack->deepest, end);
    stack->deepest = MAX(end, stack->deepest);
    return end == live;
}

/* Returns how many stacks it has dealt with. */
static size_t look_at_next(struct sweep *sweep, struct findings *found)
{
    struct stack *stack = &sweep->chunk->stacks[sweep->index];
    bool is_resumed = sweep->was_cut_short;
    sweep->was_cut_short = false;
    if (peek(&stack->is_cold))
        return weft__guards_strip(sweep->chunk, sweep->index);
    if (sweep->measures && !is_resumed) /* or one that keeps being used could hold the sweep for ever */
        stack->deepest = weft__lowest_resident(stack->fiber.bottom, stack_end(stack));
    size_t depth = stack->deepest ? stack_end(stack) - stack->deepest : 0;
    if (depth > SHALLOW_PAGES * weft__page_size()) {
        found->stacks[found->count++] = stack;
        found->bytes += depth;
    }
    return 1;
}

static void step(weft_runtime *rt)
{
    struct sweep *sweep = &rt->memory.reclaim.sweep;
    struct findings found = {0};
    weft_ns began = rt->platform->now(rt->platform);
    while (sweep->chunk && found.count < MOST_DEEP_IN_STEP && found.bytes < MOST_BYTES_IN_STEP &&
           rt->platform->now(rt->platform) - began < LONGEST_STEP) {
        if (sweep->index < chunk_carved(sweep->chunk)) {
            sweep->index += look_at_next(sweep, &found);
        } else {
            sweep->chunk = sweep->chunk->next_in_pool;
            sweep->index = 0;
        }
    }
    if (found.count) {
        sweep->found_deep = true;
        unsigned held = weft__borrow_all(rt);
        for (size_t i = 0; i < found.count; i++)
            sweep->was_cut_short = !trim(rt, found.stacks[i]);
        sweep->index -= sweep->was_cut_short; /* a stack so deep is the last that a step finds */
        weft__borrow_end_all(rt, held);
    }
    weft_ns now = rt->platform->now(rt->platform), rest = REST_PER_COST * (sweep->cost += now - began);
    sweep->next = now + (rest > SHORTEST_REST ? rest : SHORTEST_REST);
}

static void begin_if_worthwhile(weft_runtime *rt, weft_ns now)
{
    struct sweep *sweep = &rt->memory.reclaim.sweep;
    sweep->next = now + SHORTEST_REST;
    sweep->switches = all_switches(rt);
    if ((sweep->measures = may_have_deepened(rt)))
        sweep->faults = page_faults();
    if (sweep->measures || sweep->is_wanted || sweep->found_deep)
        sweep->chunk = atomic_load(&rt->memory.stacks.chunks);
    sweep->is_wanted = sweep->found_deep = false;
    sweep->cost = 0;
}

/* A stack can have grown only if a thread has run. But each slice of a hosted runtime counts as a switch, so by that
 * test its host would never get to rest, and it goes by page faults instead. */
static bool is_worth_waking_for(const weft_runtime *rt)
{
    const struct sweep *sweep = &rt->memory.reclaim.sweep;
    return sweep->is_wanted ||
           (rt->settings.hosted ? may_have_deepened(rt) : all_switches(rt) != sweep->switches);
}

weft_ns weft__sweep(weft_runtime *rt, weft_ns now)
{
    struct sweep *sweep = &rt->memory.reclaim.sweep;
    if (!sweep->chunk && now >= sweep->next)
        begin_if_worthwhile(rt, now);
    if (sweep->chunk)
        step(rt);
    return sweep->chunk ? now + STEP_PAUSE : is_worth_waking_for(rt) ? sweep->next : NEVER;
}
