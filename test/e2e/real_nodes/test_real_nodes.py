"""The image and the manifests of deploy/, installed as docs/install.md says, run real containers."""

import base64
import contextlib
import hashlib
import json
import os
import pty
import random
import re
import select
import subprocess
import termios
import time
from subprocess import PIPE

import pytest

from harness import BIN, QUEUE_LABEL, ROOT, condition, consistently, eventually, kinds, objects

pytestmark = pytest.mark.slow

NODE_PORT = 30443
SYSTEM = "--namespace=davit-system"


def install_manager(manager):
    manager.kubectl("apply", "--server-side", "-f", ROOT / "deploy/crds")
    manager.kubectl("apply", "--server-side", "-k", ROOT / "deploy/manager")
    manager.kubectl("patch", SYSTEM, "service/davit-manager", "-p", json.dumps(
        {"spec": {"type": "NodePort", "ports": [{"port": 443, "nodePort": NODE_PORT}]}}))
    manager.kubectl("patch", SYSTEM, "deployment/davit-manager", "--type=json", "-p", json.dumps([
        {"op": "add", "path": "/spec/template/spec/containers/0/args/-",
         "value": f"--advertise-url=https://{manager.address}:{NODE_PORT}"}]))
    manager.kubectl("rollout", "status", SYSTEM, "deployment/davit-manager", "--timeout=180s")


