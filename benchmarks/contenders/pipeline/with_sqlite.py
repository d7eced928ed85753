"""A floor for any durable crew on Moot's libraries: it stores as many typed messages, as often, and does nothing else.

It has no budget, labels, retries, fencing or resume.
"""

import sqlite3
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

import aiohttp
import yaml
from pydantic import BaseModel

from pipeline import MODEL, TASK


class Message(BaseModel):
    run: str
    kind: str
    step: str
    body: Any
    at: float


async def prepare(url):
    agents = yaml.safe_load(Path(__file__).with_name("crew.yaml").read_text())["agents"]
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    db = sqlite3.connect("journal.db")
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE messages (data TEXT)")

    async def run():
        id, seen, journal, committed = uuid4().hex, [TASK], [], 0

        def add(kind, step, body):
            journal.append(Message(run=id, kind=kind, step=step, body=body, at=time.time()))

        def commit():
            nonlocal committed
            with db:
                db.executemany("INSERT INTO messages VALUES (?)", [[m.model_dump_json()] for m in journal[committed:]])
            committed = len(journal)

        add("task", "", TASK)
        add("status", "", "running")
        commit()
        for name, agent in agents.items():
            add("task", name, "Do your part.")
            add("model_call", name, agent["instructions"])
            commit()
            system, user = agent["instructions"], "\n\n".join(seen)
            prompt = [{"role": "system", "content": system}, {"role": "user", "content": user}]
            async with session.post(f"{url}/chat/completions", json={"model": MODEL, "messages": prompt}) as reply:
                seen.append((await reply.json())["choices"][0]["message"]["content"])
            add("model_reply", name, seen[-1])
            add("reply", name, seen[-1])
        add("status", "", seen[-1])
        commit()
        return seen[-1]

    return run
