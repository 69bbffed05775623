/* Waiting for the first of several operations. */
#include "kernel/support.h"

static weft_mvar left, right;

static weft_word take_either(weft_word has_deadline)
{
    weft_word values[2] = {0};
    weft_clause clauses[] = {weft_on_take(&left, &values[0]), weft_on_take(&right, &values[1])};
    int chosen = weft_select(clauses, 2, has_deadline ? FAR_OFF : WEFT_NEVER);
    if (chosen < 0)
        return chosen;
    REQUIRE_OK(clauses[chosen].status);
    REQUIRE_EQ(values[!chosen], 0);
    return values[chosen] * 10 + chosen;
}

WEFT_TEST(select_takes_the_clause_that_is_ready)
{
    put(&right, 4);
    REQUIRE_EQ(take_either(false), 41);
    put(&left, 5);
    REQUIRE_EQ(take_either(true), 50);
}

WEFT_TEST(only_one_of_two_ready_clauses_happens)
{
    put(&left, 1);
    put(&right, 2);
    weft_word outcome = take_either(false);
    REQUIRE(outcome == 10 || outcome == 21);
    REQUIRE_EQ(is_empty(&left), outcome == 10);
    REQUIRE_EQ(is_empty(&right), outcome == 21);
}

WEFT_TEST(a_woken_select_takes_nothing_from_its_other_clauses)
{
    weft_tid t = blocked(spawn(take_either, NULL), WEFT_WHY_MVAR);
    put(&right, 4);
    put(&left, 5);
    REQUIRE_EQ(join(t), 41);
    REQUIRE_EQ(take(&left), 5);
}

WEFT_TEST(a_cancelled_select_takes_nothing)
{
    weft_tid t = blocked(spawn(take_either, (void *)true), WEFT_WHY_MVAR | WEFT_WHY_DELAY);
    REQUIRE_OK(weft_throw_to(t, 7));
    put(&left, 1);
    put(&right, 2);
    REQUIRE_EQ(join_killed(t), 7);
    REQUIRE_EQ(take(&left) + take(&right), 3);
}

WEFT_TEST(a_select_keeps_its_place_among_plain_takers)
{
    weft_tid first = blocked_taker(&left);
    weft_tid second = blocked(spawn(take_either, NULL), WEFT_WHY_MVAR);
    weft_tid third = blocked_taker(&left);
    for (int value = 1; value <= 3; value++)
        put(&left, value);
    REQUIRE_EQ(join(first), 1);
    REQUIRE_EQ(join(second), 20);
    REQUIRE_EQ(join(third), 3);
}

static weft_word wait_for_everything(weft_word child)
{
    weft_word result = 0;
    weft_clause clauses[] = {weft_on_take(&left, NULL), weft_on_read(&left, NULL),
                             weft_on_join(child, &result)};
    REQUIRE_EQ(weft_select(clauses, 3, FAR_OFF), 2);
    REQUIRE_OK(clauses[2].status);
    return result;
}

WEFT_TEST(the_reason_set_shows_all_that_a_select_waits_for)
{
    weft_tid child = spawn(taker, &right);
    weft_tid t = spawn(wait_for_everything, (void *)child);
    blocked(t, WEFT_WHY_MVAR | WEFT_WHY_MVAR_READ | WEFT_WHY_JOIN | WEFT_WHY_DELAY);
    REQUIRE_EQ(status_of(t), 1);
    put(&right, 6);
    REQUIRE_EQ(join(t), 6);
    REQUIRE_EQ(weft_detach(child), WEFT_ESTALE);
}

WEFT_TEST(a_join_clause_that_loses_leaves_the_thread_joinable)
{
    weft_tid waiting = spawn(taker, &left), quick = spawn(identity, (void *)5);
    weft_clause clauses[] = {weft_on_join(waiting, NULL), weft_on_join(quick, NULL)};
    REQUIRE_EQ(weft_select(clauses, 2, WEFT_NEVER), 1);
    put(&left, 6);
    REQUIRE_EQ(join(waiting), 6);
}

