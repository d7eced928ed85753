import csv
import io
import itertools
import random
import re
import unicodedata
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from support import obliging, solo

from moot import Crew, Runtime
from moot.core.messages import Usage
from moot.evals import Scenario, page, summary
from moot.evals.chart import chart
from moot.evals.csv_export import as_csv
from moot.evals.report import Difference
from moot.testing import ScriptedModel

MARKUP = '</title></style></svg>"><script>alert(1)</script><img src=//x.test/a onerror=alert(1)>'
SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture
async def runtime():
    async with Runtime(":memory:") as runtime:
        yield runtime


@pytest.fixture
async def found(runtime):
    """One of three cases passes."""
    return await evaluate(runtime, baselines=["single"])


async def evaluate(runtime, crew=None, cases=None, **options):
    model = ScriptedModel(lambda request: "Café 1", price={"input": 1, "output": 1})
    cases = cases or [{"task": f"Say {n}.", "answer": n} for n in (1, 2, 3)]
    scenario = Scenario(crew=crew or solo(model), cases=cases, expect={"number": "{answer}"})
    return await scenario.aevaluate(runtime=runtime, **options)


async def read(found, runtime):
    return Page(await page.as_html(found, runtime.resources.store(None)))


def changed(record, **changes):
    return record.model_copy(update=changes)


