/* What the actors of a random program can do between waits. Each deed ends by itself. */
#include <unistd.h>
#include <weft/sim.h>

#include "audit.h"
#include "bias.h"
#include "program.h"

static unsigned any_object(struct actor *actor)
{
    return choose(&actor->random, OBJECTS);
}

static void unlock_all(struct actor *actor)
{
    for (unsigned i = 0; i < OBJECTS; i++) {
        if (actor->holds[i]) {
            REQUIRE_EQ(actor->program->holders[i]--, 1);
            REQUIRE_OK(weft_mutex_unlock(&actor->program->mutexes[i]));
        }
        actor->holds[i] = false;
    }
}

static void change_mask(struct actor *actor)
{
    static const weft_masking masks[] = {WEFT_UNMASKED, WEFT_UNMASKED, WEFT_MASKED, WEFT_UNINTERRUPTIBLE};
    weft_mask(masks[choose(&actor->random, COUNT_OF(masks))]);
}

static struct actor *any_actor(struct actor *actor)
{
    return &actor->program->actors[choose(&actor->random, actor->program->actor_count)];
}

static void cancel(struct actor *actor)
{
    struct actor *target = any_actor(actor);
    weft_tid id = GET(target->id);
    weft_word token = token_make(actor);
    if (id)
        note_throw(target, token, weft_cancel(id, token));
}

static void inspect(struct actor *actor)
{
    weft_tid id = GET(any_actor(actor)->id);
    char label[WEFT_MAX_LABEL + 1];
    int results[] = {weft_why_blocked(id, &(weft_reasons){0}), weft_thread_status(id, &(weft_status){0}),
                     weft_set_label(id, choose(&actor->random, 2) ? "inspected" : NULL),
                     weft_get_label(id, label, sizeof label)};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        REQUIRE(results[i] >= 0 || results[i] == WEFT_ESTALE);
}

weft_word child(weft_word arg)
{
    struct program *program = (struct program *)arg;
    int status = weft_sleep(program->seed % 3 * 10 * WEFT_US);
    REQUIRE(status == 0 || status == WEFT_ETHROWN);
    program->children--;
    return CHILD_RESULT;
}

weft_step_next child_step(weft_step *step)
{
    ((struct program *)step->state)->children--;
    return weft_step_done(step, CHILD_RESULT);
}

static void detach_child(struct actor *actor)
{
    if (actor->child)
        REQUIRE_OK(weft_detach(actor->child));
    actor->child = 0;
}

static void spawn_child(struct actor *actor)
{
    detach_child(actor);
    actor->program->children++;
    weft_step_fn step = choose(&actor->random, 3) ? NULL : child_step;
    actor->child = spawn_somehow(actor->program, &actor->random, child, step, actor->program);
    if ((actor->child_is_cancelled = !choose(&actor->random, 4)))
        REQUIRE_OK(weft_cancel(actor->child, CHILD_EXCEPTION));
}

static void release_all(struct actor *actor)
{
    unlock_all(actor);
    detach_child(actor);
}

static void close_chan(struct actor *actor)
{
    unsigned object = any_object(actor);
    if (!atomic_exchange(&actor->program->closed[object], true))
        REQUIRE_OK(weft_chan_close(actor->program->chans[object]));
}

void resize(struct actor *actor)
{
    REQUIRE_OK(weft_set_cap_count(actor->program->rt, 1 + choose(&actor->random, actor->program->caps + 1)));
}

/* Long enough for another capability to come and steal. */
static void hog(struct actor *actor)
{
    weft_ns time = short_time(&actor->random) / 4;
    if (weft_sim_spend(time))
        return;
    for (weft_ns until = weft_now() + time; weft_now() < until;)
        continue;
}

/* The next two outlast the audit's bounds, so that a scheduler that let others wait for them would fail it. */

/* It passes no safepoint, so other capabilities must take whatever is queued behind it. */
static void get_stuck(struct actor *actor)
{
    for (unsigned i = 0; i < 70 && weft_sim_spend(100 * WEFT_US); i++)
        audit_scheduler(actor->program->rt);
}

/* It keeps its capability busy with threads that are newer than any other. */
static void flood(struct actor *actor)
{
    weft_masking masking = weft_mask(WEFT_UNINTERRUPTIBLE);
    for (unsigned i = 0; i < 60 && weft_sim_spend(400 * WEFT_US); i++) {
        audit_scheduler(actor->program->rt);
        join(spawn(identity, NULL));
    }
    weft_mask(masking);
}

static void poll_once(struct actor *actor)
{
    int status = weft_poll();
    if (status != WEFT_EYIELD || !actor->stackless)
        passed(actor, status);
}

static void yield(struct actor *actor)
{
    passed(actor, weft_yield());
}

