"""Workers that autoscale: what they are trusted for, and in which order they are used."""

import json

import pytest

from harness import FOREVER, GPU, Script, eventually
from harness.world import AMPLE_QUOTA
from queueing import assignment, evictions, hold, priority, start

POOL = "example.com/pool"
POOLS, OVERFLOW = "davit.dev/node-pools", "davit.dev/overflow-after"


def node(pool, **more):
    return {"gpu": 8, "labels": {POOL: pool}, **more}


def spot_then_on_demand(world, **spec):
    flavors = [world.flavor(nodeLabels={POOL: pool}) for pool in ("spot", "on-demand")]
    world.queue(flavors={flavor: AMPLE_QUOTA for flavor in flavors}, **spec)
    return flavors


def annotate(world, worker, **annotations):
    world.manager.annotate(world.davit.cluster_object(worker), annotations)


def pools(*flavors):
    return json.dumps([{"flavor": flavor, "allocatable": {"cpu": 32, GPU: 8}, "maxNodes": 2} for flavor in flavors])


def flavor_of(world, job):
    return assignment(world, job)["flavors"][GPU]


def test_a_worker_is_not_trusted_for_another_s_flavor(world):
    world.nodes(world.worker1, node("spot"))
    world.nodes(world.worker2, node("on-demand"))
    annotate(world, world.worker2, **{"davit.dev/elastic": f"{GPU}=64"})
    _, on_demand = spot_then_on_demand(world)
    start(world, on=world.worker1, gpu=8)
    assert flavor_of(world, start(world, on=world.worker2, gpu=8, pods=2)) == on_demand


def test_a_job_overflows_only_after_its_wait_and_only_into_a_pool_that_fits(world):
    world.nodes(world.worker1, node("on-demand"))
    world.nodes(world.worker2)
    spot, _ = spot_then_on_demand(world, preemption={"withinClusterQueue": "LowerPriority"})
    refused = world.manager.kubectl("annotate", "multikueuecluster", world.worker2.name, f"{POOLS}=[{{maxNodes: 1}}]",
                                    check=False)
    assert "pool 0: allocatable" in refused.stderr
    annotate(world, world.worker2, **{POOLS: pools(spot), OVERFLOW: "1h"})
    victim = world.job(name="victim", gpu=8)
    world.wait_running(victim, on=world.worker1)
    world.wait_running(world.job(gpu=8, labels=priority(world, 9)), on=world.worker1)
    world.wait_pending(victim, "takes only jobs that have waited 1h")
    assert "so not this one until 20" in world.cli("-n", world.ns, "why", "victim").stdout
    world.davit.stop()
    annotate(world, world.worker2, **{OVERFLOW: "2s"})
    world.davit.start()
    world.wait_copy(victim, world.worker2)
    world.worker2.add_node("grown", **node("spot"))
    world.wait_running(victim, on=world.worker2)
    hold(world, why=f"a node that it can grow has only 8 {GPU}", gpu=9)
    hold(world, why="cannot grow beyond 2 such nodes", gpu=8, pods=2)


@pytest.mark.davit(config={"waitForPodsReady": {"timeout": "10m", "recoveryTimeout": "5s"}})
def test_a_job_that_loses_its_spot_node_resumes_on_demand(world):
    cloud = world.worker2
    world.nodes(world.worker1)
    world.nodes(cloud, node("spot", name="lent"))
    spot, on_demand = spot_then_on_demand(world)
    annotate(world, cloud, **{POOLS: pools(spot, on_demand)})
    job = world.job(gpu=8, completions=2, completionMode="Indexed", script=Script(seconds=FOREVER), podFailurePolicy={
        "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]})
    world.wait_running(job)
    world.end_pods(world.pods(job))
    eventually(lambda: [pod.obj["status"]["phase"] for pod in world.pods(job)] == ["Succeeded", "Running"])

    cloud.kubectl("drain", "lent")
    cloud.kubectl("delete", "node", "lent")
    eventually(lambda: evictions(world, job) == {"NodeFailures": 1} and flavor_of(world, job) == on_demand, timeout=60)
    cloud.add_node("bought", **node("on-demand"))
    world.wait_running(job)
    [pod] = world.pods(job)
    assert pod.obj["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] == "1"
