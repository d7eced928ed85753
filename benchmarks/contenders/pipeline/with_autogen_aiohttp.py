"""AutoGen chained by hand, with the openai SDK's optional aiohttp client, which is faster with many calls at once."""

from openai import DefaultAioHttpClient

from pipeline import with_autogen


async def prepare(url):
    return await with_autogen.prepare(url, http_client=DefaultAioHttpClient())
