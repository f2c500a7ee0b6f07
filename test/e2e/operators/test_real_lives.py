"""Every kind's life under its real operator, beside the same manifest run directly on the worker."""

import pytest

from harness import condition, consistently, eventually, kinds
from queueing import evictions, priority
from real_jobs import (KINDS, all_pods, assert_nothing_left, end, finish, live_pods, ray_job, roles, training_runtime,
                       wait_pods)

# Else an AppWrapper waits for minutes, and then tries again.
IMPATIENT = {"workload.codeflare.dev.appwrapper/retryLimit": "0",
             "workload.codeflare.dev.appwrapper/failureGracePeriodDuration": "0s"}


@pytest.fixture(params=KINDS.values(), ids=str)
def real(request, operators):
    operators.need(*filter(None, [request.param.project]))
    return request.param


def shapes(pods):
    return sorted((each["spec"]["schedulerName"], container["name"], container["resources"]["requests"]["cpu"])
                  for each in pods for container in each["spec"]["containers"])


def verdicts(job):
    return {each["type"] for each in job["status"].get("conditions", []) if each["status"] == "True"}


def runs_on_the_manager(world):
    return [each["metadata"]["name"] for each in world.manager.list(kinds.POD, world.ns)
            if not each["spec"].get("schedulingGates")]


def logs(world, job):
    return world.cli("logs", f"{job['kind'].lower()}/{job['metadata']['name']}", "-n", world.ns).stdout


@pytest.mark.parametrize("result", ["succeeded", "failed"])
def test_it_ends_as_it_does_on_the_worker_itself(world, operators, real, result):
    worker = world.worker1
    if not real.result:
        pytest.skip("it never ends")
    direct = worker.create(real.manifest(world, annotations=IMPATIENT))
    made = shapes(wait_pods(world, worker, real.pods))
    expected = finish(world, operators, real, direct, worker, result, shown_on=worker)
    with_logs = bool(all_pods(world, worker))
    worker.delete(direct)
    assert_nothing_left(world)

    job = real.submit(world, world.queue([worker]), annotations=IMPATIENT)
    assert shapes(wait_pods(world, worker, real.pods)) == made
    world.wait_condition(world.workload(job), "PodsReady")
    assert sum(each["count"] for each in world.workload(job)["spec"]["podSets"]) == real.pods
    assert not runs_on_the_manager(world)
    shown = finish(world, operators, real, job, worker, result)
    assert (real.result(shown), verdicts(shown)) == (result, verdicts(expected)) and real.result(expected) == result
    world.wait_condition(world.workload(job), "Finished", reason=result.capitalize(), timeout=60)
    assert not live_pods(world, worker) and not evictions(world, job)
    assert not with_logs or "output of" in logs(world, job)
    world.manager.delete(job)
    assert_nothing_left(world)


def test_it_survives_preemption_suspension_a_drain_and_a_restart(world, operators, real):
    first, second = world.worker1, world.worker2
    queue = world.queue(quota={"cpu": 4}, preemption={"withinClusterQueue": "LowerPriority"})
    job = real.submit(world, queue)
    wait_pods(world, first, real.pods)

    urgent = world.job(cpu=4, labels=priority(world, 9))
    world.wait_running(urgent)
    assert not any(each.live for each in world.ledger.pods(job))
    world.finish(urgent)
    world.manager.delete(urgent)
    wait_pods(world, first, real.pods)
    world.wait_condition(world.workload(job), "PodsReady")

    real.suspend(world.manager, job, True)
    world.wait_condition(world.workload(job), "QuotaReserved", "False")
    assert not live_pods(world, first)
    real.suspend(world.manager, job, False)
    wait_pods(world, first, real.pods)

    assert world.cli("drain", first.name).returncode == 0
    pods = {each["metadata"]["uid"] for each in wait_pods(world, second, real.pods)}
    world.wait_condition(world.workload(job), "PodsReady")
    world.davit.restart()
    world.davit.wait_agent(second)
    assert "output of" in eventually(lambda: logs(world, job))
    assert {each["metadata"]["uid"] for each in live_pods(world, second)} == pods
    assert not live_pods(world, first) and not runs_on_the_manager(world)
    if real.result:
        assert real.result(finish(world, operators, real, job, second)) == "succeeded"
    assert sum(evictions(world, job).values()) == 3
    world.manager.delete(job)
    assert_nothing_left(world)


