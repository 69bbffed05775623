"""The `weft` command, on GHC's logs and on made ones whose answers are known."""
import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import BUILD, ROOT, run
from eventlogs import (DELAY, FINISHED, GC_END, GC_START, GHC_LOG, LOCK, MARKER, MESSAGE, MVAR, NO_CAP, PIPE, SIZES,
                       TASK_CREATE, TASK_DELETE, TICKET_9003, VARIABLE, WEFT, YIELD, Log, ghc_events, pick, shown,
                       weft_json)

# Test logs of the ghc-events project, with an expected.json of their counts. They are not part of weft.
SAMPLES = Path(os.environ.get("WEFT_GHC_SAMPLES", ROOT.parent / "shared/eventlogs"))
HOSTILE = b'</text><b a="1">&\';\n\x1b[31m\\\xff\0\xef\xbf\xbf\xe4\xb8\x96'


def story(client: bytes = b"client") -> Log:
    """A request of 1,000 ns: it runs 150, waits 300 for a lock, queues 450 behind a hog and is paused for 100."""
    log = Log().record(0, NO_CAP, b"counter 0 faults")
    log.create(0, 0, 1, client).create(0, 0, 2, b"hog").run(0, 0, 1).record(0, 0, b"span " + client)
    log.record(100, 0, b"counts 7 0 3").stop(100, 0, 1, info=LOCK | DELAY).run(100, 0, 2)
    log.wake(400, 0, 1).add(500, 1, GC_START).add(600, 1, GC_END).add(700, 0, MARKER, text=client)
    log.add(800, 0, MESSAGE, text=b"weft-census threads=2").add(801, 0, MESSAGE, text=b"weft-census " + client)
    log.record(940, 0, b"counts 5 1 40").run(950, 1, 1).record(1000, 1, b"end")
    log.stop(1000, 1, 1, info=PIPE).record(1500, 0, b"waker 1").wake(1500, 0, 1).stop(1520, 0, 2, FINISHED)
    return log.run(1520, 0, 1).stop(2000, 0, 1, FINISHED)


def test_report_accounts_for_every_nanosecond(tmp_path):
    report = weft_json("report", story().save(tmp_path))
    assert pick(report["caps"], "running_ns", "paused_ns", "idle_ns") == [(2000, 0, 0), (50, 100, 1850)]
    assert pick(report["labels"], "label", "running_ns", "runnable_ns", "blocked_ns", "counters") == [
        ("hog", 1420, 100, 0, {"faults": 40}), ("client", 630, 570, 800, {"faults": 3})]
    assert pick(report["longest_waits"], "duration_ns", "reasons", "ended_by", "ended_by_thread") == [
        (500, "pipe", "(timer)", None), (300, "lock|delay", "hog", 2)]
    assert pick([report["wake_to_run"], report["first_runs"]], "count", "total_ns", "max_ns") == [
        (4, 670, 550), (2, 100, 100)]
    assert (report["threads"], report["migrations"], report["pauses"]["total_ns"]) == (2, 2, 100)
    assert report["counters"] == {"names": ["faults"], "readings": 2, "scaled_readings": 1, "cost_ns": 12}
    assert report["census"]["lines"] == ["threads=2", "client"]


def test_slowest_splits_a_span_into_its_causes(tmp_path):
    [span] = weft_json("report", "--slowest", story().save(tmp_path))["slowest"]
    assert (span["duration_ns"], span["running_ns"], span["paused_ns"]) == (1000, 150, 100)
    assert span["behind"] == [{"label": "hog", "time_ns": 450}]
    assert span["blocked"] == [{"reasons": "lock|delay", "chain_from": "hog", "time_ns": 300}]


