"""Its journal is on a file, the default store."""

import gc
from pathlib import Path

from moot import Crew
from pipeline import TASK


async def prepare(url, no_collector=None):
    if no_collector:  # only to show what it costs
        gc.disable()
    crew = Crew.load(Path(__file__).with_name("crew.yaml"))

    async def run():
        return (await crew.arun(TASK)).raise_for_status().output

    return run
