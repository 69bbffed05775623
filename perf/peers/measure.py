"""Interleaved runs of one case, and their medians."""
import json
import math
import os
import resource
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from .programs import STACKFUL_PEERS, Case, Program

CANNOT_EXPRESS = 3  # a program's exit status
TIME_LIMIT = 60.0  # seconds
OUTCLASSED = 2.5  # a peer this many times behind one that counts wherever it does cannot affect a ratio
GRACE = 0.3  # seconds, before any run is cut short
ENOUGH = 0.5  # seconds, after which a peer is not run again for one case


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Run:
    value: float
    p99: float | None
    cpu: float | None  # a shape's CPU time for each unit
    checksum: int
    seconds: float  # these two are the whole process's
    cpus_busy: float


@dataclass(frozen=True)
class Figure:
    """Medians of the runs of one program."""
    value: float
    p99: float | None
    cpu: float | None
    cpus_busy: float
    samples: list[float]
    command: list[str]


TOO_SLOW = Figure(math.inf, None, None, 0, [], [])


def run_once(command: list[str], busy: bool, time_limit: float) -> Run | None:
    """None if the program cannot express the workload."""
    environment = {name: value for name, value in os.environ.items() if name != "PEER_BUSY"}
    environment |= {"PEER_BUSY": "1"} if busy else {}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, timeout=time_limit, env=environment)
    seconds, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode == CANNOT_EXPRESS:
        return None
    if done.returncode:
        raise Failure(f"{' '.join(command)} failed with status {done.returncode}: {done.stderr.strip()}")
    line = json.loads(done.stdout)
    cpu = after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime
    return Run(line["value"], line.get("p99"), line.get("cpu"), line["checksum"], seconds, cpu / seconds)


def rivals(program: Program, runs: dict[Program, list[Run]]) -> list[Run]:
    """The runs of the other peers that count towards every goal that this one does."""
    def counts(other: Program) -> bool:
        return other.is_peer and (other.name in STACKFUL_PEERS or program.name not in STACKFUL_PEERS)

    return [run for other in runs if program.is_peer and other != program and counts(other) for run in runs[other]]


def is_outclassed(program: Program, runs: dict[Program, list[Run]]) -> bool:
    return any(all(mine.value > OUTCLASSED * theirs.value for mine in runs[program])
               for theirs in rivals(program, runs))


def time_limit(case: Case, program: Program, runs: dict[Program, list[Run]]) -> float:
    """A process's length says little of the value where that is memory, or the time of a small part."""
    if case.workload in ("parked", "cancel"):
        return TIME_LIMIT
    return min([TIME_LIMIT, *(GRACE + OUTCLASSED * run.seconds for run in rivals(program, runs))])


def take_turn(case: Case, program: Program, runs: dict[Program, list[Run]], cut_short: set[str]) -> bool:
    """Add a run to the program's. Returns whether it is worth another."""
    limit = time_limit(case, program, runs)
    try:
        run = run_once(program.command(case), case.busy, limit)
    except subprocess.TimeoutExpired as late:
        if limit == TIME_LIMIT:
            raise Failure(f"{' '.join(program.command(case))} did not end in {limit:.0f} s") from late
        cut_short.add(program.name)
        return bool(runs[program])
    if run:
        runs[program].append(run)
    return run is not None and not (program.is_peer and sum(run.seconds for run in runs[program]) > ENOUGH)


def median_if_any(values: Iterable[float | None]) -> float | None:
    return median(given) if (given := [value for value in values if value is not None]) else None


def summarise(command: list[str], runs: list[Run]) -> Figure:
    values = [run.value for run in runs]
    return Figure(median(values), median_if_any(run.p99 for run in runs), median_if_any(run.cpu for run in runs),
                  median(run.cpus_busy for run in runs), values, command)


def measure(case: Case, programs: list[Program], repetitions: int) -> dict[str, Figure]:
    """Each name's best figure. A program that cannot express the workload has none."""
    cut_short: set[str] = set()
    runs: dict[Program, list[Run]] = {program: [] for program in programs}
    for _ in range(1 if case.workload == "parked" else repetitions):  # memory use does not drift
        programs = [program for program in programs if take_turn(case, program, runs, cut_short)]
        programs = [program for program in programs if not is_outclassed(program, runs)]
    checksums = {(program.name, run.checksum) for program in runs for run in runs[program]}
    if len({checksum for _, checksum in checksums}) > 1:
        raise Failure(f"the checksums of {case.workload} differ: {sorted(checksums)}")
    figures = [(program.name, summarise(program.command(case), done)) for program, done in runs.items() if done]
    figures += [(name, TOO_SLOW) for name in cut_short]
    return dict(sorted(figures, key=lambda named: -named[1].value))  # of one name, the last stays
