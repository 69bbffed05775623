/* Waits on several clauses; a deadline counts as one more. Such a wait first attempts each clause in turn. If none can
 * happen, it locks all of their gates, attempts them again, and queues a *node* at each. The first waker to claim the
 * thread wins, and the thread takes its other nodes out of their queues when it resumes. */
#include "core/wait.h"
#include "os/memory.h"
#include "os/unwind.h"

struct selection {
    const weft_clause *clauses;
    size_t n;
    weft_clause timer; /* comes after them, if the deadline is finite */
    size_t first;      /* the one to try first */
};

static const weft_clause *clause_at(const struct selection *selection, size_t index)
{
    return index < selection->n ? &selection->clauses[index] : &selection->timer;
}

/* The index of the clause to attempt at that step. */
static size_t turn(const struct selection *selection, size_t step)
{
    size_t index = selection->first + step;
    return index < selection->n ? index : index - selection->n;
}

/* The wait ends here, without blocking. Returns true, for the convenience of callers. */
static bool settle(weft_cap *cap, int index, int status, weft_word result)
{
    set_outcome(cap->current, index, status, status_has_result(status) ? result : 0);
    return true;
}

/* Most selects end here, having held one lock at a time and built nothing. */
static bool attempt_each(weft_cap *cap, const struct selection *selection)
{
    for (size_t step = 0; step < selection->n; step++) {
        size_t index = turn(selection, step);
        const weft_clause *clause = &selection->clauses[index];
        weft_word word = clause->word;
        int status = wait_begin(cap, clause->kind, clause->object, &word, false);
        if (status != WEFT_MUST_WAIT)
            return settle(cap, (int)index, status, word);
    }
    return false;
}

static struct wait_set *make_set(weft_cap *cap, size_t count, struct wait_set *set)
{
    if (!set || count > NODES_IN_PLACE) {
        size_t size = sizeof *set + count * sizeof(struct wait_node);
        if (!(set = allocate(&cap->rt->allocator, size, _Alignof(struct wait_node))))
            return NULL;
        *set = (struct wait_set){.heap_size = size, .nodes = (struct wait_node *)(set + 1)};
    }
    set->count = count;
    return set;
}

static void free_set(weft_cap *cap, struct wait_set *set)
{
    if (set->heap_size)
        release(&cap->rt->allocator, set, set->heap_size);
}

/* A waker clears a node's `gate`, but cannot while that gate is locked. Until then the select can rely on it. */
static weft_gate *gate_at(const struct wait_set *set, size_t index)
{
    return peek(&set->nodes[index].waiter.gate);
}

static bool locate_all(weft_cap *cap, const struct selection *selection, struct wait_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const weft_clause *clause = clause_at(selection, i);
        void *object;
        int status = clause_locate(cap, clause->kind, clause->object, &object);
        if (status)
            return !settle(cap, (int)i, status, 0);
        poke(&set->nodes[i].waiter.gate, object);
    }
    return true;
}

/* A gate that is there twice is locked for one of its nodes, and only that one is looked at again: once a
 * gate is unlocked, a waker may take its nodes. */
static void unlock_all(weft_cap *cap, const struct wait_set *set, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (set->nodes[i].holds_lock)
            gate_release(gate_at(set, i));
        else if (SLOTS_FOR_NODES + i < BIAS_SLOTS)
            set_slot(cap, SLOTS_FOR_NODES + i, NULL);
    }
}

/* Returns false if another capability has the node's gate. A node that has no slot ends the capability's own bias. */
static bool try_to_hold(weft_cap *cap, struct wait_set *set, size_t index)
{
    weft_gate *gate = gate_at(set, index);
    bool *holds_lock = &set->nodes[index].holds_lock;
    *holds_lock = false;
    if (SLOTS_FOR_NODES + index < BIAS_SLOTS && hold_by_bias(cap, SLOTS_FOR_NODES + index, gate))
        return true;
    *holds_lock = gate_try_lock(cap, gate) || gate_seize(cap, gate, bias_mark(cap));
    return *holds_lock || peek(lock_word(gate)) == lock_mark(cap);
}

