"""ThreadSanitizer can fail: take the acquire or the release out of a lock or a hand-over, and it reports a race.

The scenarios are in tests/trust/orderings/, where sites.h says how one build serves every mutation."""
import re
from pathlib import Path

import pytest
from conftest import ROOT, run

LIBRARY = "build/fused-thread/lib/libweft.a"
SOURCES = ROOT / "tests/trust/orderings"
RACE_WAS_REPORTED = 66

# For each scenario, the functions whose acquire it rests on, and those whose release. Each is weakened in a run of its
# own. Where two orderings lie side by side, so that either would do, a "+" joins them and they are weakened together.
SCENARIOS = {
    # scheduler.c
    "borrow_from_a_running_thread": ("weft__borrow_begin", "cap_leave"),
    "borrow_from_a_searcher": ("weft__borrow_begin", "cap_step_away"),
    "enter_after_a_borrower": ("cap_announce", "weft__borrow_end"),
    "take_a_capability_from_a_foreign_call": ("take_from_call", "foreign_begin"),
    "wake_a_sleeping_capability": ("native_park", "native_unpark"),
    "claim_a_wait": ("claim_replace", "claim_replace"),
    "see_that_a_thread_waits": ("read_state", "claim_replace"),
    "resume_a_thread_elsewhere": ("is_on_cpu", "annotate_switch"),
    "step_a_thread_elsewhere": ("is_on_cpu", "let_go_of"),
    "find_a_waiter_dropped": ("waiter_withdraw", "waiter_mark_gone"),
    "retire_a_gate_after_a_withdrawal": ("weft_gate_retire", "weft__waiter_withdraw_in_full"),
    "send_to_an_inbox": ("annotate_unseen_acquire", "annotate_unseen_release"),
    "wake_through_a_port": ("attempt_wait+take_wakes", "post+hold_runtime"),
    "address_a_port": ("send_news", "attempt_wait"),
    "lock_the_runtime": ("weft_get_stats", "weft_get_stats"),
    # primitives.c
    "lock_a_gate": ("gate_seize", "gate_release_to"),
    "revoke_a_bias": ("revoke_bias+weft__cap_await_fence", "set_slot+cap_leave"),
    "lock_a_mutex": ("take_if_free", "give_up"),
    "begin_after_a_commit": ("begin_run_of", "write_back"),
    "begin_after_the_clock_has_jumped": ("", "lose_run"),
    "read_what_was_committed_meanwhile": ("read_entry", "write_back"),
    "find_an_attachment": ("weft__attachment_if_any", "weft__attachment_create"),
    "walk_the_attachments_for_a_timer": ("catch_up", ""),
    "force_an_evaluated_thunk": ("weft_thunk_is_evaluated", "thunk_set_state+gate_release_to"),
    "lock_a_pool_of_sparks": ("gate_seize", "gate_release_to"),
    "find_a_spark_under_way": ("thunk_state", "thunk_set_state"),
    # tables.c
    "find_a_new_thread": ("thread_id", "thread_create"),
    "find_a_new_record": ("table_size", "carve"),
    "trade_through_a_depot": ("lock_for_trade", "weft__cache_make_room"),
    "find_a_stack_by_address": ("chunk_carved", "carve"),
    "read_a_label_in_a_census": ("key_of", "swap_label"),
    "read_the_label_of_a_laggard": ("report_laggard", ""),
    "lock_the_labels": ("take_from_table", "take_from_table"),
    "free_a_label_after_its_last_user": ("is_unused", "label_release_many"),
    "free_a_label_after_a_census": ("annotate_unseen_acquire", "annotate_unseen_release"),
    "name_a_new_reason": ("weft_reason_name", "add_name"),
    "find_a_new_capability": ("cap_count", "weft__caps_publish"),
    "count_the_capabilities": ("enabled_caps", "enable_first"),
    "find_the_poller": ("event_source", "weft__source_install"),
    "find_a_new_descriptor": ("follow", "graft"),
    "close_after_a_try": ("outlast_triers", "end_try"),
    "flush_a_ring": ("weft__eventlog_snapshot", "weft__event_end"),
    "write_over_what_was_flushed": ("is_needed", "give_back"),
    "walk_the_attachments_after_a_run": ("weft__attachments_run_ended", ""),
    "walk_the_attachments_in_a_collection": ("visit_roots", ""),
}

# The acquires and releases whose loss no scenario can show, and why.
UNJUDGED = {
    ("head_of", "acquire"): "Its partner is Linux, which writes the samples.",
    ("drain", "release"): "Its partner is Linux, which writes over the samples that have been read.",
    ("end_hold", "release"): "It passes on what hold() acquired. hold() has released that too, and ThreadSanitizer "
                             "lets a relaxed store carry an earlier release on, as C does not.",
}

