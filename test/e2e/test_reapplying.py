"""Sending a job's manifest again disturbs nothing, though Davit has changed the job since."""

import copy
import json

import pytest

from harness import QUEUE_LABEL, condition, eventually, kinds
from harness.frameworks import CLUSTER_RUNTIME, FRAMEWORKS, JOB_KINDS, RUNTIME, crds_of, runtime, submit, wait_served
from harness.hyperjobs import Submitted, hyperjob, record_of, replicated
from policy_webhook import policy_webhook

STARTED = "davit.dev/started"
CLIENT_SIDE = ("apply",)
SERVER_SIDE = ("apply", "--server-side", "--force-conflicts")
FLUX = (*SERVER_SIDE, "--field-manager=kustomize-controller")
ARGO = ("apply", "--field-manager=argocd-controller")
REPLACE = ("replace",)
TOLERATION = {"key": "ml", "operator": "Exists"}


def send(world, command, *manifests):
    return world.manager.kubectl(*command, "-f", "-", stdin="\n".join(map(json.dumps, manifests)))


def started(world, job):
    def marked():
        current = world.manager.refresh(job)
        return STARTED in current["metadata"].get("annotations", {}) and current

    return eventually(marked, f"{job['kind']} {job['metadata']['name']} to start")


def essence(world, job):
    """The generation counts every change of the spec, also one that Davit has undone by now."""
    metadata = world.manager.refresh(job)["metadata"]
    return metadata["name"], metadata["generation"], metadata["labels"], metadata["annotations"].get(STARTED)


def with_suspend(manifest, value):
    changed = copy.deepcopy(manifest)
    changed["spec"].pop("suspend", None)
    changed["spec"].update({} if value is None else {"suspend": value})
    return changed


def wait_held(world, job):
    world.wait_condition(world.workload(job), "QuotaReserved", "False", reason="OnHold")


@pytest.mark.parametrize("command", [CLIENT_SIDE, FLUX, pytest.param(SERVER_SIDE, marks=pytest.mark.slow),
                                     pytest.param(ARGO, marks=pytest.mark.slow)], ids=" ".join)
def test_an_unchanged_manifest_disturbs_neither_a_running_nor_a_waiting_job(world, command):
    world.queue([world.bare], quota={"cpu": 3})
    running = [with_suspend(world.job_manifest(cpu=1), value) for value in (True, False, None)]
    waiting = [with_suspend(world.job_manifest(cpu=9), value) for value in (True, False, None)]
    send(world, command, *running, *waiting)
    jobs = [started(world, manifest) for manifest in running]
    before = [essence(world, job) for job in running + waiting]
    for _ in range(2):
        assert "the job is not stopped" in send(world, command, *running, *waiting).stderr
    assert [essence(world, job) for job in running + waiting] == before
    assert [world.ledger.runs(job) for job in jobs] == [["worker3"]] * 3
    assert "davit.dev/manifest" not in world.wait_copy(jobs[0]).obj["metadata"].get("annotations", {})


@pytest.mark.slow
def test_neither_a_change_of_tools_nor_another_webhook_makes_a_manifest_new(world, tmp_path):
    world.queue([world.bare])
    manifest = world.job_manifest(suspend=True)
    with policy_webhook(world, tmp_path, [{"op": "add", "path": "/metadata/annotations/seen", "value": "$UID"}]):
        send(world, ("create",), manifest)
        job = started(world, manifest)
        for command in (CLIENT_SIDE, SERVER_SIDE, SERVER_SIDE, FLUX, FLUX):
            send(world, command, manifest)
        world.manager.kubectl("patch", "job", job["metadata"]["name"], "-n", world.ns, "--field-manager=helm",
                              "-p", '{"spec": {"suspend": true}}')
    assert essence(world, job)[1] == job["metadata"]["generation"]


@pytest.mark.parametrize("command", [CLIENT_SIDE, FLUX], ids=" ".join)
@pytest.mark.slow
def test_a_manifest_that_changes_to_true_stops_the_job(world, command):
    world.queue([world.bare])
    manifest = world.job_manifest(suspend=True)
    send(world, command, manifest)
    job = started(world, manifest)
    for runs, value in enumerate((False, None), 2):
        send(world, command, with_suspend(manifest, value))
        eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"] and started(world, job))
        send(world, command, manifest)
        wait_held(world, job)
        send(world, command, manifest)
        assert world.manager.refresh(job)["spec"]["suspend"] and not world.copies(job)
        send(world, command, with_suspend(manifest, value))
        eventually(lambda: len(world.ledger.runs(job)) == runs and started(world, job))


