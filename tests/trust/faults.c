/* Each request for memory, a mapping, an OS thread or a descriptor is refused in turn. The call that needed it
 * gives an error code or does without, works when it is tried again, and in the end nothing is left over. */
#include "faults.h"

#include <sys/resource.h>
#include <unistd.h>
#include <weft/fields.h>
#include <weft/host.h>
#include <weft/policy.h>

#include "system.h"

enum { CROWD = 70 / SLOWDOWN, WIDE = 40, KINDS_OF_RUNTIME = 4 };

static atomic_long errors;

bool lacked_resource(long status)
{
    if (status >= 0)
        return false;
    if (status != WEFT_EMAPCOUNT && status != WEFT_ETRACE && status != WEFT_ERRNO(EAGAIN) &&
        status != WEFT_ERRNO(EMFILE) && status != WEFT_ERRNO(ENOMEM))
        REQUIRE_EQ(status, WEFT_ENOMEM);
    REQUIRE(++errors <= system_refusals());
    return true;
}

/* Several in a row also refuse what a call falls back on. */
void refuse_each_in_turn(void (*scenario)(void))
{
    scenario(); /* for what a process sets up once */
    struct holdings before = system_holdings();
    long all_errors = 0;
    for (long in_a_row = 1; in_a_row <= 4; in_a_row += 3) {
        for (long skipped = 0; skipped == 0 || system_refusals(); skipped++) {
            errors = 0;
            system_refuse(skipped, in_a_row);
            scenario();
            require_holdings(before);
            all_errors += errors;
        }
    }
    system_refuse(0, 0);
    REQUIRE(all_errors > 0);
}

void live_once(weft_config config, weft_fn root)
{
    weft_runtime *rt;
    INSIST(weft_create(&config, &rt))
    REQUIRE(!rt);
    INSIST(weft_run(rt, root, 0, NULL));
    lacked_resource(weft_destroy(rt));
}

/* Every thread whose spawn succeeded runs, all of them with a stack at once. */
static weft_word spawn_a_crowd(weft_word unused)
{
    weft_mvar start = {0};
    weft_tid threads[CROWD];
    for (size_t i = 0; i < CROWD; i++) {
        weft_spawn_opts opts = {.label = i % 32 ? NULL : &"labels"[i / 32],
                                .stack_size = i % 64 ? 0 : 1 << 20};
        INSIST(weft_spawn(reader, (weft_word)&start, &opts, &threads[i]));
    }
    for (size_t i = 0; i < CROWD; i++)
        blocked(threads[i], WEFT_WHY_MVAR_READ);
    put(&start, 1);
    for (size_t i = 0; i < CROWD; i++)
        REQUIRE_EQ(join(threads[i]), 1);
    return unused;
}

static void crowd(void)
{
    live_once((weft_config){.caps = 1}, spawn_a_crowd);
}

HOST_TEST(spawning_survives_each_refusal)
{
    refuse_each_in_turn(crowd);
}

HOST_TEST(spawning_survives_each_refusal_without_guard_regions)
{
    system_lacks_guard_regions = true;
    refuse_each_in_turn(crowd);
}

static weft_mvar boxes[WIDE];
static weft_clause takes[WIDE];

static weft_step_next select_widely(weft_step *step)
{
    if (!step->state || lacked_resource(step->status)) {
        step->state = 1;
        return weft_step_select(step, takes, WIDE, WEFT_NEVER);
    }
    return weft_step_done(step, step->value);
}

static void wait_widely(void)
{
    for (size_t i = 0; i < WIDE; i++)
        takes[i] = weft_on_take(&boxes[i], NULL);
    weft_tid t;
    INSIST(weft_spawn_stackless(select_widely, 0, NULL, &t));
    blocked(t, WEFT_WHY_MVAR);
    put(&boxes[1], 5);
    REQUIRE_EQ(join(t), 5);
    for (int status; (status = weft_select(takes, WIDE, weft_after(WEFT_US))) != WEFT_ETIMEDOUT;)
        REQUIRE(lacked_resource(status));
}

static void cancel_self(void)
{
    INSIST(weft_cancel(weft_self(), 3));
    REQUIRE_EQ(weft_poll(), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 3);
    REQUIRE_OK(weft_poll());
}

static weft_word hold_capability(weft_word flag)
{
    hog_until((atomic_bool *)flag);
    return 0;
}

/* The call ends only once a spare worker has taken its capability over and run the other thread. */
static weft_word call_at_length(weft_word unused)
{
    atomic_bool other_ran = false;
    weft_tid other;
    weft_spawn_opts here = {.pinned = true, .cap = weft_current_cap()};
    INSIST(weft_foreign_call(identity, 0, NULL));
    INSIST(weft_spawn(flag_setter, (weft_word)&other_ran, &here, &other));
    INSIST(weft_foreign_call(hold_capability, (weft_word)&other_ran, NULL));
    join(other);
    return unused;
}

