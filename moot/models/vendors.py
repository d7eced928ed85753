"""Where each hosted provider is, which key it takes and which wire format it speaks."""

from __future__ import annotations

import os
from typing import NamedTuple

from moot.errors import CrewError
from moot.models.anthropic import Messages
from moot.models.chat import Chat
from moot.models.model import Model
from moot.models.responses import Responses
from moot.models.sdk import Endpoint, SdkProvider
from moot.settings import expand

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
  set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY (a .env file will do)
  --model ollama:qwen3:4b                    a model that your Ollama serves
  --model local:Qwen/Qwen3-4B-GGUF:Q4_K_M    embedded, with no key or server (pip install 'moot[local]')
  --model local:tiny                         embedded and quick; shows the machinery, and cannot judge
MOOT_MODEL, or `model:` in the crew file, names one for good."""


def default_model() -> str:
    if name := os.environ.get("MOOT_MODEL"):
        return name
    for provider, vendor in VENDORS.items():
        if vendor.default_model and os.environ.get(vendor.key_env):
            return f"{provider}:{vendor.default_model}"
    raise CrewError(NO_MODEL)


def connect(model: Model) -> SdkProvider:
    vendor = VENDORS[model.provider]
    url = expand(model.base_url or os.environ.get(vendor.url_env) or vendor.url).rstrip("/")
    at_home = url == vendor.url or (not model.base_url and "${" in vendor.url)
    api = model.api or vendor.api
    if model.provider == "openai" and not at_home:
        api = model.api or "chat"
    elif model.provider == "azure" and not url.endswith("/v1"):
        url += "/openai/v1"
    elif model.provider == "bedrock":
        api = model.api or ("messages" if "anthropic." in model.id else "chat")
        if at_home:
            url += "/anthropic" if api == "messages" else "/openai/v1"

    # A vendor's key goes to that vendor, or to the address that the same environment gives for it. An address in a
    # crew file gets a key only if the file names one.
    key_env = model.api_key_env or (vendor.key_env if at_home or not model.base_url else "")
    key = os.environ.get(key_env, "").strip()
    if key_env and not key and (at_home or model.api_key_env):
        raise CrewError(f"{model.name} needs a key: set {key_env} in the environment or in .env")
    if not (key.isascii() and key.isprintable()):
        raise CrewError(f"{key_env} holds characters that no key has; copy the key again")
    own_sdk = model.provider in ("openai", "anthropic") and (at_home or not model.base_url)
    enforces = at_home and model.provider in ("openai", "anthropic", "azure")
    return WIRES[api](
        model, Endpoint(url, key, key_env, hosted=at_home and bool(key), native=enforces, own_sdk=own_sdk)
    )
