/* What every blocking operation owes its caller, checked for each of them. */
#include "support.h"

/* Objects at which every operation must wait, until its `enable` is called. */
static struct scene {
    weft_chan *chan;
    weft_mutex mutex, cond_mutex;
    weft_cond cond;
    weft_semaphore semaphore;
    weft_thunk thunk;
    weft_tvar tvar;
    weft_watch *watch;
    weft_group group;
    weft_mvar member_may_end;
} scene;

/* clang-format off */
static int call_send(weft_deadline d)    { return weft_chan_send(scene.chan, 1, d); }
static int call_recv(weft_deadline d)    { return weft_chan_recv(scene.chan, NULL, d); }
static int call_lock(weft_deadline d)    { return weft_mutex_lock(&scene.mutex, d); }
static int call_acquire(weft_deadline d) { return weft_semaphore_acquire(&scene.semaphore, d); }
static int call_force(weft_deadline d)   { return weft_force(&scene.thunk, NULL, d); }
static int call_retry(weft_deadline d)   { return weft_atomically(await_nonzero, (weft_word)&scene.tvar, d); }
static int call_join(weft_deadline d)    { return weft_group_join(&scene.group, NULL, d); }

static weft_clause on_send(void)    { return weft_on_send(scene.chan, 1); }
static weft_clause on_recv(void)    { return weft_on_recv(scene.chan, NULL); }
static weft_clause on_lock(void)    { return weft_on_lock(&scene.mutex); }
static weft_clause on_signal(void)  { return weft_on_signal(&scene.cond); }
static weft_clause on_acquire(void) { return weft_on_acquire(&scene.semaphore); }
static weft_clause on_value(void)   { return weft_on_value(&scene.thunk, NULL); }
static weft_clause on_change(void)  { return weft_on_change(scene.watch); }
static weft_clause on_group(void)   { return weft_on_group(&scene.group, NULL); }

static int enable_send(void)    { return call_recv(WEFT_NOW); }
static int enable_recv(void)    { return call_send(WEFT_NOW); }
static int enable_lock(void)    { return weft_mutex_unlock(&scene.mutex); }
static int enable_signal(void)  { return weft_cond_signal(&scene.cond); }
static int enable_acquire(void) { return weft_semaphore_release(&scene.semaphore, 1); }
static int enable_force(void)   { return weft_thunk_update(&scene.thunk, 1); }
static int enable_retry(void)   { return weft_atomically(increment, (weft_word)&scene.tvar, WEFT_NEVER); }
static int enable_join(void)    { return weft_mvar_put(&scene.member_may_end, 0, WEFT_NOW); }
/* clang-format on */

/* However the wait ends, the mutex is held again. */
static int call_cond_wait(weft_deadline deadline)
{
    int status = weft_mutex_lock(&scene.cond_mutex, WEFT_NEVER);
    if (status)
        return status;
    status = weft_cond_wait(&scene.cond, &scene.cond_mutex, deadline);
    unlock(&scene.cond_mutex);
    return status;
}

static const struct operation {
    int (*call)(weft_deadline deadline);
    weft_clause (*clause)(void);
    int (*enable)(void);
    weft_reasons why;
} operations[] = {
    {call_send, on_send, enable_send, WEFT_WHY_CHAN},
    {call_recv, on_recv, enable_recv, WEFT_WHY_CHAN},
    {call_lock, on_lock, enable_lock, WEFT_WHY_MUTEX},
    {call_cond_wait, on_signal, enable_signal, WEFT_WHY_COND},
    {call_acquire, on_acquire, enable_acquire, WEFT_WHY_SEMAPHORE},
    {call_force, on_value, enable_force, WEFT_WHY_THUNK},
    {call_retry, on_change, enable_retry, WEFT_WHY_STM},
    {call_join, on_group, enable_join, WEFT_WHY_JOIN},
};

static void set_scene(void)
{
    scene = (struct scene){.chan = new_chan(0)};
    lock(&scene.mutex);
    REQUIRE_OK(weft_thunk_claim(&scene.thunk));
    REQUIRE_OK(weft_group_spawn(&scene.group, taker, (weft_word)&scene.member_may_end, NULL));
    REQUIRE_EQ(weft_atomically_or_watch(await_nonzero, (weft_word)&scene.tvar, &scene.watch), WEFT_ERETRY);
}

