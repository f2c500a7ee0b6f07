"""What the webhook does with batch Jobs, whose rules all kinds share."""

import pytest

from harness import MANAGED_BY, QUEUE_LABEL, ApiError, Kind, eventually, kinds, objects, pod_template
from harness.frameworks import crds_of
from harness.hyperjobs import Submitted, hyperjob, replicated

KUEUE = "kueue.x-k8s.io/"
MARKS = {"davit.dev/origin": "any", "davit.dev/attempt": "any-0"}
EDITS_JOBS = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "patch"]}


def dry_run(world, queue=None, **options):
    return world.manager.submit(world.job_manifest(queue, **options), dry_run=True)


def control(job):
    return job["metadata"].get("labels", {}).get(QUEUE_LABEL), job["spec"]["suspend"], job["spec"].get("managedBy")


def refused(message, action, *args, **options):
    with pytest.raises(ApiError) as refusal:
        action(*args, **options)
    assert message in refusal.value.message


def test_jobs_are_defaulted_by_their_queue_and_others_left_alone(world):
    sends, keeps = world.queue([world.bare]), world.queue([])
    assert control(dry_run(world, sends).json) == (sends, True, MANAGED_BY)
    assert control(dry_run(world, sends, managedBy="kubernetes.io/job-controller").json) == (sends, True, MANAGED_BY)
    assert control(dry_run(world, keeps).json) == (keeps, True, None)
    assert control(dry_run(world, "").json) == (None, False, None)
    assert control(dry_run(world, sends, namespace="kube-system").json) == (sends, False, None)
    assert not dry_run(world, sends).warnings

    world.local_queue("default", sends)
    eventually(lambda: control(dry_run(world, "").json) == ("default", True, MANAGED_BY), "the default queue")
    assert control(dry_run(world, "", managedBy="example.com/other").json) == (None, False, "example.com/other")


def test_a_job_is_refused_while_its_queue_cannot_be_read(world):
    """Accepted without managedBy, it could never run."""
    outage = world.davit.proxy_manager().on("GET", "/localqueues/unread").answer(500, "storage is away")
    eventually(lambda: dry_run(world, "absent"))
    refused("cannot read the job's queue", dry_run, world, "unread")
    outage.remove()
    assert "does not exist" in dry_run(world, "unread").warnings[0]


def test_what_will_not_work_draws_a_warning(world):
    sends, keeps = world.queue([world.bare]), world.queue([])
    for queue, options, warning in [
        ("later", {}, 'LocalQueue "later" does not exist, so the job waits. If that queue sends jobs to workers'),
        (sends, {"managedBy": "example.com/other"}, "the job will not run"),
        (keeps, {"managedBy": MANAGED_BY}, "sends no jobs to workers"),
        (sends, {"annotations": {"davit.dev/clusters": "worker1"}}, "worker1 is not a worker of this queue"),
        (sends, {"annotations": {"davit.dev/cluster": "worker3"}}, "davit.dev/cluster has no effect"),
        (sends, {"labels": {"davit.dev/gang-scheduler": "any"}}, "it belongs in metadata.annotations"),
        (sends, {"labels": {f"{KUEUE}priority-class": "none"}}, 'WorkloadPriorityClass "none" does not exist'),
        (keeps, {"annotations": {"davit.dev/on-worker-lost": "Wait"}}, "runs its jobs on the manager"),
    ]:
        assert warning in "\n".join(dry_run(world, queue, **options).warnings)


def test_bad_labels_and_annotations_are_refused_by_name(world):
    world.queue([world.bare])
    for section, key, value in [("labels", QUEUE_LABEL, "Not_A_Name"), ("labels", f"{KUEUE}max-exec-time-seconds", "0"),
                                ("annotations", f"{KUEUE}job-min-parallelism", "9"),
                                ("annotations", "davit.dev/on-worker-lost", "move"),
                                ("annotations", "davit.dev/clusters", " , "),
                                ("annotations", "davit.dev/copy-dependencies", "yes")]:
        refused(f"metadata.{section}[{key}]: must be", dry_run, world, **{section: {key: value}})


