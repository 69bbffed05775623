"""Time weft beside its peers, and print the tables of docs/performance.md."""
import argparse
import csv
import json
import os
import platform
import re
import resource
import subprocess
import sys
from dataclasses import asdict, fields, replace
from pathlib import Path

from tqdm import tqdm

from . import grains, programs, tables
from .measure import TOO_SLOW, Failure, measure
from .programs import (BUILDS, EPOLL, FLOOR, GRAINS, PEERS, ROOT, SERIAL, SHAPES, SHORT_SIZES, STACKFUL, STACKLESS,
                       TABLES, Case)

RESULTS_VERSION = 2
BORROWED_ROWS = {"scaling": "peers", "latency": "ring:2"}  # what a table needs, to be whole
PAGE = ROOT / "docs/performance.md"
ENTRANTS = {"weft": STACKFUL, "stackless": STACKLESS, "epoll": EPOLL, "floor": FLOOR,
            **{name.lower(): name for name in PEERS}}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./bootstrap peers", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", type=str.lower,
        help=f"a table ({', '.join(TABLES)}), a workload (ring), one size of it (ring:503), "
             f"a shape ({', '.join(SHAPES)}), or one grain of it (pool:500); default: all")
    add("-c", "--caps", type=positive, nargs="+", help="capability counts; default: 1 2, and 2 for the shapes")
    add("-g", "--grains", type=positive, nargs="+", default=GRAINS, metavar="NS",
        help=f"the shapes' grains; default: {' '.join(map(str, GRAINS))}")
    add("-e", "--entrants", type=str.lower, nargs="+", choices=ENTRANTS, default=ENTRANTS, metavar="NAME",
        help=f"time only these, of {', '.join(ENTRANTS)}")
    add("-r", "--repetitions", type=positive, help="default: 3, and 5 for the shapes and for I/O")
    add("--busy", choices=("yes", "no"), help="only the rows beside a busy thread, or only the others")
    add("--all-builds", action="store_true", help="time the breadth table with clang and the shared library too")
    add("--full", action="store_true", help="run each workload at its full size")
    add("--shrink", type=positive, default=1, metavar="N", help="run 1/N of the operations, where sizes allow")
    add("--weft", type=Path, metavar="PROGRAM", help="time this `workloads` program and the `shapes` beside it")
    add("--peers", type=Path, metavar="FOLDER", help="time the peers in this folder instead of building them")
    add("--out", type=Path, default=ROOT / "build/peers", metavar="FOLDER", help="for the results and charts")
    add("--update-docs", action="store_true", help="rewrite docs/performance.md and its charts")
    return parser


def all_cases(weft: Path, args: argparse.Namespace) -> list[Case]:
    """A grain that is named with its shape need not be one of the sweep's."""
    cap_counts = sorted(set(args.caps or [2]))
    named = [re.fullmatch(f"({'|'.join(SHAPES)}):([1-9][0-9]*)", name) for name in args.names]
    cases = {*programs.shape_cases(args.grains, cap_counts),
             *(programs.shape_case(found[1], int(found[2]), caps) for found in named if found for caps in cap_counts)}
    shapes = sorted(cases, key=lambda case: ((*SHAPES, SERIAL).index(case.workload), case.caps, case.size))
    return shapes + programs.workload_cases(weft, sorted(set(args.caps or [1, 2])))


def choose(cases: list[Case], names: list[str]) -> list[Case]:
    """A workload's name alone means its rows outside the breadth table, if it has any."""
    chosen = set() if names else set(cases)
    for name in names:
        found = [case for case in cases if name in (case.table, f"{case.workload}:{case.size}")]
        rows = [case for case in cases if case.workload == name]
        found += [case for case in rows if case.table == rows[0].table]
        if not found:
            known = ", ".join(sorted({case.workload for case in cases}))
            raise Failure(f"no table, workload or size is named {name}; the workloads are {known}")
        chosen |= set(found)
    return [case for case in cases if case in chosen]


