"""One side's records, in the forms from which a result's rows can be picked."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from abreast._arrow_types import to_columns
from abreast._native import Columns, Picks
from abreast._values import as_record, parse_json

ALL_ROWS = sys.maxsize


class ColumnGroup(Protocol):
    """A group of a table's columns: either one side's fields, or the metadata."""

    @property
    def names(self) -> list[str]: ...

    def to_lists(self, rows: int) -> list[list[Any]]:
        """For each column, the values in the first `rows` rows."""

    def to_columns(self) -> Columns: ...

    def original_dtypes(self) -> list[Any]:
        """For each column, its type in pandas or Polars if Arrow's type does not record that, else None."""


@dataclass(frozen=True)
class ArrowRecords:
    """Records as Arrow columns.

    `pick` copies straight away, because the columns may share memory with a pandas frame that later changes.
    """

    columns: Columns
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return self.columns.names

    def pick(self, picks: Picks) -> ColumnGroup:
        return ArrowRecords(self.columns.take(picks), self.dtypes)

    def to_lists(self, rows: int) -> list[list[Any]]:
        return self.columns.to_lists(rows)

    def to_columns(self) -> Columns:
        return self.columns

    def original_dtypes(self) -> list[Any]:
        return [self.dtypes.get(name) for name in self.names]


class DictRecords:
    """Records as dicts. Records that are given as JSON Lines are parsed when they are first needed."""

    def __init__(self, records: Sequence[dict[str, Any]] | bytes) -> None:
        self._dicts_or_json = records

    @cached_property
    def records(self) -> Sequence[dict[str, Any]]:
        if isinstance(self._dicts_or_json, bytes):
            self._dicts_or_json = [
                as_record(parse_json(line.decode())) for line in self._dicts_or_json.splitlines()
            ]
        return self._dicts_or_json

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record))

    @cached_property
    def columns(self) -> Columns:
        return to_columns(self.names, self.records)

    def pick(self, picks: Picks) -> ColumnGroup:
        return _PickedDictRecords(self, picks)


@dataclass(frozen=True)
class _PickedDictRecords:
    """Picked dicts, which are converted to columns only when those are asked for."""

    source: DictRecords
    picks: Picks

    @property
    def names(self) -> list[str]:
        return self.source.names

    def to_lists(self, rows: int) -> list[list[Any]]:
        picked = [{} if pick is None else self.source.records[pick] for pick in self.picks.to_list(rows)]
        return [[record.get(name) for record in picked] for name in self.names]

    def to_columns(self) -> Columns:
        return self.source.columns.take(self.picks)

    def original_dtypes(self) -> list[Any]:
        return [None] * len(self.names)
