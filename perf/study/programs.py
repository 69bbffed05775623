"""Building the contestants' programs, and running them."""
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from .results import StudyError

ROOT = Path(__file__).resolve().parents[2]
STATES = {
    "numeric": ["state=numeric"],
    "flags": ["state=flags"],
    "packed": ["state=packed"],
    "fused": ["state=fused"],
    "numeric-nojt": ["state=numeric", "cflags=-fno-jump-tables"],
}
RECORDER = str(ROOT / "perf/study/recorder.h")
KERNEL_SETTINGS = re.compile("WEFT_(?!CACHE)")
STARTED = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


def run(command: Sequence[Any], env: dict[str, str] | None = None, cwd: Path = ROOT) -> str:
    """Run without the caller's WEFT_ variables, which would change what is measured."""
    inherited = {name: value for name, value in os.environ.items() if not KERNEL_SETTINGS.match(name)}
    words = [str(word) for word in command]
    done = subprocess.run(words, env=inherited | (env or {}), cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise StudyError(f"{done.stderr.strip()}\n(status {done.returncode} from: {shlex.join(words)[:300]})")
    return done.stdout


def scons(*arguments: str) -> Path:
    """Returns: the variant's build folder."""
    return Path(run(["scons", "-Qs", *arguments, "where"]).splitlines()[-1])


@dataclass(frozen=True)
class Catalogue:
    """What a program offers."""
    paths: dict[str, tuple[str, str]]  # the level and the site
    workloads: dict[str, tuple[str, int, int]]  # the table, THREADS and OPS
    reasons: dict[str, int]


@dataclass(frozen=True)
class Build:
    """One representation by one compiler, linked in several orders."""
    folder: Path
    orders: int

    def program(self, order: int = 0) -> Path:
        return self.folder / f"study/{order % self.orders}"

    def catalogue(self) -> Catalogue:
        lines = [line.split() for line in run([self.program(), "list"]).splitlines()]
        return Catalogue(
            {line[1]: (line[2], line[3]) for line in lines if line[0] == "path"},
            {line[1]: (line[2], int(line[3]), int(line[4])) for line in lines if line[0] == "workload"},
            {line[1]: int(line[2]) for line in lines if line[0] == "reason"},
        )

    def describe(self) -> dict[str, str]:
        compiler, *flags = (self.folder / "study/flags").read_text().split()
        return {"compiler": run([compiler, "--version"]).splitlines()[0], "flags": " ".join(flags)}

    def disassemble(self, path: str) -> str:
        """The first copy of a path's loop, with addresses counted from its start."""
        listing = run(["objdump", f"--disassemble=path_{path}_0", "--no-show-raw-insn", self.program()])
        lines = re.findall(r"^ *([0-9a-f]+):\t([^#\n]*)", listing, re.MULTILINE)
        jump = re.compile(r"[0-9a-f]+ <\w+\+0x([0-9a-f]+)>")
        return "\n".join(f"{int(address, 16) - int(lines[0][0], 16):3x}  " + jump.sub(r"\1", text).rstrip()
                         for address, text in lines)


def build(state: str, compiler: str, files: Sequence[Path], orders: int) -> Build:
    """`state` is one of STATES or a header's path, and `files` are the user's workloads and policies."""
    options = STATES.get(state, [f"state={state}", "werror=0"])
    targets = [f"study-{order}" for order in range(orders)]
    return Build(scons(*options, f"CC={compiler}", "study_files=" + ":".join(map(str, files)), *targets), orders)
