"""What the operators and gang schedulers of `hack/test --operators` need in order to run."""

from dataclasses import dataclass, field
from typing import Sequence

from localfleet.kinds import CONFIG_MAP, MUTATING_WEBHOOKS, SECRET, VALIDATING_WEBHOOKS, VOLCANO_JOB, Json, Kind

from .frameworks import (APP_WRAPPER, CLUSTER_RUNTIME, COSCHEDULING_GROUP, JOB_SET, MPI_JOB, RAY_CLUSTER, RAY_JOB,
                         RAY_SERVICE, RUNTIME, TRAIN_JOB, VOLCANO_GROUP, small_crd)
from .pods import LEADER_WORKER_SET

NAMESPACE = "operators"
POD = Kind("v1", "Pod")
VOLCANO_QUEUE = Kind(VOLCANO_GROUP.api_version, "Queue")
TRAINING_KINDS = [Kind("kubeflow.org/v1", f"{name}Job") for name in ("TF", "PyTorch", "XGBoost", "Paddle", "JAX")]
YUNIKORN_QUEUES = """
partitions:
- name: default
  queues:
  - name: root
    submitacl: '*'
    queues:
    - name: default
    - name: test
      resources: {max: {vcore: 4, memory: 6Gi}}
"""


@dataclass(frozen=True)
class Webhook:
    mutates: bool
    kind: Kind
    path: str
    operations: Sequence[str] = ("CREATE", "UPDATE")


@dataclass(frozen=True)
class Project:
    programs: dict[str, list[str]]  # Each with its flags. The first serves the webhooks.
    kinds: Sequence[Kind] = ()  # Their CRDs are the project's own.
    webhooks: Sequence[Webhook] = ()
    objects: Sequence[Json] = ()  # What it waits for as it starts.
    needs: Sequence[str] = ()
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, Json] = field(default_factory=dict)
    on_manager: bool = True
    is_ability: bool = True  # Davit sends it jobs, and so must learn that a worker has it.


def _webhook(verb: str, kind: Kind, *operations: str) -> Webhook:
    """At the path that controller-runtime gives it."""
    group, _, version = kind.api_version.rpartition("/")
    return Webhook(verb == "mutate", kind, f"/{verb}-{group.replace('.', '-')}-{version}-{kind.name.lower()}",
                   operations or Webhook.operations)


def _idle_configuration(kind: Kind, name: str) -> Json:
    """For a program that insists on writing its own authority into one. It matches nothing."""
    return kind.new(name, webhooks=[{
        "name": "idle.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": "https://127.0.0.1:1/"}}])


def _rotated(secret: str, validating: str, mutating: str = "") -> list[Json]:
    return [SECRET.new(secret, NAMESPACE), _idle_configuration(VALIDATING_WEBHOOKS, validating),
            *([_idle_configuration(MUTATING_WEBHOOKS, mutating)] if mutating else [])]


def _unused_crd(group: str, name: str, scope: str) -> Json:
    crd = small_crd(Kind(f"{group}.volcano.sh/v1alpha1", name))
    crd["spec"]["scope"] = scope
    return crd


_VOLCANO_WEBHOOKS = [
    Webhook(True, VOLCANO_JOB, "/jobs/mutate", ["CREATE"]), Webhook(False, VOLCANO_JOB, "/jobs/validate"),
    Webhook(False, VOLCANO_GROUP, "/podgroups/validate", ["CREATE"]),
    Webhook(True, VOLCANO_QUEUE, "/queues/mutate", ["CREATE"]), Webhook(False, VOLCANO_QUEUE, "/queues/validate")]
_VOLCANO_TIERS = [["priority", "gang", "conformance"],
                  ["overcommit", "drf", "predicates", "proportion", "nodeorder", "binpack"]]

