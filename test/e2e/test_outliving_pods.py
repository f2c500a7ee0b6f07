"""Pods that run on when their job has ended. The Pods are real; the test makes them as the training operator does."""

import pytest

from harness import FOREVER, Script, condition, consistently, eventually, kinds
from harness.frameworks import FRAMEWORKS, PYTORCH_JOB, conditions, copy_on, crds_of, pod, submit, wait_served
from localfleet.simulated_pod import has_ended
from queueing import priority

pytestmark = pytest.mark.slow


@pytest.fixture
def ended(world):
    """A PyTorchJob whose master has ended, and whose two workers run, on a quota that has no room for more."""
    worker = world.worker1
    world.crds.install([world.manager, worker], *crds_of([PYTORCH_JOB]))
    wait_served(world.davit, worker, PYTORCH_JOB)
    queue = world.queue([worker], quota={"cpu": 3}, preemption={"withinClusterQueue": "LowerPriority"})

    def run(result, **spec):
        roles = {role: {"replicas": count, "template": pod(script=Script(seconds=FOREVER))}
                 for role, count in (("Master", 1), ("Worker", 2))}
        job = submit(world.manager, FRAMEWORKS["PyTorchJob"].manifest("torch", world.ns, queue,
                                                                      pytorchReplicaSpecs=roles, **spec))
        copy = copy_on(worker, job)
        template = copy["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
        for index in range(2):
            worker.create(kinds.POD.new(f"torch-worker-{index}", world.ns, **template["metadata"],
                                        spec=template["spec"]))
        world.wait_running(job, pods=2)
        worker.set_status(copy, {**conditions(result), "replicaStatuses": {"Master": {result.lower(): 1},
                                                                           "Worker": {"active": 2}}})
        world.wait_condition(job, result)
        return job

    yield run
    for each in worker.list(kinds.POD, world.ns):
        worker.delete(each)


def live(world, job):
    return sum(not has_ended(each.obj) for each in world.pods(job))


def workers_shown(world, job):
    return world.manager.refresh(job)["status"]["replicaStatuses"]["Worker"]


def test_they_may_finish_under_quota_and_then_the_counts_settle(world, ended):
    job = ended("Succeeded")
    waiting = world.job(cpu=3)
    world.davit.isolate(world.worker1)
    world.davit.wait_active(world.worker1, "False")
    world.davit.heal()
    consistently(lambda: live(world, job) == 2 and not condition(world.workload(job), "Finished"), seconds=8)
    assert not world.copies(waiting)
    world.end_pods(world.pods(job))
    world.wait_copy(waiting)
    eventually(lambda: workers_shown(world, job) == {"succeeded": 2})


def test_a_preemption_does_not_wait_for_them(world, ended):
    job = ended("Failed", runPolicy={"cleanPodPolicy": "None"})
    world.wait_copy(world.job(cpu=3, labels=priority(world, 9)))
    assert not live(world, job) and len(world.pods(job)) == 2
    eventually(lambda: workers_shown(world, job) == {})


def test_a_drain_does_not_wait_for_them(world, ended):
    job = ended("Succeeded")
    assert world.cli("drain", world.worker1.name).returncode == 0
    assert not live(world, job)
