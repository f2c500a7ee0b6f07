"""Submits Jobs, plays the workers' Job controller, and notes when each step of a Job's life shows."""

import functools
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Optional

from localfleet.cluster import Cluster
from localfleet.kinds import JOB, Json
from localfleet.waiting import eventually
from localfleet.watch import Watch

from . import meters, samples
from .rig import PATIENCE_SECONDS, Rig

Moments = dict[str, float]  # By a Job's name.


def between(earlier: Moments, later: Moments) -> list[float]:
    return [later[name] - moment for name, moment in earlier.items()]


class Tracker:
    """A context manager. With no `run_seconds`, copies run until `finish` is called."""

    def __init__(self, rig: Rig, run_seconds: Optional[float]) -> None:
        self.submitted: Moments = {}
        self.copied: Moments = {}
        self.finished: Moments = {}
        self.shown: Moments = {}
        self.removed: Moments = {}
        self.copies: dict[str, tuple[Cluster, Json]] = {}  # By UID, oldest first.
        self._rig, self._run_seconds = rig, run_seconds
        self._controller = ThreadPoolExecutor(16)
        self._runs: list[Future[None]] = []
        self._watches = [Watch(worker, JOB, functools.partial(self._on_copy, worker)) for worker in rig.fleet.workers]
        self._watches.append(Watch(rig.manager, JOB, self._on_original))

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for watch in self._watches:
            watch.close()
        self._controller.shutdown(cancel_futures=True)
        assert failure or len(self.copies) == len(self.copied), "a Job was started twice"

    def submit(self, index: int, cpu: str = "100m") -> None:
        job = samples.job(index, cpu, self._rig.queues[index % len(self._rig.queues)])
        self.submitted[job["metadata"]["name"]] = time.monotonic()
        self._rig.manager.submit(job)

    def finish(self, worker: Cluster, copy: Json) -> None:
        self.finished[copy["metadata"]["name"]] = time.monotonic()
        worker.patch(copy, {"status": samples.complete()}, "status")

    def wait(self, step: Moments, count: int) -> None:
        eventually(lambda: meters.pid_of(self._rig.program) and len(step) >= count, f"{count} Jobs",
                   timeout=PATIENCE_SECONDS)
        for run in self._runs.copy():
            run.result()

    def _on_original(self, job: Json, _deleted: bool) -> None:
        if job["status"].get("completionTime"):
            self.shown.setdefault(job["metadata"]["name"], time.monotonic())

    def _on_copy(self, worker: Cluster, copy: Json, deleted: bool) -> None:
        name, uid = copy["metadata"]["name"], copy["metadata"]["uid"]
        if deleted:
            self.removed.setdefault(name, time.monotonic())
        elif uid not in self.copies and not copy["spec"].get("suspend"):
            seen = time.monotonic()
            self.copies[uid] = worker, copy
            self._runs.append(self._controller.submit(self._run, worker, copy))
            self.copied.setdefault(name, seen)

    def _run(self, worker: Cluster, copy: Json) -> None:
        worker.patch(copy, {"status": samples.running()}, "status")
        if self._run_seconds is not None:
            time.sleep(self._run_seconds)
            self.finish(worker, copy)
