"""Amounts, derived fields and filters work on every kind of input."""

from decimal import Decimal

import polars
import pytest

import abreast

LEDGER = [{"ref": "17", "ts": 1, "amount": 1250}, {"ref": "18", "ts": 2, "amount": -30}]
BANK = [
    {"memo": "Paid INV-17", "ts": 3, "credit": "1.250", "debit": None},
    {"memo": "Balance", "ts": 4, "credit": "9,00", "debit": None},
    {"memo": "INV18 refund", "ts": 5, "credit": None, "debit": "30,50 €"},
]
OPTIONS = {
    "key": "ref",
    "compare": "amount",
    "right_decimal": "comma",
    "right_filter": "memo <> 'Balance'",
    "right_derive": {
        "ref": "regexp_extract(memo, 'INV-?([0-9]+)', 1)",
        "amount": "coalesce(credit, 0) - coalesce(debit, 0)",
    },
}
WINDOW = {"time": "ts", "within": "1m", "cardinality": "one-to-one"}


@pytest.mark.parametrize("kind", [list, iter, polars.DataFrame])
def test_a_join_and_a_diff_use_derived_fields_and_give_records_as_they_came(kind):
    joined = abreast.join(kind(LEDGER), kind(BANK), **OPTIONS, **WINDOW)
    assert [row["right_credit"] for row in joined.matched] == ["1.250"]
    assert [row["right_memo"] for row in joined.mismatched] == ["INV18 refund"]
    assert (joined.summary["right"]["filtered"], joined.summary["mismatched_fields"]) == (1, {"amount": 1})
    verdict = abreast.diff(kind(LEDGER), kind(BANK), **OPTIONS)
    assert (verdict.reason, verdict.right) == ("mismatch", BANK[2])


def test_pushed_records_keep_their_derived_fields_in_a_snapshot():
    join = abreast.Join(**OPTIONS, **WINDOW, disorder=0)
    diff = abreast.Diff(**OPTIONS, all=True)
    for record in BANK:
        assert join.push_right(record) == diff.push_right(record) == []
    join, diff = abreast.Join.restore(join.snapshot()), abreast.Diff.restore(diff.snapshot())
    rows = [row for record in LEDGER for row in join.push_left(record)] + join.finish()
    assert [(row.kind, row.right) for row in rows] == [("matched", BANK[0]), ("mismatched", BANK[2])]
    found = [each for record in LEDGER for each in diff.push_left(record)] + diff.finish()
    assert [Decimal(str(each.fields[0]["right"])) for each in found] == [Decimal("-30.5")]
    assert join.summary["right"]["filtered"] == diff.result.summary["filtered"]["right"] == 1


def test_a_mistake_in_an_expression_is_a_settings_error():
    with pytest.raises(abreast.SettingsError, match="uper"):
        abreast.diff(LEDGER, LEDGER, derive={"x": "uper(ref)"})
