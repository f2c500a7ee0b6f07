"""Each framework's own samples, under its own CRDs, with nothing added but a queue label."""

import pytest

from harness import QUEUE_LABEL, ApiError, Kind, eventually, kinds, manifests, upstream
from harness.frameworks import (CLUSTER_RUNTIME, COSCHEDULING_GROUP, JOB_KINDS, RUNTIME, VOLCANO_GROUP, abilities,
                                copy_on, crds_of, marked_templates, submit, wait_served)

pytestmark = pytest.mark.slow
REFUSED = {"ray-job.use-existing-raycluster.yaml": "runs in an existing Ray cluster"}
TPU_NODE = {"cloud.google.com/gke-tpu-accelerator": "tpu-v4-podslice", "cloud.google.com/gke-tpu-topology": "2x2x2"}


def test_every_sample_is_dispatched_or_refused_for_a_reason(world):
    world.crds.install([world.manager, world.bare], *crds_of([*JOB_KINDS, RUNTIME, CLUSTER_RUNTIME], "upstream"))
    world.crds.install(world.bare, *crds_of([VOLCANO_GROUP, COSCHEDULING_GROUP], "upstream"))
    wait_served(world.davit, world.bare, *JOB_KINDS, VOLCANO_GROUP, COSCHEDULING_GROUP)
    world.manager.annotate(world.davit.cluster_object(world.bare), {"davit.dev/gang-schedulers": "yunikorn"})
    eventually(lambda: "gang:yunikorn" in abilities(world.davit, world.bare))
    plenty = {"google.com/tpu": 64, "ephemeral-storage": "10Ti"}
    world.nodes(world.bare, {"cpu": 900, "memory": "9Ti", "gpu": 64, "labels": TPU_NODE, "resources": plenty})
    queue = world.queue([world.bare], quota=plenty)

    samples = [(path.name, obj) for path in sorted(upstream("samples").rglob("*.yaml")) for obj in manifests.load(path)]
    for _, obj in samples:
        if Kind.of(obj) == CLUSTER_RUNTIME:
            world.manager.create(obj)
    dispatched = set()
    for file, obj in samples:
        if Kind.of(obj) == kinds.CRON_JOB:
            obj = kinds.JOB.new("from-cron", spec=obj["spec"]["jobTemplate"]["spec"])
        if Kind.of(obj) not in (*JOB_KINDS, kinds.JOB):
            continue
        obj["metadata"]["namespace"] = world.ns
        obj["metadata"].setdefault("labels", {})[QUEUE_LABEL] = queue
        if file in REFUSED:
            with pytest.raises(ApiError, match=REFUSED[file]):
                submit(world.manager, obj)
            continue
        job = submit(world.manager, obj)
        pod_sets = {each["name"] for each in world.workload(job)["spec"]["podSets"]}
        assert marked_templates(copy_on(world.bare, job)["spec"]).keys() == pod_sets, file
        dispatched.add(Kind.of(job))
        world.manager.delete(job)
        eventually(lambda: not world.bare.exists(job), f"the copy of {file} to go")
    assert dispatched == {*JOB_KINDS, kinds.JOB}
