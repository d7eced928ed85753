"""Using a built-in tool through a crew, and documents for it to read."""

import io
import os
from pathlib import Path

from support import bodies

from moot import Crew, Runtime
from moot.testing import ScriptedModel, call


def crew_with(tools, calls, scope=None, **agent):
    """One agent, who has all of these tools, makes the calls in turn, and then answers."""
    granted = [{name: scope} for name in tools]
    return Crew(
        model=ScriptedModel([*calls, "done"]),
        tools=tools,
        agents={"solo": {"tools": granted, "max_tool_errors": 99, "max_turns": 99, **agent}},
        protocol={"type": "pipeline", "steps": [{"name": "work", "agent": "solo"}]},
    )


def use(settings, *arguments, scope=None):
    """The result of calling one tool with each set of arguments, in a run that goes on to its end."""
    result = crew_with({"it": settings}, [call("it", **each) for each in arguments], scope).run("go")
    assert (result.status, result.output) == ("done", "done"), result.reason
    return bodies(result, "tool_result")


async def use_after_resuming_elsewhere(settings, name="it", /, **arguments):
    """The result of a call by the crew that the store gives back, in another working directory."""
    store = Path("runs.db").resolve()
    async with Runtime(store) as runtime:
        stopped = await crew_with({"it": settings}, []).arun("go", runtime=runtime, budget={"calls": 0})
    assert stopped.status == "stopped"
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    async with Runtime(store) as runtime:
        handle = await runtime.find(stopped.run, model=ScriptedModel([call(name, **arguments), "done"]))
        (result,) = bodies((await handle.resume(budget={"calls": 5})).raise_for_status(), "tool_result")
    return result


def pdf(*pages):
    """A PDF with a line of text on each page."""
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def entries(**pairs):
        named = {key: NameObject(value) if isinstance(value, str) else value for key, value in pairs.items()}
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in named.items()})

    writer, file = PdfWriter(), io.BytesIO()
    for text in pages:
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.update(entries(Resources=entries(Font=entries(F=entries(Subtype="/Type1", BaseFont="/Helvetica")))))
        page.replace_contents(content)
    writer.write(file)
    return file.getvalue()


def word(*blocks):
    """A Word file. A block is a paragraph's text, or a table as a list of rows."""
    from docx import Document

    document, file = Document(), io.BytesIO()
    for block in blocks:
        if isinstance(block, str):
            document.add_paragraph(block)
        else:
            table = document.add_table(len(block), len(block[0]))
            for row, texts in zip(table.rows, block, strict=True):
                for cell, text in zip(row.cells, texts, strict=True):
                    cell.text = text
    document.save(file)
    return file.getvalue()
