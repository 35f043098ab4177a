"""One case inside Python, timed once its inputs are in memory.

in_python.py abreast|deques pairs LEFT RIGHT - THREADS
in_python.py abreast|polars|polars-full frames LEFT RIGHT OUT THREADS
"""

from __future__ import annotations

import os
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path

if __name__ == "__main__":
    os.environ["POLARS_MAX_THREADS"] = sys.argv[-1]

import polars as pl

import abreast

Feed = Sequence[tuple[str, int]]
WINDOW = timedelta(minutes=10)


def with_deques(feed1: Feed, feed2: Feed) -> bool:
    """The same single pass, with a deque for each side and key."""
    lefts: defaultdict[str, deque[int]] = defaultdict(deque)
    rights: defaultdict[str, deque[int]] = defaultdict(deque)
    for left, right in zip_longest(feed1, feed2):
        if left is not None:
            key, value = left
            if not (waiting := rights[key]):
                lefts[key].append(value)
            elif waiting.popleft() != value:
                return False
        if right is not None:
            key, value = right
            if not (waiting := lefts[key]):
                rights[key].append(value)
            elif waiting.popleft() != value:
                return False
    return not any(lefts.values()) and not any(rights.values())


def pairs(name: str, paths: list[Path]) -> None:
    def read(path: Path) -> Feed:
        # A feed's symbols are few, so a program has one object for each.
        return [(sys.intern(company), trade) for company, trade in pl.read_csv(path).iter_rows()]

    feeds, check = [read(path) for path in paths], with_deques if name == "deques" else abreast.are_equivalent
    started = time.perf_counter()
    agreed = check(feeds[0], feeds[1])
    print(f"seconds: {time.perf_counter() - started}")
    sys.exit(0 if agreed else 1)


def abreast_join(left: pl.DataFrame, right: pl.DataFrame) -> list[pl.DataFrame]:
    threads = pl.thread_pool_size()
    result = abreast.join(
        left, right, key="receipt_id", time="ts", within=WINDOW, cardinality="one-to-one", threads=threads
    )
    return [table.to_polars() for table in (result.matched, result.pending, result.orphaned)]


def polars_pairs(left: pl.DataFrame, right: pl.DataFrame, how: pl._typing.JoinStrategy) -> pl.LazyFrame:
    one, other = (
        left.lazy().select(pl.all().name.prefix("left_")),
        right.lazy().select(pl.all().name.prefix("right_")),
    )
    joined = one.join(other, left_on="left_receipt_id", right_on="right_receipt_id", how=how, coalesce=False)
    return joined.with_columns(delay=pl.col("right_ts") - pl.col("left_ts"))


IS_PAIR = pl.col("delay").is_between(timedelta(0), WINDOW).fill_null(False)


def polars_join(left: pl.DataFrame, right: pl.DataFrame) -> list[pl.DataFrame]:
    matched = polars_pairs(left, right, "inner").filter(IS_PAIR).collect()
    unmatched = [
        frame.lazy().join(matched.lazy(), left_on="event_id", right_on=f"{side}_event_id", how="anti")
        for side, frame in (("left", left), ("right", right))
    ]
    return [matched, *pl.collect_all(unmatched)]


def polars_full_join(left: pl.DataFrame, right: pl.DataFrame) -> list[pl.DataFrame]:
    """It is right only because a receipt has one review at most."""
    joined = polars_pairs(left, right, "full")

    def unmatched(side: str) -> pl.LazyFrame:
        own = pl.col(f"^{side}_.*$").name.map(lambda name: name.removeprefix(f"{side}_"))
        return joined.filter(~IS_PAIR & pl.col(f"{side}_ts").is_not_null()).select(own)

    return pl.collect_all([joined.filter(IS_PAIR), unmatched("left"), unmatched("right")])


JOINS: dict[str, Callable[[pl.DataFrame, pl.DataFrame], list[pl.DataFrame]]] = {
    "abreast": abreast_join,
    "polars": polars_join,
    "polars-full": polars_full_join,
}


def frames(name: str, paths: list[Path], out: Path) -> None:
    left, right = (pl.read_csv(path, try_parse_dates=True).rechunk() for path in paths)
    started = time.perf_counter()
    results = JOINS[name](left, right)
    print(f"seconds: {time.perf_counter() - started}")
    for kind, frame in zip(("matched", "pending", "orphaned"), results, strict=True):
        frame.select("^.*event_id$").write_csv(out / f"{kind}.csv")


if __name__ == "__main__":
    inputs = [Path(path) for path in sys.argv[3:5]]
    pairs(sys.argv[1], inputs) if sys.argv[2] == "pairs" else frames(sys.argv[1], inputs, Path(sys.argv[5]))
