"""One test's view of the fleet and of Davit, with shorthands for what most tests do."""

import itertools
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Mapping, Optional, Sequence

from localfleet import kinds, objects
from localfleet.client import Client
from localfleet.cluster import GPU, Cluster
from localfleet.kinds import Json, Kind, condition
from localfleet.simulated_pod import FOREVER, PREFIX, Script, has_ended
from localfleet.waiting import eventually

from .crds import Crds
from .davit import Davit
from .ledger import JOB_UID
from .program import run_program
from .stage import Stage
from .statuses import job_status

AMPLE_QUOTA = {"cpu": 1000, "memory": "10Ti", GPU: 1000}


@dataclass(frozen=True)
class Copy:
    cluster: Cluster
    obj: Json


@dataclass(frozen=True)
class User:
    """A ServiceAccount on the manager cluster, with no rights until they are granted."""

    name: str
    client: Client
    kubeconfig: Path


class World:
    """Methods that take a job accept any kind, as the API server returned it."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.fleet, self.davit, self.ledger = stage.fleet, stage.davit, stage.ledger
        self.manager, self.workers, self.clusters = stage.fleet.manager, stage.fleet.workers, stage.clusters
        self.worker1, self.worker2, self.bare = self.workers
        self.crds = Crds(self.ledger)
        self.davits = [self.davit]
        self.overlap_allowed = False  # Set it where a job may rightly run twice at once.
        self._id, self._counter = secrets.token_hex(3), itertools.count(1)
        self._last_queue: dict[str, str] = {}
        self.ns = self.namespace()

    def name(self, prefix: str) -> str:
        """A name that no other test uses."""
        return f"{prefix}-{self._id}-{next(self._counter)}"

    # Setting up

    def namespace(self, clusters: Optional[Iterable[Cluster]] = None, labels: Optional[dict[str, str]] = None) -> str:
        """A new namespace, by default on every cluster."""
        name = self.name("ns")
        for cluster in clusters or self.clusters:
            cluster.add_namespace(name, labels)
        return name

    def nodes(self, cluster: Cluster, *nodes: Json) -> None:
        """Replace a cluster's nodes, and wait until Davit knows. Each dict holds keywords of Cluster.add_node."""
        self._stage.clear_nodes(cluster)
        for index, node in enumerate(nodes):
            keywords: Json = {"name": f"node-{index}", **node}
            cluster.add_node(**keywords)
        if cluster in self.davit.workers:
            self.davit.wait_nodes(cluster)

    def resource_quota(self, cluster: Cluster, hard: Mapping[str, object]) -> Json:
        """In the test's namespace, and in force when this returns. The cluster needs controllers."""
        quota = cluster.create(kinds.RESOURCE_QUOTA.new(self.name("quota"), self.ns, spec={"hard": hard}))
        eventually(lambda: "used" in cluster.refresh(quota)["status"], "the ResourceQuota to be counted")
        return quota

    def flavor(self, **spec: Any) -> str:
        name = self.name("flavor")
        self.manager.create(kinds.RESOURCE_FLAVOR.new(name, spec=spec))
        return name

    def queue(self, workers: Optional[Sequence[Cluster]] = None, quota: Optional[Mapping[str, object]] = None, *,
              flavors: Optional[Mapping[str, Mapping[str, object]]] = None, placement: Optional[str] = None,
              checks: Sequence[str] = (), namespace: Optional[str] = None, name: Optional[str] = None,
              wait: bool = True, **spec: Any) -> str:
        """A LocalQueue, ClusterQueue, AdmissionCheck and MultiKueueConfig, all with the name that is returned.

        `workers` defaults to worker1 and worker2; an empty list makes a queue without dispatch. `quota` amends
        an ample quota in one plain flavor; `flavors` maps existing flavors to whole quotas instead. Further
        keywords are fields of the ClusterQueue's spec.
        """
        name = name or self.name("queue")
        names = [worker.name for worker in (self.workers[:2] if workers is None else workers)]
        for obj in objects.dispatch_check(name, names, placement) if names else []:
            self.manager.create(obj)
        quotas = flavors or {self.flavor(): {**AMPLE_QUOTA, **(quota or {})}}
        self.manager.create(objects.cluster_queue(name, quotas, [name] * bool(names) + [*checks], **spec))
        self.local_queue(name, name, namespace, wait)
        return name

    def local_queue(self, name: str, cluster_queue: str, namespace: Optional[str] = None, wait: bool = True) -> Json:
        queue = self.manager.create(
            kinds.LOCAL_QUEUE.new(name, namespace or self.ns, spec={"clusterQueue": cluster_queue}))
        self._last_queue[namespace or self.ns] = name
        if wait:
            self.wait_condition(queue, "Active")
        return queue

    def job_manifest(self, queue: Optional[str] = None, *, name: Optional[str] = None, namespace: Optional[str] = None,
                     cpu: object = "100m", gpu: int = 0, seconds: float = FOREVER, script: Optional[Script] = None,
                     pod: Optional[Json] = None, **job: Any) -> Json:
        """A batch Job whose Pods run until `finish`, unless `seconds` or `script` says otherwise.

        `queue` defaults to the namespace's newest; "" leaves the label out. `pod` holds further keywords of
        pod_template. The rest go to objects.job: pods, labels, annotations and fields of the Job's spec.
        """
        namespace = namespace or self.ns
        template = objects.pod_template(script or Script(seconds=seconds), cpu, gpu, **(pod or {}))
        return objects.job(name or self.name("job"), namespace,
                           self._last_queue[namespace] if queue is None else queue, template, **job)

    def job(self, queue: Optional[str] = None, **options: Any) -> Json:
        """Submit `job_manifest(...)`."""
        return self.manager.create(self.job_manifest(queue, **options))

    def user(self, *rules: Json, namespace: Optional[str] = None) -> User:
        """Someone who holds these RBAC rules in one namespace."""
        name, namespace = self.name("user"), namespace or self.ns
        self.manager.create(kinds.SERVICE_ACCOUNT.new(name, namespace))
        self.manager.create(kinds.ROLE.new(name, namespace, rules=list(rules)))
        self.manager.create(kinds.ROLE_BINDING.new(name, namespace, roleRef={"kind": "Role", "name": name},
                                                   subjects=[{"kind": "ServiceAccount", "name": name}]))
        token = self.manager.account_token(name, namespace)
        kubeconfig = self.davit.directory / f"{name}.kubeconfig"
        kubeconfig.write_text(self.manager.kubeconfig_text(token))
        return User(f"system:serviceaccount:{namespace}:{name}", Client(self.manager.port, self.manager.tls, token),
                    kubeconfig)

    def another_davit(self, manager: Cluster, namespace: str) -> Davit:
        """A second installation, not yet started, that lasts for this test. `manager` needs the CRDs."""
        self.davits.append(Davit(manager, self.davit.directory / self.name("davit"), namespace))
        return self.davits[-1]

    def cli(self, *args: object, user: Optional[User] = None, **options: Any) -> "subprocess.CompletedProcess[str]":
        """Run kubectl-davit against the manager, as its administrator by default."""
        kubeconfig = user.kubeconfig if user else self.manager.kubeconfig
        return run_program("kubectl-davit", *args, f"--kubeconfig={kubeconfig}", **options)

    # Looking

    def workloads(self, job: Json) -> list[Json]:
        return [workload for workload in self.manager.list(kinds.WORKLOAD, job["metadata"]["namespace"])
                if any(owner["uid"] == job["metadata"]["uid"]
                       for owner in workload["metadata"].get("ownerReferences", []))]

    def workload(self, job: Json) -> Json:
        """The job's Workload as it is now, once there is one."""
        return eventually(lambda: self.workloads(job)[0], f"a Workload for {job['metadata']['name']}")

    def events(self, obj: Json, reason: str = "") -> list[Json]:
        fields = f"involvedObject.uid={obj['metadata']['uid']}" + (f",reason={reason}" if reason else "")
        return self.manager.list(kinds.EVENT, obj["metadata"].get("namespace", "default"), fields=fields)

    def copies(self, job: Json) -> list[Copy]:
        """Those that exist now, on the clusters that are up."""
        return [copy for cluster in self.clusters if cluster.reachable
                for kind in self.ledger.followed(cluster) if kind != kinds.POD
                for copy in self._labelled(cluster, kind, job)]

    def pods(self, job: Json) -> list[Copy]:
        """The Pods of its copies."""
        return [pod for cluster in self.clusters if cluster.reachable
                for pod in self._labelled(cluster, kinds.POD, job)]

    @staticmethod
    def _labelled(cluster: Cluster, kind: Kind, job: Json) -> list[Copy]:
        metadata = job["metadata"]
        return [Copy(cluster, obj) for obj in cluster.list(kind, metadata["namespace"], f"{JOB_UID}={metadata['uid']}")]

    # Waiting

    def wait_condition(self, obj: Json, type_: str, status: str = "True", reason: Optional[str] = None,
                       message: str = "", timeout: float = 30) -> Json:
        """Until an object on the manager has this condition, with `message` in its message. Returns the condition."""
        def found() -> Json:
            current = self.manager.refresh(obj)
            match = condition(current, type_, status)
            assert match and reason in (None, match.get("reason")) and message in match.get("message", ""), \
                current.get("status")
            return match

        return eventually(found, f"{type_}={status} {reason or ''} {message} on {obj['metadata']['name']}", timeout)

    def wait_pending(self, job: Json, message: str = "") -> str:
        """Until its Workload says why it has no quota. Returns the whole message."""
        return str(self.wait_condition(self.workload(job), "QuotaReserved", "False", message=message)["message"])

    def wait_event(self, obj: Json, reason: str = "", message: str = "") -> Json:
        def found() -> Json:
            events = self.events(obj)
            matches = [e for e in events if reason in ("", e["reason"]) and message in e["message"]]
            assert matches, [(e["reason"], e["message"]) for e in events]
            return matches[-1]

        return eventually(found, f"Event {reason} {message} on {obj['metadata']['name']}")

    def wait_copy(self, job: Json, on: Optional[Cluster] = None, timeout: float = 30) -> Copy:
        def found() -> Copy:
            copies = self.copies(job)
            matches = [copy for copy in copies if on in (None, copy.cluster)]
            assert matches, ([copy.cluster for copy in copies], [each.get("status") for each in self.workloads(job)])
            return matches[0]

        return eventually(found, f"a copy of {job['metadata']['name']} on {on or 'any worker'}", timeout)

    def wait_running(self, job: Json, pods: int = 1, on: Optional[Cluster] = None) -> Copy:
        """Until that many Pods of its copies run. Returns a copy."""
        copy = self.wait_copy(job, on)
        eventually(lambda: [pod.obj["status"]["phase"] for pod in self.pods(job) if on in (None, pod.cluster)]
                   .count("Running") >= pods, f"{pods} running Pods of {job['metadata']['name']}")
        return copy

    def wait_gone(self, job: Json) -> None:
        """Until it has neither copies nor Pods. A finished copy is kept, unless the manager is told otherwise."""
        eventually(lambda: not self.copies(job) and not self.pods(job), f"the copy of {job['metadata']['name']} to go")

    def wait_stopped(self, job: Json) -> None:
        """Until none of its Pods lives. Its copy may stay."""
        eventually(lambda: all(has_ended(pod.obj) for pod in self.pods(job)),
                   f"the Pods of {job['metadata']['name']} to stop")

    # Acting for a worker

    def finish(self, job: Json, exit_code: int = 0) -> Json:
        """End a batch Job's copy on whichever worker, and wait for the result on the manager. Returns the Job."""
        copy, state = self.wait_copy(job), "Failed" if exit_code else "Complete"
        if not copy.cluster.spec.controllers:
            self.report(copy, state)

        def ended() -> Optional[Json]:
            current = self.manager.refresh(job)
            if condition(current, state, "True"):
                return current
            self.end_pods(self.pods(job), exit_code)
            return None

        return eventually(ended, f"{job['metadata']['name']} to be {state} on the manager")

    @staticmethod
    def end_pods(pods: Iterable[Copy], exit_code: int = 0) -> None:
        ending: dict[str, Optional[str]] = {f"{PREFIX}seconds": "0", f"{PREFIX}exit-code": str(exit_code),
                                            f"{PREFIX}cases": None}
        for pod in pods:
            if not has_ended(pod.obj):
                pod.cluster.annotate(pod.obj, ending)

    @staticmethod
    def report(copy: Copy, state: str) -> Json:
        """Make a batch Job on the bare worker Running, Complete or Failed."""
        return copy.cluster.update(copy.obj, lambda job: job.update(status=job_status(job, state)), "status")
