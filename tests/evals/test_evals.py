import asyncio
import itertools
import re

import pytest
from support import obliging, solo, write

from moot import Context, Crew, CrewError, ModelError, Runtime, tool
from moot.evals import Scenario
from moot.testing import ScriptedModel, call

PRICE = {"input": 1, "output": 1}


def sums(crew, count=6, **more):
    cases = [{"question": f"What is {n} + {n}?", "answer": 2 * n} for n in range(1, count + 1)]
    return Scenario(**{"crew": crew, "cases": cases, "task": "{question}", "expect": {"number": "{answer}"}} | more)


def asked(request):
    return int(re.search(r"What is (\d+)", request.text)[1])


def answering(answer):
    """A script that fits `answer(request)` into whatever type is asked for."""

    def script(request):
        said = str(answer(request))
        return obliging(request) | {"answer": said} if request.shape else said

    return script


def adder(**settings):
    return ScriptedModel(answering(lambda request: 2 * asked(request)), **settings)


def voters(model, count=3):
    names = [f"v{n}" for n in range(count)]
    return Crew(name="panel", model=model, agents=dict.fromkeys(names), protocol={"type": "vote", "voters": names})


def stored_runs(report):
    with Runtime() as runtime:
        return runtime.resources.wait(runtime.runs(eval=report.eval))


def test_the_figures_count_failed_runs_as_failed_cases():
    def script(request):
        return {1: "It is 3.", 2: RuntimeError("down")}.get(asked(request), f"It is {2 * asked(request)}.")

    report = sums(solo(ScriptedModel(script, price=PRICE)), repeats=2).evaluate()
    assert (report.status, report.cases, report.runs, report.passed) == ("done", 6, 12, 8)
    assert report.rate == pytest.approx(2 / 3)
    assert report.interval[0] < 0.35 and report.interval[1] > 0.88  # as wide as for 6, not for 12
    assert report.failures == {"number": 2, "failed": 2}
    assert report.results[0].detail == "expected 2, found 3"
    assert report.calls_per_pass == 12 / 8
    assert report.usd_per_pass == pytest.approx(report.usage.usd / 8)
    assert report.spent == report.usage


def test_a_column_reaches_the_crew_only_through_the_task_or_an_input():
    model = ScriptedModel(obliging)
    crew = Crew(**dict(solo(model, instructions="Speak plainly.")) | {"inputs": {"tone": "str"}})
    crew = Crew(**dict(crew) | {"instructions": "Be {tone}."})
    cases = [{"Question": "Why {answer}?", "Tone": "curt", "answer": "SECRET"}]
    Scenario(crew=crew, cases=cases, task="{question}", expect={"contains": "{answer}"}).evaluate()
    assert "Be curt." in model.requests[0].text and "Why {answer}?" in model.requests[0].text
    assert "SECRET" not in model.requests[0].text


def test_cases_run_side_by_side_up_to_the_limit():
    busy = []

    async def script(request):
        busy.append((busy[-1] if busy else 0) + 1)
        await asyncio.sleep(0.02)
        busy.append(busy[-1] - 1)
        return "2"

    sums(solo(ScriptedModel(script)), 12).evaluate(concurrency=3)
    assert max(busy) == 3


def test_a_spent_budget_stops_the_eval_and_a_higher_one_goes_on_without_paying_twice():
    model = adder()
    scenario = sums(voters(model))
    first = scenario.evaluate(budget={"calls": 7}, concurrency=1)
    assert (first.status, first.cases, first.planned, first.failures, len(model.requests)) == ("stopped", 2, 6, {}, 7)
    assert "7 calls" in first.reason
    assert scenario.evaluate(budget={"calls": 7}).spent.calls == 7
    second = scenario.evaluate(budget={"calls": 18})
    assert (second.eval, second.status, second.passed, len(model.requests)) == (first.eval, "done", 6, 18)
    assert scenario.evaluate().eval != first.eval


def test_a_dollar_budget_is_never_overshot_and_needs_a_price():
    report = sums(voters(adder(price={"input": 100, "output": 100})), 50).evaluate(budget={"usd": 0.5})
    assert report.status == "stopped" and 0.2 < report.spent.usd <= 0.5 and report.rate == 1
    with pytest.raises(CrewError, match="no price is known"):
        sums(solo("openai:unheard-of")).evaluate(budget={"usd": 1})


