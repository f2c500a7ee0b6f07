"""The ML frameworks' kinds: small CRDs, a job of each, and the statuses that their operators would write."""

import copy
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Optional

import pytest

from localfleet import manifests
from localfleet.cluster import Cluster
from localfleet.kinds import CRD, Json, Kind, condition
from localfleet.objects import MANAGED_BY, QUEUE_LABEL, pod_template
from localfleet.waiting import eventually

from .crds import upstream
from .davit import Davit

JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet")
PYTORCH_JOB = Kind("kubeflow.org/v1", "PyTorchJob")
MPI_JOB = Kind("kubeflow.org/v2beta1", "MPIJob")
TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob")
RUNTIME = Kind(TRAIN_JOB.api_version, "TrainingRuntime")
CLUSTER_RUNTIME = Kind(TRAIN_JOB.api_version, "ClusterTrainingRuntime")
RAY_JOB, RAY_CLUSTER, RAY_SERVICE = (Kind("ray.io/v1", name) for name in ("RayJob", "RayCluster", "RayService"))
APP_WRAPPER = Kind("workload.codeflare.dev/v1beta2", "AppWrapper")
VOLCANO_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup")
COSCHEDULING_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup")
CRD_SOURCES = ["own", pytest.param("upstream", marks=pytest.mark.slow)]
RUNTIME_NAME = "three-nodes"


def small_crd(kind: Kind) -> Json:
    """It keeps whatever it is given."""
    group, version = kind.api_version.split("/")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return CRD.new(f"{kind.plural}.{group}", spec={
        "group": group, "names": {"kind": kind.name, "plural": kind.plural},
        "scope": "Cluster" if kind == CLUSTER_RUNTIME else "Namespaced",
        "versions": [{"name": version, "served": True, "storage": True, "subresources": {"status": {}},
                      "schema": {"openAPIV3Schema": schema}}]})


def _without_prose(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_prose(child) for key, child in value.items()
                if not (key == "description" and isinstance(child, str))}
    return [_without_prose(child) for child in value] if isinstance(value, list) else value


@functools.cache
def real_crd(kind: Kind, folder: Path) -> Json:
    """Without its descriptions, which change no behaviour and make it slow to install."""
    files = folder.rglob(f"{kind.api_version.partition('/')[0]}_{kind.plural}.yaml")
    crd: Json = _without_prose(manifests.load(*files)[0])
    return crd


def crds_of(kinds: Iterable[Kind], source: str = "own") -> list[Json]:
    return [small_crd(kind) if source == "own" else real_crd(kind, upstream("crds")) for kind in kinds]


def abilities(davit: Davit, worker: Cluster) -> list[str]:
    message = condition(davit.cluster_object(worker), "davit.dev/Abilities").get("message", "")
    return [ability.strip() for ability in message.split(",")]


def wait_served(davit: Davit, worker: Cluster, *kinds: Kind, served: bool = True) -> None:
    """Until the manager knows that the worker serves these, or none of them."""
    names = {f"{kind.api_version}/{kind.plural}" for kind in kinds}
    eventually(lambda: names & set(abilities(davit, worker)) == (names if served else set()),
               f"the manager to learn about {sorted(names)} on {worker.name}")


def submit(manager: Cluster, manifest: Json) -> Json:
    """Create a job once the webhook has learnt of its kind, which may be new."""
    def suspended() -> bool:
        spec = json.dumps(manager.submit(manifest, dry_run=True).json["spec"])
        return '"suspend": true' in spec or MANAGED_BY in spec

    eventually(suspended, f"the webhook to default a {manifest['kind']}")
    return manager.create(manifest)


def copy_on(worker: Cluster, job: Json) -> Json:
    """Once it is there. Cheaper than World.wait_copy, which lists every kind on every cluster."""
    return eventually(lambda: worker.refresh(job), f"a copy of {job['kind']} {job['metadata']['name']}")


def marked_templates(value: Any) -> dict[str, Json]:
    """Each pod template in a copy, by its pod set."""
    if isinstance(value, dict) and (name := value.get("metadata", {}).get("labels", {}).get("davit.dev/pod-set")):
        return {name: value}
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return {name: template for child in children for name, template in marked_templates(child).items()}


def conditions(*types: str, status: str = "True") -> Json:
    return {"conditions": [{"type": type_, "status": status, "reason": "Simulated", "message": "written by a test",
                            "lastTransitionTime": "2025-01-01T00:00:00Z"} for type_ in types]}


def pod(cpu: object = 1, **options: Any) -> Json:
    return pod_template(cpu=cpu, **options)


def child_job(name: str, pods: int = 1, **fields: Any) -> Json:
    return {"name": name, "template": {"spec": {"parallelism": pods, "completions": pods, "template": pod()}}, **fields}


