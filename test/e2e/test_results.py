"""A finished job's result and logs outlast what happens to its copy, its worker and the manager."""

import pytest

from harness import FOREVER, Script, condition, eventually, kinds
from harness.frameworks import FRAMEWORKS, PYTORCH_JOB, conditions, crds_of, marked_templates, submit, wait_served
from queueing import priority


def logs(world, job):
    return world.cli("logs", f"{job['kind'].lower()}/{job['metadata']['name']}", "-n", world.ns).stdout


def started(world, job, on):
    copy = world.wait_copy(job, on)
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
    return copy


def reserving(world, queue):
    return world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"]["reservingWorkloads"]


@pytest.mark.slow
@pytest.mark.davit("--max-kept-copies=2")
def test_the_oldest_kept_copy_goes_first_and_none_takes_room(world):
    world.queue([world.bare])
    jobs = []
    for _ in range(3):
        jobs.append(world.job())
        world.finish(jobs[-1])
        world.wait_condition(world.workload(jobs[-1]), "Finished")
    # Those that ended in one second go in the order of their attempts.
    oldest, *rest = sorted(jobs, key=lambda job: (condition(world.workload(job), "Finished")["lastTransitionTime"],
                                                  world.workload(job)["metadata"]["uid"]))
    world.wait_gone(oldest)
    assert all(world.copies(job) for job in rest)

    world.queue([world.worker1])
    world.resource_quota(world.worker1, {"count/jobs.batch": 1})
    first = world.job(seconds=0)
    world.wait_condition(world.workload(first), "Finished")
    world.wait_condition(world.job(seconds=0), "Complete")


@pytest.mark.slow
def test_the_pods_that_a_failed_job_leaves_are_stopped_under_quota_and_keep_their_logs(world):
    world.crds.install([world.manager, world.worker1], *crds_of([PYTORCH_JOB]))
    wait_served(world.davit, world.worker1, PYTORCH_JOB)
    queue = world.queue([world.worker1])
    job = submit(world.manager, FRAMEWORKS["PyTorchJob"].manifest(world.name("job"), world.ns, queue))
    copy = world.wait_copy(job).obj
    owner = {**{key: copy[key] for key in ("apiVersion", "kind")}, "controller": True,
             **{key: copy["metadata"][key] for key in ("name", "uid")}}
    for role, template in marked_templates(copy).items():
        script = Script(seconds=FOREVER, stop_seconds=2, log=f"last words of the {role}\n")
        world.worker1.create({**kinds.POD.new(role, world.ns, spec=template["spec"]), "metadata": {
            "name": role, "namespace": world.ns, "labels": template["metadata"]["labels"],
            "annotations": script.annotations(), "ownerReferences": [owner]}})
    world.wait_running(job, 2)
    world.worker1.set_status(copy, conditions("Failed"))
    world.wait_condition(world.workload(job), "Finished", reason="Failed")
    assert [pod.obj["status"]["phase"] for pod in world.pods(job)] == ["Failed"] * 2
    assert "last words of the master" in logs(world, job) and "last words of the worker" in logs(world, job)
    # The garbage collector can take a minute to learn of their owner's new kind.
    for pod in world.pods(job):
        world.worker1.delete(pod.obj)


def test_a_result_that_is_deleted_while_the_manager_is_down_still_counts(world):
    world.queue([world.bare])
    job = world.job()
    copy = started(world, job, world.bare)
    world.davit.kill()
    world.bare.delete(world.report(copy, "Failed"), propagationPolicy="Background")
    world.davit.start()
    world.wait_condition(job, "Failed")
    assert world.ledger.runs(job) == ["worker3"]


@pytest.mark.slow
def test_a_lost_workers_job_waits_until_someone_declares_it_dead(world):
    world.overlap_allowed = True
    world.queue([world.bare, world.worker1])
    job = world.job()
    started(world, job, world.bare)
    world.davit.isolate(world.bare)
    world.wait_event(job, "WorkerSilent", "drain --force worker3")
    assert "drain --force worker3" in world.cli("why", f"job/{job['metadata']['name']}", "-n", world.ns).stdout
    assert world.davit.metric("davit_worker_stranded_workloads", cluster="worker3") == 1
    assert "worker3 drained" in world.cli("drain", "--force", "worker3").stdout
    world.wait_running(job, on=world.worker1)
    world.davit.heal()
    eventually(lambda: [copy.cluster for copy in world.copies(job)] == [world.worker1])
    world.finish(job)


@pytest.mark.slow
@pytest.mark.davit("--worker-lost-timeout=3s")
def test_a_result_from_a_worker_that_was_given_up_is_used_if_no_other_attempt_has_begun(world):
    queue = world.queue([world.worker1])
    job = world.job(script=Script(seconds=FOREVER, log="the answer\n"))
    copy = world.wait_running(job)
    world.davit.isolate(world.worker1)
    world.wait_event(job, "WorkerLost")
    eventually(lambda: reserving(world, queue) == 0)
    world.end_pods(world.pods(job))
    eventually(lambda: condition(world.worker1.refresh(copy.obj), "Complete", "True"))
    world.davit.heal()
    world.wait_condition(world.workload(job), "Finished", reason="Succeeded")
    assert world.ledger.runs(job) == ["worker1"]
    eventually(lambda: "the answer" in logs(world, job), "the kubeconfig to work again, after the agent")


@pytest.mark.slow
def test_a_kubeconfig_that_leads_elsewhere_does_not_run_a_workers_jobs_again(world):
    world.queue([world.bare, world.worker1])
    job = world.job()
    started(world, job, world.bare)
    world.davit.set_kubeconfig(world.bare, world.manager.kubeconfig.read_text())
    world.wait_condition(world.davit.cluster_object(world.bare), "Active", "False", "ClusterReplaced")
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]


@pytest.mark.slow
def test_a_preemptor_does_not_wait_for_a_victim_on_a_silent_worker(world):
    world.queue([world.bare, world.worker1], quota={"cpu": 2}, preemption={"withinClusterQueue": "LowerPriority"})
    stranded = world.job(cpu=1, labels=priority(world, 1))
    started(world, stranded, world.bare)
    within_reach = world.job(cpu=1, labels=priority(world, 2), annotations={"davit.dev/clusters": "worker1"})
    world.wait_running(within_reach)
    world.davit.isolate(world.bare)
    urgent = world.job(cpu=1, labels=priority(world, 9), annotations={"davit.dev/clusters": "worker1"})
    world.wait_copy(urgent, timeout=90)
    assert not world.copies(within_reach) and world.ledger.runs(stranded) == ["worker3"]