def cells(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def saying(found, texts):
    trials = [changed(found.results[0], case=text, answer=text, detail=text, scope=text) for text in texts]
    return as_csv(changed(found, name=texts[0], results=trials, baselines={}))


async def test_the_sheet_has_a_row_for_each_run_of_each_entrant(runtime):
    found = await evaluate(runtime, baselines=["single"], compare=[ScriptedModel(lambda request: "2")], repeats=2)
    content = as_csv(found)
    header, *rest = cells(content)
    rows = [dict(zip(header, row, strict=True)) for row in rest]
    assert content.startswith(b"\xef\xbb\xbfpart,")
    assert [row["part"] for row in rows] == ["crew"] * 6 + ["compared"] * 6 + ["baseline"] * 6
    assert [row["run"] for row in rows] == [trial.run for score in found.scores for trial in score.results]
    assert [row["passed"] for row in rows[:6]] == list("110000")
    assert {"case": "2", "repeat": "2", "answer": "Café 1", "detail": "expected 2, found 1"}.items() <= rows[3].items()
    assert float(rows[0]["usd"]) == pytest.approx(found.results[0].usage.usd) and "e" not in rows[0]["usd"]


async def test_no_cell_is_a_formula_however_the_sheet_is_split(found):
    pieces = [*'=+-@＝＋－＠;,\t\r\n" \0\u3000\ufeff', "1"]
    texts = ["=1+1", *("".join(parts) for size in (1, 2, 3) for parts in itertools.product(pieces, repeat=size))]
    content = saying(found, texts)
    by_commas = set(itertools.chain(*cells(content))) - {"-1", "-11"}
    by_the_rest = {cell.replace('"', "") for cell in re.split("[;\t\r\n]", content.decode("utf-8-sig"))}
    for cell in by_commas | by_the_rest:
        start = unicodedata.normalize("NFKC", cell).replace("\ufeff", "").lstrip()
        assert not start.startswith(tuple("=+-@")) and not cell.startswith(("\t", "\r"))


async def test_the_sheet_leaves_plain_text_and_negative_numbers_alone(found):
    kept = ["-5", "-0.25", "a - b = c", "one; two", 'She said "no",\nand left.', "a@b.test", "日本語"]
    header, *rows = cells(saying(found, [*kept, "-5+A1", "x; =A1"]))
    assert [row[header.index("answer")] for row in rows] == [*kept, "'-5+A1", "x;' =A1"]


async def test_the_page_says_what_the_terminal_says_and_shows_each_failure(found, runtime):
    shown = await read(found, runtime)
    for words in [*summary.findings(found), *itertools.chain(*summary.rows(found))]:
        assert words in shown.text
    failed = [trial for score in found.scores for trial in score.results if not trial.passed]
    assert re.findall(r"moot show ([0-9a-f-]+)", shown.text) == [trial.run for trial in failed]
    assert "expected 3, found 1" in shown.text and "Say 3." in shown.text and "Say 1." not in shown.text
    assert shown.attributes.count(("class", "transcript")) == len(failed) >= 4
    links = {value for name, value in shown.attributes if name == "href"}
    assert links and links == {f"#{value}" for name, value in shown.attributes if name == "id"}


@pytest.mark.parametrize(
    ("rivals", "answer"),
    [
        ([], "It passed 33% of its runs, with nothing to compare"),
        ([(-0.3, 0.5)], "No: r0 passes more, and costs less."),
        ([(0.3, 0.1), (0, 0.2), (-0.3, 1)], "No: r2 passes more, and costs the same."),
        ([(0.3, 0.1), (0, 0.5)], "Not proven: these cases cannot tell it from r1, which costs less."),
        ([(0, 2)], "Not proven: these cases cannot tell it from r0, which costs more."),
        ([(-0.3, 2), (0.3, 0.5)], "It is a trade: r0 passes more, and costs more."),
        ([(0.3, 0.5), (0.3, 2)], "Yes, if accuracy comes first"),
        ([(0.3, 2)], "Yes: it passes the most"),
    ],
)
async def test_the_page_leads_with_the_comparison_that_is_hardest_on_the_crew(found, runtime, rivals, answer):
    compared = {
        f"r{n}": changed(
            found.baselines["single"],
            name=f"r{n}",
            usage=changed(found.usage, usd=found.usage.usd * times),
            difference=Difference(rate=gap, interval=(gap - 0.1, gap + 0.1), significant=bool(gap), cases=3),
        )
        for n, (gap, times) in enumerate(rivals)
    }
    assert answer in (await read(changed(found, baselines={}, compared=compared), runtime)).text.split("Figures")[0]


async def test_text_from_outside_is_never_markup(runtime):
    crew = solo(ScriptedModel(lambda request: MARKUP))
    found = await evaluate(runtime, crew, [{"id": MARKUP, "task": MARKUP, "answer": 7}], baselines=["single"])

    def naming(text):
        trials = [changed(trial, detail=text, cause=text) for trial in found.results]
        own = {"name": text, "models": [text, text + "2"], "failures": {text: 1}, "results": trials}
        whole = {"scenario": text, "eval": text, "reason": text, "status": "stopped", "warnings": [text]}
        return changed(found, **own, **whole, baselines={text: changed(found.baselines["single"], **own)})

    hostile, harmless = await read(naming(MARKUP), runtime), await read(naming("x" * len(MARKUP)), runtime)
    assert hostile.tags == harmless.tags and MARKUP in hostile.text
    assert not {"script", "img", "link"} & set(hostile.tags)
    assert not {"src", "onerror"} & dict(hostile.attributes).keys()


async def test_an_eval_with_no_complete_case_still_has_a_page_and_a_sheet(runtime):
    crew = Crew(
        model=ScriptedModel(obliging), agents={"a": {}, "b": {}}, protocol={"type": "vote", "voters": ["a", "b"]}
    )
    found = await evaluate(runtime, crew, budget={"calls": 1}, concurrency=1, baselines=["single"])
    text = (await read(found, runtime)).text
    assert "no case is complete" in text and "0 of 3 cases" in text and found.reason in text and "None" not in text
    assert chart(found) == "" and len(cells(as_csv(found))) == 1


async def test_an_entrant_with_no_complete_case_is_in_the_table_but_not_the_chart(runtime):
    found = await evaluate(runtime, budget={"calls": 1}, concurrency=1, baselines=["single"])
    assert (found.cases, found.baselines["single"].cases) == (1, 0)
    assert "0/0" in (await read(found, runtime)).text and chart(found).count("<circle") == 1


async def test_a_page_keeps_to_its_limits_and_says_so(found, runtime, monkeypatch):
    many = changed(found, results=found.results[1:] * 60, failures={"number": 120}, runs=120, baselines={})
    shown = await read(many, runtime)
    assert shown.tags.count("article") == 100 and "the first 100 of 120 runs" in shown.text
    monkeypatch.setattr(page, "MOST_CHARACTERS", 5000)
    shown = await read(many, runtime)
    kept = shown.attributes.count(("class", "transcript"))
    assert 0 < kept < 10 and shown.text.count("no room for its transcript") == 100 - kept


async def test_a_run_that_has_left_the_store_keeps_its_failure(found):
    async with Runtime(":memory:") as empty:
        text = (await read(found, empty)).text
    assert "expected 3, found 1" in text and "no longer in the store" in text


async def test_the_page_gives_a_debates_figures(runtime):
    said = itertools.count()
    model = ScriptedModel(lambda request: obliging(request) | {"answer": str(next(said))})
    protocol = {"type": "debate", "debaters": ["a", "b"], "judge": "judge", "rounds": 1}
    found = await evaluate(runtime, Crew(model=model, agents=dict.fromkeys(["a", "b", "judge"]), protocol=protocol))
    assert "Debaters changed their answer 6 of 6 times" in (await read(found, runtime)).text


@pytest.mark.parametrize(
    ("usd", "tokens", "unit"), [(1, 9, "Dollars"), (None, 9, "Tokens"), (0, 9, "Tokens"), (None, 0, "Model calls")]
)
async def test_the_chart_puts_each_point_where_its_axes_say(found, usd, tokens, unit):
    def spending(score, times, usd):
        return changed(score, usage=Usage(calls=3 * times, input_tokens=tokens * times, usd=usd))

    single = spending(found.baselines["single"], 1, usd)
    svg = ElementTree.fromstring(chart(changed(spending(found, 4, 0 if usd == 0 else 4), baselines={"single": single})))
    texts = {each.text: each for each in svg.iter(f"{SVG}text")}
    ticks = [(float(t.lstrip("$")), float(e.get("x"))) for t, e in texts.items() if e.get("text-anchor") == "middle"]
    (_, left), (most, right) = ticks[0], ticks[-1]
    bottom, top = (float(texts[label].get("y")) - 4 for label in ("0%", "100%"))
    point = list(svg.iter(f"{SVG}circle"))[-1]
    assert f"{unit} for a case" in texts
    cost = {"Dollars": 4 / 3, "Tokens": 12, "Model calls": 4}[unit]
    assert (float(point.get("cx")) - left) / (right - left) * most == pytest.approx(cost, rel=0.01)
    assert (bottom - float(point.get("cy"))) / (bottom - top) == pytest.approx(1 / 3, rel=0.01)


@pytest.mark.parametrize("width", [330, 820])
async def test_labels_stay_in_the_chart_and_clear_of_each_other_and_of_the_points(found, width):
    chance = random.Random(1)
    for _ in range(50):
        rivals = {}
        for n in range(chance.randint(1, 12)):
            rate, usd = chance.choice([0, 1, chance.random()]), chance.choice([0, 1, chance.random()])
            name = chance.choice("W語<") * chance.randint(1, 60)
            figures = {"rate": rate, "interval": (rate * 0.8, min(1, rate + 0.1)), "usage": Usage(usd=usd)}
            rivals[str(n)] = changed(found.baselines["single"], name=name, **figures)
        svg = ElementTree.fromstring(chart(changed(found, compared=rivals), width=width))
        texts = [each for each in svg.iter(f"{SVG}text") if each.get("textLength")]
        spans = [[float(each.get(key)) for key in ("x", "y", "textLength")] for each in texts]
        labels = [(x, y - 12, x + length, y + 4) for x, y, length in spans]
        centres = [(float(each.get("cx")), float(each.get("cy"))) for each in svg.iter(f"{SVG}circle")]
        points = [(x - 6, y - 6, x + 6, y + 6) for x, y in centres]
        assert len(labels) == len(points) == len(rivals) + 2
        top = float(svg.get("viewBox").split()[1])
        assert all(box[0] >= 0 and box[1] >= top and box[2] <= width + 0.01 for box in labels)
        for a, b in [*itertools.combinations(labels, 2), *itertools.product(labels, points)]:
            assert a[2] <= b[0] + 0.01 or b[2] <= a[0] + 0.01 or a[3] <= b[1] or b[3] <= a[1]
