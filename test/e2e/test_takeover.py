"""Davit starts where a MultiKueue was stopped, and carries on with its jobs."""

import pytest

from harness.crds import upstream
from harness.frameworks import (CRD_SOURCES, FRAMEWORKS, JOB_KINDS, JOB_SET, RUNTIME, crds_of, runtime, wait_served)
from harness.ledger import JOB_UID
from harness.leftovers import (ADOPTED, MANAGERS_POOL, ORIGIN_LABEL, Inherited, Leftovers, multikueue_kubeconfig,
                               workload_crd)
from localfleet import kinds
from localfleet.kinds import condition
from localfleet.simulated_pod import Script
from localfleet.waiting import eventually

# So that the clean-up of what MultiKueue made can be awaited.
pytestmark = pytest.mark.davit("--keep-succeeded=0")


@pytest.fixture(scope="module", autouse=True)
def workers_serve_workloads(stage, module_crds):
    module_crds.install(stage.fleet.workers, workload_crd())


def stopped(world, workers=None, origin="multikueue", **queue):
    left = Leftovers(world, world.queue(workers, **queue), origin)
    left.stop_davit()
    return left


def status(world, job):
    return world.manager.refresh(job.workload)["status"]


def cpu_in_use(world, left):
    usage = world.manager.get(kinds.CLUSTER_QUEUE, left.queue)["status"]["flavorsReservation"][0]["resources"]
    return next(each["total"] for each in usage if each["name"] == "cpu")


def wait_adopted(world, job):
    world.wait_condition(job.workload, ADOPTED)
    eventually(lambda: "davit.dev/started" in world.manager.refresh(job.job)["metadata"].get("annotations", {}))
    assert status(world, job)["clusterName"] == job.copy.cluster.name


def assert_untouched(job, stamped=True):
    """It is the same object with the same spec, and at most its labels have grown."""
    worker, before = job.copy.cluster, job.copy.obj
    if stamped:
        eventually(lambda: worker.refresh(before)["metadata"]["labels"][JOB_UID] == job.job["metadata"]["uid"])
    now = worker.refresh(before)
    assert (now["metadata"]["uid"], now["spec"]) == (before["metadata"]["uid"], before["spec"])
    assert ORIGIN_LABEL in now["metadata"]["labels"] and (JOB_UID in now["metadata"]["labels"]) == stamped
    eventually(lambda: job.holders() == [worker], "only the winner's Workload to remain")


def wait_cleaned(job):
    eventually(lambda: not job.holders() and not job.copy.cluster.exists(job.copy.obj), "MultiKueue's objects to go")


def finish(world, *jobs):
    for job in jobs:
        world.end_pods(job.pods()) if job.copy.cluster.spec.controllers else world.report(job.copy, "Complete")
    for job in jobs:
        world.wait_condition(job.job, "Complete")
        wait_cleaned(job)


@pytest.mark.parametrize("source", CRD_SOURCES)
def test_jobs_in_every_state_are_taken_over(world, source):
    one, two, bare = world.workers
    left = stopped(world, world.workers, quota={"cpu": 15})
    if source == "upstream":
        world.crds.install(world.manager, upstream("crds/kueue"))
        world.crds.install(world.workers, *crds_of([kinds.WORKLOAD], source))
    running = left.submit(cpu=2, pods=2, script=Script(seconds=1e9, log="adopted $(POD)")).run(two, one)
    unstarted = left.submit(cpu=1).reserve().nominate(one, bare).win(bare).admit()
    unrecorded = left.submit(cpu=2).reserve().nominate(one, two).win(two)
    nominated = left.submit(cpu=8).reserve().nominate(one, two)
    pending = left.submit(cpu=8)
    ended, stored = left.submit().run(bare), left.submit().run(bare)
    world.report(ended.copy, "Complete")
    world.report(stored.copy, "Complete")
    stored.store_result()
    deleted = left.submit().run(bare, one)
    world.manager.delete(deleted.job)
    pods = {pod.obj["metadata"]["uid"] for pod in running.wait_pods(2).pods()}

    world.davit.start()
    for job in (running, unstarted, unrecorded):
        wait_adopted(world, job)
        assert_untouched(job)
        assert not world.manager.refresh(job.job)["spec"]["suspend"]
    world.wait_condition(ended.job, "Complete")
    for job in (ended, stored, deleted):
        wait_cleaned(job)
    world.wait_running(nominated.job)
    eventually(lambda: not nominated.holders())
    assert "quota" in world.wait_pending(pending.job)
    eventually(lambda: cpu_in_use(world, left) == "15")

    # Its pods are counted, though they bear none of Davit's labels.
    world.wait_condition(running.workload, "PodsReady")
    eventually(lambda: world.manager.refresh(running.job)["status"]["ready"] == 2)
    name = running.job["metadata"]["name"]
    assert world.cli("logs", name, "-n", world.ns).stdout.count(f"adopted {name}") == 2
    assert "worker2" in world.cli("why", name, "-n", world.ns).stdout
    assert {pod.obj["metadata"]["uid"] for pod in running.pods()} == pods

    finish(world, running, unstarted, unrecorded.wait_pods())
    world.finish(nominated.job)
    world.wait_copy(pending.job)
    for job in (running, unstarted, unrecorded, nominated):
        assert len(world.ledger.runs(job.job)) == 1 and "schedulingStats" not in status(world, job)