WEFT_TEST(a_clause_that_fails_is_chosen_and_carries_its_status)
{
    weft_word exception = 0;
    weft_tid t = spawn(taker, &left);
    weft_clause clauses[] = {weft_on_take(&right, NULL), weft_on_join(t, &exception)};
    REQUIRE_OK(weft_cancel(t, 7));
    REQUIRE_EQ(weft_select(clauses, 2, WEFT_NEVER), 1);
    REQUIRE_EQ(clauses[1].status, WEFT_EKILLED);
    REQUIRE_EQ(exception, 7);
    REQUIRE_EQ(weft_select(clauses, 2, WEFT_NEVER), 1);
    REQUIRE_EQ(clauses[1].status, WEFT_ESTALE);
}

WEFT_TEST(one_mvar_may_appear_in_several_clauses)
{
    weft_word value = 0;
    weft_clause clauses[] = {weft_on_take(&left, &value), weft_on_put(&left, 3), weft_on_take(&left, &value)};
    REQUIRE_EQ(weft_select(clauses, 3, WEFT_NEVER), 1);
    REQUIRE(weft_select(clauses, 3, WEFT_NEVER) % 2 == 0);
    REQUIRE_EQ(value, 3);
    clauses[1] = clauses[0];
    REQUIRE_EQ(weft_select(clauses, 3, weft_after(50 * WEFT_US)), WEFT_ETIMEDOUT);
    put(&left, 4);
    REQUIRE_EQ(take(&left), 4);
}

WEFT_TEST(a_select_of_nothing_waits_for_its_deadline)
{
    weft_deadline deadline = weft_after(200 * WEFT_US);
    REQUIRE_EQ(weft_select(NULL, 0, deadline), WEFT_ETIMEDOUT);
    REQUIRE(weft_now() >= deadline.at);
    REQUIRE_EQ(weft_select(NULL, 0, WEFT_NOW), WEFT_ETIMEDOUT);
    REQUIRE_EQ(weft_select(NULL, 0, WEFT_NEVER), WEFT_EDEADLOCK);
}

/* A rotation that other selects also advance could fall into step with them. */
WEFT_TEST(no_ready_clause_starves_whatever_selects_come_between)
{
    put(&left, 1);
    weft_clause clauses[8];
    for (size_t i = 0; i < COUNT_OF(clauses); i++)
        clauses[i] = weft_on_read(&left, NULL);
    for (size_t n = 2; n <= COUNT_OF(clauses); n++) {
        for (size_t between = 0; between <= 8; between++) {
            unsigned seen = 0;
            for (int turn = 0; turn < 2000 && seen != (1U << n) - 1; turn++) {
                int chosen = weft_select(clauses, n, WEFT_NEVER);
                REQUIRE(chosen >= 0);
                seen |= 1U << chosen;
                for (size_t i = 0; i < between; i++)
                    REQUIRE(weft_select(clauses, 2, WEFT_NEVER) >= 0);
            }
            REQUIRE_EQ(seen, (1U << n) - 1);
        }
    }
}

static weft_mvar boxes[WEFT_MAX_CLAUSES];

static weft_word take_any(weft_word n)
{
    static weft_clause clauses[WEFT_MAX_CLAUSES];
    for (size_t i = 0; i < n; i++)
        clauses[i] = weft_on_take(&boxes[i], NULL);
    return weft_select(clauses, n, FAR_OFF);
}

WEFT_TEST(a_select_of_any_width_blocks_on_the_smallest_stack)
{
    const size_t widths[] = {1, 2, 4, 5, 6, 7, 64, WEFT_MAX_CLAUSES};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        size_t last = widths[i] - 1;
        weft_tid t = spawn_with((weft_spawn_opts){.stack_size = WEFT_MIN_STACK}, take_any, (void *)widths[i]);
        blocked(t, WEFT_WHY_MVAR | WEFT_WHY_DELAY);
        put(&boxes[last], 1);
        REQUIRE_EQ(join(t), last);
        put(&boxes[0], 2);
        REQUIRE_EQ(take(&boxes[0]), 2);
    }
}
