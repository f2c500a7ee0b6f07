"""The fleet's one etcd."""

import base64
import ssl
from pathlib import Path
from typing import Sequence

from . import pki
from .client import Client
from .kinds import Kind
from .processes import Workspace, free_port

RANGES_PER_CALL = 128


def start(workspace: Workspace) -> str:
    """Returns its URL. It asks for a client certificate, since other users of this machine can reach loopback."""
    directory = workspace.directory
    ca = pki.issue(directory / "etcd-ca", "/CN=etcd-ca")
    pair = pki.issue(directory / "etcd", "/CN=etcd", ca)
    port = free_port()
    (directory / "etcd.port").write_text(str(port))
    url, peer = f"https://127.0.0.1:{port}", f"https://127.0.0.1:{free_port()}"
    tls = [f"--{side}{flag}" for side in ("", "peer-") for flag in (
        f"cert-file={pair.cert}", f"key-file={pair.key}", f"trusted-ca-file={ca.cert}", "client-cert-auth")]
    workspace.process("etcd").start([
        "etcd", f"--data-dir={directory / 'etcd'}", f"--listen-client-urls={url}", f"--advertise-client-urls={url}",
        f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
        "--unsafe-no-fsync", "--enable-grpc-gateway", f"--quota-backend-bytes={8 << 30}", *tls],
        {"ETCD_UNSUPPORTED_ARCH": "arm64"})
    return url


class Census:
    """Asks etcd which collections hold anything: one call instead of a list of each kind from each API server."""

    def __init__(self, directory: Path) -> None:
        pair = pki.KeyPair(directory / "etcd")
        tls = ssl.create_default_context(cafile=pki.KeyPair(directory / "etcd-ca").cert)
        tls.load_cert_chain(pair.cert, pair.key)
        self._client = Client(int((directory / "etcd.port").read_text()), tls)

    def occupied(self, collections: Sequence[tuple[str, Kind]], created_since: int = 0) -> list[bool]:
        """For each cluster name and kind, whether it may have an object created at or after that revision."""
        ranges = [{"request_range": {"key": _encode(f"{prefix}/"), "range_end": _encode(f"{prefix}0"), "limit": 1,
                                     "keys_only": True, "min_create_revision": created_since}}
                  for prefix in (_prefix(*collection) for collection in collections)]
        return ["kvs" in response["response_range"] for first in range(0, len(ranges), RANGES_PER_CALL)
                for response in self._client.request(
                    "POST", "/v3/kv/txn", {"success": ranges[first:first + RANGES_PER_CALL]}).json["responses"]]


def _encode(key: str) -> str:
    return base64.b64encode(key.encode()).decode()


def _prefix(cluster: str, kind: Kind) -> str:
    group = kind.api_version.rpartition("/")[0]
    built_in = "." not in group or (group.endswith(".k8s.io") and not group.startswith(("apiextensions", "apireg")))
    resource = "minions" if kind.name == "Node" else kind.plural
    return f"/{cluster}/{resource}" if built_in else f"/{cluster}/{group}/{resource}"
