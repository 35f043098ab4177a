"""`abreast.spark.join`, and its result."""

from functools import cached_property, partial
from typing import Any, Self, Unpack

from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType

from abreast import _native
from abreast._flags import command_line, to_flags
from abreast._layout import SIDES, join_layouts
from abreast._options import JoinRules
from abreast._results import SummaryDisplay, emit_warnings
from abreast.spark import _partitions
from abreast.spark._fields import column
from abreast.spark._partitions import TOTALS
from abreast.spark._shuffle import OrderBy, ShuffledRecords, check_frame, shuffle, side_orders

_COLUMNS_OF_EVERY_JOIN = ["kind", "side", "delay", "corrects", "fields", "late_by", "reason"]

# Spark's records have no positions, and no partition knows where the whole input ends.
_LOCAL_ONLY_COLUMNS = {"source", "line", "text", "hex", "cut_short"}


def _metadata_columns(args: list[str]) -> list[str]:
    """The metadata columns of all kinds of row. Every join has a group's, so that its tables can be read."""
    of_kinds = (name for _, layout in sorted(join_layouts(args).items()) for name in layout.metadata)
    names = dict.fromkeys([*_COLUMNS_OF_EVERY_JOIN, *of_kinds])
    return [name for name in names if name not in _LOCAL_ONLY_COLUMNS]


class JoinResult:
    """A DataFrame for each kind of row, with the columns of `abreast.JoinResult` apart from positions.

    The join runs when one is first read. Its rows are then persisted on the executors, for the other kinds,
    until `unpersist` or the end of a `with` block.
    """

    __module__ = "abreast.spark"

    def __init__(self, args: list[str], shuffled: ShuffledRecords, persisted: DataFrame) -> None:
        self._args = args
        self._shuffled = shuffled
        self._persisted = persisted
        self.rows: DataFrame = persisted.where(column(TOTALS).isNull()).drop(TOTALS)
        """Every row: `kind`, the other metadata, and the records as the structs `left` and `right`."""

    def _of_kind(self, kind: str) -> DataFrame:
        layout = join_layouts(self._args)[kind]
        metadata = [name for name in layout.metadata if name not in _LOCAL_ONLY_COLUMNS]
        # A local join shows a rejected record as text. Here it has its fields, like any other record.
        sides = SIDES if kind == "rejected" else layout.sides
        return self._shuffled.flatten(self.rows.where(column("kind") == kind), sides, metadata)

    @property
    def matched(self) -> DataFrame:
        """The pairs: `left_NAME`, `right_NAME`, and `delay` in seconds."""
        return self._of_kind("matched")

    @property
    def mismatched(self) -> DataFrame:
        """The pairs that disagree in a field of `compare`."""
        return self._of_kind("mismatched")

    @property
    def member(self) -> DataFrame:
        """The records of either `side` that are in a `group`."""
        return self._of_kind("member")

    @property
    def balanced(self) -> DataFrame:
        """The totals of the groups whose sums agree."""
        return self._of_kind("balanced")

    @property
    def unbalanced(self) -> DataFrame:
        """The totals of the groups whose sums disagree, with the `difference`."""
        return self._of_kind("unbalanced")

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
    def _totals(self) -> SummaryDisplay:
        shares = self._persisted.where(column(TOTALS).isNotNull()).select(TOTALS).collect()
        outcome = _native.add_up(self._args, [bytes(share[0]) for share in shares])
        emit_warnings(outcome)
        totals = SummaryDisplay(outcome)
        # No partition knows where the whole input ends, so this count would mean nothing.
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
        # Displaying a result must not start a job on a cluster, so only cached totals are shown.
        if "_totals" in self.__dict__:
            return repr(self._totals)
        return "<abreast.spark.JoinResult; read its summary to see the totals>"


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
    args = command_line(to_flags("join", JoinRules.__annotations__, options))
    check_frame("left", left)
    check_frame("right", right)
    orders = side_orders(order_by, left_order_by, right_order_by)
    shuffled = shuffle("join", args, [left, right], orders, partitions)
    records = shuffled.frame.sortWithinPartitions("time", *shuffled.order).select(*SIDES)
    metadata = _metadata_columns(args)
    schema = shuffled.output_schema(metadata).add(TOTALS, BinaryType())
    rows = records.mapInArrow(partial(_partitions.join, args, metadata), schema)
    return JoinResult(args, shuffled, rows.persist())
