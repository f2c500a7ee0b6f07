"""Jobs that cannot get on, and those that only look so, under the real Job controller and scheduler."""

import pytest

from harness import FOREVER, Script, condition, consistently, eventually, kinds
from harness.frameworks import FRAMEWORKS, JOB_SET, small_crd, submit, wait_served
from localfleet import objects
from queueing import assignment

pytestmark = pytest.mark.slow
HASTY = {"waitForPodsReady": {"requeuingStrategy": {"backoffBaseSeconds": 1, "backoffLimitCount": 1}}}
PORTS = [{"containerPort": 80, "hostPort": 8080}]


def leave_one_port_free(world):
    """Davit does not see other tenants' ports, so it finds room for six pods where only one can run at a time."""
    world.nodes(world.worker1, *[{}] * 6)
    for index in range(1, 6):
        pod = objects.pod_template(Script(seconds=FOREVER), nodeName=f"node-{index}")
        pod["spec"]["containers"][0]["ports"] = PORTS
        world.worker1.create(kinds.POD.new(f"tenant-{index}", world.ns, annotations=pod["metadata"]["annotations"],
                                           spec=pod["spec"]))


def on_one_port(world, **job):
    manifest = world.job_manifest(world.queue([world.worker1]), **job)
    manifest["spec"]["template"]["spec"]["containers"][0]["ports"] = PORTS
    return world.manager.create(manifest)


def why(world, job):
    return world.cli("why", f"job/{job['metadata']['name']}", "-n", world.ns).stdout


@pytest.mark.davit("--start-deadline=8s", config=HASTY)
def test_waves_are_left_alone_and_a_stuck_job_backs_off_and_is_held(world):
    leave_one_port_free(world)
    waves = on_one_port(world, pods=6, seconds=2)
    world.wait_condition(waves, "Complete", timeout=90)
    assert world.ledger.runs(waves) == ["worker1"]

    stuck = on_one_port(world, pods=2, seconds=FOREVER)
    world.wait_condition(world.workload(stuck), "Evicted", reason="DeactivatedDueToRequeuingLimitExceeded", timeout=90)
    eventually(lambda: "is Held" in why(world, stuck) and "free ports" in why(world, stuck))
    assert world.ledger.runs(stuck) == ["worker1"] * 2


def test_a_refusal_is_told_in_the_workers_words_and_a_lasting_one_moves_the_job(world):
    world.queue()
    world.worker2.create(kinds.SERVICE_ACCOUNT.new("trainer", world.ns))
    world.worker1.patch(world.worker1.get(kinds.NAMESPACE, world.ns),
                        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}})
    world.resource_quota(world.worker1, {"requests.cpu": 2})
    refused = {'serviceaccount "trainer" not found': world.job(pod={"serviceAccountName": "trainer"}),
               "violates PodSecurity": world.job(pod={"hostPID": True}),
               "exceeded quota": world.job(cpu=3)}
    narrowed = world.job(pods=2, cpu="1500m")
    for words, job in {**refused, "limited: requests.cpu=2": narrowed}.items():
        assert "worker1" in world.wait_event(job, "FailedCreate", words)["message"]
        assert words in why(world, job)
    for words, job in refused.items():
        world.wait_copy(job, on=world.worker2, timeout=60)
        world.wait_event(job, "PodsRefused", words)
        world.finish(job)
    world.finish(narrowed)
    assert world.ledger.runs(narrowed) == ["worker1"]


def test_a_job_goes_elsewhere_when_its_namespace_is_deleted_on_its_worker(world):
    world.queue()
    job = world.job(script=Script(seconds=FOREVER))
    world.wait_running(job, on=world.worker1)
    world.worker1.delete(world.worker1.get(kinds.NAMESPACE, world.ns))
    world.wait_running(job, on=world.worker2)
    assert "failed" not in world.finish(job)["status"]


def test_a_worker_whose_feature_gate_would_drop_a_field_is_passed_over(world):
    world.queue([world.worker2, world.worker1])
    job = world.job(pod={"hostnameOverride": "trainer"})
    world.wait_event(job, "CopyRefused", "drop spec.hostnameOverride")
    world.finish(job)
    assert world.ledger.runs(job) == ["worker1"]


