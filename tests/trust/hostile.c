/* Random programs on machines that are old, crowded or being profiled. */
#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

#include "random.h"
#include "system.h"

static void run_sample(unsigned caps)
{
    run_batch((weft_config){.caps = caps}, 1 + test_scaled(SAMPLE));
}

SUPERVISED_TEST(random_programs_run_without_guard_regions)
{
    system_lacks_guard_regions = true;
    run_sample(2);
}

SUPERVISED_TEST(random_programs_run_without_membarrier)
{
    system_lacks_membarrier = true;
    run_sample(2);
    run_sample(8);
}

SUPERVISED_TEST(random_programs_run_with_eight_capabilities_on_one_cpu)
{
    keep_to_one_cpu();
    run_sample(8);
}

static atomic_bool enough_signals;
static atomic_uint signals_taken;

static void take_signal(int number)
{
    (void)number;
    ADD(signals_taken, 1);
}

static void *signal_every_thread(void *unused)
{
    for (; !enough_signals; usleep(1000)) {
        DIR *tasks = opendir("/proc/self/task");
        for (struct dirent *task; (task = readdir(tasks));)
            if (task->d_name[0] != '.')
                tgkill(getpid(), (pid_t)strtol(task->d_name, NULL, 10), SIGPROF);
        closedir(tasks);
    }
    return unused;
}

SUPERVISED_TEST(random_programs_run_under_a_1_khz_signal)
{
    pthread_t profiler;
    REQUIRE_OK(sigaction(SIGPROF, &(struct sigaction){.sa_handler = take_signal}, NULL));
    REQUIRE_OK(pthread_create(&profiler, NULL, signal_every_thread, NULL));
    do
        run_sample(4);
    while (signals_taken < 100);
    enough_signals = true;
    REQUIRE_OK(pthread_join(profiler, NULL));
}
