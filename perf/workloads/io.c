/* I/O beside `echo`: a byte passed round a ring of pipes, and the cost of making a foreign call interruptible. */
#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

static int (*pipes)[2];
static size_t threads, rounds;

/* The pipes are left in blocking mode. */
static weft_word pass_byte_on(weft_word i)
{
    weft_word hops = 0;
    for (size_t j = 0; j < rounds; j++) {
        char byte;
        MUST(weft_read(pipes[i][0], &byte, 1, WEFT_NEVER));
        hops += MUST(weft_write(pipes[(i + 1) % threads][1], &byte, 1, WEFT_NEVER));
    }
    return hops;
}

static weft_word drive_pipe_ring(struct job *job)
{
    threads = job->threads;
    rounds = job->rounds;
    pipes = must_allocate(threads, sizeof *pipes);
    for (size_t i = 0; i < threads; i++)
        MUST(pipe(pipes[i]) ? WEFT_ERRNO(errno) : 0);
    MUST(weft_write(pipes[0][1], "", 1, WEFT_NEVER));
    weft_word hops = job_fork_join(job, threads, pass_byte_on, NULL);
    for (size_t i = 0; i < 2 * threads; i++)
        MUST(weft_close(pipes[i / 2][i % 2]));
    free(pipes);
    return hops;
}

static weft_word add_one(weft_word value)
{
    return value + 1;
}

static weft_word call_often(weft_word index)
{
    (void)index;
    weft_word count = 0;
    for (size_t j = 0; j < rounds; j++)
        MUST(weft_foreign_call_interruptible(add_one, count, &count, WEFT_NEVER));
    return count;
}

static weft_word drive_interruptible(struct job *job)
{
    rounds = job->rounds;
    return job_fork_join(job, job->threads, call_often, NULL);
}

WORKLOAD(pipe_ring, .drive = drive_pipe_ring, .expect = expect_ops, .sizes = {{2, 20000}, {400, 20000}})
WORKLOAD(interruptible, .drive = drive_interruptible, .expect = expect_ops,
         .sizes = {{1, 50000}, {100, 50000}})
