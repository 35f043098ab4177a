"""abreast beside its peers, on the same inputs, in turns."""

from __future__ import annotations

import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness import (
    ABREAST,
    OUT,
    ROOT,
    SCRATCH,
    Command,
    Run,
    cell,
    expect,
    heading,
    join_answer,
    measure,
    row,
    script,
    sides,
    typical,
    workload,
)

RECEIPTS, TRADES, TABLE_ROWS = 5_000_000, 20_000_000, 2_000_000
PEERS = ("duckdb", "polars", "clickhouse")
JOIN = "--key receipt_id --time ts --within 10m"
STREAMING = f"{JOIN} --disorder 30s --cardinality"

JOIN_CASES = {
    "receipts": {
        "receipts, CSV, `one-to-one`": f"{STREAMING} one-to-one",
        "the same, `many-to-many`": f"{STREAMING} many-to-many",
        "the same, `latest`": f"{STREAMING} latest",
        "the same, `--id event_id`": f"{STREAMING} one-to-one --id event_id",
        "the same, exact (no `--disorder`)": f"{JOIN} --cardinality one-to-one",
    },
    "receipts-jsonl": {"receipts, JSON Lines": f"{STREAMING} one-to-one"},
    "receipts-quoted": {"receipts, every field quoted": f"{STREAMING} one-to-one"},
    "receipts-gzip": {"receipts, CSV in gzip": f"{STREAMING} one-to-one"},
    "receipts-zstd": {"receipts, CSV in zstd": f"{STREAMING} one-to-one"},
    "receipts-parquet": {
        "receipts, Parquet to Parquet, exact": f"{JOIN} --cardinality one-to-one --format parquet"
    },
}
TRADE_CASES = {"trades": "trades, CSV", "trades-parquet": "trades, Parquet"}
TABLE_CASES = {
    "table-csv": "table, CSV",
    "table-csv-shuffled": "table, CSV, shuffled",
    "table-parquet": "table, Parquet",
    "table-parquet-shuffled": "table, Parquet, shuffled",
    "table-csv-and-parquet": "table, CSV against Parquet",
}
NUMERIC = ["--compare", "amount,customer_id", "--numeric", "amount"]
EXPRESSIONS = ["receipt_id=regexp_extract(receipt_id, '(R[0-9]+)', 1)", "total=amount + 0.25"]
CHANGED_ROW = '{"kind":"changed"'


@dataclass(frozen=True)
class Settings:
    runs: int
    threads: int
    scale: float


def take_turns(
    commands: dict[str, Command], inputs: list[Path], runs: int, is_join: bool
) -> dict[str, list[Run]]:
    """Runs each command in turn, so that a slow spell of the machine falls on all alike."""
    results: dict[str, list[Run]] = defaultdict(list)
    answers = {}
    for turn in range(runs):
        for name, command in commands.items():
            results[name].append(expect(measure(command, inputs)))
            if is_join and turn == 0:
                answers[name] = join_answer()
    if len(set(answers.values())) > 1:
        sys.exit(f"the answers differ: {answers}")
    return results


def ratio_row(name: str, results: dict[str, list[Run]]) -> None:
    ratio = min(typical(results[peer])[0] for peer in PEERS) / typical(results[name])[0]
    row(name, *(cell(results[each]) for each in (name, *PEERS)), f"{ratio:.1f}×")


def peer_commands(job: str, inputs: list[Path], settings: Settings) -> dict[str, Command]:
    return {peer: script("peer.py", peer, job, *inputs, OUT, str(settings.threads)) for peer in PEERS}


def own_command(command: str, inputs: list[Path], flags: str, settings: Settings) -> Command:
    return [ABREAST, command, *inputs, *flags.split(), "--threads", str(settings.threads), "--timings"]


def against_peers(settings: Settings) -> None:
    heading("Case", "abreast", "DuckDB", "Polars", "ClickHouse", "Fastest peer ÷ abreast")
    stage_shares(joins_of_receipts(settings) | diffs_of_trades(settings) | diffs_of_tables(settings))


