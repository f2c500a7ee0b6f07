"""Crashes and lost answers between any two writes: no job is lost, run twice or left holding quota."""

import pytest

from harness import condition, eventually, kinds
from harness.pods import submit_pod, wait_phase
from localfleet.simulated_pod import Script

# A Job's life on the manager: Workload, placement, unsuspend, result, Finished, finalizer.
JOB_WRITES = r"/(workloads|jobs)(/|$|\?)"
# So that the deletion of the copy is among the writes.
pytestmark = pytest.mark.davit("--keep-succeeded=0")


def complete_copies(world, job):
    for copy in world.copies(job):
        if not condition(copy.obj, "Complete", "True"):
            world.report(copy, "Complete")


def settle(world, job):
    def done():
        complete_copies(world, job)
        workloads = world.workloads(job)
        return (condition(world.manager.refresh(job), "Complete", "True") and not world.copies(job)
                and condition(workloads[0], "Finished", "True") and not workloads[0]["metadata"].get("finalizers"))

    eventually(done, "the job to finish and be cleaned up")


def run_through(world, job, crash):
    """Let the job run until the rule has killed the manager, and then to its end under a new one."""
    eventually(lambda: complete_copies(world, job) or not world.davit.replicas[0].running, "the crash")
    crash.wait()
    crash.remove()
    world.davit.start()
    settle(world, job)


def test_a_crash_after_each_write_on_the_manager(world):
    world.queue([world.bare])
    proxy = world.davit.proxy_manager()
    for write in range(1, 7):
        crash = proxy.after_write(write, world.davit.kill, JOB_WRITES)
        job = world.job()
        run_through(world, job, crash)
        assert world.ledger.runs(job) == ["worker3"], f"after write {write}"


def test_a_crash_after_each_write_on_the_worker(world):
    world.queue([world.bare, world.worker1])
    proxy = world.davit.proxy_worker(world.bare)
    for method in ("POST", "DELETE"):
        crash = proxy.on(method, "/jobs", times=1).then(world.davit.kill)
        job = world.job()
        run_through(world, job, crash)
        assert world.ledger.runs(job) == ["worker3"], f"after {method}"


@pytest.mark.slow
def test_a_crash_after_each_write_of_an_eviction(world):
    world.queue([world.bare])
    proxy = world.davit.proxy_manager()
    for write in range(1, 4):
        job = world.job()
        copy = world.wait_copy(job)
        eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
        crash = proxy.after_write(write, world.davit.kill, JOB_WRITES)
        world.bare.delete(copy.obj)
        crash.wait()
        crash.remove()
        world.davit.start()
        settle(world, job)
        assert world.ledger.runs(job) == ["worker3"] * 2, f"after write {write}"


@pytest.mark.slow
def test_a_crash_after_each_write_of_a_pod_group(world):
    queue = world.queue([world.worker1])
    proxy = world.davit.proxy_manager()
    # The Workload, its admission, each Pod's result and the Workload's end are the fewest that it takes.
    for write in range(1, 6):
        name = f"group-{write}"
        crash = proxy.after_write(write, world.davit.kill, f"/namespaces/{world.ns}/(pods|workloads)")
        pods = [submit_pod(world, queue, f"{name}-{rank}", group=(name, 2), script=Script(seconds=1))
                for rank in range(2)]
        crash.wait()
        crash.remove()
        world.davit.start()
        for pod in pods:
            wait_phase(world.manager, pod, "Succeeded")
        world.wait_condition(world.manager.get(kinds.WORKLOAD, name, world.ns), "Finished", reason="Succeeded")
        for pod in pods:
            world.manager.delete(pod)
        eventually(lambda: not any(cluster.list(kinds.POD, world.ns) for cluster in (world.manager, world.worker1))
                   and not world.manager.list(kinds.WORKLOAD, world.ns), f"nothing to be left after write {write}")


@pytest.mark.slow
def test_quick_restarts_leave_no_reserved_job_undispatched(world):
    world.queue([world.bare])
    creates = world.davit.proxy_worker(world.bare).on("POST", "/jobs$").hang()
    jobs = [world.job() for _ in range(10)]
    for job in jobs:
        world.wait_condition(world.workload(job), "Admitted")
    for _ in range(3):
        world.davit.kill()
        world.davit.start()
    world.davit.kill()
    creates.remove()
    world.davit.start()
    for job in jobs:
        world.finish(job)
        assert world.ledger.runs(job) == ["worker3"]


def test_a_restart_rewrites_nothing(world):
    world.queue([world.bare], quota={"cpu": 3})
    running = world.job(cpu=2)
    world.report(world.wait_copy(running), "Running")
    world.wait_condition(world.workload(running), "PodsReady")
    waiting = [world.job(cpu=2) for _ in range(3)]
    for job in waiting:
        world.wait_pending(job)
        world.wait_condition(job, "Suspended")  # Its first write is held back, and is no rewrite.
    # The amount free changes, and the cause does not.
    small = world.job(cpu="500m")
    world.wait_copy(small)
    eventually(lambda: not world.manager.refresh(small)["spec"]["suspend"])
    worker = world.davit.proxy_worker(world.bare)
    manager = world.davit.proxy_manager()
    last = world.job(cpu="100m")
    world.finish(last)
    assert [write.path for proxy in (manager, worker) for write in proxy.writes(JOB_WRITES)
            if last["metadata"]["name"] not in write.path and write.method != "POST"] == []


