"""The control planes and their simulated nodes."""

import os
import subprocess
import sys

import pytest

from harness import (ATTEMPT, FOREVER, GPU, JOB_UID, ROOT, ApiError, Script, condition, consistently, eventually, kinds,
                     objects, pod_template)
from harness.ledger import Ledger
from localfleet.processes import PYTHON_ENV, Process
from localfleet.simulated_pod import INDEX


@pytest.fixture
def worker(fleet, ns):
    fleet.workers[0].add_node(ns, gpu=1, labels={"test": ns})
    return fleet.workers[0]


def start_pod(cluster, ns, script, **spec):
    template = pod_template(script, nodeSelector={"test": ns}, **spec)
    return cluster.create(kinds.POD.new("pod", ns, annotations=script.annotations(), spec=template["spec"]))


def state(cluster, pod, name):
    return eventually(lambda: cluster.refresh(pod)["status"]["containerStatuses"][0]["state"][name])


def test_jobs_take_turns_on_one_gpu_and_end_as_declared(worker, ns):
    jobs = {outcome: worker.create(objects.job(outcome.lower(), ns, None, pod_template(
        Script(seconds=0.1, exit_code=code), gpu=1, nodeSelector={"test": ns})))
        for outcome, code in (("Complete", 0), ("Failed", 3))}
    for outcome, job in jobs.items():
        eventually(lambda: condition(worker.refresh(job), outcome, "True"))


