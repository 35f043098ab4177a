"""Checks for test suites."""

from typing import Unpack

from abreast._inputs import Input
from abreast._jobs import diff
from abreast._options import DiffOptions

__all__ = ["assert_equivalent"]


def assert_equivalent(left: Input, right: Input, **options: Unpack[DiffOptions]) -> None:
    """Raises an `AssertionError` with the report, unless `abreast.diff` finds the feeds equivalent.

    Feeds that are lists of pairs have their keys first, unless `key` says otherwise.

    >>> assert_equivalent([("A", 1), ("B", 7)], [("B", 7), ("A", 1)])
    """
    __tracebackhide__ = True
    has_key = any(name in options for name in ("key", "left_key", "right_key"))
    if not has_key and _has_pairs(left) and _has_pairs(right):
        options["key"] = 1
    result = diff(left, right, **options)
    if not result:
        raise AssertionError(repr(result))


def _has_pairs(feed: object) -> bool:
    return isinstance(feed, list | tuple) and all(
        type(item) in (list, tuple) and len(item) == 2 for item in feed
    )
