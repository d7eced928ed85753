"""What is said and drawn of a search, whatever it found."""

import re
from xml.etree import ElementTree

import pytest

from moot.evals import Tuning
from moot.evals.tuning import summary
from moot.evals.tuning.page import as_html
from moot.evals.tuning.plot import standalone_svg
from moot.evals.tuning.text_plot import text_plot

HOSTILE = "<script>\x1b[2J\x00 & \"'" + "長" * 500


def measured(name, rate, usd, cases=100):
    figures = {"rate": rate, "interval": (max(rate - 0.1, 0), min(rate + 0.1, 1)), "usd_per_case": usd}
    return {"name": name, "choices": {name: name}, "cases": cases, "tokens_per_case": 9, "calls_per_case": 1} | {
        "run": "r",
        **figures,
    }


def tuning(*tried, **found):
    first, last = tried[0], tried[-1]
    search = {"id": "a", "scenario": HOSTILE, "status": "done", "aim": "an aim", "cost_in": "usd", "spent": {}}
    figures = {"search_cases": 100, "held_out_cases": 100, "tried": tried, "frontier": [last], "original": first}
    return Tuning.model_validate(search | figures | {"verdict": "met", "best": last, "changed": last != first} | found)


def gap(low, high):
    return {"rate": (low + high) / 2, "interval": (low, high), "significant": low > 0 or high < 0, "cases": 100}


@pytest.mark.parametrize(
    ("found", "said"),
    [
        ({"difference": gap(0.1, 0.3), "better": True}, "passes more often than the original (+20.0 points"),
        ({"difference": gap(0, 0.4), "cheaper": True}, "cheaper, at 0.5 times"),
        ({"difference": gap(-0.3, -0.1)}, "passes less often"),
        ({"difference": gap(-0.0412, 0.4), "verdict": "unsure", "cases_needed": 900}, "4.2 points worse"),
        ({"difference": gap(0, 0.4), "cases_needed": 900}, "about 900 cases in all, where this search had 200"),
        ({"changed": False, "rejected": measured("lucky", 0.1, 1)}, "proposed lucky, but"),
        ({"difference": gap(0, 0.4), "verdict": "missed"}, "The nearest is rival"),
    ],
)
def test_it_claims_only_what_the_held_out_cases_show(found, said):
    report = tuning(measured("as it is", 0.6, 2), measured("rival", 0.8, 1), **found)
    page = as_html(report)
    assert said in " ".join(summary.findings(report))
    assert ("passes more often" in page, "cheaper" in page) == (report.better, report.cheaper)


@pytest.mark.parametrize(
    "tried",
    [
        [measured("alone", 1, 0)],
        [measured("a", 0, 0.5), measured("same", 0, 0.5)],
        [measured("free", 0.5, 0), measured("b", 0.7, 1e-9), measured(HOSTILE, 0.9, 300)],
        [measured(f"n{n}", n % 97 / 96, 1.02**n / 1e5, 16 if n % 5 else 100) for n in range(500)],
    ],
    ids=["one", "equal", "wide", "many"],
)
def test_every_candidate_is_inside_the_plot(tried):
    found = tuning(*tried)
    for width in (330, 820):
        picture = ElementTree.fromstring(standalone_svg(found, width=width))
        dots = [each.attrib for each in picture.iter() if "cx" in each.attrib and len(each)]
        assert len(dots) == len(tried)
        assert all(0 < float(dot["cx"]) < width and 0 < float(dot["cy"]) < 300 for dot in dots)
    for width in (24, 40, 80):
        lines = text_plot(found, width)
        letters = re.findall("[A-Z]", "".join(line for line in lines if re.search("[│┤]", line)))
        assert (sorted(letters), max(map(len, lines))) == (["B", "O"] if found.changed else ["O"], width)
    assert not re.search("<script|[\x00\x1b]", as_html(found))
