/* The part of the replay that works out who holds each object, whom to blame for a wait, and which waits form a cycle.
 *
 * Note [Tenures]
 * ~~~~~~~~~~~~~~
 * A lock that nobody waits for is taken and released without an event, so the log cannot say who has it at all
 * times. But whoever wakes a waiter has just let go of it. So the time from one such wake-up to the next, while
 * anyone waits, is a tenure of the thread that ends it. The same serves for an MVar, a semaphore or a channel.
 *
 * In a convoy each waiter is woken by the one before it, which says nothing of the cause. So a wait is blamed on
 * the label that held its object for the longest stretch of it. That label is the wait's *origin*.
 *
 * A wait on a lock records its owner, but that can change with no event: a woken thread that finds the lock free
 * just takes it. So the thread that was woken last has as good a claim to be the holder.
 *
 * GHC's logs, and those of version 1, have no objects. There, a thread that was woken from some reasons, and
 * before its next stop wakes another from the same, passes its origin on. */
#include "replay.h"
#include "text.h"

#define OBJECT_NAMES_MAX 50000

typedef struct tenure {
    uint64_t start, end;
    name *label;
} tenure;

static name *name_by_address(replay *r, uint64_t address)
{
    char text[sizeof "0x1234567812345678"];
    size_t size = (size_t)g_snprintf(text, sizeof text, "%#" PRIx64, address);
    name *found = replay_intern(r->object_names, OBJECT_NAMES_MAX, (const uint8_t *)text, size);
    if (g_str_equal(found->text, text))
        found->address = address;
    return found;
}

object *replay_object(replay *r, uint64_t address)
{
    object *o = g_hash_table_lookup(r->objects, GSIZE_TO_POINTER(address));
    if (!o) {
        o = g_memdup2(&(object){.address = address}, sizeof *o);
        g_hash_table_insert(r->objects, GSIZE_TO_POINTER(address), o);
    }
    return o;
}

void replay_name_object(replay *r, uint64_t address, const uint8_t *text, size_t size)
{
    object *o = replay_object(r, address);
    o->name =
        size ? replay_intern(r->object_names, OBJECT_NAMES_MAX, text, size) : name_by_address(r, address);
}

void replay_free_object(void *data)
{
    object *o = data;
    if (o->tenures)
        g_array_unref(o->tenures);
    g_free(o);
}

thread *replay_holder(const replay *r, const thread *waiter)
{
    const object *o = sole_object(waiter);
    uint64_t id = o && waiter->wait.holder ? o->holder : waiter->wait.holder;
    return id ? g_hash_table_lookup(r->threads_by_id, GSIZE_TO_POINTER(id)) : NULL;
}

/* Whether the last waiter to be woken is still queued to run. It then counts as the holder, whoever has the lock just
 * now, because it will either take the lock or show otherwise by waiting again. */
static bool woken_has_yet_to_run(const replay *r, const object *o)
{
    const thread *t = o->woken ? g_hash_table_lookup(r->threads_by_id, GSIZE_TO_POINTER(o->woken)) : NULL;
    return t && t->state == RUNNABLE && t->since == o->woken_at;
}

void replay_wait_begins(replay *r, thread *t)
{
    r->first_valid_search = r->searches + 1;
    for (unsigned i = 0; i < t->wait.object_count; i++)
        if (G_UNLIKELY(!t->wait.objects[i]->name))
            t->wait.objects[i]->name = name_by_address(r, t->wait.objects[i]->address);
    object *o = sole_object(t);
    if (!o)
        return;
    if (o->waiters++ == 0) {
        o->tenure_start = r->now;
        if (o->tenures)
            g_array_set_size(o->tenures, 0);
    }
    o->starts += r->now;
    o->holder = woken_has_yet_to_run(r, o) ? o->woken : t->wait.holder;
}

static tenure *last_tenure(const object *o)
{
    return o->tenures && o->tenures->len ? &g_array_index(o->tenures, tenure, o->tenures->len - 1) : NULL;
}

static void remember_tenure(object *o, tenure ended)
{
    if (!o->tenures)
        o->tenures = g_array_new(false, false, sizeof ended);
    if (last_tenure(o) && last_tenure(o)->label == ended.label)
        ended.start = last_tenure(o)->start;
    for (const tenure *last; (last = last_tenure(o)) && last->end - last->start <= ended.end - ended.start;)
        g_array_set_size(o->tenures, o->tenures->len - 1);
    g_array_append_val(o->tenures, ended);
}

