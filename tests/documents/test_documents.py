import io
import os
import struct
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from local_tools import pdf, word
from pypdf import PdfWriter

from moot.documents.text import read_text, text_of

PDF, WORD = pdf("First page", "", "Third page"), word("Before", [["a", "b"], ["1", "2"]], "After")


def locked(password):
    writer, file = PdfWriter(clone_from=io.BytesIO(pdf("Hush"))), io.BytesIO()
    writer.encrypt(password, "owner")
    writer.write(file)
    return file.getvalue()


def word_with(change):
    """A Word file of one paragraph, with its XML changed."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(word("Here"))) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in sorted(old.namelist(), key=lambda name: name == "word/document.xml"):
            new.writestr(name, change(old.read(name)) if name == "word/document.xml" else old.read(name))
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "Makefile", "a.unheard-of"])
@pytest.mark.parametrize("data", ["é 茶\nb".encode(), "\ufeffé 茶\r\nb".encode()])
def test_plain_text_reads_as_it_was_typed(name, data):
    Path(name).write_bytes(data)
    assert read_text(name) == "é 茶\nb"


def test_a_charset_that_is_given_is_used():
    assert text_of("é".encode("utf-16"), "text/plain", "utf-16") == "é"
    assert text_of("<p>茶</p>".encode("shift_jis"), "Text/HTML; charset=shift_jis", "shift_jis") == "茶"
    with pytest.raises(ValueError, match="not a known encoding"):
        text_of(b"a", "text/plain", "zlib")


def test_a_pdf_reads_page_by_page_and_owns_up_to_a_page_with_no_text():
    Path("a.PDF").write_bytes(PDF)
    assert (
        read_text("a.PDF")
        == "[page 1]\nFirst page\n\n[page 2]\n[Reader's note: this page is blank]\n\n[page 3]\nThird page"
    )
    assert text_of(locked(""), "application/pdf") == "Hush"


def test_a_word_file_keeps_its_tables_in_place():
    assert text_of(WORD, ".docx") == "Before\na | b\n1 | 2\nAfter"


def test_a_word_file_reads_as_if_its_changes_were_accepted():
    changes = b"<w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:ins><w:r><w:tab/><w:t>new</w:t></w:r></w:ins>"
    control = b"<w:sdt><w:sdtContent><w:p><w:r><w:t>Filled in</w:t></w:r></w:p></w:sdtContent></w:sdt>"
    data = word_with(lambda xml: xml.replace(b"</w:p>", changes + b"</w:p>" + control))
    assert (
        text_of(data, ".docx")
        == "Here\tnew\nFilled in\n\n[Reader's note: tracked changes are read as accepted. They delete: old]"
    )


def test_html_gives_what_a_reader_would_see():
    page = """<script>no</script><h1>Caf&eacute;</h1><p>un<b>broken</b><i hidden>no</i><i style="display: none">no</i>
    <table><tr><th>a<th>b<tr><td>1<td>2</table>"""
    assert [line for line in text_of(page.encode(), ".html").split("\n") if line] == [
        "Café",
        "unbroken",
        "a | b",
        "1 | 2",
    ]
    assert text_of(b" ", ".html") == ""


def test_the_layout_of_html_cannot_inflate_it():
    page = f'<p style="margin-top:9999999px;padding-left:9999999px">a<table><tr><td>{"w" * 9999}<td>b'
    page += "<tr><td>c<td>d" * 999
    assert len(text_of(page.encode(), ".html")) < len(page)


UNREADABLE = {
    "binary": (b"\x89PNG\r\n\x1a\n\0\0", ".png", "binary.*save it as"),
    "latin-1": ("café".encode("latin-1"), ".txt", "not UTF-8.*save it as UTF-8"),
    "utf-16": ("cafe".encode("utf-16"), ".txt", "not UTF-8.*save it as UTF-8"),
    "utf-16 with no mark": ("cafe".encode("utf-16-le"), ".txt", "not UTF-8"),
    "scan": (pdf("", ""), ".pdf", "scan; run OCR"),
    "locked pdf": (locked("secret"), ".pdf", "encrypted; save a copy"),
    "locked word": (b"\xd0\xcf\x11\xe0" + bytes(600), ".docx", "encrypted"),
    "half a pdf": (PDF[:200], ".pdf", "damaged"),
    "half a word": (WORD[:2000], ".docx", "damaged"),
    "empty pdf": (b"", ".pdf", "damaged"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_what_cannot_be_read_names_its_cause_and_a_remedy(case):
    data, kind, words = UNREADABLE[case]
    with pytest.raises(ValueError, match=words):
        text_of(data, kind)


def test_a_huge_file_and_a_pipe_are_refused():
    with Path("huge.txt").open("wb") as file:
        file.truncate(10**10)
    os.mkfifo("pipe.txt")
    for name, words in ("huge.txt", "limit of 20 MB"), ("pipe.txt", "not an ordinary file"):
        with pytest.raises(ValueError, match=words):
            read_text(name)


def test_a_slow_pdf_is_given_up(monkeypatch):
    monkeypatch.setattr("moot.documents.formats.MAX_PDF_SECONDS", -1)
    with pytest.raises(ValueError, match="to read; split it"):
        text_of(PDF, ".pdf")


def test_a_zip_bomb_is_never_unpacked_even_if_it_lies_about_its_size():
    honest = word_with(lambda xml: xml + b" " * 60_000_000)
    lying = bytearray(honest)
    struct.pack_into("<I", lying, honest.rindex(b"PK\1\2") + 24, 1000)
    tracemalloc.start()
    try:
        for data, words in (honest, "unpacks to over"), (bytes(lying), "damaged"):
            with pytest.raises(ValueError, match=words):
                text_of(data, ".docx")
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_a_word_file_costs_in_proportion_to_its_size():
    def repeating(times):
        return word_with(
            lambda xml: xml.replace(b"</w:p>", b"</w:p>" + b"<w:p><w:r><w:t>tea</w:t></w:r></w:p>" * times)
        )

    assert text_of(repeating(5000), ".docx").count("tea") == 5000
    with pytest.raises(ValueError, match="limit of 200 times its size"):
        text_of(repeating(1_300_000), ".docx")


@given(st.sampled_from([(PDF, ".pdf"), (WORD, ".docx"), (b"<ol><li>a</ol>", ".html")]), st.floats(0, 1), st.binary())
def test_damage_gives_text_or_a_value_error(document, where, noise):
    data, kind = document
    at = int(where * len(data))
    with suppress(ValueError):
        assert isinstance(text_of(data[:at] + noise + data[at + len(noise) :], kind), str)


def test_a_page_with_an_address_keeps_its_links():
    page = b'<p><a href="/report#top">The report</a> and <a href="javascript:go()">more</a></p>'
    assert (
        text_of(page, ".html", url="https://example.com/a").strip()
        == "The report <https://example.com/report> and more"
    )


def test_a_word_file_keeps_its_headers_footers_and_notes():
    from docx import Document
    from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
    from docx.opc.packuri import PackURI
    from docx.opc.part import Part
    from docx.oxml.ns import nsdecls

    document, file = Document(io.BytesIO(word("Refunds for all"))), io.BytesIO()
    (section,) = document.sections
    section.header.paragraphs[0].text = section.first_page_header.paragraphs[0].text = "Policy 12"
    section.footer.paragraphs[0].text = "Valid until May"
    for kind in ("endnote", "footnote"):
        note = f"<w:{kind}><w:p/></w:{kind}><w:{kind}><w:p><w:r><w:t>See {kind}</w:t></w:r></w:p></w:{kind}>"
        xml, name = f"<w:{kind}s {nsdecls('w')}>{note}</w:{kind}s>".encode(), f"{kind}s".upper()
        part = Part(PackURI(f"/word/{kind}s.xml"), getattr(CONTENT_TYPE, f"WML_{name}"), xml, document.part.package)
        document.part.relate_to(part, getattr(RELATIONSHIP_TYPE, name))
    document.save(file)
    assert text_of(file.getvalue(), ".docx") == (
        "Refunds for all\n\nFootnotes:\nSee footnote\n\nEndnotes:\nSee endnote\n\n"
        "Header:\nPolicy 12\n\nFooter:\nValid until May"
    )
