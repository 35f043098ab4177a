"""Tells what kind of input a side is, and readies it for the engine."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from abreast._errors import InputError
from abreast._native import Columns, Picks
from abreast._records import ALL, Dicts, Part, Typed
from abreast._table import Table
from abreast._values import as_record


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    def collect_batches(self) -> object: ...


Input: TypeAlias = str | os.PathLike[str] | ArrowStream | LazyFrame | Iterable[object]


@dataclass(frozen=True)
class Source:
    """A side. The native module reads `data`, `is_kept` and `goes_first`."""

    location: str
    data: Any = None
    is_kept: bool = False
    goes_first: bool = False
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    def kept(self) -> "Source":
        """The same, read into memory unless it is a path."""
        if self.data is None or isinstance(self.data, Columns):
            return self
        if hasattr(self.data, "__arrow_c_stream__"):
            return replace(self, data=Columns.read(self.data), is_kept=True, goes_first=False)
        return replace(self, data=[as_record(record) for record in self.data], is_kept=True)

    def records(self, copied: Columns | bytes | None) -> Typed | Dicts:
        """What a result's picks refer to. `copied` is the engine's own copy of a side that is not kept."""
        records = self.data if copied is None else copied
        return Typed(records, self.dtypes) if isinstance(records, Columns) else Dicts(records)

    def pick_few(self, copied: Columns | bytes | None, picks: Picks) -> Part:
        """Picks without copying the rest of a sequence."""
        if copied is not None or isinstance(self.data, Columns):
            return self.records(copied).pick(picks)
        picked = [as_record(self.data[pick]) for pick in picks.to_list(ALL) if pick is not None]
        return Dicts(picked).pick(picks.renumbered())


def sources(left: Input, right: Input, *, keeps: bool = False) -> tuple[Source, Source]:
    """Both sides. With `keeps`, those that are not paths are read into memory."""
    first = _source(left, "left")
    # A connection of DuckDB's streams one result at a time.
    first = replace(first, goes_first="duckdb" in _library(left) and "duckdb" in _library(right))
    first = first.kept() if keeps else first
    if right is left:
        return first, first
    second = _source(right, "right")
    return first, second.kept() if keeps else second


def _library(data: object) -> set[str]:
    return {of.__module__.partition(".")[0].lstrip("_") for of in type(data).__mro__}


def _source(data: Any, side: str) -> Source:
    if isinstance(data, str | bytes | os.PathLike):
        return Source(os.fsdecode(data))
    name, library = f"<{type(data).__name__}>", _library(data)
    if "pyspark" in library:
        raise TypeError(f"the {side} side is Spark's; abreast.spark takes those")
    if "pandas" in library and hasattr(data, "itertuples"):
        return _of_pandas(data, name)
    if "polars" in library and hasattr(data, "collect_batches"):
        return Source(name, data.collect_batches())
    if hasattr(data, "__arrow_c_stream__"):
        is_in_memory = isinstance(data, Table) or (library & {"polars", "pyarrow"} and hasattr(data, "shape"))
        return Source(name, _read(data, side), is_kept=True) if is_in_memory else Source(name, data)
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        kinds = "a path, an iterable of records, or a table with the Arrow stream interface"
        raise TypeError(f"the {side} side must be {kinds}, and is of type {type(data).__name__}")
    return Source(name, data, is_kept=isinstance(data, Sequence))


def _read(data: object, side: str) -> Columns:
    try:
        return Columns.read(data)
    except ValueError as error:
        raise InputError(f"{side} side, <{type(data).__name__}>: Arrow cannot take it: {error}") from error


def _of_pandas(frame: Any, name: str) -> Source:
    # An index is data only if it has a name.
    named = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    if not frame.columns.is_unique:
        raise InputError(f"{name} has several columns named {frame.columns[frame.columns.duplicated()][0]!r}")
    try:
        columns = Columns.read(frame)
    except (ImportError, AttributeError, TypeError, ValueError, OverflowError, NotImplementedError):
        # pyarrow is missing, or a column has values of several types.
        return Source(name, _rows_of_pandas(frame))
    dtypes = {str(column): of for column, of in frame.dtypes.items() if hasattr(of, "__from_arrow__")}
    return Source(name, columns, is_kept=True, dtypes=dtypes)


def _rows_of_pandas(frame: Any) -> Iterator[dict[str, Any]]:
    for row in frame.itertuples(index=False, name=None):
        yield dict(zip(frame.columns, row, strict=True))
