"""Several managers: election, takeover, and reaching the leader through a follower."""

from datetime import datetime

import pytest

from harness import MANAGED_BY, consistently, eventually, kinds

pytestmark = pytest.mark.davit(replicas=2)


def lease(world):
    return world.manager.get(kinds.LEASE, "davit-manager", world.davit.namespace)["spec"]


def other(world, replica):
    return next(each for each in world.davit.replicas if each is not replica)


def wait_leading(world, replica, leading=True):
    eventually(lambda: world.davit.metric("davit_leader", replica) == leading, f"{replica.name} to lead: {leading}", 60)


def seconds_unled(before, after):
    return (datetime.fromisoformat(after["acquireTime"]) - datetime.fromisoformat(before["renewTime"])).total_seconds()


def test_a_clean_stop_hands_over_and_the_follower_serves_all(world):
    """The advertised address leads to the first replica that is up, which ends as the follower."""
    first, second = world.davit.replicas
    if world.davit.leader() is second:
        second.terminate()
        wait_leading(world, first)
        world.davit.start()
    world.queue([world.bare])
    running = world.job()
    world.wait_copy(running)
    before = lease(world)
    first.terminate()
    wait_leading(world, second)
    assert seconds_unled(before, lease(world)) < before["leaseDurationSeconds"]

    world.davit.start()
    world.davit.start_agent(world.bare)
    world.davit.wait_agent(world.bare)
    # The API server may still hold a connection to the other replica.
    world.davit.front.others.cut()
    world.davit.front.others.heal()
    eventually(lambda: world.manager.submit(world.job_manifest(), dry_run=True), "the webhook to answer")
    job = world.job()
    assert job["spec"]["managedBy"] == MANAGED_BY
    assert world.davit.metric("davit_admission_reviews_total", first)
    reports = world.davit.metric("davit_reports_total", second)
    for each in (running, job):
        world.finish(each)
        assert world.ledger.runs(each) == [world.bare.name]
    assert world.davit.metric("davit_reports_total", second) > reports
    assert world.bare.name in world.cli("clusters").stdout
    assert world.davit.metric("davit_leader", first) == 0


@pytest.mark.slow
def test_a_killed_leader_is_replaced_once_its_lease_is_out(world):
    world.queue([world.bare])
    running, leader = world.job(), world.davit.leader()
    world.wait_copy(running)
    leader.kill()
    before = lease(world)
    submitted_meanwhile = world.job()
    wait_leading(world, other(world, leader))
    assert seconds_unled(before, lease(world)) >= before["leaseDurationSeconds"] - 0.1
    for job in (running, submitted_meanwhile):
        world.finish(job)
        assert world.ledger.runs(job) == [world.bare.name]


@pytest.mark.slow
def test_a_leader_that_cannot_renew_writes_nothing_and_later_leads_anew(world):
    proxy = world.davit.proxy_manager()
    world.queue([world.bare])
    running, leader = world.job(), world.davit.leader()
    world.wait_copy(running)
    refusal = proxy.on("PUT", "/leases/").answer(500)
    wait_leading(world, leader, False)
    waiting = world.job()
    consistently(lambda: not world.workloads(waiting), "no Workload without a leader")
    refusal.remove()
    for job in (running, waiting):
        world.finish(job)
        assert world.ledger.runs(job) == [world.bare.name]
