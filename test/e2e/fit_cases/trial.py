"""Sets cases up on one worker, and gets two verdicts on each: Davit's, and that of the worker itself."""

import re
from dataclasses import dataclass
from typing import Optional

from harness import FOREVER, ApiError, Cluster, Script, condition, eventually, kinds, objects
from harness.world import World
from localfleet.kinds import Json

from .generate import PRIORITY_CLASSES, RESOURCES, Case

SELECTOR_ANNOTATION = "scheduler.alpha.kubernetes.io/node-selector"
# Other reasons for waiting, such as a report that is late, pass by themselves.
LASTING_REASON = re.compile("^Pod set |has no room|is too small|has no schedulable node|would refuse")
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    runs: bool
    why: str = ""


class Trial:
    def __init__(self, world: World, worker: Cluster) -> None:
        self._world, self._worker = world, worker
        self._namespaces: dict[int, str] = {}
        self._tenants: dict[int, list[Json]] = {}
        self._queue = world.queue([worker], quota={resource: "1Pi" for resource in RESOURCES})
        for name, fields in PRIORITY_CLASSES.items():
            for cluster in (world.manager, worker):
                cluster.create(kinds.PRIORITY_CLASS.new(name, **fields))

    def set_up(self, cases: list[Case]) -> None:
        self._world.nodes(self._worker)
        for case in cases:
            self._add_rules(case)
        for case in cases:
            for node in case.nodes:
                self._worker.add_node(**node)
            self._tenants[case.seed] = [self._worker.create(self._pod(f"{case.name}-{i}", self._world.ns, spec))
                                        for i, spec in enumerate(case.tenants)]
        # A new agent lists everything before its first report, so all of the above is known with the last node.
        self._world.davit.start_agent(self._worker)
        self._worker.add_node("last", ready=False)
        self._world.davit.wait_nodes(self._worker)

    def _add_rules(self, case: Case) -> None:
        world, namespace = self._world, self._world.ns
        holders = [self._worker, world.manager][:1 + case.rules_on_manager]
        if case.limit_range or case.namespace_selector:
            namespace = world.name("ns")
            world.manager.add_namespace(namespace)
            self._worker.add_namespace(namespace, annotations={SELECTOR_ANNOTATION: case.namespace_selector})
            world.local_queue(self._queue, self._queue, namespace, wait=False)
        self._namespaces[case.seed] = namespace
        for cluster in holders:
            if case.limit_range:
                cluster.create(kinds.LIMIT_RANGE.new("range", namespace, spec={"limits": case.limit_range}))
            if case.runtime_class:
                cluster.create(kinds.RUNTIME_CLASS.new(case.name, **case.runtime_class))

    @staticmethod
    def _pod(name: str, namespace: str, spec: Json) -> Json:
        return kinds.POD.new(name, namespace, annotations=Script(seconds=FOREVER).annotations(), spec=spec)

    def _direct_pod(self, case: Case) -> Json:
        return self._pod(f"{case.name}-direct", self._namespaces[case.seed], case.pod)

    def submit(self, case: Case) -> Optional[Json]:
        """None if the manager's API server finds the template invalid."""
        template = {"metadata": {"annotations": Script(seconds=FOREVER).annotations()}, "spec": case.pod}
        try:
            return self._world.manager.create(
                objects.job(case.name, self._namespaces[case.seed], self._queue, template))
        except ApiError as error:
            assert error.status in (403, 422), error
            return None

    def by_davit(self, job: Optional[Json]) -> Verdict:
        if not job:
            return Verdict(False, "the Job is invalid")
        namespace, selector = job["metadata"]["namespace"], f"kueue.x-k8s.io/job-uid={job['metadata']['uid']}"

        def decided() -> Verdict:
            workload = self._world.manager.list(kinds.WORKLOAD, namespace, selector)[0]
            if workload["status"].get("clusterName") or workload["status"].get("schedulingStats"):
                return Verdict(True)
            message = condition(workload, "QuotaReserved", "False")["message"]
            assert LASTING_REASON.search(message), message
            return Verdict(False, message)

        return eventually(decided, f"a decision on {job['metadata']['name']}", TIMEOUT_SECONDS)

    def refusal(self, case: Case) -> Optional[Verdict]:
        try:
            self._worker.submit(self._direct_pod(case), dry_run=True)
        except ApiError as error:
            assert error.status in (403, 422), error
            return Verdict(False, error.message)
        return None

    def run_directly(self, case: Case) -> None:
        self._worker.create(self._direct_pod(case))

    def by_scheduler(self, case: Case, job: Optional[Json]) -> Verdict:
        """On the Pod of the job's copy, or without a job on the one from `run_directly`."""
        def decided() -> Verdict:
            pod = self._world.pods(job)[0].obj if job else self._worker.refresh(self._direct_pod(case))
            if pod["spec"].get("nodeName"):
                return Verdict(True, f"bound to {pod['spec']['nodeName']}")
            unscheduled = condition(pod, "PodScheduled", "False")
            assert unscheduled["reason"] == "Unschedulable" and not pod["status"].get("nominatedNodeName")
            return Verdict(False, unscheduled["message"])

        return eventually(decided, f"kube-scheduler to judge {case.name}", TIMEOUT_SECONDS)

    def preempted_an_ordinary_pod(self, case: Case) -> bool:
        """One of priority 0 or more, which Davit never counts on."""
        return any(pod["spec"]["priority"] >= 0 and not self._worker.exists(pod) for pod in self._tenants[case.seed])
