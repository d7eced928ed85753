"""What a workspace adds to an edit and to a command, on a project of 10,000 files. The model is scripted."""

import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from moot import Crew, Runtime
from moot.testing import ScriptedModel, call

FILES, ROUNDS = 10_000, 20


def make_project(root: Path) -> int:
    """Files of about 4 kB, twenty to a folder. Returns their size."""
    words = random.Random(1)
    for number in range(FILES):
        file = root / f"package{number // 500}" / f"part{number // 20}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = (f"value_{words.randrange(10**6)} = compute({words.random()})\n" for _ in range(90))
        file.write_text(f"VERSION = 0\n{''.join(lines)}")
    return sum(file.stat().st_size for file in root.rglob("*.py"))


def seconds_of_calls(root: Path, store: Path) -> list[float]:
    """Each from the guard's taking the call until its result, which is all that the model waits for."""
    file, calls = "package0/part0/module0.py", [call("repo_list")]
    for number in range(ROUNDS):
        calls.append(call("repo_edit", path=file, old=f"VERSION = {number}\n", new=f"VERSION = {number + 1}\n"))
        calls.append(call("repo_run", command=f"echo {number} >> {file}"))
        calls.append(call("repo_run", command="true"))
        calls.append(call("repo_search", pattern=f"nowhere_{number}"))
    crew = Crew(
        model=ScriptedModel([*calls, "Done."]),
        tools={"repo": {"use": "workspace", "root": root}},
        agents={"coder": {"tools": ["repo"], "max_turns": len(calls) + 2}},
        protocol={"type": "pipeline", "steps": [{"name": "work", "agent": "coder"}]},
    )
    with Runtime(store) as runtime:
        result = crew.run("Go", runtime=runtime).raise_for_status()
    results = [message.body for message in result.messages if message.kind == "tool_result"]
    assert len(results) == len(calls) and not any(each.error for each in results)
    return [each.seconds for each in results]


def bare_command() -> float:
    began = time.perf_counter()
    subprocess.run(["bash", "-c", "true"], check=True)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        size = make_project(root := Path(folder, "project"))
        first, *rest = seconds_of_calls(root, Path(folder, "store.db"))
    edits, changing, idle, searches = (rest[start::4] for start in range(4))
    print(f"{FILES:,} files, {size / 10**6:.0f} MB\n\n| Call | Median ms | Slowest ms |\n|---|--:|--:|")
    rows = {
        "The first, which copies the project": [first],
        "An edit, with its snapshot": edits,
        "A command that changes one file, with its snapshot": changing,
        "What that command adds to an edit": [command - edit for command, edit in zip(changing, edits, strict=True)],
        "A command that changes nothing": idle,
        "A search of every file": searches,
        "`bash -c true`, with no Moot": [bare_command() for _ in range(ROUNDS)],
    }
    for name, seconds in rows.items():
        print(f"| {name} | {1000 * median(seconds):,.0f} | {1000 * max(seconds):,.0f} |")


if __name__ == "__main__":
    main()
