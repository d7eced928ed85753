"""The values in CSV and JSON, set apart, so that the comma between two is not taken for a part of one number."""

from __future__ import annotations

import csv
import json
from decimal import Decimal

from moot.core.json_data import leaves_of
from moot.documents.csv_text import CSV_SUFFIXES, rows_in
from moot.documents.document import MARK

BETWEEN = "\n¦\n"  # no quotation runs across it


def values_in(text: str, file: str = "") -> str | None:
    """The values of a text, set apart. None if it is not JSON, nor that of a CSV or TSV `file`."""
    try:
        if text.lstrip().startswith(("{", "[")):
            leaves = leaves_of(json.loads(text, parse_float=_unmistakable), keys=True)
            values = (leaf if isinstance(leaf, str) else json.dumps(leaf) for leaf in leaves)
            # What follows a page's mark is taken to be on that page, so a document's text comes last.
            return BETWEEN.join(sorted(values, key=lambda value: bool(MARK.search(value))))
    except (ValueError, RecursionError):
        pass
    if not file.lower().endswith(CSV_SUFFIXES):
        return None
    try:
        return "\n".join(" | ".join(row) + " |" for row in rows_in(text))
    except csv.Error:
        return None


def _unmistakable(number: str) -> str:
    """In JSON, 1.234 is never a thousand and more."""
    digits = f"{Decimal(repr(float(number))):f}" if "e" in number.lower() else number
    return f"{digits}0" if len(digits.partition(".")[2]) == 3 else digits
