"""Workers that are lost, removed or under maintenance."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Script, condition, consistently, eventually, job_status, kinds

POLICY = "davit.dev/on-worker-lost"
STATE = "davit.dev/state"
impatient = pytest.mark.davit("--worker-lost-timeout=3s", "--fence-lease=4s")


def started(world, job, on):
    copy = world.wait_copy(job, on)
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
    return copy


def evictions(world, job):
    return world.workload(job)["status"].get("schedulingStats", {}).get("evictions", [])


@impatient
def test_move_requeues_wait_stays_and_the_stale_copy_cannot_speak(world):
    world.overlap_allowed = True
    queue = world.queue([world.bare, world.worker1], quota={"cpu": 2})
    mover, stayer = world.job(cpu=1), world.job(cpu=1, annotations={POLICY: "Wait"})
    stale = started(world, mover, world.bare)
    started(world, stayer, world.bare)
    world.report(stale, "Running")
    eventually(lambda: world.manager.refresh(mover)["status"]["active"] == 1)

    world.davit.isolate(world.bare)
    # It could not start there if its active pods on the manager kept its quota.
    world.wait_running(mover, on=world.worker1)
    world.wait_event(mover, "WorkerLost", "worker3")
    world.wait_event(stayer, "WorkerSilent", "so it waits")
    world.report(stale, "Failed")

    world.davit.heal()
    eventually(lambda: [copy.cluster for copy in world.copies(mover)] == [world.worker1])
    assert not condition(world.manager.refresh(mover), "Failed", "True")
    world.finish(mover)
    world.finish(stayer)
    assert world.ledger.runs(mover) == ["worker3", "worker1"] and world.ledger.runs(stayer) == ["worker3"]
    eventually(lambda: world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"]["reservingWorkloads"] == 0)


@impatient
@pytest.mark.slow
def test_fence_stops_the_old_copy_before_the_new_one_starts(world):
    queue = world.queue()
    world.manager.annotate(world.manager.get(kinds.LOCAL_QUEUE, queue, world.ns), {POLICY: "Fence"})
    job = world.job(script=Script(seconds=1e9, stop_seconds=2), pod={"terminationGracePeriodSeconds": 2})
    copy = world.wait_running(job, on=world.worker1)
    eventually(lambda: world.worker1.refresh(copy.obj)["metadata"]["labels"]["davit.dev/fence"] == "true")
    world.davit.isolate(world.worker1)
    world.wait_running(job, on=world.worker2)
    assert world.ledger.pods(job)[0].ended < world.ledger.copies(job)[1].began
    world.davit.heal()
    world.finish(job)


@impatient
def test_a_long_manager_outage_stops_only_fenced_jobs(world):
    world.queue([world.bare])
    plain, fenced = world.job(), world.job(annotations={POLICY: "Fence"})
    started(world, plain, world.bare)
    started(world, fenced, world.bare)
    world.davit.kill()
    world.wait_gone(fenced)
    world.davit.start()
    world.finish(plain)
    world.finish(fenced)
    assert world.ledger.runs(plain) == ["worker3"] and world.ledger.runs(fenced) == ["worker3"] * 2


@impatient
@pytest.mark.slow
def test_fenced_jobs_go_only_to_workers_with_an_agent(world):
    world.queue([world.bare])
    world.davit.agent(world.bare).terminate()
    world.davit.wait_agent(world.bare, False)
    job = world.job(annotations={POLICY: "Fence"})
    world.wait_pending(job, "an agent")
    world.davit.start_agent(world.bare)
    world.finish(job)


@pytest.mark.slow
@pytest.mark.davit("--worker-lost-timeout=10s")
def test_the_timeout_counts_from_the_disconnect(world):
    world.queue([world.bare, world.worker1])
    job = world.job()
    started(world, job, world.bare)
    consistently(lambda: not evictions(world, job), seconds=11)
    world.davit.isolate(world.bare)
    world.davit.wait_active(world.bare, "False")
    world.davit.heal()
    world.davit.wait_active(world.bare)
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]


@impatient
@pytest.mark.slow
def test_a_worker_is_not_lost_while_its_agent_reports(world):
    world.queue([world.bare, world.worker1])
    job = world.job()
    started(world, job, world.bare)
    world.davit.proxy_worker(world.bare).cut()
    world.davit.wait_active(world.bare, "False")
    consistently(lambda: not condition(world.workload(job), "Evicted", "True"), seconds=4)
    world.finish(job)
    world.davit.heal()
    assert world.ledger.runs(job) == ["worker3"]


@pytest.mark.slow
def test_a_report_that_arrives_late_reopens_nothing(world):
    world.queue([world.bare])
    job = world.job()
    copy = started(world, job, world.bare)
    world.davit.agent_link(world.bare).hang()
    world.report(copy, "Running")
    world.davit.wait_agent(world.bare, False)
    done = world.finish(job, exit_code=1)
    world.davit.heal()
    world.davit.wait_agent(world.bare)
    world.finish(world.job())
    assert world.manager.refresh(job)["status"] == done["status"]


@pytest.mark.slow
def test_jobs_deleted_or_deactivated_while_their_worker_is_away(world):
    queue = world.queue([world.bare])
    deleted, deactivated = world.job(), world.job()
    started(world, deleted, world.bare)
    started(world, deactivated, world.bare)
    world.davit.isolate(world.bare)
    world.davit.wait_active(world.bare, "False")
    world.manager.delete(deleted)
    world.manager.patch(world.workload(deactivated), {"spec": {"active": False}})
    eventually(lambda: world.workloads(deleted) == [])
    world.wait_event(deactivated, "Stopping", "cannot be reached")
    assert world.workload(deactivated)["status"]["clusterName"] == "worker3"
    world.davit.heal()
    world.wait_gone(deleted)
    world.wait_gone(deactivated)
    eventually(lambda: world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"]["reservingWorkloads"] == 0)


@pytest.mark.parametrize("dead", [True, False])
def test_removing_a_cluster_requeues_its_jobs(world, dead):
    world.overlap_allowed = dead
    world.queue([world.bare, world.worker1])
    job = world.job(annotations={POLICY: "Wait"})
    copy = started(world, job, world.bare)
    if dead:
        world.davit.isolate(world.bare)
        world.davit.wait_active(world.bare, "False")
    world.manager.delete(world.davit.cluster_object(world.bare))
    eventually(lambda: not world.manager.find(kinds.MULTIKUEUE_CLUSTER, "worker3"))
    world.wait_copy(job, on=world.worker1)
    world.wait_event(job, "WorkerRemoved", "worker3")
    assert bool(world.bare.find(kinds.JOB, copy.obj["metadata"]["name"], world.ns)) == dead


def test_cordon_keeps_jobs_and_drain_moves_them(world):
    world.queue()
    cluster = world.davit.cluster_object(world.worker1)
    resident = world.job(script=Script(seconds=1e9, stop_seconds=1))
    world.wait_running(resident, on=world.worker1)

    world.manager.annotate(cluster, {STATE: "Cordoned"})
    eventually(lambda: "Cordoned" in world.cli("clusters").stdout)
    pinned = world.job(annotations={"davit.dev/clusters": "worker1"})
    world.wait_pending(pinned, "cordoned")
    world.wait_copy(world.job(), on=world.worker2)
    assert not evictions(world, resident)

    world.manager.annotate(cluster, {STATE: "Draining"})
    world.wait_running(resident, on=world.worker2)
    assert world.ledger.runs(resident) == ["worker1", "worker2"]

    world.manager.annotate(cluster, {STATE: None})
    world.wait_copy(pinned, on=world.worker1)


def test_the_manager_can_be_its_own_worker(world):
    world.davit.register(world.manager)
    world.local_queue("default", queue := world.queue([world.manager], quota={"cpu": 1}))
    job = world.job(cpu=1)
    copy = world.wait_running(job, on=world.manager)
    assert copy.obj["metadata"]["name"] != job["metadata"]["name"]
    assert len(world.manager.list(kinds.WORKLOAD, world.ns)) == 1
    eventually(lambda: world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"]["reservingWorkloads"] == 1)
    world.finish(job)
    assert world.ledger.runs(job) == ["manager"]
    assert condition(world.manager.refresh(job), "Complete", "True")


def test_two_free_workers_never_both_get_a_job(world):
    world.queue(placement="Spread")
    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda _: world.job(cpu=1), range(8)))
    for job in jobs:
        world.wait_copy(job)
    runs = [world.ledger.runs(job) for job in jobs]
    assert all(len(each) == 1 for each in runs) and {each[0] for each in runs} == {"worker1", "worker2"}


@pytest.mark.slow
@pytest.mark.davit("--keep-succeeded=0")
def test_a_burst_with_one_worker_throttling(world):
    world.nodes(world.bare, *[{"cpu": 64, "pods": 250}] * 8)
    slow_queue, quick_queue = world.queue([world.bare]), world.queue([world.worker1])
    proxy = world.davit.proxy_worker(world.bare)
    throttle = proxy.on("POST", "/jobs$").answer(429, retry_after=2)
    began = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda _: world.job(slow_queue), range(1000)))
    world.finish(world.job(quick_queue))
    refused = len(throttle.wait())
    # A pool's worth of requests may be under way each time Retry-After runs out.
    assert refused <= 16 * ((time.monotonic() - began) / 2 + 2)
    throttle.remove()

    reported = set()

    def all_complete():
        for copy in world.bare.list(kinds.JOB, world.ns):
            if copy["metadata"]["uid"] not in reported:
                reported.add(copy["metadata"]["uid"])
                world.bare.set_status(copy, job_status(copy, "Complete"))
        return len(reported) >= len(jobs) and not world.bare.list(kinds.JOB, world.ns)

    eventually(all_complete, "every copy to be run and removed", timeout=300)
    assert len(reported) == len(jobs)
    assert all(condition(job, "Complete", "True") for job in world.manager.list(kinds.JOB, world.ns))
