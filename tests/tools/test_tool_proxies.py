"""The network tools behind a proxy. Every name and address here leads to loopback, where PUBLIC plays the internet."""

import os
import select
import socket
import ssl
from contextlib import suppress

import pytest
from certificates import self_signed
from loopback import Handler, Site, closed_port, errors, redirect, reply, use

from moot.testing import call

pytest_plugins = ["site_fixtures"]

PUBLIC, PRIVATE = "127.0.0.2", "127.0.0.1"


class Tunnelling(Handler):
    """Whatever it is asked for, a tunnel leads to the server's `behind`."""

    def do_CONNECT(self):
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(self.server.status)
        self.end_headers()
        if self.server.status == 200:
            with socket.create_connection(self.server.behind) as far, suppress(ConnectionError):
                other = {far: self.connection, self.connection: far}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The addresses that each name has. No other name is found."""
    known = {"news.test": [PUBLIC], "other.test": [PUBLIC], "inner.test": [PRIVATE]}
    look_up = socket.getaddrinfo

    def getaddrinfo(host, port, *_, **__):
        if host not in (*known, PUBLIC, PRIVATE):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [found for each in known.get(host, [host]) for found in look_up(each, port, type=socket.SOCK_STREAM)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for module in ("routes", "web"):
        monkeypatch.setattr(f"moot.tools.{module}.is_public", lambda address: address == PUBLIC)
    return known


@pytest.fixture
def secure_site(monkeypatch):
    site = Site()
    site.socket = self_signed("news.test").wrap_socket(site.socket, server_side=True)
    site.routes = {"*": reply("secure")}
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", ssl.create_default_context(cafile="server.pem"))
    with site:
        yield site


@pytest.fixture
def proxy(monkeypatch, secure_site):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Site() as proxy:
        proxy.RequestHandlerClass, proxy.behind = Tunnelling, secure_site.server_address
        proxy.routes, proxy.tunnels, proxy.status = {"*": reply("by proxy")}, [], 200
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        yield proxy


def fetch(hosts, *urls, secrets=()):
    return use({"use": "fetch_url", "hosts": hosts}, *(call("it", url=url) for url in urls), secrets=secrets)


def bodies(results):
    return [result.error or result.text.splitlines()[-1] for result in results]


def test_the_proxy_is_given_the_checked_address_and_the_site_its_name(proxy, secure_site):
    results = fetch(None, "https://news.test/a", "https://news.test:8443/b", "https://other.test/")
    assert results[0].text == "URL: https://news.test/a\n\nsecure"
    assert bodies(results) == ["secure", "secure", "unreachable"] and "certificate" in results[2].text
    assert [target for target, _ in proxy.tunnels] == [f"{PUBLIC}:443", f"{PUBLIC}:8443", f"{PUBLIC}:443"]
    assert [request.headers["Host"] for request in secure_site.requests] == ["news.test", "news.test:8443"]


@pytest.mark.parametrize("trusted", [False, True])
def test_a_named_host_or_a_trusted_proxy_needs_no_lookup_here(proxy, names, monkeypatch, trusted):
    names.clear()
    monkeypatch.setenv("MOOT_TRUST_PROXY", str(int(trusted)))
    results = fetch(None if trusted else "news.test", "https://news.test/", "http://news.test/a")
    assert bodies(results) == ["secure", "by proxy"]
    assert (proxy.tunnels, proxy.requests[0].target) == ([("news.test:443", None)], "http://news.test/a")


@pytest.mark.parametrize("trusted", ["", "1"])
def test_private_addresses_stay_refused_also_after_a_redirect(proxy, site, monkeypatch, trusted):
    monkeypatch.setenv("MOOT_TRUST_PROXY", trusted)
    inner = f"inner.test:{site.server_port}"
    proxy.routes = {"/moved": redirect(f"http://{inner}/")}
    results = fetch(None, f"http://{inner}/", f"https://{inner}/", site.url, f"http://{PUBLIC}/moved")
    assert errors(results) == ["not_allowed"] * 4
    assert ([request.path for request in proxy.requests], proxy.tunnels, site.requests) == (["/moved"], [], [])


@pytest.mark.parametrize("hosts", [None, "*.test"])
def test_a_name_that_the_proxy_could_take_anywhere_is_not_given_to_it(proxy, hosts):
    with closed_port() as port:
        results = fetch(hosts, "https://unknown.test/", f"http://news.test:{port}/")
    assert (errors(results), proxy.requests, proxy.tunnels) == (["unreachable"] * 2, [], [])
    assert all("`hosts`, or set MOOT_TRUST_PROXY=1" in result.text for result in results)


def test_inner_hosts_and_those_in_no_proxy_are_reached_directly(proxy, site, monkeypatch):
    site.routes, inner = {"/": reply("direct")}, f"inner.test:{site.server_port}"
    assert bodies(fetch(inner, f"http://{inner}/")) == ["direct"]
    monkeypatch.setenv("NO_PROXY", "example.test,.news.test")
    with closed_port() as port:
        assert errors(fetch("news.test", f"http://news.test:{port}/")) == ["unreachable"]
    assert proxy.requests == []


def test_all_proxy_and_its_login_serve_search_too(proxy, secure_site, monkeypatch):
    monkeypatch.delenv("HTTPS_PROXY")
    monkeypatch.setenv("ALL_PROXY", f"http://ann:open-sesame@{proxy.host}")
    secure_site.routes = {"*": reply({"results": [{"url": "https://news.test/tea"}]})}
    search = {"use": "web_search", "engine": "searxng", "base_url": "https://news.test"}
    assert use(search, call("it", query="tea"))[0].text == "https://news.test/tea"
    assert errors(fetch(None, "https://news.test/")) == [None]
    assert [login for _, login in proxy.tunnels] == ["Basic YW5uOm9wZW4tc2VzYW1l"] * 2
    assert not any("Proxy-Authorization" in request.headers for request in secure_site.requests)


def test_a_proxy_that_fails_is_named_without_its_password(proxy, monkeypatch):
    def said(address, status=200):
        proxy.status = status
        monkeypatch.setenv("HTTPS_PROXY", address.replace("//", "//ann:open-sesame@"))
        (result,) = fetch(None, "https://news.test/", secrets=["open-sesame"])
        assert result.error == "unreachable"
        return result.text

    assert "MOOT_TRUST_PROXY" in said(proxy.url, 403)
    assert "login" in said(proxy.url, 407)
    assert "socks5" in said(f"socks5://{proxy.host}")
    assert "HTTPS_PROXY" in said("http://127.0.0.1:port")
    with closed_port() as port:
        assert f"The proxy at 127.0.0.1:{port} cannot be reached" in said(f"http://127.0.0.1:{port}")
