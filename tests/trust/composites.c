/* Semaphores, condition variables, transactions, thunks, sparks, timeouts and groups in a random program. */
#include <weft/timeout.h>

#include "program.h"

enum { PERMITS = 2, OPENING_BALANCE = 5 };

static weft_deadline soon(struct actor *actor)
{
    return weft_after(short_time(&actor->random));
}

static bool plan_acquire(struct actor *actor, unsigned object, weft_clause *clause)
{
    (void)object;
    *clause = weft_on_acquire(&actor->program->semaphore);
    return !actor->has_permit;
}

static int call_acquire(const weft_clause *clause, weft_deadline deadline)
{
    return weft_semaphore_acquire(clause->object, deadline);
}

static void acquired(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    (void)object, (void)value;
    REQUIRE_OK(clause->status);
    REQUIRE(ADD(actor->program->permits_out, 1) < PERMITS);
    actor->has_permit = true;
}

static void release_permit(struct actor *actor)
{
    if (actor->has_permit) {
        ADD(actor->program->permits_out, -1);
        REQUIRE_OK(weft_semaphore_release(&actor->program->semaphore, 1));
    }
    actor->has_permit = false;
}

static bool plan_signal(struct actor *actor, unsigned object, weft_clause *clause)
{
    (void)object;
    *clause = weft_on_signal(&actor->program->cond);
    return true;
}

static void succeeded(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    (void)actor, (void)object, (void)value;
    REQUIRE_OK(clause->status);
}

static void signal_cond(struct actor *actor)
{
    weft_cond *cond = &actor->program->cond;
    REQUIRE_OK(choose(&actor->random, 4) ? weft_cond_signal(cond) : weft_cond_broadcast(cond));
}

/* However the wait ends, the mutex is held again. */
static void wait_on_cond(struct actor *actor)
{
    struct program *program = actor->program;
    if (passed(actor, weft_mutex_lock(&program->cond_mutex, WEFT_NEVER))) {
        passed_in_time(actor, weft_cond_wait(&program->cond, &program->cond_mutex, soon(actor)));
        REQUIRE_OK(weft_mutex_unlock(&program->cond_mutex));
    }
}

struct transfer {
    weft_tvar *from, *to;
};

static int transfer_one(weft_tx *tx, weft_word arg)
{
    const struct transfer *transfer = (const struct transfer *)arg;
    weft_word from, to;
    int error = weft_tvar_read(tx, transfer->to, &to);
    if (error || (error = weft_tvar_write(tx, transfer->to, to + 1)) ||
        (error = weft_tvar_read(tx, transfer->from, &from)))
        return error;
    return from ? weft_tvar_write(tx, transfer->from, from - 1) : WEFT_ERETRY; /* which undoes the write */
}

static int transfer_either(weft_tx *tx, weft_word arg)
{
    const struct transfer *transfers = (const struct transfer *)arg;
    return weft_or_else(tx, transfer_one, (weft_word)&transfers[0], transfer_one, (weft_word)&transfers[1]);
}

static void transfer(struct actor *actor)
{
    weft_tvar *accounts = actor->program->accounts;
    unsigned to = choose(&actor->random, OBJECTS);
    struct transfer transfers[] = {{&accounts[(to + 1) % OBJECTS], &accounts[to]},
                                   {&accounts[(to + 2) % OBJECTS], &accounts[to]}};
    weft_tx_fn body = choose(&actor->random, 2) ? transfer_one : transfer_either;
    passed_in_time(actor,
                   weft_atomically(body, (weft_word)transfers, actor->stackless ? WEFT_NOW : soon(actor)));
}

/* Not even a run that will be abandoned may see money on its way. */
static int count_money(weft_tx *tx, weft_word accounts)
{
    weft_word total = 0, balance;
    for (size_t i = 0; i < OBJECTS; i++) {
        int error = weft_tvar_read(tx, (weft_tvar *)accounts + i, &balance);
        if (error)
            return error;
        total += balance;
    }
    REQUIRE_EQ(total, OBJECTS * OPENING_BALANCE);
    return WEFT_ERETRY;
}

static bool plan_change(struct actor *actor, unsigned object, weft_clause *clause)
{
    (void)object;
    if (!actor->watch) {
        int status =
            weft_atomically_or_watch(count_money, (weft_word)actor->program->accounts, &actor->watch);
        if (status != WEFT_ERETRY) {
            REQUIRE(!passed(actor, status));
            return false;
        }
    }
    *clause = weft_on_change(actor->watch);
    return true;
}

static void drop_watch(struct actor *actor)
{
    REQUIRE_OK(weft_watch_destroy(actor->watch));
    actor->watch = NULL;
}

static void changed(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    succeeded(actor, object, clause, value);
    drop_watch(actor);
}

/* A thunk's argument is its count of evaluations, and its value the complement of that address. */
static weft_word evaluate_once(atomic_uint *evaluations)
{
    REQUIRE_EQ(ADD(*evaluations, 1), 0);
    return ~(weft_word)evaluations;
}

