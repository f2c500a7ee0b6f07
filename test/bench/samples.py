"""The objects that the scenarios are made of."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from localfleet.kinds import JOB, Json
from localfleet.objects import QUEUE_LABEL

NAMESPACE = "default"
QUEUE = "bench"
CLIENTS = 8
LABELS_PER_NODE = 25  # About what a cloud's nodes have.


def from_all_clients(action: Callable[[int], object], count: int) -> None:
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(action, range(count)))


def job(index: int, cpu: str = "100m", queue: str = QUEUE) -> Json:
    container = {"name": "main", "image": "localhost/trainer:1", "command": ["train", "--once"],
                 "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}}}
    return JOB.new(f"job-{index}", NAMESPACE, labels={QUEUE_LABEL: queue},
                   spec={"template": {"spec": {"containers": [container], "restartPolicy": "Never"}}})


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def true_conditions(*types: str, reason: str) -> list[Json]:
    return [{"type": each, "status": "True", "reason": reason, "lastTransitionTime": timestamp()} for each in types]


def running() -> Json:
    return {"active": 1, "ready": 1, "startTime": timestamp()}


def complete() -> Json:
    """To be merged into a running status."""
    return {"active": 0, "ready": 0, "succeeded": 1, "completionTime": timestamp(),
            "conditions": true_conditions("SuccessCriteriaMet", "Complete", reason="CompletionsReached")}


def node_labels(index: int) -> dict[str, str]:
    return {f"node.example.com/attribute-{n}": f"value-{index % (n + 1)}" for n in range(LABELS_PER_NODE)}
