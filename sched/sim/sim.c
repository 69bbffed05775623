/* The platform of a simulation. Each of its operations takes the virtual time that the model gives it, and the
 * seed adds jitter, stalls and preemptions. See Note [Actors]. */
#include "core/worker.h"
#include "os/error.h"
#include "os/memory.h"
#include "sim/machine.h"

#define CLOCK_READ \
    25 /* ns: the cost of reading the clock, or of an ideal safepoint, once the free ones are used */

enum {
    FREE_CLOCK_READS = 1000, /* in a row; any more are taken for a loop that waits for the clock */
    MOST_HALVINGS = 8,       /* a seed disturbs between one safepoint in 2 and one in 2^8 */
    WAKE_UPS_PER_STALL = 4,  /* the longest stall, as a multiple of the time of a wake-up */
    INTERRUPT_DIVISOR = 4    /* a membarrier costs each other core a quarter of what it costs its caller */
};

/* In the ideal mode, so many clock reads or safepoints in a row are free. Beyond that they are a loop that waits. */
enum { IDEAL_ALLOWANCE = 1 << 16 };

static uint64_t draw(struct sim *sim, uint64_t bound)
{
    return weft__stage_random(&sim->stage) % bound;
}

/* A random cost, from a half to one and a half times `cost`. Only 0 becomes 0, so that a loop of safepoints cannot
 * stop the clock. */
static weft_ns vary(struct sim *sim, weft_ns cost)
{
    return cost ? (cost + 1) / 2 + (weft_ns)draw(sim, cost) : 0;
}

static weft_ns after(const struct sim *sim, weft_ns duration)
{
    return duration < NEVER - 1 - sim->stage.now ? sim->stage.now + duration : NEVER - 1;
}

static void wait_until(struct sim *sim, weft_ns until)
{
    weft__actor_wait(&sim->stage, until);
    sim->clock_reads = 0;
}

/* Let `cost` pass, and all that the actor owes. Charges are made inside a capability, where an actor may not wait,
 * so they add up in `owes` until it comes here. */
static void spend(struct sim *sim, weft_ns cost)
{
    struct actor *self = sim->stage.running;
    weft_ns until = MIN(time_after(after(sim, cost), self->owes), NEVER - 1);
    self->owes = 0;
    wait_until(sim, until);
}

/* Objects are found by comparing addresses, never by hashing them, so that runs repeat wherever memory lies. */
static struct contended *find_contended(struct sim *sim, const void *object)
{
    for (struct contended *at = sim->contended; at < sim->contended + sim->contended_count;) {
        if (at->until <= sim->stage.now)
            *at = sim->contended[--sim->contended_count];
        else if (at++->object == object)
            return at - 1;
    }
    return NULL;
}

static bool sim_is_contended(struct platform *platform, const void *object)
{
    return find_contended(sim_of(platform), object);
}

static void sim_charge(struct platform *platform, const void *object, unsigned lines)
{
    struct sim *sim = sim_of(platform);
    struct actor *self = sim->stage.running;
    if (!sim->model.remote_line)
        return;
    struct contended *contended = object ? find_contended(sim, object) : NULL;
    if (contended && contended->taker == self)
        return; /* it has only just taken them */
    weft_ns cost = lines * sim->model.remote_line,
            until = (contended ? contended->until : sim->stage.now) + cost;
    self->owes = MAX(self->owes + cost, until - sim->stage.now);
    if (object && !contended && sim->contended_count < MOST_CONTENDED)
        contended = &sim->contended[sim->contended_count++];
    if (contended)
        *contended = (struct contended){object, self, until};
}

static weft_ns sim_time_fetch(struct platform *platform, const _Atomic uint32_t *word)
{
    (void)word;
    return sim_of(platform)->model.remote_line;
}

static bool sim_fence(struct platform *platform)
{
    struct sim *sim = sim_of(platform);
    for (unsigned i = 0; i < sim->stage.count; i++) {
        struct actor *actor = sim->stage.heap[i];
        if (!actor->parker || actor->is_working)
            actor->owes += sim->model.membarrier / (actor == sim->stage.running ? 1 : INTERRUPT_DIVISOR);
    }
    return true;
}

/* Unlike sim_now(), it never moves the clock, so that a traced run is the same as an untraced one. */
static weft_ns sim_log_clock(void *platform)
{
    return sim_of(platform)->stage.now;
}

/* A loop that only reads the clock must end, though nobody else can run meanwhile. */
static weft_ns sim_now(struct platform *platform)
{
    struct sim *sim = sim_of(platform);
    if (sim->clock_reads < (sim->model.ideal ? IDEAL_ALLOWANCE : FREE_CLOCK_READS))
        sim->clock_reads++;
    else
        sim->stage.now = after(sim, CLOCK_READ);
    return sim->stage.now;
}

static int sim_start(struct platform *platform, void *(*fn)(void *), void *arg, os_thread *out)
{
    *out = (os_thread)weft__actor_start(&sim_of(platform)->stage, fn, arg);
    return *out ? 0 : ENOMEM;
}

static void sim_join(struct platform *platform, os_thread thread)
{
    weft__actor_join(&sim_of(platform)->stage, (struct actor *)thread);
}

/* Only one actor runs at a time, so a parker needs no ordering. */
static bool sim_park(struct platform *platform, struct parker *parker, weft_ns until,
                     const struct poll_request *request)
{
    struct stage *stage = &sim_of(platform)->stage;
    struct actor *self = stage->running;
    bool readable = false;
    if (peek(&parker->state) != PARKER_NOTIFIED) {
        poke(&parker->state, PARKER_ON_FUTEX);
        self->parker = parker;
        self->free_safepoints = 0;
        self->owes = 0; /* it pays in its sleep */
        if ((self->request = request))
            stage->poller = self;
        wait_until(sim_of(platform), until);
        self->parker = NULL;
        if (request) {
            readable = weft__stage_look(stage, 0);
            stage->poller = NULL;
        }
    }
    poke(&parker->state, PARKER_AWAKE);
    return readable;
}

