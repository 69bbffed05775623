#include "trace/records.h"
#include "trace/log.h"

#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

_Static_assert(WEFT_MAX_COUNTERS == WIRE_COUNTERS_MAX, "readers must have room for every counter");

typedef struct record {
    uint8_t bytes[WIRE_RECORD_HEAD + WIRE_FRAMES_MAX * sizeof(uint64_t)];
} record;

static uint8_t *start(record *r, wire_record kind)
{
    uint8_t *at = wire_put16(r->bytes, WIRE_RECORD_MAGIC);
    *at = kind;
    return at + 1;
}

static void finish(event_buffer *buffer, const record *r, const uint8_t *end, const char *text)
{
    weft__event_variable(buffer, WIRE_BINARY, r->bytes, (size_t)(end - r->bytes), text, strlen(text));
}

void weft__event_span_begin(event_buffer *buffer, const char *name)
{
    record r;
    weft__event_tick(buffer);
    finish(buffer, &r, start(&r, WIRE_SPAN_BEGIN), name);
}

void weft__event_span_end(event_buffer *buffer)
{
    record r;
    weft__event_tick(buffer);
    finish(buffer, &r, start(&r, WIRE_SPAN_END), "");
}

void weft__event_waker(event_buffer *buffer, wire_waker waker)
{
    record r;
    uint8_t *at = start(&r, WIRE_WAKER);
    *at++ = waker;
    weft__event_tick(buffer);
    finish(buffer, &r, at, "");
}

void weft__event_counts(event_buffer *buffer, const counter_reading *reading, unsigned count, weft_ns cost)
{
    record r;
    uint8_t *at = wire_put32(start(&r, WIRE_COUNTS), cost < UINT32_MAX ? (uint32_t)cost : UINT32_MAX);
    *at++ = reading->estimated;
    for (unsigned i = 0; i < count; i++)
        at = wire_put64(at, reading->values[i]);
    finish(buffer, &r, at, "");
}

void weft__event_stack(event_buffer *buffer)
{
    void *frames[WIRE_FRAMES_MAX];
    int depth = backtrace(frames, WIRE_FRAMES_MAX);
    record r;
    uint8_t *at = start(&r, WIRE_STACK);
    for (int i = 0; i < depth; i++)
        at = wire_put64(at, (uintptr_t)frames[i]);
    finish(buffer, &r, at, "");
}

void weft__eventlog_counter_names(eventlog *log, const counter_set *set)
{
    event_buffer *buffer = weft__eventlog_lock_capless(log);
    for (unsigned i = 0; i < weft__counters_count(set); i++) {
        record r;
        uint8_t *at = start(&r, WIRE_COUNTER_NAME);
        *at++ = (uint8_t)i;
        finish(buffer, &r, at, weft__counters_name(set, i));
    }
    weft__eventlog_unlock_capless(log);
}

static int write_module(struct dl_phdr_info *module, size_t size, void *buffer)
{
    (void)size;
    char program[PATH_MAX] = "";
    if (!*module->dlpi_name && readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return 0;
    record r;
    finish(buffer, &r, wire_put64(start(&r, WIRE_MODULE), module->dlpi_addr),
           *program ? program : module->dlpi_name);
    return 0;
}

void weft__eventlog_modules(eventlog *log)
{
    void *frame = NULL;
    backtrace(&frame, 1); /* its first call loads the unwinder, which is no job for a switch */
    dl_iterate_phdr(write_module, weft__eventlog_lock_capless(log));
    weft__eventlog_unlock_capless(log);
}
