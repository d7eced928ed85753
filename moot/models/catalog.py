"""What is known of each hosted provider: where it is, which key it takes, and which format and settings."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from moot.core.settings import ENV_REFERENCE
from moot.models.quirks import Quirk


class Vendor(NamedTuple):
    """A hosted provider."""

    url: str
    key_env: str
    api: str = "chat"
    url_env: str = ""  # may give another address
    token_env: str = ""  # may give a token in place of the key
    default_model: str = ""
    cloud: bool = False  # without a key, it takes the identity of whoever runs Moot
    max_tokens: int = 16_000  # a limit on the reply that its models all accept
    lacks: tuple[str, ...] = ()  # settings that its format has, and it refuses
    quirks: tuple[Quirk, ...] = ()


VENDORS = {
    "anthropic": Vendor(
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "messages",
        url_env="ANTHROPIC_BASE_URL",
        token_env="ANTHROPIC_AUTH_TOKEN",
        default_model="claude-sonnet-5-5",
    ),
    "openai": Vendor(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "responses",
        url_env="OPENAI_BASE_URL",
        default_model="gpt-6.1-terra",
    ),
    "gemini": Vendor(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        default_model="gemini-flash-latest",
        lacks=("seed",),
    ),
    "openrouter": Vendor("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", default_model="openai/gpt-5.5"),
    "groq": Vendor("https://api.groq.com/openai/v1", "GROQ_API_KEY", max_tokens=8192),
    "deepseek": Vendor(
        "https://api.deepseek.com", "DEEPSEEK_API_KEY", max_tokens=8192, quirks=(Quirk.THINKING_WITH_EVERY_CALL,)
    ),
    "mistral": Vendor(
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        quirks=(Quirk.NO_STREAM_OPTIONS, Quirk.NINE_CHARACTER_IDS, Quirk.NO_USER_AFTER_TOOL),
    ),
    "xai": Vendor("https://api.x.ai/v1", "XAI_API_KEY"),
    "ollama": Vendor("http://127.0.0.1:11434/v1", "", url_env="OLLAMA_BASE_URL"),
    "azure": Vendor("${AZURE_OPENAI_ENDPOINT}", "AZURE_OPENAI_API_KEY", "responses", cloud=True),
    "bedrock": Vendor("https://bedrock-mantle.${AWS_REGION}.api.aws", "AWS_BEARER_TOKEN_BEDROCK", cloud=True),
    "vertex": Vendor("https://{host}/v1/projects/${GOOGLE_CLOUD_PROJECT}/locations/{location}", "", cloud=True),
}

# On Chat Completions these refuse tools, or are not served at all.
NEEDS_RESPONSES = re.compile(r"(openai[./])?gpt-(5\.[6-9]|[6-9]|5[\d.]*-(pro|codex))")
# Bedrock serves these under /openai/v1, and all others under /v1.
BEDROCK_FRONTIER = re.compile(r"openai\.gpt-\d|google\.gemma-[4-9]|xai\.grok")
LACKS = {"chat": (), "responses": ("seed", "stop"), "messages": ("seed",)}
THINK_IN_TOKENS = ("openrouter", "gemini", "vertex")  # on Chat Completions


def is_official(provider: str, base_url: str | None) -> bool:
    """Whether requests go to the vendor itself, given a model's `base_url` and the environment."""
    vendor = VENDORS[provider]
    given = base_url or os.environ.get(vendor.url_env) or vendor.url
    address = ENV_REFERENCE.sub(lambda variable: os.environ.get(variable[1], ""), given)
    return vendor.url in (given, address.strip().rstrip("/"))


def usual_api(provider: str, name: str, *, official: bool) -> str:
    """The wire format for a model whose `api` is not given."""
    if VENDORS[provider].cloud and re.search(r"claude|anthropic\.", name, re.IGNORECASE):
        return "messages"
    if provider == "bedrock" and name.startswith("openai.") and BEDROCK_FRONTIER.match(name):
        return "responses"
    if provider == "openai" and not official and not NEEDS_RESPONSES.match(name):
        return "chat"
    return VENDORS[provider].api