def test_an_edit_stops_a_job_whose_manifest_says_true_as_well(world, monkeypatch):
    world.queue([world.bare])
    manifests = [world.job_manifest(suspend=True) for _ in range(5)]
    send(world, CLIENT_SIDE, *manifests)
    patched, edited, replaced, reapplied, applied = jobs = [started(world, manifest) for manifest in manifests]
    world.manager.kubectl("patch", "job", patched["metadata"]["name"], "-n", world.ns, "-p",
                          '{"spec": {"suspend": true}}')
    monkeypatch.setenv("KUBE_EDITOR", "sed -i s/suspend:.false/suspend:\\ true/")
    world.manager.kubectl("edit", "job", edited["metadata"]["name"], "-n", world.ns)
    for command, job in (REPLACE, replaced), (CLIENT_SIDE, reapplied):
        stored = world.manager.refresh(job)
        del stored["metadata"]["managedFields"]
        send(world, command, with_suspend(stored, True))
    send(world, SERVER_SIDE + ("--field-manager=pause",),
         kinds.JOB.new(applied["metadata"]["name"], world.ns, spec={"suspend": True}))
    for job in jobs:
        wait_held(world, job)


@pytest.mark.parametrize("command", [CLIENT_SIDE, FLUX], ids=" ".join)
def test_a_job_on_the_manager_keeps_its_flavor_and_its_partial_admission(world, command):
    world.queue([], flavors={world.flavor(tolerations=[TOLERATION]): {"cpu": 2}})
    manifest = world.job_manifest(cpu=1, pods=4, suspend=True, pod={"tolerations": [{**TOLERATION, "key": "own"}]},
                                  annotations={"kueue.x-k8s.io/job-min-parallelism": "1"})
    send(world, command, manifest)
    job = started(world, manifest)
    assert job["spec"]["parallelism"] == 2 and TOLERATION in job["spec"]["template"]["spec"]["tolerations"]
    send(world, command, manifest)
    assert essence(world, job)[1] == job["metadata"]["generation"]


@pytest.mark.slow
def test_no_kind_is_disturbed_and_each_can_be_stopped(world):
    world.crds.install([world.manager, world.bare], *crds_of([*JOB_KINDS, RUNTIME, CLUSTER_RUNTIME]))
    wait_served(world.davit, world.bare, *JOB_KINDS)
    world.manager.create(runtime(world.ns))
    world.nodes(world.bare, {"cpu": 500, "pods": 500})
    flavors = {world.flavor(nodeLabels={"kubernetes.io/os": "linux"}, tolerations=[TOLERATION]):
               {"cpu": 1000, "memory": "1Ti"}}
    pairs = [(framework, framework.manifest(world.name("job"), world.ns, queue))
             for queue in (world.queue([world.bare], flavors=flavors), world.queue([], flavors=flavors))
             for framework in FRAMEWORKS.values()]
    manifests = [manifest for _, manifest in pairs]

    def say(value):
        for framework, manifest in pairs:
            framework.control(manifest)["suspend"] = value

    say(True)
    jobs = [submit(world.manager, manifest) for manifest in manifests]
    before = [essence(world, started(world, job)) for job in jobs]
    for value, command in [(True, CLIENT_SIDE), (True, FLUX), (True, REPLACE), (False, REPLACE), (False, FLUX)]:
        say(value)
        send(world, command, *manifests)
        assert [essence(world, job) for job in jobs] == before, command
    say(True)
    send(world, REPLACE, *manifests)
    for job in jobs:
        eventually(lambda: condition(world.workload(job), "Evicted", "True"), f"{job['kind']} to be stopped")


@pytest.mark.slow
def test_a_hyperjob_is_not_disturbed(world):
    world.local_queue("default", world.queue([world.bare]))
    manifest = hyperjob(world, "", replicated(replicas=2))
    job = Submitted(world, manifest)
    job.wait_parts(2)
    before = job.current()
    for command in (CLIENT_SIDE, CLIENT_SIDE, FLUX, REPLACE):
        send(world, command, manifest)
        assert (job.current()["spec"], record_of(job.current())) == (before["spec"], record_of(before))
    assert job.current()["metadata"]["labels"] == {QUEUE_LABEL: "default"} and len(world.ledger.runs(job.obj)) == 2
