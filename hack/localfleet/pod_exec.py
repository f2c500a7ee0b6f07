"""`kubectl exec` on a simulated node: as much of SPDY as the API server needs, and a few make-believe commands."""

import contextlib
import json
import struct
import zlib
from typing import Iterator
from urllib.parse import parse_qs

from .serving import Handler

CONTROL = 0x8003  # The control bit, and version 3.
SYN_STREAM, SYN_REPLY, PING = 1, 2, 6
FIN = 1


class Session:
    """The client opens its streams in a fixed order, so their headers need not be read."""

    def __init__(self, handler: Handler, names: list[str]) -> None:
        self.handler = handler
        self.streams: dict[str, int] = {}
        compressor = zlib.compressobj()
        for name in names:
            kind, _, body = self._read()
            while kind != CONTROL << 16 | SYN_STREAM:
                kind, _, body = self._read()
            self.streams[name] = int.from_bytes(body[:4], "big")
            no_headers = compressor.compress(bytes(4)) + compressor.flush(zlib.Z_SYNC_FLUSH)
            self._write(CONTROL << 16 | SYN_REPLY, 0, body[:4] + no_headers)

    def _read(self) -> tuple[int, int, bytes]:
        """A frame's type or stream, its flags, and its body."""
        head = self.handler.rfile.read(8)
        if len(head) < 8:
            raise ConnectionResetError
        kind, rest = struct.unpack(">II", head)
        body = self.handler.rfile.read(rest & 0xFFFFFF)
        if kind == CONTROL << 16 | PING:
            self._write(kind, 0, body)
        return kind, rest >> 24, body

    def _write(self, kind: int, flags: int, body: bytes) -> None:
        self.handler.wfile.write(struct.pack(">II", kind, flags << 24 | len(body)) + body)

    def stdin(self) -> Iterator[bytes]:
        flags = 0
        while "input" in self.streams and not flags & FIN:
            kind, flags, body = self._read()
            if kind == self.streams["input"]:
                yield body
            else:
                flags = 0

    def print(self, data: bytes, stream: str = "output") -> None:
        if data and stream in self.streams:
            self._write(self.streams[stream], 0, data)

    def exit(self, code: int) -> None:
        cause = {"reason": "ExitCode", "message": str(code)}
        failure = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": [cause]}}
        self.print(json.dumps(failure if code else {"status": "Success"}).encode(), "status")
        for stream in self.streams.values():
            self._write(stream, FIN, b"")
        with contextlib.suppress(ConnectionResetError):
            while True:
                self._read()


def run(session: Session, pod: str, command: list[str]) -> int:
    match command:
        case ["hostname"]:
            session.print(f"{pod}\n".encode())
        case ["echo", *words]:
            session.print(f"{' '.join(words)}\n".encode())
        case ["false"]:
            return 1
        case ["cat"]:
            for data in session.stdin():
                session.print(data)
        case _:
            session.print(b"a simulated node knows only hostname, echo, false, and cat without arguments\n", "error")
            return 127
    return 0


def serve_exec(handler: Handler, pod: str, query: str) -> None:
    options = parse_qs(query)
    wanted = [name for name in ("input", "output", "error", "tty") if options.get(name) == ["1"]]
    handler.begin(101, [("Connection", "Upgrade"), ("Upgrade", "SPDY/3.1"),
                        ("X-Stream-Protocol-Version", "v4.channel.k8s.io")])
    handler.close_connection = True
    session = Session(handler, ["status", *wanted])
    session.exit(run(session, pod, options["command"]))
