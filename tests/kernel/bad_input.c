/* A mistake gets a code with a clear text, and leaves the runtime usable. */
#include <pthread.h>
#include <sys/resource.h>

#include "kernel/support.h"

static weft_mvar box;

static void require_usable(void)
{
    REQUIRE_EQ(join(spawn(identity, (void *)7)), 7);
}

static void require_stale(weft_tid t)
{
    REQUIRE_EQ(weft_join(t, NULL, WEFT_NEVER), WEFT_ESTALE);
    REQUIRE_EQ(weft_detach(t), WEFT_ESTALE);
    REQUIRE_EQ(weft_throw_to(t, 1), WEFT_ESTALE);
    REQUIRE_EQ(weft_cancel(t, 1), WEFT_ESTALE);
    REQUIRE_EQ(weft_why_blocked(t, NULL), WEFT_ESTALE);
    REQUIRE_EQ(weft_thread_status(t, NULL), WEFT_ESTALE);
    REQUIRE_EQ(weft_set_label(t, "label"), WEFT_ESTALE);
    REQUIRE_EQ(weft_get_label(t, NULL, 0), WEFT_ESTALE);
}

WEFT_TEST(an_id_that_is_no_threads_is_stale)
{
    weft_tid joined = spawn(identity, NULL);
    join(joined);
    require_stale(joined);
    for (int bit = 0; bit < 64; bit++) {
        require_stale(weft_self() ^ (weft_tid)1 << bit);
        if ((joined ^ (weft_tid)1 << bit) != weft_self())
            require_stale(joined ^ (weft_tid)1 << bit);
    }
    for (weft_tid small = 0; small < 300; small++)
        require_stale(small);
    require_stale(UINT64_MAX);
    require_usable();
}