static void nap(struct actor *actor)
{
    weft_ns time = short_time(&actor->random), began = weft_now();
    REQUIRE(!passed(actor, weft_sleep(time)) || weft_now() - began >= time);
}

static void move(struct actor *actor)
{
    unsigned to = choose(&actor->random, actor->program->caps);
    REQUIRE_OK(weft_unpin());
    int status = choose(&actor->random, 2) ? weft_pin(to) : weft_migrate(to);
    if (status != WEFT_EINVAL) /* the capability has gone */
        passed(actor, status);
}

static weft_word foreign(weft_word microseconds)
{
    if (microseconds && !weft_sim_spend((weft_ns)microseconds * WEFT_US))
        usleep(microseconds);
    errno = EDOM;
    return ~microseconds;
}

/* A long one outlasts the monitor's tick, and so loses its capability. */
static void call_foreign(struct actor *actor)
{
    weft_word microseconds = choose(&actor->random, 32) ? 0 : choose(&actor->random, 1500), result;
    if (passed(actor, weft_foreign_call(foreign, microseconds, &result)))
        REQUIRE(result == ~microseconds && errno == EDOM);
}

/* An actor stays bound through whatever it does next, and may end so. */
static void toggle_binding(struct actor *actor)
{
    if (actor->os_thread) {
        REQUIRE_EQ(gettid(), actor->os_thread);
        REQUIRE_OK(weft_unbind());
        actor->os_thread = 0;
        return;
    }
    int status = weft_bind();
    if (status != WEFT_ENOTSUP && passed(actor, status))
        actor->os_thread = gettid();
}

static weft_word act_in_callback(weft_word data)
{
    static void (*const acts[])(struct actor *) = {yield, nap, move, call_foreign};
    struct actor *actor = (struct actor *)data;
    acts[choose(&actor->random, COUNT_OF(acts))](actor);
    return gettid();
}

static weft_word call_back(weft_word data)
{
    weft_word called_on;
    foreign(choose(&((struct actor *)data)->random, 32) ? 0 : 1500);
    REQUIRE_OK(weft_callback(act_in_callback, data, &called_on));
    REQUIRE_EQ(called_on, gettid());
    return 0;
}

static void call_foreign_and_back(struct actor *actor)
{
    passed(actor, weft_foreign_call(call_back, (weft_word)actor, NULL));
}

static void read_or_write(struct actor *actor)
{
    struct program *program = actor->program;
    bool writes = choose(&actor->random, 2);
    weft_deadline deadline = weft_after(short_time(&actor->random));
    if (!passed_in_time(actor, (writes ? weft_rwlock_write : weft_rwlock_read)(&program->rwlock, deadline)))
        return;
    unsigned before = writes ? ++program->writes : program->writes;
    yield(actor);
    REQUIRE_EQ(program->writes, before);
    REQUIRE_OK(weft_rwlock_unlock(&program->rwlock));
}

static void meet_or_watch(struct actor *actor)
{
    weft_tid other = GET(any_actor(actor)->id);
    weft_clause clauses[] = {weft_on_barrier(&actor->program->barrier, NULL),
                             weft_when(other && other != weft_self(), weft_on_end(other, NULL))};
    int chosen = weft_select(clauses, 2, weft_after(short_time(&actor->random)));
    passed_in_time(actor, chosen < 0 ? chosen : chosen == 0 ? clauses[0].status : 0);
}

/* It needs symbols that the shared library does not export. */
static void take_biases(struct actor *actor)
{
#ifdef USES_SHARED_LIBRARY
    (void)actor;
#else
    unsigned object = any_object(actor);
    grant_bias(own_gate());
    grant_bias(&actor->program->mvars[object].gate);
    grant_bias((weft_gate *)actor->program->chans[object]);
    grant_bias(&actor->program->mutexes[object].gate);
#endif
}

static void set_up(struct program *program)
{
    program->barrier.parties = 3;
}

static const struct deed deeds[] = {
    {unlock_all, 1, false},    {unlock_all, 1, false},
    {change_mask, 1, false},   {cancel, 1, false},
    {inspect, 1, false},       {spawn_child, 1, false},
    {close_chan, 32, false},   {resize, 16, false},
    {hog, 1, false},           {poll_once, 1, false},
    {yield, 1, true},          {nap, 1, true},
    {move, 1, true},           {call_foreign, 1, true},
    {toggle_binding, 4, true}, {call_foreign_and_back, 2, true},
    {get_stuck, 32, false},    {flood, 32, true},
    {read_or_write, 1, true},  {meet_or_watch, 1, true},
    {take_biases, 1, false},
};

const struct repertoire basic_deeds = {
    .deeds = deeds, COUNT_OF(deeds), .before_actors = set_up, .actor_ends = release_all};
