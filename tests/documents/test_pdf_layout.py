"""What the places of a PDF's words say: rows, columns, and which label a form's value belongs to."""

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, RectangleObject
from sample_files import PAGES, saved

from moot import Attachment

TABLE = [["Item", "Debit", "Credit"], ["Paper", "100.00", ""], ["", "7.00", "8.00"], ["Pens", "", "40.00"]]


def at(x, y, text, size=12):
    return f"BT /Helv {size} Tf {x} {y} Td ({text}) Tj ET"


def read(*drawn, fields=()):
    writer, content = PdfWriter(), DecodedStreamObject()
    content.set_data(" ".join(drawn).encode())
    page = PAGES["add_text"](writer)
    page.replace_contents(content)
    for name, value, x, y in fields:
        box = RectangleObject([x, y - 5, x + 100, y + 15])
        writer.add_annotation(0, PAGES["entries"](Subtype="/Widget", FT="/Tx", T=name, V=value, Rect=box))
    return Attachment.from_bytes("a.pdf", saved(writer.write)).text.removeprefix("[page 1]\n")


@pytest.mark.parametrize("by_column", [False, True])
def test_a_table_keeps_its_rows_and_its_blank_cells(by_column):
    cells = [(column, row) for row in range(4) for column in range(3)]
    drawn = [at(50 + 150 * x, 700 - 20 * y, TABLE[y][x]) for x, y in (sorted(cells) if by_column else cells)]
    assert read(*drawn) == "Item | Debit | Credit\nPaper | 100.00\n | 7.00 | 8.00\nPens |  | 40.00"


def test_an_amount_stays_in_its_row_beside_a_cell_of_two_lines():
    drawn = at(50, 674, "2"), at(200, 680, "Long"), at(200, 668, "thing"), at(400, 674, "5.00"), at(50, 600, "End")
    assert read(*drawn) == "2 | Long | 5.00\nthing\nEnd"


def test_figures_that_are_set_to_the_right_stay_under_their_heading():
    head = at(50, 700, "Item"), at(200, 700, "In"), at(350, 700, "Out")
    rows = at(50, 680, "Tea"), at(280, 680, "1.00"), at(50, 660, "Ink"), at(430, 660, "2.00")
    assert read(*head, *rows) == "Item | In | Out\nTea | 1.00\nInk |  | 2.00"


@pytest.mark.parametrize("words", ["one of two columns of prose", "Street"])
def test_columns_of_prose_and_addresses_are_read_one_after_the_other(words):
    lines = [(x, 700 - 14 * row, f"{words} {'abc'[row]}{'LR'[x > 50]}") for x in (50, 320) for row in range(3)]
    text = read(*(at(*line) for line in lines), at(50, 500, "Total"), at(320, 500, "5.00"))
    assert text.splitlines() == [*(line[2] for line in lines), "Total | 5.00"]


def test_a_forms_values_stand_beside_or_below_their_labels():
    labels = at(50, 750, "Net"), at(50, 700, "Total"), at(50, 650, "Signed by"), at(50, 500, "Thank you")
    fields = [("Text1", "120.00", 150, 700), ("Text2", "Ann", 50, 625), ("Text3", "100.00", 150, 750)]
    assert (
        read(*labels, fields=fields) == "Net | Text3: 100.00\nTotal | Text1: 120.00\nSigned by\nText2: Ann\nThank you"
    )


def test_a_footnotes_mark_is_no_part_of_a_number():
    assert read(at(50, 700, "$500"), at(77, 704, "1", size=8), at(85, 700, "a year")) == "$500¹ a year"


def test_a_chart_gets_a_note_and_the_boxes_of_a_table_do_not():
    bars = [f"{50 + 40 * n} 400 30 {20 + 50 * n} re f" for n in range(3)]
    boxes = [f"{50 + 100 * x} {400 + 20 * y} 100 20 re B" for x in range(4) for y in range(4)]
    assert read(at(50, 700, "Sales"), *bars) == "Sales\n[Reader's note: a chart or drawing is left out]"
    assert read(at(50, 700, "Sales"), *boxes) == "Sales"
