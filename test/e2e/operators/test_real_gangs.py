"""Gangs under the real Volcano, coscheduling and YuniKorn."""

import json

import pytest

from harness import GPU, consistently, eventually, kinds
from harness.frameworks import COSCHEDULING_GROUP, VOLCANO_GROUP
from harness.projects import VOLCANO_QUEUE
from queueing import assignment, evictions
from real_jobs import (GANG, KINDS, all_pods, assert_nothing_left, batch_spec, end, finish, live_pods, pod, ray_job,
                       roles, training_runtime, wait_pods, why)

IN_PODS = {"volcano": "volcano", "coscheduling": "scheduler-plugins-scheduler", "yunikorn": "yunikorn"}
YUNIKORN = "yunikorn.apache.org/"


@pytest.fixture(params=IN_PODS)
def scheduler(request, operators):
    operators.need(request.param)
    return request.param


def queue_to_a_worker_that_grows(world):
    """Davit trusts it with three pods of 8 GPUs, though it has nodes for two."""
    world.manager.annotate(world.davit.cluster_object(world.worker1), {"davit.dev/elastic": f"{GPU}=24,cpu=96"})
    return world.queue([world.worker1])


def assert_held_then_started(world, pods, scheduler_name):
    worker = world.worker1
    eventually(lambda: worker.list(kinds.POD, world.ns) or worker.answers(VOLCANO_GROUP.path())
               and worker.list(VOLCANO_GROUP, world.ns), "the gang to be asked for", 60)
    consistently(lambda: not any(each["spec"].get("nodeName") for each in all_pods(world, worker)), seconds=4)
    worker.add_node("grown", gpu=8)
    assert {each["spec"]["schedulerName"] for each in wait_pods(world, worker, pods)} == {scheduler_name}


@pytest.mark.parametrize("real", [KINDS[name] for name in (
    "Job", "JobSet", "PyTorchJob", "MPIJob", "TrainJob", "RayJob", "RayService", "AppWrapper")], ids=str)
def test_a_gang_is_held_back_whole_and_starts_whole(world, operators, scheduler, real):
    operators.need(*filter(None, [real.project]))
    job = real.submit(world, queue_to_a_worker_that_grows(world), gpu=8, annotations={GANG: scheduler})
    assert_held_then_started(world, real.pods, IN_PODS[scheduler])
    if real.result:
        assert real.result(finish(world, operators, real, job, world.worker1)) == "succeeded"
    assert not evictions(world, job)
    world.manager.delete(job)
    assert_nothing_left(world)


def test_a_job_is_a_gang_again_after_an_eviction(world, scheduler):
    worker, real = world.worker1, KINDS["Job"]
    job = real.submit(world, queue_to_a_worker_that_grows(world), gpu=8, annotations={GANG: scheduler})
    assert_held_then_started(world, 3, IN_PODS[scheduler])
    world.wait_condition(world.workload(job), "PodsReady")
    real.suspend(world.manager, job, True)
    world.wait_gone(job)
    worker.delete(kinds.NODE.new("grown"))
    real.suspend(world.manager, job, False)
    assert_held_then_started(world, 3, IN_PODS[scheduler])


def resize_job(world, job, pods):
    world.manager.patch(job, {"spec": {"parallelism": pods}})


