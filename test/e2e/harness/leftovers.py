"""Builds what a stopped MultiKueue leaves on the manager and on the workers, step by step as it would have.

No Kueue runs. A job's story is told by calling the steps in order and leaving off where Kueue was stopped:

    left = Leftovers(world, queue)
    left.stop_davit()
    job = left.submit().reserve().nominate(world.worker1, world.worker2).win(world.worker1).admit().start()
"""

import copy
import hashlib
from decimal import Decimal
from typing import Any, Iterator, Optional, Sequence

from localfleet import kinds
from localfleet.cluster import Cluster
from localfleet.installation import own_crds
from localfleet.kinds import Json, Kind
from localfleet.objects import MANAGED_BY, QUEUE_LABEL
from localfleet.simulated_pod import has_ended, timestamp
from localfleet.waiting import eventually

from .frameworks import JOB_KINDS
from .world import Copy, World

K = "kueue.x-k8s.io/"
ORIGIN_LABEL = K + "multikueue-origin"
PREBUILT = K + "prebuilt-workload-name"
FINALIZER = K + "resource-in-use"
ADOPTED = "davit.dev/Adopted"
MANAGERS_POOL = "example.com/pool"


def workload_crd() -> Json:
    return next(crd for crd in own_crds() if crd["spec"]["names"]["kind"] == "Workload")


def workload_name(job: Json) -> str:
    metadata = job["metadata"]
    identity = "\n".join((job["kind"], job["apiVersion"].partition("/")[0], metadata["name"], metadata["uid"]))
    return f"{job['kind'].lower()}-{metadata['name']}-{hashlib.sha1(identity.encode()).hexdigest()[:5]}"


def multikueue_kubeconfig(world: World, worker: Cluster, port: Optional[int] = None) -> str:
    """For an account with MultiKueue's usual rights: it may not patch jobs, nor read nodes, logs or Secrets."""
    name, basic = world.name("multikueue"), ["create", "delete", "get", "list", "watch"]
    rules = [{"apiGroups": [kind.api_version.rpartition("/")[0]], "resources": [kind.plural], "verbs": basic}
             for kind in (kinds.JOB, kinds.POD, *JOB_KINDS)]
    rules.append({"apiGroups": [K[:-1]], "resources": ["workloads"], "verbs": [*basic, "patch", "update"]})
    worker.create(kinds.SERVICE_ACCOUNT.new(name, world.ns))
    worker.create(kinds.CLUSTER_ROLE.new(name, rules=rules))
    worker.create(kinds.CLUSTER_ROLE_BINDING.new(name, roleRef={"kind": "ClusterRole", "name": name}, subjects=[
        {"kind": "ServiceAccount", "name": name, "namespace": world.ns}]))
    return worker.kubeconfig_text(worker.account_token(name, world.ns), port)


