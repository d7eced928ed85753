"""A batch's results as a table, for `moot run --batch -o FILE`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from moot.core.errors import CrewError
from moot.core.messages import as_text
from moot.views.spreadsheet import LONGEST_CELL, Cell, as_csv, as_xlsx, is_cut_in_xlsx, is_misread_in_csv
from moot.views.text import one_line

Field = tuple[str, ...]  # the keys that lead to a value of the output, such as ("total", "page")

OUTCOME, RUN = ("status", "reason", "warnings"), "run"


def refuse_unwritable(path: Path, inputs: Iterable[Path]) -> None:
    """Raise CrewError now, before anything is spent, if the table could not or should not be written there."""
    target = Path(os.path.realpath(path))
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise CrewError(f"cannot write {path}: a table is .csv or .xlsx; without -o, JSON Lines go to stdout")
    if not os.access(target.parent, os.W_OK) or not target.parent.is_dir():
        raise CrewError(f"cannot write {path}: its folder does not exist, or may not be written")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise CrewError(f"cannot write {path}: it is a folder, or is read-only")
    if str(target) in map(os.path.realpath, inputs):
        raise CrewError(f"{path} is one of the batch's own files; write to another")


def table_of(given: Sequence[Mapping[str, Any]], results: Sequence[Mapping[str, Any]]) -> list[list[Cell]]:
    """A header, and a row for each input. `given` are the inputs' columns, and `results` their lines of JSON."""
    # The output of a run that is not done is a list of its steps so far, which fits no column.
    outputs = [dict(_flattened(result["output"])) if result["status"] == "done" else {} for result in results]
    columns, fields = list(dict.fromkeys(name for cells in given for name in cells)), _fields(outputs)
    taken = {*OUTCOME, RUN}
    header: list[Cell] = [_unique(name, "input", taken) for name in columns]
    header += [*OUTCOME, *(_unique(".".join(field) or "output", "output", taken) for field in fields), RUN]
    table = [header]
    for cells, result, output in zip(given, results, outputs, strict=True):
        values = [*map(cells.get, columns), *map(result.get, OUTCOME), *map(output.get, fields), result[RUN]]
        table.append([_cell(value) for value in values])
    return table


def write_table(path: Path, table: list[list[Cell]]) -> list[str]:
    """Replace the file all at once, and return warnings of what a spreadsheet will not show. Raises CrewError."""
    is_workbook = path.suffix.lower() == ".xlsx"
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".moot-{os.getpid()}.tmp")  # hidden, so that no batch takes it for an input
    try:
        temporary.write_bytes(as_xlsx(table) if is_workbook else as_csv(table))
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        remedy = "close it if it is open. The same command writes it again, and pays for no row that is done"
        raise CrewError(f"cannot write {path}: {error.strerror}; {remedy}") from None
    except ValueError as error:
        raise CrewError(f"cannot write {path}: {error}; write a .csv") from None
    finally:
        with suppress(OSError):
            temporary.unlink()
    return list(_cut_cell_warnings(table) if is_workbook else _lost_digit_warnings(table))


def _cut_cell_warnings(table: list[list[Cell]]) -> Iterator[str]:
    places = [
        f"{one_line(name, 40)} in row {number}"
        for number, row in enumerate(table, 1)
        for name, value in zip(table[0], row, strict=True)
        if is_cut_in_xlsx(value)
    ]
    if places:
        listed = one_line(", ".join(places), 200)
        yield f"cut at Excel's limit of {LONGEST_CELL:,} characters, though a .csv would be whole: {listed}"


def _lost_digit_warnings(table: list[list[Cell]]) -> Iterator[str]:
    columns = (column for column in zip(*table, strict=True) if any(map(is_misread_in_csv, column[1:])))
    if names := one_line(", ".join(str(column[0]) for column in columns), 200):
        yield f"a spreadsheet would drop leading zeros or last digits of a .csv in {names}; an .xlsx keeps them"


def _flattened(value: Any, field: Field = ()) -> Iterator[tuple[Field, Any]]:
    if not isinstance(value, dict):
        yield field, value
        return
    for key, part in value.items():
        yield from _flattened(part, (*field, key))


def _fields(outputs: Sequence[Mapping[Field, Any]]) -> list[Field]:
    """The outputs' fields in the order of their first use, with the parts of one field side by side."""
    fields = list(dict.fromkeys(field for output in outputs for field in output))
    filled = {field for output in outputs for field, value in output.items() if value is not None}
    parents = {field[:length] for field in fields for length in range(len(field))}
    first_use: dict[Field, int] = {}
    place = {
        field: [first_use.setdefault(field[: depth + 1], len(first_use)) for depth in range(len(field))]
        for field in fields
    }
    # A field that is null in one row and has parts in another needs only the parts' columns.
    return sorted((field for field in fields if field in filled or field not in parents), key=place.__getitem__)


def _unique(name: str, prefix: str, taken: set[str]) -> str:
    while name in taken:
        name = f"{prefix}.{name}"
    taken.add(name)
    return name


def _cell(value: Any) -> Cell:
    """A list has an item on each line."""
    if isinstance(value, list):
        return "\n".join(map(_in_words, value)) or None
    if isinstance(value, dict):
        return _in_words(value)
    cell: Cell = None if value == "" else value
    return cell


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        parts = ((field, part) for field, part in _flattened(value) if part is not None)
        return "; ".join(f"{'.'.join(field)}: {_in_words(part)}" for field, part in parts)
    if isinstance(value, list):
        return f"[{', '.join(map(_in_words, value))}]"
    return as_text(value)
