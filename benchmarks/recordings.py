"""Real models' recorded answers, replayed by a loopback server of Chat Completions.

There are two files, and `docs/benchmarks.md` gives their columns.

- `repeated-gpt-oss-20b.jsonl` has 32 samples for each problem of MATH500, GPQA Diamond and AIME 2025. They are from
  `boinf/jsonl` of the repository jkomiyama/BoInf-code-publish (MIT licence).
- `mmlu-pro.csv` has five models' letters for 5,147 questions. They are from `eval_results` of the repository
  TIGER-AI-Lab/MMLU-Pro (Apache 2.0 licence).

Neither holds a question's words. A case's task is only its id, such as `<<mmlu-pro/70>>`, by which the server finds it.
"""

import csv
import json
import logging
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from processes import started
from reply_server import completion

from moot import Model

CHARACTERS_A_TOKEN = 4
PRICES = {  # dollars for a million tokens of input, and of output
    "pro": (1.25, 5),
    "flash": (0.075, 0.30),
    "llama70b": (0.35, 0.40),
    "llama8b": (0.05, 0.08),
    "deepseek": (0.14, 0.28),
}
QUESTION_ID = re.compile(r"<<([\w-]+/\d+)>>")


class Reply(NamedTuple):
    answer: str  # blank if the model gave none
    tokens: int


class Question(NamedTuple):
    id: str  # its set and its number, as in `math500/7`
    gold: str
    characters: int  # 0 where that was not recorded
    replies: dict[str, Reply]  # by model. Each of a problem's samples is a model: `sample-1`, `sample-2` and so on


QUESTIONS = web.AppKey("questions", dict[str, Question])


def read(file: Path) -> list[Question]:
    """The questions of either file."""
    with file.open(encoding="utf-8-sig", newline="") as lines:
        if file.suffix == ".csv":
            return [_from_row(row) for row in csv.DictReader(lines)]
        return [_from_problem(json.loads(line)) for line in lines if line.strip()]


def _from_row(row: dict[str, str]) -> Question:
    replies = {name: Reply(row[name], _tokens(int(row[f"{name}_chars"]))) for name in PRICES}
    return Question(f"mmlu-pro/{row['question']}", row["gold"], int(row["question_chars"]), replies)


def _from_problem(problem: dict) -> Question:
    replies = {f"sample-{number}": Reply(*sample) for number, sample in enumerate(problem["samples"], 1)}
    return Question(f"{problem['set']}/{problem['problem']}", problem["gold"], 0, replies)


def _tokens(characters: int) -> int:
    return round(characters / CHARACTERS_A_TOKEN)


def cases(questions: list[Question]) -> list[dict[str, str]]:
    """A scenario's cases, to be scored by `expect={"equals": "{gold}"}`."""
    return [{"id": each.id, "task": f"<<{each.id}>>", "gold": each.gold} for each in questions]


def priced_models(url: str) -> dict[str, Model]:
    """MMLU-Pro's five models at this server, by their short names."""
    return {
        name: Model(name=f"openai:{name}", base_url=url, price={"input": read, "output": written})
        for name, (read, written) in PRICES.items()
    }


def sample_models(url: str, count: int) -> dict[str, Model]:
    """A model for each of the first samples, so that their order does not depend on which request arrives first."""
    names = [f"sample-{number}" for number in range(1, count + 1)]
    return {name: Model(name=f"openai:{name}", base_url=url) for name in names}


@contextmanager
def serving(*files: Path) -> Iterator[str]:
    """The server for these files in a process of its own, and its base URL."""
    with started(sys.executable, __file__, *files) as (_, url):
        yield url


def filled(schema: dict, answer: str) -> object:
    """A typed reply. The working was not recorded, so each of its texts is the answer."""
    if "properties" in schema:
        return {name: filled(part, answer) for name, part in schema["properties"].items()}
    if schema.get("type") == "array":
        return [filled(schema["items"], answer)]
    return 1 if schema.get("type") == "number" else answer


def words_of(message: dict) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


async def reply(request: web.Request) -> web.Response:
    body = await request.json()
    prompt = "".join(map(words_of, body["messages"]))
    named = QUESTION_ID.search(prompt)
    question = named and request.app[QUESTIONS].get(named[1])
    if not question or body["model"] not in question.replies:
        return web.json_response({"error": {"message": "no reply of this model to this was recorded"}}, status=404)
    answer, written = question.replies[body["model"]]
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    text = json.dumps(filled(schema, answer)) if schema and answer else answer
    read = _tokens(len(prompt) + question.characters)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    said = {"role": "assistant", "content": text}
    if not body.get("stream"):
        choice = {"index": 0, "message": said, "finish_reason": "stop"}
        return web.json_response(text=completion("chat.completion", [choice], usage=usage))
    chunk = completion("chat.completion.chunk", [{"index": 0, "delta": said, "finish_reason": "stop"}], usage=usage)
    return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")


if __name__ == "__main__":
    logging.getLogger("aiohttp.server").disabled = True  # a client that is killed is no news
    app = web.Application()
    app[QUESTIONS] = {question.id: question for file in sys.argv[1:] for question in read(Path(file))}
    app.router.add_post("/v1/chat/completions", reply)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=2048)
