#include "trace/counters.h"

#include "os/error.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"

struct counter_set {
    unsigned count;
    struct perf_event_attr attrs[WEFT_MAX_COUNTERS];
    const char *names[WEFT_MAX_COUNTERS];
    char text[]; /* the names */
};

/* libpfm4 is three megabytes of tables, so only a program that counts loads it. */
static struct {
    __typeof__(pfm_get_os_event_encoding) *encode;
    __typeof__(pfm_strerror) *strerror;
} pfm;

static void load_pfm(void)
{
    void *library = dlopen("libpfm.so.4", RTLD_NOW);
    __typeof__(pfm_initialize) *initialize = library ? dlsym(library, "pfm_initialize") : NULL;
    if (!initialize || initialize() != PFM_SUCCESS)
        return;
    pfm.encode = dlsym(library, "pfm_get_os_event_encoding");
    pfm.strerror = dlsym(library, "pfm_strerror");
}

static bool is_software(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT;
}

/* These would read 0 if only user mode were counted. */
static bool happens_in_kernel(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_TRACEPOINT ||
           (attr->type == PERF_TYPE_SOFTWARE &&
            (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES || attr->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

static int encode(const char *name, struct perf_event_attr *attr)
{
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    pthread_once(&loaded, load_pfm);
    if (!pfm.encode)
        return weft__fail(WEFT_ENOTSUP, "counters need libpfm.so.4: install the package libpfm4");
    pfm_perf_encode_arg_t request = {.attr = attr, .size = sizeof request};
    int error = pfm.encode(name, PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &request);
    if (error != PFM_SUCCESS)
        return weft__fail(WEFT_EINVAL,
                          "counter \"%s\": %s; `perf list` shows this machine's, such as page-faults", name,
                          pfm.strerror(error));
    attr->size = sizeof *attr;
    attr->read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    if (happens_in_kernel(attr))
        attr->exclude_kernel = false;
    return 0;
}

/* Explain the errno of perf_event_open(). */
static int refuse(const char *name, const struct perf_event_attr *attr)
{
    int error = errno;
    if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV)
        return weft__fail(WEFT_ENOTSUP,
                          "counter \"%s\" is missing from this machine: give a virtual machine a PMU, "
                          "or use software events such as task-clock and page-faults",
                          name);
    if (error == EACCES || error == EPERM)
        return weft__fail(WEFT_ERRNO(error),
                          "counter \"%s\" is forbidden: run `sysctl kernel.perf_event_paranoid=%d` or grant "
                          "CAP_PERFMON, and in a container allow perf_event_open",
                          name, attr->exclude_kernel ? 2 : 1);
    return weft__fail(WEFT_ERRNO(error), "counter \"%s\": perf_event_open: %s", name, strerror(error));
}

static int open_counter(struct perf_event_attr attr, int leader)
{
    attr.disabled = leader < 0; /* a group starts when it is whole */
    return perf_event_open(&attr, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

/* Software events keep apart, so that they are never multiplexed. A hardware event that does not fit
 * into a group starts another, and Linux takes turns between the groups. */
static int add_counter(counter_meter *meter, const struct perf_event_attr *attr)
{
    counter_group *group = meter->groups;
    int fd = -1;
    for (; group < meter->groups + meter->group_count; group++)
        if (group->software == is_software(attr) && (fd = open_counter(*attr, group->leader)) >= 0)
            break;
    if (fd < 0) {
        if ((fd = open_counter(*attr, -1)) < 0)
            return -1;
        meter->groups[meter->group_count++] = (counter_group){.leader = fd, .software = is_software(attr)};
    }
    group->members[group->size++] = (uint8_t)meter->count;
    meter->fds[meter->count++] = fd;
    return 0;
}

int weft__meter_open(counter_meter *meter, const counter_set *set)
{
    *meter = (counter_meter){0};
    for (unsigned i = 0; i < set->count; i++) {
        if (add_counter(meter, &set->attrs[i]) != 0) {
            int error = refuse(set->names[i], &set->attrs[i]);
            weft__meter_close(meter);
            return error;
        }
    }
    for (unsigned i = 0; i < meter->group_count; i++)
        ioctl(meter->groups[i].leader, PERF_EVENT_IOC_ENABLE, 0);
    return 0;
}

void weft__meter_read(counter_meter *meter, counter_reading *out)
{
    *out = (counter_reading){0};
    for (const counter_group *group = meter->groups; group < meter->groups + meter->group_count; group++) {
        struct {
            uint64_t size, time_enabled, time_running, totals[WEFT_MAX_COUNTERS];
        } now;
        if (read(group->leader, &now, sizeof now) <= 0)
            continue;
        out->estimated |= now.time_running < now.time_enabled;
        for (unsigned i = 0; i < group->size; i++) {
            unsigned counter = group->members[i];
            out->values[counter] =
                weft__counter_scale(now.totals[i] - meter->last[counter], now.time_enabled, now.time_running);
            meter->last[counter] = now.totals[i];
        }
    }
}

void weft__meter_close(counter_meter *meter)
{
    for (unsigned i = 0; i < meter->count; i++)
        close(meter->fds[i]);
    *meter = (counter_meter){0};
}

static int add_name(counter_set *set, const char *name)
{
    for (unsigned i = 0; i < set->count; i++)
        if (strcasecmp(set->names[i], name) == 0)
            return 0;
    if (set->count == WEFT_MAX_COUNTERS)
        return weft__fail(WEFT_ELIMIT, "counter \"%s\" is one more than the %d allowed", name,
                          WEFT_MAX_COUNTERS);
    set->names[set->count] = name;
    return encode(name, &set->attrs[set->count++]);
}

int weft__counters_choose(const char *names, counter_set **out)
{
    size_t size = strlen(names) + 1;
    counter_set *set = calloc(1, sizeof *set + size);
    if (!set)
        return WEFT_ENOMEM;
    int error = 0;
    char *rest = memcpy(set->text, names, size);
    for (char *name; !error && (name = strsep(&rest, SEPARATORS));)
        error = *name ? add_name(set, name) : 0;
    counter_meter trial;
    if (error || (error = weft__meter_open(&trial, set))) {
        free(set);
        return error;
    }
    weft__meter_close(&trial);
    *out = set;
    return 0;
}

void weft__counters_free(counter_set *set)
{
    free(set);
}

unsigned weft__counters_count(const counter_set *set)
{
    return set->count;
}

const char *weft__counters_name(const counter_set *set, unsigned index)
{
    return set->names[index];
}
