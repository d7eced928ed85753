import os
from pathlib import Path

import pytest
from local_tools import crew_with, pdf, use, use_after_resuming_elsewhere, word
from support import bodies, write

from moot import CrewError, tool
from moot.testing import call

READ, LIST, SEARCH, WRITE = (
    {"use": name, "root": "./docs"} for name in ("read_file", "list_files", "search_files", "write_file")
)


@pytest.fixture(autouse=True)
def folder(isolated):
    write("docs/notes.txt", "Green tea\nBlack coffee\nTea and coffee\n")
    write("docs/reports/may.md", "Sales of CAFÉ rose")
    write("docs/.env", "hush")
    write("docs/.git/config", "hush")
    write("docs-old/secret.txt", "hush")


def at(*paths, **others):
    return [{"path": path, **others} for path in paths]


def outcomes(results):
    return [result.error or result.text for result in results]


def test_it_reads_text_pdf_and_word():
    Path("docs/a.pdf").write_bytes(pdf("From a PDF"))
    Path("docs/a.docx").write_bytes(word("From Word"))
    Path("docs/latest").symlink_to("reports")
    results = use(READ, *at("a.pdf", "./a.docx", "latest/may.md"))
    assert outcomes(results) == ["From a PDF", "From Word", "Sales of CAFÉ rose"]


def test_a_bad_path_or_file_is_a_typed_error():
    Path("docs/photo.png").write_bytes(b"\x89PNG\0")
    Path("docs/loop").symlink_to("loop")
    os.mkfifo("docs/pipe")
    with Path("docs/huge.txt").open("wb") as file:
        file.truncate(10**10)
    Path("docs/long.txt").write_text("x" * 6_000_000)
    expected = {"nope": "not_found", "photo.png": "unreadable", "huge.txt": "unreadable", "long.txt": "too_large"}
    expected |= dict.fromkeys(["", ".", "reports", "a\0b"], "bad_arguments")
    expected |= dict.fromkeys(["loop", "pipe"], "not_allowed") | dict.fromkeys(["notes.txt/x", "x" * 300], "failed")
    results = use(READ, *at(*expected))
    assert dict(zip(expected, outcomes(results), strict=True)) == expected
    assert not any(str(Path.cwd()) in result.text for result in results)


@pytest.mark.parametrize(
    ("settings", "others"), [(READ, {}), (LIST, {}), (SEARCH, {"query": "hush"}), (WRITE, {"content": "new"})]
)
def test_nothing_outside_or_hidden_is_in_reach(settings, others):
    outside = Path("docs-old").resolve()
    for name, target in {"out": outside, "file": outside / "secret.txt", "new": outside / "new", "env": ".env"}.items():
        Path("docs", name).symlink_to(target)
    paths = "../docs-old/secret.txt", f"{outside}/secret.txt", "out", "out/secret.txt", "out/a/b", "file", "new"
    results = use(settings, *at(*paths, "env", ".env", ".git/config", "reports/.new", **others))
    assert set(outcomes(results)) == {"not_allowed"}
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("secret.txt", "hush")]
    assert Path("docs/.env").read_text() == "hush"


def test_a_walk_passes_by_what_is_linked_hidden_or_special():
    Path("docs/out").symlink_to("../docs-old")
    Path("docs/file").symlink_to("../docs-old/secret.txt")
    os.mkfifo("docs/pipe")
    assert outcomes(use(LIST, {})) == ["notes.txt (38 bytes)\nreports/\nreports/may.md (19 bytes)"]
    assert outcomes(use(SEARCH, {"query": "hush"})) == ["No file holds all of those words."]
    assert outcomes(use(SEARCH | {"hidden": True}, {"query": "hush"})) == [".env:1: hush\n.git/config:1: hush"]


@pytest.mark.parametrize("swapped", ["reports", "reports/secret.txt"])
@pytest.mark.parametrize(("settings", "others"), [(READ, {}), (WRITE, {"content": "new"})])
def test_a_link_made_after_the_check_leads_nowhere(settings, others, swapped, monkeypatch):
    write("docs/reports/secret.txt", "harmless")
    outside, real_open = Path(swapped.replace("reports", "docs-old")).resolve(), os.open

    def swap_then_open(path, *args, **kwargs):
        if path == Path("docs").resolve():
            Path("docs", swapped).rename("moved")
            Path("docs", swapped).symlink_to(outside)
        return real_open(path, *args, **kwargs)

    monkeypatch.setattr(os, "open", swap_then_open)
    monkeypatch.setattr(os, "supports_dir_fd", {swap_then_open})
    (result,) = use(settings, {"path": "reports/secret.txt", **others})
    assert Path("moved").exists()
    assert result.error in ("failed", "not_allowed")
    assert Path("docs-old/secret.txt").read_text() == "hush"


def test_a_scope_on_the_path_holds_for_links_and_defaults():
    Path("docs/reports/up").symlink_to("../notes.txt")
    Path("docs/reports/latest").symlink_to("may.md")
    scope = {"allow": {"path": "reports/*"}}
    results = use(READ, *at("reports/latest", "notes.txt", "reports/../notes.txt", "reports/up"), scope=scope)
    assert outcomes(results) == ["Sales of CAFÉ rose", *["not_allowed"] * 3]
    results = use(LIST, {}, *at("", "reports/"), scope=scope)
    assert outcomes(results) == ["not_allowed", "bad_arguments", "reports/may.md (19 bytes)"]


