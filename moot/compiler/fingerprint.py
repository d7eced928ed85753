"""What makes a crew the same one: all but its models, its limits, our role cards' wording and its folder."""

from __future__ import annotations

import json
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel

from moot.compiler.roster import all_agents
from moot.core.digest import digest
from moot.journal.budget import Budget
from moot.models.model import Model
from moot.spec.definition import Definition
from moot.spec.role import Role, is_shipped
from moot.spec.tools import Code

CODE_KEYS = ("use", "call", "type", "output_schema", "checks")
LEFT_OUT = ("model", "budget")


def fingerprint_of(crew: Definition) -> str:
    """Stored with each run, and part of the id of each run of an eval."""
    grants = (grant for owner, agent in all_agents(crew) for grant in owner.grants_of(agent))
    files = dict.fromkeys(file for grant in grants for file in grant.kit.prompt_files)
    return digest(significant_part(crew.model_dump(mode="json", exclude_defaults=True), crew), *map(_text_of, files))


def _text_of(file: Path) -> str:
    from moot.documents.text import read_text

    try:
        return read_text(file)
    except (OSError, ValueError):  # it has gone since the crew was loaded, which its toolkit will say
        return ""


def significant_part(data: Any, written: Any, *, is_code: bool = False) -> Any:
    """The part of a crew's data that counts. `written` is the crew itself, whose types tell a setting from a name."""
    if isinstance(data, dict):
        if isinstance(written, Role) and is_shipped(written) and data.get("name"):
            return data["name"]
        is_settings = isinstance(written, BaseModel)
        keys_are_code = isinstance(written, dict) and any(isinstance(key, Code) for key in written)
        kept = {
            _file_and_name(name) if keys_are_code else name: name for name in data if not _is_left_out(name, written)
        }
        return [
            (shown, significant_part(data[name], _part(written, name), is_code=is_settings and name in CODE_KEYS))
            for shown, name in sorted(kept.items())
        ]
    if isinstance(data, list):
        items = list(written) if isinstance(written, list | tuple) else []
        return [
            significant_part(item, items[n] if n < len(items) else None, is_code=is_code) for n, item in enumerate(data)
        ]
    return _file_and_name(data) if is_code and isinstance(data, str) else data


def first_fingerprint_of(crew: Definition) -> str:
    """The first release's, which left out every role card's wording, file names, and any key `model` or `budget`.

    It equals today's for most crews. Where it does not, a match must be confirmed with `is_stored_as`.
    """

    def coarse(data: Any, key: str = "") -> Any:
        if isinstance(data, dict):
            if key == "role" and data.get("name"):
                return data["name"]
            named = {_name_alone(name): part for name, part in data.items()}
            return [(name, coarse(part, name)) for name, part in sorted(named.items()) if name not in LEFT_OUT]
        if isinstance(data, list):
            return [coarse(item, key) for item in data]
        return _name_alone(data) if isinstance(data, str) and key in CODE_KEYS else data

    return digest(coarse(crew.model_dump(mode="json", exclude_defaults=True)))


def is_stored_as(crew: Definition, definition: str) -> bool:
    """Whether a run's stored copy of its crew is this crew. None of its code is loaded."""
    stored = json.loads(definition)
    own = _with_keys_of(stored, crew.model_dump(mode="json"), crew)
    return bool(significant_part(stored, crew) == significant_part(own, crew))


def _with_keys_of(stored: Any, data: Any, written: Any) -> Any:
    """Without the settings that have been added to Moot since. The fingerprint has shown that none of them is used."""
    if isinstance(data, dict) and isinstance(stored, dict):
        is_settings = isinstance(written, BaseModel)
        names = [name for name in data if name in stored or not is_settings]
        return {name: _with_keys_of(stored.get(name), data[name], _part(written, name)) for name in names}
    if isinstance(written, list | tuple) and isinstance(stored, list) and len(stored) == len(written):
        return list(map(_with_keys_of, stored, data, written))
    return data


def _is_left_out(name: str, owner: Any) -> bool:
    is_a_setting = isinstance(owner, BaseModel) and name in type(owner).model_fields
    return name in LEFT_OUT and is_a_setting and isinstance(getattr(owner, name), Model | Budget | None)


def _part(written: Any, key: str) -> Any:
    """The value in it that has this key in its data."""
    if isinstance(written, BaseModel):
        names = (name for name, field in type(written).model_fields.items() if key in (name, field.alias))
        return getattr(written, next(names, ""), None)
    if not isinstance(written, dict):
        return None
    if key in written:
        return written[key]
    by_code = (
        part
        for code, part in written.items()
        if isinstance(code, Code) and _name_alone(code.reference) == _name_alone(key)
    )
    return next(by_code, None)


def _file_and_name(reference: str) -> str:
    """Code by its name and, if it was named by its file, that file's."""
    source, _, name = reference.rpartition(":")
    return f"{PurePath(source).name}:{name}" if source.endswith(".py") else name


def _name_alone(reference: str) -> str:
    return reference.rpartition(":")[2]
