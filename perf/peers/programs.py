"""What is timed: the cases, and the programs that run each."""
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STACKFUL, STACKLESS = "weft", "weft stackless"
PEERS = {"Go": "go", "GHC": "ghc", "Tokio": "tokio", "Boost": "boost"}
STACKFUL_PEERS = ("Go", "GHC", "Boost")
BUILDS = ("gcc static", "gcc shared", "clang static", "clang shared")

# Each table of docs/performance.md, and the peers that it shows.
TABLES = {"peers": tuple(PEERS), "scaling": ("Go",), "latency": ("Go",), "ghc": ("GHC",), "breadth": ()}
GHC_OPTIONS = {"skynet": ("-A256m",), "sleep": ("-A64m", "-ki4k"), "thunk": ("-A64m",)}

# At their full sizes these two would take half of the whole run.
SHORT_SIZES = {"cancel": (100_000, 300_000), "parked": (200_000, 200_000)}

# The breadth table repeats the core workloads at sizes that nothing was tuned for: THREADS and OPS.
UNTUNED_SIZES = {
    "yield": ((17, 1_700_000), (20_000, 400_000)),
    "ring": ((7, 1_400_000), (20_000, 400_000)),
    "spawn": ((1, 500_000), (100_000, 500_000)),
    "skynet": ((2, 2**18), (500, 250_000)),
    "chan": ((2, 2_000_000), (2_000, 2_000_000)),
    "mutex": ((3, 2_400_000), (5_000, 1_600_000)),
    "select": ((2, 400_000), (200, 100_000)),
}


@dataclass(frozen=True)
class Case:
    table: str
    workload: str
    threads: int
    ops: int
    caps: int


@dataclass(frozen=True)
class Program:
    name: str  # GHC has several programs of one name, which differ in their options
    path: Path
    options: tuple[str, ...] = ()

    @property
    def is_peer(self) -> bool:
        return self.name in PEERS

    def command(self, case: Case) -> list[str]:
        return [str(self.path), case.workload, str(case.caps), str(case.threads), str(case.ops), *self.options]


def build_weft(name: str) -> Path:
    """Build the workloads in one of BUILDS."""
    compiler, linking = name.split()
    folder = ROOT / "build" / ("fused" if compiler == "gcc" else f"fused-{compiler}")
    target = "workloads" if linking == "static" else "workloads-shared"
    subprocess.run(["scons", "-Qs", f"CC={compiler}", f"build={folder}", target], cwd=ROOT, check=True)
    return folder / "bin" / target


def build_peers(folder: Path) -> None:
    """The script says which peers it skips, and why."""
    subprocess.run([ROOT / "perf/peers/build.sh", folder], check=True)


def all_cases(weft: Path, cap_counts: list[int]) -> list[Case]:
    listing = subprocess.run([weft, "--list"], capture_output=True, text=True, check=True).stdout
    rows = [json.loads(line) for line in listing.splitlines()]
    rows += [{"table": "breadth", "workload": workload, "threads": threads, "ops": ops}
             for workload, sizes in UNTUNED_SIZES.items() for threads, ops in sizes]
    return [Case(**row, caps=caps) for table in TABLES for row in rows if row["table"] == table for caps in cap_counts]


def ghc_options(case: Case) -> list[tuple[str, ...]]:
    """The likely winner comes first, so that a hopeless setting can be cut short."""
    heaps = [GHC_OPTIONS[case.workload], ()] if case.workload in GHC_OPTIONS else [()]
    migrations = [("-qm",), ()] if case.caps > 1 else [()]
    return [("+RTS", *heap, *migration) for heap in heaps for migration in migrations]


def entrants(case: Case, builds: dict[str, Path], peers: Path) -> list[Program]:
    if case.table == "breadth":
        return [Program(name, path) for name, path in builds.items()]
    weft = builds[BUILDS[0]]
    programs = [Program(STACKFUL, weft), Program(STACKLESS, weft, ("--stackless",))]
    for name in TABLES[case.table]:
        if (path := peers / PEERS[name]).exists():
            programs += [Program(name, path, options) for options in (ghc_options(case) if name == "GHC" else [()])]
    return programs