static void sim_unpark(struct platform *platform, struct parker *parker)
{
    struct sim *sim = sim_of(platform);
    if (peek(&parker->state) == PARKER_ON_FUTEX) {
        struct actor **sleeper = sim->stage.heap;
        while ((*sleeper)->parker != parker)
            sleeper++;
        weft_ns delay = (*sleeper)->is_working ? sim->model.remote_line : vary(sim, sim->model.wake_up);
        weft__actor_hasten(&sim->stage, *sleeper, after(sim, delay));
    }
    poke(&parker->state, PARKER_NOTIFIED);
}

/* A real thread would poll its capability's attention all the while. The actor parks instead, and so the unpark that
 * comes with a raised flag ends its work early. */
void weft__sim_work_until(struct sim *sim, weft_cap *cap, weft_ns until)
{
    struct actor *self = sim->stage.running;
    uint32_t state = atomic_exchange(&cap->parker.state, PARKER_ON_FUTEX);
    self->parker = &cap->parker;
    self->is_working = true;
    self->free_safepoints = 0;
    wait_until(sim, until);
    self->is_working = false;
    self->parker = NULL;
    if (peek(&cap->parker.state) == PARKER_ON_FUTEX)
        poke(&cap->parker.state, state);
}

static weft_ns sim_spin(struct platform *platform, weft_ns until)
{
    struct sim *sim = sim_of(platform);
    spend(sim, MAX(until - sim->stage.now, 0));
    return sim->stage.now;
}

/* A thread that has moved to another capability finds the caches there cold. It pays for that at its next
 * safepoint, or at its end. */
static weft_ns cost_of_move(struct sim *sim, const weft_cap *cap)
{
    if (!cap->current || *last_cap(sim, cap->current) == cap->index)
        return 0;
    unsigned factor = weft__sim_cost_factor(cap, *last_cap(sim, cap->current));
    *last_cap(sim, cap->current) = cap->index;
    return factor * vary(sim, sim->model.migration);
}

static weft_ns cost_of_safepoint(struct sim *sim)
{
    if (sim->model.safepoint)
        return vary(sim, sim->model.safepoint);
    return sim->stage.running->free_safepoints++ < IDEAL_ALLOWANCE ? 0 : CLOCK_READ;
}

static void sim_interleave(struct platform *platform)
{
    struct sim *sim = sim_of(platform);
    weft_cap *cap = current_cap();
    weft_ns cost = cost_of_move(sim, cap);
    cost += cost_of_safepoint(sim);
    if (!sim->model.steady && draw(sim, sim->stall_odds) == 0)
        cost += (weft_ns)draw(sim, WAKE_UPS_PER_STALL * sim->model.wake_up);
    spend(sim, cost);
    if (!sim->model.steady && cap->current && draw(sim, sim->preempt_odds) == 0)
        cap_raise(cap, ATTEND_PREEMPT);
}

NOINLINE bool weft_sim_spend(weft_ns cost)
{
    if (!weft__worker || !is_simulated(weft__worker->rt))
        return false;
    struct sim *sim = sim_of(weft__worker->rt->platform);
    if (cost > 0) {
        sim->stage.running->free_safepoints = 0;
        spend(sim, cost);
    }
    return true;
}

uint64_t weft_sim_seed(const weft_runtime *rt)
{
    return rt && is_simulated(rt) ? rt->platform->seed : 0;
}

static uint64_t sim_thread_id(struct platform *platform)
{
    return sim_of(platform)->stage.running->serial;
}

/* Each capability has a CPU to itself. */
static uint16_t sim_cpu(unsigned cap)
{
    return cap;
}

struct platform *weft__sim_create(weft_runtime *rt, const weft_config *config)
{
    struct sim *sim = weft__allocate_zeroed(&config->allocator, sizeof *sim);
    if (!sim || !weft__stage_init(&sim->stage, &config->allocator, config->seed)) {
        release(&config->allocator, sim, sizeof *sim);
        return NULL;
    }
    sim->platform = (struct platform){.now = sim_now,
                                      .seed = config->seed,
                                      .is_repeatable = true,
                                      .log_clock = sim_log_clock,
                                      .thread_id = sim_thread_id,
                                      .cpu = sim_cpu,
                                      .start = sim_start,
                                      .join = sim_join,
                                      .park = sim_park,
                                      .unpark = sim_unpark,
                                      .spin = sim_spin,
                                      .interleave = sim_interleave,
                                      .fence = sim_fence,
                                      .time_fetch = sim_time_fetch,
                                      .is_contended = sim_is_contended,
                                      .charge = sim_charge};
    sim->model = weft__model_complete(config->sim_model);
    sim->platform.is_ideal = sim->model.ideal;
    sim->rt = rt;
    sim->platform.sole_user = pthread_self();
    /* Some bugs need many disturbances, and some a single one in a long calm, so seeds differ in that too. */
    sim->preempt_odds = 2U << draw(sim, MOST_HALVINGS);
    sim->stall_odds = 2U << draw(sim, MOST_HALVINGS);
    return &sim->platform;
}

void weft__sim_destroy(struct platform *platform)
{
    struct sim *sim = sim_of(platform);
    weft_allocator allocator = sim->stage.allocator;
    weft__feed_destroy(sim);
    weft__stage_destroy(&sim->stage);
    release(&allocator, sim, sizeof *sim);
}
