/* Rings of links that are known by their first, as a gate's queues are. ring_remove() is in core/gate.h. */
#ifndef WEFT_SYNC_RING_H
#define WEFT_SYNC_RING_H

#include "core/gate.h"

INLINE void ring_append(weft_link **head, weft_link *link)
{
    weft_link *first = *head;
    if (!first) {
        *head = link->next = link->prev = link;
        return;
    }
    link->next = first;
    link->prev = first->prev;
    first->prev = first->prev->next = link;
}

/* The link after `link`, or NULL if that is the last. */
INLINE weft_link *ring_next(const weft_link *first, const weft_link *link)
{
    return link->next == first ? NULL : link->next;
}

#endif
