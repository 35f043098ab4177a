"""Makes inputs, and measures one run of a program on them. Linux only."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
ABREAST = ROOT / "target" / "release" / "abreast"
SCRATCH = ROOT / "target" / "bench"
OUT = SCRATCH / "out"

Command = Sequence[str | Path]
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Run:
    seconds: float
    user_seconds: float
    mebibytes: float
    status: int
    output: str


def script(name: str, *arguments: str | Path) -> Command:
    return [sys.executable, HERE / name, *arguments]


@contextmanager
def workload(name: str, size: int) -> Iterator[Path]:
    """A folder with the workload's files, which is removed afterwards."""
    folder = SCRATCH / "input"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        subprocess.run(script("workloads.py", name, str(size), folder), check=True)
        os.sync()
        yield folder
    finally:
        shutil.rmtree(folder)
        shutil.rmtree(OUT, ignore_errors=True)


def sides(folder: Path) -> list[Path]:
    return [next(folder.glob(f"{side}*")) for side in ("left", "right")]


def prepare(inputs: Sequence[Path]) -> None:
    """Gives every run the same start: no output, and inputs in the page cache."""
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    for path in inputs:
        for file in path.iterdir() if path.is_dir() else [path]:
            with file.open("rb", buffering=0) as source:
                while source.read(1 << 20):
                    pass


def measure(command: Command, inputs: Sequence[Path], open_files: int | None = None) -> Run:
    """A program may print `seconds:` or `kibibytes:` lines, which then replace what was measured."""
    prepare(inputs)
    # A child's peak memory starts at its parent's, so a small shell starts it and leaves it to us.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    limit = f"ulimit -n {open_files}; " if open_files else ""
    launch = limit + '(kill -STOP $BASHPID; exec "$@") >"$0" 2>&1 & echo $!'
    log = SCRATCH / "log"
    pid = int(subprocess.check_output(["bash", "-c", launch, log, *command]))
    os.waitpid(pid, os.WUNTRACED)
    started = time.perf_counter()
    os.kill(pid, signal.SIGCONT)
    _, status, usage = os.wait4(pid, 0)
    seconds, output = time.perf_counter() - started, log.read_text()

    def stated(name: str, measured: float) -> float:
        return max(map(float, re.findall(rf"^{name}: (\S+)$", output, re.MULTILINE)), default=measured)

    mebibytes = stated("kibibytes", usage.ru_maxrss) / 1024
    return Run(
        stated("seconds", seconds), usage.ru_utime, mebibytes, os.waitstatus_to_exitcode(status), output
    )


def expect(run: Run, status: int = 0) -> Run:
    if run.status != status:
        sys.exit(f"a run ended with status {run.status}, not {status}:\n{run.output}")
    return run


def join_answer() -> str:
    return subprocess.check_output(script("answers.py", OUT), text=True).strip()


def typical(runs: Sequence[Run]) -> tuple[float, float]:
    """The median time and the highest peak of memory."""
    return statistics.median(run.seconds for run in runs), max(run.mebibytes for run in runs)


def cell(runs: Sequence[Run]) -> str:
    seconds, mebibytes = typical(runs)
    duration = f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.0f} ms"
    return f"{duration}, {mebibytes:,.0f} MiB"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