PROJECTS = {
    "volcano": Project(
        {"vc-webhook-manager": ["--port=9443", "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
                                "--ca-cert-file=ca.crt", "--webhook-url=https://127.0.0.1:9443",
                                "--enabled-admission=" + ",".join(each.path for each in _VOLCANO_WEBHOOKS)],
         "vc-controller-manager": ["--leader-elect=false",
                                   "--controllers=job-controller,pg-controller,queue-controller,gc-controller"],
         "vc-scheduler": ["--leader-elect=false", "--scheduler-conf=./scheduler.json"]},
        [VOLCANO_JOB, VOLCANO_GROUP, VOLCANO_QUEUE], _VOLCANO_WEBHOOKS,
        [_unused_crd("bus", "Command", "Namespaced"), _unused_crd("nodeinfo", "Numatopology", "Cluster"),
         _unused_crd("topology", "HyperNode", "Cluster"), _unused_crd("shard", "NodeShard", "Cluster"),
         *(_idle_configuration(MUTATING_WEBHOOKS if each.mutates else VALIDATING_WEBHOOKS,
                               "volcano-admission-service" + each.path.replace("/", "-"))
           for each in _VOLCANO_WEBHOOKS)],
        files={"scheduler.json": {"actions": "enqueue, allocate, backfill",
                                  "tiers": [{"plugins": [{"name": name} for name in tier]}
                                            for tier in _VOLCANO_TIERS]}}),
    "yunikorn": Project(
        {"yunikorn-scheduler": []},
        objects=[CONFIG_MAP.new("yunikorn-configs", NAMESPACE, data={"queues.yaml": YUNIKORN_QUEUES}),
                 Kind("apps/v1", "Deployment").new("yunikorn-scheduler", NAMESPACE, spec={
                     "selector": {"matchLabels": {"app": "yunikorn"}},
                     "template": {"metadata": {"labels": {"app": "yunikorn"}},
                                  "spec": {"containers": [{"name": "main", "image": "localhost/simulated"}]}}})],
        on_manager=False),
    "coscheduling": Project(
        {"scheduler-plugins": ["--config=scheduler.json", "--secure-port=0",
                               "--pod-max-in-unschedulable-pods-duration=1s"]}, [COSCHEDULING_GROUP],
        files={"scheduler.json": {
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False}, "podMaxBackoffSeconds": 1,
            "clientConnection": {"kubeconfig": "kubeconfig"},
            "profiles": [{"schedulerName": "scheduler-plugins-scheduler", "plugins": {
                "multiPoint": {"enabled": [{"name": "Coscheduling"}], "disabled": [{"name": "PrioritySort"}]}}}]}},
        on_manager=False),
    "kuberay": Project(
        {"kuberay-operator": ["--enable-leader-election=false"]}, [RAY_JOB, RAY_CLUSTER, RAY_SERVICE],
        [_webhook("validate", kind) for kind in (RAY_JOB, RAY_CLUSTER, RAY_SERVICE)], env={"ENABLE_WEBHOOKS": "true"}),
    "training-operator": Project(
        {"training-operator": [f"--enable-scheme={kind.name}" for kind in TRAINING_KINDS]}, TRAINING_KINDS,
        [_webhook("validate", kind) for kind in TRAINING_KINDS],
        _rotated("training-operator-webhook-cert", "validator.training-operator.kubeflow.org")),
    "mpi-operator": Project({"mpi-operator": [f"--lock-namespace={NAMESPACE}", "--kube-api-qps=100"]}, [MPI_JOB]),
    "jobset": Project(
        {"jobset": ["--leader-elect=false"]}, [JOB_SET],
        [_webhook("mutate", JOB_SET, "CREATE"), _webhook("validate", JOB_SET), _webhook("mutate", POD, "CREATE"),
         _webhook("validate", POD, "CREATE")],
        _rotated("jobset-webhook-server-cert", "jobset-validating-webhook-configuration",
                 "jobset-mutating-webhook-configuration")),
    "trainer": Project(
        {"trainer-controller-manager": []}, [TRAIN_JOB, RUNTIME, CLUSTER_RUNTIME, VOLCANO_GROUP, COSCHEDULING_GROUP],
        [_webhook("mutate", TRAIN_JOB),
         *(_webhook("validate", kind) for kind in (TRAIN_JOB, RUNTIME, CLUSTER_RUNTIME))],
        _rotated("kubeflow-trainer-webhook-cert", "validator.trainer.kubeflow.org", "defaulter.trainer.kubeflow.org"),
        needs=["jobset"]),
    "appwrapper": Project(
        {"appwrapper": []}, [APP_WRAPPER],
        [_webhook("mutate", APP_WRAPPER, "CREATE"), _webhook("validate", APP_WRAPPER)],
        _rotated("appwrapper-webhook-server-cert", "appwrapper-validating-webhook-configuration",
                 "appwrapper-mutating-webhook-configuration")),
    "lws": Project(
        {"lws": ["--leader-elect=false"]}, [LEADER_WORKER_SET],
        [*(_webhook(verb, LEADER_WORKER_SET) for verb in ("mutate", "validate")), _webhook("mutate", POD, "CREATE")],
        _rotated("lws-webhook-server-cert", "lws-validating-webhook-configuration",
                 "lws-mutating-webhook-configuration"), is_ability=False),
    "torchrun": Project({"torchrun": []}),
}
