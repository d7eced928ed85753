"""The rows of a case file, the same however a person or a spreadsheet saved it."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from moot.core.charsets import HAS_NULS
from moot.core.errors import CrewError
from moot.documents.csv_rows import read_delimited
from moot.documents.numerals import make_plain
from moot.documents.tables import MAX_BYTES, Columns, Row, check_count, column_name, distinct_names
from moot.documents.workbooks import read_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")


def read_cases(
    path: Path, *, needed: Collection[str], known: Collection[str], numeric: Collection[str], sheet: str | None = None
) -> list[Row]:
    """A file's rows. It must have the `needed` columns, and may have the `known`. `numeric` ones are made plain."""
    file, suffix = path.name, path.suffix.lower()
    if suffix not in SUFFIXES:
        raise CrewError(f"{file}: this kind of file cannot hold cases; save or export it as {', '.join(SUFFIXES)}")
    if sheet is not None and suffix != ".xlsx":
        raise CrewError(f"{file}: only an .xlsx file has sheets; remove `sheet`")
    columns = Columns(frozenset(needed), frozenset([*needed, *known, *numeric]))
    any_locale = False
    if suffix == ".xlsx":
        rows = read_workbook(_bytes(path), file, columns, sheet)
    elif suffix in (".csv", ".tsv"):
        rows, delimiter = read_delimited(_text(path), file, columns)
        any_locale = delimiter != ","
    else:
        parse = _json_lines if suffix == ".jsonl" else _json_list
        objects = parse(_text(path), file)
        rows = [row for row in _rows(objects) if row.cells]
        if rows:
            columns.require(dict.fromkeys(column_name(key) for _, case in objects for key in case), file)
    if not rows:
        raise CrewError(f"{file}: there are no cases; add at least one")
    make_plain(rows, numeric, any_locale=any_locale)
    return rows


def read_lines(path: Path, column: str) -> list[Row]:
    """A row for each line that is not blank."""
    lines = [(n, line.strip()) for n, line in enumerate(_text(path).split("\n"), 1) if line.strip()]
    check_count(len(lines), path.name)
    if not lines:
        raise CrewError(f"{path.name}: it is empty; write a {column} on each line")
    return [Row(f"{path.name}:{n}", {column: line}) for n, line in lines]


def rows_of(cases: Sequence[Any], file: str, *, numeric: Collection[str]) -> list[Row]:
    """The rows of a list of mappings that is written in `file`."""
    rows = _rows(_numbered(cases, file))
    make_plain(rows, numeric, any_locale=False)
    return rows


def leaves_folder(path: str) -> bool:
    """Whether a path in a cell leads out of its file's folder. A table is data, and may not name any file it likes."""
    return path.startswith("~") or PurePath(path).is_absolute() or ".." in PurePath(path).parts


def _bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise CrewError(f"{path}: there is no such file; correct its path")
        if path.stat().st_size > MAX_BYTES:
            raise CrewError(f"{path.name}: the file is over the limit of {MAX_BYTES // 10**6} MB; split it")
        return path.read_bytes()
    except OSError as error:
        raise CrewError(f"{path}: {error.strerror}; check that you may read it and that nothing locks it") from None


def _text(path: Path) -> str:
    data = _bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise CrewError(f"{path.name}: this is a renamed workbook or archive; save it as .xlsx or as CSV UTF-8")
    problem, remedy = "the file is not UTF-8 text", 'save it as UTF-8 (in Excel, "CSV UTF-8")'
    if b"\0" in data:
        raise CrewError(f"{path.name}: {problem}: {HAS_NULS}; {remedy}")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CrewError(f"{path.name}:{line}: {problem}; {remedy}") from None
    # Files that were joined keep their byte-order marks.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def _json_list(text: str, file: str) -> list[tuple[str, Any]]:
    remedy = "write one list of objects, or name the file .jsonl if each line is an object"
    cases = _json(text, file, None, remedy) if text.strip() else []
    if not isinstance(cases, list):
        raise CrewError(f'{file}: this is not a list; write the cases as [{{"question": ...}}, ...]')
    return _numbered(cases, file)


def _json_lines(text: str, file: str) -> list[tuple[str, Any]]:
    # Not splitlines, which also cuts at characters that a JSON string may hold.
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    check_count(len(lines), file)
    remedy = "write one object on each line, or name the file .json if it is one list"
    return [(f"{file}:{n}", _json(line, file, n, remedy)) for n, line in lines]


def _json(text: str, file: str, line: int | None, remedy: str) -> Any:
    place = f"{file}:{line}" if line else file
    try:
        value = json.loads(text, object_pairs_hook=_object)
        json.dumps(value, ensure_ascii=False).encode()  # JSON can spell what no model or store can take
        return value
    except json.JSONDecodeError as error:
        after_comma = text[: error.pos + 1].rstrip("]}").rstrip().endswith(",")
        if after_comma and re.match(r",?\s*[]}]", text[error.pos :]):
            remedy = "remove the comma after the last item"
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise CrewError(f"{file}:{line or error.lineno}: this is not JSON ({cause}); {remedy}") from None
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise CrewError(f"{place}: {half!r} is half of a character, such as an emoji cut short; remove it") from None
    except KeyError as error:
        raise CrewError(f"{place}: an object has the key {error!s:.60} twice; remove one") from None
    except (ValueError, RecursionError):
        raise CrewError(f"{place}: a value is too long or too deeply nested; write it as text") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise KeyError(key)
        found[key] = value
    return found


def _numbered(cases: Sequence[Any], file: str) -> list[tuple[str, Any]]:
    check_count(len(cases), file)
    return [(f"{file}, case {n}", case) for n, case in enumerate(cases, 1)]


def _rows(objects: Iterable[tuple[str, Any]]) -> list[Row]:
    rows = []
    for place, case in objects:
        if not isinstance(case, Mapping):
            raise CrewError(f'{place}: a case must name its columns; write it as {{"question": ...}}')
        named = zip(distinct_names(map(str, case), place), case.values(), strict=True)
        rows.append(Row(place, {name: value for name, value in named if name and not _blank(value)}))
    return rows


def _blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))
