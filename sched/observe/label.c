/* The table that interns labels, and the freeing of those that no thread has any longer. */
#include "observe/label.h"

#include <urcu/urcu-bp.h>

#include "core/runtime.h"
#include "core/upcalls.h"
#include "os/error.h"
#include "os/fence.h"
#include "os/memory.h"

/* Unused labels are looked for only when the table is full, so this is also the fewest that share a grace period. */
enum { FIRST_ROOM = 1024 };

enum { RESTOCK = 256 }; /* how many references a shelf takes when it is down to its last */

/* Without these, a forked child would wait for ever for the readers of its parent. */
__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child);
}

/* Wait for a grace period. liburcu would abort if a sandbox had forbidden membarrier since it was loaded. In that
 * case this clears liburcu's flag, after which its readers fence for themselves. */
static void await_readers(void)
{
    extern int urcu_bp_has_sys_membarrier;
    if (urcu_bp_has_sys_membarrier && !remote_fence()) {
        urcu_bp_has_sys_membarrier = false;
        await_remote_stores();
    }
    urcu_bp_synchronize_rcu();
}

/* FNV-1a. */
static uint32_t hash_text(const char *text, size_t length)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)text[i]) * 16777619U;
    return hash_word(hash);
}

static uint32_t hash_of_label(const void *label)
{
    return ((const struct label *)label)->hash;
}

struct key {
    const char *text;
    size_t length;
    uint32_t hash;
};

INLINE bool has_text(const void *item, const void *wanted)
{
    const struct label *label = item;
    const struct key *key = wanted;
    return label->hash == key->hash && strcmp(label->text, key->text) == 0;
}

static size_t size_of_label(size_t length)
{
    return sizeof(struct label) + length + 1;
}

static void free_label(weft_runtime *rt, struct label *label)
{
    release(&rt->allocator, label, size_of_label(label->length));
}

/* Acquire: its last user has done with the text. Pairs with the release in label_release(). */
static bool is_unused(const struct label *label)
{
    return !atomic_load_explicit(&label->references, memory_order_acquire);
}

/* Returns the labels that it removed, as a list. A census may still be reading them. */
static struct label *remove_unused(struct hash_table *table)
{
    struct label *unused = NULL;
    for (size_t at = 0; at < table->slot_count; at++) {
        for (struct label *label; (label = peek(&table->slots[at])) && is_unused(label);) {
            weft__hash_remove(table, &table->slots[at], hash_of_label);
            label->next_unused = unused;
            unused = label;
        }
    }
    return unused;
}

static void free_unused(weft_runtime *rt, struct label *unused)
{
    await_readers();
    annotate_unseen_acquire(&rt->labels.by_text); /* pairs with weft__labels_read_end() */
    for (struct label *next; unused; unused = next) {
        next = unused->next_unused;
        free_label(rt, unused);
    }
}

/* Returns whether a label can be added. A full table first drops its unused labels, and then makes room for as many
 * again as are left, so that the next pass over it is a long way off. */
static bool make_room(weft_runtime *rt, struct label **unused)
{
    struct hash_table *table = &rt->labels.by_text;
    if (table->count < hash_room(table))
        return true;
    *unused = remove_unused(table);
    return weft__hash_reserve(table, MAX(2 * table->count, FIRST_ROOM), hash_of_label, &rt->allocator);
}

static struct label *add_label(weft_runtime *rt, const struct key *key)
{
    struct label *label = allocate(&rt->allocator, size_of_label(key->length), _Alignof(struct label));
    if (label) {
        *label = (struct label){.hash = key->hash, .length = key->length};
        memcpy(label->text, key->text, key->length + 1);
        annotate_release(label); /* pairs with add_group() in observe/census.c */
        hash_add(&rt->labels.by_text, key->hash, label);
    }
    return label;
}

/* Returns a reference, or NULL if there is no memory. */
static struct label *take_from_table(weft_runtime *rt, const struct key *key)
{
    struct label *unused = NULL;
    charge_if_shared(current_cap(), &rt->labels.lock, 2); /* the lock, and the label's count */
    pthread_mutex_lock(&rt->labels.lock);
    struct label *label = hash_find(&rt->labels.by_text, key->hash, has_text, key);
    if (!label && make_room(rt, &unused))
        label = add_label(rt, key);
    if (label) /* relaxed: the lock orders this with remove_unused() */
        atomic_fetch_add_explicit(&label->references, 1, memory_order_relaxed);
    pthread_mutex_unlock(&rt->labels.lock);
    if (unused)
        free_unused(rt, unused);
    return label;
}

/* Returns a reference, or NULL. Relaxed, here and below: a count that is above 0 already keeps the label in the table. */
static struct label *take_from_stock(struct label_stock *stock, const struct key *key)
{
    for (struct label_shelf *shelf = stock->shelves; shelf < stock->shelves + STOCKED_LABELS; shelf++) {
        if (!shelf->label || !has_text(shelf->label, key))
            continue;
        if (shelf->references == 1) {
            atomic_fetch_add_explicit(&shelf->label->references, RESTOCK, memory_order_relaxed);
            shelf->references += RESTOCK;
        }
        shelf->references--;
        return shelf->label;
    }
    return NULL;
}

/* The table is used from outside the capability, because that may wait for a grace period. */
static struct label *take_through_stock(weft_cap *cap, const struct key *key)
{
    cap_enter(cap);
    struct label *label = take_from_stock(&cap->labels, key);
    cap_leave(cap);
    if (!label && (label = take_from_table(cap->rt, key))) {
        atomic_fetch_add_explicit(&label->references, 1, memory_order_relaxed);
        cap_enter(cap);
        label_shelve(&cap->labels, label);
        cap_leave(cap);
    }
    return label;
}

int weft__label_intern(weft_runtime *rt, const char *text, struct label **out)
{
    *out = NULL;
    size_t length = text ? strnlen(text, WEFT_MAX_LABEL + 1) : 0;
    if (!length)
        return 0;
    if (length > WEFT_MAX_LABEL)
        return weft__fail(WEFT_ELIMIT, "a label may have at most %d bytes", WEFT_MAX_LABEL);
    struct key key = {text, length, hash_text(text, length)};
    weft_cap *cap = current_cap();
    *out = cap->rt == rt ? take_through_stock(cap, &key) : take_from_table(rt, &key);
    return *out ? 0 : WEFT_ENOMEM;
}

void weft__labels_read_begin(weft_runtime *rt)
{
    (void)rt;
    urcu_bp_read_lock();
}

void weft__labels_read_end(weft_runtime *rt)
{
    annotate_unseen_release(&rt->labels.by_text); /* liburcu's atomics are hidden from ThreadSanitizer */
    urcu_bp_read_unlock();
}

void weft__labels_destroy(weft_runtime *rt)
{
    FOR_EACH_IN_TABLE (struct label, label, &rt->labels.by_text)
        free_label(rt, label);
    weft__hash_destroy(&rt->labels.by_text, &rt->allocator);
}
