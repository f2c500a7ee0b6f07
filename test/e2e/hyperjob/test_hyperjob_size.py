"""The largest HyperJobs. The most parts take too long here; `hack/bench worst` runs those."""

import pytest

from harness.hyperjobs import VOLCANO_JOB_CRD, Submitted, hyperjob, record_of, replicated, task, wait_volcano
from localfleet.cluster import GPU
from localfleet.waiting import eventually

AMOUNTS = {"cpu": 1, "memory": 1 << 30, "ephemeral-storage": 1 << 30, "hugepages-2Mi": 1 << 21, GPU: 8,
           "vpc.amazonaws.com/efa": 4}


@pytest.mark.slow
def test_the_most_tasks_start_with_six_resources_each(world):
    world.crds.install([world.bare], VOLCANO_JOB_CRD)
    wait_volcano(world, [world.bare])
    room = {resource: amount * 512 for resource, amount in AMOUNTS.items()}
    world.nodes(world.bare, {"pods": 512, "resources": room})
    tasks = [task(name=f"task{index}") for index in range(16)]
    for each in tasks:
        each["template"]["spec"]["containers"][0]["resources"] = {"limits": AMOUNTS}
    job = Submitted(world, hyperjob(world, world.queue([world.bare], quota=room), replicated(*tasks, replicas=32)))
    eventually(lambda: sum("created" in each for each in record_of(job.current())["placements"].values()) == 32,
               "all parts to be created", timeout=120)
    assert sum(part.total() for part in job.parts().values()) == 4096


def test_hyperjobs_run_together_although_their_parsed_specs_are_not_all_kept(world):
    wait_volcano(world, [world.bare], present=False)
    queue = world.queue([world.bare])
    worker = task(gpu=1)
    worker["template"]["spec"]["containers"][0]["args"] = ["x"] * 11000
    jobs = [Submitted(world, hyperjob(world, queue, replicated(worker), name=f"hj{index}")) for index in range(4)]
    for job in jobs:
        job.wait_parts(1)
    for job in jobs:
        job.end(*job.parts())
        world.wait_condition(job.obj, "Completed", "True")
        assert len(job.runs()) == 1
