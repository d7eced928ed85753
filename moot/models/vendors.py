"""Connects to a hosted model: works out its address, its credentials and its wire format."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from urllib.parse import SplitResult, urlsplit

from moot.core.errors import CrewError
from moot.core.settings import ENV_REFERENCE, expand
from moot.models.catalog import BEDROCK_FRONTIER, VENDORS, is_official
from moot.models.endpoint import Endpoint
from moot.models.model import OWN_CLIENT, Model
from moot.models.quirks import Quirk
from moot.models.wires.chat import Chat
from moot.models.wires.gateway import ResponsesOrChat
from moot.models.wires.messages import VERSION, Messages
from moot.models.wires.ollama import Ollama
from moot.models.wires.responses import Responses
from moot.models.wires.wire import Wire

WIRES: dict[str, type[Wire]] = {"chat": Chat, "responses": Responses, "messages": Messages}
IDENTITY_LIBRARIES = {"azure": "azure.identity", "bedrock": "botocore", "vertex": "google.auth"}
OPENAI_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}
WRITES_AT_LENGTH = re.compile(r"claude|gpt-[5-9]")

NO_MODEL = """no model is named, and no provider's key is set. Choose one:
  set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY (the command line also reads .env)
  --model local:small        on this machine, with no key or server (pip install 'moot[local]'; a 3.4 GB download)
  --model ollama:qwen3:4b    a model that your Ollama serves
  --model local:tiny         quick; shows the machinery, and cannot judge
MOOT_MODEL, or `model:` in the crew file, names one for good. In Python: Crew.load(path, model="local:small")."""


def default_model() -> str:
    """The model for a crew that names none: MOOT_MODEL, or the default of the first vendor with a key."""
    if name := os.environ.get("MOOT_MODEL"):
        return name
    keyed = [name for name, vendor in VENDORS.items() if vendor.default_model and os.environ.get(vendor.key_env)]
    keyed += [name for name, vendor in VENDORS.items() if os.environ.get(vendor.token_env)]
    if not keyed:
        raise CrewError(NO_MODEL)
    return f"{keyed[0]}:{VENDORS[keyed[0]].default_model}"


def connect(model: Model) -> Wire:
    """The provider of a hosted model. Raises CrewError for a bad address, or a missing key."""
    if model.client == OWN_CLIENT:
        raise CrewError(f"{model.name} is reached through a client of the app that started this run; go on from there")
    vendor, api, official = VENDORS[model.provider], model.wire_format, is_official(model.provider, model.address)
    # A vendor's key goes to that vendor, or to the address that the same environment gives for it. An address in a
    # crew file gets a key only if the file names one.
    trusted = not model.client and (official or not model.base_url)
    key_env, key = _key(model, api, trusted=trusted, official=official)
    is_the_vendors = bool(vendor.key_env or vendor.cloud) and (official or (trusted and model.provider == "anthropic"))
    variables = ENV_REFERENCE.findall(" ".join([model.base_url or "", *model.headers.values()]))
    endpoint = Endpoint(
        model.address if model.client and model.address else _url(model, api),
        key,
        key_env,
        key_header="x-api-key" if key and (model.provider, api) == ("azure", "messages") else "authorization",
        headers=_headers(model, api, trusted=trusted),
        cloud=model.provider if vendor.cloud and trusted and not key else "",
        max_tokens=vendor.max_tokens if is_the_vendors or WRITES_AT_LENGTH.search(model.id) else 4096,
        native=official and model.provider in ("openai", "anthropic", "azure"),
        quirks=frozenset([*vendor.quirks, Quirk.SIGNED_CALLS] if _is_gemini(model) else vendor.quirks),
        secrets=(*(os.environ[name].strip() for name in variables), str(getattr(model.client, "api_key", None) or "")),
    )
    if (model.provider, api) == ("ollama", "chat"):
        return Ollama(model, endpoint)
    if (model.provider, api) == ("openai", "responses") and not official and not model.api:
        return ResponsesOrChat(model, endpoint)
    return WIRES[api](model, endpoint)


def _is_gemini(model: Model) -> bool:
    return model.provider == "gemini" or (model.provider == "vertex" and "gemini" in model.id)


def _key(model: Model, api: str, *, trusted: bool, official: bool) -> tuple[str, str]:
    """The variable that the key is in, and the key. It is empty if none is needed, or a cloud's identity will do."""
    vendor = VENDORS[model.provider]
    usual = [vendor.key_env, vendor.token_env] if trusted else [""]
    if trusted and (model.provider, api) == ("azure", "messages"):
        usual.insert(0, "ANTHROPIC_FOUNDRY_API_KEY")
    key_env = model.api_key_env or next((name for name in usual if os.environ.get(name, "").strip()), "")
    key = os.environ.get(key_env, "").strip()
    key_env = key_env or (vendor.key_env if trusted else "")
    if not (key.isascii() and key.isprintable()):
        raise CrewError(f"{key_env} holds characters that no key has; copy the key again")
    if key or not (model.api_key_env or (official and trusted)):
        return key_env, key
    missing = f"{model.name} needs a key: set {key_env} in the environment or in .env"
    if vendor.cloud and not model.api_key_env:
        if not _is_installed(IDENTITY_LIBRARIES[model.provider]):
            install = f"run: pip install 'moot[{model.provider}]'"
            raise CrewError(
                f"{missing}; or, to use your cloud identity, {install}"
                if key_env
                else f"{model.name} needs Google's libraries; {install}"
            )
    elif key_env:
        raise CrewError(missing)
    return key_env, ""


