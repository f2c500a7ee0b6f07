"""exec and pods through the manager: for whom, into what, and at whose pace. real_nodes has terminals and ports."""

import contextlib
import json
import os
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BIN, FOREVER, GPU, Script, consistently, eventually, kinds, pod_template, run_program
from harness.pods import serving_manifest, submit_pod, wait_phase, wait_replicas
from harness.program import SANITIZER_ENV
from harness.views import (JOB_VIEW, READ_JOBS, USER_ROLES, failure, output, rows, spread_hyperjob, viewer,
                           wait_read_api, wait_state)
from localfleet.tools import kubernetes_tool

RUNS = Script(seconds=FOREVER, log="hello from $(POD)\n")
EXEC = {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}
PROTOCOLS = {"WebSocket": "true", "SPDY": "false"}


@pytest.fixture(autouse=True)
def read_api(world):
    wait_read_api(world)


def environment(world, protocol):
    return {"PATH": str(Path(kubernetes_tool("kubectl")).parent), "HOME": str(world.davit.directory),
            "KUBECTL_REMOTE_COMMAND_WEBSOCKETS": PROTOCOLS[protocol]}


def run_in(world, target, *command, user=None, protocol="WebSocket", stdin=""):
    return run_program("kubectl-davit", "exec", f"--kubeconfig={(user or world.manager).kubeconfig}", "-n", world.ns,
                       *target.split(), "--", *command, env=environment(world, protocol), stdin=stdin)


def allow_exec(world, target):
    world.davit.enable_extra("exec")
    eventually(lambda: run_in(world, target, "hostname").returncode == 0, "the extra to take effect")


def echoes(process):
    process.stdin.write(b"?")
    return select.select([process.stdout], [], [], 30)[0] and process.stdout.read(1) == b"?"


