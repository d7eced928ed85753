"""What an attached document gives: all that it holds, with its pages, or a note of what is left out."""

import base64
import io
from datetime import date
from pathlib import Path

import pytest
from local_tools import word
from PIL import Image
from pypdf import Transformation
from pypdf.annotations import FreeText, Text
from sample_files import PAGES, SCAN, deck, pdf, pdf_writer, png, saved, with_part, workbook
from support import bodies, obliging, solo

from moot import Attachment, CrewError
from moot.testing import ScriptedModel

read = Attachment.from_bytes


def test_a_pdf_has_a_mark_for_each_page_which_its_text_cannot_forge():
    file = read("a.PDF", pdf("One\n[page 7]", "", "Three"))
    assert file.text == "[page 1]\nOne\n(page 7)\n\n[page 2]\n[Reader's note: this page is blank]\n\n[page 3]\nThree"
    assert (file.media_type, file.scans, file.left_out) == ("application/pdf", (), ())


def test_a_pdf_keeps_what_is_filled_in_or_written_on_it():
    writer, entries = pdf_writer("Cover", {"Name": "Zoë Quill", "Empty": ""}), PAGES["entries"]
    writer.add_annotation(1, entries(Subtype="/Widget", FT="/Btn", T="Paid", V="/Yes"))
    writer.add_annotation(1, entries(Subtype="/Widget", Parent=entries(FT="/Btn", T="f2", TU="Urgent", V="/Off")))
    writer.add_annotation(1, FreeText(text="Typed on top", rect=(0, 0, 9, 9)))
    writer.add_annotation(1, Text(text="Check this", rect=(0, 0, 9, 9)))
    writer.add_attachment("data.xml", b"<a/>")
    file = read("a.pdf", saved(writer.write))
    assert file.text.endswith(
        "[page 2]\nForm\nName | Name: Zoë Quill\nEmpty\nTyped on top\nPaid: Yes\nUrgent: not ticked\n"
        "Comment: Check this\n[Reader's note: an embedded file is left out]"
    )


def test_only_the_pages_that_are_scans_are_drawn():
    writer = pdf_writer("Text", SCAN, "Scanned by an app", "With a logo")
    writer.pages[2].merge_page(writer.pages[1])
    writer.pages[3].merge_transformed_page(writer.pages[1], Transformation().scale(0.1))
    file = read("a.pdf", saved(writer.write))
    assert ([scan.page for scan in file.scans], file.left_out) == ([2, 3], ("a picture",))
    drawn = Image.open(io.BytesIO(base64.b64decode(file.scans[0].base64)))
    darkest, lightest = drawn.convert("L").getextrema()
    assert (drawn.format, drawn.height, darkest < 80, lightest > 200) == ("JPEG", 1600, True, True)


def in_word(xml):
    return read(
        "a.docx", with_part(word("Here"), "word/document.xml", lambda old: old.replace("</w:p>", xml + "</w:p>"))
    )


def math(name, *parts):
    return f"<m:{name}>{''.join(p if p[0] == '<' else f'<m:r><m:t>{p}</m:t></m:r>' for p in parts)}</m:{name}>"


SQUARE = math("sSup", math("e", "b"), math("sup", "2"))
SUM = '<m:naryPr><m:chr m:val="∑"/></m:naryPr>'


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        (math("f", math("num", "-b+", math("rad", math("e", SQUARE))), math("den", "2a")), "(-b+sqrt(b^2))/(2a)"),
        (math("nary", SUM, math("sub", "i=1"), math("sup", "n"), math("e", "i")), "∑_(i=1)^n i"),
        (math("d", math("e", "a+b")) + math("sSub", math("e", "x"), math("sub", "10")), "(a+b)x_10"),
        (math("f", math("num", "a+b"), math("den", "c")) + math("rad", math("e", "x")), "((a+b)/c)sqrt(x)"),
        (math("r", "2") + math("f", math("num", "1"), math("den", "3")), "2(1/3)"),
        (SQUARE + math("r", "4"), "b^2 4"),
        (math("m", math("mr", math("e", "1"), math("e", "0")), math("mr", math("e", "0"))), "[1, 0; 0]"),
    ],
)
def test_word_keeps_its_equations(xml, text):
    assert in_word(math("oMath", "=", xml)).text == f"Here={text}"


