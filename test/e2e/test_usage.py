"""Resource-hours: what is counted, who may see it, and how it is stored."""

import csv
import json
import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import eventually
from harness.pods import KUEUE, submit_pod, wait_phase
from harness.proxy import FaultProxy
from harness.usage import condition_seconds, gpu_seconds, pods_gpu_seconds, usage
from harness.views import failure, output, spread_hyperjob, viewer
from localfleet import kinds
from localfleet.cluster import GPU
from localfleet.simulated_pod import Script

DAY = "davit.dev/usage-day"


def date(days_ago):
    return (datetime.now(timezone.utc) - timedelta(days=days_ago)).strftime("%Y-%m-%d")


def stored_rows(world):
    return [row for shard in world.manager.list(kinds.CONFIG_MAP, world.davit.namespace, DAY)
            for row in json.loads(shard["data"]["rows"]) if row[0] == world.ns and row[5] == GPU]


@pytest.fixture
def store_day(world):
    made = []

    def create(days_ago, rows, shard=0, version="1"):
        made.append(world.manager.create(kinds.CONFIG_MAP.new(
            f"davit-usage-{date(days_ago)}-{shard}", world.davit.namespace,
            labels={DAY: date(days_ago).replace("-", "")}, data={"format": version, "rows": json.dumps(rows)})))
        return made[-1]

    yield create
    for config_map in filter(world.manager.exists, made):
        world.manager.delete(config_map)


def test_jobs_of_every_shape_are_counted_by_their_pods_and_outlive_a_restart(world, store_day):
    ancient = store_day(401, [])
    queue = world.queue(quota={GPU: 16})
    local = world.queue([])
    jobs = [world.job(queue, gpu=1, pods=2, seconds=4),
            world.job(queue, gpu=1, seconds=3, parallelism=2, completions=4, completionMode="Indexed",
                      annotations={"davit.dev/split": "indexes"}),
            world.job(local, gpu=2, seconds=4)]
    hyperjob = spread_hyperjob(world, "wide", queue, Script(seconds=4))
    pod = submit_pod(world, queue, "lone", gpu=1, script=Script(seconds=4))
    eventually(lambda: gpu_seconds(world), "running jobs to be counted")
    for job in jobs:
        world.wait_condition(job, "Complete")
    world.wait_condition(world.workload(jobs[2]), "Finished")
    world.wait_condition(hyperjob, "Completed")
    wait_phase(world.manager, pod, "Succeeded")
    counted = gpu_seconds(world, "queue")
    assert counted[queue] == pytest.approx(pods_gpu_seconds(entry.last for entry in world.ledger.pods()), abs=6)
    held = [condition_seconds(world.workload(jobs[2]), each) for each in ("Admitted", "Finished")]
    assert counted[local] == pytest.approx(2 * (held[1] - held[0]), abs=2 * 2)
    assert set(gpu_seconds(world, "worker")) == {"", "worker1", "worker2"}
    assert "" not in gpu_seconds(world, "user")
    eventually(lambda: world.davit.metric("davit_usage_resource_seconds_total", namespace=world.ns, queue=queue,
                                          resource=GPU) == pytest.approx(counted[queue]), "the counters to agree")

    for job in (*jobs, hyperjob, pod):
        world.manager.delete(job)
    eventually(lambda: not world.manager.list(kinds.WORKLOAD, world.ns), "no Workloads")
    before = gpu_seconds(world, "queue")
    world.davit.restart()
    assert gpu_seconds(world, "queue") == before
    world.job(local, gpu=1)
    eventually(lambda: not world.manager.exists(ancient), "a day that is too old to be deleted")


@pytest.mark.parametrize("first_write", ["slow", "refused"])
def test_a_leader_that_is_stopped_waits_until_its_totals_are_stored(world, first_write):
    proxy = world.davit.proxy_manager()
    world.queue([world.worker1])
    job = world.job(gpu=1)
    eventually(lambda: stored_rows(world), "the first write", timeout=45)
    world.finish(job)
    world.manager.delete(job)
    eventually(lambda: not world.manager.list(kinds.WORKLOAD, world.ns), "no Workloads")
    before = gpu_seconds(world)
    rule = proxy.on("PUT", "/configmaps/davit-usage", times=1)
    if first_write == "slow":
        rule.delay(1)
    else:
        rule.answer(409, reason="Conflict")
    world.davit.stop()
    assert sum(row[6] for row in stored_rows(world)) == pytest.approx(before[world.ns])


def test_borrowed_hours_that_are_taken_back_are_lost(world):
    flavor, cohort = world.flavor(), world.name("cohort")
    owner, borrower = (world.queue([world.worker1], flavors={flavor: {"cpu": 10, "memory": "1Ti", GPU: gpus}},
                                   cohortName=cohort, preemption={"reclaimWithinCohort": "Any"}) for gpus in (3, 1))
    victim = world.job(borrower, gpu=4, labels={KUEUE + "max-exec-time-seconds": "600"})
    world.wait_running(victim)
    eventually(lambda: gpu_seconds(world, "queue")[borrower] > 4, "a second of use")
    world.job(owner, gpu=3)
    eventually(lambda: gpu_seconds(world, "queue")[owner] > 0, "the owner to use its quota")
    used, borrowed, lost = (gpu_seconds(world, "queue", amount) for amount in ("hours", "borrowedHours", "lostHours"))
    assert borrowed == pytest.approx({borrower: used[borrower] * 3 / 4, owner: 0})
    assert lost == pytest.approx({borrower: used[borrower], owner: 0})


