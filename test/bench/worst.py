"""The dearest objects that tenants can submit, and some that are stored past the limits."""

import json
import subprocess
from typing import Callable

from localfleet import kinds, objects
from localfleet.client import ApiError
from localfleet.cluster import FleetError
from localfleet.kinds import HYPER_JOB, WORKLOAD, Json, condition
from localfleet.processes import free_port
from localfleet.waiting import eventually

from . import BIN, Figures, meters, samples
from .fleet import start_module
from .rig import PATIENCE_SECONDS, Rig, bare_fleet

MIB = 1 << 20
MOST_PARTS = 256


def _job(index: int, pod: Json, container: Json) -> Json:
    job = samples.job(index)
    spec = job["spec"]["template"]["spec"]
    spec["containers"][0].update(container)
    spec.update(pod)
    return job


def _requiring(index: int, terms: list[Json]) -> Json:
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return _job(index, {"affinity": {"nodeAffinity": required}}, {})


def _terms(index: int, count: int = 1000) -> Json:
    return _requiring(index, [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"worker1-node-{index + term}"]}],
         "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn",
                               "values": [f"broken-{term}-{value}" for value in range(4)]}][:term % 2]}
        for term in range(count)])


def _containers(index: int) -> Json:
    """With nearly as many JSON values as an object may have."""
    container = samples.job(index)["spec"]["template"]["spec"]["containers"][0]
    env = [{"name": f"VARIABLE_{number}", "value": str(index)} for number in range(26)]
    lists = {field: [{**container, "name": f"{field.lower()}-{number}", "env": env} for number in range(64)]
             for field in ("containers", "initContainers")}
    return _job(index, lists, {})


def _bytes(index: int) -> Json:
    return _job(index, {}, {"args": [str(index % 10) * 1400000]})


def _hyperjob(job: Json, parts: int) -> Json:
    tasks = [{"name": "main", "replicas": 1, "template": job["spec"]["template"]}]
    replicated = {"name": "r", "replicas": parts, "templateSpec": {"tasks": tasks}}
    return HYPER_JOB.new(job["metadata"]["name"], samples.NAMESPACE, labels={objects.QUEUE_LABEL: samples.QUEUE},
                         spec={"replicatedJobs": [replicated]})


def _parts(index: int, size: int = 15000, variables: int = 300) -> Json:
    """Each templateSpec times its parts is near both limits."""
    env = [{"name": f"VARIABLE_{number}", "value": "x" * 20} for number in range(variables)]
    return _hyperjob(_job(index, {}, {"args": ["x" * size], "env": env}), MOST_PARTS)


def _too_large(job: Json) -> Json:
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1000"}}
    return job


JOBS: dict[str, Callable[[int], Json]] = {"terms": _terms, "containers": _containers, "bytes": _bytes}


def _past_limits() -> list[Json]:
    names = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"node-{number}"]}]}
             for number in range(10000)]
    job = _requiring(900001, names)
    job["spec"]["managedBy"] = objects.MANAGED_BY
    return [job, _parts(800001, size=1200000, variables=0)]


class _Turns:
    """The log of turn_meter.c."""

    def __init__(self, rig: Rig) -> None:
        self._log, self._read = rig.fleet.directory / "turns", 0

    def longest_ms(self) -> float:
        """Since the last call."""
        turns = self._log.read_text().split()
        new, self._read = turns[self._read:], len(turns)
        return max(map(float, new), default=0)


def _scheduler(nodes: int) -> Figures:
    figures = {}
    for workers in (1, 20):
        argv = [str(BIN / "worst_bench"), f"--nodes={nodes}", f"--workers={workers}"]
        done = subprocess.run(argv, capture_output=True, text=True)
        if done.returncode:
            raise FleetError(f"{' '.join(argv)} failed: {done.stderr}")
        for name, case in json.loads(done.stdout).items():
            assert bool(case["victims"]) == name.startswith("victims"), f"{name} has {case['victims']} victims"
            figures[f"{name}_{workers}_ms"] = case["longest_ms"]
    return {**figures, "scheduler_call_ms": max(figures.values())}


def _wait_dispatched(rig: Rig, count: float) -> None:
    eventually(lambda: rig.settle() and rig.metric("multikueue_workloads_dispatched_total") >= count,
               f"{count} copies", timeout=PATIENCE_SECONDS)


