"""An AutoGen agent or team as a member, and a crew as an AutoGen agent."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from moot.core.errors import StepError
from moot.core.messages import Usage
from moot.core.plugins import require
from moot.interop.hosting import answer_of
from moot.models.limits import Seats

if TYPE_CHECKING:
    from moot.runtime.crew import Crew, RunOptions


async def take_turn(member: Any, prompt: str, inputs: Mapping[str, Any]) -> tuple[str, Usage]:
    """Have an AutoGen agent or team answer a prompt. Returns its words, and the usage that it reports.

    It remembers its conversation and cannot be copied, so it takes one turn at a time, and is reset before each.
    """
    core, messages = require("autogen_core", "autogen"), require("autogen_agentchat.messages", "autogen")
    if not hasattr(member, "run_stream"):
        raise StepError(f"an AutoGen {type(member).__name__} cannot take a seat; give an agent or a team")
    seat, cancel = vars(member).setdefault("_moot_seat", Seats()), core.CancellationToken()
    await seat.take(1)
    turn = asyncio.ensure_future(_run(member, prompt, cancel))
    turn.add_done_callback(lambda _: seat.leave())
    try:
        events, ending = await asyncio.shield(turn)
    except asyncio.CancelledError:
        cancel.cancel()  # a team that is stopped in any other way is left unable to run again
        raise
    said = [event.to_text().strip() for event in events if isinstance(event, messages.BaseChatMessage)]
    if not said:
        raise StepError(f"it ended before anyone spoke ({ending}); AutoGen also looks for its stop word in the task")
    if word := re.search(r"Text '(.+?)' mentioned", ending or ""):
        said = list(filter(None, (text.removesuffix(word[1]).strip() for text in said)))
    spent = [event.models_usage for event in events if event.models_usage]
    read, written = sum(each.prompt_tokens for each in spent), sum(each.completion_tokens for each in spent)
    return "\n\n".join(said[-1:]), Usage(calls=len(spent), input_tokens=read, output_tokens=written)


async def _run(member: Any, prompt: str, cancel: Any) -> tuple[Sequence[Any], str | None]:
    await (member.on_reset(cancel) if hasattr(member, "on_reset") else member.reset())
    result = await member.run(task=prompt, cancellation_token=cancel, output_task_messages=False)
    return result.messages, result.stop_reason


def autogen_agent(crew: Crew, name: str | None = None, **options: Unpack[RunOptions]) -> Any:
    """An AutoGen agent that runs the crew each time it is to speak, with the conversation so far as the task."""
    from moot.spec.crew_tool import about

    agents, base, messages = (
        require(f"autogen_agentchat.{each}", "autogen") for each in ("agents", "base", "messages")
    )
    models = require("autogen_core.models", "autogen")

    class MootCrew(agents.BaseChatAgent):  # type: ignore[misc, name-defined]
        heard: tuple[Any, ...] = ()
        produced_message_types = (messages.TextMessage,)

        async def on_messages(self, new: Sequence[Any], cancellation_token: Any) -> Any:
            self.heard += tuple(new)
            lines = [
                f"{each.source}: {each.to_text()}" if len(self.heard) > 1 else each.to_text() for each in self.heard
            ]
            answering = asyncio.ensure_future(answer_of(crew, "\n\n".join(lines), options))
            text, usage = await cancellation_token.link_future(answering)
            spent = models.RequestUsage(prompt_tokens=usage.input_tokens, completion_tokens=usage.output_tokens)
            self.heard += (messages.TextMessage(content=text, source=self.name, models_usage=spent),)
            return base.Response(chat_message=self.heard[-1])

        async def on_reset(self, cancellation_token: Any) -> None:
            self.heard = ()

    return MootCrew(name or re.sub(r"\W|^(?=\d)", "_", crew.name), about(crew))
