/* Joining a batch, and leaving it. See Note [A batch holds tries]. */
#include "io/batch.h"

#include "core/wait.h"
#include "observe/tracing.h"

/* How long a capability lets calls gather while it has company. For a write that is about what 30 sends take.
 * A read would wait as long in the run queue if it were woken now, so a look for reads alone can be rare. */
#define GATHERING_WRITES (100 * WEFT_US)
#define GATHERING_READS WEFT_MS

/* How often a read is tried before it goes to the epoll. The peer's read of the request takes one look, and its
 * reply another. A look in vain costs about a third of an epoll_ctl(). */
enum { LOOKS_AT_A_READ = 3 };

/* The most reads in a row that go straight to the epoll, before one tests whether the peer is still slow. */
enum { MOST_SKIPS = 63 };

/* Nobody can borrow the capability during a look, and so many sends take under a millisecond. */
enum { MOST_WRITES = 128 };

static bool needs_look(const struct operation *op)
{
    return op->looks_left && op->outcome == TRY_NOT_READY;
}

/* Add the calls in one direction to the first `count` tries, and return how many there are then. */
static unsigned gather(struct batch *batch, enum direction direction, unsigned count)
{
    FOR_EACH_WAITER (waiter, &batch->gate, direction) {
        struct operation *op = operation_of(waiter);
        uint8_t claim = peek(&waiter_thread(waiter)->claim);
        ASSERT(!(claim & CLAIM_INTERRUPTIBLE) && count < BATCH_ROOM); /* see Note [A batch holds tries] */
        if (claim & CLAIM_MAIL)                                       /* someone has thrown at it */
            op->looks_left = 0;
        if (!needs_look(op))
            continue;
        op->looks_left--;
        if (begin_batched_try(op)) {
            batch->tries[count++] = op;
        } else {
            end_batched_try(op);
            op->outcome = WEFT_ECLOSED;
        }
    }
    return count;
}

/* The writes go first, as the reads may be waiting for them. */
static void look_at_all(struct batch *batch)
{
    unsigned count = gather(batch, READING, gather(batch, WRITING, 0));
    weft__batch_look(batch, count);
    for (unsigned i = 0; i < count; i++) {
        struct operation *op = batch->tries[i];
        end_batched_try(op);
        batch->wants_poll |= needs_look(op) && op->looks_left == 1;
    }
    batch->writes = 0;
}

/* Wake those that have had their last look, or whose deadline is not after `now`. */
static void dismiss(weft_cap *cap, struct batch *batch, weft_ns now)
{
    unsigned staying = 0;
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        FOR_EACH_WAITER (waiter, &batch->gate, direction) {
            const struct operation *op = operation_of(waiter);
            if (needs_look(op) && op->deadline.at > now)
                staying++;
            else if (gate_claim_this(cap, &batch->gate, waiter))
                waiter_wake(cap, waiter, 0, 0);
        }
    }
    poke(&cap->batched, staying);
}

/* Take a look, and wake the threads that leave the batch. */
static void flush(weft_cap *cap, struct batch *batch, weft_ns now)
{
    size_t intake = cap_intake(cap);
    gate_lock(cap, &batch->gate);
    look_at_all(batch);
    dismiss(cap, batch, now);
    gate_unlock(cap, &batch->gate);
    if (cap_intake(cap) != intake)
        expect_company(cap);
    batch->last_look = cap_now(cap);
}

void weft__batch_serve(weft_cap *cap, struct batch *batch, weft_ns now, bool must)
{
    bool is_due = now - batch->last_look >= (batch->writes ? GATHERING_WRITES : GATHERING_READS);
    if (peek(&cap->batched) && (must || is_due || !has_company(cap)))
        flush(cap, batch, now);
}

void weft__batch_disband_if_alone(weft_cap *cap, struct batch *batch)
{
    if (!peek(&cap->batched) || has_company(cap))
        return;
    gate_lock(cap, &batch->gate);
    dismiss(cap, batch, NEVER);
    gate_unlock(cap, &batch->gate);
    batch->writes = 0;
}

/* Joining. */

static bool is_full(const weft_cap *cap, const struct batch *batch)
{
    return peek(&cap->batched) >= BATCH_ROOM || batch->writes >= MOST_WRITES;
}

/* Whether a call should join. It should if the batch has company, though a write needs a ring. A read may as well
 * join if a look will come at once: because others wait in the batch, or because nothing else can run. */
static bool admits(weft_cap *cap, struct batch *batch, enum direction direction)
{
    if (!has_company(cap))
        return direction == READING && (peek(&cap->batched) || !cap_has_queued(cap)) && !is_full(cap, batch);
    if (unlikely(
            batch->may_open_ring)) /* no sooner, as a ring takes a descriptor and a lone read needs none */
        weft__batch_open_ring(batch);
    if (direction == WRITING && !batch->has_ring)
        return false;
    if (is_full(cap, batch)) {
        wire_waker waker = trace_waker(cap, WIRE_BY_IO);
        flush(cap, batch, cap_now(cap));
        trace_waker(cap, waker);
    }
    return !is_full(cap, batch) && (direction == READING || batch->has_ring);
}

