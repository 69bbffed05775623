/* The poller: a runtime's one epoll, in which every long wait for the outside world ends.
 *
 * A call such as weft_read() goes through this folder in the following order, which is also the order to read it in.
 *   operation.h   The call is an *operation*. It makes a *try*: a system call that cannot block (transfer.c).
 *   batch.h       On a socket it may leave the try to its capability, which has many made together.
 *   descriptor.h  If the try finds nothing, the thread waits at the *record* of its descriptor's number.
 *   poller.c      Capabilities poll the epoll. An event is *news* for a record, and its threads try again.
 *   blocking.c    Where no try is possible, as on a disk, the plain system call is made on another OS thread.
 *
 * Note [Readiness before deadlines]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * Invariant: a deadline ends a wait only after every event that came before it has been delivered.
 * So before a capability fires timers, it empties the epoll. That alone would miss an event that another capability
 * has taken and not yet delivered. Hence `delivering`: an ordinary poll holds it for reading until it has delivered
 * its events, and the poll before timers holds it for writing, and so waits for them. */
#ifndef WEFT_IO_POLLER_H
#define WEFT_IO_POLLER_H

#include <sys/epoll.h>

#include "core/gate.h"
#include "runtime/runtime.h"

/* Part of whatever is registered with the epoll. `notify` runs inside a capability, with no gate locked. */
struct subscriber {
    void (*notify)(weft_cap *cap, struct subscriber *subscriber, uint32_t events);
};

enum { LEAF_BITS = 7, BRANCH_BITS = 12, ROOT_BITS = 31 - BRANCH_BITS - LEAF_BITS };

/* The queues of the poller's gate; see signal.c and child.c. */
enum { SIGNAL_WAITERS, CHILD_WAITERS };

struct poller {
    struct attachment attachment;
    struct event_source source;
    bool uses_uring;

    /* Why the epoll no longer works, or 0. Relaxed: whoever sets it then locks each gate in turn, so a thread either
     * is woken with the failure or finds it here. */
    _Atomic int failure;

    _Atomic(void *) root[1 << ROOT_BITS];     /* a radix tree of descriptors' records, which only grows */
    struct cap_poller *by_cap[WEFT_MAX_CAPS]; /* each is made and used inside that capability */
    _Atomic(struct batch *) batches;          /* a list of all their batches, which only grows */

    _Alignas(CACHE_LINE) pthread_rwlock_t delivering; /* see Note [Readiness before deadlines] */

    /* A stack with every record that has waiters, and some that no longer have. It lets the search for a deadlock
     * ask whether anyone waits for a descriptor without walking the whole tree. */
    _Atomic(struct descriptor *) awaited;

    weft_gate gate; /* where threads wait for signals and for children */
};

/* The runtime's poller, made at the first call. Returns: 0, WEFT_ENOMEM or WEFT_ERRNO(). */
int weft__poller(weft_runtime *rt, struct poller **out);

/* The same, for a runtime that is known to have one. */
INLINE struct poller *poller_of(weft_runtime *rt)
{
    return CONTAINER_OF(event_source(rt), struct poller, source);
}

/* epoll_ctl(). Returns: 0, its failure, or the poller's. */
int weft__poller_control(struct poller *poller, int operation, int fd, uint32_t events,
                         struct subscriber *subscriber);

/* The batch of a capability that the caller is inside; NULL if there is no memory for one. */
struct batch *weft__poller_batch(struct poller *poller, weft_cap *cap);

/* Walk a queue of a locked gate. The body may claim `waiter`, but no other. */
#define FOR_EACH_WAITER(waiter, gate, queue) FOR_EACH_IN_RING (weft_waiter, waiter, *gate_queue(gate, queue))

/* As gate_claim(), for one waiter in particular. */
INLINE bool gate_claim_this(weft_cap *cap, weft_gate *gate, weft_waiter *waiter)
{
    ASSERT(holds_gate(cap, gate));
    if (!claim_wait(cap, waiter_thread(waiter)))
        return false;
    waiter_unlink(gate, waiter);
    return true;
}

#endif
