"""A page is read in the charset that it declares, and text full of NULs is refused, by every way in."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from loopback import reply, use
from support import obliging, solo

from moot import Attachment, CrewError
from moot.cli import main
from moot.evals import Scenario
from moot.testing import ScriptedModel, call

pytest_plugins = ["site_fixtures"]

WORDS = "Café “tea” €5"


@pytest.mark.parametrize(
    ("head", "encoding"),
    [
        ('<meta charset="Windows-1252">', "cp1252"),
        ("<META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=iso-8859-1'>", "cp1252"),
        ('<?xml version="1.0" encoding="windows-1252"?>', "cp1252"),
        ("<meta charset=gb18030>", "gb18030"),
        ("", "utf-8"),
        ("", "utf-16"),
        ("<meta charset=windows-1252>", "utf-8-sig"),
        ("<!-- <meta charset=koi8-r> --><meta charset=utf-16><meta charset=zlib>", "utf-8"),
    ],
)
def test_a_page_is_read_in_the_charset_that_it_declares(site, head, encoding):
    data = f"{head}<title>Thé</title><p>{WORDS}".encode(encoding)
    Path("a.html").write_bytes(data)
    site.routes = {"/": reply(data, content_type="text/html")}
    model = ScriptedModel(obliging)
    solo(model, memory={"knowledge": "a.html"}).run("tea")
    (read,) = use({"use": "read_file", "root": "."}, call("it", path="a.html"))
    (fetched,) = use({"use": "fetch_url", "hosts": site.host}, call("it", url=f"{site.url}/"))
    for text in (model.requests[0].text, read.text, fetched.text, Attachment.read("a.html").text):
        assert WORDS in text
    assert encoding == "utf-16" or fetched.text.startswith("Title: Thé")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["task\ntea", "task\nthé"])
def test_text_full_of_nuls_is_refused_with_its_cause(text, encoding):
    for name in ("a.csv", "a.html"):
        Path(name).write_bytes(text.encode(encoding))
        with pytest.raises(CrewError, match=r"NUL.*UTF-16.*save it as UTF-8"):
            solo(ScriptedModel(obliging)).run("go", attachments=[name])
    with pytest.raises(CrewError, match=r"NUL.*UTF-16"):
        Scenario(crew="vote", cases="a.csv")
    ran = CliRunner().invoke(main, ["run", "vote", "-", "--model", "openai:any"], input=text.encode(encoding))
    assert ran.exit_code == 2 and "UTF-16" in ran.stderr
