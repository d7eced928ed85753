import gzip
import io
from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import DRIP, DROP, HANG, closed_port, crew_with, errors, page, redirect, reply, use, use_from_the_store
from support import write

from moot import CrewError
from moot.documents.formats import format_of
from moot.testing import call
from moot.tools.addresses import is_public

pytest_plugins = ["site_fixtures"]

TEA = "<title>Tea &amp;\n 茶</title><script>track()</script><h1>Green tea</h1><p>Steep at <b>80</b> °C.</p>"


def fetch(hosts, *urls, scope=None, **settings):
    calls = [call("it", url=url) for url in urls]
    return use({"use": "fetch_url", "hosts": hosts, **settings}, *calls, **scope or {})


def test_a_page_comes_as_text_with_its_title_and_final_url(site):
    site.routes = {"/old": redirect("/new?x=1"), "/new": page(TEA)}
    (result,) = fetch(site.host, f"{site.url}/old")
    assert result.text == f"Title: Tea & 茶\nURL: {site.url}/new?x=1\n\nGreen tea\n\nSteep at 80 °C."


def test_it_sends_to_its_url_and_yields_untrusted_text(site):
    site.routes = {"/": page(TEA)}
    crew, _ = crew_with({"use": "fetch_url", "hosts": site.host}, call("it", url=site.url))
    tool, result = crew.tools["it"].tools()[""], crew.run("go")
    assert (tool.effect, tool.destination, tool.idempotent, result.status) == ("send", ["url"], True, "done")
    assert [set(each.labels) for each in result.messages if each.kind == "tool_result"] == [{"untrusted"}]


def test_an_unreadable_page_gives_the_problem_without_a_remedy_that_needs_the_file(site):
    site.routes = {"/": reply(b"%PDF-1.7 torn", content_type="application/pdf")}
    (result,) = fetch(site.host, site.url)
    assert result.text.endswith("cannot be read: the file is damaged, too complex or not PDF.")


def test_documents_and_declared_encodings_are_read(site):
    from docx import Document

    document, saved = Document(), io.BytesIO()
    document.add_paragraph("Minutes")
    document.save(saved)
    site.routes = {
        "/word": reply(saved.getvalue(), content_type=format_of(".docx").media_type),
        "/latin": reply("<title>Café</title>crème".encode("latin-1"), content_type="text/html; charset=iso-8859-1"),
        "/packed": reply(gzip.compress(b"small"), content_encoding="gzip"),
        "/image": reply(b"\x89PNG\0", content_type="image/png"),
    }
    word, latin, packed, image = fetch(site.host, *(site.url + path for path in site.routes))
    assert [each.text.split()[-1] for each in (word, latin, packed)] == ["Minutes", "crème", "small"]
    assert (latin.text.splitlines()[0], image.error) == ("Title: Café", "unreadable")


@pytest.mark.parametrize("hosts", [None, "*"])
@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "0.0.0.0", "0x7f.0.0.1", "[::ffff:127.0.0.1]", "2130706433", "127.1"]
)
def test_this_machine_is_refused_in_any_spelling_unless_it_is_named(site, host, hosts):
    (result,) = fetch(hosts, f"http://{host}:{site.server_port}/")
    numeric = host in ("2130706433", "127.1")  # which are not even dialled
    assert (result.error, site.requests) == ("bad_arguments" if numeric else "not_allowed", [])


def test_naming_a_host_opens_neither_its_other_ports_nor_its_other_names(site, other_site):
    site.routes = other_site.routes = {"/": reply("hello")}
    port = site.server_port
    results = fetch(["*", f"LocalHost:{port}"], f"http://localhost:{port}", site.url, other_site.url)
    assert errors(results) == [None, "not_allowed", "not_allowed"]
    assert errors(fetch(["*", site.host], other_site.url)) == ["not_allowed"]
    assert errors(fetch("*.0.0.1", site.url)) == ["not_allowed"]
    assert (len(site.requests), other_site.requests) == (1, [])


