/* What the actors of a random program can wait for. */
#include "program.h"

static bool plan_put(struct actor *actor, unsigned object, weft_clause *clause)
{
    *clause = weft_on_put(&actor->program->mvars[object], token_make(actor));
    return true;
}

static bool plan_take(struct actor *actor, unsigned object, weft_clause *clause)
{
    *clause = weft_on_take(&actor->program->mvars[object], NULL);
    return true;
}

static bool plan_read(struct actor *actor, unsigned object, weft_clause *clause)
{
    *clause = weft_on_read(&actor->program->mvars[object], NULL);
    return true;
}

static bool plan_send(struct actor *actor, unsigned object, weft_clause *clause)
{
    *clause = weft_on_send(actor->program->chans[object], token_make(actor));
    return true;
}

static bool plan_recv(struct actor *actor, unsigned object, weft_clause *clause)
{
    *clause = weft_on_recv(actor->program->chans[object], NULL);
    return true;
}

static bool plan_lock(struct actor *actor, unsigned object, weft_clause *clause)
{
    *clause = weft_on_lock(&actor->program->mutexes[object]);
    return !actor->holds[object];
}

/* Once in a wait, or the second would find the first joining. */
static bool plan_join(struct actor *actor, unsigned object, weft_clause *clause)
{
    (void)object;
    *clause = weft_on_join(actor->child, NULL);
    return actor->child && actor->offer_count == 0;
}

static struct actor *target_of(const struct actor *actor, unsigned object)
{
    return &actor->program->actors[(actor->index + 1 + object) % actor->program->actor_count];
}

static bool plan_throw(struct actor *actor, unsigned object, weft_clause *clause)
{
    struct actor *target = target_of(actor, object);
    weft_tid id = GET(target->id);
    *clause = weft_on_throw(id, token_make(actor));
    return id && target != actor;
}

static int call_put(const weft_clause *clause, weft_deadline deadline)
{
    return weft_mvar_put(clause->object, clause->word, deadline);
}

static int call_take(const weft_clause *clause, weft_deadline deadline)
{
    return weft_mvar_take(clause->object, clause->out, deadline);
}

static int call_read(const weft_clause *clause, weft_deadline deadline)
{
    return weft_mvar_read(clause->object, clause->out, deadline);
}

static int call_send(const weft_clause *clause, weft_deadline deadline)
{
    return weft_chan_send(clause->object, clause->word, deadline);
}

static int call_recv(const weft_clause *clause, weft_deadline deadline)
{
    return weft_chan_recv(clause->object, clause->out, deadline);
}

static int call_lock(const weft_clause *clause, weft_deadline deadline)
{
    return weft_mutex_lock(clause->object, deadline);
}

static int call_join(const weft_clause *clause, weft_deadline deadline)
{
    return weft_join((weft_tid)clause->object, clause->out, deadline);
}

static void gave(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    (void)object, (void)value;
    REQUIRE_OK(clause->status);
    token_sent(actor->program, clause->word, MUST_ARRIVE);
}

static void took(struct actor *actor, unsigned object, const weft_clause *clause, weft_word token)
{
    (void)object;
    REQUIRE_OK(clause->status);
    token_arrived(actor->program, token);
    actor->tally.values++;
}

static void saw(struct actor *actor, unsigned object, const weft_clause *clause, weft_word token)
{
    (void)object;
    REQUIRE_OK(clause->status);
    REQUIRE_EQ(actor->program->tokens[token].payload, ~token);
}

static bool found_closed(struct actor *actor, unsigned object, const weft_clause *clause)
{
    return clause->status == WEFT_ECLOSED && GET(actor->program->closed[object]);
}

static void sent(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    if (!found_closed(actor, object, clause))
        gave(actor, object, clause, value);
}

