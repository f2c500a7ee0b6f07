"""LeaderWorkerSets under their real controller, which runs on the workers too."""

import pytest

from harness import eventually
from harness.pods import KUEUE, LEADER_WORKER_SET, copies_of, server_template, wait_usage, where
from harness.views import output, wait_read_api
from localfleet import kinds
from localfleet.client import ApiError
from localfleet.cluster import GPU
from test_reach import allow_exec, run_in
from test_topology import RACK, racks, topology_queue

LWS = "leaderworkerset.sigs.k8s.io/"
SERVICE = kinds.Kind("v1", "Service")


@pytest.fixture
def serve(world, operators):
    operators.need("lws")
    with world.manager.serving_controllers():
        yield lambda manifest: world.manager.create(manifest)
        for obj in world.manager.list(LEADER_WORKER_SET, world.ns):
            world.manager.delete(obj)
        eventually(lambda: not world.manager.list(kinds.POD, world.ns) and not copies_of(world), "its Pods to go")


def manifest(world, queue, replicas, size=3, gpu=4, annotations=None, **spec):
    leader, worker = server_template("llm", gpu=gpu), server_template("llm", gpu=gpu)
    for template in (leader, worker):
        template["metadata"]["annotations"].update(annotations or {})
    return LEADER_WORKER_SET.new("llm", world.ns, labels={KUEUE + "queue-name": queue}, spec={
        "replicas": replicas,
        "leaderWorkerTemplate": {"size": size, "leaderTemplate": leader, "workerTemplate": worker},
        **spec})


def wait_groups(world, obj, ready):
    def reached():
        status = world.manager.refresh(obj).get("status", {})
        assert status.get("readyReplicas", 0) == ready, (status, [
            (each["metadata"]["name"], each.get("status")) for each in world.manager.list(kinds.WORKLOAD, world.ns)])
        return True

    eventually(reached, f"{ready} ready groups", timeout=90)


def running(world, dispatched):
    pods = [copy.obj for copy in copies_of(world)] if dispatched else world.manager.list(kinds.POD, world.ns)
    return [pod for pod in pods if pod["status"]["phase"] == "Running"]


@pytest.mark.parametrize("startup", ["LeaderCreated", "LeaderReady"])
@pytest.mark.parametrize("dispatched", [True, False], ids=["with-workers", "without"])
def test_groups_are_admitted_scaled_and_updated_one_by_one(world, serve, dispatched, startup):
    queue = world.queue(None if dispatched else [], quota={GPU: 14}, preemption={"withinClusterQueue": "LowerPriority"})
    server = serve(manifest(world, queue, 3, gpu=2, startupPolicy=startup))
    wait_groups(world, server, 2)
    wait_usage(world, queue, GPU, 12)
    for worker in {copy.cluster for copy in copies_of(world)}:
        assert worker.get(SERVICE, "llm", world.ns)["spec"]["clusterIP"] == "None"

    world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(queue, value=100))
    job = world.job(gpu=4, labels={KUEUE + "priority-class": queue})
    world.wait_condition(world.workload(job), "Admitted")
    wait_groups(world, server, 1)
    world.manager.delete(job)
    world.manager.patch(server, {"spec": {"replicas": 2}})
    wait_groups(world, server, 2)

    def shrink(obj):
        container = obj["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]["containers"][0]
        container["resources"]["limits"][GPU] = container["resources"]["requests"][GPU] = "1"

    world.manager.update(server, shrink)
    world.davit.restart()
    eventually(lambda: sorted(pod["spec"]["containers"][0]["resources"]["limits"][GPU]
                              for pod in running(world, dispatched)) == list("111122"), "the update", timeout=90)
    wait_groups(world, server, 2)
    wait_usage(world, queue, GPU, 8)
    assert len(world.manager.list(kinds.WORKLOAD, world.ns)) == 2


def test_each_group_keeps_to_one_rack_and_is_replaced_whole(world, serve):
    racks(world, world.worker1, a1=1, a2=2)
    racks(world, world.worker2, b1=1, b2=2)
    queue = topology_queue(world, [world.worker1, world.worker2])
    exclusive = manifest(world, queue, 1)
    exclusive["metadata"]["annotations"] = {LWS + "exclusive-topology": RACK}
    with pytest.raises(ApiError, match="podset-required-topology"):
        serve(exclusive)
    server = serve(manifest(world, queue, 2, annotations={KUEUE + "podset-required-topology": RACK,
                                                          KUEUE + "podset-group-name": "llm"}))

    def racks_by_group():
        wait_groups(world, server, 2)
        return sorted(sorted(copy.obj["spec"]["nodeName"][:2] for copy in copies_of(world, f"{LWS}group-index={index}"))
                      for index in range(2))

    assert racks_by_group() == [["a2"] * 3, ["b2"] * 3]
    before = {copy.obj["metadata"]["uid"] for copy in copies_of(world)}
    lost = copies_of(world, f"{LWS}group-index=0,{LWS}worker-index=1")[0]
    lost.cluster.delete(lost.obj)
    eventually(lambda: len({copy.obj["metadata"]["uid"] for copy in copies_of(world)} - before) == 3
               and len(where(world)) == 6, "that group alone to start again", timeout=90)
    assert racks_by_group() == [["a2"] * 3, ["b2"] * 3]


@pytest.mark.parametrize("dispatched", [True, False], ids=["with-workers", "without"])
def test_each_group_is_a_part_that_can_be_reached(world, serve, dispatched):
    wait_read_api(world)
    server = serve(manifest(world, world.queue(None if dispatched else [], quota={GPU: 4}), 3, size=2, gpu=1))
    wait_groups(world, server, 2)
    allow_exec(world, "lws/llm")
    names = output(world, "pods", "lws/llm", "-n", world.ns, "-o", "name").split()
    assert names == sorted(pod["metadata"]["name"] for pod in running(world, dispatched)) and len(names) == 4
    leader, member = names[2:]
    assert run_in(world, f"lws/llm --part={leader}", "hostname").stdout == f"{leader}\n"
    assert run_in(world, f"pod/{member}", "hostname").stdout == f"{member}\n"
    eventually(lambda: "2 of 3 replicas run" in output(world, "why", "leaderworkerset/llm", "-n", world.ns))
