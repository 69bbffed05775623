"""What is timed: the cases, and the programs that run each."""
import json
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STACKFUL, STACKLESS, SERIAL = "weft", "weft stackless", "serial"
EPOLL, FLOOR = "weft, epoll", "Floor"  # the `io` table's other entrants
FLOORS = {"echo": "bare_echo", "file_read": "bare_pread"}  # the same system calls, made without weft's help
# Each peer's programs, as build.sh names them. Of several, the fastest counts.
PEERS = {"Go": ("go",), "GHC": ("ghc",), "Tokio": ("tokio",), "Boost": ("boost",), "oneTBB": ("tbb",),
         "OpenMP": ("openmp-gcc", "openmp-clang")}
STACKFUL_PEERS = ("Go", "GHC", "Boost")
BUILDS = ("gcc static", "gcc shared", "clang static", "clang shared")

# Each table, and the peers that it shows. docs/performance.md has all but `breadth`.
TABLES = {"programs": ("Go", "Tokio", "oneTBB", "OpenMP"), "forks": ("oneTBB",),
          "peers": ("Go", "GHC", "Tokio", "Boost"), "io": ("Go", "Tokio"), "scaling": ("Go",), "latency": ("Go",),
          "ghc": ("GHC",), "breadth": ()}
# The heap options worth trying, where they are not just the defaults.
GHC_HEAPS: dict[str, list[tuple[str, ...]]] = {
    "skynet": [("-A256m",)], "sleep": [("-A64m", "-ki4k")], "thunk": [("-A64m",), ()]}

SHAPES = ("pipeline", "pool", "pairs", "hot", "sharded", "tree", "phases", "stencil", "actors")
GRAINS = (30, 100, 300, 1_000, 3_000, 10_000, 30_000)  # nominal ns
SHAPE_NS = 20_000_000  # how long a shape is to take on one core, if a synchronisation takes...
SYNCHRONISATION_NS = 150

# At the sizes that `workloads --list` gives, a comparison would take too long. These are the shorter
# THREADS and OPS of a workload and its THREADS. Rows in which starting the threads would begin to show are not here.
SHORT_SIZES = {
    ("cancel", 100_000): (100_000, 200_000), ("chan", 8): (8, 2_400_000), ("echo", 100): (100, 8_000),
    ("foreign", 1): (1, 1_500_000), ("mutex", 100): (100, 2_400_000), ("parked", 1_000_000): (200_000, 200_000),
    ("ring", 2): (2, 1_200_000), ("ring", 503): (503, 2_012_000), ("select", 4): (4, 200_000),
    ("spawn", 1_000): (1_000, 1_000_000), ("yield", 2): (2, 2_000_000),
}

# The core workloads are repeated at other sizes, as THREADS and OPS: beside the peers with 20,000 threads,
# whose stacks fit in no cache, and in the breadth table at sizes that nothing was tuned for.
MORE_SIZES: dict[str, dict[str, tuple[tuple[int, int], ...]]] = {
    "peers": {"yield": ((20_000, 400_000),), "ring": ((20_000, 400_000),), "spawn": ((20_000, 500_000),),
              "sleep": ((20_000, 200_000),)},
    "io": {"echo": ((1, 6_000), (10, 8_000), (100, 8_000), (5_000, 20_000))},
    "breadth": {
        "yield": ((17, 1_700_000),),
        "ring": ((7, 1_400_000),),
        "spawn": ((1, 500_000), (100_000, 500_000)),
        "skynet": ((2, 2**18), (500, 250_000)),
        "chan": ((2, 2_000_000), (2_000, 2_000_000)),
        "mutex": ((3, 2_400_000), (5_000, 1_600_000)),
        "select": ((2, 400_000), (200, 100_000)),
    },
}
# A busy thread would not change the memory of the one, and would swamp the CPU time of the other.
NEVER_BUSY = ("parked", "sleep")


@dataclass(frozen=True)
class Case:
    table: str
    workload: str
    size: int  # THREADS, or a shape's GRAIN
    ops: int
    caps: int
    busy: bool = False  # one more thread computes throughout