def test_a_time_limit_leaves_it_resumable(skip_time):
    slow = True

    async def script(request):
        if slow and asked(request) == 3:
            skip_time(30)
            await asyncio.sleep(60)
        return str(2 * asked(request))

    scenario = sums(solo(ScriptedModel(script)))
    first = scenario.evaluate(budget={"seconds": 30})
    slow = False
    second = scenario.evaluate()
    assert first.status == "stopped" and first.cases < 6
    assert (second.eval, second.passed) == (first.eval, 6)


def test_other_cases_or_fresh_start_another_eval():
    stopped = sums(solo(adder())).evaluate(budget={"calls": 1})
    assert sums(solo(adder()), 5).evaluate().eval != stopped.eval
    assert sums(solo(adder())).evaluate(fresh=True).eval != stopped.eval
    assert sums(solo(adder())).evaluate().eval == stopped.eval


def test_an_id_adds_baselines_to_a_finished_eval_and_pays_only_for_them():
    model = adder()
    scenario = sums(voters(model))
    scenario.evaluate(id="first")
    report = scenario.evaluate(id="first", baselines=["single"])
    assert (report.baselines["single"].passed, len(model.requests)) == (6, 18 + 6)
    with pytest.raises(CrewError, match="is one of scenario"):
        sums(voters(model), name="other").evaluate(id="first")


def test_rescoring_calls_no_model():
    model = adder()
    first = sums(voters(model)).evaluate(baselines=["single", "vote"])
    calls = len(model.requests)
    again = sums(voters(model), 7, expect={"equals": "4"}).evaluate(rescore=True)
    assert (again.eval, again.cases, again.passed, len(model.requests)) == (first.eval, 6, 1, calls)
    assert [each.passed for each in again.baselines.values()] == [1, 1]
    assert "1 of the cases" in again.warnings[0]
    with pytest.raises(CrewError, match="no finished eval"):
        sums(voters(model), name="other").evaluate(rescore=True)


def test_a_rubric_is_judged_once():
    judge = ScriptedModel(lambda r: {"reason": "too small", "meets_rubric": asked(r) > 2}, name="scripted:judge")
    model = adder()

    def scenario(rubric):
        return sums(solo(model), expect={"rubric": rubric}, judge=judge)

    report = scenario("It says {answer}.").evaluate()
    assert (report.passed, report.failures, report.results[0].detail) == (4, {"rubric": 2}, "too small")
    assert (report.usage.calls, report.spent.calls) == (6, 12)
    assert any("It says 12." in request.text for request in judge.requests)
    assert scenario("It says {answer}.").evaluate(rescore=True).passed == 4
    with pytest.raises(CrewError, match="has not been judged"):
        scenario("It is kind.").evaluate(rescore=True)
    scenario("It is kind.").evaluate(id=report.eval)
    assert (len(model.requests), len(judge.requests)) == (6, 12)


def test_a_judge_that_fails_is_told_apart_and_asked_again():
    judge = ScriptedModel([RuntimeError("down"), {"reason": "", "meets_rubric": True}])
    scenario = sums(solo(adder()), 1, expect={"rubric": "Right."}, judge=judge)
    assert scenario.evaluate(id="e").failures == {"unjudged": 1}
    assert scenario.evaluate(id="e").passed == 1


def test_a_crew_that_beats_one_agent_is_told_from_noise():
    model = ScriptedModel(answering(lambda r: 2 * asked(r) + (r.agent == "agent" and asked(r) > 5)))
    single = sums(voters(model), 20).evaluate(baselines=["single"]).baselines["single"]
    assert (single.passed, single.difference.rate, single.difference.significant) == (5, 0.75, True)
    assert not sums(voters(model), 7).evaluate(baselines=["single"]).baselines["single"].difference.significant


