"""What happens to a HyperJob after its submission: setbacks, edits and outcomes."""

import pytest

from harness import eventually
from harness.hyperjobs import VOLCANO_JOB_CRD, Submitted, drain, hyperjob, record_of, replicated, task, wait_volcano
from harness.views import wait_state
from localfleet import kinds
from localfleet.client import ApiError
from localfleet.cluster import GPU

QUICK = {"multiKueue": {"workerLostTimeout": "1s"},
         "waitForPodsReady": {"requeuingStrategy": {"backoffBaseSeconds": 2}}}
pytestmark = pytest.mark.davit(config=QUICK)


@pytest.fixture(autouse=True)
def without_volcano(world):
    wait_volcano(world, world.workers, present=False)


def on_bare(world, *jobs, quota=None, **fields):
    """Its parts end as soon as the test says so."""
    return Submitted(world, hyperjob(world, world.queue([world.bare], quota), *jobs, **fields))


def test_min_available_parts_start_and_the_others_follow(world):
    job = on_bare(world, replicated(replicas=3), minAvailable=2)
    (waiting,) = {f"hj-train-{index}" for index in range(3)} - job.wait_parts(2).keys()
    job.wait_state(waiting, "Pending", GPU)
    world.bare.add_node("late", gpu=8)
    job.wait_parts(3)
    job.end("hj-train-0", phase="Failed")
    job.end("hj-train-1", "hj-train-2")
    world.wait_condition(job.obj, "Completed", reason="MinAvailableCompleted")


def test_a_part_that_never_started_is_not_awaited(world):
    job = on_bare(world, replicated(task(pods=2), replicas=2), minAvailable=1)
    job.wait_parts(1)
    job.end()
    world.wait_condition(job.obj, "Completed")
    assert sorted(state["phase"] for state in job.states().values()) == ["Completed", "Terminated"]
    assert len(job.runs()) == 1


def test_it_fails_and_frees_the_rest_once_min_available_is_impossible(world):
    job = Submitted(world, hyperjob(world, world.queue(), replicated(replicas=2), minAvailable=2))
    job.wait_parts(2)
    job.end("hj-train-0", phase="Failed")
    world.wait_condition(job.obj, "Failed")
    assert job.states()["hj-train-1"]["phase"] == "Terminated"
    eventually(lambda: not any(entry.live for entry in world.ledger.pods(job.obj)) and "hj-train-1" not in job.parts())
    for workload in world.workloads(job.obj):
        world.wait_condition(workload, "Finished")


def test_a_part_that_cannot_start_withdraws_all_and_they_back_off(world):
    squatter = world.bare.create(world.job_manifest("", name="hj-train-1-worker"))
    job = on_bare(world, replicated(replicas=2))
    world.wait_event(job.obj, "PartsWithdrawn", "hj-train-1")
    job.wait_state("hj-train-0", "Pending", "Backing off")
    world.bare.delete(squatter)
    job.wait_parts(2)
    assert {"BelowMinAvailable", "CopyRefused"} == set(job.eviction_reasons())
    assert record_of(job.current())["backoff"]["count"] >= 1


def test_a_part_that_cannot_start_leaves_enough_others_alone(world):
    world.bare.create(world.job_manifest("", name="hj-train-1-worker"))
    job = on_bare(world, replicated(replicas=2), minAvailable=1)
    eventually(lambda: job.eviction_reasons().count("CopyRefused") == 1)
    job.wait_parts(1)
    job.end("hj-train-0")
    world.wait_condition(job.obj, "Completed")
    assert job.runs() == ["hj-train-0-worker@worker3"]


def test_it_is_preempted_as_one_job_and_preempts_as_one(world):
    high = world.name("high")
    world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(high, value=100))
    queue = world.queue([world.bare], {GPU: 16}, preemption={"withinClusterQueue": "LowerPriority"})
    low = Submitted(world, hyperjob(world, queue, replicated(replicas=2), name="low"))
    low.wait_parts(2)
    urgent = Submitted(world, hyperjob(world, queue, replicated(task(gpu=2), replicas=2), name="urgent",
                                       labels={"kueue.x-k8s.io/priority-class": high}))
    urgent.wait_parts(2)
    world.wait_gone(low.obj)
    eventually(lambda: low.eviction_reasons() == ["Preempted", "Preempted"])
    urgent.end()
    low.wait_parts(2)


