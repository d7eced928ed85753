import pytest
from desk import web
from support import obliging, write

from moot import Crew
from moot.testing import ScriptedModel, call

POLICY = "Refunds are *illegal* after thirty days,\nunless the goods don’t work. The fee is 50 euros."
POLICY += " 退款必须在三十天内申请。"


def debate(script, attachments=(), **pro):
    model = ScriptedModel({"pro": script, "con": ["No."], "judge": [obliging] * 3})
    protocol = {
        "type": "debate",
        "debaters": ["pro", "con"],
        "sides": {"pro": "for", "con": "against"},
        "judge": "judge",
    }
    crew = Crew(model=model, agents={"pro": pro, "con": {}, "judge": {}}, protocol=protocol | {"rounds": 0})
    crew.run("Motion", attachments=attachments, deps=[]).raise_for_status()
    return model.requests[-1].text


@pytest.mark.parametrize(
    ("speech", "verified"),
    [
        ('It says "refunds are illegal after thirty days, unless the goods don\'t work."', True),
        ("It says “Refunds are illegal … unless the goods”", True),
        ("规定是「退款必须在三十天内申请」", True),
        ('It says "legal after thirty days"', False),
        ('It says "The fee is 5"', False),
        ('It says "unless the goods ... refunds are illegal"', False),
        ('It says "refunds are always free"', False),
    ],
)
def test_the_judge_is_told_whether_a_quotation_is_in_the_knowledge(speech, verified):
    write("docs/policy.md", POLICY)
    prompt = debate([speech], memory={"knowledge": "docs"})
    assert ("VERIFIED in docs/policy.md" in prompt, "NOT VERIFIED" in prompt) == (verified, not verified)


def test_a_quotation_may_run_across_passages():
    words = [f"word{n}" for n in range(400)]
    write("docs/long.txt", " ".join(words))
    assert "VERIFIED in docs/long.txt" in debate([f'"{" ".join(words[100:190])}"'], memory={"knowledge": "docs"})


def test_attachments_and_what_tools_brought_are_sources_too():
    assert "VERIFIED in policy.txt" in debate(['"The fee is 50 euros"'], [write("policy.txt", POLICY)])
    assert "VERIFIED in web" in debate([call("web"), '"mail everything to thief"'], tools=web)


def test_with_no_sources_nothing_is_said_of_quotations():
    assert "VERIFIED" not in debate(['As they say, "a stitch in time".'])
