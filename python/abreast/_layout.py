"""The columns of each kind of row: first its records' fields, and then the metadata that abreast adds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

SIDES = ("left", "right")


class Layout(NamedTuple):
    sides: tuple[str, ...]
    """The sides whose fields the row has."""
    metadata: tuple[str, ...]


LAYOUTS = {
    "matched": Layout(SIDES, ("delay",)),
    "mismatched": Layout(SIDES, ("delay", "fields")),
    "pending": Layout(("left",), ()),
    "orphaned": Layout(("right",), ()),
    "corrected": Layout(SIDES, ("delay", "corrects", "fields")),
    "superseded": Layout(("right",), ("corrects",)),
    "duplicate": Layout(SIDES, ("side", "source", "line")),
    "late": Layout(SIDES, ("side", "source", "line", "late_by")),
    "rejected": Layout((), ("side", "source", "line", "reason", "text", "hex")),
}

POSITION_COLUMNS = ("left_source", "left_line", "right_source", "right_line")

DIFFERENCE_COLUMNS = ("kind", "key", "fields")


def metadata_columns(kind: str, *, positions: bool, compares: bool) -> list[str]:
    """The names of a kind's metadata columns, for a join with these options."""
    layout = LAYOUTS[kind]
    names = list(layout.metadata)
    if kind == "corrected" and not compares:
        names.remove("fields")
    if positions and "line" not in names:
        names += POSITION_COLUMNS if layout.sides == SIDES else ("source", "line")
    return names


def column_names(fields_by_side: dict[str, Sequence[str]], metadata: Iterable[str]) -> list[str]:
    """The names of all of a table's columns.

    If the table has both sides, each field gets its side as a prefix, as in `left_amount`. A metadata column
    whose name is already taken gets the prefix `abreast_`.
    """
    has_both_sides = len(fields_by_side) > 1
    names = [
        f"{side}_{name}" if has_both_sides else name
        for side, fields in fields_by_side.items()
        for name in fields
    ]
    for name in metadata:
        while name in names:
            name = f"abreast_{name}"
        names.append(name)
    return names
