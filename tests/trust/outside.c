/* Descriptors, ports, world stops and the census in a random program, and an actor that is an OS thread. */
#include <sys/socket.h>
#include <unistd.h>
#include <weft/census.h>
#include <weft/io.h>
#include <weft/sim.h>
#include <weft/world.h>

#include "program.h"

static void write_token(struct actor *actor)
{
    weft_word token = token_make(actor);
    weft_deadline deadline = actor->stackless ? WEFT_NOW : weft_after(short_time(&actor->random));
    ssize_t written = weft_write(actor->program->sockets[1], &token, sizeof token, deadline);
    if (written == sizeof token)
        token_sent(actor->program, token, MUST_ARRIVE);
    else
        REQUIRE(!passed_in_time(actor, (int)written));
}

static bool read_until(struct actor *actor, weft_deadline deadline)
{
    weft_word token;
    ssize_t count = weft_read(actor->program->sockets[0], &token, sizeof token, deadline);
    if (count == sizeof token)
        token_arrived(actor->program, token);
    else
        REQUIRE(!passed_in_time(actor, (int)count));
    return count > 0;
}

static void read_token(struct actor *actor)
{
    read_until(actor, weft_after(short_time(&actor->random)));
}

static bool plan_readable(struct actor *actor, unsigned object, weft_clause *clause)
{
    (void)object;
    *clause = weft_on_readable(actor->program->sockets[0]);
    return true;
}

static void became_readable(struct actor *actor, unsigned object, const weft_clause *clause, weft_word value)
{
    (void)object, (void)value;
    REQUIRE_OK(clause->status);
    read_until(actor, WEFT_NOW);
}

static bool plan_wake(struct actor *actor, unsigned object, weft_clause *clause)
{
    (void)object;
    if (actor->program->port)
        *clause = weft_on_wake(actor->program->port, NULL);
    return actor->program->port;
}

static void was_woken(struct actor *actor, unsigned object, const weft_clause *clause, weft_word wakes)
{
    (void)object;
    if (clause->status == 0)
        ADD(actor->program->wakes_owed, -(long)wakes);
    else
        REQUIRE(clause->status == WEFT_ECLOSED && GET(actor->program->outsider_is_done));
}

static weft_word block_in_linux(weft_word unused)
{
    pause();
    return unused + 1;
}

/* An exception that interrupts it is raised, and waits to be caught. */
static void interrupt_foreign_call(struct actor *actor)
{
    weft_word result, exception;
    if (weft_sim_seed(actor->program->rt))
        return;
    weft_deadline deadline = weft_after(short_time(&actor->random));
    if (passed_in_time(actor, weft_foreign_call_interruptible(block_in_linux, 0, &result, deadline)))
        REQUIRE_EQ(result, 1);
    if (weft_catch(&exception))
        token_arrived(actor->program, exception);
}

static void rewrite_slot(void *context, weft_word *slot, weft_slot_kind kind)
{
    (void)context, (void)kind;
    *(volatile weft_word *)slot = *slot;
}

static void check_range(void *context, const void *low, const void *high)
{
    (void)context;
    REQUIRE(low <= high && (const char *)high - (const char *)low < 1 << 20);
}

/* Every other actor checks at each step that the world is not stopped. */
static void collect(struct actor *actor)
{
    struct program *program = actor->program;
    weft_deadline deadline = choose(&actor->random, 4) ? WEFT_NEVER : weft_after(short_time(&actor->random));
    int status = weft_world_stop(program->rt, deadline, NULL);
    if ((status == WEFT_ETIMEDOUT && deadline.at != WEFT_NEVER.at) ||
        (status == WEFT_EYIELD && actor->stackless))
        return;
    REQUIRE(status == 0 && !program->world_is_stopped);
    program->world_is_stopped = true;
    const weft_visitor visitor = {.slot = rewrite_slot, .range = check_range};
    REQUIRE_OK(weft_visit_roots(program->rt, &visitor));
    for (size_t i = 0; i < OBJECTS; i++) {
        weft_visit_mvar(&program->mvars[i], &visitor);
        weft_visit_chan(program->chans[i], &visitor);
    }
    sched_yield();
    program->world_is_stopped = false;
    REQUIRE_OK(weft_world_resume(program->rt));
}

