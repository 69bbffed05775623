/* Writes what recorder.h notes, to one file for each site in the current folder.
 * It serves one runtime with one capability, so it needs no lock and thread records outlive it. */
#include <error.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "sample.h"
#include "state/state.h"

static void *threads; /* a tree of every thread record's state, by address */
static size_t thread_count;
static size_t wakes_since_scan;

static void write_sample(enum site site, const struct state *s)
{
#define SITE_NAME(site) #site,
    static const char *const names[] = {SITES(SITE_NAME)};
    static FILE *files[SITE_COUNT];
    struct sample sample = {
        .reasons = state_reasons(s),
        .next = state_next(s),
        .masking = state_masking(s),
        .throws = (state_has_throws(s, THROWS_QUEUED) ? THROWS_QUEUED : 0) |
                  (state_has_throws(s, THROWS_RAISED) ? THROWS_RAISED : 0),
        .pinned = state_is_pinned(s),
    };
    if (!files[site])
        files[site] = fopen(names[site], "wb");
    if (!files[site] || fwrite(&sample, sizeof sample, 1, files[site]) != 1)
        error(EXIT_FAILURE, errno, "cannot record to %s", names[site]);
}

static int by_address(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

void recorder_add_thread(const struct state *s)
{
    if (tfind(s, &threads, by_address))
        return;
    if (!tsearch(s, &threads, by_address))
        error(EXIT_FAILURE, ENOMEM, "cannot record");
    thread_count++;
}

static void scan_one(const void *node, VISIT visit, int depth)
{
    (void)depth;
    const struct state *s = *(const struct state *const *)node;
    if ((visit == postorder || visit == leaf) && !state_has_ended(s))
        write_sample(SITE_scan, s);
}

/* A scan sees every live thread in the order of their records, as a census does. There is one each time
 * that the threads have woken once on average, so that it differs from the last. */
void recorder_note(enum site site, const struct state *s)
{
    write_sample(site, s);
    if (site == SITE_wake && ++wakes_since_scan >= thread_count) {
        wakes_since_scan = 0;
        twalk(threads, scan_one);
    }
}
