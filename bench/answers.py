"""Prints a fingerprint of a join's outputs that does not depend on the order of rows.

answers.py OUT [KIND …]
"""

from __future__ import annotations

import sys
from pathlib import Path

import polars as pl

SIDES = {"matched": ("left", "right"), "pending": ("left",), "orphaned": ("right",)}


def scan(path: Path) -> pl.LazyFrame:
    if path.suffix == ".parquet":
        return pl.scan_parquet(path)
    return pl.scan_csv(path, infer_schema=False) if path.suffix == ".csv" else pl.scan_ndjson(path)


def event_ids(out: Path, kind: str) -> pl.LazyFrame:
    frame = scan(next(out.glob(f"{kind}.*")))
    names = frame.collect_schema().names()

    def event_id(side: str) -> pl.Expr:
        if side in names:
            return pl.col(side).struct.field("event_id")
        return pl.col(f"{side}_event_id" if kind == "matched" else "event_id")

    return frame.select(ids=pl.concat_str([event_id(side) for side in SIDES[kind]], separator=" "))


def fingerprint(out: Path, kind: str) -> str:
    totals = event_ids(out, kind).select(pl.len(), (pl.col("ids").hash() // 2**32).sum())
    rows, checksum = totals.collect(engine="streaming").row(0)
    return f"{rows} {kind} ({checksum:x})"


if __name__ == "__main__":
    print(", ".join(fingerprint(Path(sys.argv[1]), kind) for kind in sys.argv[2:] or SIDES))
