"""Turns keyword arguments into flags, so that the command's own parser checks them."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta, tzinfo
from decimal import Decimal
from difflib import get_close_matches

from abreast._errors import SettingsError
from abreast._values import to_nanos

_LISTS = {"key", "time", "id", "compare", "ignore", "numeric", "explain"}


def command_line(flags: Iterable[str], locations: Iterable[str] = ("<left>", "<right>")) -> list[str]:
    """The words after the command's name. The default locations are for sides that are pushed."""
    return [*flags, "--", *locations]


def to_flags(function: str, allowed: Mapping[str, object], options: Mapping[str, object]) -> list[str]:
    """`allowed` has the type of each keyword."""
    words = []
    for name, value in options.items():
        if name not in allowed:
            hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(name, allowed, 1, 0.7))
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{hint}")
        flag = "--" + name.replace("_", "-")
        if allowed[name] is bool:
            if isinstance(value, str):
                raise SettingsError(f"`{name}` takes True or False, and not {value!r}")
            words += [flag] * bool(value)
        elif value is not None:
            words += [f"{flag}={text}" for text in _values(name, value)]
    return words


def is_given(name: str, words: list[str]) -> bool:
    """Whether a command line has a flag, in any of its three forms."""
    return any(word.startswith((f"--{name}=", f"--left-{name}=", f"--right-{name}=")) for word in words)


def _listed(value: object) -> list[object]:
    """The elements of a collection, or else the value alone."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _values(name: str, value: object) -> list[str]:
    name = name.removeprefix("left_").removeprefix("right_")
    if isinstance(value, str):
        return [value]
    if name == "within" and isinstance(value, tuple | list):
        return ["..".join(map(_text, value))]
    if isinstance(value, Mapping):
        texts = [f"{field}={_text(each)}" for field, values in value.items() for each in _some(name, values)]
    else:
        texts = [_text(each) for each in _listed(value)]
    if name == "explain" and len(texts) == 1:
        return texts
    return [",".join(text.replace(",", "\\,") for text in texts)] if name in _LISTS and texts else texts


def _some(name: str, values: object) -> list[object]:
    if some := _listed(values):
        return some
    raise SettingsError(f"`{name}` has a field with no values, which no record could have")


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case timedelta():
            return f"{to_nanos(value)}ns"
        case float():
            return format(Decimal(str(value)), "f").removesuffix(".0")
        case Decimal():
            return format(value, "f")
        case tzinfo():
            return str(value).removeprefix("UTC") or "UTC"
        case os.PathLike() | bytes():
            return os.fsdecode(value)
        case _:
            return str(value)
