"""Finds a CrewAI project's crews, and joins what its YAML, JSON and Python say of each agent and task."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

from moot.core.errors import CrewError, Fault
from moot.interop.importing.files import FileTree, by_name, read_entries, read_json
from moot.interop.importing.source import Source
from moot.interop.importing.values import Defined, Opaque, OutsideCall
from moot.spec.yaml_reader import read_bytes, shown_path

SECTIONS = {"Agent": "agents", "Task": "tasks", "ConditionalTask": "tasks"}
USUAL_MODEL = {
    "model": ("MODEL", "MODEL_NAME", "OPENAI_MODEL_NAME"),
    "base_url": ("BASE_URL", "OPENAI_API_BASE", "OPENAI_BASE_URL", "API_BASE"),
}
METHODS = ("agent", "context", "tools", "llm", "output_json", "output_pydantic")  # the YAML keys that name one


@dataclass(eq=False)
class Part:
    """An agent or a task. A field that names another holds that Part, or else the name."""

    name: str
    fields: dict[str, Any]


@dataclass
class Project:
    """One CrewAI crew as it was read, whether from YAML, JSON or Python."""

    name: str
    folder: Path
    source: Source
    agents: list[Part] = field(default_factory=list)
    tasks: list[Part] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: Any = field(default_factory=dict)  # None if it is started with none, which leaves its braces unfilled
    notes: list[str] = field(default_factory=list)

    @property
    def usual_model(self) -> dict[str, Any]:
        """What its .env and its Python say of the model for agents that name none."""
        from dotenv import dotenv_values

        file = self.folder / ".env"
        text = read_bytes(file).decode("utf-8-sig", "replace") if file.is_file() else ""
        given = {**dotenv_values(stream=StringIO(text), interpolate=False), **self.source.environment}
        return {key: given[name] for key, names in USUAL_MODEL.items() for name in reversed(names) if given.get(name)}


def find(tree: FileTree) -> dict[str, Callable[[], Project]]:
    """The crews in a project, by name, each as a function that reads it."""
    named = tree.named
    if named and named.suffix.startswith(".json") and named.stem != "crew":
        return {}
    source = Source([file for file in tree.files if file.suffix == ".py"])
    declared = [file for file in tree.called("crew.jsonc", "crew.json") if named in (None, file) and _is_crew(file)]
    found = [(file.parent.name, partial(_from_json, file, source)) for file in declared]
    if not found:
        source.explore()
        crews = [crew for crew in source.crews.values() if crew.scope.file == named] or source.crews.values()
        found = [(_name_of(crew), partial(_from_python, crew, tree, source)) for crew in crews]
    if not found:
        folders = [file.parent for file in tree.called("agents.yaml", "agents.yml") if _beside(file, "tasks")]
        found = [(_project_folder(folder).name, partial(_from_yaml, folder, source)) for folder in folders]
    return by_name(found)


def _is_crew(file: Path) -> bool:
    return not isinstance(data := read_json(file), dict) or "provider" not in data


def _project_folder(folder: Path) -> Path:
    return folder.parent if folder.name == "config" else folder


def _beside(file: Path, stem: str) -> Path | None:
    return next((each for suffix in (".yaml", ".yml") if (each := file.with_name(stem + suffix)).is_file()), None)


def _name_of(crew: OutsideCall) -> str:
    name = crew.kwargs.get("name")
    if crew.owner and crew.label in ("crew", ""):
        return name if isinstance(name, str) else crew.owner.name
    return name if isinstance(name, str) else crew.label or crew.maker or crew.scope.file.stem


def _note_unread(project: Project) -> Project:
    for file, why in project.source.unreadable.items():
        project.notes.append(f"{shown_path(file)} is not Python that can be read ({why}). Fix it, and import again.")
    for file, line in project.source.unfollowed:
        project.notes.append(f"{shown_path(file)}:{line} changes some settings as it runs. Make that change here too.")
    return project


def _from_yaml(folder: Path, source: Source) -> Project:
    project = _note_unread(Project(_project_folder(folder).name, _project_folder(folder), source))
    project.notes.append(
        "No Python that makes the crew was found, so its tasks run in the file's order. Any tools, context, models and "
        "output types that Python sets are missing: import the whole project, or add them here."
    )
    for section, parts in (("agents", project.agents), ("tasks", project.tasks)):
        for name, entry in read_entries(_beside(folder / section, section) or folder).items():
            if isinstance(entry, dict):
                parts.append(Part(name, entry))
            else:
                project.notes.append(
                    f"`{name}` among the {section} is not one, and is left out. Check its indentation."
                )
    return project


def _from_json(file: Path, source: Source) -> Project:
    def expect(value: Any, kind: type, what: str, where: Path = file) -> Any:
        if not isinstance(value, kind):
            raise CrewError([Fault((), f"expected {what}", shown_path(where))])
        return value

    def resolved(fields: dict[str, Any]) -> dict[str, Any]:
        code = {key: v["python"] for key, v in fields.items() if isinstance(v, dict) and v.keys() == {"python"}}
        return fields | {key: source.imported(str(dotted), file) for key, dotted in code.items()}

    def agent(name: Any) -> Part:
        paths = [
            file.parent / "agents" / f"{Path(expect(name, str, 'agents by name')).name}.json{c}" for c in ("c", "")
        ]
        path = next((path for path in paths if os.path.isfile(path)), paths[0])  # noqa: PTH113 (it never raises)
        fields = expect(read_json(path), dict, "an object with role, goal and backstory", path)
        settings = expect(fields.pop("settings", None) or {}, dict, "an object under `settings`", path)
        return Part(name, resolved(fields | settings))

    crew = resolved(expect(read_json(file), dict, "an object with `agents` and `tasks`"))
    project = Project(str(crew.pop("name", None) or file.parent.name), file.parent, source, settings=crew)
    project.agents = [agent(name) for name in expect(crew.pop("agents", None), list, "a list of names under `agents`")]
    for number, task in enumerate(expect(crew.pop("tasks", None), list, "a list under `tasks`"), 1):
        fields = resolved(expect(task, dict, "an object for each task"))
        project.tasks.append(Part(str(fields.pop("name", None) or f"task_{number}"), fields))
    if crew.get("manager_agent"):
        crew["manager_agent"] = agent(crew["manager_agent"])
    project.inputs = expect(crew.pop("inputs", None) or {}, dict, "an object under `inputs`")
    return _note_unread(project)


def _from_python(crew: OutsideCall, tree: FileTree, source: Source) -> Project:
    joiner = _Joiner(crew, tree, source)
    settings = {key: joiner.joined(value) for key, value in crew.kwargs.items() if key != "name"}
    project = Project(_name_of(crew), tree.root, source, settings=settings, notes=joiner.notes)
    where = crew.where
    for section in ("agents", "tasks"):
        listed = settings.pop(section, [])
        known = (
            list(dict.fromkeys(each for each in listed if isinstance(each, Part))) if isinstance(listed, list) else []
        )
        if not known or not all(isinstance(each, Part) for each in listed):
            taken = "those that could be read are here, once each" if known else "all of its YAML's are here, in order"
            project.notes.append(f"The {section} of the crew at {where} depend on running it, so {taken}. Check them.")
        if not (known := known or joiner.all_of(section)):
            raise CrewError(f"{where}: the crew's {section} are only known when it runs; list them there plainly")
        setattr(project, section, known)
    for agent in (task.fields.get("agent") for task in project.tasks):
        if isinstance(agent, Part) and agent not in project.agents:
            project.agents.append(agent)
    if source.has_flow:
        project.notes.append("The project's Flow is left out. Join its crews as the `crew` steps of a pipeline.")
    for section, entries in joiner.entries.items():
        if unused := [name for name in entries if (section, name) not in joiner.used]:
            project.notes.append(f"Left out, since this crew does not use them: the {section} {', '.join(unused)}.")
    for hook in ("before_kickoff", "after_kickoff"):
        if crew.owner and crew.owner.methods_with(hook):
            settings[f"{hook}_callbacks"] = True
    if starts := source.kickoffs.get(crew.node):
        project.inputs = next((inputs for inputs in starts if inputs not in (None, {})), None)
    return _note_unread(project)


class _Joiner:
    """Makes a Part of each `Agent(...)` and `Task(...)`: its YAML entry, under the arguments that are not None."""

    def __init__(self, crew: OutsideCall, tree: FileTree, source: Source) -> None:
        self._crew, self._source = crew, source
        self._parts: dict[OutsideCall, Part] = {}
        self.notes: list[str] = []
        self.used: dict[tuple[str, str], Part] = {}
        self.entries = {section: self._read(section, tree) for section in ("agents", "tasks")}

    def joined(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.joined(each) for each in value]
        if not isinstance(value, OutsideCall) or value.name not in SECTIONS:
            return value
        if value not in self._parts:
            part = self._parts[value] = Part(value.label if value.label == value.maker else "", {})
            self._fill(part, value, SECTIONS[value.name])
            role = part.fields.get("role") if isinstance(part.fields.get("role"), str) else ""
            label = value.label if len(value.label) > 2 else ""  # a variable such as `t1` says nothing
            part.name = part.name or label or value.maker or str(role).lower() or value.label or value.name.lower()
        return self._parts[value]

    def all_of(self, section: str) -> list[Part]:
        for method in self._crew.owner.methods_with(section[:-1]) if self._crew.owner else ():
            self.joined(self._source.call(method))
        entries = ((name, entry) for name, entry in self.entries[section].items() if isinstance(entry, dict))
        return [self.used.setdefault((section, name), Part(name, entry)) for name, entry in entries]

    def _read(self, section: str, tree: FileTree) -> dict[str, Any]:
        owner, near = self._crew.owner, self._crew.scope.file.parent
        named = owner and owner.attributes.get(f"{section}_config")
        if isinstance(named, str) and os.path.isfile(near / named):  # noqa: PTH113
            return read_entries(near / named)
        names = [Path(named).name] if isinstance(named, str) else [f"{section}.yaml", f"{section}.yml"]
        files = tree.called(*names)
        close = [file for file in files if file.is_relative_to(near)] or files
        return read_entries(min(close, key=lambda file: len(file.parts))) if close else {}

    def _fill(self, part: Part, made: OutsideCall, section: str) -> None:
        given = dict(made.kwargs)
        config = self._entry(given.pop("config", {}), section, part)
        if not isinstance(config, dict):
            wanted = (
                f"'{config.keys[-1]}'" if isinstance(config, Opaque) and config.keys else f"for {part.name or 'this'}"
            )
            raise CrewError(f"{made.where}: the {section}' YAML has no entry {wanted}; add it there")
        part.fields = {key: self._method(value, made) if key in METHODS else value for key, value in config.items()}
        for key, value in given.items():
            if value is not None or key not in config:
                part.fields[key] = self.joined(self._entry(value, section, part))

    def _entry(self, value: Any, section: str, part: Part) -> Any:
        """What a lookup such as `config['tasks']['draft']['description']` gives, however the YAML was loaded."""
        keys, entries = value.keys if isinstance(value, Opaque) else (), self.entries[section]
        if (name := next((key for key in keys if key in entries), None)) is None:
            return value
        self.used[section, name], found = part, entries[name]
        part.name = part.name or name
        for key in keys[keys.index(name) + 1 :]:
            found = found.get(key, Opaque()) if isinstance(found, dict) else Opaque()
        return found

    def _method(self, name: Any, made: OutsideCall) -> Any:
        if isinstance(name, list):
            return [self._method(each, made) for each in name]
        found = made.owner.attributes.get(name) if made.owner and isinstance(name, str) else None
        if not isinstance(found, Defined):
            return name
        return self.joined(self._source.call(found)) if found.owner else found