def _is_installed(module: str) -> bool:
    with suppress(ModuleNotFoundError):
        return find_spec(module) is not None
    return False


def _headers(model: Model, api: str, *, trusted: bool) -> dict[str, str]:
    """Those that the vendor's SDK would send, then the model's own."""
    headers = {}
    if api == "messages" and model.provider != "vertex":  # where it is in the body
        headers["anthropic-version"] = VERSION
    if trusted and model.provider == "openai":
        headers |= {name: os.environ[variable] for variable, name in OPENAI_HEADERS.items() if os.environ.get(variable)}
    if trusted and model.provider in ("openai", "anthropic"):
        lines = os.environ.get(f"{model.provider.upper()}_CUSTOM_HEADERS", "").splitlines()
        headers |= dict(line.split(":", 1) for line in lines if ":" in line)
    headers |= {name: expand(value) for name, value in model.headers.items()}
    for name, value in headers.items():
        if not (value.strip().isascii() and value.strip().isprintable()):
            raise CrewError(f"the header {name} of {model.name} must be one line of ASCII text")
    return {name.strip().lower(): value.strip() for name, value in headers.items()}


def _url(model: Model, api: str) -> str:
    """The address that a format's paths are added to."""
    given = model.base_url or _usual_address(model.provider, api)
    url = _parse(expand(given).strip(), given)
    if (model.provider, api) == ("azure", "messages"):  # the same resource serves Claude under another name
        url = url._replace(
            netloc=re.sub(r"\.(openai|cognitiveservices)\.azure\.com$", ".services.ai.azure.com", url.netloc)
        )
    return url._replace(path=_path(model, api, url.path.rstrip("/"))).geturl()


def _usual_address(provider: str, api: str) -> str:
    vendor = VENDORS[provider]
    url_env = "ANTHROPIC_FOUNDRY_BASE_URL" if (provider, api) == ("azure", "messages") else vendor.url_env
    if os.environ.get(url_env):
        return f"${{{url_env}}}"
    if provider == "bedrock" and os.environ.get("AWS_DEFAULT_REGION") and not os.environ.get("AWS_REGION"):
        return vendor.url.replace("AWS_REGION", "AWS_DEFAULT_REGION")
    if provider == "vertex":
        location = os.environ.get("GOOGLE_CLOUD_LOCATION", "").strip() or "global"
        if not re.fullmatch(r"[a-z0-9-]+", location):
            raise CrewError("GOOGLE_CLOUD_LOCATION is not a location; expected one such as global or europe-west4")
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        host = hosts.get(location, f"{location}-aiplatform") + ".googleapis.com"
        return vendor.url.replace("{host}", host).replace("{location}", location)
    return vendor.url


@lru_cache(maxsize=256)  # each run connects anew
def _parse(address: str, given: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(address)
        whole = address.isprintable() and " " not in url.netloc
        if whole and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise CrewError(f"{given} is not a valid address; expected one such as https://host:8000/v1")


def _path(model: Model, api: str, given: str) -> str:
    """Complete a bare host with the path that its provider is known to use."""
    provider = model.provider
    if provider == "vertex":
        return f"{given}/endpoints/openapi" if api != "messages" and re.search(r"/locations/[^/]+$", given) else given
    if api == "messages":  # its own path starts with /v1
        if provider == "azure" and given in ("", "/openai", "/openai/v1"):
            return "/anthropic"
        return given.removesuffix("/v1") if given else {"bedrock": "/anthropic"}.get(provider, "")
    if provider == "bedrock":
        return given or ("/openai/v1" if BEDROCK_FRONTIER.match(model.id) else "/v1")
    return given or {"azure": "/openai/v1", "ollama": "/v1"}.get(provider, "")
