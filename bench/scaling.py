"""How time and memory grow: each case at its size, and at ten times that."""

from __future__ import annotations

import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from compare import JOIN, RECEIPTS, STREAMING, Settings
from harness import ABREAST, OUT, SCRATCH, Run, cell, expect, heading, measure, row, sides, typical, workload

ONE_TO_ONE = f"join {STREAMING} one-to-one"
SPILLING = f"join {JOIN} --cardinality one-to-one --memory 256MiB"
SORTED = "join --key receipt_id --time ts --disorder 0"


@dataclass(frozen=True)
class Group:
    workload: str
    size: int
    cases: dict[str, str]
    # Groups with one label hold the same records in different orders, and must give the same totals.
    same_as: str | None = None


GROUPS = [
    Group("receipts", RECEIPTS, {"receipts": ONE_TO_ONE}, "receipts"),
    Group(
        "quick-reviews",
        RECEIPTS,
        {"30-day window, 99.9% match in a minute": ONE_TO_ONE.replace("10m", "30d")},
    ),
    Group(
        "hot-key",
        1_000_000,
        {
            f"one hot key, `{cardinality}`": f"{SORTED} --within {window} --cardinality {cardinality}"
            for cardinality, window in {
                "one-to-one": "10m",
                "one-to-many": "10m",
                "many-to-one": "10m",
                "many-to-many": "5m..5m",
                "latest": "10m",
            }.items()
        },
    ),
    Group("orders", 5_000_000, {"diff, every key new": "diff --key order_id"}),
    Group("sparse-right", RECEIPTS, {"left 1,000 times denser": ONE_TO_ONE}),
    Group("late-start", RECEIPTS, {"right starts days later": ONE_TO_ONE}),
    Group("hourly-files", 2_000, {"2,000 hourly files a side": ONE_TO_ONE}),
    Group("receipts-shuffled", RECEIPTS, {"shuffled, `--memory 256MiB`": SPILLING}, "receipts"),
    Group("receipts-newest-first", RECEIPTS, {"newest first, `--memory 256MiB`": SPILLING}, "receipts"),
    Group("receipts-by-key", RECEIPTS, {"grouped by key, `--memory 256MiB`": SPILLING}, "receipts"),
]


def run_case(arguments: str, folder: Path, settings: Settings) -> Run:
    subcommand, *flags = arguments.split()
    inputs = sides(folder)
    flags += ["--threads", str(settings.threads), "--temp-dir", str(SCRATCH)]
    flags += ["--out", str(OUT)] if subcommand == "join" else []
    return expect(measure([ABREAST, subcommand, *inputs, *flags], inputs, open_files=256))


def growth(settings: Settings) -> None:
    heading("Case", "At its size", "At ten times", "Time", "User CPU", "Memory")
    totals: dict[tuple[str, int], object] = {}
    for group in GROUPS:
        results: dict[str, list[list[Run]]] = {case: [] for case in group.cases}
        for factor in (1, 10):
            with workload(group.workload, int(group.size * settings.scale) * factor) as folder:
                for case, arguments in group.cases.items():
                    runs = settings.runs if factor == 1 else 1
                    results[case].append([run_case(arguments, folder, settings) for _ in range(runs)])
                if group.same_as:
                    summary = json.loads((OUT / "summary.json").read_text())
                    found = [summary[name] for name in ("rows", "left", "right", "delay")]
                    if totals.setdefault((group.same_as, factor), found) != found:
                        sys.exit(f"{group.workload} gave other totals than {group.same_as}")
        for case, (small, large) in results.items():
            (time, memory), (large_time, large_memory) = typical(small), typical(large)
            cpu, large_cpu = (statistics.median(run.user_seconds for run in runs) for runs in (small, large))
            ratios = (large_time / time, large_cpu / cpu, large_memory / memory)
            row(case, cell(small), cell(large), *(f"{ratio:.1f}×" for ratio in ratios))
