"""What the `world` fixture promises. Its set-up and clean-up run around each of these."""

import pytest

from harness import GPU, condition, eventually, kinds


@pytest.mark.parametrize("index", [0, 2], ids=["with Pods", "bare"])
def test_a_job_can_be_finished_on_either_sort_of_worker(world, index):
    worker = world.workers[index]
    world.queue([worker])
    job = world.job()
    assert condition(world.finish(job, exit_code=1), "Failed", "True")
    assert world.ledger.runs(job) == [worker.name]


@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_starts_afresh_whatever_the_last_one_broke(world, turn):
    assert not world.manager.list(kinds.CLUSTER_QUEUE) and not world.ledger.copies()
    assert [node["status"]["allocatable"][GPU] for node in world.bare.list(kinds.NODE)] == ["8", "8"]
    for worker in world.workers:
        world.davit.wait_agent(worker)

    world.bare.create(kinds.PRIORITY_CLASS.new("same-name", value=turn))
    world.bare.create(kinds.RUNTIME_CLASS.new("same-name", handler="any"))
    world.worker1.create(kinds.CLUSTER_ROLE.new("same-name"))
    world.worker1.create(kinds.VALIDATING_WEBHOOKS.new("same-name"))
    world.manager.create(kinds.COHORT.new("same-name"))
    world.nodes(world.bare, {"gpu": 1})
    world.queue([world.bare])
    proxy = world.davit.proxy_manager()
    world.wait_copy(world.job(gpu=1))
    assert proxy.writes("/workloads")
    world.davit.isolate(world.bare)
    eventually(lambda: not world.davit.agent_link(world.bare).connections)
    assert world.davit.agent_link(world.worker2).bytes_to_manager
    world.manager.annotate(world.davit.cluster_object(world.worker2), {"davit.dev/state": "Cordoned"})
    world.davit.agent(world.worker1).kill()
    world.davit.kill()


@pytest.mark.davit(replicas=2)
def test_the_address_outlives_a_replica(world):
    first = world.davit.leader()
    first.terminate()
    assert world.davit.leader() is not first
    world.queue([world.bare])
    assert world.wait_copy(world.job()).cluster is world.bare
