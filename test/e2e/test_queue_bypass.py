"""No edit, and no label that comes late, gives a queued job Pods on the manager that it has no quota for."""

import contextlib

import pytest

from harness import MANAGED_BY, QUEUE_LABEL, ApiError, eventually, kinds
from harness.frameworks import CLUSTER_RUNTIME, FRAMEWORKS, JOB_KINDS, JOB_SET, RUNTIME, crds_of, runtime, submit
from harness.hyperjobs import hyperjob, replicated
from harness.leftovers import Leftovers
from localfleet.watch import Watch
from policy_webhook import policy_webhook

EDITS_JOBS = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "patch"]}
RESUME = {"spec": {"suspend": False}}


@pytest.fixture
def pods_made(world):
    """Counts the Pods that were ever created on the manager, in the test's namespace."""
    seen = set()
    with contextlib.closing(Watch(world.manager, kinds.POD, lambda pod, _: seen.add(
            (pod["metadata"]["namespace"], pod["metadata"]["uid"])))) as watch:
        yield lambda: eventually(watch.caught_up) and [namespace for namespace, _ in seen.copy()].count(world.ns)


def wait_active(world, job, pods):
    eventually(lambda: world.manager.refresh(job)["status"].get("active", 0) == pods, f"{pods} active Pods")


def set_queue(queue):
    return {"metadata": {"labels": {QUEUE_LABEL: queue}}}


def add_queue_label(queue):
    return [{"op": "add", "path": "/metadata/labels/" + QUEUE_LABEL.replace("/", "~1"), "value": queue}]


def test_a_waiting_job_is_started_by_no_edit(world, pods_made):
    other, queue = world.queue([], quota={"cpu": 0}), world.queue([], quota={"cpu": 0})
    tenant = world.user(EDITS_JOBS).client
    job = world.job(queue)
    world.wait_pending(job)
    for edit in (RESUME, {"spec": {"suspend": None}}, {**RESUME, **set_queue(other)}):
        assert tenant.patch(job, edit)["spec"]["suspend"]
    for edit in (set_queue(None), {**RESUME, **set_queue(None)}):
        with pytest.raises(ApiError, match="cannot be removed"):
            tenant.patch(job, edit)
    unqueued = world.job("", suspend=True)
    assert tenant.patch(unqueued, {**RESUME, **set_queue(queue)})["spec"]["suspend"]
    world.wait_pending(unqueued)
    assert pods_made() == 0


@pytest.mark.slow
def test_a_resumed_job_waits_for_the_quota_that_it_gave_up(world, pods_made):
    world.queue([], quota={"cpu": 1})
    tenant = world.user(EDITS_JOBS).client
    job = world.job(cpu=1)
    wait_active(world, job, 1)
    successor = world.job(cpu=1)
    tenant.patch(job, {"spec": {"suspend": True}})
    wait_active(world, successor, 1)
    assert tenant.patch(job, RESUME)["spec"]["suspend"]
    world.wait_pending(job, "quota")
    assert pods_made() == 2
    world.manager.delete(successor)
    wait_active(world, job, 1)


def test_a_running_job_grows_only_through_its_queue(world, pods_made, tmp_path):
    world.queue([], quota={"cpu": 2})
    tenant = world.user(EDITS_JOBS).client
    job = world.job(cpu=1, completions=9)
    wait_active(world, job, 1)
    with policy_webhook(world, tmp_path, [{"op": "add", "path": "/metadata/annotations/seen", "value": "$UID"}]):
        assert tenant.patch(job, {"spec": {"parallelism": 3}})["spec"]["suspend"]
    eventually(lambda: world.workload(job)["spec"]["podSets"][0]["count"] == 3)
    world.wait_pending(job, "quota")
    assert pods_made() == 1
    tenant.patch(job, {"spec": {"parallelism": 2}})
    wait_active(world, job, 2)


