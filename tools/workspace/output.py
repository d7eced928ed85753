"""What a command printed and how it ended, in the form that a model is shown."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Limit = Literal["time", "memory", "processes", "disk", "output"]

# In characters. The tail is longer, since tests and compilers sum up at the end.
HEAD, TAIL = 4_000, 12_000
# In bytes. More is kept than is shown, since most of it may be colour codes and progress bars.
KEPT_HEAD, KEPT_TAIL = 100_000, 300_000
MAX_PRINTED = 50_000_000

TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
ADVICE: dict[Limit, str] = {
    "time": "it ran out of time. Run less at once, such as one test file, and nothing that waits or serves for ever",
    "memory": "it used too much memory, which includes files in /tmp. Use less data, or fewer workers",
    "processes": "it had too many processes and threads at once. Use fewer workers",
    "disk": "it wrote too much to disk. Delete the large files that it left, and write less",
    "output": "it printed too much. Use a quiet option, or filter the output with grep or tail",
}


@dataclass(frozen=True)
class Finished:
    """A command that has ended. `output` is stdout and stderr together, and `limit` is the one that stopped it."""

    exit_code: int
    output: str
    limit: Limit | None = None

    @property
    def text(self) -> str:
        """What a model is shown: the output, then the exit code or why the command was stopped."""
        ending = f"The command was stopped: {ADVICE[self.limit]}." if self.limit else f"Exit code {self.exit_code}."
        if not self.output.strip():
            return f"[No output. {ending}]"
        return f"{self.output.rstrip()}\n[{ending}]"


class Output:
    """Keeps the start and the end of a stream, however long it is."""

    def __init__(self) -> None:
        self.size = 0
        self._head, self._tail = bytearray(), bytearray()

    def add(self, data: bytes) -> None:
        """Take the next part of the stream."""
        self.size += len(data)
        room = KEPT_HEAD - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-KEPT_TAIL]

    def text(self, hide: Callable[[str], str] = str) -> str:
        """The stream as short, plain text. `hide` takes out secrets first, since a cut could leave half of one."""
        dropped = self.size - len(self._head) - len(self._tail)
        if dropped:
            start, end = hide(_plain(self._head)), hide(_plain(self._tail))
        else:
            whole = hide(_plain(self._head + self._tail))
            if len(whole) <= HEAD + TAIL:
                return whole
            start, end = whole[:HEAD], whole[HEAD:]
        head, tail = start[:HEAD], end[-TAIL:]
        # Cut between lines, unless that loses much.
        if (last_break := head.rfind("\n")) > HEAD // 2:
            head = head[:last_break]
        if 0 <= (first_break := tail.find("\n")) < TAIL // 2:
            tail = tail[first_break + 1 :]
        left_out = dropped + len(start) + len(end) - len(head) - len(tail)
        advice = "To see them, send the output to a file and search that."
        return f"{head}\n[About {left_out:,} characters are left out here. {advice}]\n{tail}"


def _plain(data: bytearray) -> str:
    """Text without colours, and with only the last state of each line that was redrawn."""
    lines = TERMINAL_CODE.sub("", data.decode(errors="replace")).split("\n")
    return CONTROL_CHARACTER.sub("", "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))
