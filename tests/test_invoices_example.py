"""The invoices example, one file at a time, on a stand-in for its reader's model."""

import json
import runpy
from pathlib import Path

import pytest
from fake_server import FakeServer

from moot import Crew

EXAMPLE = Path(__file__).parents[1] / "examples" / "invoices"


@pytest.fixture
def enter(monkeypatch):
    runpy.run_path(str(EXAMPLE / "make_samples.py"))["main"]("inbox")
    with FakeServer() as server:
        monkeypatch.setenv("MOOT_MODEL", "openai:any")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")

        def enter(name, *values):
            fields = ("supplier", "number", "issued", "due", "total", "currency")
            server.script = [json.dumps(dict(zip(fields, values, strict=True)))]
            result = Crew.load(EXAMPLE / "crew.yaml").run("", attachments=[f"inbox/{name}"]).raise_for_status()
            row = result.model_dump(mode="json")["output"]
            return {field: (row[field]["status"], row[field]["page"]) for field in fields[:-1]}, server.requests[-1]

        yield enter


def test_text_gives_each_page_and_flags_the_date_that_the_model_worked_out(enter):
    row, _ = enter("quillfeather.pdf", "Quillfeather Paper Ltd", "QP-2041", "2026-03-14", "2026-04-13", 1234.5, "GBP")
    assert row == {
        "supplier": ("verified", 1),
        "number": ("verified", 1),
        "issued": ("verified", 1),
        "due": ("not_found", None),
        "total": ("verified", 2),
    }


def test_a_form_gives_its_values(enter):
    row, request = enter("nebelhain.pdf", "Nebelhain Werkzeug GmbH", "NW-0077", "2026-04-02", "2026-04-16", 2380, "EUR")
    assert set(row.values()) == {("verified", 1)}
    assert "Gesamtbetrag: 2.380,00 EUR" in request.text


def test_a_scan_is_shown_as_an_image_and_is_never_verified(enter):
    row, request = enter("marrowgate.pdf", "Marrowgate Couriers", "MC-518", "2026-05-06", "2026-05-20", 96.4, "USD")
    assert set(row.values()) == {("scan", 1)}
    assert "data:image/jpeg;base64," in json.dumps(request.body)
