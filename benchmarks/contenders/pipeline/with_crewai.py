"""A crew keeps the state of its run, so each run makes its own, on one shared LLM."""

from crewai import LLM, Agent, Crew, Task

from pipeline import MODEL, ROLES, TASK, system


async def prepare(url):
    llm = LLM(model=MODEL, base_url=url)

    async def run():
        agents = [Agent(role=role, goal="Do your part.", backstory=system(role), llm=llm) for role in ROLES]
        tasks = [Task(description=TASK, expected_output="A note.", agent=agent) for agent in agents]
        return (await Crew(agents=agents, tasks=tasks).akickoff()).raw

    return run
