"""The workloads, and the comparison with the peers. Stand-ins play the peers, so no other toolchain is needed."""
import json
import sys
from functools import partial
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, run

from peers import grains, programs, tables
from peers.measure import Figure, measure

WORKLOADS = BUILD / "bin/workloads"
SHAPES = BUILD / "bin/shapes"


def stand_in(folder: Path, name: str, value: str, checksum: str = "$4", before: str = "", cpu: str = "1") -> Path:
    """A program that reports `value`, a shell expression; its checksum suits `yield`."""
    path = folder / name
    path.write_text(f'''#!/bin/bash
[[ $1 == --list ]] && exec echo '{{"workload":"yield","table":"peers","threads":2,"ops":10}}'
echo "{name} $* ${{PEER_BUSY:+busy}}" >>"{folder}/calls"
{before}
echo "{{\\"value\\":{value},\\"cpu\\":{cpu},\\"checksum\\":{checksum}}}"
''')
    path.chmod(0o755)
    return path


def compare(folder: Path, *arguments: str, status: int = 0):
    weft = stand_in(folder, "weft", '$([[ $5 ]] && echo 5 || echo 10)')
    return run(sys.executable, "-m", "peers", "--weft", weft, "--peers", folder, "--out", folder, *arguments,
               env={"PYTHONPATH": str(ROOT / "perf")}, status=status)


def rows_of(output: str, first_heading: str) -> list[dict[str, str]]:
    table = next(block for block in output.split("\n\n") if block.startswith(f"| {first_heading}"))
    heads, _, *rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()]
    return [dict(zip(heads, cells)) for cells in rows]


def calls(folder: Path) -> list[list[str]]:
    return [line.split() for line in (folder / "calls").read_text().splitlines()]


def sum_of_units(ops: int, rounds: int) -> int:
    """As perf/peers/README.md defines it."""
    mask, total = 2**64 - 1, 0
    for x in range(1, ops + 1):
        for _ in range(rounds):
            x ^= x << 13 & mask
            x ^= x >> 7
            x ^= x << 17 & mask
        total += x
    return total & mask


@pytest.mark.parametrize("program, caps", [("workloads", 1), ("workloads", 3), ("workloads-shared", 2)])
def test_every_workload_gets_its_checksum_in_each_form(program, caps):
    rows = {row["workload"]: row for row in map(json.loads, run(WORKLOADS, "--list").stdout.splitlines())}
    assert {"yield", "ring", "spawn", "skynet", "chan", "mutex", "select", "sleep", "cancel", "parked"} <= set(rows)
    assert {row["table"] for row in rows.values()} <= set(programs.TABLES)
    for name in rows:
        ops = {"skynet": 4**4, "parked": 4, "sleep": 8, "cancel": 8, "mutex": 400, "chan": 2000}.get(name, 40)
        command = [BUILD / "bin" / program, name, caps, 4, ops]
        stackful, stackless = run(*command), run(*command, "--stackless", status=None)
        if "no stackless form" not in stackless.stderr:
            assert json.loads(stackless.stdout)["checksum"] == json.loads(stackful.stdout)["checksum"]


@pytest.mark.parametrize("caps", [1, 3])
@pytest.mark.parametrize("shape", ["serial", *programs.SHAPES])
def test_every_shape_does_each_unit_once(shape, caps):
    line = json.loads(run(SHAPES, shape, caps, 30, 1000).stdout)
    assert (line["ops"], line["checksum"]) == (1344, sum_of_units(1344, 21))
    assert line["value"] > 0 and line["cpu"] > 0


@pytest.mark.parametrize("arguments, status", [("pool 2", 2), ("pool 2 1us", 2), ("pool 0 30", 2), ("pond 2 30", 3)])
def test_bad_arguments_for_a_shape_list_the_shapes(arguments, status):
    assert "the shapes are serial, pipeline, pool" in run(SHAPES, *arguments.split(), status=status).stderr


def test_a_workload_runs_beside_a_busy_thread():
    assert json.loads(run(WORKLOADS, "ring", 2, 4, 40, env={"PEER_BUSY": "1"}).stdout)["checksum"] == 40 * 39 // 2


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
    (tmp_path / "go.version").write_text("1.99\n")
    output = compare(tmp_path, "yield:2", "-c", "2", "-r", "2", "--busy", "no").stdout
    [row] = rows_of(output, "Workload")
    assert [row[column] for column in ("GHC", *tables.CONTESTS)] == ["19.0", "1.50 ✗", "3.00", "1.90 ✗"]
    assert [row["Caps: 2"] for row in rows_of(output, "Rows at 2")] == ["0 / 1 / 1", "1 / 1 / 1", "0 / 1 / 1"]
    assert "Boost was skipped" in output and "Go 1.99" in output
    assert (tmp_path / "ratios.png").stat().st_size > 0
    assert [call[0] for call in calls(tmp_path)] == ["weft", "weft", "go", "ghc", "ghc", "tokio"] * 2


def test_weft_and_the_peers_get_the_same_sizes_and_the_same_busy_thread(tmp_path):
    stand_in(tmp_path, "go", "30")
    compare(tmp_path, "peers", "-r", "1", "--full", "-e", "weft", "Go")
    ours, theirs = ([call[1:] for call in calls(tmp_path) if call[0] == name] for name in ("weft", "go"))
    assert ours == theirs == [["yield", caps, *size, *busy] for size in (("2", "10"), ("20000", "400000"))
                              for caps, *busy in (["1"], ["2"], ["2", "busy"])]


