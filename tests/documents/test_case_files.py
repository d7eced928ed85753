"""A case file, however it was saved, gives the clean file's cases or a message that names the cause."""

import csv
import io
import json
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from openpyxl.styles import Font

from moot import CrewError
from moot.evals import Scenario

CLEAN = [("Two, and two?", "4"), ("How many in the café?", "1234")]
HEADER = ["question", "answer"]
ROWS = [["Two, and two?", 4], ["How many in the café?", 1234]]
CSV = 'question,answer\n"Two, and two?",4\nHow many in the café?,1234\n'
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSONL = "".join(json.dumps(case) + "\n" for case in OBJECTS)


def cases(name, content, **settings):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    scenario = {"crew": "vote", "cases": name, "task": "{question}", "expect": {"number": "{answer}"}} | settings
    Path("scenario.yaml").write_text(json.dumps(scenario))
    return Scenario.load("scenario.yaml").cases


def read(name, content, **settings):
    return [(case.task, case.expect[0].number) for case in cases(name, content, **settings)]


def delimited(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


def workbook(rows, *, formats=None, hidden=(), **others):
    book = Workbook()
    book.remove(book.active)
    for title, lines in (others | {"Cases": rows}).items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for line in lines:
            sheet.append(line)
    for cell, style in (formats or {}).items():
        sheet[cell].number_format, sheet[cell].font = style, Font(bold=True)
    book.active, saved = sheet, io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def edited(book, old, new):
    """The workbook as another program would write it."""
    saved, part = io.BytesIO(), "xl/worksheets/sheet1.xml"
    with zipfile.ZipFile(io.BytesIO(book)) as source, zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as target:
        assert old in source.read(part)
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new) if name == part else source.read(name))
    return saved.getvalue()


def column(*answers, delimiter=","):
    return delimited([HEADER, *(["How much?", answer] for answer in answers)], delimiter)


