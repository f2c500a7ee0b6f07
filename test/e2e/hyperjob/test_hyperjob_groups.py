"""Parts whose pods form one group: their ranks, and that they restart and fail together."""

import subprocess

import pytest

from harness import eventually
from harness.containers import container_of
from harness.hyperjobs import Submitted, drain, hyperjob, record_of, replicated, task, torch, wait_volcano
from harness.views import output, rows
from localfleet import kinds


@pytest.fixture(autouse=True)
def without_volcano(world):
    wait_volcano(world, world.workers, present=False)


def spread(world, *tasks, **fields):
    """Two parts that each fill a worker, of three. Returns it with the part that is not on the bare worker."""
    job = Submitted(world, hyperjob(world, world.queue([world.bare, world.worker1, world.worker2]),
                                    replicated(*tasks or [task(pods=2)], replicas=2), **fields))
    (other,) = (name for name, part in job.wait_parts(2).items() if part.cluster is not world.bare)
    return job, other


def test_static_ranks_and_the_rendezvous_hold_through_a_drain(world):
    node = task(pods=2)
    node["template"]["spec"]["containers"][0]["command"] = ["sh", "-c", "echo $PET_NODE_RANK"]
    job = Submitted(world, hyperjob(world, world.queue([world.worker1, world.worker2]), replicated(node, replicas=2),
                                    plugins=torch("{pod}.{worker}:29400", "--rdzv-backend=static")))

    def check_group(runs):
        eventually(lambda: len(job.runs()) == runs)
        first = job.wait_parts(2)["hj-train-0"].cluster
        world.wait_running(job.obj, pods=4)
        containers = [container_of(pod.obj, "10.0.0.1") for pod in world.pods(job.obj)]
        assert {(each.env["PET_RDZV_ENDPOINT"], each.env["PET_LOCAL_ADDR"], each.env["PET_NNODES"])
                for each in containers} == {(f"hj-train-0-worker-0.{first.name}:29400", "10.0.0.1", "4")}
        assert {each.hostname: int(subprocess.check_output(each.argv, env=each.env)) for each in containers} == {
            f"hj-train-{rank // 2}-worker-{rank % 2}": rank for rank in range(4)}
        return first

    first = check_group(runs=2)
    (second,) = {world.worker1, world.worker2} - {first}
    second.add_node("late", gpu=16)
    drain(world, first)
    assert check_group(runs=4) is second
    assert job.eviction_reasons() == ["PartEvicted", "WorkerDraining"]
    assert "backoff" not in record_of(job.current())


def test_an_annotation_lets_parts_move_alone(world):
    job, _ = spread(world, plugins=torch(), annotations={"davit.dev/restart": "Alone"})
    drain(world, world.bare)
    eventually(lambda: len(job.runs()) == 3)
    job.wait_parts(2)
    assert job.eviction_reasons() == ["WorkerDraining"]


def test_a_failed_part_fails_the_group_and_the_others_show_as_stopped(world):
    job = Submitted(world, hyperjob(world, world.queue([world.bare]), replicated(task(gpu=4), replicas=3),
                                    annotations={"davit.dev/restart": "Together"}))
    job.wait_parts(3)
    job.end("hj-train-1", phase="Failed")
    world.wait_condition(job.obj, "Failed", message="0 of 3 parts completed and 1 failed; 2 were stopped")
    for workload in world.workloads(job.obj):
        world.wait_condition(workload, "Finished")
    assert set(job.parts()) <= {"hj-train-1"}
    tree = rows(output(world, "status", "hj/hj", "-n", world.ns).split("\n\n")[1])
    assert [row["STATE"] for row in tree.values()] == ["Stopped", "Failed", "Stopped"]
    assert tree["├─ hj-train-0"]["MESSAGE"] == "Stopped: part hj-train-1 failed"


@pytest.mark.slow
def test_one_failed_pod_fails_the_group_and_frees_its_room(world):
    job, other = spread(world, plugins=torch())
    world.wait_running(job.obj, pods=2)
    world.end_pods(world.pods(job.obj)[:1], exit_code=1)
    world.wait_condition(job.obj, "Failed")
    assert job.states()[other]["reason"] == "PodsFailed"
    world.wait_stopped(job.obj)
    eventually(lambda: not world.bare.list(kinds.JOB, world.ns))
    for workload in world.workloads(job.obj):
        world.wait_condition(workload, "Finished")
    assert len(job.runs()) == 2


@pytest.mark.slow
def test_pods_that_fail_as_their_peers_are_lost_restart_with_them(world):
    world.overlap_allowed = True
    job, other = spread(world, plugins=torch())
    world.wait_running(job.obj, pods=2)
    world.davit.isolate(world.bare)
    world.end_pods(world.pods(job.obj), exit_code=1)
    world.wait_event(job.obj, "PartsWithdrawn", f"Part {other} failed while worker {world.bare.name} is silent")
    eventually(lambda: other not in job.parts())
    assert len(job.runs()) == 2
    output(world, "drain", "--force", world.bare.name)
    eventually(lambda: len(job.runs()) == 4)
    world.davit.heal()
    eventually(lambda: not world.bare.list(kinds.JOB, world.ns))
    job.wait_parts(2)
    job.end()
    world.wait_condition(job.obj, "Completed")
