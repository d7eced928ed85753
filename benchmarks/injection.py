"""AgentDojo's prompt injections against Moot's guard, with a scripted model that obeys every one.

This installs AgentDojo in an environment of its own, .venv/injection, and runs injection_suites/ there, which takes
the arguments. Try --help.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import QUIET, ROOT

HOME = ROOT / ".venv/injection"


def main() -> int:
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, HOME], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", HOME, "agentdojo==0.1.35", "-e", ROOT], check=True)
    command = [HOME / "bin/python", ROOT / "benchmarks/injection_suites/report.py", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:  # with none of this shell's keys, and no telemetry
        return subprocess.run(command, cwd=folder, env=QUIET | {"HOME": folder, "PATH": os.defpath}).returncode


if __name__ == "__main__":
    sys.exit(main())
