"""Gives the values of dicts their Arrow types. A column whose values have no type in common is text."""

import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType
from typing import Any, TypeAlias

from abreast._native import Columns, to_json
from abreast._values import MICROSECOND, is_missing

# Arrow's name for a type; or a struct's members; or a list's one type of items.
Type: TypeAlias = "str | list[tuple[str, Type]] | list[Type]"

_MAX_DEPTH = 32
_FAMILIES = (bool, Integral, Real, Decimal, datetime, date, time, timedelta, str, bytes, Mapping, list, tuple)
_PLAIN: dict[type, str] = {
    bool: "Boolean",
    date: "Date32",
    time: "Time64(µs)",
    str: "LargeUtf8",
    bytes: "LargeBinary",
}


def to_columns(names: Sequence[str], records: Sequence[Mapping[str, Any]]) -> Columns:
    """The records' fields with these names."""
    columns = [_typed([record.get(name) for record in records]) for name in names]
    rows = zip(*(values for _, values in columns), strict=True)
    text = to_json(dict(zip(names, row, strict=True)) for row in rows) if names else b"{}" * len(records)
    return Columns.from_json(text, [(name, of) for name, (of, _) in zip(names, columns, strict=True)])


def _typed(values: list[Any]) -> tuple[Type, list[Any]]:
    """A column's type, and its values as they decode to that."""
    values = [None if is_missing(value) else value for value in values]
    if _families(values) == {timedelta}:
        return "Duration(µs)", [None if value is None else value // MICROSECOND for value in values]
    if (common := _common_type(values, 0)) is not None:
        return common, values
    return "LargeUtf8", [value if value is None or type(value) is str else _text(value) for value in values]


def _text(value: object) -> str:
    text = to_json([{"": value}]).decode().removeprefix('{"":').removesuffix("}\n")
    return str(json.loads(text)) if text.startswith('"') else text


def _family(of: type) -> type:
    if (of.__module__, of.__name__.rstrip("_")) == ("numpy", "bool"):
        return bool
    if hasattr(of, "_asdict") or of.__name__ in ("Fraction", "timedelta64"):
        return object
    family = next((family for family in _FAMILIES if issubclass(of, family)), object)
    return list if family is tuple else family


def _families(values: list[Any]) -> set[type]:
    return set(map(_family, set(map(type, values)) - {NoneType}))


def _common_type(values: list[Any], depth: int) -> "Type | None":
    values = [value for value in values if not is_missing(value)]
    families = _families(values)
    if not families:
        return "LargeUtf8"
    if families <= {Integral, Real, Decimal}:
        return _number_type(values, families)
    if len(families) > 1 or depth > _MAX_DEPTH:
        return None
    (family,) = families
    if family is datetime:
        unit = "ns" if any(getattr(value, "nanosecond", 0) for value in values) else "µs"
        are_naive = {value.utcoffset() is None for value in values}
        return (
            None
            if len(are_naive) > 1
            else f"Timestamp({unit})"
            if True in are_naive
            else f'Timestamp({unit}, "UTC")'
        )
    if family is list:
        item = _common_type([item for items in values for item in items], depth + 1)
        return None if item is None else [item]
    if family is Mapping:
        names = dict.fromkeys(name for members in values for name in members)
        types = [(str(name), _common_type([each.get(name) for each in values], depth + 1)) for name in names]
        members = [(name, of) for name, of in types if of is not None]
        return members if members and len(members) == len(names) else None
    return None if family is time and any(value.tzinfo for value in values) else _PLAIN.get(family)


def _number_type(values: list[Any], families: set[type]) -> str | None:
    integers = [int(value) for value in values if isinstance(value, Integral)]
    reach = max(map(abs, integers), default=0)
    if families == {Integral} and reach < 2**63:
        return "Int64"
    if Real in families and Decimal not in families and reach <= 2**53:
        return "Float64"
    exact = [Decimal(int(value) if isinstance(value, Integral) else str(value)) for value in values]
    if not all(value.is_finite() for value in exact):
        return None
    scale = max(0, *(-int(value.as_tuple().exponent) for value in exact))
    whole_digits = max(0, *(value.adjusted() + 1 for value in exact))
    return f"Decimal128(38, {scale})" if whole_digits + scale <= 38 else None