def test_a_copys_time_to_live_never_makes_its_job_run_twice(world):
    bare = world.bare
    left = stopped(world, [bare])
    running, expired = (left.submit(ttlSecondsAfterFinished=3600).run(bare) for _ in range(2))
    bare.delete(expired.copy.obj)

    world.davit.start()
    eventually(lambda: "ttlSecondsAfterFinished" not in bare.refresh(running.copy.obj)["spec"])
    world.wait_condition(expired.workload, "Evicted", reason="DeactivatedDueToCopyLost", message="time to live")
    world.wait_condition(expired.workload, "QuotaReserved", "False")
    assert world.manager.refresh(expired.workload)["spec"]["active"] is False and not world.copies(expired.job)
    world.manager.patch(expired.workload, {"spec": {"active": True}})
    world.finish(expired.job)
    finish(world, running)


def test_an_eviction_is_completed_before_the_job_runs_again(world):
    one, two, bare = world.workers
    left = stopped(world, [one, two])
    slow = Script(seconds=1e9, stop_seconds=1e9)
    half = left.submit(script=slow, pod={"terminationGracePeriodSeconds": 600}).run(two).wait_pods().evict()
    vanished = left.submit().run(two)
    two.delete(vanished.copy.obj)
    vanished.evict()

    world.davit.start()
    world.wait_event(half.job, "Stopping", "its pods are still there")
    assert half.live() and world.copies(half.job) == [] and status(world, half)["admission"]
    two.delete(half.pods()[0].obj, gracePeriodSeconds=0)
    for job in (half, vanished):
        # What Kueue had added to the original would fit no node.
        template = world.wait_running(job.job, on=one).obj["spec"]["template"]
        assert MANAGERS_POOL not in template["spec"].get("nodeSelector", {})
        assert status(world, job)["schedulingStats"]["evictions"] == [
            {"reason": "Preempted", "underlyingCause": "", "count": 1}]
        assert not condition(world.manager.refresh(job.workload), ADOPTED)
        eventually(lambda: not job.holders())
        world.finish(job.job)


@pytest.mark.slow
def test_multikueues_own_namespace_and_permissions_are_enough(world):
    one, two, bare = world.workers
    left = stopped(world, [one, bare])
    heir = world.another_davit(world.manager, "kueue-system")
    for worker in (one, bare):
        world.manager.apply(heir.kubeconfig_secret(worker.name, multikueue_kubeconfig(world, worker)))
    kept = left.submit().run(bare, one)
    stopping = left.submit(script=Script(seconds=1e9, stop_seconds=1e9),
                           pod={"terminationGracePeriodSeconds": 600}).run(one).wait_pods()

    heir.restart("--keep-succeeded=0")
    for job in (kept, stopping):
        wait_adopted(world, job)
    heir.restart("--keep-succeeded=0")
    world.report(kept.copy, "Running")
    world.wait_condition(kept.workload, "PodsReady")
    assert_untouched(kept, stamped=False)
    world.manager.patch(stopping.workload, {"spec": {"active": False}})
    world.wait_event(stopping.job, "Stopping", "its pods are still there")
    assert status(world, stopping)["clusterName"] == one.name
    one.delete(stopping.pods()[0].obj, gracePeriodSeconds=0)
    world.wait_condition(stopping.workload, "QuotaReserved", "False")
    wait_cleaned(stopping)
    finish(world, kept)
    world.finish(world.job())
    for worker in (one, bare):
        world.manager.delete(heir.kubeconfig_secret(worker.name, ""))


