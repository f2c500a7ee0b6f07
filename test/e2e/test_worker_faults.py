"""Workers that hang, drop their watches or die."""

import pytest

from harness import FaultProxy, eventually, kinds, objects
from workers import AGENT, wait_cluster

INACTIVE_WITHIN = 15 + 10  # What is promised, and room for a busy machine.


def make_agentless(world, worker):
    proxy = world.davit.proxy_worker(worker)
    world.davit.agent(worker).terminate()
    wait_cluster(world, worker, AGENT, "False")
    eventually(lambda: any(stream.request.path.endswith("/jobs") for stream in proxy.streams.copy()))
    return proxy


@pytest.mark.slow
def test_a_worker_that_never_answers_a_watch_turns_inactive_and_delays_nobody(world):
    proxy = world.davit.proxy_worker(world.worker1)
    world.queue([world.worker1, world.bare])
    proxy.on(watch=True).hang()
    world.davit.agent(world.worker1).terminate()
    eventually(lambda: world.davit.metric("davit_worker_agent", cluster="worker1") == 0)
    world.finish(world.job(annotations={"davit.dev/clusters": "worker3"}))
    wait_cluster(world, world.worker1, "Active", "False", "NotObserved", "does not answer the watch",
                 timeout=INACTIVE_WITHIN)
    job = world.job()
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["freeze", "stop"])
def test_a_frozen_or_dead_worker_turns_inactive_and_recovers(world, fault):
    world.queue([world.bare, world.worker1])
    stays = world.job()
    world.wait_copy(stays, world.bare)
    getattr(world.bare, fault)()
    wait_cluster(world, world.bare, "Active", "False", "ClientConnectionFailed", timeout=INACTIVE_WITHIN)
    world.davit.wait_agent(world.bare, False)
    elsewhere = world.job()
    world.finish(elsewhere)
    world.bare.resume()
    world.davit.wait_agent(world.bare)
    world.finish(stays)
    assert (world.ledger.runs(stays), world.ledger.runs(elsewhere)) == (["worker3"], ["worker1"])


@pytest.mark.parametrize("observer", ["agent", pytest.param("manager", marks=pytest.mark.slow)])
def test_a_result_that_falls_into_a_gap_of_the_watch_arrives(world, observer):
    if observer == "agent":
        proxy = FaultProxy(world.bare)
        world.davit.start_agent(world.bare, proxy=proxy)
    else:
        proxy = make_agentless(world, world.bare)
    try:
        world.queue([world.bare])
        for expired in False, True:
            job = world.job()
            copy = world.wait_copy(job)
            eventually(lambda: any(stream.request.path.endswith("/jobs") for stream in proxy.streams.copy()))
            gap = proxy.on("GET", "/batch/v1/jobs$").hold()
            proxy.close_watches(expired=expired)
            gap.wait()
            world.report(copy, "Complete")
            gap.remove()
            world.wait_condition(job, "Complete")
            assert world.ledger.runs(job) == ["worker3"]
    finally:
        if observer == "agent":
            world.davit.start_agent(world.bare)
            proxy.close()


@pytest.mark.slow
def test_the_manager_steps_in_for_an_agent_whose_own_watches_fail(world):
    job = world.job(world.queue([world.bare]))
    world.wait_copy(job)
    proxy = FaultProxy(world.bare)
    try:
        world.davit.start_agent(world.bare, proxy=proxy)
        eventually(lambda: any(stream.request.path.endswith("/jobs") for stream in proxy.streams.copy()))
        proxy.cut()
        world.finish(job)
        wait_cluster(world, world.bare, AGENT, "False")
        proxy.heal()
        world.davit.wait_agent(world.bare)
    finally:
        world.davit.start_agent(world.bare)
        proxy.close()


def test_traffic_follows_changes_not_size(world):
    def bytes_for_a_binding():
        before = world.davit.metric("davit_report_bytes_total", cluster="worker3")
        template = objects.pod_template(nodeName="node-0")
        world.bare.create(kinds.POD.new(world.name("pod"), world.ns, spec=template["spec"]))
        world.bare.add_node(world.name("marker"))
        world.davit.wait_nodes(world.bare)
        return world.davit.metric("davit_report_bytes_total", cluster="worker3") - before

    world.nodes(world.bare, *[{}] * 100)
    world.davit.wait_agent(world.bare)
    assert bytes_for_a_binding() < 5000  # A snapshot of these nodes takes over 25,000.
