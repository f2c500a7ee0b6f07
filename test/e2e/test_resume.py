"""An evicted Job keeps its finished work, as the real Job controller counts it."""

from datetime import datetime, timedelta

import pytest

from harness import Script, condition, eventually
from harness.hyperjobs import hyperjob, replicated, task
from localfleet.client import ApiError
from localfleet.simulated_pod import FOREVER, completion_index, has_ended
from queueing import cluster_queue, edit, evictions, priority

STATE = "davit.dev/state"
# A trainer that saves a checkpoint when it is told to stop, and then exits as if it had finished.
TRAINER = Script(seconds=FOREVER, stop_seconds=1, stop_exit_code=0)


def live_pods(world, job, count):
    def found():
        pods = [pod for pod in world.pods(job)
                if not has_ended(pod.obj) and "deletionTimestamp" not in pod.obj["metadata"]]
        return len(pods) == count and all(pod.obj["status"]["phase"] == "Running" for pod in pods) and pods

    return eventually(found, f"{count} running Pods")


def end_indexes(world, job, live, *indexes, exit_code=0):
    world.end_pods([pod for pod in live_pods(world, job, live) if completion_index(pod.obj) in indexes], exit_code)
    eventually(lambda: not any(entry.live for entry in world.ledger.pods(job)
                               if completion_index(entry.first) in indexes), "those Pods to end")


def indexes_started(world, job, attempt):
    return sorted(completion_index(entry.first) for entry in world.ledger.pods(job)
                  if entry.label("davit.dev/attempt").endswith(f"-{attempt}"))


def sweep(world, **spec):
    return world.job(script=TRAINER, cpu=1, completionMode="Indexed", **{"completions": 4, "parallelism": 4, **spec})


def drain(world, worker):
    world.manager.annotate(world.davit.cluster_object(worker), {STATE: "Draining"})


def test_a_drained_job_runs_only_its_other_indexes_on_the_next_worker(world):
    world.queue()
    job = sweep(world, backoffLimitPerIndex=0, backoffLimit=None)
    end_indexes(world, job, 4, 1, exit_code=1)
    eventually(lambda: world.manager.refresh(job)["status"].get("failedIndexes") == "1")
    # The drain follows at once, so these two may not have been counted yet.
    end_indexes(world, job, 3, 0, 3)
    drain(world, world.worker1)
    world.wait_running(job, on=world.worker2)
    assert indexes_started(world, job, 1) == [2]

    world.end_pods(world.pods(job))
    world.wait_condition(job, "Failed", reason="FailedIndexes")
    status = world.manager.refresh(job)["status"]
    assert [status[key] for key in ("completedIndexes", "failedIndexes", "succeeded", "failed")] == ["0,2,3", "1", 3, 1]
    assert world.ledger.runs(job) == ["worker1", "worker2"]


def test_a_preempted_job_queues_only_for_what_is_left(world):
    world.queue([world.worker1], quota={"cpu": 3}, preemption={"withinClusterQueue": "LowerPriority"})
    job = world.job(script=TRAINER, cpu=1, completions=3, parallelism=3)
    world.end_pods(live_pods(world, job, 3)[:2])
    eventually(lambda: world.manager.refresh(job)["status"].get("succeeded") == 2)
    urgent = priority(world, 100)
    whole = world.job(cpu=3, labels=urgent)
    world.wait_running(whole)
    most = world.job(cpu=2, labels=urgent)
    world.wait_pending(most)
    assert world.manager.refresh(job)["status"]["succeeded"] == 2

    world.finish(whole)
    world.wait_running(most)
    world.wait_running(job)
    status = world.finish(job)["status"]
    assert (status["succeeded"], status.get("failed")) == (3, None)
    assert len(world.ledger.pods(job)) == 4
    assert world.ledger.copies(job)[1].first["spec"]["parallelism"] == 3
    assert evictions(world, job) == {"Preempted": 1}


def test_a_suspended_job_keeps_its_indexes_through_an_edit(world):
    world.queue([world.worker1])
    job = sweep(world)
    end_indexes(world, job, 4, 0, 1)
    edit(world, job, suspend=True)
    world.wait_gone(job)
    edit(world, job, completions=5, parallelism=5)
    edit(world, job, suspend=False)
    live_pods(world, job, 3)
    assert world.finish(job)["status"]["completedIndexes"] == "0-4"
    assert indexes_started(world, job, 1) == [2, 3, 4]


def suspend_and_resume(world, job):
    edit(world, job, suspend=True)
    world.wait_gone(job)
    edit(world, job, suspend=False)


@pytest.mark.slow
def test_indexes_that_depend_on_the_admission_all_run_again(world):
    world.queue([world.worker1])
    job = sweep(world, annotations={"kueue.x-k8s.io/job-min-parallelism": "2",
                                    "kueue.x-k8s.io/job-completions-equal-parallelism": "true"})
    end_indexes(world, job, 4, 0, 1)
    suspend_and_resume(world, job)
    live_pods(world, job, 4)


@pytest.mark.slow
def test_a_resumed_job_whose_pods_are_refused_moves_on(world):
    world.queue()
    job = sweep(world, parallelism=1)
    end_indexes(world, job, 1, 0)
    eventually(lambda: world.manager.refresh(job)["status"].get("succeeded") == 1)
    world.resource_quota(world.worker1, {"requests.memory": "1Gi"})
    suspend_and_resume(world, job)
    world.wait_copy(job, on=world.worker2, timeout=60)
    assert eventually(lambda: indexes_started(world, job, 2)) == [1]


