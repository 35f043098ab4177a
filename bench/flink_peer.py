"""The receipts join in Flink SQL: a streaming full outer interval join, on a local cluster on loopback.

flink_peer.py LEFT RIGHT OUT THREADS
"""

from __future__ import annotations

import shutil
import sys
import time
from pathlib import Path

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

NAMES = ("event_id", "receipt_id", "ts", "customer_id", "amount")


def table(name: str, columns: str, path: Path) -> str:
    return f"""CREATE TABLE {name} ({columns}) WITH (
        'connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv',
        'csv.ignore-parse-errors' = 'true')"""


def join(left: Path, right: Path, out: Path, threads: str) -> None:
    settings = Configuration()
    for key in ("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"):
        settings.set_string(key, "127.0.0.1")
    settings.set_string("parallelism.default", threads)
    settings.set_string("table.local-time-zone", "UTC")
    flink = TableEnvironment.create(
        EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(settings).build()
    )
    own = ", ".join(f"{name} STRING" for name in NAMES)
    # The header is read as a record, so it gets a time that moves no watermark and is filtered out.
    instant = (
        "COALESCE(TRY_CAST(REPLACE(LEFT(ts, 23), 'T', ' ') AS TIMESTAMP(3)), TIMESTAMP '2000-01-01 00:00:00')"
    )
    timed = f"{own}, instant AS {instant}, WATERMARK FOR instant AS instant - INTERVAL '30' SECOND"
    flink.execute_sql(table("l", timed, left))
    flink.execute_sql(table("r", timed, right))
    pair = [f"{side}_{name}" for side in ("left", "right") for name in NAMES]
    headers = {"matched": [*pair, "delay"], "pending": list(NAMES), "orphaned": list(NAMES)}
    for kind, names in headers.items():
        flink.execute_sql(table(f"`{kind}`", ", ".join(f"`{name}` STRING" for name in names), out / kind))
    selected = ", ".join(f"{name[0]}.{name.split('_', 1)[1]} AS {name}" for name in pair)
    flink.execute_sql(f"""
        CREATE TEMPORARY VIEW joined AS
        SELECT {selected}, CAST(TIMESTAMPDIFF(SECOND, CAST(l.instant AS TIMESTAMP(3)),
                                              CAST(r.instant AS TIMESTAMP(3))) AS STRING) AS `delay`
        FROM (SELECT * FROM l WHERE ts <> 'ts') l FULL JOIN (SELECT * FROM r WHERE ts <> 'ts') r
        ON l.receipt_id = r.receipt_id AND r.instant BETWEEN l.instant AND l.instant + INTERVAL '10' MINUTE
    """)
    inserts = flink.create_statement_set()
    for kind, columns, condition in (
        ("matched", "*", "left_ts IS NOT NULL AND right_ts IS NOT NULL"),
        ("pending", ", ".join(pair[:5]), "right_ts IS NULL"),
        ("orphaned", ", ".join(pair[5:]), "left_ts IS NULL"),
    ):
        inserts.add_insert_sql(f"INSERT INTO `{kind}` SELECT {columns} FROM joined WHERE {condition}")
    started = time.perf_counter()
    inserts.execute().wait()
    print(f"seconds: {time.perf_counter() - started}")
    for kind, names in headers.items():
        with (out / f"{kind}.csv").open("wb") as whole:
            whole.write(",".join(names).encode() + b"\n")
            for part in sorted((out / kind).glob("part-*")):
                with part.open("rb") as rows:
                    shutil.copyfileobj(rows, whole)
    # The cluster is a child process, so its memory is not in this one's figure.
    for child in Path("/proc/self/task").glob("*/children"):
        for pid in child.read_text().split():
            status = Path(f"/proc/{pid}/status").read_text()
            print("kibibytes:", status.split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    join(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
