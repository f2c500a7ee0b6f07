"""HyperJobs whose parts run under the real Volcano."""

import pytest

from harness import FOREVER, Script, eventually, objects
from harness.hyperjobs import Submitted, drain, hyperjob, replicated, task, torch
from harness.projects import VOLCANO_QUEUE
from harness.views import output
from queueing import priority
from real_jobs import all_pods, assert_nothing_left, end, live_pods, wait_pods, why

ONCE = {"davit.dev/once-tasks": "master"}


@pytest.fixture(autouse=True)
def volcano(operators):
    operators.need("volcano")


def talking(pods=2, gpu=1, **fields):
    template = objects.pod_template(Script(seconds=FOREVER, log="output of $(POD)\n"), gpu=gpu)
    return {**task(pods, **fields), "template": template}


def on_worker1(world, *jobs, **fields):
    return Submitted(world, hyperjob(world, world.queue([world.worker1]), *jobs, **fields))


def counts(job):
    return [job.count(field) for field in ("succeeded", "failed", "running", "pending")]


def uids(pods):
    return {each["metadata"]["uid"] for each in pods}


def delete(world, job):
    world.manager.delete(job.obj)
    assert_nothing_left(world)


@pytest.mark.parametrize("failures, outcome", [(0, "Completed"), (1, "Failed")])
def test_it_ends_with_its_counts_and_its_logs(world, failures, outcome):
    job = Submitted(world, hyperjob(world, world.queue(), replicated(talking(gpu=8), replicas=2)))
    first, second = wait_pods(world, world.worker1, 2), wait_pods(world, world.worker2, 2)
    assert {each["spec"]["schedulerName"] for each in first + second} == {"volcano"}
    eventually(lambda: counts(job) == [0, 0, 4, 0])
    world.davit.stop()
    end(world.worker1, first[:failures], exit_code=1)
    end(world.worker1, first[failures:])
    eventually(lambda: [copy.obj["status"].get("version") for copy in world.copies(job.obj)
                        if copy.cluster is world.worker1][0], "Volcano to clean up, and drop its counts")
    world.davit.start()
    end(world.worker2, second)
    world.wait_condition(job.obj, outcome)
    assert counts(job) == [4 - failures, failures, 0, 0]
    for workload in world.workloads(job.obj):
        world.wait_condition(workload, "Finished")
    assert output(world, "logs", "hj/hj", "-n", world.ns).count("output of") == 4
    delete(world, job)