@pytest.mark.slow
def test_nothing_is_touched_or_started_while_a_copy_may_be_out_of_sight(world):
    one, two, bare = world.workers
    world.davit.isolate(bare)
    left = stopped(world, [one, bare])
    hidden = left.submit().reserve().nominate(one, bare).win(bare)
    left.origin = "other"
    foreign = left.submit().run(one)
    left.origin = "multikueue"
    strangers = left.submit().reserve().nominate(one).win(one)
    world.manager.patch(strangers.workload, {"metadata": {"finalizers": None}})
    for obj in (strangers.job, strangers.workload):
        world.manager.delete(obj)

    world.davit.start()
    world.wait_event(hidden.job, "Adopting", "may have started it on worker worker3, which is silent")
    world.wait_event(foreign.job, "Adopting", 'has the origin "other", not "multikueue"')
    assert "may have started it" in world.cli("why", hidden.job["metadata"]["name"], "-n", world.ns).stdout
    assert world.copies(hidden.job) == world.copies(foreign.job) == []
    world.davit.heal()
    wait_adopted(world, hidden)
    assert_untouched(hidden)
    finish(world, hidden)
    assert_untouched(foreign, stamped=False)
    assert_untouched(strangers, stamped=False)

    eventually(lambda: "davit.multiKueueOrigin"
               in condition(world.manager.refresh(foreign.workload), ADOPTED)["message"])
    own = world.job()
    world.wait_copy(own)
    world.davit.restart("--keep-succeeded=0", config={"davit": {"multiKueueOrigin": "other"}})
    world.wait_condition(foreign.workload, ADOPTED, reason="MultiKueue")
    wait_adopted(world, foreign)
    assert_untouched(foreign)
    world.finish(own)
    assert len(world.ledger.runs(own)) == 1
    finish(world, foreign)
    one.patch(strangers.workload, {"metadata": {"finalizers": None}})


@pytest.mark.slow
def test_a_second_takeover_finds_the_jobs_that_davit_had_started(world):
    one, two, bare = world.workers
    left = Leftovers(world, world.queue([one, two]))
    job = world.job()
    copy = world.wait_running(job)
    world.wait_condition(world.workload(job), "PodsReady")
    left.stop_davit()
    returned = Inherited(left, job, world.workload(job)).hand_back(copy)

    world.davit.start()
    wait_adopted(world, returned)
    assert_untouched(returned)
    finish(world, returned)
    assert world.ledger.runs(job) == ["worker1"]


@pytest.mark.slow
def test_adopted_pods_take_their_room_once(world):
    world.nodes(world.worker1, {"cpu": 4})
    left = stopped(world, [world.worker1])
    adopted = left.submit(cpu=2).run(world.worker1).wait_pods()
    left.start_davit()
    world.wait_running(world.job(cpu=2))
    assert "worker1" in world.wait_pending(world.job(cpu=1))
    finish(world, adopted)


@pytest.mark.slow
def test_every_kind_is_taken_over(world):
    bare = world.bare
    world.crds.install([world.manager, bare], *crds_of([*JOB_KINDS, RUNTIME]))
    wait_served(world.davit, bare, *JOB_KINDS)
    left = stopped(world, [bare])
    world.manager.create(runtime(world.ns))
    jobs = {}
    for framework in FRAMEWORKS.values():
        name = world.name("job")
        jobs[framework.kind] = left.submit(framework.manifest(name, world.ns, left.queue),
                                           framework.pod_sets(name)).run(bare)

    world.davit.start()
    for framework in FRAMEWORKS.values():
        job = jobs[framework.kind]
        wait_adopted(world, job)
        bare.set_status(job.copy.obj, framework.running)
        world.wait_condition(job.workload, "PodsReady")
        assert_untouched(job)
        if framework.kind == JOB_SET:
            world.manager.patch(job.workload, {"spec": {"active": False}})
            world.wait_condition(job.workload, "QuotaReserved", "False")
            assert MANAGERS_POOL not in str(world.manager.refresh(job.job)["spec"])
        elif framework.succeeded:
            bare.set_status(job.copy.obj, framework.succeeded)
            world.wait_condition(job.workload, "Finished", reason="Succeeded")
        else:
            world.manager.delete(job.job)
        wait_cleaned(job)


@pytest.mark.slow
def test_crashing_after_write_upon_write_loses_nothing(world):
    one, two, bare = world.workers
    proxies = [world.davit.proxy_manager(), world.davit.proxy_worker(bare)]
    left = stopped(world, [one, bare])
    running = left.submit().run(bare, one)
    unrecorded = left.submit().reserve().nominate(one, bare).win(bare)
    half = left.submit().run(bare).evict()
    ended = left.submit().run(bare)
    world.report(ended.copy, "Complete")

    def settled():
        return (all(world.copies(job.job) for job in (running, unrecorded)) and not ended.holders()
                and not half.holders() and "worker1" in world.ledger.runs(half.job))

    crashes = 0
    while not settled():
        rules = [proxy.after_write(1, world.davit.kill, f"/{world.ns}/(jobs|workloads)") for proxy in proxies]
        world.davit.start(wait=False)
        eventually(lambda: not world.davit.replicas[0].running or settled(), "a write")
        for rule in rules:
            rule.remove()
        crashes += not world.davit.replicas[0].running
    assert crashes >= 4

    world.davit.start()
    for job in (running, unrecorded):
        wait_adopted(world, job)
        assert_untouched(job)
    world.wait_condition(ended.job, "Complete")
    assert not bare.exists(half.copy.obj) and status(world, half)["schedulingStats"]["evictions"][0]["count"] == 1
    finish(world, running, unrecorded)