@contextlib.contextmanager
def cat(world, target, protocol):
    """Yields a session that has answered once."""
    with subprocess.Popen([BIN / "kubectl-davit", "exec", f"--kubeconfig={world.manager.kubeconfig}", "-n", world.ns,
                           "-i", target, "--", "cat"], env={**SANITIZER_ENV, **environment(world, protocol)},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            assert echoes(process)
            yield process
        finally:
            process.kill()


def sessions(world, message):
    lines = world.davit.leader().output().splitlines()
    entries = [json.loads(line) for line in lines if f"{message} a session" in line]
    return [(entry["user"], entry["verb"], entry["job"], entry["pod"]) for entry in entries]


def test_a_user_with_the_verb_reaches_their_job_s_pods_and_no_others(world):
    world.queue([world.worker1])
    job, other = world.job(name="mine", script=RUNS), world.job(name="other", script=RUNS)
    world.worker1.create(kinds.POD.new("bystander", world.ns, spec=pod_template()["spec"]))
    rules = [*USER_ROLES["davit-edit"], {**READ_JOBS, "resourceNames": ["mine"]}]
    user, reader = viewer(world, *rules, EXEC), viewer(world, *rules, {**EXEC, "verbs": ["get"]})
    for each in (job, other):
        world.wait_running(each)
    name, other_name = (world.pods(each)[0].obj["metadata"]["name"] for each in (job, other))

    refused = run_in(world, "job/mine", "hostname", user=user)
    assert refused.returncode == 1 and "join worker1 again with exec among its --extras" in refused.stderr
    assert "port-forward: not allowed on worker1" in output(world, "doctor", "-n", world.ns)
    allow_exec(world, "mine")
    assert "not allowed on" not in output(world, "doctor", "-n", world.ns)

    for protocol in PROTOCOLS:
        done = run_in(world, "job/mine -i", "cat", user=user, protocol=protocol, stdin="there and back")
        assert (done.returncode, done.stdout, done.stderr) == (0, "there and back", "")
        assert run_in(world, "job mine", "unknown", user=user, protocol=protocol).returncode == 127
    assert run_in(world, "mine", "echo", "-n", "a b&c=d", "--", user=user).stdout == "-n a b&c=d --\n"
    assert sessions(world, "opened").count((user.name, "exec", "job.mine", name)) == 5

    assert "cannot create pods/exec" in run_in(world, "mine", "hostname", user=reader).stderr
    assert (reader.name, "exec", "job.mine", name) in sessions(world, "refused")
    assert "cannot get Job" in run_in(world, "other", "hostname", user=user).stderr
    assert "cannot create pods/portforward" in failure(world, "port-forward", "mine", "80", "-n", world.ns, user=user)
    assert "on your PATH" in failure(world, "cp", "mine:a", "b", "-n", world.ns, env={"PATH": "/nonexistent"})

    def status(who, pod=name, worker="worker1", namespace=world.ns, verb="exec"):
        path = f"{JOB_VIEW.path(world.ns, 'job.mine')}/exec/{worker}/api/v1/namespaces/{namespace}/pods/{pod}/{verb}"
        with contextlib.closing(who.client.connect()) as connection:
            connection.request("POST", f"{path}?command=hostname&stdout=true", headers={
                **who.client.headers, "Connection": "Upgrade", "Upgrade": "SPDY/3.1",
                "X-Stream-Protocol-Version": "v4.channel.k8s.io"})
            return connection.getresponse().status

    assert (status(user), status(reader)) == (101, 403)
    for wrong in ({"pod": other_name}, {"pod": "bystander"}, {"worker": "worker2"}, {"namespace": "default"},
                  {"verb": "portforward"}, {"verb": "attach"}):
        assert status(user, **wrong) == 404, wrong


def test_part_pod_and_container_are_chosen_and_only_logs_reach_an_earlier_attempt(world):
    queue = world.queue()
    hyperjob = spread_hyperjob(world, "wide", queue, RUNS)
    job = world.job(world.queue([world.worker1]), name="moved", script=RUNS)
    world.wait_running(hyperjob, 4)
    world.wait_running(job)
    allow_exec(world, "wide")
    listed = rows(output(world, "pods", "hyperjob/wide", "-n", world.ns, "-o", "wide"))
    assert {name: row["WORKER"] for name, row in listed.items()} == {
        pod.obj["metadata"]["name"]: pod.cluster.name for pod in world.pods(hyperjob)}
    assert {(row["READY"], row["STATUS"], row["CONTAINERS"]) for row in listed.values()} == {("1/1", "Running", "main")}
    names = list(listed)
    for choice, name in [("", names[0]), ("--part=wide-worker2-0", names[2]), (f"--pod={names[3]} -c main", names[3])]:
        done = run_in(world, f"hj/wide {choice}", "hostname")
        assert done.stdout == f"{name}\n" and ("Defaulted pod" in done.stderr) == ("--pod" not in choice)
    for choice, complaint in [("--part=x", 'no part "x"'), ("--pod=x", 'no pod "x"'), ("-c x", 'a container "x"')]:
        assert complaint in run_in(world, f"wide {choice}", "hostname").stderr
    assert run_program("kubectl-davit", "__complete", "exec", f"--kubeconfig={world.manager.kubeconfig}",
                       "-n", world.ns, "wide", "--pod", "").stdout.split() == [*names, ":4"]

    # Without its owner, the Pod outlasts the copy.
    [first] = world.pods(job)
    old = first.obj["metadata"]["name"]
    world.worker1.patch(first.obj, {"metadata": {"ownerReferences": None, "finalizers": None,
                                                 "labels": {"batch.kubernetes.io/controller-uid": None}}})
    world.end_pods([first])
    world.manager.patch(job, {"spec": {"suspend": True}})
    wait_state(world, job, "Held")
    assert "the pods of attempt 1 went with its copy" in run_in(world, "moved", "hostname").stderr
    world.manager.patch(job, {"spec": {"suspend": False}})
    wait_state(world, job, "Running")

    def logs(*flags):
        return output(world, "logs", "moved", "-n", world.ns, "--prefix=false", *flags)

    assert logs("--attempt=1") == logs("--attempt=1", "-f") == f"hello from {old}\n" != logs() == logs("--attempt=2")
    assert "the latest is 2" in failure(world, "logs", "moved", "-n", world.ns, "--attempt=3")
    path = f"{JOB_VIEW.path(world.ns, 'job.moved')}/exec/worker1/api/v1/namespaces/{world.ns}/pods/{old}?attempt=1"
    assert world.manager.send("GET", path).status == 404
    world.worker1.delete(first.obj)
    eventually(lambda: "no pods of attempt 1" in world.cli("logs", "moved", "-n", world.ns, "--attempt=1").stderr)


def test_in_a_queue_without_workers_the_user_s_own_rights_lead_to_the_job_s_pods(world):
    world.queue([])
    job = world.job(name="here", script=RUNS)
    wait_state(world, job, "Running")
    [pod] = world.manager.list(kinds.POD, world.ns)
    name = pod["metadata"]["name"]
    world.manager.create(kinds.POD.new("bystander", world.ns, spec=pod_template(RUNS)["spec"]))
    assert run_in(world, "here", "hostname").stdout == f"{name}\n"
    assert 'no pod "bystander"' in run_in(world, "here --pod=bystander", "hostname").stderr
    assert output(world, "pods", "here", "-n", world.ns, "-o", "name") == f"{name}\n"
    assert output(world, "logs", "here", "-n", world.ns) == f"[{name}/main] hello from {name}\n"
    reader = viewer(world, READ_JOBS, {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]})
    assert 'cannot create resource "pods/exec"' in run_in(world, "here", "hostname", user=reader).stderr
    world.manager.annotate(pod, {"simulated.davit.dev/seconds": "0"})
    wait_state(world, job, "Succeeded")
    assert "hello" in output(world, "logs", "here", "-f", "-n", world.ns)
    assert f"pod {name} has Succeeded" in run_in(world, "here", "hostname").stderr


