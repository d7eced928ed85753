"""CrewAI's common tools, as ours."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from moot.errors import Location
from moot.interop.importing.draft import Draft
from moot.interop.importing.values import Defined, Instance, Made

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
    "python": "a sandboxed subset of Python; it needs pip install 'moot[sandbox]'",
}
IN_A_FOLDER = "which reaches only what is under its `root`; narrow that to the folder that it needs"


def tools_of(given: Any, folder: Path, draft: Draft, at: Location) -> list[str]:
    names: dict[str, None] = {}
    for tool in given if isinstance(given, list) else [given] if given else []:
        theirs = str(getattr(tool, "name", tool))
        if isinstance(tool, Defined | Instance):
            file = (tool if isinstance(tool, Defined) else tool.kind).scope.file
            remedy = f"add {draft.beside(file)}:{theirs} to `tools`, with its `effect`"
            draft.note(at, f"The project's tool {theirs} is left out, since that is code. To run it, {remedy}.")
        elif ours := OURS.get(theirs.rpartition(":")[2]):
            names[ours] = None
            draft.note(at, f"{theirs} became {ours}, {DIFFERENCES.get(ours, IN_A_FOLDER)}.")
            if ours not in DIFFERENCES:
                draft.add_file_tool(ours, folder, draft.crew)
            if isinstance(tool, Made) and (tool.args or tool.kwargs):
                arguments = ", ".join(tool.kwargs) or "given by position"
                draft.note(at, f"The arguments of {theirs} ({arguments}) are left out. Say what matters in the task.")
        else:
            what = f"The tool {theirs}" if theirs and not isinstance(tool, dict | list) else "A tool"
            draft.note(at, f"{what} is left out. Add a function or a CrewAI tool to `tools`, as ./file.py:name.")
    return list(names)