/* It never waits for one lock while it holds another, so gates need no order among them. */
static void lock_all(weft_cap *cap, struct wait_set *set)
{
    for (size_t i = 0; i < set->count;) {
        if (try_to_hold(cap, set, i)) {
            i++;
            continue;
        }
        unlock_all(cap, set, i);
        weft__gate_lock_slowly(cap, gate_at(set, i));
        gate_release(gate_at(set, i));
        i = 0;
    }
}

/* Other capabilities may have been busy since attempt_each(). */
static bool attempt_all(weft_cap *cap, const struct selection *selection, const struct wait_set *set)
{
    for (size_t step = 0; step < selection->n; step++) {
        size_t index = turn(selection, step);
        const weft_clause *clause = &selection->clauses[index];
        weft_word word = clause->word;
        int status = clause_attempt(cap, clause->kind, clause->object, gate_at(set, index), &word);
        if (status != WEFT_MUST_WAIT)
            return settle(cap, (int)index, status, word);
    }
    return false;
}

/* The gates are still locked, so the nodes are still in their queues. */
static void announce_queued(weft_cap *cap, const struct wait_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->nodes[i].kind->queued)
            set->nodes[i].kind->queued(cap, gate_at(set, i), set->nodes[i].waiter.word);
}

static bool publish_all(weft_cap *cap, const struct selection *selection, struct wait_set *set)
{
    struct thread *self = cap->current;
    weft_reasons reasons = 0;
    bool any_listens = false;
    for (size_t i = 0; i < set->count; i++) {
        const weft_clause *clause = clause_at(selection, i);
        set->nodes[i].thread = self;
        set->nodes[i].kind = clause->kind;
        any_listens |= clause->kind->queued != NULL;
        clause_enqueue(cap, clause->kind, gate_at(set, i), clause->word, &set->nodes[i].waiter, FORM_NODE,
                       i < selection->n ? (int)i : -1);
        reasons |= clause->kind->reasons;
    }
    self->waiter.form = FORM_SEVERAL;
    self->waiter.set = set;
    self->waiter.holds_value = false;
    if (wait_publish(cap, self, reasons ? reasons : WEFT_WHY_DELAY)) {
        if (unlikely(any_listens))
            announce_queued(cap, set);
        return true;
    }
    self->waiter.form = FORM_ALONE;
    for (size_t i = 0; i < set->count; i++)
        ring_remove(gate_queue(gate_at(set, i), set->nodes[i].waiter.queue), &set->nodes[i].waiter.link);
    return false;
}

static bool wait_for_all(weft_cap *cap, const struct selection *selection, struct wait_set *set)
{
    while (locate_all(cap, selection, set)) {
        if (cap->shared)
            lock_all(cap, set);
        bool happened = cap->shared && attempt_all(cap, selection, set);
        bool waits = !happened && publish_all(cap, selection, set);
        if (cap->shared) {
            unlock_all(cap, set, set->count);
            send_off_woken(cap);
        }
        if (happened || waits)
            return waits;
        int error = weft__wait_refused(cap);
        if (error)
            return !settle(cap, -1, error, 0);
    }
    return false;
}

int weft__select_check(const weft_clause *clauses, size_t n)
{
    if (n > WEFT_MAX_CLAUSES)
        return WEFT_ELIMIT;
    for (size_t i = 0; i < n; i++)
        if (!clauses || !clauses[i].kind)
            return WEFT_EINVAL;
    return 0;
}

