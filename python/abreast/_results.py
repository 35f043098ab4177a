"""What the jobs give back."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from itertools import takewhile
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from abreast._errors import AbreastError, AbreastWarning, in_python_words
from abreast._layout import SIDES
from abreast._table import Table
from abreast._values import parse_json

if TYPE_CHECKING:
    from abreast._native import Outcome

_OWN = ("abreast.", "functools")


def warn(outcome: "Outcome") -> None:
    """Warns at the line that called into the package."""
    own = takewhile(
        lambda frame: frame[0].f_globals.get("__name__", "").startswith(_OWN),
        walk_stack(inspect.currentframe()),
    )
    level = 1 + sum(1 for _ in own)
    for warning in outcome["warnings"]:
        warnings.warn(in_python_words(warning), AbreastWarning, stacklevel=level)


class Summarised:
    """Shows as the command's own summary, in a terminal and in a notebook."""

    def __init__(self, outcome: "Outcome") -> None:
        self._outcome = outcome
        self.summary: dict[str, Any] = parse_json(outcome["json"])
        """The totals, as the command writes them in JSON."""

    def __repr__(self) -> str:
        remarks = [f"warning: {in_python_words(warning)}" for warning in self._outcome["warnings"]]
        # The records are on the indented lines.
        lines = [
            line if line[:1] == " " else in_python_words(line) for line in self._outcome["text"].split("\n")
        ]
        return "\n".join([*lines, *remarks])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def _in_memory(tables: Mapping[str, Table], name: str) -> Table:
    if name not in tables:
        raise AbreastError("the rows are not in memory: they went to `out`, or to the caller of each push")
    return tables[name]


class JoinResult(Summarised):
    """A join's rows, as a table for each kind, and its `summary`. With `out`, it has only the summary."""

    __module__ = "abreast"

    def __init__(self, outcome: "Outcome", tables: Mapping[str, Table]) -> None:
        super().__init__(outcome)
        self._tables = tables
        self.story: str | None = outcome["detail"]
        """With `explain`, what became of that key's records and why."""

    @property
    def matched(self) -> Table:
        """The pairs: `left_NAME`, `right_NAME`, and `delay` in seconds."""
        return _in_memory(self._tables, "matched")

    @property
    def mismatched(self) -> Table:
        """The pairs that disagree in a field of `compare`, with those `fields` as JSON."""
        return _in_memory(self._tables, "mismatched")

    @property
    def pending(self) -> Table:
        """The left records that had no partner at their report time."""
        return _in_memory(self._tables, "pending")

    @property
    def orphaned(self) -> Table:
        """The right records that had no partner at their report time."""
        return _in_memory(self._tables, "orphaned")

    @property
    def corrected(self) -> Table:
        """The pairs that withdraw an earlier row, whose kind is in `corrects`."""
        return _in_memory(self._tables, "corrected")

    @property
    def superseded(self) -> Table:
        """Under `latest`, the right records that a newer one replaced."""
        return _in_memory(self._tables, "superseded")

    @property
    def duplicate(self) -> Table:
        """The records of either `side` that repeated an `id`."""
        return _in_memory(self._tables, "duplicate")

    @property
    def late(self) -> Table:
        """The records of either `side` that came too late, with `late_by` in seconds."""
        return _in_memory(self._tables, "late")

    @property
    def rejected(self) -> Table:
        """The records that could not take part, each with its `reason` and its `text`."""
        return _in_memory(self._tables, "rejected")


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One way in which two feeds differ."""

    __module__ = "abreast"

    reason: str
    """`mismatch`, `only-left` or `only-right`; with `all`, also `changed` or `moved`."""
    key: str
    """The key as it compares, with commas between its fields."""
    left: Any
    right: Any
    """Each side's record, or None."""
    left_line: int | None
    right_line: int | None
    """Where each is: its line in a file, or else its number from 1."""
    fields: list[dict[str, Any]]
    """Each `field` that differs, with its `left` and `right` values as JSON has them."""


def difference(found: Mapping[str, Any], left: object, right: object) -> Difference:
    """A difference from its JSON, with the caller's own records."""
    lines = {f"{side}_line": found.get(side, {}).get("line") for side in SIDES}
    return Difference(
        reason=found["kind"], key=found["key"], left=left, right=right, fields=found["fields"], **lines
    )


class DiffResult(Summarised):
    """A diff's verdict, with its `summary`. It is true only if the feeds are equivalent."""

    __module__ = "abreast"

    def __init__(self, outcome: "Outcome", proof: Difference | None, tables: Mapping[str, Table]) -> None:
        super().__init__(outcome)
        self._tables = tables
        self.equivalent: bool | None = self.summary["equivalent"]
        """None if nothing was decided."""
        self.proof: Difference | None = proof
        """The first difference."""
        self.reason: str | None = proof.reason if proof else self.summary.get("reason")
        """The proof's; or `no-overlap` or `stopped` if nothing was decided."""
        self.left: Any = proof and proof.left
        self.right: Any = proof and proof.right
        """The proof's records."""

    @property
    def differences(self) -> Table:
        """The proof, or with `all` every difference: both records, `kind`, `key`, `fields` and positions."""
        return _in_memory(self._tables, "differences")

    def __bool__(self) -> bool:
        return self.equivalent is True


class Profile(Summarised):
    """What was measured, or without `key` and `time` the fields that look right. `summary` has all of it."""

    __module__ = "abreast"

    def __init__(self, outcome: "Outcome", options: Mapping[str, Any]) -> None:
        super().__init__(outcome)
        self.recommended: dict[str, Any] | None = None
        """All the keyword arguments for `join`, unless nothing was measured or no pairs were found."""
        # The text ends with a command for a shell.
        if found := self.summary.get("recommended"):
            own = {
                name: value for name, value in options.items() if name not in ("horizon", "target", "report")
            }
            self.recommended = own | {name: value for name, value in found.items() if name != "command"}
            outcome["text"] = outcome["text"].replace(found["command"], _call("join", self.recommended))
        elif command := (suggested := self.summary.get("suggested", {})).get("command"):
            keys = {side: suggested["key"][0][side] for side in SIDES} if suggested["key"] else {}
            times = {side: names[0] for side, names in suggested["time"].items() if names}
            call = _call(
                "profile",
                {**_for_sides("key", keys, options), **_for_sides("time", times, options), **options},
            )
            outcome["text"] = outcome["text"].replace(command, call)


def _for_sides(name: str, fields: Mapping[str, str], given: Mapping[str, Any]) -> dict[str, str]:
    wanted = {
        side: field
        for side, field in fields.items()
        if not given.get(name) and not given.get(f"{side}_{name}")
    }
    if len(wanted) == len(SIDES) and wanted["left"] == wanted["right"]:
        return {name: wanted["left"]}
    return {f"{side}_{name}": field for side, field in wanted.items()}


def _call(function: str, options: Mapping[str, Any]) -> str:
    return (
        f"abreast.{function}(left, right{''.join(f', {name}={value!r}' for name, value in options.items())})"
    )
