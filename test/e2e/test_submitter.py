"""Who submitted a job: recorded by the webhook, handed down by Kubernetes' controllers, and beyond anyone's edits."""

import contextlib
import time

import pytest

from harness import ApiError, eventually
from harness.hyperjobs import replicated, task
from harness.pods import pod_manifest, serving_manifest, wait_replicas
from localfleet import kinds, objects

KEY = "davit.dev/submitter"
FORGED = {KEY: "v1 the-boss"}


def author(world):
    user = world.user({"apiGroups": ["", "apps", "batch", "training.volcano.sh"], "verbs": ["*"], "resources": [
        "pods", "deployments", "replicasets", "statefulsets", "jobs", "cronjobs", "hyperjobs"]})
    eventually(lambda: user.client.answers(kinds.JOB.path(world.ns)))
    return user


def submitter(obj):
    return obj["metadata"].get("annotations", {}).get(KEY)


def forged(obj):
    obj["metadata"]["annotations"] = {**obj["metadata"].get("annotations", {}), **FORGED}
    return obj


def wait_workloads(world, count, user):
    def named():
        found = [submitter(workload) for workload in world.manager.list(kinds.WORKLOAD, world.ns)]
        assert found == [f"v1 {user.name}"] * count
        return True

    eventually(named, f"{count} Workloads of {user.name}")


@contextlib.contextmanager
def serving(world):
    made = []
    with world.manager.serving_controllers():
        try:
            yield made
        finally:
            for server in made:
                world.manager.delete(server, propagationPolicy="Foreground")
            eventually(lambda: not any(map(world.manager.exists, made)), "them to go with their Pods")


def test_jobs_and_pods_name_whoever_queued_them_whatever_they_say(world):
    queue, alice = world.queue([world.bare], quota={"cpu": 0}), author(world)
    own = f"v1 {alice.name}"
    job = alice.client.create(forged(world.job_manifest()))
    hyperjob = alice.client.create(forged(kinds.HYPER_JOB.new(
        "hj", world.ns, labels={objects.QUEUE_LABEL: queue}, spec={"replicatedJobs": [replicated(task())]})))
    pod = alice.client.create(forged(pod_manifest(world, queue, "pod")))
    for obj in job, hyperjob:
        assert submitter(world.manager.annotate(obj, FORGED)) == own
        assert submitter(world.manager.annotate(obj, {KEY: None})) == own
    with pytest.raises(ApiError, match="cannot change"):
        alice.client.annotate(pod, FORGED)
    with pytest.raises(ApiError, match="only Davit writes"):
        world.manager.annotate(world.workload(job), FORGED)

    late = world.manager.create(forged(world.job_manifest("", suspend=True)))
    assert submitter(late) is None
    local = world.queue([], quota={"cpu": 0})
    alice.client.patch(late, {"metadata": {"labels": {objects.QUEUE_LABEL: local}, "annotations": FORGED}})
    wait_workloads(world, 4, alice)
    world.manager.delete(pod)


def test_a_cronjobs_jobs_are_its_authors_unless_someone_starts_one_by_hand(world):
    world.queue([world.bare], quota={"cpu": 0})
    alice, bob, job = author(world), author(world), forged(world.job_manifest())
    template = {"metadata": {key: job["metadata"][key] for key in ("labels", "annotations")}, "spec": job["spec"]}
    cron = alice.client.create(kinds.CRON_JOB.new("nightly", world.ns, spec={
        "schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": template}))
    bob.client.patch(cron, {"spec": {"jobTemplate": {"metadata": {"annotations": FORGED}}}})
    # It has missed a run, so its controller need not be waited for.
    missed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 120))
    world.manager.patch(cron, {"status": {"lastScheduleTime": missed}}, "status")
    wait_workloads(world, 1, alice)
    world.manager.kubectl(f"--as={bob.name}", "-n", world.ns, "create", "job", "by-hand", "--from=cronjob/nightly")
    assert submitter(world.manager.get(kinds.JOB, "by-hand", world.ns)) == f"v1 {bob.name}"
    world.manager.delete(cron)


def test_a_servers_pods_are_its_authors_and_no_edit_of_that_restarts_them(world):
    queue, alice, bob = world.queue([]), author(world), author(world)
    manifest = serving_manifest(world, kinds.DEPLOYMENT, queue, "model", 2)
    forged(manifest["spec"]["template"])
    with serving(world) as servers:
        servers += [alice.client.create(forged(each))
                    for each in (manifest, serving_manifest(world, kinds.STATEFUL_SET, queue, "store", 1))]
        wait_replicas(world, servers[0], 2)
        wait_workloads(world, 3, alice)
        edited = bob.client.patch(servers[0], {"spec": {"template": {"metadata": {"annotations": FORGED}}}})
        assert edited["spec"]["template"] == servers[0]["spec"]["template"]

        # Neither a ReplicaSet of one's own nor a Deployment outside the queues can bear another's name.
        with pytest.raises(ApiError, match="deployments/status"):
            bob.client.create(kinds.REPLICA_SET.new("own", world.ns, spec={
                key: edited["spec"][key] for key in ("selector", "template")}))
        outside = serving_manifest(world, kinds.DEPLOYMENT, None, "outside", 0)
        forged(outside["spec"]["template"])["metadata"]["labels"]["leaderworkerset.sigs.k8s.io/name"] = "any"
        servers.append(bob.client.create(outside))
        assert submitter(servers[-1]["spec"]["template"]) is None
