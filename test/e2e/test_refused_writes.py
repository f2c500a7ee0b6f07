"""A write that the manager's API server refuses for good holds no quota, and the job says why."""

import pytest

from harness import condition, eventually
from harness.hyperjobs import Submitted, hyperjob, replicated
from localfleet.cluster import GPU

POLICY = "a policy forbids it"


def test_a_job_that_cannot_be_started_gives_its_quota_back(world):
    world.queue([], quota={"cpu": 1})
    refusal = world.davit.proxy_manager().on("PATCH", "/jobs/refused$").answer(403, POLICY)
    refused = world.job(cpu=1, name="refused")
    refusal.wait()
    world.wait_condition(world.workload(world.job(cpu=1)), "Admitted")
    world.wait_pending(refused, POLICY)


def test_a_result_that_cannot_be_stored_frees_the_quota_and_is_kept(world):
    world.queue([world.bare], quota={"cpu": 1})
    job = world.job(cpu=1, name="refused")
    copy = world.wait_copy(job)
    refusal = world.davit.proxy_manager().on("PUT", "/jobs/refused/status").answer(
        500, "etcdserver: request is too large")
    world.report(copy, "Complete")
    world.finish(world.job(cpu=1))
    world.wait_event(job, "WriteRefused", "too large")
    refusal.remove()
    world.wait_condition(job, "Complete")
    assert world.ledger.runs(job) == ["worker3"]


def test_a_release_that_cannot_be_stored_frees_the_quota(world):
    world.queue([world.bare], quota={"cpu": 1})
    job = world.job(cpu=1, name="refused")
    world.wait_copy(job)
    refusal = world.davit.proxy_manager().on(
        "PUT", "/workloads/job-refused-", where=lambda request: "admission" not in request.json["status"]
    ).answer(422, POLICY)
    world.manager.patch(world.workload(job), {"spec": {"active": False}})
    world.finish(world.job(cpu=1))
    world.wait_event(job, "WriteRefused", POLICY)
    refusal.remove()
    eventually(lambda: not condition(world.workload(job), "QuotaReserved", "True"))


@pytest.mark.parametrize("method, path, auto", [
    pytest.param("PATCH", "/hyperjobs/hj$", 0, id="its record"),
    pytest.param("PUT", "/workloads/hyperjob-hj-train-1-.*/status", 0, id="one part's admission"),
    pytest.param("POST", "/workloads$", 16, id="the Workload of a split's part"),
])
def test_a_hyperjob_whose_admission_cannot_be_stored_holds_no_quota(world, method, path, auto):
    queue = world.queue([world.bare], quota={GPU: 16})
    # With the quotes, since the unsplit part's Workload ends in a digest that may begin with 0.
    refusal = world.davit.proxy_manager().on(
        method, path, where=lambda request: method != "POST" or b'"hj-train-0"' in request.body).answer(413, POLICY)
    job = Submitted(world, hyperjob(world, queue, replicated(auto=auto, replicas=2)))
    refusal.wait()
    world.finish(world.job(gpu=8, pods=2))
    job.wait_state("hj-train-0", "Pending", POLICY)
    world.wait_event(job.obj, "WriteRefused", POLICY)
