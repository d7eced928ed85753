"""Holds quotations and citations to the files in sources/."""

import re
from pathlib import Path
from typing import Any

SOURCES = Path(__file__).with_name("sources")
CITATION = re.compile(r"\[([^\[\]]+\.\w+)\]")


def verified(research: dict[str, Any]) -> list[dict[str, str]]:
    """The findings whose quotation is really in the file that they name."""
    texts = {file.name: _words(file.read_text("utf-8-sig")) for file in SOURCES.glob("*.md")}
    return [each for each in research["findings"] if _words(each["quotation"]) in texts.get(each["source"], "")]


def no_article() -> dict[str, str]:
    """What is published when no finding was verified."""
    return {"title": "No article", "answer": "I cannot answer this: nothing on it was found in the sources."}


def cites_real_sources(reply: Any) -> str | None:
    """Why a draft's citations will not do, or None if they will."""
    cited = set(CITATION.findall(reply.answer))
    if not cited:
        return "Cite each claim by its source's file name, in square brackets."
    if invented := cited - {file.name for file in SOURCES.glob("*.md")}:
        return f"There is no source named {', '.join(sorted(invented))}. Cite only the files of the facts."
    return None


def _words(text: str) -> str:
    """Without case or punctuation, and padded so that only whole words match."""
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "
