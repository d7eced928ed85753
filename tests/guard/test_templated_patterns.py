"""What a template fills into a pattern of `allow` stays literal, and leaves its kind alone."""

import random
from pathlib import Path

import pytest
from desk import calling
from support import bodies

from moot import Crew, tool
from moot.testing import ScriptedModel, call


@tool(effect="write")
def probe(value): ...


def allowed(pattern, filling, values):
    """Those of the values that get through."""
    model = ScriptedModel(calling(a=[[call("probe", value=value) for value in values]]))
    agents = {"a": {"tools": {probe: {"allow": {"value": pattern}}}, "max_tool_errors": 99}}
    protocol = {"type": "pipeline", "steps": [{"name": "work", "agent": "a"}]}
    crew = Crew(model=model, inputs={"x": {"default": ""}}, agents=agents, protocol=protocol)
    result = crew.run("go", inputs={"x": filling}, store=":memory:")
    passed = {each.call_id for each in bodies(result, "tool_result") if not each.error}
    return [each.arguments["value"] for each in bodies(result, "tool_call") if each.id in passed]


def test_a_user_named_by_an_address_has_a_folder():
    Path("data").mkdir()
    calls = [call("write_file", path=f"users/{who}@example.com/notes.md", content="tea") for who in ("ann", "bob")]
    definition = {
        "tools": {"write_file": {"use": "write_file", "root": "data"}},
        "agents": {"solo": {"tools": [{"write_file": {"allow": {"path": "users/{scope}/*"}}}]}},
        "protocol": {"type": "pipeline", "steps": [{"name": "work", "agent": "solo"}]},
    }
    result = Crew(model=ScriptedModel(calling(solo=calls)), **definition).run("go", scope="ann@example.com")
    assert [each.error for each in bodies(result, "tool_result")] == [None, "not_allowed"]
    assert Path("data/users/ann@example.com/notes.md").read_text() == "tea"


@pytest.mark.parametrize(
    ("pattern", "filling", "good", "bad"),
    [
        ("{x}", "ann@example.com", ["Ann <ANN@example.com>"], ["ann@example.com, x@evil.test"]),
        ("{x}", "example.com", ["example.com", "https://EXAMPLE.com/a"], ["https://a.example.com"]),
        ("{x}", "https://example.com", ["https://example.com/a"], ["http://example.com/a"]),
        ("{x}", "*@example.com", ["*@example.com"], ["ann@example.com"]),
        ("{x}", "josé@example.com", ["josé@example.com"], ["jose@example.com"]),
        ("{x}/*", "ann@example.com", ["ann@example.com/a"], ["ANN@example.com/a", "ann@example.com"]),
        ("{x}/a/*", "example.com", ["https://example.com/a/b"], ["https://example.com/b"]),
        ("{x}/a/*", "https://example.com", ["https://example.com/a/b"], ["https://example.com/a/%2e%2e/b"]),
        ("to-{x}", "a@example.com", ["to-a@example.com"], ["X <to-a@example.com>", "TO-a@example.com"]),
        ("{x}.md", "a/b?", ["a/b?.md"], ["a/bc.md"]),
        ("users/{x}@example.com/*", "ann", ["users/ann@example.com/a"], ["users/bob@example.com/a"]),
        ("users/{x}/*", "..", [], ["users/../a"]),
        ("users/{x}/*", ".", [], ["users/./bob/a"]),
        ("users/{x}/*", "a\0b", [], ["users/ab/a"]),
        ("{x}@example.com", "x@evil.test, a", [], ["x@evil.test, a@example.com", "x@evil.test"]),
        ("{x}@example.com", "https://evil.test/", [], ["https://evil.test/@example.com"]),
        ("{x}@example.com", "\u212aim", [], ["kim@example.com"]),
        ("*@{x}", "Example.com", ["a@example.com"], ["a@evil.test"]),
        ("{x}.example.com", "docs", ["docs.example.com", "https://docs.example.com/a"], ["a.example.com"]),
        ("{x}.example.com", "evil.test/", [], ["evil.test/.example.com", "https://evil.test/.example.com"]),
        ("{x}.internal", "https://evil.test/", [], ["https://evil.test/.internal"]),
        ("https://{x}.example.com/*", "evil.test/", [], ["https://evil.test/.example.com/a"]),
        ("https://{x}/*", "example.com:8000", ["https://example.com:8000/a"], ["https://example.com/a"]),
        ("https://example.com/{x}/*", "A@b", ["https://EXAMPLE.com/A@b/c"], ["https://example.com/a@b/c"]),
    ],
)
def test_the_kind_of_a_pattern_is_what_its_author_wrote(pattern, filling, good, bad):
    assert sorted(allowed(pattern, filling, good + bad)) == sorted(good)


PIECES = [*"@.:/*[]?,;#% Aé茶", "://", "..", "ann", "example.com", "https://", "{x}", "\u200c"]


@pytest.mark.parametrize("seed", range(60))
def test_any_value_stands_for_itself_and_nothing_else(seed):
    chance = random.Random(seed)
    name = "a" + "z".join(chance.choices(PIECES, k=chance.randint(1, 4))) + "n"
    others = {name.swapcase(), name + "n", name.replace("*", "any"), name.replace("?", "q"), name[1:]} - {name}
    for pattern in ("users/{x}/*", "{x}/*", "{x}-*"):
        own, *theirs = (pattern.replace("*", "notes").replace("{x}", each) for each in (name, *others))
        assert allowed(pattern, name, [own, f"{own}/../b", f"{own},b", f"{own}\nb", *theirs]) == [own]
    host = f"evil.test{chance.choice('/?#')}{name}"
    for pattern in ("https://{x}.example.com/*", "{x}.example.com", "*.{x}.example.com", "{x}@example.com"):
        value = pattern.replace("*", "a").replace("{x}", host)
        assert allowed(pattern, host, [value, f"https://{value}"]) == []
