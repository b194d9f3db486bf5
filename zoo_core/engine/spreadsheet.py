"""CSV that a spreadsheet opens with its text as text."""

import csv
import io
from collections.abc import Iterable, Sequence


def _cell(value: object) -> object:
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else round(value, 6) if isinstance(value, float) else value


def to_csv(rows: Iterable[Sequence[object]], encoding: str = "utf-8-sig") -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(encoding, "replace")
