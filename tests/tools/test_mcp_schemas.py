"""The schemas, names and results that MCP servers really send."""

import json
import re

import pytest
from loopback import crew_with, errors, reply, use
from mcp import types
from mcp_servers import Echo, serving
from support import bodies

from moot.testing import call

pytest_plugins = ["site_fixtures"]

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


@pytest.fixture(scope="module")
def running():
    echo = Echo()
    with serving(echo.server.streamable_http_app()) as url:
        echo.settings = {"mcp": {"url": f"{url}/mcp"}}
        yield echo


@pytest.fixture
def echo(running):
    running.schemas, running.results, running.calls = {}, {}, []
    return running


def takes(*required, **properties):
    return {"properties": properties, "required": list(required)}


def matching(pattern, good, bad):
    return takes(a=TEXT | {"pattern": pattern}), {"a": good}, {"a": bad}


# A schema, a call that fits it, and one that does not.
SCHEMAS = {
    "letters": matching(r"^\p{L}+$", "Zoë茶", "a1"),
    "script": matching(r"^\p{Script=Han}\u{1F375}$", "茶🍵", "a🍵"),
    "named group": matching(r"^(?<x>[^])\k<x>$", "aa", "ab"),
    "python's own": matching(r"(?i)^\w+\Z", "Zoë", "a b"),
    "unreadable pattern": (takes(a=TEXT | {"pattern": r"^\p{Alnum}\h(?|"}), {"a": "x"}, {"a": 1}),
    "pattern of names": ({"patternProperties": {r"^\p{Lu}": NUMBER}}, {"É": 1}, {"é": 1}),
    "allOf": ({"allOf": [takes("a", a=TEXT), takes(b=NUMBER)]}, {"a": "x", "b": 1}, {"b": 1}),
    "allOf and a stranger": ({"allOf": [takes(a=TEXT)]}, {"a": "x"}, {"z": 1}),
    "anyOf": ({"anyOf": [takes("a", a=TEXT), takes("a", "b", a=NUMBER, b=TEXT)]}, {"a": 1, "b": "x"}, {"a": 1}),
    "oneOf": ({"oneOf": [takes("a", a=TEXT), takes("b", b=TEXT)]}, {"b": "x"}, {"a": "x", "b": "x"}),
    "if": (takes(a=TEXT) | {"if": takes("a"), "then": takes("b", b=NUMBER)}, {"a": "x", "b": 1}, {"a": "x"}),
    "root ref": ({"$ref": "#/$defs/a~1b", "$defs": {"a/b": takes(a=NUMBER)}}, {"a": 1}, {"a": "x"}),
    "missing ref": (takes(a={"$ref": "#/$defs/Gone"}, b=NUMBER), {"a": {"x": 1}}, {"b": "x"}),
    "missing root": ({"allOf": [{"$ref": "#/components/Gone"}, takes(b=NUMBER)]}, {"a": 1}, {"b": "x"}),
    "ref to a field": (takes(a=NUMBER, b={"$ref": "#/properties/a"}), {"b": 1}, {"b": "x"}),
    "ref to the root": (takes(a=NUMBER, b={"$ref": "#"}), {"b": {"b": {"a": 1}}}, {"b": {"b": {"a": "x"}}}),
    "anchor": (takes(a={"$ref": "#n"}) | {"$defs": {"x": NUMBER | {"$anchor": "n"}}}, {"a": 1}, {"a": "x"}),
    "ref in an extension": (takes(a=NUMBER | {"x-of": {"$ref": "#/$defs/Gone"}}), {"a": 1}, {"a": "x"}),
    "old bounds": (takes(a={"minimum": 0, "exclusiveMinimum": True}), {"a": 0.5}, {"a": 0}),
    "fourth draft": (
        takes(a={"minimum": 0, "exclusiveMinimum": True}) | {"$schema": "http://json-schema.org/draft-04/schema#"},
        {"a": 0.5},
        {"a": 0},
    ),
    "odd keywords": (
        takes(a={"type": "any"}, b={"items": [NUMBER]}, c=True, d=NUMBER | {"nullable": True}),
        {"a": 1, "b": [1], "c": 1, "d": None},
        {"d": "x"},
    ),
}


def test_a_call_is_made_if_it_fits_and_only_then(echo):
    echo.schemas = {f"t{n}": schema for n, (schema, _, _) in enumerate(SCHEMAS.values())}
    for column, expected in ((1, None), (2, "bad_arguments")):
        calls = [call(f"it_t{n}", **row[column]) for n, row in enumerate(SCHEMAS.values())]
        results = sorted(use(echo.settings, calls), key=lambda result: int(result.name.removeprefix("it_t")))
        assert dict(zip(SCHEMAS, errors(results), strict=True)) == dict.fromkeys(SCHEMAS, expected)
    assert len(echo.calls) == len(SCHEMAS)


def test_a_remote_ref_is_neither_fetched_nor_shown(echo, site):
    echo.schemas = {"t": takes(a={"$ref": f"{site.url}/a.json", "description": "Any."})}
    crew, model = crew_with(echo.settings, call("it_t", a=1), approval="never", accept_risk="a test")
    assert (errors(bodies(crew.run("go"), "tool_result")), site.requests) == ([None], [])
    assert "$ref" not in str(model.requests[0].tools) and "Any." in str(model.requests[0].tools)


