"""Kills runs at random moments, and runs live for a long time. It fails if a row is lost or repeated."""

from __future__ import annotations

import hashlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TextIO

from compare import JOIN, STREAMING, Settings
from harness import ABREAST, OUT, SCRATCH, Command, heading, row, sides, workload

KILLS, LIVE_SECONDS, ROTATE_SECONDS, BATCH = 200, 600, 45, 500
STATE = SCRATCH / "state"

# Each workload, with a command and its status.
KILLED = [
    ("receipts", f"join {STREAMING} one-to-one --id event_id --report-after 1m", 0),
    ("receipts-jsonl", f"join {STREAMING} latest --grace 1m --positions", 0),
    ("receipts", f"join {STREAMING} many-to-many --format parquet", 0),
    ("receipts-shuffled", f"join {JOIN} --cardinality one-to-many --memory 256MiB", 0),
    ("trades", "diff --key company --all --id trade_id", 1),
]


def start_anew() -> None:
    for folder in (OUT, STATE):
        shutil.rmtree(folder, ignore_errors=True)


def results() -> dict[str, str]:
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in OUT.iterdir()}
    return files | {"summary.json": str(json.loads((OUT / "summary.json").read_text()) | {"peak_open": None})}


def finishes(command: Command, status: int, seconds: float | None = None) -> bool:
    """Whether it ended before it was killed."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return False
    if done.returncode != status:
        sys.exit(f"a run ended with status {done.returncode}:\n{done.stderr}")
    return True


def kills(settings: Settings) -> None:
    rng = random.Random(1)
    heading(
        "Workload", "Command", "Kills", "Of those, after a checkpoint", "Runs to the end, all as unbroken"
    )
    for name, arguments, status in KILLED:
        with workload(name, int(1_000_000 * settings.scale)) as folder:
            inputs = [sides(folder)[0], folder / "faulty.csv" if name == "trades" else sides(folder)[1]]
            job: Command = [ABREAST, *arguments.split(), *inputs, "--out", OUT]
            start_anew()
            started = time.perf_counter()
            finishes(job, status)
            seconds, expected, counts = time.perf_counter() - started, results(), Counter[str]()
            while counts["kills"] < KILLS // len(KILLED):
                start_anew()
                for tries in range(1, 1_000):
                    flags = ["--checkpoint-every", "20ms", "--threads", str(rng.randint(1, 4))]
                    if finishes(
                        [*job, "--state", STATE, *flags], status, rng.uniform(0, seconds * (0.5 + tries / 10))
                    ):
                        break
                    counts.update(kills=1, later=(STATE / "checkpoint").exists())
                if results() != expected:
                    sys.exit(f"the results of `{arguments}` differ from those of an unbroken run")
                counts.update(runs=1)
        row(name, f"`{arguments}`", *(str(counts[each]) for each in ("kills", "later", "runs")))
    start_anew()


def usage(pid: int) -> tuple[float, float]:
    """Resident memory in MiB, and CPU time in seconds."""
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return resident, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


class Log:
    """A file that is rotated by renaming."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file: TextIO = path.open("w")

    def write(self, batch: int, keys: range, millis: int) -> None:
        self.file.write("".join(f'{{"receipt_id":"R{batch}-{key}","ts":{millis}}}\n' for key in keys))
        self.file.flush()

    def rotate(self) -> None:
        self.file.close()
        self.path.rename(self.path.with_suffix(".old"))
        self.file = self.path.open("w")


def live(settings: Settings) -> None:
    """Each batch has new submissions, and reviews for 90% of the last batch's, which the next makes due."""
    start_anew()
    rng, logs = random.Random(1), [Log(SCRATCH / f"{side}.jsonl") for side in ("left", "right")]
    flags = JOIN.replace("10m", "1m").split() + ["--cardinality", "one-to-one", "--disorder", "0", "--follow"]
    flags += ["--idle", "5s", "--state", str(STATE), "--threads", str(settings.threads), "--quiet"]
    run = subprocess.Popen([ABREAST, "join", *(log.path for log in logs), *flags, "--out", OUT])
    started = rotated = time.monotonic()
    latencies, memory, batch, rows, position, reviewed = [], [], 0, 0, 0, range(BATCH * 9 // 10)
    try:
        while time.monotonic() < started + LIVE_SECONDS * settings.scale:
            if is_rotating := time.monotonic() > rotated + ROTATE_SECONDS:
                logs[batch % 2].rotate()
                rotated = time.monotonic()
            millis = time.time_ns() // 1_000_000
            logs[0].write(batch, range(BATCH), millis)
            logs[1].write(batch - 1, reviewed if batch else range(0), millis)
            written = time.monotonic()
            while rows < (batch - 1) * len(reviewed):
                if run.poll() is not None or time.monotonic() > written + 30:
                    sys.exit(f"the rows that batch {batch} made due never came")
                time.sleep(0.001)
                if (OUT / "matched.jsonl").exists():
                    with (OUT / "matched.jsonl").open("rb") as file:
                        file.seek(position)
                        rows, position = rows + file.read().count(b"\n"), file.tell()
            latencies += [] if is_rotating or batch < 2 else [time.monotonic() - written]
            memory.append(usage(run.pid)[0])
            batch += 1
            time.sleep(rng.uniform(0.002, 0.15))
        # The last submissions expire by the wall clock, and then nothing is open.
        time.sleep(75)
        before = usage(run.pid)[1]
        time.sleep(20)
        idle_share = (usage(run.pid)[1] - before) / 20
    finally:
        run.terminate()
    if run.wait() != 3:
        sys.exit(f"the live run ended with status {run.returncode}")
    check_live_rows(batch, len(reviewed))
    fifths = [max(memory[len(memory) * nth // 5 : len(memory) * (nth + 1) // 5]) for nth in range(5)]
    latency = [statistics.median(latencies), statistics.quantiles(latencies, n=100)[98], max(latencies)]
    heading("Records", "Peak memory in each fifth", "From due to written: median, p99, max", "CPU when idle")
    row(
        f"{batch * BATCH + (batch - 1) * len(reviewed):,}",
        ", ".join(f"{peak:.0f}" for peak in fifths) + " MiB",
        ", ".join(f"{seconds * 1000:.0f}" for seconds in latency) + " ms",
        f"{idle_share:.1%} of a core",
    )
    start_anew()


def check_live_rows(batches: int, reviewed: int) -> None:
    def keys(kind: str) -> list[str]:
        with (OUT / f"{kind}.jsonl").open() as file:
            return [json.loads(line)["left"]["receipt_id"] for line in file]

    def expected(are_reviewed: bool) -> list[str]:
        every = ((batch, key) for batch in range(batches) for key in range(BATCH))
        return [
            f"R{batch}-{key}"
            for batch, key in every
            if (key < reviewed and batch < batches - 1) == are_reviewed
        ]

    if keys("matched") != expected(True) or keys("pending") != expected(False):
        sys.exit("the live run lost or repeated a row")


def soak(settings: Settings) -> None:
    kills(settings)
    live(settings)
