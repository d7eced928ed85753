"""Holds a reply to its agent's sources: its `Cited` values always, and with the check `quotations`, what it quotes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from moot.agents.member import Job
from moot.agents.readable import readable
from moot.agents.sources import Source, Sources, attached
from moot.core.cited import Cited, cited_in, with_each_cited
from moot.core.concurrency import call_off_loop
from moot.core.json_data import texts_in
from moot.core.messages import Finding, as_text, plain
from moot.core.quotations import quotations_in
from moot.guard.grants import Grant
from moot.guard.tool import Context
from moot.memory.settings import Memory

LONGEST_SHOWN = 200  # characters of a value or a quotation
MOST_NAMED = 10
MEND_VALUES = "Look again, and give each as its source has it. If no source has it, give null where that is allowed."
MEND_QUOTATIONS = "Quote word for word, and put quote marks only around a source's own words."


@dataclass(frozen=True)
class CheckContext(Context):
    """What a check of a reply is given. After its `last_chance`, a reply is not sent back again."""

    findings: Sequence[Finding] = field(default=(), kw_only=True)
    last_chance: bool = field(default=False, kw_only=True)


def quotations(reply: Any, context: Context) -> str | None:
    """A check that sends a reply back if a quotation or a `Cited` value in it is in none of the agent's sources.

    A value that is still not found at the last is flagged in its `status`. A quotation has none, so it fails the step.
    """
    assert isinstance(context, CheckContext), "this check works only among an agent's `checks`"
    missing = [each for each in context.findings if each.status == "not_found"]
    values = [] if context.last_chance else [each for each in missing if each.field]
    quoted = [each for each in missing if not each.field]
    if not values and not quoted:
        return None
    advice = " ".join(filter(None, [MEND_VALUES if values else "", MEND_QUOTATIONS if quoted else ""]))
    return f"not in the sources: {_listed([*values, *quoted])}. {advice}"


class Citations:
    """What one reply takes from sources. With `quoting`, that includes the quotations in its text."""

    def __init__(self, job: Job, grants: Sequence[Grant], memory: Memory, reply: Any, *, quoting: bool) -> None:
        self._job, self._grants, self._memory, self._quoting = job, grants, memory, quoting
        shape = job.shape
        cites = bool(shape and shape.has_cited)
        if shape and cites and shape.is_stand_in:
            reply = with_each_cited(reply, shape.value_schema, Cited[Any].model_validate)
        self._reply = reply
        self.values = list(cited_in(reply)) if cites else []

    async def look_up(self, labels: set[str]) -> tuple[Finding, ...]:
        """A finding for each. `labels` grows by those of the sources that they are found in."""
        wanted: list[tuple[str | None, Any]] = [(name, cited.value) for name, cited in self.values]
        if self._quoting:
            said = (quotation for text in texts_in(plain(self._reply)) for quotation in quotations_in(text))
            wanted += [(None, quotation) for quotation in dict.fromkeys(said)]
        if not wanted:
            return ()
        return tuple([await self._finding(name, value, labels) for name, value in wanted])

    def filled_in(self, findings: Sequence[Finding]) -> Any:
        """The reply, with these findings in its cited values, in place of whatever the model may have claimed."""
        by_field = {finding.field: finding for finding in findings}
        for name, cited in self.values:
            found = by_field.get(name) or Finding(text="", status="unchecked")
            cited.status, cited.file, cited.page = found.status, found.file, found.page
        is_plain_data = self.values and self._job.shape and self._job.shape.is_stand_in
        return plain(self._reply) if is_plain_data else self._reply

    def warn_of(self, findings: Sequence[Finding]) -> None:
        """Say what the reply is let through with."""
        job = self._job
        if missing := [each for each in findings if each.status == "not_found"]:
            job.warn(f"{job.agent} at '{job.path}' gave what is not in its sources: {_listed(missing)}")
        if earlier := [each for each in findings if self._is_only_in_an_earlier_file(each)]:
            job.warn(f"{job.agent} at '{job.path}' gave what is only in a file of an earlier turn: {_listed(earlier)}")
        # A logo must not hide a value that was made up about a text.
        pictured = [each for each in findings if each.field and each.status == "scan"]
        if pictured and (self._memory.knowledge or any(source.has_text for source in self._sources.in_the_run)):
            what = "what is in no text of its sources, though it may be from a scan or an image"
            job.warn(f"{job.agent} at '{job.path}' gave {what}: {_listed(pictured)}")
        if unsure := [each for each in findings if not each.field and each.status in ("scan", "unchecked")]:
            why = "may be from a scan or an image" if unsure[0].status == "scan" else "have no source to be found in"
            job.warn(f"quotations of {job.agent} at '{job.path}' {why}, so are not verified: {_listed(unsure)}")

    def _is_only_in_an_earlier_file(self, finding: Finding) -> bool:
        if finding.status != "ambiguous" or not any(finding.file == source.name for source in self._earlier):
            return False
        # Two turns' files may have one name.
        value = dict(self.values)[finding.field].value if finding.field else finding.text
        return not any(source.find(value) for source in self._attached if source.name == finding.file)

    @cached_property
    def _attached(self) -> list[Source]:
        """They count even if this step is not shown them, since it may repeat what an earlier step read."""
        return list(attached(message for message in self._job.journal.messages if message.kind == "attachment"))

    @cached_property
    def _of_the_thread(self) -> list[Source]:
        exchanges = reversed(self._job.session.history.exchanges)
        return list(attached(file for exchange in exchanges for file in exchange.attachments))

    @property
    def _earlier(self) -> list[Source]:
        """The thread's files, if this run has its own, which it is then taken to be about."""
        return self._of_the_thread if self._attached else []

    @cached_property
    def _sources(self) -> Sources:
        job = self._job
        sources = Sources(job, self._attached or self._of_the_thread, self._grants, self._memory)
        if not sources.in_the_run and not self._memory.knowledge:  # then the document, if any, was given as text
            task = job.journal.task
            labels = {*task.labels, *(label for each in job.team.labels.values() for label in each)}
            given = {"task": task.text} | {name: readable(value) for name, value in task.body.inputs.items()}
            sources.in_the_run += [Source(name, text, labels) for name, text in given.items() if text.strip()]
        return sources

    async def _finding(self, name: str | None, value: Any, labels: set[str]) -> Finding:
        sources, text = self._sources, as_text(plain(value))[:LONGEST_SHOWN]
        if value is None or not (sources.in_the_run or self._memory.knowledge):
            return Finding(field=name, text=text, status="unchecked")
        if found := await sources.find(value):
            source, match = found
            labels.update(source.labels)
            file = source.file or source.name
            return Finding(
                field=name,
                text=text,
                status="ambiguous" if match.is_ambiguous else "verified",
                file=file,
                page=match.page,
            )
        for source in self._earlier:
            if earlier := await call_off_loop(source.find, value):
                labels.update(source.labels)
                return Finding(field=name, text=text, status="ambiguous", file=source.name, page=earlier.page)
        if not (pictured := [source for source in sources.in_the_run if source.pictures]):
            return Finding(field=name, text=text, status="not_found")
        if len(pictured) == 1:
            labels.update(pictured[0].labels)
        if len(sources.in_the_run) > 1:
            return Finding(field=name, text=text, status="scan")
        # Code can say where it is from only if there is one place that it can be from.
        (source,) = pictured
        page = source.pictures[0] if len(source.pictures) == 1 else None
        return Finding(field=name, text=text, status="scan", file=source.file or source.name, page=page)


def _listed(findings: Sequence[Finding]) -> str:
    named = [f"{each.field} = {each.text}" if each.field else f'"{each.text}"' for each in findings[:MOST_NAMED]]
    more = f"; and {len(findings) - MOST_NAMED} more" if findings[MOST_NAMED:] else ""
    return "; ".join(named) + more