def test_deactivating_one_part_stops_all(world):
    job = on_bare(world, replicated(replicas=2))
    job.wait_parts(2)
    first, second = sorted(world.workloads(job.obj), key=lambda workload: workload["metadata"]["name"])
    world.manager.patch(first, {"spec": {"active": False}})
    world.wait_gone(job.obj)
    world.wait_condition(second, "QuotaReserved", "False", message="hj-train-0 is deactivated")
    world.manager.patch(first, {"spec": {"active": True}})
    job.wait_parts(2)


def test_a_deleted_workload_is_admitted_anew_and_a_finished_one_is_not(world):
    job = on_bare(world, replicated(replicas=2))
    job.wait_parts(2)
    job.end("hj-train-0")
    for workload in world.workloads(job.obj):
        world.manager.delete(workload)
    eventually(lambda: len(job.runs()) == 3)
    job.wait_parts(1)
    job.end("hj-train-1")
    world.wait_condition(job.obj, "Completed")
    assert [run.partition("@")[0] for run in job.runs()] == ["hj-train-0-worker"] + ["hj-train-1-worker"] * 2


@pytest.mark.slow
def test_a_part_on_a_lost_worker_moves_while_the_other_runs_on(world):
    world.overlap_allowed = True
    queue = world.queue([world.bare, world.worker1, world.worker2])
    job = Submitted(world, hyperjob(world, queue, replicated(task(pods=2), replicas=2)))
    names = {part.cluster: name for name, part in job.wait_parts(2).items()}
    job.start()
    world.davit.isolate(world.bare)
    eventually(lambda: f"{names[world.bare]}-worker@worker2" in job.runs(), timeout=60)
    world.davit.heal()
    eventually(lambda: not world.bare.list(kinds.JOB, world.ns))
    assert job.eviction_reasons() == ["WorkerLost"]
    job.end()
    world.wait_condition(job.obj, "Completed")
    assert len(job.runs()) == 3


@pytest.mark.slow
def test_a_part_that_must_wait_stays_on_its_lost_worker(world):
    queue = world.queue([world.bare, world.worker1, world.worker2])
    job = Submitted(world, hyperjob(world, queue, replicated(task(pods=2), replicas=2),
                                    annotations={"davit.dev/on-worker-lost": "Wait"}))
    job.wait_parts(2)
    job.start()
    world.davit.isolate(world.bare)
    world.wait_event(job.obj, "WorkerSilent", "so it waits")
    world.davit.heal()
    job.end()
    world.wait_condition(job.obj, "Completed")
    assert len(job.runs()) == 2


def test_a_part_on_a_drained_worker_moves_alone(world):
    queue = world.queue([world.bare, world.worker1, world.worker2])
    job = Submitted(world, hyperjob(world, queue, replicated(task(pods=2), replicas=2)))
    names = {part.cluster: name for name, part in job.wait_parts(2).items()}
    drain(world, world.bare)
    eventually(lambda: job.parts()[names[world.bare]].cluster is world.worker2)
    assert job.eviction_reasons() == ["WorkerDraining"]
    assert len(job.runs()) == 3


@pytest.mark.slow
def test_a_split_that_no_longer_fits_is_made_anew(world):
    world.nodes(world.bare, *[{"gpu": 8}] * 4)
    job = Submitted(world, hyperjob(world, world.queue(world.workers), replicated(auto=32)))
    assert job.wait_parts(1)["hj-train-0"].cluster is world.bare
    drain(world, world.bare)
    eventually(lambda: record_of(job.current())["splits"]["train"] == [2, 2], timeout=90)
    assert {part.cluster for part in job.wait_parts(2).values()} == {world.worker1, world.worker2}