def ray_cluster(workers: int = 2) -> Json:
    return {"headGroupSpec": {"rayStartParams": {}, "template": pod(requests={"memory": "2Gi"})},
            "workerGroupSpecs": [{"groupName": "small", "replicas": workers, "minReplicas": 0, "maxReplicas": 9,
                                  "rayStartParams": {}, "template": pod(requests={"memory": "1Gi"})}]}


def runtime(namespace: str) -> Json:
    node = child_job("node")
    node["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    return RUNTIME.new(RUNTIME_NAME, namespace,
                       spec={"mlPolicy": {"numNodes": 3}, "template": {"spec": {"replicatedJobs": [node]}}})


@dataclass(frozen=True)
class Framework:
    kind: Kind
    spec: Json
    pod_sets: Callable[[str], dict[str, int]]  # From the job's name.
    running: Json
    succeeded: Optional[Json]
    failed: Optional[Json]
    in_run_policy: bool = False

    def __str__(self) -> str:
        return self.kind.name

    def control(self, job: Json) -> Json:
        """The part of the spec that holds suspend and managedBy."""
        part: Json = job["spec"].setdefault("runPolicy", {}) if self.in_run_policy else job["spec"]
        return part

    def manifest(self, name: str, namespace: str, queue: str, labels: Optional[dict[str, str]] = None,
                 annotations: Optional[dict[str, str]] = None, **spec: Any) -> Json:
        return self.kind.new(name, namespace, labels={QUEUE_LABEL: queue, **(labels or {})}, annotations=annotations,
                             spec={**copy.deepcopy(self.spec), **spec})


def _kubeflow(kind: Kind, field: str, **roles: int) -> Framework:
    return Framework(kind, {field: {role: {"replicas": count, "template": pod()} for role, count in roles.items()}},
                     lambda _: {role.lower(): count for role, count in roles.items()},
                     {"replicaStatuses": {role: {"active": count} for role, count in roles.items()},
                      **conditions("Running")}, conditions("Succeeded"), conditions("Failed"), in_run_policy=True)


def _children(name: str, count: int) -> list[Json]:
    return [{"name": name, "active": count, "ready": count, "failed": 0, "succeeded": 0, "suspended": 0}]


_WRAPPED = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "wrapped"},
            "spec": {"parallelism": 3, "template": pod()}}

FRAMEWORKS = {framework.kind.name: framework for framework in (
    Framework(JOB_SET, {"replicatedJobs": [child_job("a", replicas=3)]}, lambda _: {"a": 3},
              {"replicatedJobsStatus": _children("a", 3)}, conditions("Completed"), conditions("Failed")),
    _kubeflow(Kind("kubeflow.org/v1", "TFJob"), "tfReplicaSpecs", PS=1, Worker=2),
    _kubeflow(PYTORCH_JOB, "pytorchReplicaSpecs", Master=1, Worker=2),
    _kubeflow(Kind("kubeflow.org/v1", "XGBoostJob"), "xgbReplicaSpecs", Master=1, Worker=2),
    _kubeflow(Kind("kubeflow.org/v1", "PaddleJob"), "paddleReplicaSpecs", Worker=3),
    _kubeflow(Kind("kubeflow.org/v1", "JAXJob"), "jaxReplicaSpecs", Worker=3),
    _kubeflow(MPI_JOB, "mpiReplicaSpecs", Launcher=1, Worker=2),
    Framework(TRAIN_JOB, {"runtimeRef": {"kind": RUNTIME.name, "name": RUNTIME_NAME}}, lambda _: {"node": 3},
              {"jobsStatus": _children("node", 1)}, conditions("Complete"), conditions("Failed")),
    Framework(RAY_JOB, {"entrypoint": "true", "shutdownAfterJobFinishes": True, "rayClusterSpec": ray_cluster()},
              lambda _: {"head": 1, "small": 2, "submitter": 1},
              {"jobDeploymentStatus": "Running", "jobStatus": "RUNNING", "rayClusterStatus": {"state": "ready"}},
              {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
              {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "reason": "AppFailed"}),
    Framework(RAY_CLUSTER, ray_cluster(), lambda _: {"head": 1, "small": 2}, {"state": "ready"}, None, None),
    Framework(RAY_SERVICE, {"rayClusterConfig": ray_cluster()}, lambda _: {"head": 1, "small": 2},
              conditions("Ready"), None, None),
    Framework(APP_WRAPPER, {"components": [{"template": _WRAPPED}]}, lambda name: {f"{name}-0": 3},
              {"phase": "Running", **conditions("QuotaReserved", "ResourcesDeployed", "PodsReady")},
              {"phase": "Succeeded"}, {"phase": "Failed"}),
)}
JOB_KINDS = [framework.kind for framework in FRAMEWORKS.values()]
