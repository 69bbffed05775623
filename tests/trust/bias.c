/* Biased gates: when a bias is earned, and that nothing is lost when one is revoked. See Note [Biased gates]. */
#include "bias.h"

#include <weft/primitive.h>
#include <weft/semaphore.h>
#include <weft/sim.h>
#include <weft/thunk.h>

#include "kernel/support.h"

enum { FEWEST_WAITS_FOR_EACH_CAP = 900, MOST_WAITS_FOR_EACH_CAP = 1100 };

static weft_mvar box, other_box;
static atomic_bool is_over, has_company;

/* Keeps a second capability active, so that the first is not solo. */
static weft_word keep_company(weft_word unused)
{
    for (has_company = true; !is_over; REQUIRE_OK(weft_poll()))
        if (!weft_sim_spend(100 * WEFT_US))
            sched_yield();
    return unused;
}

static weft_word in_company(weft_word scene)
{
    is_over = has_company = false;
    REQUIRE_OK(weft_pin(0));
    weft_tid company = spawn_on(1, keep_company, NULL);
    while (!has_company)
        REQUIRE_OK(weft_sleep(100 * WEFT_US));
    ((void (*)(void))scene)();
    is_over = true;
    return join(company);
}

/* The caller's capability stays active meanwhile, or the other would go solo. */
static void run_next_door(weft_fn fn)
{
    join(ended(spawn_on(1, fn, NULL)));
}

static void simulate(unsigned caps, void (*scene)(void))
{
    box = (weft_mvar){0};
    run_once((weft_config){.caps = caps, .seed = 1, .policy = weft_policy_named("default")}, in_company,
             (const void *)scene);
}

