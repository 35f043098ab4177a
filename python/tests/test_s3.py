"""Sides in the S3-compatible server that `.ci/with-services` starts."""

import os
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import abreast

BUCKET = os.environ.get("ABREAST_TEST_S3", "")

pytestmark = pytest.mark.skipif(not BUCKET, reason="ABREAST_TEST_S3 names no bucket")

PAYMENTS = [{"k": "A", "t": 1, "amount": Decimal("1.50")}, {"k": "B", "t": 2, "amount": Decimal("2.25")}]


@pytest.fixture
def url():
    """A new prefix with one Parquet object."""
    filesystem = pyarrow.fs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        region=os.environ["AWS_REGION"],
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
    )
    prefix = f"{BUCKET.removeprefix('s3://')}/abreast-test-{uuid.uuid4().hex}"
    pq.write_table(pa.Table.from_pylist(PAYMENTS), f"{prefix}/payments.parquet", filesystem=filesystem)
    return f"s3://{prefix}"


def test_a_side_in_s3_keeps_its_types(url):
    result = abreast.join(
        url, [{"k": "A", "t": 3}], key="k", time="t", within="10s", cardinality="one-to-one"
    )
    assert len(result.matched) == 1
    assert result.pending.to_pylist() == PAYMENTS[1:]


def test_a_url_may_have_passed_through_pathlib(url):
    assert abreast.diff(Path(url) / "*.parquet", PAYMENTS, key="k").equivalent


def test_a_missing_object_is_an_input_error(url):
    with pytest.raises(abreast.InputError, match="no such object or prefix"):
        abreast.diff(f"{url}/absent.csv", PAYMENTS, key="k")
