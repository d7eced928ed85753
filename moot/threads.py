"""A conversation with a crew: each run is shown what the latest runs of its thread were asked, and answered."""

from __future__ import annotations

from moot.bus import Bus
from moot.messages import Earlier, Quote, as_text

EXCHANGES = 10
LONGEST = 4000  # characters of a task, and of an answer


async def post_history(bus: Bus, crew: str, scope: str, thread: str) -> list[Quote]:
    quotes = []
    runs = await bus.store.runs(crew=crew, scope=scope, thread=thread, status="done", limit=EXCHANGES)
    for number, run in enumerate(reversed(runs), 1):
        messages = await bus.store.messages(run)
        if task := next((message for message in messages if message.kind == "task"), None):  # unless just erased
            asked = _clipped("\n".join([task.text, *(f"{k}: {as_text(v)}" for k, v in task.body.inputs.items())]))
            text = f"The user: {asked}\n\nThe answer: {_clipped(as_text(messages[-1].body.output))}"
            labels = {*task.labels, *messages[-1].labels}
            said = bus.post(
                "history", f"#history.{number}", Earlier(text=text, task=asked), sender="user", labels=labels
            )
            quotes.append(Quote(id=said.id, heading="Earlier in this conversation"))
    return quotes


def _clipped(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]} [...]"
