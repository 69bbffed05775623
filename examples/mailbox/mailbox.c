#include "mailbox.h"

enum { RECEIVERS }; /* the one queue of the gate that is used */

static int attempt_receive(weft_cap *cap, void *object, weft_word *result)
{
    (void)cap;
    struct mailbox *box = object;
    struct pile *pile = &box->piles[box->piles[true].oldest != NULL];
    if (!pile->oldest)
        return WEFT_MUST_WAIT;
    *result = (weft_word)pile->oldest;
    pile->oldest = pile->oldest->next;
    return 0;
}

static weft_clause_kind receive_kind = {.attempt = attempt_receive, .queue = RECEIVERS};

int mailbox_register(void)
{
    return weft_reason_register("mailbox", &receive_kind.reasons);
}

weft_clause on_mail(struct mailbox *box, weft_word *out)
{
    return (weft_clause){.kind = &receive_kind, .object = box, .out = out};
}

/* Receivers wait only while there is no mail, so a letter that finds one overtakes nothing. */
static int post(weft_cap *cap, void *object, weft_word *word)
{
    struct mailbox *box = object;
    weft_waiter *receiver = weft_gate_claim(cap, &box->gate, RECEIVERS);
    if (receiver) {
        weft_waiter_wake(cap, receiver, 0, *word);
        return 0;
    }
    struct letter *letter = (struct letter *)*word;
    struct pile *pile = &box->piles[letter->is_urgent];
    letter->next = NULL;
    *(pile->oldest ? &pile->newest->next : &pile->oldest) = letter;
    pile->newest = letter;
    return 0;
}

int mailbox_post(struct mailbox *box, struct letter *letter)
{
    return weft_gate_apply(box, post, &(weft_word){(weft_word)letter});
}
