"""Objects that are too large for Davit: refused when they are submitted, and set aside if they are stored."""

import contextlib

import pytest

from harness import condition, eventually
from harness.hyperjobs import Submitted, hyperjob, replicated, task
from localfleet import kinds
from localfleet.client import ApiError

MANY_TERMS = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
    {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [f"n{index}"]}]}
    for index in range(1001)]}}}}
TOO_MANY_TERMS = "nodeSelectorTerms: has 1001 node affinity terms in all; the limit is 1000"


def workload(world, queue):
    template = world.job_manifest(pod=MANY_TERMS)["spec"]["template"]
    return kinds.WORKLOAD.new("direct", world.ns, spec={"queueName": queue, "podSets": [
        {"name": "main", "count": 1, "template": template}]})


def bulky(world, queue, parts):
    worker = task()
    worker["template"]["spec"]["containers"][0]["args"] = ["x" * 40000]
    return hyperjob(world, queue, replicated(worker, replicas=parts))


@contextlib.contextmanager
def webhooks_off(world):
    world.davit.stop()
    for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
        world.manager.delete(world.manager.get(kind, "davit"))
    eventually(lambda: world.manager.submit(world.job_manifest(pod=MANY_TERMS), dry_run=True), "the webhooks to go")
    yield
    world.davit.start()
    eventually(lambda: "the limit is" in refusal(world, world.job_manifest(pod=MANY_TERMS)), "the webhooks")


def refusal(world, manifest):
    try:
        world.manager.submit(manifest, dry_run=True)
    except ApiError as error:
        return error.message
    return ""


def test_what_is_past_a_limit_is_refused_with_the_field_and_the_limit(world):
    queue = world.queue([world.bare])
    assert TOO_MANY_TERMS in refusal(world, world.job_manifest(pod=MANY_TERMS))
    assert TOO_MANY_TERMS in refusal(world, workload(world, queue))
    assert "bytes; the limit is 8388608" in refusal(world, bulky(world, queue, parts=256))
    assert not refusal(world, bulky(world, queue, parts=8))


@pytest.mark.slow
def test_what_is_stored_past_a_limit_is_set_aside_unless_it_runs(world):
    local, queue = world.queue([]), world.queue([world.bare])
    running = world.job()
    eventually(lambda: not world.manager.refresh(running)["spec"]["suspend"])
    parts = Submitted(world, bulky(world, queue, parts=3))
    eventually(lambda: len(world.workloads(parts.obj)) == 3)
    with webhooks_off(world):
        world.manager.annotate(running, {"davit.dev/clusters": ",".join(["worker3"] * 200)})
        job = world.job(pod=MANY_TERMS, suspend=True, managedBy=running["spec"]["managedBy"])
        direct = world.manager.create(workload(world, local))
        parts.edit(replicas=256)

    assert TOO_MANY_TERMS in world.wait_pending(job, "set aside")
    world.wait_event(job, "SetAside", TOO_MANY_TERMS)
    world.wait_condition(direct, "QuotaReserved", "False", message=TOO_MANY_TERMS)
    world.wait_event(direct, message="set aside")
    world.wait_condition(parts.obj, "Accepted", "False", message="the limit is 8388608")
    world.wait_event(parts.obj, "SetAside")
    eventually(lambda: not world.workloads(parts.obj))

    world.manager.annotate(running, {"note": "harmless"})
    assert condition(world.finish(running), "Complete", "True")
    assert world.ledger.runs(running) == ["worker3"]

    world.manager.patch(job, {"spec": {"template": {"spec": {"affinity": None}}}})
    world.finish(job)
    parts.edit(replicas=1)
    parts.wait_parts(1)
