"""The join and the diff for a loop of the caller's own."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, Self, TypeAlias, TypeVar, Unpack

from abreast import _native, _snapshots
from abreast._errors import SettingsError
from abreast._flags import command_line, is_given, to_flags
from abreast._layout import SIDES
from abreast._options import PushedDiffOptions, PushedJoinOptions, Size
from abreast._results import Difference, DiffResult, JoinResult, difference, warn
from abreast._values import EPOCH, parse_json, to_nanos

Side: TypeAlias = Literal["left", "right"]

_Found = TypeVar("_Found")

# So many more than twice the open records may be kept.
_SLACK = 1024


@dataclass(frozen=True, kw_only=True, slots=True)
class Row:
    """One outcome of a `Join`. A pair has both records, and every other row has one."""

    __module__ = "abreast"

    kind: str
    """The name of one of the tables of a `JoinResult`."""
    left: Any = None
    right: Any = None
    delay: float | None = None
    """For a pair: right time less left time, in seconds."""
    corrects: str | None = None
    """The kind of the earlier row that it withdraws."""
    fields: list[dict[str, Any]] | None = None
    """For a pair that disagrees: each such `field`, with its `left` and `right` values as JSON has them."""
    late_by: float | None = None
    reason: str | None = None
    """Why a record was rejected."""


def _number(side: str) -> int:
    if side not in SIDES:
        raise SettingsError(f"a side is 'left' or 'right', and not {side!r}")
    return SIDES.index(side)


@dataclass
class _Kept:
    """The records that the engine may yet name, by their numbers from 1 on each side."""

    records: list[dict[int, Any]] = field(default_factory=lambda: [{}, {}])
    read: list[int] = field(default_factory=lambda: [0, 0])
    most: int = _SLACK

    def push(self, side: int, record: object, to_engine: Callable[[int], list[_Found]]) -> list[_Found]:
        """The record is kept first, so that the engine names none that is lacking, even after Ctrl-C."""
        # The caller may use one object for every record.
        own = record.copy() if type(record) is dict else copy(record)
        self.read[side] += 1
        self.records[side][self.read[side]] = own
        try:
            return to_engine(self.read[side])
        except Exception:
            self.read[side] -= 1
            raise

    def get(self, side: int, line: int | None) -> Any:
        return None if line is None else self.records[side][line]

    def make_room(self, open_lines: Callable[[], list[list[int]]]) -> None:
        if len(self.records[0]) + len(self.records[1]) > self.most:
            self.keep_only(open_lines())

    def keep_only(self, lines: list[list[int]]) -> None:
        self.records = [
            {line: of[line] for line in some} for of, some in zip(self.records, lines, strict=True)
        ]
        self.most = 2 * sum(map(len, lines)) + _SLACK


class Join:
    """A join that takes one record at a time. Each call gives the rows that it has made due.

    The rows depend only on the options and on the order within each partition, not on how the pushes
    interleave. The options are those of `join` that decide its result. `disorder` is needed too: how far out
    of time order a partition's records can be, or `"all"` to hold every record until `advance` or the end.

    >>> join = Join(key="receipt", time="ts", within="1m", cardinality="one-to-one", disorder=0)
    >>> join.push_left({"receipt": "R47", "ts": 100})
    []
    >>> join.push_right({"receipt": "R47", "ts": 130})
    []
    >>> [(row.kind, row.delay) for row in join.finish()]
    [('matched', 30.0)]
    """

    __module__ = "abreast"

    def __init__(
        self, *, left_partitions: int = 1, right_partitions: int = 1, **options: Unpack[PushedJoinOptions]
    ) -> None:
        self._words = command_line(to_flags("Join", PushedJoinOptions.__annotations__, options))
        self._engine = _native.Join(self._words, max(left_partitions, 0), max(right_partitions, 0))
        self._kept = _Kept()
        if options.get("disorder") is None:
            raise SettingsError(
                "`disorder` is missing: say how far out of time order a partition's records can be, such as "
                "'30s', or 0 if they are sorted, or 'all' to hold them to the end"
            )

    def push_left(self, record: object, partition: int = 0) -> list[Row]:
        """Takes the next record of a left partition. After an `AbreastError` it has not taken it."""
        return self._push(0, record, partition)

    def push_right(self, record: object, partition: int = 0) -> list[Row]:
        """Takes the next record of a right partition. After an `AbreastError` it has not taken it."""
        return self._push(1, record, partition)

    def advance(self, time: datetime | float) -> list[Row]:
        """Moves every watermark up to a time, or to so many seconds since 1970, as when the input is silent.

        A record from before that time is then late. To repeat a run, repeat these calls in their places.
        """
        if isinstance(time, datetime):
            if time.utcoffset() is None and is_given("timezone", self._words):
                raise SettingsError(
                    "a join that has a `timezone` advances only to a datetime that has a zone"
                )
            nanos = to_nanos((time if time.utcoffset() is not None else time.replace(tzinfo=UTC)) - EPOCH)
        elif isinstance(time, Real | Decimal) and math.isfinite(time):
            nanos = int(Decimal(str(time)).scaleb(9))
        else:
            raise SettingsError(f"a join advances to a datetime or a number of seconds, and not to {time!r}")
        if abs(nanos) >= 2**63 - 1:
            raise SettingsError(f"{time} is outside the years 1678 to 2261; a number counts seconds")
        return self._rows(self._engine.advance(nanos))

    def end(self, side: Side, partition: int = 0) -> list[Row]:
        """Takes the end of a partition, which then no longer holds the clock."""
        return self._rows(self._engine.end(_number(side), partition))

    def finish(self) -> list[Row]:
        """Ends every partition, which makes everything due."""
        return self._rows(self._engine.finish())

    @property
    def summary(self) -> dict[str, Any]:
        """The totals so far, as in a `JoinResult`."""
        return JoinResult(self._engine.outcome(), {}).summary

    def snapshot(self) -> bytes:
        """The options, the totals and all that is open."""
        self._kept.keep_only(self._engine.open_lines())
        return _snapshots.pack("join", _contents(self._words, self._engine.snapshot(), self._kept))

    @classmethod
    def restore(cls, snapshot: bytes, *, memory: Size = None) -> Self:
        """Goes on from a snapshot, or with another `memory`. It is a pickle, so restore only your own."""
        contents, join = _snapshots.unpack("join", snapshot), cls.__new__(cls)
        join._words = _with_memory(contents["words"], memory)
        join._kept = _Kept(contents["records"], contents["read"])
        join._engine = _native.Join.restore(join._words, contents["engine"])
        return join

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def __repr__(self) -> str:
        return repr(JoinResult(self._engine.outcome(), {}))

    def _push(self, side: int, record: object, partition: int) -> list[Row]:
        self._kept.make_room(self._engine.open_lines)
        found = self._kept.push(side, record, lambda line: self._engine.push(side, partition, line, record))
        return self._rows(found) if found else []

    def _rows(self, found: "list[_native.Row]") -> list[Row]:
        return [
            Row(
                kind=kind,
                left=self._kept.get(0, left),
                right=self._kept.get(1, right),
                delay=None if kind == "late" else seconds,
                corrects=corrects,
                fields=parse_json(remark) if remark and kind != "rejected" else None,
                late_by=seconds if kind == "late" else None,
                reason=remark if kind == "rejected" else None,
            )
            for kind, left, right, seconds, corrects, remark in found
        ]


class Diff:
    """A diff that takes one record at a time, from either feed. Each call gives the differences that it has
    made certain. Without `all` that is only the first proof, after which records are passed over.

    The options are those of `diff` that decide its result.

    >>> diff = Diff(key="company")
    >>> diff.push_left({"company": "A", "trade": 1})
    []
    >>> [found.reason for found in diff.push_right({"company": "A", "trade": 2})]
    ['mismatch']
    >>> diff.result.equivalent
    False
    """

    __module__ = "abreast"

    def __init__(self, **options: Unpack[PushedDiffOptions]) -> None:
        self._words = command_line(to_flags("Diff", PushedDiffOptions.__annotations__, options))
        self._engine = _native.Diff(self._words)
        self._kept = _Kept()
        self._proof: Difference | None = None

    def push_left(self, record: object) -> list[Difference]:
        """Takes the left feed's next record. After an `AbreastError` it has not taken it."""
        return self._push(0, record)

    def push_right(self, record: object) -> list[Difference]:
        """Takes the right feed's next record. After an `AbreastError` it has not taken it."""
        return self._push(1, record)

    def end(self, side: Side) -> list[Difference]:
        """Takes the end of a feed."""
        return self._differences(self._engine.end(_number(side)))

    def finish(self) -> list[Difference]:
        """Ends both feeds."""
        return self._differences(self._engine.finish())

    @property
    def result(self) -> DiffResult:
        """The verdict so far. The feeds can be equivalent only once both have ended."""
        return DiffResult(self._engine.outcome(), self._proof, {})

    def snapshot(self) -> bytes:
        """The options, the totals and all that waits."""
        self._kept.keep_only(self._engine.open_lines())
        proof = self._proof and {each.name: getattr(self._proof, each.name) for each in fields(Difference)}
        return _snapshots.pack(
            "diff", {**_contents(self._words, self._engine.snapshot(), self._kept), "proof": proof}
        )

    @classmethod
    def restore(cls, snapshot: bytes, *, memory: Size = None) -> Self:
        """Goes on from a snapshot, or with another `memory`. It is a pickle, so restore only your own."""
        contents, diff = _snapshots.unpack("diff", snapshot), cls.__new__(cls)
        diff._words = _with_memory(contents["words"], memory)
        diff._kept = _Kept(contents["records"], contents["read"])
        diff._engine = _native.Diff.restore(diff._words, contents["engine"])
        diff._proof = contents["proof"] and Difference(**contents["proof"])
        return diff

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def __repr__(self) -> str:
        return repr(self.result)

    def _push(self, side: int, record: object) -> list[Difference]:
        self._kept.make_room(self._engine.open_lines)
        found = self._kept.push(side, record, lambda line: self._engine.push(side, line, record))
        return self._differences(found) if found else []

    def _differences(self, found: list[str]) -> list[Difference]:
        differences = [
            difference(
                each, *(self._kept.get(nth, each.get(side, {}).get("line")) for nth, side in enumerate(SIDES))
            )
            for each in map(parse_json, found)
        ]
        if differences and not self._proof:
            self._proof = differences[0]
            # A misspelt field would make it a false one.
            warn(self._engine.outcome())
        return differences


def _contents(words: list[str], engine: bytes, kept: _Kept) -> dict[str, Any]:
    return {"words": words, "engine": engine, "records": kept.records, "read": kept.read}


def _with_memory(words: list[str], memory: Size) -> list[str]:
    others = (word for word in words if not word.startswith("--memory="))
    return words if memory is None else [f"--memory={memory}", *others]
