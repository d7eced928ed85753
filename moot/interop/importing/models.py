"""Other frameworks' models, as a crew file names them. No key is ever carried over."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from moot.core.errors import CrewError, Location
from moot.core.secrets import SECRET_NAME
from moot.interop.importing.draft import Draft
from moot.interop.importing.values import Env
from moot.models.catalog import VENDORS
from moot.models.model import Model

OURS = {name: name for name in VENDORS} | {"vertex_ai": "vertex"}
OURS |= {"google": "gemini", "ollama_chat": "ollama", "azure_openai": "azure", "claude": "anthropic", "aws": "bedrock"}
BY_NAME = {"openai": r"gpt-|chatgpt|o\d", "anthropic": "claude-", "gemini": "gemini-"}
COMPATIBLE = {
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "together_ai": ("https://api.together.xyz/v1", "TOGETHERAI_API_KEY"),
}
PROVIDER_BY_HOST = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "openrouter.ai": "openrouter",
}
NAMES = ("model", "model_name", "deployment_name")
ADDRESSES = ("base_url", "api_base", "openai_api_base", "azure_endpoint", "endpoint", "host")
NUMBERS = {"temperature": "temperature", "max_tokens": "max_tokens", "max_completion_tokens": "max_tokens"}
NUMBERS |= {"timeout": "timeout", "max_retries": "retries"}
SAMPLING = {"top_p": "top_p", "seed": "seed", "stop": "stop", "reasoning_effort": "reasoning"}
NO_EFFECT = ("verbose", "stream", "streaming", "stream_options", "model_info", "model_capabilities", "api_version")
NO_KEY = (None, "", "**********")
NAME_ONE = "Set `model`, or give --model."


def model_of(provider: str | None, given: Mapping[str, Any], draft: Draft, at: Location) -> Any:
    """A crew file's `model` for these settings. None, with a note, if it cannot be carried over."""
    settings = {key: value for key, value in given.items() if value is not None}
    name, address = _take(settings, NAMES), _take(settings, ADDRESSES)
    name = settings.pop("azure_deployment", name)
    if isinstance(name, Env) and isinstance(name.default, str):
        draft.note(at, f"The model was {name.name}, or else this one. Give --model to choose another.")
        name = name.default
    if not isinstance(name, str) or not name.strip():
        served = f" at {keyless_url(address, draft, at)}" if isinstance(address, str) else ""
        draft.note(at, f"The model{served} has a name that is only known when the project runs. {NAME_ONE}")
        return None
    provider, name = _split(str(settings.pop("provider", provider or "")).lower(), name.strip())
    model: dict[str, Any] = {}
    if isinstance(address, str) and (home := PROVIDER_BY_HOST.get(address.split("//")[-1].split("/")[0])):
        provider, address = home, None
    if provider in COMPATIBLE:
        model["base_url"], model["api_key_env"] = COMPATIBLE[provider]
    elif provider not in OURS and not address:
        draft.note(at, f"Moot has no provider for the model '{name}'. Name it as openai:NAME with its `base_url`.")
        return None
    if isinstance(address, Env):
        model["base_url"] = f"${{{address.name}}}"
    elif isinstance(address, str) and address.startswith(("http://", "https://")):
        model["base_url"] = keyless_url(address, draft, at)
    elif address:
        draft.note(at, "The model's address could not be read. Set its `base_url`.")
    provider = OURS.get(provider, "openai")
    model |= _key(settings, provider, model, draft, at)
    for theirs, ours in NUMBERS.items():
        if isinstance(number := settings.get(theirs), int | float) and (number > 0 or theirs == "temperature"):
            model[ours] = settings.pop(theirs)
    for theirs in [key for key in SAMPLING if key in settings]:
        with suppress(CrewError):
            Model(name=f"{provider}:{name}", **model, **{SAMPLING[theirs]: settings[theirs]})
            model[SAMPLING[theirs]] = settings.pop(theirs)
    reasons = dict.fromkeys(NUMBERS, "its value could not be read; set it in `model`")
    reasons |= dict.fromkeys(SAMPLING, "its value could not be read, or this model's format has no such setting")
    draft.leave_out(at, settings, reasons, NO_EFFECT)
    return {"name": f"{provider}:{name}", **model} if model else f"{provider}:{name}"


def keyless_url(url: str, draft: Draft, at: Location) -> str:
    """The URL with each secret in it replaced by a variable, which a note names."""

    def hidden(name: str) -> str:
        variable = variable_for(name)
        draft.note(at, f"A secret in this address was not copied. Set {variable}.")
        return f"${{{variable}}}"

    url = re.sub(r"(?<=://)([^/:@]*:)[^/@]+(?=@)", lambda login: login[1] + hidden("url_password"), url)
    return re.sub(r"([?&]([\w-]+)=)[^&]+", lambda p: p[1] + hidden(p[2]) if SECRET_NAME.search(p[2]) else p[0], url)


def variable_for(name: str) -> str:
    """A name for the environment variable that will hold a setting."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_").upper() or "SECRET"


def _take(settings: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """Remove all of these keys, and give the value of the first that was there."""
    values = [settings.pop(key) for key in keys if key in settings]
    return values[0] if values else None


def _split(provider: str, name: str) -> tuple[str, str]:
    prefix, slash, rest = name.partition("/")
    if slash and (prefix == provider or (not provider and prefix.lower() in OURS | COMPATIBLE)):
        return prefix.lower(), rest
    if provider in ("", "openai"):
        provider = next((each for each, start in BY_NAME.items() if re.match(start, name)), provider)
    return provider, name


def _key(settings: dict[str, Any], provider: str, model: Mapping[str, Any], draft: Draft, at: Location) -> Any:
    key = _take(settings, tuple(name for name in settings if SECRET_NAME.search(name)))
    usual = model.get("api_key_env") or VENDORS[provider].key_env
    if isinstance(key, Env):
        return {"api_key_env": key.name} if key.name != usual or "base_url" in model else {}
    elsewhere = "base_url" in model and "api_key_env" not in model and provider != "ollama"
    if key not in NO_KEY and usual:
        usual = "MODEL_API_KEY" if elsewhere and provider != "azure" else usual
        draft.note(at, f"Its key was not copied. Set {usual} in the environment or in .env.")
        return {"api_key_env": usual} if elsewhere else {}
    if elsewhere and provider != "azure":
        draft.note(
            at, "Moot sends no key to a `base_url` unasked. If it needs one, name its variable in `api_key_env`."
        )
    return {"api_key_env": usual} if elsewhere and provider == "azure" else {}