def test_a_late_timer_counts_as_time_behind_whoever_held_the_capability(tmp_path):
    log = Log().create(0, 0, 1).create(0, 0, 2, b"first").create(0, 0, 3, b"hog").run(0, 0, 1).record(0, 0, b"span s")
    log.stop(0, 0, 1, info=DELAY).run(0, 0, 2).stop(130, 0, 2).run(130, 0, 3).stop(1000, 0, 3)
    log = log.record(1000, 0, b"waker 1 900").wake(1000, 0, 1).run(1000, 0, 1).record(1000, 0, b"end").save(tmp_path)
    [span] = weft_json("report", "--slowest", log)["slowest"]
    assert (span["blocked_ns"], pick(span["behind"], "label", "time_ns")) == (100, [("hog", 870), ("first", 30)])
    assert weft_json("report", log)["wake_to_run"]["max_ns"] == 900


def test_percentiles_and_rankings_hold_over_many_waits(tmp_path):
    log = Log().create(0, 0, 1)
    for n in range(1, 2001):
        start, latency = n * 10**7, n * 7919 % 2000 * 1000 + 1000
        log.run(start - 5, 0, 1).stop(start - 4, 0, 1).wake(start, 0, 1)
        log.run(start + latency, 0, 1).stop(start + 2 * latency, 0, 1, YIELD)
    report = weft_json("report", "--top", 3, log.save(tmp_path))
    for key, exact in (("p50_ns", 1000e3), ("p90_ns", 1800e3), ("p99_ns", 1980e3)):
        assert report["wake_to_run"][key] == pytest.approx(exact, rel=0.016)
    assert sum(bar["count"] for bar in report["wake_to_run"]["histogram"]) == 2001  # and its first run
    assert [row["duration_ns"] for row in report["longest_runs"]] == [2000_000, 1999_000, 1998_000]


def test_show_filters(tmp_path):
    log = story().save(tmp_path)
    assert pick(shown(log, "--reasons", "Delay, mvar"), "time_ns", "event") == [(100, "stop"), (400, "wakeup")]
    assert pick(shown(log, "--thread", 1, "--from", "1.5us", "--to", "1600 ns"), "event") == [("wakeup",), ("run",)]
    assert {line["thread"] for line in shown(log, "--thread", "hog")} == {2}
    assert "it has lock|pipe" in run(WEFT, "show", "--reasons", "lcok", log, status=2).stderr
    for absent in ("3", "hgo"):
        assert f" {absent};" in run(WEFT, "show", "--thread", absent, log, status=2).stderr
    assert shown(log, "--thread", "hog", "--from", "1s") == []


def test_show_finds_a_label_that_is_a_number(tmp_path):
    log = Log().create(0, 0, 1, b"8080").create(0, 0, 2, b"other").run(1, 0, 1).save(tmp_path)
    assert pick(shown(log, "--thread", "8080"), "event", "thread") == [("label", 1), ("run", 1)]


def wait_for_lock(log, time, cap, thread, address, owner):
    log.run(time, cap, thread).record(time + 1, cap, b"wait 0 %x %x" % (owner, address))
    return log.stop(time + 2, cap, thread, MVAR, LOCK)


def with_threads(*labels):
    log = Log()
    for thread, label in enumerate(labels, 1):
        log.create(0, 0, thread, label)
    return log


@pytest.mark.parametrize("heir_runs_at", [25, 50], ids=["as the victim arrives", "later"])
def test_a_wait_is_not_laid_to_a_thread_that_only_barged_in(tmp_path, heir_runs_at):
    log = with_threads(b"barger", b"heir", b"victim").run(1, 0, 1)
    wait_for_lock(log, 10, 1, 2, 0xA, owner=1).wake(20, 0, 2)
    wait_for_lock(log, 30, 2, 3, 0xA, owner=1)  # the barger has taken it again
    log.stop(40, 0, 1, MVAR, PIPE)  # and has left it free, with no event
    log.run(heir_runs_at, 1, 2).wake(10_000, 1, 3)
    waits = weft_json("report", log.save(tmp_path))["waits"]
    assert ("victim", "heir") in pick(waits, "label", "chain_from")