static weft_word use_the_kernel(weft_word unused)
{
    weft_chan *c;
    weft_tid t;
    INSIST(weft_chan_create(4, &c));
    REQUIRE_OK(weft_chan_destroy(c));
    INSIST(weft_set_label(weft_self(), "root"));
    wait_widely();
    cancel_self();
    INSIST(weft_spawn(call_at_length, 0, &(weft_spawn_opts){.pinned = true}, &t));
    join(t);
    INSIST(weft_set_cap_count(weft_current_runtime(), 4));
    REQUIRE_OK(weft_migrate(3));
    return unused;
}

static void kernel(void)
{
    static const weft_field fields[] = {{.name = "a", .owner = WEFT_PER_THREAD, .size = 8},
                                        {.name = "b", .owner = WEFT_PER_CAP, .size = 8}};
    weft_config config = {.caps = 2, .fields = fields, .field_count = 2, .policy = weft_policy_named("go")};
    live_once(config, use_the_kernel);
}

HOST_TEST(waits_throws_foreign_calls_and_resizing_survive_each_refusal)
{
    refuse_each_in_turn(kernel);
}

static void hosted(void)
{
    live_once((weft_config){.hosted = true}, identity);
}

HOST_TEST(a_hosted_runtime_survives_each_refusal)
{
    refuse_each_in_turn(hosted);
}

static void traced(void)
{
    live_once((weft_config){.caps = 2, .eventlog = "/dev/null"}, identity);
}

HOST_TEST(tracing_survives_each_refusal)
{
    refuse_each_in_turn(traced);
}

static weft_word spawn_one_each(weft_word unused)
{
    for (int cap = 0; cap < weft_cap_count(); cap++)
        join(spawn_on(cap, identity, NULL));
    spawn(long_sleeper, NULL);
    return unused;
}

static weft_config kind_of_runtime(unsigned kind)
{
    return (weft_config){.caps = kind, .hosted = kind == 0, .eventlog = kind == 2 ? "/dev/null" : NULL};
}

HOST_TEST(a_thousand_runtimes_leave_nothing_behind)
{
    for (size_t i = 0; i < KINDS_OF_RUNTIME; i++)
        run_once(kind_of_runtime(i), spawn_one_each, NULL);
    struct holdings before = system_holdings();
    for (size_t i = 0; i < test_scaled(1000); i++)
        run_once(kind_of_runtime(i % KINDS_OF_RUNTIME), spawn_one_each, NULL);
    require_holdings(before);
}

/* Sanitizers and emulators take address space of their own, and die if they find none. */
#if SLOWDOWN == 1
static weft_word spawn_until_refused(weft_word expected)
{
    static weft_tid threads[1 << 16];
    weft_mvar start = {0};
    size_t count = 0;
    int status;
    while ((status = weft_spawn(reader, (weft_word)&start, NULL, &threads[count])) == 0)
        REQUIRE(++count < COUNT_OF(threads));
    REQUIRE_EQ(status, (int)expected);
    for (size_t i = 0; i < count; i++)
        blocked(threads[i], WEFT_WHY_MVAR_READ);
    put(&start, 1);
    for (size_t i = 0; i < count; i++)
        REQUIRE_EQ(join(threads[i]), 1);
    join(spawn(identity, NULL));
    return count;
}

HOST_TEST(under_a_memory_cap_a_spawn_fails_and_every_earlier_one_runs)
{
    weft_runtime *rt = create((weft_config){.caps = 2});
    rlim_t cap = address_space_bytes() + (256 << 20);
    REQUIRE_OK(setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap}));
    REQUIRE(run(rt, spawn_until_refused, (void *)WEFT_ENOMEM) > 200);
    REQUIRE_OK(weft_destroy(rt));
}
#endif

HOST_TEST(with_no_descriptor_to_spare_only_what_needs_one_fails)
{
    struct rlimit before;
    REQUIRE_OK(getrlimit(RLIMIT_NOFILE, &before));
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    REQUIRE_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, before.rlim_max}));
    weft_runtime *rt;
    int hosted_status = weft_create(&(weft_config){.hosted = true}, &rt);
    int traced_status = weft_create(&(weft_config){.eventlog = "/dev/null"}, &rt);
    bool names_the_cause = strstr(weft_error_detail(), strerror(EMFILE));
    run_once((weft_config){0}, spawn_one_each, NULL);
    REQUIRE_OK(setrlimit(RLIMIT_NOFILE, &before));
    REQUIRE_EQ(hosted_status, WEFT_ERRNO(EMFILE));
    REQUIRE_EQ(traced_status, WEFT_ETRACE);
    REQUIRE(names_the_cause);
}
