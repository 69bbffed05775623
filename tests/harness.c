/* The main function of every test program. */
#include "harness.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RUNS = 8192, TIMEOUT_SECONDS = 60 };

/* One test at one capability count. Check hands run() its index. */
static struct run {
    void (*body)(void);
    int caps;
    char name[24];
    TTest check;
} runs[MAX_RUNS];
static int run_count;
static SRunner *runner;

weft_runtime *test_runtime;
unsigned test_caps;

int test_open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

size_t test_scaled(size_t size)
{
    return size < SLOWDOWN ? 1 : size / SLOWDOWN;
}

void test_fail(const char *file, int line, const char *condition)
{
    _ck_assert_failed(file, line, condition, "'%s' is false", condition);
    abort();
}

void test_fail_eq(intmax_t actual, intmax_t expected, const char *file, int line, const char *text)
{
    const char *meaning = actual < 0 && actual > INT32_MIN ? weft_strerror((int)actual) : "";
    _ck_assert_failed(file, line, text, "expected %jd, but '%s' is %jd %s", expected, text, actual, meaning);
    abort();
}

static weft_word run_as_root(weft_word index)
{
    runs[index].body();
    return 0;
}

static void run(int index)
{
    if (runs[index].caps == NO_RUNTIME) {
        runs[index].body();
        return;
    }
    test_caps = runs[index].caps;
    REQUIRE_OK(weft_create(&(weft_config){.caps = test_caps}, &test_runtime));
    REQUIRE_OK(weft_run(test_runtime, run_as_root, index, NULL));
    REQUIRE_OK(weft_destroy(test_runtime));
}

static _Noreturn void give_up(const char *why)
{
    (void)fprintf(stderr, "%s\n", why);
    exit(2);
}

static void add_run(TCase *tcase, const TTest *test, void (*body)(void), int caps, int signal)
{
    if (run_count == MAX_RUNS)
        give_up("too many tests for one program");
    struct run *added = &runs[run_count];
    *added = (struct run){.body = body, .caps = caps, .check = *test};
    (void)snprintf(added->name, sizeof added->name, caps == NO_RUNTIME ? "host" : "caps=%d", caps);
    added->check.name = added->name;
    _tcase_add_test(tcase, &added->check, signal, 0, run_count, run_count + 1);
    run_count++;
}

static void add_run_for_each_count(TCase *tcase, const TTest *test, void (*body)(void), int signal)
{
    const char *list = getenv("WEFT_TEST_CAPS");
    for (const char *next = list && *list ? list : "1,2,8"; *next; next += strspn(next, ", ")) {
        char *end;
        long caps = strtol(next, &end, 10);
        if (caps < 1 || caps > INT32_MAX)
            give_up("WEFT_TEST_CAPS must list capability counts, as in 1,2,8");
        add_run(tcase, test, body, (int)caps, signal);
        next = end;
    }
}

/* One file's constructors run together, so its suite is the latest or a new one. */
static Suite *suite_of(const char *file)
{
    static const char *latest_file = "";
    static Suite *latest;
    if (strcmp(file, latest_file) != 0) {
        static char stems[MAX_RUNS][64];
        const char *base = basename(file);
        (void)snprintf(stems[run_count], sizeof *stems, "%.*s", (int)strcspn(base, "."), base);
        latest = suite_create(stems[run_count]);
        latest_file = file;
        if (!runner)
            runner = srunner_create(NULL);
        srunner_add_suite(runner, latest);
    }
    return latest;
}

void test_register(const char *name, void (*body)(void), int caps, int signal, const char *file, int line)
{
    TCase *tcase = tcase_create(name);
    TTest test = {.fn = run, .file = file, .line = line};
    tcase_set_timeout(tcase, TIMEOUT_SECONDS);
    suite_add_tcase(suite_of(file), tcase);
    if (caps == EACH_CAP_COUNT)
        add_run_for_each_count(tcase, &test, body, signal);
    else
        add_run(tcase, &test, body, caps, signal);
}

int main(void)
{
    if (!runner)
        give_up("this program has no tests");
    srunner_run_all(runner, CK_ENV);
    int ran = srunner_ntests_run(runner);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    if (ran == 0)
        give_up("no test matches CK_RUN_SUITE and CK_RUN_CASE");
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
