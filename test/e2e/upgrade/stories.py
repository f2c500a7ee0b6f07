"""The jobs that live through an upgrade.

A story is a generator with a namespace of its own. It brings its jobs into some state, waits until that state is
stored, and yields the step after which it wants to go on. Until then nothing in its namespace may change. It ends by
finishing its jobs and counting their runs. To cover another state, add a story.
"""

import enum
import json
from dataclasses import dataclass

from harness import FOREVER, GPU, Script, condition, eventually, kinds
from harness.hyperjobs import Submitted, hyperjob, record_of, replicated, task
from localfleet import devices
from localfleet.simulated_pod import PREFIX, has_ended, timestamp
from queueing import answer_check, cluster_queue, edit, evictions, hold, outside_check, priority, status


class Step(enum.Enum):
    IMPATIENT_RELEASE = "the release runs with a short timeout and a long backoff"
    RELEASE = "the release runs with its defaults"
    CRDS = "the CRDs are upgraded"
    OUTAGE = "the old manager has stopped"
    MANAGER = "the manager is upgraded"
    TIMEOUTS = "the new manager's timeouts have run out, beside old agents"
    AGENTS = "the agents are upgraded"
    ROLES = "the roles are upgraded"


@dataclass(frozen=True)
class Story:
    tell: object
    worker: str
    begins: Step


STORIES = []
WITH_AGENT, WITHOUT_AGENT, VOLCANO, DRAINED = "worker1", "worker2", "worker3", "manager"
SLOW_TO_STOP = {"script": Script(seconds=FOREVER, stop_seconds=3600), "pod": {"terminationGracePeriodSeconds": 3600}}
LOST_POLICY = "davit.dev/on-worker-lost"


def story(*workers, begins=Step.RELEASE):
    """It is told once on each of these workers."""
    return lambda tell: STORIES.extend(Story(tell, worker, begins) for worker in workers)


def running(world, ready=1, **options):
    job = world.job(**{"cpu": "100m", "pods": ready, **options})
    wait_status(world, job, ready=ready)
    return job


def wait_status(world, job, **counts):
    def shown():
        found = world.manager.refresh(job)["status"]
        assert {name: found.get(name, 0) for name in counts} == counts, found
        return True

    eventually(shown, f"{counts} on {job['metadata']['name']}")


def live_pods(world):
    return [(cluster, pod) for cluster in world.clusters for pod in cluster.list(kinds.POD, world.ns)
            if not has_ended(pod)]


def direct_pods(world, **script):
    """Change what the namespace's live Pods do."""
    for cluster, pod in live_pods(world):
        cluster.annotate(pod, {PREFIX + name.replace("_", "-"): value for name, value in script.items()})


def complete(world, *jobs):
    def ended():
        direct_pods(world, seconds="0", waiting=None)
        return all(condition(job, "Complete", "True") or condition(job, "Completed", "True")
                   for job in map(world.manager.refresh, jobs))

    eventually(ended, "the jobs to complete", timeout=60)
    for job in jobs:
        for workload in world.workloads(job):
            world.wait_condition(workload, "Finished", reason="Succeeded")


def assert_ran(world, job, copies=1, pods=1):
    assert (len(world.ledger.copies(job)), len(world.ledger.pods(job))) == (copies, pods)


def wait_stopping(world):
    eventually(lambda: any("deletionTimestamp" in pod["metadata"] for _, pod in live_pods(world)), "a Pod to stop")


# Jobs


@story(WITH_AGENT, WITHOUT_AGENT)
def running_and_waiting_for_quota(world, worker):
    world.queue([worker], quota={"cpu": "200m"})
    first, second = running(world, 2), hold(world, why="cpu")
    yield Step.ROLES
    complete(world, first, second)
    assert_ran(world, first, pods=2)
    assert_ran(world, second)


@story(WITH_AGENT)
def running_under_each_lost_worker_policy(world, worker):
    world.queue([worker])
    jobs = [running(world, annotations={LOST_POLICY: policy}) for policy in ("Move", "Wait", "Fence")]
    yield Step.ROLES
    complete(world, *jobs)
    for job in jobs:
        assert_ran(world, job)


