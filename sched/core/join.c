/* Joining and detaching. */
#include <unistd.h>

#include "core/lifetime.h"
#include "core/wait.h"

enum { EXIT_FORKED = 127 };

void weft__attend_at_end(weft_cap *cap)
{
    if (cap_enter(cap) & ATTEND_NOWHERE) {
        static const char complaint[] =
            "weft: a thread returned in the child of a fork, with nothing to return to\n";
        (void)!write(STDERR_FILENO, complaint, sizeof complaint - 1);
        _exit(EXIT_FORKED);
    }
    if (peek(&cap->attention) & ATTEND_HOLDING)
        weft__world_resume(cap->rt);
    if (weft__attend(cap))
        cap->diverted |= DIVERT_ONCE;
}

static int check_joinable(weft_cap *cap, struct thread *t)
{
    if (t->gate.state & LIFE_DETACHED)
        return WEFT_EINVAL;
    return unlikely(t->gate.queues[JOINERS]) && weft_gate_has_waiter(cap, &t->gate, JOINERS) ? WEFT_EBUSY : 0;
}

INLINE int attempt_join(weft_cap *cap, void *object, weft_word *result)
{
    struct thread *t = thread_of_gate(object);
    if (likely(t->gate.state & LIFE_ENDED)) {
        int status = status_of_ended(t);
        *result = t->word;
        thread_free(cap, t);
        return status;
    }
    int error = t == cap->current ? WEFT_EDEADLOCK : check_joinable(cap, t);
    return error ? error : WEFT_MUST_WAIT;
}

static const weft_clause_kind join_kind = {
    .attempt = attempt_join, .locate = locate_thread, .reasons = WEFT_WHY_JOIN, .queue = JOINERS};

weft_clause weft_on_join(weft_tid t, weft_word *result)
{
    return (weft_clause){.kind = &join_kind, .object = (void *)t, .out = result};
}

int weft_join(weft_tid t, weft_word *result, weft_deadline deadline)
{
    return wait_for(current_cap(), &join_kind, (void *)t, 0, result, deadline);
}

static int detach(weft_cap *cap, void *object, weft_word *unused)
{
    (void)unused;
    struct thread *t = thread_of_gate(object);
    int error = check_joinable(cap, t);
    if (error)
        return error;
    if (t->gate.state & LIFE_ENDED)
        thread_free(cap, t);
    else
        t->gate.state |= LIFE_DETACHED;
    return 0;
}

int weft_detach(weft_tid t)
{
    return thread_apply(t, detach, NULL);
}
