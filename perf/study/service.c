/* The workload `service`: clients that each do a random mix of what a server's threads do.
 * The other workloads block for one reason each, which any branch predictor learns. */
#include <stdlib.h>

#include "random.h"
#include "workloads/workload.h"

enum { HANDLERS = 8, EXCEPTION = 7 };

static size_t rounds;
static weft_chan *requests;
static weft_mutex cache;
static weft_mvar settings;

static weft_word handler(weft_word unused)
{
    for (weft_word reply; weft_chan_recv(requests, &reply, WEFT_NEVER) == 0;)
        MUST(weft_mvar_put((weft_mvar *)reply, 1, WEFT_NEVER));
    return unused;
}

/* Each step gives 1 if it went as it should. */

static weft_word call(weft_deadline deadline)
{
    weft_mvar reply = {0};
    weft_word answer;
    MUST(weft_chan_send(requests, (weft_word)&reply, deadline));
    MUST(weft_mvar_take(&reply, &answer, deadline));
    return answer;
}

static weft_word use_cache(weft_deadline deadline)
{
    weft_masking outer = weft_mask(WEFT_MASKED);
    MUST(weft_mutex_lock(&cache, deadline));
    MUST(weft_yield());
    MUST(weft_mutex_unlock(&cache));
    weft_mask(outer);
    return 1;
}

static weft_word read_settings(weft_deadline deadline)
{
    weft_word value;
    MUST(weft_mvar_read(&settings, &value, deadline));
    return value;
}

static weft_word change_settings(weft_deadline deadline)
{
    weft_word value;
    weft_masking outer = weft_mask(WEFT_UNINTERRUPTIBLE);
    MUST(weft_mvar_take(&settings, &value, deadline));
    MUST(weft_yield());
    MUST(weft_mvar_put(&settings, value, deadline));
    weft_mask(outer);
    return value;
}

static weft_word identity(weft_word value)
{
    return value;
}

static weft_word call_out(weft_deadline unused)
{
    (void)unused;
    weft_word result;
    MUST(weft_foreign_call(identity, 1, &result));
    return result;
}

static weft_word fork_and_join(weft_deadline deadline)
{
    weft_tid child;
    weft_word result;
    MUST(weft_spawn(identity, 1, NULL, &child));
    MUST(weft_join(child, &result, deadline));
    return result;
}

static weft_word wait_in_vain(weft_word deadline)
{
    weft_mvar never = {0};
    weft_mask(WEFT_MASKED);
    MUST(weft_yield());
    return weft_mvar_take(&never, NULL, (weft_deadline){(weft_ns)deadline});
}

static weft_word fork_and_kill(weft_deadline deadline)
{
    weft_tid child;
    weft_word exception;
    MUST(weft_spawn(wait_in_vain, deadline.at, NULL, &child));
    MUST(weft_yield());
    MUST(weft_throw_to(child, EXCEPTION));
    return weft_join(child, &exception, deadline) == WEFT_EKILLED && exception == EXCEPTION;
}

static weft_word client(weft_word index)
{
    static weft_word (*const steps[])(weft_deadline) = {
        call,      call,     call,          call,          call,          call,
        call,      call,     fork_and_join, fork_and_join, fork_and_kill, change_settings,
        use_cache, call_out, read_settings, read_settings};
    weft_deadline deadlines[] = {WEFT_NEVER, weft_after(3600 * WEFT_SECOND)};
    uint64_t seed = index;
    weft_word done = 0;
    for (size_t j = 0; j < rounds; j++) {
        uint32_t choice = next_random(&seed);
        done += steps[choice / 2 % (sizeof steps / sizeof *steps)](deadlines[choice % 2]);
    }
    return done;
}

static weft_word drive_service(struct job *job)
{
    weft_tid handlers[HANDLERS];
    rounds = job->rounds;
    settings = (weft_mvar){0};
    MUST(weft_mvar_put(&settings, 1, WEFT_NEVER));
    MUST(weft_chan_create(HANDLERS, &requests));
    for (int i = 0; i < HANDLERS; i++)
        MUST(weft_spawn(handler, 0, &(weft_spawn_opts){.label = "handler", .pinned = i == 0}, &handlers[i]));
    weft_word done = job_fork_join(job, job->threads, client, NULL);
    MUST(weft_chan_close(requests));
    join_all(handlers, HANDLERS);
    MUST(weft_chan_destroy(requests));
    return done;
}

WORKLOAD(service, .drive = drive_service, .expect = expect_ops, .sizes = {{64, 32000}})
