"""Follows one kind of object on a thread, across outages of its API server."""

import contextlib
import json
import socket
import threading
from typing import Callable, Optional
from urllib.parse import urlencode

from .client import NETWORK_ERRORS, ApiError, Client
from .kinds import Json, Kind
from .serving import hang_up


class Watch:
    """Calls `on_change(obj, deleted)` for what exists, before the constructor returns, and then for each change."""

    def __init__(self, client: Client, kind: Kind, on_change: Callable[[Json, bool], None],
                 namespace: Optional[str] = None, labels: str = "", fields: str = "") -> None:
        self._client, self._kind, self._on_change = client, kind, on_change
        self._namespace, self._labels, self._fields = namespace, labels, fields
        self._known: dict[str, Json] = {}
        self._closed = threading.Event()
        self._socket: Optional[socket.socket] = None
        self._version = self._relist()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if stream := self._socket:
            hang_up(stream)

    @property
    def empty(self) -> bool:
        return not self._known

    def caught_up(self) -> bool:
        """Whether everything that a fresh list shows has been delivered."""
        items = self._client.list(self._kind, self._namespace, self._labels, self._fields, metadata_only=True)
        return ({item["metadata"]["resourceVersion"] for item in items}
                == {item["metadata"]["resourceVersion"] for item in self._known.copy().values()})

    def _deliver(self, obj: Json, deleted: bool) -> None:
        self._on_change(obj, deleted)
        if deleted:
            self._known.pop(obj["metadata"]["uid"], None)
        else:
            self._known[obj["metadata"]["uid"]] = obj

    def _relist(self) -> str:
        listing = self._client.listing(self._kind, self._namespace, self._labels, self._fields)
        present = {item["metadata"]["uid"] for item in listing["items"]}
        for uid in self._known.keys() - present:
            self._deliver(self._known[uid], True)
        for item in listing["items"]:
            self._deliver(item, False)
        return str(listing["metadata"]["resourceVersion"])

    def _run(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(ApiError, ValueError, *NETWORK_ERRORS):
                self._version = self._version or self._relist()
                self._stream()
            self._closed.wait(0.1)

    def _stream(self) -> None:
        query = urlencode({"watch": 1, "resourceVersion": self._version, "labelSelector": self._labels,
                           "fieldSelector": self._fields})
        with contextlib.closing(self._client.connect(timeout=None)) as connection:
            connection.request("GET", f"{self._kind.path(self._namespace)}?{query}", headers=self._client.headers)
            self._socket = connection.sock
            response = connection.getresponse()
            if response.status != 200 or self._closed.is_set():
                self._version = ""
                return
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    self._version = ""
                    return
                self._deliver(event["object"], event["type"] == "DELETED")
                self._version = event["object"]["metadata"]["resourceVersion"]
