"""A stand-in for davit-agent: it speaks the report protocol over mutual TLS, about nodes that do not exist."""

import asyncio
import base64
import contextlib
import functools
import json
import random
import ssl
from pathlib import Path
from typing import Optional
from urllib.parse import urlsplit

from localfleet.cluster import GPU
from localfleet.kinds import Json

from . import samples

HEARTBEAT_SECONDS = 1
TIMEOUT_SECONDS = 5
PAGE_BYTES = 64 << 10
BUSY_NODES_PER_SECOND = 5  # Nodes on which other tenants' Pods come and go.
GIB = 1 << 30
NODE_KINDS = ((32, 128, 0), (32, 128, 0), (64, 512, 0), (96, 1024, 8), (48, 192, 4))  # CPUs, GiB and GPUs.
PLACEHOLDER = "@worker@"
dump = functools.partial(json.dumps, separators=(",", ":"))


async def read_message(reader: asyncio.StreamReader) -> tuple[list[str], bytes]:
    """An HTTP request or response: the words of its first line, and its body."""
    first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
    length = next((int(line.partition(":")[2]) for line in headers if line.lower().startswith("content-length:")), 0)
    return first.split(), await reader.readexactly(length)


def message(first: str, body: str) -> bytes:
    data = body.encode()
    return f"{first}\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def room(index: int, eighths: int) -> Json:
    cpus, memory, gpus = NODE_KINDS[index % len(NODE_KINDS)]
    return {"cpu": cpus * 125 * eighths, "memory": memory * GIB // 8 * eighths, "ephemeral-storage": 500 * GIB,
            "pods": 110, **({GPU: gpus} if gpus else {})}


@functools.cache
def snapshot_pages(nodes: int) -> list[str]:
    """The members of "nodes", cut as an agent cuts them. Made once, with a placeholder for the worker's name."""
    pages = [""]
    for index in range(nodes):
        name = f"{PLACEHOLDER}-node-{index}"
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **samples.node_labels(index),
                  "node.example.com/instance-id": f"i-{name}"}
        node = {"labels": labels, "taints": [], "schedulable": True, "allocatable": room(index, 8),
                "free": room(index, 4 + index % 4)}
        if len(pages[-1]) >= PAGE_BYTES:
            pages.append("")
        pages[-1] += f"{',' if pages[-1] else ''}{dump(name)}:{dump(node)}"
    return pages


class SimulatedAgent:
    def __init__(self, name: str, nodes: int, directory: Path) -> None:
        self.name, self._nodes, self._directory = name, nodes, directory
        self._attempts: dict[str, Json] = {}
        self._changes: dict[str, Json] = {"nodes": {}, "attempts": {}}
        self._news = asyncio.Event()
        self._pages: list[str] = []
        self._snapshot_sent = False
        self._head: Json = {"version": 1, "level": 3, "reporter": name, "number": 0, "starting": True}

    def set_attempt(self, name: str, attempt: Optional[Json]) -> None:
        if attempt:
            self._attempts[name] = attempt
        else:
            del self._attempts[name]
        self._changes["attempts"][name] = attempt
        self._news.set()

    def any_node(self) -> tuple[int, str]:
        index = random.randrange(self._nodes)
        return index, f"{self.name}-node-{index}"

    async def host_other_tenants(self) -> None:
        await asyncio.sleep(random.random())
        while True:
            for _ in range(BUSY_NODES_PER_SECOND):
                index, node = self.any_node()
                self._changes["nodes"][node] = {"free": room(index, random.randint(4, 8))}
            self._news.set()
            await asyncio.sleep(1)

    async def report(self, secret: Json) -> None:
        """For ever, with the identity in the Secret that the manager delivered."""
        identity = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
        pair = self._directory / f"{self.name}-agent.pem"
        pair.write_text(identity["tls.crt"] + identity["tls.key"])
        tls = ssl.create_default_context(cadata=identity["ca.crt"])
        tls.load_cert_chain(pair)
        while True:
            with contextlib.suppress(OSError, EOFError, asyncio.TimeoutError):
                reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(identity["url"]).port, ssl=tls,
                                                               server_hostname="davit-manager")
                with contextlib.closing(writer):
                    await self._converse(reader, writer)
            await asyncio.sleep(random.uniform(0.5, 1) * HEARTBEAT_SECONDS)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            self._news.clear()
            writer.write(message("POST /agent/v1/reports HTTP/1.1\r\nHost: davit-manager", self._next_report()))
            words, body = await asyncio.wait_for(read_message(reader), TIMEOUT_SECONDS)
            assert words[1] != "400", body
            if words[1] != "200":
                return
            reply = json.loads(body)
            if "interests" in reply:
                self._head["interests"] = reply["interests"]["name"]
            if reply.get("session") != self._head.get("session"):
                self._head.update(session=reply.get("session"), number=0)
                if self._head["session"]:
                    continue
            if self._snapshot_sent and self._head["number"]:
                print(self.name, flush=True)
            self._snapshot_sent = False
            if not self._pages:
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._news.wait(), HEARTBEAT_SECONDS)

    def _next_report(self) -> str:
        if not self._head.get("session"):
            self._pages = []
            return dump({key: value for key, value in self._head.items() if key != "session"})
        self._head["number"] += 1
        report = dict(self._head)
        if self._head["number"] == 1:
            self._head["starting"] = False
            self._pages = snapshot_pages(self._nodes).copy()
            self._changes = {"nodes": {}, "attempts": dict(self._attempts)}
            report.update(abilities=["batch/v1/jobs"], blind={})
        if not self._pages:
            changes, self._changes = self._changes, {"nodes": {}, "attempts": {}}
            return dump({**report, **{field: records for field, records in changes.items() if records}})
        page = self._pages.pop(0).replace(PLACEHOLDER, self.name)
        if self._pages:
            report["more"] = True
        else:
            self._snapshot_sent = True
            report["attempts"], self._changes["attempts"] = self._changes["attempts"], {}
        return f'{dump(report)[:-1]},"nodes":{{{page}}}}}'