def test_it_survives_preemption_deactivation_a_drain_and_new_replicas(world):
    first, second = world.worker1, world.worker2
    queue = world.queue(quota={"cpu": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    job = Submitted(world, hyperjob(world, queue, replicated(talking(), replicas=2)))

    def wait_all(pods):
        eventually(lambda: counts(job) == [0, 0, pods, 0], timeout=90)
        return uids(live_pods(world, first) + live_pods(world, second))

    wait_all(4)
    urgent = world.job(cpu=1, labels=priority(world, 9))
    world.wait_running(urgent)
    assert not any(each.live for each in world.ledger.pods(job.obj))
    world.finish(urgent)
    world.manager.delete(urgent)
    wait_all(4)

    workload = world.workload(job.obj)
    world.manager.patch(workload, {"spec": {"active": False}})
    world.wait_gone(job.obj)
    eventually(lambda: counts(job) == [0, 0, 0, 0])
    world.manager.patch(workload, {"spec": {"active": True}})
    wait_all(4)

    drain(world, first)
    before = uids(wait_pods(world, second, 4))
    job.edit(replicas=3)
    assert before < wait_all(6)
    job.edit(replicas=1)
    assert uids(wait_pods(world, second, 2)) < before
    end(second, live_pods(world, second))
    world.wait_condition(job.obj, "Completed")
    assert counts(job) == [2, 0, 0, 0]
    delete(world, job)


def test_one_failed_pod_ends_a_group(world):
    job = on_worker1(world, replicated(talking(), replicas=2), plugins=torch())
    end(world.worker1, wait_pods(world, world.worker1, 4)[:1], exit_code=1)
    world.wait_condition(job.obj, "Failed", message="1 failed; 1 was stopped")
    for workload in world.workloads(job.obj):
        world.wait_condition(workload, "Finished", timeout=60)
    assert not live_pods(world, world.worker1)
    assert "output of hj-train-0-worker-0" in output(world, "logs", "hj/hj", "-n", world.ns)
    delete(world, job)


@pytest.mark.parametrize("template, worker, failing, outcome", [
    ({}, {}, "master", "Failed"),
    ({"minAvailable": 4}, {}, None, "Completed"),
    ({"minAvailable": 3}, {}, "master", "Completed"),
    ({}, {"minAvailable": 1}, "last", "Completed"),
], ids=["all", "all-written-out", "all-but-one", "few-workers"])
def test_tasks_start_in_the_order_of_their_dependencies(world, template, worker, failing, outcome):
    last = talking(1, name="last", minAvailable=int(not worker), dependsOn={"name": ["master"]})
    master = talking(1, name="master", dependsOn={"name": ["worker"]})
    job = on_worker1(world, replicated(last, master, talking(**worker), template=template))
    pods = wait_pods(world, world.worker1, 4)
    began = {each.name: each.began for each in world.ledger.pods(job.obj)}
    assert began["hj-train-0-worker-0"] < began["hj-train-0-master-0"] < began["hj-train-0-last-0"]
    for each in pods:
        end(world.worker1, [each], int(each["metadata"]["labels"]["volcano.sh/task-spec"] == failing))
    world.wait_condition(job.obj, outcome)
    assert counts(job) == [4 - bool(failing), bool(failing), 0, 0] and not job.eviction_reasons()


def test_a_late_task_with_partitions_starts(world):
    late = talking(4, name="late", dependsOn={"name": ["worker"]},
                   partitionPolicy={"totalPartitions": 2, "partitionSize": 2, "minPartitions": 1})
    on_worker1(world, replicated(late, talking()))
    wait_pods(world, world.worker1, 6)


@pytest.mark.parametrize("plugin, arguments", [
    ("mpi", ["--master=master"]), ("ray", ["--head", "master"]), ("pytorch", []), ("tensorflow", ["--chief=master"]),
    ("hcclrank", [])])
def test_a_part_starts_without_the_task_that_a_plugin_names(world, plugin, arguments):
    job = on_worker1(world, replicated(talking(1, gpu=0, name="master"), talking(1), replicas=2, static=2,
                                       template={"plugins": {plugin: arguments}}), annotations=ONCE)
    end(world.worker1, wait_pods(world, world.worker1, 3))
    world.wait_condition(job.obj, "Completed")
    assert not job.eviction_reasons()
    delete(world, job)


def test_a_policy_that_ends_a_part_keeps_what_had_succeeded(world):
    master = talking(1, name="master", policies=[{"event": "TaskCompleted", "action": "CompleteJob"}])
    job = on_worker1(world, replicated(master, talking(), template={"ttlSecondsAfterFinished": 5}))
    end(world.worker1, wait_pods(world, world.worker1, 3)[:1])
    world.wait_condition(job.obj, "Completed")
    assert counts(job) == [1, 0, 0, 0]
    eventually(lambda: not world.manager.exists(job.obj))
    assert_nothing_left(world)


def test_a_part_that_a_volcano_queue_holds_says_why(world):
    capped = world.worker1.create(VOLCANO_QUEUE.new(world.name("capped"), spec={"capability": {"cpu": "100m"}}))
    job = on_worker1(world, replicated(talking(gpu=0), template={"queue": capped["metadata"]["name"]}))
    eventually(lambda: "queue resource quota insufficient" in why(world, job.obj), timeout=15)
    world.wait_event(job.obj, message="queue resource quota insufficient")
    assert not all_pods(world, world.worker1)
    world.worker1.patch(capped, {"spec": {"capability": {"cpu": "1"}}})
    wait_pods(world, world.worker1, 2)
