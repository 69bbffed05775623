"""From the command line's choices to builds, tasks and results."""
import os
import platform
import re
import tempfile
from argparse import Namespace
from dataclasses import replace
from datetime import datetime, timezone
from itertools import product
from pathlib import Path
from typing import Any, Iterator

from . import inputs, measure, programs
from .measure import Task
from .programs import ROOT, Build, Catalogue, run, say
from .results import Benchmark, Contestant, Results, StudyError

MOST_LINK_ORDERS = 16
SWEPT_PATHS = ("scan", "tryWakeupThread", "tryWakeupThread_by_shift", "throwToMsg", "scavengeTSO")
# A run of each takes some milliseconds, and none has more stacks than Linux 6.1 can guard.
WORKLOAD_SIZES = {
    "yield": (1000, 500_000), "ring": (503, 251_500), "spawn": (1000, 200_000), "skynet": (10, 100_000),
    "chan": (8, 400_000), "mutex": (100, 320_000), "select": (4, 100_000), "cancel": (10_000, 10_000),
    "foreign": (1, 500_000), "service": (64, 32_000), "open_loop": (4, 1000), "fairness": (16, 1600),
}


def label(choice: str) -> str:
    """A user's file goes by its stem."""
    return Path(choice).stem if os.path.isabs(choice) else choice


def build_all(options: Namespace, files: list[Path]) -> dict[Contestant, Build]:
    builds: dict[Contestant, Build] = {}
    for compiler, state in product(options.compilers, options.states):
        say(f"Building {label(state)} with {compiler}")
        built = programs.build(state, compiler, files, min(options.rounds, MOST_LINK_ORDERS))
        builds |= {Contestant(label(state), compiler, label(policy)): built for policy in options.policies}
    first = next(iter(builds))
    return builds | {replace(first, control=True): builds[first]}


def sized_workloads(choices: list[str], catalogue: Catalogue) -> Iterator[tuple[str, int, int]]:
    for choice in choices:
        name, *size = label(choice).split(":")
        if name not in catalogue.workloads:
            raise StudyError(f"no workload is named {name}; there are {', '.join(catalogue.workloads)}")
        threads, ops = map(int, size) if size else WORKLOAD_SIZES.get(name, catalogue.workloads[name][1:])
        yield name, threads, ops


