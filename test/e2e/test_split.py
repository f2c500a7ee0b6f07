"""An Indexed Job with davit.dev/split runs on several workers at once, under their real Job controllers."""

import collections
import json

import pytest

from harness import Script, condition, eventually, kinds
from harness.views import output, wait_read_api, wait_state
from localfleet.client import ApiError
from localfleet.simulated_pod import FOREVER, completion_index, has_ended
from queueing import edit, priority

SPLIT = {"davit.dev/split": "indexes"}
QUICK = Script(seconds=0)
# It saves a checkpoint when it is told to stop, and then exits as if it had finished.
ENDLESS = Script(seconds=FOREVER, stop_exit_code=0)


def fleet(world, first=2, second=3, **queue):
    """Two workers with room for so many pods."""
    world.nodes(world.worker1, {"cpu": first})
    world.nodes(world.worker2, {"cpu": second})
    return world.queue(**queue)


def split(world, completions, parallelism=10, script=ENDLESS, annotations=SPLIT, **spec):
    return world.job(script=script, cpu=1, annotations=annotations, completionMode="Indexed", completions=completions,
                     parallelism=parallelism, **spec)


def running(world, job, count):
    def found():
        pods = [pod for pod in world.pods(job) if not has_ended(pod.obj)]
        assert [pod.obj["status"]["phase"] for pod in pods] == ["Running"] * count
        assert not any("deletionTimestamp" in pod.obj["metadata"] for pod in pods)
        return pods

    return eventually(found, f"{count} running Pods")


def status(world, job):
    return world.manager.refresh(job)["status"]


def ended(world, job, how="Complete", reason=None):
    world.wait_condition(job, how, reason=reason, timeout=90)
    assert not any(entry.live for entry in world.ledger.pods(job))
    eventually(lambda: all(condition(each, "Finished", "True") for each in world.workloads(job)), "its quota")
    return status(world, job)


def starts(world, job):
    return collections.Counter(completion_index(entry.first) for entry in world.ledger.pods(job))


def most_at_once(world, job):
    pods = world.ledger.pods(job)
    return max(sum(other.began <= pod.began < other.ended for other in pods) for pod in pods)


def test_each_index_runs_once_on_some_worker_and_the_job_has_one_status(world):
    fleet(world)
    job = split(world, 24, script=Script(seconds=0.2, log="$(POD) on $(CLUSTER)\n"))
    result = ended(world, job)
    assert (result["completedIndexes"], result["succeeded"], result.get("failed")) == ("0-23", 24, None)
    assert starts(world, job) == dict.fromkeys(range(24), 1)
    by_worker = collections.Counter(entry.cluster.name for entry in world.ledger.pods(job))
    assert set(by_worker) == {"worker1", "worker2"}

    wait_read_api(world)
    view = wait_state(world, job, "Succeeded")
    assert {part["worker"]: part["endedIndexes"] for part in view["parts"]} == by_worker
    name = f"job/{job['metadata']['name']}"
    assert "24 succeeded, 0 failed, of 24" in output(world, "status", name, "-n", world.ns)
    assert len(output(world, "logs", name, "-n", world.ns).splitlines()) == 24
    on_one = output(world, "logs", name, "-n", world.ns, "--part", "worker2").splitlines()
    assert len(on_one) == by_worker["worker2"]


def test_indexes_behind_a_slow_one_move_to_a_free_slot(world):
    fleet(world, 1, 1)
    job = split(world, 8, parallelism=2, script=QUICK.when(index=0, seconds=FOREVER))
    eventually(lambda: status(world, job).get("completedIndexes") == "1-7", "all the other indexes", 60)
    world.end_pods(running(world, job, 1))
    assert ended(world, job)["succeeded"] == 8
    assert starts(world, job) == dict.fromkeys(range(8), 1)
    assert most_at_once(world, job) == 2


def test_preemption_takes_only_the_pods_that_it_needs_and_the_job_grows_again(world):
    fleet(world, preemption={"withinClusterQueue": "LowerPriority"})
    job = split(world, 100)
    before = {pod.obj["metadata"]["uid"] for pod in running(world, job, 5)}
    urgent = world.job(cpu=2, labels=priority(world, 100))
    world.wait_running(urgent)
    assert {pod.obj["metadata"]["uid"] for pod in running(world, job, 3)} < before

    wait_read_api(world)
    eventually(lambda: status(world, job)["active"] == 3)
    view = wait_state(world, job, "Running")
    assert sum(part["pods"]["live"] for part in view["parts"] if "worker" in part) == 3
    assert view["parts"][-1]["name"] == "waiting" and "has no room" in view["parts"][-1]["message"]

    world.finish(urgent)
    running(world, job, 5)
    assert not {"succeeded", "failed"} & set(status(world, job))