/* None of the clauses can happen yet. */
static bool begin_waiting(weft_cap *cap, struct selection *selection, weft_deadline deadline,
                          struct wait_set *in_place)
{
    if (deadline.at <= 0 || (deadline.at != NEVER && deadline.at <= cap_now(cap)))
        return !settle(cap, -1, WEFT_ETIMEDOUT, 0);
    if (in_place && !cap->may_block)
        return !settle(cap, -1, WEFT_ECONTEXT, 0);
    selection->timer = on_deadline(deadline);
    if (cap->shared && deadline.at != NEVER) /* the other gates earn theirs as they are attempted */
        earn_bias(cap, &cap->timers.gate, WEFT_WHY_DELAY);
    struct wait_set *set = make_set(cap, selection->n + (deadline.at != NEVER), in_place);
    if (!set)
        return !settle(cap, -1, WEFT_ENOMEM, 0);
    if (wait_for_all(cap, selection, set))
        return true;
    free_set(cap, set);
    return false;
}

bool weft__select_begin(weft_cap *cap, const weft_clause *clauses, size_t n, weft_deadline deadline,
                        struct wait_set *in_place, bool was_attempted)
{
    cap->select_turn += GOLDEN_STEP;
    struct selection selection = {clauses, n, .first = (uint64_t)cap->select_turn * n >> 32};
    return (was_attempted || !attempt_each(cap, &selection)) &&
           begin_waiting(cap, &selection, deadline, in_place);
}

void weft__select_end(weft_cap *cap, struct thread *self)
{
    struct wait_set *set = self->waiter.set;
    for (size_t i = 0; i < set->count; i++)
        waiter_withdraw(cap, &set->nodes[i].waiter);
    self->waiter.form = FORM_ALONE;
    free_set(cap, set);
}

/* From inside the capability, which it leaves. The outcome stays in the waiter that it returns. */
static const weft_waiter *select_and_leave(weft_cap *cap, const weft_clause *clauses, size_t n,
                                           weft_deadline deadline, bool was_attempted)
{
    struct wait_node nodes[NODES_IN_PLACE];
    struct wait_set in_place = {.nodes = nodes};
    struct thread *self = cap->current;
    if (weft__select_begin(cap, clauses, n, deadline, &in_place, was_attempted)) {
        cap = switch_away(cap, self);
        weft__select_end(cap, self);
    }
    self->waiter.holds_value = false;
    cap_leave(cap);
    return &self->waiter;
}

int weft__wait_until(weft_cap *cap, const weft_clause_kind *kind, void *key, weft_word word, weft_word *out,
                     weft_deadline deadline)
{
    if (deadline.at <= 0)
        return cap_leave_with(cap, WEFT_ETIMEDOUT);
    const weft_waiter *outcome =
        select_and_leave(cap, &(weft_clause){kind, key, word, NULL, 0}, 1, deadline, true);
    if (out && status_has_result(outcome->status))
        *out = outcome->word;
    return outcome->status;
}

int weft_select(weft_clause *clauses, size_t n, weft_deadline deadline)
{
    int error = weft__select_check(clauses, n);
    if (error)
        return error;
    weft_cap *cap = current_cap();
    if (!enter_at_clear_safepoint(cap) && (error = weft__safepoint(cap, clauses, n)))
        return error;
    const weft_waiter *outcome =
        NO_UNWINDING(select_and_leave(current_cap(), clauses, n, deadline, false), "a primitive's operation");
    if (outcome->clause < 0)
        return outcome->status;
    weft_clause *chosen = &clauses[outcome->clause];
    chosen->status = outcome->status;
    if (chosen->out && status_has_result(outcome->status))
        *chosen->out = outcome->word;
    return outcome->clause;
}

int weft__wait_for(void *key, weft_word word, weft_word *out, weft_deadline deadline,
                   const weft_clause_kind *kind)
{
    /* Two copies, so that one that wants no result, such as a throw, tests for none as it returns. */
    return NO_UNWINDING(out ? wait_for(current_cap(), kind, key, word, out, deadline)
                            : wait_for(current_cap(), kind, key, word, NULL, deadline),
                        "a primitive's operation");
}

int weft_wait(weft_clause clause, weft_deadline deadline)
{
    return clause.kind ? weft__wait_for(clause.object, clause.word, clause.out, deadline, clause.kind)
                       : WEFT_EINVAL;
}