def register(manager, worker):
    worker.kubectl("apply", "--server-side", "-k", ROOT / "deploy/agent")
    token = eventually(lambda: worker.kubectl("get", SYSTEM, "secret/davit-dispatcher-token",
                                              "-o", "jsonpath={.data.token}"))
    kubeconfig = json.loads(worker.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": base64.b64decode(token).decode()}
    secret = kinds.SECRET.new(worker.name, "davit-system", stringData={"kubeconfig": json.dumps(kubeconfig)})
    manager.create(secret, objects.multikueue_cluster(worker.name))


def shell_pod(script):
    return {"spec": {"restartPolicy": "Never", "containers": [{
        "name": "main", "image": "localhost/busybox:test", "command": ["sh", "-c", script],
        "resources": {"requests": {"cpu": "10m"}}}]}}


def agents_reporting(manager):
    clusters = json.loads(manager.kubectl("get", "multikueueclusters", "-o", "json"))["items"]
    return sum(bool(condition(cluster, "davit.dev/Agent", "True")) for cluster in clusters)


@pytest.fixture(scope="module")
def installed(real_clusters):
    """The first worker joins, with the extra exec. The second is registered by hand."""
    manager, *workers = real_clusters
    install_manager(manager)
    manager.run(BIN / "kubectl-davit", "join", workers[0].name, f"--worker-kubeconfig={workers[0].kubeconfig}",
                "--extras=exec")
    register(manager, workers[1])
    manager.create(kinds.RESOURCE_FLAVOR.new("plain"), *objects.dispatch_check("fleet", [w.name for w in workers]),
                   objects.cluster_queue("fleet", {"plain": {"cpu": 4}}, ["fleet"]),
                   kinds.LOCAL_QUEUE.new("fleet", "default", spec={"clusterQueue": "fleet"}))
    manager.kubectl("wait", "--for=condition=Active", "--timeout=90s", "multikueueclusters,localqueues", "--all")
    eventually(lambda: agents_reporting(manager) == 2, "both agents to report", timeout=90)
    return real_clusters


def test_the_image_runs_a_job_and_a_hyper_job_in_real_containers(installed):
    manager, *workers = installed
    report = manager.run(BIN / "kubectl-davit", "doctor")
    assert "FAIL" not in report and "port-forward: not allowed on worker2\n" in report

    # The text that is looked for appears only if a shell has worked it out.
    compute = "echo answer $((6 * 7))"
    parts = [{"name": worker.name, "clusterNames": [worker.name], "templateSpec": {"tasks": [
        {"name": "task", "replicas": 1, "template": shell_pod(f"{compute} from {worker.name}; sleep 20")}]}}
        for worker in workers]
    manager.create(objects.job("good", "default", "fleet", shell_pod(compute)),
                   objects.job("bad", "default", "fleet", shell_pod(f"{compute}; exit 3")),
                   kinds.HYPER_JOB.new("both", "default", labels={QUEUE_LABEL: "fleet"},
                                       spec={"replicatedJobs": parts}))

    def logs(job):
        return manager.run(BIN / "kubectl-davit", "logs", job)

    eventually(lambda: all(f"answer 42 from {worker.name}" in logs("hyperjob/both") for worker in workers), timeout=90)
    for job, outcome in (("job/good", "Complete"), ("job/bad", "Failed"), ("hyperjob/both", "Completed")):
        manager.kubectl("wait", f"--for=condition={outcome}", "--timeout=120s", job)
    assert "answer 42" in logs("job/bad")
    assert manager.kubectl("get", "pods", "-o", "name") == ""
    for cluster in installed:
        restarts = cluster.kubectl("get", SYSTEM, "pods", "-o", "jsonpath={..containerStatuses[*].restartCount}")
        assert set(restarts.split()) == {"0"}


@pytest.fixture(scope="module")
def notebook(installed):
    """The manager cluster, with a job that serves /data on its port http."""
    manager, worker, _ = installed
    pod = shell_pod("exec httpd -f -p 8888 -h /data")
    pod["spec"]["volumes"] = [{"name": "data", "emptyDir": {}}]
    pod["spec"]["containers"][0].update(ports=[{"name": "http", "containerPort": 8888}],
                                        volumeMounts=[{"name": "data", "mountPath": "/data"}])
    manager.create(*objects.dispatch_check("one", [worker.name]),
                   objects.cluster_queue("one", {"plain": {"cpu": 1}}, ["one"]),
                   kinds.LOCAL_QUEUE.new("one", "default", spec={"clusterQueue": "one"}),
                   objects.job("notebook", "default", "one", pod))
    eventually(lambda: manager.run(BIN / "kubectl-davit", "exec", "notebook", "--", "sh", "-c", "echo up"), timeout=90)
    return manager


@contextlib.contextmanager
def davit(manager, websockets, *args, **options):
    command = manager.command(BIN / "kubectl-davit", *args, KUBECTL_REMOTE_COMMAND_WEBSOCKETS=websockets,
                              KUBECTL_PORT_FORWARD_WEBSOCKETS=websockets)
    with subprocess.Popen(**command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def expect(stream, pattern):
    seen = b""
    while not (found := re.search(pattern, seen)):
        assert select.select([stream], [], [], 30)[0] and (more := stream.read(4096)), seen
        seen += more
    return found


both_protocols = pytest.mark.parametrize("websockets", ["true", "false"], ids=["WebSocket", "SPDY"])


@both_protocols
def test_a_shell_has_the_terminal_s_size_its_interrupts_and_an_exit_code(notebook, websockets):
    ours, theirs = pty.openpty()
    name = os.ttyname(theirs)
    termios.tcsetwinsize(ours, (33, 101))
    # Opening it makes it the new session's terminal, so that kubectl hears of changes.
    with os.fdopen(ours, "r+b", 0) as terminal, davit(
            notebook, websockets, "exec", "-it", "job/notebook", "--", "sh", stdin=theirs, stdout=theirs, stderr=theirs,
            start_new_session=True, preexec_fn=lambda: os.close(os.open(name, os.O_RDWR))) as shell:
        os.close(theirs)

        def size():
            terminal.write(b"echo $(stty size 2>&1)/$((6 * 7))\n")
            return expect(terminal, rb"(.*)/42")[1]

        expect(terminal, rb"/ [#$] ")
        eventually(lambda: size().endswith(b"33 101"), "the first size")
        termios.tcsetwinsize(ours, (50, 132))
        eventually(lambda: size().endswith(b"50 132"), "the new size")
        terminal.write(b"sh -c 'echo $((6 * 9)); exec sleep 1000'\n")
        expect(terminal, b"54")
        terminal.write(b"\x03")
        expect(terminal, rb"/ [#$] ")
        terminal.write(b"exit $?\n")
        assert shell.wait(30) == 130

    with davit(notebook, websockets, "exec", "job/notebook", "--", "sh", "-c", "echo out; echo err >&2; exit 7",
               stdout=PIPE, stderr=PIPE) as command:
        assert command.communicate(timeout=30) == (b"out\n", b"err\ncommand terminated with exit code 7\n")
        assert command.returncode == 7


@both_protocols
def test_a_large_file_goes_in_and_out_whole_and_a_slow_reader_grows_no_manager(notebook, websockets, tmp_path):
    content = random.Random(websockets).randbytes(64 << 20)
    digest = hashlib.sha256(content).hexdigest()
    sent, back = tmp_path / "sent", tmp_path / "back"
    sent.write_bytes(content)
    before = notebook.peak_memory("davit-manager")

    def growth():
        return [peak - old for peak, old in zip(notebook.peak_memory("davit-manager"), before)]

    for ends in ((sent, "job/notebook:/data/file"), ("job/notebook:/data/file", back)):
        began = time.monotonic()
        with davit(notebook, websockets, "cp", *ends) as copying:
            assert copying.wait(120) == 0
        print(f"cp {ends[0]}: {64 / (time.monotonic() - began):.0f} MiB/s")
    assert hashlib.sha256(back.read_bytes()).hexdigest() == digest

    with davit(notebook, websockets, "port-forward", "job/notebook", ":http", stdout=PIPE, bufsize=0) as forward:
        port = expect(forward.stdout, rb"127.0.0.1:(\d+) -> 8888")[1].decode()
        assert digest in notebook.run("sh", "-c", f"busybox wget -qO- http://127.0.0.1:{port}/file | sha256sum")

    with davit(notebook, websockets, "exec", "job/notebook", "--", "cat", "/data/file", stdout=PIPE) as reading:
        first = reading.stdout.read(1)
        consistently(lambda: max(growth()) < 8 << 20, "the managers to stay small", seconds=2)
        assert hashlib.sha256(first + reading.stdout.read()).hexdigest() == digest and reading.wait(30) == 0
    print(f"the managers' peaks grew by {growth()} bytes")
    assert len(before) == 2 and max(growth()) < 8 << 20
    sent.unlink()
    back.unlink()


def test_a_pod_s_own_account_reaches_in_once_it_has_the_role_edit(notebook, tmp_path):
    notebook.kubectl("create", "serviceaccount", "pipeline")
    (tmp_path / "token").write_text(notebook.kubectl("create", "token", "pipeline"))
    (tmp_path / "ca.crt").write_bytes((notebook.directory / "ca.crt").read_bytes())
    folder = "/var/run/secrets/kubernetes.io/serviceaccount"

    def as_pod():
        script = f"mount -t tmpfs none /run; mkdir -p {folder}; cp {tmp_path}/* {folder}; exec \"$@\""
        command = notebook.command("unshare", "--mount", "sh", "-ec", script, "sh", BIN / "kubectl-davit", "exec",
                                   "job/notebook", "--", "sh", "-c", "echo $((6 * 7))", KUBECONFIG="", HOME=tmp_path,
                                   KUBERNETES_SERVICE_HOST=notebook.address, KUBERNETES_SERVICE_PORT="6443")
        return subprocess.run(**command, capture_output=True, text=True, timeout=60)

    def grant(role):
        notebook.kubectl("create", "rolebinding", role, f"--clusterrole={role}", "--serviceaccount=default:pipeline")

    grant("view")
    eventually(lambda: 'cannot get resource "jobviews/exec"' in as_pod().stderr, "a viewer to be refused")
    grant("edit")
    eventually(lambda: as_pod().stdout == "42\n", "an editor to get in")
    logged = notebook.kubectl("logs", SYSTEM, "--selector=app.kubernetes.io/name=davit-manager", "--tail=-1")
    assert re.search('opened a session.*"system:serviceaccount:default:pipeline"', logged)
