import pytest
from desk import files, mail, plain, refund, web
from support import load, obliging, solo, write

from moot import Crew, Protocol, tool
from moot.core.errors import ModelError
from moot.testing import ScriptedModel

NEVER = {"approval": "never"}


@tool(effect="act")
def transfer(account: int, amount: float): ...


def relay(*grants, researcher=(web,)):
    steps = [{"name": "facts", "agent": "researcher"}, {"name": "draft", "agent": "writer"}]
    agents = {"researcher": {"tools": researcher}, "writer": {"tools": grants}}
    return Crew(agents=agents, protocol={"type": "pipeline", "steps": steps})


def test_an_unsafe_flow_is_a_path_with_remedies():
    (flow,) = relay({mail: NEVER}).check().unsafe
    assert flow.path == ["web", "researcher", "writer", "mail"]
    assert "limit `to`, `cc` with `allow` or `bind`" in str(flow)


def test_a_leak_names_both_sources():
    (flow,) = relay({web: NEVER}, researcher=[files]).check().unsafe
    assert (flow.path, flow.private_path) == (["web", "writer", "web"], ["files", "researcher", "writer", "web"])


@pytest.mark.parametrize(
    ("tool", "scope", "verdict"),
    [
        (mail, {}, "waits"),
        (mail, {"approval": "always"}, "waits"),
        (mail, {"allow": {"to": "a@x.org", "cc": "a@x.org"}}, "waits"),
        (mail, {"approval": {"when": "to != 'a'"}}, "unsafe"),
        (mail, NEVER | {"allow": {"to": "*@example.com"}}, "unsafe"),
        (mail, NEVER | {"allow": {"to": "*@example.com", "cc": []}}, "runs"),
        (mail, NEVER | {"allow": {"to": "*@example.com"}, "bind": {"cc": None}}, "runs"),
        (mail, NEVER | {"bind": {"to": "{task}", "cc": None}}, "unsafe"),
        *(
            (mail, NEVER | {"allow": {"to": ["a@x.org", wide], "cc": []}}, "unsafe")
            for wide in ("*", "**", "*@*", "*.*", "*@*.com", "*@*.co.uk", "a@*", "https://*", "example.com*")
        ),
        (mail, NEVER | {"accept_risk": "A test inbox."}, "runs"),
        (refund, NEVER | {"allow": {"amount": {"max": 5}}}, "unsafe"),
        (refund, NEVER | {"bind": {"customer": "{scope}"}}, "runs"),
        (transfer, NEVER | {"allow": {"amount": {"max": 5}}}, "unsafe"),
        (transfer, NEVER | {"allow": {"account": [7], "amount": {"min": 0}}}, "unsafe"),
        (transfer, NEVER | {"allow": {"account": [7], "amount": {"max": 5}}}, "runs"),
        (plain, {}, "waits"),
        (plain, NEVER, "unsafe"),
        (web, NEVER, "runs"),
    ],
)
def test_what_counts_as_safe(tool, scope, verdict):
    report = relay({tool: scope}).check()
    assert ("unsafe" if report.unsafe else "waits" if report.waits else "runs") == verdict
    assert bool(report.accepted) == ("accept_risk" in scope)


def test_a_flow_is_followed_into_a_nested_crew_and_through_files():
    write(
        "inner.yaml",
        'agents: {clerk: {tools: [{"desk:mail": {approval: never}}]}}\nprotocol: {type: vote, voters: [clerk]}',
    )
    crew = load(
        """
        tools: {save: {use: write_file, root: ./work/notes}, read: {use: read_file, root: ./work}}
        agents: {scout: {tools: ["desk:web", save]}, reader: {tools: [read]}}
        protocol:
          type: pipeline
          steps:
            - {name: a, agent: scout}
            - {name: b, agent: reader, needs: []}
            - {name: team, crew: ./inner.yaml, needs: b}
        """
    )
    assert crew.check().unsafe[0].path == ["web", "scout", "save", "read", "reader", "team/clerk", "mail"]


@pytest.mark.parametrize(("name", "calls"), [("debate", 6), ("research", 3), ("team", 6), ("vote", 3)])
def test_the_calls_of_a_run_that_goes_well(name, calls):
    assert Crew.load(name).check().expected_calls == calls


def test_the_bound_on_calls_is_reached_by_the_worst_model():
    attempts = iter([ModelError("busy", retry=True, retry_after=0), "not json"] * 3)
    crew = solo(ScriptedModel(lambda request: next(attempts), retries=1), output={"n": "int"})
    assert crew.run("go").usage.calls == crew.check().bound.calls == 6


def bound(model, **budget):
    return Crew(model=model, agents={"a": {}}, protocol={"type": "vote", "voters": ["a"]}, budget=budget).check().bound


def test_the_bound_is_the_smaller_of_budget_and_structure_or_unknown():
    model = {
        "name": "openai:own",
        "retries": 0,
        "context_window": 900,
        "max_tokens": 100,
        "price": {"input": 1, "output": 11},
    }
    assert bound(model).model_dump() == {"calls": 3, "tokens": 3000, "usd": 0.006}
    assert bound(model, calls=2).model_dump() == {"calls": 2, "tokens": 2000, "usd": 0.004}
    assert bound(model, tokens=100).model_dump() == {"calls": 3, "tokens": 100, "usd": 0.0011}
    assert bound(model, usd=0.001).usd == 0.001
    assert bound("openai:own").model_dump() == {"calls": 12, "tokens": None, "usd": None}
    assert bound(None, tokens=5).model_dump() == {"calls": 12, "tokens": 5, "usd": None}
    assert bound("local:tiny").usd == 0
    assert bound({"name": "openai:gpt-5.5", "fallback": "anthropic:claude-sonnet-4-6"}).calls == 24
    assert bound("anthropic:claude-sonnet-4-6").usd > 0


def test_without_an_outline_only_budgets_bound_a_run():
    class Free(Protocol):
        async def play(self, run, task): ...

    model = ScriptedModel(obliging)
    report = Crew(model=model, agents={"a": {}}, protocol=Free()).check()
    assert (report.expected_calls, report.bound.calls) == (None, 500)
    assert Crew(model=model, agents={"a": {"budget": {"calls": 7}}}, protocol=Free()).check().bound.calls == 7


def test_what_a_tool_lacks_on_this_machine_is_a_warning():
    crew = load(
        "tools: {r: {use: read_file, root: ./gone}}\nagents: {a: {tools: r}}\nprotocol: {type: vote, voters: [a]}"
    )
    assert "gone" in crew.check().warnings[0]
