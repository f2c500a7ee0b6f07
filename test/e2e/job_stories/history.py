"""All that watches have shown of one Job. The clusters share one etcd, so revisions order events across them."""

import threading
import time
from dataclasses import dataclass, field
from typing import Optional

from localfleet.kinds import Json, condition
from localfleet.simulated_pod import has_ended, is_ready

ENDINGS = ("Complete", "Failed")


def has_finished(job: Json) -> bool:
    return any(condition(job, type_, "True") for type_ in ENDINGS)


def result(job: Json) -> Json:
    status = job.get("status", {})
    return {"conditions": {each["type"]: each.get("reason") for each in status.get("conditions", [])
                           if each["status"] == "True"},
            **{key: status.get(key) or 0 for key in ("succeeded", "failed", "active", "ready", "terminating")},
            **{key: status.get(key) or "" for key in ("completedIndexes", "failedIndexes")}}


def charged_pods(workload: Json) -> int:
    """Those granted and not reclaimed. No story's Job is admitted in part."""
    status = workload.get("status", {})
    if not status.get("admission") or condition(workload, "Finished", "True"):
        return 0
    reclaimed = sum(each["count"] for each in status.get("reclaimablePods") or [])
    return int(max(0, status["admission"]["podSetAssignments"][0]["count"] - reclaimed))


@dataclass
class History:
    """Hold `changed` to read it."""

    changed: threading.Condition = field(default_factory=threading.Condition)
    job: Json = field(default_factory=dict)  # The one that was submitted.
    job_deleted: bool = False
    copies: dict[str, Json] = field(default_factory=dict)
    pods: dict[str, Json] = field(default_factory=dict)  # Every one that ever existed.
    live: set[str] = field(default_factory=set)
    charges: dict[str, int] = field(default_factory=dict)  # By Workload.
    workload_over: bool = False
    reported_pods: int = 0  # The usage that its LocalQueue shows.
    eviction: str = ""
    _first_seen: dict[str, float] = field(default_factory=dict)
    _started: dict[str, float] = field(default_factory=dict)
    _lives: list[tuple[int, str, bool]] = field(default_factory=list)
    _charged: list[tuple[int, int]] = field(default_factory=list)

    def see_job(self, job: Json, deleted: bool) -> None:
        self.job, self.job_deleted = job, deleted

    def see_copy(self, job: Json, deleted: bool) -> None:
        self.copies[job["metadata"]["uid"]] = job
        if len(self.copies) > 1 or (deleted and not has_finished(job)):
            self.eviction = self.eviction or "its copy was removed or replaced"

    def see_pod(self, pod: Json, deleted: bool) -> None:
        uid, lives = pod["metadata"]["uid"], not deleted and not has_ended(pod)
        if deleted:
            pod["metadata"].pop("finalizers", None)  # The event shows the Pod as it was before the last one went.
        self.pods[uid] = pod
        self._first_seen.setdefault(uid, time.monotonic())
        if is_ready(pod) or not lives:
            self._started.setdefault(uid, time.monotonic())
        if lives != (uid in self.live):
            self.live ^= {uid}
            self._lives.append((int(pod["metadata"]["resourceVersion"]), uid, lives))

    def see_workload(self, workload: Json, deleted: bool) -> None:
        self.charges[workload["metadata"]["uid"]] = 0 if deleted else charged_pods(workload)
        self._charged.append((int(workload["metadata"]["resourceVersion"]), sum(self.charges.values())))
        self.workload_over = deleted or bool(condition(workload, "Finished", "True"))
        if evicted := condition(workload, "Evicted", "True"):
            self.eviction = f"{evicted['reason']}: {evicted['message']}"

    def see_queue(self, queue: Json, _: bool) -> None:
        self.reported_pods = sum(int(resource.get("total", 0))
                                 for flavor in queue.get("status", {}).get("flavorsReservation") or []
                                 for resource in flavor["resources"] if resource["name"] == "cpu")

    def slowest_start(self) -> float:
        """The most seconds that a Pod has taken to become Ready."""
        return max((self._started.get(uid, time.monotonic()) - at for uid, at in self._first_seen.items()), default=0)

    def first_uncharged(self, excused: set[str]) -> Optional[str]:
        """Describes the first revision at which more Pods lived than were charged."""
        changes = [(revision, 1 if lives else -1, None) for revision, uid, lives in self._lives if uid not in excused]
        live = charged = 0
        for revision, step, charge in sorted([*changes, *((revision, 0, count) for revision, count in self._charged)],
                                             key=lambda change: change[0]):
            live, charged = live + step, charged if charge is None else charge
            if live > charged:
                return f"{live} Pods lived and {charged} were charged, when the " \
                       f"{'Pod was created' if step else 'Workload changed'} at revision {revision}"
        return None
