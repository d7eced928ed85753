"""`moot serve` for tests of a token that expires in mid-answer. They say when, so a slow machine is never too late."""

import asyncio
import sys
from pathlib import Path
from types import SimpleNamespace

from serving import Serving

from moot.cli import main
from moot.server import expiry

LIFETIME = 600  # seconds, for such a test's token


class Expiring(Serving):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.command[:3] = [sys.executable, __file__]

    def expire(self):
        """As far as open answers can tell, `LIFETIME` has passed."""
        Path("expired").touch()


async def sleep(seconds):
    assert LIFETIME - 180 < seconds <= LIFETIME  # no test lasts longer
    while not Path("expired").exists():
        await asyncio.sleep(0.02)


if __name__ == "__main__":
    expiry.asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": sleep})
    main()
