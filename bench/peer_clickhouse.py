"""The jobs of `peer.py` in ClickHouse, by way of chdb."""

from __future__ import annotations

from pathlib import Path

from chdb.session import Session

FORMATS = {"csv": "CSVWithNames", "jsonl": "JSONEachRow", "parquet": "Parquet"}
RECEIPTS = {
    "event_id": "String",
    "receipt_id": "String",
    "ts": "DateTime64(3, 'UTC')",
    "customer_id": "String",
    "amount": "String",
}
TRADES = {"company": "LowCardinality(String)", "trade_id": "Int64"}


def read(path: Path, types: dict[str, str]) -> str:
    structure = ", ".join(f"{name} {type_}" for name, type_ in types.items())
    return f"file('{path}', {FORMATS[path.name.split('.')[1]]}, $${structure}$$)"


class Peer:
    def __init__(self, threads: int) -> None:
        self.session = Session()
        self.session.query(f"SET max_threads = {threads}, max_insert_threads = {threads}")

    def rows(self, query: str) -> list[list[str]]:
        return [line.split("\t") for line in str(self.session.query(query, "TSVRaw")).splitlines()]

    def join(self, left: Path, right: Path, out: Path, extension: str) -> None:
        types = RECEIPTS if extension == "csv" else RECEIPTS | {"amount": "Float64"}
        columns = ", ".join(
            f"{side[0]}.{name} AS {side}_{name}" for side in ("left", "right") for name in types
        )
        # A side without a record has empty strings, which is faster than nulls.
        self.session.query(f"""
            CREATE TABLE joined ENGINE = Memory AS
            SELECT {columns}, l.event_id != '' AND r.ts BETWEEN l.ts AND l.ts + INTERVAL 10 MINUTE AS paired
            FROM {read(left, types)} l FULL JOIN {read(right, types)} r ON l.receipt_id = r.receipt_id
        """)

        def unmatched(side: str) -> str:
            own_columns = ", ".join(f"{side}_{name} AS {name}" for name in types)
            return f"{own_columns} FROM joined WHERE NOT paired AND {side}_event_id != ''"

        queries = {
            "matched": "* EXCEPT paired, right_ts - left_ts AS delay FROM joined WHERE paired",
            "pending": unmatched("left"),
            "orphaned": unmatched("right"),
        }
        # Snappy is what the other programs write.
        self.session.query("SET output_format_parquet_compression_method = 'snappy'")
        for kind, query in queries.items():
            target = f"file('{out / kind}.{extension}', {FORMATS[extension]})"
            self.session.query(f"INSERT INTO FUNCTION {target} SELECT {query}")

    def are_equivalent(self, left: Path, right: Path) -> bool:
        # With one thread for each side, groupArray keeps the order of the file.
        self.session.query(
            "SET input_format_parquet_preserve_order = 1, parallelize_output_from_storages = 0"
        )

        def sequences(path: Path) -> str:
            return f"""(
                SELECT company, groupArray(trade_id) AS trades FROM {read(path, TRADES)} GROUP BY company
                SETTINGS max_threads = 1
            )"""

        return not self.rows(f"""
            SELECT company FROM {sequences(left)} a FULL JOIN {sequences(right)} b USING company
            WHERE a.trades != b.trades LIMIT 1
        """)

    def count_differing_rows(self, left: Path, right: Path) -> int:
        # Two files of CSV are compared as text, and CSV takes the types of a Parquet file beside it.
        described = self.rows(f"DESCRIBE file('{right}') SETTINGS schema_inference_make_columns_nullable = 0")
        types = {name: "String" if right.suffix == ".csv" else type_ for name, type_, *_ in described}
        differs = " OR ".join(f"l.{name} != r.{name}" for name in types)
        joined = f"{read(left, types)} l FULL JOIN {read(right, types)} r ON l.id = r.id"
        return len(self.rows(f"SELECT * FROM {joined} WHERE {differs}"))
