"""An AutoGen agent's tools and workbenches. Embedded source goes to a file, which nothing names until the user does."""

from __future__ import annotations

import re
import textwrap
from itertools import pairwise
from typing import Any

from moot.core.errors import Location
from moot.core.secrets import SECRET_NAME, without_keys
from moot.interop.importing.components import Component
from moot.interop.importing.draft import REMOVED, Draft, name_for
from moot.interop.importing.files import unique
from moot.interop.importing.models import keyless_url, variable_for
from moot.views.text import clean

# A name that is given a piece of text: by assignment, as a key, or as the default of a variable.
GIVEN_TEXT = re.compile(r"""\b([\w-]{1,80})(["']?\]?(?:: ?\w+)? ?[=:] ?|["'], ?)(["'])([^"'\n{]{8,500})\3""")

# A long run of letters and digits as a whole piece of text, or as a value in a URL.
KEY_LIKE = re.compile(r"""(?<=["'=])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,200}(?=["'&])""")

# The settings of an MCP server that change nothing here.
NO_EFFECT = {"read_timeout_seconds", "timeout", "sse_read_timeout", "terminate_on_close"}
NO_EFFECT |= {"encoding", "encoding_error_handler"}


def tools_of(agent: Component, draft: Draft, crew: dict[str, Any], at: Location) -> list[str]:
    """The names of our tools that stand for an agent's. MCP servers are declared in `crew`."""
    names: dict[str, None] = {}
    for tool in [*agent.parts("tools"), *agent.parts("workbench")]:
        if tool.kind.startswith("Static"):
            names |= dict.fromkeys(tools_of(tool, draft, crew, at))
            draft.leave_out(at, tool.config, {}, ())
        elif "server_params" in tool.config:
            names |= dict.fromkeys(_mcp(tool, draft, crew, at))
        elif tool.kind == "FunctionTool":
            _function(tool, draft, at)
        elif tool.kind == "PythonCodeExecutionTool":
            names["python"] = None
            draft.note(at, "Its code now runs in `python`, a sandboxed subset; it needs pip install 'moot[sandbox]'.")
        else:
            draft.note(
                at, f"Its {tool.kind} is left out. Add one of Moot's to `tools`, or a function as ./file.py:name."
            )
    return list(names)


def _function(tool: Component, draft: Draft, at: Location) -> None:
    code = textwrap.dedent(tool.take("source_code", str) or "").strip()
    function = next(iter(re.findall(r"^(?:async )?def (\w+)", code, re.MULTILINE)), "function")
    about = " ".join(clean(tool.take("description", str) or "").split())
    head = "# Taken from an AutoGen team, and never run. Read it before you enable it."
    if about:
        head += f"\n# {about}"
    imports = "\n".join(map(_import_line, tool.take("global_imports", list) or []))
    whole = "\n\n\n".join(filter(None, [head, imports, code])) + "\n"
    text = GIVEN_TEXT.sub(lambda m: m[0].replace(m[4], REMOVED) if _is_secret(m[1], m[4]) else m[0], whole)
    text = KEY_LIKE.sub(REMOVED, without_keys(text, REMOVED))
    folder, known = draft.target.with_name(f"{draft.target.stem}_tools"), {v: k for k, v in draft.files.items()}
    file = known.get(text) or folder / f"{unique(name_for(function), [each.stem for each in draft.files])}.py"
    draft.files[file] = text
    path = draft.relative_path(file.resolve())
    draft.note(at, f"Its tool {function} is code, and is off. Read {path}, then add {path}:{function} to its `tools`.")
    if text != whole:
        draft.note(at, f"A key in {path} became {REMOVED}. Read it from the environment there.")


def _is_secret(name: str, text: str) -> bool:
    return bool(SECRET_NAME.search(name) and not re.fullmatch(r"[A-Z_]+|[a-z_]+", text))


def _import_line(entry: Any) -> str:
    def named(each: Any) -> str:
        return f"{each.get('name')} as {each.get('alias')}" if isinstance(each, dict) else str(each)

    if isinstance(entry, dict) and isinstance(entry.get("imports"), list):
        return f"from {entry.get('module')} import {', '.join(map(named, entry['imports']))}"
    return f"import {named(entry)}"


def _mcp(tool: Component, draft: Draft, crew: dict[str, Any], at: Location) -> list[str]:
    given = Component("server", dict(tool.take("server_params", dict) or {}), tool.file)
    given.take("type", str)  # which transport a URL speaks is found out when it is called
    url, command = given.take("url", str), given.take("command", str)
    if not (url or command):
        draft.note(at, "An MCP server is left out, since it has no `url` or `command`. Add it under `tools`.")
        return []

    def hidden(name: str) -> str:
        draft.note(at, f"The value of {name} for its MCP server was not copied. Set {variable_for(name)}.")
        return f"${{{variable_for(name)}}}"

    def keyless(before: str, word: str) -> str:
        name, equals, value = word.partition("=")
        if equals and value and SECRET_NAME.search(name) and "://" not in name:
            return f"{name}={hidden(name)}"
        is_flag_value = before.startswith("-") and "=" not in before and not word.startswith("-")
        if is_flag_value and SECRET_NAME.search(before):
            return hidden(before)
        if (header := re.fullmatch(r"([\w-]+): ?.+", word)) and SECRET_NAME.search(header[1]):
            return f"{header[1]}: {hidden(header[1])}"
        return keyless_url(word, draft, at)

    server: dict[str, Any]
    if url:
        server = {
            "url": keyless("", url),
            "headers": {name: hidden(name) for name in given.take("headers", dict) or ()},
        }
    else:
        words = ["", str(command), *map(str, given.take("args", list) or [])]
        server = {"command": [keyless(*pair) for pair in pairwise(words)], "cwd": given.take("cwd", str)}
        server["env"] = {name: hidden(name) for name in given.take("env", dict) or ()}
    entry: dict[str, Any] = {"mcp": {key: value for key, value in server.items() if value}}
    if only := (tool.take("tool", dict) or {}).get("name"):
        entry["only"] = [only]
    tools = crew.setdefault("tools", {})
    name = next((name for name, known in tools.items() if known == entry), None) or unique("server", tools)
    tools[name] = entry
    draft.leave_out(at, given.config | tool.config, {}, NO_EFFECT)
    draft.note(
        at,
        f"A run {'calls' if url else 'starts'} the MCP server `{name}`, and needs pip install 'moot[mcp]'. Calls "
        "that may change something wait for a person until you give them an `effect` under `only`.",
    )
    return [name]
