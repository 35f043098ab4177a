"""Puts both sides' records in one DataFrame, with all those of a key in one partition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.functions import arrow_udf  # type: ignore[attr-defined]
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from abreast import _native
from abreast._errors import InputError, SettingsError
from abreast._layout import SIDES, column_names
from abreast.spark import _fields, _partitions
from abreast.spark._fields import column

OrderBy: TypeAlias = str | Column | Sequence[str | Column] | None

_UNSORTABLE = ('"map"', '"variant"', '"udt"', '"geometry', '"geography', '"interval"')


def orders(both: OrderBy, left: OrderBy, right: OrderBy) -> list[list[str | Column]]:
    """Each side's order."""
    chosen = [both if own is None else own for own in (left, right)]
    return [
        [] if order is None else [order] if isinstance(order, str | Column) else list(order)
        for order in chosen
    ]


@dataclass(frozen=True)
class Shuffled:
    """`frame` has `key`, `time`, and for each side a record and its place, or nulls."""

    frame: DataFrame
    schemas: list[StructType]
    order: list[Column]
    """It ends with the records themselves, so that no tie is left to chance."""

    def schema_with(self, own: Sequence[str]) -> StructType:
        """That of the engine's rows."""
        ours = [
            StructField(name, DoubleType() if name in ("delay", "late_by") else StringType()) for name in own
        ]
        return StructType([*ours, *map(StructField, SIDES, self.schemas)])

    def flat(self, rows: DataFrame, sides: Sequence[str], own: Sequence[str]) -> DataFrame:
        """Rows with a column for each field of these sides."""
        fields: dict[str, Sequence[str]] = {side: self.schemas[SIDES.index(side)].names for side in sides}
        columns = [
            *(column(side, name) for side, names in fields.items() for name in names),
            *map(column, own),
        ]
        return rows.select(
            [each.alias(name) for each, name in zip(columns, column_names(fields, own), strict=True)]
        )


def shuffle(
    command: str,
    words: list[str],
    frames: Sequence[DataFrame],
    places: list[list[str | Column]],
    partitions: int | None,
) -> Shuffled:
    if partitions is not None and partitions < 1:
        raise SettingsError("`partitions` must be 1 or more")
    sides = [_labelled(command, words, nth, frames, places[nth]) for nth in range(2)]
    both = sides[0].unionByName(sides[1], allowMissingColumns=True)
    schemas = [frame.schema.toNullable() for frame in frames]
    records = [
        functions.to_json(side) if any(name in schema.json() for name in _UNSORTABLE) else column(side)
        for side, schema in zip(SIDES, schemas, strict=True)
    ]
    by = [column("key")]
    if command == "join":
        # Records that are filtered or rejected have no key, and may be most of all.
        by.append(functions.when(functions.length("key") == 0, functions.xxhash64(*records)))
    frame = both.repartition(*by) if partitions is None else both.repartition(partitions, *by)
    return Shuffled(frame, schemas, [*(column(f"{side}_place") for side in SIDES), *records])


def check_frame(side: str, frame: object) -> None:
    if not isinstance(frame, DataFrame):
        raise TypeError(
            f"the {side} side must be a DataFrame of Spark's, and is of type {type(frame).__name__}"
        )
    if frame.isStreaming:
        raise InputError(
            f"{side} side: a streaming DataFrame cannot be sorted; the abreast command can follow topics"
        )
    names = frame.columns
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{side} side: several columns are named {repeated!r}")


def _labelled(
    command: str, words: list[str], nth: int, frames: Sequence[DataFrame], place: list[str | Column]
) -> DataFrame:
    side, frame = SIDES[nth], frames[nth]
    for_label, for_side, for_either = _native.Labeller(command, words, nth).fields()
    _fields.check(
        [*for_side, *(name for name in place if isinstance(name, str))], [frame.schema], f"{side} side"
    )
    _fields.check(for_either, [each.schema for each in frames], "both sides")

    def label(batches: Iterator[pyarrow.Array]) -> Iterator[pyarrow.Array]:
        labeller = _native.Labeller(command, words, nth)
        return (_partitions.label(labeller, records) for records in batches)

    read = [
        column(name) for name in frame.columns if any(_fields.leads_into(path, name) for path in for_label)
    ]
    labels = (
        arrow_udf(label, "key binary, time long")(functions.struct(*read))
        if read
        else functions.struct(functions.lit(b"").alias("key"), functions.lit(0).alias("time"))
    )
    named = [
        each if isinstance(each, Column) else column(each) if each in frame.columns else functions.col(each)
        for each in place
    ]
    return frame.select(
        labels.alias("labels"),
        functions.struct(*map(column, frame.columns)).cast(frame.schema.toNullable()).alias(side),
        functions.struct(
            *(each.alias(str(number)) for number, each in enumerate(named or [functions.lit(0)]))
        ).alias(f"{side}_place"),
    ).select("labels.*", side, f"{side}_place")
