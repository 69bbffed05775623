/* A toy server with three planted problems, for docs/profiling.md to find.
 *
 *   slow_server [convoy] [hog] [faults]      with no argument, all three
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <weft/trace.h>
#include <weft/weft.h>

enum { HANDLERS = 8, REQUESTS = 40, CACHE_BYTES = 16 << 20, PAGE = 4096 };

static weft_mutex accounts;
static weft_mvar closing;

static void must(int code)
{
    if (code < 0) {
        fprintf(stderr, "slow_server: %s. %s\n", weft_strerror(code), weft_error_detail());
        exit(1);
    }
}

static void compute_for(weft_ns duration)
{
    for (weft_deadline end = weft_after(duration); weft_now() < end.at;) {
    }
}

static void update_account(void)
{
    must(weft_mutex_lock(&accounts, WEFT_NEVER));
    compute_for(5 * WEFT_US);
    must(weft_mutex_unlock(&accounts));
}

static weft_word handle_requests(weft_word unused)
{
    for (int i = 0; i < REQUESTS; i++) {
        weft_span_begin("request");
        must(weft_sleep(500 * WEFT_US)); /* stands for a query to a database */
        update_account();
        weft_span_end();
    }
    return unused;
}

static bool still_open(weft_ns after)
{
    return weft_mvar_read(&closing, NULL, weft_after(after)) == WEFT_ETIMEDOUT;
}

/* The convoy: it holds the lock across a slow write, and every handler queues up. */
static weft_word audit(weft_word unused)
{
    while (still_open(500 * WEFT_US)) {
        must(weft_mutex_lock(&accounts, WEFT_NEVER));
        must(weft_sleep(4 * WEFT_MS));
        must(weft_mutex_unlock(&accounts));
    }
    return unused;
}

/* The hog: a long loop without weft_poll(). */
static weft_word compress(weft_word unused)
{
    must(weft_sleep(2 * WEFT_MS));
    compute_for(80 * WEFT_MS);
    return unused;
}

/* The page faults: it maps a fresh cache, where it could reuse one. */
static weft_word refresh_cache(weft_word unused)
{
    char *cache = mmap(NULL, CACHE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(cache == MAP_FAILED ? WEFT_ENOMEM : 0);
    madvise(cache, CACHE_BYTES, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < CACHE_BYTES; at += PAGE) {
        cache[at] = 1;
        must(weft_poll());
    }
    munmap(cache, CACHE_BYTES);
    return unused;
}

static weft_tid start(const char *label, weft_fn fn)
{
    weft_tid t = 0;
    must(weft_spawn(fn, 0, &(weft_spawn_opts){.label = label}, &t));
    return t;
}

static bool wanted(char **arguments, const char *problem)
{
    bool found = !*arguments;
    for (; *arguments; arguments++)
        found |= strcmp(*arguments, problem) == 0;
    return found;
}

static weft_word serve(weft_word arguments)
{
    weft_tid threads[HANDLERS + 3];
    int count = 0;
    must(weft_set_label(weft_self(), "main"));
    while (count < HANDLERS)
        threads[count++] = start("handler", handle_requests);
    if (wanted((char **)arguments, "convoy"))
        threads[count++] = start("auditor", audit);
    if (wanted((char **)arguments, "hog"))
        threads[count++] = start("compressor", compress);
    if (wanted((char **)arguments, "faults"))
        threads[count++] = start("cache", refresh_cache);
    for (int i = 0; i < count; i++) {
        if (i == HANDLERS)
            must(weft_mvar_put(&closing, 0, WEFT_NEVER));
        must(weft_join(threads[i], NULL, WEFT_NEVER));
    }
    return 0;
}

int main(int argc, char **argv)
{
    (void)argc;
    weft_runtime *rt = NULL;
    must(weft_create(&(weft_config){.caps = 1}, &rt));
    must(weft_run(rt, serve, (weft_word)(argv + 1), NULL));
    must(weft_destroy(rt));
    printf("served %d requests\n", HANDLERS * REQUESTS);
    return 0;
}