/* Each tenure in the list is shorter than the one before.
 * So the longest since `start` is the one that was under way then, or the next. */
static name *longest_holder_since(const object *o, uint64_t start)
{
    const tenure *first = &g_array_index(o->tenures, tenure, 0), *last = last_tenure(o);
    for (const tenure *high = last; first < high;) {
        const tenure *middle = first + (high - first) / 2;
        if (middle->end <= start)
            first = middle + 1;
        else
            high = middle;
    }
    bool next_is_longer =
        first < last && first[1].end - first[1].start > first->end - MAX(first->start, start);
    return first[next_is_longer].label;
}

static bool may_have_held(const object *o, uint64_t id)
{
    return id && (id == o->holder || id == o->woken);
}

/* The woken thread is taken to hold a mutex from now on. If another gets there first, it will wait again.
 * A waker that has let go already is letting in several readers, and then no one thread is the holder. */
static name *release(replay *r, object *o, const thread *t)
{
    uint64_t now = MAX(r->now, o->tenure_start);
    name *origin = r->waker.label;
    NOTIFY(r, on_tenure, o, origin);
    NOTIFY(r, on_blame, o, origin, (int64_t)(o->waiters * now - o->starts));
    o->last_blamed = origin;
    if (o->waiters > 1 || last_tenure(o)) {
        remember_tenure(o, (tenure){o->tenure_start, now, origin});
        origin = longest_holder_since(o, t->since);
    }
    o->tenure_start = now;
    o->starts = --o->waiters * now;
    bool is_shared = r->waker.id == o->woken_by && !may_have_held(o, r->waker.id);
    o->woken = t->wait.holder ? t->id : 0;
    o->holder = is_shared ? 0 : o->woken;
    o->woken_by = r->waker.id;
    o->woken_at = r->now;
    return origin;
}

/* A late timer shows that the wait had ended before the last tenure did, so that one was blamed for too much. */
static void give_up(replay *r, object *o, const thread *t, name *origin)
{
    uint64_t start = MAX(t->since, o->tenure_start);
    int64_t unblamed = (int64_t)(MAX(r->now, t->since) - start);
    NOTIFY(r, on_blame, o, unblamed < 0 && o->last_blamed ? o->last_blamed : origin, unblamed);
    o->starts -= start;
    o->waiters--;
}

/* Each search marks the threads that it passes. The marks hold until another thread blocks, so that a long chain
 * of waits is followed once, and not from each of its threads. */
static bool is_in_cycle(replay *r, thread *t)
{
    uint64_t search = ++r->searches;
    thread *at = t;
    for (; at && at->state == BLOCKED && at->searched < r->first_valid_search; at = replay_holder(r, at))
        at->searched = search;
    if (!at || at->searched != search)
        return false;
    for (thread *member = at; member->searched; member = replay_holder(r, member))
        member->searched = 0; /* so that a search from a member of the cycle still finds it */
    return at == t;
}

/* A holder that is itself blocked has released nothing: the wait was ended by a deadline, a throw or a shutdown.
 * Only then is a cycle looked for. One that was seen sooner might come from a wrong guess at the holder, which later
 * events would have put right. */
void replay_wait_ends(replay *r, thread *t, const thread *by)
{
    const thread *holder = t->wait.holder ? replay_holder(r, t) : NULL;
    object *o = sole_object(t);
    bool is_stuck = holder && holder->state == BLOCKED && holder->id != r->waker.id &&
                    !(o && may_have_held(o, r->waker.id));
    if (is_stuck && r->observer.on_cycle && is_in_cycle(r, t))
        r->observer.on_cycle(r->self, t);
    bool is_released = r->waker.id && !is_stuck;
    t->origin = !is_released && holder ? holder->label : r->waker.label;
    if (o && is_released)
        t->origin = release(r, o, t);
    else if (o)
        give_up(r, o, t, t->origin);
    else if (by && by->origin && by->why == t->why && (!r->header->from_weft || r->header->version == 1))
        t->origin = by->origin;
}
