import aiohttp

from pipeline import MODEL, ROLES, TASK, system


async def prepare(url):
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def run():
        seen = [TASK]
        for role in ROLES:
            messages = [{"role": "system", "content": system(role)}, {"role": "user", "content": "\n\n".join(seen)}]
            async with session.post(f"{url}/chat/completions", json={"model": MODEL, "messages": messages}) as reply:
                seen.append((await reply.json())["choices"][0]["message"]["content"])
        return seen[-1]

    return run
