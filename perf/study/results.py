"""What a study measured, as it is stored, and the comparisons that follow from it."""
import csv
import json
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any, Iterator

from .stats import CONFIDENCE, MARGIN, Ratio, paired

FORMAT, VERSION = "weft-study", 1
LEVELS = {
    "kernel": "weft's own hot paths, on recorded states",
    "ghc": "Models of the tests that GHC makes, on the same states",
    "replay": "The hot paths and the models, on the stop reasons of a given eventlog",
    "entropy": "Paths on made-up states that are ever harder to predict",
    "workloads": "Whole workloads, through the public API",
    "load": "Tail latency under open-loop load, and fairness",
}


class StudyError(Exception):
    """Something that the user can put right, with a message that says what."""


@dataclass(frozen=True)
class Contestant:
    state: str
    compiler: str
    policy: str  # empty: the default policy, inlined
    control: bool = False  # the first contestant again, in another link order


@dataclass(frozen=True)
class Benchmark:
    level: str
    name: str
    input: str


@dataclass
class Measurement:
    """Figures are per operation. One that could not be had is absent."""
    samples: dict[str, list[float]] = field(default_factory=dict)  # one value a round
    counts: dict[str, float] = field(default_factory=dict)  # Valgrind's

    def figure(self, name: str) -> float | None:
        """Hardware counters come first, where there are any."""
        return median(self.samples[name]) if name in self.samples else self.counts.get(name)

    @property
    def branches(self) -> float | None:
        return self.counts["conditional"] + self.counts["indirect"] if self.counts else self.figure("branches")


@dataclass(frozen=True)
class Row:
    benchmark: Benchmark
    contestant: Contestant
    measured: Measurement
    baseline: Contestant | None = None
    ratio: Ratio | None = None
    branches_saved: float | None = None  # a fraction of the baseline's


@dataclass(frozen=True)
class Summary:
    """One contestant against another, over all the benchmarks of a level."""
    level: str
    contestant: Contestant
    baseline: Contestant
    ratio: Ratio
    branches_saved: float | None
    verdicts: Counter[str]


@dataclass
class Results:
    about: dict[str, Any]  # the machine, the commit, the settings, and each build's compiler and flags
    contestants: list[Contestant]
    measured: dict[Benchmark, dict[Contestant, Measurement]] = field(default_factory=dict)
    disassembly: dict[str, dict[str, str]] = field(default_factory=dict)  # by path, then by contestant

    def name(self, contestant: Contestant) -> str:
        """Only what tells it from the others."""
        axes = [axis for axis in ("state", "compiler", "policy")
                if len({getattr(each, axis) for each in self.contestants}) > 1]
        words = [getattr(contestant, axis) for axis in axes or ["state"]]
        return " ".join(words) + (" again" if contestant.control else "")

    def baseline(self, contestant: Contestant) -> Contestant | None:
        """One that differs in one respect alone, in which it has the first of the values given."""
        first = self.contestants[0]
        for axis in ("control", "state", "policy", "compiler"):
            if getattr(contestant, axis) != getattr(first, axis):
                return replace(contestant, **{axis: getattr(first, axis)})
        return None

    def row(self, benchmark: Benchmark, contestant: Contestant, baseline: Contestant | None) -> Row:
        mine = self.measured[benchmark][contestant]
        if baseline not in self.measured[benchmark] or baseline is None:
            return Row(benchmark, contestant, mine)
        theirs = self.measured[benchmark][baseline]
        saved = 1 - mine.branches / theirs.branches if mine.branches and theirs.branches else None
        return Row(benchmark, contestant, mine, baseline, paired(mine.samples["ns"], theirs.samples["ns"]), saved)

    def benchmarks(self, level: str) -> list[Benchmark]:
        return [benchmark for benchmark in self.measured if benchmark.level == level]

    def levels(self) -> list[str]:
        return [level for level in LEVELS if self.benchmarks(level)]

    def rows(self, level: str) -> list[Row]:
        return [self.row(benchmark, contestant, self.baseline(contestant))
                for benchmark in self.benchmarks(level) for contestant in self.measured[benchmark]]

    def pairs(self) -> Iterator[tuple[Contestant, Contestant]]:
        """Each contestant and its baseline; and fused against packed, which is what masks add to fusing."""
        for contestant in self.contestants:
            if baseline := self.baseline(contestant):
                yield contestant, baseline
            packed = replace(contestant, state="packed")
            if contestant.state == "fused" and packed in self.contestants and packed != baseline:
                yield contestant, packed

    def summaries(self, level: str) -> Iterator[Summary]:
        for contestant, baseline in self.pairs():
            shared = [each for each in self.benchmarks(level) if {contestant, baseline} <= self.measured[each].keys()]
            if shared:
                rows = [self.row(benchmark, contestant, baseline) for benchmark in shared]
                saved = [row.branches_saved for row in rows if row.branches_saved is not None]
                ratio = paired(self.overall(shared, contestant), self.overall(shared, baseline))
                verdicts = Counter(row.ratio.verdict for row in rows if row.ratio)
                yield Summary(level, contestant, baseline, ratio, mean(saved) if saved else None, verdicts)

    def overall(self, benchmarks: list[Benchmark], contestant: Contestant) -> list[float]:
        """Each round's geometric mean."""
        rounds = zip(*(self.measured[benchmark][contestant].samples["ns"] for benchmark in benchmarks))
        return [geometric_mean(times) for times in rounds]

    def flat(self, row: Row) -> dict[str, Any]:
        """A row's comparison, for export."""
        ratio = row.ratio
        return {
            "against": row.baseline and self.name(row.baseline),
            "ratio": ratio and ratio.estimate, "ratio_low": ratio and ratio.low, "ratio_high": ratio and ratio.high,
            "branches_saved": row.branches_saved, "verdict": ratio and ratio.verdict,
        }

    def save(self, path: Path) -> None:
        rows = [{"benchmark": asdict(row.benchmark), "contestant": asdict(row.contestant), **asdict(row.measured),
                 **self.flat(row)} for level in self.levels() for row in self.rows(level)]
        path.write_text(json.dumps({
            "format": FORMAT, "version": VERSION, "confidence": CONFIDENCE, "margin": MARGIN, "about": self.about,
            "contestants": [asdict(each) for each in self.contestants], "rows": rows, "disassembly": self.disassembly,
        }, indent=1))

    def save_csv(self, path: Path) -> None:
        rows = [{**asdict(row.benchmark), **asdict(row.contestant), **self.flat(row),
                 **{name: row.measured.figure(name) for name in (*row.measured.samples, *row.measured.counts)}}
                for level in self.levels() for row in self.rows(level)]
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list({column: None for row in rows for column in row}))
            writer.writeheader()
            writer.writerows(rows)


def load(path: Path) -> Results:
    try:
        stored = json.loads(path.read_bytes())
        if (stored["format"], stored["version"]) != (FORMAT, VERSION):
            raise StudyError(f"{path} is {stored['format']} version {stored['version']}, not {FORMAT} {VERSION}")
        results = Results(stored["about"], [Contestant(**each) for each in stored["contestants"]],
                          disassembly=stored["disassembly"])
        for row in stored["rows"]:
            measured = results.measured.setdefault(Benchmark(**row["benchmark"]), {})
            measured[Contestant(**row["contestant"])] = Measurement(row["samples"], row["counts"])
        return results
    except (ValueError, KeyError, TypeError) as error:
        raise StudyError(f"{path} is not a study's results.json: {error!r}") from error