static void clear_scene(void)
{
    REQUIRE_OK(weft_group_cancel(&scene.group, 0));
    REQUIRE_OK(call_join(WEFT_NEVER));
    REQUIRE_OK(weft_watch_destroy(scene.watch));
    REQUIRE_OK(weft_chan_destroy(scene.chan));
}

static const struct operation *op;

static void for_each_operation(void (*check)(void))
{
    for (op = operations; op < operations + COUNT_OF(operations); op++) {
        set_scene();
        check();
        clear_scene();
    }
}

#define EVERY_WAIT(name)                  \
    static void check_##name(void);       \
    WEFT_TEST(every_wait_##name)          \
    {                                     \
        for_each_operation(check_##name); \
    }                                     \
    static void check_##name(void)

static weft_word caller(weft_word at)
{
    return op->call(at ? *(weft_deadline *)at : WEFT_NEVER);
}

static void blocks_until_enabled(weft_tid t, weft_reasons why)
{
    blocked(t, why);
    REQUIRE_OK(op->enable());
    REQUIRE_OK(join(t));
}

static void still_works(void)
{
    blocks_until_enabled(spawn(caller, NULL), op->why);
}

EVERY_WAIT(shows_its_reason_and_ends_when_it_can)
{
    still_works();
}

EVERY_WAIT(shows_a_deadline_as_one_more_reason)
{
    weft_deadline deadline = FAR_OFF;
    blocks_until_enabled(spawn(caller, &deadline), op->why | WEFT_WHY_DELAY);
}

EVERY_WAIT(times_out_never_early_and_with_no_effect)
{
    REQUIRE_EQ(join(spawn(caller, &WEFT_NOW)), WEFT_ETIMEDOUT);
    weft_deadline deadline = weft_after(200 * WEFT_US);
    REQUIRE_EQ(join(spawn(caller, &deadline)), WEFT_ETIMEDOUT);
    REQUIRE(weft_now() >= deadline.at);
    still_works();
}

EVERY_WAIT(is_interrupted_by_a_throw_with_no_effect)
{
    weft_tid t = blocked(spawn(caller, NULL), op->why);
    REQUIRE_OK(weft_throw_to(t, 7));
    REQUIRE_EQ(join_killed(t), 7);
    still_works();
}

static weft_tid blocked_under(weft_masking masking)
{
    weft_mask(masking);
    weft_tid t = spawn(caller, NULL);
    weft_mask(WEFT_UNMASKED);
    return blocked(t, op->why);
}

EVERY_WAIT(but_a_thunks_is_interruptible_when_masked)
{
    weft_tid t = blocked_under(WEFT_MASKED);
    REQUIRE_OK(weft_cancel(t, 7));
    if (op->why == WEFT_WHY_THUNK)
        blocks_until_enabled(t, op->why);
    else
        REQUIRE_EQ(join_killed(t), 7);
}

EVERY_WAIT(holds_under_an_uninterruptible_mask)
{
    weft_tid t = blocked_under(WEFT_UNINTERRUPTIBLE);
    REQUIRE_OK(weft_cancel(t, 7));
    blocks_until_enabled(t, op->why);
}

static weft_word selector(weft_word mvar)
{
    weft_clause clauses[] = {op->clause(), weft_on_take((weft_mvar *)mvar, NULL)};
    int chosen = weft_select(clauses, 2, FAR_OFF);
    return chosen ? chosen : clauses[0].status;
}

EVERY_WAIT(can_lose_and_win_a_select)
{
    weft_mvar other = {0};
    weft_reasons why = op->why | WEFT_WHY_MVAR | WEFT_WHY_DELAY;
    weft_tid t = blocked(spawn(selector, &other), why);
    put(&other, 0);
    REQUIRE_EQ(join(t), 1);
    blocks_until_enabled(spawn(selector, &other), why);
}

static weft_step_next stackless_caller(weft_step *step)
{
    if (step->state++)
        return weft_step_done(step, step->status);
    REQUIRE_EQ(op->call(WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(op->call(WEFT_NEVER), WEFT_ECONTEXT);
    return weft_step_wait(step, op->clause(), WEFT_NEVER);
}

EVERY_WAIT(serves_a_stackless_thread_through_its_clause)
{
    blocks_until_enabled(spawn_steps(stackless_caller, NULL), op->why);
}

EVERY_WAIT(ends_in_a_deadlock)
{
    weft_tid t = spawn(caller, NULL);
    REQUIRE_EQ(weft_join(t, NULL, WEFT_NEVER), WEFT_EDEADLOCK);
    REQUIRE_EQ(join(t), WEFT_EDEADLOCK);
}

static weft_word await_shutdown(weft_word status)
{
    *(int *)status = op->call(WEFT_NEVER);
    return 0;
}

static weft_word leave_blocked(weft_word status)
{
    set_scene();
    REQUIRE_OK(weft_watch_destroy(scene.watch));
    return blocked(spawn(await_shutdown, (void *)status), op->why);
}

HOST_TEST(every_wait_refuses_an_outside_caller_and_ends_at_a_shutdown)
{
    for (op = operations; op < operations + COUNT_OF(operations); op++) {
        int status = 0;
        weft_runtime *rt = create((weft_config){.caps = 2});
        run(rt, leave_blocked, &status);
        REQUIRE_EQ(op->call(WEFT_NEVER), WEFT_ECONTEXT);
        REQUIRE_EQ(op->enable(), WEFT_ECONTEXT);
        REQUIRE_OK(weft_destroy(rt));
        REQUIRE_EQ(status, WEFT_ESHUTDOWN);
        REQUIRE_OK(weft_chan_destroy(scene.chan));
    }
}

WEFT_TEST_CAPS(a_null_object_is_refused, 1)
{
    const int results[] = {
        weft_chan_send(NULL, 0, WEFT_NEVER),
        weft_chan_recv(NULL, NULL, WEFT_NEVER),
        weft_chan_close(NULL),
        weft_chan_create(1, NULL),
        weft_mutex_lock(NULL, WEFT_NEVER),
        weft_mutex_unlock(NULL),
        weft_cond_wait(NULL, &scene.mutex, WEFT_NEVER),
        weft_cond_wait(&scene.cond, NULL, WEFT_NEVER),
        weft_cond_signal(NULL),
        weft_cond_broadcast(NULL),
        weft_wait(weft_on_signal(NULL), WEFT_NEVER),
        weft_semaphore_acquire(NULL, WEFT_NEVER),
        weft_semaphore_release(NULL, 1),
        weft_force(NULL, NULL, WEFT_NEVER),
        weft_force(&scene.thunk, NULL, WEFT_NEVER),
        weft_thunk_claim(NULL),
        weft_thunk_update(NULL, 0),
        weft_thunk_abandon(NULL),
        weft_spark(NULL),
        weft_spark(&scene.thunk),
        weft_unspark(NULL),
        weft_get_spark_stats(NULL),
        weft_atomically(NULL, 0, WEFT_NEVER),
        weft_atomically(increment, 0, WEFT_NEVER),
        weft_atomically_or_watch(increment, 0, NULL),
        weft_tvar_read(NULL, &scene.tvar, NULL),
        weft_tvar_write(NULL, &scene.tvar, 0),
        weft_or_else(NULL, increment, 0, increment, 0),
        weft_wait(weft_on_change(NULL), WEFT_NEVER),
        weft_timeout(NULL, 0, NULL, WEFT_NEVER),
        weft_group_spawn(NULL, identity, 0, NULL),
        weft_group_spawn(&scene.group, NULL, 0, NULL),
        weft_group_spawn_stackless(&scene.group, NULL, 0, NULL),
        weft_group_cancel(NULL, 0),
        weft_group_join(NULL, NULL, WEFT_NEVER),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++)
        ck_assert_msg(results[i] == WEFT_EINVAL, "call %zu gave %d", i, results[i]);
}
