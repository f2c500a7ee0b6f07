"""Building HyperJobs, and looking at and acting for their parts in either form."""

import json
from dataclasses import dataclass
from typing import Any, Optional, Sequence

from localfleet import kinds, objects
from localfleet.cluster import GPU, Cluster
from localfleet.kinds import Json, Kind, condition
from localfleet.simulated_pod import FOREVER, Script
from localfleet.waiting import eventually

from .world import Copy, World

OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
VOLCANO_JOB_CRD = kinds.CRD.new("jobs.batch.volcano.sh", spec={
    "group": "batch.volcano.sh", "scope": "Namespaced", "names": {"kind": "Job", "plural": "jobs"},
    "versions": [{"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}},
                  "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": OPEN, "status": OPEN}}}}]})


def task(pods: int = 1, gpu: int = 8, name: str = "worker", resource: str = GPU, **fields: Any) -> Json:
    template = objects.pod_template(Script(seconds=FOREVER), requests={resource: gpu})
    return {"name": name, "replicas": pods, "template": template, **fields}


def replicated(*tasks: Json, name: str = "train", auto: int = 0, static: int = 0, resource: str = GPU,
               template: Optional[Json] = None, **fields: Any) -> Json:
    """`auto` or `static` is the total to split. Further keywords are fields of the replicatedJob."""
    if auto or static:
        fields["splitPolicy"] = {"mode": "auto" if auto else "static", "accelerators": auto or static,
                                 "acceleratorType": resource}
    return {"name": name, "templateSpec": {"tasks": list(tasks or [task()]), **(template or {})}, **fields}


def hyperjob(world: World, queue: str, *jobs: Json, name: str = "hj", labels: Optional[dict[str, str]] = None,
             annotations: Optional[dict[str, str]] = None, **spec: Any) -> Json:
    """A manifest. An empty `queue` leaves the label out."""
    labels = {**({objects.QUEUE_LABEL: queue} if queue else {}), **(labels or {})}
    return kinds.HYPER_JOB.new(name, world.ns, labels=labels, annotations=annotations,
                               spec={"replicatedJobs": list(jobs), **spec})


def torch(endpoint: str = "rendezvous:29400", *arguments: str) -> Json:
    """A spec's `plugins`."""
    return {"pytorch": [f"--rdzv-endpoint={endpoint}", *arguments]}


def drain(world: World, worker: Cluster) -> None:
    world.manager.annotate(world.davit.cluster_object(worker), {"davit.dev/state": "Draining"})


def record_of(obj: Json) -> Json:
    return dict(json.loads(obj["metadata"].get("annotations", {}).get("davit.dev/parts", "{}")))


def wait_volcano(world: World, workers: Sequence[Cluster], present: bool = True) -> None:
    """Until the manager knows whether these workers serve Volcano Jobs."""
    for worker in workers:
        eventually(lambda: present == ("batch.volcano.sh" in condition(world.davit.cluster_object(worker),
                                                                       "davit.dev/Abilities")["message"]),
                   f"Volcano to be {'seen' if present else 'missed'} on {worker.name}")


@dataclass
class Part:
    cluster: Cluster
    jobs: list[Json]
    tasks: dict[str, Json]  # Each with "replicas" and "template".

    @property
    def pods(self) -> int:
        return sum(each["replicas"] for each in self.tasks.values())

    def total(self, resource: str = GPU) -> int:
        return sum(each["replicas"] * int(container["resources"].get("limits", {}).get(resource, 0))
                   for each in self.tasks.values() for container in each["template"]["spec"]["containers"])


