"""The receipts join in a local Spark, from CSV to Parquet, timed once the session has warmed up.

in_spark.py abreast|streams|batch LEFT RIGHT OUT THREADS
"""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl
from pyspark.sql import DataFrame, SparkSession, functions

import abreast.spark

COLUMNS = "event_id string, receipt_id string, ts timestamp, customer_id string, amount double"
KINDS = ("matched", "pending", "orphaned")


def with_abreast(spark: SparkSession, folders: list[Path], out: Path) -> None:
    left, right = (spark.read.csv(str(folder / "events.csv"), COLUMNS, header=True) for folder in folders)
    with abreast.spark.join(
        left, right, key="receipt_id", time="ts", within="10m", cardinality="one-to-one"
    ) as result:
        for kind in KINDS:
            getattr(result, kind).write.parquet(str(out / f"kind={kind}"))


def full_join(left: DataFrame, right: DataFrame) -> DataFrame:
    """It is one-to-one only because a receipt has one review at most."""
    one, other = (
        frame.toDF(*(f"{side}_{name}" for name in frame.columns))
        for side, frame in (("left", left), ("right", right))
    )
    is_pair = """left_receipt_id = right_receipt_id
        AND right_ts >= left_ts AND right_ts <= left_ts + INTERVAL 10 MINUTES"""
    kind = "if(right_ts IS NULL, 'pending', if(left_ts IS NULL, 'orphaned', 'matched')) AS kind"
    delay = "(unix_micros(right_ts) - unix_micros(left_ts)) / 1e6 AS delay"
    return one.join(other, functions.expr(is_pair), "full").selectExpr("*", delay, kind)


def with_batch_join(spark: SparkSession, folders: list[Path], out: Path) -> None:
    left, right = (spark.read.csv(str(folder / "events.csv"), COLUMNS, header=True) for folder in folders)
    full_join(left, right).write.partitionBy("kind").parquet(str(out))


def with_streams(spark: SparkSession, folders: list[Path], out: Path) -> None:
    """All the input is one micro-batch, and a second one reports what stayed unmatched."""
    streams = (spark.readStream.csv(str(folder), COLUMNS, header=True) for folder in folders)
    left, right = (stream.withWatermark("ts", "30 seconds") for stream in streams)
    rows = full_join(left, right).writeStream.partitionBy("kind").trigger(availableNow=True)
    rows.start(str(out), "parquet", checkpointLocation=f"{out}-checkpoints").awaitTermination()


JOINS: dict[str, Callable[[SparkSession, list[Path], Path], None]] = {
    "abreast": with_abreast,
    "streams": with_streams,
    "batch": with_batch_join,
}


def staged(inputs: list[Path], folder: Path, rows: int | None) -> list[Path]:
    """A folder for each side, with a last record that moves a stream's watermark past all the others."""
    for side, path in zip(("left", "right"), inputs, strict=True):
        (folder / side).mkdir(parents=True)
        pl.scan_csv(path, infer_schema=False, n_rows=rows).sink_csv(folder / side / "events.csv")
        (folder / side / "last.csv").write_text(
            f"event_id,receipt_id,ts,customer_id,amount\nlast,{side},2030-01-01T00:00:00Z,,\n"
        )
    return [folder / "left", folder / "right"]


def main(name: str, inputs: list[Path], out: Path, threads: str) -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.memory": "12g",
        "spark.local.dir": str(out / "scratch"),
        "spark.sql.shuffle.partitions": str(2 * int(threads)),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master(f"local[{threads}]").config(map=dict(settings)).getOrCreate()
    JOINS[name](spark, staged(inputs, out / "warm-up", 10_000), out / "warm-up" / "rows")
    folders = staged(inputs, out / "input", None)
    started = time.perf_counter()
    JOINS[name](spark, folders, out / "rows")
    print(f"seconds: {time.perf_counter() - started}")
    spark.stop()
    for kind, side in zip(KINDS, ("", "left_", "right_"), strict=True):
        ids = pl.scan_parquet(out / "rows" / f"kind={kind}" / "*.parquet").select("^.*event_id$")
        own = ids if name == "abreast" or not side else ids.select(event_id=f"{side}event_id")
        own.sink_csv(out / f"{kind}.csv")
    shutil.rmtree(out / "rows")


if __name__ == "__main__":
    main(sys.argv[1], [Path(path) for path in sys.argv[2:4]], Path(sys.argv[4]), sys.argv[5])
