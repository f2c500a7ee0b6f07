"""A sweep of short indexes over unequal workers, beside the same Job in one cluster with the same nodes."""

import collections
import time

from localfleet import kinds, objects
from localfleet.cluster import Cluster, ClusterSpec
from localfleet.fleet import Fleet
from localfleet.kinds import Json, condition
from localfleet.simulated_pod import Script, completion_index
from localfleet.waiting import eventually
from localfleet.watch import Watch

from . import Figures
from .rig import PATIENCE_SECONDS, Rig
from .samples import NAMESPACE, QUEUE

NODES = (1, 2, 3, 5, 9)  # Of each worker.
PODS_PER_NODE = 2
PODS = sum(NODES) * PODS_PER_NODE


def add_nodes(cluster: Cluster, count: int) -> None:
    for index in range(count):
        cluster.add_node(f"node-{index}", cpu=PODS_PER_NODE)


def time_job(home: Cluster, hosts: list[Cluster], job: Json) -> float:
    """Fails unless each index ran exactly once."""
    pods: dict[str, object] = {}
    watches = [Watch(host, kinds.POD, lambda pod, _: pods.update({pod["metadata"]["uid"]: completion_index(pod)}),
                     NAMESPACE) for host in hosts]
    began = time.monotonic()
    home.create(job)

    def complete() -> bool:
        time.sleep(0.2)
        return bool(condition(home.refresh(job), "Complete", "True"))

    eventually(complete, "the sweep", timeout=PATIENCE_SECONDS)
    seconds = time.monotonic() - began
    for watch in watches:
        watch.close()
    runs = collections.Counter(pods.values())
    assert runs == dict.fromkeys(range(job["spec"]["completions"]), 1), f"indexes ran unequally: {runs.most_common(3)}"
    return seconds


def split(indexes: int = 2000, seconds: int = 2) -> Figures:
    def sweep(queue: str, annotations: dict[str, str]) -> Json:
        return objects.job("sweep", NAMESPACE, queue, objects.pod_template(Script(seconds=seconds), cpu=1),
                           annotations=annotations, completionMode="Indexed", completions=indexes, parallelism=PODS)

    with Fleet.start([ClusterSpec("manager")]) as fleet:
        add_nodes(fleet.manager, sum(NODES))
        alone = time_job(fleet.manager, [fleet.manager], sweep("", {}))
    workers = [ClusterSpec(f"worker{index + 1}") for index in range(len(NODES))]
    with Fleet.start([ClusterSpec("manager", controllers=False, scheduler=False), *workers]) as fleet:
        rig = Rig(fleet)
        for worker, nodes in zip(fleet.workers, NODES):
            add_nodes(worker, nodes)
            rig.start_agent(worker)
            rig.create(*rig.registration(worker))
        rig.add_queue([worker.name for worker in fleet.workers], PODS)
        rig.wait_for_agents(len(NODES))
        cpu_before = rig.cpu_seconds()
        spread = time_job(fleet.manager, list(fleet.workers), sweep(QUEUE, {"davit.dev/split": "indexes"}))
        return {"one_cluster_s": alone, "five_workers_s": spread, "times_one_cluster": spread / alone,
                "batches": len(fleet.manager.list(kinds.WORKLOAD)),
                "cpu_ms_per_index": (rig.cpu_seconds() - cpu_before) * 1000 / indexes}
