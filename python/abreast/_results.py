"""The results that the jobs return."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from itertools import takewhile
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from abreast._errors import AbreastError, AbreastWarning, flags_to_keywords
from abreast._layout import SIDES
from abreast._table import Table
from abreast._values import parse_json

if TYPE_CHECKING:
    from abreast._native import Outcome

# `functools` is on the stack when a warning comes from a `cached_property`.
_INTERNAL_MODULES = ("abreast.", "functools")


def emit_warnings(outcome: "Outcome") -> None:
    """Emits a job's warnings, attributed to the caller's line that called into this package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe()))
    internal_frames = takewhile(lambda module: module.startswith(_INTERNAL_MODULES), modules)
    level = 1 + sum(1 for _ in internal_frames)
    for warning in outcome["warnings"]:
        warnings.warn(flags_to_keywords(warning), AbreastWarning, stacklevel=level)


class SummaryDisplay:
    """A result that displays as the command's summary, both in a terminal and in a notebook."""

    def __init__(self, outcome: "Outcome") -> None:
        self._outcome = outcome
        self.summary: dict[str, Any] = parse_json(outcome["json"])
        """The totals, as the command writes them in JSON."""

    def __repr__(self) -> str:
        warning_lines = [f"warning: {flags_to_keywords(warning)}" for warning in self._outcome["warnings"]]
        # Indented lines quote the user's records, in which nothing may be rewritten.
        lines = [
            line if line.startswith(" ") else flags_to_keywords(line)
            for line in self._outcome["text"].split("\n")
        ]
        return "\n".join([*lines, *warning_lines])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def _table_in_memory(tables: Mapping[str, Table], name: str) -> Table:
    if name not in tables:
        raise AbreastError("the rows are not in memory: they went to `out`, or to the caller of each push")
    return tables[name]


class JoinResult(SummaryDisplay):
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
        return _table_in_memory(self._tables, "matched")

    @property
    def mismatched(self) -> Table:
        """The pairs that disagree in a field of `compare`, with those `fields` as JSON."""
        return _table_in_memory(self._tables, "mismatched")

    @property
    def member(self) -> Table:
        """The records of either `side` that are in a `group`."""
        return _table_in_memory(self._tables, "member")

    @property
    def balanced(self) -> Table:
        """The totals of the groups whose sums agree."""
        return _table_in_memory(self._tables, "balanced")

    @property
    def unbalanced(self) -> Table:
        """The totals of the groups whose sums disagree, with the `difference`."""
        return _table_in_memory(self._tables, "unbalanced")

    @property
    def pending(self) -> Table:
        """The left records that had no partner at their report time."""
        return _table_in_memory(self._tables, "pending")

    @property
    def orphaned(self) -> Table:
        """The right records that had no partner at their report time."""
        return _table_in_memory(self._tables, "orphaned")

    @property
    def corrected(self) -> Table:
        """The pairs that withdraw an earlier row, whose kind is in `corrects`."""
        return _table_in_memory(self._tables, "corrected")

    @property
    def superseded(self) -> Table:
        """The records that a newer one replaced: rights under `latest`, either `side` under `revise`."""
        return _table_in_memory(self._tables, "superseded")

    @property
    def duplicate(self) -> Table:
        """The records of either `side` that repeated an `id`."""
        return _table_in_memory(self._tables, "duplicate")

    @property
    def late(self) -> Table:
        """The records of either `side` that came too late, with `late_by` in seconds."""
        return _table_in_memory(self._tables, "late")

    @property
    def rejected(self) -> Table:
        """The records that could not take part, each with its `reason` and its `text`."""
        return _table_in_memory(self._tables, "rejected")


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One way in which two feeds differ."""

    __module__ = "abreast"

    reason: str
    """`mismatch`, `only-left` or `only-right`; with `all`, also `changed` or `moved`.

    `unique` adds `repeated`, and `last` with `max_lag` has `overdue` and `resolved` instead.
    """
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


def difference_from_json(found: Mapping[str, Any], left: object, right: object) -> Difference:
    """Builds a `Difference` from the engine's JSON for it, and from the caller's own records."""
    lines = {f"{side}_line": found.get(side, {}).get("line") for side in SIDES}
    return Difference(
        reason=found["kind"], key=found["key"], left=left, right=right, fields=found["fields"], **lines
    )


class DiffResult(SummaryDisplay):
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
        return _table_in_memory(self._tables, "differences")

    def __bool__(self) -> bool:
        return self.equivalent is True


class Profile(SummaryDisplay):
    """What was measured, or without `key` and `time` the fields that look right. `summary` has all of it."""

    __module__ = "abreast"

    def __init__(self, outcome: "Outcome", options: Mapping[str, Any]) -> None:
        super().__init__(outcome)
        self.recommended: dict[str, Any] | None = None
        """All the keyword arguments for `join`, unless nothing was measured or no pairs were found."""
        # The text ends with a shell command to run next, which is replaced by the same call in Python.
        if recommended := self.summary.get("recommended"):
            profile_only = ("horizon", "target", "report")
            given = {name: value for name, value in options.items() if name not in profile_only}
            measured = {name: value for name, value in recommended.items() if name != "command"}
            self.recommended = given | measured
            call = _format_call("join", self.recommended)
            outcome["text"] = outcome["text"].replace(recommended["command"], call)
            return
        suggested = self.summary.get("suggested", {})
        if command := suggested.get("command"):
            keys = {side: suggested["key"][0][side] for side in SIDES} if suggested["key"] else {}
            times = {side: names[0] for side, names in suggested["time"].items() if names}
            key_options = _suggested_options("key", keys, options)
            time_options = _suggested_options("time", times, options)
            call = _format_call("profile", {**key_options, **time_options, **options})
            outcome["text"] = outcome["text"].replace(command, call)


def _suggested_options(
    name: str, field_by_side: Mapping[str, str], given: Mapping[str, Any]
) -> dict[str, str]:
    """The keyword arguments that set `name` for each side where the user has not.

    For example, `{"key": "id"}` if both sides get the same field, and `{"right_key": "id"}` if only one does.
    """
    missing = {
        side: field
        for side, field in field_by_side.items()
        if not given.get(name) and not given.get(f"{side}_{name}")
    }
    if len(missing) == len(SIDES) and missing["left"] == missing["right"]:
        return {name: missing["left"]}
    return {f"{side}_{name}": field for side, field in missing.items()}


def _format_call(function: str, options: Mapping[str, Any]) -> str:
    keywords = "".join(f", {name}={value!r}" for name, value in options.items())
    return f"abreast.{function}(left, right{keywords})"
