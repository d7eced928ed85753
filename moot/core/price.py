"""What a model charges."""

import math

from pydantic import Field

from moot.core.settings import Settings

MILLION = 1_000_000


class Price(Settings):
    """Dollars per million tokens. Cached tokens cost as much as any input unless given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)

    def cost(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        """The dollars that a call cost. The input includes the tokens read from and written to a cache."""
        input_tokens = max(input_tokens, cache_read + cache_write)
        total = input_tokens * self.input + output_tokens * self.output
        for tokens, rate in ((cache_read, self.cache_read), (cache_write, self.cache_write)):
            if rate is not None:
                total += tokens * (rate - self.input)
        return total / MILLION

    def worst(self, input_tokens: int, output_tokens: int) -> float:
        """The most dollars that a call of this size can cost."""
        return (input_tokens * max(self.input, self.cache_write or 0) + output_tokens * self.output) / MILLION

    def output_for(self, usd: float, input_tokens: int) -> float:
        """How many output tokens `usd` is sure to pay for, after the input."""
        left = usd - self.worst(input_tokens, 0)
        if not self.output:
            return math.inf if left >= 0 else 0
        return math.floor(left * MILLION / self.output)
