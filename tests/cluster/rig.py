"""Real Postgres, real Temporal and worker processes, all on loopback."""

import json
import os
import signal
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

from fake_server import Call
from postgres import free_port
from support import MOOT, write

HEARTBEAT = 3
KIT = """
    import os, time
    from moot import Context, tool

    def note(context, name):
        with open(os.environ["EFFECTS"], "a") as file:
            file.write(f"{context.run} {name} {os.getpid()}\\n")

    @tool(effect="write")
    def stamp(context: Context) -> str:
        note(context, "stamp")
        time.sleep(0.1)
        return "stamped"

    @tool(effect="act")
    def pay(context: Context) -> str:
        note(context, "pay")
        return "paid"
"""


class TemporalServer:
    def __enter__(self):
        self._home, self._port = tempfile.TemporaryDirectory(prefix="moot-temporal-"), free_port()
        self.address = f"127.0.0.1:{self._port}"
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        self._home.cleanup()

    def start(self, *, on_disk=False):
        """Unless it is `on_disk`, it forgets everything when it stops."""
        command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self._port)]
        command += ["--namespace", "other", "--log-level", "never"]
        if on_disk:
            command += ["--db-filename", "temporal.db"]
        self.process = subprocess.Popen(command, cwd=self._home.name, stdout=subprocess.PIPE)
        assert self.process.stdout.readline(), "Temporal did not start"

    def crash(self):
        self.process.kill()
        self.process.communicate()


class Cluster:
    """A store and a task queue of its own, and a crew `desk` in the working directory."""

    def __init__(self, store, temporal, model, start=subprocess.Popen):
        self.store, self.workers, self._start = store, [], start
        self.environment = {
            "MOOT_STORE": store,
            "MOOT_TEMPORAL": temporal.address,
            "MOOT_TEMPORAL_TASK_QUEUE": uuid.uuid4().hex,
            "EFFECTS": str(write("effects", "").absolute()),
        }
        self.crew = {
            "model": model,
            "agents": {
                "clerk": {"tools": [{"./kit.py:stamp": {"approval": "never", "accept_risk": "a test"}}, "./kit.py:pay"]}
            },
            "protocol": {"type": "pipeline", "steps": [{"name": "work", "agent": "clerk"}]},
        }
        self.write_crew(".")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def write_crew(self, folder, **changes):
        write(f"{folder}/kit.py", KIT)
        return write(f"{folder}/desk.yaml", json.dumps(self.crew | changes))

    def start_workers(self, count, *flags, crew="desk.yaml"):
        command = [*MOOT, "worker", crew, "--heartbeat", str(HEARTBEAT), *map(str, flags)]
        logs = [Path(f"worker-{len(self.workers) + n}.log") for n in range(count)]
        for log in logs:
            with log.open("w") as file:
                self.workers.append(self._start(command, env=os.environ | self.environment, stderr=file))
        for worker, log in zip(self.workers[-count:], logs, strict=True):
            while "Working on" not in log.read_text():
                assert worker.poll() is None, log.read_text()
                time.sleep(0.05)
        return self.workers[-count:]

    def stop_workers(self):
        for worker in self.workers:
            worker.send_signal(signal.SIGTERM)
        return [worker.wait() for worker in self.workers]

    def effects(self):
        """The run, the tool and the worker's process id, for each call that was really made."""
        lines = Path(self.environment["EFFECTS"]).read_text().splitlines()
        return [(run, tool, int(pid)) for run, tool, pid in map(str.split, lines)]

    def times_called(self):
        return Counter((run, tool) for run, tool, _ in self.effects())


def clerk(request):
    """Calls a tool, and then answers."""
    if request.body.get("tools") and not any(message["role"] == "tool" for message in request.body["messages"]):
        return Call("pay" if "PAY" in request.text else "stamp")
    return None if request.schema else f"Done by {request.body['model']}."