def _run(rig: Rig, manifest: Json, copies: int) -> None:
    before = rig.metric("multikueue_workloads_dispatched_total")
    created = rig.manager.create(manifest)
    _wait_dispatched(rig, before + copies)
    eventually(lambda: any(condition(rig.manager.refresh(created), each, "True") for each in ("Complete", "Completed")),
               f"{created['metadata']['name']} to complete", timeout=PATIENCE_SECONDS)


def _keep_waiting(rig: Rig, manifests: list[Json]) -> float:
    """Returns by how many times their size the manager grows."""
    before, waiting = meters.resident_mb(rig.program), rig.metric("kueue_pending_workloads")
    for manifest in manifests:
        rig.manager.create(manifest)
    eventually(lambda: rig.settle() and rig.metric("kueue_pending_workloads") == waiting + len(manifests),
               "the Jobs to wait", timeout=PATIENCE_SECONDS)
    size = sum(len(json.dumps(manifest, separators=(",", ":"))) for manifest in manifests)
    return (meters.resident_mb(rig.program) - before) * MIB / size


def _refuse(rig: Rig, manifest: Json) -> None:
    try:
        rig.manager.create(manifest)
    except ApiError as error:
        assert "the limit is" in error.message, error.message
    else:
        raise AssertionError(f"{manifest['metadata']['name']} was accepted")


def _restart_with_stored(rig: Rig) -> None:
    rig.stop_manager()
    for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
        rig.manager.delete(rig.manager.get(kind, "davit"))
    job, hyperjob = (eventually(lambda: rig.manager.create(each), "the webhooks to go") for each in _past_limits())
    rig.program.start_again()
    eventually(lambda: condition(rig.manager.refresh(hyperjob), "Accepted", "False"), "a reason", timeout=120)
    selector = f"kueue.x-k8s.io/job-uid={job['metadata']['uid']}"
    eventually(lambda: "set aside" in json.dumps(rig.manager.list(WORKLOAD, labels=selector)), "a reason", timeout=120)
    rig.wait_for_agents(1)
    _run(rig, samples.job(900002), 1)


def worst(nodes: int = 5000, jobs: int = 40, cap_mb: int = 512) -> Figures:
    """Of each sort of Job, one runs and `jobs` wait."""
    figures = _scheduler(nodes)
    with bare_fleet(0) as clusters:
        rig = Rig(clusters, ["prlimit", f"--data={cap_mb * MIB}", "env", f"LD_PRELOAD={BIN / 'turn_meter.so'}",
                             f"TURN_METER_LOG={clusters.directory / 'turns'}"])
        port, turns = free_port(), _Turns(rig)
        start_module(rig, "simulated_workers", clusters.directory, nodes, port)
        rig.create(rig.kubeconfig_secret("worker1", rig.manager.kubeconfig_text("simulated", port)),
                   objects.multikueue_cluster("worker1"))
        rig.add_queue(["worker1"], cpus=10 ** 7)
        rig.wait_for_agents(1)
        rig.settle()
        assert turns.longest_ms(), "the turn meter saw no turn"

        within: Figures = {}
        for number, (name, make) in enumerate(JOBS.items()):
            first = number * (jobs + 1)
            _run(rig, make(first), 1)
            waiting = [_too_large(make(first + 1 + index)) for index in range(jobs)]
            figures[f"{name}_times_size"] = _keep_waiting(rig, waiting)
            within[f"{name}_turn_ms"] = turns.longest_ms()
        waiting = [_hyperjob(_too_large(_containers(index)), 1) for index in range(jobs)]
        figures["hyperjobs_times_size"] = _keep_waiting(rig, waiting)
        within["hyperjobs_turn_ms"] = turns.longest_ms()
        _run(rig, _parts(800000), MOST_PARTS)
        within["parts_turn_ms"] = turns.longest_ms()
        for manifest in _past_limits():
            _refuse(rig, manifest)
        figures["refusal_turn_ms"] = turns.longest_ms()
        peak_mb = meters.peak_mb(rig.program)
        _restart_with_stored(rig)
        return {**figures, **within, "longest_turn_ms": max(within.values()),
                "most_times_size": max(figures[f"{name}_times_size"] for name in (*JOBS, "hyperjobs")),
                "restart_turn_ms": turns.longest_ms(), "manager_peak_mb": max(peak_mb, meters.peak_mb(rig.program))}
