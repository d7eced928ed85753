"""`Cited` fields and the check `quotations`."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel
from sample_files import SCAN, deck, pdf, png, saved, workbook
from support import bodies, solo, write

from moot import Attachment, Cited, Crew, CrewError, Runtime, tool
from moot.testing import ScriptedModel, call

INVOICE = Attachment.from_bytes(
    "a.pdf", pdf("Invoice QP-1\nGoods stay ours until", "they are paid for.\nTotal 1,234.50")
)


def place(cited):
    return tuple(dict(cited)[key] for key in ("status", "file", "page"))


def extract(kind, value, *files, **agent):
    crew = solo(ScriptedModel([{"it": value}]), output={"it": f"cited[{kind}]"}, **agent)
    return crew.run("Extract.", attachments=files).raise_for_status().output["it"]


V, A, N = "verified", "ambiguous", "not_found"
WRITTEN = [
    *(
        (text, 1234.5, V)
        for text in (
            "1,234.50",
            "€1.234,50",
            "€1 234,50",
            "1 234,50 of 5 000,00",
            "1\u202f234,5",
            "CHF 1’234.50",
            "USD1234.5.",
        )
    ),
    ("1,23,456.00", 123456, V),
    *((text, -120, V) for text in ("-120.00", "−$120", "(120.00)", "120,00-", "120.00 CR")),
    ("VAT 20%", 0.2, V),
    ("10-20", 20, V),
    ("2 450.00", 450, V),
    *((text, 234.5, N) for text in ("1,234.50", "234.55", "-234.50")),
    ("120.00", -120, N),
    ("INV-4, A4 and 2026-004", 4, N),
    ("EUR4", 4, V),
    ("on 14/03/2026", 14, N),
    ("[page 3]\nwords\n[Reader's note: 3]", 3, N),
    ("1.234", 1234, A),
    ("1.234 and 5,50", 1234, V),
    ("1.234 and 5.50", 1234, N),
    *(
        (text, "2026-03-04", V)
        for text in (
            *("4 March 2026", "March 4th, 2026", "4. März 2026", "04.03.26", "04-Mar-26", "4 de marzo de 2026"),
            *("2026年3月4日", "2026-03-04T10:00", "04/03/2026 to 25/03/2026", "3/4/2026 to 3/25/2026"),
        )
    ),
    ("04/03/2026", "2026-03-04", A),
    *((text, "2026-03-04", N) for text in ("03/04/2026 to 25/04/2026", "14 March 2026", "4 March 2025", "03.04.2026")),
    ("ACME  Tools\nLtd.", "Acme Tools Ltd", V),
    ("No. 0042", "042", N),
    ("1,234 units", "234", N),
    ("anything", "", N),
    *((text, 2150, A) for text in ("Paper 2 150.00 300.00", "2 150,00 €", "$2 150 sold", "Paper,2,150")),
    *((text, 2150, N) for text in ("2 150.00 of 1,200.00", "2\n150.00", "2\t150.00", "2   150.00", "2*150")),
    ("1 234,50", 234.5, A),
    *((text, 5001, N) for text in ("$500¹", "500₁", "⁵001", "500½")),
    ("$500¹", 500, V),
    ("$500¹", "5001", N),
    ("12 m²", "12 m2", V),
    *((text, 5, N) for text in ("5 million", "$5k", "€5m", "5 Mio.", "5bn", "5½")),
    *((text, 5, V) for text in ("5 m", "5kg", "$5 more")),
    *(("INV-2041-B", code, N) for code in ("INV-2041", "2041-B")),
    ("He is not liable", "He is ... liable", A),
    ("Wait... and see", "Wait... and see", V),
    *(("DE89 3704 0044 0532 0130 00", *each) for each in [("DE89370400440532013000", V), ("DE89370400440532", N)]),
    *(
        (text, day, V)
        for text in ("4-31 March 2026", "March 4 - 31, 2026", "04.03.-31.03.2026", "4.-31.03.2026")
        for day in ("2026-03-04", "2026-03-31")
    ),
    ("04.12.-31.01.2026", "2026-12-04", N),
    ("Item 4 - 31 March 2026", "2026-03-04", N),
    ("20260304", "2026-03-04", A),
    ("20260304", 20260304, V),
    *(("shall indem-\nnify third-\nparty claims", words, V) for words in ("indemnify third-party", "party claims")),
    ("they re-sign", "they resign", N),
    ("Paper | 2 | 150.00", "Paper 2 150.00", V),
]


@pytest.mark.parametrize(("text", "value", "status"), WRITTEN)
def test_a_value_is_found_as_documents_write_it(text, value, status):
    kind = "float" if not isinstance(value, str) else "date" if value.startswith("2026-") else "str"
    assert extract(kind, value, Attachment(name="a.txt", text=text))["status"] == status


def test_code_finds_the_page_whatever_the_model_claims():
    claim = {"status": "verified", "file": "a.pdf", "page": 9}
    assert place(extract("float", {"value": 1234.5} | claim, INVOICE)) == (V, "a.pdf", 2)
    assert place(extract("float", {"value": 7} | claim, INVOICE)) == (N, None, None)
    assert place(extract("str", "ours until they are paid", INVOICE)) == (V, "a.pdf", 1)


def test_a_slide_has_its_number_and_a_sheet_its_name():
    slides = Attachment.from_bytes("a.pptx", saved(deck("One", "Growth 12%").save))
    sheets = Attachment.from_bytes("a.xlsx", saved(workbook(Costs=[["Rent", 900]]).save))
    assert place(extract("int", 12, slides, sheets)) == (V, "a.pptx", 2)
    assert place(extract("int", 900, slides, sheets)) == (V, "a.xlsx", "Costs")


def test_a_value_from_a_scan_or_an_image_says_so():
    mixed, long = (Attachment.from_bytes("s.pdf", pdf(*pages)) for pages in (["Ref 5", SCAN], [SCAN, SCAN]))
    assert place(extract("int", 5, mixed)) == (V, "s.pdf", 1)
    assert place(extract("float", 96.4, mixed, checks="quotations")) == ("scan", "s.pdf", 2)
    assert place(extract("int", 1, long)) == ("scan", "s.pdf", None)
    assert place(extract("int", 1, Attachment.from_bytes("a.png", png()))) == ("scan", "a.png", None)


def test_knowledge_and_tools_are_sources_and_the_task_only_when_there_is_no_other():
    Path("docs").mkdir()
    Path("docs/a.pdf").write_bytes(pdf("Cover", "The fee is 1,250.00"))
    reads = {"r": {"use": "read_file", "root": "docs"}}
    for first, agent, file in [
        (call("search_knowledge", query="fee"), {"memory": {"knowledge": "docs", "top_k": 0}}, "docs/a.pdf"),
        (call("r", path="a.pdf"), {"tools": "r"}, "a.pdf"),
    ]:
        steps = [{"name": "s", "agent": "a", "output": {"fee": "cited[int]", "asked": "cited[int]"}}]
        model = ScriptedModel([first, {"fee": 1250, "asked": 99}])
        crew = Crew(model=model, tools=reads, agents={"a": agent}, protocol={"type": "pipeline", "steps": steps})
        output = crew.run("Is it 99?").raise_for_status().output
        assert (place(output["fee"]), output["asked"]["status"]) == ((V, file, 2), N)
    assert place(extract("str", "extract")) == (V, "task", None)


@pytest.mark.parametrize(("totals", "status"), [([1, 1234.5], V), ([1, 2, 3], N)])
def test_with_the_check_a_value_is_sent_back_and_at_last_flagged(totals, status):
    with ScriptedModel([{"total": total} for total in totals]) as model:
        crew = solo(model, output={"total": "cited[float]"}, checks="quotations")
        result = crew.run("go", attachments=[INVOICE]).raise_for_status()
    assert "not in the sources: total = 1.0." in model.requests[1].text
    assert result.output["total"]["status"] == status
    assert result.warnings == ([] if status == V else ["solo at 'work' gave what is not in its sources: total = 3.0"])


def test_a_quotation_is_sent_back_and_fails_the_step_if_it_stays_wrong():
    bad, good = 'It says "goods are yours now".', 'It says "they are paid for".'
    result = solo(ScriptedModel([bad, good]), checks="quotations").run("go", attachments=[INVOICE])
    (finding,) = bodies(result, "check")[-1].findings
    assert (result.output, place(finding)) == (good, (V, "a.pdf", 2))
    result = solo(ScriptedModel([bad] * 3), checks="quotations").run("go", attachments=[INVOICE])
    assert result.status == "failed" and '"goods are yours now"' in result.reason


def test_a_quotation_from_a_scan_is_let_through_with_a_warning():
    crew = solo(ScriptedModel(['"The total is due"']), checks="quotations")
    (warning,) = crew.run("go", attachments=[Attachment.from_bytes("s.pdf", pdf(SCAN))]).raise_for_status().warnings
    assert "may be from a scan or an image, so are not verified" in warning


class Line(BaseModel):
    price: Cited[Decimal]


class Bill(BaseModel):
    lines: list[Line]
    due: Cited[date] | None = None


BILL = {"lines": [{"price": "1234.50"}, {"price": 8}], "due": None}


@pytest.mark.parametrize("strategy", ["native", "chain_of_thought"])
def test_a_pydantic_model_has_them_at_any_depth_and_the_model_is_asked_only_for_values(strategy):
    model = ScriptedModel([BILL if strategy == "native" else {"explanation": "So.", "answer": BILL}])
    bill = solo(model, strategy=strategy).run("go", attachments=[INVOICE], output=Bill).raise_for_status().output
    assert [place(line.price) for line in bill.lines] == [(V, "a.pdf", 2), (N, None, None)]
    assert "status" not in str(model.requests[0].shape.schema)


def test_a_later_step_may_use_a_page_and_repeat_a_value():
    steps = [
        {"name": "read", "agent": "a", "output": {"total": "cited[float]"}},
        {"name": "bill", "agent": "a", "hide": ["attachments"], "task": "See page {read.total.page}."},
    ]
    model = ScriptedModel([{"total": 1234.5}, BILL])
    crew = Crew(model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps})
    bill = crew.run("go", attachments=[INVOICE], output=Bill).raise_for_status().output
    assert "2" in model.requests[1].text.partition("See page")[2].partition("Reply with")[0]
    assert place(bill.lines[0].price) == (V, "a.pdf", 2)


def test_a_check_of_your_own_sees_what_was_found():
    def strict(reply):
        return reply.it.status == V or "look again"

    crew = solo(ScriptedModel([{"it": 1}, {"it": 1234.5}]), output={"it": "cited[float]"}, checks=strict)
    assert crew.run("go", attachments=[INVOICE]).output["it"]["value"] == 1234.5


async def test_a_replay_and_a_resume_keep_what_was_found_then():
    write("docs/a.md", "The fee is 50.")
    steps = [
        {"name": "look", "agent": "a", "output": {"fee": "cited[int]"}},
        {"name": "ask", "agent": "person", "task": "{look.fee.status}?"},
        {"name": "end", "call": lambda look: look},
    ]
    agents = {"a": {"memory": {"knowledge": "docs", "top_k": 0}}, "person": {"human": True}}
    crew = Crew(model=ScriptedModel([{"fee": 50}]), agents=agents, protocol={"type": "pipeline", "steps": steps})
    waiting = await (await crew.start("go")).result()
    assert "verified?" in waiting.pending[0].reason
    write("docs/a.md", "The fee is 60.")
    handle = crew.attach(waiting.run)
    result = await handle.answer(None, "yes")
    assert result.output["fee"] == {"value": 50, "status": V, "file": "docs/a.md", "page": None}
    assert (await handle.replay()).output == result.output


def test_an_earlier_attachment_of_the_thread_is_a_source():
    crew = solo(ScriptedModel([{"it": 1}, {"it": 1234.5}]), output={"it": "cited[float]"})
    crew.run("Here.", attachments=[INVOICE], thread="t")
    assert place(crew.run("And the total?", thread="t").output["it"]) == (V, "a.pdf", 2)


def test_a_quotation_runs_across_a_footer_and_a_header():
    file = Attachment.from_bytes(
        "a.pdf", pdf("Terms\nWe shall\nAcme, sheet 1\n- 7 -", "Terms\npay soon\nAcme, sheet 2")
    )
    assert place(extract("str", "We shall pay soon", file)) == (V, "a.pdf", 1)
    assert extract("str", "We shall soon", file)["status"] == N


def test_inch_marks_are_no_quotation():
    crew = solo(ScriptedModel(['A 5" nail and a 6" nail, "they are paid for"']), checks="quotations")
    assert crew.run("go", attachments=[INVOICE]).status == "done"


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", 'item,qty,price\r\nPaper,2,150\r\nInk,1,"1,234.50"'), ("a.json", '{"Paper":[2,150],"Ink":1234.5}')],
)
def test_the_cells_of_a_csv_file_and_the_values_of_json_stand_apart(name, text):
    file = Attachment.from_bytes(name, text.encode())
    assert [extract("float", value, file)["status"] for value in (2, 150, 1234.5, 2150, 2.15)] == [V, V, V, N, N]


def from_a_tool(returned, *values):
    @tool(effect="read", yields=["untrusted"])
    def look():
        """Looks."""
        return returned

    output = {f"v{number}": f"cited[{type(value).__name__}]" for number, value in enumerate(values)}
    model = ScriptedModel([call("look"), dict(zip(output, values, strict=True))])
    return solo(model, output=output, tools=[look]).run("go").raise_for_status()


def test_a_tools_data_is_searched_value_by_value():
    data = {"sizes": [10, 250, 7], "pair": [3, 400], "rate": 1.234, "text": 'Acme\nTotal due for the "Goods"'}
    result = from_a_tool(data, 250, 1.234, 'Total due for the "Goods"', 3400, 1234)
    assert [each["status"] for each in result.output.values()] == [V, V, V, N, N]


def test_a_tool_that_returns_a_document_gives_its_name_and_text():
    result = from_a_tool(INVOICE, 1234.5)
    assert place(result.output["v0"]) == (V, "look", 2)
    assert "media_type" not in bodies(result, "tool_result")[0].text


def test_an_image_beside_a_text_does_not_hide_a_value_that_is_made_up():
    crew = solo(ScriptedModel([{"it": 999}] * 2), output={"it": "cited[float]"})
    logo = Attachment.from_bytes("logo.png", png())
    result = crew.run("go", attachments=[INVOICE, logo])
    assert place(result.output["it"]) == ("scan", None, None) and "is in no text" in result.warnings[0]
    assert crew.run("go", attachments=[logo]).warnings == []


@pytest.mark.parametrize("name", ["a.pdf", "april.pdf"])
async def test_a_run_with_its_own_files_is_not_held_to_those_of_earlier_turns(name):
    crew = solo(ScriptedModel([{"it": 1}, {"it": 999}, {"it": 1234.5}]), output={"it": "cited[float]"})
    await crew.arun("go", attachments=[INVOICE, Attachment.from_bytes("s.pdf", pdf(SCAN))], thread="t")
    april = Attachment.from_bytes(name, pdf("Total 50.00"))
    made_up, stale = [await crew.arun("Now this.", attachments=[april], thread="t") for _ in range(2)]
    assert place(made_up.output["it"]) == (N, None, None)
    assert place(stale.output["it"]) == (A, "a.pdf", 2) and "only in a file of an earlier turn" in stale.warnings[0]


def test_what_cannot_be_cited_is_refused():
    with pytest.raises(CrewError, match="`cited` takes str, int, float or date"):
        solo("scripted:x", output={"it": "cited[bool]"})


async def test_a_process_that_lacks_the_callers_class_still_finds_each_value():
    steps = [{"name": "ask", "agent": "person"}, {"name": "read", "agent": "a"}]
    agents = {"a": {}, "person": {"human": True}}
    crew = Crew(model=ScriptedModel([BILL]), agents=agents, protocol={"type": "pipeline", "steps": steps})
    waiting = await (await crew.start("go", attachments=[INVOICE], output=Bill)).result()
    with Runtime() as elsewhere:
        result = await crew.attach(waiting.run, runtime=elsewhere).answer(None, "Go on.")
    assert [place(line["price"]) for line in result.output["lines"]] == [(V, "a.pdf", 2), (N, None, None)]