@pytest.mark.slow
def test_no_finished_index_runs_again_through_a_drain_an_edit_a_suspension_and_a_restart(world):
    fleet(world, 3, 3)
    job = split(world, 90, parallelism=6, script=Script(seconds=0.3, stop_exit_code=0))
    finished = {}

    def progress(count):
        eventually(lambda: status(world, job).get("succeeded", 0) >= count, f"{count} successes", 60)
        now = world.manager.refresh(job)
        for piece in now["status"]["completedIndexes"].split(","):
            first, _, last = piece.partition("-")
            for index in range(int(first), int(last or first) + 1):
                finished.setdefault(index, int(now["metadata"]["resourceVersion"]))

    progress(10)
    world.manager.annotate(world.davit.cluster_object(world.worker1), {"davit.dev/state": "Draining"})
    progress(20)
    world.manager.annotate(world.davit.cluster_object(world.worker1), {"davit.dev/state": None})
    edit(world, job, parallelism=4)
    progress(35)
    edit(world, job, suspend=True)
    world.wait_condition(job, "Suspended")
    assert not any(entry.live for entry in world.ledger.pods(job))
    progress(35)
    edit(world, job, suspend=False)
    progress(55)
    world.davit.kill()
    world.davit.start()
    result = ended(world, job)
    assert (result["completedIndexes"], result.get("failed")) == ("0-89", None)

    pods = world.ledger.pods(job)
    assert not [pod for pod in pods if pod.began > finished.get(completion_index(pod.first), float("inf"))]
    assert not [(one, other) for one in pods for other in pods
                if completion_index(one.first) == completion_index(other.first) and one.began < other.began < one.ended]
    succeeded = {completion_index(pod.first) for pod in pods if pod.last["status"]["phase"] == "Succeeded"}
    assert succeeded == set(range(90))


def test_lowering_its_parallelism_sheds_pods_and_its_quota_bounds_it(world):
    fleet(world, quota={"cpu": 4})
    job = split(world, 50)
    running(world, job, 4)
    edit(world, job, parallelism=1)
    running(world, job, 1)
    eventually(lambda: len(world.workloads(job)) == 1, "the other slots to go")
    edit(world, job, parallelism=0)
    world.wait_gone(job)
    eventually(lambda: "Its parallelism is 0" in json.dumps(world.workloads(job)))
    edit(world, job, parallelism=2)
    running(world, job, 2)
    world.manager.delete(job)
    world.wait_gone(job)


def test_between_batches_it_keeps_its_place_its_start_time_and_its_priority(world):
    fleet(world, 1, 1)
    urgent = priority(world, 100)
    job = split(world, 10, parallelism=2, script=QUICK, labels=urgent)
    started = eventually(lambda: status(world, job)["active"] and status(world, job)["startTime"])
    lesser = world.job(cpu=1)
    world.manager.delete(world.manager.get(kinds.WORKLOAD_PRIORITY_CLASS, *urgent.values()))
    assert ended(world, job)["startTime"] == started
    world.wait_running(lesser)
    [pod] = world.ledger.pods(lesser)
    assert sum(entry.began > pod.began for entry in world.ledger.pods(job)) <= 1


@pytest.mark.slow
def test_it_never_preempts_itself_and_goes_on_without_a_deactivated_slot(world):
    fleet(world, 1, 1, preemption={"withinClusterQueue": "LowerPriority"})
    job = split(world, 4, labels=priority(world, 1))
    before = {pod.obj["metadata"]["uid"] for pod in running(world, job, 2)}
    world.davit.restart()
    world.manager.patch(job, {"metadata": {"labels": priority(world, 100)}})
    eventually(lambda: {each["spec"]["priority"] for each in world.workloads(job)} == {100})
    assert {pod.obj["metadata"]["uid"] for pod in running(world, job, 2)} == before

    edit(world, next(each for each in world.workloads(job) if each["status"].get("clusterName")), active=False)
    assert world.finish(job)["status"]["completedIndexes"] == "0-3"


FAILS = QUICK.when(index=1, exit_code=1).when(index=4, exit_code=1)
ONE_ENDS = ENDLESS.when(index=0, seconds=1)
FAIL_ON_7 = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [7]}}]}
ON_FAILURE = {"restartPolicy": "OnFailure"}
PER_INDEX = {"backoffLimit": None, "backoffLimitPerIndex": 0}


