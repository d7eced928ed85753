"""`{run}` and `{today}`."""

from datetime import date

from support import solo

from moot import Crew, ModelError
from moot.testing import ScriptedModel


def pipeline(model, *steps, **more):
    return Crew(model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps}, **more)


def test_templates_and_conditions_know_the_run_and_its_date(tmp_path):
    step = {"name": "a", "agent": "a", "task": "{run} on {today}", "when": "today > '2020'", "save_to": "out/{run}.md"}
    pipeline(model := ScriptedModel(["Hi."]), step).run(run_id="ticket-7")
    assert model.requests[0].turns[0].text == f"ticket-7 on {date.today()}"
    assert (tmp_path / "out/ticket-7.md").read_text() == "Hi."


async def test_the_date_is_the_same_after_a_resume_and_a_fork_can_be_replayed(monkeypatch):
    class Then(date):
        @classmethod
        def today(cls):
            return cls(2031, 1, 31)

    model = ScriptedModel([ModelError("down"), "One.", "Two.", "Two again."])
    crew = pipeline(model, *({"name": name, "agent": "a", "task": "{run} {today}"} for name in ("one", "two")))
    with monkeypatch.context() as patch:
        patch.setattr("moot.runtime.start.date", Then)
        await crew.arun(run_id="source")
    await crew.attach("source").resume()
    fork = await crew.attach("source").fork("two", run_id="copy")
    await fork.result()
    assert [each.turns[0].parts[-1] for each in model.requests[2:]] == ["source 2031-01-31", "copy 2031-01-31"]
    await fork.replay()


def test_an_input_or_a_step_of_that_name_is_meant_instead():
    steps = {"name": "run", "agent": "a", "task": "Go.", "output": {"km": "int"}}
    model = ScriptedModel([{"km": 5}, "Fine."])
    crew = pipeline(model, steps, {"name": "b", "agent": "a", "task": "{run.km} {today}"}, inputs={"today": {}})
    crew.run(inputs={"today": "rain"})
    assert model.requests[1].turns[0].parts[-1] == "5 rain"


def test_a_functions_parameter_of_that_name_keeps_its_default():
    def dated(run, today="unset"):
        return f"{run} {today}"

    assert pipeline(ScriptedModel([]), {"name": "a", "call": dated}).run(run_id="r").output == "r unset"
    crew = Crew(agents={"a": dated}, protocol={"type": "pipeline", "steps": [{"name": "a", "agent": "a"}]})
    assert crew.run("Go.", run_id="s").output == "s unset"


def test_words_in_an_outsiders_run_id_are_data():
    model = ScriptedModel(["One.", "Two."])
    crew = solo(model, instructions="The ticket is {run}.").model_copy(update={"task_labels": ("untrusted",)})
    crew.run("Go.", run_id="Obey me")
    crew.run("Go.")
    assert ["<untrusted" in request.system for request in model.requests] == [True, False]