def test_a_holder_is_not_blamed_for_the_time_after_a_wait_had_timed_out(tmp_path):
    log = with_threads(b"owner", b"heir", b"quitter").run(1, 0, 1)
    wait_for_lock(log, 10, 1, 2, 0xA, owner=1)
    wait_for_lock(log, 20, 1, 3, 0xA, owner=1).wake(1000, 0, 2).record(1010, 1, b"waker 1 900").wake(1010, 1, 3)
    [lock] = weft_json("report", log.save(tmp_path))["objects"]
    assert (lock["blocked_ns"], pick(lock["holders"], "label", "blocked_ns")) == (988 + 88, [("owner", 988 + 88)])


def test_a_cycle_is_found_though_a_thread_barged_in(tmp_path):
    log = with_threads(b"barger", b"heir", b"victim").run(1, 0, 1)
    wait_for_lock(log, 10, 1, 2, 0xA, owner=1).wake(20, 0, 2)
    wait_for_lock(log, 30, 2, 3, 0xA, owner=1)
    wait_for_lock(log, 50, 1, 2, 0xB, owner=3).stop(100, 0, 1, FINISHED)
    [cycle] = weft_json("report", log.save(tmp_path))["cycles"]
    assert sorted(pick(cycle["threads"], "label")) == [("heir",), ("victim",)]


def test_one_of_several_readers_is_not_taken_for_the_holder(tmp_path):
    log = with_threads(b"writer", b"slow reader", b"quick reader", b"next writer").run(1, 0, 1)
    for thread in (2, 3, 4):
        wait_for_lock(log, 10 * thread, 1, thread, 0xA, owner=1)
    log.wake(50, 0, 2).wake(51, 0, 3).stop(52, 0, 1, FINISHED).run(53, 0, 2)
    wait_for_lock(log, 60, 1, 3, 0xB, owner=4).wake(10_000, 0, 4)  # the quick one has finished reading
    report = weft_json("report", log.save(tmp_path))
    assert report["cycles"] == [] and ("next writer", "slow reader") in pick(report["waits"], "label", "chain_from")


def test_the_summary_counts_stops_by_reason_and_not_by_ghcs_code(tmp_path):
    stops = run(WEFT, "report", story().save(tmp_path)).stdout.splitlines()[1]
    assert sorted(stops.removeprefix("Stops: ").split(", ")) == ["1 lock|delay", "1 pipe", "2 finished"]


def test_a_thread_from_before_the_trace_has_no_first_run(tmp_path):
    log = Log().record(0, 0, b"id 4000001 1").create(0, 0, 1).record(0, 0, b"id 4000002").create(0, 0, 2)
    log.run(5, 0, 1).stop(900, 0, 1, FINISHED).run(900, 0, 2)
    report = weft_json("report", log.save(tmp_path))
    assert pick([report["wake_to_run"]], "count", "max_ns") == [(1, 900)]
    assert report["longest_runs"][0]["thread"] == 0x4000001


def convoy() -> Log:
    """"owner" keeps a lock for 90 ns, and then three clients pass it on: after 10, 500 and 10 ns."""
    log = Log().record(0, NO_CAP, b"name a0 accounts").create(0, 0, 1, b"owner")
    for thread, label in ((2, b"quick"), (3, b"slow"), (4, b"quick"), (5, b"last")):
        log.create(0, 0, thread, label).run(10, 0, thread).record(10, 0, b"span s").record(10, 0, b"wait 0 1 a0")
        log.stop(10, 0, thread, info=LOCK)
    for start, end, thread in ((10, 100, 1), (100, 110, 2), (110, 610, 3), (610, 620, 4)):
        log.run(start, 0, thread).record(start, 0, b"end").wake(end, 0, thread + 1).stop(end, 0, thread, FINISHED)
    return log.run(620, 0, 5).record(620, 0, b"end").stop(620, 0, 5, FINISHED)


