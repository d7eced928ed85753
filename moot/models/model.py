"""A model as a crew file names it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, PlainSerializer, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from moot.core.errors import CrewError, Fault, unknown
from moot.core.plugins import NOT_IMPORTABLE, installed, plugin
from moot.core.price import Price
from moot.core.secrets import Headers
from moot.core.settings import ENV_REFERENCE, OneOrMany, Settings, Text, folder, refuse
from moot.models.catalog import LACKS, THINK_IN_TOKENS, VENDORS, is_official, usual_api

OWN_CLIENT = NOT_IMPORTABLE  # all that is stored of an app's client
LEAST_THINKING = 1024  # tokens, in Anthropic's format
# Claude before 4.6 takes no effort, only a number of tokens.
TAKES_NO_EFFORT = re.compile(r"claude-(3|[a-z]+-4(-[0-5]\b|-\d{8}|@|$))")
EFFORTS = {"none": 0, "minimal": LEAST_THINKING, "low": 2048, "medium": 6144, "high": 12_288}
# What the journal, the budget or the guard would no longer know the truth of.
NOT_EXTRA = {
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "set the model's max_tokens"),
    **dict.fromkeys(("messages", "input", "system", "instructions"), "give the agent instructions"),
    **dict.fromkeys(("tools", "functions", "mcp_servers"), "give the agent tools, which the guard can see"),
    **dict.fromkeys(("stream", "n"), "leave it out"),
    "model": "set the model's name",
}


def sdk_of(client: object) -> str | None:
    """The SDK whose async client this is: `openai` or `anthropic`."""
    bases = (kind for kind in type(client).__mro__ if kind.__name__ == "AsyncAPIClient")
    return next(
        (name for kind in bases if (name := kind.__module__.partition(".")[0]) in ("openai", "anthropic")), None
    )


class Model(Settings):
    """`provider:name`, how to reach it, and how it is to answer.

    `client` is an app's own `AsyncOpenAI` or `AsyncAnthropic`, which then carries each request. It is never stored.
    """

    shorthand: ClassVar[dict[str, Any]] = {"type": "string"}

    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses", "messages"] | None = None
    max_tokens: int | None = Field(default=None, gt=0)
    temperature: float | None = Field(default=None, ge=0)
    reasoning: int | str | None = None
    top_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = None
    stop: Annotated[tuple[Annotated[Text, Field(min_length=1)], ...], OneOrMany] = ()
    headers: Headers = {}
    extra_body: dict[str, JsonValue] = {}
    client: Annotated[SkipJsonSchema[Any], PlainSerializer(lambda client: client and OWN_CLIENT)] = Field(
        default=None, repr=False
    )
    context_window: int | None = Field(default=None, gt=0)
    price: Price | None = None
    fallback: Annotated[tuple[Model, ...], OneOrMany] = ()
    rpm: float | None = Field(default=None, gt=0)
    concurrency: int | None = Field(default=None, gt=0)
    timeout: float = Field(default=600, gt=0)
    retries: int = Field(default=3, ge=0, le=100)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            name: str,
            base_url: str | None = None,
            api_key_env: str | None = None,
            api: Literal["chat", "responses", "messages"] | None = None,
            max_tokens: int | None = None,
            temperature: float | None = None,
            reasoning: int | str | None = None,
            top_p: float | None = None,
            seed: int | None = None,
            stop: str | Sequence[str] | None = (),
            headers: Mapping[str, str] = ...,
            extra_body: Mapping[str, Any] = ...,
            client: object = None,
            context_window: int | None = None,
            price: Price | Mapping[str, Any] | None = None,
            fallback: str | Model | Mapping[str, Any] | Sequence[str | Model | Mapping[str, Any]] | None = (),
            rpm: float | None = None,
            concurrency: int | None = None,
            timeout: float = 600,
            retries: int = 3,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @field_validator("name")
    @classmethod
    def _known_provider(cls, name: str) -> str:
        provider, _, id = name.partition(":")
        if not id.strip():
            raise ValueError(f"write the model '{name}' as provider:name, such as openai:gpt-5.5 or local:tiny")
        if provider not in installed("provider") and provider != "scripted":
            raise ValueError(unknown("provider", provider, installed("provider")))
        is_path = id.lower().endswith(".gguf") and not re.match(r"[\w.-]+/[\w.-]+:", id)
        if provider == "local" and is_path:  # relative to the file that names it
            return f"local:{folder() / os.path.expanduser(id.strip())}"  # noqa: PTH111 (this one never raises)
        return name

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        literal = ENV_REFERENCE.sub("", url or "")
        if re.search(r"://[^/]*:[^/]+@|[?&][\w-]*(key|token)=[^&]", literal, re.IGNORECASE):
            raise ValueError("the crew is stored with each run, so give the secret in this URL as ${VARIABLE}")
        if url and not url.startswith(("http://", "https://", "${")):
            raise ValueError("expected a URL that starts with http:// or https://")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("give the name of the variable that holds the key, such as MY_API_KEY")
        return name

    @field_validator("reasoning", mode="before")
    @classmethod
    def _effort_or_tokens(cls, given: Any) -> Any:
        word = str(given).strip().lower()
        if given is None:
            return None
        if word in ("false", "off", "0"):
            return "none"
        if re.fullmatch(r"[0-9]{1,7}", word):
            return int(word) or "none"
        if word == "true" or not re.fullmatch(r"[a-z][a-z_-]*", word):
            raise ValueError("expected none, low, medium, high, a vendor's own word, or a number of tokens")
        return word

    @field_validator("extra_body")
    @classmethod
    def _only_extras(cls, extras: dict[str, JsonValue]) -> dict[str, JsonValue]:
        refuse(Fault((key,), f"Moot writes this itself; {NOT_EXTRA[key]}") for key in extras if key in NOT_EXTRA)
        return extras

    @field_validator("client")
    @classmethod
    def _is_a_client(cls, client: Any) -> Any:
        if client not in (None, OWN_CLIENT) and not sdk_of(client):
            raise ValueError(
                f"expected an AsyncOpenAI or an AsyncAnthropic, given in Python, not {type(client).__name__}"
            )
        return client

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        refuse(self._unsendable())
        return self

    def _unsendable(self) -> Iterator[Fault]:
        if self.client and self.provider not in VENDORS:
            yield Fault(("client",), f"a {self.provider}: model takes no client")
        if self.provider not in VENDORS or self.client == OWN_CLIENT:
            return
        api, tokens = self.wire_format, self.reasoning_tokens
        if self.client:
            for key in self.given(base_url="base_url", api_key_env="api_key_env"):
                yield Fault((key,), "the client has an address and a key of its own; leave this out")
            if (api == "messages") != (sdk_of(self.client) == "anthropic"):
                yield Fault(("api",), f"a client of the {sdk_of(self.client)} SDK does not speak {api}; leave this out")
        for key in self.given(seed="seed", stop="stop"):
            if key in LACKS[api]:
                remedy = "set `api: chat`, or leave it out" if api == "responses" else "leave it out"
                yield Fault((key,), f"the {api} format, which {self.name} is spoken to in, has no {key}; {remedy}")
            elif key in VENDORS[self.provider].lacks:
                yield Fault((key,), f"{self.provider} takes no {key}; leave it out")
        if tokens and api != "messages" and not (api == "chat" and self.provider in THINK_IN_TOKENS):
            yield Fault(("reasoning",), f"{self.name} takes no number of tokens; write none, low, medium or high")
        elif tokens and api == "messages" and tokens < LEAST_THINKING:
            yield Fault(("reasoning",), f"{self.name} thinks for at least {LEAST_THINKING} tokens, or `none`")
        elif self.max_tokens and tokens >= self.max_tokens:
            yield Fault(("reasoning",), f"its {tokens:,} tokens count towards max_tokens, so must be less than that")

    def __hash__(self) -> int:
        return hash((self.name, self.base_url))

    def given(self, **names: str) -> dict[str, Any]:
        """Those of these settings that are set, each under the name that a server has for it."""
        return {name: value for key, name in names.items() if (value := getattr(self, key)) not in (None, ())}

    @property
    def reasoning_tokens(self) -> int:
        """`reasoning` as a number, if it is to be sent as one, and otherwise 0."""
        if not isinstance(self.reasoning, str):
            return self.reasoning or 0
        if self.provider in VENDORS and TAKES_NO_EFFORT.search(self.id) and self.wire_format == "messages":
            return EFFORTS.get(self.reasoning, EFFORTS["high"])
        return 0

    @property
    def address(self) -> str | None:
        """Where it is, if the crew or the app's client says."""
        return str(self.client.base_url) if self.client else self.base_url

    @property
    def wire_format(self) -> str:
        """`api`, or else the one that is usual for it."""
        if self.api:
            return self.api
        if sdk_of(self.client) == "anthropic":
            return "messages"
        api = usual_api(self.provider, self.id, official=is_official(self.provider, self.address))
        return "chat" if self.client and api == "messages" else api

    @property
    def provider(self) -> str:
        """The part of the name before the colon, such as `openai`."""
        return self.name.partition(":")[0]

    @property
    def id(self) -> str:
        """The provider's own name for it."""
        return self.name.partition(":")[2].strip()

    def chain(self) -> Iterator[Model]:
        """This model, then those to fall back on."""
        yield self
        for fallback in self.fallback:
            yield from fallback.chain()

    def connect(self) -> Any:
        """Its `Provider`, not yet opened: this only reads the environment. Raises CrewError if a key is missing."""
        if self.provider == "scripted":
            raise CrewError("this run used a scripted model; continue it from its test, or name another model")
        return plugin("provider", self.provider)(self)