def resize_pytorch(world, job, pods):
    world.manager.patch(job, {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": pods}}}})


def resize_ray(world, job, pods):
    world.manager.update(job, lambda cluster: cluster["spec"]["workerGroupSpecs"][0].update(replicas=pods - 1))


@pytest.mark.parametrize("name, resize, spec", [
    ("Job", resize_job, {"completions": 9, "backoffLimit": 9}),
    ("PyTorchJob", resize_pytorch, {
        "pytorchReplicaSpecs": {"Worker": {"replicas": 3, "restartPolicy": "OnFailure", "template": pod("pytorch")}},
        "elasticPolicy": {"minReplicas": 1, "maxReplicas": 4, "rdzvBackend": "c10d"}}),
    ("RayCluster", resize_ray, {})], ids=["Job", "PyTorchJob", "RayCluster"])
def test_a_gang_follows_its_jobs_size(world, operators, scheduler, name, resize, spec):
    real, worker = KINDS[name], world.worker1
    operators.need(*filter(None, [real.project]))
    job = real.submit(world, world.queue([worker]), annotations={GANG: scheduler}, **spec)
    wait_pods(world, worker, 3)
    world.wait_condition(world.workload(job), "PodsReady")
    resize(world, job, 2)
    lost = wait_pods(world, worker, 2)[-1]
    worker.delete(lost)
    eventually(lambda: lost["metadata"]["uid"] not in {each["metadata"]["uid"] for each in live_pods(world, worker)})
    wait_pods(world, worker, 2)
    resize(world, job, 4)
    wait_pods(world, worker, 4)
    assert not evictions(world, job)


def test_the_last_wave_of_a_job_does_not_wait_for_pods_that_have_finished(world, scheduler):
    worker = world.worker1
    job = KINDS["Job"].submit(world, world.queue([worker]), annotations={GANG: scheduler},
                              **{**batch_spec(3), "completions": 4})
    end(worker, wait_pods(world, worker, 3))
    eventually(lambda: worker.refresh(job)["status"].get("succeeded") == 3)
    end(worker, wait_pods(world, worker, 1))
    world.wait_condition(job, "Complete")


def test_an_elastic_job_that_names_no_replicas_is_a_gang_of_one(world, operators):
    operators.need("volcano", "training-operator")
    specs = roles("pytorch", Worker=1)
    del specs["Worker"]["replicas"]
    job = KINDS["PyTorchJob"].submit(world, world.queue([world.worker1]), annotations={GANG: "volcano"},
                                     pytorchReplicaSpecs=specs, elasticPolicy={"minReplicas": 2, "maxReplicas": 4})
    wait_pods(world, world.worker1, 1)
    assert assignment(world, job)["count"] == 1


@pytest.mark.parametrize("name, scheduler, flag, in_pods", [
    ("PyTorchJob", "volcano", "--gang-scheduler-name=volcano", "volcano"),
    ("PyTorchJob", "coscheduling", "--gang-scheduler-name=scheduler-plugins", "scheduler-plugins-scheduler"),
    ("MPIJob", "volcano", "--gang-scheduling=volcano", "volcano"),
    ("RayJob", "volcano", "--batch-scheduler=volcano", "volcano"),
    ("RayService", "volcano", "--batch-scheduler=volcano", "volcano"),
    ("RayJob", "yunikorn", "--batch-scheduler=yunikorn", "yunikorn")])
def test_an_operator_that_makes_its_own_gangs_needs_no_annotation(world, operators, name, scheduler, flag, in_pods):
    real, worker = KINDS[name], world.worker1
    operators.need(scheduler)
    operators.reconfigure(real.project, worker, flag)
    job = real.submit(world, queue_to_a_worker_that_grows(world), gpu=8, annotations={GANG: scheduler})
    assert_held_then_started(world, real.pods, in_pods)
    if scheduler != "yunikorn":
        [group] = worker.list(VOLCANO_GROUP if scheduler == "volcano" else COSCHEDULING_GROUP, world.ns)
        assert group["metadata"]["ownerReferences"]
    assert not evictions(world, job)
    world.manager.delete(job)
    assert_nothing_left(world)


def test_a_wrapped_jobs_operator_may_make_the_gang_too(world, operators):
    operators.need("volcano", "appwrapper")
    operators.reconfigure("training-operator", world.worker1, "--gang-scheduler-name=volcano")
    wrapped = KINDS["PyTorchJob"].manifest(world, gpu=4)
    KINDS["AppWrapper"].submit(world, world.queue([world.worker1]), annotations={GANG: "volcano"},
                               components=[{"template": wrapped}])
    wait_pods(world, world.worker1, 3)
    eventually(lambda: [group["metadata"]["name"] for group in world.worker1.list(VOLCANO_GROUP, world.ns)]
               == [wrapped["metadata"]["name"]])


@pytest.mark.parametrize("staged", [False, True], ids=["plain", "staged"])
@pytest.mark.parametrize("policy", ["volcano", "coscheduling"])
def test_a_runtimes_pod_group_policy_makes_a_gang(world, operators, policy, staged):
    operators.need(policy, "trainer")
    spec = training_runtime(world, gpu=8, initializer=staged, podGroupPolicy={policy: {}})
    KINDS["TrainJob"].submit(world, queue_to_a_worker_that_grows(world), **spec)
    if staged:
        end(world.worker1, wait_pods(world, world.worker1, 1))
        eventually(lambda: len(live_pods(world, world.worker1)) == 3)
        world.worker1.delete(next(each for each in all_pods(world, world.worker1) if each["spec"].get("nodeName")))
        eventually(lambda: len(all_pods(world, world.worker1)) == 3)
    assert_held_then_started(world, 3, IN_PODS[policy])


def test_a_job_that_a_volcano_queue_holds_says_so(world, operators):
    operators.need("volcano")
    capped = world.worker1.create(VOLCANO_QUEUE.new(world.name("capped"), spec={"capability": {"cpu": "1"}}))
    job = KINDS["Job"].submit(world, world.queue([world.worker1]), annotations={GANG: "volcano"},
                              labels={"volcano.sh/queue-name": capped["metadata"]["name"]})
    eventually(lambda: "queue resource quota insufficient" in why(world, job))
    world.worker1.patch(capped, {"spec": {"capability": {"cpu": "3"}}})
    wait_pods(world, world.worker1, 3)


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode"])
@pytest.mark.parametrize("flags", [(), ("--batch-scheduler=yunikorn",)], ids=["plain", "with-its-own-support"])
def test_yunikorn_holds_a_second_ray_job_whole_until_the_first_is_gone(world, operators, flags, mode):
    worker, with_submitter = world.worker1, mode == "K8sJobMode"
    operators.need("yunikorn")
    operators.reconfigure("kuberay", worker, *flags)
    queue = world.queue([worker])
    spec = {**ray_job(1, requests={"memory": "2Gi"}), "submissionMode": mode}
    if not with_submitter:
        spec["submitterPodTemplate"] = None
    labels = {"ray.io/gang-scheduling-enabled": "true", f"{YUNIKORN}queue": "root.test"}

    def running(job):
        return [each.obj for each in world.pods(job) if each.obj["status"]["phase"] == "Running"]

    first = KINDS["RayJob"].submit(world, queue, labels=labels, **spec)
    for each in wait_pods(world, worker, 2 + with_submitter):
        assert json.loads(each["metadata"]["annotations"][f"{YUNIKORN}task-groups"]) == [
            {"name": "headgroup", "minMember": 1, "minResource": {"cpu": "1", "memory": "2Gi"}},
            {"name": "small", "minMember": 1, "minResource": {"cpu": "1", "memory": "2Gi"}},
            *[{"name": "submittergroup", "minMember": 1,
               "minResource": {"cpu": "500m", "memory": "200Mi"}}] * with_submitter]
    second = KINDS["RayJob"].submit(world, queue, labels=labels, **spec)
    eventually(lambda: "YuniKorn holds it until queue root.test" in why(world, second))
    # YuniKorn gives those of its placeholders that fit a node, and no pod of the job until all have one.
    eventually(lambda: len(world.pods(second)) == 2)
    consistently(lambda: [each.obj["spec"].get("nodeName") for each in world.pods(second)] == [None, None], seconds=4)
    world.manager.delete(first)
    eventually(lambda: len(running(second)) == 2 + with_submitter, "the second to run", 90)
    assert not evictions(world, second)