def test_the_goals_of_the_shapes_are_judged_from_the_times(tmp_path):
    """A unit takes its grain. Two cores halve that, and add 100 ns for weft and 500 or 50 for the peers."""
    stand_in(tmp_path, "shapes", '$([[ $1 == serial ]] && echo $3 || echo $(($3 / 2 + 100)))', cpu="130")
    stand_in(tmp_path, "go", "$(($3 / 2 + 500))", cpu="200")
    stand_in(tmp_path, "tbb", "$(($3 / 2 + 50))", cpu="100", before="[[ $1 == pairs ]] && exit 3")
    output = compare(tmp_path, "pool", "pairs", "-r", "1", "-g", "300", "600", "3000").stdout
    assert [(row["weft"], row["Go"], row["oneTBB"], row["Half the best peer's"])
            for row in rows_of(output, "Smallest")] == [
        ("600", "3,000", "≤ 300", "missed"), ("600", "3,000", "–", "met")]
    assert [(row["300 ns"], row["3 µs"]) for row in rows_of(output, "Time / CPU")] == [
        ("1.25 ✗ / 1.30 ✗", "1.03 / 1.30 ✗"), ("0.38 / 0.65", "0.80 / 0.65")]
    assert "**missed**. weft is behind in 2 of 6" in output and "**missed**. weft takes more in 3 of 6" in output
    assert (tmp_path / "grains.png").stat().st_size > 0
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 1 + 3 * 4 + 3 * 3


def test_both_back_ends_and_the_floor_take_turns_with_the_peers(tmp_path, monkeypatch):
    monkeypatch.delenv("WEFT_IO", raising=False)
    case = programs.Case("io", "echo", 10, 80, 1)
    stand_in(tmp_path, "tokio", "130")
    weft = stand_in(tmp_path, "weft", "$time",
                    before="case $1,$WEFT_IO in bare_echo,*) time=80 ;; *,epoll) time=104 ;; *) time=100 ;; esac")
    figures = measure(case, programs.entrants(case, {programs.BUILDS[0]: weft}, tmp_path), 2)
    [row] = tables.io_rows({case: figures})
    assert [row[column] for column in ("Ratio", "With epoll", "At the floor")] == ["1.30 ✗", "1.25", "1.62"]
    assert [call[:2] for call in calls(tmp_path)] == [
        ["weft", "echo"], ["weft", "echo"], ["weft", "bare_echo"], ["tokio", "echo"]] * 2


@pytest.mark.parametrize("ours, theirs, text", [(119, 100, "0.84"), (125, 200, "1.60 ✗"), (125, 250, "2.00")])
def test_a_file_read_must_be_near_its_floor_or_twice_as_fast_as_the_peers(ours, theirs, text):
    figures = {name: Figure(value, None, None, 1, [value], [])
               for name, value in (("weft", ours), ("Go", theirs), ("Floor", 100))}
    [row] = tables.io_rows({programs.Case("io", "file_read", 4, 40, 1): figures})
    assert row["Ratio"] == text


def test_one_shape_runs_at_any_grain_for_one_entrant(tmp_path):
    stand_in(tmp_path, "shapes", "10")
    stand_in(tmp_path, "go", "10")
    compare(tmp_path, "pool:777", "-r", "1", "-e", "weft")
    assert [call[:4] for call in calls(tmp_path)] == [["shapes", "serial", "1", "777"], ["shapes", "pool", "2", "777"]]


@pytest.mark.parametrize("speed_ups, text", [((1.0, 2.0), "1,000"), ((1.6, 2.0), "≤ 100"), ((1.0, 1.4), "> 10,000")])
def test_the_worthwhile_grain_is_interpolated_on_a_logarithmic_scale(speed_ups, text):
    assert str(grains.threshold(list(zip((100, 10_000), speed_ups)), 1.5)) == text


def test_a_grain_below_the_sweep_meets_the_goal_only_if_the_sweep_shows_it():
    below = grains.Threshold(0, 30)
    assert [grains.halves_the_grain(below, [peer])
            for peer in (grains.Threshold(60, 60), grains.Threshold(50, 50), below)] == [True, None, None]


def test_a_checksum_that_differs_fails_the_run(tmp_path):
    stand_in(tmp_path, "go", "30", checksum="11")
    assert "checksums of yield differ" in compare(tmp_path, "peers", "-r", "1", status=1).stderr


def test_a_peer_that_crashes_fails_the_run(tmp_path):
    stand_in(tmp_path, "go", "30", before="echo broken >&2; exit 1")
    assert "broken" in compare(tmp_path, "peers", "-r", "1", status=1).stderr


def test_an_unknown_name_lists_the_workloads(tmp_path):
    assert "the workloads are actors, " in compare(tmp_path, "yeild", status=1).stderr


def test_the_manuals_table_keeps_the_ratio_of_every_setting():
    def figures(ours, theirs):
        return {name: Figure(value, None, None, 1, [value], []) for name, value in (("weft", ours), ("Go", theirs))}

    case = partial(programs.Case, "peers", "ring", 2, 100)
    results = {case(1): figures(10, 30), case(2): figures(20, 50), case(2, busy=True): figures(40, 20)}
    [row] = rows_of(tables.render(results, in_brief=True)["peers"], "Workload")
    assert (row["weft"], row["Go"], row["Stackful ratio"]) == ("10.0", "30.0", "3.00 / 2.50 / 0.50 ✗")


def test_the_page_has_a_place_for_every_table_that_has_peers():
    page = (ROOT / "docs/performance.md").read_text()
    names = ["machine", *(name for name, peers in programs.TABLES.items() if peers)]
    for name in names:
        filled = tables.fill(page, {name: "NEW"})
        assert filled.count("NEW") == 1
        assert filled.count("<!-- end -->") == len(names)
