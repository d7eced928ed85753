"""A whole crew as a tool. It works inside the run, so it shares the run's journal, budget and labels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator

from moot.errors import CrewError
from moot.guard.tool import Context, Tool, ToolError, portable
from moot.guard.toolkit import Toolkit
from moot.run import Troupe
from moot.shapes import Schema
from moot.spec.inputs import accept_inputs, inputs_schema

if TYPE_CHECKING:
    from moot.spec.definition import Definition
else:
    Definition = Any  # which holds toolkits, and so cannot be imported here


def _crew(value: Any) -> Definition:
    from moot.spec.definition import Definition, crew_file

    return Definition.model_validate(crew_file(value))


def _dump(crew: Definition, info: Any) -> Any:
    return crew.model_dump(mode="json", exclude_defaults=info.exclude_defaults)


def tool_name(crew: Definition) -> str:
    return portable(crew.name)


def about(crew: Definition) -> str:
    return crew.description or f"Hand a task to a crew of {', '.join(crew.agents)}."


def arguments_of(crew: Definition) -> Schema:
    task = {"type": "string", "description": "All that it needs to know. It sees nothing else."}
    inputs = inputs_schema(crew.inputs)
    return inputs | {"properties": {"task": task, **inputs["properties"]}, "required": ["task", *inputs["required"]]}


class CrewTool(Toolkit):
    crew: Annotated[
        Definition, PlainValidator(_crew, json_schema_input_type=str | dict[str, Any]), PlainSerializer(_dump)
    ] = Field()

    def tools(self) -> Mapping[str, Tool]:
        from moot.agents.abilities import hand_over

        crew = self.crew

        async def consult(context: Context, task: str, **inputs: Any) -> str:
            try:
                accept_inputs(crew.inputs, inputs)
            except CrewError as error:
                raise ToolError(str(error), "bad_arguments") from None
            name = context._work.job.stretch.bus.find("tool_call", context.step).to
            return await hand_over(Troupe(crew, name, lambda _: inputs), task, context, to=name)

        # Its own agents' tools pass through the guard, so calling it changes nothing by itself.
        made = Tool.from_schema(
            consult,
            arguments_of(crew),
            name=tool_name(crew)[:48],
            description=about(crew),
            effect="read",
            cache=False,
            retries=0,
            timeout=10**9,
        )
        return {"": made}

    def __copy__(self) -> Self:
        """A copy may be given another crew, so it must make its tool anew."""
        return self.model_construct(**{key: getattr(self, key) for key in self.model_fields_set})
