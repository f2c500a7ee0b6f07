"""Measure an agent's memory and traffic on a real API server that holds many Nodes and Pods.

    DAVIT_BIN=build/release/bin PYTHONPATH=hack:test/e2e python3 test/bench/agent_scale.py
"""

import argparse
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.davit import Davit
from harness.program import Program
from localfleet import kinds, manifests, objects
from localfleet.cluster import Cluster, ClusterSpec
from localfleet.fleet import Fleet
from localfleet.installation import own_crds
from localfleet.waiting import eventually

LABELS_PER_NODE = 25  # About what a cloud's nodes have.
POD_SHAPES = 200
IDLE_SECONDS = 10
CHANGES = 100


def add_node(worker: Cluster, index: int) -> None:
    labels = {f"node.example.com/attribute-{n}": f"value-{index % (n + 1)}" for n in range(LABELS_PER_NODE)}
    worker.add_node(f"node-{index}", gpu=8, labels=labels)


def add_pod(worker: Cluster, index: int, nodes: int) -> None:
    template = objects.pod_template(cpu=f"{100 + index % POD_SHAPES}m", requests={"memory": "1Gi"},
                                    nodeName=f"node-{index % nodes}")
    worker.create(kinds.POD.new(f"training-worker-{index}", "default", spec=template["spec"]))


def memory_mb(program: Program, field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{program.pid}/status").read_text())
    assert match
    return round(int(match[1]) / 1024, 1)


def measure(davit: Davit, worker: Cluster, nodes: int, pods: int) -> dict[str, float]:
    def sent() -> float:
        return davit.metric("davit_report_bytes_total", cluster=worker.name, source="agent") or 0

    davit.restart()
    started = time.monotonic()
    davit.register(worker)
    eventually(lambda: davit.metric("davit_worker_agent") and davit.metric("davit_worker_active"), timeout=600)
    figures = {"first_report_s": round(time.monotonic() - started, 1), "snapshot_bytes": sent()}
    before = sent()
    time.sleep(IDLE_SECONDS)
    figures["idle_bytes_per_s"] = round((sent() - before) / IDLE_SECONDS)
    before = sent()
    for index in range(pods, pods + CHANGES):
        add_pod(worker, index, nodes)
    add_node(worker, nodes)
    davit.wait_nodes(worker)
    figures["bytes_per_new_pod"] = round((sent() - before) / CHANGES)
    return {**figures, "agent_peak_mb": memory_mb(davit.agent(worker), "VmHWM"),
            "manager_mb": memory_mb(davit.replicas[0], "VmRSS")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=20000)
    args = parser.parse_args()
    specs = [ClusterSpec(name, controllers=False, scheduler=False) for name in ("manager", "worker")]
    with Fleet.start(specs) as fleet:
        worker = fleet.workers[0]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda index: add_node(worker, index), range(args.nodes)))
            list(pool.map(lambda index: add_pod(worker, index, args.nodes), range(args.pods)))
        manifests.install_crds(fleet.manager, own_crds())
        davit = Davit(fleet.manager, fleet.directory / "davit")
        try:
            print(json.dumps({"nodes": args.nodes, "pods": args.pods, **measure(davit, worker, args.nodes, args.pods)}))
        finally:
            davit.close()


if __name__ == "__main__":
    main()
