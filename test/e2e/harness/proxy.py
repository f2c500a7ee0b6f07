"""A TLS proxy in front of an API server that misbehaves by rule."""

import contextlib
import functools
import http.client
import json
import queue
import re
import select
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Callable, Optional
from urllib.parse import parse_qsl, urlsplit

from localfleet.client import NETWORK_ERRORS
from localfleet.cluster import Cluster
from localfleet.serving import Handler, Listener, hang_up, serve_https
from localfleet.waiting import eventually

WRITES = "POST|PUT|PATCH|DELETE"
NOT_HOUSEKEEPING = r"^(?!.*/(leases|events|davit-system/configmaps|tokenreviews|subjectaccessreviews)(/|$))"
HOP_HEADERS = {"connection", "content-length", "host", "transfer-encoding", "expect"}
JSON_TYPE = ("Content-Type", "application/json")
REASONS = {401: "Unauthorized", 403: "Forbidden", 404: "NotFound", 409: "Conflict", 410: "Expired", 422: "Invalid",
           429: "TooManyRequests", 503: "ServiceUnavailable", 504: "Timeout"}


def failure(status: int, message: str = "", reason: str = "") -> dict[str, object]:
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status,
            "reason": reason or REASONS.get(status, "InternalError"), "message": message or "injected fault"}


@dataclass
class Request:
    method: str
    path: str  # Without the query.
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    at: float = field(default_factory=time.monotonic)
    status: int = 0  # What the API server or a rule answered, whether or not the client heard it.

    @property
    def watch(self) -> bool:
        return self.query.get("watch") in ("1", "true")

    @property
    def lists(self) -> bool:
        """Unlike the request for one item, with which a watch checks that the store has not gone back."""
        return self.query.get("limit", "1") != "1"

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Action:
    wait: Optional[float] = 0  # None: until the rule is removed.
    forwards: bool = True
    replies: bool = True
    answer: Optional[tuple[int, list[tuple[str, str]], bytes]] = None
    hook: Callable[[], object] = lambda: None


class Rule:
    """What happens to matching requests. It takes effect when it is given its one action."""

    def __init__(self, matches: Callable[[Request], object], skip: int, times: Optional[int]) -> None:
        self.hits: list[Request] = []
        self._matches, self._skip, self._times = matches, skip, times
        self._removed = threading.Event()
        self._action: Optional[Action] = None
        self._finished = 0

    def drop(self) -> "Rule":
        """Close the connection; the request never lands."""
        return self._does(Action(forwards=False))

    def lose_reply(self) -> "Rule":
        """The request lands, and then the connection closes."""
        return self._does(Action(replies=False))

    def delay(self, seconds: float) -> "Rule":
        return self._does(Action(wait=seconds))

    def hold(self) -> "Rule":
        """Keep the request until the rule is removed. It then lands, even if its sender has gone."""
        return self._does(Action(wait=None))

    def hang(self) -> "Rule":
        """Never answer; the request never lands."""
        return self._does(Action(wait=None, forwards=False))

    def answer(self, status: int, message: str = "", reason: str = "", retry_after: Optional[int] = None) -> "Rule":
        """Refuse the request in the API server's stead."""
        headers = [JSON_TYPE] + ([("Retry-After", str(retry_after))] if retry_after is not None else [])
        body = json.dumps(failure(status, message, reason)).encode()
        return self._does(Action(forwards=False, answer=(status, headers, body)))

    def then(self, hook: Callable[[], object]) -> "Rule":
        """Call `hook` after the request has landed and before its sender hears of it."""
        return self._does(Action(hook=hook))

    def wait(self, count: int = 1, timeout: float = 30) -> list[Request]:
        """Until that many requests have been dealt with or, by `hold` and `hang`, caught."""
        holds = self._action and self._action.wait is None
        eventually(lambda: (len(self.hits) if holds else self._finished) >= count,
                   f"{count} matching requests at the proxy", timeout)
        return self.hits

    def remove(self) -> None:
        self._removed.set()

    def _does(self, action: Action) -> "Rule":
        self._action = action
        return self

    def _takes(self, request: Request) -> bool:
        if not self._action or self._removed.is_set() or len(self.hits) == self._times or not self._matches(request):
            return False
        self._skip -= 1
        if self._skip < 0:
            self.hits.append(request)
        return self._skip < 0


@dataclass(eq=False)
class Stream:
    """A watch or followed log. Its queue holds what is to be sent; empty bytes end it."""

    request: Request
    chunks: "queue.SimpleQueue[bytes]" = field(default_factory=queue.SimpleQueue)


