"""Logs of real runs, judged by ghc-events and by the `weft` command."""
import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from conftest import BUILD, ROOT, compile_program, run
from eventlogs import WEFT, assert_valid, ghc_events, shown, weft_json


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return compile_program(ROOT / "tests/scripts/data/traced.c", tmp_path_factory.mktemp("traced") / "traced")


def record(folder, *command, options=()):
    run(WEFT, "record", *options, "--", *command, cwd=folder)
    return folder / "weft.eventlog"


def labels_of(report):
    return {row["label"]: row for row in report["labels"]}


def wakers_of(report):
    return {(row["label"], row["reasons"], row["ended_by"]) for row in report["waits"]}


@pytest.fixture(scope="module")
def busy_log(traced, tmp_path_factory):
    return record(tmp_path_factory.mktemp("busy"), traced, "busy")


def test_a_busy_run_passes_the_validators(busy_log):
    assert_valid(busy_log)
    report = weft_json("report", busy_log)
    assert report["threads"] == report["stops"]["finished"] > 1000 and report["migrations"] > 400
    assert {("ring", "mvar", "ring"), ("racer", "delay", "(timer)"), ("killer", "join", "doomed"),
            ("idler", "mvar", "(scheduler)")} <= wakers_of(report)
    assert "mvar|join|delay" in [row["reasons"] for row in report["reasons"]]
    assert any(line.endswith("café ?") for line in ghc_events(busy_log))


def test_a_threads_times_rise_strictly_across_capabilities(busy_log):
    last = {}
    for line in shown(busy_log):
        if line["event"] in ("create", "run", "stop", "wakeup", "migrate"):
            assert line["time_ns"] > last.get(line["thread"], 0)
            last[line["thread"]] = line["time_ns"]


@pytest.mark.parametrize("policy", ["ghc", "go"])
def test_every_policy_and_a_changing_capability_count_pass_them(traced, tmp_path, policy):
    run(traced, "resize", env={"WEFT_EVENTLOG": str(tmp_path / "log"), "WEFT_POLICY": policy})
    assert_valid(tmp_path / "log")


def test_logs_survive_a_merge_with_their_records(traced, busy_log, tmp_path):
    logs = [busy_log, record(tmp_path, traced, "second")]
    run("ghc-events", "merge", tmp_path / "merged", *reversed(logs))
    assert_valid(tmp_path / "merged")
    assert weft_json("check", tmp_path / "merged")["events"] == sum(weft_json("check", log)["events"] for log in logs)
    before, after = (weft_json("report", "--slowest", log)["spans"] for log in (busy_log, tmp_path / "merged"))
    assert before == after and before[0]["count"] == 2400


def test_a_second_runtime_gets_a_file_of_its_own(traced, tmp_path):
    record(tmp_path, traced, "second")
    assert [weft_json("report", tmp_path / name)["threads"] for name in ("weft.eventlog", "weft.eventlog.2")] == [1, 0]


def test_exit_without_destroy_leaves_a_whole_log(traced, tmp_path):
    log = record(tmp_path, traced, "exit")
    assert not weft_json("report", log)["truncated"] and "café ?" in [line.get("text") for line in shown(log)]


@pytest.mark.parametrize("scene, settings", [("late", {}), ("flight", {"WEFT_EVENTLOG": "log", "WEFT_FLIGHT": "64k"})])
def test_a_log_from_the_middle_of_a_run_is_whole(traced, tmp_path, scene, settings):
    run(traced, scene, cwd=tmp_path, env=settings)
    for number in (1, 2, 3):
        assert_valid(tmp_path / f"{number}.eventlog")
        assert ("idler", "mvar", "(still waiting)") in wakers_of(weft_json("report", tmp_path / f"{number}.eventlog"))


def test_a_deadlock_dumps_the_flight_recorder(traced, tmp_path):
    log = record(tmp_path, traced, "deadlock", options=["--flight", "1M"])
    assert_valid(log)
    assert wakers_of(weft_json("report", log)) == {("root", "join", "(still waiting)"),
                                                   ("idler", "mvar", "(still waiting)")}


def test_classes_leave_events_out(traced, tmp_path):
    def kinds(classes):
        return {line["event"] for line in shown(record(tmp_path, traced, "exit", options=["-c", classes]))}

    assert kinds("user") & {"run", "marker", "Task create"} == {"marker"}
    assert kinds("threads,runtime") & {"run", "marker", "Task create"} == {"run", "Task create"}


def test_folded_stacks_name_the_function_that_waited(traced, tmp_path):
    log = record(tmp_path, traced, "deadlock", options=["-c", "all"])
    stacks = [line.rsplit(" ", 1)[0].split(";") for line in run(WEFT, "export", "--folded", log).stdout.splitlines()]
    assert any(stack[0] == "idler" and "wait_for_ever" in stack and stack[-1] == "mvar" for stack in stacks)


@contextmanager
def server(traced, **settings):
    with subprocess.Popen([traced, "server"], env={**os.environ, **settings}, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


def await_text(log, text):
    deadline = time.monotonic() + 30
    while text not in log.read_bytes():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_after_kill_9_the_log_is_valid_and_recent(traced, tmp_path):
    with server(traced, WEFT_EVENTLOG=tmp_path / "log") as process:
        await_text(tmp_path / "log", "café".encode())
        process.kill()
    verdict = weft_json("check", tmp_path / "log")
    assert verdict["valid"] and verdict["truncated"] and verdict["events"] == len(ghc_events(tmp_path / "log"))


def test_a_signal_looks_at_a_server_whose_capability_is_hogged(traced, tmp_path):
    log = tmp_path / "log"
    with server(traced, WEFT_EVENTLOG=log, WEFT_FLIGHT="1M", WEFT_DUMP_SIGNAL="USR1") as process:
        process.send_signal(signal.SIGUSR1)
        await_text(log, b"weft-census")
    assert process.returncode == 0
    assert_valid(log)
    report = weft_json("report", log)
    assert report["longest_runs"][0]["label"] == "hog" or labels_of(report)["hog"]["running_ns"] > 0
    assert any("idler" in line and "mvar" in line for line in report["census"]["lines"])


def slow_server(folder, problem, *options):
    return record(folder, BUILD / "examples/slow_server", problem, options=options)


def test_the_report_points_to_the_convoy(tmp_path):
    waits = [row for row in weft_json("report", slow_server(tmp_path, "convoy"))["waits"] if row["label"] == "handler"]
    on_lock = [row for row in waits if row["reasons"] == "mutex"]
    assert sum(row["blocked_ns"] for row in on_lock) > sum(row["blocked_ns"] for row in waits) / 2
    assert "auditor" in [row["ended_by"] for row in on_lock]


def test_the_report_points_to_the_hog(tmp_path):
    log = slow_server(tmp_path, "hog")
    assert weft_json("report", log)["longest_runs"][0]["label"] == "compressor"


def test_the_report_points_to_the_page_faults(tmp_path):
    tried = run(WEFT, "record", "-e", "page-faults", BUILD / "examples/slow_server", "faults", cwd=tmp_path, status=None)
    if "forbidden" in tried.stderr:
        pytest.skip(tried.stderr)
    report = weft_json("report", tmp_path / "weft.eventlog")
    faults = {row["label"]: row["counters"]["page-faults"] for row in report["labels"]}
    assert faults["cache"] >= 4096 and faults["cache"] > 0.9 * sum(faults.values())
    assert report["counters"]["cost_ns"] > 0
