/* Scenarios for what the library publishes to readers that take no lock, and for its stores of memory. See stage.h. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "stage.h"

enum { BATCHES_OF_THREADS = 1024, LABELS_UNTIL_A_SWEEP = 1100, FAR_DESCRIPTOR = 900 };

static _Atomic weft_tid subject;

/* Thread records. */

static void spawn_subject(void)
{
    poke(&subject, spawn_here(do_nothing));
}

static void detach_subject(void)
{
    OK(weft_detach(peek(&subject)));
}

SCENARIO(find_a_new_thread)
{
    hand_over(spawn_subject, detach_subject);
}

static void look_up_next_record(void)
{
    EXPECT(weft_detach(peek(&subject) + 1), WEFT_ESTALE);
}

/* The second capability's first spawn adds a batch of records to the table. */
SCENARIO(find_a_new_record)
{
    begin();
    on(1, write_payload);
    on(1, spawn_subject);
    on(0, look_up_next_record);
    on(0, read_payload);
}

static weft_step_next end_at_once(weft_step *self)
{
    return weft_step_done(self, 0);
}

static void spawn_batches(void)
{
    const weft_spawn_opts here = {.pinned = true, .cap = weft_current_cap()};
    for (int i = 0; i < BATCHES_OF_THREADS; i++)
        OK(weft_spawn_stackless(end_at_once, 0, &here, NULL));
}

static void await_batches(void)
{
    for (unsigned before = passes("weft__cache_make_room"); passes("weft__cache_make_room") == before;)
        yield();
}

SCENARIO(trade_through_a_depot)
{
    on(0, spawn_batches);
    hand_over(await_batches, spawn_subject);
}

/* Stacks. */

static weft_word find_own_stack(weft_word unused)
{
    OK(weft_stack_bounds(NULL, NULL));
    return unused;
}

static void find_stack_from_a_call(void)
{
    OK(weft_foreign_call(find_own_stack, 0, NULL));
}

/* A stack is carved when its thread first runs. */
SCENARIO(find_a_stack_by_address)
{
    on(0, spawn_subject);
    begin();
    on(0, write_payload);
    on(0, yield);
    on(1, find_stack_from_a_call);
    on(1, read_payload);
}

/* Labels. */

static void label_self(void)
{
    OK(weft_set_label(weft_self(), "actor"));
}

static void spawn_labelled(void)
{
    OK(weft_spawn(do_nothing, 0, &(weft_spawn_opts){.label = "idler", .pinned = true}, NULL));
}

static void ignore_census(void *context, const weft_census *census)
{
    (void)context, (void)census;
}

static void take_census(void)
{
    OK(weft_census_take(runtime, NULL, ignore_census, NULL));
}

SCENARIO(read_a_label_in_a_census)
{
    hand_over(label_self, take_census);
}

SCENARIO(read_the_label_of_a_laggard)
{
    begin();
    on(0, write_payload);
    on(0, label_self);
    EXPECT(weft_world_stop(runtime, WEFT_NOW, NULL), WEFT_ETIMEDOUT);
    read_payload();
}

SCENARIO(lock_the_labels)
{
    hand_over(spawn_labelled, label_self);
}

enum { STOCKED_LABELS = 16 };

static weft_tid displacers[STOCKED_LABELS];

static void spawn_displacers(void)
{
    for (int i = 0; i < STOCKED_LABELS; i++)
        OK(weft_spawn(do_nothing, 0,
                      &(weft_spawn_opts){.label = (char[]){(char)('A' + i), 0}, .pinned = true},
                      &displacers[i]));
}

/* Dropping the other labels pushes this one out of the capability's stock, and does not take the table's lock. */
static void read_and_drop_label(void)
{
    char text[8];
    EXPECT(weft_get_label(weft_self(), text, sizeof text) > 0, true);
    OK(weft_set_label(weft_self(), NULL));
    for (int i = 0; i < STOCKED_LABELS; i++)
        OK(weft_set_label(displacers[i], NULL));
}

static void make_labels_until_a_sweep(void)
{
    for (int i = 0; i < LABELS_UNTIL_A_SWEEP; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", i);
        OK(weft_set_label(weft_self(), text));
    }
}

SCENARIO(free_a_label_after_its_last_user)
{
    on(0, spawn_displacers);
    on(0, label_self);
    hand_over(read_and_drop_label, make_labels_until_a_sweep);
}

SCENARIO(free_a_label_after_a_census)
{
    on(1, label_self);
    hand_over(take_census, make_labels_until_a_sweep);
}

/* The runtime's own tables. */

static void register_reason(void)
{
    OK(weft_reason_register("cue", &(weft_reasons){0}));
}

static void name_reason(void)
{
    char text[16];
    EXPECT(weft_reasons_format((weft_reasons)1 << WEFT_BUILTIN_REASONS, text, sizeof text) > 0, true);
}

