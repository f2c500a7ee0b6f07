"""Takes a test's objects away again, and checks that Davit leaves nothing behind."""

import contextlib
import itertools
import re
from typing import Iterable

from localfleet import kinds
from localfleet.client import NotFound
from localfleet.cluster import Cluster
from localfleet.etcd import Census
from localfleet.installation import DEFAULT_NAMESPACE
from localfleet.kinds import Json, Kind
from localfleet.waiting import eventually

from .ledger import ORIGIN, Ledger

POLICIES = "admissionregistration.k8s.io/v1"
# What can obstruct the clean-up, and so goes first.
OBSTACLES = (Kind(POLICIES, "ValidatingAdmissionPolicyBinding"), Kind(POLICIES, "ValidatingAdmissionPolicy"),
             kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)
SURROUNDINGS = (kinds.PRIORITY_CLASS, kinds.RUNTIME_CLASS, kinds.CLUSTER_ROLE_BINDING, kinds.CLUSTER_ROLE,
                kinds.DEVICE_CLASS, kinds.RESOURCE_SLICE, kinds.RESOURCE_CLAIM)
QUEUE_KINDS = (kinds.LOCAL_QUEUE, kinds.CLUSTER_QUEUE, kinds.COHORT, kinds.ADMISSION_CHECK, kinds.MULTIKUEUE_CONFIG,
               kinds.RESOURCE_FLAVOR, kinds.TOPOLOGY, kinds.WORKLOAD_PRIORITY_CLASS, kinds.MULTIKUEUE_CLUSTER)
