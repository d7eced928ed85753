"""A support desk whose replies wait for a person's approval. The server may be killed at any point.

It has no login. A real app must check who may open a ticket, and who may decide on it.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Request
from fastapi.responses import JSONResponse

from moot import Agent, Budget, Context, Crew, CrewError, Result, RunError, Runtime, tool
from moot.protocols import Pipeline, Step

OUTBOX = Path("outbox.txt")  # stands for your mail server


@tool(effect="act")
def send_reply(text: str, context: Context) -> str:
    """Send a reply to the customer."""
    with context.deps.open("a", encoding="utf-8") as outbox:
        outbox.write(f"{context.run}: {text}\n")
    return "Sent."


crew = Crew(
    name="desk",
    task_labels=["untrusted"],  # customers write the tasks
    agents={"clerk": Agent(instructions="Answer the customer briefly, by calling send_reply.", tools=[send_reply])},
    protocol=Pipeline(steps=[Step(name="reply", agent="clerk")]),
    budget=Budget(calls=10),
)
runtime = Runtime("desk.db")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with runtime:
        await crew.recover(runtime=runtime, deps=OUTBOX)  # those that were at work when the last process ended
        yield


app = FastAPI(title="Support desk", lifespan=lifespan)


@app.put("/tickets/{ticket}", status_code=202)
async def open_ticket(ticket: str, text: Annotated[str, Body(embed=True)]) -> Result:
    """The ticket is the run's id, so a request that is sent twice starts one run."""
    handle = await crew.start(text, run_id=ticket, runtime=runtime, deps=OUTBOX)
    return await handle.result(wait=False)


@app.get("/tickets/{ticket}")
async def read_ticket(ticket: str) -> Result:
    """Answers once the run is done or needs a person. `pending` holds the exact reply that would be sent."""
    return await crew.attach(ticket, runtime=runtime).result()


@app.post("/tickets/{ticket}/approve/{request}")
async def approve(ticket: str, request: str) -> Result:
    return await crew.attach(ticket, runtime=runtime, deps=OUTBOX).approve(request)


@app.post("/tickets/{ticket}/deny/{request}")
async def deny(ticket: str, request: str, reason: str | None = None) -> Result:
    return await crew.attach(ticket, runtime=runtime, deps=OUTBOX).deny(request, reason)


@app.exception_handler(CrewError)
@app.exception_handler(RunError)
async def refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=400)