def joins_of_receipts(settings: Settings) -> dict[str, list[Run]]:
    """Prints a row for each case, and returns our runs of each workload's first case."""
    own_runs = {}
    for name, cases in JOIN_CASES.items():
        with workload(name, int(RECEIPTS * settings.scale)) as folder:
            inputs = sides(folder)
            commands = peer_commands("join", inputs, settings)
            for case, flags in cases.items():
                commands[case] = [*own_command("join", inputs, flags, settings), "--out", OUT]
            results = take_turns(commands, inputs, settings.runs, is_join=True)
        for case in cases:
            ratio_row(case, results)
        first = next(iter(cases))
        own_runs[first] = results[first]
    return own_runs


def diffs_of_trades(settings: Settings) -> dict[str, list[Run]]:
    own_runs = {}
    for name, case in TRADE_CASES.items():
        with workload(name, int(TRADES * settings.scale)) as folder:
            inputs = sides(folder)
            commands = peer_commands("diff", inputs, settings)
            commands[case] = own_command("diff", inputs, "--key company", settings)
            results = take_turns(commands, inputs, settings.runs, is_join=False)
            ratio_row(case, results)
            own_runs[case] = results[case]
            if name == "trades":
                inputs[1] = folder / "wrong.csv"
                wrong = own_command("diff", inputs, "--key company", settings)
                runs = [expect(measure(wrong, inputs), 1) for _ in range(settings.runs)]
                row("the same, wrong at row 1,000", cell(runs), "", "", "", "")
    return own_runs


def diffs_of_tables(settings: Settings) -> dict[str, list[Run]]:
    own_runs = {}
    for name, case in TABLE_CASES.items():
        results: dict[str, list[Run]] = defaultdict(list)
        with workload(name, int(TABLE_ROWS * settings.scale)) as folder:
            inputs = sides(folder)
            for _ in range(settings.runs):
                own = expect(
                    measure(own_command("diff", inputs, "--key id --all --json", settings), inputs), 1
                )
                results[case].append(own)
                answer = f"differences: {own.output.count(CHANGED_ROW)}\n"
                for peer, command in peer_commands("table", inputs, settings).items():
                    run = expect(measure(command, inputs))
                    if answer not in run.output:
                        sys.exit(f"abreast found {answer}and {peer} {run.output}")
                    results[peer].append(run)
        ratio_row(case, results)
        own_runs[case] = results[case]
    return own_runs


def beside_plain(cases: dict[str, tuple[Command, int]], inputs: list[Path], runs: int) -> None:
    """Each case, with the status that it should end with, beside the first."""
    results: dict[str, list[Run]] = defaultdict(list)
    for _ in range(runs):
        for case, (command, status) in cases.items():
            results[case].append(expect(measure(command, inputs), status))
    plain = typical(next(iter(results.values())))[0]
    for case, of_case in results.items():
        row(case, cell(of_case), f"{typical(of_case)[0] / plain:.2f}×")


def derive(flag: str) -> list[str]:
    return [f"{flag}={expression}" for expression in EXPRESSIONS]


