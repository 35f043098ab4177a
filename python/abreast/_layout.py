"""Which columns each kind of row has: its records' fields, and then our own."""

from collections.abc import Iterable, Sequence

SIDES = ("left", "right")

# The sides whose fields it has, and our own columns. With both sides, fields have their side in front.
KINDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "matched": (SIDES, ("delay",)),
    "mismatched": (SIDES, ("delay", "fields")),
    "pending": (("left",), ()),
    "orphaned": (("right",), ()),
    "corrected": (SIDES, ("delay", "corrects", "fields")),
    "superseded": (("right",), ("corrects",)),
    "duplicate": (SIDES, ("side", "source", "line")),
    "late": (SIDES, ("side", "source", "line", "late_by")),
    "rejected": ((), ("side", "source", "line", "reason", "text", "hex")),
}

POSITIONS = ("left_source", "left_line", "right_source", "right_line")

OF_DIFFERENCES = ("kind", "key", "fields")


def own_columns(kind: str, *, positions: bool, compares: bool) -> list[str]:
    """The names of our own columns, for a join with these options."""
    sides, own = KINDS[kind]
    names = [name for name in own if compares or kind != "corrected" or name != "fields"]
    if positions and "line" not in own:
        names += POSITIONS if sides == SIDES else ("source", "line")
    return names


def column_names(fields: dict[str, Sequence[str]], own: Iterable[str]) -> list[str]:
    """All of a table's names, from the fields of each side that it has. Our own give way to those."""
    names = [f"{side}_{name}" if len(fields) > 1 else name for side, each in fields.items() for name in each]
    for name in own:
        while name in names:
            name = f"abreast_{name}"
        names.append(name)
    return names
