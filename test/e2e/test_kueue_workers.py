"""Workers that keep running Kueue. The tests play that Kueue: they suspend copies, admit them and evict them."""

import pytest

from harness.frameworks import FRAMEWORKS, RAY_CLUSTER, copy_on, crds_of, submit, wait_served
from harness.leftovers import workload_crd
from localfleet import kinds
from localfleet.kinds import condition
from localfleet.objects import QUEUE_LABEL
from localfleet.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def bare_worker_runs_kueue(stage, module_crds):
    module_crds.install(stage.fleet.workers[2], workload_crd())


def suspend(copy, suspended=True):
    copy.cluster.patch(copy.obj, {"spec": {"suspend": suspended}})


def evictions(world, job):
    stats = world.workload(job)["status"].get("schedulingStats", {})
    return {each["reason"]: each["count"] for each in stats.get("evictions", [])}


def test_a_copy_waits_for_its_workers_quota_until_another_worker_can_start_it(world):
    bare, other = world.bare, world.worker1
    wait_served(world.davit, bare, kinds.WORKLOAD)
    queue = world.queue([bare, other])
    world.manager.annotate(world.davit.cluster_object(other), {"davit.dev/state": "Cordoned"})
    proxy = world.davit.proxy_worker(bare)
    jobs = moving, pinned, admitted = [
        world.job(), world.job(annotations={"davit.dev/clusters": bare.name}), world.job()]
    copies = [world.wait_copy(job, bare) for job in jobs]
    for copy in copies:
        assert copy.obj["metadata"]["labels"][QUEUE_LABEL] == queue
        suspend(copy)
    for job in jobs:
        world.wait_condition(world.workload(job), "PodsReady", "False", message="waiting for the worker's own quota")
    assert "worker's own quota" in world.cli("why", moving["metadata"]["name"], "-n", world.ns).stdout

    # The worker admits one just as Davit decides to move it, and that one stays.
    late = proxy.on("DELETE", f"/jobs/{admitted['metadata']['name']}", times=1).hold()
    world.manager.annotate(world.davit.cluster_object(other), {"davit.dev/state": None})
    late.wait()
    suspend(copies[2], False)
    world.report(copies[2], "Running")
    late.remove()
    eventually(lambda: any(request.status == 409 for request in proxy.writes()), "the delete to be refused")
    assert QUEUE_LABEL not in world.wait_copy(moving, other).obj["metadata"]["labels"]
    world.wait_condition(world.workload(admitted), "PodsReady")
    assert [evictions(world, job) for job in jobs] == [{"WorkerBusy": 1}, {}, {}]
    assert condition(world.workload(pinned), "Admitted", "True")

    # That Kueue evicts it.
    suspend(copies[2])
    world.wait_copy(admitted, other)
    assert evictions(world, admitted) == {"CopySuspended": 1}
    assert [world.ledger.runs(job) for job in jobs] == [["worker3", "worker1"], ["worker3"], ["worker3", "worker1"]]


@pytest.mark.slow
def test_a_copy_returns_to_the_worker_whose_quota_has_come_free(world):
    one, two, bare = world.workers
    world.crds.install([one, two], workload_crd())
    for worker in world.workers:
        wait_served(world.davit, worker, kinds.WORKLOAD)
    # Kueue suspends a copy as it is created. The test comes later, so no pod may start meanwhile.
    for worker in (one, two):
        none = {"pods": "0"}
        quota = worker.create(kinds.Kind("v1", "ResourceQuota").new("no-pods", world.ns, spec={"hard": none}))
        worker.set_status(quota, {"hard": none, "used": none})
    world.queue([one, bare, two])
    holder = world.wait_copy(world.job(annotations={"davit.dev/clusters": bare.name}), bare)
    world.report(holder, "Running")
    job = world.job()
    for worker in (one, bare, two):
        suspend(world.wait_copy(job, worker))

    # The first in the list is as full as it was.
    world.report(holder, "Complete")
    world.wait_copy(job, bare)
    assert evictions(world, job) == {"WorkerBusy": 3}


@pytest.mark.slow
def test_an_edit_keeps_what_the_workers_kueue_added_to_the_pods(world):
    bare = world.bare
    world.crds.install([world.manager, bare], *crds_of([RAY_CLUSTER]))
    wait_served(world.davit, bare, RAY_CLUSTER, kinds.WORKLOAD)
    job = submit(world.manager, FRAMEWORKS["RayCluster"].manifest(world.name("ray"), world.ns, world.queue([bare])))

    def group(cluster):
        return cluster["spec"]["workerGroupSpecs"][0]

    copy = bare.update(copy_on(bare, job), lambda ray: group(ray)["template"]["spec"].update(nodeSelector={"a": "b"}))
    world.manager.update(job, lambda ray: group(ray).update(replicas=1))
    eventually(lambda: group(bare.refresh(copy))["replicas"] == 1, "the edit to reach the copy")
    assert group(bare.refresh(copy))["template"] == group(copy)["template"]
