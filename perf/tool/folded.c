/* `weft export --folded`: time off the CPU as "label;span;function;...;reasons microseconds".
 * Functions appear if the log has the `stacks` class, and its programs are still where they were. */
#include "commands.h"
#include "replay.h"
#include "text.h"

#include <elfutils/libdwfl.h>

typedef struct folder {
    replay replay;
    const options *options;
    Dwfl *symbols;
    GHashTable *stacks; /* folded text, by return addresses */
    GHashTable *times;  /* nanoseconds, by line */
    GString *line;
} folder;

static void append_frame(GString *line, const char *text)
{
    bool plain = text_is_plain(text, ";");
    g_autofree char *escaped = plain ? NULL : text_printable(text, ";");
    g_string_append(line, plain ? text : escaped);
    g_string_append_c(line, ';');
}

static void append_spans(GString *line, const span *s)
{
    if (!s)
        return;
    append_spans(line, s->outer);
    append_frame(line, s->name->text);
}

static void add_module(folder *f, const record *r)
{
    g_autofree char *path = g_strndup((const char *)r->name, r->name_size);
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return;
    dwfl_report_begin_add(f->symbols);
    dwfl_report_elf(f->symbols, path, path, -1, r->numbers[0], true);
    dwfl_report_end(f->symbols, NULL, NULL);
}

/* Outermost first, without weft's internal functions, which are the same in every wait. */
static char *fold_stack(const folder *f, const record *r)
{
    GString *text = g_string_new(NULL);
    for (size_t i = r->count; i-- > 0;) {
        uint64_t call = r->numbers[i] - 1;
        Dwfl_Module *module = dwfl_addrmodule(f->symbols, call);
        const char *symbol = module ? dwfl_module_addrname(module, call) : NULL;
        static const char *const outermost[] = {"weft_thread_entry", "run_threads", "run_root", NULL};
        if (symbol && (g_str_has_prefix(symbol, "weft__") || g_strv_contains(outermost, symbol)))
            continue;
        g_autofree char *function =
            symbol ? g_utf8_make_valid(symbol, -1) : g_strdup_printf("%#" PRIx64, call);
        append_frame(text, function);
    }
    return g_string_free(text, false);
}

static void note_stack(folder *f, thread *t, const record *r)
{
    g_autoptr(GBytes) key = g_bytes_new(r->numbers, r->count * sizeof *r->numbers);
    if (!g_hash_table_contains(f->stacks, key))
        g_hash_table_insert(f->stacks, g_bytes_ref(key), fold_stack(f, r));
    t->notes = g_hash_table_lookup(f->stacks, key);
}

static void on_enter(void *self, thread *t)
{
    (void)self;
    if (t->state == RUNNING)
        t->notes = NULL;
}

static void on_leave(void *self, thread *t)
{
    folder *f = self;
    uint64_t start = MAX(t->since, f->options->from);
    uint64_t end = MIN(f->replay.now, f->options->to);
    if (t->state == RUNNING || start >= end)
        return;
    g_string_truncate(f->line, 0);
    append_frame(f->line, t->label->text);
    append_spans(f->line, t->span);
    g_string_append(f->line, t->notes ? t->notes : "");
    g_autofree char *reasons = t->state == BLOCKED ? header_format_reasons(f->replay.header, t->why) : NULL;
    append_frame(f->line, reasons ? reasons : "runnable");
    uint64_t *time = g_hash_table_lookup(f->times, f->line->str);
    if (!time)
        g_hash_table_insert(f->times, g_strdup(f->line->str), time = g_new0(uint64_t, 1));
    *time += end - start;
}

static void print_lines(const folder *f)
{
    g_autoptr(GList) lines = g_list_sort(g_hash_table_get_keys(f->times), (GCompareFunc)strcmp);
    for (const GList *at = lines; at; at = at->next) {
        const char *line = at->data;
        uint64_t microseconds = (*(uint64_t *)g_hash_table_lookup(f->times, line) + 999) / 1000;
        fprintf(f->options->out, "%.*s %" PRIu64 "\n", (int)strlen(line) - 1, line, microseconds);
    }
}

/* Symbols come from the files that the log names, and never from a debuginfod server. */
static int no_debuginfo(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr base, const char *file,
                        const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)data, (void)path, (void)base, (void)file, (void)link, (void)crc, (void)found;
    return -1;
}

void export_folded(reader *log, const options *o)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = no_debuginfo};
    folder f = {.options = o,
                .symbols = dwfl_begin(&callbacks),
                .line = g_string_new(NULL),
                .stacks =
                    g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free),
                .times = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    replay_init(&f.replay, &log->header, (observer){.on_leave = on_leave, .on_enter = on_enter}, &f);
    for (const event *e; (e = reader_next(log));) {
        record r;
        wire_record kind = event_record(&log->header, e, &r);
        if (kind == WIRE_MODULE)
            add_module(&f, &r);
        else if (kind == WIRE_STACK && replay_running(&f.replay, e->cap))
            note_stack(&f, replay_running(&f.replay, e->cap), &r);
        replay_event(&f.replay, e);
    }
    replay_end(&f.replay);
    print_lines(&f);
    replay_clear(&f.replay);
    dwfl_end(f.symbols);
    g_hash_table_unref(f.stacks);
    g_hash_table_unref(f.times);
    g_string_free(f.line, true);
}
