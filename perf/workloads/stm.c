/* Transactions: on one variable, on many, and as mailboxes that retry. */
#include "workload.h"

#include <stdlib.h>

static size_t rounds, var_count;
static weft_tvar *vars;

static void make_vars(const struct job *job, size_t count)
{
    rounds = job->rounds;
    var_count = count;
    vars = must_allocate(count, sizeof *vars);
}

static weft_word sum_and_free_vars(void)
{
    weft_word sum = 0;
    for (size_t i = 0; i < var_count; i++)
        sum += vars[i].value;
    free(vars);
    return sum;
}

static int increment(weft_tx *tx, weft_word index)
{
    weft_word value;
    int error = weft_tvar_read(tx, &vars[index], &value);
    return error ? error : weft_tvar_write(tx, &vars[index], value + 1);
}

static weft_word count_up(weft_word unused)
{
    (void)unused;
    for (size_t j = 0, n = rounds; j < n; j++)
        MUST(weft_atomically(increment, 0, WEFT_NEVER));
    return 0;
}

static weft_word drive_counter(struct job *job)
{
    make_vars(job, 1);
    job_fork_join(job, job->threads, count_up, NULL);
    return sum_and_free_vars();
}

static int increment_all(weft_tx *tx, weft_word count)
{
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = increment(tx, i);
    return error;
}

static weft_word drive_wide(struct job *job)
{
    make_vars(job, job->threads);
    job_start(job);
    for (size_t j = 0; j < job->rounds; j++)
        MUST(weft_atomically(increment_all, job->threads, WEFT_NEVER));
    job_stop(job);
    return sum_and_free_vars();
}

/* A mailbox holds 0 if it is empty, and otherwise its word plus 1. */
struct hop {
    weft_tvar *from, *to;
    weft_word held;
};

static int take_mail(weft_tx *tx, weft_word arg)
{
    struct hop *hop = (struct hop *)arg;
    int error = weft_tvar_read(tx, hop->from, &hop->held);
    return error ? error : hop->held ? weft_tvar_write(tx, hop->from, 0) : WEFT_ERETRY;
}

static int put_mail(weft_tx *tx, weft_word arg)
{
    const struct hop *hop = (struct hop *)arg;
    weft_word old;
    int error = weft_tvar_read(tx, hop->to, &old);
    return error ? error : old ? WEFT_ERETRY : weft_tvar_write(tx, hop->to, hop->held + 1);
}

static weft_word pass_mail(weft_word index)
{
    struct hop hop = {&vars[index], &vars[(index + 1) % var_count], 0};
    weft_word sum = 0;
    for (size_t j = 0, n = rounds; j < n; j++) {
        MUST(weft_atomically(take_mail, (weft_word)&hop, WEFT_NEVER));
        MUST(weft_atomically(put_mail, (weft_word)&hop, WEFT_NEVER));
        sum += hop.held - 1;
    }
    return sum;
}

static weft_word drive_ring(struct job *job)
{
    make_vars(job, job->threads);
    vars[0].value = 1;
    weft_word sum = job_fork_join(job, job->threads, pass_mail, NULL);
    free(vars);
    return sum;
}

WORKLOAD(stm_counter, .drive = drive_counter, .expect = expect_ops, .sizes = {{100, 1000000}}, .table = "ghc")
WORKLOAD(stm_wide, .drive = drive_wide, .expect = expect_ops, .sizes = {{4, 2000000}, {1000, 200000}},
         .table = "ghc")
WORKLOAD(stm_ring, .drive = drive_ring, .expect = expect_sum_below_ops, .sizes = {{2, 400000}, {503, 402400}},
         .table = "ghc")
