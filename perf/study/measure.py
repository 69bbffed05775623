"""Timing, in interleaved rounds, and exact counts from Valgrind."""
import json
import os
import random
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Iterator

from .programs import Build, run, say
from .results import Benchmark, Contestant, Measurement, Results, StudyError

REPETITIONS = 3  # in one process; the median is the round's sample
PATHS_A_PROCESS = 6
FIGURES = ("ns", "cpu_ns", "p50_ns", "fairness", "steals_tried", "steals_won",
           "instructions", "branches", "mispredictions")
CALLGRIND_EVENTS = {"instructions": "Ir", "conditional": "Bc", "indirect": "Bi"}  # its mispredictions are a guess


@dataclass(frozen=True)
class Task:
    benchmark: Benchmark
    argument: str  # for benches.c
    contestants: tuple[Contestant, ...]
    work: str  # tasks that differ only in the order of their states share it, and so their counts; empty: uncountable

    @property
    def is_path(self) -> bool:
        return self.argument.startswith("path:")

    def argument_for(self, contestant: Contestant) -> str:
        return self.argument if self.is_path else self.argument + contestant.policy


def batches(tasks: list[Task]) -> Iterator[list[Task]]:
    """What one process runs. It is short, so that the contestants meet the machine in the same mood."""
    for (is_path, _), group in groupby(tasks, lambda task: (task.is_path, task.contestants)):
        alike, size = list(group), PATHS_A_PROCESS if is_path else 1
        yield from (alike[start:start + size] for start in range(0, len(alike), size))


def command(program: Path, tasks: list[Task], contestant: Contestant, repetitions: int) -> list[str]:
    return [str(program), "--benchmark_format=json", "--benchmark_min_time=0", f"--benchmark_repetitions={repetitions}",
            *(task.argument_for(contestant) for task in tasks)]


def sample(program: Path, tasks: list[Task], contestant: Contestant) -> Iterator[tuple[dict[str, float], float | None]]:
    """For each task: one round's figures, and a path's checksum."""
    runs = json.loads(run(command(program, tasks, contestant, REPETITIONS)))["benchmarks"]
    for index in range(len(tasks)):
        own = [each for each in runs if each["family_index"] == index and each["run_type"] == "iteration"]
        figures = {name: median(each[name] for each in own) for name in FIGURES if all(name in each for each in own)}
        yield figures, own[-1].get("checksum")


def time_batch(results: Results, batch: list[Task], builds: dict[Contestant, Build], round_: int) -> None:
    """Each round has a link order of its own, so the intervals take in what layout does."""
    checksums: dict[Task, float | None] = {}
    for contestant in random.sample(batch[0].contestants, len(batch[0].contestants)):
        program = builds[contestant].program(round_ + contestant.control)
        for task, (figures, checksum) in zip(batch, sample(program, batch, contestant)):
            if checksums.setdefault(task, checksum) != checksum:
                raise StudyError(f"{results.name(contestant)} and another representation give different "
                                 f"answers on the path {task.benchmark.name}")
            for name, value in figures.items():
                results.measured[task.benchmark][contestant].samples.setdefault(name, []).append(value)


def time_all(results: Results, tasks: list[Task], builds: dict[Contestant, Build], rounds: int) -> None:
    for task in tasks:
        results.measured[task.benchmark] = {contestant: Measurement() for contestant in task.contestants}
    for round_ in range(rounds):
        say(f"Timing, round {round_ + 1} of {rounds}")
        for batch in batches(tasks):
            time_batch(results, batch, builds, round_)


def read_dump(dump: Path) -> tuple[str, dict[str, int]]:
    """A Callgrind dump's name, which the shim gave it, and its totals."""
    fields = dict(re.findall(r"^(desc: Trigger|events|totals): (.*)$", dump.read_text(errors="replace"), re.MULTILINE))
    totals = dict(zip(fields["events"].split(), map(int, fields["totals"].split())))
    return fields["desc: Trigger"].removeprefix("Client Request: "), totals


def count(program: Path, tasks: list[Task], contestant: Contestant) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        output = run(["valgrind", "-q", "--tool=callgrind", "--branch-sim=yes", "--instr-atstart=no",
                      "--fair-sched=yes", f"--callgrind-out-file={folder}/dump",
                      *command(program, tasks, contestant, 1)])
        totals = dict(map(read_dump, Path(folder).glob("dump.*")))
    return [{name: totals[str(index)].get(event, 0) / each["ops"] for name, event in CALLGRIND_EVENTS.items()}
            for index, each in enumerate(json.loads(output)["benchmarks"])]


def count_all(results: Results, tasks: list[Task], builds: dict[Contestant, Build]) -> None:
    def count_some(job: tuple[Contestant, bool]) -> None:
        contestant, is_path = job
        some = [task for task in tasks if task.work and task.is_path == is_path and contestant in task.contestants]
        distinct = {task.work: task for task in some}
        if some:
            counts = dict(zip(distinct, count(builds[contestant].program(), list(distinct.values()), contestant)))
            for task in some:
                results.measured[task.benchmark][contestant].counts = counts[task.work]

    jobs = [(contestant, is_path) for is_path in (True, False) for contestant in builds if not contestant.control]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(count_some, jobs))