static void wait_in_vain(void)
{
    REQUIRE_EQ(weft_mvar_take(&box, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
}

static weft_word visit(weft_word unused)
{
    wait_in_vain();
    return unused;
}

static int waits_until_biased(void)
{
    int waits = 0;
    for (; !is_biased(&box.gate) && waits <= MOST_WAITS_FOR_EACH_CAP * weft_cap_count(); waits++)
        wait_in_vain();
    return waits;
}

/* The worst case: each bias is revoked as soon as it has been earned. */
static void visit_at_each_bias(void)
{
    for (int round = 0; round < 4; round++) {
        int waits = waits_until_biased() / weft_cap_count();
        REQUIRE(waits >= FEWEST_WAITS_FOR_EACH_CAP && waits <= MOST_WAITS_FOR_EACH_CAP);
        run_next_door(visit);
        REQUIRE(!is_biased(&box.gate));
    }
}

HOST_TEST(each_bias_takes_a_thousand_waits_for_each_capability)
{
    for (unsigned caps = 2; caps <= test_scaled(128); caps *= 4)
        simulate(caps, visit_at_each_bias);
}

static void visit_now_and_then(void)
{
    for (int round = 0; round < 20; round++) {
        for (int waits = 0; waits < FEWEST_WAITS_FOR_EACH_CAP; waits++)
            wait_in_vain();
        REQUIRE(!is_biased(&box.gate));
        run_next_door(visit);
    }
}

HOST_TEST(a_gate_that_others_keep_using_is_never_biased)
{
    simulate(2, visit_now_and_then);
}

static void wait_with_deadlines(void)
{
    for (unsigned waits = 0; waits < 8 * MOST_WAITS_FOR_EACH_CAP; waits++)
        REQUIRE_EQ(weft_mvar_take(&box, NULL, weft_after(WEFT_US)), WEFT_ETIMEDOUT);
    REQUIRE(is_biased(&box.gate) && is_biased(&current_cap()->timers.gate));
}

HOST_TEST(waits_with_deadlines_earn_biases_and_keep_them)
{
    simulate(2, wait_with_deadlines);
}

static void acquire_and_release(void)
{
    weft_semaphore semaphore = {.permits = 1};
    for (unsigned waits = 0; waits < 4 * MOST_WAITS_FOR_EACH_CAP; waits++) {
        REQUIRE_OK(weft_semaphore_acquire(&semaphore, WEFT_NEVER));
        REQUIRE_OK(weft_semaphore_release(&semaphore, 1));
    }
    REQUIRE(is_biased(&semaphore.gate));
}

HOST_TEST(a_call_that_cannot_wait_keeps_a_bias)
{
    simulate(2, acquire_and_release);
}

static int await_box(weft_word unused, weft_word *value)
{
    (void)unused;
    return weft_mvar_take(&box, value, WEFT_NEVER);
}

static weft_word force(weft_word thunk)
{
    return weft_force((weft_thunk *)thunk, NULL, WEFT_NEVER);
}

static void poll_a_thunk(void)
{
    weft_thunk thunk = {.fn = await_box};
    weft_tid evaluator = blocked(spawn_on(0, force, &thunk), WEFT_WHY_MVAR);
    for (unsigned waits = 0; waits < 4 * MOST_WAITS_FOR_EACH_CAP; waits++) {
        REQUIRE_EQ(weft_force(&thunk, NULL, WEFT_NOW), WEFT_ETIMEDOUT);
        REQUIRE(!is_biased(&thunk.gate));
    }
    put(&box, 1);
    REQUIRE_OK(join(evaluator));
    REQUIRE(weft_thunk_is_evaluated(&thunk));
}

HOST_TEST(a_thunk_is_never_biased)
{
    simulate(2, poll_a_thunk);
}

static void leave_biased_to_the_last_capability(void)
{
    REQUIRE_OK(weft_pin(weft_cap_count() - 1));
    waits_until_biased();
    REQUIRE(is_biased(&box.gate));
}

static weft_word use_box(weft_word unused)
{
    put(&box, 7);
    REQUIRE_EQ(take(&box), 7);
    return unused;
}

static void use_box_on_both(void)
{
    use_box(0);
    run_next_door(use_box);
}

HOST_TEST(an_object_outlives_the_runtime_that_it_was_biased_in)
{
    simulate(4, leave_biased_to_the_last_capability);
    run_once((weft_config){.caps = 2}, in_company, (const void *)use_box_on_both);
}

/* The rest run on real cores. */

/* It dawdles between the read and the write, so that a rival who got in would be sure to lose an update. */
static int count_slowly(weft_cap *cap, void *object, weft_word *word)
{
    (void)cap, (void)word;
    volatile uint32_t *count = &((weft_gate *)object)->state, before = *count;
    if (before % 16 == 0)
        sched_yield();
    *count = before + 1;
    return 0;
}

/* The two counters spin until both have come, so that neither's capability is solo while it counts. */
static void meet(unsigned arrivals)
{
    static atomic_uint arrived;
    for (arrived++; arrived < arrivals; sched_yield())
        REQUIRE_OK(weft_poll());
}

/* A select attempts this once by itself, and once more with all of its gates held. */
static int count_at_second_attempt(weft_cap *cap, void *object, weft_word *word)
{
    static bool is_second[2];
    return (is_second[cap->index] ^= true) ? WEFT_MUST_WAIT : count_slowly(cap, object, word);
}

/* It reaches the gate in each of the ways that use a bias. */
static weft_word count_up(weft_word rounds)
{
    static const weft_clause_kind kind = {.attempt = count_slowly, .reasons = WEFT_WHY_MVAR},
                                  late_kind = {.attempt = count_at_second_attempt, .reasons = WEFT_WHY_MVAR};
    meet(2);
    weft_clause both[] = {weft_on_take(&other_box, NULL), {.kind = &late_kind, .object = &box.gate}};
    for (weft_word round = 0; round < rounds; round++) {
        grant_bias(&box.gate);
        for (int i = 0; i < 8; i++) {
            if (round % 3 == 0)
                REQUIRE_OK(weft_wait((weft_clause){.kind = &kind, .object = &box.gate}, WEFT_NEVER));
            else if (round % 3 == 1 || weft_cap_count() == 1) /* a solo select attempts only once */
                REQUIRE_OK(weft_gate_apply(&box.gate, count_slowly, NULL));
            else
                REQUIRE_EQ(weft_select(both, 2, WEFT_NEVER), 1);
        }
    }
    meet(4);
    return 0;
}

WEFT_TEST(capabilities_that_keep_revoking_each_other_lose_no_update)
{
    weft_word rounds = test_scaled(5000);
    weft_tid first = spawn_on(0, count_up, (void *)rounds), second = spawn_on(1, count_up, (void *)rounds);
    join(first);
    join(second);
    REQUIRE_EQ(box.gate.state, 2 * 8 * rounds);
}

static atomic_ulong throws_caught;

/* Takes the numbers in order, whatever is thrown at it meanwhile. */
static weft_word receive_in_order(weft_word unused)
{
    for (weft_word expected = 1, got;;) {
        if (!is_biased(own_gate()))
            grant_bias(own_gate());
        if (weft_mvar_take(&box, &got, WEFT_NEVER) == WEFT_ETHROWN)
            REQUIRE_EQ(caught(), ++throws_caught);
        else if (got)
            REQUIRE_EQ(got, expected++);
        else
            return unused;
    }
}

static weft_word send_in_order(weft_word unused)
{
    for (weft_word next = 1; !is_over; next++) {
        put(&box, next);
        REQUIRE_OK(weft_yield());
        if (next % 256 == 0)
            sched_yield(); /* the thrower may need this CPU */
    }
    put(&box, 0);
    return unused;
}

WEFT_TEST_CAPS(throws_that_race_biased_claims_lose_no_value_and_no_exception, 2)
{
    REQUIRE_OK(weft_pin(1));
    weft_tid receiver = spawn_on(0, receive_in_order, NULL), sender = spawn_on(0, send_in_order, NULL);
    for (weft_word throws = 1; throws <= test_scaled(20000); throws++) {
        REQUIRE_OK(weft_cancel(receiver, throws));
        while (throws_caught < throws)
            sched_yield();
    }
    is_over = true;
    join(sender);
    join(receiver);
}

static weft_word bias_other_box(weft_word unused)
{
    grant_bias(&other_box.gate);
    return unused;
}

static void select_over_biases(void)
{
    weft_clause clauses[] = {weft_on_take(&box, NULL), weft_on_take(&box, NULL),
                             weft_on_take(&other_box, NULL)};
    grant_bias(&box.gate);
    run_next_door(bias_other_box);
    REQUIRE(is_biased(&box.gate) && is_biased(&other_box.gate));
    REQUIRE_EQ(weft_select(clauses, COUNT_OF(clauses), weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    REQUIRE(is_biased(&box.gate) && !other_box.gate.lock);
}

WEFT_TEST_CAPS(a_select_locks_gates_that_are_biased_here_and_elsewhere, 2)
{
    in_company((weft_word)select_over_biases);
}

static void select_over_many(void)
{
    weft_mvar boxes[BIAS_SLOTS] = {0};
    weft_clause clauses[BIAS_SLOTS + 1];
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        clauses[i] = weft_on_take(&boxes[i % BIAS_SLOTS], NULL); /* the last is the first again */
        grant_bias(&boxes[i % BIAS_SLOTS].gate);
    }
    REQUIRE_EQ(weft_select(clauses, COUNT_OF(clauses), weft_after(WEFT_MS)), WEFT_ETIMEDOUT);
    for (size_t i = 0; i < BIAS_SLOTS; i++) {
        bool keeps_bias = i > 0 && SLOTS_FOR_NODES + i < BIAS_SLOTS;
        REQUIRE_EQ(boxes[i].gate.lock, keeps_bias ? bias_mark(current_cap()) : 0);
        REQUIRE(!current_cap()->gates.held_by_bias[i]);
    }
}

WEFT_TEST_CAPS(a_select_ends_the_biases_that_it_has_no_slots_for, 2)
{
    in_company((weft_word)select_over_many);
}
