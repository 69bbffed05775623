/* Ports: what an OS thread outside the runtime pays to wake a thread, to send to one, and to spawn one. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "workload.h"

enum { CAPACITY = 1024 };

static weft_port *port;
static weft_chan *chan;
static sem_t answered;
static size_t rounds;
static atomic_size_t spawned_sum, spawned_left;

static weft_word join_outsider(weft_word thread)
{
    return pthread_join((pthread_t)thread, NULL);
}

/* Time `inside` while job->threads OS threads run `outside`, each given its index. */
static weft_word beside_outsiders(struct job *job, void *(*outside)(void *), weft_fn inside)
{
    pthread_t *outsiders = must_allocate(job->threads, sizeof *outsiders);
    rounds = job->rounds;
    MUST(weft_port_create(job->runtime, &port));
    job_start(job);
    for (size_t i = 0; i < job->threads; i++) {
        int failure = pthread_create(&outsiders[i], NULL, outside, (void *)i);
        MUST(failure ? WEFT_ERRNO(failure) : 0);
    }
    weft_word checksum = inside(job->ops);
    job_stop(job);
    for (size_t i = 0; i < job->threads; i++)
        MUST(weft_foreign_call(join_outsider, outsiders[i], NULL));
    weft_port_destroy(port);
    free(outsiders);
    return checksum;
}

static void *wake_and_wait(void *unused)
{
    for (size_t j = 0; j < rounds; j++) {
        MUST(weft_port_wake(port));
        sem_wait(&answered);
    }
    return unused;
}

static weft_word answer_wakes(weft_word ops)
{
    weft_word total = 0;
    for (weft_word wakes; total < ops;)
        for (MUST(weft_port_wait(port, &wakes, WEFT_NEVER)); wakes--; total++)
            sem_post(&answered);
    return total;
}

static weft_word drive_port_wake(struct job *job)
{
    sem_init(&answered, 0, 0);
    return beside_outsiders(job, wake_and_wait, answer_wakes);
}

static void *send_all(void *index)
{
    for (size_t j = 0; j < rounds; j++)
        MUST(weft_port_send(port, chan, (size_t)index * rounds + j, WEFT_NEVER));
    return NULL;
}

static weft_word receive_all(weft_word ops)
{
    weft_word sum = 0;
    for (weft_word value; ops--; sum += value)
        MUST(weft_chan_recv(chan, &value, WEFT_NEVER));
    return sum;
}

static weft_word drive_port_send(struct job *job)
{
    MUST(weft_chan_create(CAPACITY, &chan));
    weft_word sum = beside_outsiders(job, send_all, receive_all);
    MUST(weft_chan_destroy(chan));
    return sum;
}

static weft_word add_to_sum(weft_word value)
{
    spawned_sum += value;
    return --spawned_left ? 0 : MUST(weft_port_wake(port));
}

static void *spawn_all(void *index)
{
    for (size_t j = 0; j < rounds; j++)
        MUST(weft_port_spawn(port, add_to_sum, (size_t)index * rounds + j, NULL, NULL));
    return NULL;
}

static weft_word await_sum(weft_word ops)
{
    (void)ops;
    MUST(weft_port_wait(port, NULL, WEFT_NEVER));
    return spawned_sum;
}

static weft_word drive_port_spawn(struct job *job)
{
    spawned_sum = 0;
    spawned_left = job->ops;
    return beside_outsiders(job, spawn_all, await_sum);
}

WORKLOAD(port_wake, .drive = drive_port_wake, .expect = expect_ops, .sizes = {{1, 2000}, {16, 8000}})
WORKLOAD(port_send, .drive = drive_port_send, .expect = expect_sum_below_ops,
         .sizes = {{1, 32000}, {16, 32000}})
WORKLOAD(port_spawn, .drive = drive_port_spawn, .expect = expect_sum_below_ops,
         .sizes = {{1, 16000}, {16, 16000}})
