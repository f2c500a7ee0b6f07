"""The life of a batch Job, from the manager to a worker and back."""

import pytest

from harness import (ATTEMPT, JOB_UID, MANAGED_BY, ORIGIN, Script, condition, consistently, eventually, job_status,
                     kinds)


def reserving(world, queue):
    return world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"].get("reservingWorkloads")


def test_a_job_runs_on_a_worker_and_its_result_comes_back(world):
    world.queue()
    job = world.job(pods=2)
    assert job["spec"]["suspend"] and job["spec"]["managedBy"] == MANAGED_BY

    copy = world.wait_running(job, 2, on=world.worker1).obj
    workload = world.workload(job)
    assert workload["status"]["clusterName"] == "worker1"
    assert [copy["metadata"]["labels"][key] for key in (ORIGIN, JOB_UID, ATTEMPT)] == [
        world.davit.origin, job["metadata"]["uid"], workload["metadata"]["uid"] + "-0"]
    assert "managedBy" not in copy["spec"] and "ownerReferences" not in copy["metadata"]
    eventually(lambda: world.manager.refresh(job)["status"]["ready"] == 2)
    world.wait_condition(workload, "PodsReady")
    world.wait_event(job, "Admitted", "worker1")

    done = world.finish(job)
    assert done["status"]["succeeded"] == 2 and not done["spec"]["suspend"]
    assert "finalizers" not in done["metadata"]
    world.wait_condition(workload, "Finished", reason="Succeeded")
    assert len(world.pods(job)) == 2 and world.ledger.runs(job) == ["worker1"]
    assert world.manager.list(kinds.POD, world.ns) == []


def test_a_failure_comes_back_and_its_copy_is_kept_until_the_job_goes(world):
    queue = world.queue([world.bare])
    job = world.job()
    world.finish(job, exit_code=1)
    world.wait_condition(world.workload(job), "Finished", reason="Failed")
    eventually(lambda: reserving(world, queue) == 0)
    assert len(world.copies(job)) == 1
    world.manager.delete(job)
    world.wait_gone(job)


def test_jobs_wait_for_quota_and_say_so(world):
    world.queue([world.bare], quota={"cpu": 3})
    first = world.job(cpu=2)
    world.wait_copy(first)
    second = world.job(cpu=2)
    message = world.wait_pending(second, "cpu")
    world.wait_event(second, "Pending", message)
    assert world.copies(second) == []
    world.wait_condition(second, "Suspended")
    assert "Suspended" in world.manager.kubectl("get", "job", second["metadata"]["name"], "-n", world.ns).stdout
    world.finish(first)
    world.finish(second)


def test_a_job_without_a_label_uses_the_default_queue(world):
    world.local_queue("default", world.queue([world.bare]))
    job = world.job("")
    world.finish(job)
    assert world.workload(job)["spec"]["queueName"] == "default"


def test_a_job_that_already_carries_managed_by_works(world):
    world.queue([world.bare])
    world.finish(world.job(managedBy=MANAGED_BY))


def test_other_jobs_are_never_touched(world):
    world.queue([world.bare])
    plain = world.job("", seconds=0)
    foreign = world.job("", managedBy="example.com/other")
    assert not plain["spec"]["suspend"] and "managedBy" not in plain["spec"]
    world.finish(world.job())
    world.wait_condition(plain, "Complete")
    assert world.manager.refresh(foreign) == foreign
    assert world.workloads(plain) == world.workloads(foreign) == world.ledger.copies(plain) == []


def test_a_missing_queue_is_named_and_the_job_starts_once_it_exists(world):
    queue = world.queue([world.bare])
    job = world.job("later", managedBy=MANAGED_BY)
    world.wait_pending(job, 'LocalQueue "later" does not exist')
    world.wait_event(job, "Pending", "create it")
    world.local_queue("later", queue)
    world.finish(job)


def test_a_missing_priority_class_is_named(world):
    world.queue([world.bare])
    name = world.name("priority")
    job = world.job(labels={"kueue.x-k8s.io/priority-class": name})
    world.wait_event(job, "CannotQueue", name)
    world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(name, value=7))
    world.finish(job)
    assert world.workload(job)["spec"]["priority"] == 7


