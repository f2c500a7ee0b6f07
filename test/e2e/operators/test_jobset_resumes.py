"""An evicted JobSet keeps what its operator's own suspension would: finished stages, and the claims that it made."""

import pytest

from harness import eventually, kinds
from real_jobs import JOB_SET, KINDS, batch_spec, end, live_pods, wait_pods

REAL = KINDS["JobSet"]
TEMPLATE = {"metadata": {"name": "scratch"},
            "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}}


def stage(name, **fields):
    spec = batch_spec(1)
    spec["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "scratch", "mountPath": "/scratch"}]
    return {"name": name, "replicas": 2, "template": {"spec": spec}, **fields}


def bind(world, worker, volumes):
    """The fleet provisions no volumes."""
    [claim] = eventually(lambda: worker.list(kinds.CLAIM, world.ns), "the claim")
    volume = worker.create(kinds.VOLUME.new(world.name("volume"), spec={
        "accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Gi"}, "nfs": {"server": "localhost", "path": "/"}}))
    volumes.append(volume)
    return worker.patch(claim, {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "y"}},
                                "spec": {"volumeName": volume["metadata"]["name"]}})


@pytest.fixture
def volumes(world):
    made = []
    yield made
    for volume in made:
        world.worker1.delete(volume)


def suspend(world, job):
    REAL.suspend(world.manager, job, True)
    # The garbage collector takes up to 30 s to learn of a new CRD.
    eventually(lambda: not world.worker1.list(JOB_SET, world.ns) and not live_pods(world, world.worker1),
               "its copy to go", 90)


@pytest.mark.parametrize("when_deleted, ending",
                         [("Retain", "completes"), ("Delete", "completes"), ("Delete", "waits")])
def test_it_resumes_with_its_claim_and_without_its_finished_stage(world, operators, volumes, when_deleted, ending):
    operators.need("jobset")
    worker = world.worker1
    job = REAL.submit(
        world, world.queue(),
        replicatedJobs=[stage("prepare"), stage("train", dependsOn=[{"name": "prepare", "status": "Complete"}])],
        volumeClaimPolicies=[{"templates": [TEMPLATE], "retentionPolicy": {"whenDeleted": when_deleted}}])
    claim = bind(world, worker, volumes)
    end(worker, wait_pods(world, worker, 2))
    eventually(lambda: ["train" in pod["metadata"]["name"] for pod in live_pods(world, worker)] == [True] * 2)
    suspend(world, job)

    if ending == "completes":
        REAL.suspend(world.manager, job, False)
        end(worker, wait_pods(world, worker, 2))
        world.wait_condition(job, "Completed")
        assert sum("prepare" in entry.name for entry in world.ledger.pods(job)) == 2
    assert worker.refresh(claim)["metadata"]["uid"] == claim["metadata"]["uid"]

    world.manager.delete(job)
    eventually(lambda: not worker.list(JOB_SET, world.ns) and not world.workloads(job), "its copy to go")
    eventually(lambda: len(worker.list(kinds.CLAIM, world.ns)) == (when_deleted == "Retain"), "its policy to hold", 90)


@pytest.mark.parametrize("loses", ["its copy", "its Workload"])
def test_its_claim_outlasts_whatever_else_is_deleted(world, operators, volumes, loses):
    operators.need("jobset")
    worker = world.worker1
    job = REAL.submit(world, world.queue([worker]), replicatedJobs=[stage("train")],
                      volumeClaimPolicies=[{"templates": [TEMPLATE]}])
    claim = bind(world, worker, volumes)
    first = {pod["metadata"]["uid"] for pod in wait_pods(world, worker, 2)}
    eventually(lambda: not worker.refresh(claim)["metadata"].get("ownerReferences"), "the claim to lose its owner")
    if loses == "its copy":
        worker.delete(worker.list(JOB_SET, world.ns)[0])
    else:
        world.manager.delete(world.workload(job))
    eventually(lambda: not first & {pod["metadata"]["uid"] for pod in live_pods(world, worker)}, "its Pods to stop", 90)
    wait_pods(world, worker, 2)
    assert worker.refresh(claim)["metadata"]["uid"] == claim["metadata"]["uid"]
