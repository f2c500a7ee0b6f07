"""What stops, delays and removes a Workload: stop policies, limits, checks, timeouts and retention."""

import pytest

from harness import Script, condition, consistently, eventually
from queueing import (answer_check, cluster_queue, edit, evictions, hold, is_admitted, local_queue, outside_check,
                      start, status)


@pytest.mark.parametrize("find, reason", [(cluster_queue, "ClusterQueueStopped"), (local_queue, "LocalQueueStopped")])
def test_hold_keeps_what_runs_and_drain_evicts_it(world, find, reason):
    queue = find(world, world.queue([world.bare]))
    running = start(world)
    edit(world, queue, stopPolicy="Hold")
    world.wait_condition(queue, "Active", "False", "Stopped")
    waiting = hold(world, why="stopped")
    assert is_admitted(world, running)
    edit(world, queue, stopPolicy="HoldAndDrain")
    world.wait_condition(world.workload(running), "Evicted", reason=reason)
    world.wait_gone(running)
    edit(world, queue, stopPolicy="None")
    world.wait_copy(running)
    world.wait_copy(waiting)


def test_hold_cancels_a_reservation_that_is_not_admitted(world):
    queue = cluster_queue(world, world.queue([world.bare], checks=[outside_check(world)]))
    job = world.job()
    world.wait_condition(world.workload(job), "QuotaReserved")
    edit(world, queue, stopPolicy="Hold")
    world.wait_pending(job)
    assert "admission" not in status(world, job)


def test_an_inactive_workload_stops_and_gives_way(world):
    world.queue([world.bare], quota={"cpu": 1})
    job, other = start(world, cpu=1), hold(world, cpu=1)
    edit(world, world.workload(job), active=False)
    world.wait_condition(world.workload(job), "Evicted", reason="Deactivated")
    world.finish(other)
    assert not world.copies(job)
    edit(world, world.workload(job), active=True)
    world.finish(job)
    assert len(world.ledger.runs(job)) == 2


def test_a_gated_job_is_not_queued_until_the_gate_goes(world):
    world.queue([world.bare])
    gate = "kueue.x-k8s.io/admission-gated-by"
    job = hold(world, annotations={gate: "example.com/review"})
    world.wait_condition(world.workload(job), "QuotaReserved", "False", "AdmissionGated")
    world.manager.annotate(job, {gate: None})
    world.wait_copy(job)


def test_nothing_is_dispatched_before_other_checks_are_ready(world):
    check = outside_check(world)
    name = world.queue([world.bare], checks=[check])
    job = world.job()
    world.wait_condition(world.workload(job), "QuotaReserved")
    consistently(lambda: not world.copies(job) and not is_admitted(world, job), seconds=0.5)
    assert {each["name"]: each["state"] for each in status(world, job)["admissionChecks"]} == \
        {name: "Pending", check: "Pending"}
    answer_check(world, job, check, "Ready", podSetUpdates=[{"name": "main", "labels": {"paid": "yes"}}])
    assert world.wait_copy(job).obj["spec"]["template"]["metadata"]["labels"]["paid"] == "yes"


def test_a_check_can_ask_for_a_retry_or_reject(world):
    check = outside_check(world)
    world.queue([world.bare], checks=[check])
    job = world.job()
    answer_check(world, job, check, "Ready")
    world.wait_copy(job)
    answer_check(world, job, check, "Retry", requeueAfterSeconds=1)
    eventually(lambda: evictions(world, job) == {"AdmissionCheck": 1} and status(world, job)["admission"])
    assert not world.copies(job)
    answer_check(world, job, check, "Rejected")
    world.wait_condition(world.workload(job), "Evicted", reason="DeactivatedDueToAdmissionCheck")
    eventually(lambda: world.workload(job)["spec"]["active"] is False)
    assert len(world.ledger.runs(job)) == 1


def test_a_check_on_one_flavor_spares_the_others(world):
    check, cheap, costly = outside_check(world), world.flavor(), world.flavor()
    name = world.name("queue")
    world.queue([world.bare], name=name, flavors={cheap: {"cpu": 1}, costly: {"cpu": 1}}, wait=False)
    edit(world, cluster_queue(world, name),
         admissionChecksStrategy={"admissionChecks": [{"name": name}, {"name": check, "onFlavors": [costly]}]})
    eventually(lambda: condition(cluster_queue(world, name), "Active", "True")["observedGeneration"] == 2)
    start(world, cpu=1)
    job = world.job(cpu=1)
    world.wait_condition(world.workload(job), "QuotaReserved")
    assert not is_admitted(world, job)
    answer_check(world, job, check, "Ready")
    world.wait_copy(job)


def test_the_execution_limit_deactivates(world):
    world.queue([world.bare])
    job = world.job(labels={"kueue.x-k8s.io/max-exec-time-seconds": "2"})
    world.wait_condition(world.workload(job), "Evicted", reason="DeactivatedDueToMaximumExecutionTimeExceeded")
    world.wait_gone(job)
    eventually(lambda: world.workload(job)["spec"]["active"] is False)


@pytest.mark.davit(config={"waitForPodsReady": {"timeout": "2s", "requeuingStrategy": {
    "backoffBaseSeconds": 1, "backoffLimitCount": 1}}})
@pytest.mark.slow
def test_pods_that_never_get_ready_back_off_and_then_deactivate(world):
    world.queue([world.worker1])
    job = world.job(script=Script(waiting="ImagePullBackOff"))
    eventually(lambda: status(world, job)["requeueState"]["count"] == 1)
    world.wait_condition(world.workload(job), "Evicted", reason="DeactivatedDueToRequeuingLimitExceeded")
    world.wait_gone(job)
    assert len(world.ledger.runs(job)) == 2 and evictions(world, job)["PodsReadyTimeout"] >= 1


@pytest.mark.davit(config={"waitForPodsReady": {"timeout": "10m", "recoveryTimeout": "1s", "blockAdmission": True},
                           "objectRetentionPolicies": {"workloads": {"afterFinished": "1s",
                                                                     "afterDeactivatedByKueue": "0s"}}})
class TestConfigured:
    def test_admission_is_blocked_until_pods_are_ready(self, world):
        world.queue([world.bare])
        first = start(world)
        second = hold(world, why="ready")
        world.report(world.wait_copy(first), "Running")
        world.wait_condition(world.workload(first), "PodsReady")
        world.wait_copy(second)

    def test_pods_that_do_not_recover_are_evicted(self, world):
        world.queue([world.bare])
        job = start(world)
        copy = world.wait_copy(job)
        world.report(copy, "Running")
        world.wait_condition(world.workload(job), "PodsReady")
        world.bare.patch(copy.obj, {"status": {"ready": 0}}, "status")
        world.wait_condition(world.workload(job), "Evicted", reason="PodsReadyTimeout")

    def test_a_finished_workload_is_removed_and_its_job_stays_finished(self, world):
        world.queue([world.bare])
        job = world.finish(world.job())
        eventually(lambda: not world.workloads(job))
        world.finish(world.job())
        assert condition(world.manager.refresh(job), "Complete", "True") and not world.workloads(job)
        assert len(world.ledger.runs(job)) == 1

    def test_only_a_job_that_davit_deactivated_is_removed(self, world):
        world.queue([world.bare])
        paused = start(world)
        edit(world, world.workload(paused), active=False)
        expired = world.job(labels={"kueue.x-k8s.io/max-exec-time-seconds": "1"})
        eventually(lambda: not world.manager.exists(expired) and not world.workloads(expired))
        assert world.manager.exists(paused)