/* Each sender's tokens rise, and a channel keeps their order. */
static void received(struct actor *actor, unsigned object, const weft_clause *clause, weft_word token)
{
    if (found_closed(actor, object, clause))
        return;
    took(actor, object, clause, token);
    weft_word *latest = &actor->latest[object][token / TOKENS_EACH];
    REQUIRE(token > *latest);
    *latest = token;
}

static void locked(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    (void)value;
    REQUIRE_OK(clause->status);
    REQUIRE_EQ(actor->program->holders[object]++, 0);
    actor->holds[object] = true;
}

static void joined(struct actor *actor, unsigned object, const weft_clause *clause, weft_word result)
{
    (void)object;
    bool killed = clause->status == WEFT_EKILLED && actor->child_is_cancelled;
    REQUIRE(killed || clause->status == 0);
    REQUIRE_EQ(result, killed ? CHILD_EXCEPTION : CHILD_RESULT);
    actor->child = 0;
}

/* A throw that was made before its target began to finish must be caught. */
void note_throw(struct actor *target, weft_word token, int status)
{
    bool finishing = atomic_fetch_add(&target->finishing, 0);
    if (status == WEFT_ESTALE && finishing)
        return;
    REQUIRE_OK(status);
    token_sent(target->program, token, finishing ? MAY_ARRIVE : MUST_ARRIVE);
}

static void threw(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    (void)value;
    note_throw(target_of(actor, object), clause->word, clause->status);
}

static const struct offer_kind kinds[] = {
    {plan_put, call_put, gave, MAY_STICK},          {plan_take, call_take, took, MAY_STICK},
    {plan_read, call_read, saw, MAY_STICK},         {plan_send, call_send, sent, MAY_STICK},
    {plan_recv, call_recv, received, MAY_STICK},    {plan_lock, call_lock, locked, MAY_STICK},
    {plan_join, call_join, joined, ENDS_BY_ITSELF}, {plan_throw, NULL, threw, STICKS_UNSEEN},
};

static void make_objects(struct program *program)
{
    for (size_t i = 0; i < OBJECTS; i++)
        REQUIRE_OK(weft_chan_create(i * i, &program->chans[i]));
}

static void empty_objects(struct program *program)
{
    for (unsigned i = 0; i < OBJECTS; i++) {
        weft_word token;
        if (weft_mvar_take(&program->mvars[i], &token, WEFT_NOW) == 0)
            token_arrived(program, token);
        while (weft_chan_recv(program->chans[i], &token, WEFT_NOW) == 0)
            token_arrived(program, token);
        REQUIRE_OK(weft_chan_destroy(program->chans[i]));
        REQUIRE_OK(weft_mutex_lock(&program->mutexes[i], WEFT_NOW));
    }
}

const struct repertoire basic_offers = {kinds, COUNT_OF(kinds), .before_actors = make_objects, empty_objects};

/* No offer of a stuck actor can happen alone, nor by meeting another's on a channel. */
void audit_offers(struct program *program)
{
    REQUIRE(!program->port || GET(program->outsider_is_done));
    unsigned senders[OBJECTS] = {0}, receivers[OBJECTS] = {0};
    for (struct actor *actor = program->actors; actor < program->actors + program->actor_count; actor++) {
        for (size_t i = 0; actor->stuck && i < actor->offer_count; i++) {
            const struct offer *offer = &actor->offers[i];
            if (offer->kind->ending == STICKS_UNSEEN)
                continue;
            REQUIRE_EQ(offer->kind->ending, MAY_STICK);
            REQUIRE_EQ(weft_wait(actor->clauses[i], WEFT_NOW), WEFT_ETIMEDOUT);
            senders[offer->object] |= (offer->kind->plan == plan_send) << actor->index;
            receivers[offer->object] |= (offer->kind->plan == plan_recv) << actor->index;
        }
    }
    for (unsigned i = 0; i < OBJECTS; i++)
        REQUIRE(!senders[i] || !receivers[i] || __builtin_popcount(senders[i] | receivers[i]) == 1);
}
