"""The crew that a search chose, as a crew file and as a list of what changed."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from moot.core.errors import CrewError
from moot.core.json_data import texts_in
from moot.core.plugins import NOT_IMPORTABLE
from moot.evals.settings import ScenarioSettings
from moot.evals.tuning.candidates import Candidate
from moot.evals.tuning.data import Value, differences, values_at, without_secrets
from moot.evals.tuning.paths import walk
from moot.evals.tuning.relocating import moved, relative
from moot.models.model import Model
from moot.runtime.crew import Crew
from moot.spec.loading import file_of, load_document
from moot.spec.yaml_reader import parse_yaml, read_bytes, shown_path, text_of
from moot.views.text import one_line

LONGEST_VALUE = 120


def crew_text(scenario: ScenarioSettings, candidate: Candidate, path: Path) -> str:
    """The text of a crew file that, saved at `path` as UTF-8, loads as this candidate. Its lines end in `\\n`.

    It is the user's own file with the changes made, if that can be done. Raises CrewError if no file can hold the crew.
    """
    from moot.evals.tuning.yaml_editor import plain_text

    path, wanted = path.expanduser().resolve(), _data_of(candidate.crew)
    _refuse_unwritable(candidate.crew)
    if source := file_of(scenario.crew) or file_of(scenario):
        with suppress(Exception):  # the library refuses some YAML that we read, and a search's result must not be lost
            if text := _edited(source, wanted, path, is_inline=not file_of(scenario.crew)):
                return text
    with suppress(CrewError):
        text = plain_text(relative(wanted, path.parent))
        if _loaded_data(text, path) == wanted:
            return text
    text = plain_text(wanted)
    if (loaded := _loaded_data(text, path)) != wanted:
        key = next(key for key in loaded | wanted if loaded.get(key) != wanted.get(key))
        raise CrewError(f"a crew file cannot hold this crew's `{key}` exactly; make the changes by hand")
    return text


def changes(original: Candidate, candidate: Candidate) -> list[str]:
    """A line for each value that differs, such as `agents.writer.model: a → b`."""
    paths = [path for path, _ in differences(Value.of(original.crew), Value.of(candidate.crew))]
    before, after = values_at(original.crew, paths), values_at(candidate.crew, paths)
    lines = []
    for path in paths:  # again, now that an inherited model is filled in
        for inner, new in differences(before[path], after[path], path):
            old = before[path] if inner == path else before[path].at(inner.removeprefix(f"{path}."))
            lines.append(f"{inner}: {_shown(old, new, inner)} → {_shown(new, old, inner)}")
    old_shape, new_shape = _shape(original.crew), _shape(candidate.crew)
    if old_shape and new_shape and old_shape != new_shape:
        remedy = "; read the answer from `answer`" if "answer" in new_shape and "answer" not in old_shape else ""
        lines.append(f"the output was {_in_words(old_shape)}, and is now {_in_words(new_shape)}{remedy}")
    return lines


def _edited(source: Path, wanted: dict[str, Any], path: Path, *, is_inline: bool) -> str | None:
    """Each pass mends what the last one's text, once loaded, still has wrong."""
    from moot.evals.tuning.yaml_editor import YamlDocument

    document = YamlDocument(text_of(read_bytes(source)).replace("\r\n", "\n").replace("\r", "\n"))
    if is_inline:
        document = document.only("crew")
    if source.parent != path.parent:
        document.reword(_loaded_data(str(document), source), partial(moved, source=source.parent, target=path.parent))
    for written in (partial(relative, target=path.parent), lambda data: data):
        document.patch(_loaded_data(str(document), path), wanted, written)
        if _loaded_data(str(document), path) == wanted:
            return str(document)
    return None


def _loaded_data(text: str, path: Path) -> dict[str, Any]:
    """The data of the crew that a text would be at this path. Raises CrewError."""
    document = parse_yaml(text.encode(), shown_path(path))
    return _data_of(load_document(Crew, document, path, {"priced_later": True}))


def _data_of(crew: Crew) -> dict[str, Any]:
    """A file's name would otherwise become the crew's."""
    return {"name": crew.name, **Value.of(crew).written()}


def _refuse_unwritable(crew: Crew) -> None:
    for path, part in walk(crew):
        if isinstance(part, Model) and (part.client or type(part) is not Model):
            raise CrewError(f"no crew file can hold {path}, a script or a client; make the changes in your program")
    for text in texts_in(_data_of(crew), keys=True):
        if text.startswith(f"{NOT_IMPORTABLE}:"):
            raise CrewError(
                f"no crew file can name '{text.partition(':')[2]}', which lives inside this program; "
                "define it at the top of a module of its own, or make the changes in your program"
            )


def _shown(value: Value, other: Value, path: str) -> str:
    if isinstance(value.held, Model) and value.held.name != getattr(other.held, "name", None):
        return value.held.name
    return "none" if value.data is None else one_line(_as_flow(_named(value, path)), LONGEST_VALUE)


def _named(value: Value, path: str) -> Any:
    """Its data, with each model as its name alone."""
    models = {part.name: part for _, part in walk(value.held) if isinstance(part, Model)}
    return without_secrets(value.written(models), path)


def _as_flow(data: Any) -> str:
    if isinstance(data, dict):
        return "{" + ", ".join(f"{key}: {_as_flow(part)}" for key, part in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(_as_flow, data)) + "]"
    return one_line(data, LONGEST_VALUE)


def _shape(crew: Crew) -> list[str] | str | None:
    """Its output's fields, or else what it is. None if that is not known."""
    if not (schema := crew.protocol.output_fields()):
        return None
    return list(schema.get("properties", ())) or ("text" if schema.get("type") == "string" else "one value")


def _in_words(shape: list[str] | str) -> str:
    return shape if isinstance(shape, str) else f"data with the fields {', '.join(shape)}"