@pytest.fixture(scope="module")
def controllers(stage):
    with stage.fleet.manager.serving_controllers():
        yield


@pytest.mark.slow
@pytest.mark.parametrize("dispatched", [True, False], ids=["with-workers", "without"])
def test_pods_groups_and_servers_are_jobs_and_each_of_their_pods_has_its_own_name(world, controllers, dispatched):
    queue = world.queue([world.worker1] if dispatched else [], quota={GPU: 9})
    pods = [submit_pod(world, queue, name, group=group, script=RUNS)
            for name, group in [("alone", None), ("rank-0", ("ranks", 2)), ("rank-1", ("ranks", 2))]]
    web, db = (world.manager.create(serving_manifest(world, kind, queue, name, replicas, gpu=gpu))
               for kind, name, replicas, gpu in [(kinds.DEPLOYMENT, "web", 10, 1), (kinds.STATEFUL_SET, "db", 2, 0)])
    for pod in pods:
        wait_phase(world.manager, pod, "Running")
    wait_replicas(world, web, 9, total=10)
    wait_replicas(world, db, 2)
    allow_exec(world, "pod/alone")

    def shown(command, *args, **options):
        return output(world, command, *args, "-n", world.ns, **options)

    eventually(lambda: {name: row["STATE"] for name, row in rows(shown("jobs")).items()} == dict.fromkeys(
        ["pod/alone", "podgroup/ranks", "deployment/web", "statefulset/db"], "Running"))
    replicas = {phase: sorted(pod["metadata"]["name"] for pod in world.manager.list(kinds.POD, world.ns, "app=web")
                              if pod["status"]["phase"] == phase) for phase in ("Running", "Pending")}
    [waiting] = replicas["Pending"]
    for target, names in [("pod/alone", ["alone"]), ("podgroup/ranks", ["rank-0", "rank-1"]),
                          ("sts/db", ["db-0", "db-1"]), ("deploy/web", replicas["Running"])]:
        assert sorted(shown("pods", target, "-o", "name").split()) == names
        assert run_in(world, target, "hostname").stdout.strip() in names
        assert run_in(world, f"pod/{names[-1]}", "hostname").stdout == f"{names[-1]}\n"
        assert shown("pods", f"pod/{names[-1]}", "-o", "name") == f"{names[-1]}\n"
    assert shown("logs", "podgroup/ranks").count("hello") == 2
    assert shown("logs", "pod/rank-1", "--prefix=false") == "hello from rank-1\n"
    assert "it has not started" in run_in(world, f"pod/{waiting}", "hostname").stderr

    eventually(lambda: "9 of 10 replicas run" in shown("status", "deployment/web"))
    assert shown("status", "deployment/web").count("─ web-") == 10
    why = shown("why", "deployment/web")
    assert why.count("Replica ") == 1 and f"Replica {waiting} is Pending" in why and "quota" in why
    stranger = viewer(world, READ_JOBS)
    for target, needed in [("deploy/web", 'Deployment "web"'), ("podgroup/ranks", "pods in"), ("pod/alone", "Pod ")]:
        assert f"cannot get {needed}" in failure(world, "pods", target, "-n", world.ns, user=stranger)

    for obj in (web, db):
        world.manager.delete(obj, propagationPolicy="Foreground")
    eventually(lambda: not any(map(world.manager.exists, (web, db))), "them to go with their Pods")


