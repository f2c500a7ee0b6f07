"""Shorthands for queued Pods, and for the kinds that keep Pods running."""

from typing import Any, Mapping, Optional

from localfleet import kinds, objects
from localfleet.cluster import Cluster
from localfleet.kinds import Json, Kind, condition
from localfleet.simulated_pod import FOREVER, Script
from localfleet.waiting import eventually

from .ledger import ATTEMPT
from .world import Copy, World

KUEUE = "kueue.x-k8s.io/"
LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")


def pod_manifest(world: World, queue: Optional[str], name: str, *, group: Optional[tuple[str, int]] = None,
                 labels: Optional[Mapping[str, str]] = None, annotations: Optional[Mapping[str, str]] = None,
                 script: Script = Script(seconds=FOREVER), **template: Any) -> Json:
    """`group` is its name and size. Further keywords are those of pod_template."""
    body = objects.pod_template(script, **template)
    own_labels = {**({objects.QUEUE_LABEL: queue} if queue else {}), **(labels or {})}
    own_annotations = {**body["metadata"]["annotations"], **(annotations or {})}
    if group:
        own_labels[KUEUE + "pod-group-name"] = group[0]
        own_annotations[KUEUE + "pod-group-total-count"] = str(group[1])
    return kinds.POD.new(name, world.ns, labels=own_labels, annotations=own_annotations, spec=body["spec"])


def submit_pod(world: World, queue: Optional[str], name: str, **options: Any) -> Json:
    return world.manager.create(pod_manifest(world, queue, name, **options))


def server_template(name: str, **template: Any) -> Json:
    body = objects.pod_template(Script(seconds=FOREVER), restartPolicy="Always", **template)
    body["metadata"]["labels"] = {"app": name}
    return body


def serving_manifest(world: World, kind: Kind, queue: Optional[str], name: str, replicas: int, *, gpu: int = 0,
                     **spec: Any) -> Json:
    return kind.new(name, world.ns, labels={objects.QUEUE_LABEL: queue} if queue else None, spec={
        "replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": server_template(name, gpu=gpu),
        **spec})


def copies_of(world: World, labels: str = "") -> list[Copy]:
    """The copied Pods in the test's namespace."""
    return [Copy(cluster, pod) for cluster in world.clusters if cluster.reachable
            for pod in cluster.list(kinds.POD, world.ns, ",".join(filter(None, (ATTEMPT, labels))))]


def where(world: World, labels: str = "") -> dict[str, str]:
    """The worker of each copy that runs and is not being deleted."""
    return {copy.obj["metadata"]["name"]: copy.cluster.name for copy in copies_of(world, labels)
            if copy.obj["status"]["phase"] == "Running" and "deletionTimestamp" not in copy.obj["metadata"]}


def wait_phase(cluster: Cluster, pod: Json, phase: str) -> Json:
    def reached() -> Json:
        current = cluster.refresh(pod)
        assert current["status"]["phase"] == phase, current["status"]
        return current

    return eventually(reached, f"Pod {pod['metadata']['name']} to be {phase}")


def wait_replicas(world: World, obj: Json, ready: int, total: Optional[int] = None) -> None:
    """Until its own controller has caught up, and counts so many as ready and all as updated."""
    def reached() -> bool:
        current = world.manager.refresh(obj)
        status = current.get("status", {})
        seen = [status.get(key, 0) for key in ("readyReplicas", "replicas", "updatedReplicas")]
        assert status.get("observedGeneration") == current["metadata"]["generation"], status
        assert seen == [ready, *[ready if total is None else total] * 2], (status, [
            (each["metadata"]["name"], each.get("status")) for each in world.manager.list(kinds.WORKLOAD, world.ns)])
        return True

    eventually(reached, f"{ready} ready replicas of {obj['metadata']['name']}", timeout=60)


def wait_usage(world: World, queue: str, resource: str, total: int) -> None:
    def reached() -> bool:
        status = world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"]
        used = [str(each["total"]) for flavor in status["flavorsReservation"] for each in flavor["resources"]
                if each["name"] == resource]
        assert used == [str(total)], status
        return True

    eventually(reached, f"{total} of {resource} in use")


def is_ready(pod: Json) -> bool:
    return bool(condition(pod, "Ready", "True"))
