"""The jobs of `peer.py` in Polars."""

from __future__ import annotations

from pathlib import Path

import polars as pl

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.3fZ"


def read_events(path: Path, side: str) -> pl.LazyFrame:
    if path.suffix == ".parquet":
        frame, instant = pl.scan_parquet(path), pl.col("ts")
    else:
        frame = pl.scan_ndjson(path) if path.suffix == ".jsonl" else pl.scan_csv(path, infer_schema=False)
        instant = pl.col("ts").str.to_datetime(TIME_FORMAT, time_unit="ms", cache=False)
    return frame.with_columns(instant=instant).select(pl.all().name.prefix(f"{side}_"))


def own_columns(side: str) -> pl.Expr:
    return pl.col(f"^{side}_.*$").name.map(lambda name: name.removeprefix(f"{side}_"))


def sink(frame: pl.LazyFrame, path: Path) -> pl.LazyFrame:
    if path.suffix == ".parquet":
        # Snappy is what the other programs write.
        return frame.sink_parquet(path, compression="snappy", lazy=True, maintain_order=False)
    if path.suffix == ".jsonl":
        return frame.sink_ndjson(path, lazy=True, maintain_order=False)
    return frame.sink_csv(path, lazy=True, maintain_order=False)


class Peer:
    def __init__(self, threads: int) -> None:
        assert pl.thread_pool_size() == threads

    def join(self, left: Path, right: Path, out: Path, extension: str) -> None:
        delay = (pl.col("right_instant") - pl.col("left_instant")).dt.total_milliseconds() / 1000
        joined = read_events(left, "left").join(
            read_events(right, "right"), left_on="left_receipt_id", right_on="right_receipt_id", how="full"
        )
        joined = joined.with_columns(delay=delay).drop("left_instant", "right_instant")
        paired = pl.col("delay").is_between(0, 600).fill_null(False)
        frames = {
            "matched": joined.filter(paired),
            "pending": joined.filter(~paired & pl.col("left_ts").is_not_null()).select(own_columns("left")),
            "orphaned": joined.filter(~paired & pl.col("right_ts").is_not_null()).select(
                own_columns("right")
            ),
        }
        sinks = [sink(frame, out / f"{kind}.{extension}") for kind, frame in frames.items()]
        pl.collect_all(sinks, engine="streaming")

    def join_as_of(self, trades: Path, quotes: Path, out: Path) -> None:
        joined = read_events(trades, "left").join_asof(
            read_events(quotes, "right"),
            left_on="left_instant",
            right_on="right_instant",
            by_left="left_symbol",
            by_right="right_symbol",
            tolerance="5s",
            check_sortedness=False,
        )
        pairs = joined.filter(pl.col("right_ts").is_not_null()).drop("left_instant", "right_instant")
        sink(pairs, out).collect(engine="streaming")

    def are_equivalent(self, left: Path, right: Path) -> bool:
        def by_company(path: Path) -> pl.LazyFrame:
            if path.suffix == ".parquet":
                frame = pl.scan_parquet(path).cast({"company": pl.Categorical()})
            else:
                frame = pl.scan_csv(path, schema={"company": pl.Categorical(), "trade_id": pl.Int64()})
            return frame.sort(pl.col("company").to_physical(), maintain_order=True)

        one, other = pl.collect_all([by_company(left), by_company(right)])
        return one.equals(other)

    def count_differing_rows(self, left: Path, right: Path) -> int:
        # Two files of CSV are compared as text, and CSV takes the types of a Parquet file beside it.
        rights = pl.scan_csv(right, infer_schema=False) if right.suffix == ".csv" else pl.scan_parquet(right)
        schema = rights.collect_schema()
        lefts = pl.scan_csv(left, schema=schema) if left.suffix == ".csv" else pl.scan_parquet(left)
        differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_right")) for name in schema)
        return len(lefts.join(rights, on="id", how="full").filter(differs).collect(engine="streaming"))
