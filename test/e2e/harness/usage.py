"""Davit's resource-hours, and the pods' own times to hold them against."""

import json
from datetime import datetime
from typing import Any, Iterable, Optional

from localfleet.cluster import GPU
from localfleet.kinds import Json, condition

from .views import output
from .world import World


def usage(world: World, *flags: str, **options: Any) -> list[Json]:
    return list(json.loads(output(world, "usage", "-o", "json", *flags, **options))["items"])


def gpu_seconds(world: World, by: str = "namespace", amount: str = "hours",
                namespace: Optional[str] = None) -> dict[str, float]:
    """By one key, and by default in the test's namespace."""
    rows = usage(world, "-n", namespace or world.ns, "--by", by)
    return {row[by]: row[amount] * 3600 for row in rows if row["resource"] == GPU}


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def condition_seconds(obj: Json, type_: str) -> float:
    """When it became true."""
    return _seconds(condition(obj, type_, "True")["lastTransitionTime"])


def pods_gpu_seconds(pods: Iterable[Json]) -> float:
    """From when each got its node until its container ended, as its cluster has that in whole seconds."""
    total = 0.0
    for pod in pods:
        gpus = int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get(GPU, 0))
        if gpus:
            ended = pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
            total += gpus * (_seconds(ended) - condition_seconds(pod, "PodScheduled"))
    return total
