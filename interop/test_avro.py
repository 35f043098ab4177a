"""Avro container files that fastavro writes."""

import json
import random
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BINARY

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
PAYMENT = {
    "type": "record",
    "name": "Payment",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "amount", "type": ["null", DECIMAL]},
        {"name": "tags", "type": {"type": "array", "items": "string"}},
    ],
}
AT = datetime(2026, 3, 1, 9, 0, 0, 1, UTC)
PAYMENTS = [{"id": n, "at": AT, "amount": Decimal(n - 5) / 4, "tags": ["é"] * (n % 3)} for n in range(3000)]


def write(path, schema, records, **options):
    with Path(path).open("wb") as file:
        fastavro.writer(file, schema, records, **options)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_a_file_equals_the_same_rows_in_parquet(abreast, codec):
    write("payments.avro", PAYMENT, PAYMENTS, codec=codec)
    pq.write_table(pa.Table.from_pylist(PAYMENTS), "payments.parquet")
    assert "3,000" in abreast("diff payments.avro payments.parquet --key id")
    assert "3,000" in abreast("diff - payments.parquet --key id", stdin=Path("payments.avro").read_bytes())


def test_a_file_that_is_cut_short_or_has_another_codec_is_refused(abreast):
    write("whole.avro", PAYMENT, PAYMENTS)
    Path("cut.avro").write_bytes(Path("whole.avro").read_bytes()[:-20])
    assert "cannot read it as Avro" in abreast("diff cut.avro whole.avro", 2)
    write("other.avro", PAYMENT, PAYMENTS, codec="xz")
    assert "xz" in abreast("diff other.avro whole.avro", 2)


def test_a_damaged_file_never_crashes_the_run(tmp_path):
    write(tmp_path / "whole.avro", PAYMENT, PAYMENTS[:20])
    whole, rng = (tmp_path / "whole.avro").read_bytes(), random.Random(1)
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.choice([0, 1, 0x7F, 0xFF])
        (tmp_path / "damaged.avro").write_bytes(damaged)
        command = [BINARY, "diff", "damaged.avro", "whole.avro"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
        assert done.returncode in (0, 1, 2) and b"panicked" not in done.stderr, done.stderr


def test_change_events_are_decoded_by_the_names_in_their_schema(abreast):
    variable = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    columns = {
        "id": "int",
        "price": DECIMAL | {"connect.name": "org.apache.kafka.connect.data.Decimal"},
        "rate": {"type": "record", "name": "io.debezium.data.VariableScaleDecimal", "fields": variable},
        "day": {"type": "int", "connect.name": "io.debezium.time.Date"},
        "at": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
    }
    fields = [{"name": name, "type": ["null", each], "default": None} for name, each in columns.items()]
    envelope = [
        {"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": fields}]},
        {"name": "after", "type": ["null", "Value"]},
        {"name": "op", "type": "string"},
    ]
    rate = {"scale": 3, "value": b"\x30\x39"}
    row = {"id": 1, "price": Decimal("-12.30"), "rate": rate, "day": 20513, "at": 1772355600000001}
    events = [
        {"before": None, "after": row, "op": "c"},
        {"before": None, "after": row | {"id": 2}, "op": "c"},
        {"before": {"id": 2}, "after": None, "op": "d"},
    ]
    write("events.avro", {"type": "record", "name": "shop.orders.Envelope", "fields": envelope}, events)
    table = {"id": 1, "price": -12.3, "rate": Decimal("12.345"), "day": date(2026, 3, 1), "at": AT}
    pq.write_table(pa.Table.from_pylist([table]), "table.parquet")
    said = abreast("diff events.avro table.parquet --left-envelope debezium --key id --last --json")
    assert json.loads(said)["deleted"] == {"left": 1, "right": 0}
