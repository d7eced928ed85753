import operator
from itertools import count, pairwise
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

from pipeline import MODEL, ROLES, TASK, system


class State(TypedDict):
    seen: Annotated[list[str], operator.add]


async def prepare(url, checkpoints=None):
    model, graph, saver, threads = ChatOpenAI(model=MODEL, base_url=url), StateGraph(State), None, count()

    def node(role):
        async def speak(state):
            return {
                "seen": [
                    (await model.ainvoke([("system", system(role)), ("user", "\n\n".join(state["seen"]))])).content
                ]
            }

        return speak

    for role in ROLES:
        graph.add_node(role, node(role))
    for edge in pairwise([START, *ROLES, END]):
        graph.add_edge(*edge)
    if checkpoints:
        import aiosqlite
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        saver = AsyncSqliteSaver(await aiosqlite.connect("checkpoints.db"))
    compiled = graph.compile(checkpointer=saver)

    async def run():
        config = {"configurable": {"thread_id": next(threads)}} if saver else None
        return (await compiled.ainvoke({"seen": [TASK]}, config))["seen"][-1]

    return run
