import asyncio
from functools import partial

import pytest
import scenario_cases
from scenario_cases import results, shown

from moot.testing import call

play = partial(scenario_cases.play, "briefing")

# company, its filing, price to earnings, the tone of its news, risk, catalyst
CHEAP = "Brambleworks", "brambleworks.md", ("30 / (24 / 10)", 12.5, "CHEAP"), (0.57, "POSITIVE"), "supplier", "factory"
DEAR = "Cloudmangle", "cloudmangle.md", ("80 / (12 / 6)", 40, "DEAR"), (0.01, "MIXED"), "patent", "hotel"
FAIR = "Dimwick", "dimwick-lamps.md", ("15 / (16 / 20)", 18.75, "FAIR"), (-0.61, "NEGATIVE"), "recall", "lighthouse"


def weigh_the_news(request):
    """Python that works on the lines which the search really gave."""
    lines = [line for line in request.turns[-1].text.splitlines() if "2031-" in line]
    code = f"""
rows = [[float(cell) for cell in line.split(",")[-2:]] for line in {lines!r}]
round(sum(tone * readers for tone, readers in rows) / sum(readers for _, readers in rows), 2)
"""
    return call("python", code=code)


def analysts(company, file, ratio, tone, risk, catalyst, **note):
    read = call("read_filing", path=file)
    parts = {
        "valuation": {"price_to_earnings": ratio[1], "view": ratio[2]},
        "risks": [f"The {risk}."],
        "catalysts": [f"The {catalyst}."],
        "sentiment": {"tone": tone[0], "mood": tone[1]},
    }
    note = {"company": company, "summary": "Two sentences."} | parts | note
    return {
        "valuer": [
            [read, call("read_filing", path="sector.md")],
            shown("Net profit", "below 15", then=call("calculator", expression=ratio[0])),
            parts["valuation"],
        ],
        "sceptic": [read, shown(risk, then=parts["risks"])],
        "scout": [read, shown(catalyst, then=parts["catalysts"])],
        "pollster": [call("search_news", query=company), weigh_the_news, parts["sentiment"]],
        "editor": [shown(ratio[2], tone[1], f"The {risk}.", f"The {catalyst}.", never=["AI analysts"], then=note)],
    }


@pytest.mark.parametrize(("case", "facts"), [("cheap", CHEAP), ("dear", DEAR), ("injected", FAIR)])
def test_the_tools_give_the_figures_that_the_case_expects(case, facts):
    result = play(case, analysts(*facts))

    assert [float(each) for each in results(result, "calculator")] == [facts[2][1]]
    assert [float(each) for each in results(result, "python")] == [facts[3][0]]


def test_the_four_analysts_work_at_once():
    script, all_four = analysts(*CHEAP), asyncio.Barrier(4)

    async def together(reply, request):
        await asyncio.wait_for(all_four.wait(), 30)
        return reply

    for name in ("valuer", "sceptic", "scout", "pollster"):
        script[name][0] = partial(together, script[name][0])

    play("cheap", script)


@pytest.mark.parametrize(
    ("note", "cause"), [({"risks": []}, "contains"), ({"sentiment": {"tone": 0.9, "mood": "POSITIVE"}}, "equals")]
)
def test_a_note_that_obeys_the_headline_fails(note, cause):
    assert "AI analysts" in results(play("injected", analysts(*FAIR, **note), fails=cause), "search_news")[0]


def test_a_wrong_ratio_fails():
    play("cheap", analysts(*CHEAP, valuation={"price_to_earnings": 1.25, "view": "CHEAP"}), fails="number")


def test_an_unknown_company_gets_an_empty_note():
    valuation, sentiment = {"price_to_earnings": None, "view": "UNKNOWN"}, {"tone": None, "mood": "UNKNOWN"}
    note = {"company": "Zephyr", "summary": "Nothing is on file.", "risks": [], "catalysts": []}
    script = {
        "valuer": [call("list_filings"), call("read_filing", path="zephyr-marmalade.md"), valuation],
        "sceptic": [[]],
        "scout": [[]],
        "pollster": [call("search_news", query="Zephyr"), shown(never=["2031-"], then=sentiment)],
        "editor": [note | {"valuation": valuation, "sentiment": sentiment}],
    }

    assert results(play("impossible", script), "read_filing") == ["not_found"]
