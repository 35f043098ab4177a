"""Random expressions have the values that DuckDB gives them."""

import json
import random
import shlex
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

TEXTS = ["a", "Ab-12", " pad ", "x,y,,z", "größe É", "日本語", "a%_b", "INV-007 inv9", "-", None]
NUMBERS = ["0", "1", "-1", "2.5", "-2.50", "19.90", "1250", "-0.005", "99999.995", None]
PATTERNS = [r"[0-9]+", r"(\w)-(\d+)", r"(a|b)\b", r"^\s*(.)", r"(x*)", r"(?i)inv-?([0-9]+)", r"([^,]*),"]


class Expressions:
    """Makes expressions over the texts `s` and `u`, and the numbers `m` and `n`."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def fill(self, templates, depth):
        """Fills in a random template. At depth 0, only the first three are used, which have no parts."""
        choice = self.random.choice
        makers = {
            "T": lambda: self.text(depth - 1),
            "N": lambda: self.number(depth - 1),
            "C": lambda: self.condition(depth - 1),
            "I": lambda: str(self.random.randint(-7, 7)),
            "P": lambda: f"'{choice(PATTERNS)}'",
            "G": lambda: f"'{choice(PATTERNS[1:])}'",
            "L": lambda: f"'{choice(['a', ',', '', ' ', 'É', '-1', 'ab'])}'",
            "W": lambda: f"'{choice(['a%', '%,_,%', '_', '%e É', 'a.%', '%'])}'",
            "D": lambda: choice([number for number in NUMBERS if number]),
            "R": lambda: choice(["=", "<>", "!=", "<", "<=", ">", ">="]),
        }
        template = choice(templates if depth > 0 else templates[:3])
        return "".join(makers[each]() if each in makers else each for each in template)

    def text(self, depth):
        templates = """
            s; u; L; (T || T); upper(T); lower(T); trim(T); ltrim(T); rtrim(T); trim(T, L); ltrim(T, L);
            rtrim(T, L); substr(T, I); substr(T, I, I); left(T, I); right(T, I); replace(T, L, L);
            split_part(T, L, I); regexp_extract(T, P); regexp_extract(T, G, 1); regexp_replace(T, P, '$<');
            regexp_replace(T, G, '[\\1]', 'g'); coalesce(T, T); nullif(T, T); case when C then T end;
            case T when T then T else T end"""
        return self.fill([each.strip() for each in templates.split(";")], depth)

    def number(self, depth):
        templates = """
            m; n; (D); (N + N); (N - N); (N * (D)); (-(N)); abs(N); round(N); round(N, 1); round(N, -1);
            coalesce(N, N); nullif(N, N); case when C then N when C then N else N end"""
        return self.fill([each.strip() for each in templates.split(";")], depth)

    def condition(self, depth):
        templates = """
            true; (s is null); (m is not null); (T R T); (N R N); (T in (L, T)); (N not in (D, N));
            (T like W); (T not like W); regexp_matches(T, P); (T is null); (C and C); (C or C); (not C)"""
        return self.fill([each.strip() for each in templates.split(";")], depth)


def derived_values(abreast, expressions):
    """The expressions' values for each record of `left.jsonl`, as a diff shows them in `fields`."""
    flags = [f"--left-derive {shlex.quote(f'x{number}={text}')}" for number, text in enumerate(expressions)]
    names = [f"x{number}" for number in range(len(expressions))]
    compare = f"--left-compare {','.join(names)} --right-compare {','.join(['other'] * len(names))}"
    abreast(f"diff left.jsonl right.jsonl --key id --all --out out {compare} {' '.join(flags)}", status=1)
    rows = [
        json.loads(line, parse_float=Decimal) for line in Path("out/changed.jsonl").read_text().splitlines()
    ]
    return [[field["left"] for field in row["fields"]] for row in rows]


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_agree_with_duckdb(abreast, seed):
    maker = Expressions(seed)
    choice = maker.random.choice
    records = [
        (number, choice(TEXTS), choice(TEXTS), choice(NUMBERS), choice(NUMBERS)) for number in range(40)
    ]
    lines = [
        f'{{"id":{number},"s":{json.dumps(s)},"u":{json.dumps(u)},"m":{m or "null"},"n":{n or "null"}}}\n'
        for number, s, u, m, n in records
    ]
    Path("left.jsonl").write_text("".join(lines))
    Path("right.jsonl").write_text("".join(f'{{"id":{record[0]},"other":"none"}}\n' for record in records))
    expressions = [make(3) for make in [maker.text, maker.text, maker.number, maker.condition] * 50]

    database = duckdb.connect()
    database.execute("create table t (id int, s text, u text, m decimal(20, 3), n decimal(20, 3))")
    database.executemany("insert into t values (?, ?, ?, ?, ?)", records)
    ours = derived_values(abreast, expressions)
    for column, expression in enumerate(expressions):
        theirs = database.execute(f"select {expression} from t order by id").fetchall()
        for record, row, (expected,) in zip(records, ours, theirs, strict=True):
            assert row[column] == expected, (expression, record)