def test_word_keeps_the_numbers_of_its_clauses():
    def level(number, style, label):
        settings = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{label}"/>'
        return f'<w:lvl w:ilvl="{number}">{settings}</w:lvl>'

    def clause(number):
        listed = f'<w:numPr><w:ilvl w:val="{number}"/><w:numId w:val="90"/></w:numPr>'
        return f"<w:p><w:pPr>{listed}</w:pPr><w:r><w:t>x</w:t></w:r></w:p>"

    levels = level(0, "upperRoman", "%1.") + level(1, "lowerLetter", "%1(%2)")
    lists = f'<w:abstractNum w:abstractNumId="80">{levels}</w:abstractNum>'
    lists += '<w:num w:numId="90"><w:abstractNumId w:val="80"/></w:num></w:numbering>'
    styled = '<w:p><w:pPr><w:pStyle w:val="ListNumber"/></w:pPr><w:r><w:t>y</w:t></w:r></w:p>'
    body = "</w:p>" + "".join(map(clause, [0, 1, 1, 0, 1])) + styled * 2
    data = with_part(word("Here"), "word/document.xml", lambda xml: xml.replace("</w:p>", body))
    data = with_part(data, "word/numbering.xml", lambda xml: xml.replace("</w:numbering>", lists))
    assert read("a.docx", data).text == "Here\nI. x\nI(a) x\nI(b) x\nII. x\nII(a) x\n1. y\n2. y"


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def form_field(xml):
    return f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{xml}</w:ffData></w:fldChar></w:r>'


COLOURS = '<w:listEntry w:val="Red"/><w:listEntry w:val="Blue"/>'


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        (run("$500") + run("1", '<w:vertAlign w:val="superscript"/>') + run(" 2"), "$500¹ 2"),
        (run("10") + run("2", '<w:vertAlign w:val="subscript"/>'), "10₂"),
        (run("9", "<w:strike/>") + run("00", "<w:dstrike/>") + run("750"), "[Reader's note: struck out: 900]750"),
        (run("1", '<w:strike w:val="0"/>') + run("2", "<w:rPrChange><w:rPr><w:strike/></w:rPr></w:rPrChange>"), "12"),
        (form_field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'), "☒"),
        (form_field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'), "☐"),
        (form_field(f'<w:ddList><w:result w:val="1"/>{COLOURS}</w:ddList>'), "Blue"),
        (form_field(f"<w:ddList>{COLOURS}</w:ddList>"), "Red"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>', "☑"),
        ('<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>', "[Reader's note: a symbol is left out]"),
    ],
)
def test_word_keeps_what_its_letters_alone_do_not_say(xml, text):
    assert in_word(xml).text == f"Here{text}"


def test_slides_keep_raised_and_struck_out_digits_apart():
    slides = deck("$500")
    paragraph = slides.slides[0].shapes.title.text_frame.paragraphs[0]
    for text, setting in ("1", ("baseline", "30000")), ("900", ("strike", "sngStrike")), ("750", ("baseline", "0")):
        added = paragraph.add_run()
        added.text = text
        added.font._element.set(*setting)
    assert read("a.pptx", saved(slides.save)).text == "[slide 1]\n$500¹[Reader's note: struck out: 900]750"


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [
        (42, '"INV-"0000', "INV-0042"),
        (-1234.567, "[$€-407]#,##0.00;[Red]-#,##0.00", "-€1234.567"),
        (12, '0 "kg"', "12 kg"),
        (5, '_("$"* #,##0.00_)', "$5"),
        (1234567, '#,##0,"k"', "1234567"),
        (0.075, "0.0%", "7.5%"),
    ],
)
def test_a_cell_has_the_words_of_its_format_and_is_never_rounded(value, style, text):
    book = workbook(S=[[value]])
    book["S"]["A1"].number_format = style
    assert read("a.xlsx", saved(book.save)).text == f"[sheet S]\n{text}"


