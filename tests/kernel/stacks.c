/* Stacks: their sizes, their guards and their memory. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel/support.h"
#include "os/memory.h"

#define KIB ((size_t)1024)

static weft_mvar gate;

/* Write to every page of that many bytes of stack. Returns their lowest address. */
static NOINLINE weft_word use_stack(weft_word size)
{
    volatile char *bytes = __builtin_alloca(size);
    for (size_t at = size; at; at -= KIB)
        bytes[at - KIB] = 1;
    return (weft_word)bytes; /* NOLINT(clang-analyzer-core.StackAddressEscape): it is only looked up */
}

WEFT_TEST(a_stack_has_at_least_the_size_asked_for)
{
    const size_t sizes[] = {WEFT_MIN_STACK, 17 * KIB, 64 * KIB, 1025 * KIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        join(spawn_with((weft_spawn_opts){.stack_size = sizes[i]}, use_stack, (void *)(sizes[i] - KIB)));
    join(spawn_with((weft_spawn_opts){.stack_size = 1}, use_stack, (void *)(WEFT_MIN_STACK - KIB)));
    join(spawn(use_stack, (void *)(255 * KIB)));
}

WEFT_TEST_CAPS(the_largest_stack_can_be_had, 1)
{
    join(spawn_with((weft_spawn_opts){.stack_size = WEFT_MAX_STACK}, use_stack, (void *)(2048 * KIB)));
}

HOST_TEST(the_runtime_sets_the_default_size)
{
    run_once((weft_config){.stack_size = 1000 * KIB}, use_stack, (void *)(999 * KIB));
}

/* Answer as Linux did before 6.13. qemu has no seccomp, but no guard regions either. */
static void refuse_guard_regions(void)
{
    enum { GUARD_INSTALL = 102 };
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, GUARD_INSTALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (weft__has_guard_regions()) {
        REQUIRE_OK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
        REQUIRE_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}));
    }
    REQUIRE(!weft__has_guard_regions());
}

static weft_word overflow_when_told(weft_word unused)
{
    (void)unused;
    reader((weft_word)&gate);
    return use_stack(1024 * KIB);
}

static weft_word overflow_on_last_cap(weft_word unused)
{
    (void)unused;
    blocked(spawn(reader, &gate), WEFT_WHY_MVAR_READ);
    weft_spawn_opts opts = {.label = "deep\none", .pinned = true, .cap = weft_cap_count() - 1};
    weft_tid t = spawn_with(opts, overflow_when_told, NULL);
    dprintf(STDERR_FILENO, "expect thread %ju \"deep?one\"\n", (uintmax_t)t);
    put(&gate, 1);
    return join(t);
}

/* Overflow a stack in a child, which must report it. Returns how the child ended. */
static int overflow_with(unsigned caps, struct sigaction hosts_action)
{
    int ends[2], status;
    REQUIRE_OK(pipe(ends));
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        sigaction(SIGSEGV, &hosts_action, NULL);
        run_once((weft_config){.caps = caps}, overflow_on_last_cap, NULL);
        _exit(0);
    }
    REQUIRE_EQ(waitpid(child, &status, 0), child);
    char text[1024] = "";
    REQUIRE(read(ends[0], text, sizeof text - 1) > 0);
    char *report = text, *expected = strsep(&report, "\n") + strlen("expect ");
    ck_assert_msg(report && strstr(report, "stack overflow") && strstr(report, expected), "%s: %s", expected,
                  report);
    return status;
}

static void require_fatal_overflows(void)
{
    for (unsigned caps = 1; caps <= 2; caps++) {
        int status = overflow_with(caps, (struct sigaction){.sa_handler = SIG_DFL});
        REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    }
}

HOST_TEST(an_overflow_faults_and_is_reported_with_id_and_label)
{
    require_fatal_overflows();
}

HOST_TEST(an_overflow_faults_without_guard_regions_too)
{
    refuse_guard_regions();
    require_fatal_overflows();
}

static void exit_with_7(int signal)
{
    (void)signal;
    _exit(7);
}

static void exit_with_8(int signal, siginfo_t *info, void *context)
{
    _exit(signal == SIGSEGV && info->si_addr && context ? 8 : 1);
}

HOST_TEST(the_hosts_handler_runs_after_the_report)
{
    REQUIRE_EQ(overflow_with(2, (struct sigaction){.sa_handler = exit_with_7}), W_EXITCODE(7, 0));
    REQUIRE_EQ(overflow_with(1, (struct sigaction){.sa_sigaction = exit_with_8, .sa_flags = SA_SIGINFO}),
               W_EXITCODE(8, 0));
}

