"""Seeded random inputs and options, and rows in one form, so that any two runs can be compared."""

import json
import random
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(sys.executable).with_name("abreast")

CARDINALITIES = ["one-to-one", "one-to-many", "many-to-one", "many-to-many", "latest"]
KINDS = [
    "matched",
    "mismatched",
    "pending",
    "orphaned",
    "corrected",
    "superseded",
    "duplicate",
    "late",
    "rejected",
]
RECEIPTS = {"key": "receipt", "time": "ts", "within": "10m", "cardinality": "one-to-one"}


def events(rng, prefix, count, keys=6, seconds=120):
    """They are roughly in order, with ties, repeated ids, and a few that have no key or no time."""

    def event(number):
        ts = 1_000 + number * seconds // max(count, 1) + rng.randint(-8, 8)
        return {
            "name": f"{prefix}{number}",
            "key": None
            if number and rng.random() < 0.03
            else rng.choice(["k", "K", " k"]) + str(rng.randrange(keys)),
            "ts": None if number and rng.random() < 0.03 else ts,
            "id": f"i{rng.randrange(12)}",
            "type": "a" if number == 0 else rng.choice("aaab"),
            "amount": rng.choice([1.05, 1.05, 1.25, 2.5]),
        }

    return [event(number) for number in range(count)]


def some_of(rng, choices):
    return {name: value for name, value in choices.items() if rng.random() < 0.4}


def join_case(seed):
    rng = random.Random(seed)
    options = {"key": "key", "time": "ts", "within": rng.choice(["10s", "-5s..20s", "0"])}
    options["cardinality"] = CARDINALITIES[seed % 5]
    optional = {"id": "id", "disorder": "5s", "grace": "4s", "report_after": "3s", "ignore_case": True}
    options |= some_of(rng, optional | {"left_where": "type=a", "compare": "amount"})
    if "compare" in options:
        options |= some_of(rng, {"tolerance": "amount=0.3"})
    return events(rng, "s", rng.randint(1, 60)), events(rng, "v", rng.randint(1, 60)), options


def feeds(rng, count, keys, faults):
    """The right feed interleaves the keys in another way, and has some faults."""
    left = [
        {"key": f"k{rng.randrange(keys)}", "value": rng.randrange(30), "id": number}
        for number in range(count)
    ]
    delays = {f"k{key}": rng.randrange(10) for key in range(keys)}
    right = sorted(map(dict, left), key=lambda record: record["id"] + delays[record["key"]])
    for _ in range(faults):
        place, fault = rng.randrange(len(right)), rng.randrange(4)
        if fault == 0:
            right[place]["value"] = -1
        elif fault == 1:
            right.insert(place, dict(right[place]))
        elif len(right) > 1:
            record = right.pop(place)
            right[place + 4 : place + 4] = [record] * (fault == 2)
    return left, right


def diff_case(seed):
    rng = random.Random(seed)
    mode = rng.choice([{}, {}, {"unordered": True}, {"last": True}, {"align": True}, {"barrier": "value=0"}])
    options = {"key": "key", **mode, **some_of(rng, {"all": True, "id": "id", "compare": "value"})}
    return *feeds(rng, rng.randint(1, 50), 4, rng.choice([0, 1, 3])), options


def write_lines(path, records):
    path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    return path


def run_command(name, folder, left, right, options, *more):
    """The lines of JSON that the command prints for the same records in files."""
    paths = [
        write_lines(folder / f"{side}.jsonl", records) for side, records in (("left", left), ("right", right))
    ]
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
    run = subprocess.run([COMMAND, name, *paths, *flags, *more], capture_output=True, text=True, timeout=60)
    assert run.returncode in (0, 1, 3), run.stderr
    return [json.loads(line) for line in run.stdout.splitlines()]


def side_of(row, side):
    """A side's record in a row of a table that has both, or None."""
    record = {
        name.removeprefix(f"{side}_"): value for name, value in row.items() if name.startswith(f"{side}_")
    }
    record = {name: value for name, value in record.items() if name not in ("source", "line")}
    return record if any(value is not None for value in record.values()) else None


def as_printed(kind, row):
    """A row of a table as the command prints it, without positions."""
    if kind == "rejected":
        return {"kind": kind, "side": row["side"], "reason": row["reason"], "text": json.loads(row["text"])}
    ours = {name: row.pop(name, None) for name in ("delay", "corrects", "late_by", "fields")}
    ours["fields"] = ours["fields"] and json.loads(ours["fields"])
    ours["conflict"] = row.pop("conflict", None) or None
    if kind in ("pending", "orphaned", "superseded"):
        records = {"left" if kind == "pending" else "right": row}
    else:
        records = {side: side_of(row, side) for side in ("left", "right")}
    return {name: value for name, value in {"kind": kind, **records, **ours}.items() if value is not None}


def rows_of(result):
    return {kind: [as_printed(kind, row) for row in getattr(result, kind).to_pylist()] for kind in KINDS}


def totals(summary):
    """What does not depend on how the work was done, or on what the inputs are called."""
    return {name: value for name, value in summary.items() if name not in ("peak_open", "warnings", "notes")}