class Planner:
    def __init__(self, options: Namespace, folder: Path) -> None:
        self.options = options
        self.files = [Path(choice) for choice in (*options.workloads, *options.policies) if os.path.isabs(choice)]
        self.builds = build_all(options, self.files)
        self.catalogues = {contestant: built.catalogue() for contestant, built in self.builds.items()}
        self.catalogue = max(self.catalogues.values(), key=lambda catalogue: len(catalogue.paths))
        self.workloads = list(dict.fromkeys(sized_workloads(options.workloads, self.catalogue)))
        self.writer = inputs.Writer(folder, options.length)
        self.sequences: dict[str, dict[str, Any]] = {}

    def level_of(self, workload: str) -> str:
        return "load" if self.catalogue.workloads[workload][0] == "latency" else "workloads"

    def path_task(self, level: str, path: str, sequence: inputs.Sequence) -> Task:
        """No policy touches a path, and a user's representation has no model of GHC."""
        self.sequences[f"{level} {path} {sequence.title}"] = {
            "states": sequence.source_length, "entropy": sequence.entropy}
        policy = label(self.options.policies[0])
        contestants = (each for each in self.builds if each.policy == policy and path in self.catalogues[each].paths)
        return Task(Benchmark(level, path, sequence.title), f"path:{path}:{sequence.file}", tuple(contestants),
                    work=f"{level} {path} {sequence.title.partition(',')[0]}")

    def recorded_tasks(self) -> Iterator[Task]:
        say("Building the recorder")
        recorder = programs.build(programs.RECORDER, self.options.compilers[0], self.files, 1)
        say("Recording states")
        workloads = [f"workload:{name}:1:{threads}:{ops}:" for name, threads, ops in self.workloads
                     if self.level_of(name) == "workloads"]
        recorded = inputs.record(recorder, workloads, self.options.length)
        whole = {site: self.writer.both_orders("all", samples) for site, samples in recorded.items()}
        for level in ("kernel", "ghc"):
            for path, (its_level, site) in self.catalogue.paths.items():
                if its_level == level and level in self.options.levels:
                    apart = self.writer.by_reason_count(recorded[site]) if level == "kernel" else ()
                    yield from (self.path_task(level, path, sequence) for sequence in (*whole[site], *apart))

    def replay_tasks(self) -> Iterator[Task]:
        say(f"Reading {self.options.replay}")
        stops = inputs.replay(self.options.replay, self.catalogue.reasons, self.options.length)
        say(f"Replaying {len(stops):,} stops" + (", over and over" if len(stops) < self.options.length else ""))
        for path, sequence in product(self.catalogue.paths, self.writer.both_orders("stops", stops)):
            yield self.path_task("replay", path, sequence)

    def entropy_tasks(self) -> Iterator[Task]:
        paths = [path for path in SWEPT_PATHS if path in self.catalogue.paths]
        for path, sequence in product(paths, self.writer.sweep(self.catalogue.reasons.values())):
            yield self.path_task("entropy", path, sequence)

    def workload_tasks(self) -> Iterator[Task]:
        for (name, threads, ops), caps in product(self.workloads, self.options.caps):
            level = self.level_of(name)
            if level in self.options.levels:
                yield Task(Benchmark(level, f"{name}:{threads}:{ops}", f"{caps} cap{'s' * (caps > 1)}"),
                           f"workload:{name}:{caps}:{threads}:{ops}:", tuple(self.builds),
                           work=f"{name} {threads} {ops}" if caps == 1 and level == "workloads" else "")

    def tasks(self) -> list[Task]:
        levels = self.options.levels
        return [*(self.replay_tasks() if self.options.replay else ()),
                *(self.recorded_tasks() if {"kernel", "ghc"} & set(levels) else ()),
                *(self.entropy_tasks() if "entropy" in levels else ()),
                *self.workload_tasks()]


def commit() -> str:
    """`git archive` fills in commit.txt."""
    if (ROOT / ".git").exists():
        return run(["git", "describe", "--always", "--dirty", "--abbrev=12"]).strip()
    return Path(__file__).with_name("commit.txt").read_text()[:12]


def describe_machine() -> dict[str, Any]:
    models = re.findall(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": models[0] if models else platform.machine(), "cpus": len(os.sched_getaffinity(0)),
        "system": f"{platform.system()} {platform.release()}", "commit": commit(),
        "date": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }


def add_listings(results: Results, tasks: list[Task], builds: dict[Contestant, Build]) -> None:
    for path, contestants in {task.benchmark.name: task.contestants for task in tasks if task.is_path}.items():
        results.disassembly[path] = {results.name(each): builds[each].disassemble(path)
                                     for each in contestants if not each.control}


def study(options: Namespace) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        planner = Planner(options, Path(folder))
        builds, tasks = planner.builds, planner.tasks()
        if not tasks:
            raise StudyError("the chosen levels have no benchmark among the chosen workloads and representations")
        results = Results(describe_machine() | {"rounds": options.rounds, "sequences": planner.sequences}, list(builds))
        measure.time_all(results, tasks, builds, options.rounds)
        say("Counting instructions and branches under Valgrind")
        measure.count_all(results, tasks, builds)
    add_listings(results, tasks, builds)
    results.about["builds"] = {results.name(each): built.describe() for each, built in builds.items()}
    results.about["hardware_counters"] = any(
        "instructions" in each.samples for measured in results.measured.values() for each in measured.values())
    run([next(iter(builds.values())).program(), "--benchmark_min_time=0", "workload:service:2:64:6400:"],
        {"WEFT_EVENTLOG": str(options.out / "sample.eventlog")})
    return results
