"""What all tests share, and how it is put back between them."""

from pathlib import Path
from typing import Optional

from localfleet import kinds, manifests
from localfleet.cluster import Cluster
from localfleet.fleet import Fleet
from localfleet.installation import own_crds
from localfleet.kinds import Json

from .cleanup import Cleaner, delete, find
from .crds import holds_jobs
from .davit import Davit
from .ledger import Ledger

NODES_PER_CLUSTER = 2
GPUS_PER_NODE = 8


def standard_nodes(cluster: Cluster) -> None:
    for index in range(NODES_PER_CLUSTER):
        cluster.add_node(f"node-{index}", gpu=GPUS_PER_NODE)


def _node_state(cluster: Cluster) -> set[str]:
    return {node["metadata"]["resourceVersion"] for node in cluster.list(kinds.NODE, metadata_only=True)}


class Stage:
    def __init__(self, fleet: Fleet, ledger: Ledger, directory: Path) -> None:
        self.fleet, self.ledger = fleet, ledger
        self.clusters = list(fleet.clusters.values())
        self._install_crds()
        self.davit = Davit(fleet.manager, directory)
        for worker in fleet.workers:
            self.davit.prepare_worker(worker)
        self.cleaner = Cleaner(fleet.manager, fleet.workers, ledger)
        self._nodes: dict[Cluster, set[str]] = {}
        self._needs_sweep = True

    def _install_crds(self) -> None:
        """A fleet that is reused may hold the CRDs of an interrupted run."""
        own = {crd["metadata"]["name"] for crd in own_crds()}
        for cluster, crd in find(self.clusters, [kinds.CRD]):
            if cluster is not self.fleet.manager or crd["metadata"]["name"] not in own:
                cluster.delete(crd)
        manifests.install_crds(self.fleet.manager, own_crds())
        for crd in filter(holds_jobs, own_crds()):
            self.ledger.follow(self.fleet.manager, manifests.kind_defined_by(crd))

    def prepare(self, *flags: str, replicas: int = 1, config: Optional[Json] = None) -> None:
        davit = self.davit
        for program in davit.programs.values():
            program.begin_test()
        if self._needs_sweep:
            self._sweep()
        self._needs_sweep = True
        changed = [cluster for cluster in self.clusters if _node_state(cluster) != self._nodes.get(cluster)]
        if (flags, replicas, config) != (davit.flags, len(davit.replicas), davit.config):
            davit.restart(*flags, replicas=replicas, config=config)
        davit.revive(self.fleet.workers)
        for cluster in changed:
            self.clear_nodes(cluster)
            standard_nodes(cluster)
            self._nodes[cluster] = _node_state(cluster)
        for worker in self.fleet.workers:
            davit.wait_nodes(worker, NODES_PER_CLUSTER)
        self.ledger.forget()

    def clear_nodes(self, cluster: Cluster) -> None:
        delete(find([cluster], [kinds.NODE]), force=True)
        if cluster in self.davit.workers:
            self.davit.wait_nodes(cluster)

    def _sweep(self) -> None:
        """After a test that did not end well, or an earlier session."""
        self._resume_clusters()
        self.davit.heal()
        for program in self.davit.programs.values():
            program.terminate()
        self.davit.retire(self.fleet.workers)
        self.cleaner.force()
        self.cleaner.delete_surroundings()

    def _resume_clusters(self) -> None:
        for cluster in self.clusters:
            cluster.resume()

    def clean_up(self) -> None:
        """Delete the test's jobs and queues, and insist that Davit tidies up after them."""
        self._resume_clusters()
        self.cleaner.remove_obstacles()
        self.davit.revive(self.fleet.workers)
        self.cleaner.delete_jobs()
        self.cleaner.assert_work_gone()
        self.cleaner.assert_quota_free()
        self.cleaner.delete_queues()
        self.davit.retire(self.fleet.workers)
        self.cleaner.delete_surroundings()
        self._needs_sweep = False

    def abandon(self) -> None:
        """Instead of `clean_up`, for a test that has failed."""
        self._sweep()
        self._needs_sweep = False