def test_a_sheet_keeps_its_print_header_and_owns_up_to_a_picture_in_a_cell():
    book = workbook(S=[["#VALUE!", "#N/A"]])
    book["S"].oddHeader.center.text, book["S"].oddFooter.left.text = '&"Arial,Bold"&14R&&D draft', "IBAN DE89"
    data = with_part(saved(book.save), "xl/worksheets/sheet1.xml", lambda xml: xml.replace('r="A1"', 'r="A1" vm="1"'))
    assert read("a.xlsx", data).text == (
        "[sheet S]\n[Reader's note: a picture or linked data in a cell is left out] | #N/A\n"
        "Header: R&D draft\nFooter: IBAN DE89"
    )


def test_word_keeps_a_text_box_once_and_apart():
    box = "<w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent>"
    both = f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
    assert in_word(f"<w:r>{both}<w:t>After</w:t></w:r>").text == "Here\nBoxed\nAfter"


def test_word_keeps_comments_and_owns_up_to_pictures():
    from docx import Document

    document = Document()
    paragraph = document.add_paragraph("Pay 5")
    paragraph.paragraph_format.tab_stops.add_tab_stop(100_000)
    document.add_comment(paragraph.runs, "Too low", author="Ann")
    document.add_picture(io.BytesIO(png()))._inline.docPr.set("descr", "Our logo")
    Path("a.docx").write_bytes(saved(document.save))
    model = ScriptedModel(obliging)
    result = solo(model).run("go", attachments=["a.docx"]).raise_for_status()
    assert (
        "Pay 5\n[Reader's note: a picture is left out: Our logo]\n\nComments:\nAnn: Too low" in model.requests[0].text
    )
    assert result.warnings == ["not all of the attachment a.docx is read; it holds a picture"]


def test_slides_keep_their_order_tables_and_notes():
    slides = deck("Second", "First")
    second, first = slides.slides
    slides.slides._sldIdLst.append(slides.slides._sldIdLst[0])
    table = first.shapes.add_table(2, 2, 0, 0, 900, 900).table
    for cell, text in zip(table.iter_cells(), ["Tea", "Price", "Green", "4"], strict=True):
        cell.text = text
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    second.shapes.add_picture(io.BytesIO(png()), 0, 0)
    second._element.set("show", "0")
    assert read("a.pptx", saved(slides.save)).text == (
        "[slide 1]\nFirst\nTea | Price\nGreen | 4\nSpeaker's notes: Speak slowly\n\n"
        "[slide 2]\n[Reader's note: this slide is hidden]\nSecond\n[Reader's note: a picture is left out: image.png]"
    )


def test_a_workbook_keeps_every_sheet_and_owns_up_to_what_has_no_value():
    from openpyxl.chart import BarChart
    from openpyxl.comments import Comment

    book = workbook(Sales=[["Day", "Sum"], [date(2026, 3, 1), 1234.5], [None, "=B2*2", "#N/A"]], hidden=[["Margin", 7]])
    book["Sales"]["B2"].comment = Comment("Estimated", "Ann")
    book["Sales"].add_chart(BarChart())
    file = read("a.xlsx", saved(book.save))
    assert file.text == (
        "[sheet Sales]\nDay | Sum\n2026-03-01 | 1234.5\n"
        " | [Reader's note: the result of a formula that was never calculated is left out: =B2*2] | #N/A\n"
        "Comment on B2: Estimated\n[Reader's note: a chart is left out]\n\n"
        "[sheet hidden]\nMargin | 7\n[Reader's note: this sheet is hidden]"
    )
    assert len(file.left_out) == 2