def test_kubectl_follows_a_log_until_the_pod_ends(worker, ns):
    pod = start_pod(worker, ns, Script(seconds=FOREVER, log="$(POD) on $(CLUSTER)\n"))
    state(worker, pod, "running")
    with subprocess.Popen(worker.kubectl_argv("logs", "-f", "-n", ns, "pod"), stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"pod on worker1\n"
        worker.annotate(pod, Script(seconds=0, log="first\nsecond\n", exit_code=137, reason="OOMKilled").annotations())
        assert follower.stdout.read() == b"second\n"
    assert state(worker, pod, "terminated")["reason"] == "OOMKilled"
    assert worker.kubectl("logs", "--tail=1", "-n", ns, "pod").stdout == "second\n"


def test_a_stuck_pod_says_why_and_can_be_deleted(worker, ns):
    pod = start_pod(worker, ns, Script(waiting="ImagePullBackOff"))
    assert state(worker, pod, "waiting")["reason"] == "ImagePullBackOff"
    worker.delete(pod)
    eventually(lambda: not worker.exists(pod))


def test_a_slow_pod_stays_until_it_has_stopped(worker, ns):
    pod = start_pod(worker, ns, Script(seconds=FOREVER, stop_seconds=600))
    state(worker, pod, "running")
    worker.delete(pod, gracePeriodSeconds=600)
    consistently(lambda: worker.refresh(pod)["status"]["phase"] == "Running", seconds=0.3)
    worker.annotate(pod, {"simulated.davit.dev/stop-seconds": None})
    eventually(lambda: not worker.exists(pod))


def test_a_failing_container_restarts_and_backs_off_until_it_succeeds(worker, ns):
    script = Script(seconds=0, exit_code=3, backoff_seconds=FOREVER).when(restart=2, exit_code=0)
    pod = start_pod(worker, ns, script, restartPolicy="OnFailure")
    assert state(worker, pod, "waiting")["reason"] == "CrashLoopBackOff"
    status = worker.refresh(pod)["status"]
    [container] = status["containerStatuses"]
    assert (status["phase"], container["ready"], container["restartCount"]) == ("Running", False, 1)
    assert container["lastState"]["terminated"]["exitCode"] == 3
    worker.annotate(pod, {"simulated.davit.dev/backoff-seconds": "0"})
    assert state(worker, pod, "terminated")["exitCode"] == 0
    assert worker.refresh(pod)["status"]["containerStatuses"][0]["restartCount"] == 2


def test_a_pod_initializes_and_then_runs_before_it_is_ready(worker, ns):
    pod = start_pod(worker, ns, Script(seconds=FOREVER, init_seconds=FOREVER, ready_seconds=FOREVER),
                    initContainers=[{"name": "proxy", "image": "any", "restartPolicy": "Always"},
                                    {"name": "fetch", "image": "any"}, {"name": "unpack", "image": "any"}])

    def shown():
        current = worker.refresh(pod)
        states = [state for each in current["status"]["initContainerStatuses"] for state in each["state"]]
        return (current["status"]["phase"], states,
                condition(current, "Initialized")["status"], condition(current, "Ready")["status"])

    assert state(worker, pod, "waiting")["reason"] == "PodInitializing"
    assert shown() == ("Pending", ["running", "running", "waiting"], "False", "False")
    worker.annotate(pod, {"simulated.davit.dev/init-seconds": None})
    state(worker, pod, "running")
    assert shown() == ("Running", ["running", "terminated", "terminated"], "True", "False")
    worker.annotate(pod, {"simulated.davit.dev/ready-seconds": None})
    eventually(lambda: condition(worker.refresh(pod), "Ready", "True"))


def test_a_deadline_stops_a_pod_and_leaves_its_log(worker, ns):
    pod = start_pod(worker, ns, Script(seconds=FOREVER, stop_exit_code=0, log="kept\n"))
    state(worker, pod, "running")
    worker.patch(pod, {"spec": {"activeDeadlineSeconds": 1}})
    assert state(worker, pod, "terminated")["exitCode"] == 0
    status = worker.refresh(pod)["status"]
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")
    assert worker.request("GET", kinds.path_of(pod, "log")).text == "kept\n"


def test_a_case_chooses_pods_by_index_and_by_turn():
    script = Script(exit_code=1).when(index=2, exit_code=0).when(index=2, nth=1, exit_code=7)

    def exit_code(index, nth):
        pod = {"metadata": {"annotations": {**script.annotations(), INDEX: str(index)}},
               "spec": {"containers": [{"image": "work"}]}}
        return Script.of(pod, nth).exit_code

    assert [exit_code(1, 1), exit_code(2, 0), exit_code(2, 1)] == [1, 0, 7]


def test_admission_is_that_of_a_real_cluster(fleet, ns):
    hosted, plain = fleet.workers[:2]

    def admit(cluster, **spec):
        return cluster.submit(kinds.POD.new("pod", ns, spec=pod_template(**spec)["spec"]), dry_run=True).json["spec"]

    assert admit(plain)["volumes"][0]["name"].startswith("kube-api-access")
    assert [GPU in str(admit(cluster, gpu=1)["tolerations"]) for cluster in (hosted, plain)] == [True, False]
    assert ["hostnameOverride" in admit(each, hostnameOverride="any") for each in (hosted, plain)] == [True, False]
    with pytest.raises(ApiError, match='serviceaccount "absent" not found'):
        admit(plain, serviceAccountName="absent")
    plain.create(kinds.RESOURCE_QUOTA.new("small", ns, spec={"hard": {"cpu": 1}}))
    eventually(lambda: "exceeded quota" in plain.send("POST", kinds.POD.path(ns) + "?dryRun=All", kinds.POD.new(
        "pod", ns, spec=pod_template(cpu=2)["spec"])).text)
    eventually(lambda: plain.get(kinds.CONFIG_MAP, "kube-root-ca.crt", ns))


def copy(ns, attempt):
    return objects.job("copy", ns, None, pod_template(), suspend=True,
                       labels={JOB_UID: ns, ATTEMPT: f"{'0' * 36}-{attempt}"})


def test_the_ledger_tells_a_move_from_a_double_run_across_a_restart(fleet, ns):
    first, second = fleet.workers[2], fleet.workers[1]
    job, ledger = {"metadata": {"uid": ns}}, Ledger(fleet)
    for cluster in (first, second):
        ledger.follow(cluster, kinds.JOB)
    first.delete(first.create(copy(ns, 0)))
    second.create(copy(ns, 1))
    eventually(lambda: ledger.runs(job) == ["worker3", "worker2"])
    assert ledger.overlaps(job) == []

    first.stop()
    assert not first.answers("/readyz")
    first.resume()
    first.create(copy(ns, 2))
    assert [(one.cluster, other.cluster) for one, other in ledger.overlaps(job)] == [(second, first)]
    ledger.close()


def test_a_frozen_server_accepts_and_never_answers(fleet, ns):
    cluster = fleet.workers[2]
    cluster.freeze()
    with pytest.raises(TimeoutError):
        cluster.connect(timeout=0.2).request("GET", "/readyz")
    cluster.resume()
    assert cluster.answers("/readyz")


def test_processes_end_when_their_owner_is_killed(tmp_path):
    script = ("import sys, pathlib; from localfleet.processes import Workspace\n"
              "workspace = Workspace(pathlib.Path(sys.argv[1])); workspace.process('idle').start(['sleep', '600'])\n"
              "print(flush=True); input()")
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "space"], env={**os.environ, **PYTHON_ENV},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        pid = Process(tmp_path / "space", "idle").pid
        assert os.path.exists(f"/proc/{pid}/exe")
        owner.kill()
    eventually(lambda: not os.path.exists(f"/proc/{pid}/exe") and not (tmp_path / "space").exists())


@pytest.mark.parametrize("verb, complaint", [("up", "not an empty directory"), ("down", "there is no fleet")])
def test_a_directory_with_other_files_is_left_alone(tmp_path, verb, complaint):
    (tmp_path / "thesis").write_text("precious")
    done = subprocess.run([ROOT / "hack/fleet", verb, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1 and complaint in done.stderr
    assert (tmp_path / "thesis").read_text() == "precious"
