"""Stands in for the kubelet of every node of a cluster: plays each bound Pod's script and serves its log and exec."""

import collections
import concurrent.futures
import contextlib
import functools
import sys
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Optional
from urllib.parse import parse_qsl, urlsplit

from .client import NETWORK_ERRORS, ApiError
from .cluster import Cluster
from .fleet import Fleet
from .kinds import POD, Json
from .pod_exec import serve_exec
from .pod_status import INITIALIZING, container_state
from .pod_steps import must_stop, next_step, stage
from .serving import Handler, Listener, serve_https
from .simulated_pod import FOREVER, INDEX, Script, has_ended, restart_count
from .watch import Watch

RETRY_SECONDS = 0.2
WRITERS = 16  # Real kubelets do not wait for each other.


@dataclass
class Run:
    """One run of a Pod's containers: each version of its script, with the wall-clock time at which it came."""

    restarts: int
    scripts: list[tuple[float, Script]]

    def lines(self, pod: str, container: str, cluster: str) -> list[tuple[float, bytes]]:
        """Each with the time of the version that added it."""
        lines: list[tuple[float, bytes]] = []
        for at, script in self.scripts:
            lines += [(at, line) for line in script.log_text(pod, container, cluster).splitlines(True)[len(lines):]]
        return lines


@dataclass
class Tracked:
    """Times are monotonic."""

    pod: Json
    nth: int  # How many Pods of its owner and completion index came before it.
    script: Script = Script()
    stage_at: float = field(default_factory=time.monotonic)
    stopping_at: Optional[float] = None
    due_at: float = 0
    runs: list[Run] = field(default_factory=list)

    def update(self, pod: Json) -> None:
        if stage(pod) != stage(self.pod):
            self.stage_at = time.monotonic()
        last, self.script = self.script, Script.of(pod, self.nth)
        self.pod, self.due_at = pod, 0
        restarts = max(self.script.restarts, restart_count(pod))
        if not self.runs or restarts > self.runs[-1].restarts:
            self.runs.append(Run(restarts, [(time.time(), self.script)]))
        elif self.script != last:
            self.runs[-1].scripts.append((time.time(), self.script))

    def why_not_started(self) -> str:
        initializing = container_state(self.pod) == INITIALIZING
        return "PodInitializing" if initializing else self.script.waiting


class Kubelet:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.pods: dict[tuple[str, str], Tracked] = {}
        self.started: collections.Counter[tuple[str, str]] = collections.Counter()
        self.changed = threading.Condition()

    def run(self) -> None:
        Listener(functools.partial(serve_https, tls=self.cluster.serving.server_context(),
                                   handler=functools.partial(LogHandler, self)), self.cluster.spec.kubelet_port)
        Watch(self.cluster, POD, self._on_pod, fields="spec.nodeName!=")
        with concurrent.futures.ThreadPoolExecutor(WRITERS) as pool:
            while True:
                list(pool.map(self._try_to_advance, self._wait_until_due()))

    def _try_to_advance(self, tracked: Tracked) -> None:
        try:
            self._advance(tracked)
        except (ApiError, *NETWORK_ERRORS) as error:
            print(f"{self.cluster.name}: {error}", flush=True)
            self._schedule(tracked, RETRY_SECONDS)

    def _on_pod(self, pod: Json, deleted: bool) -> None:
        metadata = pod["metadata"]
        key = (metadata["namespace"], metadata["name"])
        with self.changed:
            if deleted:
                self.pods.pop(key, None)
            else:
                if key not in self.pods:
                    self.pods[key] = Tracked(pod, self._count(metadata))
                self.pods[key].update(pod)
            self.changed.notify_all()

    def _count(self, metadata: Json) -> int:
        owner = metadata.get("ownerReferences", [metadata])[0]
        series = (owner["uid"], metadata.get("annotations", {}).get(INDEX, ""))
        self.started[series] += 1
        return self.started[series] - 1

    def _wait_until_due(self) -> list[Tracked]:
        with self.changed:
            while True:
                now = time.monotonic()
                if due := [tracked for tracked in self.pods.values() if tracked.due_at <= now]:
                    for tracked in due:
                        tracked.due_at = FOREVER
                    return due
                self.changed.wait(min([3600, *(tracked.due_at - now for tracked in self.pods.values())]))

    def _schedule(self, tracked: Tracked, seconds: float) -> None:
        with self.changed:
            tracked.due_at = min(tracked.due_at, time.monotonic() + seconds)

    def _advance(self, tracked: Tracked) -> None:
        with self.changed:
            pod, now = tracked.pod, time.monotonic()
            if not tracked.stopping_at and must_stop(pod):
                tracked.stopping_at = now
            stopping_for = now - tracked.stopping_at if tracked.stopping_at else None
            step = next_step(pod, tracked.script, now - tracked.stage_at, stopping_for)
        if step.status:
            guard = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            self.cluster.patch(pod, {"metadata": guard, "status": step.status}, "status", "strategic-merge")
        if step.remove:
            self.cluster.delete(pod, gracePeriodSeconds=0, preconditions={"uid": pod["metadata"]["uid"]})
        self._schedule(tracked, step.wait)


