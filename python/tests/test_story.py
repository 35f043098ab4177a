"""Receipts and their reviews: one small story for each rule, told to `Join` and to `join`."""

from cases import KINDS, RECEIPTS, rows_of

import abreast


def record(arrival):
    return dict(zip(("id", "receipt", "ts"), arrival, strict=True))


def tell(arrivals, **options):
    """Each row as its kind and the ids in it, and the summary. Ids that start with `s` are submissions."""
    options = RECEIPTS | {"disorder": "30s", "id": "id"} | options
    join, rows = abreast.Join(**options), []
    for arrival in arrivals:
        rows += (join.push_left if arrival[0].startswith("s") else join.push_right)(record(arrival))
    told = [
        (
            row.kind,
            " ".join(
                filter(None, [row.left and row.left["id"], row.right and row.right["id"], row.corrects])
            ),
        )
        for row in rows + join.finish()
    ]
    sides = ([record(arrival) for arrival in arrivals if arrival[0].startswith(letter)] for letter in "sv")
    for kind, of_kind in rows_of(abreast.join(*sides, **options)).items():
        ids = [
            [row[side]["id"] for side in ("left", "right") if side in row] + [row.get("corrects")]
            for row in of_kind
        ]
        assert [" ".join(filter(None, each)) for each in ids] == [names for its, names in told if its == kind]
    assert {kind for kind, _ in told} <= set(KINDS)
    return told, join.summary


def test_a_review_that_arrives_before_its_submission_still_pairs():
    assert tell([("v1", "R47", 100), ("s1", "R47", 40)])[0] == [("matched", "s1 v1")]


def test_a_submission_with_no_review_expires_as_the_clock_passes_its_window():
    join = abreast.Join(**RECEIPTS, disorder="30s", where={"type": "event"})
    assert join.push_left({"type": "event", "receipt": "R48", "ts": 0}) == []
    rows = [
        (row.kind, second)
        for second in (630, 631)
        for push in (join.push_left, join.push_right)
        for row in push({"type": "heartbeat", "ts": second})
    ]
    assert rows == [("pending", 631)]


def test_a_repeated_review_makes_no_extra_pair():
    arrivals = [("s1", "R47", 0), ("v1", "R47", 60), ("v1", "R47", 61)]
    assert tell(arrivals, cardinality="one-to-many")[0] == [("matched", "s1 v1"), ("duplicate", "v1")]


def test_a_second_review_supersedes_under_latest_and_is_a_second_pair_under_one_to_many():
    arrivals = [("s1", "R47", 0), ("v1", "R47", 60), ("v2", "R47", 90)]
    assert tell(arrivals, cardinality="latest")[0] == [("superseded", "v1"), ("matched", "s1 v2")]
    assert tell(arrivals, cardinality="one-to-many")[0] == [("matched", "s1 v1"), ("matched", "s1 v2")]


def test_late_records_of_both_sides_are_reported():
    arrivals = [("s1", "R1", 100), ("v1", "R1", 110), ("s2", "R2", 69), ("v2", "R2", 79)]
    assert tell(arrivals)[0] == [("late", "s2"), ("late", "v2"), ("matched", "s1 v1")]


def test_a_slow_review_corrects_a_pending_report():
    rows, summary = tell([("s1", "R47", 0), ("v1", "R47", 300)], report_after="60s")
    assert rows == [("pending", "s1"), ("corrected", "s1 v1 pending")]
    assert summary["left"]["unmatched"] == 0


def test_a_replay_gives_the_same_totals():
    live = [("v1", "R47", 50), ("s1", "R47", 0), ("s2", "R48", 5), ("s3", "R49", 9), ("v2", "R49", 400)]
    rows, summary = tell(live, report_after="60s")
    assert [summary["rows"][kind] for kind in ("matched", "pending", "corrected")] == [1, 2, 1]
    assert tell(sorted(live), report_after="60s") == (rows, summary)
