"""The proxy that the environment names for an address."""

from __future__ import annotations

from urllib.parse import urlsplit

from moot.core.errors import CrewError


def proxy_for(url: str) -> str | None:
    """From HTTP_PROXY, HTTPS_PROXY or ALL_PROXY, unless NO_PROXY has the host. Raises CrewError if it is not HTTP."""
    from urllib.request import getproxies, proxy_bypass  # slow to import

    address, proxies = urlsplit(url), getproxies()
    kind = address.scheme if address.scheme in proxies else "all"
    if kind not in proxies or proxy_bypass(address.netloc.rpartition("@")[2]) or proxy_bypass(address.hostname or ""):
        return None
    proxy = proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}"
    scheme = proxy.partition(":")[0].lower()
    if scheme not in ("http", "https"):
        raise CrewError(
            f"{kind.upper()}_PROXY names a {scheme} proxy; name an http:// one, or add {address.hostname} to NO_PROXY"
        )
    return proxy