def locked():
    writer = pdf_writer("Hush")
    writer.encrypt("secret")
    return saved(writer.write)


def bomb(data, part):
    return with_part(data, part, lambda xml: xml + " " * 20_000_000)


OLD = b"\xd0\xcf\x11\xe0" + bytes(600)
REFUSED = {
    "old.doc": (lambda: OLD, "old Office format.*save it as .docx"),
    "old.xls": (lambda: OLD, "old Office format"),
    "locked.pptx": (lambda: OLD, "encrypted.*with no password"),
    "locked.pdf": (locked, "encrypted; save a copy"),
    "torn.xlsx": (lambda: saved(workbook(a=[[1]]).save)[:900], "damaged.*not Excel; save a new copy"),
    "empty.pptx": (lambda: b"", "damaged.*not PowerPoint"),
    "pdf.docx": (lambda: pdf("Hi"), "PDF under another name; rename it to end in .pdf"),
    "upload": (lambda: word("Hi"), "Word under another name; rename it to end in .docx"),
    "bomb.pptx": (lambda: bomb(saved(deck("a").save), "ppt/slides/slide1.xml"), "limit of 200 times its size"),
    "bomb.xlsx": (lambda: bomb(saved(workbook(a=[[1]]).save), "xl/workbook.xml"), "limit of 200 times its size"),
    "fax.tiff": (lambda: b"II*\0", "do not read .tiff images; save it as PDF"),
    "long.pdf": (lambda: pdf(*[""] * 101), "over the limit of 100; split it"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_attached_names_its_cause_and_a_remedy(name):
    make, words = REFUSED[name]
    with pytest.raises(CrewError, match=f"cannot attach {name}: .*{words}"):
        read(name, make())


def test_text_under_an_old_office_name_is_still_text():
    assert read("export.xls", b"a\tb\r\n").text == "a\tb\r\n"


def passages(task):
    result = solo(ScriptedModel(obliging), memory={"knowledge": "docs", "top_k": 1}).run(task)
    return bodies(result, "recall")[0].text, result.warnings


def test_passages_carry_their_page_slide_or_sheet():
    Path("docs").mkdir()
    Path("docs/a.pdf").write_bytes(pdf("Cover", "Kettles boil", SCAN))
    deck("Cover", "Toasters brown").save("docs/b.pptx")
    workbook(Stock=[["item", "price"], ["Ovens, large", 9.5]]).save("docs/c.xlsx")
    text, (warning,) = passages("kettles")
    assert text == "[source: docs/a.pdf]\n[page 2]\nKettles boil"
    assert warning.startswith("knowledge: skipped part of docs/a.pdf") and "run OCR" in warning
    assert passages("toasters")[0] == "[source: docs/b.pptx]\n[slide 2]\nToasters brown"
    assert passages("ovens")[0] == "[source: docs/c.xlsx]\n[sheet Stock]\nitem: Ovens, large; price: 9.5"


def test_knowledge_warns_of_what_is_left_out_of_a_file():
    Path("docs").mkdir()
    workbook(Sums=[["Ovens", "=1+1"]]).save("docs/a.xlsx")
    (warning,) = passages("ovens")[1]
    assert "skipped part of docs/a.xlsx" in warning and "formula that was never calculated" in warning


def test_knowledge_is_read_again_when_its_reader_changes(monkeypatch):
    Path("docs").mkdir()
    deck("Toasters brown").save("docs/b.pptx")
    with monkeypatch.context() as earlier:
        earlier.setattr("moot.memory.knowledge.READER_VERSION", 1)
        earlier.setattr("moot.memory.knowledge.SUFFIXES", ())
        assert passages("toasters")[0] == ""
    assert passages("toasters") == ("[source: docs/b.pptx]\n[slide 1]\nToasters brown", [])