SCENARIO(name_a_new_reason)
{
    hand_over(register_reason, name_reason);
}

static void add_capability(void)
{
    write_payload();
    OK(weft_set_cap_count(runtime, 3));
}

static void look_at_each_capability(void)
{
    OK(weft_gate_retire(&(weft_gate){0}));
}

SCENARIO(find_a_new_capability)
{
    begin();
    add_capability();
    on(1, look_at_each_capability);
    on(1, read_payload);
}

static void count_capabilities(void)
{
    EXPECT(weft_cap_count(), 3);
    read_payload();
}

SCENARIO(count_the_capabilities)
{
    begin();
    add_capability();
    on(1, count_capabilities);
}

/* Descriptors. */

static void poll_in_vain(int fd)
{
    EXPECT(weft_wait(weft_on_readable(fd), WEFT_NOW), WEFT_ETIMEDOUT);
}

static void poll_new_pipe(int least_number)
{
    int ends[2];
    OK(pipe(ends));
    poll_in_vain(fcntl(ends[0], F_DUPFD, least_number));
}

static void poll_near(void)
{
    poll_new_pipe(0);
}

static void poll_far(void)
{
    poll_new_pipe(FAR_DESCRIPTOR);
}

SCENARIO(find_the_poller)
{
    unsigned before = passes("begin_park");
    begin();
    on(0, poll_near);
    start_on(1, block_for_good);
    await_pass("begin_park", before);
}

SCENARIO(find_a_new_descriptor)
{
    on(0, poll_near);
    hand_over(poll_far, poll_far);
}

/* ThreadSanitizer takes a close that is not ordered after a read of the descriptor for a race. */
static atomic_int tried;

static void read_new_socket(void)
{
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    poke(&tried, ends[0]);
    EXPECT(write(ends[1], "a", 1), 1);
    EXPECT(weft_read(ends[0], &(char){0}, 1, WEFT_NOW), 1);
}

static void close_tried(void)
{
    OK(weft_close(peek(&tried)));
}

SCENARIO(close_after_a_try)
{
    on(1, poll_near);
    begin();
    on(0, read_new_socket);
    on(1, close_tried);
}

/* The eventlog's rings. Their flusher is held, and the scenario flushes for itself. */

#define FLUSHER "flush_until_closed"

static void start_trace(void)
{
    hold_at(FLUSHER);
    OK(weft_trace_start(runtime, "eventlog", &(weft_trace_opts){.classes = WEFT_TRACE_USER}));
    when_held_at(FLUSHER, NULL);
    on(0, yield);
}

static void flush(void)
{
    OK(weft_trace_dump(runtime, NULL));
}

static void write_message(void)
{
    char text[4000];
    snprintf(text, sizeof text, "%*s", (int)sizeof text - 1, "");
    weft_trace_message(text);
}

SCENARIO(flush_a_ring)
{
    start_trace();
    begin();
    on(0, write_payload);
    on(0, write_message);
    flush();
    read_payload();
}

static void fill_a_segment(void)
{
    for (unsigned before = passes("is_needed"); passes("is_needed") == before;)
        write_message();
}

static void fill_the_ring(void)
{
    for (;;)
        write_message();
}

/* The writer comes round to the segment that was flushed, and stops at the next, for which it needs the file's lock. */
SCENARIO(write_over_what_was_flushed)
{
    start_trace();
    on(0, fill_a_segment);
    hold_at("give_back");
    begin();
    start_on(OUTSIDE, flush);
    when_held_at("give_back", write_payload);
    let_go("give_back");
    on(OUTSIDE, nap); /* it has finished the flush */
    hold_at("make_room");
    start_on(0, fill_the_ring);
    when_held_at("make_room", read_payload);
}

/* A port is the one attachment that an OS thread can add while no thread runs. These use a runtime that has none yet. */

static _Atomic(weft_runtime *) portless;

static void open_first_port(void)
{
    OK(weft_port_create(atomic_load_explicit(&portless, memory_order_acquire), &(weft_port *){NULL}));
}

static weft_runtime *create_portless(void)
{
    weft_runtime *rt;
    OK(weft_create(&(weft_config){.caps = 1}, &rt));
    atomic_store_explicit(&portless, rt, memory_order_release);
    return rt;
}

static weft_word have_port_opened(weft_word unused)
{
    begin();
    on(OUTSIDE, open_first_port);
    return unused;
}

SCENARIO(walk_the_attachments_after_a_run)
{
    OK(weft_run(create_portless(), have_port_opened, 0, NULL));
}

SCENARIO(walk_the_attachments_in_a_collection)
{
    weft_runtime *rt = create_portless();
    OK(weft_world_stop(rt, WEFT_NEVER, NULL));
    have_port_opened(0);
    OK(weft_visit_roots(rt, &(weft_visitor){0}));
}
