"""What one agent may do with one tool, and when a person must say yes first."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PlainValidator, StringConstraints, model_validator

from moot.core.errors import StepError
from moot.core.expressions import evaluate, paths
from moot.core.labels import PRIVATE, UNTRUSTED, is_closed
from moot.core.messages import as_text
from moot.core.settings import Settings, Text
from moot.core.shapes import Schema
from moot.core.templates import fill_value, names_in
from moot.guard.allowlist import Rule, describe_rule, is_narrow, permits
from moot.guard.schemas import defaults_of, with_branches
from moot.guard.tool import Arguments, Tool

EMPTY: tuple[Any, ...] = (None, "", [])


class When(Settings):
    """Approval is asked for when this expression on the arguments holds."""

    when: Text


def _approval(value: Any) -> Any:
    if isinstance(value, dict | When):
        return When.model_validate(value)
    if value not in ("always", "never", "auto", None):
        raise ValueError('expected always, never, auto or {when: "amount > 50"}')
    return value


Approval = Literal["always", "never", "auto"] | When | None


class Scope(Settings):
    """The limits on one agent's use of one tool."""

    shorthand: ClassVar[Schema] = {"type": "null"}

    allow: dict[str, Rule] = Field(default={})
    otherwise: Literal["ask"] | None = None
    bind: dict[str, Any] = Field(default={})
    max_calls: int | None = Field(default=None, ge=0)
    approval: Annotated[Any, PlainValidator(_approval, json_schema_input_type=Approval)] = None
    accept_risk: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            allow: Mapping[str, Any] = ...,
            otherwise: Literal["ask"] | None = None,
            bind: Mapping[str, Any] = ...,
            max_calls: int | None = None,
            approval: Literal["always", "never", "auto"] | When | Mapping[str, str] | None = None,
            accept_risk: str | None = None,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _may_be_empty(cls, data: Any) -> Any:
        return {} if data is None else data

    @model_validator(mode="after")
    def _has_a_rule_to_break(self) -> Self:
        if self.otherwise and not self.allow:
            raise ValueError("`otherwise` says what becomes of a call that `allow` does not let through; add `allow`")
        return self

    @cached_property
    def templates(self) -> dict[tuple[str, str], str]:
        """Its rules that may use placeholders, by their key and argument."""
        found = {("allow", name): " ".join(map(str, rule)) for name, rule in self.allow.items()}
        return found | {("bind", name): value for name, value in self.bind.items() if isinstance(value, str)}

    def on(self, tool: Tool, crew_approval: str | None = None) -> Scope:
        """The scope as it bears on one tool of its entry, with each argument under the name that the model uses."""
        scope = self
        if tool.signature and tool.signature.aliases:
            settings = {key: getattr(self, key) for key in Scope.model_fields}
            for key in ("allow", "bind"):
                settings[key] = {tool.argument_for(name): rule for name, rule in settings[key].items()}
            scope = Scope.model_construct(**settings)
        approval = self.approval or crew_approval
        read = {path.partition(".")[0] for path in paths(approval.when)} if isinstance(approval, When) else ()
        if read and not any(_takes(tool, name) for name in read):  # the condition is meant for another tool
            approval = crew_approval
        if approval == "auto" and tool.effect in ("read", "write"):
            approval = None
        return scope if approval is self.approval else scope.model_copy(update={"approval": approval})

    @property
    def skips_approval(self) -> bool:
        """Whether it lets some call through that would wait by default, wherever its values came from."""
        return self.approval not in (None, "always", "auto")

    def bound(self, tool: Tool, values: Mapping[str, Any]) -> Arguments:
        """The arguments that it sets itself, which the model never sees."""
        return {name: fill_value(value, values) for name, value in self.bind.items() if _takes(tool, name)}

    def rules(self, tool: Tool) -> list[tuple[str, Any]]:
        """Each argument's allowlist: the tool's own, and this scope's."""
        return [*tool.allow.items(), *((name, rule) for name, rule in self.allow.items() if _takes(tool, name))]

    def breach(self, tool: Tool, arguments: Arguments, values: Mapping[str, Any]) -> str | None:
        """What is out of scope in these arguments, if anything. Leaving one out counts as giving its default."""
        for name, rule in self.rules(tool):
            defaults = defaults_of(tool.parameters, name)
            # An argument that only some forms of the call require is not missed from the others.
            forms = with_branches(tool.parameters) if name in arguments else [tool.parameters]
            required = any(name in form.get("required", ()) for form in forms)
            # An empty `cc` sends nothing, but an empty amount, path or sole recipient may mean anything to the tool.
            may_be_empty = not required and not isinstance(rule, dict) and all(each in EMPTY for each in defaults)
            for value in [arguments[name]] if name in arguments else defaults:
                if not (may_be_empty and value in EMPTY) and not permits(rule, value, values):
                    return f"'{name}' must be {describe_rule(rule, values)}"
        return None

    def destinations(self, tool: Tool) -> Sequence[str]:
        """The arguments that say where a call goes.

        If the tool declares none, they are guessed. `auto` may be all that guards it, so then ids count too.
        """
        if self.approval != "auto" or tool.destination is not None:
            return tool.destinations
        unbounded = (name for name, schema in tool.arguments.items() if not is_closed(schema))
        ids = [name for name in unbounded if '"integer"' in as_text(tool.arguments[name])]
        return list(dict.fromkeys([*tool.destinations, *ids]))

    def held(self, tool: Tool, steerable: Collection[str]) -> set[str]:
        """The arguments that `allow` or `bind` really limits.

        A rule that is written from a `steerable` value, such as the task, holds nothing.
        """
        loose = {place for place, text in self.templates.items() if not names_in(text).isdisjoint(steerable)}
        held = {name for name, rule in tool.allow.items() if is_narrow(rule)}
        held |= {name for name, rule in self.allow.items() if is_narrow(rule) and ("allow", name) not in loose}
        return held | {name for name in self.bind if ("bind", name) not in loose}

    def uncovered(self, tool: Tool, steerable: Collection[str]) -> list[str] | None:
        """The destinations that the model may choose freely, or None if an allowlist holds them all."""
        held = self.held(tool, steerable)
        free = [name for name in tool.destinations if name not in held]
        # A tool that acts needs a real limit, even if it has no destination.
        return free if free or (tool.effect != "send" and not any(_takes(tool, name) for name in held)) else None

    def danger(self, tool: Tool, labels: Collection[str], steerable: Collection[str]) -> str | None:
        """Why a call by an agent with these labels is not safe to run unseen."""
        if UNTRUSTED not in labels or self.accept_risk or tool.effect in ("read", "write"):
            return None
        if (tool.effect == "send" and PRIVATE not in labels) or self.uncovered(tool, steerable) is None:
            return None
        if tool.effect == "send":
            return "the agent holds untrusted text and private data, and chooses where this goes"
        return "the agent holds untrusted text, and " + ("this acts" if tool.effect else "this declares no effect")

    def waits(self, tool: Tool, labels: Collection[str], steerable: Collection[str]) -> str | None:
        """Why every such call waits for a person, whatever its arguments."""
        if self.approval == "always":
            return "its scope says `approval: always`"
        if self.approval != "auto" and (danger := self.danger(tool, labels, steerable)):
            return danger
        if self.approval is None and tool.effect == "act":
            return "it is an `act` tool"
        if self.approval is None and tool.effect is None and UNTRUSTED in labels:
            return "the agent holds untrusted text, and this declares no effect"
        return None

    def waits_for(self, arguments: Arguments) -> str | None:
        """Why this very call waits. A condition that cannot be decided counts as true."""
        if not isinstance(self.approval, When):
            return None
        try:
            holds = evaluate(self.approval.when, arguments, strict=True)
        except StepError:
            holds = True
        return f"its scope asks for approval when {self.approval.when}" if holds else None


def _takes(tool: Tool, argument: str) -> bool:
    return tool.argument_for(argument) in tool.arguments or tool.open_ended
