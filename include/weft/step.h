/* Stackless threads, for interpreters that keep their own frames.
 *
 * weft calls a step function again and again. Each call ends by saying what comes next: done, yield, or
 * wait. Inside a step every weft call works that need not block; one that would gives WEFT_ECONTEXT, or
 * WEFT_ETIMEDOUT if its deadline has passed. A step leaves the floating-point control state as it found it. */
#ifndef WEFT_STEP_H
#define WEFT_STEP_H

#include <weft/select.h>
#include <weft/thread.h>

typedef enum weft_step_next {
    WEFT_STEP_DONE,
    WEFT_STEP_YIELD,
    WEFT_STEP_WAIT,
    WEFT_STEP_SELECT
} weft_step_next;

/* Valid during one step. */
typedef struct weft_step {
    weft_word state; /* the argument of the spawn at first; whatever the step leaves here is kept */

    /* How the last wait or yield ended; all zero in the first step. */
    int status;      /* the clause's status, or a safepoint's code such as WEFT_ETHROWN or WEFT_ETIMEDOUT */
    int chosen;      /* the index of the clause that happened, or -1 if none did */
    weft_word value; /* its result; a clause's `out` is not used */

    /* The request, set by the functions below. A clause's members are kept apart here, or compilers would
     * copy them with one wide load, which has to wait until the narrow stores that made them are complete. */
    const struct weft_clause_kind *kind;
    weft_deadline deadline;
    void *object;
    int error;
    weft_word word;
} weft_step;

typedef weft_step_next (*weft_step_fn)(weft_step *step);

/* As weft_spawn(), but with no stack. */
WEFT_API int weft_spawn_stackless(weft_step_fn fn, weft_word state, const weft_spawn_opts *opts,
                                  weft_tid *out);

/* A step returns the value of one of these five. */

static inline weft_step_next weft_step_done(weft_step *step, weft_word result)
{
    step->state = result;
    return WEFT_STEP_DONE;
}

static inline weft_step_next weft_step_yield(weft_step *step)
{
    (void)step;
    return WEFT_STEP_YIELD;
}

static inline weft_step_next weft_step_wait(weft_step *step, weft_clause clause, weft_deadline deadline)
{
    step->kind = clause.kind;
    step->object = clause.object;
    step->word = clause.word;
    step->deadline = deadline;
    return WEFT_STEP_WAIT;
}

/* As weft_select(). The clauses are copied. */
WEFT_API weft_step_next weft_step_select(weft_step *step, const weft_clause *clauses, size_t n,
                                         weft_deadline deadline);

/* As weft_sleep(): the next step's status is 0 if it slept in full. */
WEFT_API weft_step_next weft_step_sleep(weft_step *step, weft_ns duration);

#endif