static void unprotect(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static weft_word write_to(weft_word page)
{
    return *(volatile char *)page = 7;
}

HOST_TEST(a_host_that_handles_faults_of_its_own_keeps_its_handler)
{
    struct sigaction action = {.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO};
    REQUIRE_OK(sigaction(SIGSEGV, &action, NULL));
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE_EQ(run_once((weft_config){.caps = 2}, write_to, page), 7);
    REQUIRE_OK(sigaction(SIGSEGV, NULL, &action));
    REQUIRE(action.sa_sigaction == unprotect);
}

static long mapping_limit(void)
{
    char text[32];
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    REQUIRE(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtol(text, NULL, 10);
}

/* Each is a mapping of its own, as its neighbours' protection differs. */
static void require_room_for_mappings(size_t count)
{
    size_t page = getpagesize();
    char *start = mmap(NULL, count * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED);
    for (size_t i = 0; i < count; i += 2)
        REQUIRE_OK(mprotect(start + i * page, page, PROT_READ));
    REQUIRE_OK(munmap(start, count * page));
}

static atomic_long finished;

static weft_word finish(weft_word unused)
{
    finished++;
    return unused;
}

/* No other thread runs meanwhile, so each spawn needs one more stack. */
static weft_word spawn_until_refused(weft_word limit)
{
    long count = 0;
    int error;
    while (!(error = weft_spawn(finish, 0, NULL, NULL)))
        REQUIRE(++count < (long)limit / 2);
    REQUIRE_EQ(error, WEFT_EMAPCOUNT);
    REQUIRE(strstr(weft_strerror(error), "vm.max_map_count"));
    REQUIRE(count > (long)limit / 3);
    require_room_for_mappings(1000);
    while (finished < count)
        give_way();
    finished = 0;
    return join(spawn(identity, (void *)7));
}

HOST_TEST(without_guard_regions_the_limit_is_an_error_that_leaves_the_host_room)
{
    long limit = mapping_limit();
    if (limit > 100000 || is_instrumented()) /* too long to reach, or not weft's alone to spend */
        return;
    refuse_guard_regions();
    for (int runtime = 0; runtime < 2; runtime++)
        REQUIRE_EQ(run_once((weft_config){.caps = 1}, spawn_until_refused, (void *)limit), 7);
}

enum { BURST = 400, BURST_DEPTH = 32 * KIB };

static weft_word use_stack_and_wait(weft_word size)
{
    weft_word deepest = use_stack(size);
    reader((weft_word)&gate);
    return deepest;
}

static bool is_resident(weft_word address)
{
    unsigned char resident;
    REQUIRE_OK(mincore((void *)(address & -(weft_word)getpagesize()), 1, &resident));
    return resident & 1;
}

static size_t count_resident(const weft_word *addresses, size_t count)
{
    size_t resident = 0;
    while (count--)
        resident += is_resident(addresses[count]);
    return resident;
}

WEFT_TEST_CAPS(resident_memory_follows_use_and_is_given_back_after_a_burst, 2)
{
    static weft_word deepest[BURST];
    weft_tid threads[BURST];
    for (int i = 0; i < BURST; i++)
        threads[i] = spawn(use_stack_and_wait, (void *)BURST_DEPTH);
    for (int i = 0; i < BURST; i++)
        blocked(threads[i], WEFT_WHY_MVAR_READ);
    put(&gate, 1);
    for (int i = 0; i < BURST; i++) {
        deepest[i] = join(threads[i]);
        REQUIRE(!is_resident(deepest[i] - 128 * KIB));
    }
    while (count_resident(deepest, BURST) > BURST / 4)
        REQUIRE_OK(weft_sleep(10 * WEFT_MS));
    take(&gate);
    for (int i = 0; i < BURST; i++) /* and the stacks can be used again */
        blocked(spawn(use_stack_and_wait, (void *)KIB), WEFT_WHY_MVAR_READ);
}

WEFT_TEST_CAPS(one_very_deep_stack_is_given_back_too, 1)
{
    weft_word deepest =
        join(spawn_with((weft_spawn_opts){.stack_size = 64 << 20}, use_stack, (void *)(12 << 20)));
    while (is_resident(deepest))
        REQUIRE_OK(weft_sleep(10 * WEFT_MS));
}