SAME = {
    "clean.csv": CSV,
    "CAPITALS.CSV": CSV,
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "no-last-newline.csv": CSV.strip(),
    "semicolons.csv": "question;answer\nTwo, and two?;4\nHow many in the café?;1 234\n",
    "declared.csv": "sep=;\n" + delimited([HEADER, *ROWS], ";"),
    "tabs.csv": delimited([HEADER, *ROWS], "\t"),
    "commas.tsv": CSV,
    "title.csv": "Questions, answers; and more,,\nSaved on Monday\n,,\n\n" + CSV,
    "title-like-a-column.csv": "Question\n" + CSV,
    "typed.csv": ' Question , ANSWER \n "Two, and two?", 4\n\n , \nHow many in the café? , "1,234"\n\n',
    "trailing-commas.csv": 'question,answer\n"Two, and two?",4,\nHow many in the café?,1234,\n',
    "pandas.csv": ',answer,question\n0,4,"Two, and two?"\n1,1234,How many in the café?\n',
    "joined.csv": "".join("\ufeff" + delimited([HEADER, row], quoting=csv.QUOTE_ALL) for row in ROWS),
    "clean.json": json.dumps(OBJECTS, indent=2),
    "converted.json": json.dumps([{" Question": q, "ANSWER": f"{a:,}"} for q, a in ROWS] + [{"Question": ""}]),
    "notepad.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "joined.jsonl": "".join(f"\ufeff{line}\n" for line in JSONL.splitlines()),
    "clean.xlsx": workbook([HEADER, *ROWS]),
    "indented.xlsx": workbook([["Quiz"], [], [None, "Question ", "Answer"], *([None, *row] for row in ROWS)]),
    "formatted.xlsx": workbook([HEADER, *ROWS], formats={"B2": "0.00", "B3": "$#,##0", "C3": "0", "A9": "0"}),
    "cover-sheet.xlsx": workbook([HEADER, *ROWS], Notes=[["About", "this"], ["Ask", "Ann"]], Empty=[]),
    "hidden-sheet.xlsx": workbook([HEADER, *ROWS], Old=[HEADER, ["Old?", 1]], hidden=["Old"]),
    "unused-error.xlsx": workbook([[*HEADER, "check"], [*ROWS[0], "#REF!"], [*ROWS[1], "=1/0"]]),
    "formula.xlsx": edited(workbook([HEADER, *ROWS]), b"<v>4</v>", b"<f>2+2</f><v>4.0000000000000009</v>"),
    "wrong-size.xlsx": edited(workbook([HEADER, *ROWS]), b'ref="A1:B3"', b'ref="A1"'),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_gives_the_clean_cases(name):
    assert read(name, SAME[name]) == CLEAN


REFUSED = {
    "old.xls": (b"\xd0\xcf\x11\xe0", r"save or export it as \.csv"),
    "renamed.csv": (workbook([HEADER, *ROWS]), "renamed workbook"),
    "renamed.xlsx": (CSV, "another kind of file renamed"),
    "cut-short.xlsx": (workbook([HEADER, *ROWS])[:-100], "damaged"),
    "windows.csv": (CSV.encode("cp1252"), ":3: the file is not UTF-8"),
    "unicode.tsv": (CSV.encode("utf-16"), "not UTF-8"),
    "empty.csv": ("", "no cases"),
    "empty.json": ("\n", "no cases"),
    "empty.xlsx": (workbook([]), "no cases"),
    "header.csv": ("question,answer\n,\n", "no cases"),
    "misspelt.csv": ("Quiz;May\nqestion;answer\nWhy, oh why?;1\n", ":2: .*'question'; did you mean 'qestion'"),
    "headless.csv": ("Why?,1\nHow?,2\n", ":1: .*unknown column"),
    "missing.jsonl": ('{"question": "Why?"}', "unknown column 'answer'"),
    "twice.csv": ("question,Answer,answer\nWhy?,1,2\n", ":1: 2 columns are named 'answer'"),
    "twice.json": ('[\n{"question": "Why?", "answer": 1, "answer": 2}]', "json: .*'answer' twice"),
    "unquoted.csv": ("question,answer\nWhy?,1,234\n", ":2: .*put quotes around any cell that holds a comma"),
    "pushed.csv": ("question,answer,note\nHow?,1,\nWhy?,1,234,\n", ":3: the row has 4 cells"),
    "open-quote.csv": ('question,answer\n"Why?,1\nHow?,2\n', ":2: a quote .* is never closed"),
    "blank.csv": ('sep=,\nQuiz\n\nquestion,answer\n"Two\nlines",1\nWhy?,\n', ":7: 'answer' is blank"),
    "footer.csv": (CSV + "\nSaved on Monday\n", ":5: 'answer' is blank"),
    "total.csv": (CSV + "Total,1238\n", ":4: this looks like a total"),
    "total.xlsx": (workbook([HEADER, *ROWS, ["Grand Total", 1238]]), ":4: this looks like a total"),
    "error.csv": (column("#DIV/0!"), ":2: 'answer' holds the error '#DIV/0!'"),
    "error.xlsx": (workbook([HEADER, ["#REF!", 1]]), ":2: 'question' holds the error"),
    "uncalculated.xlsx": (workbook([HEADER, ["Why?", "=2+2"]]), ":2: 'answer' is a formula with no saved value"),
    "half.csv": (column("2-Jan"), ":2: 'answer' holds the date"),
    "half.xlsx": (workbook([HEADER, ["Half?", datetime(2024, 1, 2)]]), ":2: 'answer' holds the date"),
    "misgrouped.csv": (column("1,23,4"), ":2: .*not one number"),
    "ambiguous.csv": (column(4, "1,234", delimiter=";"), r":3: .*could be 1234 or 1\.234.*write 1234 or 1\.2340"),
    "ambiguous.tsv": (column("1.500 kg", delimiter="\t"), r"write 1500 kg or 1\.5000 kg"),
    "slip.csv": (column("12,34", "3.142"), r":3: .*could be 3142 or 3\.142"),
    "slip.xlsx": (workbook([HEADER, ["Why?", "12,34"], ["Pi?", 3.142]]), r":3: .*could be 3142 or 3\.142"),
    "two-sheets.xlsx": (workbook([HEADER, *ROWS], More=[HEADER, *ROWS]), "'More', 'Cases' .*pick one with `sheet`"),
    "lines.json": (JSONL, r":2: .*name the file \.jsonl"),
    "list.jsonl": (json.dumps(OBJECTS, indent=2), r":1: .*name the file \.json if"),
    "wrapped.json": (json.dumps({"cases": OBJECTS}), "not a list"),
    "rows.json": (json.dumps(ROWS), "case 1: a case must name its columns"),
    "comma.json": ('[{"question": "Why?", "answer": 1},\n]', "remove the comma"),
    "comma.jsonl": (JSONL + '{"question": "Why?", "answer": 1, }', ":3: .*remove the comma"),
    "deep.json": ("[" * 100_000, "too deeply nested"),
    "half-an-emoji.jsonl": (JSONL + '{"question": "Why \\ud83d", "answer": 1}', ":3: .*half of a character"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(name):
    content, cause = REFUSED[name]
    with pytest.raises(CrewError, match=cause) as refusal:
        cases(name, content)
    assert name in str(refusal.value)


@pytest.mark.parametrize(
    ("delimiter", "numbers"),
    [
        (",", {"1,234": "1234", "3.142": "3.142", "12,34,567": "1234567", "1'234.5": "1234.5", ".5": "0.5"}),
        (",", {"$1,234.50": "1234.50", "(1,234)": "-1234", "-£5": "-5", "−5": "-5", "5-": "-5", "25%": "25"}),
        (",", {"1.5E+3": "1500", "1e-7": "0.0000001", "3/4": "3/4", "So it is 72.": "So it is 72."}),
        (";", {"1.234": "1234", "1,234": "1.234", "0,5": "0.5", "1\u202f234,5 €": "1234.5"}),
        (";", {"1,234": "1234", "2.5": "2.5"}),
        (";", {"1,5 kg": "1.5 kg", "-2,5°C": "-2.5 °C", "1.234 km": "1234 km"}),
    ],
)
def test_numbers_are_read_as_their_column_writes_them(delimiter, numbers):
    assert [number for _, number in read("cases.csv", column(*numbers, delimiter=delimiter))] == [*numbers.values()]


def test_a_small_json_number_keeps_its_value():
    assert read("cases.jsonl", '{"question": "Why?", "answer": -1e-7}') == [("Why?", "-0.0000001")]


def test_other_columns_stay_as_typed():
    (case,) = cases("cases.csv", 'id,question,answer,Order No\n007,"1,234",1,NA\n')
    assert (case.id, case.task, case.columns["order no"]) == ("007", "1,234", "NA")


def test_a_workbooks_cells_read_as_text():
    row = ["Why?", 0.255, 7, datetime(2024, 1, 2), True, 0.1 + 0.2, "a_x000D_\nb"]
    book = workbook([[*HEADER, "id", "day", "sure", "sum", "note"], row], formats={"B2": "0.0%", "C2": "000"})
    (case,) = cases("cases.xlsx", book)
    assert [*case.columns.values()] == ["Why?", "25.5", "007", "2024-01-02", "TRUE", "0.3", "a\nb"]


def test_a_lone_column_keeps_its_commas():
    found = cases("cases.csv", 'Question\nTwo, and two; or more?\n"Why, then?"\n', expect={"abstains": False})
    assert [case.task for case in found] == ["Two, and two; or more?", "Why, then?"]


def test_a_long_cell_is_whole_and_the_csv_module_is_left_as_it_was():
    limit, text = csv.field_size_limit(), "word, " * 50_000 + "why?"
    assert read("cases.csv", delimited([HEADER, [text, 1]])) == [(text, "1")]
    assert csv.field_size_limit() == limit


def test_sheet_picks_a_sheet():
    book = workbook([HEADER, ["Other?", 1]], More=[HEADER, *ROWS])
    assert read("cases.xlsx", book, sheet="more") == CLEAN
    with pytest.raises(CrewError, match="did you mean 'More'"):
        cases("cases.xlsx", book, sheet="Mor")
    with pytest.raises(CrewError, match="remove `sheet`"):
        cases("cases.csv", CSV, sheet="More")


def test_a_file_past_a_limit_is_refused():
    with pytest.raises(CrewError, match="limit of 1,000,000 rows"):
        cases("cases.jsonl", "{}\n" * 1_000_001)
    with pytest.raises(CrewError, match="limit of 1,000,000 rows"):
        cases("cases.xlsx", edited(workbook([HEADER]), b"</row>", b"</row>" + b"<row></row>" * 1_000_001))
    with Path("cases.jsonl").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(CrewError, match="limit of 200 MB"):
        Scenario(crew="vote", cases="cases.jsonl")


@pytest.mark.parametrize(
    ("xml", "limit"),
    [
        (b"<row>" + b"<c/>" * 300_000 + b"</row>", "XML elements"),
        (b" " * 9_000_000, "200 times its size"),
        (b'<row><c r="XFD2"><v>1</v></c></row>' * 200, "cells"),
    ],
    ids=["elements", "bytes", "far columns"],
)
def test_a_small_workbook_cannot_cost_a_great_deal(xml, limit):
    with pytest.raises(CrewError, match=f"over the limit of .*{limit}"):
        cases("cases.xlsx", edited(workbook([HEADER]), b"</row>", b"</row>" + xml))


QUESTIONS = st.text("ab é字😀,;|\t\n\"'\\\u2028", max_size=12).map(lambda text: f"Q{text}?")
AMOUNTS = st.decimals(-(10**7), 10**7, places=2)


@given(st.lists(st.tuples(QUESTIONS, AMOUNTS), min_size=1, max_size=5), st.data())
def test_any_mix_of_habits_gives_the_same_cases(clean, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    suffix, marks = pick("csv", "tsv", "xlsx", "json", "jsonl"), pick(",.", ".,", " ,", "'.")
    style, order = pick("{:.2f}", "{:,.2f}", "€{:,.2f}", " {:,.2f} "), pick(1, -1)
    header = [pick(str.lower, str.upper, str.title, " {}\u00a0".format)(name) for name in [*HEADER, "my notes"]][
        ::order
    ]
    rows = [[q, style.format(a).translate(str.maketrans(",.", marks)), pick("", "x")][::order] for q, a in clean]
    grid = [*pick([], [["Quiz"]], [["Quiz; May, June", "draft"], []]), header]
    for row in rows:
        grid += [*pick([], [[]], [["", " ", ""]]), row]
    margin = pick([], [""])
    grid = [margin + line for line in grid]
    objects = [json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=pick(True, False)) for row in rows]
    bom, end = pick("", "\ufeff"), pick("\n", "\r\n")
    if suffix == "xlsx":
        content = workbook(grid)
    elif suffix == "json":
        content = f"{bom}[{f',{end}'.join(objects)}]"
    elif suffix == "jsonl":
        content = bom + end.join(objects)
    else:
        content = bom + delimited(
            grid, pick(*",;\t|"), lineterminator=end, quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        )
    assert [(task, Decimal(number)) for task, number in read(f"cases.{suffix}", content)] == clean


@given(st.sampled_from(list(SAME)), st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(name, data):
    content = SAME[name].encode() if isinstance(SAME[name], str) else SAME[name]
    at = data.draw(st.integers(0, len(content)))
    patch = data.draw(st.sampled_from([b"", b'"', b",", b"\n", b"\0", b"\xff", b"{", b"-"]))
    try:
        assert cases(name, content[:at] + patch + content[at + data.draw(st.integers(0, 9)) :])
    except CrewError as error:
        assert name in str(error)
