"""The manager's advertised address: a TCP balancer over its replicas, on which an agent's link can fail."""

import contextlib
import os
import select
import socket
import threading
import time
from pathlib import Path
from typing import Callable, Optional, Sequence

from localfleet.processes import Process
from localfleet.serving import Listener, hang_up


class Link:
    """The network between one client and the manager."""

    def __init__(self) -> None:
        self.connections: set[socket.socket] = set()
        self.bytes_to_manager = 0
        self._is_cut = False
        self._latency = 0.0
        self._flowing = threading.Event()
        self._flowing.set()

    def cut(self) -> None:
        """Close every connection, and each new one, until `heal`."""
        self._is_cut = True
        for connection in self.connections.copy():
            hang_up(connection)

    def hang(self) -> None:
        """Hold all bytes in both directions until `heal`, which delivers them late."""
        self._flowing.clear()

    def delay(self, seconds: float) -> None:
        self._latency = seconds

    def heal(self) -> None:
        self._is_cut, self._latency = False, 0
        self._flowing.set()

    def carry(self, client: socket.socket, dial: Callable[[], socket.socket]) -> None:
        self.connections.add(client)
        try:
            if not self._is_cut:
                with dial() as server:
                    self._pump(client, server)
        finally:
            self.connections.discard(client)

    def _pump(self, client: socket.socket, server: socket.socket) -> None:
        routes = {client.fileno(): (client, server), server.fileno(): (server, client)}
        readable = select.poll()
        for descriptor in routes:
            readable.register(descriptor, select.POLLIN)
        while True:
            for descriptor, _ in readable.poll():
                source, target = routes[descriptor]
                data = source.recv(1 << 18)
                self._flowing.wait()
                if not data or self._is_cut:
                    return
                if self._latency:
                    time.sleep(self._latency)
                if source is client:
                    self.bytes_to_manager += len(data)
                target.sendall(data)


class Front:
    """Connects each client to the first of `backends()` that accepts.

    All agents are told the same address, so it tells them apart by the process that owns the connection.
    """

    def __init__(self, backends: Callable[[], Sequence[int]]) -> None:
        self._backends = backends
        self._links: dict[Process, Link] = {}
        self.others = Link()  # The API server's calls to webhooks and the read API.
        self._listener = Listener(self._serve)
        self.port = self._listener.port

    def link(self, client: Process) -> Link:
        return self._links.setdefault(client, Link())

    def heal(self) -> None:
        for link in (self.others, *self._links.values()):
            link.heal()

    def close(self) -> None:
        self.heal()
        self._listener.close()

    def _serve(self, client: socket.socket) -> None:
        name = _socket_name(client.getpeername()[1], self.port)
        owners = (link for process, link in self._links.copy().items() if _owns(process.pid, name))
        next(owners, self.others).carry(client, self._dial)

    def _dial(self) -> socket.socket:
        for port in self._backends():
            with contextlib.suppress(ConnectionRefusedError):
                server = socket.create_connection(("127.0.0.1", port))
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return server
        raise ConnectionRefusedError("no replica is listening")


def _socket_name(local_port: int, remote_port: int) -> str:
    ports = f":{local_port:04X} 0100007F:{remote_port:04X} 01 "
    with open("/proc/net/tcp") as table:
        return next((f"socket:[{line.split()[9]}]" for line in table if ports in line), "")


def _owns(pid: Optional[int], socket_name: str) -> bool:
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if os.readlink(descriptor) == socket_name:
                    return True
    return False