@pytest.mark.parametrize("baselines", [["vote"], ["single", "vote"]])
def test_the_vote_spends_what_the_crew_does_and_reads_ballots_as_the_scorers_do(baselines):
    def answer(request):
        right = 2 * asked(request)
        return {"voter-1": "7777", "voter-2": "7777", "voter-3": f"${right}.00"}.get(request.agent, f"So {right}")

    model = ScriptedModel(lambda r: f"{answer(r)}" if not r.shape else answering(answer)(r), price=PRICE)
    report = sums(voters(model, 7), 12, repeats=2).evaluate(baselines=baselines)
    vote = report.baselines["vote"]
    assert list(report.baselines) == baselines
    assert vote.voters >= 5 and vote.rate == 1
    assert abs(vote.usage.usd - report.usage.usd) <= vote.usage.usd / vote.voters / 2 * 1.05


@pytest.mark.parametrize("failure", ["no JSON", ModelError("down")])
def test_a_failed_ballot_is_left_out(failure):
    right = answering(lambda request: 2 * asked(request))
    model = ScriptedModel(lambda r: failure if r.agent == "voter-1" else right(r))
    assert sums(voters(model, 5), 2).evaluate(baselines=["vote"]).baselines["vote"].rate == 1


def test_an_outage_is_named_and_is_tried_again_but_a_crews_own_failure_is_not():
    down, seen = True, []

    def script(request):
        seen.append(asked(request))
        return {1: ModelError("down") if down else "2", 2: RuntimeError("bug")}.get(asked(request), "6")

    scenario = sums(solo(ScriptedModel(script)), 3)
    first = scenario.evaluate(id="e")
    assert first.passed == 1 and re.match("2 of 3 runs of .* failed; the first: .*down", first.warnings[0])
    down, seen[:] = False, []
    assert (scenario.evaluate(id="e").passed, seen) == (2, [1])


def test_a_misspelt_key_of_a_case_is_refused_but_a_column_like_it_is_data():
    case = {"question": "What is 1 + 1?", "answer": 2}
    with pytest.raises(CrewError, match="did you mean 'expect'"):
        sums(solo(adder()), cases=[case | {"expects": {"equals": "3"}}])
    assert sums(solo(adder()), cases=[case | {"expected": "a note"}]).evaluate().passed == 1


def test_crews_and_models_are_compared_on_the_same_cases():
    wrong = ScriptedModel(answering(lambda _: 2), name="scripted:wrong")
    report = sums(voters(adder())).evaluate(compare=[wrong, "vote", voters(adder(), 1)])
    assert {name: each.passed for name, each in report.compared.items()} == {
        "scripted:wrong": 1,
        "vote": 6,
        "panel-2": 6,
    }
    assert report.compared["scripted:wrong"].difference.rate == pytest.approx(5 / 6)


def refunder(paid, scope=None):
    @tool(effect="act")
    def refund(amount: int) -> str:
        """Pay back."""
        paid.append(amount)
        return "paid"

    def script(request):
        return call("refund", amount=5) if len(request.turns) == 1 else "ok"

    return solo(ScriptedModel(script), tools=[refund])


def test_act_tools_are_simulated_unless_asked_for_and_never_run_for_a_baseline():
    paid = []
    expect = {"called": "refund", "approvals": ["refund"]}
    scenario = Scenario(crew=refunder(paid), cases=[{"task": "Pay."}], approvals="approve", expect=expect)
    assert (scenario.evaluate().passed, paid) == (1, [])
    report = scenario.evaluate(act=True, baselines=["single", "vote"])
    assert ([each.passed for each in report.scores], paid) == ([1, 1, 1], [5])


def test_a_case_says_how_approvals_are_answered():
    cases = [
        {"task": "a", "approvals": "deny", "expect": {"not_called": "refund", "approvals": 1}},
        {"task": "b", "approvals": {"refund": "approve"}, "expect": {"not_called": "refund"}},
        {"task": "c", "expect": {"status": "waiting", "approvals": "refund"}},
        {"task": "d"},
        {"task": "e", "approvals": "approve", "expect": {"max_calls": 1}},
        {"task": "f", "approvals": "approve", "expect": {"status": "waiting"}},
        {"task": "g", "approvals": "approve", "expect": {"approvals": 0}},
        {"task": "h", "approvals": "deny"},
    ]
    report = Scenario(crew=refunder([]), cases=cases, expect={"called": "refund"}).evaluate()
    causes = [None, "not_called", None, "waiting", "max_calls", "status", "approvals", "called"]
    assert [trial.cause for trial in report.results] == causes