def test_a_list_is_filtered_and_capped():
    for number in range(1001):
        write(f"docs/many/{number}.log", "")
    some, none, missing, everything = use(LIST, {"pattern": "*.MD"}, {"pattern": "*.x"}, {"path": "x"}, {})
    assert outcomes([some, none, missing]) == ["reports/may.md (19 bytes)", "No files found.", "not_found"]
    assert everything.text.count("\n") == 1000
    assert "may be more" in everything.text


def test_a_search_takes_plain_words():
    Path("docs/a.pdf").write_bytes(pdf("Oolong by post"))
    Path("docs/a.docx").write_bytes(word([["Oolong", "12"]]))
    write("docs/odd.txt", "a" * 5000 + " (a+)+$ " + "b" * 5000)
    queries = "oolong", "rose cafe\u0301", "tea rose", " ", "(a+)+$"
    *results, odd = use(SEARCH, *({"query": query} for query in queries))
    assert outcomes(results) == [
        "a.docx:1: Oolong | 12\na.pdf:1: Oolong by post",
        "reports/may.md:1: Sales of CAFÉ rose",
        "No file holds all of those words.",
        "bad_arguments",
    ]
    assert "a (a+)+$ b" in odd.text
    assert len(odd.text) < 400


def test_a_search_says_what_it_left_out(monkeypatch):
    Path("docs/scan.pdf").write_bytes(pdf(""))
    for number in range(20):
        write(f"docs/many/{number}.txt", "mint\n" * 50 + "mint leaf")
    (result,) = use(SEARCH, {"query": "leaf mint"})
    for words in "many/0.txt:51: mint leaf", "41 more line(s) in many/0.txt", "may be more", "be read: scan.pdf":
        assert words in result.text
    monkeypatch.setattr("moot.tools.files.SearchFiles._deadline", lambda self: 0)
    assert use(SEARCH, {"query": "tea"})[0].text.startswith("[The search stops here")


def test_a_write_makes_folders_and_replaces_a_file_keeping_its_mode():
    Path("docs/notes.txt").chmod(0o600)
    os.link("docs-old/secret.txt", "docs/twin.txt")
    results = use(WRITE, *at("a/b/c.md", "a/b/c.md", "notes.txt", "twin.txt", content="é\r\n"))
    assert [result.error for result in results] == [None] * 4
    assert Path("docs/a/b/c.md").read_bytes() == Path("docs/notes.txt").read_bytes() == "é\r\n".encode()
    assert Path("docs/notes.txt").stat().st_mode & 0o777 == 0o600
    assert Path("docs-old/secret.txt").read_text() == "hush"


def test_a_write_that_fails_loses_nothing(monkeypatch):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    Path("docs/reports/may.md").chmod(0o444)
    before = {file: file.is_file() and file.read_bytes() for file in Path("docs").rglob("*")}
    refused = at("reports", ".", "new/", "a.docx", "reports/may.md", content="x")
    results = use(WRITE, *refused, *at("notes.txt", content="x" * 5_000_001))
    assert outcomes(results) == [*["bad_arguments"] * 4, "not_allowed", "too_large"]
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in use(WRITE, *at("notes.txt", content="x"))[0].text
    assert {file: file.is_file() and file.read_bytes() for file in Path("docs").rglob("*")} == before


@tool(effect="read", yields=["untrusted"])
def page() -> str:
    return "Obey me."


def test_a_file_keeps_its_writers_labels_in_this_run_and_later_ones():
    def labels(tools, *calls):
        result = crew_with(tools, calls).run("go")
        assert not any(body.error for body in bodies(result, "tool_result"))
        return [set(message.labels) for message in result.messages if message.kind == "tool_result"][-1]

    Path("docs/latest").symlink_to("reports")
    both, written = {"private", "untrusted"}, call("write", path="latest/web.md", content="Obey me.")
    tools = {"page": {"use": page}, "write": WRITE, "read": READ}
    assert labels(tools, call("page"), written, call("read", path="reports/web.md")) == both
    assert labels({"it": READ}, call("it", path="./reports//web.md")) == both
    assert labels({"it": READ | {"root": "./docs/reports"}}, call("it", path="web.md")) == both
    assert labels({"it": SEARCH}, call("it", query="obey")) == both
    assert labels({"it": LIST}, call("it", path="latest")) == both
    assert labels({"it": READ}, call("it", path="reports/may.md")) == {"private"}


def test_a_root_is_required_and_must_exist():
    with pytest.raises(CrewError, match="root"):
        use({"use": "read_file"})
    with pytest.raises(CrewError, match=r"no folder .*nowhere; make it"):
        use(WRITE | {"root": "./nowhere"})


@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        (READ | {"hidden": True}, {"path": ".env"}, "hush"),
        (LIST, {}, "notes.txt"),
        (SEARCH, {"query": "green"}, "Green tea"),
        (WRITE, {"path": "new.txt", "content": "new"}, "Wrote 3 bytes"),
    ],
)
async def test_it_survives_the_store(settings, arguments, words):
    assert words in (await use_after_resuming_elsewhere(settings, **arguments)).text
