"""Tells what kind of input a side is, and readies it for the engine."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from abreast._errors import InputError
from abreast._frames import of_pandas, of_polars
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
    place: str = ""
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    def kept(self) -> "Source":
        """The same, read into memory unless it is a path."""
        if self.data is None or isinstance(self.data, Columns):
            return self
        if hasattr(self.data, "__arrow_c_stream__"):
            return replace(self, data=Columns.read(self.data, self.place), is_kept=True, goes_first=False)
        records: list[dict[str, Any]] = []
        for record in self.data:
            try:
                records.append(as_record(record))
            except InputError as error:
                error.add_note(f"{self.place}, record {len(records) + 1}")
                raise
        return replace(self, data=records, is_kept=True)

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
    of, library = type(data).__name__, _library(data)
    source = Source(f"<{of}>", place=f"{side} side, <{of}>")
    if "pyspark" in library:
        raise TypeError(f"the {side} side is Spark's; abreast.spark takes those")
    is_in_memory = isinstance(data, Table) or bool(library & {"polars", "pyarrow"} and hasattr(data, "shape"))
    dtypes: dict[str, Any] = {}
    if "pandas" in library and hasattr(data, "itertuples"):
        data, dtypes = of_pandas(data, source.place)
    elif "polars" in library and hasattr(data, "collect_schema"):
        data, dtypes = of_polars(data)
        data = data.collect_batches() if hasattr(data, "collect_batches") else data
    elif "pyarrow" in library and hasattr(data, "scanner"):
        data = data.scanner().to_reader()
    is_arrow = hasattr(data, "__arrow_c_stream__")
    if of == "Series" or not (is_arrow or (isinstance(data, Iterable) and not isinstance(data, Mapping))):
        kinds = "a path, an iterable of records, or a table with the Arrow stream interface"
        raise TypeError(f"the {side} side must be {kinds}, and is of type {of}")
    data = Columns.read(data, source.place) if is_arrow and is_in_memory else data
    return replace(source, data=data, is_kept=isinstance(data, Columns | Sequence), dtypes=dtypes)
