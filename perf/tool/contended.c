/* Summing the time that threads spent blocked by object, holder and call site, and keeping the longest cycles. */
#include "contended.h"

typedef struct object_totals {
    reason_set why;
    uint64_t waits, blocked, longest, most_waiters;
    tally *recent_holder, *recent_site;
} object_totals;

typedef struct member {
    uint64_t id, site;
    const name *label, *object;
    reason_set why;
} member;

/* Each member waits for the next, and the last for the first. */
typedef struct cycle {
    uint64_t start, duration;
    const name *ended_by;
    size_t size;
    member members[];
} cycle;

void contended_init(contended *c, const replay *r, unsigned top)
{
    *c = (contended){r, tallies_new(), tallies_new(), g_ptr_array_new_with_free_func(g_free), top, 0};
}

void contended_clear(contended *c)
{
    g_hash_table_unref(c->holders);
    g_hash_table_unref(c->sites);
    g_ptr_array_unref(c->cycles);
}

static object_totals *totals_of(const object *o)
{
    if (G_UNLIKELY(!o->name->notes))
        o->name->notes = g_new0(object_totals, 1);
    return o->name->notes;
}

/* A select's time counts for each of its objects, but no holder of any of them is blamed for it. */
void contended_add_wait(contended *c, const thread *t)
{
    uint64_t duration = c->replay->now - t->since;
    for (unsigned i = 0; i < t->wait.object_count; i++) {
        const object *o = t->wait.objects[i];
        object_totals *totals = totals_of(o);
        totals->why |= t->why;
        totals->waits++;
        totals->blocked += duration;
        totals->longest = MAX(totals->longest, duration);
        totals->most_waiters = MAX(totals->most_waiters, o->waiters + 1U);
        tally *site =
            tally_for(c->sites, (tally){o->name, t->label, .detail = t->wait.site}, &totals->recent_site);
        site->count++;
        site->time += duration;
    }
}

void contended_add_blame(contended *c, object *o, const name *holder, int64_t blocked)
{
    tally *blame = tally_for(c->holders, (tally){.first = o->name, holder}, &totals_of(o)->recent_holder);
    blame->time = MAX((int64_t)blame->time + blocked, 0);
}

static void keep_if_long(contended *c, cycle *found)
{
    g_ptr_array_add(c->cycles, found);
    if (c->cycles->len <= c->top)
        return;
    unsigned shortest = 0;
    for (unsigned i = 1; i < c->cycles->len; i++)
        if (((cycle *)c->cycles->pdata[i])->duration < ((cycle *)c->cycles->pdata[shortest])->duration)
            shortest = i;
    g_ptr_array_remove_index_fast(c->cycles, shortest);
}

void contended_add_cycle(contended *c, const thread *first)
{
    size_t size = 1;
    for (const thread *t = first; (t = replay_holder(c->replay, t)) != first;)
        size++;
    cycle *found = g_malloc0(sizeof *found + size * sizeof(member));
    for (const thread *t = first; found->size < size; t = replay_holder(c->replay, t)) {
        const object *o = sole_object(t);
        found->members[found->size++] = (member){t->id, t->wait.site, t->label, o ? o->name : NULL, t->why};
        found->start = MAX(found->start, t->since);
    }
    if (c->replay->now < found->start) { /* a late timer: its deadline had passed before the cycle closed */
        g_free(found);
        return;
    }
    found->duration = c->replay->now - found->start;
    found->ended_by = c->replay->waker.label;
    c->cycle_count++;
    keep_if_long(c, found);
}

char *object_text(symbols *s, const name *object_name)
{
    char *variable = object_name && object_name->address ? symbols_variable(s, object_name->address) : NULL;
    return variable || !object_name ? variable : g_strdup(object_name->text);
}

static json_t *object_json(const contended *c, symbols *s, const name *object_name)
{
    const object_totals *t = object_name->notes;
    g_autofree char *text = object_text(s, object_name);
    g_autofree char *reasons = header_format_reasons(c->replay->header, t->why);
    return json_pack("{ss ss sI sI sI sI s{} s{}}", "object", text, "reasons", reasons, "waits",
                     INTEGER(t->waits), "blocked_ns", INTEGER(t->blocked), "longest_ns", INTEGER(t->longest),
                     "most_waiters", INTEGER(t->most_waiters), "holders", "sites");
}

static void sort_member(json_t *row, const char *key)
{
    json_object_set_new(row, key, sorted_rows(json_incref(json_object_get(row, key)), "blocked_ns"));
}

/* Two calls on one line are one site. */
static void add_site(json_t *sites, symbols *s, const tally *one)
{
    g_autofree char *site = symbols_site(s, one->detail);
    g_autofree char *key = g_strdup_printf("%p %s", (const void *)one->second, site);
    json_t *row = row_at(sites, key, json_pack("{ss ss}", "site", site, "label", one->second->text));
    add_at(row, "waits", one->count);
    add_at(row, "blocked_ns", one->time);
}

static json_t *objects_json(const contended *c, symbols *s)
{
    json_t *rows = json_object(), *row = NULL;
    FOR_EACH_TALLY (one, c->sites) {
        if (!(row = json_object_get(rows, one->first->text)))
            json_object_set_new(rows, one->first->text, row = object_json(c, s, one->first));
        add_site(json_object_get(row, "sites"), s, one);
    }
    FOR_EACH_TALLY (one, c->holders)
        add_row(json_object_get(json_object_get(rows, one->first->text), "holders"),
                json_pack("{ss sI}", "label", one->second->text, "blocked_ns", INTEGER(one->time)));
    const char *key = NULL;
    json_object_foreach(rows, key, row)
    {
        sort_member(row, "holders");
        sort_member(row, "sites");
    }
    return sorted_rows(rows, "blocked_ns");
}

static json_t *cycle_json(const contended *c, symbols *s, const cycle *found)
{
    json_t *threads = json_array();
    for (size_t i = 0; i < found->size; i++) {
        const member *m = &found->members[i], *next = &found->members[(i + 1) % found->size];
        g_autofree char *reasons = header_format_reasons(c->replay->header, m->why);
        g_autofree char *what = object_text(s, m->object);
        g_autofree char *site = symbols_site(s, m->site);
        json_array_append_new(threads,
                              json_pack("{sI ss ss ss? ss sI ss}", "thread", INTEGER(m->id), "label",
                                        m->label->text, "reasons", reasons, "object", what, "site", site,
                                        "holder", INTEGER(next->id), "holder_label", next->label->text));
    }
    return json_pack("{sI sI ss so}", "start_ns", INTEGER(found->start), "duration_ns",
                     INTEGER(found->duration), "ended_by", found->ended_by->text, "threads", threads);
}

void contended_report(const contended *c, symbols *s, json_t *report)
{
    json_t *cycles = json_object();
    for (unsigned i = 0; i < c->cycles->len; i++)
        add_row(cycles, cycle_json(c, s, c->cycles->pdata[i]));
    json_object_update_new(report,
                           json_pack("{so sI so}", "objects", objects_json(c, s), "cycle_count",
                                     INTEGER(c->cycle_count), "cycles", sorted_rows(cycles, "duration_ns")));
}
