"""A record of every copy that ever existed on each cluster, kept by watches.

The clusters share one etcd, so resourceVersions order events across them exactly.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Optional

from localfleet.cluster import Cluster
from localfleet.etcd import Census
from localfleet.fleet import Fleet
from localfleet.kinds import POD, Json, Kind
from localfleet.simulated_pod import has_ended
from localfleet.waiting import eventually
from localfleet.watch import Watch

ORIGIN = "davit.dev/origin"
JOB_UID = "davit.dev/job-uid"
ATTEMPT = "davit.dev/attempt"
UID_LENGTH = 36


@dataclass
class Entry:
    """A copy or one of its Pods. `began` and `ended` are revisions: of its creation, and of its deletion or,
    for a Pod, of its last moment alive."""

    cluster: Cluster
    first: Json
    last: Json
    began: int
    ended: float = math.inf

    def label(self, key: str) -> str:
        return str(self.first["metadata"]["labels"].get(key, ""))

    @property
    def name(self) -> str:
        return str(self.first["metadata"]["name"])

    @property
    def live(self) -> bool:
        return self.ended == math.inf

    def __repr__(self) -> str:
        return (f"{self.first['kind']} {self.name} on {self.cluster.name}, attempt {self.label(ATTEMPT)}, "
                f"revisions {self.began} to {self.ended}")


class Ledger:
    def __init__(self, fleet: Fleet) -> None:
        self._census = Census(fleet.directory)
        self._entries: dict[str, Entry] = {}
        self._watches: dict[tuple[Cluster, Kind], Watch] = {}

    def follow(self, cluster: Cluster, kind: Kind) -> None:
        if (cluster, kind) not in self._watches:
            self._watches[cluster, kind] = Watch(
                cluster, kind, lambda obj, deleted: self._record(cluster, obj, deleted), labels=JOB_UID)

    def unfollow(self, cluster: Cluster, kind: Kind) -> None:
        if watch := self._watches.pop((cluster, kind), None):
            watch.close()

    def followed(self, cluster: Cluster) -> list[Kind]:
        return [kind for owner, kind in self._watches if owner is cluster]

    def close(self) -> None:
        for cluster, kind in list(self._watches):
            self.unfollow(cluster, kind)

    def forget(self) -> None:
        self._entries = {}

    def _record(self, cluster: Cluster, obj: Json, deleted: bool) -> None:
        revision = int(obj["metadata"]["resourceVersion"])
        entry = self._entries.setdefault(obj["metadata"]["uid"], Entry(cluster, obj, obj, revision))
        entry.last = obj
        if deleted or (Kind.of(obj) == POD and has_ended(obj)):
            entry.ended = min(entry.ended, revision)

    def _settled(self, job: Optional[Json]) -> list[Entry]:
        occupied = self._census.occupied([(cluster.name, kind) for cluster, kind in self._watches])
        for ((cluster, kind), watch), holds_any in zip(self._watches.items(), occupied):
            if cluster.reachable and (holds_any or not watch.empty):
                eventually(watch.caught_up, f"the ledger to catch up with {kind.plural} on {cluster.name}")
        return sorted((entry for entry in self._entries.copy().values()
                       if not job or entry.label(JOB_UID) == job["metadata"]["uid"]), key=lambda entry: entry.began)

    def copies(self, job: Optional[Json] = None) -> list[Entry]:
        """Every copy of this job, or of any, that was ever created; oldest first."""
        return [entry for entry in self._settled(job) if Kind.of(entry.first) != POD]

    def pods(self, job: Optional[Json] = None) -> list[Entry]:
        return [entry for entry in self._settled(job) if Kind.of(entry.first) == POD]

    def runs(self, job: Json) -> list[str]:
        """The cluster of each copy, in order: ["worker1"] means that it ran exactly once."""
        return [entry.cluster.name for entry in self.copies(job)]

    def overlaps(self, job: Optional[Json] = None) -> list[tuple[Entry, Entry]]:
        """Pairs of copies or Pods that belong to different runs of one job or part, and were alive together."""
        by_job: dict[str, list[Entry]] = {}
        for entry in self._settled(job):
            by_job.setdefault(entry.label(JOB_UID), []).append(entry)
        return [(earlier, later) for entries in by_job.values() for earlier, later in itertools.combinations(entries, 2)
                if later.began < earlier.ended and _rivals(earlier, later)]


def _rivals(one: Entry, other: Entry) -> bool:
    """The parts of a HyperJob share a job UID but not a Workload, whose UID begins the attempt."""
    same_run = one.cluster is other.cluster and one.label(ATTEMPT) == other.label(ATTEMPT)
    same_workload = one.label(ATTEMPT)[:UID_LENGTH] == other.label(ATTEMPT)[:UID_LENGTH]
    return not same_run and (same_workload or one.name == other.name)
