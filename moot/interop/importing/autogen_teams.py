"""Turns an AutoGen team's JSON into a chat."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from moot.core.errors import CrewError, Location
from moot.interop.importing.autogen_tools import tools_of
from moot.interop.importing.components import Component
from moot.interop.importing.draft import Draft, literal, name_for, ordered, share_model, tidy
from moot.interop.importing.files import FileTree, by_name, read_json
from moot.interop.importing.models import model_of
from moot.spec.yaml_reader import read_bytes, shown_path

NEXT = {"RoundRobinGroupChat": "round_robin", "SelectorGroupChat": "selector", "Swarm": "handoff"}
CLIENTS = ("azure", "anthropic", "ollama", "openai")
STOCK_SELECTOR = ("You are in a role play game. The following roles are available:", "Only return the role.", 290)
SELECTOR_FIELDS = {"{roles}": "(listed below)", "{participants}": "the roles listed", "{history}": "(shown below)"}
STAND_INS = {
    "MultimodalWebSurfer": (["web_search", "fetch_url"], "it searches and reads pages, and has no browser"),
    "FileSurfer": (["list_files", "read_file"], "it reads what is under those tools' `root`"),
    "CodeExecutorAgent": (["python"], "a model runs the code in a sandbox; it needs pip install 'moot[sandbox]'"),
}
NO_EFFECT = (
    "model_client_stream",
    "model_client_streaming",
    "emit_team_events",
    "max_selector_attempts",
    "metadata",
    "headless",
    "animate_actions",
    "to_save_screenshots",
    "to_resize_viewport",
    "debug_dir",
)
REMEDIES = {
    "memory": "put its contents in files, and give the agent memory: {knowledge: ./folder}",
    "model_context": "the agent sees the whole conversation; memory: {window: N} shortens only its own tool work",
    "start_page": "name the page in the agent's `instructions`",
    "structured_message_factory": "members of a chat speak in text; say in `instructions` what form it should take",
}
KEEP_IT = "To keep it as it is, give it a seat with {use: ./file.py:name}."
USUAL_TURNS, MOST_TURNS = 20, 1000


def find(tree: FileTree) -> dict[str, Component]:
    """The teams in a project's JSON, by name."""
    teams = []
    files = [tree.named] if tree.named else tree.files
    for file in files:
        is_json = file.suffix in (".json", ".jsonc")
        if not is_json or not (tree.named or _mentions_autogen(file)):
            continue
        for team in _teams_in(read_json(file)):
            component = Component.of(team, shown_path(file))
            names = (team.get("label"), component.config.get("name"), file.stem)
            name = next((name for name in names if name and name != component.kind), component.kind)
            teams.append((str(name), component))
    return by_name(teams)


def _mentions_autogen(file: Path) -> bool:
    try:
        return b"autogen" in read_bytes(file).replace(b"\0", b"")
    except CrewError:  # one over the limit is some other data
        return False


def _teams_in(data: Any) -> Iterator[dict[str, Any]]:
    """Studio wraps a team in `component`, and a gallery's in `components.teams`."""
    if isinstance(data, list):
        yield from (team for each in data for team in _teams_in(each))
    elif isinstance(data, dict) and data.get("component_type") == "team":
        yield data
    elif isinstance(data, dict):
        yield from _teams_in([data.get(key) for key in ("config", "component", "components", "teams")])


def draft(name: str, team: Component, draft: Draft) -> Draft:
    """Fill a draft from one team."""
    draft.origin, draft.crew = "AutoGen", {"name": name_for(name)}
    _Team(team, draft, draft.crew, ()).translate()
    return draft


