#include "support.h"

enum { MANY = 3 * WEFT_MAX_CLAUSES };
static weft_tvar vars[MANY];

static weft_word retrier(weft_word body)
{
    return weft_atomically((weft_tx_fn)body, (weft_word)vars, WEFT_NEVER);
}

static weft_word incrementer(weft_word tvar)
{
    return weft_atomically(increment, tvar, WEFT_NEVER);
}

static int increment_then(weft_tx *tx, weft_word code)
{
    int error = increment(tx, (weft_word)&vars[0]);
    return error ? error : (int)code;
}

WEFT_TEST(a_transaction_that_gives_up_or_times_out_writes_nothing)
{
    REQUIRE_EQ(weft_atomically(increment_then, WEFT_EBUSY, WEFT_NEVER), WEFT_EBUSY);
    REQUIRE_EQ(weft_atomically(increment_then, WEFT_ERETRY, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(vars[0].value, 0);
    REQUIRE_OK(weft_atomically(increment_then, 0, WEFT_NOW));
    REQUIRE_EQ(vars[0].value, 1);
}

static int add_own_index_twice(weft_tx *tx, weft_word count)
{
    int error = 0;
    for (size_t i = 0; i < 2 * count && !error; i++)
        error = add(tx, &vars[i % count], i % count);
    return error;
}

WEFT_TEST(a_transaction_of_any_size_reads_its_own_writes)
{
    static const size_t sizes[] = {1, 15, 16, 17, 64, 65, MANY};
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        memset(vars, 0, sizeof vars);
        atomically(add_own_index_twice, (void *)sizes[s]);
        for (size_t i = 0; i < MANY; i++)
            REQUIRE_EQ(vars[i].value, i < sizes[s] ? 2 * i : 0);
    }
}

static int increment_both(weft_tx *tx, weft_word unused)
{
    (void)unused;
    int error = increment(tx, (weft_word)&vars[0]);
    return error ? error : increment(tx, (weft_word)&vars[1]);
}

static int runs;

/* Another transaction commits between its two reads, the first time; and it overlooks the failure. */
static int read_across_a_commit(weft_tx *tx, weft_word unused)
{
    weft_word first = 0, second = 99;
    REQUIRE_OK(weft_tvar_read(tx, &vars[0], &first));
    if (!runs++)
        atomically(increment_both, (void *)unused);
    REQUIRE_EQ(weft_tvar_read(tx, &vars[1], &second), runs == 1 ? WEFT_ECONFLICT : 0);
    REQUIRE_EQ(second, runs == 1 ? 99 : first);
    weft_tvar_write(tx, &vars[runs + 1], 7);
    return 0;
}

WEFT_TEST(the_read_that_would_be_inconsistent_fails_and_its_run_commits_nothing)
{
    atomically(read_across_a_commit, NULL);
    REQUIRE(runs == 2 && vars[2].value == 0 && vars[3].value == 7);
}

static int read_then_be_overtaken(weft_tx *tx, weft_word code)
{
    int error = increment(tx, (weft_word)&vars[0]);
    if (runs++)
        return error;
    atomically(increment, &vars[0]);
    return (int)code;
}

WEFT_TEST(a_change_after_the_last_read_stops_a_commit_and_a_sleep)
{
    atomically(read_then_be_overtaken, (void *)0);
    REQUIRE(runs == 2 && vars[0].value == 2);
    runs = 0;
    atomically(read_then_be_overtaken, (void *)(weft_word)WEFT_ERETRY);
    REQUIRE(runs == 2 && vars[0].value == 4);
}

static int await_any_of_most(weft_tx *tx, weft_word unused)
{
    (void)unused;
    runs++;
    int status = weft_tvar_write(tx, &vars[0], 5) ? WEFT_EINVAL : WEFT_ERETRY;
    for (size_t i = 2; i < MANY && status == WEFT_ERETRY; i++)
        status = await_nonzero(tx, (weft_word)&vars[i]);
    return status;
}

WEFT_TEST(retry_sleeps_until_a_variable_that_it_read_changes_however_many)
{
    weft_tid t = blocked(spawn(retrier, (void *)await_any_of_most), WEFT_WHY_STM);
    atomically(increment_both, NULL); /* it only wrote the one, and never touched the other */
    REQUIRE_EQ(why_blocked(t), WEFT_WHY_STM);
    atomically(increment, &vars[MANY - 1]);
    REQUIRE_OK(join(t));
    REQUIRE(runs == 2 && vars[0].value == 5);
    for (size_t i = 0; i < MANY; i++)
        REQUIRE(!vars[i].watchers);
}

WEFT_TEST(one_commit_wakes_every_watcher)
{
    weft_tid waiters[5];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = blocked(spawn(retrier, (void *)await_nonzero), WEFT_WHY_STM);
    atomically(increment, &vars[0]);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        REQUIRE_OK(join(waiters[i]));
}

/* Branch i notes itself in vars[2], and goes through once vars[i] is set. */
static int branch(weft_tx *tx, weft_word i)
{
    int error = add(tx, &vars[2], 10 + i);
    return error ? error : await_nonzero(tx, (weft_word)&vars[i]);
}

static int either_branch(weft_tx *tx, weft_word unused)
{
    (void)unused;
    return weft_or_else(tx, branch, 0, branch, 1);
}

WEFT_TEST(or_else_keeps_the_reads_of_both_branches_and_the_writes_of_one)
{
    for (size_t i = 0; i < 2; i++) {
        memset(vars, 0, sizeof vars);
        weft_tid t = blocked(spawn(retrier, (void *)either_branch), WEFT_WHY_STM);
        atomically(increment, &vars[i]);
        REQUIRE_OK(join(t));
        REQUIRE_EQ(vars[2].value, 10 + i);
    }
    atomically(increment, &vars[0]);
    atomically(either_branch, NULL); /* both could go */
    REQUIRE_EQ(vars[2].value, 11 + 10);
}

/* A random program of reads, writes and nested choices, run beside a model that copies its whole state. */
enum { MODELLED = 40 };
static struct model {
    weft_word values[MODELLED];
} model;
static uint64_t program_seed;

static int random_program(weft_tx *tx, weft_word depth);

static int first_branch(weft_tx *tx, weft_word depth)
{
    struct model before = model;
    int status = random_program(tx, depth);
    if (status)
        model = before;
    return status;
}

static int random_program(weft_tx *tx, weft_word depth)
{
    for (uint64_t steps = next_random(&program_seed) % 16; steps; steps--) {
        uint64_t bits = next_random(&program_seed), i = bits % MODELLED, kind = bits >> 61;
        weft_word value = 0;
        if (kind < 3) {
            REQUIRE_OK(weft_tvar_read(tx, &vars[i], &value));
            REQUIRE_EQ(value, model.values[i]);
        } else if (kind < 7 || depth == 4) {
            REQUIRE_OK(weft_tvar_write(tx, &vars[i], model.values[i] = bits));
        } else if (weft_or_else(tx, first_branch, depth + 1, random_program, depth + 1) == WEFT_ERETRY) {
            return WEFT_ERETRY;
        }
    }
    static const int endings[] = {0, 0, 0, WEFT_ERETRY, WEFT_EBUSY};
    return endings[next_random(&program_seed) % COUNT_OF(endings)];
}

WEFT_TEST_CAPS(random_nested_choices_agree_with_a_model, 1)
{
    size_t commits = 0;
    for (size_t round = 0; round < test_scaled(5000); round++) {
        commits += weft_atomically(first_branch, 0, WEFT_NOW) == 0;
        for (size_t i = 0; i < MODELLED; i++)
            REQUIRE_EQ(vars[i].value, model.values[i]);
    }
    REQUIRE(commits > test_scaled(1000));
}

enum { ACCOUNTS = 24, OPENING_BALANCE = 100 };

struct transfer {
    size_t from, to;
    weft_word amount;
};

static int transfer(weft_tx *tx, weft_word arg)
{
    const struct transfer *order = (struct transfer *)arg;
    weft_word balance;
    int error = weft_tvar_read(tx, &vars[order->from], &balance);
    if (error || balance < order->amount)
        return error ? error : WEFT_ERETRY;
    error = weft_tvar_write(tx, &vars[order->from], balance - order->amount);
    return error ? error : add(tx, &vars[order->to], order->amount);
}

/* The check is inside the body, so even a run that is doomed must see the right total. */
static int audit(weft_tx *tx, weft_word unused)
{
    (void)unused;
    weft_word total = 0, balance;
    for (size_t i = 0; i < ACCOUNTS; i++) {
        int error = weft_tvar_read(tx, &vars[i], &balance);
        if (error)
            return error;
        REQUIRE(balance <= ACCOUNTS * OPENING_BALANCE);
        total += balance;
    }
    REQUIRE_EQ(total, ACCOUNTS * OPENING_BALANCE);
    return 0;
}

static weft_word banker(weft_word index)
{
    uint64_t seed = index;
    size_t made = 0;
    for (size_t i = 0; i < test_scaled(20000); i++) {
        struct transfer order = {next_random(&seed) % ACCOUNTS, next_random(&seed) % ACCOUNTS, i % 20};
        int status =
            weft_atomically(transfer, (weft_word)&order, i % 64 ? WEFT_NOW : weft_after(20 * WEFT_US));
        REQUIRE(status == 0 || status == WEFT_ETIMEDOUT);
        made += status == 0;
        if (i % 8 == 0)
            atomically(audit, NULL);
    }
    return made;
}

WEFT_TEST(bank_transfers_keep_their_total)
{
    for (size_t i = 0; i < ACCOUNTS; i++)
        vars[i].value = OPENING_BALANCE;
    REQUIRE(sum_of_threads(6, banker) > test_scaled(20000));
    atomically(audit, NULL);
}

/* One coin goes round. A lost wake-up would show as a deadlock. */
static weft_word pass_the_coin(weft_word index)
{
    for (size_t i = 0; i < test_scaled(1000); i++)
        atomically(transfer, &(struct transfer){index, (index + 1) % 4, 1});
    return 0;
}

WEFT_TEST(no_wake_up_is_lost)
{
    vars[0].value = 1;
    sum_of_threads(4, pass_the_coin);
    REQUIRE_EQ(vars[0].value, 1);
}

static atomic_bool long_one_is_done;

static weft_word spoil(weft_word unused)
{
    for (; !long_one_is_done; give_way())
        atomically(increment_both, (void *)unused);
    return 0;
}

/* Every run lasts until the spoiler has committed, or has been made to wait. */
static int outlast_spoiler(weft_tx *tx, weft_word spoiler)
{
    runs++;
    weft_word seen;
    int error = weft_tvar_read(tx, &vars[0], &seen);
    while (!error && __atomic_load_n(&vars[0].value, __ATOMIC_RELAXED) == seen && !why_blocked(spoiler))
        give_way();
    return error ? error : weft_tvar_write(tx, &vars[2], seen);
}

WEFT_TEST(short_transactions_cannot_starve_a_long_one)
{
    weft_tid spoiler = spawn(spoil, NULL);
    atomically(outlast_spoiler, (void *)spoiler);
    long_one_is_done = true;
    join(spoiler);
    REQUIRE(runs > 1 && runs <= 10);
}

static int lose_then_be_thrown_at(weft_tx *tx, weft_word unused)
{
    (void)unused;
    int error = increment(tx, (weft_word)&vars[0]);
    atomically(increment, &vars[0]);
    if (++runs == 8)
        REQUIRE_OK(weft_cancel(weft_self(), 1));
    return error;
}

WEFT_TEST(a_favoured_transaction_that_is_thrown_at_lets_the_others_go_on)
{
    REQUIRE_EQ(weft_atomically(lose_then_be_thrown_at, 0, WEFT_NEVER), WEFT_ETHROWN);
    REQUIRE_EQ(caught(), 1);
    REQUIRE_OK(join(spawn(incrementer, &vars[0])));
    REQUIRE_EQ(vars[0].value, 9);
}

WEFT_TEST(a_watch_remembers_a_change_and_cannot_go_while_it_is_waited_on)
{
    weft_watch *watch;
    REQUIRE_EQ(weft_atomically_or_watch(await_nonzero, (weft_word)vars, &watch), WEFT_ERETRY);
    weft_clause change = weft_on_change(watch);
    weft_tid t = blocked(spawn(clause_waiter, &change), WEFT_WHY_STM);
    REQUIRE_EQ(weft_watch_destroy(watch), WEFT_EBUSY);
    atomically(increment, &vars[0]);
    REQUIRE_OK(join(t));
    REQUIRE_OK(weft_wait(change, WEFT_NOW));
    REQUIRE_OK(weft_watch_destroy(watch));
    REQUIRE_OK(weft_atomically_or_watch(await_nonzero, (weft_word)vars, &watch));
    REQUIRE(!watch);
}

static int collect_inside_branch(weft_tx *tx, weft_word unused)
{
    (void)unused;
    REQUIRE_OK(weft_tvar_write(tx, &vars[0], 3));
    weft_visit_tx(tx, &mover);
    return WEFT_ERETRY;
}

static int write_then_collect(weft_tx *tx, weft_word unused)
{
    REQUIRE_OK(weft_tvar_write(tx, &vars[0], 1));
    REQUIRE_OK(weft_tvar_write(tx, &vars[1], 2));
    return weft_or_else(tx, collect_inside_branch, unused, increment, (weft_word)&vars[2]);
}

WEFT_TEST(a_collector_can_rewrite_pending_and_hidden_writes)
{
    atomically(write_then_collect, NULL);
    REQUIRE(vars[0].value == 1 + MOVE && vars[1].value == 2 + MOVE);
}

static int await_zero(weft_tx *tx, weft_word tvar)
{
    int status = await_nonzero(tx, tvar);
    return status == WEFT_ERETRY ? 0 : status ? status : WEFT_ERETRY;
}

WEFT_TEST(a_collector_finds_a_variables_value_and_those_who_wait_on_it)
{
    vars[0].value = 1;
    weft_tid t = blocked(spawn(retrier, (void *)await_zero), WEFT_WHY_STM);
    REQUIRE_OK(weft_world_stop(test_runtime, WEFT_NEVER, NULL));
    weft_visit_tvar(&vars[0], &mover);
    REQUIRE(vars[0].value == 1 + MOVE && waiter_seen == t);
    REQUIRE_EQ(weft_wake_unreachable(test_runtime, &t, 1), 1);
    REQUIRE_OK(weft_world_resume(test_runtime));
    REQUIRE_EQ(join(t), WEFT_EDEADLOCK);
}

HOST_TEST(a_variable_can_serve_runtimes_in_turn)
{
    for (int i = 0; i < 3; i++)
        REQUIRE_OK(run_once((weft_config){.caps = 1}, incrementer, &vars[0]));
    REQUIRE_EQ(vars[0].value, 3);
}
