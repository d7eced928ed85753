"""Python environments for what is measured apart: other frameworks, and Moot as a user would install it."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PEERS = ROOT / ".venv/peers"
MOOT = ROOT / ".venv/installed"

NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "false",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
}


def install(home: Path, *packages: str | Path) -> Path:
    """Install them in the environment at `home`, which is made if need be. Returns its Python."""
    uv = Path(sys.executable).with_name("uv")
    if not (home / "bin/python").exists():
        subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, home], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "-p", home, *packages], check=True)
    return home / "bin/python"


def install_moot(home: Path = MOOT, source: Path = ROOT, extra: str = "") -> Path:
    """Build Moot afresh and install it, with no extra unless one is named. Returns the environment's Python."""
    return install(home, "--reinstall-package", "moot", f"{source}[{extra}]" if extra else source)


def variables(folder: str) -> dict[str, str]:
    """For a process that works in `folder`, with no telemetry and none of this shell's keys or proxies."""
    quiet = {"PYDANTIC_AI_NO_BANNER": "1", "PYTHONWARNINGS": "ignore"}
    return NO_TELEMETRY | quiet | {"HOME": folder, "PATH": os.defpath}
