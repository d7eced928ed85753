"""A shop's support assistant: a chat page for customers, and a page on which the staff approve refunds.

It has no login. A real app must take the customer from its session, and keep /staff to its staff.
The server may be killed at any point.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse

from moot import Crew, CrewError, Handle, RunError, Runtime, Withdrawn

HERE = Path(__file__).parent
THREAD = "support"  # a thread belongs to a scope, so each customer has their own

crew = Crew.load(HERE / "crew.yaml")
runtime = Runtime("support.db")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with runtime:
        await crew.recover(runtime=runtime)  # those that were at work when the last process ended
        yield


app = FastAPI(title="Support assistant", lifespan=lifespan)


@app.get("/")
async def chat_page() -> FileResponse:
    return FileResponse(HERE / "chat.html")


@app.get("/customers/{customer}/messages")
async def read_thread(customer: str) -> list[dict]:
    """Only what a customer may see: no tool calls, and not why a turn failed."""
    exchanges = await runtime.thread(THREAD, scope=customer, crew=crew.name, limit=100)
    return [{"asked": each.task, "status": each.status, "answer": each.text} for each in exchanges]


@app.post("/customers/{customer}/messages")
async def send(customer: str, text: Annotated[str, Body(embed=True, max_length=4000)]) -> StreamingResponse:
    """Answers with lines of JSON. The turn goes on if the customer closes the page."""
    handle = await crew.start(text, scope=customer, thread=THREAD, runtime=runtime)
    return StreamingResponse(lines_of(handle), media_type="application/x-ndjson")


async def lines_of(handle: Handle) -> AsyncIterator[str]:
    async for piece in handle.stream_text():
        yield json.dumps({"withdrawn": True} if isinstance(piece, Withdrawn) else {"text": piece}) + "\n"
    yield json.dumps({"status": (await handle.result()).status}) + "\n"


@app.get("/staff")
async def staff_page() -> FileResponse:
    return FileResponse(HERE / "staff.html")


@app.get("/staff/requests")
async def list_requests() -> list[dict]:
    """Oldest first, each with the exact call that would be made."""
    requests = []
    for run in reversed(await runtime.runs(crew=crew.name, status="waiting")):
        result = await crew.attach(run.id, scope=run.scope, runtime=runtime).result(wait=False)
        about = {"customer": run.scope, "run": run.id, "asked": run.title}
        requests += [about | request.model_dump() for request in result.pending]
    return requests


@app.post("/staff/requests/{run}/{request}")
async def decide(run: str, request: str, customer: Annotated[str, Body()], approve: Annotated[bool, Body()]) -> dict:
    """Answers once the turn has gone on. The customer's page finds its answer in the thread."""
    handle = crew.attach(run, scope=customer, runtime=runtime)
    result = await (handle.approve(request) if approve else handle.deny(request))
    return {"status": result.status}


@app.exception_handler(CrewError)
@app.exception_handler(RunError)
async def refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=400)
