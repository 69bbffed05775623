/* What the kernel offers to policies, and the list of those that ship. */
#include <strings.h>

#include "core/default_policy.h"
#include "core/thread.h"

const weft_policy *weft_policy_named(const char *name)
{
    static const weft_policy *const shipped[] = {&weft__default_policy};
    for (size_t i = 0; name && i < COUNT_OF(shipped); i++)
        if (strcasecmp(name, shipped[i]->name) == 0)
            return shipped[i];
    return NULL;
}

bool weft_link_is_pinned(const weft_link *thread)
{
    return state_is_pinned(&((const struct thread *)thread)->state);
}

void weft_queue_steal(weft_queue *from, weft_queue *loot, size_t most)
{
    for (weft_link *link = from->ring.next, *next; most && link != &from->ring; link = next) {
        next = link->next;
        if (!weft_link_is_pinned(link)) {
            weft_queue_push_back(loot, weft_queue_remove(from, link->prev, link, next));
            most--;
        }
    }
}