class LogHandler(Handler):
    """GET /containerLogs/NAMESPACE/POD/CONTAINER, which the API server calls for `kubectl logs`; and POST /exec/…."""

    def __init__(self, kubelet: Kubelet, *args: Any) -> None:
        self.kubelet = kubelet
        super().__init__(*args)

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        route, _, name = (url.path.split("/") + [""] * 3)[1:4]
        if route == "exec":
            serve_exec(self, name, url.query)
        else:
            self.reply(501, [], b"a simulated node has no ports")

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        options = dict(parse_qsl(url.query))
        route, namespace, name, container = (url.path.split("/") + [""] * 4)[1:5]
        key = (namespace, name)
        with self.kubelet.changed:
            # The API server may know of the Pod a moment before the watch does.
            tracked = self.kubelet.changed.wait_for(lambda: self.kubelet.pods.get(key), timeout=1)
        if route != "containerLogs" or not tracked:
            self.reply(404, [], f'pod "{name}" does not exist'.encode())
        elif waiting := tracked.why_not_started():
            self.reply(400, [], f'container "{container}" in pod "{name}" is waiting to start: {waiting}'.encode())
        elif options.get("previous") == "true" and len(tracked.runs) < 2:
            self.reply(400, [], f'container "{container}" in pod "{name}" has no previous run'.encode())
        else:
            self.begin_stream(200, [("Content-Type", "text/plain")])
            self._stream(key, tracked, container, options)
            self.write_chunk(b"")

    def _stream(self, key: tuple[str, str], tracked: Tracked, container: str, options: dict[str, str]) -> None:
        lines_seen, bytes_left = 0, int(options.get("limitBytes", sys.maxsize))
        tail, since = int(options.get("tailLines", sys.maxsize)), _since(options)
        run = tracked.runs[-2 if options.get("previous") == "true" else -1]
        while True:
            with self.kubelet.changed:
                pod, over = tracked.pod, has_ended(tracked.pod) or run is not tracked.runs[-1]
                lines = run.lines(key[1], container, self.kubelet.cluster.name)
            data = b"".join(_stamp(at) + line if options.get("timestamps") == "true" else line
                            for at, line in lines[max(lines_seen, len(lines) - tail):] if at >= since)[:bytes_left]
            if data:
                self.write_chunk(data)
            lines_seen, bytes_left, tail = len(lines), bytes_left - len(data), sys.maxsize
            if options.get("follow") != "true" or over or not bytes_left:
                return
            with self.kubelet.changed:
                self.kubelet.changed.wait_for(lambda: tracked.pod is not pod or key not in self.kubelet.pods)
                if tracked.pod is pod:
                    return


def _since(options: dict[str, str]) -> float:
    if "sinceTime" in options:
        return datetime.strptime(options["sinceTime"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    return time.time() - float(options.get("sinceSeconds", FOREVER))


def _stamp(at: float) -> bytes:
    return datetime.fromtimestamp(at, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        Kubelet(Fleet.attach(Path(sys.argv[1])).clusters[sys.argv[2]]).run()
