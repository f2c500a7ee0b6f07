"""Agents behind an ingress that routes by SNI, and behind a CONNECT proxy.

libcurl takes every name below .localhost for loopback without asking DNS, but Davit sends it through a proxy like any.
"""

import base64
import socket

import pytest

from harness import eventually, kinds
from harness.front import Link
from localfleet.serving import Listener
from workers import agent_secret

HOST = "davit.ingress.localhost"  # Not in the manager's certificate, as after a change of its advertised address.


def sni_of(hello):
    def skip(at, size):
        return at + size + int.from_bytes(hello[at:at + size], "big")

    at = skip(skip(skip(43, 1), 2), 1) + 2  # Past the session, the ciphers and the compressions.
    while at < len(hello) and hello[at:at + 2] != b"\0\0":
        at = skip(at + 2, 2)
    return hello[at + 9:skip(at + 7, 2)].decode()


class Middlebox:
    """Passes on to `port` the connections in which `read_name` finds the wanted name."""

    def __init__(self, read_name, wanted, port):
        self.names, self._link = set(), Link()

        def serve(client):
            self.names.add(name := read_name(client))
            if name == wanted:
                self._link.carry(client, lambda: socket.create_connection(("127.0.0.1", port)))

        self._listener = Listener(serve)
        self.port = self._listener.port

    def close(self):
        self._link.cut()
        self._listener.close()


def read_sni(client):
    size = int.from_bytes(client.recv(5, socket.MSG_PEEK | socket.MSG_WAITALL)[3:], "big")
    return sni_of(client.recv(5 + size, socket.MSG_PEEK | socket.MSG_WAITALL))


def read_connect(client):
    target = client.recv(4096).split()[1].decode()
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    return target


@pytest.fixture
def ingress(world):
    box = Middlebox(read_sni, HOST, world.davit.front.port)
    yield box
    box.close()


@pytest.fixture
def proxy(ingress):
    box = Middlebox(read_connect, f"{HOST}:{ingress.port}", ingress.port)
    yield box
    box.close()


@pytest.mark.parametrize("no_proxy, proxied", [(".ingress.localhost", False), ("davit-manager", True)])
def test_an_agent_reports_through_an_ingress_and_a_proxy(world, ingress, proxy, no_proxy, proxied):
    identity = {**agent_secret(world.bare), "url": f"https://{HOST}:{ingress.port}"}
    secret = world.bare.create(kinds.SECRET.new("davit-agent", world.ns, data={
        key: base64.b64encode(value.encode()).decode() for key, value in identity.items()}))
    agent = world.davit.agent(world.bare)
    agent.terminate()
    agent.customised = True
    agent.launch("davit-agent", [f"--kubeconfig={world.bare.kubeconfig}", f"--namespace={world.ns}"],
                 {"https_proxy": f"http://127.0.0.1:{proxy.port}", "no_proxy": no_proxy})

    eventually(lambda: any("reporting to the manager" in line and HOST in line for line in agent.output().splitlines()),
               "an accepted report")
    world.bare.delete(secret)
    assert ingress.names == {HOST}
    assert proxy.names == ({f"{HOST}:{ingress.port}"} if proxied else set())
