"""The tables, as cells: the terminal and the HTML report show the same ones."""
from dataclasses import dataclass
from statistics import median
from typing import Iterable

import tabulate

from .results import LEVELS, Results, Row, StudyError, Summary
from .stats import CONFIDENCE, MARGIN, VERDICTS, holm, unpaired

COUNTS = {"instructions": "instr", "conditional": "cond", "indirect": "indir", "mispredictions": "mispred"}
SCHEDULING = {"cpu_ns": "CPU ns", "steals_tried": "steals tried", "steals_won": "won"}
FIGURES = {
    "workloads": {**COUNTS, **SCHEDULING},
    "load": {"p50_ns": "p50 ns", "fairness": "fairness", **SCHEDULING},
}
LEGEND = f"""\
numeric       GHC's way: separate fields, and a number for why a thread is blocked
flags         the same fields, with the reasons as bit flags: what masks alone give
packed        numbers, with all fields in one word: what fusing alone gives
fused         flags, with all fields in one word
numeric-nojt  numeric, compiled without jump tables
... again     the very same code, linked in another order: the noise floor

Figures are per operation: nanoseconds, instructions, conditional and indirect branches, mispredictions.
n/a: it cannot be measured here. A time ratio below 1 is faster; [low, high] is its {CONFIDENCE:.0%} interval.
faster, slower: the whole interval is beyond a margin of {MARGIN - 1:.0%}. equivalent: it is all within the margin.
inconclusive: it straddles the margin; more --rounds may decide it."""


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    cells: list[list[str]]
    text_columns: int  # the first so many, and a verdict, go to the left

    def __str__(self) -> str:
        align = ["left" if i < self.text_columns or header == "verdict" else "right"
                 for i, header in enumerate(self.headers)]
        tabulate.MIN_PADDING = 0
        body = tabulate.tabulate(self.cells, self.headers, colalign=align, disable_numparse=True)
        return f"{self.title}\n\n{body}"


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def figure(row: Row, name: str) -> str:
    value = row.measured.figure(name)
    if name not in COUNTS or value is None:
        return "" if name in COUNTS and row.contestant.control else number(value)
    return f"{value:.2f}"


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{round(100 * value)}%"


def comparison(row: Row | Summary) -> list[str]:
    saved = "" if row.contestant.control else percent(row.branches_saved)
    return [saved, str(row.ratio), row.ratio.verdict] if row.ratio else ["", "", ""]


def level_table(results: Results, level: str) -> Table:
    figures, rows = FIGURES.get(level, COUNTS), results.rows(level)
    baselines = {row.baseline for row in rows if row.baseline}
    names_baselines = len(baselines) > 1
    cells = []
    for previous, row in zip([None, *rows], rows):
        is_first = not previous or previous.benchmark != row.benchmark
        cells.append([
            *([row.benchmark.name, row.benchmark.input] if is_first else ["", ""]),
            results.name(row.contestant),
            *([results.name(row.baseline) if row.baseline else ""] if names_baselines else []),
            *(figure(row, name) for name in ("ns", *figures)),
            *comparison(row),
        ])
    text = ["benchmark", "input", "contestant", *(["against"] if names_baselines else [])]
    time = "p99 ns" if level == "load" else "ns"
    headers = [*text, time, *figures.values(), "branches saved", "time ratio", "verdict"]
    return Table(LEVELS[level], headers, cells, len(text))


def summary_table(results: Results) -> Table:
    cells = [[
        level if index == 0 else "", results.name(each.contestant), results.name(each.baseline),
        *comparison(each),
        *(str(each.verdicts[verdict]) for verdict in VERDICTS),
    ] for level in results.levels() for index, each in enumerate(results.summaries(level))]
    headers = ["level", "contestant", "against", "branches saved", "time ratio", "verdict", *VERDICTS]
    return Table("Summary: each level's mean, and how many of its benchmarks had each verdict", headers, cells, 3)


def noise_floors(results: Results) -> Iterable[str]:
    for level in results.levels():
        reaches = [row.ratio.reach for row in results.rows(level) if row.contestant.control and row.ratio]
        if reaches:
            yield f"{level} {median(reaches):.1%}"


def notes(results: Results) -> str:
    about = results.about
    counts = ("Instructions and mispredictions are from hardware counters, and kinds of branch from Valgrind."
              if about["hardware_counters"] else
              "This machine has no hardware counters: counts are Valgrind's, exact, at one capability only.")
    return (f"{about['cpu']}, {about['cpus']} CPUs, {about['system']}; commit {about['commit']}; "
            f"{about['rounds']} rounds.\n{counts}\n"
            f"Noise floor (how far a typical interval of the same code reaches): {', '.join(noise_floors(results))}.")


def study_text(results: Results) -> str:
    tables = [level_table(results, level) for level in results.levels()]
    summary = summary_table(results)
    return "\n\n".join(map(str, [*tables, LEGEND, *([summary] if summary.cells else []), notes(results)]))


def changes_text(old: Results, new: Results) -> str:
    shared = [(benchmark, contestant) for benchmark, measured in new.measured.items() for contestant in measured
              if contestant in old.measured.get(benchmark, {})]
    if not shared:
        raise StudyError("the two files have no benchmark and contestant in common")
    pairs = [[each.measured[benchmark][contestant] for each in (old, new)] for benchmark, contestant in shared]
    tests = [unpaired(after.samples["ns"], before.samples["ns"]) for before, after in pairs]
    cells = [[
        benchmark.level, benchmark.name, benchmark.input, new.name(contestant),
        *(number(each.figure(name)) for name in ("instructions", "ns") for each in pair),
        str(ratio), f"{p:.2g}", "yes" if p < 1 - CONFIDENCE else "no",
    ] for (benchmark, contestant), pair, (ratio, _), p in zip(shared, pairs, tests, holm([p for _, p in tests]))]
    headers = ["level", "benchmark", "input", "contestant", "old instr", "new instr", "old ns", "new ns",
               "time ratio", "p", "significant"]
    differences = [f"{key}: {old.about[key]} -> {new.about[key]}" for key in ("commit", "cpu", "cpus", "system")
                   if old.about[key] != new.about[key]]
    caution = ("p is from Welch's test, with Holm's correction. Two runs are not interleaved, so a machine whose\n"
               "speed drifts shows here as a change in every row; the instruction counts do not drift.")
    return "\n\n".join([str(Table("New against old", headers, cells, 4)), *differences, caution])