class Submitted:
    """Where no Volcano runs, `start` and `end` write the statuses that it would."""

    def __init__(self, world: World, manifest: Json) -> None:
        self.world = world
        self.obj = world.manager.create(manifest)

    def current(self) -> Json:
        return self.world.manager.refresh(self.obj)

    def states(self) -> Json:
        return {name: state for job in self.current()["status"]["replicatedJobsStatus"]
                for name, state in job.get("jobStates", {}).items()}

    def count(self, field: str) -> int:
        return sum(job.get(field, 0) for job in self.current()["status"]["replicatedJobsStatus"])

    def parts(self) -> dict[str, Part]:
        """Those that are on a worker now."""
        parts: dict[str, Part] = {}
        for copy in self.world.copies(self.obj):
            name, spec = copy.obj["metadata"]["name"], copy.obj["spec"]
            if Kind.of(copy.obj) == kinds.JOB:
                task_name = spec["template"]["metadata"]["labels"]["davit.dev/pod-set"]
                name = name.removesuffix(f"-{task_name}")
                spec = {"tasks": [{"name": task_name, "replicas": spec["completions"], "template": spec["template"]}]}
            part = parts.setdefault(name, Part(copy.cluster, [], {}))
            part.jobs.append(copy.obj)
            part.tasks.update({each["name"]: each for each in spec["tasks"]})
        return dict(sorted(parts.items()))

    def wait_parts(self, count: int) -> dict[str, Part]:
        """Until exactly that many are on workers, each whole."""
        def found() -> dict[str, Part]:
            placements, parts = record_of(self.current()).get("placements", {}), self.parts()
            assert len(parts) == count and all(placements[name]["created"] for name in parts), self.states()
            return self.parts()

        return eventually(found, f"{count} parts on workers")

    def wait_state(self, part: str, phase: str, message: str = "", timeout: float = 30) -> Json:
        def found() -> Json:
            state: Json = self.states()[part]
            assert state["phase"] == phase and message in state.get("message", ""), state
            return state

        return eventually(found, f"{part} to be {phase} {message}", timeout)

    def start(self, *names: str, timeout: float = 30) -> None:
        """Until the manager shows these parts, or all that are on workers, as Running."""
        parts = {name: part for name, part in self.parts().items() if not names or name in names}
        for part in parts.values():
            self._report(part, "Running", "running")
        for name in parts:
            self.wait_state(name, "Running", timeout=timeout)

    def end(self, *names: str, phase: str = "Completed", timeout: float = 30) -> None:
        """End these parts, or all that are on workers, and wait until the manager shows it."""
        parts = {name: part for name, part in self.parts().items() if not names or name in names}
        for part in parts.values():
            self._report(part, phase, "succeeded" if phase == "Completed" else "failed")
        jobs = {job["metadata"]["name"] for part in parts.values() for job in part.jobs}

        def ended() -> bool:
            self.world.end_pods([pod for pod in self.world.pods(self.obj)
                                 if pod.obj["metadata"]["labels"]["job-name"] in jobs], int(phase != "Completed"))
            return all(self.states()[name]["phase"] == phase for name in parts)

        eventually(ended, f"{list(parts)} to be {phase}", timeout)

    def runs(self) -> list[str]:
        """Every job that was ever created for it, as "name@cluster", sorted."""
        return sorted(f"{entry.name}@{entry.cluster.name}" for entry in self.world.ledger.copies(self.obj))

    def eviction_reasons(self) -> list[str]:
        return sorted(eviction["reason"] for workload in self.world.workloads(self.obj)
                      for eviction in workload.get("status", {}).get("schedulingStats", {}).get("evictions", []))

    def edit(self, replicas: int, **policy: Any) -> None:
        def change(obj: Json) -> None:
            job = obj["spec"]["replicatedJobs"][0]
            job["replicas"] = replicas
            job.get("splitPolicy", {}).update(policy)

        self.world.manager.update(self.obj, change)

    def _report(self, part: Part, phase: str, counter: str) -> None:
        for job in part.jobs:
            if Kind.of(job) == kinds.VOLCANO_JOB:
                part.cluster.set_status(job, {"state": {"phase": phase}, counter: part.pods})
                if phase != "Running":  # As it cleans up, Volcano drops its counts.
                    part.cluster.set_status(job, {"state": {"phase": phase}})
            elif not part.cluster.spec.controllers:
                self.world.report(Copy(part.cluster, job), "Complete" if phase == "Completed" else phase)
