"""SDK clients that call as whoever runs Moot: by Entra ID on Azure, IAM on Bedrock, and Google's own on Vertex."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError
from moot.core.plugins import require
from moot.models.endpoint import Endpoint
from moot.models.transports.base import CONNECT_SECONDS, route_to

SIGN_IN = {
    "azure": "sign in with `az login`, or give this machine a managed identity",
    "bedrock": "sign in with `aws sso login`, or give this machine a role",
    "vertex": "sign in with `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS",
}
ENTRA_SCOPES = {"openai": "https://cognitiveservices.azure.com/.default", "anthropic": "https://ai.azure.com/.default"}


def cloud_client(endpoint: Endpoint, sdk_name: str) -> Any:
    """A client for the endpoint's cloud. It finds the identity now, so as to raise CrewError before any call."""
    cloud = endpoint.cloud
    sdk = require(sdk_name, cloud)
    proxy, certificates = route_to(endpoint.base)
    # What the environment has for the vendor's own service is not for a cloud.
    ambient = os.environ.get(f"{sdk_name.upper()}_CUSTOM_HEADERS", "")
    options = {
        "timeout": sdk.Timeout(None, connect=CONNECT_SECONDS),
        "default_headers": {line.partition(":")[0].strip(): sdk.Omit() for line in ambient.splitlines()},
        "http_client": sdk.DefaultAsyncHttpxClient(proxy=proxy, verify=certificates, trust_env=False),
    }
    if sdk_name == "anthropic":
        options["open_telemetry"] = False
    try:
        return CLIENTS[cloud](sdk, endpoint.base, options)
    except CrewError:
        raise
    except Exception as error:  # each cloud's library has errors of its own
        why = str(error).strip().partition("\n")[0]
        key = f"set {endpoint.key_env} in the environment or in .env, or " if endpoint.key_env else ""
        raise CrewError(f"{cloud} has neither a key nor an identity ({why}); {key}{SIGN_IN[cloud]}") from None


def _azure(sdk: Any, url: str, options: dict[str, Any]) -> Any:
    identity = require("azure.identity", "azure")
    get_token = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), ENTRA_SCOPES[sdk.__name__])
    get_token()
    token = partial(call_off_loop, get_token)
    if sdk.__name__ == "anthropic":
        return sdk.AsyncAnthropicFoundry(base_url=url, azure_ad_token_provider=token, **options)
    client = sdk.AsyncOpenAI(base_url=url, api_key=token, **options)
    client.organization = client.project = client.admin_api_key = None
    return client


def _bedrock(sdk: Any, url: str, options: dict[str, Any]) -> Any:
    if require("botocore.session", "bedrock").Session().get_credentials() is None:
        raise LookupError("no AWS credentials were found")
    if sdk.__name__ == "anthropic":
        return sdk.AsyncAnthropicBedrockMantle(base_url=url, **options)
    return sdk.AsyncOpenAI(provider=require("openai.providers", "bedrock").bedrock(base_url=url), **options)


def _vertex(sdk: Any, url: str, options: dict[str, Any]) -> Any:
    credentials, _ = require("google.auth", "vertex").default(["https://www.googleapis.com/auth/cloud-platform"])
    credentials.refresh(require("google.auth.transport.requests", "vertex").Request())
    if sdk.__name__ == "anthropic":  # the address already has the real region
        return sdk.AsyncAnthropicVertex(base_url=url, region="global", credentials=credentials, **options)
    provider = require("openai.providers", "vertex").vertex(base_url=url, credentials=credentials)
    return sdk.AsyncOpenAI(provider=provider, **options)


CLIENTS = {"azure": _azure, "bedrock": _bedrock, "vertex": _vertex}
