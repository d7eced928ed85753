"""Knowledge: files that are indexed and cited, and a user's own retriever."""

import asyncio
import os
import re
from pathlib import Path

import pytest
from desk import calling, plain, retrieve
from local_tools import pdf, word
from support import bodies, obliging, solo, write

from moot import CrewError
from moot.documents.text import read_document
from moot.testing import ScriptedModel, call


def ask(task, knowledge="docs", scope=None, **memory):
    return solo(ScriptedModel(obliging), memory={"knowledge": knowledge, **memory}).run(task, scope=scope)


def recall(result):
    (message,) = [message for message in result.raise_for_status().messages if message.kind == "recall"]
    return message


def sources(*args, **kwargs):
    return recall(ask(*args, **kwargs)).body.sources


def save(name, data):
    write(name, "").write_bytes(data.encode() if isinstance(data, str) else data)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.md", "Kettles boil"),
        ("A.MD", "\ufeffKettles boil\r\n"),
        ("deep/er/a.txt", "Kettles boil"),
        ("a.rst", "Kettles boil"),
        ("a.html", "<script>no</script><p>Kettles <b>boil</b>"),
        ("a.docx", word("Kettles boil")),
        ("a.csv", "Kettles,boil"),
        ("a.tsv", "Kettles\tboil"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_each_kind_of_file_reaches_the_prompt_with_its_source(name, data):
    save(f"docs/{name}", data)
    write("docs/other.md", "Toasters brown")
    model = ScriptedModel(obliging)
    result = solo(model, memory={"knowledge": "docs"}).run("What does a kettle do?")
    assert (recall(result).text, result.warnings) == (f"[source: docs/{name}]\nKettles boil", [])
    assert recall(result).text in model.requests[0].text


def test_the_search_tool_finds_a_passage_deep_in_a_long_file():
    write("docs/long.md", "\n\n".join(f"Clause c{n} says {'very ' * 100}little." for n in range(50)))
    model = ScriptedModel([call("search_knowledge", query="c37"), call("search_knowledge", query="zebra"), "ok"])
    result = solo(model, memory={"knowledge": ["docs/long.md"], "top_k": 0}).run("c37")
    found, nothing = bodies(result, "tool_result")
    assert found.text.startswith("[source: long.md]\nClause c37 says") and len(found.text) < 1100
    assert nothing.text.startswith("Nothing was found") and "Clause" not in model.requests[0].text


ROWS = "item: Tea, green; price: 2\nitem: Milk; price: 3"


@pytest.mark.parametrize(
    ("saved", "read"),
    [
        ('item,price\n"Tea, green",2\nMilk,3', ROWS),
        ("\ufeffitem;price\r\nTea, green;2\r\n;\r\nMilk;3\r\n", ROWS),
        ("sep=;\nitem;price;\nTea, green;2;\nMilk;3;\n", ROWS),
        ("item\tprice\rTea, green\t2\r\rMilk\t3", ROWS),
        ('Prices,\n,\nitem,price\n"Tea, green",2\nMilk,3', f"Prices\n{ROWS}"),
        ('price, item\n2, "Tea, green"', "price: 2; item: Tea, green"),
        ("item;price\nTea;1,5\nMilk;2,5", "item: Tea; price: 1,5\nitem: Milk; price: 2,5"),
        (",price\nTea,2\nMilk,3", "Tea; price: 2\nMilk; price: 3"),
        ('item,size\n"Best" tea,5" tin', 'item: Best tea; size: 5" tin'),
        ("item\nTea\nMilk", "item: Tea\nitem: Milk"),
    ],
)
def test_cells_come_with_their_columns_names_however_the_sheet_was_saved(saved, read):
    save("docs/a.csv", saved)
    assert recall(ask("tea")).text == f"[source: docs/a.csv]\n{read}"


def test_a_surveys_questions_are_not_repeated_on_every_row():
    questions = [f"How did you like {dish}, {'all things considered ' * 9}?" for dish in ("tea", *range(19))]
    save("docs/a.csv", "\n".join([";".join(["name", *questions]), *(f"guest{n}" + ";4" * 20 for n in range(500))]))
    assert f"#2 is {questions[0]}" in recall(ask("tea")).text
    assert "name: guest321; #2: 4; #3: 4" in recall(ask("guest321")).text
    assert sum(file.stat().st_size for file in Path(".moot").glob("moot.db*")) < 2_000_000


@pytest.mark.parametrize(("name", "between"), [("a.txt", " "), ("a.txt", "茶"), ("a.txt", "+"), ("a.csv", " ")])
def test_one_long_line_is_split_a_little_at_a_time_and_loses_nothing(monkeypatch, name, between):
    from semantic_text_splitter import TextSplitter

    shown, words = [], [f"w{n}" for n in range(22_000)]

    class Watched:
        def __init__(self, *args, **kwargs):
            self.splitter = TextSplitter(*args, **kwargs)

        def chunk_indices(self, text):
            shown.append(len(text))
            return self.splitter.chunk_indices(text)

    monkeypatch.setattr("semantic_text_splitter.TextSplitter", Watched)
    save(f"docs/{name}", f"tea{between}{between.join(words)}")
    found = recall(ask(" ".join(words[::1150]), top_k=40)).text
    assert set(words[::1150]) <= set(re.findall(r"w\d+", found)) and max(shown) < 10_000


def test_only_files_that_changed_are_read_again(monkeypatch):
    read = []
    monkeypatch.setattr(
        "moot.memory.knowledge.read_document", lambda file: read.append(file.name) or read_document(file)
    )
    for name in "kept", "edited", "removed", "moved":
        write(f"docs/{name}.md", "tea before")
    assert len(sources("tea")) == len(sources("tea", scope="another")) == len(read) == 4
    read.clear()
    write("docs/edited.md", "tea afterwards")
    write("docs/added.md", "tea")
    Path("docs/removed.md").unlink()
    Path("docs/moved.md").rename("docs/renamed.md")
    assert sorted(sources("before")) == ["docs/kept.md", "docs/renamed.md"]
    assert sources("afterwards") == ["docs/edited.md"]
    assert read == ["added.md", "edited.md", "renamed.md"]


async def test_runs_that_start_together_each_see_the_whole_index():
    for n in range(5):
        write(f"docs/{n}.md", "tea")
    crew = solo(ScriptedModel(obliging), memory={"knowledge": "docs", "top_k": 9})
    results = await asyncio.gather(*(crew.arun("tea") for _ in range(8)))
    assert [len(recall(result).body.sources) for result in results] == [5] * 8


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("bad.pdf", b"%PDF-1.4 tea", "damaged"),
        ("scan.pdf", pdf(""), "run OCR"),
        ("bad.docx", b"tea", "damaged"),
        ("latin.txt", "tea café".encode("cp1252"), "save it as UTF-8"),
        ("open.csv", 'item,note\ntea,"green\nmilk,white\n', "row 2 never ends"),
        ("empty.md", " \n", "holds no text"),
        ("sheet.ods", b"tea", "only Markdown"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_an_unreadable_file_is_named_and_skipped_on_every_run(name, data, words):
    write("docs/good.md", "tea")
    save(f"docs/{name}", data)
    for result in ask("tea"), ask("tea"):
        (warning,) = result.warnings
        assert re.search(f"skipped docs/{name} .*{words}", warning)
        assert recall(result).body.sources == ["docs/good.md"]


def test_a_file_that_turns_unreadable_loses_its_passages_until_it_is_mended():
    for data, expected in (b"tea", ["docs/a.md"]), (b"tea\xff", []), (b"tea", ["docs/a.md"]):
        save("docs/a.md", data)
        result = ask("tea")
        assert (recall(result).body.sources, bool(result.warnings)) == (expected, not expected)


def test_links_and_pipes_are_named_and_litter_is_passed_over():
    for name in "outside/a.md", "docs/.git/a.md", "docs/.DS_Store", "docs/~$draft.docx", "docs/Thumbs.db":
        write(name, "tea")
    Path("docs/file.md").symlink_to("../outside/a.md")
    Path("docs/folder").symlink_to("../outside")
    os.mkfifo("docs/pipe.md")
    result = ask("tea")
    assert sorted(re.findall(r"docs/([^\s,]+)", " ".join(result.warnings))) == ["file.md", "folder", "pipe.md"]
    assert not recall(result).body.sources


def test_an_empty_folder_is_a_warning_and_a_lost_one_an_error():
    Path("docs").mkdir()
    crew = solo(ScriptedModel(obliging), memory={"knowledge": "docs"})
    assert "holds no files" in crew.run("tea").warnings[0]
    Path("docs").rmdir()
    with pytest.raises(CrewError, match="there is no file or folder"):
        crew.run("tea")


@pytest.mark.parametrize(
    ("question", "file"),
    [("怎么申请退款", "甲.md"), ("运费是多少", "乙.md"), ("領収書はいりますか", "丙.md"), ("ﾊﾟｽﾜｰﾄﾞを忘れた", "丁.md")],
)
def test_chinese_and_japanese_are_found(question, file):
    write("docs/甲.md", "退款必须在三十天内申请。")
    write("docs/乙.md", "订单满一百元免运费。")
    write("docs/丙.md", "返品には領収書が必要です。")
    write("docs/丁.md", "パスワードは設定画面で変更できます。")
    assert sources(question)[0] == f"docs/{file}"


def test_in_a_large_index_the_rarest_words_are_searched(monkeypatch):
    monkeypatch.setattr("moot.store.sqlite.memories.MOST_POSTINGS", 3)
    for n in range(6):
        write(f"docs/{n}.md", "tea " + "milk " * (n % 3 > 0) + "lemon " * (n < 2) + "honey" * (n == 3))
    assert sorted(sources("tea milk lemon honey zebra")) == ["docs/0.md", "docs/1.md", "docs/3.md"]
    assert sorted(sources("tea milk zebra")) == ["docs/2.md", "docs/4.md", "docs/5.md"]


def test_a_long_query_with_enough_rare_words_does_without_the_common_ones(monkeypatch):
    monkeypatch.setattr("moot.store.sqlite.memories.MOST_POSTINGS", 8)
    monkeypatch.setattr("moot.store.sqlite.memories.ENOUGH_TERMS", 2)
    for n in range(5):
        write(f"docs/{n}.md", f"tea rare{n}")
    assert len(sources("tea rare1 u v w x y z")) == 5
    assert sorted(sources("tea rare1 rare2 v w x y z")) == ["docs/1.md", "docs/2.md"]


def test_folders_of_one_name_keep_their_own_passages_and_labels():
    write("ours/docs/a.md", "salaries")
    write("theirs/docs/a.md", "rumours")
    both = ["ours/docs", {"path": "theirs/docs", "labels": "untrusted"}]
    found = [recall(ask(task, both)) for task in ("salaries", "rumours")]
    assert [(each.body.sources, list(each.labels)) for each in found] == [
        (["ours/docs/a.md"], ["private"]),
        (["theirs/docs/a.md"], ["untrusted"]),
    ]
    assert sources("rumours", "ours/docs") == []


def test_a_file_in_two_sources_comes_once_with_the_labels_of_both():
    write("docs/inbox/a.md", "rumours")
    found = recall(ask("rumours", ["docs", {"path": "docs/inbox", "labels": "untrusted"}]))
    assert (found.body.sources, sorted(found.labels)) == (["docs/inbox/a.md"], ["private", "untrusted"])


@pytest.mark.parametrize(("labels", "status"), [([], "done"), (["untrusted"], "waiting")])
def test_what_the_search_tool_finds_labels_the_agent(labels, status):
    write("docs/a.md", "rumours")
    model = ScriptedModel(calling(solo=[call("search_knowledge", query="rumours"), call("plain", text="x")]))
    crew = solo(model, tools=[plain], memory={"knowledge": {"path": "docs", "labels": labels}})
    assert crew.run("go", deps=[]).status == status


def test_a_retriever_is_given_the_scope_and_ranked_beside_files():
    write("docs/a.md", "tea")
    found = recall(ask("tea", ["docs", {"use": retrieve, "labels": "untrusted"}], scope="u1"))
    assert "[source: my-db]\ntea for u1" in found.text and "[source: retrieve]\na bare text" in found.text
    assert "docs/a.md" in found.body.sources and sorted(found.labels) == ["private", "untrusted"]


def test_a_retriever_may_be_async_and_named_by_its_file():
    write("mine.py", "async def search(query):\n    return [f'hit {n}' for n in range(99)]")
    assert re.findall(r"hit \d+", recall(ask("tea", "./mine.py:search", top_k=2)).text) == ["hit 0", "hit 1"]


async def stalls(query):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda query: 1 / 0, "ZeroDivisionError"),
        (lambda query: None, "return a list of texts"),
        (lambda query: [{"content": "tea"}], "mappings with `text`"),
        ({"use": stalls, "timeout": 0.01}, "raise its `timeout`"),
    ],
)
def test_a_faulty_retriever_fails_the_run_and_says_why(source, words):
    result = ask("tea", [source])
    assert result.status == "failed" and words in result.reason


def test_a_retriever_must_take_a_query():
    with pytest.raises(CrewError, match="takes `query`"):
        ask("tea", lambda text: [])


async def test_a_resume_asks_a_retriever_that_was_down_again():
    outages = [ConnectionError("down")]

    def search(query):
        if outages:
            raise outages.pop()
        return ["back up"]

    crew = solo(ScriptedModel(obliging), memory={"knowledge": search})
    failed = await crew.arun("tea")
    assert failed.status == "failed"
    assert "back up" in recall(await crew.attach(failed.run).resume()).text


def test_a_page_is_found_by_its_title():
    write("docs/17.html", "<title>Shipping\n FAQ</title><p>Two days.<svg><title>icon</title></svg>")
    assert recall(ask("shipping")).text == "[source: docs/17.html]\nShipping FAQ\n\nTwo days."
