"""A whole crew as a tool. It works inside the run, so it shares the run's journal, budget and labels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator

from moot.core.errors import CrewError
from moot.core.shapes import Schema
from moot.engine.run import NestedMember
from moot.guard.tool import NO_TIME_LIMIT, Context, Tool, ToolError, portable
from moot.spec.definition import Definition, crew_file
from moot.spec.inputs import accept_inputs, inputs_schema
from moot.spec.tools import NestingToolkit


def _crew(value: Any) -> Definition:
    return Definition.model_validate(crew_file(value))


def _dump(crew: Definition, info: Any) -> Any:
    return crew.model_dump(mode="json", exclude_defaults=info.exclude_defaults)


def tool_name(crew: Definition) -> str:
    """What a crew is called as a tool."""
    return portable(crew.name)


def about(crew: Definition) -> str:
    """How a crew is described as a tool."""
    return crew.description or f"Hand a task to a crew of {', '.join(crew.agents)}."


def arguments_of(crew: Definition) -> Schema:
    """A crew's arguments as a tool: a task, and its inputs."""
    task = {"type": "string", "description": "All that it needs to know. It sees nothing else."}
    inputs = inputs_schema(crew.inputs)
    return inputs | {"properties": {"task": task, **inputs["properties"]}, "required": ["task", *inputs["required"]]}


class CrewTool(NestingToolkit):
    """A whole crew, which an agent hands a task to."""

    crew: Annotated[
        Definition, PlainValidator(_crew, json_schema_input_type=str | dict[str, Any]), PlainSerializer(_dump)
    ] = Field()

    @property
    def nested(self) -> Definition:
        return self.crew

    def tools(self) -> Mapping[str, Tool]:
        from moot.agents.abilities import assignment_of, hand_over  # whose tools are slow to make

        crew = self.crew

        async def consult(context: Context, task: str, **inputs: Any) -> str:
            try:
                accept_inputs(crew.inputs, inputs)
            except CrewError as error:
                raise ToolError(str(error), "bad_arguments") from None
            announced = assignment_of(context).job.journal.find("tool_call", context.step)
            assert announced and announced.to
            name = announced.to  # as the outer crew calls this tool
            return await hand_over(NestedMember(crew, name, lambda _: inputs), task, context, to=name)

        # Its own agents' tools pass through the guard, so calling it changes nothing by itself.
        made = Tool.from_schema(
            consult,
            arguments_of(crew),
            name=tool_name(crew)[:48],
            description=about(crew),
            effect="read",
            cache=False,
            retries=0,
            timeout=NO_TIME_LIMIT,
        )
        return {"": made}

    def __copy__(self) -> Self:
        """A copy may be given another crew, so it must make its tool anew."""
        return self.model_construct(**{key: getattr(self, key) for key in self.model_fields_set})
