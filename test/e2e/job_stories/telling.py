"""Plays a story's moves on one real Job."""

import threading
from typing import Callable, Optional

from localfleet.cluster import Cluster
from localfleet.kinds import Json, path_of
from localfleet.simulated_pod import PREFIX, Script, completion_index, is_ready, restart_count

from .generate import Story
from .history import History, has_finished, result
from .model import NO_INDEX, Disrupt, Edit, Exit, Model, Move, Rest, parse_indexes

PATIENCE_SECONDS = 90
TRACKED = "batch.kubernetes.io/job-tracking"
# Edits of these may change no Pod at first, and yet decide what the next move does.
LIMITS = ("completions", "backoffLimit", "maxFailedIndexes", "activeDeadlineSeconds")


class Fault(Exception):
    """Its message begins with its kind and a colon."""


class Telling:
    """`home` is where the Job is submitted: the worker itself, or the manager."""

    def __init__(self, story: Story, job: Json, home: Cluster, worker: Cluster, rest_seconds: float) -> None:
        self.story, self.job, self.home, self.worker, self.rest_seconds = story, job, home, worker, rest_seconds
        self.history, self.model = History(), Model(story.spec)
        self.dispatched = home is not worker
        # Evicted Pods that the controller replaced while they lived. Nobody can charge for that in advance.
        self.doubled: set[str] = set()
        self._leaving: set[str] = set()
        self._edited: set[str] = set()
        self._after = "its creation"

    def tell(self, turns: threading.Semaphore) -> None:
        """A turn is held for as long as a move keeps the fleet busy."""
        with turns:
            self.home.create(self.job)
            self._wait_for_fleet()
        self._settle()
        for number, move in enumerate(self.story.moves, 1):
            self._after = f"move {number}, {move}"
            if isinstance(move, Rest):
                self._rest()
                continue
            with turns:
                backoffs = len(self.model.backoffs)
                self._play(move)
                if len(self.model.backoffs) == backoffs:
                    self._wait_for_fleet()
            self._settle()
            self._release_doubled()
        history = self.history
        if self.dispatched:
            self._wait(lambda: history.workload_over and not history.reported_pods, "leak: its quota is still held")
        if self.model.spec.get("ttlSecondsAfterFinished", 3600) < 3600:
            self._wait(lambda: history.job_deleted, "ttl: it was not deleted")

    def _play(self, move: Move) -> None:
        if isinstance(move, Exit):
            self._exit(move)
        elif isinstance(move, Edit):
            self.home.patch(self.job, {"spec": move.spec})
            self._edited.update(move.spec)
            self.model.apply(move)
        elif isinstance(move, Disrupt):
            self._disrupt(move)

    def _exit(self, move: Exit) -> None:
        for pod in self._choose(move.indexes):
            ending = Script().when(restart=restart_count(pod), seconds=0, exit_code=move.code)
            self.worker.annotate(pod, {f"{PREFIX}cases": ending.cases})
            if not move.code or not self.model.restarts_in_place:
                self._leaving.add(pod["metadata"]["uid"])
        self.model.apply(move)

    def _disrupt(self, move: Disrupt) -> None:
        [pod] = self._choose((move.index,))
        uid = pod["metadata"]["uid"]
        self.model.apply(move)
        if self.model.replaces_terminating and not self.model.over:
            self.doubled.add(uid)
            self.worker.annotate(pod, {f"{PREFIX}stop-seconds": "inf"})
        self._leaving.add(uid)
        self.worker.request("POST", path_of(pod, "eviction"), {
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}})

    def _release_doubled(self) -> None:
        with self.history.changed:
            held = [self.history.pods[uid] for uid in self.doubled & self.history.live]
        for pod in held:
            if self.dispatched:
                self._wait(lambda: self.history.reported_pods >= len(self.history.live),
                           "uncharged: an evicted Pod lives beside its replacement, and is not charged")
            self.worker.annotate(pod, {f"{PREFIX}stop-seconds": "0"})
            self._wait(lambda: not self.doubled & self.history.live, "stuck: the evicted Pod has not stopped")

    def _rest(self) -> None:
        if self.dispatched:
            with self.history.changed:
                self.history.changed.wait_for(self._interruption, self.rest_seconds)
            self._wait(lambda: self.history.reported_pods == len(self.history.live) == len(self.model.running),
                       "miscounted: at rest, its queue's usage is not that of its Pods")

    def _running(self) -> list[Json]:
        pods = [self.history.pods[uid] for uid in self.history.live]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def _choose(self, indexes: tuple[int, ...]) -> list[Json]:
        with self.history.changed:
            pods = sorted(self._running(), key=restart_count, reverse=True)
        if NO_INDEX in indexes or self.model.cut_from:
            return pods[:len(indexes)]
        return [pod for pod in pods if completion_index(pod) in indexes]

    def _wait_for_fleet(self) -> None:
        def taken_up() -> bool:
            pods = self._running()
            return len(pods) == len(self.model.running) and all(
                "startTime" in pod["status"] and pod["metadata"]["uid"] not in self._leaving for pod in pods)

        self._wait(taken_up, f"stuck: it has not come to have the Pods {self.model.running}")

    def _settle(self) -> None:
        if self.model.over:
            self._wait(lambda: has_finished(self.history.job) and not self.history.live
                       and all(map(has_finished, self.history.copies.values())), "stuck: it has not finished")
        else:
            self._wait(self._at_rest, f"stuck: it has not come to run {self.model.running}")

    def _at_rest(self) -> bool:
        history, model, pods = self.history, self.model, self._running()
        if len(pods) != len(model.running) or not all(map(is_ready, pods)):
            return False
        if model.indexed and not model.cut_from and set(map(completion_index, pods)) != set(model.running):
            return False
        counted = all(TRACKED not in history.pods[uid]["metadata"].get("finalizers", []) for uid in self._leaving)
        if not counted or sum(map(restart_count, pods)) != len(model.restarted):
            return False
        return not pods or self._is_current(next(iter(history.copies.values()), {}) if self.dispatched else history.job)

    def _is_current(self, job: Json) -> bool:
        """Whether the Job on the worker has had every edit, and its controller has seen every move."""
        model, shown = self.model, result(job)
        return bool(shown["ready"] == len(model.running) and shown["succeeded"] == len(model.succeeded)
                    and parse_indexes(shown["failedIndexes"]) == model.failed_indexes
                    and all(job["spec"].get(key) == model.spec.get(key) for key in LIMITS if key in self._edited))

    def _interruption(self) -> Optional[str]:
        if self.history.eviction:
            return f"evicted: {self.history.eviction}"
        if has_finished(self.history.job) and not self.model.over:
            return "ended early: it has finished"
        return None

    def _wait(self, check: Callable[[], object], otherwise: str) -> None:
        history = self.history
        with history.changed:
            done = history.changed.wait_for(lambda: self._interruption() or check(), PATIENCE_SECONDS)
            if fault := self._interruption() or (None if done else otherwise):
                raise Fault(f"{fault}, after {self._after}. {self._scene()}")

    def _scene(self) -> str:
        history = self.history
        pods = sorted(f"{completion_index(pod)}:{pod['status'].get('phase')}"
                      + "(terminating)" * ("deletionTimestamp" in pod["metadata"])
                      for uid, pod in history.pods.items() if uid in history.live)
        scene = f"Live Pods: {pods}"
        for spec in (job["spec"] for job in history.copies.values()):
            sizes = {key: spec[key] for key in ("parallelism", *LIMITS) if key in spec}
            scene += (f"; its copy has {sizes}; "
                      f"its Workload is charged {sum(history.charges.values())}, its queue {history.reported_pods}")
        return scene
