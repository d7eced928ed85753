"""Its journal is on a file, the default store."""

from pathlib import Path

from moot import Crew
from pipeline import TASK


async def prepare(url):
    crew = Crew.load(Path(__file__).with_name("crew.yaml"))

    async def run():
        return (await crew.arun(TASK)).raise_for_status().output

    return run
