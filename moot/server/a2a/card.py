"""A crew's agent card, which tells another agent what it does and how to call it."""

from __future__ import annotations

from importlib.metadata import version
from urllib.parse import quote

from a2a import types
from a2a.utils.constants import PROTOCOL_VERSION_1_0, TransportProtocol
from fastapi import Request

from moot.core.messages import IMAGE_TYPES, as_text
from moot.documents.formats import OFFICE, PDF
from moot.runtime.crew import Crew
from moot.spec.inputs import inputs_schema

TEXT_AND_DATA = ("text/plain", "application/json")


def public_card(crew: Crew, url: str) -> types.AgentCard:
    """For a caller with no token. It says how to sign in, and of the crew only the name that the caller gave."""
    description = "A crew of agents. Ask for this card with a token to learn what it does."
    bearer = types.HTTPAuthSecurityScheme(scheme="Bearer", description="The server's token, or one from `moot token`.")
    interface = types.AgentInterface(
        url=url, protocol_binding=TransportProtocol.JSONRPC.value, protocol_version=PROTOCOL_VERSION_1_0
    )
    return types.AgentCard(
        name=crew.name,
        description=description,
        version=version("moot"),
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False, extended_agent_card=True),
        security_schemes={"bearer": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=[*TEXT_AND_DATA, *IMAGE_TYPES, *(each.media_type for each in (PDF, *OFFICE))],
        default_output_modes=TEXT_AND_DATA,
        skills=[types.AgentSkill(id=crew.name, name=crew.name, description=description, tags=["crew"])],
    )


def full_card(crew: Crew, url: str) -> types.AgentCard:
    """With what `GET /crews` tells any token: the crew's description and its inputs."""
    card = public_card(crew, url)
    card.description = card.skills[0].description = crew.description or "A crew of agents."
    if crew.inputs:
        schema = as_text(inputs_schema(crew.inputs))
        card.skills[0].description += f"\n\nSend its inputs as a data part that fits this JSON Schema: {schema}"
    return card


def url_of(request: Request, crew: Crew) -> str:
    """The crew's endpoint, as this caller reaches it. A forged header misleads only the caller who sent it."""

    def forwarded(name: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    scheme, host = forwarded("proto") or request.url.scheme, forwarded("host") or request.url.netloc
    prefix, mount = forwarded("prefix").rstrip("/"), quote(request.scope.get("root_path", ""))
    if f"{mount}/".startswith(f"{prefix}/"):  # the app was told of the proxy's prefix too
        prefix = ""
    name = quote(crew.name, safe="")
    if name in (".", ".."):  # which a client would take for a folder
        name = name.replace(".", "%2E")
    return f"{scheme}://{host}{prefix}{mount}/a2a/{name}"
