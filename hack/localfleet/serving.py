"""A threaded HTTPS server on loopback, for the simulated kubelet and the tests' proxies."""

import contextlib
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any, Callable


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def reply(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.begin(status, [*headers, ("Content-Length", str(len(body)))])
        self.wfile.write(body)

    def begin_stream(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.begin(status, [*headers, ("Transfer-Encoding", "chunked")])

    def write_chunk(self, data: bytes) -> None:
        """An empty chunk ends the stream."""
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()


def hang_up(connection: socket.socket) -> None:
    """Ends a connection that another thread may be reading, below any TLS layer."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Listener(socketserver.ThreadingTCPServer):
    """Runs `serve(connection)` on a thread for each connection, from construction until `close`."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 256

    def __init__(self, serve: Callable[[socket.socket], None], port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), socketserver.BaseRequestHandler)
        self.port: int = self.server_address[1]
        self._serve = serve
        threading.Thread(target=self.serve_forever, args=(3600,), daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError):
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(request)

    def close(self) -> None:
        hang_up(self.socket)  # Wakes the accepting thread.
        self.shutdown()
        self.server_close()


def serve_https(connection: socket.socket, tls: ssl.SSLContext, handler: Callable[..., Handler]) -> None:
    """Serves requests until the connection ends. `connection` stays usable for `hang_up`."""
    with tls.wrap_socket(connection.dup(), server_side=True) as secure:
        handler(secure, connection.getpeername(), None)
