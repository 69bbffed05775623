/* `weft show`: one line an event. Each is described once, as JSON, and the text is made from that. */
#include "commands.h"
#include "replay.h"
#include "stats.h"
#include "text.h"

#define HELD_LINES 256 /* GHC backdates a few events, so lines wait here to be put in order */

typedef struct lister {
    replay replay;
    const options *options;
    reason_set reasons; /* 0 for no filter */
    guint64 thread;     /* 0 if options->thread is a label */
    GQueue held;
} lister;

static json_t *wire_string(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = text_from_wire(bytes, size);
    return json_string(text);
}

static json_t *describe_stop(const header *h, const event *e)
{
    stop s = event_stop(h, e);
    g_autofree char *reasons = s.why ? header_format_reasons(h, s.why) : NULL;
    return json_pack("{ss ss ss* so*}", "event", "stop", "code", stop_names[s.meaning], "reasons", reasons,
                     "owner", s.owner ? json_integer(s.owner) : NULL);
}

static json_t *describe_wakeup(const replay *r, const event *e)
{
    waker by = replay_waker(r, e->cap);
    return json_pack("{ss si ss so*}", "event", "wakeup", "to_cap", event_other_cap(e), "by", by.label->text,
                     "by_thread", by.id ? json_integer(by.id) : NULL);
}

static json_t *describe_text(const char *what, const event *e, size_t skipped)
{
    skipped = MIN(skipped, e->size);
    g_autofree uint8_t *text = g_memdup2(e->payload, e->size);
    for (size_t i = 0; e->type == WIRE_ARGUMENTS && i < e->size; i++)
        text[i] = text[i] ? text[i] : ' ';
    return json_pack("{ss so}", "event", what, "text",
                     e->size ? wire_string(text + skipped, e->size - skipped) : json_string(""));
}

static json_t *describe(const replay *r, const event *e)
{
    const char *declared = g_hash_table_lookup(r->header->descriptions, GUINT_TO_POINTER(e->type));
    switch (e->type) {
    case WIRE_CREATE:
        return json_pack("{ss}", "event", "create");
    case WIRE_RUN:
        return json_pack("{ss}", "event", "run");
    case WIRE_STOP:
        return describe_stop(r->header, e);
    case WIRE_WAKEUP:
        return describe_wakeup(r, e);
    case WIRE_MIGRATE:
        return json_pack("{ss si}", "event", "migrate", "to_cap", event_other_cap(e));
    case WIRE_LABEL:
        return describe_text("label", e, sizeof(uint32_t));
    case WIRE_LOG:
        return describe_text("record", e, 0);
    case WIRE_MESSAGE:
        return describe_text("message", e, 0);
    case WIRE_MARKER:
        return describe_text("marker", e, 0);
    case WIRE_RTS_NAME:
    case WIRE_ARGUMENTS:
        return describe_text(declared, e, sizeof(uint32_t));
    default:
        return json_pack("{ss si}", "event", declared, "type", e->type);
    }
}

/* The thread that an event names, or else the one that wrote it. */
static const thread *subject_of(const replay *r, const event *e)
{
    if (event_thread(e))
        return replay_thread(r, event_thread(e));
    wire_record kind = event_record(r->header, e, &(record){0});
    bool written =
        e->type == WIRE_MESSAGE || e->type == WIRE_MARKER || (kind != WIRE_NO_RECORD && kind != WIRE_WAKER);
    return written ? replay_running(r, e->cap) : NULL;
}

static bool concerns_thread(const lister *l, const event *e, const thread *t)
{
    const char *wanted = l->options->thread;
    if (l->thread)
        return l->thread == (t ? t->id : event_thread(e));
    if (e->type == WIRE_LABEL)
        return e->size - sizeof t->id == strlen(wanted) &&
               memcmp(e->payload + sizeof t->id, wanted, strlen(wanted)) == 0;
    return t && g_str_equal(t->label->text, wanted);
}

/* A stop for those reasons, or the event that ends such a wait. */
static bool concerns_reasons(const lister *l, const event *e, const thread *t)
{
    if (e->type == WIRE_STOP)
        return event_stop(l->replay.header, e).why & l->reasons;
    return (e->type == WIRE_WAKEUP || e->type == WIRE_RUN) && t && t->state == BLOCKED && t->why & l->reasons;
}

static void append_value(GString *text, const json_t *value)
{
    g_autofree char *shown = json_is_string(value) ? text_printable(json_string_value(value), "")
                                                   : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    bool quoted = json_is_string(value) && (!*shown || strpbrk(shown, " ="));
    g_string_append_printf(text, quoted ? "\"%s\"" : "%s", shown);
}

static void print_line(FILE *out, json_t *line)
{
    uint64_t time = number_at(line, "time_ns");
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *what = text_printable(string_at(line, "event"), "");
    g_string_printf(text, "%3" PRIu64 ".%09" PRIu64 "  ", time / 1000000000, time % 1000000000);
    if (json_object_get(line, "cap"))
        g_string_append_printf(text, "cap %-2" PRIu64 " %-10s", number_at(line, "cap"), what);
    else
        g_string_append_printf(text, "%6s %-10s", "", what);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(line, key, value)
    {
        if (g_strv_contains((const char *const[]){"time_ns", "cap", "event", NULL}, key))
            continue;
        g_string_append_printf(text, " %s=", key);
        append_value(text, value);
    }
    fprintf(out, "%s\n", text->str);
    json_decref(line);
}

static void release_lines(lister *l, unsigned keep)
{
    while (l->held.length > keep) {
        json_t *line = g_queue_pop_head(&l->held);
        if (l->options->json)
            print_json(l->options->out, line, JSON_COMPACT);
        else
            print_line(l->options->out, line);
    }
}

static void list_event(lister *l, const event *e)
{
    const options *o = l->options;
    const thread *t = subject_of(&l->replay, e);
    if (e->time < o->from || e->time > o->to || (o->thread && !concerns_thread(l, e, t)) ||
        (l->reasons && !concerns_reasons(l, e, t)))
        return;
    uint32_t id = t ? t->id : event_thread(e);
    json_t *line =
        json_pack("{sI so* so* ss*}", "time_ns", INTEGER(e->time), "cap",
                  e->cap == WIRE_NO_CAP ? NULL : json_integer(e->cap), "thread", id ? json_integer(id) : NULL,
                  "label", t && t->label != l->replay.unlabelled ? t->label->text : NULL);
    json_object_update_new(line, describe(&l->replay, e));
    GList *earlier = l->held.tail;
    while (earlier && number_at(earlier->data, "time_ns") > e->time)
        earlier = earlier->prev;
    g_queue_insert_after(&l->held, earlier, line);
    release_lines(l, HELD_LINES);
}

int show_command(reader *log, const options *o)
{
    lister l = {.options = o};
    g_autofree char *problem = o->reasons ? header_parse_reasons(&log->header, o->reasons, &l.reasons) : NULL;
    if (problem)
        return complain("%s", problem);
    if (o->thread)
        g_ascii_string_to_unsigned(o->thread, 10, 1, UINT32_MAX, &l.thread, NULL);
    replay_init(&l.replay, &log->header, (observer){0}, NULL);
    for (const event *e; (e = reader_next(log));) {
        list_event(&l, e);
        replay_event(&l.replay, e);
    }
    release_lines(&l, 0);
    replay_end(&l.replay);
    replay_clear(&l.replay);
    return 0;
}
