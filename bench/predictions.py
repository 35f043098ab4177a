"""A profile's predictions, beside the joins that they are about."""

from __future__ import annotations

import json
import sys
from typing import Any

from compare import RECEIPTS, Settings
from harness import ABREAST, OUT, Command, expect, heading, measure, row, sides, workload

# Each workload, its size, and the flags for its profile.
CASES = [
    ("receipts", RECEIPTS, ""),
    ("receipts", RECEIPTS // 100, ""),
    ("receipts", RECEIPTS // 2, "--id event_id"),
    ("receipts-jsonl", RECEIPTS // 2, ""),
    ("receipts-shuffled", RECEIPTS // 5, ""),
    ("receipts", RECEIPTS, "--memory 128MiB"),
]


def worst_errors(
    name: str, size: int, flags: list[str], threads: list[str]
) -> tuple[int, float, float, float, float]:
    """How many windows there are; the worst error of their rows and of `peak_open`; memory's extremes."""
    rows, peaks, memories = [], [], []
    with workload(name, size) as folder:
        inputs = sides(folder)
        common: Command = [*inputs, "--key", "receipt_id", "--time", "ts"]
        profile: dict[str, Any] = json.loads(
            expect(measure([ABREAST, "profile", *common, *flags, *threads, "--json"], inputs)).output
        )
        recommended = profile["recommended"]
        rules = ["--cardinality", recommended["cardinality"], "--disorder", recommended["disorder"]]
        rules += [flag for flag in flags if flag not in ("--memory", "128MiB")]
        for window in profile["windows"]:
            join: Command = [ABREAST, "join", *common, *rules, f"--within={window['within']}", "--out", OUT]
            run, summary = (
                expect(measure([*join, *threads], inputs)),
                json.loads((OUT / "summary.json").read_text()),
            )
            rows += [
                abs(window[kind] / summary["rows"][kind] - 1) for kind in ("matched", "pending", "orphaned")
            ]
            # With several threads, a join adds up its shards' peaks, which is more than the peak.
            expect(measure([*join, "--threads", "1"], inputs))
            peaks.append(
                abs(window["peak_open"] / json.loads((OUT / "summary.json").read_text())["peak_open"] - 1)
            )
            memories.append(window["memory"] / 2**20 / run.mebibytes)
    if not profile["sampled"] and (
        max(rows + peaks) > 0.01 or not all(2 / 3 <= ratio <= 1.5 for ratio in memories)
    ):
        sys.exit(f"a prediction for {name} is off: {rows} {peaks} {memories}")
    return len(peaks), max(rows), max(peaks), min(memories), max(memories)


def predictions(settings: Settings) -> None:
    heading("Workload", "Lefts", "Windows", "Worst error of rows", "Of `peak_open`", "Memory ÷ measured")
    for name, size, flags in CASES:
        lefts = int(size * settings.scale)
        windows, rows, peak, least, most = worst_errors(
            name, lefts, flags.split(), ["--threads", str(settings.threads)]
        )
        case = f"{name}, `{flags}`" if flags else name
        row(case, f"{lefts:,}", str(windows), f"{rows:.1%}", f"{peak:.1%}", f"{least:.2f} to {most:.2f}")
