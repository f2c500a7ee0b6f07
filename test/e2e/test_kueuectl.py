"""The requests that kueuectl makes, which name more fields than people do."""

from harness import Kind, eventually, kinds
from queueing import edit

VISIBILITY = Kind("visibility.kueue.x-k8s.io/v1beta2", "LocalQueue")


def test_create_list_stop_and_resume(world):
    manager, name = world.manager, world.name("queue")

    def create(kind, namespace=None, **body):
        obj = kind.new(name, namespace, **body)
        obj["metadata"]["creationTimestamp"] = None
        reply = manager.request("POST", kind.path(namespace), obj)
        assert not reply.warnings
        return reply.json

    create(kinds.RESOURCE_FLAVOR, spec={})
    counters = {"pendingWorkloads": 0, "reservingWorkloads": 0, "admittedWorkloads": 0}
    cluster_queue = create(kinds.CLUSTER_QUEUE, status=counters, spec={
        "queueingStrategy": "BestEffortFIFO", "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Never", "withinClusterQueue": "Never"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [
            {"name": name, "resources": [{"name": "cpu", "nominalQuota": "1"}]}]}]})
    local_queue = create(kinds.LOCAL_QUEUE, world.ns, spec={"clusterQueue": name}, status=counters)
    world.wait_condition(local_queue, "Active")
    first = world.job(name, cpu=1)
    world.wait_condition(world.workload(first), "Admitted")
    second = world.job(name, cpu=2)
    world.wait_pending(second, "cpu")

    # "list workloads --for job/NAME" selects by this label, and asks for each position in line.
    [found] = manager.request("GET", f"{kinds.WORKLOAD.path(world.ns)}?limit=100&labelSelector="
                              f"kueue.x-k8s.io/job-uid%3D{second['metadata']['uid']}").json["items"]
    [pending] = manager.request("GET", f"{VISIBILITY.path(world.ns, name)}/pendingworkloads").json["items"]
    assert (pending["metadata"]["name"], pending["positionInLocalQueue"]) == (found["metadata"]["name"], 0)
    for queue in cluster_queue, local_queue:
        eventually(lambda: {key: manager.refresh(queue)["status"][key] for key in counters}
                   == dict.fromkeys(counters, 1))

    workload = world.workload(first)
    for obj, stop, resume in [(cluster_queue, {"stopPolicy": "HoldAndDrain"}, {"stopPolicy": "None"}),
                              (local_queue, {"stopPolicy": "HoldAndDrain"}, {"stopPolicy": "None"}),
                              (workload, {"active": False}, {"active": True})]:
        edit(world, obj, **stop)
        world.wait_condition(workload, "QuotaReserved", "False")
        edit(world, obj, **resume)
        world.wait_condition(workload, "Admitted")
