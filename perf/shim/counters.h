/* The kernel's performance counters, for this OS thread and those that it starts later. */
#ifndef WEFT_SHIM_COUNTERS_H
#define WEFT_SHIM_COUNTERS_H

#include <linux/perf_event.h>
#include <map>
#include <string>
#include <sys/syscall.h>
#include <unistd.h>

class Counters
{
  public:
    using Readings = std::map<std::string, double>;

    Counters()
    {
        add("instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
        add("branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
        add("mispredictions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES);
        add("page_faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
    }

    /* A counter that the machine lacks, or that had to share its register, is absent: never zero. */
    Readings read() const
    {
        Readings readings;
        for (const auto &[name, fd] : fds) {
            struct {
                uint64_t count, enabled, running;
            } got;
            if (::read(fd, &got, sizeof got) == sizeof got && got.running == got.enabled)
                readings[name] = static_cast<double>(got.count);
        }
        return readings;
    }

  private:
    std::map<std::string, int> fds;

    void add(const char *name, uint32_t type, uint64_t config)
    {
        perf_event_attr event = {};
        event.size = sizeof event;
        event.type = type;
        event.config = config;
        event.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        event.inherit = event.exclude_kernel = event.exclude_hv = 1;
        long fd = syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0)
            fds[name] = static_cast<int>(fd);
    }
};

#endif