def test_a_worker_whose_api_lacks_a_field_refuses_the_job(world):
    narrow = small_crd(JOB_SET)
    narrow["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {"type": "object", "properties": {"spec": {
        "type": "object", "properties": {field: {"x-kubernetes-preserve-unknown-fields": True}
                                         for field in ("suspend", "replicatedJobs")}}}}
    world.crds.install([world.manager, world.worker1], small_crd(JOB_SET))
    world.crds.install([world.bare], narrow)
    for worker in world.bare, world.worker1:
        wait_served(world.davit, worker, JOB_SET)
    job = submit(world.manager, FRAMEWORKS["JobSet"].manifest(
        world.name("job"), world.ns, world.queue([world.bare, world.worker1]), coordinator={"replicatedJob": "a"}))
    world.wait_event(job, "CopyRefused", 'unknown field "spec.coordinator"')
    world.wait_copy(job, on=world.worker1)


def test_growth_that_comes_too_late_runs_the_whole_job(world):
    world.queue([world.worker1], quota={"cpu": 4})
    job, rival = world.job(pods=2, cpu=1, completionMode="Indexed"), world.job(cpu=2)
    world.wait_running(job, 2)
    world.wait_running(rival)
    world.manager.patch(job, {"spec": {"parallelism": 4, "completions": 4}})
    world.wait_event(job, "Growing", "cpu")
    world.end_pods(world.pods(job))
    world.wait_event(job, "CopyOutdated", "completions")
    consistently(lambda: not condition(world.manager.refresh(job), "Complete", "True"))
    world.finish(rival)
    assert world.finish(job)["status"]["completedIndexes"] == "0-3"


def test_growth_reaches_the_copy_although_parallelism_was_lowered_again(world):
    world.queue([world.worker1], quota={"cpu": 4})
    job, rival = world.job(pods=2, cpu=1, completionMode="Indexed"), world.job(cpu=2)
    copy = world.wait_running(job, 2)
    world.wait_running(rival)
    world.manager.patch(job, {"spec": {"parallelism": 4, "completions": 4}})
    world.manager.patch(job, {"spec": {"parallelism": 2}})
    world.wait_event(job, "Growing", "cpu")
    world.finish(rival)
    eventually(lambda: [world.worker1.refresh(copy.obj)["spec"][field] for field in ("parallelism", "completions")]
               == [2, 4])
    assert world.finish(job)["status"]["completedIndexes"] == "0-3" and world.ledger.runs(job) == ["worker1"]


def test_pods_that_overlap_their_replacements_buy_no_growth(world):
    world.queue([world.worker1], quota={"cpu": 2})
    job = world.job(pods=2, completions=9, backoffLimit=9, cpu=1, script=Script(seconds=FOREVER, stop_seconds=FOREVER),
                    pod={"terminationGracePeriodSeconds": 600})
    copy = world.wait_running(job, 2)
    old = world.pods(job)
    for pod in old:
        world.worker1.delete(pod.obj)
    eventually(lambda: assignment(world, job)["count"] == 4, "the replacements to be charged", 60)
    world.manager.patch(job, {"spec": {"parallelism": 4}})
    eventually(lambda: world.workload(job)["spec"]["podSets"][0]["count"] == 4)
    for pod in old:
        world.worker1.delete(pod.obj, gracePeriodSeconds=0)
    world.wait_event(job, "Growing", "cpu")
    assert (assignment(world, job)["count"], world.worker1.refresh(copy.obj)["spec"]["parallelism"]) == (2, 2)
    for pod in world.pods(job):
        world.worker1.annotate(pod.obj, {"simulated.davit.dev/stop-seconds": "0"})


def test_edits_reach_a_work_queue_that_keeps_its_pods_at_parallelism_zero(world):
    world.queue([world.worker1])
    job = world.job(pods=2, completions=None)
    copy = world.wait_running(job, 2).obj
    world.end_pods(world.pods(job)[:1])
    eventually(lambda: world.manager.refresh(job)["status"].get("succeeded"))
    for spec in ({"parallelism": 0}, {"parallelism": 2, "activeDeadlineSeconds": 7200}):
        world.manager.patch(job, {"spec": spec})
        eventually(lambda: spec.items() <= world.worker1.refresh(copy)["spec"].items(), f"the copy to take {spec}")
    assert world.finish(job)["status"]["succeeded"] == 2