def test_counting_goes_on_while_a_worker_refuses_to_list_its_pods(world):
    world.queue([world.worker1])
    job = world.job(gpu=1)
    world.wait_running(job)
    eventually(lambda: gpu_seconds(world), "it to be counted")
    proxy = FaultProxy(world.worker1)
    try:
        # As an API server does in its first moments.
        refusal = proxy.on("GET", "/pods").answer(403, reason="Forbidden")
        world.davit.start_agent(world.worker1, proxy=proxy)
        refusal.wait()
        before = gpu_seconds(world)[world.ns]
        eventually(lambda: gpu_seconds(world)[world.ns] > before + 4, "the count to rise")
        world.finish(job)
        assert gpu_seconds(world)[world.ns] == pytest.approx(
            pods_gpu_seconds(world.worker1.list(kinds.POD, world.ns)), abs=5)
    finally:
        world.davit.start_agent(world.worker1)
        proxy.close()


@pytest.mark.slow
def test_time_is_made_up_once_a_leader_may_read_the_totals(world):
    proxy = world.davit.proxy_manager()
    world.queue([world.worker1])
    job = world.job(gpu=1)
    eventually(lambda: gpu_seconds(world), "it to be counted")
    world.davit.stop()
    time.sleep(4)  # For as long, it runs without a leader.
    refusal = proxy.on("GET", "/configmaps", where=lambda request: "usage-day" in str(request.query), times=1)
    refusal.answer(403, reason="Forbidden")
    world.davit.start()
    refusal.wait()
    eventually(lambda: gpu_seconds(world), "the totals to be read")
    world.finish(job)
    assert gpu_seconds(world)[world.ns] == pytest.approx(
        pods_gpu_seconds(world.worker1.list(kinds.POD, world.ns)), abs=3)


def test_stored_days_are_summed_exported_and_kept_from_other_tenants(world, store_day):
    hours = 1 / 3
    for days_ago in 40, 399:
        store_day(days_ago, [[world.ns, "007", "=cmd|' /C calc'!A0", "w", "f", GPU, hours * 3600, 0, 0, 1],
                             ["another", "q", "ann", "w", "f", "memory", 3600 * 2 ** 31, 0, 0, 1]])
    tenant = viewer(world)
    assert usage(world, "-n", world.ns, user=tenant) == []
    exported = output(world, "usage", "-n", world.ns, "--since=400d", "--by=namespace,user,queue", "-o", "csv",
                      user=tenant)
    assert list(csv.reader(exported.splitlines())) == [
        ["namespace", "user", "queue", "resource", "hours", "borrowedHours", "lostHours"],
        [world.ns, "'=cmd|' /C calc'!A0", "'007", GPU, repr(2 * hours), "0", "0"]]
    assert "forbidden" in failure(world, "usage", "-n", "another", user=tenant)
    assert "name yours with -n" in failure(world, "usage", "-A", user=tenant)
    table = output(world, "usage", "-n", "another", f"--since={date(50)}", "--until=35d", "--by=day")
    assert table.split() == ["DAY", "RESOURCE", "HOURS", "BORROWED", "LOST", date(40), "memory", "2.00Gi", "0.00Gi",
                             "0.00Gi"]
    assert 'not "team"' in failure(world, "usage", "--by=team")
    store_day(40, [], shard=1, version="2")
    assert f"davit-usage-{date(40)}-1 cannot be read" in failure(world, "usage", "--since=41d")


@pytest.mark.slow
def test_a_crash_and_the_crashed_leaders_late_write_count_nothing_twice(world):
    proxy = world.davit.proxy_manager()
    world.queue([world.worker1])
    jobs = [world.job(gpu=1), world.job(gpu=2, ttlSecondsAfterFinished=600)]
    eventually(lambda: stored_rows(world), "the first write", timeout=45)
    late = proxy.on("PUT", "/configmaps/", times=1).hold()
    late.wait(timeout=45)
    world.davit.kill()
    world.end_pods(world.pods(jobs[1]))
    world.wait_stopped(jobs[1])
    time.sleep(5)  # For as long, one job runs and the other does not.
    world.davit.start()
    eventually(lambda: gpu_seconds(world), "the new leader to have read the totals")
    late.remove()
    world.finish(jobs[0])
    counted = gpu_seconds(world)[world.ns]
    assert counted == pytest.approx(pods_gpu_seconds(world.worker1.list(kinds.POD, world.ns)), abs=5)
    eventually(lambda: sum(row[6] for row in stored_rows(world)) == pytest.approx(counted), "that to be stored", 45)


@pytest.mark.slow
def test_an_answer_by_day_is_fetched_in_pages(world, store_day):
    for days_ago in range(100, 108):
        store_day(days_ago, [[world.ns, "q", f"user-{n}", "w", "f", "cpu", 3600, 0, 0, 1] for n in range(1000)])
    found = usage(world, "-n", world.ns, "--since=200d", "--by=user,day")
    assert [(row["user"], row["day"]) for row in found] == sorted(
        (f"user-{n}", date(days_ago)) for n in range(1000) for days_ago in range(100, 108))
