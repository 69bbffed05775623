/* `weft export`: the Trace Event JSON that Perfetto reads. It is written as the log is read, so only
 * strings go through the JSON library. Process 1 has a track for each capability, and one for pauses. */
#include "commands.h"
#include "replay.h"
#include "text.h"

#define TRACK(cap) ((unsigned)(cap) + 1)

typedef struct timeline {
    replay replay;
    const options *options;
    uint16_t cap; /* of the current event */
    uint64_t arrows;
    const char *separator;
} timeline;

static const char *quoted(name *n)
{
    return n->notes = n->notes ? n->notes : text_as_json(n->text);
}

/* `format` gives the members after the common ones. */
G_GNUC_PRINTF(6, 7)
static void emit(timeline *x, char phase, uint64_t time, unsigned track, const char *quoted_name,
                 const char *format, ...)
{
    FILE *out = x->options->out;
    time = CLAMP(time, x->options->from, x->options->to);
    fprintf(out, "%s{\"ph\":\"%c\",\"ts\":%" PRIu64 ".%03u,\"pid\":1,\"tid\":%u,\"name\":%s,", x->separator,
            phase, time / 1000, (unsigned)(time % 1000), track, quoted_name);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fputc('}', out);
    x->separator = ",\n";
}

/* Whether the time from `start` until now touches the range asked for. */
static bool in_range(const timeline *x, uint64_t start)
{
    return x->replay.now >= x->options->from && start <= x->options->to;
}

static void emit_slice(timeline *x, uint64_t start, unsigned track, const char *quoted_name, uint32_t id)
{
    uint64_t length = MIN(x->replay.now, x->options->to) - MAX(start, x->options->from);
    emit(x, 'X', start, track, quoted_name,
         id ? "\"dur\":%" PRIu64 ".%03u,\"args\":{\"thread\":%u}" : "\"dur\":%" PRIu64 ".%03u", length / 1000,
         (unsigned)(length % 1000), id);
}

static void emit_arrow(timeline *x, char phase, uint64_t time, unsigned track, const void *arrow)
{
    emit(x, phase, time, track, "\"wakeup\"", "\"cat\":\"wakeup\",\"bp\":\"e\",\"id\":%zu",
         GPOINTER_TO_SIZE(arrow));
}

/* An arrow must start inside a slice, so a waker that is no thread gets one of no length. */
static void start_arrow(timeline *x, thread *t)
{
    const replay *r = &x->replay;
    if (!r->waker.id)
        emit_slice(x, r->now, TRACK(x->cap), quoted(r->waker.label), 0);
    t->notes = GSIZE_TO_POINTER(++x->arrows);
    emit_arrow(x, 's', r->waker.id && !replay_running(r, x->cap) ? r->caps[x->cap].since - 1 : r->now,
               TRACK(x->cap), t->notes);
}

static void on_enter(void *self, thread *t)
{
    timeline *x = self;
    if (t->state == RUNNABLE && t->woken && in_range(x, x->replay.now))
        start_arrow(x, t);
}

/* The arrow's head follows its slice, because at equal times Perfetto goes by the order of the file. */
static void on_leave(void *self, thread *t)
{
    timeline *x = self;
    if (t->state != RUNNING || !in_range(x, t->since))
        return;
    emit_slice(x, t->since, TRACK(t->cap), quoted(t->label), t->id);
    if (t->notes)
        emit_arrow(x, 'f', t->since, TRACK(t->cap), t->notes);
    t->notes = NULL;
}

static void on_span_end(void *self, thread *t, bool finished)
{
    timeline *x = self;
    if (!in_range(x, t->span->start))
        return;
    emit(x, 'b', t->span->start, 0, quoted(t->span->name),
         "\"cat\":\"span\",\"id\":%" PRIu64 ",\"args\":{\"thread\":%u,\"finished\":%s}", t->span->serial,
         t->id, finished ? "true" : "false");
    emit(x, 'e', x->replay.now, 0, quoted(t->span->name), "\"cat\":\"span\",\"id\":%" PRIu64,
         t->span->serial);
}

static void on_pause(void *self, uint64_t start)
{
    timeline *x = self;
    if (in_range(x, start))
        emit_slice(x, start, TRACK(WIRE_NO_CAP), "\"pause\"", 0);
}

static void emit_text(timeline *x, const event *e)
{
    g_autofree char *text = text_from_wire(e->payload, e->size);
    g_autofree char *title = text_as_json(text);
    emit(x, 'i', x->replay.now, TRACK(e->cap), title, "\"s\":\"%c\"", e->type == WIRE_MARKER ? 'g' : 't');
}

static void name_tracks(timeline *x)
{
    emit(x, 'M', 0, 0, "\"process_name\"", "\"args\":{\"name\":\"capabilities\"}");
    emit(x, 'M', 0, TRACK(WIRE_NO_CAP), "\"thread_name\"", "\"args\":{\"name\":\"runtime\"}");
    for (unsigned cap = 0; cap < x->replay.cap_count; cap++)
        if (x->replay.caps[cap].exists)
            emit(x, 'M', 0, TRACK(cap), "\"thread_name\"", "\"args\":{\"name\":\"cap %u\"}", cap);
}

void export_timeline(reader *log, const options *o)
{
    timeline x = {.options = o, .separator = ""};
    replay_init(
        &x.replay, &log->header,
        (observer){
            .on_leave = on_leave, .on_enter = on_enter, .on_span_end = on_span_end, .on_pause = on_pause},
        &x);
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", o->out);
    for (const event *e; (e = reader_next(log));) {
        x.cap = e->cap;
        replay_event(&x.replay, e);
        if ((e->type == WIRE_MESSAGE || e->type == WIRE_MARKER) && in_range(&x, x.replay.now))
            emit_text(&x, e);
    }
    replay_end(&x.replay);
    name_tracks(&x);
    fputs("\n]}\n", o->out);
    replay_clear(&x.replay);
}
