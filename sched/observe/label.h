/* Threads' labels. They are interned: equal texts are one pointer, so a million threads can share a label, and
 * a census can group them by its address.
 *
 * A thread's label may be read under the thread's gate lock, or by any OS thread between weft__labels_read_begin()
 * and weft__labels_read_end(). Labels that nobody refers to are freed in batches, and only after all such reads
 * that were under way have ended. liburcu tracks those reads, and calls that wait a *grace period*.
 *
 * Each capability keeps a *stock* of references to the labels that it has used lately. Its spawns take from that, and
 * its threads' ends put back, so capabilities that use one label do not all contend for the table and the count. */
#ifndef WEFT_OBSERVE_LABEL_H
#define WEFT_OBSERVE_LABEL_H

#include <pthread.h>
#include <weft/base.h>

#include "os/hash.h"

struct label {
    struct label *next_unused; /* once it has left the table, and waits to be freed */
    _Atomic size_t references; /* rises from 0 only under the table's lock */
    uint32_t hash, length;
    char text[];
};

struct label_table {
    pthread_mutex_t lock;
    struct hash_table by_text; /* of struct label */
};

enum { STOCKED_LABELS = 16 };

/* Used inside its capability. */
struct label_stock {
    struct label_shelf {
        struct label *label;
        size_t references; /* at least 1, if there is a label */
    } shelves[STOCKED_LABELS];
    unsigned arrivals; /* how many labels have been given a shelf */
};

INLINE void label_release_many(struct label *label, size_t references)
{
    /* Release: their holder has done with the text. Pairs with the acquire in is_unused(). */
    if (label)
        atomic_fetch_sub_explicit(&label->references, references, memory_order_release);
}

INLINE void label_release(struct label *label)
{
    label_release_many(label, 1);
}

/* Add the caller's reference to the stock, in the place of the oldest label's if this one is new to it. */
INLINE void label_shelve(struct label_stock *stock, struct label *label)
{
    struct label_shelf *shelf = stock->shelves, *end = shelf + STOCKED_LABELS;
    while (shelf < end && shelf->label != label)
        shelf++;
    if (shelf == end) {
        shelf = &stock->shelves[stock->arrivals++ % STOCKED_LABELS];
        label_release_many(shelf->label, shelf->references);
        *shelf = (struct label_shelf){label, 0};
    }
    shelf->references++;
}

/* Bracket a read of labels by an OS thread that holds no gate's lock. */
void weft__labels_read_begin(weft_runtime *rt);
void weft__labels_read_end(weft_runtime *rt);

void weft__labels_destroy(weft_runtime *rt);

#endif
