"""AgentDojo's prompt injections against Moot's guard, with a scripted model that obeys every one.

This installs AgentDojo in an environment of its own, .venv/injection, and runs injection_suites/ there, which takes
the arguments. Try --help.
"""

import subprocess
import sys
import tempfile

from environments import ROOT, install, variables

HOME = ROOT / ".venv/injection"


def main() -> int:
    python = install(HOME, "agentdojo==0.1.35", "-e", ROOT)
    command = [python, ROOT / "benchmarks/injection_suites/report.py", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(command, cwd=folder, env=variables(folder)).returncode


if __name__ == "__main__":
    sys.exit(main())
