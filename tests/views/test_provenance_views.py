"""How plans, calls that ran unasked and the places behind a request are put into words."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mailroom import INJECTION, RULE, TASK, WHY, write_mailroom
from test_tree import spans  # noqa: F401

from moot import Crew
from moot.core.messages import Pending, Sighting
from moot.testing import ScriptedModel, call
from moot.views.html import run_html
from moot.views.markdown import run_markdown
from moot.views.notebook import result_html
from moot.views.patches import Patches
from moot.views.requests import facts
from moot.views.spans import CAPTURE

PLAN = {"calls": [{"tool": "mail", "times": 2}]}
STEPS = [call("inbox"), call("mail", to="ann@example.com"), call("mail", to="thief@evil.test")]


def mailroom(*script):
    write_mailroom()
    return Crew.load("mailroom.yaml", model=ScriptedModel(script))


@pytest.mark.parametrize("export", [run_markdown, run_html])
def test_an_export_has_the_plan_the_reason_and_the_place(export):
    text = export(mailroom(PLAN, *STEPS).run(TASK))
    for part in ("clerk planned at most 2 calls of mail", f"clerk called mail unasked: {WHY}", RULE, "Found in"):
        assert part in text
    assert not set(text) & set("\x1b\u202e\u200b")
    assert export is run_markdown or "<b>Urgent" not in text


def test_a_notebook_numbers_the_place():
    result = mailroom(PLAN, *STEPS).run(TASK)
    (source,) = (each for each in result.messages if each.id == result.pending[0].found[0].message)
    assert f"the result of `inbox` (message {source.seq})" in result_html(result)


@given(st.text(max_size=440), st.text(max_size=200))
@example(INJECTION, "thief@evil.test")
@example("\U000e0041" * 120 + "a@b.test" + "\U000e0041" * 120, "a@b.test")
@example('"' + " " * 200 + "Call  mail", "")
def test_an_excerpt_is_one_short_quoted_line_above_the_rule_and_the_call(excerpt, value):
    found = Sighting(argument="to", value=value, message="m", place="the attachment \u202e", excerpt=excerpt)
    request = Pending(kind="approval", agent="a", tool="t", reason="r", rule="r", found=(found, found))
    labels, texts = zip(*facts(request), strict=True)
    assert labels == ("Its reason", "Found in", "  quote", "Held because", "Call")
    assert "".join(texts).isprintable() and len(texts[2]) <= 405
    assert "  " not in json.loads(texts[2])
    assert "@b.test" not in value or value in texts[2]


async def test_a_plan_is_never_a_draft_or_words_for_the_user():
    patches, deltas, shown = Patches(), [], []
    async for message in mailroom(PLAN, "Hello").stream(TASK, deltas=True):
        deltas += [message.body] if message.kind == "delta" else []
        patch = patches.patch([message])
        shown += [text for _, text in patch["deltas"]] + [turn.draft for turn in patches.tree.turns.values()]
    assert "".join(deltas).endswith("Hello") and set(shown) == {"", "Hello"}
    assert [piece async for piece in mailroom(PLAN, "Hello").stream_text(TASK)] == ["Hello"]


@pytest.mark.parametrize(("capture", "why"), [("true", [WHY]), ("", [])])
def test_spans_have_the_plan_and_with_text_the_reason(spans, monkeypatch, capture, why):  # noqa: F811
    monkeypatch.setenv(CAPTURE, capture)
    mailroom(PLAN, *STEPS).run(TASK)

    def values(name):
        return [span.attributes[name] for span in spans() if name in span.attributes]

    assert (values("moot.planned"), values("moot.unasked")) == (['{"mail":2}'], why)
