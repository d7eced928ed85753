"""The tree of turns, and that the views which draw it agree with a run's result."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import load, moot, obliging, solo

from moot import Crew, tool
from moot.core.messages import ModelReply, Usage
from moot.core.paths import StepPath
from moot.testing import ScriptedModel, call
from moot.views.patches import Patches
from moot.views.tree import Tree

NESTED = """
    agents: {a: {}, b: {}}
    protocol:
      type: pipeline
      steps:
        - {name: draft, agent: a, review: b}
        - {name: talk, protocol: {type: debate, debaters: [a, b], sides: {a: for, b: against}, rounds: 0}}
"""
THREE_CALLS = ModelReply(text="Done.", usage=Usage(calls=3, input_tokens=20, output_tokens=5))


@tool(effect="act")
def pay() -> str:
    return "paid"


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def keys(turn):
    return [child.key for child in turn.children]


def test_a_turn_is_nested_in_the_one_that_set_it_going():
    result = load(NESTED, ScriptedModel(obliging)).run("Go")
    tree = Tree(result.messages)
    assert keys(tree.root) == ["draft", "draft/review-1", "talk"]
    assert keys(tree.turns["talk"])[:2] == ["opening/a", "opening/b"]
    assert tree.root.usage == result.usage and not tree.drafts
    assert sum(turn.usage.calls for turn in tree.root.children) == result.usage.calls
    assert {turn.state(result.status) for turn in tree.root.children} == {"done"}


def test_a_turn_waits_with_its_subagent_and_each_call_has_its_outcome():
    model = ScriptedModel([call("unheard_of"), call("delegate", task="Pay"), call("pay")])
    result = solo(model, tools=[pay], subagents=True).run("Go")
    (work,) = Tree(result.messages).root.children
    (subagent,) = work.children
    assert (work.state(result.status), subagent.state(result.status)) == ("waiting", "waiting")
    assert subagent.speaker == "solo's subagent" and (work.usage.calls, subagent.usage.calls) == (3, 1)
    tools = [(bool(each.start), bool(each.end)) for each in work.calls if each.kind == "tool_call"]
    assert tools == [(False, True), (True, False)]  # one was refused, and the other is under way
    assert [(each.kind, bool(each.end)) for each in subagent.calls] == [("model_call", True), ("approval", False)]


async def test_a_fork_did_not_pay_for_the_turns_that_it_copied():
    source = await Crew.load("debate", model=ScriptedModel(obliging)).start("Cars")
    await source.result()
    result = await (await source.fork("rebuttal-1")).result()
    tree = Tree(result.messages)
    assert tree.root.usage == result.usage and tree.fork.fork_of == source.id
    assert (tree.turns["opening/pro"].usage.calls, tree.turns["rebuttal-1/pro"].usage.calls) == (0, 1)


def test_every_view_counts_the_further_calls_that_a_member_reports(spans):
    result = solo(ScriptedModel([THREE_CALLS])).run("Go", run_id="r")
    patch = Patches().patch(result.messages)
    assert result.usage.calls == 3
    assert [each["usage"] for each in (*patch["turns"], *patch["calls"], patch)] == [result.usage] * 3
    assert sum(span.attributes.get("moot.calls", 0) for span in spans()) == 3
    assert "3 calls" in result._repr_html_()
    for format in ("text", "md", "html"):
        assert moot("show", "r", "--calls", "--format", format).stdout.count("3 calls") == 2  # the run's, the call's


def test_a_review_does_not_reopen_the_span_of_its_draft(spans):
    load(NESTED, ScriptedModel(obliging)).run("Go")
    steps = [span.attributes.get("moot.step") for span in spans()]
    assert steps.count("draft") == 1 and "draft/review-1" in steps


async def test_patches_give_a_page_each_draft_once_however_late_it_joins():
    messages = [each async for each in solo(ScriptedModel(["Hello"])).stream("Go", deltas=True)]
    written = next(place for place, message in enumerate(messages) if message.kind == "delta")
    patches = Patches(messages[:written])
    rejoined, streamed = patches.patch([]), patches.patch([messages[written]])
    assert [(turn["step"], turn["draft"]) for turn in rejoined["turns"]] == [("work", "")] and not rejoined["messages"]
    assert streamed["deltas"] == [("work", "Hello")] and not streamed["turns"]
    stopped = patches.patch([], "interrupted")
    assert [(turn["state"], turn["draft"]) for turn in stopped["turns"]] == [("unfinished", "Hello")]


@pytest.mark.parametrize(
    ("step", "note"),
    [
        ("draft/#saved", ("saved", "draft")),
        ("talk/#quotations/opening/pro", ("quotations", "talk/opening/pro")),
        ("#stop", ("stop", "")),
        ("draft#call", None),
    ],
)
def test_a_note_names_the_step_that_it_is_about(step, note):
    assert StepPath(step).note == note
