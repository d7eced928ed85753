"""CrewAI's common tools, as ours."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from moot.core.errors import Location
from moot.interop.importing.draft import Draft
from moot.interop.importing.models import keyless_url
from moot.interop.importing.values import Defined, Instance, OutsideCall, as_list

THEIRS = {
    "web_search": "SerperDevTool BraveSearchTool TavilySearchTool EXASearchTool ExaSearchTool SerpApiGoogleSearchTool "
    "SerplyWebSearchTool FirecrawlSearchTool LinkupSearchTool DuckDuckGoSearchRun DuckDuckGoSearchResults",
    "fetch_url": "ScrapeWebsiteTool WebsiteSearchTool ScrapeElementFromWebsiteTool FirecrawlScrapeWebsiteTool "
    "SeleniumScrapingTool JinaScrapeWebsiteTool SerperScrapeWebsiteTool TavilyExtractorTool",
    "read_file": "FileReadTool",
    "list_files": "DirectoryReadTool",
    "search_files": "DirectorySearchTool TXTSearchTool PDFSearchTool DOCXSearchTool MDXSearchTool CSVSearchTool "
    "JSONSearchTool XMLSearchTool",
    "write_file": "FileWriterTool",
    "python": "CodeInterpreterTool",
}
OURS = {theirs: ours for ours, names in THEIRS.items() for theirs in names.split()}
DIFFERENCES = {
    "web_search": "which asks public engines and needs no key; its `engine` may be tavily or searxng",
    "fetch_url": "which gives a public page's whole text, and runs no JavaScript",
    "search_files": "which finds words, not meanings, under its `root`; `knowledge` can search by meaning",
    "python": "a sandboxed subset of Python; it needs pip install 'moot[sandbox]'",
}
PLACES = ("website_url", "website", "url", "file_path", "directory", "pdf", "txt", "docx", "mdx", "csv", "json_path")
IN_A_FOLDER = "which reaches only what is under its `root`; narrow that to the folder that it needs"


def tools_of(given: Any, folder: Path, draft: Draft, at: Location) -> list[str]:
    """The names of our tools that stand for an agent's or a task's. Each difference is noted."""
    names: dict[str, None] = {}
    for tool in as_list(given or []):
        theirs = str(getattr(tool, "name", tool))
        if isinstance(tool, Defined | Instance):
            file = (tool if isinstance(tool, Defined) else tool.kind).scope.file
            within = f"{tool.owner.name}." if isinstance(tool, Defined) and tool.owner else ""
            reference = f"{draft.relative_path(file)}:{within}{theirs}"
            remedy = f"install the project and 'moot[crewai]', and add {reference} to `tools`"
            draft.note(at, f"The project's tool {theirs} is left out, since that is code. To run it, {remedy}.")
        elif ours := OURS.get(theirs.rpartition(":")[2]):
            names[ours] = None
            draft.note(at, f"{theirs} became {ours}, {DIFFERENCES.get(ours, IN_A_FOLDER)}.", once=True)
            if "file" in ours:
                draft.add_file_tool(ours, folder, draft.crew)
            if isinstance(tool, OutsideCall) and (tool.args or tool.kwargs):
                arguments = ", ".join(_shown(name, value, draft, at) for name, value in tool.kwargs.items())
                arguments = arguments or "given by position"
                draft.note(at, f"The arguments of {theirs} ({arguments}) are left out. Say what matters in the task.")
        else:
            what = f"The tool {theirs}" if theirs and not isinstance(tool, dict | list) else "A tool"
            draft.note(at, f"{what} is left out. Add a function or a CrewAI tool to `tools`, as ./file.py:name.")
    return list(names)


def _shown(name: str, value: Any, draft: Draft, at: Location) -> str:
    is_place = isinstance(value, str) and name in PLACES
    return f"{name}={keyless_url(value, draft, at)}" if is_place else name