@pytest.mark.parametrize("policy", ["Background", "Foreground", "Orphan"])
def test_deleting_the_original_stops_the_copy_and_its_pods(world, policy):
    queue = world.queue()
    job = world.job()
    world.wait_running(job)
    world.manager.delete(job, propagationPolicy=policy)
    world.wait_gone(job)
    eventually(lambda: world.manager.list(kinds.WORKLOAD, world.ns) == [] and reserving(world, queue) == 0)


def test_suspending_stops_the_copy_and_resuming_queues_again(world):
    queue = world.queue()
    job = world.job(script=Script(seconds=1e9, stop_seconds=1))
    world.wait_running(job)
    eventually(lambda: world.manager.refresh(job)["status"]["active"] == 1)
    world.manager.patch(job, {"spec": {"suspend": True}})
    world.wait_condition(world.workload(job), "QuotaReserved", "False", reason="OnHold")
    assert world.copies(job) == world.pods(job) == []
    eventually(lambda: reserving(world, queue) == 0 and not world.manager.refresh(job)["status"].get("active"))

    world.manager.patch(job, {"spec": {"suspend": False}})
    world.finish(job)
    assert len(world.ledger.runs(job)) == 2


def test_a_job_cannot_skip_its_queue_by_unsuspending(world):
    world.queue([world.bare], quota={"cpu": 1})
    job = world.job(cpu=2)
    world.wait_pending(job)
    world.manager.patch(job, {"spec": {"suspend": False}})
    eventually(lambda: world.manager.refresh(job)["spec"]["suspend"])
    assert world.ledger.runs(job) == []


@pytest.mark.parametrize("by_force", [False, True])
def test_deleting_the_workload_requeues_without_overlap(world, by_force):
    world.queue()
    job = world.job(script=Script(seconds=1e9, stop_seconds=1))
    world.wait_running(job)
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
    first = world.workload(job)
    if by_force:
        world.manager.patch(first, {"metadata": {"finalizers": None}})
    world.manager.delete(first)
    eventually(lambda: len(world.ledger.runs(job)) == 2)
    world.finish(job)
    assert world.workload(job)["metadata"]["uid"] != first["metadata"]["uid"]


def test_a_job_of_the_same_name_gets_a_copy_of_its_own(world):
    world.queue([world.bare])
    first = world.job(name="again")
    world.finish(first, exit_code=1)
    world.manager.delete(first)
    second = world.job(name="again")
    world.finish(second)
    assert world.ledger.runs(first) == world.ledger.runs(second) == ["worker3"]


def test_a_prebuilt_workload_is_used(world):
    queue = world.queue([world.bare])
    manifest = world.job_manifest(annotations={"kueue.x-k8s.io/prebuilt-workload-name": "mine"})
    world.manager.create(kinds.WORKLOAD.new("mine", world.ns, spec={
        "queueName": queue, "podSets": [{"name": "main", "count": 1, "template": manifest["spec"]["template"]}]}))
    job = world.manager.create(manifest)
    world.finish(job)
    assert [each["metadata"]["name"] for each in world.manager.list(kinds.WORKLOAD, world.ns)] == ["mine"]


def test_a_finished_job_is_never_revived(world):
    world.queue([world.bare])
    job = world.job()
    done = world.finish(job, exit_code=1)
    world.wait_condition(world.workload(job), "Finished")
    world.bare.delete(world.wait_copy(job).obj)
    world.manager.delete(world.workload(job))
    world.davit.restart()
    world.finish(world.job())
    assert world.manager.refresh(job)["status"] == done["status"]
    assert world.workloads(job) == [] and world.ledger.runs(job) == ["worker3"]


def test_a_removed_copy_is_requeued_at_once(world):
    world.queue([world.worker1])
    job = world.job(script=Script(seconds=1e9, stop_seconds=1))
    copy = world.wait_running(job)
    copy.cluster.delete(copy.obj)
    world.wait_event(job, "CopyLost", "worker1")
    eventually(lambda: len(world.ledger.runs(job)) == 2)
    world.finish(job)
    assert world.ledger.runs(job) == ["worker1", "worker1"]