def shrink(case: Case, full: bool, factor: int) -> Case:
    if (case.workload, case.size) in SHORT_SIZES and not full:
        threads, ops = SHORT_SIZES[case.workload, case.size]
        case = replace(case, size=threads, ops=ops)
    if case.workload == "skynet":  # its operations must stay a power of its threads
        return case
    step = 1 if case.table == "programs" else case.size
    return replace(case, ops=max(1, case.ops // step // factor) * step)


def first_line(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.partition("\n")[0]


def version(name: str, peers: Path) -> str:
    files = [path.with_suffix(".version") for path in programs.peer_programs(name, peers)]
    versions = [file.read_text().strip() for file in files if file.exists()]
    return f"{name} {' and '.join(versions) or '(version unknown)'}"


def machine(wanted: list[str], peers: Path) -> str:
    cpu = re.search(r"cpu family\s*: (.*)\n.*\nmodel name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    model = f"{cpu[2]}, family {cpu[1]}" if cpu else platform.machine()  # a virtual machine's name says little
    present = [name for name in wanted if programs.peer_programs(name, peers)]
    return "\n".join([
        f"Measured on {len(os.sched_getaffinity(0))} CPUs ({model}), "
        f"Linux {platform.release().partition('-')[0]}, gcc {first_line('gcc', '-dumpfullversion')}.",
        *([f"The peers are {', '.join(version(name, peers) for name in present)}."] if present else []),
        *(f"**{name} was skipped**, so no ratio takes it into account." for name in wanted if name not in present)])


def save(results: tables.Results, about: str, folder: Path) -> None:
    """The JSON has every sample, and the CSV a line for each median."""
    rows = [asdict(case) | {"figures": {name: asdict(figure) for name, figure in figures.items() if figure != TOO_SLOW}}
            for case, figures in results.items()]
    (folder / "results.json").write_text(
        json.dumps({"version": RESULTS_VERSION, "machine": about, "results": rows}, indent=1))
    with (folder / "results.csv").open("w", newline="") as file:
        columns = [*(field.name for field in fields(Case)), "entrant", "value", "p99", "cpu", "cpus_busy"]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row | figure | {"entrant": name} for row in rows for name, figure in row["figures"].items())


def draw(results: tables.Results, sections: dict[str, str], args: argparse.Namespace) -> None:
    has_curves = any(len(sweep) > 1 for sweep in grains.sweeps(results).values())
    if not has_curves and "peers" not in sections:
        return
    from . import chart  # matplotlib is slow to load
    for is_wanted, make, name in ((has_curves, chart.draw_grains, "grains"),
                                  ("peers" in sections, chart.draw_ratios, "ratios")):
        if is_wanted:
            make(results, path := PAGE.with_name(f"{name}.svg") if args.update_docs else args.out / f"{name}.png")
            print(f"A chart is in {path}", file=sys.stderr)


def chosen_cases(weft: Path, args: argparse.Namespace) -> list[Case]:
    borrowed = [BORROWED_ROWS[name] for name in args.names if name in BORROWED_ROWS and args.update_docs]
    cases = [shrink(case, args.full, args.shrink) for case in choose(all_cases(weft, args), args.names + borrowed)
             if args.busy in (None, "yes" if case.busy else "no")]
    if not cases:
        raise Failure("only the `peers` table has rows beside a busy thread, and only with 2 capabilities or more")
    return cases


def compare(args: argparse.Namespace) -> None:
    builds = {BUILDS[0]: args.weft.resolve() if args.weft else programs.build_weft(BUILDS[0])}
    cases = chosen_cases(builds[BUILDS[0]], args)
    if args.all_builds:
        builds |= {name: programs.build_weft(name) for name in BUILDS[1:]}
    left_out = {name for key, name in ENTRANTS.items() if key not in args.entrants}
    wanted = [name for name in PEERS if name not in left_out and any(name in TABLES[case.table] for case in cases)]
    peers = (args.peers or ROOT / "build/peers").resolve()
    if wanted and not args.peers:
        programs.build_peers(peers, wanted)

    results = {}
    for case in tqdm(cases, unit="row", leave=False, disable=None):
        entrants = [program for program in programs.entrants(case, builds, peers) if program.name not in left_out]
        results[case] = measure(case, entrants, args.repetitions or (5 if case.table in ("programs", "io") else 3))
    args.out.mkdir(parents=True, exist_ok=True)
    save(results, about := machine(wanted, peers), args.out)

    whole_tables = args.names or TABLES
    sections = {name: text for name, text in ({"programs": grains.summary(results)} | tables.render(results)).items()
                if text and (name in whole_tables or not args.update_docs)}
    every_cell = tables.markdown(list(grains.cell_rows(results)))
    print(*filter(None, [about, every_cell, *sections.values()]), sep="\n\n", flush=True)
    draw(results, sections, args)
    if args.update_docs:
        if "peers" in sections:
            sections["peers"] = tables.render(results, in_brief=True)["peers"]
        if "programs" in sections:
            sections["programs"] = f"![Speed-up against grain for each shape](grains.svg)\n\n{sections['programs']}"
        every_peer = machine(list(PEERS), peers)  # the tables that stay have peers of their own
        PAGE.write_text(tables.fill(PAGE.read_text(), sections | {"machine": every_peer}))


def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # for thousands of connections
    parser = options()
    args = parser.parse_args()
    narrowing = ("weft", "shrink", "grains", "entrants", "busy", "repetitions")
    if args.update_docs and (set(args.names) - set(TABLES)
                             or any(getattr(args, option) != parser.get_default(option) for option in narrowing)):
        parser.error(f"--update-docs takes whole tables, and none of --{', --'.join(narrowing)}")
    try:
        compare(args)
    except (Failure, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"peers: {failure}")


if __name__ == "__main__":
    main()