static int evaluate(weft_word evaluations, weft_word *value)
{
    int error = weft_yield();
    if (!error)
        *value = evaluate_once((atomic_uint *)evaluations);
    return error;
}

/* Actors that keep pace meet at the same one. */
static size_t current_thunk(const struct actor *actor)
{
    return actor->tally.steps * THUNKS / (MOST_STEPS + 1);
}

static void force(struct actor *actor)
{
    size_t index = current_thunk(actor);
    weft_word value = 0;
    if (passed_in_time(actor, weft_force(&actor->program->thunks[index], &value, soon(actor))))
        REQUIRE_EQ(value, ~(weft_word)&actor->program->evaluations[index]);
}

static void spark(struct actor *actor)
{
    REQUIRE_OK(weft_spark(&actor->program->thunks[current_thunk(actor)]));
}

static void unspark(struct actor *actor)
{
    REQUIRE_OK(weft_unspark(&actor->program->thunks[current_thunk(actor)]));
}

static bool plan_value(struct actor *actor, unsigned object, weft_clause *clause)
{
    (void)object;
    *clause = weft_on_value(&actor->program->thunks[current_thunk(actor)], NULL);
    return true;
}

static void found_thunk(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    weft_thunk *thunk = &actor->program->thunks[current_thunk(actor)];
    atomic_uint *evaluations = &actor->program->evaluations[current_thunk(actor)];
    if (clause->status != WEFT_EUNEVALUATED)
        REQUIRE(clause->status == 0 && value == ~(weft_word)evaluations);
    else if (weft_thunk_claim(thunk) == 0)
        REQUIRE_OK(object ? weft_thunk_abandon(thunk) : weft_thunk_update(thunk, evaluate_once(evaluations)));
}

static weft_word sleep_in_scope(weft_word time)
{
    return weft_sleep((weft_ns)time);
}

/* A scope's own exception is no token, so one that escaped would be found. */
static void time_out(struct actor *actor)
{
    weft_word status;
    weft_deadline deadline = soon(actor);
    if (passed_in_time(actor, weft_timeout(sleep_in_scope, short_time(&actor->random), &status, deadline)))
        REQUIRE_OK(status);
}

static void spawn_member(struct actor *actor)
{
    weft_word program = (weft_word)actor->program;
    actor->program->children++;
    REQUIRE_OK(choose(&actor->random, 2)
                   ? weft_group_spawn(&actor->group, child, program, NULL)
                   : weft_group_spawn_stackless(&actor->group, child_step, program, NULL));
}

static void cancel_group(struct actor *actor)
{
    REQUIRE_OK(weft_group_cancel(&actor->group, CHILD_EXCEPTION));
}

static bool plan_group(struct actor *actor, unsigned object, weft_clause *clause)
{
    *clause = weft_on_group(&actor->program->actors[object].group, NULL);
    return true;
}

static void begin(struct program *program)
{
    program->semaphore.permits = PERMITS;
    for (size_t i = 0; i < OBJECTS; i++)
        program->accounts[i].value = OPENING_BALANCE;
    for (size_t i = 0; i < THUNKS; i++)
        program->thunks[i] = (weft_thunk){.fn = evaluate, .word = (weft_word)&program->evaluations[i]};
}

static void end(struct program *program)
{
    REQUIRE_EQ(program->semaphore.permits, PERMITS);
    REQUIRE_EQ(weft_atomically(count_money, (weft_word)program->accounts, WEFT_NOW), WEFT_ETIMEDOUT);
    for (size_t i = 0; i < THUNKS; i++)
        REQUIRE_OK(weft_unspark(&program->thunks[i]));
    for (size_t i = 0; i < program->actor_count; i++)
        REQUIRE_OK(weft_group_join(&program->actors[i].group, NULL, WEFT_NEVER));
}

static void release_all(struct actor *actor)
{
    release_permit(actor);
    drop_watch(actor);
}

static const struct offer_kind offers[] = {
    {plan_acquire, call_acquire, acquired, MAY_STICK}, {plan_signal, NULL, succeeded, STICKS_UNSEEN},
    {plan_change, NULL, changed, MAY_STICK},           {plan_value, NULL, found_thunk, ENDS_BY_ITSELF},
    {plan_group, NULL, succeeded, ENDS_BY_ITSELF},
};

static const struct deed deeds[] = {
    {release_permit, 1, false}, {release_permit, 1, false}, {signal_cond, 1, false},
    {wait_on_cond, 1, true},    {transfer, 1, false},       {transfer, 1, false},
    {force, 1, true},           {spark, 1, false},          {unspark, 2, true},
    {time_out, 1, true},        {spawn_member, 1, false},   {cancel_group, 4, false},
};

const struct repertoire composites = {offers, COUNT_OF(offers), deeds, COUNT_OF(deeds), begin,
                                      end,    release_all};