def test_a_work_queue_is_not_taken_for_finished(world):
    world.queue()
    job = world.job(script=TRAINER, completions=None, parallelism=2)
    world.end_pods(live_pods(world, job, 2)[:1])
    eventually(lambda: world.manager.refresh(job)["status"].get("succeeded") == 1)
    drain(world, world.worker1)
    world.wait_running(job, pods=2, on=world.worker2)
    assert not condition(world.manager.refresh(job), "Complete", "True")


@pytest.mark.slow
@pytest.mark.parametrize("forbidden", ["/jobs/[^/]+/status", "/jobs/"])
def test_a_worker_without_the_rights_starts_from_the_beginning(world, forbidden):
    world.queue([world.worker1])
    world.davit.proxy_worker(world.worker1).on("PATCH", forbidden).answer(403, "forbidden", "Forbidden")
    job = sweep(world)
    end_indexes(world, job, 4, 0)
    eventually(lambda: world.manager.refresh(job)["status"].get("succeeded") == 1)
    suspend_and_resume(world, job)
    live_pods(world, job, 4)
    world.wait_event(job, message="patch jobs and jobs/status")
    assert world.finish(job)["status"]["succeeded"] == 4


@pytest.mark.slow
def test_a_crash_after_each_write_on_the_worker_loses_and_repeats_nothing(world):
    """The writes are: suspend, delete, create, give the status, release."""
    world.queue([world.worker1])
    proxy = world.davit.proxy_worker(world.worker1)
    job = sweep(world, completions=6, parallelism=1)
    for index in range(5):
        end_indexes(world, job, 1, index)
        eventually(lambda: completion_index(live_pods(world, job, 1)[0].obj) == index + 1)
        crash = proxy.after_write(index + 1, world.davit.kill, "/jobs")
        world.manager.patch(world.workload(job), {"spec": {"active": False}})
        if index >= 2:
            world.wait_condition(world.workload(job), "QuotaReserved", "False")
            world.manager.patch(world.workload(job), {"spec": {"active": True}})
        crash.wait()
        crash.remove()
        eventually(lambda: not world.davit.replicas[0].running, "the crash")
        world.davit.start()
        if index < 2:
            world.wait_condition(world.workload(job), "QuotaReserved", "False")
            world.manager.patch(world.workload(job), {"spec": {"active": True}})
        assert eventually(lambda: indexes_started(world, job, index + 1)) == [index + 1]
    status = world.finish(job)["status"]
    assert (status["completedIndexes"], status["succeeded"], status.get("failed")) == ("0-5", 6, None)
    assert len(world.ledger.runs(job)) == 6


def attempts_told(world, job):
    return [entry.first["spec"]["containers"][0]["env"][0] for entry in world.ledger.pods(job)]


def test_a_job_prefers_its_last_worker_and_its_containers_know_their_attempt(world):
    world.queue()
    cordon = world.davit.cluster_object(world.worker1)
    world.manager.annotate(cordon, {STATE: "Cordoned"})
    eventually(lambda: world.davit.metric("davit_worker_state", cluster="worker1", state="Cordoned"))
    job = world.job()
    world.wait_running(job, on=world.worker2)
    world.wait_condition(world.workload(job), "PodsReady")
    world.manager.annotate(cordon, {STATE: None})
    suspend_and_resume(world, job)
    world.wait_running(job, on=world.worker2)
    assert attempts_told(world, job) == [{"name": "DAVIT_ATTEMPT", "value": number} for number in ("1", "2")]


def test_a_part_of_a_hyperjob_runs_only_the_other_pods_of_its_tasks(world):
    tasks = [task(pods=3, gpu=0, name="many"), task(pods=1, gpu=0, name="one")]
    job = world.manager.create(hyperjob(world, world.queue(), replicated(*tasks)))
    world.end_pods([pod for pod in live_pods(world, job, 4) if completion_index(pod.obj) == 0])
    live_pods(world, job, 2)
    drain(world, world.worker1)
    world.wait_running(job, pods=2, on=world.worker2)
    world.end_pods(live_pods(world, job, 2))
    world.wait_condition(job, "Completed")
    assert indexes_started(world, job, 1) == [1, 2]


def test_a_job_is_not_preempted_before_its_minimum_run_time(world):
    queue = world.queue([world.worker1], quota={"cpu": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    world.manager.annotate(cluster_queue(world, queue), {"davit.dev/min-run-time": "1h"})
    young = world.job(cpu=1)
    world.wait_running(young)
    urgent = world.job(cpu=1, labels=priority(world, 100))
    since = datetime.fromisoformat(world.wait_condition(world.workload(young), "QuotaReserved")["lastTransitionTime"])
    world.wait_pending(urgent, f"protected until {since + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}")

    world.manager.annotate(cluster_queue(world, queue), {"davit.dev/min-run-time": "4s"})
    world.wait_running(urgent)
    preempted = world.wait_condition(world.workload(young), "Evicted")["lastTransitionTime"]
    assert datetime.fromisoformat(preempted) - since >= timedelta(seconds=4)
    with pytest.raises(ApiError, match="is not a duration such as 30m"):
        world.manager.annotate(cluster_queue(world, queue), {"davit.dev/min-run-time": "soon"})
