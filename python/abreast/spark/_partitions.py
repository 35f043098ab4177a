"""What runs on the executors."""

from collections.abc import Iterator

import pyarrow

from abreast import _native

TOTALS = "totals"


def _for_spark(rows: _native.Columns) -> pyarrow.Table:
    """Our own texts are large strings, which Spark does not expect."""
    table = pyarrow.table(rows)
    own = [
        each.with_type(pyarrow.string()) if each.type == pyarrow.large_string() else each
        for each in table.schema
    ]
    return table.cast(pyarrow.schema(own))


def label(labeller: _native.Labeller, records: pyarrow.Array) -> pyarrow.Array:
    labels = pyarrow.table(labeller.label(pyarrow.RecordBatch.from_struct_array(records)))
    return labels.to_struct_array().combine_chunks()


def join(
    words: list[str], own: list[str], batches: Iterator[pyarrow.RecordBatch]
) -> Iterator[pyarrow.RecordBatch]:
    """The rows, each with a null for the totals, and then a row with only those."""
    engine, is_empty = _native.SortedJoin(words, own), True

    def with_nulls(table: pyarrow.Table) -> Iterator[pyarrow.RecordBatch]:
        for batch in table.to_batches():
            yield batch.append_column(TOTALS, pyarrow.nulls(len(batch), pyarrow.binary()))

    for batch in batches:
        is_empty = False
        yield from with_nulls(_for_spark(engine.push(batch)))
    if not is_empty:
        rows, totals = engine.finish()
        last = _for_spark(rows)
        yield from with_nulls(last)
        blank = pyarrow.record_batch(
            [pyarrow.nulls(1, each) for each in last.schema.types], last.schema.names
        )
        yield blank.append_column(TOTALS, pyarrow.array([totals]))


def diff(
    words: list[str], own: list[str], batches: Iterator[pyarrow.RecordBatch]
) -> Iterator[pyarrow.RecordBatch]:
    engine, is_empty = _native.SortedDiff(words, own), True
    for batch in batches:
        is_empty = False
        yield from _for_spark(engine.push(batch)).to_batches()
    if not is_empty:
        yield from _for_spark(engine.finish()).to_batches()