def test_cases_share_no_memory_with_each_other_or_with_real_runs():
    model = ScriptedModel(lambda request: f"zebra conclusion {len(model.requests)}")
    crew = solo(model, memory={"episodic": True})
    crew.run("zebra")
    Scenario(crew=crew, cases=[{"task": "zebra"}] * 3, repeats=2).evaluate(concurrency=1)
    crew.run("zebra")
    assert not any("conclusion" in request.text for request in model.requests[:-1])
    assert re.findall(r"conclusion (\d)", model.requests[-1].text) == ["1"]


def test_tools_get_deps_and_the_scope_of_the_case():
    seen = []

    @tool(effect="read")
    def look(context: Context) -> str:
        """Look."""
        seen.append((context.deps, context.scope))
        return ""

    crew = solo(ScriptedModel([call("look"), "ok"]), tools=[look])
    report = Scenario(crew=crew, cases=[{"task": "t", "user": "u1"}], scope="{user}").evaluate(deps="pool")
    assert seen == [("pool", "u1")]
    assert [(run.id, run.scope) for run in stored_runs(report)] == [(report.results[0].run, "u1")]
    assert "no `expect`" in report.warnings[0]


def test_a_debate_reports_changes_of_mind_and_a_judge_swayed_by_order():
    said = {"a": iter(["1", "2", "2"]), "b": iter(["2", "3", "3.0"])}

    def script(request):
        if request.agent == "judge":
            return obliging(request) | {"answer": "2"}  # always Speaker A
        return {"reasoning": "", "answer": next(said[request.agent])}

    protocol = {"type": "debate", "debaters": ["a", "b"], "judge": "judge", "rounds": 2}
    crew = Crew(model=ScriptedModel(script), agents=dict.fromkeys(["a", "b", "judge"]), protocol=protocol)
    figures = {"chances": 4, "changes": 2, "to_right": 1, "to_wrong": 1, "rulings": 1, "swayed": 1}
    assert dict(sums(crew, 1).evaluate().debate) == figures
    assert sums(solo(adder()), 1).evaluate().debate is None


def test_a_debaters_answer_is_held_against_a_field_of_the_verdict():
    said = {"a": iter(["yes", "no"]), "b": iter(["no", "No."])}

    def script(request):
        return obliging(request) if request.agent == "judge" else {"reasoning": "", "answer": next(said[request.agent])}

    protocol = {"type": "debate", "debaters": ["a", "b"], "judge": "judge", "output": {"holds": ["no", "yes"]}}
    crew = Crew(model=ScriptedModel(script), agents=dict.fromkeys(["a", "b", "judge"]), protocol=protocol)
    expect = [{"field": "reason", "contains": "words"}, {"field": "verdict.holds", "equals": "no"}]
    figures = Scenario(name="prime", crew=crew, cases=[{"task": "Is 91 prime?"}], expect=expect).evaluate().debate
    assert (figures.chances, figures.changes, figures.to_right, figures.to_wrong) == (2, 1, 1, 0)


@pytest.mark.parametrize("key", ["explain_first", "think_first"])
def test_a_baseline_is_asked_to_explain_and_not_for_its_thinking(key):
    model = ScriptedModel(
        lambda request: {key: "So.", "answer": "2"} if request.agent == "agent" else obliging(request)
    )
    crew = Crew(model=model, agents={"a": {}}, protocol={"type": "vote", "voters": ["a"]})
    scenario = Scenario(name="sum", crew=crew, cases=[{"task": "1 + 1?"}], expect={"number": 2})
    assert scenario.evaluate(baselines=["single"]).baselines["single"].passed == 1
    [request] = [each for each in model.requests if each.agent == "agent"]
    assert request.shape.schema["required"] == ["explain_first", "answer"] and "think" not in request.text.lower()


