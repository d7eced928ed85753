"""`workspace`: a copy of a folder for each run, which its agents read, edit and run commands in."""

from .changes import apply, diff
from .sandbox import Finished
from .toolkit import Workspace

__all__ = ["Finished", "Workspace", "apply", "diff"]
