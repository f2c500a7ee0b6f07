"""Jobs go where their PersistentVolumeClaims are, and return to what they wrote."""

import pytest

from harness import eventually, kinds
from harness.hyperjobs import hyperjob, replicated, task

STATE = "davit.dev/state"
SHARED = {"davit.dev/volumes": "Shared"}


@pytest.fixture
def add_claim(world):
    """Binds a claim "data" by hand, since the fleet runs no volume controllers."""
    volumes = []

    def add(cluster, node=None):
        name = world.name("volume")
        size = {"storage": "1Gi"}
        volume = cluster.create(kinds.VOLUME.new(name, spec={
            "accessModes": ["ReadWriteMany"], "capacity": size, "nfs": {"server": "localhost", "path": "/"}}))
        if node:
            term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
            cluster.patch(volume, {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
                                            "claimRef": {"namespace": world.ns, "name": "data"}}})
            cluster.set_status(volume, {"phase": "Bound"})
        claim = kinds.CLAIM.new("data", world.ns, spec={
            "accessModes": ["ReadWriteMany"], "resources": {"requests": size}, "volumeName": name})
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        for obj in (volume, cluster.create(claim)):
            cluster.patch(obj, {"metadata": {"finalizers": None}})
        volumes.append((cluster, volume))

    yield add
    for cluster, volume in volumes:
        cluster.delete(volume)


def job_with_claim(world, read_only=False, **options):
    claim = {"claimName": "data", "readOnly": read_only}
    return world.job(pod={"volumes": [{"name": "data", "persistentVolumeClaim": claim}]}, **options)


def set_state(world, worker, state):
    world.manager.annotate(world.davit.cluster_object(worker), {STATE: state})


def test_a_job_waits_for_its_claim_and_goes_straight_to_it(world, add_claim):
    world.queue()
    job = job_with_claim(world)
    world.wait_pending(job, f"lacks the PersistentVolumeClaim {world.ns}/data")
    add_claim(world.worker2)
    world.wait_running(job, on=world.worker2)
    assert world.ledger.runs(job) == ["worker2"]


def test_a_job_returns_to_what_it_wrote_until_that_is_shared(world, add_claim):
    world.queue()
    add_claim(world.worker1)
    add_claim(world.worker2)
    writer, reader = job_with_claim(world), job_with_claim(world, read_only=True)
    world.wait_running(writer, on=world.worker1)
    world.wait_running(reader, on=world.worker1)

    set_state(world, world.worker1, "Draining")
    world.wait_running(reader, on=world.worker2)
    world.wait_pending(writer, "davit.dev/volumes=Shared")
    world.davit.stop()
    world.davit.start()
    set_state(world, world.worker1, None)
    world.wait_running(writer, on=world.worker1)

    set_state(world, world.worker1, "Draining")
    world.wait_pending(writer, "runs only on worker worker1")
    world.manager.annotate(writer, SHARED)
    world.wait_running(writer, on=world.worker2)
    assert world.ledger.runs(writer) == ["worker1", "worker1", "worker2"]


@pytest.mark.slow
def test_a_job_whose_data_cannot_be_traced_does_its_work_again(world, add_claim):
    world.queue([world.worker1])
    add_claim(world.worker1)
    job = job_with_claim(world, pods=2)
    world.wait_running(job, pods=2)
    world.end_pods(world.pods(job)[:1])
    eventually(lambda: world.manager.refresh(job)["status"].get("succeeded") == 1)
    world.manager.delete(world.workload(job))
    eventually(lambda: len(world.ledger.pods(job)) == 4, "both pods to run again")


def test_a_job_waits_for_room_on_a_node_that_can_mount_its_volume(world, add_claim):
    world.nodes(world.worker1, {"cpu": 8}, {"cpu": 1})
    world.queue([world.worker1])
    add_claim(world.worker1, node="node-1")
    first = job_with_claim(world, cpu=1)
    world.wait_running(first)
    second = job_with_claim(world, cpu=1)
    world.wait_pending(second, "counting only the nodes that can mount its volumes")
    world.finish(first)
    world.wait_running(second)


def test_a_part_of_a_hyperjob_goes_to_its_claim_and_stays_with_it(world, add_claim):
    queue = world.queue()
    add_claim(world.worker2)
    part = task(gpu=0)
    part["template"]["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    job = world.manager.create(hyperjob(world, queue, replicated(part)))
    world.wait_running(job, on=world.worker2)
    world.wait_condition(world.workload(job), "davit.dev/WroteClaims")
    add_claim(world.worker1)
    set_state(world, world.worker2, "Draining")
    world.wait_pending(job, "It runs only on worker worker2")