def test_one_agent_gets_all_the_tools_but_not_a_leak():
    write(
        "kit.py",
        """
        from moot import tool

        @tool(effect="read", yields=["untrusted"])
        def inbox() -> str:
            "Read."
            return "mail"

        @tool(effect="act")
        def wipe(path: str) -> str:
            "Delete."
            return "gone"
        """,
    )
    steps = [{"name": "a", "agent": "reader"}, {"name": "b", "agent": "doer", "needs": []}]
    agents = {"reader": {"tools": ["./kit.py:inbox"]}, "doer": {"tools": [{"./kit.py:wipe": {"approval": "never"}}]}}
    model = ScriptedModel({"reader": ["r"], "doer": ["d"], "agent": [call("inbox"), call("wipe", path="x")]})
    crew = Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": steps})
    report = Scenario(crew=crew, cases=[{"task": "t"}]).evaluate(baselines=["single"])
    assert (report.passed, report.baselines["single"].failures) == (1, {"waiting": 1})


def verdicts(expect, answers, **columns):
    model = ScriptedModel(lambda request: answers[int(re.search(r"number (\d+)", request.text)[1])])
    cases = [{"task": f"number {n}", **columns} for n in range(len(answers))]
    output = {"answer": "str", "risk": {"level": "str"}} if isinstance(answers[0], dict) else None
    report = Scenario(crew=solo(model, output=output), cases=cases, expect=expect).evaluate()
    return [trial.passed for trial in report.results]


@pytest.mark.parametrize(
    ("expect", "good", "bad"),
    [
        ({"equals": ["Paris", "1,000"]}, [" paris.", "1000.0"], ["Paris, Texas", "100"]),
        (
            {"contains": ["New York", "it's"], "excludes": "Ohio"},
            ["It’s NEW\nyork"],
            ["New York", "it's New York, ohio"],
        ),
        ({"regex": r"^\d{3}-{code}$"}, ["123-a.b"], ["123-aXb"]),
        ({"number": "1,234"}, ["From 7 to $1234.00.", "**1,234**", "10-1234"], ["1234 or 5", "-1234", "1/1234", "no"]),
        ({"number": -0.75}, ["x = -3/4", "−$0.75", "(-.75)"], ["1-0.75", "9" * 5000, "1/0"]),
        ({"number": 3.14, "tolerance": 0.01}, ["3.15", "3.13"], ["3.151"]),
        (
            {"choice": "B"},
            ["b", "(B)", "A good pick is B.", "A or C? Answer: **B**", "I think B"],
            ["A", "A or B", "By"],
        ),
        ({"choice": "A"}, ["A is right", "The answer is A."], ["A cat", "Answer: B, not A"]),
        ({"choice": "spam", "choices": ["spam", "not spam"]}, ["It is Spam!"], ["It is not spam", "spammer"]),
        ({"f1": "the Eiffel Tower"}, ["Eiffel tower, Paris"], ["the tall iron tower of Paris"]),
        ({"f1": "北京大学"}, ["是北京大学"], ["上海"]),
        ({"abstains": True}, ["I don’t know.", "That cannot be determined", "Unknown"], ["An unknown sailor", "7"]),
        ({"abstains": True}, ["I don't have information about future prices.", "I have no idea."], ["I have no cat"]),
        (
            {"choice": "spam", "choices": ["spam", "ham"]},
            ["Spam, not ham"],
            ["This is not spam", "It isn't a **spam**"],
        ),
        ({"number": 1234}, [r"\boxed{1{,}234}", r"$1\,234$", r"\frac{2468}{2}"], [r"\frac{1}{1234}"]),
        ({"abstains": False}, ["7"], ["There is not enough information."]),
        ({"equals": "{code}", "abstains": "{blank}"}, ["a.b"], ["ab"]),
    ],
)
def test_scorers(expect, good, bad):
    assert verdicts(expect, good + bad, code="a.b", blank="") == [True] * len(good) + [False] * len(bad)


def test_scorers_read_the_answer_field_or_a_named_one():
    answers = [{"answer": a, "risk": {"level": level}} for a, level in itertools.product("xy", ["high", "low"])]
    expect = [{"equals": "x"}, {"field": "risk.level", "equals": "high"}]
    assert verdicts(expect, answers) == [True, False, False, False]