def test_a_job_that_kueue_admitted_grows_only_through_its_queue(world, pods_made):
    queue = world.queue([], quota={"cpu": 2})
    job = world.job(cpu=1, completions=9)
    wait_active(world, job, 1)
    left = Leftovers(world, queue)
    left.stop_davit()
    world.manager.patch(world.workload(job), {"metadata": {"labels": {"davit.dev/format": None}}})
    left.start_davit()
    world.manager.patch(job, {"spec": {"parallelism": 3}})
    eventually(lambda: world.workload(job)["spec"]["podSets"][0]["count"] == 3)
    assert "quota" in world.wait_pending(job) and pods_made() == 1


def test_a_job_admitted_in_part_cannot_take_the_rest(world):
    world.queue([], quota={"cpu": 1})
    job = world.job(cpu=1, pods=3, annotations={"kueue.x-k8s.io/job-min-parallelism": "1"})
    wait_active(world, job, 1)
    with pytest.raises(ApiError, match="keeps the pods that it was admitted with"):
        world.manager.patch(job, {"spec": {"parallelism": 3}})


@pytest.mark.slow
def test_a_running_job_is_scaled_only_within_its_quota(world):
    framework = FRAMEWORKS["PyTorchJob"]
    [crd] = crds_of([framework.kind])
    crd["spec"]["versions"][0]["subresources"]["scale"] = {
        "specReplicasPath": ".spec.pytorchReplicaSpecs.Worker.replicas", "statusReplicasPath": ".status.replicas"}
    world.crds.install(world.manager, crd)
    queue = world.queue([])
    autoscaled = {"elasticPolicy": {"minReplicas": 2, "maxReplicas": 4, "metrics": [{"type": "Resource"}]}}
    fixed, elastic = (submit(world.manager, framework.manifest(name, world.ns, queue, **spec))
                      for name, spec in (("fixed", {}), ("elastic", autoscaled)))
    outsider = framework.manifest("outsider", world.ns, "")
    del outsider["metadata"]["labels"]
    for job, replicas in (fixed, 3), (elastic, 5):
        eventually(lambda: not framework.control(world.manager.refresh(job))["suspend"], "the job to start")
        with pytest.raises(ApiError, match="holds no quota for that many pods"):
            world.manager.patch(job, {"spec": {"replicas": replicas}}, "scale")
    for job in elastic, world.manager.create(outsider):
        assert world.manager.patch(job, {"spec": {"replicas": 4}}, "scale")["spec"]["replicas"] == 4


@pytest.mark.slow
def test_only_its_parents_operator_starts_grows_or_frees_a_child(world):
    queue = world.queue([], quota={"cpu": 0})
    world.crds.install(world.manager, *crds_of([JOB_SET]))
    parent = submit(world.manager, FRAMEWORKS["JobSet"].manifest("parent", world.ns, queue))
    manifest = world.job_manifest(queue, suspend=True, completions=9)
    manifest["metadata"]["ownerReferences"] = [{"apiVersion": JOB_SET.api_version, "kind": "JobSet", "name": "parent",
                                                "uid": parent["metadata"]["uid"], "controller": True}]
    child, tenant = world.manager.create(manifest), world.user(EDITS_JOBS).client
    for edit in (RESUME, {"spec": {"parallelism": 9}}, {"metadata": {"ownerReferences": None}}, set_queue(None)):
        with pytest.raises(ApiError, match="may not update jobsets"):
            tenant.patch(child, edit)
    tenant.annotate(child, {"note": "harmless"})
    assert not world.manager.patch(child, RESUME)["spec"]["suspend"]


@pytest.mark.slow
@pytest.mark.davit(config={"integrations": {"externalFrameworks": ["Study.v1.example.com"]}})
def test_the_jobs_of_an_external_framework_are_left_to_its_controller(world):
    queue = world.queue([], quota={"cpu": 0})

    def child_of(kind):
        manifest = world.job_manifest(queue)
        manifest["metadata"]["ownerReferences"] = [
            {"apiVersion": "example.com/v1", "kind": kind, "name": "parent", "uid": "1", "controller": True}]
        return manifest

    with pytest.raises(ApiError, match="may not update studies"):
        world.user(EDITS_JOBS).client.create(child_of("Study"))
    controller = world.user(EDITS_JOBS, {"apiGroups": ["example.com"], "resources": ["studies/status"],
                                         "verbs": ["update"]})
    child, other = controller.client.create(child_of("Study")), controller.client.create(child_of("Trial"))
    world.wait_pending(other)
    assert not world.manager.refresh(child)["spec"]["suspend"] and not world.workloads(child)


