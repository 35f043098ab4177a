"""The Python package beside its peers, in one process and in Spark."""

from __future__ import annotations

import subprocess
import sys
from functools import cache

from compare import RECEIPTS, Settings, take_turns
from harness import OUT, ROOT, Run, heading, row, script, sides, typical, workload

PAIRS = 5_000_000


@cache
def install() -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", f"{ROOT}[spark]"], check=True)


def ratio_rows(case: str, results: dict[str, list[Run]], peers: dict[str, str]) -> None:
    ours = typical(results["abreast"])[0]
    for name, peer in peers.items():
        theirs = typical(results[name])[0]
        row(case, f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{theirs / ours:.1f}×")


def in_python(settings: Settings) -> None:
    install()
    heading("Case", "abreast", "Peer", "Its time", "Peer ÷ abreast")
    cases = [
        ("`are_equivalent`, lists of trades", "trades", PAIRS, "pairs", {"deques": "a dict of deques"}),
        (
            "`join`, Polars frames of receipts",
            "receipts",
            RECEIPTS,
            "frames",
            {"polars": "Polars: a join and two anti-joins", "polars-full": "Polars: one full join"},
        ),
    ]
    for case, name, size, job, peers in cases:
        with workload(name, int(size * settings.scale)) as folder:
            inputs, threads = sides(folder), str(settings.threads)
            commands = {
                each: script("in_python.py", each, job, *inputs, OUT, threads) for each in ("abreast", *peers)
            }
            ratio_rows(case, take_turns(commands, inputs, settings.runs, is_join=job == "frames"), peers)


def in_spark(settings: Settings) -> None:
    install()
    heading("Case", "abreast", "Peer", "Its time", "Peer ÷ abreast")
    peers = {"streams": "Spark's stream-stream join", "batch": "Spark's batch full join"}
    with workload("receipts", int(RECEIPTS * settings.scale)) as folder:
        inputs, threads = sides(folder), str(settings.threads)
        commands = {each: script("in_spark.py", each, *inputs, OUT, threads) for each in ("abreast", *peers)}
        ratio_rows("`spark.join`, receipts", take_turns(commands, inputs, settings.runs, is_join=True), peers)
