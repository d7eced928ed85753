"""A model as a crew file names it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from moot.errors import CrewError, unknown
from moot.plugins import installed, plugin
from moot.settings import ENV_REFERENCE, OneOrMany, Settings, folder

if TYPE_CHECKING:
    from moot.models.provider import Provider

MILLION = 1_000_000


class Price(Settings):
    """Dollars per million tokens. Cached tokens cost as much as any input unless given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)

    def cost(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        total = input_tokens * self.input + output_tokens * self.output
        for tokens, rate in ((cache_read, self.cache_read), (cache_write, self.cache_write)):
            if rate is not None:
                total += tokens * (rate - self.input)
        return total / MILLION

    def worst(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * max(self.input, self.cache_write or 0) + output_tokens * self.output) / MILLION

    def output_for(self, usd: float, input_tokens: int) -> float:
        """How many output tokens `usd` is sure to pay for, after the input."""
        left = usd - self.worst(input_tokens, 0)
        if not self.output:
            return math.inf if left >= 0 else 0
        return math.floor(left * MILLION / self.output)


class Model(Settings):
    """`provider:name`, and how to reach it."""

    shorthand: ClassVar[dict[str, Any]] = {"type": "string"}

    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses", "messages"] | None = None
    max_tokens: int | None = Field(default=None, gt=0)
    temperature: float | None = Field(default=None, ge=0)
    context_window: int | None = Field(default=None, gt=0)
    price: Price | None = None
    fallback: Annotated[tuple[Model, ...], OneOrMany] = ()
    rpm: float | None = Field(default=None, gt=0)
    concurrency: int | None = Field(default=None, gt=0)
    timeout: float = Field(default=600, gt=0)
    retries: int = Field(default=3, ge=0, le=100)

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
        if (
            provider == "local" and id.lower().endswith(".gguf") and not re.match(r"[\w.-]+/[\w.-]+:", id)
        ):  # a path, so relative to the file that names it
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

    @property
    def provider(self) -> str:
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

    def connect(self) -> Provider:
        """Cheap: reads the environment and opens nothing. Raises CrewError if a key is missing."""
        if self.provider == "scripted":
            raise CrewError("this run used a scripted model; continue it from its test, or name another model")
        provider: Provider = plugin("provider", self.provider)(self)
        return provider
