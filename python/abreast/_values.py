"""Python's values to and from the forms that the engine and Arrow have. The native module calls these."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from numbers import Integral
from pathlib import PurePath
from typing import Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from abreast._errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_AS_TEXT = (UUID, PurePath, IPv4Address, IPv6Address, IPv4Network, IPv6Network)


def as_record(record: object) -> dict[str, Any]:
    """A dict of a record's fields that is ours alone. Those of a plain sequence are named 1, 2 and so on."""
    if type(record) is dict and all(type(name) is str for name in record):
        return record.copy()
    if isinstance(record, Mapping):
        return {str(name): value for name, value in record.items()}
    # Named tuples, and the rows of Spark and of pandas.
    for method in ("_asdict", "asDict", "to_dict"):
        if callable(as_dict := getattr(record, method, None)):
            return as_record(dict(as_dict()))
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if isinstance(record, list | tuple):
        return {str(position): value for position, value in enumerate(record, 1)}
    hint = "; for several files, name a directory or a glob" if isinstance(record, str | PurePath) else ""
    of = type(record).__name__
    raise InputError(f"a record must be a dict, a tuple or a dataclass, and one is of type {of}{hint}")


def is_missing(value: Any) -> bool:
    """Whether it is None, or what pandas writes for that."""
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ in ("NaTType", "NAType")


def spell(value: Any) -> tuple[Literal["json", "time", "plain", "unknown"], object]:
    """A value as JSON's text, or as a plainer value. Times are spelled as Arrow's are."""
    if type(value) is datetime:
        return "time", _spell_datetime(value)
    if is_missing(value):
        return "plain", None
    match value:
        case datetime():
            return "time", _spell_datetime(value)
        case date():
            return "time", value.isoformat()
        case Decimal() if value.is_finite():
            return "json", format(value, "f" if abs(value.adjusted()) < 100 else "e")
        case Decimal():
            return "plain", None if value.is_nan() else float(value)
        case Enum():
            return "plain", value.value
        case str():
            return "json", json.dumps(value)
        case timedelta():
            return "plain", _spell_duration(to_nanos(value))
        case time():
            return "plain", _with_fraction(value)
        case bytes() | bytearray() | memoryview():
            return "plain", value.hex()
        case _ if type(value).__module__ == "numpy":
            return _spell_numpy(value)
        case Integral():
            return "json", format(Decimal(int(value)), "f")
        case _ if isinstance(value, _AS_TEXT):
            return "plain", str(value)
        case set() | frozenset():
            return "plain", sorted(value, key=repr)
        case list() | tuple() if not hasattr(value, "_asdict"):
            return "plain", list(value)
        case _ if isinstance(value, Mapping | tuple) or dataclasses.is_dataclass(value):
            return "plain", as_record(value)
        case _:
            return "unknown", str(value)


def _spell_numpy(value: Any) -> tuple[Literal["time", "plain"], object]:
    if value.ndim > 0:
        return "plain", list(value)
    if value.dtype.kind == "M":
        return ("plain", None) if str(value) == "NaT" else ("time", str(value))
    if value.dtype.kind == "m":
        nanos = value.astype("timedelta64[ns]").item()
        return "plain", None if nanos is None else _spell_duration(nanos)
    # The shortest text of a narrow float is not that of the wide one that it converts to.
    return "plain", float(str(value)) if value.dtype.kind == "f" else value.item()


def to_nanos(duration: timedelta) -> int:
    return duration // MICROSECOND * 1000 + int(getattr(duration, "nanoseconds", 0))


def _spell_duration(nanos: int) -> str:
    return f"{'-' * (nanos < 0)}PT{Decimal(abs(nanos)).scaleb(-9).normalize():f}S" if nanos else "P0D"


def _spell_datetime(value: datetime) -> str:
    if value.tzinfo is not UTC and value.utcoffset() is not None:
        try:
            value = value.astimezone(UTC)
        except OverflowError:
            return _with_fraction(value)
    return _with_fraction(value).replace("+00:00", "Z")


def _with_fraction(value: datetime | time) -> str:
    is_coarse = value.microsecond and not value.microsecond % 1000 and not getattr(value, "nanosecond", 0)
    return value.isoformat(timespec="milliseconds" if is_coarse else "auto")


def _number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _integer(text: str) -> int:
    # `int` refuses a text of thousands of digits.
    return int(text) if len(text) < 600 else int(Decimal(text))


parse_json: Callable[[str], Any] = json.JSONDecoder(parse_float=_number, parse_int=_integer).decode
"""A number that no float spells stays exact, as a Decimal."""


def _zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", name):
        return timezone(timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)) * int(offset[1] + "1"))
    try:
        return UTC if name in ("UTC", "Etc/UTC") else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        return UTC


def converter(kind: str, per_second: int | None, zone: str | None) -> Callable[[Any], object]:
    """What turns Arrow's plain values into Python's, which end at microseconds and at the year 9999."""

    def span(count: int) -> timedelta:
        return MICROSECOND * (count * 1_000_000 // (per_second or 1))

    def timestamp(count: int) -> datetime:
        if not local:
            return naive + span(count)
        instant = EPOCH + span(count)
        # In the zone, the last instant of 9999 may be in a year that Python does not have.
        return instant.astimezone(local) if 1 < instant.year < 9999 else instant

    def convert(plain: Any) -> object:
        try:
            return converters[kind](plain)
        except OverflowError:
            return "infinity" if plain > 0 else "-infinity"

    naive, local = EPOCH.replace(tzinfo=None), zone and _zone(zone)
    converters: dict[str, Callable[[Any], object]] = {
        "timestamp": timestamp,
        "duration": span,
        "time": lambda count: (naive + span(count)).time(),
        "date": lambda count: (naive + span(count)).date(),
        "days": lambda days: naive.date() + timedelta(days=days),
        "uuid": lambda raw: UUID(bytes=raw),
        "map": lambda entries: [tuple(entry.values()) for entry in entries],
        "decimal": Decimal,
        "json": parse_json,
    }
    return convert
