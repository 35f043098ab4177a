"""The rows of one kind."""

import reprlib
from collections.abc import Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from abreast._layout import column_names
from abreast._native import Columns
from abreast._records import ALL, Part, Typed

if TYPE_CHECKING:
    import pandas
    import polars

_SHOWN_ROWS = 10

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 40


class Table:
    """Rows in memory, whose columns have the types that they had in the input.

    It has the Arrow stream interface, so pyarrow, Polars, pandas and DuckDB take it as it is.
    """

    __module__ = "abreast"

    def __init__(self, sides: Mapping[str, Part], own: Columns) -> None:
        self._sides, self._own = sides, own
        self._parts = [*sides.values(), Typed(own)]

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return column_names({side: part.names for side, part in self._sides.items()}, self._own.names)

    def __len__(self) -> int:
        return len(self._own)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_pylist())

    def _rows(self, most: int) -> Iterator[tuple[Any, ...]]:
        lists = [values for part in self._parts for values in part.to_lists(most)]
        return zip(*lists, strict=True) if lists else iter([()] * min(most, len(self)))

    def to_pylist(self) -> list[dict[str, Any]]:
        """A dict for each row. The values of dicts are the very objects that came in."""
        names = self.columns
        return [dict(zip(names, row, strict=True)) for row in self._rows(ALL)]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        columns = Columns.beside([part.to_columns() for part in self._parts], self.columns)
        return columns.__arrow_c_stream__(requested_schema)

    def to_polars(self) -> "polars.DataFrame":
        """The rows as a DataFrame of Polars."""
        import polars

        own = {name: of for name, of in self._own_types().items() if isinstance(of, polars.DataType)}
        return polars.DataFrame(self).cast(dict(own.items()))

    def _own_types(self) -> dict[str, Any]:
        return dict(zip(self.columns, (of for part in self._parts for of in part.own_types()), strict=True))

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a DataFrame of pandas. It needs pyarrow too."""
        import pandas
        import pyarrow

        def converted(column: Any, dtype: Any) -> Any:
            dtype = dtype if hasattr(dtype, "__from_arrow__") else None
            if dtype is None and column.null_count and pyarrow.types.is_integer(column.type):
                # pandas would make floats of them, which cannot hold a long id.
                dtype = pandas.api.types.pandas_dtype(str(column.type).title().replace("Ui", "UI"))
            return column.to_pandas() if dtype is None else dtype.__from_arrow__(column)

        columns = dict(enumerate(map(converted, pyarrow.table(self).columns, self._own_types().values())))
        return pandas.DataFrame(columns, index=pandas.RangeIndex(len(self))).set_axis(self.columns, axis=1)

    def _cells(self) -> list[list[str]]:
        def shown(value: object) -> str:
            is_time = hasattr(value, "isoformat")
            return str(value) if is_time else _brief.repr(value)

        header = [name if name.isprintable() else repr(name) for name in self.columns]
        return [header, *([shown(value) for value in row] for row in self._rows(_SHOWN_ROWS))]

    def _size(self) -> str:
        more = f", of which these are the first {_SHOWN_ROWS}" if len(self) > _SHOWN_ROWS else ""
        return f"{len(self):,} {'row' if len(self) == 1 else 'rows'}{more}"

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells if row]
        return "\n".join([*lines, self._size()])

    def _repr_html_(self) -> str:
        header, *rows = self._cells()

        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}><code>{escape(cell)}</code></{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", row) for row in rows)
        return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table><p>{self._size()}</p>"
