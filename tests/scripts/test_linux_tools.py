"""gdb and perf see weft's threads."""
import re
import signal

import pytest
from conftest import ROOT, compile_program, run

SCRIPT = ROOT / "perf/tool/weft-gdb.py"


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    source = ROOT / "tests/scripts/data/parked.c"
    return compile_program(source, tmp_path_factory.mktemp("parked") / "parked", "-fno-omit-frame-pointer")


def gdb(*arguments, before=()):
    commands = [*before, "weft threads", "weft bt waiter", "echo ---\\n", "weft bt root"]
    done = run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-x", SCRIPT,
               *(word for command in commands for word in ("-ex", command)), *arguments)
    return done.stdout + done.stderr


def assert_all_is_seen(text):
    for line in ("root +running on cap 0", r"waiter +blocked on mvar\|delay", "reader +blocked on mvar_read",
                 "steps +blocked on mvar, stackless: .*take_a_step", r"new\\x0aborn +runnable, not started"):
        assert re.search(rf"^\d+ +{line}", text, re.MULTILINE), text
    waiter, root = (re.findall(r"^#\d+ +(?:\w+ in )?(\S+)", part, re.MULTILINE) for part in text.split("---"))
    assert "wait_inner wait_outer" in " ".join(waiter) and "all_parked park" in " ".join(root), text
    assert waiter[-1] == root[-1] == "weft_thread_entry", text


def test_gdb_lists_threads_and_unwinds_a_parked_one(parked):
    assert_all_is_seen(gdb(parked, before=["run"]))


def test_gdb_does_the_same_from_a_core(parked, tmp_path):
    run("sh", "-c", f"ulimit -c unlimited; exec {parked}", status=-signal.SIGABRT, cwd=tmp_path)
    if not (cores := list(tmp_path.iterdir())):
        pytest.skip("this machine keeps no core in the working folder")
    assert_all_is_seen(gdb(parked, cores[0]))


@pytest.mark.parametrize("method", ["fp", "dwarf"])
def test_perf_gets_whole_stacks(parked, tmp_path, method):
    recorded = run("perf", "record", "--no-buildid", "-e", "cpu-clock:u", "-F", 2000, "--call-graph", method,
                   "-o", tmp_path / "data", parked, "spin", status=None)
    if recorded.returncode and "perf_event_paranoid" in recorded.stderr:
        pytest.skip("perf is forbidden here")
    samples = run("perf", "script", "--no-inline", "-F", "ip,sym", "-i", tmp_path / "data").stdout.split("\n\n")
    stacks = [[line.split()[1] for line in sample.strip().splitlines()] for sample in samples]
    for leaf in ("compute", "weft_yield"):
        ours = [stack for stack in stacks if leaf in stack]
        whole = [stack for stack in ours if "spin_outer" in stack and stack[-1] == "weft_thread_entry"]
        assert len(whole) > 0.8 * len(ours) > 5, ours[:5]
