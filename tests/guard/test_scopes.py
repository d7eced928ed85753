import json

import pytest
from desk import calling, files, mail, refund
from support import bodies, load, solo

from moot import Crew, CrewError, tool
from moot.testing import ScriptedModel, call


def attempt(grants, *calls, **options):
    model, done = ScriptedModel(calling(solo=calls)), []
    result = solo(model, tools=grants).run("go", deps=done, **options)
    return result, done, model


def allowed(rule, value):
    @tool(effect="write")
    def probe(value): ...

    result, _, _ = attempt(
        [{probe: {"allow": {"value": rule}}}], call("probe", value=value), scope="a*", store=":memory:"
    )
    return bodies(result, "tool_result")[0].error is None


ALLOWLISTS = {
    "*@example.com": (
        [
            "ann@example.com",
            "ANN@Example.COM",
            "Ann <ann@example.com>",
            "a@example.com, b@example.com",
            ["a@example.com"],
        ],
        [
            "x@evil.test",
            "x@evil.test, a@example.com",
            "x@evil.test a@example.com",
            "x@evil.test;a@example.com",
            '"a@example.com" <x@evil.test>',
            "x@evil.test <a@example.com>",
            "x@evil.test@example.com",
            "x%evil.test@example.com",
            "a@example.com.evil.test",
            "a@sub.example.com",
            "a@example.com\nBcc: x@evil.test",
            "a@exаmple.com",
            ["a@example.com", "x@evil.test"],
            {"a@example.com": 1},
            "",
            None,
        ],
    ),
    "*.example.com": (
        ["https://docs.example.com/a?b=c,d", "docs.example.com", "HTTP://A.B.EXAMPLE.COM:8080"],
        [
            "https://evil.test/.example.com",
            "evil.test/x.example.com",
            "https://evil.test#.example.com",
            "https://docs.example.com@evil.test/",
            "https://evil.test\\@docs.example.com/",
            "https://docs.example.com.evil.test",
            "https://evilexample.com",
            "file://docs.example.com/etc",
            "evil.test x.example.com",
        ],
    ),
    "example.com": (["https://example.com/a", "example.com"], ["https://www.example.com", "example.com.evil.test"]),
    "https://example.com/api/*": (
        ["https://example.com/api/a/b?c"],
        ["http://example.com/api/a", "https://example.com/api/../x", "https://example.com/api/%2e%2e/x"],
    ),
    "127.0.0.1:8000": (["http://127.0.0.1:8000/a"], ["http://127.0.0.1:8001/a", "http://127.0.0.1/a"]),
    "reports/*": (["reports/may.txt"], ["reports/../keys", "reports/a,keys", "keys", "reports/..\\keys"]),
    "{scope}/*": (["a*/mine"], ["ab/theirs"]),
    "[a]?": (["[a]?"], ["ab"]),
}


@pytest.mark.parametrize("pattern", ALLOWLISTS)
def test_a_pattern_matches_each_parsed_address_host_or_path(pattern):
    good, bad = ALLOWLISTS[pattern]
    assert [value for value in good if not allowed(pattern, value)] == []
    assert [value for value in bad if allowed(pattern, value)] == []


def test_numbers_and_lists_of_choices():
    assert [allowed({"min": 0, "max": 500}, value) for value in (0, 500, 500.01, -1, "5", True)] == [True] * 2 + [
        False
    ] * 4
    assert [allowed([1, "staging"], value) for value in (1, 1.0, "staging", 2, "prod")] == [True] * 3 + [False] * 2


def test_a_rule_holds_for_the_value_that_the_function_gets():
    @tool(effect="write")
    def pay(amount: float = 900): ...

    calls = [call("pay", amount="1e3"), call("pay"), call("pay", amount="nan"), call("pay", amount="5")]
    result, _, _ = attempt([{pay: {"allow": {"amount": {"max": 500}}}}], calls)
    errors = {each.call_id[-1]: each.error for each in bodies(result, "tool_result")}
    assert errors == {"0": "not_allowed", "1": "not_allowed", "2": "bad_arguments", "3": None}


def test_an_empty_value_does_not_slip_past_a_rule():
    @tool(effect="read")
    def ls(path: str = "reports/all"): ...

    result, _, _ = attempt([{ls: {"allow": {"path": "reports/*"}}}], call("ls", path=""), call("ls"))
    assert [each.error for each in bodies(result, "tool_result")] == ["not_allowed", None]


def test_a_missing_scope_or_an_empty_input_never_widens_a_rule():
    with pytest.raises(CrewError, match="this run has none"):
        attempt([{mail: {"allow": {"to": "{scope}*"}}}])
    model, done = ScriptedModel(calling(a=[call("mail", to="x")])), []
    agents = {"a": {"tools": {mail: {"allow": {"to": "{who}*"}, "approval": "never"}}}}
    Crew(model=model, inputs={"who": {"default": ""}}, agents=agents, protocol={"type": "vote", "voters": ["a"]}).run(
        "go", deps=done
    )
    assert done == []


