"""Refuses a scan before a run starts, if it would come to an agent that is known not to read images."""

from __future__ import annotations

from collections.abc import Sequence

from moot.agents.agent import ModelAgent
from moot.compiler.compiled import compile_crew
from moot.core.errors import CrewError
from moot.core.messages import Attachment
from moot.engine.outline import outline_of
from moot.models.vision import SCAN_REMEDY, may_read_images
from moot.spec.definition import Definition


def refuse_unreadable_scans(crew: Definition, files: Sequence[Attachment]) -> None:
    """Raises CrewError. An agent that the crew's outline does not show is refused when its turn comes."""
    scanned = next((file for file in files if file.scans), None)
    if not scanned or not (outline := outline_of(crew.protocol)):
        return
    try:
        compiled = compile_crew(crew).ready()
    except CrewError:  # it names no model here, and a worker elsewhere will choose one
        return
    shown = (turn for turn in outline.turns if not turn.plays and (turn.reads is None or "attachments" in turn.reads))
    for name in (name for turn in shown for name in turn.agents if name):
        agent = compiled.members.get(name)
        if isinstance(agent, ModelAgent) and not any(map(may_read_images, agent.model.chain())):
            problem = (
                f"page {scanned.scans[0].page} is a scan, and {name}'s model {agent.model.name} cannot read images"
            )
            raise CrewError(f"cannot attach {scanned.name}: {problem}; {SCAN_REMEDY}")