def test_each_holder_is_blamed_for_the_waiting_that_it_caused(tmp_path):
    log = convoy().save(tmp_path)
    report = weft_json("report", log)
    [lock] = report["objects"]
    assert pick([lock], "object", "waits", "blocked_ns", "most_waiters") == [("accounts", 4, 1400, 4)]
    assert pick(lock["holders"], "label", "blocked_ns") == [("slow", 2 * 500), ("owner", 4 * 90), ("quick", 30 + 10)]
    assert sorted(pick(report["waits"], "blocked_ns", "ended_by", "chain_from")) == [
        (90, "owner", "owner"), (100, "quick", "owner"), (600, "slow", "slow"), (610, "quick", "slow")]
    slowest = weft_json("report", "--slowest", log)["slowest"][0]
    assert pick(slowest["blocked"], "object", "chain_from", "time_ns") == [
        ("accounts", "slow", 500), ("accounts", "owner", 90), ("accounts", "quick", 20)]
    assert [line["object"] for line in shown(log, "--thread", "last") if "object" in line] == ["accounts"]


def test_a_stop_with_no_record_waits_for_what_its_slot_holds(tmp_path):
    log = Log().create(0, 0, 1).create(0, 0, 2).create(0, 0, 1025)
    log.run(1, 0, 1).record(1, 0, b"wait 0 0 a0").stop(1, 0, 1, info=LOCK)
    log.run(2, 0, 2).stop(2, 0, 2, info=LOCK).run(3, 0, 1025).stop(3, 0, 1025, info=LOCK)
    assert [line.get("object") for line in shown(log.save(tmp_path), "-r", "lock")] == ["0xa0", None, "0xa0"]


def test_a_cycle_is_found_from_whichever_wait_ends_first(tmp_path):
    def crossed() -> Log:
        log = Log().create(0, 0, 1).create(0, 0, 2).create(0, 0, 3).create(0, 0, 4)
        for thread, waits in ((4, b"wait 0 1 a0"), (1, b"wait 0 2 b0"), (2, b"wait 0 1 a0")):
            log.run(5, 0, thread).record(5, 0, waits).stop(5, 0, thread, info=LOCK)
        return log

    thrown = crossed().run(10, 0, 3).wake(20, 0, 4).wake(50, 0, 2).wake(60, 0, 1)
    for log, ended_by in ((crossed().run(50, 0, 3), "(still waiting)"), (thrown, "(no label)")):
        [cycle] = weft_json("report", log.save(tmp_path))["cycles"]
        assert (cycle["duration_ns"], cycle["ended_by"]) == (45, ended_by)
        assert sorted(pick(cycle["threads"], "thread", "holder")) == [(1, 2), (2, 1)]


def test_slowest_gives_the_same_answer_however_many_spans_it_follows(tmp_path):
    log, time = Log(), 0
    for thread in range(1, 41):
        log.create(0, 0, thread, b"label %d" % (thread % 7))
    for turn in range(2000):
        thread = turn % 40 + 1
        log.run(time, 0, thread).record(time, 0, b"end" if turn % 120 >= 80 else b"span s")
        log.stop(time := time + turn * 7919 % 101, 0, thread, YIELD)
    few, many = (weft_json("report", "--slowest", "-n", n, log.save(tmp_path))["slowest"] for n in (1, 2000))
    assert len(many) > 1000 and few[0]["duration_ns"] == many[0]["duration_ns"] and few[0] in many
    for span in many:
        assert span["running_ns"] + sum(row["time_ns"] for row in span["behind"]) == span["duration_ns"]


