"""The three jobs."""

from typing import Any, Unpack

from abreast import _native
from abreast._errors import FailOnError, in_python_words
from abreast._flags import command_line, is_given, to_flags
from abreast._inputs import Input, sources
from abreast._layout import KINDS, OF_DIFFERENCES, POSITIONS, SIDES, own_columns
from abreast._options import DiffOptions, JoinOptions, ProfileOptions
from abreast._records import Part
from abreast._results import DiffResult, JoinResult, Profile, difference, warn
from abreast._table import Table
from abreast._values import parse_json


def _flags(function: str, allowed: dict[str, object], options: Any) -> list[str]:
    """They are checked before an input is read, which may be slow or possible only once."""
    flags = to_flags(function, allowed, options)
    _native.check(function, command_line(flags))
    return flags


def join(left: Input, right: Input, **options: Unpack[JoinOptions]) -> JoinResult:
    """Pairs records with their counterparts within a time window, and says what stayed unmatched.

    Each side is a path, an iterable of dicts, or a table with the Arrow stream interface. The options are the
    flags of `abreast join`, with `_` for `-`. These four decide what is correct, so they have no defaults:

    - `key`: the field, or the fields, that a pair has in common;
    - `time`: the field with each event's time;
    - `within`: the delays at which records pair, such as `"10m"`, a `timedelta`, or a pair of bounds;
    - `cardinality`: `"one-to-one"`, `"one-to-many"`, `"many-to-one"`, `"many-to-many"` or `"latest"`.

    Without `disorder` the join is exact, whatever the order of the records. The rows are held in memory,
    unless `out` names a directory for them.

    >>> submissions = [{"receipt": "R47", "ts": 100}, {"receipt": "R48", "ts": 110}]
    >>> reviews = [{"receipt": "R47", "ts": 160}]
    >>> result = join(submissions, reviews, key="receipt", time="ts", within="10m", cardinality="one-to-one")
    >>> len(result.matched), result.pending.to_pylist()
    (1, [{'receipt': 'R48', 'ts': 110}])
    """
    flags = _flags("join", JoinOptions.__annotations__, options)
    sides = sources(left, right, keeps=options.get("out") is None)
    positions = bool(options.get("positions"))
    own = {
        kind: own_columns(kind, positions=positions, compares=is_given("compare", flags)) for kind in KINDS
    }
    outcome, found, copied = _native.join(command_line(flags, (side.location for side in sides)), *sides, own)

    records = [side.records(copy) for side, copy in zip(sides, copied, strict=False)]
    tables = {}
    for kind, (columns, *picks) in found.items():
        each = zip(SIDES, records, picks, strict=True)
        tables[kind] = Table(
            {side: of.pick(some) for side, of, some in each if side in KINDS[kind][0]}, columns
        )
    result = JoinResult(outcome, tables)
    warn(outcome)
    if outcome["failure"]:
        error = FailOnError(in_python_words(outcome["failure"]))
        error.result = result
        raise error
    return result


def diff(left: Input, right: Input, **options: Unpack[DiffOptions]) -> DiffResult:
    """Decides in one pass whether two feeds carry the same events in the same order per key.

    The sides are as in `join`, and the options are the flags of `abreast diff`. It stops soon after the first
    proof that the feeds differ, unless `all` is true. Values compare as they do in files, so `47` equals
    `"47"`; `are_equivalent` goes by Python's own equality.

    >>> exchange = [{"company": "A", "trade": 1}, {"company": "A", "trade": 2}]
    >>> result = diff(exchange, exchange[::-1], key="company")
    >>> result.equivalent, result.reason, result.right
    (False, 'mismatch', {'company': 'A', 'trade': 2})
    """
    flags, sides = _flags("diff", DiffOptions.__annotations__, options), sources(left, right)
    words = command_line(flags, (side.location for side in sides))
    outcome, found, copied = _native.diff(words, *sides, [*OF_DIFFERENCES, *POSITIONS])

    columns, *picks = found["differences"]
    parts = [side.pick_few(copy, some) for side, copy, some in zip(sides, copied, picks, strict=True)]
    proof = None
    if outcome["detail"]:
        first = parse_json(outcome["detail"])
        records = (
            _first_record(part) if side in first else None for side, part in zip(SIDES, parts, strict=True)
        )
        proof = difference(first, *records)
    table = Table(dict(zip(SIDES, parts, strict=True)), columns)
    warn(outcome)
    return DiffResult(outcome, proof, {"differences": table} if options.get("out") is None else {})


def _first_record(part: Part) -> dict[str, Any]:
    return {name: values[0] for name, values in zip(part.names, part.to_lists(1), strict=True)}


def profile(left: Input, right: Input, **options: Unpack[ProfileOptions]) -> Profile:
    """Measures the delays and the disorder of two inputs, and recommends the settings of their join.

    The sides are as in `join`, and the options are the flags of `abreast profile`. Without `key` or `time` it
    suggests those instead.

    >>> submissions = [{"receipt": "R47", "ts": 100}, {"receipt": "R48", "ts": 110}]
    >>> reviews = [{"receipt": "R47", "ts": 140}, {"receipt": "R48", "ts": 390}]
    >>> profile(submissions, reviews, key="receipt", time="ts").recommended
    {'key': 'receipt', 'time': 'ts', 'within': '5m', 'disorder': '0s', 'cardinality': 'one-to-one'}
    """
    flags, sides = _flags("profile", ProfileOptions.__annotations__, options), sources(left, right)
    outcome = _native.profile(command_line(flags, (side.location for side in sides)), *sides)
    warn(outcome)
    return Profile(outcome, options)