def test_a_label_that_a_later_webhook_adds_queues_the_job(world, pods_made, tmp_path):
    with policy_webhook(world, tmp_path, add_queue_label(world.queue([world.bare])), [kinds.HYPER_JOB]):
        job = world.job("", labels={"team": "vision"})
        assert (job["spec"]["suspend"], job["spec"]["managedBy"]) == (True, MANAGED_BY)
        world.finish(job)
        with pytest.raises(ApiError, match="replicatedJobs"):
            world.manager.create(hyperjob(world, "", replicated(static=7)))
        reply = world.manager.submit(hyperjob(world, "", replicated()))
        assert world.wait_copy(reply.json) and not reply.warnings
    assert pods_made() == 0


@pytest.mark.slow
def test_a_later_webhook_may_replace_the_default_queue(world, tmp_path):
    world.local_queue("default", world.queue([world.bare]))
    with policy_webhook(world, tmp_path, add_queue_label(world.queue([]))):
        eventually(lambda: world.ns in str(world.manager.get(kinds.MUTATING_WEBHOOKS, "davit")))
        wait_active(world, world.job(""), 1)


@pytest.mark.slow
def test_a_label_that_comes_too_late_is_refused(world, tmp_path):
    queue = world.queue([world.bare])
    running, suspended = world.job(""), world.job("", suspend=True)
    with pytest.raises(ApiError, match="already runs outside any queue"):
        world.manager.patch(running, set_queue(queue))
    with pytest.raises(ApiError, match="submit the job anew"):
        world.manager.patch(suspended, set_queue(queue))
    with policy_webhook(world, tmp_path, add_queue_label(queue)):
        with pytest.raises(ApiError, match="already runs outside any queue"):
            world.manager.annotate(running, {"any": "edit"})
        world.davit.kill()
        with pytest.raises(ApiError, match='failed calling webhook "late-queued-jobs'):
            world.job("")


@pytest.mark.slow
def test_a_default_queue_that_the_watch_has_not_shown_yet_takes_the_job(world, pods_made):
    proxy = world.davit.proxy_manager()
    queue = world.queue([world.bare])
    proxy.pause_watches("/localqueues")
    world.local_queue("default", queue, wait=False)
    job = world.job("")
    proxy.resume_watches()
    world.finish(job)
    assert pods_made() == 0


@pytest.mark.davit(config={"manageJobsWithoutQueueName": True})
@pytest.mark.slow
def test_where_every_job_is_managed_none_starts_while_the_manager_is_down(world):
    eventually(lambda: "default-queue-jobs" in str(world.manager.get(kinds.MUTATING_WEBHOOKS, "davit")))
    world.davit.kill()
    with pytest.raises(ApiError, match="failed calling webhook"):
        world.job("")
    world.manager.submit(world.job_manifest("", namespace="kube-system"), dry_run=True)


@pytest.mark.slow
def test_every_kind_is_held_back(world, tmp_path):
    world.crds.install(world.manager, *crds_of([*JOB_KINDS, RUNTIME, CLUSTER_RUNTIME]))
    world.manager.create(runtime(world.ns))
    sends, keeps = world.queue([world.bare]), world.queue([], quota={"cpu": 0})
    for framework in FRAMEWORKS.values():
        job = submit(world.manager, framework.manifest("waits", world.ns, keeps))
        resumed = world.manager.update(job, lambda current: framework.control(current).update(suspend=False))
        assert framework.control(resumed)["suspend"], framework
    with policy_webhook(world, tmp_path, add_queue_label(sends), JOB_KINDS):
        for framework in FRAMEWORKS.values():
            manifest = framework.manifest("late", world.ns, "")
            del manifest["metadata"]["labels"]
            control = framework.control(world.manager.submit(manifest, dry_run=True).json)
            assert (control["suspend"], control["managedBy"]) == (True, MANAGED_BY), framework