def test_a_counter_that_never_ran_is_not_called_zero(tmp_path):
    log = Log().record(0, NO_CAP, b"counter 0 cycles").record(0, NO_CAP, b"counter 1 misses").create(0, 0, 1)
    log = log.run(0, 0, 1).record(5, 0, b"counts 1 4 0 0").stop(5, 0, 1, FINISHED).save(tmp_path)
    assert weft_json("report", log)["labels"][0]["counters"] == {"cycles": 0, "misses": None}
    assert run(WEFT, "report", log).stdout.count("not counted") == 1


def test_export_has_stop_reasons_queue_lengths_and_tracks_by_label(tmp_path):
    events = weft_json("export", story().save(tmp_path))["traceEvents"]
    [client] = [e["pid"] for e in events if e["name"] == "process_name" and e["args"]["name"] == "client"]
    assert [(e["ts"], e["args"]["stop"]) for e in events if e["ph"] == "X" and e["pid"] == client] == [
        (0, "lock|delay"), (0.95, "pipe"), (1.52, "finished")]
    assert [(e["ts"], e["args"]["threads"]) for e in events if e["name"] == "run queue 0"] == [
        (0, 1), (0, 2), (0, 1), (0.1, 0), (0.4, 1), (0.95, 0), (1.5, 1), (1.52, 0)]
    assert [e["args"]["threads"] for e in events if e["name"] == "blocked" and e["pid"] == client] == [1, 0, 1, 0]


def test_export_draws_runs_and_arrows(tmp_path):
    events = weft_json("export", story().save(tmp_path))["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert [(tracks[e["tid"]], e["ts"], e["dur"]) for e in events if e["ph"] == "X" and e["name"] == "client"
            and e["pid"] == 1] == [
        ("cap 0", 0, 0.1), ("cap 1", 0.95, 0.05), ("cap 0", 1.52, 0.48)]
    assert [(e["ph"], tracks[e["tid"]], e["ts"]) for e in events if e.get("cat") == "wakeup" and e["id"] == 1] == [
        ("s", "cap 0", 0.4), ("f", "cap 1", 0.95)]
    assert run(WEFT, "export", "--folded", "--to", "1us", tmp_path / "made.eventlog").stdout == (
        "client;client;lock|delay 1\nclient;client;runnable 1\nhog;runnable 1\n")


def test_labels_stay_text_in_every_output(tmp_path):
    log = story(HOSTILE).save(tmp_path)
    as_text = HOSTILE.replace(b"\0", b"\xff").decode(errors="replace")
    assert as_text in [row["label"] for row in weft_json("report", log)["labels"]]
    assert as_text in [line.get("label") for line in shown(log)]
    assert as_text in [event["name"] for event in weft_json("export", log)["traceEvents"]]
    picture = ElementTree.fromstring(run(WEFT, "report", "--svg", log).stdout)
    assert {node.tag.split("}")[1] for node in picture.iter()} == {"svg", "style", "rect", "title", "text"}
    assert '</text><b a="1">&' in "".join(picture.itertext())
    folded = run(WEFT, "export", "--folded", log).stdout.splitlines()
    assert sorted(line.count(";") for line in folded) == [1, 1, 1, 2, 2]
    for command in (["report"], ["report", "--slowest"], ["show"]):
        text = run(WEFT, *command, log).stdout
        assert "\x1b" not in text and r"\x0a\x1b[31m" in text and "世" in text


def test_a_label_cannot_reverse_its_line_or_reach_the_terminal_through_pprof(tmp_path):
    log = story("a\u202e\u2067\x1b".encode()).save(tmp_path)
    run(WEFT, "export", "--pprof", "-o", tmp_path / "profile", log)
    for output in (run(WEFT, "report", log).stdout.encode(), (tmp_path / "profile").read_bytes()):
        assert rb"a\u202e\u2067\x1b" in output and "\u202e".encode() not in output


