"""An agent's `memory`, as a crew file sets it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from moot.core.errors import Fault
from moot.core.labels import PRIVATE, Label
from moot.core.references import Function, LocalPath
from moot.core.settings import OneOrMany, Settings, Text, refuse
from moot.core.shapes import Schema
from moot.models.model import Model

DEFAULT_EMBEDDINGS = "local:Xenova/all-MiniLM-L6-v2"
REFLECT_EVERY = 5
DEFAULT_SUBAGENTS = 10
SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _switch(on: Any, off: Any, written: Any) -> BeforeValidator:
    """Lets `true` and `false` stand for a usual value and for none."""

    def convert(value: Any) -> Any:
        switched = SWITCH.get(str(value).lower()) if isinstance(value, str | bool) else None
        if switched is None:
            return value
        return on if switched else off

    return BeforeValidator(convert, json_schema_input_type=bool | written)


Subagents = Annotated[int, Field(ge=0), _switch(DEFAULT_SUBAGENTS, 0, int)]


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):  # `true` would pass for 1
        raise ValueError("give the number of turns to keep, such as 20")
    return value


def _a_plain_path(value: Any, resolve: ValidatorFunctionWrapHandler) -> Any:
    path = resolve(value)
    if "://" in str(value):
        raise ValueError("knowledge is a file or a folder, not an address; save the page first")
    if "*" in str(value) and not os.path.exists(path):  # noqa: PTH110 (Path.exists may raise)
        raise ValueError("knowledge takes no patterns; name the folder, or list its files")
    return path


class Source(Settings):
    """Knowledge: a file or a folder, or a retriever of your own under `use`."""

    shorthand: ClassVar[Schema] = {"type": "string"}

    path: Annotated[tuple[Annotated[LocalPath, WrapValidator(_a_plain_path)], ...], OneOrMany] = ()
    use: Function | None = None
    labels: Annotated[tuple[Label, ...], OneOrMany] = (PRIVATE,)
    timeout: float = Field(default=60, gt=0)  # seconds, for a retriever

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            path: str | Path | Sequence[str | Path] | None = (),
            use: str | Callable[..., Any] | None = None,
            labels: Label | Sequence[Label] | None = ("private",),
            timeout: float = 60,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _from_one(cls, data: Any) -> Any:
        if isinstance(data, dict | Source):
            return data
        return {"use" if callable(data) or ".py:" in str(data) else "path": data}

    @model_validator(mode="after")
    def _is_there(self) -> Self:
        if bool(self.path) == bool(self.use):
            raise ValueError("knowledge has a `path`, or a retriever under `use`")
        if self.use and "query" not in inspect.signature(self.use).parameters:
            refuse([Fault(("use",), "a retriever takes `query`, and may take `limit` and a Context")])
        return self


if TYPE_CHECKING:
    SourceLike = str | Path | Callable[..., Any] | Source | Mapping[str, Any]


class Summary(Settings):
    """How turns that leave the window are summarised: by this model, or else the agent's own."""

    model: Model | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_model(cls, data: Any) -> Any:
        names_one = isinstance(data, str | Model) or (isinstance(data, dict) and "name" in data)
        return {"model": data} if names_one else data


class Memory(Settings):
    """What an agent keeps in view within a task, what it remembers across runs, and what it can look up."""

    shorthand: ClassVar[Schema] = {"type": "boolean"}

    window: Annotated[Annotated[int, Field(ge=1)] | None, BeforeValidator(_not_a_switch)] = None
    summary: Annotated[Summary | None, _switch({}, None, Summary | Model)] = None
    notes: bool | None = None
    subagents: Subagents = 0
    episodic: bool = False
    reflect: Annotated[int, Field(ge=0), _switch(REFLECT_EVERY, 0, int)] = 0
    shared: Annotated[tuple[Text, ...], OneOrMany] = ()
    knowledge: Annotated[tuple[Source, ...], OneOrMany] = ()
    embeddings: Annotated[Model | None, _switch(DEFAULT_EMBEDDINGS, None, Model)] = None
    top_k: int = Field(default=5, ge=0, le=100)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            window: int | None = None,
            summary: bool | str | Model | Summary | Mapping[str, Any] | None = None,
            notes: bool | None = None,
            subagents: bool | int = 0,
            episodic: bool = False,
            reflect: bool | int = 0,
            shared: str | Sequence[str] | None = (),
            knowledge: SourceLike | Sequence[SourceLike] | None = (),
            embeddings: bool | str | Model | Mapping[str, Any] | None = None,
            top_k: int = 5,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, data: Any) -> Any:
        if isinstance(data, bool):
            return {"episodic": data}
        return {} if data is None else data

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.reflect and not self.episodic:
            refuse([Fault(("reflect",), "it distils episodes, so it needs `episodic: true`")])
        if self.embeddings and self.embeddings.provider == "anthropic":
            refuse([Fault(("embeddings",), "Anthropic has no embedding model; use `true`, or another provider's")])
        return self

    def hosted_embeddings(self) -> Model | None:
        """Its embedding model, unless that runs in this process and so costs no tokens."""
        return self.embeddings if self.embeddings and self.embeddings.provider != "local" else None

    def tools(self, *, has_others: bool) -> list[str]:
        """The tools that these settings bring with them."""
        notes = (has_others and bool(self.window or self.summary)) if self.notes is None else self.notes
        names = ["notes"] if notes else []
        if self.knowledge:
            names.append("search_knowledge")
        if self.shared:
            names += ["remember", "recall", "forget"]
        return names
