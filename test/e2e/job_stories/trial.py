"""Tells each story twice on one worker, directly and through Davit, and says how the two differ."""

import concurrent.futures
import contextlib
import threading
from typing import Callable, Iterator, Optional

from harness.world import World
from localfleet import kinds
from localfleet.client import ApiError
from localfleet.cluster import Cluster
from localfleet.kinds import Json, Kind
from localfleet.objects import QUEUE_LABEL
from localfleet.watch import Watch

from .generate import Story
from .history import History, result
from .telling import Fault, Telling

See = Callable[[History, Json, bool], None]
# More would only wait for the fleet, and a slow machine would turn that into real stalls.
MOVES_AT_ONCE = 16
TRIES = 3


class Trial:
    """Each Job through Davit has a LocalQueue of its own name, whose status shows what it is charged."""

    def __init__(self, world: World, worker: Cluster, cluster_queue: str, timeout_seconds: float) -> None:
        self._world, self._worker, self._cluster_queue, self._timeout = world, worker, cluster_queue, timeout_seconds
        self._turns = threading.Semaphore(MOVES_AT_ONCE)
        self._histories: dict[str, History] = {}
        manager = world.manager
        self._watches = [
            self._watch(worker, kinds.JOB, _see_on_worker, _name),
            self._watch(manager, kinds.JOB, History.see_job, _name),
            self._watch(worker, kinds.POD, History.see_pod, lambda pod: str(pod["metadata"]["labels"]["job-name"])),
            self._watch(manager, kinds.WORKLOAD, History.see_workload, lambda each: str(each["spec"]["queueName"])),
            self._watch(manager, kinds.LOCAL_QUEUE, History.see_queue, _name)]

    def close(self) -> None:
        for watch in self._watches:
            watch.close()

    def _watch(self, cluster: Cluster, kind: Kind, see: See, job_name: Callable[[Json], str]) -> Watch:
        def on_change(obj: Json, deleted: bool) -> None:
            if history := self._histories.get(job_name(obj)):
                with history.changed:
                    see(history, obj, deleted)
                    history.changed.notify_all()

        return Watch(cluster, kind, on_change, self._world.ns)

    def faults(self, story: Story) -> list[str]:
        """Each begins with its kind and a colon."""
        for turn in range(TRIES):
            faults, stalled = self._compare(story, turn)
            if not stalled:
                break
            print(f"seed {story.seed}, while the fleet was too slow to start Pods: {faults[0]}", flush=True)
        return faults

    def _compare(self, story: Story, turn: int) -> tuple[list[str], bool]:
        """Also whether its only fault is an eviction that the fleet's own slowness may have earned."""
        with (self._telling(story, turn, self._worker) as direct,
              self._telling(story, turn, self._world.manager) as dispatched):
            with concurrent.futures.ThreadPoolExecutor() as pool:
                direct_fault, fault = pool.map(self._tell, (direct, dispatched))
            history = dispatched.history
            with direct.history.changed, history.changed:
                if direct_fault:
                    return [f"bad story: without Davit, {direct_fault}"], False
                faults = [fault] if fault else _differences(direct.history, history)
                if uncharged := history.first_uncharged(dispatched.doubled):
                    return [*faults, f"uncharged: {uncharged}"], False
            return faults, bool(history.eviction) and self._is_overloaded()

    def _is_overloaded(self) -> bool:
        """Whether the fleet has been slow to start a Pod of any Job that is under way."""
        for history in self._histories.copy().values():
            with history.changed:
                if history.slowest_start() > self._timeout * 0.75:
                    return True
        return False

    def _tell(self, telling: Telling) -> Optional[str]:
        try:
            telling.tell(self._turns)
        except Fault as fault:
            return str(fault)
        except ApiError as error:
            return f"refused: {error}"
        return None

    @contextlib.contextmanager
    def _telling(self, story: Story, turn: int, home: Cluster) -> Iterator[Telling]:
        world, dispatched = self._world, home is not self._worker
        name = f"{'dispatched' if dispatched else 'direct'}-{story.seed}-{turn}"
        job = kinds.JOB.new(name, world.ns, labels={QUEUE_LABEL: name} if dispatched else None, spec=story.spec)
        made = [job, world.local_queue(name, self._cluster_queue, wait=False)] if dispatched else [job]
        telling = Telling(story, job, home, self._worker, rest_seconds=self._timeout + 5)
        self._histories[name] = telling.history
        try:
            yield telling
        finally:
            del self._histories[name]
            for obj in made:
                home.delete(obj)
            with telling.history.changed:
                held = [telling.history.pods[uid] for uid in telling.doubled & telling.history.live]
            for pod in held:
                self._worker.delete(pod, gracePeriodSeconds=0)


def _name(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def _see_on_worker(history: History, job: Json, deleted: bool) -> None:
    (history.see_job if _name(job).startswith("direct") else history.see_copy)(job, deleted)


def _differences(direct: History, dispatched: History) -> list[str]:
    expected, found = ({**result(history.job), "Pods started": len(history.pods)} for history in (direct, dispatched))
    on_copies = [result(job) for job in dispatched.copies.values()]
    return [f"different result: {key} is {expected[key]!r} without Davit and {found[key]!r} with it"
            + "".join(f"; its copy has {each[key]!r}" for each in on_copies if key in each)
            for key in expected if found[key] != expected[key]]