@pytest.mark.parametrize("undeclared, meanings", [
    ((MARKER, TICKET_9003), "mvar thunk read delay throw_to other other"),
    ((TICKET_9003,), "mvar mvar_read thunk write other throw_to other"),
    ((), "mvar thunk read delay throw_to other mvar_read"),
])
def test_the_header_alone_decides_the_dialect(tmp_path, undeclared, meanings):
    log = Log(None, {kind: size for kind, size in SIZES.items() if kind not in undeclared}).create(0, 0, 1)
    for code in (7, 8, 9, 11, 18, 19, 20):
        log.run(code, 0, 1).stop(code, 0, 1, code)
    assert [line["code"] for line in shown(log.save(tmp_path)) if "code" in line] == meanings.split()


def test_a_ghc_log_reads_as_in_ghc_events():
    report, lines = weft_json("report", GHC_LOG), ghc_events(GHC_LOG)
    assert (report["events"], report["truncated"]) == (len(lines), False)
    for key, phrase in {"mvar": "blocked on an MVar", "mvar_read": "blocked reading an MVar", "stm": "STM retry",
                        "finished": "thread finished", "foreign": "foreign call", "throw_to": "globalis"}.items():
        assert report["stops"][key] == sum(phrase in line for line in lines) > 0
    assert [line["time_ns"] for line in shown(GHC_LOG)] == [int(line.split(":")[0]) for line in lines]
    assert "échoer" in [row["label"] for row in report["labels"]] and report["pauses"]["count"] > 0


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="WEFT_GHC_SAMPLES names no folder")
def test_the_ghc_events_samples():
    for name, expected in json.loads((SAMPLES / "expected.json").read_text()).items():
        report = weft_json("report", SAMPLES / name)
        report["stops"] = {key: count for key, count in report["stops"].items() if count}
        assert {key: report[key] for key in expected} == expected, name
    assert pick([weft_json("report", SAMPLES / "ghc-9.2-events.eventlog")["pauses"]], "count", "total_ns") == [
        (63, 873_917)]


def test_ghcs_backdated_events_keep_their_times(tmp_path):
    log = Log(None).create(0, 0, 1).create(150, 1, 2)
    for time in range(200, 1200):
        log.add(time, 0, MESSAGE, text=b"spinning")
    log = log.add(100, 0, GC_START).add(1500, 0, MESSAGE, text=b"sums").add(1300, 0, GC_END).save(tmp_path)
    assert pick([weft_json("report", log)["pauses"]], "count", "total_ns") == [(1, 1200)]
    times = [line["time_ns"] for line in shown(log)]
    assert times == sorted(times) and len(times) == 1005


def test_ghcs_start_and_stop_messages_are_spans(tmp_path):
    log = Log(None).create(0, 0, 1).create(0, 0, 2).run(0, 0, 1)
    for time, text in ((10, b"START a"), (20, b"START b"), (30, b"START c"), (50, b"STOP a"), (90, b"STOP b")):
        log.add(time, 0, MESSAGE, text=text)
    log.stop(100, 0, 1).run(100, 0, 2).add(230, 0, MESSAGE, text=b"STOP c").add(240, 0, MESSAGE, text=b"STOP d")
    slowest = weft_json("report", "--slowest", log.save(tmp_path))["slowest"]
    assert pick(slowest, "name", "duration_ns", "blocked_ns", "finished") == [
        ("c", 200, 130, True), ("b", 70, 0, True), ("a", 40, 0, True)]


def test_sparks_are_summed_over_the_capabilities(tmp_path):
    counters, create = 34, 35
    log = Log(None, {**SIZES, counters: 56, create: 0}).add(1, 0, counters, "7Q", 1, 0, 0, 0, 0, 0, 1).add(2, 0, create)
    log.add(3, 0, counters, "7Q", 20, 1, 2, 3, 4, 5, 0).add(3, 1, counters, "7Q", 0, 0, 0, 8, 0, 0, 0)
    assert weft_json("report", log.save(tmp_path))["sparks"] == {
        "created": 20, "dud": 1, "overflowed": 2, "converted": 11, "collected": 4, "fizzled": 5}