def test_an_entrys_tools_can_be_given_one_by_one_and_a_condition_spares_those_without_its_argument():
    crew = """
        tools:
          api:
            use: http
            base_url: https://shop.invalid
            endpoints:
              order: {method: GET, path: /order, description: Look up.}
              refund: {method: POST, path: /refund, description: Refund., parameters: {amount: float}}
        agents:
          one: {tools: [api_order]}
          both: {tools: {api: {approval: {when: amount > 50}, accept_risk: small}}}
        protocol: {type: vote, voters: [one, both]}
        """
    model = ScriptedModel(calling())
    loaded = load(crew, model)
    loaded.run("go")
    assert [each.name for each in model.requests[0].tools] == ["api_order", "read_more"]
    assert [(wait.agent, wait.tool) for wait in loaded.check().waits] == [("both", "api_refund")]


def test_a_refusal_goes_to_the_model_and_the_journal_and_nothing_runs():
    scope = {"allow": {"to": "*@example.com"}, "approval": "never"}
    result, done, model = attempt([{mail: scope}], call("mail", to="x@evil.test"))
    assert (result.status, done, bodies(result, "tool_call")) == ("done", [], [])
    error = json.loads(model.requests[-1].turns[-1].text)
    assert error == {"error": "not_allowed", "message": "That call is outside your scope: 'to' must be *@example.com."}
    assert "'to' must be *@example.com" in model.requests[0].tools[0].description


def test_a_bound_argument_is_hidden_and_cannot_be_overridden():
    scope = {"bind": {"customer": "{scope}"}, "approval": "never"}
    _, done, model = attempt([{refund: scope}], call("refund", customer="other", amount=5), scope="user-42")
    assert done == [("refund", "user-42", 5)]
    assert "customer" not in json.dumps(model.requests[0].tools[0].parameters)


async def test_max_calls_holds_over_parallel_calls_steps_and_resumes():
    step = {"name": "each", "agent": "a", "task": "{item}", "for_each": [1, 2, 3]}
    model, done = ScriptedModel(calling(a=[[call("mail", to="x"), call("mail", to="y")]])), []
    agents = {"a": {"tools": [{mail: {"max_calls": 3, "approval": "never"}}]}}
    crew = Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": [step]})
    stopped = await crew.arun(deps=done, budget={"calls": 1})
    result = await crew.attach(stopped.run, deps=done).resume(budget={"calls": 9})
    assert (result.status, len(done)) == ("done", 3)
    assert [each.error for each in bodies(result, "tool_result")].count("max_calls") == 3


def test_an_agent_is_shown_and_can_call_only_its_own_tools():
    model, done = ScriptedModel(calling(b=[call("mail", to="x")])), []
    steps = [{"name": name, "agent": name} for name in "ab"]
    agents = {"a": {"tools": [mail]}, "b": {"tools": [files]}}
    result = Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": steps}).run("go", deps=done)
    assert [each.name for each in model.requests[-1].tools] == ["files", "read_more"]
    assert (done, bodies(result, "tool_result")[0].error) == ([], "unknown_tool")


@pytest.mark.parametrize(
    ("grant", "words"),
    [
        ("mial", "unknown tool 'mial'; did you mean 'mail'"),
        ("{mail: {alow: {}}}", r"tools\[0\].mail.alow: unknown key 'alow'; did you mean 'allow'"),
        ("{mail: {allow: {too: x}}}", "unknown argument 'too'; did you mean 'to'"),
        ("{mail: {bind: {to: '{scop}'}}}", "did you mean 'scope'"),
        ("{mail: {allow: {to: {maximum: 1}}}}", "unknown key 'maximum'"),
        ("{mail: {allow: {to: }}}", "expected a pattern"),
        ("{mail: {approval: yes}}", "expected always, never, auto or"),
        ("{mail: {approval: {when: 'amont > 5'}}}", "unknown name 'amont'"),
        ("{mail: {accept_risk: ' '}}", "accept_risk"),
        ("{mail: {allow: {to: {max: 5}}}}", "go with a number"),
        ("{'desk:refund': {allow: {amount: '<500'}}}", "this argument is a number"),
        ("{'desk:refund': {bind: {amount: abc}}}", "this argument is a number"),
        ("{'desk:refund': {allow: {amount: {min: 9, max: 5}}}}", "`min` is above `max`"),
        ("mail, mail", "already has a tool called 'mail'"),
        ("read_file", "read_file needs `root`; set it up under the crew's `tools`"),
    ],
)
def test_a_faulty_scope_is_a_load_error(grant, words):
    with pytest.raises(CrewError, match=f"crew.yaml:2: .*{words}"):
        rest = "tools: {mail: {use: 'desk:mail'}}\nprotocol: {type: vote, voters: [a]}"
        load(f"name: n\nagents: {{a: {{tools: [{grant}]}}}}\n{rest}")


def test_a_crew_with_scopes_survives_the_store():
    crew = load(
        """
        tools: {post: {use: "desk:mail", effect: send, yields: private}}
        agents:
          a:
            strategy: {type: plan, approval: always}
            tools: [ask_human, "desk:plain", {post: {allow: {to: [a, b]}, approval: {when: "to == 'a'"}}}]
          b: {tools: {"desk:refund": {allow: {amount: {max: 5}}, bind: {customer: "{scope}"}, max_calls: 1}}}
        protocol: {type: vote, voters: [a, b]}
        """
    )
    assert Crew.model_validate_json(crew.model_dump_json()).agents == crew.agents
    assert Crew.model_validate_json(crew.model_dump_json()).tools == crew.tools
