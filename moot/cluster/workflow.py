"""All that Temporal knows of a run: which one it is, and that it is due. Each start or resume is one activity."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import Interceptor, StartActivityInput, WorkflowInboundInterceptor, WorkflowOutboundInterceptor

WORKFLOW, ACTIVITY = "moot-run", "moot-stretch"  # Temporal's histories hold these names
RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))
FOREVER = timedelta(days=3650)
TIMEOUT = timedelta(seconds=5)


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """It ends when the run ends or waits, and a decision starts another."""

    def __init__(self) -> None:
        self.due = True

    @workflow.signal
    def again(self) -> None:
        """The run has been queued again."""
        self.due = True

    @workflow.run
    async def run(self, store: str, key: int) -> None:
        """Have a worker take the run to its next stop, each time that it is queued."""
        while self.due:
            self.due = False
            await workflow.execute_activity(
                ACTIVITY, args=[store, key], start_to_close_timeout=FOREVER, retry_policy=RETRIES
            )


async def start(client: Client, task_queue: str, store: str, key: int, id: str, *, signal: bool) -> bool:
    """With `signal`, one that is just ending looks at its run again. Without, False says that there was one."""
    try:
        await client.start_workflow(
            WORKFLOW,
            args=[store, key],
            id=f"moot-{store[:8]}-{key}-{id}",
            task_queue=task_queue,
            start_signal="again" if signal else None,
            task_timeout=TIMEOUT,
            rpc_timeout=TIMEOUT,
        )
    except WorkflowAlreadyStartedError:
        return False
    return True


def heartbeats(timeout: timedelta) -> Interceptor:
    """Gives each activity a worker's timeout, which a workflow has no other way to know."""

    class Outbound(WorkflowOutboundInterceptor):
        def start_activity(self, input: StartActivityInput) -> Any:
            input.heartbeat_timeout = timeout
            return super().start_activity(input)

    class Inbound(WorkflowInboundInterceptor):
        def init(self, outbound: WorkflowOutboundInterceptor) -> None:
            super().init(Outbound(outbound))

    class Heartbeats(Interceptor):
        def workflow_interceptor_class(self, input: Any) -> type[WorkflowInboundInterceptor]:
            return Inbound

    return Heartbeats()