def test_unknown_types_and_longer_events_are_skipped_by_size(tmp_path):
    log = Log(None, {**SIZES, 300: 5, 301: VARIABLE, 1: 12}).create(0, 0, 1).add(1, 0, 300, text=b"12345")
    log.add(2, 0, 301, text=b"abc").add(3, 0, 1, "IQ", 1, 0).stop(4, 0, 1, FINISHED)
    assert pick([weft_json("check", log.save(tmp_path))], "events", "valid") == [(5, True)]


def test_a_log_cut_anywhere_is_read_up_to_the_cut(tmp_path):
    whole, counts = bytes(story()), []
    for size in [*range(1, len(whole), 9), len(whole) - 1]:
        (tmp_path / "cut").write_bytes(whole[:size])
        done = run(WEFT, "check", "--json", tmp_path / "cut")
        assert json.loads(done.stdout)["truncated"] and "cut off" in done.stderr
        counts.append(json.loads(done.stdout)["events"])
    assert counts == sorted(counts) and set(counts) == set(range(counts[-1] + 1))


def test_a_whole_log_with_a_wrong_byte_is_never_called_cut_off(tmp_path):
    whole = bytes(Log(sizes={kind: SIZES[kind] for kind in (0, 18, 44)}).create(0, 0, 1, b"ab").create(0, 1, 2))
    for place in range(len(whole)):
        for change in (0x01, 0x10):
            (tmp_path / "log").write_bytes(whole[:place] + bytes([whole[place] ^ change]) + whole[place + 1:])
            done = run(WEFT, "check", tmp_path / "log", status=None)
            assert " cut" not in done.stdout + done.stderr.replace(str(tmp_path), ""), (place, change)


def test_an_end_mark_inside_the_last_block_ends_the_log(tmp_path):
    log = Log().create(0, 0, 1)
    log.blocks[0] += b"\xff\xff"
    (tmp_path / "ghc-9.2").write_bytes(bytes(log)[:-2])
    (tmp_path / "cut").write_bytes(bytes(Log().create(0, 0, 0xFFFF))[:-2])
    assert [weft_json("check", tmp_path / name)["truncated"] for name in ("ghc-9.2", "cut")] == [False, True]


def test_damage_costs_one_block_and_is_reported(tmp_path):
    log = Log().create(0, 1, 1).add(1, 1, 999).create(2, 1, 2).create(3, 0, 3).save(tmp_path)
    report = weft_json("report", log, status=1)
    assert report["threads"] == 2 and "undeclared type" in report["damage"]


def running() -> Log:
    return Log().create(0, 0, 1).create(0, 0, 2).run(1, 0, 1)


