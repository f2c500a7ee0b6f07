"""Several clusters on one etcd. They share its revision counter, so resourceVersions order events across them."""

import json
import os
import secrets
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Optional, Sequence

from . import etcd, pki
from .cluster import Cluster, ClusterSpec, FleetError
from .processes import Workspace, free_port

HOSTED_ADMISSION = "ExtendedResourceToleration,PodNodeSelector"  # What hosted clusters often add.
NEWER_FIELDS = "HostnameOverride=true"  # The other clusters drop a Pod's hostnameOverride, as an older one would.
NEWER_DEVICES = "DRAExtendedResource=true,DRAPartitionableDevices=true"  # Alpha in Kubernetes 1.34.
TEST_CLUSTERS = (ClusterSpec("manager", feature_gates=NEWER_FIELDS),
                 ClusterSpec("worker1", admission=HOSTED_ADMISSION, feature_gates=NEWER_FIELDS,
                             shared_gates=NEWER_DEVICES),
                 ClusterSpec("worker2"),
                 ClusterSpec("worker3", controllers=False, scheduler=False))
MANIFEST = "fleet.json"


def scratch_directory(prefix: str) -> Path:
    """In memory where there is room, because etcd waits for its disk at every write."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 1 << 30
    return Path(tempfile.mkdtemp(prefix=prefix, dir="/dev/shm" if roomy else None))


class Fleet:
    """The first cluster is the manager. As a context manager, it stops on exit unless it is kept."""

    def __init__(self, workspace: Workspace, kept: bool) -> None:
        self.workspace, self.directory, self._kept = workspace, workspace.directory, kept
        specs = [ClusterSpec(**spec) for spec in json.loads((self.directory / MANIFEST).read_text())]
        self.clusters = {spec.name: Cluster(spec, workspace) for spec in specs}
        self.manager, *self.workers = self.clusters.values()

    @staticmethod
    def start(specs: Sequence[ClusterSpec], directory: Optional[Path] = None) -> "Fleet":
        if not shutil.which("etcd"):
            raise FleetError("etcd is not on PATH; install Debian's etcd-server")
        if directory and directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            raise FleetError(f"{directory} is not an empty directory; name a new one, or run hack/fleet down on it")
        workspace = Workspace(directory or scratch_directory("davit-fleet-"))
        try:
            _write_credentials(workspace.directory)
            placed = [replace(spec, port=free_port(), kubelet_port=free_port()) for spec in specs]
            (workspace.directory / MANIFEST).write_text(json.dumps([asdict(spec) for spec in placed]))
            fleet = Fleet(workspace, kept=False)
            etcd_url = etcd.start(workspace)
            for cluster in fleet.clusters.values():
                cluster.begin_start(etcd_url)
            for cluster in fleet.clusters.values():
                cluster.finish_start()
            for cluster in fleet.clusters.values():
                cluster.wait_for_controllers()
        except BaseException:
            workspace.remove()
            raise
        return fleet

    @staticmethod
    def attach(directory: Path) -> "Fleet":
        """A fleet that another program started and kept."""
        if not (directory / MANIFEST).exists():
            raise FleetError(f"there is no fleet in {directory}; start one with hack/fleet up {directory}")
        return Fleet(Workspace(directory, owned=False), kept=True)

    def keep(self) -> None:
        self._kept = True
        self.workspace.keep()

    def stop(self) -> None:
        self.workspace.remove()

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._kept:
            self.stop()


def _write_credentials(directory: Path) -> None:
    pki.issue(directory / "serving", "/CN=localfleet", pki.issue(directory / "ca", "/CN=localfleet-ca"),
              "IP:127.0.0.1,DNS:localhost")
    pki.issue(directory / "front-proxy", "/CN=front-proxy",
              pki.issue(directory / "front-proxy-ca", "/CN=front-proxy-ca"))
    (directory / "tokens.csv").write_text(f"{secrets.token_hex(16)},admin,admin,system:masters\n")