def test_a_copy_that_ends_while_the_original_is_suspended_still_reports(world):
    world.queue([world.bare])
    unsuspend = world.davit.proxy_manager().on("PATCH", "/jobs/").hold()
    job = world.job()
    world.report(world.wait_copy(job), "Complete")
    unsuspend.wait()
    unsuspend.remove()
    world.wait_condition(job, "Complete")
    assert world.manager.refresh(job)["status"]["succeeded"] == 1


@pytest.mark.parametrize("state", ["Complete", "Failed"])
@pytest.mark.slow
def test_a_final_condition_without_its_interim_one_is_mended(world, state):
    world.queue([world.bare])
    job = world.job()
    copy = world.wait_copy(job)
    status = job_status(copy.obj, state)
    world.report(copy, "Running")
    # The worker's own API server would refuse this status, so it is altered on its way to the manager.
    world.davit.agent(world.bare).terminate()
    world.davit.proxy_worker(world.bare).rewrite(status["conditions"][0]["type"].encode(), b"SomethingElse")
    world.davit.wait_agent(world.bare, False)
    world.report(copy, state)
    world.wait_condition(job, state)
    assert condition(world.manager.refresh(job), status["conditions"][0]["type"], "True")


def test_a_name_that_is_taken_is_left_alone(world):
    queue = world.queue([world.bare, world.worker1])
    theirs = world.bare.create(world.job_manifest("", name="taken"))
    job = world.job(name="taken")
    world.wait_event(job, "CopyRefused", "already exists there")
    world.wait_copy(job, on=world.worker1)
    world.finish(job)
    assert world.bare.refresh(theirs) == theirs
    eventually(lambda: reserving(world, queue) == 0)


def test_a_worker_that_refuses_is_passed_over_and_retried(world):
    namespace = world.namespace([world.manager, world.worker2])
    world.queue([world.bare, world.worker2], namespace=namespace)
    job = world.job(namespace=namespace)
    world.wait_copy(job, on=world.worker2)
    world.wait_event(job, "CopyRefused", f'namespaces "{namespace}" not found')

    pinned = world.job(namespace=namespace, annotations={"davit.dev/clusters": "worker3"})
    world.wait_pending(pinned, "not found")
    world.bare.create(kinds.NAMESPACE.new(namespace))
    world.finish(pinned)


@pytest.mark.slow
def test_a_worker_whose_webhook_is_broken_is_passed_over(world):
    world.queue([world.bare, world.worker1])
    world.davit.proxy_worker(world.bare).on("POST", "/jobs$").answer(500, "failed calling webhook")
    job = world.job()
    world.wait_event(job, "CopyRefused", "failed calling webhook")
    world.wait_copy(job, on=world.worker1)


def test_a_copy_that_its_worker_stops_is_no_result(world):
    world.queue([world.worker1])
    job = world.job()
    copy = world.wait_running(job)
    world.wait_condition(world.workload(job), "PodsReady")
    copy.cluster.patch(copy.obj, {"spec": {"suspend": True}})
    world.wait_event(job, "CopySuspended", "worker1")
    eventually(lambda: len(world.ledger.runs(job)) == 2)
    assert not condition(world.manager.refresh(job), "Complete", "True")
    world.finish(job)


def test_a_preempted_copy_stops_before_another_starts(world):
    world.queue(quota={"cpu": 2}, preemption={"withinClusterQueue": "LowerPriority"})
    high = world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(world.name("high"), value=10))["metadata"]["name"]
    victim = world.job(cpu=2, script=Script(seconds=1e9, stop_seconds=1))
    world.wait_running(victim)
    urgent = world.job(cpu=2, labels={"kueue.x-k8s.io/priority-class": high})
    world.wait_event(victim, "Preempted")
    world.finish(urgent)
    assert world.ledger.pods(victim)[0].ended < world.ledger.copies(urgent)[0].began
    world.finish(victim)
    assert len(world.ledger.runs(victim)) == 2


