"""A word is found with or without the marks that its script leaves to the writer."""

import sqlite3
import unicodedata
from contextlib import closing

import psycopg
import pytest
from local_tools import use
from support import obliging, solo, write

from moot import Runtime
from moot.testing import ScriptedModel, call

SAME = [
    ("الْمَكْتَبَةُ", "المكتبة"),  # vowel marks
    ("كتـــاب", "كتاب"),  # tatweel
    ("أحمد", "احمد"),
    ("إبراهيم", "ابراهيم"),
    ("آمال", "امال"),
    ("ٱلرَّحْمَٰنِ", "الرحمن"),
    ("مستشفى", "مستشفي"),
    ("مدرسة", "مدرسه"),
    ("کیفیت", "كيفيت"),  # from a Persian keyboard, and an Arabic one
    ("ﺳَﻼﻡ", "سلام"),  # the joined shapes that a PDF gives
    ("٢٠٢٤", "2024"),
    ("\u200fقل\u200dم", "قلم"),
    ("שָׁלוֹם", "שלום"),
    ("בְּרֵאשִׁ֖ית", "בראשית"),
    ("ܫܠܳܡܳܐ", "ܫܠܡܐ"),
    ("Donau\u00adschiff", "donauschiff"),
    ("Crème", "creme"),
]
DIFFERENT = [("काम", "कम"), ("कुल", "कल"), ("ป่า", "ปา"), ("பால்", "பல்"), ("かぎ", "かき"), ("ބަތް", "ބިތް")]


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else "moot.db"


async def found(runtime, tool, queries, **settings):
    """The text that a tool gives for each query."""
    model = ScriptedModel([[call(tool, query=query) for query in queries], "ok"])
    result = await solo(model, **settings).arun("go", runtime=runtime)
    results = sorted((m for m in result.messages if m.kind == "tool_result"), key=lambda m: (len(m.step), m.step))
    return [message.body.text for message in results]


async def learn(runtime, words):
    for number, word in enumerate(words):
        write(f"docs/f{number}.txt", word)
    model = ScriptedModel([[call("remember", text=word) for word in words], "ok"])
    crew = solo(model, tools=["remember"], memory={"knowledge": "docs"})
    (await crew.arun("go", runtime=runtime)).raise_for_status()


async def assert_found(runtime, written, asked):
    passages = await found(runtime, "search_knowledge", asked, memory={"knowledge": "docs"})
    assert passages == [f"[source: docs/f{number}.txt]\n{word}" for number, word in enumerate(written)]
    memories = await found(runtime, "recall", asked, tools=["recall"])
    assert [text.splitlines()[1:] for text in memories] == [[word] for word in written]


@pytest.mark.parametrize("order", [1, -1])
async def test_knowledge_and_memories_are_found_in_either_spelling(store, order):
    written, asked = zip(*(pair[::order] for pair in SAME), strict=True)
    async with Runtime(store) as runtime:
        await learn(runtime, written)
        await assert_found(runtime, written, asked)


async def test_marks_that_are_letters_still_tell_words_apart(store):
    words = [word for pair in DIFFERENT for word in pair]
    async with Runtime(store) as runtime:
        await learn(runtime, words)
        await assert_found(runtime, words, words)


async def test_what_the_first_release_indexed_is_found(store, monkeypatch):
    def as_released(text):
        letters = unicodedata.normalize("NFKD", text).casefold()
        return unicodedata.normalize("NFC", "".join(each for each in letters if not "\u0300" <= each <= "\u036f"))

    write("docs/تَقْرِير.txt", "A report")
    written, asked = zip(*SAME, strict=True)
    with monkeypatch.context() as patch:
        patch.setattr("moot.core.words.fold", as_released)
        async with Runtime(store) as runtime:
            await learn(runtime, written)
            assert (await found(runtime, "recall", asked[:1], tools=["recall"]))[0].startswith("Nothing")
    if store == "moot.db":
        with closing(sqlite3.connect(store)) as db:
            db.execute("PRAGMA user_version = 1")
    else:
        with psycopg.connect(store) as db:
            db.execute("UPDATE moot.format SET version = 1")
    async with Runtime(store) as runtime:
        await assert_found(runtime, written, asked)
        await assert_found(runtime, written, written)
        by_name = await solo(ScriptedModel(obliging), memory={"knowledge": "docs"}).arun("تقرير", runtime=runtime)
        assert [m.body.sources for m in by_name.messages if m.kind == "recall"] == [["docs/تَقْرِير.txt"]]


def search_files(queries):
    return [each.text for each in use({"use": "search_files", "root": "./docs"}, *({"query": q} for q in queries))]


@pytest.mark.parametrize("order", [1, -1])
def test_files_are_searched_in_either_spelling(order):
    written, asked = zip(*(pair[::order] for pair in SAME), strict=True)
    write("docs/a.txt", "\n".join(written))
    assert search_files(asked) == [f"a.txt:{number}: {word}" for number, word in enumerate(written, 1)]


def test_a_search_of_files_keeps_marks_that_are_letters():
    write("docs/a.txt", "\n".join(word for word, _ in DIFFERENT))
    assert set(search_files(word for _, word in DIFFERENT)) == {"No file holds all of those words."}


def test_the_excerpt_of_a_long_line_with_marks_shows_the_word():
    write("docs/a.txt", "كَتَبَ " * 500 + "الْمَكْتَبَةُ" + " كَتَبَ" * 500)
    assert "الْمَكْتَبَةُ" in search_files(["المكتبة"])[0]