static void check_census(void *context, const weft_census *census)
{
    (void)context;
    size_t counted = 0;
    for (size_t i = 0; i < census->group_count; i++)
        counted += census->groups[i].count;
    REQUIRE_EQ(counted, census->threads);
}

static void take_census(struct actor *actor)
{
    weft_era_advance(actor->program->rt);
    REQUIRE_OK(weft_census_take(actor->program->rt, NULL, check_census, NULL));
}

static void give_through_port(struct actor *actor)
{
    struct program *program = actor->program;
    unsigned object = choose(&actor->random, OBJECTS);
    weft_word token = token_make(actor);
    weft_deadline deadline = weft_after(short_time(&actor->random));
    int status = choose(&actor->random, 2)
                     ? weft_port_put(program->port, &program->mvars[object], token, deadline)
                     : weft_port_send(program->port, program->chans[object], token, deadline);
    if (status == 0)
        token_sent(program, token, MUST_ARRIVE);
    else
        REQUIRE(status == WEFT_ETIMEDOUT || (status == WEFT_ECLOSED && GET(program->closed[object])));
}

static void wake_through_port(struct actor *actor)
{
    ADD(actor->program->wakes_owed, 1);
    REQUIRE_OK(weft_port_wake(actor->program->port));
}

static void spawn_through_port(struct actor *actor)
{
    actor->program->children++;
    REQUIRE_OK(weft_port_spawn(actor->program->port, child, (weft_word)actor->program, NULL, NULL));
}

static void *act_outside(void *arg)
{
    static void (*const acts[])(struct actor *) = {give_through_port,
                                                   give_through_port,
                                                   wake_through_port,
                                                   spawn_through_port,
                                                   collect,
                                                   take_census,
                                                   resize};
    struct actor *actor = arg;
    for (unsigned step = 0; step < actor->steps_left / 4; step++)
        acts[choose(&actor->random, COUNT_OF(acts))](actor);
    SET(actor->program->outsider_is_done, true);
    REQUIRE_OK(weft_port_close(actor->program->port));
    return NULL;
}

/* In the second run, as a stop from outside would refuse weft_run(). */
void outsider_start(struct program *program)
{
    if (program->port)
        REQUIRE_OK(pthread_create(&program->outsider, NULL, act_outside, &program->actors[OUTSIDER]));
}

static void begin(struct program *program)
{
    int mode = choose(&program->random, 2) ? SOCK_NONBLOCK : 0;
    REQUIRE_OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | mode, 0, program->sockets));
    if (choose(&program->random, 2) && !weft_sim_seed(program->rt))
        REQUIRE_OK(weft_port_create(program->rt, &program->port));
}

static void end(struct program *program)
{
    struct actor *root = &program->actors[0];
    while (read_until(root, WEFT_NOW))
        continue;
    REQUIRE_OK(weft_close(program->sockets[0]));
    REQUIRE_OK(weft_close(program->sockets[1]));
    if (!program->port)
        return;
    for (weft_word wakes; weft_port_wait(program->port, &wakes, WEFT_NEVER) == 0;)
        program->wakes_owed -= (long)wakes;
    REQUIRE(program->outsider_is_done && program->wakes_owed == 0);
    REQUIRE_OK(pthread_join(program->outsider, NULL));
    weft_port_destroy(program->port);
}

static const struct offer_kind offers[] = {{plan_readable, NULL, became_readable, NEEDS_DEADLINE},
                                           {plan_wake, NULL, was_woken, ENDS_BY_ITSELF}};

static const struct deed deeds[] = {{write_token, 1, false},
                                    {read_token, 2, true},
                                    {collect, 4, false},
                                    {take_census, 4, false},
                                    {interrupt_foreign_call, 16, true}};

const struct repertoire outside_world = {offers, COUNT_OF(offers), deeds, COUNT_OF(deeds), begin, end, NULL};
