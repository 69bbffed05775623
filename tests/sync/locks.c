/* Mutexes, condition variables and semaphores. */
#include "support.h"

static weft_mutex mutex;
static weft_cond cond;
static weft_semaphore semaphore;
static size_t guarded; /* by the mutex */

/* Returns how many had the mutex before it. */
static weft_word locker(weft_word unused)
{
    (void)unused;
    int error = weft_mutex_lock(&mutex, WEFT_NEVER);
    if (error)
        return error;
    size_t before = guarded++;
    unlock(&mutex);
    return before;
}

static weft_word unlocker(weft_word unused)
{
    (void)unused;
    return weft_mutex_unlock(&mutex);
}

WEFT_TEST(only_the_holder_unlocks_and_it_cannot_lock_twice)
{
    REQUIRE_EQ(weft_mutex_unlock(&mutex), WEFT_EINVAL);
    lock(&mutex);
    REQUIRE_EQ(join(spawn(unlocker, NULL)), WEFT_EINVAL);
    REQUIRE_EQ(weft_mutex_lock(&mutex, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_mutex_lock(&mutex, WEFT_NEVER), WEFT_EDEADLOCK);
    REQUIRE_EQ(weft_throw_to(weft_self(), 3), WEFT_ETHROWN);
    unlock(&mutex);
    REQUIRE_EQ(caught(), 3);
}

WEFT_TEST(waiters_get_a_mutex_in_order_of_arrival)
{
    weft_tid waiters[5];
    lock(&mutex);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = blocked(spawn(locker, NULL), WEFT_WHY_MUTEX);
    unlock(&mutex);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        REQUIRE_EQ(join(waiters[i]), i);
}

WEFT_TEST_CAPS(a_thread_that_locks_again_at_once_overtakes_a_waiter_only_once, 1)
{
    lock(&mutex);
    weft_tid waiter = blocked(spawn(locker, NULL), WEFT_WHY_MUTEX);
    for (int round = 0; round < 2; round++) {
        blocked(waiter, WEFT_WHY_MUTEX);
        unlock(&mutex);
        lock(&mutex);
        if (guarded)
            break;
    }
    REQUIRE_EQ(guarded, 1);
    join(waiter);
}

static weft_word timed_locker(weft_word patience)
{
    int status = weft_mutex_lock(&mutex, weft_after((weft_ns)patience));
    return status ? status : weft_mutex_unlock(&mutex);
}

static weft_tid blocked_timed_locker(weft_ns patience)
{
    return blocked(spawn(timed_locker, (void *)patience), WEFT_WHY_MUTEX | WEFT_WHY_DELAY);
}

enum { NOT_AT_ALL, AFTER_THE_RETRY, BEFORE_THE_RETRY }; /* when the first waiter's deadline passes */

static weft_word overtake_a_timed_waiter(weft_word expiry)
{
    lock(&mutex);
    weft_tid first = blocked_timed_locker(WEFT_SECOND), second = blocked_timed_locker(3 * WEFT_SECOND);
    unlock(&mutex);
    REQUIRE_OK(weft_mutex_lock(&mutex, WEFT_NOW));
    if (expiry == BEFORE_THE_RETRY)
        weft_sim_spend(2 * WEFT_SECOND);
    REQUIRE_OK(weft_sleep(expiry == AFTER_THE_RETRY ? 2 * WEFT_SECOND : WEFT_MS));
    unlock(&mutex);
    if (expiry == NOT_AT_ALL)
        REQUIRE_EQ(weft_mutex_lock(&mutex, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ((int)join(first), expiry == NOT_AT_ALL ? 0 : WEFT_ETIMEDOUT);
    return join(second);
}

static weft_config simulated(void)
{
    static const weft_sim_model steady = {.steady = true};
    return (weft_config){.caps = 1, .policy = weft_policy_named("default"), .seed = 1, .sim_model = &steady};
}

/* If it were handed the mutex at once, a busy mutex would form a convoy. */
HOST_TEST(a_waiter_with_a_far_deadline_is_overtaken_once_and_keeps_its_deadline)
{
    weft_config config = simulated();
    for (weft_word expiry = NOT_AT_ALL; expiry <= BEFORE_THE_RETRY; expiry++)
        ck_assert_uint_eq(run_once(config, overtake_a_timed_waiter, (void *)expiry), 0);
}

/* The owner passes safepoints only while it holds the mutex, so a waiter that it wakes always finds it locked. */
static weft_word relock_beside_a_timed_waiter(weft_word patience)
{
    lock(&mutex);
    weft_tid waiter = blocked_timed_locker((weft_ns)patience);
    while (status_of(waiter) != WEFT_STATUS_FINISHED) {
        unlock(&mutex);
        lock(&mutex);
        REQUIRE_OK(weft_sim_work(100 * WEFT_US));
    }
    unlock(&mutex);
    return join(waiter);
}

HOST_TEST(a_waiter_does_not_time_out_while_the_mutex_is_unlocked_again_and_again)
{
    for (weft_ns patience = 200 * WEFT_US; patience < 5 * WEFT_SECOND; patience *= 4)
        ck_assert_uint_eq(run_once(simulated(), relock_beside_a_timed_waiter, (void *)patience), 0);
}

/* As locker(). */
static weft_step_next locker_step(weft_step *step)
{
    if (!step->state++)
        return weft_step_wait(step, weft_on_lock(&mutex), WEFT_NEVER);
    if (step->status)
        return weft_step_done(step, step->status);
    size_t before = guarded++;
    unlock(&mutex);
    return weft_step_done(step, before);
}

static weft_tid blocked_stackless_locker(void)
{
    weft_tid t;
    REQUIRE_OK(weft_spawn_stackless(locker_step, 0, NULL, &t));
    return blocked(t, WEFT_WHY_MUTEX);
}

static weft_word overtake_a_stackless_waiter(weft_word unused)
{
    lock(&mutex);
    weft_tid first = blocked_stackless_locker(), second = blocked_stackless_locker();
    unlock(&mutex);
    REQUIRE_OK(weft_mutex_lock(&mutex, WEFT_NOW));
    blocked(first, WEFT_WHY_MUTEX);
    unlock(&mutex);
    REQUIRE_EQ(weft_mutex_lock(&mutex, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(join(first), 0);
    REQUIRE_EQ(join(second), 1);
    return unused;
}

HOST_TEST(a_stackless_waiter_is_overtaken_once_and_keeps_its_place)
{
    run_once(in_order(), overtake_a_stackless_waiter, NULL);
}

static weft_word throw_between_wake_up_and_retry(weft_word unused)
{
    lock(&mutex);
    weft_tid first = blocked_stackless_locker(), second = blocked_stackless_locker();
    unlock(&mutex);
    lock(&mutex);
    REQUIRE_OK(weft_cancel(first, 7));
    weft_word exception;
    REQUIRE_EQ(weft_join(first, &exception, WEFT_NEVER), WEFT_EKILLED);
    REQUIRE_EQ(exception, 7);
    unlock(&mutex);
    REQUIRE_EQ(join(second), 0);
    return unused;
}

HOST_TEST(a_throw_at_a_stackless_waiter_that_is_about_to_retry_strands_nobody)
{
    run_once(in_order(), throw_between_wake_up_and_retry, NULL);
}

static weft_word greedy(weft_word index)
{
    for (bool all_served = false; !all_served;) {
        lock(&mutex);
        guarded |= (size_t)1 << index;
        all_served = guarded == 0xff;
        REQUIRE_OK(weft_yield());
        unlock(&mutex);
    }
    return 0;
}

WEFT_TEST(no_waiter_starves_among_greedy_lockers)
{
    sum_of_threads(8, greedy);
    REQUIRE_EQ(guarded, 0xff);
}

WEFT_TEST(a_woken_waiter_that_is_cancelled_does_not_strand_the_next)
{
    for (int overtakes = 0; overtakes < 2; overtakes++) {
        lock(&mutex);
        weft_tid first = blocked(spawn(locker, NULL), WEFT_WHY_MUTEX);
        weft_tid second = blocked(spawn(locker, NULL), WEFT_WHY_MUTEX);
        unlock(&mutex);
        if (overtakes)
            lock(&mutex);
        REQUIRE_OK(weft_cancel(first, 1));
        int status = weft_join(first, NULL, WEFT_NEVER);
        REQUIRE(status == 0 || status == WEFT_EKILLED);
        if (overtakes)
            unlock(&mutex);
        join(second);
    }
}

static weft_word count_under_lock(weft_word index)
{
    uint64_t seed = index;
    size_t successes = 0;
    for (size_t i = 0; i < test_scaled(2000); i++) {
        if (weft_mutex_lock(&mutex, random_deadline(&seed)) == WEFT_ETIMEDOUT)
            continue;
        size_t seen = guarded;
        if (i % 8 == 0)
            REQUIRE_OK(weft_yield());
        guarded = seen + 1;
        successes++;
        unlock(&mutex);
    }
    return successes;
}

WEFT_TEST(a_mutex_excludes_while_deadlines_race_its_hand_overs)
{
    weft_word successes = sum_of_threads(6, count_under_lock);
    REQUIRE_EQ(guarded, successes);
}

static weft_word cond_waiter(weft_word unused)
{
    (void)unused;
    lock(&mutex);
    int status = weft_cond_wait(&cond, &mutex, WEFT_NEVER);
    unlock(&mutex);
    return status;
}

WEFT_TEST(a_signal_wakes_the_oldest_waiter_and_a_broadcast_the_rest)
{
    weft_tid waiters[4];
    REQUIRE_OK(weft_cond_signal(&cond)); /* with nobody there, it is not remembered */
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = blocked(spawn(cond_waiter, NULL), WEFT_WHY_COND);
    REQUIRE_OK(weft_cond_signal(&cond));
    REQUIRE_OK(join(waiters[0]));
    for (size_t i = 1; i < COUNT_OF(waiters); i++)
        REQUIRE_EQ(why_blocked(waiters[i]), WEFT_WHY_COND);
    REQUIRE_OK(weft_cond_broadcast(&cond));
    for (size_t i = 1; i < COUNT_OF(waiters); i++)
        REQUIRE_OK(join(waiters[i]));
}

WEFT_TEST(a_cancelled_cond_wait_gets_its_mutex_back_and_uses_up_no_signal)
{
    weft_tid first = blocked(spawn(cond_waiter, NULL), WEFT_WHY_COND);
    weft_tid second = blocked(spawn(cond_waiter, NULL), WEFT_WHY_COND);
    lock(&mutex);
    REQUIRE_OK(weft_cancel(first, 1));
    REQUIRE_OK(weft_cond_signal(&cond));
    REQUIRE_OK(weft_cancel(blocked(second, WEFT_WHY_MUTEX), 2));
    blocked(first, WEFT_WHY_MUTEX);
    unlock(&mutex);
    REQUIRE_EQ(join_killed(first), 1);
    REQUIRE_OK(join(second));
}

WEFT_TEST(a_cond_wait_needs_the_mutex)
{
    REQUIRE_EQ(weft_cond_wait(&cond, &mutex, WEFT_NEVER), WEFT_EINVAL);
}

WEFT_TEST(a_signal_between_the_clause_and_the_wait_is_not_lost)
{
    weft_clause signalled = weft_on_signal(&cond);
    REQUIRE_EQ(weft_wait(signalled, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_OK(weft_cond_signal(&cond));
    REQUIRE_OK(weft_wait(signalled, WEFT_NOW));
}

/* Even threads make tokens and odd ones use them. A lost signal would show as a deadlock. */
static weft_word trade_tokens(weft_word index)
{
    static weft_cond can_go[2];
    uint64_t seed = index;
    size_t role = index % 2;
    for (size_t i = 0; i < test_scaled(1000); i++) {
        lock(&mutex);
        while (guarded != role) {
            int status = weft_cond_wait(&can_go[role], &mutex, random_deadline(&seed));
            REQUIRE(status == 0 || status == WEFT_ETIMEDOUT);
        }
        guarded = !role;
        unlock(&mutex);
        REQUIRE_OK(weft_cond_signal(&can_go[!role]));
    }
    return 0;
}

WEFT_TEST(no_signal_is_lost_while_deadlines_race_them)
{
    sum_of_threads(6, trade_tokens);
    REQUIRE_EQ(guarded, 0);
}

WEFT_TEST(a_release_serves_waiters_in_order_and_keeps_the_rest)
{
    weft_clause acquire = weft_on_acquire(&semaphore);
    weft_tid waiters[3];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = blocked(spawn(clause_waiter, &acquire), WEFT_WHY_SEMAPHORE);
    REQUIRE_OK(weft_semaphore_release(&semaphore, 0));
    REQUIRE_OK(weft_semaphore_release(&semaphore, 2));
    REQUIRE_EQ(weft_semaphore_acquire(&semaphore, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_OK(join(waiters[0]));
    REQUIRE_OK(join(waiters[1]));
    REQUIRE_EQ(why_blocked(waiters[2]), WEFT_WHY_SEMAPHORE);
    REQUIRE_OK(weft_semaphore_release(&semaphore, 3));
    REQUIRE_OK(join(waiters[2]));
    REQUIRE_EQ(weft_semaphore_release(&semaphore, SIZE_MAX - 1), WEFT_ELIMIT);
    REQUIRE_EQ(semaphore.permits, 2);
}

static weft_word use_permits(weft_word index)
{
    static atomic_int inside;
    uint64_t seed = index;
    for (size_t i = 0; i < test_scaled(1000); i++) {
        if (weft_semaphore_acquire(&semaphore, random_deadline(&seed)) == WEFT_ETIMEDOUT)
            continue;
        REQUIRE(++inside <= 3);
        REQUIRE_OK(weft_yield());
        inside--;
        REQUIRE_OK(weft_semaphore_release(&semaphore, 1));
    }
    return 0;
}

WEFT_TEST(no_permit_is_lost_or_made_while_deadlines_race_releases)
{
    semaphore.permits = 3;
    sum_of_threads(12, use_permits);
    REQUIRE_EQ(semaphore.permits, 3);
}