@story(WITH_AGENT)
def running_on_a_claim_that_has_no_mapping(world, worker):
    node = worker.list(kinds.NODE)[0]["metadata"]["name"]
    for obj in (devices.device_class(), devices.resource_slice(node, [devices.gpu(0)]),
                devices.claim_template("gpu", world.ns, devices.request())):
        worker.create(obj)
    world.queue([worker])
    job = running(world, pod={"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]})
    yield Step.ROLES
    complete(world, job)
    assert_ran(world, job)


@story(WITH_AGENT)
def waiting_on_an_admission_check(world, worker):
    check = outside_check(world)
    world.queue([worker], checks=[check])
    job = world.job()
    world.wait_condition(world.workload(job), "QuotaReserved")
    yield Step.ROLES
    answer_check(world, job, check, "Ready")
    complete(world, job)
    assert_ran(world, job)


@story(WITH_AGENT, WITHOUT_AGENT)
def starting(world, worker):
    world.queue([worker])
    job = world.job(script=Script(seconds=FOREVER, waiting="ImagePullBackOff"))
    world.wait_event(job, "ImagePullBackOff")
    wait_status(world, job, active=1)
    yield Step.MANAGER
    direct_pods(world, waiting=None)
    world.wait_condition(world.workload(job), "PodsReady")
    wait_status(world, job, ready=1)
    yield Step.ROLES
    complete(world, job)
    assert_ran(world, job)


@story(WITH_AGENT, WITHOUT_AGENT)
def partly_done_with_its_quota_given_to_another(world, worker):
    world.queue([worker], quota={"cpu": "300m"})
    job = running(world, 3, completionMode="Indexed")
    world.end_pods(world.pods(job)[:2])
    wait_status(world, job, succeeded=2, ready=1)
    heir = running(world, 2)
    yield Step.ROLES
    complete(world, job, heir)
    assert_ran(world, job, pods=3)
    assert_ran(world, heir, pods=2)


@story(WITH_AGENT, WITHOUT_AGENT)
def partially_admitted(world, worker):
    world.queue([worker], quota={"cpu": "200m"})
    job = running(world, 2, pods=3, annotations={"kueue.x-k8s.io/job-min-parallelism": "1"})
    yield Step.ROLES
    complete(world, job)
    assert_ran(world, job, pods=3)


@story(WITH_AGENT, WITHOUT_AGENT)
def grown_shrunk_and_waiting_to_grow(world, worker):
    world.queue([worker], quota={"cpu": "400m"})
    shrunk, grown, growing = (running(world, pods, completions=2) for pods in (2, 1, 1))
    edit(world, shrunk, parallelism=1)
    wait_status(world, shrunk, ready=1, terminating=0)
    edit(world, grown, parallelism=2)
    wait_status(world, grown, ready=2)
    edit(world, growing, parallelism=2)
    world.wait_event(growing, "Growing")
    yield Step.ROLES
    world.finish(grown)
    wait_status(world, growing, ready=2)
    complete(world, shrunk, grown, growing)
    assert_ran(world, shrunk, pods=3)
    assert_ran(world, grown, pods=2)
    assert_ran(world, growing, pods=2)


@story(WITH_AGENT)
def suspended_and_deactivated(world, worker):
    world.queue([worker])
    suspended, deactivated = running(world), running(world)
    edit(world, suspended, suspend=True)
    edit(world, world.workload(deactivated), active=False)
    for job in (suspended, deactivated):
        world.wait_pending(job)
        wait_status(world, job, active=0)
    yield Step.ROLES
    edit(world, suspended, suspend=False)
    edit(world, world.workload(deactivated), active=True)
    complete(world, suspended, deactivated)
    for job in (suspended, deactivated):
        assert_ran(world, job, copies=2, pods=2)


@story(WITH_AGENT)
def held_by_its_queue_and_by_a_gate(world, worker):
    gate = "kueue.x-k8s.io/admission-gated-by"
    queue = cluster_queue(world, world.queue([worker]))
    edit(world, queue, stopPolicy="Hold")
    world.wait_condition(queue, "Active", "False", "Stopped")
    held = hold(world, why="stopped")
    gated = hold(world, world.queue([worker]), annotations={gate: "example.com/review"})
    yield Step.ROLES
    edit(world, queue, stopPolicy="None")
    world.manager.annotate(gated, {gate: None})
    complete(world, held, gated)
    assert_ran(world, held)
    assert_ran(world, gated)


@story(WITH_AGENT, begins=Step.IMPATIENT_RELEASE)
def backing_off(world, worker):
    world.queue([worker])
    job = world.job(script=Script(waiting="ImagePullBackOff"))
    eventually(lambda: status(world, job)["requeueState"]["count"] == 1 and "admission" not in status(world, job))
    wait_status(world, job, active=0)
    yield Step.ROLES
    world.manager.patch(world.workload(job), {"status": {"requeueState": {"requeueAt": timestamp()}}}, "status")
    complete(world, job)
    assert len(world.ledger.runs(job)) == 2 and evictions(world, job) == {"PodsReadyTimeout": 1}


@story(WITH_AGENT)
def preempted_and_requeued(world, worker):
    world.queue([worker], quota={"cpu": "100m"}, preemption={"withinClusterQueue": "LowerPriority"})
    victim = running(world)
    urgent = running(world, labels=priority(world, 10))
    wait_status(world, victim, active=0)
    yield Step.ROLES
    complete(world, urgent, victim)
    assert_ran(world, urgent)
    assert_ran(world, victim, copies=2, pods=2)


@story(WITH_AGENT, WITHOUT_AGENT)
def being_stopped_for_a_preemptor(world, worker):
    world.queue([worker], quota={"cpu": "100m"}, preemption={"withinClusterQueue": "LowerPriority"})
    victim = running(world, **SLOW_TO_STOP)
    urgent = world.job(labels=priority(world, 10))
    wait_stopping(world)
    yield Step.ROLES
    direct_pods(world, stop_seconds="0")
    complete(world, urgent, victim)
    assert world.ledger.pods(victim)[0].ended < world.ledger.copies(urgent)[0].began
    assert_ran(world, urgent)
    assert_ran(world, victim, copies=2, pods=2)


@story(WITH_AGENT)
def being_deleted(world, worker):
    world.queue([worker], quota={"cpu": "100m"})
    deleted, heir = running(world, **SLOW_TO_STOP), hold(world)
    world.manager.delete(deleted)
    wait_stopping(world)
    yield Step.ROLES
    direct_pods(world, stop_seconds="0")
    complete(world, heir)
    eventually(lambda: not world.workloads(deleted))
    assert_ran(world, deleted)


@story(WITH_AGENT, WITHOUT_AGENT)
def succeeded_and_failed_with_its_copy_kept(world, worker):
    world.queue([worker])
    succeeded, failed = world.job(seconds=0), world.job(script=Script(seconds=0, exit_code=1, log="last words"))
    for job in (succeeded, failed):
        world.wait_condition(world.workload(job), "Finished")
    world.wait_gone(succeeded)
    yield Step.ROLES
    assert "last words" in world.cli("logs", f"job/{failed['metadata']['name']}", "-n", world.ns).stdout
    assert condition(world.manager.refresh(succeeded), "Complete", "True")
    assert condition(world.manager.refresh(failed), "Failed", "True")
    assert_ran(world, succeeded)
    assert_ran(world, failed)


@story(WITH_AGENT, WITHOUT_AGENT)
def finishing_while_no_manager_runs(world, worker):
    world.queue([worker])
    job = running(world)
    yield Step.OUTAGE
    world.end_pods(world.pods(job))
    eventually(lambda: condition(world.copies(job)[0].obj, "Complete", "True"))
    yield Step.MANAGER
    world.wait_condition(job, "Complete")
    assert_ran(world, job)


@story(DRAINED)
def in_a_queue_without_workers(world, _):
    world.queue([], flavors={world.flavor(nodeLabels={"kubernetes.io/os": "linux"}): {"cpu": "300m"}})
    whole = running(world)
    partial = running(world, 2, pods=3, annotations={"kueue.x-k8s.io/job-min-parallelism": "1"})
    waiting = hold(world, why="cpu")
    yield Step.ROLES
    complete(world, whole, partial, waiting)
    assert [pod["status"]["phase"] for pod in world.manager.list(kinds.POD, world.ns)] == ["Succeeded"] * 5


@story(DRAINED)
def on_a_drained_worker(world, worker):
    state, cluster = "davit.dev/state", world.davit.cluster_object(worker)
    world.queue([worker, world.worker1])
    moved, leaving = running(world), running(world, **SLOW_TO_STOP)
    pinned = running(world, annotations={"davit.dev/clusters": worker.name})
    world.manager.annotate(cluster, {state: "Draining"})
    world.wait_running(moved, on=world.worker1)
    wait_status(world, moved, ready=1)
    world.wait_pending(pinned)
    wait_stopping(world)
    yield Step.ROLES
    direct_pods(world, stop_seconds="0")
    complete(world, moved, leaving)
    world.manager.annotate(cluster, {state: None})
    complete(world, pinned)
    assert world.ledger.runs(moved) == world.ledger.runs(leaving) == [worker.name, WITH_AGENT]
    assert world.ledger.runs(pinned) == [worker.name] * 2


# HyperJobs


def two_parts(world, queue, name="hj", **options):
    """Each of one pod, of one CPU."""
    return Submitted(world, hyperjob(world, queue, replicated(task(gpu=1, resource="cpu"), replicas=2), name=name,
                                     **options))


def started(job, parts=2):
    job.wait_parts(parts)
    job.start()
    return job


@story(WITH_AGENT)
def hyperjob_split_over_two_workers(world, _):
    manifest = hyperjob(world, world.queue(), replicated(task(gpu=8), auto=24), plugins={"env": []})
    job = started(Submitted(world, manifest))
    yield Step.ROLES
    complete(world, job.obj)
    assert sorted(world.ledger.runs(job.obj)) == [WITH_AGENT, WITHOUT_AGENT]
    assert_ran(world, job.obj, copies=2, pods=3)


@story(WITH_AGENT, WITHOUT_AGENT)
def hyperjobs_partly_done_and_waiting(world, worker):
    queue = world.queue([worker], quota={"cpu": 2})
    first = started(two_parts(world, queue))
    first.end("hj-train-0")
    second = two_parts(world, queue, "second")
    second.wait_state("second-train-0", "Pending", "cpu")
    eventually(lambda: list(first.parts()) == ["hj-train-1"] and len(world.pods(first.obj)) == 1)
    yield Step.ROLES
    complete(world, first.obj, second.obj)
    assert_ran(world, first.obj, copies=2, pods=2)
    assert_ran(world, second.obj, copies=2, pods=2)


@story(WITH_AGENT)
def hyperjob_grown_beyond_its_quota(world, worker):
    queue = world.queue([worker], quota={"cpu": 3})
    job = started(two_parts(world, queue, minAvailable=2))
    job.edit(replicas=4)
    started(job, 3)
    yield Step.ROLES
    edit(world, cluster_queue(world, queue), resourceGroups=[{"coveredResources": ["cpu"], "flavors": [
        {"name": cluster_queue(world, queue)["spec"]["resourceGroups"][0]["flavors"][0]["name"],
         "resources": [{"name": "cpu", "nominalQuota": 4}]}]}])
    started(job, 4)
    complete(world, job.obj)
    assert_ran(world, job.obj, copies=4, pods=4)


@story(WITHOUT_AGENT)
def hyperjobs_preempted_and_deactivated(world, worker):
    queue = world.queue([worker], quota={"cpu": 2}, preemption={"withinClusterQueue": "LowerPriority"})
    paused = started(two_parts(world, queue, "paused"))
    workload = edit(world, world.workload(paused.obj), active=False)
    victim = started(two_parts(world, queue, "victim"))
    urgent = started(two_parts(world, queue, "urgent", labels=priority(world, 10)))
    yield Step.ROLES
    complete(world, urgent.obj, victim.obj)
    edit(world, workload, active=True)
    complete(world, paused.obj)
    assert_ran(world, urgent.obj, copies=2, pods=2)
    assert_ran(world, victim.obj, copies=4, pods=4)
    assert_ran(world, paused.obj, copies=4, pods=4)


@story(WITH_AGENT, begins=Step.IMPATIENT_RELEASE)
def hyperjob_backing_off(world, worker):
    queue = world.queue([worker])
    squatter = worker.create(world.job_manifest("", name="hj-train-1-worker", suspend=True))
    job = two_parts(world, queue)
    job.wait_state("hj-train-0", "Pending", "Backing off")
    worker.delete(squatter)
    world.wait_gone(job.obj)
    yield Step.ROLES

    def end_backoff(obj):
        record = record_of(obj)
        record["backoff"]["until"] = timestamp()
        obj["metadata"]["annotations"]["davit.dev/parts"] = json.dumps(record)

    world.manager.update(job.obj, end_backoff)
    complete(world, job.obj)


@story(WITH_AGENT)
def hyperjobs_succeeded_and_failed(world, worker):
    queue = world.queue([worker])
    succeeded, failed = (started(two_parts(world, queue, name)) for name in ("succeeded", "failed"))
    succeeded.end()
    failed.end(phase="Failed")
    world.wait_gone(succeeded.obj)
    yield Step.ROLES
    for job, outcome in ((succeeded, "Completed"), (failed, "Failed")):
        assert condition(job.current(), outcome, "True")
        assert_ran(world, job.obj, copies=2, pods=2)


@story(VOLCANO)
def hyperjob_of_volcano_jobs(world, worker):
    job = started(Submitted(world, hyperjob(world, world.queue([worker], {GPU: 16}), replicated(replicas=2))))
    job.end("hj-train-0")
    job.wait_parts(1)
    # No Volcano makes its Pods here, so a timeout would rightly end it.
    yield Step.MANAGER
    job.end("hj-train-1")
    world.wait_condition(job.obj, "Completed")
    assert_ran(world, job.obj, copies=2, pods=0)