def test_the_queue_changes_only_while_suspended(world):
    keeps, other, first = world.queue([]), world.queue([world.worker1]), world.queue([world.bare])
    job = world.job(first)
    world.wait_copy(job, on=world.bare)
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])

    def relabel(queue):
        return world.manager.patch(job, {"metadata": {"labels": {QUEUE_LABEL: queue}}})

    refused("cannot change while the job runs; suspend it first", relabel, other)
    world.manager.patch(job, {"spec": {"suspend": True}})
    world.wait_gone(job)
    refused("cannot be removed", relabel, None)
    refused("runs its jobs on the manager", relabel, keeps)
    relabel(other)
    world.manager.patch(job, {"spec": {"suspend": False}})
    world.wait_copy(job, on=world.worker1)


def test_a_tenant_cannot_forge_davits_marks(world):
    queue = world.queue([world.bare], quota={"cpu": 0})
    world.local_queue("default", queue)
    eventually(lambda: dry_run(world, "").json["spec"]["suspend"], "the default queue")
    tenant = world.user(EDITS_JOBS).client
    refused("copies", tenant.create, world.job_manifest("", labels=MARKS))
    refused("labels[davit.dev/origin]: Davit sets this label", tenant.create, world.job_manifest(queue, labels=MARKS))
    hidden = world.job_manifest(queue)
    hidden["spec"]["template"]["metadata"]["labels"] = MARKS
    refused("Davit sets this label", tenant.create, hidden)

    job = tenant.create(world.job_manifest(queue, annotations={"davit.dev/started": "v1 x-0 worker3"}))
    assert "davit.dev/started" not in job["metadata"].get("annotations", {})
    refused("workloads", tenant.annotate, job, {"davit.dev/started": "v1 x-0 worker3"})
    refused("Davit sets this label", tenant.patch, job, {"metadata": {"labels": {**MARKS, QUEUE_LABEL: None}}})

    dispatcher = world.user(EDITS_JOBS, {"apiGroups": ["davit.dev"], "resources": ["copies"], "verbs": ["create"]})
    copy = dispatcher.client.submit(world.job_manifest("", labels=MARKS), dry_run=True).json
    assert control(copy) == (None, False, None)


def test_a_cron_jobs_job_runs_on_a_worker(world):
    queue = world.queue([world.bare])
    cron = world.manager.create(kinds.CRON_JOB.new("nightly", world.ns, spec={
        "schedule": "0 0 1 1 *",
        "jobTemplate": {"metadata": {"labels": {QUEUE_LABEL: queue}}, "spec": {"template": pod_template()}}}))
    # A missed run makes the controller act at once.
    world.manager.set_status(cron, {"lastScheduleTime": "2020-01-01T00:00:00Z"})
    job = eventually(lambda: world.manager.list(kinds.JOB, world.ns)[0], "the CronJob's Job")
    assert "ownerReferences" not in world.wait_copy(job).obj["metadata"]
    world.finish(job)
    eventually(lambda: world.manager.refresh(cron)["status"]["lastSuccessfulTime"], "the CronJob to see the result")


