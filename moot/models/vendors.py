"""Where each hosted provider is, which key it takes and which wire format it speaks."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from moot.errors import CrewError
from moot.models.anthropic import Messages
from moot.models.chat import Chat
from moot.models.endpoint import Endpoint
from moot.models.model import Model
from moot.models.responses import Responses
from moot.models.sdk import SdkProvider
from moot.settings import ENV_REFERENCE, expand

WIRES: dict[str, type[SdkProvider]] = {"chat": Chat, "responses": Responses, "messages": Messages}


class Vendor(NamedTuple):
    url: str
    key_env: str
    api: str = "chat"
    url_env: str = ""
    default_model: str = ""


VENDORS = {
    "anthropic": Vendor(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "messages", "ANTHROPIC_BASE_URL", "claude-sonnet-5-5"
    ),
    "openai": Vendor("https://api.openai.com/v1", "OPENAI_API_KEY", "responses", "OPENAI_BASE_URL", "gpt-6.1-terra"),
    "gemini": Vendor(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", default_model="gemini-flash-latest"
    ),
    "openrouter": Vendor("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", default_model="openai/gpt-5.5"),
    "ollama": Vendor("http://127.0.0.1:11434/v1", "", url_env="OLLAMA_BASE_URL"),
    "azure": Vendor("${AZURE_OPENAI_ENDPOINT}", "AZURE_OPENAI_API_KEY", "responses"),
    "bedrock": Vendor("https://bedrock-mantle.${AWS_REGION}.api.aws", "AWS_BEARER_TOKEN_BEDROCK"),
}

NO_MODEL = """no model is named, and no provider's key is set. Choose one:
  set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY (the command line also reads .env)
  --model ollama:qwen3:4b                    a model that your Ollama serves
  --model local:Qwen/Qwen3-4B-GGUF:Q4_K_M    embedded, with no key or server (pip install 'moot[local]')
  --model local:tiny                         embedded and quick; shows the machinery, and cannot judge
MOOT_MODEL, or `model:` in the crew file, names one for good. In Python: Crew.load(path, model="local:tiny")."""


def default_model() -> str:
    if name := os.environ.get("MOOT_MODEL"):
        return name
    for provider, vendor in VENDORS.items():
        if vendor.default_model and os.environ.get(vendor.key_env):
            return f"{provider}:{vendor.default_model}"
    raise CrewError(NO_MODEL)


def connect(model: Model) -> SdkProvider:
    vendor = VENDORS[model.provider]
    given = model.base_url or (f"${{{vendor.url_env}}}" if os.environ.get(vendor.url_env) else vendor.url)
    address = expand(given).strip()
    at_home = vendor.url in (given, address.rstrip("/"))
    api = model.api or _usual_api(model, at_home)
    url = _parse(address, given)
    url = url._replace(path=_path(model.provider, api, url.path.rstrip("/")))

    # A vendor's key goes to that vendor, or to the address that the same environment gives for it. An address in a
    # crew file gets a key only if the file names one.
    trusted = at_home or not model.base_url
    key_env = model.api_key_env or (vendor.key_env if trusted else "")
    key = os.environ.get(key_env, "").strip()
    if key_env and not key and (at_home or model.api_key_env):
        raise CrewError(f"{model.name} needs a key: set {key_env} in the environment or in .env")
    if not (key.isascii() and key.isprintable()):
        raise CrewError(f"{key_env} holds characters that no key has; copy the key again")
    endpoint = Endpoint(
        url.geturl(),
        key,
        key_env,
        hosted=at_home and bool(key),
        native=at_home and model.provider in ("openai", "anthropic", "azure"),
        own_sdk=trusted and model.provider in ("openai", "anthropic"),
        secrets=tuple(os.environ[name] for name in ENV_REFERENCE.findall(model.base_url or "")),
    )
    return WIRES[api](model, endpoint)


def _usual_api(model: Model, at_home: bool) -> str:
    if model.provider == "openai" and not at_home:
        return "chat"
    if model.provider == "bedrock" and "anthropic." in model.id:
        return "messages"
    return VENDORS[model.provider].api


def _parse(address: str, given: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(address)
        whole = address.isprintable() and " " not in url.netloc
        if whole and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise CrewError(f"{given} is not a valid address; expected one such as https://host:8000/v1")


def _path(provider: str, api: str, given: str) -> str:
    """Complete a bare host with the path that its provider is known to use."""
    if api == "messages":  # the SDK adds /v1 itself
        return given.removesuffix("/v1") if given else "/anthropic" if provider in ("azure", "bedrock") else ""
    return given or {"azure": "/openai/v1", "bedrock": "/openai/v1", "ollama": "/v1"}.get(provider, "")
