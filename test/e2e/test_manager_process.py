"""davit-manager as a program: its command line, its start, its port and its watches."""

import fcntl
import json
import os
import re
import socket
import subprocess

import pytest

from harness import ROOT, eventually, kinds, manifests, run_program
from harness.program import BIN, Program
from localfleet.processes import free_port


@pytest.mark.parametrize("flags, status, message", [
    (["--version"], 0, "davit-manager 0."),
    (["--help"], 0, "--worker-lost-timeout DURATION"),
    (["--namespce=x"], 2, "unknown flag --namespce; see davit-manager --help"),
    (["--worker-lost-timeout", "15"], 2, "a duration such as"),
    (["--advertise-url=http://127.0.0.1"], 2, "--advertise-url must be https://"),
    (["--config=absent.yaml"], 2, "cannot read absent.yaml"),
    (["--kubeconfig=absent"], 1, "cannot read absent"),
    ([], 1, "pass --kubeconfig"),
])
def test_the_command_line(flags, status, message):
    done = run_program("davit-manager", *flags)
    assert done.returncode == status
    assert message in done.stdout + done.stderr


@pytest.mark.parametrize("role", ["manager", "agent"])
def test_the_reference_has_the_flags_and_defaults_of_the_help(role):
    section = (ROOT / "docs/configuration.md").read_text().split(f"## The {role}'s flags")[1].split("\n## ")[0]
    documented = dict(re.findall(r"^\| `(--[\w-]+)` \| (?:`(.*?)`)?", section, re.MULTILINE))
    offered = re.findall(r"^  (--[\w-]+).*\n(?:.*\(default ([^ )]+))?", run_program(f"davit-{role}", "--help").stdout,
                         re.MULTILINE)
    assert {**documented, "--version": ""} == dict(offered)


def test_a_taken_port_is_named(world):
    done = run_program("davit-manager", f"--kubeconfig={world.manager.kubeconfig}",
                       f"--listen=127.0.0.1:{world.davit.replicas[0].port}")
    assert done.returncode == 1
    assert "address already in use" in done.stderr


@pytest.mark.slow
def test_it_waits_for_its_namespace_and_crds_and_stops_cleanly(world, tmp_path):
    cluster, namespace, manager = world.bare, world.name("ns"), Program(tmp_path, "lone-manager")
    manager.launch("davit-manager", [f"--kubeconfig={cluster.kubeconfig}", f"--namespace={namespace}",
                                     f"--listen=127.0.0.1:{manager.port}"])
    crds = manifests.load(ROOT / "deploy/crds")
    try:
        eventually(lambda: f"namespace {namespace} is missing; create it" in manager.output(), "a missing namespace")
        cluster.create(kinds.NAMESPACE.new(namespace))
        eventually(lambda: "apply --server-side -f deploy/crds" in manager.output(), "missing CRDs")
        client = world.davit.client(manager)
        assert client.answers("/healthz")
        assert "waiting for the CRD of" in client.send("GET", "/readyz").text
        manifests.install_crds(cluster, crds)
        eventually(lambda: world.davit.metric("davit_leader", manager), "it to lead")
        assert client.answers("/readyz")
    finally:
        manager.terminate()
        for crd in crds:
            cluster.delete(crd)
    assert not manager.take_faults()
    assert not cluster.get(kinds.LEASE, "davit-manager", namespace)["spec"].get("holderIdentity")
    eventually(lambda: not any(map(cluster.exists, crds)), "the CRDs to go")


def reacts(port):
    """Whether the server answers nonsense or hangs up, which takes a running loop but no certificate."""
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=1) as peer:
            peer.sendall(b"nonsense\r\n\r\n")
            peer.recv(100)
    except OSError as error:
        return isinstance(error, ConnectionResetError)
    return True


@pytest.mark.parametrize("program, first_line", [("davit-manager", "starting"), ("davit-agent", "started")])
def test_a_full_pipe_on_standard_error_holds_up_nothing(world, program, first_line):
    """Without its namespace neither program writes anything to the cluster."""
    port, (reader, writer) = free_port(), os.pipe()
    with open(reader) as log:
        os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
        process = subprocess.Popen([BIN / program, f"--kubeconfig={world.bare.kubeconfig}",
                                    f"--listen=127.0.0.1:{port}", f"--namespace={world.name('absent')}"], stderr=writer)
        os.close(writer)
        try:
            eventually(lambda: reacts(port), "its loop to run")
            assert json.loads(next(filter(str.strip, log)))["msg"] == first_line
            process.terminate()
            assert process.wait(20) == 0, log.read()
        finally:
            process.kill()
            process.wait()


def test_requests_beyond_the_limits_are_refused_at_once(world):
    replica = world.davit.replicas[0]
    client = world.davit.client(replica)
    assert client.send("GET", "/healthz", headers={"X-Padding": "x" * 70_000}).status == 431
    assert client.send("GET", "/healthz", headers={"X-Padding": "x" * 60_000}).status == 200
    path = world.davit.webhook_path()
    assert client.send("POST", path, b"[" * 100_000).status == 400
    assert client.send("POST", "/convert", b"[" + b"{}," * 1_000_000 + b"{}]").status == 413
    with client.tls.wrap_socket(socket.create_connection(("127.0.0.1", replica.port))) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_watches_resume_and_list_again_without_missing_a_change(world):
    proxy, queue = world.davit.proxy_manager(), world.queue([])

    def lists():
        return [each for each in proxy.requests if each.path.endswith("/localqueues") and each.lists]

    for expired in (False, True):
        before = len(lists())
        eventually(lambda: any(each.request.path.endswith("/localqueues") for each in proxy.streams.copy()), "a watch")
        held = proxy.on("GET", "/localqueues$").hold()
        proxy.close_watches("/localqueues$", expired)
        held.wait()
        added = world.local_queue(world.name("queue"), queue, wait=False)
        held.remove()
        world.wait_condition(added, "Active")
        assert len(lists()) - before == expired


@pytest.mark.slow
def test_an_erroring_watch_backs_off_and_recovers(world):
    proxy, queue = world.davit.proxy_manager(), world.queue([])
    failing = proxy.on("GET", "/localqueues$").answer(500)
    proxy.close_watches("/localqueues$")
    tries = failing.wait(6)
    assert tries[5].at - tries[0].at > 1
    failing.remove()
    world.local_queue(world.name("queue"), queue)


def test_retry_after_is_honoured(world):
    proxy = world.davit.proxy_manager()
    world.queue([world.bare])
    refusal = proxy.on("POST", "/workloads$", times=1).answer(429, retry_after=2)
    world.finish(world.job())
    refused, accepted = [each for each in proxy.writes("/workloads$") if each.at >= refusal.hits[0].at]
    assert accepted.at - refused.at > 1.9
