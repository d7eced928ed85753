from openai import AsyncOpenAI

from pipeline import MODEL, ROLES, TASK, system


async def prepare(url):
    client = AsyncOpenAI(base_url=url)

    async def run():
        seen = [TASK]
        for role in ROLES:
            messages = [{"role": "system", "content": system(role)}, {"role": "user", "content": "\n\n".join(seen)}]
            seen.append(
                (await client.chat.completions.create(model=MODEL, messages=messages)).choices[0].message.content
            )
        return seen[-1]

    return run
