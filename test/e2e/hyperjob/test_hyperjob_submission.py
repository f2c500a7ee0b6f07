"""What the webhook refuses, warns of and guards."""

import json

import pytest

from harness.crds import upstream
from harness.hyperjobs import Submitted, hyperjob, record_of, replicated, task, torch
from localfleet import ROOT, kinds, manifests
from localfleet.client import ApiError
from localfleet.waiting import eventually


def test_what_cannot_work_is_refused_with_the_mend(world):
    queue = world.queue([world.bare])
    world.manager.create(hyperjob(world, queue, replicated(name="c"), name="a-b"))

    def refusal(manifest):
        try:
            world.manager.submit(manifest, dry_run=True)
        except ApiError as error:
            return error.message
        return ""

    eventually(lambda: "a-b-c-0" in refusal(hyperjob(world, queue, replicated(name="b-c"), name="a")))
    for message, manifest in {
        "from 0 to 256": hyperjob(world, queue, replicated(replicas=2 ** 31 - 1)),
        "longer than 63": hyperjob(world, queue, replicated(), name="x" * 50),
        "are 96 and 104": hyperjob(world, queue, replicated(auto=100)),
        "env and pytorch": hyperjob(world, queue, replicated(), plugins={"mpi": []}),
        'no task "master"': hyperjob(world, queue, replicated(template={"plugins": {"mpi": []}})),
        "Together or Alone": hyperjob(world, queue, replicated(), annotations={"davit.dev/restart": "Never"}),
        "volcano, coscheduling": hyperjob(world, queue, replicated(), annotations={"davit.dev/gang-scheduler": "x"}),
    }.items():
        assert message in refusal(manifest)


def test_what_works_only_in_part_is_warned_of(world):
    queue = world.queue([world.bare])
    led = replicated(task(gpu=0, name="master"), task(), replicas=2, template={"plugins": {"pytorch": []}})
    for message, manifest in {
        "pytorch plugin does not join": hyperjob(world, queue, led, annotations={"davit.dev/once-tasks": "master"}),
        "gets no PET_NODE_RANK": hyperjob(world, queue, replicated(task(pods=2), replicas=2),
                                          plugins=torch("a:1", "--rdzv-backend=static")),
        "unless every replicatedJob": hyperjob(world, queue, replicated(name="a"),
                                               replicated(template={"ttlSecondsAfterFinished": 1})),
    }.items():
        assert message in " ".join(world.manager.submit(manifest, dry_run=True).warnings)


def test_without_a_queue_it_says_so_and_then_uses_the_default(world):
    reply = world.manager.submit(hyperjob(world, "", replicated(), name="early"))
    assert "names no queue" in " ".join(reply.warnings)
    world.wait_event(reply.json, "NoQueue")
    world.queue([world.bare], name="default")
    bare_task = task()
    del bare_task["template"]["spec"]["restartPolicy"]
    del bare_task["template"]["spec"]["containers"][0]["resources"]["limits"]
    job = Submitted(world, hyperjob(world, "", replicated(bare_task)))
    part = job.wait_parts(1)["hj-train-0"]
    assert part.total() == 8 and part.tasks["worker"]["template"]["spec"]["restartPolicy"] == "Never"
    assert not world.workloads(reply.json)


def test_a_generated_name_works_and_applying_again_changes_nothing(world):
    manifest = hyperjob(world, world.queue([world.bare]), replicated(auto=8))
    del manifest["spec"]["replicatedJobs"][0]["templateSpec"]["tasks"][0]["template"]["spec"]["restartPolicy"]
    manifest["metadata"]["generateName"] = manifest["metadata"].pop("name") + "-"
    job = Submitted(world, manifest)
    job.wait_parts(1)
    manifest["metadata"]["name"] = job.obj["metadata"]["name"]
    world.manager.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
    assert job.current()["metadata"]["generation"] == 1
    job.end()
    world.wait_condition(job.obj, "Completed")
    assert len(job.runs()) == 1


def test_a_missing_queue_is_named(world):
    job = Submitted(world, hyperjob(world, "later", replicated()))
    job.wait_state("hj-train-0", "Pending", 'LocalQueue "later" does not exist')
    world.queue([world.bare], name="later")
    job.wait_parts(1)


def test_a_tenant_cannot_write_the_record_nor_lose_it(world):
    user = world.user({"apiGroups": ["training.volcano.sh"], "resources": ["hyperjobs"], "verbs": ["*"]})
    manifest = hyperjob(world, world.queue([world.bare]), replicated(), annotations={"davit.dev/parts": "{}"})
    job = Submitted(world, manifest)
    assert not record_of(job.obj) and "davit.dev/parts" not in job.obj["metadata"].get("annotations", {})
    job.wait_parts(1)
    record = record_of(job.current())
    eventually(lambda: user.client.answers(kinds.path_of(job.obj)))
    with pytest.raises(ApiError, match="workloads"):
        user.client.annotate(job.obj, {"davit.dev/parts": json.dumps({**record, "placements": {}})})
    assert record_of(user.client.annotate(job.obj, {"davit.dev/parts": None})) == record


def test_upstreams_ascend_sample_is_accepted_and_says_why_it_cannot_run(world):
    (sample,) = manifests.load(upstream("samples/volcano/hyperjob-heterogeneous.yaml"))
    sample["metadata"]["namespace"] = world.ns
    world.queue(name="default")
    assert "ascend910c" in " ".join(world.manager.submit(sample, dry_run=True).warnings)
    job = Submitted(world, sample)
    job.wait_state("ascend-heterogeneous-training-trainer-910b-0", "Pending", "ascend910c")
    world.wait_event(job.obj, message="ascend910c")
    assert not job.runs()


def test_the_examples_are_accepted(world):
    examples = manifests.load(*(ROOT / "deploy/examples").glob("hyperjob*.yaml"))
    assert len(examples) >= 3
    for example in examples:
        example["metadata"]["namespace"] = world.ns
        assert "will not run" not in " ".join(world.manager.submit(example, dry_run=True).warnings)
