"""Sets clusters up so that Davit's programs, run on this machine, have the accounts and roles of deploy/."""

import base64
import functools
from pathlib import Path
from typing import Optional

from . import ROOT, manifests, objects
from .cluster import Cluster
from .kinds import CLUSTER_ROLE_BINDING, NAMESPACE, RBAC, SECRET, SERVICE_ACCOUNT, Json, Kind

DEPLOY = ROOT / "deploy"
DEFAULT_NAMESPACE = "davit-system"


@functools.cache
def own_crds() -> list[Json]:
    return manifests.load(DEPLOY / "crds")


class Installation:
    """Kubeconfigs are written to `directory`."""

    def __init__(self, manager: Cluster, directory: Path, namespace: str = DEFAULT_NAMESPACE) -> None:
        self.manager, self.directory, self.namespace = manager, directory, namespace

    def grant(self, cluster: Cluster, *paths: Path) -> None:
        """Apply the accounts and roles among these manifests."""
        cluster.apply(NAMESPACE.new(self.namespace))
        for obj in manifests.load(*paths):
            if obj["apiVersion"] == RBAC or Kind.of(obj) == SERVICE_ACCOUNT:
                cluster.apply(self._relocated(obj))

    def _relocated(self, obj: Json) -> Json:
        for part in (obj["metadata"], *obj.get("subjects", [])):
            if part.get("namespace") == DEFAULT_NAMESPACE:
                part["namespace"] = self.namespace
        if Kind.of(obj) == CLUSTER_ROLE_BINDING and self.namespace != DEFAULT_NAMESPACE:
            obj["metadata"]["name"] += f"-{self.namespace}"
        return obj

    def prepare_manager(self) -> None:
        self.grant(self.manager, DEPLOY / "manager/rbac.yaml", DEPLOY / "manager/extras/outside-cluster.yaml")

    def prepare_worker(self, worker: Cluster) -> None:
        self.grant(worker, DEPLOY / "agent/agent-rbac.yaml", DEPLOY / "agent/dispatcher-rbac.yaml")

    def kubeconfig_text(self, cluster: Cluster, account: str, port: Optional[int] = None) -> str:
        return cluster.kubeconfig_text(cluster.account_token(account, self.namespace), port)

    def kubeconfig(self, cluster: Cluster, account: str, port: Optional[int] = None) -> Path:
        path = self.directory / f"{account}@{cluster.name}-{port or cluster.port}.kubeconfig"
        if not path.exists():
            path.write_text(self.kubeconfig_text(cluster, account, port))
        return path

    def kubeconfig_secret(self, name: str, text: str) -> Json:
        return SECRET.new(name, self.namespace, data={"kubeconfig": base64.b64encode(text.encode()).decode()})

    def registration(self, worker: Cluster, annotations: Optional[dict[str, str]] = None) -> list[Json]:
        """The Secret and MultiKueueCluster that make a prepared cluster a worker."""
        if self.namespace != DEFAULT_NAMESPACE:
            annotations = {"davit.dev/agent-namespace": self.namespace, **(annotations or {})}
        return [self.kubeconfig_secret(worker.name, self.kubeconfig(worker, "davit-dispatcher").read_text()),
                objects.multikueue_cluster(worker.name, annotations)]