@pytest.mark.parametrize("fault", ["lose_reply", "drop"])
def test_every_write_may_go_unanswered_once(world, fault):
    world.queue([world.bare, world.worker1], quota={"cpu": 1})
    proxies = [world.davit.proxy_manager(), world.davit.proxy_worker(world.bare)]
    seen = set()

    def is_new(request):
        signature = (request.method, request.path, request.body)
        return signature not in seen and not seen.add(signature)

    for proxy in proxies:
        getattr(proxy.on("POST|PUT|PATCH|DELETE", JOB_WRITES, where=is_new), fault)()
    first = world.job(cpu=1)
    world.wait_copy(first)
    second = world.job(cpu=1)
    for job in (first, second):
        settle(world, job)
        assert world.ledger.runs(job) == ["worker3"]


@pytest.mark.slow
def test_refused_writes_are_tried_again(world):
    world.queue([world.bare])
    proxies = [world.davit.proxy_manager(), world.davit.proxy_worker(world.bare)]
    writes = [(proxies[0], "POST"), (proxies[0], "PUT"), (proxies[0], "PATCH"), (proxies[1], "POST"),
              (proxies[1], "DELETE")]
    for status in (409, 429, 500, 503):
        rules = [proxy.on(method, JOB_WRITES, times=1).answer(status) for proxy, method in writes]
        job = world.job()
        settle(world, job)
        for rule in rules:
            rule.wait()
        assert world.ledger.runs(job) == ["worker3"], status


def test_stale_caches_start_nothing_twice(world):
    world.queue([world.bare, world.worker1])
    proxy = world.davit.proxy_manager()
    proxy.pause_watches("/workloads")
    job = world.job()
    world.wait_copy(job)
    proxy.pause_watches("/jobs")
    world.finish(job)
    proxy.close_watches("/workloads", expired=True)
    proxy.resume_watches()
    settle(world, job)
    assert world.ledger.runs(job) == ["worker3"]


def test_a_create_that_lands_late_is_swept_away(world):
    world.overlap_allowed = True
    world.queue([world.bare])
    late = world.davit.proxy_worker(world.bare).on("POST", "/jobs$", times=1).hold()
    job = world.job()
    late.wait()
    world.davit.kill()
    world.manager.delete(job)
    world.davit.start()
    eventually(lambda: world.manager.list(kinds.WORKLOAD, world.ns) == [])
    late.remove()
    eventually(lambda: world.ledger.runs(job) == ["worker3"] and not world.copies(job))


def test_a_result_waits_on_the_worker_through_a_manager_outage(world):
    world.queue()
    job = world.job()
    copy = world.wait_running(job)
    world.davit.kill()
    world.end_pods(world.pods(job))
    eventually(lambda: condition(copy.cluster.refresh(copy.obj), "Complete", "True"))
    world.davit.start()
    world.wait_condition(job, "Complete")
    assert world.ledger.runs(job) == ["worker1"]


def test_an_admission_that_cannot_be_stored_holds_no_quota(world):
    world.queue([world.bare], quota={"cpu": 1})
    refusal = world.davit.proxy_manager().on("PUT", "/workloads/job-refused-").answer(422, "a policy forbids it")
    refused = world.job(cpu=1, name="refused")
    refusal.wait()
    world.wait_event(refused, "WriteRefused", "a policy forbids it")
    world.finish(world.job(cpu=1))
    refusal.remove()


@pytest.mark.slow
def test_a_delete_that_keeps_failing_backs_off(world):
    world.queue([world.bare])
    job = world.job()
    world.wait_copy(job)
    refusal = world.davit.proxy_worker(world.bare).on("DELETE", "/jobs/").answer(403)
    world.manager.patch(world.workload(job), {"spec": {"active": False}})
    tries = refusal.wait(8)
    assert tries[7].at - tries[6].at > 0.5
    refusal.remove()


def test_a_new_leader_puts_back_the_finalizer_that_cleanup_took(world):
    job = world.job(world.queue([world.bare]))
    world.wait_copy(job)
    finalizers = world.workload(job)["metadata"]["finalizers"]
    path = kinds.path_of(world.workload(job))
    world.davit.stop()
    for kind in kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS:
        world.manager.delete(world.manager.get(kind, "davit"))
    eventually(lambda: world.manager.send("PATCH", path, {"metadata": {"finalizers": None}},
                                          {"Content-Type": "application/merge-patch+json"}).status == 200)
    world.davit.start()
    eventually(lambda: world.workload(job)["metadata"]["finalizers"] == finalizers)
    assert world.ledger.runs(job) == ["worker3"]
