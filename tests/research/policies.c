#include <stdlib.h>
#include <weft/policy.h>
#include <weft/sim.h>

#include "harness.h"

/* In a steady simulation only the policy decides the order. */
static weft_word run_under(const char *policy, unsigned caps, weft_fn root)
{
    weft_config config = {.caps = caps,
                          .policy = weft_policy_named(policy),
                          .seed = 1,
                          .sim_model = &(weft_sim_model){.steady = true}};
    weft_runtime *rt;
    weft_word result;
    REQUIRE_OK(weft_create(&config, &rt));
    REQUIRE_OK(weft_run(rt, root, 0, &result));
    REQUIRE_OK(weft_destroy(rt));
    return result;
}

static weft_word order;

static weft_word sign(weft_word digit)
{
    order = 10 * order + digit;
    return 0;
}

static weft_word order_of_three_spawns(weft_word unused)
{
    order = unused;
    for (weft_word digit = 1; digit <= 3; digit++)
        REQUIRE_OK(weft_spawn(sign, digit, NULL, NULL));
    REQUIRE_OK(weft_sleep(WEFT_MS));
    return order;
}

HOST_TEST(each_policy_runs_new_threads_in_its_own_order)
{
    REQUIRE_EQ(run_under("default", 1, order_of_three_spawns), 321);
    REQUIRE_EQ(run_under("ghc", 1, order_of_three_spawns), 123);
    REQUIRE_EQ(run_under("go", 1, order_of_three_spawns), 312);
}

HOST_TEST(the_variable_picks_a_policy_that_the_config_leaves_open)
{
    weft_runtime *rt;
    setenv("WEFT_POLICY", " Go\n", 1);
    REQUIRE_EQ(run_under(NULL, 1, order_of_three_spawns), 312);
    REQUIRE_EQ(run_under("ghc", 1, order_of_three_spawns), 123);
    setenv("WEFT_POLICY", "erlang", 1);
    REQUIRE_EQ(weft_create(NULL, &rt), WEFT_ECONFIG);
    REQUIRE(strstr(weft_error_detail(), "erlang"));
}

static weft_mvar box;

static weft_word wait_on_cap_1(weft_word unused)
{
    REQUIRE_OK(weft_migrate(1));
    REQUIRE_OK(weft_mvar_take(&box, NULL, WEFT_NEVER));
    return unused + weft_current_cap();
}

static weft_word cap_of_woken_thread(weft_word cap)
{
    weft_tid t;
    REQUIRE_OK(weft_pin(0));
    REQUIRE_OK(weft_spawn(wait_on_cap_1, 0, NULL, &t));
    REQUIRE_OK(weft_sleep(WEFT_MS));
    REQUIRE_OK(weft_mvar_put(&box, 0, WEFT_NEVER));
    REQUIRE_OK(weft_join(t, &cap, WEFT_NEVER));
    return cap;
}

HOST_TEST(only_ghc_wakes_a_thread_where_it_last_ran)
{
    REQUIRE_EQ(run_under("default", 2, cap_of_woken_thread), 0);
    REQUIRE_EQ(run_under("go", 2, cap_of_woken_thread), 0);
    REQUIRE_EQ(run_under("ghc", 2, cap_of_woken_thread), 1);
}

static weft_word work_and_tell_cap(weft_word unused)
{
    weft_sim_spend(100 * WEFT_US);
    return unused + weft_current_cap();
}

/* Returns how many were stolen. */
static weft_word spread_evenly(weft_word unused)
{
    weft_tid threads[12];
    int ran_on[4] = {0};
    weft_stats stats;
    REQUIRE_OK(weft_sleep(WEFT_MS));
    for (int i = 0; i < 12; i++)
        REQUIRE_OK(weft_spawn(work_and_tell_cap, 0, NULL, &threads[i]));
    for (int i = 0; i < 12; i++) {
        weft_word cap;
        REQUIRE_OK(weft_join(threads[i], &cap, WEFT_NEVER));
        ran_on[cap]++;
    }
    for (int cap = 0; cap < 4; cap++)
        REQUIRE(ran_on[cap] >= 2);
    REQUIRE_OK(weft_get_stats(weft_current_runtime(), &stats));
    return unused + stats.threads_stolen;
}

HOST_TEST(ghc_pushes_its_surplus_where_go_steals_it)
{
    REQUIRE_EQ(run_under("ghc", 4, spread_evenly), 0);
    REQUIRE(run_under("go", 4, spread_evenly) >= 6);
}

HOST_TEST(the_shipped_policies_conform)
{
    static const char *const names[] = {"default", "ghc", "go"};
    for (int i = 0; i < 3; i++) {
        int error = weft_policy_check(&(weft_config){.policy = weft_policy_named(names[i])}, NULL);
        ck_assert_msg(!error, "%s: %s", names[i], weft_error_detail());
    }
}

/* Each of these spoils one function of GHC's policy, whose state is a weft_queue. */

static weft_link *pick_newest(void *queue)
{
    return weft_queue_pop_back(queue);
}

static weft_link *pick_unless_last(void *queue)
{
    return weft_queue_length(queue) > 1 ? weft_queue_pop_front(queue) : NULL;
}

static weft_link *pick_a_stranger(void *queue)
{
    return &((weft_queue *)queue)->ring;
}

static void enqueue_unless_yielded(void *queue, weft_link *thread, weft_cause cause)
{
    if (cause != WEFT_CAUSE_YIELDED)
        weft_queue_push_back(queue, thread);
}

static void enqueue_woken_first(void *queue, weft_link *thread, weft_cause cause)
{
    (cause == WEFT_CAUSE_WOKEN ? weft_queue_push_front : weft_queue_push_back)(queue, thread);
}

static void steal_all(void *queue, weft_queue *loot)
{
    weft_queue_append(loot, queue);
}

static unsigned place_next_door(void *queue, weft_link *thread, weft_cause cause, unsigned here)
{
    (void)queue, (void)thread, (void)cause;
    return here + 1;
}

#define REQUIRE_FOUL(member, spoiled, words)                                                 \
    do {                                                                                     \
        weft_policy policy = *weft_policy_named("ghc");                                      \
        policy.member = spoiled;                                                             \
        REQUIRE_EQ(weft_policy_check(&(weft_config){.policy = &policy}, NULL), WEFT_EINVAL); \
        ck_assert_msg(strstr(weft_error_detail(), words), "%s", weft_error_detail());        \
    } while (0)

HOST_TEST(the_check_names_a_wrong_answer)
{
    REQUIRE_FOUL(pick, pick_unless_last, "gave NULL");
    REQUIRE_FOUL(pick, pick_a_stranger, "not queued");
    REQUIRE_FOUL(enqueue, enqueue_unless_yielded, "length()");
    REQUIRE_FOUL(steal, steal_all, "pinned");
    REQUIRE_FOUL(place, place_next_door, "does not exist");
    REQUIRE_FOUL(pick, NULL, "a policy needs");
    REQUIRE_EQ(weft_policy_check(NULL, NULL), WEFT_EINVAL);
}

HOST_TEST(the_check_finds_starved_and_stranded_threads)
{
    REQUIRE_FOUL(pick, pick_newest, "keep yielding starve");
    REQUIRE_FOUL(enqueue, enqueue_woken_first, "waking each other starve");
    REQUIRE_FOUL(share, NULL, "never reach an idle capability");
}
