"""One side's records, kept so that a result can be picked from them."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from abreast._native import Columns, Picks
from abreast._types import to_columns
from abreast._values import as_record, parse_json

ALL = sys.maxsize


class Part(Protocol):
    """Some of a table's columns."""

    @property
    def names(self) -> list[str]: ...

    def to_lists(self, rows: int) -> list[list[Any]]:
        """For each column, the values of up to so many rows."""

    def to_columns(self) -> Columns: ...

    def own_types(self) -> list[Any]:
        """For each column, the type that it had in pandas or Polars, if Arrow's does not say that."""


@dataclass(frozen=True)
class Typed:
    """Records in Arrow's columns. They are picked at once, since pandas may change its own in place."""

    columns: Columns
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return self.columns.names

    def pick(self, picks: Picks) -> Part:
        return Typed(self.columns.take(picks), self.dtypes)

    def to_lists(self, rows: int) -> list[list[Any]]:
        return self.columns.to_lists(rows)

    def to_columns(self) -> Columns:
        return self.columns

    def own_types(self) -> list[Any]:
        return [self.dtypes.get(name) for name in self.names]


class Dicts:
    """Records as dicts, or as JSON Lines until they are looked at."""

    def __init__(self, records: Sequence[dict[str, Any]] | bytes) -> None:
        self._given = records

    @cached_property
    def records(self) -> Sequence[dict[str, Any]]:
        if isinstance(self._given, bytes):
            self._given = [as_record(parse_json(line.decode())) for line in self._given.splitlines()]
        return self._given

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record))

    @cached_property
    def columns(self) -> Columns:
        return to_columns(self.names, self.records)

    def pick(self, picks: Picks) -> Part:
        return _PickedDicts(self, picks)


@dataclass(frozen=True)
class _PickedDicts:
    side: Dicts
    picks: Picks

    @property
    def names(self) -> list[str]:
        return self.side.names

    def to_lists(self, rows: int) -> list[list[Any]]:
        picked = [{} if pick is None else self.side.records[pick] for pick in self.picks.to_list(rows)]
        return [[record.get(name) for record in picked] for name in self.names]

    def to_columns(self) -> Columns:
        return self.side.columns.take(self.picks)

    def own_types(self) -> list[Any]:
        return [None] * len(self.names)