def test_it_runs_on_the_manager_in_a_queue_without_workers(world, operators, real):
    queue = world.queue([], quota={"cpu": 4}, preemption={"withinClusterQueue": "LowerPriority"})
    job = real.submit(world, queue)
    wait_pods(world, world.manager, real.pods)
    urgent = world.job(cpu=4, labels=priority(world, 9))
    world.wait_condition(world.workload(urgent), "Admitted", timeout=60)
    wait_pods(world, world.manager, 1)
    world.manager.delete(urgent)
    wait_pods(world, world.manager, real.pods)
    if real.result:
        assert real.result(finish(world, operators, real, job, world.manager)) == "succeeded"
    world.manager.delete(job)
    assert_nothing_left(world)


def test_workers_that_outlast_their_master_finish_under_quota(world, operators):
    operators.need("training-operator")
    worker = world.worker1
    job = KINDS["PyTorchJob"].submit(world, world.queue([worker], quota={"cpu": 3}),
                                     runPolicy={"cleanPodPolicy": "None"})
    end(worker, [each for each in wait_pods(world, worker, 3) if "master" in each["metadata"]["name"]])
    world.wait_condition(job, "Succeeded")
    waiting = world.job(cpu=3)
    consistently(lambda: len(live_pods(world, worker)) == 2 and not world.copies(waiting), seconds=12)
    end(worker, live_pods(world, worker))
    world.wait_copy(waiting)
    eventually(lambda: world.manager.refresh(job)["status"]["replicaStatuses"]
               == worker.refresh(job)["status"]["replicaStatuses"], "the operator's own counts")


def test_a_ray_jobs_time_to_live_leaves_the_job(world, operators):
    operators.need("kuberay")
    real, worker = KINDS["RayJob"], world.worker1
    job = real.submit(world, world.queue([worker]), ttlSecondsAfterFinished=1)
    wait_pods(world, worker, 4)
    finish(world, operators, real, job, worker)
    world.wait_condition(world.workload(job), "Finished")
    consistently(lambda: world.manager.exists(job), seconds=3)


@pytest.mark.davit("--start-deadline=8s", config={"waitForPodsReady": {"timeout": "8s"}})
class TestDeadlines:
    def test_pods_that_are_not_due_are_not_awaited(self, world, operators):
        operators.need("trainer", "kuberay")
        queue = world.queue([world.worker1])
        interactive = {**ray_job(), "entrypoint": "", "submissionMode": "InteractiveMode", "submitterPodTemplate": None}
        jobs = [KINDS["TrainJob"].submit(world, queue, **training_runtime(world, initializer=True)),
                KINDS["RayJob"].submit(world, queue, **interactive)]
        wait_pods(world, world.worker1, 4)
        consistently(lambda: not any(evictions(world, job) for job in jobs), seconds=12)
        assert all(condition(world.workload(job), "PodsReady", "True") for job in jobs)

    def test_a_running_master_hides_no_stuck_workers(self, world, operators):
        operators.need("training-operator")
        specs = roles("pytorch", Master=1, Worker=2)
        specs["Worker"]["template"]["spec"]["volumes"] = [{"name": "d",
                                                           "persistentVolumeClaim": {"claimName": "absent"}}]
        job = KINDS["PyTorchJob"].submit(world, world.queue(), pytorchReplicaSpecs=specs)
        world.wait_event(job, message="absent")
        world.wait_copy(job, on=world.worker2)
