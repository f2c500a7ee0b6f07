"""Splitting, all-or-nothing admission and outcomes, with parts in each form."""

import pytest

from harness import condition, eventually
from harness.crds import upstream
from harness.hyperjobs import Submitted, hyperjob, record_of, replicated, task
from localfleet import kinds, manifests
from localfleet.cluster import GPU

AMD = "amd.com/gpu"


def give_gpus(world, *totals, per_node=32):
    for worker, total in zip(world.workers, totals):
        world.nodes(worker, *[{"gpu": per_node}] * (total // per_node))


def shares(parts, resource=GPU):
    return {part.cluster.name: part.total(resource) for part in parts.values()}


def assert_nothing_admitted(world, job):
    assert not world.ledger.copies(job.obj)
    assert not any(workload.get("status", {}).get("admission") for workload in world.workloads(job.obj))


def test_256_gpus_run_on_two_workers_of_128(world, form):
    give_gpus(world, 128, 128, per_node=64)
    job = Submitted(world, hyperjob(world, world.queue(), replicated(task(gpu=64), auto=256), plugins={"env": []}))
    parts = job.wait_parts(2)
    assert list(parts) == ["hj-train-0", "hj-train-1"]
    assert shares(parts) == {"worker1": 128, "worker2": 128}
    for index, part in enumerate(parts.values()):
        (copy,) = part.jobs
        assert kinds.Kind.of(copy) == (kinds.JOB if form == "plain" else kinds.VOLCANO_JOB)
        assert copy["metadata"]["labels"]["volcano.sh/hyperjob-name"] == "hj"
        assert copy["metadata"]["labels"]["volcano.sh/replicatedjob-name"] == "train"
        env = {v["name"]: v.get("value") for v in part.tasks["worker"]["template"]["spec"]["containers"][0]["env"]}
        assert [env[f"DAVIT_{name}"] for name in ("CLUSTER", "RANK_OFFSET", "WORLD_SIZE")] == [
            part.cluster.name, str(2 * index), "4"]
        world.wait_event(job.obj, "PartsPlaced", f"hj-train-{index} (2 pods) on {part.cluster.name}")

    job.start()
    eventually(lambda: job.count("running") == 4)
    assert not job.current()["status"].get("conditions")
    if form != "upstream":
        assert world.manager.kubectl("get", "hj", "-n", world.ns, "--no-headers").stdout.split()[:4] == [
            "hj", "Running", "2", "4"]

    job.end()
    world.wait_condition(job.obj, "Completed", reason="AllChildVCJobsCompleted")
    assert (job.current()["status"]["splitCount"], job.count("succeeded"), job.count("running")) == (2, 4, 0)
    world.wait_stopped(job.obj)
    assert len(job.runs()) == 2


def test_200_gpus_are_cut_to_free_room_of_128_64_and_32(world, form):
    give_gpus(world, 32, 64, 128)
    job = Submitted(world, hyperjob(world, world.queue(world.workers), replicated(task(gpu=8), auto=200)))
    assert shares(job.wait_parts(3)) == {"worker1": 32, "worker2": 64, "worker3": 104}
    job.start()
    eventually(lambda: job.count("running") == 25)


def test_two_accelerator_types_find_their_own_workers(world, form):
    world.nodes(world.worker1, {"resources": {AMD: 8}})
    queue = world.queue(world.workers, quota={AMD: 100})
    job = Submitted(world, hyperjob(
        world, queue, replicated(task(gpu=4, resource=AMD), name="amd", auto=8, resource=AMD),
        replicated(task(gpu=0, name="lead"), task(gpu=8), name="nv", replicas=2, static=24),
        annotations={"davit.dev/once-tasks": "lead"}))
    parts = job.wait_parts(3)
    assert (parts["hj-amd-0"].cluster, parts["hj-amd-0"].total(AMD)) == (world.worker1, 8)
    assert [{name: each["replicas"] for name, each in parts[f"hj-nv-{index}"].tasks.items()} for index in (0, 1)] == [
        {"lead": 1, "worker": 2}, {"worker": 1}]
    assert {parts["hj-nv-0"].cluster, parts["hj-nv-1"].cluster} == {world.worker2, world.bare}


def test_max_domains_is_too_small_until_room_appears(world, form):
    job = Submitted(world, hyperjob(world, world.queue(), replicated(auto=24), maxDomains=1))
    message = job.wait_state("hj-train", "Pending", "maxDomains")["message"]
    world.wait_event(job.obj, message=message[:60])
    assert_nothing_admitted(world, job)
    world.worker2.add_node("late", gpu=8)
    assert shares(job.wait_parts(1)) == {"worker2": 24}


def test_two_rivals_never_hold_half_each(world, form):
    queue = world.queue(stopPolicy="Hold", wait=False)
    rivals = [Submitted(world, hyperjob(world, queue, replicated(replicas=3), name=name)) for name in "ab"]
    eventually(lambda: all(len(world.workloads(rival.obj)) == 3 for rival in rivals))
    world.manager.patch(world.manager.get(kinds.CLUSTER_QUEUE, queue), {"spec": {"stopPolicy": "None"}})

    first = eventually(lambda: next((rival for rival in rivals if rival.parts()), None))
    second = next(rival for rival in rivals if rival is not first)
    first.wait_parts(3)
    name = second.obj["metadata"]["name"]
    second.wait_state(f"{name}-train-0", "Pending", "3 parts must start together")
    assert_nothing_admitted(world, second)
    first.end()
    second.wait_parts(3)


@pytest.mark.davit("--keep-succeeded=0")
def test_one_part_ends_and_then_the_other_fails(world, form):
    job = Submitted(world, hyperjob(world, world.queue(), replicated(task(pods=2), replicas=2)))
    job.wait_parts(2)
    job.start()
    job.end("hj-train-0")
    eventually(lambda: list(job.parts()) == ["hj-train-1"])
    world.davit.kill()
    world.davit.start()
    status = job.current()["status"]
    assert not status.get("conditions") and (job.count("succeeded"), job.count("running")) == (2, 2)

    job.end("hj-train-1", phase="Failed")
    world.wait_condition(job.obj, "Failed", reason="SomeChildVCJobsUnsuccessful")
    assert not condition(job.current(), "Completed")
    assert [job.count(field) for field in ("succeeded", "failed", "running", "pending")] == [2, 2, 0, 0]
    world.wait_event(job.obj, "PartFailed", "hj-train-1")
    world.manager.delete(job.obj)
    world.wait_gone(job.obj)
    eventually(lambda: not world.workloads(job.obj))
    assert len(job.runs()) == 2


def kill_after_write(world, proxy, write, queue, name):
    """Returns whether the admission made that many writes. The fleet grows while the manager is down."""
    rule = proxy.after_write(write, world.davit.kill, "/hyperjobs/[^/]*$|/workloads")
    job = Submitted(world, hyperjob(world, queue, replicated(auto=24), name=name))
    eventually(lambda: rule.hits or len(job.parts()) == 2)
    rule.remove()
    if rule.hits:
        rule.wait()
        stored = record_of(job.current())
        if any(workload.get("status", {}).get("admission") for workload in world.workloads(job.obj)):
            assert len(stored["placements"]) == 2
        node = world.worker1.add_node("late", gpu=8)
        world.davit.start()
        split = eventually(lambda: record_of(job.current())["splits"]["train"])
        assert split == stored.get("splits", {}).get("train", [3])
        parts = job.wait_parts(len(split))
        assert [part.pods for part in parts.values()] == split
        assert all(parts[part].cluster.name == placement["worker"]
                   for part, placement in stored.get("placements", {}).items())
        assert len(job.runs()) == len(split)
        eventually(lambda: len(world.workloads(job.obj)) == len(split))
    world.manager.delete(job.obj)
    world.wait_gone(job.obj)
    eventually(lambda: not world.workloads(job.obj))
    if rule.hits:
        world.worker1.delete(node)
        world.davit.wait_nodes(world.worker1)
    return bool(rule.hits)


@pytest.mark.slow
def test_a_restart_between_any_two_writes_of_an_admission(world, form):
    proxy, queue = world.davit.proxy_manager(), world.queue()
    write = 1
    while kill_after_write(world, proxy, write, queue, f"hj{write}"):
        write += 1
    assert write > 7


def test_a_restart_in_the_middle_of_an_admission(world, form):
    assert kill_after_write(world, world.davit.proxy_manager(), 6, world.queue(), "hj")


@pytest.mark.slow
def test_upstreams_llm_sample_completes(world, form):
    (sample,) = manifests.load(upstream("samples/volcano/hyperjob-llm-training.yaml"))
    sample["metadata"]["namespace"] = world.ns
    give_gpus(world, 128, 128, per_node=64)
    world.queue(name="default")
    job = Submitted(world, sample)
    if form != "plain":
        assert shares(job.wait_parts(2)) == {"worker1": 128, "worker2": 128}
        job.end()
    world.wait_condition(job.obj, "Completed", reason="AllChildVCJobsCompleted", timeout=300)
    assert job.count("succeeded") == 256
    assert [entry.cluster.name for entry in sorted(world.ledger.copies(job.obj), key=lambda each: each.cluster.name)] \
        == ["worker1", "worker2"]
