"""A job of each kind that its real operator accepts, and what a user does with one."""

from dataclasses import dataclass
from typing import Callable, Optional

from harness import FOREVER, QUEUE_LABEL, Kind, Script, condition, eventually, kinds, objects
from harness.frameworks import (APP_WRAPPER, JOB_SET, MPI_JOB, RAY_CLUSTER, RAY_JOB, RAY_SERVICE, RUNTIME, TRAIN_JOB,
                                submit)
from localfleet.simulated_pod import has_ended

GANG = "davit.dev/gang-scheduler"
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def pod(container="main", cpu=1, **options):
    template = objects.pod_template(Script(seconds=FOREVER, log="output of $(POD)\n"), cpu, **options)
    template["spec"]["containers"][0]["name"] = container
    return template


def roles(container, gpu=0, **counts):
    return {role: {"replicas": count, "restartPolicy": "Never", "template": pod(container, gpu=gpu)}
            for role, count in counts.items()}


def batch_spec(pods, container="main", **options):
    return {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": pod(container, **options)}


def ray_cluster(workers=2, **options):
    return {"rayVersion": "2.52.0", "headGroupSpec": {"rayStartParams": {}, "template": pod("head", **options)},
            "workerGroupSpecs": [{"groupName": "small", "replicas": workers, "maxReplicas": 9, "rayStartParams": {},
                                  "template": pod("worker", **options)}]}


def ray_job(workers=2, **options):
    return {"entrypoint": "true", "shutdownAfterJobFinishes": True, "submitterConfig": {"backoffLimit": 0},
            "rayClusterSpec": ray_cluster(workers, **options),
            "submitterPodTemplate": pod("submitter", "500m", requests={"memory": "200Mi"})}


def training_runtime(world, gpu=0, initializer=False, **spec):
    """In the test's namespace, on the manager and the workers."""
    def step(name, label, **options):
        return {"name": name,
                "template": {"metadata": {"labels": {STEP: label}}, "spec": batch_spec(1, name, **options)}}

    steps = [step("node", "trainer", gpu=gpu)]
    if initializer:
        steps.insert(0, step("dataset-initializer", "dataset-initializer"))
        steps[1]["dependsOn"] = [{"name": "dataset-initializer", "status": "Complete"}]
    name = world.name("runtime")
    for cluster in (world.manager, world.worker1, world.worker2):
        cluster.create(RUNTIME.new(name, world.ns, spec={
            "mlPolicy": {"numNodes": 3, "torch": {}}, "template": {"spec": {"replicatedJobs": steps}}, **spec}))
    return {"runtimeRef": {"kind": RUNTIME.name, "name": name}}


def by_conditions(succeeded):
    return lambda job: next((result for type_, result in ((succeeded, "succeeded"), ("Failed", "failed"))
                             if condition(job, type_, "True")), None)


def by_field(field, succeeded):
    return lambda job: {succeeded: "succeeded", "Failed": "failed"}.get(job.get("status", {}).get(field))


@dataclass(frozen=True)
class RealKind:
    kind: Kind
    project: Optional[str]
    spec: Callable  # From the world and the GPUs of each pod. Three pods start together.
    result: Optional[Callable] = None  # None for a kind that never ends.
    pods: int = 3

    def __str__(self):
        return self.kind.name

    def manifest(self, world, queue=None, gpu=0, labels=None, annotations=None, **spec):
        return self.kind.new(world.name("j"), world.ns,
                             labels={**({QUEUE_LABEL: queue} if queue else {}), **(labels or {})},
                             annotations=annotations, spec={**self.spec(world, gpu), **spec})

    def submit(self, world, queue, **options):
        return submit(world.manager, self.manifest(world, queue, **options))

    def suspend(self, cluster, job, value):
        change = {"suspend": value}
        cluster.patch(job, {"spec": {"runPolicy": change} if self.kind.api_version.startswith("kubeflow") else change})


def _kubeflow(name, field, container, **counts):
    return RealKind(Kind("kubeflow.org/v1", name), "training-operator",
                    lambda _, gpu: {field: roles(container, gpu, **counts)}, by_conditions("Succeeded"))


def _wrappers_result(job):
    """It is Failed a while before it has given up what it wraps."""
    result = by_field("phase", "Succeeded")(job)
    return None if result == "failed" and condition(job, "ResourcesDeployed", "True") else result


def _wrapper(world, gpu):
    wrapped = kinds.JOB.new(world.name("wrapped"), spec=batch_spec(3, gpu=gpu))
    return {"components": [{"template": wrapped}]}


KINDS = {str(each): each for each in (
    RealKind(kinds.JOB, None, lambda _, gpu: batch_spec(3, gpu=gpu), by_conditions("Complete")),
    RealKind(JOB_SET, "jobset",
             lambda _,
             gpu: {"replicatedJobs": [{"name": "a", "replicas": 3, "template": {"spec": batch_spec(1, gpu=gpu)}}]},
             by_conditions("Completed")),
    _kubeflow("TFJob", "tfReplicaSpecs", "tensorflow", PS=1, Worker=2),
    _kubeflow("PyTorchJob", "pytorchReplicaSpecs", "pytorch", Master=1, Worker=2),
    _kubeflow("XGBoostJob", "xgbReplicaSpecs", "xgboost", Master=1, Worker=2),
    _kubeflow("PaddleJob", "paddleReplicaSpecs", "paddle", Worker=3),
    _kubeflow("JAXJob", "jaxReplicaSpecs", "jax", Worker=3),
    RealKind(MPI_JOB, "mpi-operator",
             lambda _,
             gpu: {"mpiReplicaSpecs": roles("main", gpu, Launcher=1, Worker=2), "runPolicy": {"backoffLimit": 0}},
             by_conditions("Succeeded")),
    RealKind(TRAIN_JOB, "trainer", training_runtime, by_conditions("Complete")),
    RealKind(RAY_JOB, "kuberay", lambda _, gpu: ray_job(gpu=gpu), by_field("jobDeploymentStatus", "Complete"), pods=4),
    RealKind(RAY_CLUSTER, "kuberay", lambda _, gpu: ray_cluster(gpu=gpu)),
    RealKind(RAY_SERVICE, "kuberay",
             lambda _, gpu: {"serveConfigV2": "applications: [{name: app}]", "rayClusterConfig": ray_cluster(gpu=gpu)}),
    RealKind(APP_WRAPPER, "appwrapper", _wrapper, _wrappers_result),
)}


def all_pods(world, worker):
    """In the test's namespace, without YuniKorn's placeholders."""
    return [each for each in worker.list(kinds.POD, world.ns) if not each["metadata"]["name"].startswith("tg-")]


def live_pods(world, worker):
    return [each for each in all_pods(world, worker) if not has_ended(each)]


def wait_pods(world, worker, count, timeout=90):
    """Until exactly that many live, and all of them run."""
    def running():
        found = live_pods(world, worker)
        states = {each["metadata"]["name"]: "Terminating" if "deletionTimestamp" in each["metadata"]
                  else each["status"]["phase"] for each in found}
        assert list(states.values()) == ["Running"] * count, states
        return found or True

    return eventually(running, f"{count} running Pods on {worker.name}", timeout)


def end(worker, pods, exit_code=0):
    for each in pods:
        worker.annotate(each, {"simulated.davit.dev/seconds": "0", "simulated.davit.dev/exit-code": str(exit_code)})


def finish(world, operators, real, job, worker, result="succeeded", shown_on=None):
    """Ends the pods that do the job's work, and returns the job once it shows the result."""
    def works(each):
        labels = each["metadata"]["labels"]
        serves = {"ps", *(["worker"] if real.kind == MPI_JOB else [])}
        return "ray.io/node-type" not in labels and labels.get("training.kubeflow.org/replica-type") not in serves

    operators.ray.outcomes[world.ns, job["metadata"]["name"]] = result.upper()
    end(worker, filter(works, live_pods(world, worker)), int(result == "failed"))
    cluster = shown_on or world.manager
    eventually(lambda: real.result(cluster.refresh(job)), f"the result of the {real}", 90)
    return cluster.refresh(job)


def why(world, job):
    return world.cli("why", f"{job['kind'].lower()}/{job['metadata']['name']}", "-n", world.ns).stdout


def assert_nothing_left(world):
    def gone():
        left = [f"{obj['kind']} {obj['metadata']['name']} on {cluster.name}"
                for cluster in (world.manager, world.worker1, world.worker2)
                for kind in {*world.ledger.followed(cluster), *LEFTOVERS} if cluster.answers(kind.path(world.ns))
                for obj in cluster.list(kind, world.ns, metadata_only=True)
                if obj["metadata"]["name"] != "kube-root-ca.crt" and not obj["metadata"]["name"].startswith("runtime-")]
        assert not left, left
        return True

    eventually(gone, "all that the job made to go", 90)


LEFTOVERS = (kinds.WORKLOAD, kinds.CONFIG_MAP, kinds.SECRET, Kind("v1", "Service"),
             Kind("scheduling.volcano.sh/v1beta1", "PodGroup"), Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup"))
