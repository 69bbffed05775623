"""Time weft beside its peers, and print the tables of docs/performance.md."""
import argparse
import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

from tqdm import tqdm

from . import programs, tables
from .measure import TOO_SLOW, Failure, measure
from .programs import BUILDS, PEERS, ROOT, SHORT_SIZES, TABLES, Case

RESULTS_VERSION = 1
BORROWED_ROWS = {"scaling": "peers", "latency": "ring:2"}  # what a table needs, to be whole
PAGE, PAGE_CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./bootstrap peers", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", type=str.lower,
        help=f"a workload (ring), one size of it (ring:503), or a table ({', '.join(TABLES)}); default: all")
    add("-c", "--caps", type=positive, nargs="+", default=[1, 2], help="capability counts; default: 1 2")
    add("-r", "--repetitions", type=positive, default=3, help="default: 3")
    add("--full", action="store_true", help=f"do not shorten {' and '.join(SHORT_SIZES)}")
    add("--shrink", type=positive, default=1, metavar="N", help="run 1/N of the operations, where sizes allow")
    add("--weft", type=Path, metavar="PROGRAM", help="time this `workloads` program instead of building one")
    add("--peers", type=Path, metavar="FOLDER", help="time the peers in this folder instead of building them")
    add("--out", type=Path, default=ROOT / "build/peers", metavar="FOLDER", help="for results.json and the chart")
    add("--update-docs", action="store_true", help="rewrite docs/performance.md and its chart")
    return parser


def choose(cases: list[Case], names: list[str]) -> list[Case]:
    """A workload's name alone means its rows outside the breadth table, if it has any."""
    chosen = set() if names else set(cases)
    for name in names:
        found = [case for case in cases if name in (case.table, f"{case.workload}:{case.threads}")]
        rows = [case for case in cases if case.workload == name]
        found += [case for case in rows if case.table == rows[0].table]
        if not found:
            known = ", ".join(sorted({case.workload for case in cases}))
            raise Failure(f"no table, workload or size is named {name}; the workloads are {known}")
        chosen |= set(found)
    return [case for case in cases if case in chosen]


def shrink(case: Case, full: bool, factor: int) -> Case:
    if case.workload in SHORT_SIZES and not full:
        threads, ops = SHORT_SIZES[case.workload]
        case = replace(case, threads=threads, ops=ops)
    if case.workload == "skynet":  # its operations must stay a power of its threads
        return case
    return replace(case, ops=max(1, case.ops // case.threads // factor) * case.threads)


def first_line(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.partition("\n")[0]


def machine(repetitions: int, skipped: list[str]) -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"Medians of {repetitions} runs on {len(os.sched_getaffinity(0))} CPUs "
            f"({cpu[1] if cpu else platform.machine()}), Linux {platform.release().partition('-')[0]}, "
            f"gcc {first_line('gcc', '-dumpfullversion')}."
            + "".join(f"\n**{name} was skipped**, so no ratio takes it into account." for name in skipped))


def save(results: tables.Results, about: str, path: Path) -> None:
    rows = [asdict(case) | {"figures": {name: asdict(figure) for name, figure in figures.items() if figure != TOO_SLOW}}
            for case, figures in results.items()]
    path.write_text(json.dumps({"version": RESULTS_VERSION, "machine": about, "results": rows}, indent=1))


def compare(args: argparse.Namespace) -> None:
    builds = {BUILDS[0]: args.weft.resolve() if args.weft else programs.build_weft(BUILDS[0])}
    whole_tables = args.names or TABLES
    borrowed = [BORROWED_ROWS[name] for name in args.names if name in BORROWED_ROWS and args.update_docs]
    cases = choose(programs.all_cases(builds[BUILDS[0]], args.caps), args.names + borrowed)
    cases = [shrink(case, args.full, args.shrink) for case in cases]
    if not args.weft and any(case.table == "breadth" for case in cases):
        builds |= {name: programs.build_weft(name) for name in BUILDS[1:]}
    wanted = [name for name in PEERS if any(name in TABLES[case.table] for case in cases)]
    peers = (args.peers or ROOT / "build/peers").resolve()
    if wanted and not args.peers:
        programs.build_peers(peers)

    results = {case: measure(case, programs.entrants(case, builds, peers), args.repetitions)
               for case in tqdm(cases, unit="row", leave=False, disable=None)}
    skipped = [name for name in wanted if not (peers / PEERS[name]).exists()]
    sections = {"machine": machine(args.repetitions, skipped)} | {
        name: text for name, text in tables.render(results).items() if not args.update_docs or name in whole_tables}
    print(*sections.values(), sep="\n\n", flush=True)

    args.out.mkdir(parents=True, exist_ok=True)
    save(results, sections["machine"], args.out / "results.json")
    if "peers" in sections:
        from .chart import draw  # matplotlib is slow to load
        draw(results, chart := PAGE_CHART if args.update_docs else args.out / "ratios.png")
        print(f"\nThe chart is {chart}", file=sys.stderr)
    if args.update_docs:
        PAGE.write_text(tables.fill(PAGE.read_text(), sections))


def main() -> None:
    parser = options()
    args = parser.parse_args()
    if args.update_docs and (args.weft or args.shrink > 1 or set(args.names) - set(TABLES)):
        parser.error("--update-docs takes whole tables of the default build, without --shrink")
    try:
        compare(args)
    except (Failure, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"peers: {failure}")


if __name__ == "__main__":
    main()
