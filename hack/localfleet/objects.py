"""Builders for the objects that the demo, tests and benchmarks submit."""

from typing import Any, Mapping, Optional, Sequence

from .cluster import GPU
from .kinds import ADMISSION_CHECK, CLUSTER_QUEUE, JOB, MULTIKUEUE_CLUSTER, MULTIKUEUE_CONFIG, Json
from .simulated_pod import Script

MANAGED_BY = "kueue.x-k8s.io/multikueue"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def pod_template(script: Script = Script(), cpu: object = "100m", gpu: int = 0,
                 requests: Optional[Mapping[str, object]] = None, **spec: Any) -> Json:
    """Further keywords are fields of the Pod's spec."""
    wanted = {name: str(amount) for name, amount in {"cpu": cpu, GPU: gpu, **(requests or {})}.items() if amount}
    resources = {"requests": wanted, "limits": {name: amount for name, amount in wanted.items() if "/" in name}}
    return {"metadata": {"annotations": script.annotations()},
            "spec": {"restartPolicy": "Never",
                     "containers": [{"name": "main", "image": "localhost/simulated", "resources": resources}], **spec}}


def job(name: str, namespace: str, queue: Optional[str], template: Json, pods: int = 1,
        labels: Optional[dict[str, str]] = None, annotations: Optional[dict[str, str]] = None, **spec: Any) -> Json:
    """Further keywords are fields of the Job's spec."""
    if queue:
        labels = {QUEUE_LABEL: queue, **(labels or {})}
    return JOB.new(name, namespace, labels=labels, annotations=annotations,
                   spec={"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": template, **spec})


def resource_group(quotas: Mapping[str, Mapping[str, object]]) -> Json:
    """From flavor to resource to nominal quota, or to a dict of nominalQuota and limits."""
    def entry(resource: str, amount: object) -> Json:
        limits: Json = amount if isinstance(amount, dict) else {"nominalQuota": amount}
        return {"name": resource, **limits}

    flavors = [{"name": flavor, "resources": [entry(*each) for each in quota.items()]}
               for flavor, quota in quotas.items()]
    return {"coveredResources": list(next(iter(quotas.values()))), "flavors": flavors}


def cluster_queue(name: str, quotas: Mapping[str, Mapping[str, object]], checks: Sequence[str], **spec: Any) -> Json:
    strategy = {"admissionChecksStrategy": {"admissionChecks": [{"name": check} for check in checks]}}
    return CLUSTER_QUEUE.new(name, spec={"namespaceSelector": {}, "resourceGroups": [resource_group(quotas)],
                                         **(strategy if checks else {}), **spec})


def dispatch_check(name: str, workers: Sequence[str], placement: Optional[str] = None) -> list[Json]:
    """A MultiKueueConfig and its AdmissionCheck, both called `name`."""
    parameters = {"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": name}
    return [MULTIKUEUE_CONFIG.new(name, annotations={"davit.dev/placement": placement} if placement else None,
                                  spec={"clusters": list(workers)}),
            ADMISSION_CHECK.new(name, spec={"controllerName": MANAGED_BY, "parameters": parameters})]


def multikueue_cluster(name: str, annotations: Optional[dict[str, str]] = None) -> Json:
    """Its kubeconfig is in the Secret of the same name."""
    return MULTIKUEUE_CLUSTER.new(name, annotations=annotations, spec={
        "clusterSource": {"kubeConfig": {"locationType": "Secret", "location": name}}})