def test_changing_replicas_touches_only_the_parts_concerned(world):
    job = on_bare(world, replicated(task(gpu=2), replicas=2, static=8))
    job.wait_parts(2)
    with pytest.raises(ApiError, match="cannot be resized"):
        job.edit(replicas=4)
    job.edit(replicas=3, accelerators=12)
    job.wait_parts(3)
    job.edit(replicas=1, accelerators=4)
    assert list(job.wait_parts(1)) == ["hj-train-0"]
    eventually(lambda: list(job.states()) == ["hj-train-0"] and len(world.workloads(job.obj)) == 1)
    assert job.runs() == [f"hj-train-{index}-worker@worker3" for index in range(3)]
    job.end()
    world.wait_condition(job.obj, "Completed")
    with pytest.raises(ApiError, match="has finished"):
        job.edit(replicas=2, accelerators=8)


def test_a_new_part_that_cannot_start_stops_no_other(world):
    squatter = world.bare.create(world.job_manifest("", name="hj-train-1-worker"))
    job = on_bare(world, replicated())
    job.wait_parts(1)
    job.edit(replicas=2)
    eventually(lambda: "CopyRefused" in job.eviction_reasons())
    world.bare.delete(squatter)
    job.wait_parts(2)
    assert job.eviction_reasons() == ["CopyRefused"] and len(job.runs()) == 2


@pytest.mark.slow
def test_a_new_part_that_is_sent_to_a_severed_worker_stops_no_other(world):
    job = Submitted(world, hyperjob(world, world.queue([world.worker1, world.bare]), replicated(task(pods=2))))
    assert job.wait_parts(1)["hj-train-0"].cluster is world.worker1
    world.davit.isolate(world.bare)
    job.edit(replicas=2)
    job.wait_state("hj-train-1", "Pending", world.bare.name)
    eventually(lambda: "hj-train-1" not in record_of(job.current())["placements"])
    world.davit.heal()
    job.wait_parts(2)
    assert job.runs() == ["hj-train-0-worker@worker1", "hj-train-1-worker@worker3"]


@pytest.mark.parametrize("ending, phase", [("Complete", "Completed"), ("Failed", "Failed")])
def test_a_time_to_live_of_0_deletes_it_as_it_ends(world, ending, phase):
    job = on_bare(world, replicated(template={"ttlSecondsAfterFinished": 0}))
    (copy,) = job.wait_parts(1)["hj-train-0"].jobs
    assert "ttlSecondsAfterFinished" not in copy["spec"]
    world.report(world.wait_copy(job.obj), ending)
    world.wait_event(job.obj, phase)
    eventually(lambda: not world.manager.list(kinds.HYPER_JOB, world.ns) and not world.workloads(job.obj))
    world.wait_gone(job.obj)


@pytest.mark.slow
def test_the_longest_time_to_live_counts_and_outlasts_a_restart(world):
    def with_ttls(name, *ttls):
        return on_bare(world, *(replicated(task(gpu=1), name=f"r{index}", template={"ttlSecondsAfterFinished": ttl})
                                for index, ttl in enumerate(ttls)), name=name)

    jobs = [with_ttls("partly", 0, None), with_ttls("long", 0, 3600), with_ttls("short", 0, 4)]
    for job in jobs:
        job.wait_parts(2)
        job.end()
        world.wait_condition(job.obj, "Completed")
    world.davit.kill()
    jobs[-1].current()
    world.davit.start()
    eventually(lambda: [each["metadata"]["name"] for each in world.manager.list(kinds.HYPER_JOB, world.ns)]
               == ["long", "partly"])


def test_a_waiting_hyperjob_takes_any_edit(world):
    job = on_bare(world, replicated(task(gpu=4), replicas=2, static=64))
    job.wait_state("hj-train-0", "Pending", GPU)
    job.edit(replicas=2, accelerators=16)
    assert [part.total() for part in job.wait_parts(2).values()] == [8, 8]


def test_deleting_it_removes_everything(world):
    job = Submitted(world, hyperjob(world, world.queue(), replicated(auto=24)))
    world.wait_running(job.obj, pods=3)
    world.manager.delete(job.obj)
    world.wait_gone(job.obj)
    eventually(lambda: not world.workloads(job.obj))


