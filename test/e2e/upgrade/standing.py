"""What an upgrade must leave as it is."""

from harness.world import World
from localfleet import kinds
from localfleet.kinds import Json, Kind

DECISIONS = ("QuotaReserved", "Admitted", "Evicted", "Finished", "Complete", "Completed", "Failed")


def _fields(source: Json, *names: str) -> Json:
    return {name: source[name] for name in names if source.get(name)}


def _facts(obj: Json) -> Json:
    kind, status = Kind.of(obj), obj.get("status", {})
    facts = _fields(obj["metadata"], "uid", "deletionTimestamp")
    facts["conditions"] = {each["type"]: each.get("lastTransitionTime") for each in status.get("conditions", [])
                           if each["type"] in DECISIONS and each["status"] == "True"}
    if kind == kinds.POD:
        return {**facts, **_fields(status, "phase", "containerStatuses")}
    if kind == kinds.WORKLOAD:
        return {**facts, **_fields(obj["spec"], "active", "priority", "queueName"),
                **_fields(status, "admission", "clusterName", "schedulingStats", "requeueState"),
                "checks": {check["name"]: check["state"] for check in status.get("admissionChecks", [])}}
    if kind == kinds.LOCAL_QUEUE:
        return {**facts, **_fields(status, "flavorsReservation", "reservingWorkloads", "admittedWorkloads")}
    parts = {name: state["phase"] for job in status.get("replicatedJobsStatus", [])
             for name, state in job.get("jobStates", {}).items()}
    return {**facts, "spec": obj["spec"], "parts": parts,
            **_fields(status, "active", "ready", "succeeded", "failed", "completedIndexes", "completionTime")}


def standing(world: World) -> dict[str, Json]:
    """The jobs, copies, Pods, Workloads and quota of a namespace, without what may be reworded or added."""
    collections = [(cluster, kind) for cluster in world.clusters for kind in world.ledger.followed(cluster)]
    collections += [(world.manager, kinds.WORKLOAD), (world.manager, kinds.LOCAL_QUEUE)]
    return {f"{kind.name} {obj['metadata']['name']} on {cluster.name}": _facts(obj)
            for cluster, kind in collections for obj in cluster.list(kind, world.ns)}


def differences(before: object, after: object, path: str = "") -> list[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        return [found for key in sorted({*before, *after})
                for found in differences(before.get(key), after.get(key), f"{path}/{key}")]
    return [] if before == after else [f"{path} was {before!r:.200} and is {after!r:.200}"]
