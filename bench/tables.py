"""Reading PostgreSQL beside psql, and what the check of a replica costs. It needs `.ci/with-postgres`."""

from __future__ import annotations

import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

from compare import TABLE_ROWS, Settings, beside_plain
from harness import ABREAST, OUT, Command, Run, cell, expect, heading, measure, row, sides, typical, workload

# The type of each column of the table workload, by its name without a number.
COLUMN_TYPES = {
    "id": "bigint",
    "count": "bigint",
    "amount": "numeric(12,2)",
    "ratio": "float8",
    "time": "timestamp",
    "day": "date",
    "is_active": "boolean",
}
MAX_LAG_SECONDS = 2


def tables(settings: Settings) -> None:
    rows = int(TABLE_ROWS * settings.scale)
    beside_psql(settings, rows)
    memory_of_keys(settings, rows)
    delay_of_alarms()


def load_table(server: str, export: Path) -> None:
    with export.open() as file:
        names = file.readline().strip().split(",")
    columns = ", ".join(f"{name} {COLUMN_TYPES.get(name.rstrip('_0123456789'), 'text')}" for name in names)
    script = f"""DROP TABLE IF EXISTS t; CREATE UNLOGGED TABLE t ({columns});
        \\copy t FROM '{export}' CSV HEADER
        VACUUM FREEZE t; CHECKPOINT;"""
    command = ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", server]
    subprocess.run(command, input=script, text=True, check=True, stderr=subprocess.DEVNULL)


def beside_psql(settings: Settings, rows: int) -> None:
    server = os.environ.get("ABREAST_TEST_POSTGRES") or sys.exit(
        "run it as: .ci/with-postgres bench/run tables"
    )
    os.environ["PGPASSWORD"] = os.environ["ABREAST_TEST_POSTGRES_PASSWORD"]
    results: dict[tuple[str, int], list[Run]] = defaultdict(list)
    for size in (rows // 4, rows):
        with workload("table-csv-and-parquet", size) as folder:
            export, copy = sides(folder)
            load_table(server, export)
            diff: Command = [ABREAST, "diff", "--key", "id", "--all", "--threads", str(settings.threads)]
            cases: dict[str, tuple[Command, int]] = {
                "`psql`: `\\copy` as CSV to `/dev/null`": (
                    ["psql", server, "-c", r"\copy t TO '/dev/null' CSV"],
                    0,
                ),
                "the same in binary": (["psql", server, "-c", r"\copy t TO '/dev/null' BINARY"], 0),
                "`diff --all`, against CSV": ([*diff, f"{server}?table=t", export], 0),
                "`diff --all`, against Parquet": ([*diff, f"{server}?table=t", copy], 1),
            }
            for _ in range(settings.runs):
                for case, (command, status) in cases.items():
                    results[case, size].append(expect(measure(command, [export, copy]), status))
    heading("Case", f"{rows // 4:,} rows", f"{rows:,} rows", "Rate ÷ that of `\\copy` as CSV")
    psql_seconds = typical(results[next(iter(cases)), rows])[0]
    for case in cases:
        share = psql_seconds / typical(results[case, rows])[0]
        row(case, cell(results[case, rows // 4]), cell(results[case, rows]), f"{share:.0%}")


def memory_of_keys(settings: Settings, rows: int) -> None:
    heading("Case", "abreast", "÷ plain")
    with workload("table-csv", rows) as folder:
        inputs = sides(folder)
        flags = ["--key", "id", "--all", "--threads", str(settings.threads)]
        diff: Command = [ABREAST, "diff", *inputs, *flags]
        through_pipes: Command = [
            "bash",
            "-c",
            'exec "$0" diff <(cat "$1") <(cat "$2") "${@:3}"',
            ABREAST,
            *inputs,
            *flags,
        ]
        cases = {
            "table, CSV": (diff, 1),
            "`--unique`": ([*diff, "--unique"], 1),
            "`--last`": ([*diff, "--last"], 1),
            "`--last --max-lag 1h`, through pipes": ([*through_pipes, "--last", "--max-lag", "1h"], 1),
        }
        beside_plain(cases, inputs, settings.runs)


def write_busy_feeds(feeds: list[Path], lost_at: dict[str, float]) -> None:
    """Makes 10,000 changes a second. The replica is half a second behind, and skips every other one.

    Ten times a second, the primary also gets a new key that the replica never shows.
    """
    started = time.monotonic()
    with feeds[0].open("a", buffering=1) as primary, feeds[1].open("a", buffering=1) as replica:
        for tick in range(1_500):
            time.sleep(max(0, started + tick / 100 - time.monotonic()))
            primary.write("".join(f"{key},{tick}\n" for key in range(100)))
            if tick >= 50 and tick % 2 == 0:
                replica.write("".join(f"{key},{tick - 50}\n" for key in range(100)))
            if 100 <= tick < 1_100 and tick % 10 == 0:
                primary.write(f"lost-{tick},0\n")
                lost_at[f"lost-{tick}"] = time.monotonic()


def delay_of_alarms() -> None:
    OUT.mkdir(exist_ok=True)
    feeds = [OUT / "primary.csv", OUT / "replica.csv"]
    for feed in feeds:
        feed.write_text("id,v\n")
    flags = f"--key id --last --max-lag {MAX_LAG_SECONDS}s --all --follow --json".split()
    lost_at: dict[str, float] = {}
    delays = []
    command: Command = [ABREAST, "diff", *feeds, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as check:

        def write_and_stop() -> None:
            write_busy_feeds(feeds, lost_at)
            check.send_signal(signal.SIGINT)

        threading.Thread(target=write_and_stop).start()
        for line in check.stdout or []:
            if key := json.loads(line).get("key"):
                delays.append(time.monotonic() - lost_at.get(key, float("inf")))
    if len(delays) != len(lost_at) or min(delays) < 0:
        sys.exit("the alarms are not those of the lost changes")
    heading("`--max-lag`", "Lost changes", "From the change to its alarm: least, median, most")
    spread = ", ".join(f"{summary:.2f}" for summary in (min(delays), statistics.median(delays), max(delays)))
    row(f"{MAX_LAG_SECONDS} s", str(len(delays)), f"{spread} s")
