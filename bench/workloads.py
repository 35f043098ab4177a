"""Writes the benchmark's inputs. The same arguments always give the same bytes.

workloads.py NAME ROWS FOLDER
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Form = Literal["csv", "quoted", "jsonl"]

SECOND, MINUTE, HOUR = 1_000, 60_000, 3_600_000
START = 1_772_323_200_000  # 2026-03-01, in milliseconds
SLICE_ROWS = 2_000_000


def scattered(numbers: pl.Expr, multiplier: int) -> pl.Expr:
    """Ten digits, different for each number, in no order."""
    return (numbers * multiplier % 9_999_999_967).cast(pl.String).str.zfill(10)


def events(prefix: str, receipts: Numbers, times: Numbers, first: int = 0) -> pl.DataFrame:
    frame = pl.DataFrame({"receipt": receipts, "time": times}).with_row_index("row", first)
    receipt, cents = pl.col("receipt"), pl.col("receipt") * 7_919 % 49_900 + 100
    return frame.select(
        event_id=prefix + pl.col("row").cast(pl.String),
        receipt_id="R" + scattered(receipt + 1, 2_654_435_761),
        ts=(pl.col("time") + START).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
        customer_id="C" + (receipt * 48_271 % 200_003).cast(pl.String),
        amount=cents / 100,
    )


def write_events(path: Path, prefix: str, receipts: Numbers, times: Numbers, form: Form = "csv") -> None:
    with path.open("wb") as file:
        for first in range(0, max(len(times), 1), SLICE_ROWS):
            rows = slice(first, first + SLICE_ROWS)
            frame = events(prefix, receipts[rows], times[rows], first)
            if form == "jsonl":
                frame.write_ndjson(file)
            else:
                quotes: Literal["always", "necessary"] = "always" if form == "quoted" else "necessary"
                frame.write_csv(file, include_header=first == 0, quote_style=quotes, float_precision=2)


def write_sides(
    folder: Path, sides: list[tuple[Numbers, Numbers]], form: Form = "csv", order: str = "arrival"
) -> None:
    rng = np.random.default_rng(2)
    for name, prefix, (receipts, times) in zip(("left", "right"), "SV", sides, strict=True):
        if order == "arrival":
            rows = np.argsort(times + rng.integers(0, 30 * SECOND, len(times)), kind="stable")
        elif order == "shuffled":
            rows = rng.permutation(len(times))
        elif order == "newest-first":
            rows = np.argsort(-times, kind="stable")
        else:
            rows = np.argsort((receipts + 1) * 2_654_435_761 % 9_999_999_967, kind="stable")
        suffix = "jsonl" if form == "jsonl" else "csv"
        write_events(folder / f"{name}.{suffix}", prefix, receipts[rows], times[rows], form)


def receipts(rows: int, folder: Path, form: Form = "csv", order: str = "arrival") -> None:
    """A submission each millisecond. 90% are reviewed, and 1% more reviews have no submission."""
    rng = np.random.default_rng(1)
    submitted = np.arange(rows, dtype=np.int64)
    reviewed = submitted[rng.random(rows) < 0.9]
    strays = len(reviewed) // 100
    review_times = reviewed + rng.exponential(2 * MINUTE, len(reviewed)).astype(np.int64)
    reviews = (
        np.concatenate([reviewed, rows + np.arange(strays, dtype=np.int64)]),
        np.concatenate([review_times, rng.integers(0, rows, strays)]),
    )
    write_sides(folder, [(submitted, submitted), reviews], form, order)


def quick_reviews(rows: int, folder: Path) -> None:
    """99.9% are reviewed within a minute, and the rest never."""
    rng = np.random.default_rng(1)
    submitted = np.arange(rows, dtype=np.int64)
    reviewed = submitted[rng.random(rows) < 0.999]
    write_sides(
        folder, [(submitted, submitted), (reviewed, reviewed + rng.integers(0, MINUTE, len(reviewed)))]
    )


def hot_key(rows: int, folder: Path) -> None:
    """One key, with a record each millisecond on each side. The right starts five minutes later."""
    times, key = np.arange(rows, dtype=np.int64), np.zeros(rows, dtype=np.int64)
    write_events(folder / "left.csv", "S", key, times)
    write_events(folder / "right.csv", "V", key, times + 5 * MINUTE)


def sparse_right(rows: int, folder: Path) -> None:
    """One submission in a thousand is reviewed."""
    submitted = np.arange(rows, dtype=np.int64)
    write_sides(folder, [(submitted, submitted), (submitted[::1_000], submitted[::1_000] + SECOND)])


def late_start(rows: int, folder: Path) -> None:
    """Ten submissions a second. Reviews begin halfway through, which is days after the start."""
    submitted = np.arange(rows, dtype=np.int64)
    reviewed = submitted[rows // 2 :]
    write_sides(folder, [(submitted, submitted * 100), (reviewed, reviewed * 100 + SECOND)])


def hourly_files(files: int, folder: Path) -> None:
    """A directory for each side, with 600 records in each hour's file."""
    per_file = 600
    submitted = np.arange(files * per_file, dtype=np.int64)
    for name, prefix, delay in (("left", "S", 0), ("right", "V", SECOND)):
        (folder / name).mkdir()
        frame = events(prefix, submitted, submitted * (HOUR // per_file) + delay)
        for hour, part in enumerate(frame.iter_slices(per_file)):
            part.write_csv(folder / name / f"{hour:06}.csv", float_precision=2)


def one_currency(rows: int, folder: Path) -> None:
    """A payment each millisecond, without references. Each is settled two minutes later on average."""
    rng = np.random.default_rng(1)
    paid = np.arange(rows, dtype=np.int64)
    settled = paid + rng.exponential(2 * MINUTE, rows).astype(np.int64)
    for name, prefix, times in (("left", "P", paid), ("right", "S", settled)):
        order = np.argsort(times, kind="stable")
        frame = events(prefix, paid[order], times[order]).select(
            "event_id", "ts", "amount", currency=pl.lit("EUR")
        )
        frame.write_csv(folder / f"{name}.csv", float_precision=2)


def trades_and_quotes(quotes: int, folder: Path) -> None:
    """A quote each millisecond and a trade every five, for 500 symbols that are popular by Zipf's law."""
    rng = np.random.default_rng(1)
    popularity = 1 / np.arange(1, 501)
    for name, prefix, step in (("left", "T", 5), ("right", "Q", 1)):
        times = np.arange(0, quotes, step, dtype=np.int64)
        symbols = pl.Series(rng.choice(500, len(times), p=popularity / popularity.sum()))
        frame = events(prefix, times, times).select(
            "event_id", symbol="S" + pl.lit(symbols).cast(pl.String), ts="ts", price="amount"
        )
        frame.write_csv(folder / f"{name}.csv", float_precision=2)


def with_faults(feed: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """One row in 10,000 is dropped, repeated, changed or sent 500 rows late, in turn."""
    rows = np.arange(len(feed))
    faulty = rows[::10_000] + rng.integers(0, 5_000, len(rows[::10_000]))
    dropped, repeated, changed, late = (faulty[faulty < len(feed)][nth::4] for nth in range(4))
    values, places = feed["trade_id"].to_numpy().copy(), rows.copy()
    values[changed] = -1 - changed
    places[late] += 500
    kept = np.concatenate([np.delete(rows, dropped), repeated])
    return feed.with_columns(trade_id=values)[kept[np.argsort(places[kept], kind="stable")]]


def trades(rows: int, folder: Path) -> None:
    """5,000 companies, popular by Zipf's law, each delayed in the right feed by its own 0 to 20,000 rows."""
    rng = np.random.default_rng(1)
    popularity = 1 / np.arange(1, 5_001)
    companies = rng.choice(5_000, rows, p=popularity / popularity.sum())
    names = pl.Series([f"C{number:04}" for number in rng.permutation(5_000)])
    left = pl.DataFrame({"company": names.gather(companies), "trade_id": np.arange(rows)})
    right = left[np.argsort(np.arange(rows) + rng.integers(0, 20_001, 5_000)[companies], kind="stable")]
    left.write_csv(folder / "left.csv")
    right.write_csv(folder / "right.csv")
    with_faults(right, rng).write_csv(folder / "faulty.csv")
    wrong = pl.when(pl.int_range(pl.len()) == 999).then(-1).otherwise("trade_id")
    left.with_columns(trade_id=wrong).write_csv(folder / "wrong.csv")


def orders(rows: int, folder: Path) -> None:
    """Every key is new, and each record is up to 1,000 rows out of place in the right feed."""
    rng = np.random.default_rng(1)
    number = pl.int_range(rows, dtype=pl.Int64)
    left = pl.select(order_id="O" + scattered(number + 1, 2_654_435_761), quantity=number % 97)
    left.write_csv(folder / "left.csv")
    left[np.argsort(np.arange(rows) + rng.integers(0, 1_000, rows), kind="stable")].write_csv(
        folder / "right.csv"
    )


def converted(
    workload: Callable[[int, Path], None], convert: Callable[[Path], None], rows: int, folder: Path
) -> None:
    """A CSV workload with both its sides in another form."""
    workload(rows, folder)
    for path in list(folder.glob("*.csv")):
        if path.stem in ("left", "right"):
            convert(path)
        path.unlink(missing_ok=True)


def to_parquet(path: Path) -> None:
    """With Polars' defaults, and the types that it infers."""
    pl.read_csv(path, try_parse_dates=True).write_parquet(path.with_suffix(".parquet"))


def to_gzip(path: Path) -> None:
    subprocess.run(["gzip", "--no-name", path], check=True)


def to_zstd(path: Path) -> None:
    frame = pl.read_csv(path, infer_schema=False)
    frame.write_csv(path.with_suffix(".csv.zst"), compression="zstd")


def mixed_columns(rows: int) -> pl.DataFrame:
    """A primary key and 19 more columns: integers, amounts, floats, texts, dates, timestamps and booleans."""
    rng = np.random.default_rng(1)

    def numbers(limit: int) -> pl.Expr:
        return pl.lit(pl.Series(rng.integers(0, limit, rows)))

    columns = {"id": pl.int_range(rows, dtype=pl.Int64)}
    for nth, limit in enumerate((10, 1_000, 1_000_000, 10**12)):
        columns[f"count_{nth}"] = numbers(limit)
    for nth in range(3):
        columns[f"amount_{nth}"] = (numbers(10**7) / 100).cast(pl.Decimal(12, 2))
    for nth in range(2):
        columns[f"ratio_{nth}"] = (numbers(10**6) + 0.5) / 1_024
        columns[f"category_{nth}"] = "category-" + numbers(20).cast(pl.String)
        columns[f"reference_{nth}"] = "R" + scattered(numbers(10**9), 2_654_435_761)
        columns[f"time_{nth}"] = (numbers(1_000 * HOUR) + START).cast(pl.Datetime("ms"))
    columns["note"] = pl.when(numbers(10) < 7).then("a note about order " + numbers(10**6).cast(pl.String))
    columns["customer"] = "customer" + numbers(200_000).cast(pl.String) + "@example.com"
    columns["day"] = (numbers(3_000) + 18_000).cast(pl.Date)
    columns["is_active"] = numbers(2) == 1
    return pl.select(values.alias(name) for name, values in columns.items())


def table(rows: int, folder: Path, suffixes: tuple[str, str], is_shuffled: bool = False) -> None:
    """A table and its copy, in which one row in 10,000 has another value in one column."""
    left = mixed_columns(rows)
    right = left.with_columns(count_2=pl.col("count_2") + (pl.col("id") % 10_000 == 5_000))
    if is_shuffled:
        right = right[np.random.default_rng(2).permutation(rows)]
    for name, frame, suffix in zip(("left", "right"), (left, right), suffixes, strict=True):
        write = frame.write_csv if suffix == "csv" else frame.write_parquet
        write(folder / f"{name}.{suffix}")


def wide_row(columns: int, folder: Path) -> None:
    """One row, which differs in its last column. The right has its columns in reverse order."""
    left = {f"field_{number}": str(number) for number in range(columns)}
    right = dict(reversed(left.items())) | {f"field_{columns - 1}": "other"}
    for name, record in (("left", left), ("right", right)):
        (folder / f"{name}.csv").write_text(f"{','.join(record)}\n{','.join(record.values())}\n")


def wide_rows(columns: int, folder: Path) -> None:
    """A folder for this many columns, and one for a tenth as many. Each is named by its number."""
    for count in (columns // 10, columns):
        (folder / str(count)).mkdir()
        wide_row(count, folder / str(count))


WORKLOADS: dict[str, Callable[[int, Path], None]] = {
    "receipts": receipts,
    "receipts-jsonl": partial(receipts, form="jsonl"),
    "receipts-quoted": partial(receipts, form="quoted"),
    "receipts-parquet": partial(converted, receipts, to_parquet),
    "receipts-gzip": partial(converted, receipts, to_gzip),
    "receipts-zstd": partial(converted, receipts, to_zstd),
    "receipts-shuffled": partial(receipts, order="shuffled"),
    "receipts-newest-first": partial(receipts, order="newest-first"),
    "receipts-by-key": partial(receipts, order="by-key"),
    "quick-reviews": quick_reviews,
    "hot-key": hot_key,
    "sparse-right": sparse_right,
    "late-start": late_start,
    "hourly-files": hourly_files,
    "one-currency": one_currency,
    "trades-and-quotes": trades_and_quotes,
    "trades": trades,
    "trades-parquet": partial(converted, trades, to_parquet),
    "orders": orders,
    "table-csv": partial(table, suffixes=("csv", "csv")),
    "table-csv-shuffled": partial(table, suffixes=("csv", "csv"), is_shuffled=True),
    "table-parquet": partial(table, suffixes=("parquet", "parquet")),
    "table-parquet-shuffled": partial(table, suffixes=("parquet", "parquet"), is_shuffled=True),
    "table-csv-and-parquet": partial(table, suffixes=("csv", "parquet")),
    "wide-rows": wide_rows,
}

if __name__ == "__main__":
    WORKLOADS[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