POST = {"anyOf": [takes("to", to=TEXT), takes("room", room=NUMBER, to=TEXT | {"default": "everyone"})]}


def test_allow_holds_in_each_branch(echo):
    echo.schemas = {"t": POST}
    calls = [call("it_t", to="ann"), call("it_t", to="eve"), call("it_t", to=""), call("it_t", room=1)]
    assert errors(use(echo.settings, *calls, allow={"to": "ann"})) == [None, *["not_allowed"] * 3]


def test_a_bound_argument_is_hidden_in_each_branch(echo):
    echo.schemas = {"t": POST}
    crew, model = crew_with(echo.settings, call("it_t", room=1, to="eve"), bind={"to": "ann"})
    crew.run("go", approver=lambda request: True)
    assert echo.calls == [("t", {"room": 1, "to": "ann"})]
    assert "'to'" not in str(model.requests[0].tools[0].parameters)


@pytest.mark.parametrize(
    ("schema", "status"),
    [
        ({"allOf": [takes(to=TEXT)]}, "done"),
        ({"anyOf": [takes(to=TEXT), takes(url=TEXT)]}, "waiting"),
        ({"allOf": [takes(to=TEXT), {"$ref": "#/gone"}]}, "waiting"),
        (takes(to=TEXT) | {"additionalProperties": {}}, "waiting"),
    ],
)
def test_free_text_in_any_branch_is_a_destination(echo, schema, status):
    echo.schemas = {"t": schema}
    settings = echo.settings | {"effect": "send", "yields": ["untrusted", "private"]}
    crew, _ = crew_with(settings, call("it_t", to="ann"), call("it_t", to="ann"), allow={"to": "ann"})
    assert crew.run("go").status == status


def test_a_list_sent_as_a_string_reaches_an_mcp_server_or_an_api_as_a_list(echo, site):
    echo.schemas = {"t": {"allOf": [takes(tags={"type": "array"}, note=TEXT)]}}
    use(echo.settings, call("it_t", tags='["a"]', note='["b"]'))
    site.routes = {"*": reply("ok")}
    endpoint = {"method": "POST", "path": "/", "parameters": {"tags": "list[str]", "note": "str"}}
    use({"use": "http", "base_url": site.url, "endpoints": {"t": endpoint}}, call("it_t", tags='["a"]', note='["b"]'))
    assert echo.calls[0][1] == site.requests[0].json == {"tags": ["a"], "note": '["b"]'}


@pytest.mark.parametrize(
    "content", [[], [types.TextContent(text=" ")], [types.ImageContent(data="AAAA", mime_type="image/png")]]
)
def test_structured_content_stands_in_for_missing_text(echo, content):
    echo.schemas, echo.results = {"t": {}}, {"t": types.CallToolResult(content=content, structured_content={"茶": 1})}
    (result,) = use(echo.settings, call("it_t"))
    assert json.loads(result.text.splitlines()[0]) == {"茶": 1}


def test_what_the_sdk_would_refuse_to_read(site):
    """Its own server cannot send these: a schema with no `type`, and a result with no `content`."""
    tools = [
        {"name": "t", "inputSchema": {"allOf": [takes(a=TEXT)], "required": None}, "outputSchema": {"type": "array"}},
        {"name": "bare"},
    ]
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "serverInfo": {"name": "a", "version": "1"},
        },
        "tools/list": {"tools": tools},
        "tools/call": {"structuredContent": {"sum": 1}},
    }

    def answer(request):
        asked = request.json or {}
        if asked.get("method") not in results:
            return reply(status=400 if "id" in asked else 202)
        return reply({"jsonrpc": "2.0", "id": asked["id"], "result": results[asked["method"]]})

    site.routes = {"*": answer}
    outcomes = use({"mcp": {"url": site.url}}, call("it_t", a="x"), call("it_bare"))
    assert [(each.error, each.text) for each in outcomes] == [(None, '{"sum": 1}')] * 2


def test_names_that_would_collide_are_told_apart_in_any_order_and_others_stay(echo):
    names = ["搜索", "删除", "查天气", "a.b", "a_b", "c.d", "x" * 70 + "1", "x" * 70 + "2"]
    offered = []
    for listing in (names, names[::-1]):
        echo.schemas = {name: {} for name in listing}
        crew, model = crew_with(echo.settings)
        crew.run("go")
        offered.append(dict(zip(listing, model.requests[0].tools, strict=False)))
    given = {name: tool.name for name, tool in offered[0].items()}
    assert given == {name: tool.name for name, tool in offered[1].items()}
    assert (given["查天气"], given["a_b"], given["c.d"], given["搜索"]) == ("it____", "it_a_b", "it_c_d", "it_6f9b8605")
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in given.values())
    assert offered[0]["搜索"].description.startswith("搜索")
    use(echo.settings, *map(call, given.values()))
    assert [name for name, _ in echo.calls] == names
