"""What a protocol may ask of its members' sources."""

from __future__ import annotations

from moot.agents.agent import ModelAgent
from moot.agents.member import Job, Member


def has_sources(agent: Member) -> bool:
    """Whether it has knowledge, or a tool that brings labelled text."""
    if not isinstance(agent, ModelAgent):
        return False
    return bool(agent.memory.knowledge) or any(grant.brings_text for grant in agent.grants)


async def find_quotation(quotation: str, member: Member, job: Job) -> str | None:
    """The name of a source that holds these words, whatever their case, spacing and style of quote marks."""
    from moot.agents.sources import Sources, attached

    seen = (job.journal.by_id[quote.id] for quote in job.seen)
    files = attached(message for message in seen if message.kind == "attachment")
    grants, memory = (member.grants, member.memory) if isinstance(member, ModelAgent) else ((), None)
    found = await Sources(job, files, grants, memory).find(quotation)
    return found[0].name if found else None
