"""Many workers in one process. Usage: simulated_workers.py FLEET_DIRECTORY NODES PORT...

Each port answers the few calls that a manager makes to a worker whose agent reports. A copy runs for two seconds.
It prints a worker's name whenever the manager has taken its snapshot.
"""

import asyncio
import contextlib
import itertools
import json
import sys
import uuid
from pathlib import Path
from typing import Optional

from localfleet.kinds import JOB, NAMESPACE, SECRET, Json
from localfleet.pki import KeyPair

from . import samples
from .simulated_agent import SimulatedAgent, dump, message, read_message, snapshot_pages

RUN_SECONDS = 2
JOBS = JOB.path(samples.NAMESPACE)
SECRETS = SECRET.path("davit-system")
_versions = itertools.count(1)


class SimulatedWorker:
    def __init__(self, agent: SimulatedAgent, tasks: asyncio.TaskGroup) -> None:
        self._agent, self._tasks = agent, tasks
        self._objects: dict[str, Json] = {}
        for name in ("kube-system", "davit-system"):
            self._store(NAMESPACE.path(), NAMESPACE.new(name))
        tasks.create_task(agent.host_other_tenants())

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while True:
                (method, target, _), body = await read_message(reader)
                answer = self._answer(method, target.partition("?")[0], body)
                missing = {"kind": "Status", "code": 404, "reason": "NotFound", "message": "not found"}
                writer.write(message(f"HTTP/1.1 {'200 OK' if answer else '404 Not Found'}", dump(answer or missing)))

    def _answer(self, method: str, path: str, body: bytes) -> Optional[Json]:
        if method == "GET":
            return self._objects.get(path)
        if method == "POST" and path in (JOBS, SECRETS):
            created = self._store(path, json.loads(body))
            self._tasks.create_task(self._run(created) if path == JOBS else self._agent.report(created))
            return created
        if method == "DELETE" and path.startswith(JOBS) and path in self._objects:
            self._agent.set_attempt(self._objects[path]["metadata"]["labels"]["davit.dev/attempt"], None)
            return self._objects.pop(path)
        return None

    def _store(self, collection: str, obj: Json) -> Json:
        obj["metadata"].update(uid=str(uuid.uuid4()), resourceVersion=str(next(_versions)),
                               creationTimestamp=samples.timestamp())
        self._objects[f"{collection}/{obj['metadata']['name']}"] = obj
        return obj

    async def _run(self, copy: Json) -> None:
        running = samples.running()
        self._show(copy, running, {self._agent.any_node()[1]: 1})
        await asyncio.sleep(RUN_SECONDS)
        self._show(copy, {**running, **samples.complete()}, {})

    def _show(self, copy: Json, status: Json, live_pods: dict[str, int]) -> None:
        metadata = copy["metadata"]
        self._agent.set_attempt(metadata["labels"]["davit.dev/attempt"], {
            "jobUID": metadata["labels"]["davit.dev/job-uid"], "namespace": samples.NAMESPACE,
            "pods": {"live": len(live_pods), "unbound": 0, "bound": {"main": 1}, "problems": [],
                     "nodes": {"main": live_pods} if live_pods else {}, "sets": {"main": len(live_pods)},
                     "ready": len(live_pods), "ended": 1 - len(live_pods), "progress": 2 - len(live_pods)},
            "objects": [{"apiVersion": JOB.api_version, "kind": JOB.name, "name": metadata["name"],
                         "uid": metadata["uid"], "resourceVersion": str(next(_versions)),
                         "created": metadata["creationTimestamp"], "status": status}]})


async def main(directory: Path, nodes: int, ports: list[int]) -> None:
    tls = KeyPair(directory / "serving").server_context()
    snapshot_pages(nodes)
    async with asyncio.TaskGroup() as tasks:
        for index, port in enumerate(ports):
            worker = SimulatedWorker(SimulatedAgent(f"worker{index + 1}", nodes, directory), tasks)
            await asyncio.start_server(worker.serve, "127.0.0.1", port, ssl=tls)
        print("listening", flush=True)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]), [int(port) for port in sys.argv[3:]]))
