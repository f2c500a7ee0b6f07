"""An agent on a real API server that holds many Nodes and Pods."""

import time

from localfleet import devices, kinds, objects
from localfleet.cluster import Cluster
from localfleet.waiting import eventually

from . import Figures, meters, samples
from .rig import Rig, bare_fleet

POD_SHAPES = 200
CHANGES = 100
DEVICES = f"deviceclass.resource.kubernetes.io/{devices.DRIVER}"


def _add_node(worker: Cluster, index: int, gpus: int) -> None:
    worker.add_node(f"node-{index}", gpu=0 if gpus else 8, labels=samples.node_labels(index))
    if gpus:
        worker.submit(devices.resource_slice(f"node-{index}", [devices.gpu(each) for each in range(gpus)]))


def _add_claim(worker: Cluster, index: int, nodes: int) -> None:
    claim = worker.create(devices.claim(f"training-worker-{index}-gpu-abcde", samples.NAMESPACE, devices.request()))
    result = {"request": "gpu", "driver": devices.DRIVER, "pool": f"node-{index % nodes}",
              "device": f"gpu-{index // nodes}"}
    worker.patch(claim, {"status": {"allocation": {"devices": {"results": [result]}}}}, "status")


def _add_pod(worker: Cluster, index: int, nodes: int) -> None:
    template = objects.pod_template(cpu=f"{100 + index % POD_SHAPES}m", requests={"memory": "1Gi"},
                                    nodeName=f"node-{index % nodes}")
    worker.submit(kinds.POD.new(f"training-worker-{index}", samples.NAMESPACE, spec=template["spec"]))


def agent(nodes: int = 5000, pods: int = 20000, idle_seconds: int = 10, gpus: int = 0) -> Figures:
    """With `gpus`, each node publishes that many in a ResourceSlice, and each Pod has a claim on one."""
    with bare_fleet(1) as fleet:
        rig, worker = Rig(fleet), fleet.workers[0]
        samples.from_all_clients(lambda index: _add_node(worker, index, gpus), nodes)
        if gpus:
            worker.create(devices.device_class())
            samples.from_all_clients(lambda index: _add_claim(worker, index, nodes), min(pods, nodes * gpus))
        samples.from_all_clients(lambda index: _add_pod(worker, index, nodes), pods)

        def sent() -> float:
            return sum(value for labels, value in meters.series(rig.endpoint, "davit_report_bytes_total")
                       if labels["source"] == "agent")

        rig.start_agent(worker)
        rig.create(*rig.registration(worker))
        started = time.monotonic()
        rig.wait_for_agents(1)
        assert rig.metric("davit_worker_nodes") == nodes
        free_devices = sum(value for labels, value in meters.series(rig.endpoint, "davit_worker_free")
                           if labels["resource"] == DEVICES)
        assert free_devices == max(nodes * gpus - pods, 0)
        first_report_s, snapshot, cpu = time.monotonic() - started, sent(), meters.cpu_seconds(*rig.agents)
        time.sleep(idle_seconds)
        idle, idle_cpu = sent(), meters.cpu_seconds(*rig.agents) - cpu

        free = rig.metric("davit_worker_free")
        for index in range(pods, pods + CHANGES):
            _add_pod(worker, index, nodes)
        eventually(lambda: rig.metric("davit_worker_free") < free, "the new Pods to be reported")
        time.sleep(1)
        peak = "agent_peak_with_devices_mb" if gpus else "agent_peak_mb"
        return {peak: meters.peak_mb(rig.agents[0]), "first_report_s": first_report_s,
                "first_report_cpu_s": cpu, "snapshot_bytes": snapshot,
                "idle_bytes_per_s": (idle - snapshot) / idle_seconds, "idle_cpu_percent": idle_cpu * 100 / idle_seconds,
                "bytes_per_new_pod": (sent() - idle) / CHANGES, "manager_mb": meters.resident_mb(rig.program)}