POD_GROUPS = (Kind("scheduling.volcano.sh/v1beta1", "PodGroup"), Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup"))
Found = list[tuple[Cluster, Json]]


def find(clusters: Iterable[Cluster], wanted: Iterable[Kind], labels: str = "") -> Found:
    found: Found = []
    for cluster in clusters:
        for kind in wanted:
            with contextlib.suppress(NotFound):
                found += [(cluster, obj) for obj in cluster.list(kind, labels=labels, metadata_only=True)]
    return found


def describe(found: Found) -> list[str]:
    return [f"{obj['kind']} {obj['metadata']['name']} on {cluster.name}"
            + (" (Terminating)" if "deletionTimestamp" in obj["metadata"] else "") for cluster, obj in found]


def delete(found: Found, force: bool = False) -> None:
    for cluster, obj in found:
        cluster.delete(obj, gracePeriodSeconds=0)
        if force and obj["metadata"].get("finalizers"):
            with contextlib.suppress(NotFound):
                cluster.patch(obj, {"metadata": {"finalizers": None}})


class Cleaner:
    """Whatever exists when it is made belongs to the session and stays, apart from jobs and queues."""

    def __init__(self, manager: Cluster, workers: list[Cluster], ledger: Ledger) -> None:
        self._manager, self._workers, self._clusters, self._ledger = manager, workers, [manager, *workers], ledger
        self._census = Census(manager.directory)
        self._first_revision = int(manager.listing(kinds.CRON_JOB)["metadata"]["resourceVersion"])
        self._origin = manager.get(kinds.NAMESPACE, "kube-system")["metadata"]["uid"]
        self._lasting = {self._key(*each) for each in find(self._clusters, OBSTACLES + SURROUNDINGS) + self._secrets()}
        self._lasting |= {(manager, kind, name) for kind in (kinds.MULTIKUEUE_CLUSTER, kinds.SECRET)
                          for name in (worker.name for worker in workers)}
        self._lasting |= {(manager, kind, "davit") for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)}
        self._lasting.add((manager, kinds.SECRET, "davit-authority"))
        self._spared: set[tuple[Cluster, Kind, str]] = set()

    def spare(self, cluster: Cluster, obj: Json) -> None:
        """It stays for the rest of the session, even after a test that fails."""
        self._lasting.add(self._key(cluster, obj))
        self._spared.add(self._key(cluster, obj))

    @staticmethod
    def _key(cluster: Cluster, obj: Json) -> tuple[Cluster, Kind, str]:
        return cluster, Kind.of(obj), obj["metadata"]["name"]

    def _search(self, collections: list[tuple[Cluster, Kind]], labels: str = "", created_since: int = 0) -> Found:
        """Lists only those that etcd says are not empty, which is few."""
        occupied = self._census.occupied([(cluster.name, kind) for cluster, kind in collections], created_since)
        return [each for cluster, kind in itertools.compress(collections, occupied)
                for each in find([cluster], [kind], labels)]

    def _find(self, clusters: Iterable[Cluster], wanted: Iterable[Kind], labels: str = "", new: bool = False) -> Found:
        return self._search(list(itertools.product(clusters, wanted)), labels, self._first_revision if new else 0)

    def _added(self, found: Found) -> Found:
        return [each for each in found if self._key(*each) not in self._lasting]

    def _secrets(self) -> Found:
        return [(self._manager, obj) for obj in self._manager.list(kinds.SECRET, DEFAULT_NAMESPACE, metadata_only=True)]

    def _work(self, labels: str = "") -> Found:
        """Jobs of every kind, Pods and PodGroups."""
        return self._search([(cluster, kind) for cluster in self._clusters
                             for kind in [*self._ledger.followed(cluster), *POD_GROUPS]], labels)

    def remove_obstacles(self) -> None:
        delete(self._added(self._find(self._clusters, OBSTACLES, new=True)))

    def delete_jobs(self) -> None:
        """All but Davit's copies and Workloads, which are Davit's to remove."""
        delete(self._find([self._manager], [kinds.CRON_JOB]))
        delete(self._work(f"{ORIGIN}!={self._origin}"))
        delete(self._find([cluster for cluster in self._clusters if not cluster.spec.controllers], [kinds.POD]))
        delete([(cluster, obj) for cluster, obj in self._find(self._clusters, [kinds.WORKLOAD])
                if cluster is not self._manager or not obj["metadata"].get("ownerReferences")])

    def assert_work_gone(self) -> None:
        def gone() -> bool:
            left = (self._work() or self._find([self._manager], [kinds.WORKLOAD])
                    or self._find(self._workers, [kinds.CONFIG_MAP, kinds.SECRET], f"{ORIGIN}={self._origin}"))
            left = [each for each in left if each[1]["metadata"].get("namespace") != DEFAULT_NAMESPACE]
            assert not left, describe(left)
            return True

        eventually(gone, "copies, Pods and Workloads to go with their jobs")

    def assert_quota_free(self) -> None:
        def free() -> bool:
            for queue in self._manager.list(kinds.CLUSTER_QUEUE):
                status = queue.get("status", {})
                held = [resource for flavor in status.get("flavorsReservation") or []
                        for resource in flavor["resources"] if re.search("[1-9]", str(resource.get("total", 0)))]
                assert not held and not status.get("reservingWorkloads"), f"{queue['metadata']['name']}: {status}"
            return True

        eventually(free, "quota to come back")

    def _queues(self) -> Found:
        return self._added(self._find([self._manager], QUEUE_KINDS))

    def delete_queues(self) -> None:
        def gone() -> bool:
            assert not (left := self._queues()), describe(left)
            return True

        delete(self._queues())
        eventually(gone, "queue objects to be released")

    def delete_surroundings(self) -> None:
        delete(self._added(self._find(self._clusters, SURROUNDINGS, new=True) + self._secrets()))

    def force(self) -> None:
        """Without Davit's help. Its webhooks go too, so it must be stopped before and started after."""
        delete([each for each in self._find(self._clusters, OBSTACLES) if self._key(*each) not in self._spared])

        def swept() -> bool:
            left = (self._find(self._clusters, [kinds.CRON_JOB, kinds.WORKLOAD, *QUEUE_KINDS]) + self._work()
                    + self._find(self._workers, [kinds.CONFIG_MAP, kinds.SECRET], ORIGIN))
            delete(left, force=True)
            return not left

        eventually(swept, "leftovers to be swept")
