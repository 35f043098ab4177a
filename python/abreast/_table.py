"""`Table`, which holds a result's rows of one kind."""

import reprlib
from collections.abc import Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from abreast._layout import column_names
from abreast._native import Columns
from abreast._records import ALL_ROWS, ArrowRecords, ColumnGroup

if TYPE_CHECKING:
    import pandas
    import polars

_SHOWN_ROWS = 10

_short_repr = reprlib.Repr()
_short_repr.maxstring = _short_repr.maxother = 40


class Table:
    """Rows in memory, whose columns have the types that they had in the input.

    It has the Arrow stream interface, so pyarrow, Polars, pandas and DuckDB take it as it is.
    """

    __module__ = "abreast"

    def __init__(self, sides: Mapping[str, ColumnGroup], metadata: Columns) -> None:
        self._sides = sides
        self._metadata = metadata
        self._groups = [*sides.values(), ArrowRecords(metadata)]

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return column_names({side: group.names for side, group in self._sides.items()}, self._metadata.names)

    def __len__(self) -> int:
        return len(self._metadata)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_pylist())

    def _rows(self, limit: int) -> Iterator[tuple[Any, ...]]:
        lists = [values for group in self._groups for values in group.to_lists(limit)]
        # A table without columns still has its rows.
        return zip(*lists, strict=True) if lists else iter([()] * min(limit, len(self)))

    def to_pylist(self) -> list[dict[str, Any]]:
        """A dict for each row. If the input was dicts, the values are the very objects that were in them."""
        names = self.columns
        return [dict(zip(names, row, strict=True)) for row in self._rows(ALL_ROWS)]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        columns = Columns.beside([group.to_columns() for group in self._groups], self.columns)
        return columns.__arrow_c_stream__(requested_schema)

    def to_polars(self) -> "polars.DataFrame":
        """The rows as a DataFrame of Polars."""
        import polars

        dtypes = self._original_dtypes()
        casts = {name: dtype for name, dtype in dtypes.items() if isinstance(dtype, polars.DataType)}
        return polars.DataFrame(self).cast(dict(casts.items()))

    def _original_dtypes(self) -> dict[str, Any]:
        dtypes = (dtype for group in self._groups for dtype in group.original_dtypes())
        return dict(zip(self.columns, dtypes, strict=True))

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a DataFrame of pandas. It needs pyarrow too."""
        import pandas
        import pyarrow

        def to_series(column: Any, dtype: Any) -> Any:
            dtype = dtype if hasattr(dtype, "__from_arrow__") else None
            if dtype is None and column.null_count and pyarrow.types.is_integer(column.type):
                # pandas would turn integers with nulls into floats, which cannot hold a long id. So `uint64`,
                # for example, becomes the nullable `UInt64`.
                dtype = pandas.api.types.pandas_dtype(str(column.type).title().replace("Ui", "UI"))
            return column.to_pandas() if dtype is None else dtype.__from_arrow__(column)

        series = map(to_series, pyarrow.table(self).columns, self._original_dtypes().values())
        # The columns are numbered at first, since their names need not be unique.
        frame = pandas.DataFrame(dict(enumerate(series)), index=pandas.RangeIndex(len(self)))
        return frame.set_axis(self.columns, axis=1)

    def _preview_cells(self) -> list[list[str]]:
        def cell_text(value: object) -> str:
            is_time = hasattr(value, "isoformat")
            return str(value) if is_time else _short_repr.repr(value)

        header = [name if name.isprintable() else repr(name) for name in self.columns]
        return [header, *([cell_text(value) for value in row] for row in self._rows(_SHOWN_ROWS))]

    def _describe_size(self) -> str:
        more = f", of which these are the first {_SHOWN_ROWS}" if len(self) > _SHOWN_ROWS else ""
        return f"{len(self):,} {'row' if len(self) == 1 else 'rows'}{more}"

    def __repr__(self) -> str:
        cells = self._preview_cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells if row]
        return "\n".join([*lines, self._describe_size()])

    def _repr_html_(self) -> str:
        header, *rows = self._preview_cells()

        def html_row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}><code>{escape(cell)}</code></{tag}>" for cell in cells) + "</tr>"

        body = "".join(html_row("td", row) for row in rows)
        table = f"<table><thead>{html_row('th', header)}</thead><tbody>{body}</tbody></table>"
        return f"{table}<p>{self._describe_size()}</p>"