def _templates(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        yield value
    elif isinstance(value, (dict, list)):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _templates(child)


def _control(job: Json) -> Json:
    part: Json = job["spec"].setdefault("runPolicy", {}) if "kubeflow.org" == job["apiVersion"].partition("/")[0] \
        else job["spec"]
    return part


def _ungenerated(template: Json) -> Json:
    """Without the labels that an API server gives a batch Job's template."""
    bare = copy.deepcopy(template)
    labels = bare.setdefault("metadata", {}).get("labels", {})
    bare["metadata"]["labels"] = {key: value for key, value in labels.items()
                                  if not key.endswith(("job-name", "controller-uid"))}
    return bare


def _owner_reference(job: Json) -> Json:
    return {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": job["metadata"]["name"],
            "uid": job["metadata"]["uid"], "controller": True}


def _cpu(pod_set: Json) -> Decimal:
    text = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    return (Decimal(text[:-1]) / 1000 if text.endswith("m") else Decimal(text)) * int(pod_set["count"])


class Leftovers:
    """`queue` is one that World.queue made, with one flavor. The workers need the Workload CRD."""

    def __init__(self, world: World, queue: str, origin: str = "multikueue") -> None:
        self.world, self.queue, self.origin = world, queue, origin
        groups = world.manager.get(kinds.CLUSTER_QUEUE, queue)["spec"]["resourceGroups"]
        self.flavor: str = groups[0]["flavors"][0]["name"]

    def stop_davit(self) -> None:
        """Its webhooks go too, since they let nobody else admit a Workload. `davit.start()` brings both back."""
        manager = self.world.manager
        self.world.davit.stop()
        for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
            manager.delete(kind.new("davit"))
        trials = [self.world.job_manifest(self.queue), kinds.WORKLOAD.new("trial", self.world.ns, spec={
            "podSets": [{"template": self.world.job_manifest(self.queue)["spec"]["template"]}]})]
        eventually(lambda: all(manager.send("POST", f"{Kind.of(obj).path(self.world.ns)}?dryRun=All", obj).status == 201
                               for obj in trials), "the API server to forget the webhooks")

    def start_davit(self) -> None:
        """The API server may learn of the validating webhook first, which then refuses a job that was not mutated."""
        self.world.davit.start()
        trial = self.world.job_manifest(self.queue)

        def mutated() -> bool:
            reply = self.world.manager.send("POST", f"{kinds.JOB.path(self.world.ns)}?dryRun=All", trial)
            return reply.status == 201 and bool(reply.json["spec"]["suspend"])

        eventually(mutated, "the API server to use the webhooks")

    def submit(self, manifest: Optional[Json] = None, pod_sets: Optional[dict[str, int]] = None,
               **options: Any) -> "Inherited":
        """A suspended job and its pending Workload. The options are World.job_manifest's."""
        manifest = manifest or self.world.job_manifest(self.queue, **options)
        _control(manifest).update(suspend=True, managedBy=MANAGED_BY)
        job = self.world.manager.create(manifest)
        template = next(_templates(job["spec"]), None) or self.world.job_manifest(self.queue)["spec"]["template"]
        sets = [{"name": name, "count": count, "template": _ungenerated(template)}
                for name, count in (pod_sets or {"main": job["spec"]["parallelism"]}).items()]
        workload = kinds.WORKLOAD.new(workload_name(job), self.world.ns, labels={K + "job-uid": job["metadata"]["uid"]},
                                      spec={"queueName": self.queue, "priority": 0, "podSets": sets})
        workload["metadata"].update(finalizers=[FINALIZER], ownerReferences=[_owner_reference(job)])
        return Inherited(self, job, self.world.manager.create(workload))


class Inherited:
    """One job under MultiKueue. Each step returns it."""

    def __init__(self, leftovers: Leftovers, job: Json, workload: Json) -> None:
        self._left, self._manager = leftovers, leftovers.world.manager
        self.job, self.workload = job, workload
        self.nominees: Sequence[Cluster] = ()
        self._copy: Optional[Copy] = None
        self._status: Json = {"conditions": []}

    @property
    def copy(self) -> Copy:
        """The job that MultiKueue created on the winner, as it was then."""
        assert self._copy
        return self._copy

    def pods(self) -> list[Copy]:
        worker = self.copy.cluster
        return [Copy(worker, pod) for pod in worker.list(kinds.POD, self._left.world.ns)
                if pod["metadata"]["ownerReferences"][0]["uid"] == self.copy.obj["metadata"]["uid"]]

    def wait_pods(self, count: int = 1) -> "Inherited":
        eventually(lambda: [pod.obj["status"]["phase"] for pod in self.pods()].count("Running") == count,
                   "MultiKueue's pods to run")
        return self

    def live(self) -> bool:
        return any(not has_ended(pod.obj) for pod in self.pods())

    def holders(self) -> list[Cluster]:
        """The nominees that still have its Workload."""
        return [worker for worker in self.nominees if worker.exists(self.workload)]

    def _say(self, type_: str, reason: str, status: str = "True") -> None:
        others = [each for each in self._status["conditions"] if each["type"] != type_]
        self._status["conditions"] = [*others, {"type": type_, "status": status, "reason": reason, "message": reason,
                                                "lastTransitionTime": timestamp()}]

    def _check(self, state: str, message: str = "") -> None:
        self._status["admissionChecks"] = [{"name": self._left.queue, "state": state, "message": message,
                                            "lastTransitionTime": timestamp()}]

    def _store(self) -> "Inherited":
        """By server-side apply, under the field manager that Kueue uses."""
        body = kinds.WORKLOAD.new(self.workload["metadata"]["name"], self._left.world.ns, status=self._status)
        self.workload = self._manager.request(
            "PATCH", f"{kinds.path_of(body, 'status')}?fieldManager=kueue-admission&force=true", body,
            {"Content-Type": "application/apply-patch+yaml"}).json
        return self

    def reserve(self) -> "Inherited":
        self._status["admission"] = {"clusterQueue": self._left.queue, "podSetAssignments": [
            {"name": each["name"], "count": each["count"], "flavors": {"cpu": self._left.flavor},
             "resourceUsage": {"cpu": str(_cpu(each))}} for each in self.workload["spec"]["podSets"]]}
        self._say("QuotaReserved", "QuotaReserved")
        self._check("Pending")
        return self._store()

    def nominate(self, *workers: Cluster) -> "Inherited":
        self.nominees = workers
        self._status["nominatedClusterNames"] = [worker.name for worker in workers]
        for worker in workers:
            self._send_workload(worker)
        return self._store()

    def _send_workload(self, worker: Cluster) -> None:
        clone = kinds.WORKLOAD.new(self.workload["metadata"]["name"], self._left.world.ns,
                                   labels={ORIGIN_LABEL: self._left.origin}, spec=self.workload["spec"])
        worker.create(clone)

    def _inject(self, job: Json, on_worker: bool) -> None:
        for template, pod_set in zip(_templates(job["spec"]), self.workload["spec"]["podSets"]):
            metadata = template.setdefault("metadata", {})
            metadata.setdefault("annotations", {})[K + "workload"] = self.workload["metadata"]["name"]
            metadata.setdefault("labels", {}).update({
                K + "podset": pod_set["name"], K + "cluster-queue-name": self._left.queue,
                **({K + "multikueue-worker-workload-pod": "true"} if on_worker else {})})
            if not on_worker:
                template["spec"]["nodeSelector"] = {MANAGERS_POOL: "managers"}
        _control(job)["suspend"] = False

    def _own_workload(self, worker: Cluster) -> None:
        worker.patch(self.workload, {"metadata": {"finalizers": [FINALIZER],
                                                  "ownerReferences": [_owner_reference(self.copy.obj)]}})

    def win(self, worker: Cluster) -> "Inherited":
        """The job is created and started on this nominee. The manager's Workload does not say so yet."""
        metadata = self.job["metadata"]
        job = Kind.of(self.job).new(metadata["name"], metadata["namespace"], spec=copy.deepcopy(self.job["spec"]),
                                    labels={QUEUE_LABEL: self._left.queue, ORIGIN_LABEL: self._left.origin},
                                    annotations={PREBUILT: self.workload["metadata"]["name"]})
        del _control(job)["managedBy"]
        if Kind.of(job) == kinds.JOB:
            del job["spec"]["selector"]
            job["spec"]["template"] = _ungenerated(job["spec"]["template"])
        self._inject(job, on_worker=True)
        self._copy = Copy(worker, worker.create(job))
        self._own_workload(worker)
        return self

    def admit(self) -> "Inherited":
        del self._status["nominatedClusterNames"]
        self._status["clusterName"] = self.copy.cluster.name
        self._check("Ready", f'The workload was admitted on "{self.copy.cluster.name}"')
        self._say("Admitted", "Admitted")
        return self._store()

    def start(self) -> "Inherited":
        """The original is unsuspended, with what the manager's admission adds to its pods."""
        self._manager.update(self.job, lambda job: self._inject(job, on_worker=False))
        if Kind.of(self.job) == kinds.JOB:
            self._manager.set_status(self.job, {"startTime": timestamp(), "active": self.job["spec"]["parallelism"]})
        return self

    def run(self, worker: Cluster, *losers: Cluster) -> "Inherited":
        """Every step up to a running job."""
        return self.reserve().nominate(worker, *losers).win(worker).admit().start()

    def evict(self) -> "Inherited":
        """The first of an eviction's two writes."""
        self._status.pop("clusterName", None)
        self._status.pop("nominatedClusterNames", None)
        self._status["schedulingStats"] = {"evictions": [{"reason": "Preempted", "underlyingCause": "", "count": 1}]}
        self._check("Pending")
        self._say("Evicted", "Preempted")
        return self._store()

    def store_result(self) -> "Inherited":
        """The copy's final status and Finished are on the manager, but nothing is cleaned up."""
        # The API server lets no started Job's start time change.
        started = self._manager.refresh(self.job)["status"]["startTime"]
        self._manager.set_status(self.job, {**self.copy.cluster.refresh(self.copy.obj)["status"], "startTime": started})
        self._say("Finished", "Succeeded")
        return self._store()

    def hand_back(self, running: Copy) -> "Inherited":
        """For a job that Davit started: its copy gets MultiKueue's marks for Davit's, as on the way back."""
        worker, marks = running.cluster, running.obj["metadata"]["labels"]
        self.nominees, self._copy = [worker], running
        self._send_workload(worker)
        worker.patch(running.obj, {"metadata": {
            "labels": {**{key: None for key in marks if key.startswith("davit.dev/")}, ORIGIN_LABEL: self._left.origin},
            "annotations": {PREBUILT: self.workload["metadata"]["name"]}}})
        self._own_workload(worker)
        self._manager.annotate(self.job, {"davit.dev/started": None})
        return self