class FaultProxy:
    """Speaks HTTP/1.1, with the cluster's own certificate. Bearer tokens pass through."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.requests: list[Request] = []
        self.connections: set[socket.socket] = set()
        self.streams: set[Stream] = set()
        self._rules: list[Rule] = []
        self._lock = threading.Lock()
        self._is_cut = False
        self._rewrites: list[tuple[bytes, bytes]] = []
        self._paused: Optional[str] = None
        self._idle_limit = float("inf")
        self._tls = cluster.serving.server_context()
        self._listener = Listener(self._serve)
        self.port = self._listener.port

    def on(self, method: str = ".*", path: str = "", *, watch: Optional[bool] = None,
           where: Callable[[Request], object] = lambda _: True, skip: int = 0, times: Optional[int] = None) -> Rule:
        """A rule for requests whose whole method and part of whose path match these regular expressions.

        It lets the first `skip` pass, and then acts `times` times or until removed. The oldest rule wins.
        """
        rule = Rule(lambda request: re.fullmatch(method, request.method) and re.search(path, request.path)
                    and watch in (None, request.watch) and where(request), skip, times)
        self._rules.append(rule)
        return rule

    def after_write(self, count: int, hook: Callable[[], object], path: str = NOT_HOUSEKEEPING) -> Rule:
        """Call `hook` once the count-th matching write from now has landed, and before it is answered."""
        return self.on(WRITES, path, skip=count - 1, times=1).then(hook)

    def writes(self, path: str = NOT_HOUSEKEEPING) -> list[Request]:
        return [r for r in self.requests if re.fullmatch(WRITES, r.method) and re.search(path, r.path)]

    def cut(self) -> None:
        """Close every connection, and each new one, until `heal`."""
        self._is_cut = True
        for connection in self.connections.copy():
            hang_up(connection)

    def blackhole(self) -> None:
        """Keep connections open and send nothing more on any, until `heal`."""
        self.on().hang()
        self.pause_watches()

    def pause_watches(self, path: str = "") -> None:
        """Hold back the events of matching watches, so that caches go stale, until `resume_watches`."""
        self._paused = path

    def resume_watches(self) -> None:
        self._paused = None

    def close_watches(self, path: str = "", expired: bool = False) -> None:
        """End matching watches cleanly or, if `expired`, with the 410 event that forces a new list."""
        for stream in self.streams.copy():
            if stream.request.watch and re.search(path, stream.request.path):
                if expired:
                    stream.chunks.put(json.dumps({"type": "ERROR", "object": failure(410)}).encode() + b"\n")
                stream.chunks.put(b"")

    def close_idle_watches(self, seconds: float) -> None:
        """From now on, break off any watch that has been quiet for this long."""
        self._idle_limit = seconds

    def rewrite(self, old: bytes, new: bytes) -> None:
        """Replace text in watch events, as if the server ran another version."""
        self._rewrites.append((old, new))

    def heal(self) -> None:
        """Lift every fault."""
        for rule in self._rules:
            rule.remove()
        self._rewrites = []
        self._rules, self._is_cut, self._paused, self._idle_limit = [], False, None, float("inf")

    def close(self) -> None:
        self.heal()
        self.cut()
        self._listener.close()

    def _serve(self, connection: socket.socket) -> None:
        self.connections.add(connection)
        try:
            if not self._is_cut:
                with contextlib.closing(self.cluster.connect(timeout=None)) as upstream:
                    serve_https(connection, self._tls, functools.partial(_Relay, self, upstream))
        finally:
            self.connections.discard(connection)

    def _rule_for(self, request: Request) -> Rule:
        with self._lock:
            self.requests.append(request)
            return next((rule for rule in self._rules if rule._takes(request)), Rule(bool, 0, None))


class _Relay(Handler):
    def __init__(self, proxy: FaultProxy, upstream: http.client.HTTPSConnection, *args: Any) -> None:
        self.proxy, self.upstream = proxy, upstream
        super().__init__(*args)

    def relay(self) -> None:
        url = urlsplit(self.path)
        request = Request(self.command, url.path, dict(parse_qsl(url.query)),
                          {name: value for name, value in self.headers.items() if name.lower() not in HOP_HEADERS},
                          self.rfile.read(int(self.headers.get("Content-Length", 0))))
        rule = self.proxy._rule_for(request)
        try:
            self._obey(rule, request)
        except NETWORK_ERRORS:
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def _obey(self, rule: Rule, request: Request) -> None:
        action = rule._action or Action()
        rule._removed.wait(action.wait)
        answer, response = action.answer, None
        if action.forwards:
            self.upstream.request(request.method, self.path, request.body or None, request.headers)
            response = self.upstream.getresponse()
            headers = [(name, value) for name, value in response.getheaders() if name.lower() not in HOP_HEADERS]
            streams = response.status == 200 and (request.watch or request.query.get("follow") == "true")
            answer = (response.status, headers, b"" if streams else response.read())
        request.status = answer[0] if answer else 0
        action.hook()
        with self.proxy._lock:
            rule._finished += 1
        if not answer or not action.replies:
            self.close_connection = True
        elif response and not response.isclosed():
            self.begin_stream(*answer[:2])
            self._stream(Stream(request), response)
        else:
            self.reply(*answer)

    def _stream(self, stream: Stream, response: http.client.HTTPResponse) -> None:
        def read() -> None:
            with contextlib.suppress(*NETWORK_ERRORS):
                for line in response:
                    for old, new in self.proxy._rewrites:
                        line = line.replace(old, new)
                    stream.chunks.put(line)
            stream.chunks.put(b"")

        reader, source = threading.Thread(target=read, daemon=True), self.upstream.sock
        self.proxy.streams.add(stream)
        reader.start()
        try:
            self.close_connection = not self._pass_on(stream)
        finally:
            self.proxy.streams.discard(stream)
            hang_up(source)
            reader.join()
            self.upstream.close()

    def _pass_on(self, stream: Stream) -> bool:
        """Whether the stream ended cleanly."""
        client_left = select.poll()
        client_left.register(self.connection, select.POLLIN)
        last_sent, chunk = time.monotonic(), None
        while not client_left.poll(0) and time.monotonic() - last_sent < self.proxy._idle_limit:
            if chunk is None:
                with contextlib.suppress(queue.Empty):
                    chunk = stream.chunks.get(timeout=0.2)
            elif (paused := self.proxy._paused) is not None and re.search(paused, stream.request.path):
                time.sleep(0.02)
            else:
                self.write_chunk(chunk)
                if not chunk:
                    return True
                last_sent, chunk = time.monotonic(), None
        return False
