"""The faults that other tests rely on really happen."""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import WRITES, ApiError, FaultProxy, consistently, eventually, kinds
from harness.front import Front
from harness.program import Program
from localfleet.client import NETWORK_ERRORS, Client
from localfleet.processes import Process
from localfleet.serving import Listener
from localfleet.watch import Watch


@pytest.fixture
def server(fleet):
    return fleet.workers[2]


@pytest.fixture
def proxy(server):
    running = FaultProxy(server)
    yield running
    running.close()


@pytest.fixture
def client(server, proxy):
    return Client(proxy.port, server.tls, server.token)


@pytest.fixture
def note(ns):
    return kinds.CONFIG_MAP.new("note", ns)


def open_watch(client, proxy, ns):
    connection = client.connect()
    connection.request("GET", f"{kinds.CONFIG_MAP.path(ns)}?watch=1&resourceVersion=0", headers=client.headers)
    response = connection.getresponse()
    eventually(lambda: proxy.streams)
    return response


@pytest.mark.parametrize("action, lands", [("drop", False), ("lose_reply", True)])
def test_a_write_with_no_answer(server, proxy, client, note, action, lands):
    getattr(proxy.on("POST", "/configmaps$", times=1), action)()
    with pytest.raises(NETWORK_ERRORS):
        client.create(note)
    assert client.exists(note) == server.exists(note) == lands


@pytest.mark.parametrize("action, lands", [("hang", False), ("hold", True)])
def test_a_write_that_is_kept_waiting(server, proxy, client, note, action, lands):
    rule = getattr(proxy.on(WRITES), action)()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.create, note)
        rule.wait()
        assert not server.exists(note) and not call.done()
        rule.remove()
        assert (call.exception() is None) == lands
    assert server.exists(note) == lands


@pytest.mark.parametrize("status, reason", [(409, "Conflict"), (410, "Expired"), (500, "InternalError")])
def test_refusals_come_as_often_as_asked(proxy, client, note, status, reason):
    proxy.on("POST", times=1).answer(status)
    with pytest.raises(ApiError) as refusal:
        client.create(note)
    assert (refusal.value.status, refusal.value.reason) == (status, reason)
    client.create(note)
    assert [request.status for request in proxy.writes()] == [status, 201]


def test_retry_after_and_delay(proxy, client):
    proxy.on(times=1).answer(429, retry_after=2)
    proxy.on().delay(0.2)
    assert client.send("GET", "/version").headers["Retry-After"] == "2"
    assert client.answers("/version") and time.monotonic() - proxy.requests[-1].at >= 0.2


def test_the_hook_runs_between_two_writes(server, proxy, client, ns):
    seen = []
    proxy.after_write(2, lambda: seen.extend(obj["metadata"]["name"] for obj in server.list(kinds.CONFIG_MAP, ns)))
    for name in "abc":
        client.create(kinds.CONFIG_MAP.new(name, ns))
    assert seen == ["a", "b"]


def test_a_cut_ends_connections_until_healed(proxy, client, ns):
    open_watch(client, proxy, ns)
    proxy.cut()
    eventually(lambda: not proxy.connections)
    assert not client.answers("/version")
    proxy.heal()
    assert client.answers("/version")


def test_watches_can_expire_and_idle_out(proxy, client, ns):
    response = open_watch(client, proxy, ns)
    proxy.close_watches("configmaps", expired=True)
    assert json.loads(response.read())["object"]["code"] == 410
    eventually(lambda: not proxy.streams)
    response = open_watch(client, proxy, ns)
    proxy.close_idle_watches(0.1)
    with pytest.raises(NETWORK_ERRORS):
        response.read()


def test_paused_events_arrive_late(server, proxy, client, ns, note):
    seen = []
    watch = Watch(client, kinds.CONFIG_MAP, lambda obj, _: seen.append(obj["metadata"]["name"]), ns)
    proxy.pause_watches("configmaps")
    server.create(note)
    consistently(lambda: not seen, seconds=0.3)
    proxy.resume_watches()
    eventually(lambda: seen == ["note"])
    watch.close()


def test_the_front_cuts_one_client_and_skips_a_dead_replica(tmp_path):
    dead, replica = Listener(print), Listener(lambda connection: connection.sendall(b"hello") or connection.recv(1))
    dead.close()
    front, agent = Front(lambda: [dead.port, replica.port]), Process(tmp_path, "agent")
    link = front.link(agent)
    agent.start([sys.executable, "-uc", f"import socket; s = socket.create_connection(('127.0.0.1', {front.port}))\n"
                                        "while data := s.recv(5): print(data.decode())"])
    eventually(lambda: agent.tail() == "hello")
    link.cut()
    eventually(lambda: agent.exit_code == 0)
    with socket.create_connection(("127.0.0.1", front.port)) as other:
        assert other.recv(5) == b"hello"
    front.close()
    replica.close()


@pytest.mark.parametrize("script, fault", [
    ("echo '==1==ERROR: AddressSanitizer: heap-use-after-free'; trap exit TERM", "sanitizer report"),
    ("echo 'a.c:1:2: runtime error: signed integer overflow'; trap exit TERM", "sanitizer report"),
    ("trap 'exit 1' TERM", "ended with 1 after SIGTERM"),
    ("echo up; exit 0", "ended by itself"),
])
def test_a_program_that_ends_badly_is_a_fault(tmp_path, script, fault):
    program = Program(tmp_path, "program")
    program.launch("/bin/sh", ["-c", f"{script}; echo up; while :; do sleep 0.02; done"])
    eventually(lambda: "up" in program.output() and ("exit 0" not in script or not program.running))
    program.terminate()
    [found] = program.take_faults()
    assert fault in found