class _Team:
    """Translates one team into `crew`, which is at `at` in the draft, since teams can nest."""

    def __init__(self, team: Component, draft: Draft, crew: dict[str, Any], at: Location) -> None:
        self._team, self._draft, self._crew, self._at = team, draft, crew, at
        self._agents: dict[str, dict[str, Any]] = {}
        self._names: dict[str, str] = {}  # theirs, and ours
        self._handoffs: dict[str, list[str]] = {}
        self._chat: dict[str, Any] = {"type": "chat"}
        self._limits: list[int] = []
        self._ending_handoffs: set[str] = set()

    def translate(self) -> dict[str, Any]:
        team, chat = self._team, self._chat
        if team.kind not in NEXT:
            raise CrewError(f"a {team.kind} cannot be imported, only a {', '.join(NEXT)}. {KEEP_IT}")
        if not (participants := team.parts("participants")):
            raise team.fault("the team has no `participants`")
        for each in participants:
            self._add(each)
        chat |= {"members": list(self._agents), "next": NEXT[team.kind]}
        if chat["next"] == "selector":
            self._add_selector()
        self._limits += filter(None, [team.take("max_turns", int)])
        for condition in team.parts("termination_condition"):
            self._end_on(condition)
        self._hand_off()
        if not 0 < min(self._limits, default=0) <= MOST_TURNS:
            self._note("It had no limit that a chat can take, so it has this one. Change it as you need.", "max_turns")
        chat["max_turns"] = max(1, min(*self._limits or [USUAL_TURNS], MOST_TURNS))
        if not chat.keys() & {"ended_by", "stop_words", "stop_after"}:
            chat["ended_by"] = []
        team.take("name", str)
        self._crew |= {
            "description": tidy(team.take("description", str) or ""),
            "agents": self._agents,
            "protocol": chat,
        }
        share_model(self._crew, [agent for agent in self._agents.values() if not agent.keys() & {"human", "crew"}])
        self._leave_out(team, (*self._at, "protocol"))
        return ordered(self._crew)

    def _add(self, member: Component) -> None:
        theirs = member.config.get("name") or member.kind
        name = self._names[str(theirs)] = name_for(theirs, self._agents)
        at = (*self._at, "agents", name)
        agent: dict[str, Any] = {"description": literal(member.take("description", str) or "")}
        member.take("name", str)
        if "participants" in member.config or "team" in member.config:
            inner = member if "participants" in member.config else next(iter(member.parts("team")), member)
            agent["crew"] = _Team(inner, self._draft, {}, (*at, "crew")).translate()
            summed_up = [member.config.pop(key, None) for key in ("model_client", "instruction", "response_prompt")]
            no_summary = " No model sums it up; add a last member to it that does." if any(summed_up) else ""
            self._draft.note(at, f"This inner team speaks once a turn, with the last thing said in it.{no_summary}")
        elif member.kind == "UserProxyAgent":
            agent["human"] = True
        else:
            agent |= self._assistant(member, name, at)
        self._leave_out(member, at)
        self._agents[name] = {key: value for key, value in agent.items() if value}

    def _assistant(self, member: Component, name: str, at: Location) -> dict[str, Any]:
        agent = {"instructions": literal(member.take("system_message", str) or ""), "model": self._model(member, at)}
        agent["tools"] = tools_of(member, self._draft, self._crew, at)
        if agent["tools"] and not member.config.get("reflect_on_tool_use"):
            self._draft.note(at, "It now reads its tools' results and then speaks, where it passed them on unread.")
        for key in ("reflect_on_tool_use", "tool_call_summary_format"):
            member.config.pop(key, None)
        if (iterations := member.take("max_tool_iterations", int) or 1) > 1:
            agent["max_turns"] = iterations + 1
        handoffs = member.take("handoffs", list) or []
        self._handoffs[name] = [str(each.get("target") if isinstance(each, dict) else each) for each in handoffs]
        for each in (each for each in handoffs if isinstance(each, dict)):
            if each.get("description", "") not in ("", f"Handoff to {each.get('target')}."):
                agent["instructions"] += "\n" + literal(f"Hand off to {each.get('target')}: {each['description']}")
        if member.kind in STAND_INS:
            agent["tools"], how = STAND_INS[member.kind]
            self._draft.note(at, f"This was a {member.kind}. Here {how}. {KEEP_IT}")
            for tool in (tool for tool in agent["tools"] if "file" in tool):
                self._draft.add_file_tool(tool, self._draft.target.resolve().parent, self._crew)
        elif member.kind != "AssistantAgent":
            self._draft.note(at, f"This was a {member.kind}, and is a plain agent here. {KEEP_IT}")
        return agent

    def _add_selector(self) -> None:
        name = self._chat["next"] = name_for("selector", self._agents)
        prompt = (self._team.take("selector_prompt", str) or "").strip()
        start, end, length = STOCK_SELECTOR
        if prompt.startswith(start) and prompt.endswith(end) and len(prompt) <= length:
            prompt = ""
        for field, words in (SELECTOR_FIELDS | {"{{": "{", "}}": "}"}).items():
            prompt = prompt.replace(field, words)
        selector = {"instructions": literal(prompt), "model": self._model(self._team, (*self._at, "agents", name))}
        self._agents[name] = {key: value for key, value in selector.items() if value}
        if self._team.take("allow_repeated_speaker", bool):
            self._chat["repeats"] = True

    def _model(self, owner: Component, at: Location) -> Any:
        for client in owner.parts("model_client"):
            if provider := next((each for each in CLIENTS if each in client.kind.lower()), None):
                return model_of(provider, client.config, self._draft, at)
            self._draft.note(at, f"Its {client.kind} is left out. Set `model`, or give --model.")
        return None

    def _end_on(self, condition: Component) -> None:
        match condition.kind.removesuffix("Condition").removesuffix("Termination"), condition.config:
            case "Or", _:
                for each in condition.parts("conditions"):
                    self._end_on(each)
            case "MaxMessage", {"max_messages": int(most)}:
                self._limits.append(most - 1)  # the task is their first message
                if condition.config.get("include_agent_event"):
                    self._note("Tool calls counted towards this limit, and no longer do. Lower it if that matters.")
            case "TextMention", {"text": str(word)} if word.strip() and not condition.config.get("sources"):
                self._chat.setdefault("stop_words", []).append(word)
            case "SourceMatch", {"sources": list(sources)} if set(map(str, sources)) <= self._names.keys():
                self._chat.setdefault("stop_after", []).extend(self._names[each] for each in sources)
            case "TextMessage", {"source": str(source)} if source in self._names:
                self._chat.setdefault("stop_after", []).append(self._names[source])
            case "Handoff", {"target": str(target)}:
                self._ending_handoffs.add(target)
            case "TokenUsage", {"max_total_token": int(tokens)} if not self._at:
                self._budget("tokens", tokens, "prompt and completion tokens have no limits of their own")
            case "TokenUsage", _:
                self._note("Its limits on tokens are left out. Give it one total, as budget: {tokens: N}.")
            case "Timeout", {"timeout_seconds": int(seconds) | float(seconds)} if not self._at:
                self._budget("seconds", seconds, "a turn under way is cut short")
            case _:
                self._note(
                    f"Its {condition.kind} is left out. End it with stop_words, stop_after, ended_by or max_turns."
                )

    def _budget(self, limit: str, amount: float, difference: str) -> None:
        self._crew.setdefault("budget", {})[limit] = amount
        self._draft.note(("budget", limit), f"At this limit the run is `stopped`, and can be resumed; {difference}.")

    def _hand_off(self) -> None:
        chat, allowed = self._chat, {}
        for name in chat["members"]:
            targets = self._handoffs.get(name, [])
            within = [
                self._names[each] for each in targets if each in self._names and each not in self._ending_handoffs
            ]
            allowed[name] = [*within, name] if within else []  # one who hands off to nobody speaks again
            if ending := [each for each in targets if each in self._ending_handoffs or each not in self._names]:
                chat.setdefault("ended_by", []).append(name)
                self._note(
                    f"{name} ends the chat by saying that it is done, where it handed off to {ending[0]}.", "ended_by"
                )
            if within and chat["next"] != "handoff":
                self._note(f"The handoffs of {name} are left out. They choose the speaker only with `next: handoff`.")
        if chat["next"] == "handoff":
            chat["handoffs"] = allowed
            for name in (name for name in allowed if name not in self._handoffs):
                self._note(f"{name} may name no one, and so keeps the floor. List who may follow it.", "handoffs")

    def _leave_out(self, component: Component, at: Location) -> None:
        contexts = component.parts("model_context")
        limited = {"model_context": any(each.kind != "UnboundedChatCompletionContext" for each in contexts)}
        self._draft.leave_out(at, component.config | limited, REMEDIES, NO_EFFECT)

    def _note(self, text: str, key: str | None = None) -> None:
        self._draft.note((*self._at, "protocol", *filter(None, [key])), text)
