/* The gate as <weft/primitive.h> shows it.
 *
 * Note [Claiming several at once]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
 * A claim cannot be taken back, since a rival that lost to it has dropped its waiter. So whoever needs all of
 * several waiters first sets CLAIM_HELD in each, which makes rivals wait, and then claims them all or lets them all
 * go. It waits for nothing meanwhile. One lock in the runtime admits one such claimer at a time, so a hold that it
 * meets is its own: the thread has two clauses among the waiters. */
#include "core/gate.h"
#include "os/unwind.h"

static weft_waiter *waiter_after(weft_gate *gate, unsigned queue, const weft_waiter *after)
{
    weft_link *first = *gate_queue(gate, queue);
    return (weft_waiter *)(after ? ring_next(first, &after->link) : first);
}

/* Waiters whose wait is over are dropped on the way, if they may be, so that nobody passes them twice. */
weft_waiter *weft_gate_next(weft_cap *cap, weft_gate *gate, unsigned queue, weft_waiter *after)
{
    (void)cap;
    weft_waiter *waiter;
    while ((waiter = waiter_after(gate, queue, after)) && !waiter_is_live(waiter)) {
        if (waiter_gives_notice(waiter))
            after = waiter;
        else
            waiter_unlink(gate, waiter);
    }
    return waiter;
}

bool weft_gate_has_waiter(weft_cap *cap, weft_gate *gate, unsigned queue)
{
    return weft_gate_next(cap, gate, queue, NULL);
}

static bool claim_one(weft_cap *cap, weft_gate *gate, weft_waiter *waiter)
{
    if (!claim_wait(cap, waiter_thread(waiter)))
        return false;
    waiter_unlink(gate, waiter);
    return true;
}

weft_waiter *weft_gate_claim(weft_cap *cap, weft_gate *gate, unsigned queue)
{
    weft_waiter *first;
    while ((first = weft_gate_next(cap, gate, queue, NULL)) && !claim_one(cap, gate, first))
        continue;
    return first;
}

static void begin_holding(weft_cap *cap)
{
    gate_lock(cap, &cap->rt->holding_gate);
}

/* Not gate_unlock(), which would send off woken threads while the primitive's gate is still locked. */
static void end_holding(weft_cap *cap)
{
    if (cap->shared)
        gate_release(&cap->rt->holding_gate);
}

static bool hold(weft_cap *cap, weft_waiter *waiter)
{
    struct thread *t = waiter_thread(waiter);
    for (uint8_t claim = peek(&t->claim); (claim & (CLAIM_WAITING | CLAIM_HELD)) == CLAIM_WAITING;)
        if (claim_replace(cap, t, &claim, claim | CLAIM_HELD))
            return true;
    return false;
}

/* Nobody else writes a word that is held. Release: pairs with the exchange in claim_replace(), to pass on
 * what hold() acquired. */
static void end_hold(weft_waiter *waiter, bool claims)
{
    _Atomic uint8_t *claim = &waiter_thread(waiter)->claim;
    ASSERT((peek(claim) & (CLAIM_HELD | CLAIM_WAITING)) == (CLAIM_HELD | CLAIM_WAITING));
    atomic_store_explicit(claim, peek(claim) & (claims ? CLAIM_MAIL : ~CLAIM_HELD), memory_order_release);
}

bool weft_gate_claim_these(weft_cap *cap, weft_gate *gate, weft_waiter *const *waiters, size_t n)
{
    if (n == 1)
        return claim_one(cap, gate, waiters[0]);
    size_t held = 0;
    begin_holding(cap);
    while (held < n && hold(cap, waiters[held]))
        held++;
    for (size_t i = 0; i < held; i++) {
        end_hold(waiters[i], held == n);
        if (held == n)
            waiter_unlink(gate, waiters[i]);
    }
    end_holding(cap);
    return held == n;
}

/* The first waiter behind `after` whose thread is held. */
static weft_waiter *next_held(weft_gate *gate, unsigned queue, const weft_waiter *after)
{
    weft_waiter *waiter = waiter_after(gate, queue, after);
    while (!(peek(&waiter_thread(waiter)->claim) & CLAIM_HELD))
        waiter = waiter_after(gate, queue, waiter);
    return waiter;
}

weft_waiter *weft_gate_claim_several(weft_cap *cap, weft_gate *gate, unsigned queue, size_t n)
{
    size_t held = 0;
    begin_holding(cap);
    for (weft_waiter *waiter = NULL; held < n && (waiter = waiter_after(gate, queue, waiter));)
        held += hold(cap, waiter);
    bool claims = held == n;
    weft_link *first = NULL, **end = &first;
    for (weft_waiter *waiter = held ? next_held(gate, queue, NULL) : NULL, *next; waiter; waiter = next) {
        end_hold(waiter, claims);
        next = --held ? next_held(gate, queue, waiter) : NULL;
        if (claims) {
            waiter_unlink(gate, waiter);
            *end = &waiter->link;
            end = &waiter->link.next;
        }
    }
    *end = NULL;
    end_holding(cap);
    return (weft_waiter *)first;
}

weft_waiter *weft_waiter_next(const weft_waiter *claimed)
{
    return (weft_waiter *)claimed->link.next;
}

weft_word weft_waiter_word(const weft_waiter *waiter)
{
    return waiter->word;
}

weft_tid weft_waiter_thread(const weft_waiter *waiter)
{
    return peek(&waiter_thread((weft_waiter *)waiter)->id);
}

void weft_waiter_wake(weft_cap *cap, weft_waiter *waiter, int status, weft_word result)
{
    waiter_wake(cap, waiter, status, result);
}

int weft_gate_apply(void *object, weft_attempt_fn operation, weft_word *word)
{
    weft_word unused = 0;
    if (!object || !operation)
        return WEFT_EINVAL;
    return NO_UNWINDING(gate_apply(object, operation, word ? word : &unused), "a primitive's operation");
}