@pytest.mark.parametrize("wide", [[], ["*"]])
def test_each_redirect_is_checked(site, other_site, wide):
    secret = write("secret.txt", "salaries").resolve()
    site.routes = {"/a": redirect("/b"), "/b": redirect(other_site.url), "/file": redirect(secret.as_uri())}
    results = fetch([site.host, *wide], f"{site.url}/a", f"{site.url}/file")
    assert (errors(results), other_site.requests) == (["not_allowed"] * 2, [])


def test_a_redirect_stays_within_the_agents_scope(site):
    site.routes = {"/open/a": redirect("/open/%2e%2e/closed"), "/closed": reply("no")}
    (result,) = fetch(site.host, f"{site.url}/open/a", scope={"allow": {"url": f"{site.url}/open/*"}})
    assert (result.error, len(site.requests)) == ("not_allowed", 1)


def test_a_proxy_is_not_used_for_this_machine(site, other_site, monkeypatch):
    monkeypatch.setenv("http_proxy", other_site.url)
    site.routes = {"/": reply("direct")}
    results = fetch(["*", "0x7f.0.0.1"], f"http://0x7f.0.0.1:{site.server_port}", site.url)
    assert (errors(results), other_site.requests) == ([None, "not_allowed"], [])


def test_only_whole_http_urls_are_read(site):
    urls = [write("a.txt", "a").resolve().as_uri(), f"ftp://{site.host}/", site.host, f"http://a:b@{site.host}/"]
    assert errors(fetch(["*", site.host], *urls)) == ["bad_arguments"] * 4
    assert errors(fetch(None, "", "http://", "http://[", 7)) == ["bad_arguments"] * 4
    assert site.requests == []


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (HANG, "timeout"),
        (DRIP, "timeout"),
        (DROP, "failed"),
        (reply("cut", content_length=99), "failed"),
        (reply("not gzip", content_encoding="gzip"), "failed"),
        (redirect("/"), "failed"),
        (reply("gone", 404), "http_error"),
        (reply("x" * 100_001), "too_large"),
        (reply(gzip.compress(bytes(20_000_000)), content_encoding="gzip"), "too_large"),
    ],
    ids=["hang", "drip", "drop", "cut", "corrupt", "loop", "missing", "large", "bomb"],
)
def test_a_fault_is_a_typed_error_and_the_run_goes_on(site, answer, error):
    site.routes = {"/": answer}
    assert errors(fetch(site.host, site.url, timeout=0.3 if error == "timeout" else 30, max_bytes=100_000)) == [error]


def test_a_server_that_is_down_is_unreachable():
    with closed_port() as port:
        assert errors(fetch("127.0.0.1", f"http://127.0.0.1:{port}")) == ["unreachable"]


@pytest.mark.parametrize("hosts", ["https://example.com", "::1", "example.*", "${HOST}", []])
def test_hosts_that_are_not_hosts_are_refused_at_load(hosts):
    with pytest.raises(CrewError, match=r"tools\.it\.hosts"):
        crew_with({"use": "fetch_url", "hosts": hosts})


async def test_it_survives_the_store(site, monkeypatch):
    site.routes = {"/": page(TEA)}
    result = await use_from_the_store({"use": "fetch_url", "hosts": site.host}, call("it", url=site.url), monkeypatch)
    assert "Green tea" in result.text


# These only classify text: no socket is opened.
NOT_PUBLIC = """0.0.0.0 10.1.2.3 100.64.0.1 100.100.100.200 127.8.9.1 168.63.129.16 169.254.169.254 172.16.0.1
192.0.0.192 192.0.2.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:0:a00:1
64:ff9b:1::1 2001::1 2001:db8::1 fc00::1 fd00:ec2::254 fe80::1%eth0 fec0::1 ff02::1 ff0e::1"""


def test_which_addresses_are_public():
    assert list(filter(is_public, NOT_PUBLIC.split())) == []
    assert all(map(is_public, ["1.1.1.1", "172.32.0.1", "2606:4700::1111"]))


@given(st.ip_addresses(v=4) | st.sampled_from(NOT_PUBLIC.split()[:15]).map(IPv4Address))
def test_an_address_inside_an_ipv6_one_counts_as_itself(address):
    high, low = divmod(int(address), 2**16)
    wrapped = [f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{high:x}:{low:x}::1"]
    assert set(map(is_public, wrapped)) == {is_public(str(address))}
