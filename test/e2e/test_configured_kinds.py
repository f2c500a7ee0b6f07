"""A kind and a gang scheduler that exist only in the configuration file."""

import pytest

from harness import QUEUE_LABEL, Kind, eventually
from harness.frameworks import conditions, crds_of, pod, submit, wait_served

SWEEP, CREW = Kind("example.com/v1", "Sweep"), Kind("example.com/v1", "Crew")
CONFIG = {"davit": {
    "kinds": [{"group": "example.com", "version": "v1", "kind": "Sweep", "managedByPath": "spec.run.managedBy",
               "suspendPath": "spec.run.paused", "succeeded": {"condition": "Done"},
               "failed": {"path": "status.phase", "values": ["Broken"]},
               "podSets": [{"eachPath": "spec.pools", "templatePath": "pod", "countPath": "size"}]}],
    "gangSchedulers": [{"name": "crews", "apiVersion": "example.com/v1", "resource": "crews", "kind": "Crew",
                        "podLabel": "example.com/crew", "sizePath": "spec.size"}]}}


@pytest.mark.davit(config=CONFIG)
def test_a_configured_kind_runs_as_a_gang_of_a_declared_scheduler(world):
    for kind in SWEEP, CREW:
        world.davit.allow_kind(kind)
    world.crds.install(world.manager, *crds_of([SWEEP]))
    world.crds.install(world.bare, *crds_of([SWEEP, CREW]))
    wait_served(world.davit, world.bare, SWEEP, CREW)
    job = submit(world.manager, SWEEP.new(
        "sweep", world.ns, labels={QUEUE_LABEL: world.queue([world.worker1, world.bare])},
        annotations={"davit.dev/gang-scheduler": "crews"}, spec={"pools": [{"name": "a", "size": 4, "pod": pod()}]}))

    copy = eventually(lambda: world.bare.get(SWEEP, "sweep", world.ns))
    [crew] = world.bare.list(CREW, world.ns)
    assert copy["spec"]["run"] == {"paused": False}
    assert crew["spec"] == {"size": 4}
    assert copy["spec"]["pools"][0]["pod"]["metadata"]["labels"]["example.com/crew"] == crew["metadata"]["name"]
    assert world.workload(job)["status"]["admission"]["podSetAssignments"][0]["resourceUsage"] == {"cpu": "4"}

    world.bare.set_status(copy, conditions("Done"))
    world.wait_condition(job, "Done")
    world.wait_condition(world.workload(job), "Finished", reason="Succeeded")
