"""Kinds of Kubernetes object, and where they are served."""

from dataclasses import dataclass
from typing import Any, Optional

Json = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str

    @staticmethod
    def of(obj: Json) -> "Kind":
        return Kind(obj["apiVersion"], obj["kind"])

    @property
    def plural(self) -> str:
        word = self.name.lower()
        if word.endswith("y") and word[-2] not in "aeiou":
            return word[:-1] + "ies"
        return word + ("es" if word.endswith("s") else "s")

    def path(self, namespace: Optional[str] = None, name: Optional[str] = None) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"namespaces/{namespace}" if namespace else None
        return "/".join(filter(None, (root, self.api_version, scope, self.plural, name)))

    def new(self, name: str, namespace: Optional[str] = None, *, labels: Optional[dict[str, str]] = None,
            annotations: Optional[dict[str, str]] = None, **body: Any) -> Json:
        metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
        return {"apiVersion": self.api_version, "kind": self.name,
                "metadata": {key: value for key, value in metadata.items() if value}, **body}


def path_of(obj: Json, subresource: str = "") -> str:
    path = Kind.of(obj).path(obj["metadata"].get("namespace"), obj["metadata"]["name"])
    return f"{path}/{subresource}" if subresource else path


def condition(obj: Optional[Json], type_: str, status: Optional[str] = None) -> Json:
    """The condition of that type, and of that status if one is given; empty, and so false, if there is none."""
    conditions = (obj or {}).get("status", {}).get("conditions") or []
    return next((c for c in conditions if c.get("type") == type_ and status in (None, c["status"])), {})


CONFIG_MAP = Kind("v1", "ConfigMap")
EVENT = Kind("v1", "Event")
LIMIT_RANGE = Kind("v1", "LimitRange")
CLAIM = Kind("v1", "PersistentVolumeClaim")
VOLUME = Kind("v1", "PersistentVolume")
NAMESPACE = Kind("v1", "Namespace")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
SECRET = Kind("v1", "Secret")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
JOB = Kind("batch/v1", "Job")
CRON_JOB = Kind("batch/v1", "CronJob")
DEPLOYMENT = Kind("apps/v1", "Deployment")
REPLICA_SET = Kind("apps/v1", "ReplicaSet")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass")
API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService")
MUTATING_WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
VALIDATING_WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")

DEVICES = "resource.k8s.io/v1"
DEVICE_CLASS = Kind(DEVICES, "DeviceClass")
RESOURCE_SLICE = Kind(DEVICES, "ResourceSlice")
RESOURCE_CLAIM = Kind(DEVICES, "ResourceClaim")
CLAIM_TEMPLATE = Kind(DEVICES, "ResourceClaimTemplate")

RBAC = "rbac.authorization.k8s.io/v1"
ROLE = Kind(RBAC, "Role")
ROLE_BINDING = Kind(RBAC, "RoleBinding")
CLUSTER_ROLE = Kind(RBAC, "ClusterRole")
CLUSTER_ROLE_BINDING = Kind(RBAC, "ClusterRoleBinding")

KUEUE = "kueue.x-k8s.io/v1beta2"
ADMISSION_CHECK = Kind(KUEUE, "AdmissionCheck")
CLUSTER_QUEUE = Kind(KUEUE, "ClusterQueue")
COHORT = Kind(KUEUE, "Cohort")
LOCAL_QUEUE = Kind(KUEUE, "LocalQueue")
MULTIKUEUE_CLUSTER = Kind(KUEUE, "MultiKueueCluster")
MULTIKUEUE_CONFIG = Kind(KUEUE, "MultiKueueConfig")
RESOURCE_FLAVOR = Kind(KUEUE, "ResourceFlavor")
TOPOLOGY = Kind(KUEUE, "Topology")
WORKLOAD = Kind(KUEUE, "Workload")
WORKLOAD_PRIORITY_CLASS = Kind(KUEUE, "WorkloadPriorityClass")

HYPER_JOB = Kind("training.volcano.sh/v1alpha1", "HyperJob")
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
