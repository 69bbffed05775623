/* The heap: Cheney's copying collector, with a nursery for each capability. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <weft/world.h>

#include "lisp.h"

enum { TRANSITION_WORDS = 32, NURSERY_WORDS = 256, SPARE_WORDS = 1 << 17 };

struct nursery {
    value *next, *end;
    size_t collections; /* it is empty unless this is up to date */
    size_t allocations;
};

const weft_field nursery_field = {.name = "nursery", .owner = WEFT_PER_CAP, .size = sizeof(struct nursery)};
size_t collect_every = SIZE_MAX, collections;

static weft_runtime *runtime;
static size_t nursery_offset;
static value *space;
static size_t limit;       /* in words, as is `used` */
static atomic_size_t used; /* may overshoot the limit */
static _Atomic(struct resource *) resources;

void *must_have(void *memory)
{
    if (!memory) {
        fputs("lisp: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static struct nursery *own_nursery(void)
{
    return weft_field_at(weft_cap_base(), nursery_offset);
}

static value fill(struct object *object, enum type type, const value *slots, size_t size)
{
    *object = (struct object){type, size};
    memcpy(object->slots, slots, size * sizeof *slots);
    return (value)object;
}

value make(enum type type, const value *slots, size_t size)
{
    struct nursery *nursery = own_nursery();
    nursery->allocations++;
    nursery->next += 1 + size;
    return fill((struct object *)(nursery->next - 1 - size), type, slots, size);
}

value make_static(enum type type, const value *slots, size_t size)
{
    return fill(must_have(malloc((1 + size) * sizeof(value))), type, slots, size);
}

value make_resource(enum type type)
{
    struct resource *resource = must_have(calloc(1, sizeof *resource));
    resource->next = atomic_exchange(&resources, resource);
    return MAKE(type, (value)resource);
}

struct collection {
    value *to, *scanned, *free;
    weft_visitor visitor;
    weft_tid suspect, *lost;
    size_t lost_count, lost_room;
};

static bool is_in_old_space(value v)
{
    return !(v & 1) && v - (value)space < limit * sizeof(value);
}

static void forward(void *context, value *slot, weft_slot_kind kind)
{
    (void)kind;
    struct collection *c = context;
    if (!is_in_old_space(*slot))
        return;
    struct object *old = (struct object *)*slot;
    if (old->type != MOVED) {
        old->slots[0] = fill((struct object *)c->free, old->type, old->slots, old->size);
        old->type = MOVED;
        c->free += 1 + old->size;
    }
    *slot = old->slots[0];
}

/* A thread that waits for MVars alone is live only if one of them is, or if someone could kill it. */
static bool is_root(void *context, weft_tid t, weft_reasons blocked_for)
{
    (void)context, (void)t;
    return blocked_for != WEFT_WHY_MVAR;
}

static void reach_thread(void *context, weft_tid t)
{
    weft_visit_thread(runtime, t, &((struct collection *)context)->visitor);
}

static void scan(struct collection *c)
{
    while (c->scanned < c->free) {
        struct object *object = (struct object *)c->scanned;
        c->scanned += 1 + object->size;
        if (object->type == BOX || object->type == THREAD) {
            struct resource *resource = resource_of((value)object);
            resource->is_live = true;
            weft_visit_mvar(&resource->mvar, &c->visitor);
            reach_thread(c, resource->thread);
        } else {
            for (size_t i = 0; i < object->size; i++)
                forward(c, &object->slots[i], WEFT_SLOT_CONTENT);
        }
    }
}

static bool suspect(void *context, weft_tid t, weft_reasons blocked_for)
{
    ((struct collection *)context)->suspect = t;
    return !is_root(context, t, blocked_for);
}

/* A thread whose machine has not moved by now was never reached. It is kept, to hear the news. */
static void rescue(void *context, value *slot, weft_slot_kind kind)
{
    struct collection *c = context;
    if (kind == WEFT_SLOT_STATE && is_in_old_space(*slot)) {
        if (c->lost_count == c->lost_room)
            c->lost = must_have(reallocarray(c->lost, c->lost_room = 2 * c->lost_room + 8, sizeof *c->lost));
        c->lost[c->lost_count++] = c->suspect;
    }
    forward(c, slot, kind);
}

static void sweep_resources(void)
{
    struct resource *kept = NULL;
    for (struct resource *resource = resources, *next; resource; resource = next) {
        next = resource->next;
        if (resource->is_live) {
            resource->is_live = false;
            resource->next = kept;
            kept = resource;
        } else {
            weft_detach(resource->thread); /* nobody can join it now; it is stale if somebody has */
            free(resource);
        }
    }
    resources = kept;
}

static void collect(void)
{
    size_t filled = used < limit ? used : limit;
    size_t spare = collect_every == SIZE_MAX ? SPARE_WORDS : 16 * NURSERY_WORDS;
    struct collection c = {.visitor = {.slot = forward, .thread = is_root, .waiter = reach_thread, &c}};
    c.to = c.scanned = c.free = must_have(malloc((3 * filled + spare) * sizeof(value)));

    for (value symbol = symbols; symbol; symbol = SLOTS(symbol)[NEXT_SYMBOL])
        forward(&c, &SLOTS(symbol)[GLOBAL], WEFT_SLOT_CONTENT);
    weft_visit_roots(runtime, &c.visitor);
    scan(&c);
    weft_visit_roots(runtime, &(weft_visitor){.slot = rescue, .thread = suspect, .context = &c});
    scan(&c);
    weft_wake_unreachable(runtime, c.lost, c.lost_count);
    sweep_resources();

    explicit_bzero(space, filled * sizeof(value)); /* so that a slot that was missed cannot go unnoticed */
    free(space);
    free(c.lost);
    space = c.to;
    used = c.free - c.to;
    limit = 3 * used + spare;
    collections++;
}

static bool refill(struct nursery *nursery)
{
    size_t start = atomic_fetch_add(&used, NURSERY_WORDS);
    if (start + NURSERY_WORDS > limit)
        return false;
    nursery->next = space + start;
    nursery->end = nursery->next + NURSERY_WORDS;
    return true;
}

int heap_reserve(void)
{
    for (struct nursery *nursery = own_nursery();;) {
        if (nursery->collections != collections)
            *nursery = (struct nursery){.collections = collections};
        if (nursery->allocations < collect_every &&
            (nursery->end - nursery->next >= TRANSITION_WORDS || refill(nursery)))
            return 0;
        int error = weft_world_stop(runtime, WEFT_NEVER, NULL);
        if (error)
            return error;
        collect();
        weft_world_resume(runtime);
    }
}

void heap_request_collection(void)
{
    own_nursery()->allocations = collect_every;
}

void heap_open(weft_runtime *rt)
{
    runtime = rt;
    weft_field_offset(rt, WEFT_PER_CAP, nursery_field.name, &nursery_offset);
    limit = SPARE_WORDS;
    space = must_have(malloc(limit * sizeof(value)));
}

void heap_close(void)
{
    sweep_resources();
    free(space);
}
