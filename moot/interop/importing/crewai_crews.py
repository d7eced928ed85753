"""Turns a CrewAI project into a pipeline that keeps its meaning."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from moot.core.errors import CrewError, Location, unknown
from moot.interop.importing.crewai_outputs import output_of
from moot.interop.importing.crewai_projects import Part, Project
from moot.interop.importing.crewai_texts import OUR_NAMES, Texts
from moot.interop.importing.crewai_tools import tools_of
from moot.interop.importing.draft import Draft, name_for, share_model
from moot.interop.importing.models import NAME_ONE, model_of
from moot.interop.importing.values import Env, OutsideCall, is_known

HUMAN_ROUNDS = 10
LANGCHAIN = {"openai": "openai", "azure": "azure", "anthropic": "anthropic", "google": "gemini", "ollama": "ollama"}
LANGCHAIN |= {"groq": "groq", "mistral": "mistral", "bedrock": "bedrock"}
NO_EFFECT = (
    "verbose",
    "cache",
    "name",
    "respect_context_window",
    "max_retry_limit",
    "create_directory",
    "output_log_file",
    "tracing",
    "share_crew",
    "stream",
    "full_output",
    "use_system_prompt",
    "guardrail_max_retries",
)
CALLBACK = "make it a `call` step, or pass on_message= in Python"
GUARDRAIL = "give the step a `review`, or the agent `checks`"
PLAN = "`strategy: plan` on an agent is the nearest"
REMEDIES = {
    **dict.fromkeys(["callback", "step_callback", "task_callback"], CALLBACK),
    **dict.fromkeys(["before_kickoff_callbacks", "after_kickoff_callbacks"], "make each a first or last `call` step"),
    **dict.fromkeys(["guardrail", "guardrails"], GUARDRAIL),
    **dict.fromkeys(["planning", "planning_llm", "planning_config", "reasoning"], PLAN),
    **dict.fromkeys(["model", "base_url", "temperature"], "CrewAI ignores it here too; to have it, set it in `model`"),
    **dict.fromkeys(["tool", "inputs", "output_example"], "CrewAI ignores it too; add what you need of it by hand"),
    "allow_code_execution": "add `python` to the agent's tools",
    "condition": "the step always runs until you give it a `when`",
    "embedder": "set `embeddings` in an agent's `memory`",
    "inject_date": "give the date as an input",
    "input_files": "give them with --attach",
    "knowledge_sources": "name the files in the agent's memory, as memory: {knowledge: ./folder}",
    "max_execution_time": "set budget: {seconds: N}, which is a total for the run",
    "max_rpm": "set `rpm` in the model",
    "max_tokens": "set it in the model",
    "mcps": "add each server under `tools`, as name: {mcp: {url: ...}}",
    "multimodal": "any agent sees the images that are given with --attach",
}


class UnboundTasks(CrewError):
    """Only a person can say who does these tasks."""

    def __init__(self, tasks: list[str], agents: list[str]) -> None:
        self.tasks = tasks
        super().__init__(
            f"cannot tell which agent does {', '.join(tasks)}: no YAML or Python names one of its agents.\n"
            f"The agents are {', '.join(agents)}."
        )


class Translation:
    """Fills a draft from one project. `bindings` names the agent of any task, by the task's name."""

    def __init__(self, project: Project, draft: Draft, bindings: Mapping[str, str]) -> None:
        self._project, self._draft, self._bindings = project, draft, bindings
        self._agents: dict[str, dict[str, Any]] = {}
        self._names: dict[Part, str] = {}
        self._texts = Texts(project.inputs, draft)
        self._settings = dict(project.settings)
        process = self._settings.pop("process", "sequential")
        self._process = getattr(process, "name", process)

    def draft(self) -> Draft:
        """The draft, filled in. Raises UnboundTasks if a task's agent cannot be told."""
        project, draft = self._project, self._draft
        if not project.tasks or not project.agents:
            raise CrewError(f"{project.name} has no {'agents' if project.tasks else 'tasks'} that can be read")
        draft.origin = "CrewAI"
        for note in project.notes:
            draft.note((), note)
        if self._process not in ("sequential", "hierarchical"):
            draft.note(("protocol",), "The process could not be read, and is taken to be sequential. Check that it is.")
        memory = self._is_on(self._settings, "memory", ())
        for part in project.agents:
            self._add_agent(part, memory)
        assignees = self._assignees()
        manager = self._manager() if self._process == "hierarchical" else None
        steps = [self._step(index, task, assignees, manager) for index, task in enumerate(project.tasks)]
        self._order(steps)
        draft.crew |= {"name": name_for(project.name), "inputs": self._texts.inputs(), "agents": self._agents}
        draft.crew["protocol"] = {"type": "pipeline", "steps": steps}
        models = [agent for agent in self._agents.values() if "human" not in agent]
        share_model(draft.crew, models)
        lacking = "model" not in draft.crew and not all("model" in agent for agent in models)
        if lacking and (usual := project.usual_model):
            draft.crew["model"] = model_of(None, usual, draft, ("model",))
        if lacking and not draft.crew.get("model"):
            draft.note(("agents",), f"An agent with no model uses MOOT_MODEL, or the default for your key. {NAME_ONE}")
        draft.leave_out((), self._settings, REMEDIES, NO_EFFECT)
        return draft

    def _add_agent(self, part: Part, crew_memory: bool) -> str:
        name = self._names[part] = name_for(part.name, self._agents)
        at, fields = ("agents", name), dict(part.fields)
        persona = {"title": "role", "goal": "goal", "backstory": "backstory"}
        agent: dict[str, Any] = {ours: self._texts.text(fields, theirs, at) for ours, theirs in persona.items()}
        agent["model"] = self._model(fields.pop("llm", None), at)
        agent["tools"] = self._tools(fields.pop("tools", None), at)
        if self._is_on(fields, "allow_delegation", at) and self._process != "hierarchical":
            names: dict[str, None] = {}
            for each in self._project.agents:
                names[name_for(each.name, names)] = None
            agent["coworkers"] = [other for other in names if other != name]
        if isinstance(fields.get("max_iter"), int):
            agent["max_turns"] = max(2, fields.pop("max_iter") + 1)  # theirs leaves out the turn that must answer
        if self._is_on(fields, "memory", at) or crew_memory:
            agent["memory"] = True
            self._draft.note(
                ("agents",), "With `memory`, an agent recalls its own earlier tasks, and starts with none."
            )
        self._draft.leave_out(at, fields, REMEDIES, NO_EFFECT)
        self._agents[name] = {key: value for key, value in agent.items() if value}
        return name

    def _assignees(self) -> dict[Part, str | None]:
        project = self._project
        agents = {alias: name for part, name in self._names.items() for alias in (name, part.name)}
        roles = {str(part.fields.get("role")).strip(): name for part, name in self._names.items()}
        for bound, agent in self._bindings.items():
            if bound not in (tasks := [each.name for each in project.tasks]):
                raise CrewError(f"--bind: {unknown('task', bound, tasks)}")
            if agent not in agents:
                raise CrewError(f"--bind {bound}: {unknown('agent', agent, agents)}")
        assignees: dict[Part, str | None] = {}
        for index, task in enumerate(project.tasks):
            given = self._bindings.get(task.name) or task.fields.get("agent")
            assignees[task] = (
                self._names.get(given) if isinstance(given, Part) else (roles | agents).get(str(given).strip())
            )
            if not given and len(self._names) == 1:
                assignees[task] = next(iter(self._agents))
                self._draft.note(("protocol", "steps", index), "No agent is named for it, so it goes to the only one.")
        managed = self._process == "hierarchical"
        unassigned = [task for task, assignee in assignees.items() if not assignee]
        if unbound := [task.name for task in unassigned if task.fields.get("agent") or not managed]:
            raise UnboundTasks(unbound, list(self._agents))
        return assignees

    def _manager(self) -> str:
        llm, given = self._settings.pop("manager_llm", None), self._settings.pop("manager_agent", None)
        if isinstance(given, Part):
            return self._add_agent(given, False)
        name = name_for("manager", self._agents)
        model = self._model(llm, ("agents", name))
        self._agents[name] = {"role": "manager", **({"model": model} if model else {})}
        if given:
            self._draft.note(
                ("agents", name), "Its manager_agent could not be read, so this is Moot's. Describe yours."
            )
        return name

    def _step(
        self, index: int, task: Part, assignees: Mapping[Part, str | None], manager: str | None
    ) -> dict[str, Any]:
        at, fields, assignee = ("protocol", "steps", index), dict(task.fields), assignees[task]
        for key in ("agent", "context", "async_execution"):
            fields.pop(key, None)
        if assignee and (tools := self._tools(fields.pop("tools", None), at)):
            assignee = self._with_tools(assignee, tools, task, alone=list(assignees.values()).count(assignee) == 1)
        step: dict[str, Any] = {"name": task.name, "agent": assignee, "needs": None, "after": None}
        if manager:
            workers = [assignee] if assignee else [self._names[part] for part in self._project.agents]
            step["protocol"], step["agent"] = {"type": "hierarchy", "manager": manager, "workers": workers}, None
        if not fields.get("description"):
            raise CrewError(f"the task {task.name} has no `description`; give it one")
        description = self._texts.text(fields, "description", at)
        paragraphs = [description] if description else []
        if expected := self._texts.text(fields, "expected_output", at):
            paragraphs.append(f"Expected output: {expected}")
        if self._is_on(fields, "markdown", at):
            paragraphs.append("Write it in Markdown.")
        step["task"] = "\n\n".join(paragraphs)
        typed = [fields.pop(key) for key in ("output_pydantic", "output_json", "response_model") if fields.get(key)]
        if typed and (output := output_of(typed[0], self._project.source, self._draft, at)):
            step.get("protocol", step)["output"] = output
        if self._is_on(fields, "human_input", at):
            person = next((name for name, each in self._agents.items() if "human" in each), None)
            person = person or name_for("you", self._agents)
            self._agents[person] = {"human": True}
            step["review"] = {"by": person, "rounds": HUMAN_ROUNDS}
        step["save_to"] = self._texts.file(fields, at)
        self._draft.leave_out(at, fields, REMEDIES, NO_EFFECT)
        return step

    def _with_tools(self, assignee: str, tools: list[str], task: Part, *, alone: bool) -> str:
        """A task's tools replace its agent's, so an agent that has other work is copied."""
        if alone or self._agents[assignee].get("tools") == tools:
            self._agents[assignee]["tools"] = tools
            return assignee
        copy = name_for(f"{assignee}_for_{task.name}", self._agents)
        self._agents[copy] = self._agents[assignee] | {"tools": tools}
        return copy

    def _order(self, steps: list[dict[str, Any]]) -> None:
        """Whatever its context, a task waits for the last sync one, and a sync task for the async ones since."""
        names: dict[Part, str] = {}
        last: list[str] = []
        pending: list[str] = []
        for index, (task, step) in enumerate(zip(self._project.tasks, steps, strict=True)):
            at, taken = ("protocol", "steps", index), [*OUR_NAMES, *self._texts.names.values(), *names.values()]
            name = name_for(f"{task.name}_task" if task.name in taken else task.name, taken)
            is_async = self._is_on(dict(task.fields), "async_execution", at)
            needs = self._context(task, names, at) if "context" in task.fields else None
            if needs is None and is_async:
                needs = []
            waits = last if is_async else pending or last
            after = [] if needs is None else [each for each in waits if each not in needs]
            step |= {"name": name, "needs": needs, "after": after}
            for key in [key for key, value in step.items() if not value and (key, value) != ("needs", [])]:
                del step[key]
            names[task] = name
            last, pending = (last, [*pending, name]) if is_async else ([name], [])

    def _context(self, task: Part, earlier: Mapping[Part, str], at: Location) -> list[str] | None:
        context = task.fields["context"] or []
        by_name = {part.name: part for part in self._project.tasks}
        if not isinstance(context, list) or not all(isinstance(each, Part | str) for each in context):
            self._draft.note(at, "Its `context` is not a list of tasks that can be read. Set `needs`.")
            return None
        needs = []
        for each in context:
            part, name = (each, each.name) if isinstance(each, Part) else (by_name.get(each), each)
            if part and part in earlier:
                needs.append(earlier[part])
            elif part in self._project.tasks:
                raise CrewError(f"the context of {task.name} names {name}, which is not before it")
            else:
                self._draft.note(at, f"Its context names {name}, which is not one of these tasks.")
        return list(dict.fromkeys(needs))

    def _is_on(self, fields: dict[str, Any], key: str, at: Location) -> bool:
        value = fields.pop(key, None)
        if not is_known(value):
            self._draft.note(at, f"Its `{key}` is only known when the project runs, and is taken to be off. Check it.")
        return is_known(value) and str(value).lower() in ("true", "yes", "on", "1")

    def _model(self, llm: Any, at: Location) -> Any:
        if isinstance(llm, OutsideCall):
            provider = next((ours for word, ours in LANGCHAIN.items() if word in llm.name.lower()), None)
            provider = "azure" if "azure" in llm.name.lower() else provider
            return model_of(provider, dict(zip(["model"], llm.args, strict=False)) | llm.kwargs, self._draft, at)
        if llm is None:
            return None
        settings = llm if isinstance(llm, dict) else {"model": llm if isinstance(llm, str | Env) else None}
        return model_of(None, settings, self._draft, at)

    def _tools(self, tools: Any, at: Location) -> list[str]:
        return tools_of(tools, self._project.folder, self._draft, at)
