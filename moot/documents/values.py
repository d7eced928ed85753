"""The values in CSV and JSON, set apart, so that the comma between two is not taken for a part of one number."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from moot.documents.document import MARK
from moot.documents.sheets import SHEETS, rows_in

BETWEEN = "\n¦\n"  # no quotation runs across it


def values_in(text: str, file: str = "") -> str | None:
    """None if the text is not JSON, nor that of a CSV or TSV `file`."""
    try:
        if text.lstrip().startswith(("{", "[")):
            values = _values(json.loads(text, parse_float=_unmistakable))
            # What follows a page's mark is taken to be on that page, so a document's text comes last.
            return BETWEEN.join(sorted(values, key=lambda value: bool(MARK.search(value))))
    except (ValueError, RecursionError):
        pass
    try:
        return "\n".join(" | ".join(row) + " |" for row in rows_in(text)) if file.lower().endswith(SHEETS) else None
    except csv.Error:
        return None


def _unmistakable(number: str) -> str:
    """In JSON, 1.234 is never a thousand and more."""
    digits = f"{Decimal(repr(float(number))):f}" if "e" in number.lower() else number
    return f"{digits}0" if len(digits.partition(".")[2]) == 3 else digits


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for name, part in data.items():
            yield name
            yield from _values(part)
    elif isinstance(data, list):
        for part in data:
            yield from _values(part)
    else:
        yield data if isinstance(data, str) else json.dumps(data)
