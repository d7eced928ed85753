"""The Delphi method: experts estimate alone, read each other's reasons without names, and estimate again."""

from statistics import median

from pydantic import BaseModel, Field

from moot import AgentName, Protocol, Run, Turn, gather

ESTIMATE = "Estimate the answer as one number. Change your mind only for a good reason."


class Estimate(BaseModel):
    reason: str = Field(max_length=300)
    value: float


class Consensus(BaseModel):
    median: float
    low: float
    high: float
    rounds: int


class Delphi(Protocol):
    experts: list[AgentName] = Field(min_length=2)
    rounds: int = Field(default=3, ge=1)
    tolerance: float = Field(default=0.1, ge=0, description="It ends once the range is this share of the median.")

    async def play(self, run: Run, task: str) -> Consensus:
        sees = {"Question": run.task}
        for number in range(1, self.rounds + 1):
            # A key names a step by its place, so that a resume finds its answer.
            replies = await gather(
                run.ask(expert, ESTIMATE, sees=sees, reply=Estimate, key=f"round-{number}/{expert}")
                for expert in self.experts
            )
            estimates = sorted((reply.body for reply in replies), key=lambda estimate: estimate.value)
            values = [estimate.value for estimate in estimates]
            found = Consensus(median=median(values), low=values[0], high=values[-1], rounds=number)
            if found.high - found.low <= self.tolerance * abs(found.median):
                return found
            run.partial(found)  # the output, should a budget stop the next round
            sees = {"Question": run.task, "The panel's last estimates": run.record(f"panel-{number}", estimates)}
        run.warn("the experts did not agree")
        return found

    def outline(self) -> list[Turn]:
        """Tells `moot check` who hears whom, and how often."""
        return [Turn(expert, hears=self.experts, times=self.rounds) for expert in self.experts]