@pytest.mark.slow
def test_a_session_outlasts_a_new_kubeconfig_and_ends_with_its_worker(world):
    world.queue([world.worker1])
    world.wait_running(world.job(name="shell", script=RUNS))
    allow_exec(world, "shell")
    with cat(world, "shell", "WebSocket") as process:
        proxy = world.davit.proxy_worker(world.worker1)
        assert echoes(process)
        proxy.cut()
        assert process.wait(60) == 1
    assert "worker worker1" in run_in(world, "shell", "hostname").stderr
    assert world.cli("pods", "shell", "-n", world.ns).returncode == 1


def fill(process):
    """Writes without reading until nothing more is taken. Returns what was."""
    sent = bytearray()
    os.set_blocking(process.stdin.fileno(), False)
    while select.select([], [process.stdin], [], 2)[1]:
        piece = os.urandom(1 << 16)
        sent += piece[:process.stdin.write(piece) or 0]
        assert len(sent) < 512 << 20, "nothing holds the writer back"
    return sent


@pytest.mark.slow
@pytest.mark.davit(replicas=2)
def test_a_slow_peer_grows_neither_the_leader_nor_the_follower_that_relays_it(world, without_quarantine):
    # The advertised address leads to the first replica that is up.
    follower, leader = world.davit.replicas
    follower.terminate()
    eventually(lambda: world.davit.metric("davit_leader", leader), "the second replica to lead")
    world.davit.start()
    world.davit.front.others.cut()
    world.davit.front.others.heal()
    wait_read_api(world)
    world.queue([world.worker1])
    world.wait_running(world.job(name="echo", script=RUNS))
    allow_exec(world, "echo")

    for protocol in PROTOCOLS:
        with cat(world, "echo", protocol) as process, ThreadPoolExecutor() as pool:
            before = [replica.resident() for replica in (follower, leader)]
            sent = fill(process)
            growth = [replica.resident() - size for replica, size in zip((follower, leader), before)]
            print(f"{protocol}: {len(sent) >> 20} MiB were taken, and the replicas grew by {growth} bytes")
            assert len(sent) > 8 << 20 and max(growth) < 8 << 20
            assert run_in(world, "echo", "echo", "still here").stdout == "still here\n"
            back = pool.submit(process.stdout.readall)
            process.stdin.close()
            assert back.result(25) == sent and process.wait(30) == 0

    for replica in (follower, leader):
        with cat(world, "echo", "WebSocket") as process:
            consistently(lambda: process.poll() is None, "the session to last", seconds=0.5)
            replica.terminate()
            assert process.wait(30) == 1
        if replica is follower:
            eventually(lambda: run_in(world, "echo", "hostname").returncode == 0, "the leader to be asked itself")
    world.davit.start()
