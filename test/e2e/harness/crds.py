"""Installing and removing CRDs for a while."""

from pathlib import Path
from typing import Iterable, Optional, Union

import pytest

from localfleet import ROOT, manifests
from localfleet.cluster import Cluster
from localfleet.kinds import CRD, Json
from localfleet.waiting import eventually

from .ledger import Ledger

UPSTREAM = ROOT.parent / "shared/upstream"
Source = Union[Path, Json]


def upstream(path: str) -> Path:
    """A file or folder of the other projects' CRDs and samples, such as crds/volcano. Skips the test if absent."""
    if not UPSTREAM.is_dir():
        pytest.skip(f"upstream's CRDs and samples are not in {UPSTREAM}")
    return UPSTREAM / path


def _load(sources: Iterable[Source]) -> list[Json]:
    return [crd for source in sources for crd in (manifests.load(source) if isinstance(source, Path) else [source])]


def holds_jobs(crd: Json) -> bool:
    return bool(crd["spec"]["scope"] == "Namespaced" and crd["spec"]["group"] != "kueue.x-k8s.io"
                and crd["spec"]["names"]["kind"] != "PodGroup")


class Crds:
    """A source is a file, a folder or a CRD. `restore` undoes every change made through this object."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._before: dict[tuple[Cluster, str], Optional[Json]] = {}

    def install(self, clusters: Union[Cluster, Iterable[Cluster]], *sources: Source) -> None:
        """Create or replace."""
        crds = _load(sources)
        for cluster in [clusters] if isinstance(clusters, Cluster) else clusters:
            self._remember(cluster, crds)
            self._install(cluster, crds)

    def remove(self, cluster: Cluster, *sources: Source) -> None:
        crds = _load(sources)
        self._remember(cluster, crds)
        self._remove(cluster, [crd["metadata"]["name"] for crd in crds])

    def restore(self) -> None:
        for cluster in {cluster for cluster, _ in self._before}:
            before = {name: crd for (owner, name), crd in self._before.items() if owner is cluster}
            self._remove(cluster, [name for name, crd in before.items() if not crd])
            self._install(cluster, [CRD.new(name, annotations=crd["metadata"].get("annotations"), spec=crd["spec"])
                                    for name, crd in before.items() if crd])
        self._before = {}

    def _remember(self, cluster: Cluster, crds: list[Json]) -> None:
        for crd in crds:
            name = crd["metadata"]["name"]
            self._before.setdefault((cluster, name), cluster.find(CRD, name))

    def _install(self, cluster: Cluster, crds: list[Json]) -> None:
        manifests.install_crds(cluster, crds)
        for crd in filter(holds_jobs, crds):
            self._ledger.follow(cluster, manifests.kind_defined_by(crd))

    def _remove(self, cluster: Cluster, names: list[str]) -> None:
        for crd in filter(None, (cluster.find(CRD, name) for name in names)):
            self._ledger.unfollow(cluster, manifests.kind_defined_by(crd))
            cluster.delete(crd)
        for name in names:
            eventually(lambda: not cluster.find(CRD, name), f"CRD {name} to leave {cluster.name}")
