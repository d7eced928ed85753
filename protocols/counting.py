"""Which of a vote's answers are the same, and how the count stands."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from moot.spec import canonical

Schema = dict[str, Any]


@dataclass
class AnswerGroup:
    """The ballots for one answer. `answer` is the earliest of them, whole, and `name` is how a tally shows it."""

    name: str
    answer: Any
    ballots: int = 0


class Tally:
    """Counts answers of this schema, as JSON data, in the order that their voters are listed.

    With a `field`, only that part of each is compared.
    """

    def __init__(self, schema: Schema, field: str | None) -> None:
        self._field = field
        self._schema = schema["properties"][field] if field else schema
        self._groups: dict[str, AnswerGroup] = {}

    def add(self, answer: Any) -> None:
        """Count one ballot."""
        part = self._counted(answer)
        name = _as_text(part["value"] if part and _is_cited(self._schema) else part)
        self._groups.setdefault(_comparable(part, self._schema), AnswerGroup(name, answer)).ballots += 1

    def ballots_for(self, answer: Any) -> int:
        """How many ballots agree with an answer."""
        group = self._groups.get(_comparable(self._counted(answer), self._schema))
        return group.ballots if group else 0

    @property
    def ranked(self) -> list[AnswerGroup]:
        """The commonest first. The sort is stable, so the earliest voter leads a tie."""
        return sorted(self._groups.values(), key=lambda group: group.ballots, reverse=True)

    @property
    def counts(self) -> dict[str, int]:
        """The ballots for each answer, commonest first."""
        return {group.name: group.ballots for group in self.ranked}

    @property
    def lead(self) -> int:
        """How far the commonest answer is ahead of the next."""
        first, second, *_ = [*(group.ballots for group in self.ranked), 0, 0]
        return first - second

    def could_change(self, more: int) -> bool:
        """Whether so many more ballots could put another answer first."""
        if more != self.lead or not more:
            return more > self.lead
        # They could only bring about a tie, which the earlier answer wins.
        first, groups = self.ranked[0], list(self._groups.values())
        return any(group.ballots + more == first.ballots for group in groups[: groups.index(first)])

    def _counted(self, answer: Any) -> Any:
        return answer.get(self._field) if self._field else answer


def _comparable(value: Any, schema: Any) -> str:
    """The same text for values that count as the same answer."""
    schema = _unless_null(schema)
    if isinstance(value, dict) and _is_cited(schema):
        return _comparable(value["value"], {})
    if isinstance(value, dict):
        fields, others = schema.get("properties", {}), schema.get("additionalProperties")
        given = sorted(name for name in value if value[name] is not None)  # a null field is one left out
        return _as_text({name: _comparable(value[name], fields.get(name, others)) for name in given})
    if isinstance(value, list):
        items = [_comparable(item, schema.get("items")) for item in value]
        return _as_text(sorted(items) if schema.get("uniqueItems") else items)
    if isinstance(value, str) and "enum" in schema:  # choices such as 1.1 and 1.10 are meant to differ
        return value
    return canonical(_as_text(value))


def _unless_null(schema: Any) -> Schema:
    """The schema that an optional value has when it is given."""
    if not isinstance(schema, dict):
        return {}
    options = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    return _unless_null(options[0]) if len(options) == 1 else schema


def _is_cited(schema: Any) -> bool:
    return _unless_null(schema).get("x-cited") is True


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