def test_a_copy_that_ends_as_it_is_evicted_is_not_run_again(world):
    world.queue([world.bare])
    job = world.job()
    copy = world.wait_copy(job)
    delete = world.davit.proxy_worker(world.bare).on("DELETE", "/jobs/", times=1).hold()
    world.manager.patch(world.workload(job), {"spec": {"active": False}})
    delete.wait()
    world.davit.agent_link(world.bare).hang()
    world.report(copy, "Complete")
    delete.remove()
    consistently(lambda: world.copies(job) or condition(world.manager.refresh(job), "Complete", "True"))
    world.davit.heal()
    world.wait_condition(job, "Complete")
    assert world.ledger.runs(job) == ["worker3"]


def test_a_running_job_grows_within_quota_and_shrinks(world):
    queue = world.queue([world.bare], quota={"cpu": 3})
    job = world.job(cpu=1, pods=1, completions=10)
    copy = world.wait_copy(job)
    other = world.job(cpu=1)
    world.wait_copy(other)
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])

    def used():
        usage = world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"]["flavorsReservation"][0]["resources"]
        return next(each["total"] for each in usage if each["name"] == "cpu")

    world.manager.patch(job, {"spec": {"parallelism": 3}})
    world.wait_event(job, "Growing", "cpu")
    assert world.bare.refresh(copy.obj)["spec"]["parallelism"] == 1
    world.finish(other)
    eventually(lambda: world.bare.refresh(copy.obj)["spec"]["parallelism"] == 3 and used() == "3")
    world.manager.patch(job, {"spec": {"parallelism": 2}})
    eventually(lambda: world.bare.refresh(copy.obj)["spec"]["parallelism"] == 2 and used() == "2")
    assert world.ledger.runs(job) == ["worker3"]


def test_what_pods_are_stuck_on_is_an_event_on_the_original(world):
    world.queue()
    job = world.job(script=Script(waiting="ImagePullBackOff"))
    world.wait_event(job, "ImagePullBackOff", "worker1")


def test_a_missing_priority_class_opens_no_way_around_quota(world):
    world.queue([world.bare], quota={"cpu": 1})
    name = world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(world.name("low"), value=1))["metadata"]["name"]
    job = world.job(cpu=1, completions=50, labels={"kueue.x-k8s.io/priority-class": name})
    copy = world.wait_copy(job)
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
    world.manager.patch(job, {"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "absent"}},
                              "spec": {"parallelism": 50}})
    world.wait_event(job, "Growing", "cpu")
    assert world.bare.refresh(copy.obj)["spec"]["parallelism"] == 1


def test_a_new_attempt_is_admitted_for_all_its_pods_again(world):
    world.queue([world.bare])
    job = world.job(pods=3)
    copy = world.wait_copy(job)
    world.bare.set_status(copy.obj, {**job_status(copy.obj, "Running"), "active": 1, "ready": 1, "succeeded": 2})
    eventually(lambda: world.workload(job)["status"]["reclaimablePods"] == [{"name": "main", "count": 2}])
    world.bare.delete(copy.obj)
    eventually(lambda: len(world.ledger.runs(job)) == 2)
    assert world.wait_copy(job).obj["spec"]["parallelism"] == 3
    assert "reclaimablePods" not in world.workload(job)["status"]


def test_an_orphan_brings_no_forged_annotations_into_a_queue(world):
    queue = world.queue([world.bare])
    parent = world.job("", managedBy="example.com/other")
    forged = {"davit.dev/dependencies": "v1 secrets/other", "davit.dev/started": "v1 forged"}
    manifest = world.job_manifest("", annotations=forged, managedBy=MANAGED_BY, suspend=True)
    manifest["metadata"]["ownerReferences"] = [{"apiVersion": "batch/v1", "kind": "Job", "controller": True,
                                                **{key: parent["metadata"][key] for key in ("name", "uid")}}]
    child = world.manager.create(manifest)
    assert not forged.keys() & child["metadata"].get("annotations", {}).keys()
    orphan = world.manager.patch(child, {"metadata": {
        "ownerReferences": None, "annotations": forged, "labels": {"kueue.x-k8s.io/queue-name": queue}}})
    assert not forged.keys() & orphan["metadata"].get("annotations", {}).keys()
