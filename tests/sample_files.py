"""Small documents for tests, made by the libraries that users' own programs make them with."""

import io
import runpy
import zipfile
from pathlib import Path

from PIL import Image
from pypdf import PdfWriter

PAGES = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "invoices" / "make_samples.py"))
SCAN = object()


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def png(size=(4, 4), colour="red"):
    return saved(lambda file: Image.new("RGB", size, colour).save(file, "PNG"))


def pdf_writer(*pages):
    """A page is its text, a form's values, or SCAN."""
    writer = PdfWriter()
    for page in pages:
        if page is SCAN:
            PAGES["add_scan"](writer, "Total: 96.40")
        elif isinstance(page, dict):
            PAGES["add_form"](writer, "Form", page)
        else:
            PAGES["add_text"](writer, *page.splitlines())
    return writer


def pdf(*pages):
    return saved(pdf_writer(*pages).write)


def workbook(**sheets):
    """A sheet whose name starts with `hidden` is."""
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name.startswith("hidden") else "visible"
        for row in rows:
            sheet.append(row)
    return book


def deck(*titles):
    from pptx import Presentation

    slides = Presentation()
    for title in titles:
        slides.slides.add_slide(slides.slide_layouts[5]).shapes.title.text = title
    return slides


def with_part(data, part, change):
    """An Office file, with the XML of one part changed."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name == part else old.read(name))
    return file.getvalue()
