"""A PDF's page as lines, with ` | ` between the cells of a row and each of a form's values at its place.

All else stays in the order in which it is drawn, which keeps columns of prose and addresses apart.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from moot.documents.positions import Piece

Row = list[Piece]
Span = tuple[float, float]  # the left and right of a column

MOST_PIECES, MOST_COLUMNS = 5000, 40
ROW_GAP = 8  # heights of a line, beyond which a row begins another table
CELL_LINES = 6
PROSE_LINES, PROSE_WORDS = 3, 5
AMOUNT = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,4}")
SCRIPTS = re.compile("[⁰¹²³⁴-⁹₀-₉]")


def laid_out(pieces: list[Piece], values: list[Piece]) -> str | None:
    """A page's text by where its pieces stand. None if that adds nothing to the plain text, or there are too many."""
    if len(pieces) + len(values) > MOST_PIECES:
        return None
    rows = _rows(pieces, values)
    if any(len(row) > MOST_COLUMNS for row in rows):
        return None
    if not values and len(rows) == len(pieces) and not any(SCRIPTS.search(piece.text) for piece in pieces):
        return None
    lines = {row[0]: row[0].text for row in rows}
    for table in _tables([row for row in rows if len(row) > 1]):
        lines.update(_written(table))
    return "\n".join(lines[row[0]] for row in rows)


def _rows(pieces: list[Piece], values: list[Piece]) -> list[Row]:
    """The page's rows, in the order in which to read them."""
    drawn: dict[Piece, float] = {piece: number for number, piece in enumerate(pieces)}
    prose, figures = _prose_and_figures(pieces)
    filled_in, above = set(values), -1.0
    rows: list[tuple[float, Row]] = []
    for line in _lines([*pieces, *values]):
        printed = sorted((piece for piece in line if piece in drawn), key=drawn.__getitem__)
        if filled_in.intersection(line):
            parts = [line]
        elif figures.intersection(line):  # of a table that is drawn column by column
            parts = [[piece for piece in line if piece not in prose], *([piece] for piece in line if piece in prose)]
        else:
            parts = []
            for piece in printed:
                # The further lines of a cell may be drawn before the amount beside it.
                reach = CELL_LINES if AMOUNT.fullmatch(piece.text) else 1
                if parts and drawn[piece] <= drawn[parts[-1][-1]] + reach:
                    parts[-1].append(piece)
                else:
                    parts.append([piece])
        for part in parts:
            turn = min((drawn[piece] for piece in part if piece in drawn), default=above + 0.5)
            if len(part) > 1 and figures.intersection(part) and rows and figures.intersection(rows[-1][1]):
                turn = rows[-1][0]  # a row whose first cell is blank is drawn late
            rows.append((turn, sorted(part, key=lambda piece: piece.left)))
        above = drawn[printed[-1]] if printed else above
    return [row for _, row in sorted(rows, key=lambda each: each[0])]


def _lines(pieces: list[Piece]) -> list[Row]:
    """The pieces that are level with each other, from the top of the page down."""
    lines: list[Row] = []
    for piece in sorted(pieces, key=lambda piece: -piece.middle):
        if lines and abs(lines[-1][0].middle - piece.middle) <= min(lines[-1][0].height, piece.height) * 0.6:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return lines


def _prose_and_figures(pieces: list[Piece]) -> tuple[set[Piece], set[Piece]]:
    """Of those that are drawn one below the other, the ones in a column of sentences, and in a column of numbers."""
    in_rows = {piece for pair in pairwise(pieces) if pair[0].is_level_with(pair[1]) for piece in pair}
    stacks: list[list[Piece]] = []
    for piece in pieces:
        if piece in in_rows:
            continue
        last = stacks[-1][-1] if stacks else None
        if last and piece.middle < last.middle and _overlap((last.left, last.right), piece):
            stacks[-1].append(piece)
        else:
            stacks.append([piece])
    prose, figures = set[Piece](), set[Piece]()
    for stack in stacks:
        sentences = sum(len(piece.text.split()) >= PROSE_WORDS for piece in stack)
        if sentences >= max(PROSE_LINES, len(stack) / 2):
            prose.update(stack)
        elif sum(bool(AMOUNT.fullmatch(piece.text)) for piece in stack) >= len(stack) / 2:
            figures.update(stack)
    return prose, figures


def _tables(rows: list[Row]) -> Iterator[list[Row]]:
    """Each run of rows whose cells fall into the same columns."""
    table: list[Row] = []
    columns: list[Span] = []
    for row in sorted(rows, key=lambda row: -row[0].middle):
        widened = _columns([row], columns)
        is_near = table and table[-1][0].middle - row[0].middle <= ROW_GAP * row[0].height
        fits = len({_column_of(cell, widened) for cell in row}) == len(row) and not any(
            sum(_overlap(column, cell) for column in columns) > 1 for cell in row
        )
        if table and not (is_near and fits and len(widened) <= MOST_COLUMNS):
            yield table
            table, widened = [], _columns([row])
        table.append(row)
        columns = widened
    if table:
        yield table


def _columns(rows: list[Row], known: Sequence[Span] = ()) -> list[Span]:
    columns: list[Span] = []
    for left, right in sorted([*known, *((cell.left, cell.right) for row in rows for cell in row)]):
        if columns and left <= columns[-1][1]:
            columns[-1] = columns[-1][0], max(right, columns[-1][1])
        else:
            columns.append((left, right))
    return columns


def _written(table: list[Row]) -> Iterator[tuple[Piece, str]]:
    """Each row's line, by its first cell. A blank cell keeps its place."""
    columns = _columns(table)
    grid = [[list[str]() for _ in columns] for _ in table]
    for row, cells in zip(table, grid, strict=True):
        for cell in row:
            cells[_column_of(cell, columns)].append(cell.text)
    head, *body = grid
    for number in reversed(range(1, len(columns))):
        # A heading that is set to the left may not reach over its figures, which are set to the right.
        if head[number - 1] and not head[number] and not any(cells[number - 1] for cells in body):
            for cells in grid:
                cells[number - 1] += cells.pop(number)
    for row, cells in zip(table, grid, strict=True):
        while not cells[-1]:
            cells.pop()
        yield row[0], " | ".join(" | ".join(texts) for texts in cells)


def _column_of(cell: Piece, columns: list[Span]) -> int:
    return next((number for number, column in enumerate(columns) if _overlap(column, cell)), 0)


def _overlap(column: Span, cell: Piece) -> bool:
    return cell.left <= column[1] and column[0] <= cell.right
