"""The join."""

from functools import cached_property, partial
from typing import Any, Self, Unpack

from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType

from abreast import _native
from abreast._flags import command_line, is_given, to_flags
from abreast._layout import KINDS, SIDES, own_columns
from abreast._options import JoinRules
from abreast._results import Summarised, warn
from abreast.spark import _partitions
from abreast.spark._fields import column
from abreast.spark._partitions import TOTALS
from abreast.spark._shuffle import OrderBy, Shuffled, check_frame, orders, shuffle

_OWN = ["kind", "side", "delay", "corrects", "fields", "late_by", "reason"]


class JoinResult:
    """A DataFrame for each kind of row, with the columns of `abreast.JoinResult` apart from positions.

    The join runs when one is first read. Its rows are then persisted on the executors, for the other kinds,
    until `unpersist` or the end of a `with` block.
    """

    __module__ = "abreast.spark"

    def __init__(self, words: list[str], shuffled: Shuffled, persisted: DataFrame) -> None:
        self._words, self._shuffled, self._persisted = words, shuffled, persisted
        self.rows: DataFrame = persisted.where(column(TOTALS).isNull()).drop(TOTALS)
        """All of them: `kind`, our other columns, and the records as the structs `left` and `right`."""

    def _of_kind(self, kind: str) -> DataFrame:
        own = [
            name
            for name in own_columns(kind, positions=False, compares=is_given("compare", self._words))
            if name in _OWN
        ]
        return self._shuffled.flat(self.rows.where(column("kind") == kind), KINDS[kind][0] or SIDES, own)

    @property
    def matched(self) -> DataFrame:
        """The pairs: `left_NAME`, `right_NAME`, and `delay` in seconds."""
        return self._of_kind("matched")

    @property
    def mismatched(self) -> DataFrame:
        """The pairs that disagree in a field of `compare`."""
        return self._of_kind("mismatched")

    @property
    def pending(self) -> DataFrame:
        """The left records that had no partner at their report time."""
        return self._of_kind("pending")

    @property
    def orphaned(self) -> DataFrame:
        """The right records that had no partner at their report time."""
        return self._of_kind("orphaned")

    @property
    def corrected(self) -> DataFrame:
        """The pairs that withdraw an earlier row."""
        return self._of_kind("corrected")

    @property
    def superseded(self) -> DataFrame:
        """Under `latest`, the right records that a newer one replaced."""
        return self._of_kind("superseded")

    @property
    def duplicate(self) -> DataFrame:
        """The records of either `side` that repeated an `id`."""
        return self._of_kind("duplicate")

    @property
    def rejected(self) -> DataFrame:
        """The records of either `side` that have no key or no usable time, with the `reason`."""
        return self._of_kind("rejected")

    @cached_property
    def _totals(self) -> Summarised:
        shares = self._persisted.where(column(TOTALS).isNotNull()).select(TOTALS).collect()
        outcome = _native.add_up(self._words, [bytes(share[0]) for share in shares])
        warn(outcome)
        totals = Summarised(outcome)
        del totals.summary["cut_short"]
        return totals

    @property
    def summary(self) -> dict[str, Any]:
        """The totals. They are added up on the driver, from one row for each partition."""
        return self._totals.summary

    def unpersist(self) -> None:
        """Frees the rows. Reading a kind after that computes the join again."""
        self._persisted.unpersist()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unpersist()

    def __repr__(self) -> str:
        # Showing a result must not start a job on a cluster.
        has_run = "_totals" in self.__dict__
        return (
            repr(self._totals)
            if has_run
            else "<abreast.spark.JoinResult; read its summary to see the totals>"
        )


def join(
    left: DataFrame,
    right: DataFrame,
    *,
    order_by: OrderBy = None,
    left_order_by: OrderBy = None,
    right_order_by: OrderBy = None,
    partitions: int | None = None,
    **options: Unpack[JoinRules],
) -> JoinResult:
    """Pairs records with their counterparts within a time window, exactly, as `abreast.join` does.

    `order_by` says which of a side's records with the same time comes first; without it, their values do.
    `partitions` is the number that the shuffle makes, and has no effect on the rows. The other options are
    those of `abreast.join` that decide its result. No record can be late, so `disorder` is not among them.
    """
    words = command_line(to_flags("join", JoinRules.__annotations__, options))
    check_frame("left", left)
    check_frame("right", right)
    shuffled = shuffle(
        "join", words, [left, right], orders(order_by, left_order_by, right_order_by), partitions
    )
    records = shuffled.frame.sortWithinPartitions("time", *shuffled.order).select(*SIDES)
    schema = shuffled.schema_with(_OWN).add(TOTALS, BinaryType())
    return JoinResult(
        words, shuffled, records.mapInArrow(partial(_partitions.join, words, _OWN), schema).persist()
    )
