"""Asking the person who runs the crew."""

from moot import Context, tool


@tool(effect="read", asks=True, cache=False, retries=0)
async def ask_human(question: str, context: Context) -> str:
    """Ask a person something that you cannot find out or decide yourself. The work pauses until they answer.

    Args:
        question: The whole question, with what they need to know to answer it.
    """
    return await context.ask(question)
