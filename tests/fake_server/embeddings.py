"""OpenAI's Embeddings."""

from aiohttp import web

from .rules import openai_error
from .script import Invalid, Status, need, only


class Embeddings:
    """Each model has topics, a string of words apiece, and a text's vector counts its words in each.

    `script` holds a `Status` or a whole body for each of the next requests.
    """

    def __init__(self):
        self.models = {}
        self.script = []
        self.embedded = []  # (model, text)

    async def handle(self, http):
        body = await http.json()
        reply = self.script.pop(0) if self.script else self._reply(body)
        if isinstance(reply, Status):
            return web.json_response(openai_error(reply), status=reply.code, headers=reply.headers)
        return web.json_response(reply)

    def _reply(self, body):
        model, texts = body["model"], body["input"]
        try:
            only(body, "model input encoding_format dimensions user")
            need(0 < len(texts) <= 2048 and all(texts), "'input' must be 1 to 2048 texts, none of them empty.")
        except Invalid as problem:
            return Status(400, str(problem))
        if model not in self.models:
            return Status(404, f"The model `{model}` does not exist.")
        self.embedded += [(model, text) for text in texts]
        vectors = [[sum(map(text.count, topic.split())) for topic in self.models[model]] for text in texts]
        rows = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        return {"object": "list", "model": model, "data": rows[::-1]}  # only `index` gives their order