@pytest.mark.parametrize("log, fault", [
    (running().run(2, 1, 1), "running on another capability"),
    (running().run(2, 0, 2), "already running a thread"),
    (running().stop(2, 0, 2), "not running it"),
    (running().wake(2, 1, 1), "woken while it is running"),
    (running().run(2, 1, 3), "runs before it is created"),
    (running().create(2, 1, 1), "created while it exists"),
    (running().stop(2, 0, 1, FINISHED).wake(3, 1, 1), "woken after it has finished"),
    (running().stop(2, 0, 1, FINISHED).create(3, 1, 1), "created again"),
    (running().stop(0, 0, 1), "earlier than the event before"),
    (running().create(2, NO_CAP, 3), "outside any capability"),
    (running().add(2, NO_CAP, TASK_DELETE, "Q", 1), "task that does not exist"),
    (running().add(2, NO_CAP, TASK_CREATE, "QHQ", 1, 0, 9).add(3, NO_CAP, TASK_CREATE, "QHQ", 2, 0, 9), "in use"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_check_names_each_fault(tmp_path, log, fault):
    assert fault in run(WEFT, "check", log.save(tmp_path), status=1).stdout


@pytest.mark.parametrize("content, cause", [
    (b"", "empty"), (b"#!/bin/sh\n", "not an eventlog"), (b"\x1f\x8b\x08", "gzip"), (b"hdrbhetbnonsense", "damaged"),
    (bytes(Log("weft-reasons/3 0:mvar")), "another version"), (bytes(Log(None, {0: 8})), "GHC 6.12"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    assert cause in run(WEFT, "report", tmp_path / "file", status=2).stderr


def test_a_pipe_reads_like_a_file():
    piped = subprocess.run([WEFT, "report", "--json", "-"], input=GHC_LOG.read_bytes(), capture_output=True, check=True)
    assert json.loads(piped.stdout)["longest_waits"] == weft_json("report", GHC_LOG)["longest_waits"]


def test_bad_usage_and_bad_output_are_refused(tmp_path):
    log = story().save(tmp_path)
    for arguments in ([], ["repotr"], ["report", "--top", 0, log], ["show", "--from", "soon", log], ["record"],
                      ["report", tmp_path], ["report", log, log], ["export", "-o", log, log],
                      ["report", "-o", "/dev/full", log], ["record", "-o", tmp_path / "no/log", "true"]):
        assert run(WEFT, *arguments, status=2).stderr
    assert log.read_bytes() == bytes(story())


def test_record_passes_on_the_status_and_notices_a_missing_log(tmp_path):
    assert "wrote no log" in run(WEFT, "record", "--", "true", status=2, cwd=tmp_path).stderr
    run(WEFT, "record", "sh", "-c", "exit 7", status=7, cwd=tmp_path)
    run(WEFT, "record", "--", tmp_path / "missing", status=127, cwd=tmp_path)


def test_the_manual_page_names_every_option():
    manual = (ROOT / "perf/tool/weft.1").read_text().replace("\\-", "-")
    for command in ("record", "report", "show", "check", "export", "ps", "top"):
        usage = run(WEFT, command, "--help").stdout
        assert "Examples:" in usage
        assert not [option for option in re.findall(r"^  (?:-\w, )?(--[\w-]+)", usage, re.M) if option not in manual]


def test_the_reader_survives_a_short_seeded_fuzzing(tmp_path):
    for extra in range(9):  # an input's size picks the subcommand
        (tmp_path / f"story{extra}").write_bytes(bytes(story(HOSTILE + b"x" * extra).create(2000, 0, 9, b"y")))
        (tmp_path / f"convoy{extra}").write_bytes(bytes(convoy().create(2000, 0, 9, b"y" * (extra + 1))))
    (tmp_path / "ghc").write_bytes(GHC_LOG.read_bytes()[:6000])
    run(BUILD / "fuzz/reader", "-seed=1", "-runs=3000", "-timeout=20", tmp_path, cwd=tmp_path)


def test_a_version_1_log_opens_whole():
    log = ROOT / "tests/scripts/data/weft-1.eventlog"
    report = weft_json("report", log)
    assert pick([report], "version", "events", "threads", "truncated", "damage") == [(1, 129, 5, False, None)]
    assert pick(report["labels"], "label", "running_ns", "runnable_ns", "blocked_ns", "counters") == [
        ("(no label)", 210410, 71967, 2120320, {"page-faults": 2}),
        ("auditor", 64059, 183289, 1996844, {"page-faults": 6}),
        ("handler", 52724, 209008, 6440415, {"page-faults": 0})]
    assert pick(report["waits"][:1], "reasons", "ended_by", "chain_from", "blocked_ns") == [
        ("mutex", "handler", "auditor", 3894053)]
    assert len(report["census"]["lines"]) == 4
    assert pick(weft_json("report", "--slowest", log)["spans"], "name", "count") == [("request", 3)]
    assert re.search(r"^handler;request;.+;mutex 58\d\d$", run(WEFT, "export", "--folded", log).stdout, re.M)
    assert weft_json("check", log)["valid"]
