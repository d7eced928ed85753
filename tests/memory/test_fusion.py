"""Neither half of a search buries what the other is sure of, on either store."""

import os

import pytest
from fake_server import FakeServer
from support import bodies, obliging, solo, write

from moot import CrewError
from moot.testing import ScriptedModel


@pytest.fixture(params=["sqlite", "postgres"])
def sources(request):
    store = request.getfixturevalue("postgres") if request.param == "postgres" else None
    for number in range(30):
        write(f"docs/other{number}.md", f"Nothing much, {'o' * (number + 3)}.")
    with FakeServer() as server:
        server.embedding.models = {"toy": ["refund money", "parcel", "."]}

        def search(task):
            embeddings = {"name": "openai:toy", "base_url": f"{server.url}/v1"}
            crew = solo(ScriptedModel(obliging), memory={"knowledge": "docs", "embeddings": embeddings, "top_k": 3})
            try:
                return bodies(crew.run(task, store=store).raise_for_status(), "recall")[0].sources
            except CrewError as error:
                assert "need pgvector" in str(error) and not os.environ.get("REQUIRE_PGVECTOR")
                pytest.skip("pgvector is not installed")

        yield search


def test_words_that_are_shared_by_chance_do_not_bury_a_paraphrase(sources):
    write("docs/answer.md", "A refund takes a week.")
    for number in range(6):
        write(f"docs/chance{number}.md", "Try again. Then refund it. Wait. Stop.")
    assert sources("When do I see my money again")[0] == "docs/answer.md"


@pytest.mark.parametrize("word", ["41234", "Skarvholm", "qcflag"])
def test_texts_that_are_alike_in_meaning_do_not_bury_a_rare_word(sources, word):
    write("docs/answer.md", f"It is {word}.")
    for number in range(25):
        write(f"docs/alike{number}.md", f"The parcel was sent{'.' * (number + 1)}")
    assert "docs/answer.md" in sources(f"Where is the parcel for {word}")
