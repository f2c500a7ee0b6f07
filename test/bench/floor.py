"""The API servers' own limit: the seven writes that no dispatcher can avoid, made by a script that decides nothing."""

import time

from localfleet import manifests
from localfleet.fleet import Fleet
from localfleet.kinds import CRD, WORKLOAD
from localfleet.objects import MANAGED_BY

from . import Figures, samples
from .meters import percentile_ms
from .rig import YOUNG_CRD_SECONDS, bare_fleet

JOBS_ALONE = 30
GROUP, VERSION = WORKLOAD.api_version.split("/")
SCHEMALESS_WORKLOADS = CRD.new(f"{WORKLOAD.plural}.{GROUP}", spec={
    "group": GROUP, "names": {"plural": WORKLOAD.plural, "kind": WORKLOAD.name}, "scope": "Namespaced",
    "versions": [{"name": VERSION, "storage": True, "served": True, "subresources": {"status": {}},
                  "schema": {"openAPIV3Schema": {"x-kubernetes-preserve-unknown-fields": True, "type": "object"}}}]})


def replay(fleet: Fleet, index: int) -> float:
    """One Job's life, with the user's write and the Job controller's two. Returns the time until its copy exists."""
    manager, worker = fleet.manager, fleet.workers[index % len(fleet.workers)]
    copy = samples.job(index)
    original = {**copy, "spec": {**copy["spec"], "managedBy": MANAGED_BY, "suspend": True}}
    pod_set = {"name": "main", "count": 1}
    workload = WORKLOAD.new(copy["metadata"]["name"], samples.NAMESPACE, spec={
        "queueName": samples.QUEUE, "podSets": [{**pod_set, "template": copy["spec"]["template"]}]})
    admitted = samples.true_conditions("QuotaReserved", "Admitted", reason="Admitted")
    admission = {"clusterQueue": samples.QUEUE, "podSetAssignments": [pod_set]}
    started = time.monotonic()
    manager.submit(original)
    manager.submit(workload)
    manager.patch(workload, {"status": {"admission": admission, "clusterName": worker.name, "conditions": admitted}},
                  "status")
    worker.submit(copy)
    until_copy = time.monotonic() - started
    manager.patch(original, {"spec": {"suspend": False}})
    running, complete = samples.running(), samples.complete()
    worker.patch(copy, {"status": running}, "status")
    worker.patch(copy, {"status": complete}, "status")
    manager.patch(original, {"status": {**running, **complete}}, "status")
    finished = samples.true_conditions("Finished", reason="Succeeded")
    manager.patch(workload, {"status": {"conditions": admitted + finished}}, "status")
    worker.delete(copy)
    return until_copy


def floor(jobs: int = 1000) -> Figures:
    with bare_fleet(2) as fleet:
        manifests.install_crds(fleet.manager, [SCHEMALESS_WORKLOADS])
        time.sleep(YOUNG_CRD_SECONDS)
        alone = [replay(fleet, jobs + index) for index in range(JOBS_ALONE)]
        started = time.monotonic()
        samples.from_all_clients(lambda index: replay(fleet, index), jobs)
        return {"jobs_per_s": jobs / (time.monotonic() - started), "submit_to_copy_p50_ms": percentile_ms(alone, 50)}
