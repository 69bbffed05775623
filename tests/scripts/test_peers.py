"""The workloads, and the comparison with the peers. Stand-ins play the peers, so no other toolchain is needed."""
import json
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, run

from peers import tables

WORKLOADS = BUILD / "bin/workloads"


def stand_in(folder: Path, name: str, value: str, checksum: str = "$4", before: str = "") -> Path:
    """A program that reports `value`, a shell expression; its checksum suits `yield`."""
    path = folder / name
    path.write_text(f'''#!/bin/bash
[[ $1 == --list ]] && exec echo '{{"workload":"yield","table":"peers","threads":2,"ops":10}}'
echo "{name} $*" >>"{folder}/calls"
{before}
echo "{{\\"value\\":{value},\\"checksum\\":{checksum}}}"
''')
    path.chmod(0o755)
    return path


def compare(folder: Path, *arguments: str, status: int = 0):
    weft = stand_in(folder, "weft", '$([[ $5 ]] && echo 5 || echo 10)')
    return run(sys.executable, "-m", "peers", "--weft", weft, "--peers", folder, "--out", folder, *arguments,
               env={"PYTHONPATH": str(ROOT / "perf")}, status=status)


def first_row(output: str) -> dict[str, str]:
    heads, _, cells = [line.split("|") for line in output.splitlines() if line.startswith("|")][:3]
    return {head.strip(): cell.strip() for head, cell in zip(heads, cells)}


@pytest.mark.parametrize("program, caps", [("workloads", 1), ("workloads", 3), ("workloads-shared", 2)])
def test_every_workload_gets_its_checksum_in_each_form(program, caps):
    rows = {row["workload"]: row for row in map(json.loads, run(WORKLOADS, "--list").stdout.splitlines())}
    assert {"yield", "ring", "spawn", "skynet", "chan", "mutex", "select", "sleep", "cancel", "parked"} <= set(rows)
    for name in rows:
        ops = {"skynet": 4**4, "parked": 4, "sleep": 8, "cancel": 8, "mutex": 400, "chan": 2000}.get(name, 40)
        command = [BUILD / "bin" / program, name, caps, 4, ops]
        stackful, stackless = run(*command), run(*command, "--stackless", status=None)
        if "no stackless form" not in stackless.stderr:
            assert json.loads(stackless.stdout)["checksum"] == json.loads(stackful.stdout)["checksum"]


@pytest.mark.parametrize("arguments, status, message", [
    ("ring 1 2", 2, "usage"), ("ring 1 2 3", 2, "multiple of THREADS"), ("ring 0 2 4", 2, "not a number"),
    ("chan 1 3 9", 2, "even"), ("skynet 1 10 20", 2, "power"), ("nothing 1 1 1", 3, "no such workload"),
])
def test_bad_arguments_are_refused(arguments, status, message):
    assert message in run(WORKLOADS, *arguments.split(), status=status).stderr


def test_ratios_take_the_best_peer_of_each_class_and_the_best_ghc_options(tmp_path):
    stand_in(tmp_path, "go", "30")
    stand_in(tmp_path, "ghc", '$([[ $6 == -qm ]] && echo 19 || echo 40)')
    stand_in(tmp_path, "tokio", "15")
    output = compare(tmp_path, "peers", "-c", "2", "-r", "2").stdout
    row = first_row(output)
    assert (row["GHC"], row["Stackful ratio"], row["Overall ratio"]) == ("19.0", "1.90 ✗", "3.00")
    assert "Boost was skipped" in output
    assert (tmp_path / "ratios.png").stat().st_size > 0
    callers = [line.split()[0] for line in (tmp_path / "calls").read_text().splitlines()]
    assert callers == ["weft", "weft", "go", "ghc", "ghc", "tokio"] * 2


def test_a_checksum_that_differs_fails_the_run(tmp_path):
    stand_in(tmp_path, "go", "30", checksum="11")
    assert "checksums of yield differ" in compare(tmp_path, "-r", "1", status=1).stderr


def test_a_peer_that_crashes_fails_the_run(tmp_path):
    stand_in(tmp_path, "go", "30", before="echo broken >&2; exit 1")
    assert "broken" in compare(tmp_path, "-r", "1", status=1).stderr


def test_an_unknown_name_lists_the_workloads(tmp_path):
    assert "the workloads are chan, " in compare(tmp_path, "yeild", status=1).stderr


def test_the_page_has_a_place_for_every_table():
    page = (ROOT / "docs/performance.md").read_text()
    filled = tables.fill(page, {name: f"NEW {name}" for name in ("machine", "peers", "scaling", "latency", "ghc")})
    assert filled.count("NEW ") == 5
    assert filled.partition("<!-- breadth -->")[2] == page.partition("<!-- breadth -->")[2] != ""
