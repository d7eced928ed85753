"""CrewAI and AutoGen: their members in our crews, our crews in theirs, and their projects as crew files."""

from moot.interop.autogen import autogen_agent
from moot.interop.crewai import crewai_tool

__all__ = ["autogen_agent", "crewai_tool"]
