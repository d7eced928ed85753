"""Scores a run by the doctests in hidden/, once it has ended.

The code under test could tamper with any test runner that shares its process. So the sandbox is given only the
examples' source, and what they should give is compared out here.
"""

import doctest
import json
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from moot import Handle
from moot.tools.workspace import Finished, Workspace, diff  # type: ignore[import-not-found]

HERE = Path(__file__).parent
SECONDS = 30

# Prints one line of JSON: for each example, its value or the name of its exception.
EVALUATE = """
import contextlib, io, json, sys
sys.path.append(".")
names, found = {}, []
for source in json.loads(sys.argv[1]):
    values = []
    sys.displayhook = values.append
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(compile(source, "<example>", "single"), names)
        found.append("".join(repr(value) for value in values if value is not None))
    except Exception as error:
        found.append(type(error).__name__)
print(json.dumps(found))
"""


async def hidden_tests_pass(case: Mapping[str, Any], run: Handle[Any]) -> bool | str:
    """True if the run's changes make every example of its case hold, or else what is wrong."""
    if not await run.states() or not (patch := await diff(run, relative=True)):
        return "it changed no files"
    examples = doctest.DocTestParser().get_examples((HERE / "hidden" / f"{case['id']}.txt").read_text("utf-8"))
    finished = await _evaluate([each.source for each in examples], HERE / "repos" / case["id"], patch)
    try:
        answers = list(zip(examples, json.loads(finished.output), strict=True))
    except (ValueError, TypeError):
        return f"the hidden tests did not run to their end: {finished.text}"
    for example, found in answers:
        if found != (wanted := (example.exc_msg or example.want).strip()):
            return f"{example.source.strip()} gave {found or 'nothing'}, not {wanted or 'nothing'}"
    return True


async def _evaluate(sources: list[str], repo: Path, patch: bytes) -> Finished:
    """Run the examples in the sandbox, on a fresh copy of the project with the patch applied."""
    with tempfile.TemporaryDirectory(prefix="moot-") as temporary:
        copy = Path(temporary, "project")
        shutil.copytree(repo, copy, ignore=shutil.ignore_patterns("__pycache__"))
        # With no repository of its own, git would look for one in the folders above.
        apply = ["git", f"--git-dir={temporary}/none", "apply", "--whitespace=nowarn"]
        subprocess.run(apply, input=patch, cwd=copy, check=True, capture_output=True)
        command = shlex.join(["python3", "-I", "-c", EVALUATE, json.dumps(sources)]) + " 2>/dev/null"
        sandbox = Workspace(root=copy)
        return await sandbox.execute(command, folder=copy, at=Path("/project"), shared=(), hidden=(), seconds=SECONDS)