static void *call_from_outside(void *thread)
{
    weft_tid t = (weft_tid)thread;
    const int codes[] = {
        weft_spawn(identity, 0, NULL, NULL),
        weft_spawn(identity, 0, &(weft_spawn_opts){.label = "label"}, NULL),
        weft_join(t, NULL, WEFT_NOW),
        weft_detach(t),
        weft_yield(),
        weft_poll(),
        weft_sleep(1),
        weft_migrate(0),
        weft_pin(0),
        weft_unpin(),
        weft_throw_to(t, 1),
        weft_cancel(t, 1),
        weft_mvar_put(&box, 1, WEFT_NEVER),
        weft_mvar_take(&box, NULL, WEFT_NEVER),
        weft_mvar_read(&box, NULL, WEFT_NOW),
        weft_select(NULL, 0, WEFT_NEVER),
        weft_wait(weft_on_put(&box, 1), WEFT_NEVER),
        weft_foreign_call(identity, 0, NULL),
        weft_why_blocked(t, NULL),
        weft_thread_status(t, NULL),
        weft_set_label(t, "label"),
        weft_get_label(t, NULL, 0),
        weft_current_cap(),
        weft_cap_count(),
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        ck_assert_msg(codes[i] == WEFT_ECONTEXT, "call %zu gave %d", i, codes[i]);
    REQUIRE(!weft_self() && !weft_current_runtime() && !weft_catch(NULL));
    REQUIRE_EQ(weft_mask(WEFT_MASKED), WEFT_UNMASKED);
    REQUIRE_EQ(weft_mask(WEFT_UNMASKED), WEFT_UNMASKED);
    return NULL;
}

HOST_TEST(calls_without_a_runtime_are_refused)
{
    call_from_outside((void *)1);
}

WEFT_TEST(calls_from_an_outside_os_thread_are_refused)
{
    weft_tid t = blocked_taker(&box);
    pthread_t outsider;
    REQUIRE_OK(pthread_create(&outsider, NULL, call_from_outside, (void *)t));
    REQUIRE_OK(pthread_join(outsider, NULL));
    put(&box, 7);
    REQUIRE_EQ(join(t), 7);
}

static int try_spawn(weft_spawn_opts opts)
{
    return weft_spawn(identity, 0, &opts, NULL);
}

WEFT_TEST(absurd_spawns_are_refused)
{
    REQUIRE_EQ(weft_spawn(NULL, 0, NULL, NULL), WEFT_EINVAL);
    REQUIRE_EQ(weft_spawn_stackless(NULL, 0, NULL, NULL), WEFT_EINVAL);
    REQUIRE_EQ(try_spawn((weft_spawn_opts){.stack_size = WEFT_MAX_STACK + 1}), WEFT_ELIMIT);
    REQUIRE_EQ(try_spawn((weft_spawn_opts){.stack_size = SIZE_MAX}), WEFT_ELIMIT);
    REQUIRE(strstr(weft_error_detail(), "stack"));
    REQUIRE_EQ(try_spawn((weft_spawn_opts){.pinned = true, .cap = test_caps}), WEFT_EINVAL);
    REQUIRE_EQ(try_spawn((weft_spawn_opts){.pinned = true, .cap = 1 << 16}), WEFT_EINVAL);
    require_usable();
}

WEFT_TEST(absurd_waits_are_refused)
{
    weft_clause clauses[] = {weft_on_put(&box, 1), {0}};
    REQUIRE_EQ(weft_select(clauses, 2, WEFT_NEVER), WEFT_EINVAL);
    REQUIRE_EQ(weft_select(NULL, 1, WEFT_NEVER), WEFT_EINVAL);
    REQUIRE_EQ(weft_select(clauses, WEFT_MAX_CLAUSES + 1, WEFT_NEVER), WEFT_ELIMIT);
    REQUIRE_EQ(weft_select(clauses, SIZE_MAX, WEFT_NEVER), WEFT_ELIMIT);
    REQUIRE_EQ(weft_wait(clauses[1], WEFT_NEVER), WEFT_EINVAL);
    REQUIRE_EQ(weft_mvar_take(NULL, NULL, WEFT_NEVER), WEFT_EINVAL);
    REQUIRE_EQ(weft_mvar_put(NULL, 1, FAR_OFF), WEFT_EINVAL);
    REQUIRE_EQ(weft_foreign_call(NULL, 0, NULL), WEFT_EINVAL);
    REQUIRE(is_empty(&box));
}

WEFT_TEST(absurd_capabilities_and_masks_change_nothing)
{
    REQUIRE_EQ(weft_migrate(test_caps), WEFT_EINVAL);
    REQUIRE_EQ(weft_pin(1 << 16), WEFT_EINVAL);
    REQUIRE_EQ(weft_set_cap_count(test_runtime, 0), WEFT_EINVAL);
    REQUIRE_EQ(weft_set_cap_count(test_runtime, WEFT_MAX_CAPS + 1), WEFT_ELIMIT);
    REQUIRE_EQ(weft_cap_count(), test_caps);
    weft_mask((weft_masking)3);
    REQUIRE_EQ(weft_mask(WEFT_UNMASKED), WEFT_UNMASKED);
    require_usable();
}

static void require_refused(weft_config config, int code, const char *cause)
{
    weft_runtime *rt;
    REQUIRE_EQ(weft_create(&config, &rt), code);
    ck_assert_msg(strstr(weft_error_detail(), cause), "\"%s\" does not name %s", weft_error_detail(), cause);
}

HOST_TEST(absurd_configurations_are_refused_with_their_cause)
{
    require_refused((weft_config){.caps = WEFT_MAX_CAPS + 1}, WEFT_ELIMIT, "capabilities");
    require_refused((weft_config){.caps = -1}, WEFT_ELIMIT, "capabilities");
    require_refused((weft_config){.stack_size = SIZE_MAX}, WEFT_ELIMIT, "stack");
    require_refused((weft_config){.time_slice = -1}, WEFT_EINVAL, "time_slice");
    require_refused((weft_config){.policy = &(weft_policy){0}}, WEFT_EINVAL, "policy");
    require_refused((weft_config){.eventlog = "/dev/null/log"}, WEFT_ETRACE, "/dev/null/log");
    REQUIRE_EQ(run_once((weft_config){.stack_size = 1, .time_slice = INT64_MAX}, identity, (void *)7), 7);
    ck_assert_str_eq(weft_error_detail(), "");
}

HOST_TEST(a_missing_runtime_or_function_is_refused)
{
    weft_runtime *rt;
    REQUIRE_EQ(weft_create(NULL, NULL), WEFT_EINVAL);
    REQUIRE_EQ(weft_create_stamped(WEFT_ABI_STAMP + 1, NULL, &rt), WEFT_EVERSION);
    REQUIRE_EQ(weft_run(NULL, identity, 0, NULL), WEFT_EINVAL);
    REQUIRE_EQ(weft_set_cap_count(NULL, 1), WEFT_EINVAL);
    rt = create((weft_config){0});
    REQUIRE_EQ(weft_run(rt, NULL, 0, NULL), WEFT_EINVAL);
    REQUIRE_EQ(run(rt, identity, (void *)7), 7);
    REQUIRE_OK(weft_destroy(rt));
}

WEFT_TEST(a_spawn_that_finds_no_address_space_fails_and_the_rest_run)
{
    if (is_instrumented()) /* a sanitizer dies at the limit, and qemu ignores it */
        return;
    struct rlimit before;
    REQUIRE_OK(getrlimit(RLIMIT_AS, &before));
    rlim_t room = process_status("VmSize:") * 1024 + (200 << 20);
    REQUIRE_OK(setrlimit(RLIMIT_AS, &(struct rlimit){room, before.rlim_max}));
    static weft_tid threads[2000];
    size_t count = 0;
    int error;
    while (!(error = weft_spawn(reader, (weft_word)&box, NULL, &threads[count])))
        REQUIRE(++count < COUNT_OF(threads));
    REQUIRE_EQ(error, WEFT_ENOMEM);
    for (size_t i = 0; i < count; i++)
        blocked(threads[i], WEFT_WHY_MVAR_READ);
    put(&box, 7);
    while (count--)
        REQUIRE_EQ(join(threads[count]), 7);
    REQUIRE_OK(setrlimit(RLIMIT_AS, &before));
    require_usable();
}

HOST_TEST(every_code_has_a_text_of_its_own)
{
#define CODE(name, code, text) code,
    const int codes[] = {WEFT_ERRORS(CODE) 0, WEFT_ERRNO(EPIPE), INT32_MIN};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        REQUIRE(*weft_strerror(codes[i]));
        for (size_t j = 0; j < i; j++)
            ck_assert_str_ne(weft_strerror(codes[i]), weft_strerror(codes[j]));
    }
    REQUIRE(strstr(weft_strerror(WEFT_ERRNO(EPIPE)), strerror(EPIPE)));
}
