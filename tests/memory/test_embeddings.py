"""Search by meaning, with a provider's model and with a real one. The first run downloads that."""

import pytest
from fake_server import FakeServer, Status
from support import bodies, obliging, solo, write

from moot import CrewError
from moot.testing import ScriptedModel, call

TEXTS = {"cat": "cats purr", "car": "cars honk", "tea": "tea steeps"}
AT_ONCE = {"retry-after-ms": "1"}


@pytest.fixture
def server():
    for name, text in TEXTS.items():
        write(f"docs/{name}.md", text)
    with FakeServer() as server:
        server.embedding.models = {
            "animal": ["cats jaguar", "cars", "tea"],
            "motor": ["cars jaguar", "cats", "tea"],  # of the same size, so that mixing them would raise nothing
        }
        yield server


def hosted(server, name="animal"):
    return {"name": f"openai:{name}", "base_url": f"{server.url}/v1"}


def ask(task, embeddings, top_k=1):
    memory = {"knowledge": "docs", "embeddings": embeddings, "top_k": top_k}
    return solo(ScriptedModel(obliging), memory=memory).run(task)


def sources(*args, **kwargs):
    return bodies(ask(*args, **kwargs).raise_for_status(), "recall")[0].sources


def newly_embedded(server):
    """The passages, without the queries."""
    embedded, server.embedding.embedded = server.embedding.embedded, []
    return sorted(text for _, text in embedded if "jaguar" not in text)


def test_meaning_finds_what_keywords_miss_and_the_two_are_fused(server):
    assert sources("jaguar", False) == []
    assert sources("jaguar", hosted(server)) == ["docs/cat.md"]
    assert sorted(sources("jaguar steeps", hosted(server), top_k=2)) == ["docs/cat.md", "docs/tea.md"]


def test_only_text_that_changed_is_embedded_again(server):
    sources("jaguar", hosted(server))
    assert newly_embedded(server) == sorted(TEXTS.values())
    write("docs/tea.md", TEXTS["tea"])  # saved again, unchanged
    write("docs/car.md", "cats nap")
    write("docs/cat.md", "cars rust")
    assert sources("jaguar", hosted(server)) == ["docs/car.md"]
    assert newly_embedded(server) == ["cars rust", "cats nap"]


def test_a_change_of_model_embeds_everything_again_and_vectors_never_mix(server):
    for model, best in ("animal", "docs/cat.md"), ("motor", "docs/car.md"):
        assert sources("jaguar", hosted(server, model)) == [best]
        assert newly_embedded(server) == sorted(TEXTS.values())
    write("docs/new.md", "tea cools")
    assert sources("jaguar", hosted(server, "animal")) == ["docs/cat.md"]
    assert newly_embedded(server) == ["tea cools"]


def test_a_model_that_changes_size_under_one_name_is_refused(server):
    sources("jaguar", hosted(server))
    server.embedding.models["animal"].append("dogs")
    assert "another size" in ask("jaguar", hosted(server)).reason
    write("docs/new.md", "dogs bark")
    with pytest.raises(CrewError, match=r"cannot index the knowledge: .*another size"):
        ask("jaguar", hosted(server))


def test_memories_kept_without_embeddings_get_them_and_stay_in_their_scope(server):
    facts = [call("remember", text=text) for text in TEXTS.values()]
    solo(ScriptedModel([*facts, "ok"]), tools="remember").run("go", scope="a")
    for scope, expected in ("a", "cats purr"), ("b", "Try other words."):
        model = ScriptedModel([call("recall", query="jaguar", limit=1), "ok"])
        result = solo(model, tools="recall", memory={"embeddings": hosted(server)}).run("go", scope=scope)
        assert bodies(result, "tool_result")[0].text.endswith(expected)


def test_embedding_calls_are_retried_and_are_not_among_the_calls(server):
    server.embedding.script = [Status(429, headers=AT_ONCE), Status(503, headers=AT_ONCE)]
    crew = solo(ScriptedModel(obliging), memory={"knowledge": "docs", "embeddings": hosted(server)})
    result = crew.run("jaguar", budget={"calls": 1})
    assert (result.status, result.usage.calls, newly_embedded(server)) == ("done", 1, sorted(TEXTS.values()))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Status(404, "No such model"), "No such model"),
        ({"data": [{"index": 0, "embedding": [1, 0, 0]}]}, "malformed"),
        ({"data": [{"index": n, "embedding": [1] * (n + 1)} for n in range(3)]}, "malformed"),
        ({"data": [{"index": n, "embedding": [float("nan"), 0, 0]} for n in range(3)]}, "not finite"),
    ],
)
def test_a_failure_to_index_is_an_error_and_the_next_run_catches_up(server, reply, words):
    server.embedding.script = [reply]
    with pytest.raises(CrewError, match=f"cannot index the knowledge: .*openai:animal.*{words}"):
        ask("jaguar", hosted(server) | {"retries": 0})
    assert sources("jaguar", hosted(server)) == ["docs/cat.md"]


@pytest.mark.parametrize(
    ("embeddings", "words"),
    [("anthropic:claude", "Anthropic has no embedding model"), ("local:nonesuch", "cannot load the embedding model")],
)
def test_a_model_that_cannot_embed_is_named(embeddings, words):
    write("docs/a.md", "tea")
    with pytest.raises(CrewError, match=words):
        ask("tea", embeddings)


def test_the_real_default_model_finds_a_paraphrase():
    write("docs/a.md", "Refunds are possible for thirty days.")
    write("docs/b.md", "Shops are closed on Sundays.")
    write("docs/c.md", "Dogs are welcome.")
    questions = "Can I get my money back?", "Weekend opening hours", "May I bring a puppy?"
    assert [sources(question, True) for question in questions] == [["docs/a.md"], ["docs/b.md"], ["docs/c.md"]]


def test_a_long_wait_ends_the_retries_as_it_does_for_a_reply(server):
    server.embedding.script = [Status(429, headers={"retry-after": "3600"})]
    with pytest.raises(CrewError, match=r"no embeddings from openai:animal.*asks for a wait of 3,600 seconds"):
        ask("jaguar", hosted(server))
