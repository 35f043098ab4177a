"""Reconciles two event streams.

`join` pairs records with their counterparts within a time window, and says what stayed unmatched, came late
or was repeated. `diff` decides in one pass whether two feeds carry the same events in the same order per key.
`profile` measures two inputs, and recommends the settings of their join. `Join` and `Diff` take one record at
a time, and `abreast.spark` takes Spark's DataFrames.
"""

from abreast._errors import (
    AbreastError,
    AbreastWarning,
    FailOnError,
    InputError,
    MemoryLimitError,
    OutputError,
    SettingsError,
    StateError,
)
from abreast._jobs import diff, join, profile
from abreast._native import VERSION as _VERSION
from abreast._native import are_equivalent
from abreast._pushed import Diff, Join, Row
from abreast._results import Difference, DiffResult, JoinResult, Profile
from abreast._table import Table

__version__ = _VERSION

__all__ = [
    "AbreastError",
    "AbreastWarning",
    "Diff",
    "DiffResult",
    "Difference",
    "FailOnError",
    "InputError",
    "Join",
    "JoinResult",
    "MemoryLimitError",
    "OutputError",
    "Profile",
    "Row",
    "SettingsError",
    "StateError",
    "Table",
    "are_equivalent",
    "diff",
    "join",
    "profile",
]
