"""Its journal is on a file, the default store."""

from pathlib import Path

from work import TASK

from moot import Crew


async def prepare(url):
    crew = Crew.load(Path(__file__).with_name("pipeline.yaml"))

    async def run():
        return (await crew.arun(TASK)).raise_for_status().output

    return run
