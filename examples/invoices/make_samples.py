"""Writes three invoices of invented companies into a folder: one of text, a filled form and a scan."""

import io
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from pypdf import PdfReader, PdfWriter
from pypdf.generic import (
    ArrayObject,
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    RectangleObject,
    TextStringObject,
)

WIDTH, HEIGHT = 595, 842  # A4, in points
LEFT, TOP, LINE = 60, 760, 28


def entries(**pairs):
    """A PDF's dictionary, in which text that starts with a slash is a name."""
    found = DictionaryObject()
    for key, value in pairs.items():
        if type(value) is str:
            value = NameObject(value) if value.startswith("/") else TextStringObject(value)
        found[NameObject(f"/{key}")] = value
    return found


def fonts():
    helvetica = entries(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", Encoding="/WinAnsiEncoding")
    return entries(Font=entries(Helv=helvetica))


def add_text(pdf, *lines):
    """Add a page of text."""
    page, content = pdf.add_blank_page(WIDTH, HEIGHT), DecodedStreamObject()
    shown = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in lines)
    content.set_data(f"BT /Helv 12 Tf {LINE} TL {LEFT} {TOP} Td {shown} ET".encode())
    page.update(entries(Resources=fonts()))
    page.replace_contents(content)
    return page


def add_form(pdf, title, values):
    """Add a page whose labels are text, and whose values are in the fields of a form."""
    page, fields = add_text(pdf, title, *values), ArrayObject()
    for row, name in enumerate(values, 1):
        box = RectangleObject([LEFT + 120, TOP - LINE * row - 5, WIDTH - LEFT, TOP - LINE * row + 15])
        field = entries(
            Type="/Annot", Subtype="/Widget", FT="/Tx", T=name, Rect=box, DA=TextStringObject("/Helv 12 Tf 0 g")
        )
        fields.append(pdf.add_annotation(page, field).indirect_reference)
    pdf.root_object.update(entries(AcroForm=entries(Fields=fields, DR=fonts())))
    pdf.update_page_form_field_values(page, values)


def add_scan(pdf, *lines):
    """Add a page that is only a picture of text."""
    picture, file = Image.new("L", (2 * WIDTH, 2 * HEIGHT), 245), io.BytesIO()
    ImageDraw.Draw(picture).text((2 * LEFT, 150), "\n".join(lines), font=ImageFont.load_default(26), spacing=LINE)
    picture.rotate(0.8, Image.Resampling.BICUBIC, fillcolor=245).save(file, "PDF", resolution=144)
    pdf.add_page(PdfReader(file).pages[0])


def main(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    text, form, scan = PdfWriter(), PdfWriter(), PdfWriter()
    add_text(
        text,
        "Quillfeather Paper Ltd",
        "Invoice QP-2041",
        "Issued 14 March 2026. Payment is due within 30 days.",
        "50 reams of paper, A4: £212.50",
        "2 plan chests: £816.25",
    )
    add_text(text, "Subtotal: £1,028.75", "VAT at 20%: £205.75", "Total: £1,234.50")
    add_form(
        form,
        "Rechnung",
        {
            "Lieferant": "Nebelhain Werkzeug GmbH",
            "Nummer": "NW-0077",
            "Datum": "02.04.2026",
            "Zahlbar bis": "16.04.2026",
            "Gesamtbetrag": "2.380,00 EUR",
        },
    )
    add_scan(scan, "Marrowgate Couriers", "Invoice MC-518", "Date: May 6, 2026", "Due: May 20, 2026", "Total: $96.40")
    for name, pdf in {"quillfeather": text, "nebelhain": form, "marrowgate": scan}.items():
        pdf.write(folder / f"{name}.pdf")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "inbox")