def test_a_lost_reply_to_the_commit_admits_it_once(world):
    rule = world.davit.proxy_manager().on("PATCH", "/hyperjobs/hj$", times=2).lose_reply()
    job = on_bare(world, replicated(auto=16))
    job.wait_parts(1)
    assert len(rule.hits) == 2 and job.runs() == ["hj-train-0-worker@worker3"]


def test_a_part_that_needs_volcano_says_so_and_goes_there(world):
    policies = [{"event": "PodEvicted", "action": "RestartJob"}]
    job = Submitted(world, hyperjob(world, world.queue(), replicated(template={"policies": policies})))
    job.wait_state("hj-train-0", "Pending", "Volcano, which it needs for policies")
    world.wait_event(job.obj, message="Volcano")
    world.crds.install([world.manager, world.worker2], VOLCANO_JOB_CRD)
    part = job.wait_parts(1)["hj-train-0"]
    assert part.cluster is world.worker2 and part.jobs[0]["spec"]["policies"] == policies
    assert not world.manager.list(kinds.VOLCANO_JOB)


def test_parts_are_sent_as_volcano_can_start_them(world):
    world.crds.install([world.bare], VOLCANO_JOB_CRD)
    wait_volcano(world, [world.bare])
    master = task(gpu=0, name="master", dependsOn={"name": ["worker"]})
    job = on_bare(world, replicated(master, task(pods=2, gpu=1), replicas=2, template={"plugins": {"mpi": []}}),
                  annotations={"davit.dev/once-tasks": "master"})
    first, second = (part.jobs[0]["spec"] for part in job.wait_parts(2).values())
    assert (first["plugins"], first["minAvailable"], first["minSuccess"]) == ({"mpi": []}, 2, 3)
    assert second["plugins"] == {"svc": [], "ssh": []}


def test_the_pods_of_a_volcano_job_give_the_counts_that_it_drops(world):
    world.crds.install([world.worker1], VOLCANO_JOB_CRD)
    wait_volcano(world, [world.worker1])
    job = Submitted(world, hyperjob(world, world.queue([world.worker1]), replicated(task(pods=3, gpu=1))))
    part = job.wait_parts(1)["hj-train-0"]
    template = part.tasks["worker"]["template"]
    for index in range(3):
        metadata = {**template["metadata"], "name": f"hj-train-0-worker-{index}", "namespace": world.ns}
        world.worker1.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
    world.wait_running(job.obj, pods=3)
    wait_state(world, job.obj, "Running")
    first, *others = world.pods(job.obj)
    world.end_pods([first], exit_code=1)
    world.end_pods(others)
    world.wait_stopped(job.obj)
    eventually(lambda: wait_state(world, job.obj, "Running")["parts"][0]["pods"]["live"] == 0)
    world.worker1.set_status(part.jobs[0], {"state": {"phase": "Failed"}})
    world.wait_condition(job.obj, "Failed")
    assert (job.count("succeeded"), job.count("failed")) == (2, 1)
    for pod in world.pods(job.obj):
        world.worker1.delete(pod.obj)


def test_other_admission_checks_hold_back_every_part(world):
    check = world.manager.create(kinds.ADMISSION_CHECK.new(world.name("check"), spec={"controllerName": "a.b/c"}))
    world.manager.set_status(check, {"conditions": [{"type": "Active", "status": "True", "reason": "Active",
                                                     "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]})
    queue = world.queue(checks=[check["metadata"]["name"]])
    job = Submitted(world, hyperjob(world, queue, replicated(auto=24)))

    def approve(workload):
        next(each for each in workload["status"]["admissionChecks"] if each["name"] != queue)["state"] = "Ready"

    for name in ("hj-train-0", "hj-train-1"):
        job.wait_state(name, "Pending", "admission checks")
    eventually(lambda: len(world.workloads(job.obj)) == 2)
    first, second = world.workloads(job.obj)
    world.manager.update(first, approve, "status")
    world.finish(world.job(world.queue([world.bare])))
    assert not job.runs()
    world.manager.update(second, approve, "status")
    assert sum(part.total() for part in job.wait_parts(2).values()) == 24
