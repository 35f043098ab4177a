"""Holds the fields that the options name against a DataFrame's schema, before any task runs."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from pyspark.sql import Column, functions
from pyspark.sql.types import DataType, MapType, StructType

from abreast._errors import InputError


def column(*path: str) -> Column:
    """The column with exactly this name, or a member of it."""
    return functions.col(".".join("`" + name.replace("`", "``") + "`" for name in path))


def leads_into(path: str, name: str) -> bool:
    return path == name or path.startswith(name + ".")


def has(within: DataType, path: str) -> bool:
    """A map or an array may have any member."""
    if not isinstance(within, StructType):
        return isinstance(within, MapType) or within.typeName() == "array"
    inner = (each for each in within.fields if leads_into(path, each.name))
    return any(each.name == path or has(each.dataType, path[len(each.name) + 1 :]) for each in inner)


def check(paths: Iterable[str], schemas: Sequence[StructType], where: str) -> None:
    """Fails unless one of the schemas has each field."""
    names = list(dict.fromkeys(name for schema in schemas for name in schema.names))
    for path in paths:
        if not any(has(schema, path) for schema in schemas):
            by_case = [name for name in names if name.lower() == path.lower()]
            hint = "".join(
                f"; did you mean {close!r}?" for close in by_case[:1] or get_close_matches(path, names, 1)
            )
            listed = ", ".join(map(repr, names))
            raise InputError(f"{where}: there is no column {path!r}{hint}\n  The columns are {listed}.")
