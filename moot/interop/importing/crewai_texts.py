"""CrewAI's placeholders, as templates and inputs."""

from __future__ import annotations

import os
import re
from typing import Any

from moot.core.errors import Location
from moot.core.secrets import SECRET_NAME
from moot.interop.importing.draft import Draft, literal, tidy
from moot.interop.importing.values import Interpolated, is_known

PLACEHOLDER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_-]*)\}")
OUR_NAMES = ("task", "scope", "item", "index")


class Texts:
    """Turns a project's texts into templates, and collects their inputs. It starts its crew with those `given`."""

    def __init__(self, given: Any, draft: Draft) -> None:
        self._given, self._draft = given, draft
        self.names: dict[str, str] = {}  # their placeholders, and the input that each became

    def inputs(self) -> dict[str, Any]:
        """The crew's `inputs`: one for each placeholder seen so far, with the project's value as its default."""
        given = self._given if isinstance(self._given, dict) else {}
        inputs: dict[str, Any] = {}
        for theirs, ours in self.names.items():
            usable = theirs in given and is_known(given[theirs]) and not SECRET_NAME.search(theirs)
            inputs[ours] = {"default": given[theirs]} if usable else "str"
            if theirs in given and not usable:
                self._draft.note(("inputs", ours), "The project works this out, or keeps it secret. Give it with -i.")
            if ours != theirs:
                self._draft.note(("inputs", ours), f"This was {{{theirs}}}, a name that Moot has for something else.")
        return inputs

    def text(self, fields: dict[str, Any], key: str, at: Location) -> str:
        """Remove a text from `fields`, and give it as a template."""
        value = fields.pop(key, None)
        if isinstance(value, Interpolated):
            self._draft.note(at, f"Python filled in its `{key}`, so those values are inputs here. Check their names.")
        elif not is_known(value):
            self._draft.note(at, f"Its `{key}` is only known when the project runs. Write it here.")
            return ""
        text = tidy("" if value is None else value)
        if self._given is None and not isinstance(value, Interpolated):
            if PLACEHOLDER.search(text):
                self._draft.note(
                    at, "The project gives no inputs, so its braces stay as text. To fill one, undouble it."
                )
            return literal(text)
        if (spaced := re.sub(rf"\{{({PLACEHOLDER.pattern})\}}", r"{ \1 }", text)) != text:
            self._draft.note(at, "CrewAI reads {{name}} as the value in braces, which is { {name} } here.")
        # Every second part is a placeholder's name. The dots keep `literal` from stripping the spaces around one.
        parts = PLACEHOLDER.split(spaced)
        return "".join(self._input(part) if n % 2 else literal(f".{part}.")[1:-1] for n, part in enumerate(parts))

    def _input(self, theirs: str) -> str:
        ours = self.names.setdefault(theirs, f"{theirs}_input" if theirs in OUR_NAMES else theirs)
        return "{" + ours + "}"

    def file(self, fields: dict[str, Any], at: Location) -> str:
        """Remove a task's `output_file` from `fields`, and give it as `save_to`, or "" if it cannot be one."""
        path = os.path.normpath(self.text(fields, "output_file", at).lstrip("/") or ".")
        if re.search(r"^[~$]|(^|/)\.", path) and path != ".":
            self._draft.note(at, f"Its output_file, {path}, is hidden or outside the working directory. Set `save_to`.")
            return ""
        return "" if path == "." else path