def options(settings: Settings) -> None:
    threads = ["--threads", str(settings.threads)]
    heading("Case", "abreast", "÷ plain")
    with workload("trades", int(TRADES * settings.scale)) as folder:
        left, right, faulty = (folder / f"{name}.csv" for name in ("left", "right", "faulty"))

        def diff(other: Path, flags: str) -> Command:
            return [ABREAST, "diff", left, other, "--key", "company", *flags.split(), *threads]

        cases = {
            "trades, plain diff": (diff(right, ""), 0),
            "`--all`, one fault in 10,000 rows": (diff(faulty, "--all --json"), 1),
        }
        for flags in ("--unordered", "--last", "--align", "--id trade_id"):
            cases[f"`{flags}`"] = (diff(right, flags), 0)
        without_key: Command = [ABREAST, "diff", left, right, "--unordered", *threads]
        cases["`--unordered` without a key, so that the order does differ"] = (without_key, 0)
        beside_plain(cases, [left, right, faulty], settings.runs)
    with workload("receipts", int(RECEIPTS * settings.scale)) as folder:
        inputs = sides(folder)
        join: Command = [ABREAST, "join", *inputs, *STREAMING.split(), "one-to-one", "--out", OUT, *threads]
        cases = {
            "receipts, plain join": (join, 0),
            "`--compare amount,customer_id`": ([*join, "--compare", "amount,customer_id"], 0),
            "the same with `--numeric amount`": ([*join, *NUMERIC], 0),
            "a regular expression for the key, and a sum, on the right": (
                [*join, *derive("--right-derive")],
                0,
            ),
            "the same on both sides": ([*join, *derive("--derive")], 0),
            "`--report`": ([*join, "--report", OUT / "report.html"], 0),
            "`profile`": ([ABREAST, "profile", *inputs, "--key", "receipt_id", "--time", "ts", *threads], 0),
        }
        beside_plain(cases, inputs, settings.runs)
    wide_rows(settings)


def wide_rows(settings: Settings) -> None:
    with workload("wide-rows", 16_000) as folder:
        cases: dict[str, tuple[Command, int]] = {}
        for case, columns in (("a diff of one row with 1,600 columns", 1_600), ("with 16,000", 16_000)):
            cases[case] = (own_command("diff", sides(folder / str(columns)), "--key field_0", settings), 1)
        beside_plain(cases, [], settings.runs)


def stage_shares(timed: dict[str, list[Run]]) -> None:
    stages = ("read", "parse", "sort", "merge", "match", "collate", "encode", "write", "schedule")
    heading("Share of the threads' time", *stages, "Serial")
    for case, runs in timed.items():
        seconds: dict[str, float] = defaultdict(float)
        for stage, spent in re.findall(
            r"^timing: (\w+) +(\S+)", "".join(run.output for run in runs), re.MULTILINE
        ):
            seconds[stage] += float(spent)
        total = sum(seconds.values())
        seconds["read"] += seconds.pop("read_ahead", 0)
        # Spare threads share the reading of a file, unless it is compressed as one stream.
        serial_read = seconds["read"] if case.endswith(("gzip", "zstd")) else 0
        serial = serial_read + seconds.get("write", 0) + seconds["schedule"]
        shares = (f"{seconds[stage] / total:.0%}" if stage in seconds else "" for stage in stages)
        row(case, *shares, f"{serial / total:.0%}")


def in_memory(settings: Settings) -> None:
    print(flush=True)
    arguments = [str(int(TRADES * settings.scale)), str(settings.runs)]
    bench = ["cargo", "bench", "--quiet", "--locked", "-p", "abreast", "--bench", "in_memory", "--"]
    subprocess.run([*bench, *arguments], cwd=ROOT, check=True)


def against_flink(settings: Settings) -> None:
    """Flink pins its own versions of common packages, so it gets an environment to itself."""
    venv = SCRATCH / "flink"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", "apache-flink==2.3.0"], check=True)
    threads = str(settings.threads)
    with workload("receipts", int(RECEIPTS * settings.scale)) as folder:
        inputs = sides(folder)
        flags = [*STREAMING.split(), "one-to-one", "--threads", threads]
        commands: dict[str, Command] = {
            "abreast": [ABREAST, "join", *inputs, *flags, "--out", OUT],
            "flink": [venv / "bin" / "python", *script("flink_peer.py", *inputs, OUT, threads)[1:]],
        }
        results = take_turns(commands, inputs, runs=1, is_join=True)
    heading("Case", "abreast", "Flink", "Flink ÷ abreast")
    ratio = typical(results["flink"])[0] / typical(results["abreast"])[0]
    row("receipts, CSV, `one-to-one`", cell(results["abreast"]), cell(results["flink"]), f"{ratio:.0f}×")