# ThreadSanitizer was rewritten after gcc 12. In that of gcc 14 these mutations go unreported: the second because it
# has forgotten the earlier access, and the first for a reason that is not known.
MISSED_AFTER_GCC_12 = ("resume_a_thread_elsewhere", "write_over_what_was_flushed")

MUTATIONS = [(scenario, half, group) for scenario, groups in SCENARIOS.items()
             for half, group in zip(("acquire", "release"), groups) if group]


def list_sites(program: Path) -> str:
    """The file that sites_load() reads. An annotation goes by its own name alone. If it were weakened along with the
    function around it, one that vouched for that function's atomics would go unnoticed."""
    code = run("objdump", "-d", "--no-show-raw-insn", program).stdout
    calls = re.findall(r"^ *(\w+):\s+(?:call|bl)\s+\w+ <__wrap_(\w+)>\n(?= *(\w+):)", code, re.MULTILINE)
    frames = run("addr2line", "-afie", program, input="\n".join(call for call, _, _ in calls)).stdout
    chains = re.split(r"^0x\w+\n", frames, flags=re.MULTILINE)[1:]
    return "".join(f"{after} {function}\n" for (_, callee, after), chain in zip(calls, chains, strict=True)
                   for function in chain.splitlines()[::2]
                   if callee not in ("__tsan_acquire", "__tsan_release") or function.startswith("annotate_"))


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orderings")
    run("scons", "-Qs", "sanitize=thread", LIBRARY, cwd=ROOT, timeout=900)
    gcc = ["gcc", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", f"-I{ROOT}/include", "-fPIE"]
    run(*gcc, "-O2", "-c", SOURCES / "sites.c", cwd=folder)
    wrapped = re.findall(r"__wrap_(\w+)", run("nm", folder / "sites.o").stdout)
    run(*gcc, "-fsanitize=thread", "-pie", *sorted(set(SOURCES.glob("*.c")) - {SOURCES / "sites.c"}), "sites.o",
        ROOT / LIBRARY, "-lurcu-bp", "-lurcu-common", "-luring", *(f"-Wl,--wrap={name}" for name in wrapped),
        "-o", "orderings", cwd=folder)
    (folder / "sites").write_text(list_sites(folder / "orderings"))

    def play_one(*arguments, options=""):
        return run(folder / "orderings", "sites", *arguments, cwd=folder, status=None, timeout=60,
                   env={"TSAN_OPTIONS": f"halt_on_error=1 atexit_sleep_ms=0 {options}"})
    return play_one


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_library_as_it_is_has_no_race(play, scenario):
    done = play(scenario)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


@pytest.mark.parametrize("scenario, half, group", MUTATIONS)
def test_a_weakened_ordering_is_reported(play, scenario, half, group):
    done = play(scenario, half, *group.split("+"), options="symbolize=0")
    if done.returncode == 0 and scenario in MISSED_AFTER_GCC_12 and int(run("gcc", "-dumpversion").stdout[:2]) > 12:
        pytest.xfail("this ThreadSanitizer misses it")
    assert done.returncode == RACE_WAS_REPORTED and "data race" in done.stderr, (
        done.stderr or f"without the {half} in {group}, something else still orders the steps of {scenario}")


def orderings_in_source():
    """Each acquire and release that the source spells out, with the function that it is in."""
    for path in [*ROOT.glob("sched/**/*.[ch]"), *ROOT.glob("include/**/*.h")]:
        for name, body in re.findall(r"^(?:\w[^\n]*?)?(\w+)\((?:[^{};()]|\([^{};]*?\))*\)\n\{\n(.*?)^\}",
                                     path.read_text(), re.MULTILINE | re.DOTALL):
            for order in re.findall(r"(?:memory_order|__atomic)_(acquire|release|acq_rel)\b", body.lower()):
                yield from ((name, half) for half in ("acquire", "release") if order in (half, "acq_rel"))


def test_every_acquire_and_release_is_weakened_or_has_a_reason_not_to_be():
    found = set(orderings_in_source())
    weakened = {(function, half) for _, half, group in MUTATIONS for function in group.split("+")}
    unexplained, gone = sorted(found - weakened - set(UNJUDGED)), sorted(set(UNJUDGED) - found)
    assert not unexplained, f"give each of these a scenario, or a reason in UNJUDGED: {unexplained}"
    assert not gone, f"these are in UNJUDGED, but no longer in the source: {gone}"