/* If a wait is refused and tried again, it is counted twice. That is harmless, as each look counts afresh. */
static int attempt_join(weft_cap *cap, void *object, weft_word *word)
{
    struct batch *batch = object;
    bump(&cap->batched, 1);
    cap->diverted |= DIVERT_BATCH;
    batch->writes += ((struct operation *)*word)->direction == WRITING;
    return WEFT_MUST_WAIT;
}

/* The thread shows the reasons that it would show in the epoll. */
weft_clause weft__on_batch(struct operation *op)
{
    static const weft_clause_kind kinds[DIRECTIONS][2] = {
        {{attempt_join, WEFT_WHY_READ, .queue = READING},
         {attempt_join, WEFT_WHY_READ | WEFT_WHY_DELAY, .queue = READING}},
        {{attempt_join, WEFT_WHY_WRITE, .queue = WRITING},
         {attempt_join, WEFT_WHY_WRITE | WEFT_WHY_DELAY, .queue = WRITING}}};
    const weft_clause_kind *kind = &kinds[op->direction][op->deadline.at != NEVER];
    return (weft_clause){.kind = kind, .object = op->batch, .word = (weft_word)op};
}

/* The caller is inside the capability, and this leaves it. */
static int wait_in_batch(weft_cap *cap, struct operation *op)
{
    struct state *state = &cap->current->state;
    weft_clause clause = weft__on_batch(op);
    state_set_masking(state, WEFT_UNINTERRUPTIBLE);
    int status = wait_one(cap, clause.kind, clause.object, clause.word, NULL, WEFT_NEVER);
    state_set_masking(state, WEFT_UNMASKED);
    return status;
}

/* A read that leaves the batch with nothing is a miss. After each miss in a row, twice as many of the descriptor's
 * reads go straight to the epoll. */
static void learn_from_read(struct file_hints *hints, bool was_answered)
{
    uint8_t skips = was_answered ? 0 : peek(&hints->skips_after_next_miss);
    poke(&hints->reads_that_skip_batch, skips);
    poke(&hints->skips_after_next_miss, was_answered ? 0 : MIN(2 * skips + 1, MOST_SKIPS));
}

/* Returns whether the call has joined. A thread with a stack has then left again, and *status is that of its wait. */
static bool join(struct operation *op, int *status)
{
    weft_cap *cap = enter_current_cap();
    op->batch = weft__poller_batch(poller_of(cap->rt), cap);
    op->outcome = TRY_NOT_READY;
    if (!op->batch || !admits(cap, op->batch, op->direction))
        return cap_leave_with(cap, false);
    op->batch->wants_poll |= op->direction == READING && op->looks_left < LOOKS_AT_A_READ;
    *status = op->is_between_steps ? cap_leave_with(cap, 0) : wait_in_batch(cap, op);
    return true;
}

/* A throw or a deadline must not wait for another round of the queue. */
static bool may_join_again(const struct operation *op)
{
    const weft_cap *cap = current_cap();
    return op->looks_left && !(peek(&cap->current->claim) & CLAIM_MAIL) &&
           (op->deadline.at == NEVER || op->deadline.at > cap_now(cap));
}

/* A result stands, even if a shutdown ended the wait. A read with TRY_AGAIN is to be made by its own thread. */
ssize_t weft__batch_outcome(struct operation *op, int status)
{
    while (op->direction == READING && op->outcome == TRY_AGAIN && !status) {
        op->outcome = operation_try(op, op->try_now);
        if (op->outcome == TRY_NOT_READY && may_join_again(op) && join(op, &status) && op->is_between_steps)
            return TRY_IN_BATCH;
    }
    if (op->direction == READING)
        learn_from_read(&op->descriptor->hints, op->outcome != TRY_NOT_READY);
    return status && op->outcome == TRY_NOT_READY ? status : op->outcome;
}

/* Two kinds of runtime make no batches. A hosted one has no monitor, which would take the look if a thread never
 * yielded; and a simulation must not depend on Linux's timing. */
ssize_t weft__batch_try(struct operation *op)
{
    struct file_hints *hints = &op->descriptor->hints;
    ssize_t by_itself = op->direction == READING ? TRY_NOT_READY : TRY_AGAIN;
    const weft_runtime *rt = current_cap()->rt;
    if (!rt->settings.has_os_threads)
        return by_itself;
    if (op->direction == READING && count_down(&hints->reads_that_skip_batch))
        return by_itself;
    op->looks_left = op->direction == READING ? LOOKS_AT_A_READ : 1;
    int status;
    if (!join(op, &status))
        return by_itself;
    return op->is_between_steps ? TRY_IN_BATCH : weft__batch_outcome(op, status);
}