@pytest.mark.parametrize("script, spec, how, reason, expected", [
    (FAILS, PER_INDEX, "Failed", "FailedIndexes", {"completedIndexes": "0,2,3,5", "failedIndexes": "1,4", "failed": 2}),
    pytest.param(FAILS.when(index=5, seconds=FOREVER), {**PER_INDEX, "maxFailedIndexes": 1}, "Failed",
                 "MaxFailedIndexesExceeded", {"failedIndexes": "1,4"}, marks=pytest.mark.slow),
    pytest.param(FAILS, {"backoffLimit": 1}, "Failed", "BackoffLimitExceeded", {"failed": 2}, marks=pytest.mark.slow),
    pytest.param(ONE_ENDS.when(index=0, exit_code=7), {"backoffLimit": 6, "podFailurePolicy": FAIL_ON_7}, "Failed",
                 "PodFailurePolicy", {"failed": 1, "completedIndexes": None}, marks=pytest.mark.slow),
    pytest.param(ENDLESS, {"activeDeadlineSeconds": 3}, "Failed", "DeadlineExceeded", {}, marks=pytest.mark.slow),
    pytest.param(ENDLESS.when(restart=0, seconds=0, exit_code=1), {"backoffLimit": 3, "pod": ON_FAILURE}, "Failed",
                 "BackoffLimitExceeded", {}, marks=pytest.mark.slow),
    (ONE_ENDS, {"successPolicy": {"rules": [{"succeededIndexes": "0"}]}}, "Complete", "SuccessPolicy",
     {"completedIndexes": "0"}),
], ids=["failed indexes", "too many of them", "backoff limit", "pod failure policy", "deadline", "restarts",
        "success policy"])
def test_policies_hold_over_the_whole_job(world, script, spec, how, reason, expected):
    fleet(world, 3, 3)
    job = split(world, 6, script=script, **spec)
    result = ended(world, job, how, reason)
    assert {key: result.get(key) for key in expected} == expected
    # The logs of those that ended by themselves are kept.
    assert sum(has_ended(pod.obj) for pod in world.pods(job)) >= result.get("succeeded", 0) + result.get("failed", 0)


def test_a_job_that_is_too_wide_is_told_and_runs_once_it_is_annotated(world):
    fleet(world)
    job = split(world, 5, parallelism=5, annotations={})
    world.wait_pending(job, "annotate the Job with davit.dev/split=indexes")
    world.manager.annotate(job, SPLIT)
    world.end_pods(running(world, job, 5))
    assert ended(world, job)["completedIndexes"] == "0-4"


def test_what_could_not_hold_over_the_whole_job_is_refused(world):
    world.queue([world.bare], quota={"cpu": 0})
    claim = {"volumes": [{"name": "out", "persistentVolumeClaim": {"claimName": "out"}}]}
    for reason, submit in {
        "completionMode Indexed": lambda: world.job(annotations=SPLIT),
        "must be indexes": lambda: split(world, 2, annotations={"davit.dev/split": "true"}),
        "use spec.activeDeadlineSeconds": lambda: split(world, 2, labels={"kueue.x-k8s.io/max-exec-time-seconds": "5"}),
        "may write to the claim out": lambda: split(world, 2, pod=claim),
        "cannot be a gang": lambda: split(world, 2, annotations={**SPLIT, "davit.dev/gang-scheduler": "volcano"}),
        "cannot be removed": lambda: world.manager.annotate(split(world, 2), {"davit.dev/split": None}),
        "spec.completions: cannot change": lambda: edit(world, split(world, 2, 2), completions=3, parallelism=3),
    }.items():
        with pytest.raises(ApiError, match=reason):
            submit()
    split(world, 2, pod=claim, annotations={**SPLIT, "davit.dev/volumes": "Shared"})


@pytest.mark.slow
def test_a_hundred_thousand_indexes_take_no_more_room_than_a_few(world):
    fleet(world)
    job = split(world, 100000, parallelism=100000, script=QUICK)
    eventually(lambda: status(world, job).get("succeeded", 0) >= 10, "some indexes")
    world.manager.annotate(job, {"davit.dev/batches": "{}"})
    record = world.manager.refresh(job)["metadata"]["annotations"]["davit.dev/batches"]
    assert len(json.loads(record)["slots"]) == 5 and len(record) < 1000
    assert len(world.workloads(job)) <= 5 + 64


@pytest.mark.slow
def test_a_worker_that_cannot_be_given_a_batch_runs_no_index(world):
    fleet(world, 1, 1)
    role = world.worker1.get(kinds.CLUSTER_ROLE, "davit-dispatcher")
    world.worker1.patch(role, {"rules": [rule for rule in role["rules"] if rule.get("resources") != ["jobs/status"]]})
    try:
        wait_read_api(world)
        eventually(lambda: "on worker1, Davit may not patch jobs/status" in world.cli("doctor", "-n", world.ns).stdout)
        job = split(world, 4, script=QUICK)
        ended(world, job)
        assert {entry.cluster.name for entry in world.ledger.pods(job)} == {"worker2"}
        assert starts(world, job) == dict.fromkeys(range(4), 1)
    finally:
        world.worker1.patch(role, {"rules": role["rules"]})
