"""A small keep-alive JSON client for a Kubernetes API server. Safe to share between threads."""

import contextlib
import copy
import http.client
import json
import select
import ssl
import time
from dataclasses import dataclass
from typing import Any, Callable, Optional
from urllib.parse import urlencode

from .kinds import Json, Kind, path_of

NETWORK_ERRORS = (OSError, http.client.HTTPException)


class ApiError(Exception):
    def __init__(self, request: str, status: int, text: str) -> None:
        self.status, self.reason, self.message = status, "", text
        with contextlib.suppress(ValueError, KeyError, TypeError):
            body = json.loads(text)
            self.reason, self.message = body.get("reason", ""), body["message"]
        super().__init__(f"{request}: {status} {self.message}")


class NotFound(ApiError, LookupError):
    """A LookupError, so that `eventually` waits for the object to appear."""


class WebhookDown(ApiError, LookupError):
    """A LookupError, so that `eventually` waits for the webhook to answer or to go."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Json:
        body: Json = json.loads(self.text)
        return body

    @property
    def warnings(self) -> list[str]:
        return [value.partition('"')[2][:-1].replace('\\"', '"') for value in self.headers.get_all("Warning") or []]


class Client:
    """Methods that take an object use only its kind, namespace and name, unless they say otherwise."""

    def __init__(self, port: int, tls: ssl.SSLContext, token: str = "") -> None:
        self.port, self.tls, self.token = port, tls, token
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._idle: list[http.client.HTTPSConnection] = []

    def connect(self, timeout: Optional[float] = 60) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=timeout)

    def _borrow(self) -> http.client.HTTPSConnection:
        with contextlib.suppress(IndexError):
            while connection := self._idle.pop():
                if connection.sock:
                    closed = select.poll()
                    closed.register(connection.sock, select.POLLIN)
                    if not closed.poll(0):
                        return connection
                connection.close()
        return self.connect()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def send(self, method: str, path: str, body: Any = None, headers: Optional[dict[str, str]] = None) -> Reply:
        """One request, whatever its status. A body that is not bytes is sent as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = self._borrow()
        try:
            connection.request(method, path, data,
                               {"Content-Type": "application/json", **self.headers, **(headers or {})})
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read().decode(errors="replace"))
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply

    def request(self, method: str, path: str, body: Any = None, headers: Optional[dict[str, str]] = None) -> Reply:
        """Like `send`, but a refusal raises ApiError."""
        reply = self.send(method, path, body, headers)
        # A server turns requests away unread, with these words, for a moment whenever their CRD changes.
        for _ in range(10):
            if reply.status != 503 or "apiserver is shutting down" not in reply.text:
                break
            time.sleep(float(reply.headers.get("Retry-After", 1)))
            reply = self.send(method, path, body, headers)
        if reply.status >= 300:
            webhook_down = reply.status == 500 and "failed calling webhook" in reply.text
            error = NotFound if reply.status == 404 else WebhookDown if webhook_down else ApiError
            raise error(f"{method} {path}", reply.status, reply.text)
        return reply

    def answers(self, path: str) -> bool:
        try:
            return self.send("GET", path).status == 200
        except NETWORK_ERRORS:
            return False

    def get(self, kind: Kind, name: str, namespace: Optional[str] = None) -> Json:
        return self.request("GET", kind.path(namespace, name)).json

    def find(self, kind: Kind, name: str, namespace: Optional[str] = None) -> Optional[Json]:
        try:
            return self.get(kind, name, namespace)
        except NotFound:
            return None

    def refresh(self, obj: Json) -> Json:
        return self.request("GET", path_of(obj)).json

    def exists(self, obj: Json) -> bool:
        return self.find(Kind.of(obj), obj["metadata"]["name"], obj["metadata"].get("namespace")) is not None

    def submit(self, obj: Json, dry_run: bool = False) -> Reply:
        """Create, and return the whole reply with its warnings."""
        path = Kind.of(obj).path(obj["metadata"].get("namespace"))
        return self.request("POST", path + ("?dryRun=All" if dry_run else ""), obj)

    def create(self, obj: Json) -> Json:
        return self.submit(obj).json

    def apply(self, obj: Json) -> Json:
        return self.request("PATCH", f"{path_of(obj)}?fieldManager=localfleet&force=true", obj,
                            {"Content-Type": "application/apply-patch+yaml"}).json

    def patch(self, obj: Json, changes: Json, subresource: str = "", style: str = "merge") -> Json:
        return self.request("PATCH", path_of(obj, subresource), changes,
                            {"Content-Type": f"application/{style}-patch+json"}).json

    def annotate(self, obj: Json, annotations: dict[str, Optional[str]]) -> Json:
        """None removes an annotation."""
        return self.patch(obj, {"metadata": {"annotations": annotations}})

    def update(self, obj: Json, edit: Callable[[Json], object], subresource: str = "") -> Json:
        """Read, let `edit` change the object in place, and write; again after a conflict."""
        while True:
            current = self.refresh(obj)
            edit(current)
            try:
                return self.request("PUT", path_of(obj, subresource), current).json
            except ApiError as error:
                if error.reason != "Conflict":
                    raise

    def set_status(self, obj: Json, status: Json) -> Json:
        """Replace the whole status."""
        return self.update(obj, lambda current: current.update(status=copy.deepcopy(status)), "status")

    def delete(self, obj: Json, **options: Any) -> None:
        """In the background, unless DeleteOptions say otherwise. An absent object is no error."""
        with contextlib.suppress(NotFound):
            self.request("DELETE", path_of(obj), {"propagationPolicy": "Background", **options})

    def listing(self, kind: Kind, namespace: Optional[str] = None, labels: str = "", fields: str = "",
                metadata_only: bool = False) -> Json:
        """The whole list, with its metadata. Each item has its apiVersion and kind."""
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        form = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" if metadata_only else ""
        body = self.request("GET", f"{kind.path(namespace)}?{query}", None, {"Accept": f"application/json{form}"}).json
        body["items"] = [{**item, "apiVersion": kind.api_version, "kind": kind.name} for item in body["items"] or []]
        return body

    def list(self, kind: Kind, namespace: Optional[str] = None, labels: str = "", fields: str = "",
             metadata_only: bool = False) -> list[Json]:
        return [*self.listing(kind, namespace, labels, fields, metadata_only)["items"]]
