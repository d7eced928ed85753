"""What a secret looks like: by its own form, or by the name that it goes under."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator

from moot.core.settings import Text

# Each starts a word, which also keeps the search linear.
START = r"(?<![A-Za-z0-9_-])"
FORMATS = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}",
    "an AWS access key": r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "an API key": r"(?:sk-|gsk_|xai-|tvly-)(?=[\w-]{0,30}[A-Za-z0-9]{16})(?=[\w-]{0,60}\d)[\w-]{28,}",
    "a GitHub token": r"(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,})",
    "a GitLab token": r"glpat-[\w-]{20,}",
    "a Google API key": r"AIza[\w-]{35}",
    "a Slack token": r"xox[abeprs]-\d[\w-]{20,}",
    "a Slack webhook": r"hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",
    "a Stripe key": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}",
    "a SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "a package registry's token": r"(?:(?:hf|npm)_[A-Za-z0-9]{34,}|pypi-AgE[\w-]{50,})",
    "a signed web token": r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",
}
URL_PASSWORD = re.compile(r"://[^\s:/?#@\[]{0,200}:([^\s/?#@\"]{1,200})@[\w\[]")
SECRET_NAME = re.compile(
    r"(authorization|cookie|password|passwd|secret|token|signature|(?<![a-z])(auth|pass|pat)"
    r"|(?<!sort.)(?<!project.)(?<!public.)(?<!partition.)key)$",
    re.IGNORECASE,
)
REFERENCE = re.compile(r"\$?\{\w+\}")


def without_keys(text: str, stand_in: str) -> str:
    """Replace each secret of a known form."""
    text = re.sub(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[^-]*-----[^-]*(-----END [A-Z ]*-----)?", stand_in, text)
    text = re.sub(START + f"(?:{'|'.join(FORMATS.values())})", stand_in, text, flags=re.ASCII)
    return URL_PASSWORD.sub(
        lambda url: url[0] if "{" in url[1] else url[0].replace(f":{url[1]}@", f":{stand_in}@"), text
    )


def refuse_literal(name: str, value: str) -> None:
    """Raises ValueError if a setting's name, or a URL in it, shows that it spells out a secret."""
    found = [(name, value), *re.findall(r"[?&]([\w-]+)=([^&]*)", value)]
    found += [("password", password) for password in re.findall(r"://[^/:@]*:([^/@]*)@", value)]
    for key, text in found:
        if SECRET_NAME.search(key) and text not in ("", "true", "false") and not REFERENCE.search(text):
            raise ValueError(f"the crew is stored with each run, so give the secret `{key}` as ${{VARIABLE}}")


def _pairs(pairs: dict[str, str]) -> dict[str, str]:
    for name, value in pairs.items():
        refuse_literal(name, value)
    return pairs


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not value.isprintable():
            raise ValueError(f"{name!r} is not a header: expected a name such as X-Team, and one line of text")
    return headers


Pairs = Annotated[dict[str, Text], AfterValidator(_pairs)]
Headers = Annotated[Pairs, AfterValidator(_headers)]
