"""What is particular to pandas and Polars, where Arrow alone would lose or misread a value."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from abreast._errors import InputError
from abreast._native import Columns
from abreast._values import is_missing


def of_pandas(frame: Any, place: str) -> tuple[Columns | Iterator[dict[str, Any]], dict[str, Any]]:
    """Its columns, with the types that Arrow's do not tell; or else its rows."""
    # An index is data only if it has a name.
    named = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{place}: several columns are named {repeated!r}")
    if all(_has_arrow_type(column) for _, column in frame.items()):
        try:
            columns = Columns.read(frame, place)
        except (ImportError, AttributeError, TypeError, ValueError, OverflowError, NotImplementedError):
            pass  # pyarrow is missing, or does not know a value's type.
        else:
            return columns, {
                str(name): of for name, of in frame.dtypes.items() if hasattr(of, "__from_arrow__")
            }
    # A narrow float must stay NumPy's, to keep its shortest text.
    values = [column.to_numpy() if column.dtype == "float32" else column for _, column in frame.items()]
    return (dict(zip(frame.columns, row, strict=True)) for row in zip(*values, strict=True)), {}


def _has_arrow_type(column: Any) -> bool:
    """pyarrow would convert mixed values to the first one's type, and a period to its number."""
    if column.dtype.name != "object":
        return not column.dtype.name.startswith("period")
    values = column.tolist()
    types = set(map(type, values))
    if len(types) == 1 and not any(issubclass(of, datetime) for of in types):
        return True
    kinds = {
        (type(value), getattr(value, "tzinfo", None) is None) for value in values if not is_missing(value)
    }
    return len(kinds) <= 1


def of_polars(frame: Any) -> tuple[Any, dict[str, Any]]:
    """The frame in types that Arrow takes, with those that it had; or else its rows."""
    import polars

    def portable(of: Any) -> Any:
        if isinstance(of, polars.Struct):
            return polars.Struct({member.name: portable(member.dtype) for member in of.fields})
        if isinstance(of, polars.List):
            return polars.List(portable(of.inner))
        if isinstance(of, polars.Array):
            return polars.Array(portable(of.inner), of.size)
        # Polars exports these in ways of its own.
        return {
            "Null": polars.Boolean,
            "Int128": polars.Decimal(38, 0),
            "UInt128": polars.Decimal(38, 0),
        }.get(str(of), of)

    schema = frame.collect_schema()
    if polars.Object in schema.values():
        return frame.lazy().collect().iter_rows(named=True), {}
    changed = {name: of for name, of in schema.items() if portable(of) != of}
    return frame.cast({name: portable(of) for name, of in changed.items()}) if changed else frame, changed
