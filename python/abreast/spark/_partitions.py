"""What runs on the executors."""

from collections.abc import Iterator

import pyarrow

from abreast import _native

TOTALS = "totals"


def _batches(rows: _native.Columns) -> Iterator[pyarrow.RecordBatch]:
    table = pyarrow.table(rows)
    own = [
        each.with_type(pyarrow.string()) if each.type == pyarrow.large_string() else each
        for each in table.schema
    ]
    yield from table.cast(pyarrow.schema(own)).to_batches()


def label(labeller: _native.Labeller, records: pyarrow.Array) -> pyarrow.Array:
    labels = pyarrow.table(labeller.label(pyarrow.RecordBatch.from_struct_array(records)))
    return labels.to_struct_array().combine_chunks()


def join(
    words: list[str], own: list[str], batches: Iterator[pyarrow.RecordBatch]
) -> Iterator[pyarrow.RecordBatch]:
    """The rows, each with a null for the totals, and then a row with only those."""
    engine, is_empty = _native.SortedJoin(words, own), True

    def with_nulls(rows: _native.Columns) -> Iterator[pyarrow.RecordBatch]:
        for batch in _batches(rows):
            yield batch.append_column(TOTALS, pyarrow.nulls(len(batch), pyarrow.binary()))

    for batch in batches:
        is_empty = False
        yield from with_nulls(engine.push(batch))
    if not is_empty:
        rows, totals = engine.finish()
        yield from with_nulls(rows)
        schema = pyarrow.table(rows).schema
        types = [pyarrow.string() if each == pyarrow.large_string() else each for each in schema.types]
        blank = pyarrow.record_batch([pyarrow.nulls(1, each) for each in types], schema.names)
        yield blank.append_column(TOTALS, pyarrow.array([totals]))


def diff(
    words: list[str], own: list[str], batches: Iterator[pyarrow.RecordBatch]
) -> Iterator[pyarrow.RecordBatch]:
    engine, is_empty = _native.SortedDiff(words, own), True
    for batch in batches:
        is_empty = False
        yield from _batches(engine.push(batch))
    if not is_empty:
        yield from _batches(engine.finish())
