"""The same jobs in DuckDB and Polars. Prints the seconds that the job took, without start-up and imports.

peers.py duckdb|polars join LEFT RIGHT OUT THREADS
peers.py duckdb|polars diff LEFT RIGHT - THREADS

Each is the fastest of the forms that were tried. The joins use that a receipt has one review at most,
which lets one full join on the key stand for the inner join and both anti-joins, under any cardinality.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

if __name__ == "__main__":
    os.environ["POLARS_MAX_THREADS"] = sys.argv[-1]

import duckdb
import polars as pl

COLUMNS = "{event_id: VARCHAR, receipt_id: VARCHAR, ts: TIMESTAMP, customer_id: VARCHAR, amount: DOUBLE}"
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.3fZ"


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": pl.thread_pool_size()})


def duckdb_join(left: Path, right: Path, out: Path) -> bool:
    def read(path: Path) -> str:
        if path.suffix == ".jsonl":
            return f"read_json('{path}', format = 'newline_delimited', columns = {COLUMNS})"
        columns = COLUMNS.replace("DOUBLE", "VARCHAR")
        return f"read_csv('{path}', header = true, auto_detect = false, columns = {columns})"

    database = connect()
    database.execute("SET preserve_insertion_order = false")
    database.execute(f"""
        CREATE TABLE joined AS
        SELECT COLUMNS(l.*) AS 'left_\\0', COLUMNS(r.*) AS 'right_\\0',
               coalesce(r.ts BETWEEN l.ts AND l.ts + INTERVAL 10 MINUTE, false) AS paired
        FROM {read(left)} l FULL JOIN {read(right)} r ON l.receipt_id = r.receipt_id
    """)
    queries = {
        "matched": "* EXCLUDE paired, epoch(right_ts - left_ts) AS delay FROM joined WHERE paired",
        "pending": "COLUMNS('^left_(.*)') AS '\\1' FROM joined WHERE NOT paired AND left_ts IS NOT NULL",
        "orphaned": "COLUMNS('^right_(.*)') AS '\\1' FROM joined WHERE NOT paired AND right_ts IS NOT NULL",
    }
    for kind, query in queries.items():
        database.execute(f"COPY (SELECT {query}) TO '{out / kind}{left.suffix}'")
    return True


def polars_join(left: Path, right: Path, out: Path) -> bool:
    def read(path: Path, side: str) -> pl.LazyFrame:
        frame = pl.scan_ndjson(path) if path.suffix == ".jsonl" else pl.scan_csv(path, infer_schema=False)
        instant = pl.col("ts").str.to_datetime(TIME_FORMAT, time_unit="ms", cache=False)
        return frame.with_columns(instant=instant).select(pl.all().name.prefix(f"{side}_"))

    def own_columns(side: str) -> pl.Expr:
        return pl.col(f"^{side}_.*$").name.map(lambda name: name.removeprefix(f"{side}_"))

    delay = (pl.col("right_instant") - pl.col("left_instant")).dt.total_milliseconds() / 1000
    joined = read(left, "left").join(
        read(right, "right"), left_on="left_receipt_id", right_on="right_receipt_id", how="full"
    )
    joined = joined.with_columns(delay=delay).drop("left_instant", "right_instant")
    paired = pl.col("delay").is_between(0, 600).fill_null(False)
    frames = {
        "matched": joined.filter(paired),
        "pending": joined.filter(~paired & pl.col("left_ts").is_not_null()).select(own_columns("left")),
        "orphaned": joined.filter(~paired & pl.col("right_ts").is_not_null()).select(own_columns("right")),
    }
    sinks = [
        frame.sink_ndjson(out / f"{kind}.jsonl", lazy=True, maintain_order=False)
        if left.suffix == ".jsonl"
        else frame.sink_csv(out / f"{kind}.csv", lazy=True, maintain_order=False)
        for kind, frame in frames.items()
    ]
    pl.collect_all(sinks, engine="streaming")
    return True


def duckdb_diff(left: Path, right: Path, _out: Path) -> bool:
    database = connect()
    for name, path in (("l", left), ("r", right)):
        options = "header = true, auto_detect = false, columns = {company: VARCHAR, trade_id: BIGINT}"
        database.execute(f"CREATE TABLE {name} AS FROM read_csv('{path}', {options})")
    sequences = "(SELECT company, list(trade_id ORDER BY rowid) AS trades FROM {} GROUP BY company)"
    differing = f"""
        FROM {sequences.format("l")} a FULL JOIN {sequences.format("r")} b USING (company)
        WHERE a.trades IS DISTINCT FROM b.trades LIMIT 1
    """
    return database.execute(differing).fetchone() is None


def polars_diff(left: Path, right: Path, _out: Path) -> bool:
    def by_company(path: Path) -> pl.LazyFrame:
        frame = pl.scan_csv(path, schema={"company": pl.Categorical(), "trade_id": pl.Int64()})
        return frame.sort(pl.col("company").to_physical(), maintain_order=True)

    one, other = pl.collect_all([by_company(left), by_company(right)])
    return one.equals(other)


JOBS: dict[tuple[str, str], Callable[[Path, Path, Path], bool]] = {
    ("duckdb", "join"): duckdb_join,
    ("polars", "join"): polars_join,
    ("duckdb", "diff"): duckdb_diff,
    ("polars", "diff"): polars_diff,
}

if __name__ == "__main__":
    started = time.perf_counter()
    agreed = JOBS[sys.argv[1], sys.argv[2]](*map(Path, sys.argv[3:6]))
    print(f"seconds: {time.perf_counter() - started}")
    sys.exit(0 if agreed else 1)