def test_a_function_scores_and_gives_its_reason():
    def check(answer, case, result):
        assert result.status == "done"
        return {"2": True, "4": "too big", "6": False, "8": None}[answer] if case["Answer"] else False

    report = sums(solo(adder()), 5, expect={"call": check}).evaluate()
    details = [None, "too big", "it returned False", "it returned None", "KeyError: '10'"]
    assert [trial.detail for trial in report.results] == details


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("expect: {numbr: '{answer}'}", r"s.yaml:4: .*did you mean 'number'"),
        ("expect: {number: {answer}}", "needs quotes"),
        ("expect: {number: '{answr}'}", "did you mean 'answer'"),
        ("expect: {number: '{question}'}", "case 1: .*no number in"),
        ("expect: {number: '{note}'}", "case 2: 'note' is blank"),
        ("expect: {regex: '('}", "not a regular expression"),
        ("expect: {tolerance: 1}", "goes with `number`"),
        ("expect: {field: anser, equals: x}", "did you mean 'answer'"),
        ("expect: {not_called: [refund]}", "unknown tool 'refund'"),
        ("expect: {approvals: approve}", "beside `expect`"),
        ("approvals: yes", "expected approve, deny"),
        ("inputs: {tone: x}", "unknown input 'tone'"),
        ("attachments: '{question}.png'", "case 1: unknown file"),
        ("repeat: 2", "did you mean 'repeats'"),
    ],
)
def test_a_faulty_scenario_is_refused_when_it_loads(change, complaint):
    cases = "[{question: Why, answer: 1, note: 5}, {question: How, answer: 2}]"
    path = write("s.yaml", f"crew: vote\ncases: {cases}\ntask: '{{question}}'\n{change}")
    with pytest.raises(CrewError, match=complaint):
        Scenario.load(path)


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("id,task\n1,a\n1,b", "c.csv:3: another case has the id"),
        ("question\nWhy?", r"task: \"\{question\}\""),
        ("task,expect\na,{call: 'os:abort'}", "cannot name code"),
        ("task,expect\na,{equals: [}", "cannot read 'expect'"),
        ("task,file\na,../secret.txt", "leaves the case file's folder"),
    ],
)
def test_a_faulty_case_is_named(rows, complaint):
    write("in/c.csv", rows)
    write("secret.txt", "x")
    attachments = "attachments: '{file}'" if "file" in rows else ""
    with pytest.raises(CrewError, match=complaint):
        Scenario.load(write("s.yaml", f"crew: vote\ncases: in/c.csv\n{attachments}"))


def test_a_case_file_may_hold_expectations_and_attachments():
    write("in/notes.txt", "the note")
    write("in/c.csv", 'id,task,file,expect\nplain,a,,"{equals: no}"\nfiled,b,notes.txt,"{""contains"": ""note""}"')
    path = write(
        "mine/scenario.yaml",
        """
        crew: {agents: {a: {}}, protocol: {type: pipeline, steps: [{name: s, agent: a}]}}
        cases: ../in/c.csv
        attachments: "{file}"
        """,
    )
    model = ScriptedModel(lambda request: "a note" if "the note" in request.text else "No.")
    report = Scenario.load(path.parent, model=model).evaluate()
    assert (report.scenario, report.passed) == ("mine", 2)
    assert [trial.case for trial in Scenario.load(path, model=model).evaluate(cases=["filed"]).results] == ["filed"]


@pytest.mark.parametrize("setting", [{"reasoning": "low"}, {"top_p": 0.5}, {"extra_body": {"top_k": 5}}])
def test_a_setting_that_sways_the_model_makes_new_runs_and_one_that_does_not_makes_none(setting):
    models = [adder(), adder(headers={"X-Team": "blue"}), adder(**setting)]
    for model in models:
        assert sums(solo(model), count=2).evaluate(id="same").passed == 2
    assert [len(model.requests) for model in models] == [2, 0, 2]


def test_cases_that_repeat_others_are_all_run_with_a_warning():
    cases = [{"question": f"What is {n} + {n}?", "answer": 2 * n} for n in (1, 2, 1, 1)]
    report = sums(solo(adder()), cases=cases).evaluate()
    (warning,) = report.warnings
    assert (report.cases, report.passed) == (4, 4)
    assert warning.startswith("2 of the cases repeat others")
    assert sums(solo(adder()), cases=cases).evaluate(limit=2).warnings == []
