/* Environment variables, and the default number of capabilities. */
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel/support.h"
#include "os/cpus.h"

static weft_word cap_counter(weft_word unused)
{
    (void)unused;
    return weft_cap_count();
}

static unsigned caps_given(const char *setting, unsigned configured)
{
    REQUIRE_OK(setenv("WEFT_CAPS", setting, true));
    return run_once((weft_config){.caps = configured}, cap_counter, NULL);
}

HOST_TEST(weft_caps_fills_only_a_field_left_zero)
{
    REQUIRE_EQ(caps_given("3", 0), 3);
    REQUIRE_EQ(caps_given("3", 2), 2);
    REQUIRE_EQ(caps_given("nonsense", 2), 2);
}

HOST_TEST(weft_caps_may_be_typed_loosely)
{
    REQUIRE_EQ(caps_given(" 3\t\r\n", 0), 3);
    REQUIRE_EQ(caps_given("010", 0), 10);
    REQUIRE_EQ(caps_given("", 0), weft__usable_cpus());
    REQUIRE_EQ(caps_given(" ", 0), weft__usable_cpus());
}

static void require_malformed(const char *name, const char *value)
{
    weft_runtime *rt;
    REQUIRE_OK(setenv(name, value, true));
    REQUIRE_EQ(weft_create(NULL, &rt), WEFT_ECONFIG);
    REQUIRE(strstr(weft_error_detail(), name) && strstr(weft_error_detail(), value));
    REQUIRE_OK(unsetenv(name));
}

HOST_TEST(a_malformed_variable_is_named_with_its_value)
{
    const char *values[] = {
        "0", "-1", "two", "2x", "2 3", "1.5", "0x2", "1025", "4294967298", "99999999999999999999", "%s%n"};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        require_malformed("WEFT_CAPS", values[i]);
    require_malformed("WEFT_POLICY", "fastest");
    REQUIRE_EQ(caps_given("2", 0), 2);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void in_scratch_folder(void (*body)(void))
{
    char folder[] = P_tmpdir "/weft-XXXXXX";
    REQUIRE(mkdtemp(folder));
    REQUIRE_OK(chdir(folder));
    body();
    REQUIRE_OK(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

static void write_logs(void)
{
    REQUIRE_OK(setenv("WEFT_EVENTLOG", "variable.eventlog", true));
    run_once((weft_config){.eventlog = "field.eventlog"}, identity, NULL);
    REQUIRE(access("field.eventlog", F_OK) == 0 && access("variable.eventlog", F_OK) != 0);
    run_once((weft_config){0}, identity, NULL);
    REQUIRE_OK(access("variable.eventlog", F_OK));
}

HOST_TEST(weft_eventlog_fills_only_a_field_left_zero)
{
    in_scratch_folder(write_logs);
}

HOST_TEST(the_default_follows_affinity)
{
    keep_to_one_cpu();
    REQUIRE_EQ(caps_given("", 0), 1);
}

static void write_file(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static unsigned quota_for(const char *membership)
{
    write_file("membership", membership);
    return weft__cgroup_cpus("membership", "root");
}

static void read_version_2(void)
{
    write_file("root/pod/app/cpu.max", "max 100000\n");
    REQUIRE_EQ(quota_for("0::/pod/app\n"), UINT_MAX);
    write_file("root/pod/app/cpu.max", "400000 100000\n");
    REQUIRE_EQ(quota_for("0::/pod/app\n"), 4);
    write_file("root/pod/cpu.max", "250000 100000\n");
    REQUIRE_EQ(quota_for("0::/pod/app\n"), 3);
    write_file("root/cpu.max", "1000 100000\n");
    REQUIRE_EQ(quota_for("0::/\n"), 1);
    REQUIRE_EQ(quota_for("0::/the/name/that/the/host/uses\n"), 1);
}

HOST_TEST(the_tightest_cgroup_quota_counts_rounded_up)
{
    in_scratch_folder(read_version_2);
}

static void read_version_1(void)
{
    write_file("root/cpu/app/cpu.cfs_period_us", "50000\n");
    write_file("root/cpu/app/cpu.cfs_quota_us", "-1\n");
    REQUIRE_EQ(quota_for("4:cpu,cpuacct:/app\n"), UINT_MAX);
    write_file("root/cpu/app/cpu.cfs_quota_us", "100000\n");
    REQUIRE_EQ(quota_for("5:memory:/other\n4:cpuacct,cpu:/app\n0::/\n"), 2);
    REQUIRE_EQ(quota_for("5:cpuset:/app\n"), UINT_MAX);
}

HOST_TEST(a_version_1_quota_counts_too)
{
    in_scratch_folder(read_version_1);
}

static void read_nonsense(void)
{
    REQUIRE_EQ(weft__cgroup_cpus("missing", "root"), UINT_MAX);
    REQUIRE_EQ(quota_for("\n:\n::\nnonsense"), UINT_MAX);
    write_file("root/cpu.max", "100000 0\n");
    REQUIRE_EQ(quota_for("0::/\n"), UINT_MAX);
}

HOST_TEST(unreadable_cgroup_files_set_no_quota)
{
    in_scratch_folder(read_nonsense);
}
