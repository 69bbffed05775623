/* Scheduling policies: where a runnable thread goes, what runs next, and what an idle capability takes.
 *
 * A policy sees a thread as a weft_link, which is its to use while the thread is queued, and is also the
 * base of the thread's fields. Each capability has its own copy of the policy's state. weft gives each
 * call sole use of that state, except where noted, so a policy needs no locks. */
#ifndef WEFT_POLICY_H
#define WEFT_POLICY_H

#include <weft/runtime.h>

#define WEFT_PICKS_PER_REVIEW 128

typedef enum weft_cause {
    WEFT_CAUSE_SPAWNED, /* it has not run yet, though it may have been stolen */
    WEFT_CAUSE_WOKEN,
    WEFT_CAUSE_YIELDED,
    WEFT_CAUSE_PREEMPTED,
    WEFT_CAUSE_MOVED /* stolen, or sent by another capability */
} weft_cause;

/* A double-ended queue of threads. Its counters may be read from any capability. */
typedef struct weft_queue {
    weft_link ring;
    size_t added, removed;
} weft_queue;

typedef struct weft_policy {
    const char *name;
    size_t state_size;
    void (*init)(void *state);
    void (*enqueue)(void *state, weft_link *thread, weft_cause cause);
    weft_link *(*pick)(void *state); /* NULL only if nothing is queued */

    /* How many threads are queued. Other capabilities call this at any time. */
    size_t (*length)(const void *state);

    /* The rest may be NULL. */

    /* The capability for a thread that is not pinned and is not being moved. Default: `here`. */
    unsigned (*place)(void *state, weft_link *thread, weft_cause cause, unsigned here);

    /* Move threads that are not pinned from a busy capability to `loot`. Default: nothing is ever stolen. */
    void (*steal)(void *state, weft_queue *loot);

    /* Push instead of waiting for thieves: move one capability's share of the threads that are not pinned to
     * `gift`, given that `idle` are still to be served. Called before a pick, while more than one is queued.
     * If there is no `steal`, it is also called behind a thread that has outrun its time slice. */
    void (*share)(void *state, weft_queue *gift, unsigned idle);

    /* An idle capability takes a glance, waits a few microseconds, and steals if work has been overdue since.
     * It calls both at any time. Default: any queued thread is overdue. */
    uint64_t (*glance)(const void *state);
    bool (*overdue)(const void *state, uint64_t glance);

    /* For whatever is too dear to do at each pick: called once in WEFT_PICKS_PER_REVIEW, and about once a
     * millisecond while threads are queued. */
    void (*review)(void *state);
    void (*tick)(void *state);
} weft_policy;

/* A policy that ships with weft ("default", "ghc" or "go"), or NULL. The kernel inlines "default"; a copy of it goes through the
 * same indirection as any other. */
WEFT_API const weft_policy *weft_policy_named(const char *name);

/* Put config->policy through trials in a simulation, with config->fields, and check every answer that it gives
 * and that no thread starves. `prepare` may be NULL; it is called with each new runtime.
 * Caller:  as for weft_run().
 * Returns: WEFT_EINVAL, with the broken rule in weft_error_detail(); or a failure of weft_create() or weft_spawn(). */
WEFT_API int weft_policy_check(const weft_config *config, void (*prepare)(weft_runtime *rt));

WEFT_API bool weft_link_is_pinned(const weft_link *thread);

/* For `place`: the capability on which the thread last ran, or was spawned. */
WEFT_API unsigned weft_link_last_cap(const weft_link *thread);

/* Move up to `most` threads that are not pinned from the front of `from` to the back of `loot`. */
WEFT_API void weft_queue_steal(weft_queue *from, weft_queue *loot, size_t most);

/* The same for half of them, rounded up, but at most 128: the victim stands still while a thief walks its queue. */
WEFT_API void weft_queue_steal_half(weft_queue *from, weft_queue *loot);

static inline void weft_queue_init(weft_queue *queue)
{
    queue->ring.next = queue->ring.prev = &queue->ring;
    queue->added = queue->removed = 0;
}

static inline bool weft_queue_is_empty(const weft_queue *queue)
{
    return queue->ring.next == &queue->ring;
}

/* Relaxed, here and in weft_queue_count(): another capability takes the length only as a hint. */
static inline size_t weft_queue_length(const weft_queue *queue)
{
    size_t removed = __atomic_load_n(&queue->removed, __ATOMIC_RELAXED);
    return __atomic_load_n(&queue->added, __ATOMIC_RELAXED) - removed;
}

static inline void weft_queue_count(size_t *counter, size_t more)
{
    __atomic_store_n(counter, *counter + more, __ATOMIC_RELAXED);
}

/* Put `thread` between two neighbours, either of which may be &queue->ring. */
static inline void weft_queue_insert(weft_queue *queue, weft_link *prev, weft_link *thread, weft_link *next)
{
    thread->prev = prev;
    prev->next = thread;
    thread->next = next;
    next->prev = thread;
    weft_queue_count(&queue->added, 1);
}

static inline weft_link *weft_queue_remove(weft_queue *queue, weft_link *prev, weft_link *thread,
                                           weft_link *next)
{
    prev->next = next;
    next->prev = prev;
    weft_queue_count(&queue->removed, 1);
    return thread;
}

static inline void weft_queue_push_back(weft_queue *queue, weft_link *thread)
{
    weft_queue_insert(queue, queue->ring.prev, thread, &queue->ring);
}

static inline void weft_queue_push_front(weft_queue *queue, weft_link *thread)
{
    weft_queue_insert(queue, &queue->ring, thread, queue->ring.next);
}

/* NULL if it is empty. */
static inline weft_link *weft_queue_pop_front(weft_queue *queue)
{
    weft_link *first = queue->ring.next;
    return first == &queue->ring ? NULL : weft_queue_remove(queue, &queue->ring, first, first->next);
}

static inline weft_link *weft_queue_pop_back(weft_queue *queue)
{
    weft_link *last = queue->ring.prev;
    return last == &queue->ring ? NULL : weft_queue_remove(queue, last->prev, last, &queue->ring);
}

/* Move all of `from` to the back of `queue`, in constant time. */
static inline void weft_queue_append(weft_queue *queue, weft_queue *from)
{
    if (weft_queue_is_empty(from))
        return;
    size_t length = weft_queue_length(from);
    from->ring.next->prev = queue->ring.prev;
    queue->ring.prev->next = from->ring.next;
    from->ring.prev->next = &queue->ring;
    queue->ring.prev = from->ring.prev;
    from->ring.next = from->ring.prev = &from->ring;
    weft_queue_count(&queue->added, length);
    weft_queue_count(&from->removed, length);
}

#endif