@dataclass(frozen=True)
class Program:
    name: str  # GHC and OpenMP have several programs of one name
    path: Path
    options: tuple[str, ...] = ()

    @property
    def is_peer(self) -> bool:
        return self.name in PEERS

    def command(self, case: Case) -> list[str]:
        workload, caps = (SERIAL, 1) if self.name == SERIAL else (case.workload, case.caps)
        workload = FLOORS[workload] if self.name == FLOOR else workload
        setting = ["env", "WEFT_IO=epoll"] if self.name == EPOLL else []
        return [*setting, str(self.path), workload, str(caps), str(case.size), str(case.ops), *self.options]


def build_weft(name: str) -> Path:
    """Build the workloads in one of BUILDS. The static builds leave `shapes` beside them."""
    compiler, linking = name.split()
    folder = ROOT / "build" / ("fused" if compiler == "gcc" else f"fused-{compiler}")
    target = "workloads" if linking == "static" else "workloads-shared"
    subprocess.run(["scons", "-Qs", f"CC={compiler}", f"build={folder}", target], cwd=ROOT, check=True)
    return folder / "bin" / target


def build_peers(folder: Path, names: list[str]) -> None:
    """The script says which peers it skips, and why."""
    subprocess.run([ROOT / "perf/peers/build.sh", folder, *(file for name in names for file in PEERS[name])],
                   check=True)


def peer_programs(name: str, folder: Path) -> list[Path]:
    return [folder / file for file in PEERS[name] if (folder / file).exists()]


def shape_case(shape: str, grain: int, caps: int) -> Case:
    return Case("programs", shape, grain, 1 + SHAPE_NS // (grain + SYNCHRONISATION_NS), caps)


def shape_cases(grains: list[int], cap_counts: list[int]) -> list[Case]:
    """The `serial` cases check that the unit of work costs the same in each language."""
    return [*(shape_case(shape, grain, caps) for shape in SHAPES for caps in cap_counts for grain in grains),
            *(shape_case(SERIAL, grain, 1) for grain in sorted({min(grains), max(grains)}))]


def with_busy_twin(case: Case) -> list[Case]:
    has_twin = case.table == "peers" and case.caps > 1 and case.workload not in NEVER_BUSY
    return [case, replace(case, busy=True)] if has_twin else [case]


def workload_cases(weft: Path, cap_counts: list[int]) -> list[Case]:
    listing = subprocess.run([weft, "--list"], capture_output=True, text=True, check=True).stdout
    rows = [(row["table"], row["workload"], row["threads"], row["ops"])
            for row in map(json.loads, listing.splitlines()) if row["workload"] not in FLOORS.values()]
    listed = {workload for _, workload, _, _ in rows}
    rows += [(table, workload, threads, ops) for table, workloads in MORE_SIZES.items()
             for workload, sizes in workloads.items() if workload in listed for threads, ops in sizes]
    return [case for table in TABLES for row in sorted(rows) if row[0] == table for caps in cap_counts
            for case in with_busy_twin(Case(*row, caps))]


def ghc_options(case: Case) -> list[tuple[str, ...]]:
    """The likely winner comes first, so that a hopeless setting can be cut short."""
    sharing = [("-qm", "-qg"), ()] if case.busy else [("-qm",), ()] if case.caps > 1 else [()]
    return [("+RTS", *heap, *flags) for heap in GHC_HEAPS.get(case.workload, [()]) for flags in sharing]


def entrants(case: Case, builds: dict[str, Path], peers: Path) -> list[Program]:
    if case.table == "breadth":
        return [Program(STACKFUL if name == BUILDS[0] else name, path) for name, path in builds.items()]
    weft = builds[BUILDS[0]]
    if case.table == "programs":
        programs = [Program(name, weft.with_name("shapes")) for name in (SERIAL, STACKFUL)]
    elif case.table == "io":
        programs = [Program(name, weft) for name in (STACKFUL, EPOLL, FLOOR)
                    if name != FLOOR or case.workload in FLOORS]
    else:
        programs = [Program(STACKFUL, weft), Program(STACKLESS, weft, ("--stackless",))]
    return programs + [Program(name, path, options) for name in TABLES[case.table]
                       for path in peer_programs(name, peers)
                       for options in (ghc_options(case) if name == "GHC" else [()])]
