"""What rules and money cost, how they grow under one key, and the as-of join beside its peers."""

from __future__ import annotations

import subprocess
import sys
from collections import defaultdict

from compare import RECEIPTS, STREAMING, Settings, beside_plain
from harness import (
    ABREAST,
    OUT,
    Command,
    Run,
    cell,
    expect,
    heading,
    measure,
    row,
    script,
    sides,
    typical,
    workload,
)

PAYMENTS, QUOTES = 2_000_000, 10_000_000

THREE_RULES = [
    '--rule={name = "reference"}',
    '--rule={name = "payout", key = "customer_id", cardinality = "group", compare = "amount"}',
    '--rule={name = "amount", key = "customer_id", within = "30m", require = "amount", choose = "only"}',
]
UNDER_ONE_KEY = [
    "--require amount",
    "--require amount --tolerance amount=0.02",
    "--require amount --choose only",
    "--require amount --choose nearest",
    "--choose nearest",
]
AS_OF = "--key symbol --time ts --within=-5s..0 --cardinality many-to-one --choose nearest --disorder 0"
AS_OF_PEERS = ("duckdb", "polars")


def rules(settings: Settings) -> None:
    costs(settings)
    growth_under_one_key(settings)
    as_of_join(settings)


def threads(settings: Settings) -> list[str]:
    return ["--threads", str(settings.threads)]


def costs(settings: Settings) -> None:
    heading("Case", "abreast", "÷ plain")
    with workload("receipts", int(RECEIPTS * settings.scale)) as folder:
        inputs = sides(folder)
        flags = [*STREAMING.split(), "one-to-one", *threads(settings)]
        join: Command = [ABREAST, "join", *inputs, *flags, "--out", OUT]
        cases = {
            "receipts, plain join": (join, 0),
            "`--amount amount`": ([*join, "--amount", "amount"], 0),
            "the same join as one named rule": ([*join, THREE_RULES[0]], 0),
            "three rules: that join, groups by customer, and the only equal amount": (
                [*join, *THREE_RULES],
                0,
            ),
        }
        beside_plain(cases, inputs, settings.runs)


def growth_under_one_key(settings: Settings) -> None:
    """The window has all the records, so a scan of the key would take a hundred times as long."""
    sizes = [int(PAYMENTS * settings.scale) // 10, int(PAYMENTS * settings.scale)]
    results: dict[tuple[str, int], list[Run]] = defaultdict(list)
    for size in sizes:
        with workload("one-currency", size) as folder:
            inputs = sides(folder)
            common = ["--key", "currency", "--time", "ts", "--within", "1d", "--cardinality", "one-to-one"]
            for _ in range(settings.runs):
                for flags in UNDER_ONE_KEY:
                    arguments = [*common, "--disorder", "0", *flags.split(), *threads(settings)]
                    command: Command = [ABREAST, "join", *inputs, *arguments, "--out", OUT]
                    results[flags, size].append(expect(measure(command, inputs)))
    heading("One currency as the key", *(f"{size:,} a side" for size in sizes), "Ratio")
    for flags in UNDER_ONE_KEY:
        small, large = (results[flags, size] for size in sizes)
        row(f"`{flags}`", cell(small), cell(large), f"{typical(large)[0] / typical(small)[0]:.1f}×")


def as_of_join(settings: Settings) -> None:
    results: dict[str, list[Run]] = defaultdict(list)
    answers = {}
    with workload("trades-and-quotes", int(QUOTES * settings.scale)) as folder:
        inputs = sides(folder)
        commands: dict[str, Command] = {
            "abreast": [ABREAST, "join", *inputs, *AS_OF.split(), *threads(settings), "--out", OUT],
            **{
                peer: script("peer.py", peer, "as-of", *inputs, OUT, str(settings.threads))
                for peer in AS_OF_PEERS
            },
        }
        for _ in range(settings.runs):
            for name, command in commands.items():
                results[name].append(expect(measure(command, inputs)))
                answers[name] = subprocess.check_output(script("answers.py", OUT, "matched"), text=True)
    if len(set(answers.values())) > 1:
        sys.exit(f"the pairs differ: {answers}")
    if "warning" in results["abreast"][0].output:
        sys.exit(f"the as-of join has a warning:\n{results['abreast'][0].output}")
    heading("Case", "abreast", "DuckDB", "Polars", "Fastest peer ÷ abreast")
    ratio = min(typical(results[peer])[0] for peer in AS_OF_PEERS) / typical(results["abreast"])[0]
    row("as-of join, CSV", *(cell(runs) for runs in results.values()), f"{ratio:.1f}×")