def test_what_davit_does_not_implement_draws_a_warning(world):
    queue = world.queue([world.bare])
    task_template = pod_template(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    task_template["metadata"]["annotations"][f"{KUEUE}podset-preferred-topology"] = "example.com/rack"
    for manifest in (objects.job("asks", world.ns, queue, task_template),
                     hyperjob(world, queue, replicated({"name": "worker", "replicas": 1, "template": task_template}))):
        claims, topology = sorted(world.manager.submit(manifest, dry_run=True).warnings, reverse=True)
        assert "podset-preferred-topology has no effect" in topology and "Template one does not exist" in claims


@pytest.mark.slow
def test_a_queue_label_that_puts_nothing_in_a_queue_draws_a_warning_and_never_blocks(world):
    label = {QUEUE_LABEL: world.queue([world.bare])}
    old_mpi_job, unknown = Kind("kubeflow.org/v1", "MPIJob"), Kind("example.com/v1", "Notebook")
    world.crds.install(world.manager, *crds_of([old_mpi_job, unknown]))

    def template(labels):
        return {"metadata": {"labels": {"app": "a", **labels}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}

    def app(kind, labels, inner, namespace=world.ns):
        return Kind("apps/v1", kind).new("a", namespace, labels=labels,
                                         spec={"selector": {"matchLabels": {"app": "a"}}, "template": template(inner)})

    def cron_job(labels, inner):
        return kinds.CRON_JOB.new("a", world.ns, labels=labels, spec={
            "schedule": "0 0 1 1 *",
            "jobTemplate": {"metadata": {"labels": inner}, "spec": {"template": pod_template()}}})

    pod = kinds.POD.new("a", world.ns, labels=label, spec=template({})["spec"])
    misplaced = world.job_manifest("", labels={"team": "a"})
    misplaced["spec"]["template"]["metadata"]["labels"] = label
    outsiders = [(app("DaemonSet", label, {}), "kind DaemonSet"), (app("ReplicaSet", {}, label), "kind ReplicaSet"),
                 (cron_job(label, {}), "spec.jobTemplate"),
                 (old_mpi_job.new("a", world.ns, labels=label), "kind MPIJob of kubeflow.org/v1"),
                 (unknown.new("a", world.ns, labels=label), "kind Notebook"), (misplaced, "own metadata.labels")]
    for manifest, warning in outsiders + [(world.job_manifest(labels=label, queue="", namespace="kube-system"),
                                           "does not manage namespace kube-system"),
                                          (app("Deployment", label, {}, "kube-system"), "does not manage this")]:
        assert warning in "".join(world.manager.submit(manifest, dry_run=True).warnings)
    child = {**pod, "metadata": {**pod["metadata"], "ownerReferences": [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "1", "controller": True}]}}
    for manifest in (child, cron_job(label, label), app("Deployment", {}, {}), hyperjob(world, label[QUEUE_LABEL],
                     replicated()), kinds.SECRET.new("a", world.ns, labels=label), pod, app("StatefulSet", {}, label)):
        assert world.manager.submit(manifest, dry_run=True).warnings == []

    world.davit.kill()
    for manifest, _ in outsiders:
        assert world.manager.submit(manifest, dry_run=True).warnings == []


def padding(room):
    """Annotations that leave this many bytes."""
    return {"pad": "x" * (256 * 1024 - len("pad") - room)}


def test_a_job_must_leave_room_for_what_davit_adds(world):
    world.queue([world.bare])
    refused("metadata.annotations: too large", dry_run, world, annotations=padding(70))
    refused("and the limit is 1572864", dry_run, world, pod={"volumes": [
        {"name": "v", "csi": {"driver": "example.com", "volumeAttributes": {"data": "x" * 1530 * 1024}}}]})
    gang = world.job_manifest(annotations={"davit.dev/gang-scheduler": "any"},
                              pod={"tolerations": [{"key": f"{'d' * 60}.example/{'k' * 60}{index}", "value": "v" * 60}
                                                   for index in range(64)]})
    gang["spec"]["template"]["metadata"]["annotations"] = padding(10000)
    refused("a template's annotations in the job's copy: too large", world.manager.create, gang)

    job = world.job(annotations=padding(600))
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
    refused("metadata.annotations: too large", world.manager.annotate, job, {"more": "x" * 200})
    world.finish(job)


@pytest.mark.slow
def test_a_hyperjob_must_leave_room_for_its_record(world):
    queue = world.queue([world.bare])
    refused("metadata.annotations: too large", world.manager.create,
            hyperjob(world, queue, replicated(replicas=20), annotations=padding(4000)))
    job = Submitted(world, hyperjob(world, queue, replicated(replicas=2), annotations=padding(4000)))
    job.wait_parts(2)
    refused("metadata.annotations: too large", world.manager.update, job.obj,
            lambda current: current["spec"]["replicatedJobs"][0].update(replicas=20))
    job.end()
    world.wait_condition(job.obj, "Completed")
