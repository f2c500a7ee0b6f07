"""Kueue's admission rules, through the API. The scheduler's unit tests hold the arithmetic."""

import pytest

from harness import GPU, QUEUE_LABEL, eventually, kinds, objects
from queueing import (PRIORITY_LABEL, amounts, assignment, cluster_queue, edit, evictions, hold, is_admitted, priority,
                      start, status, wait_counters, wait_seen)


def container(name, restart=None, **resources):
    return {"name": name, "image": "localhost/simulated", "resources": resources,
            **({"restartPolicy": restart} if restart else {})}


def test_requests_are_what_the_real_pods_ask(world):
    runtime = world.name("runtime")
    world.manager.create(kinds.RUNTIME_CLASS.new(runtime, handler="h", overhead={"podFixed": {"cpu": "100m"}}))
    world.manager.create(kinds.LIMIT_RANGE.new("defaults", world.ns, spec={
        "limits": [{"type": "Container", "defaultRequest": {"cpu": "200m"}}]}))
    world.queue([world.bare], quota={"pods": 100})
    busy = {"runtimeClassName": runtime,
            "containers": [container("a", requests={"cpu": "500m"}), container("b", limits={"cpu": "1"})],
            "initContainers": [container("c", requests={"cpu": "3"}),
                               container("d", "Always", requests={"cpu": "250m"}),
                               container("e", requests={"cpu": "2800m"})]}
    for pod, pods, cpu in [(busy, 4, "12600m"), ({**busy, "resources": {"requests": {"cpu": "4"}}}, 4, "16400m"),
                           ({"containers": [container("a")]}, 1, "200m"),
                           ({"containers": [container("a")], "resources": {"limits": {"cpu": "4"}}}, 1, "4"),
                           ({"containers": [container("a", limits={"cpu": "2"})]}, 1, "2")]:
        assert assignment(world, world.job(pod=pod, pods=pods))["resourceUsage"] == {"cpu": cpu, "pods": str(pods)}
    hold(world, why="example.com/dongle", pod={"requests": {"example.com/dongle": 1}})


def test_the_flavor_reaches_the_pods(world):
    taint = {"key": "spot", "value": "true", "effect": "NoSchedule"}
    toleration = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
    world.nodes(world.worker1, {"name": "plain"}, {"name": "spot", "labels": {"pool": "spot"}, "taints": [taint]})
    spot = world.flavor(nodeLabels={"pool": "spot"}, tolerations=[toleration])
    world.queue([world.worker1], flavors={spot: {"cpu": 4}})
    job = world.job()
    world.wait_running(job)
    pod = world.pods(job)[0].obj["spec"]
    assert (pod["nodeName"], pod["nodeSelector"]) == ("spot", {"pool": "spot"}) and toleration in pod["tolerations"]


def test_flavors_are_matched_against_selectors_and_taints(world):
    world.nodes(world.bare, {"labels": {"pool": "spot"}}, {"labels": {"pool": "std"}})
    spot = world.flavor(nodeLabels={"pool": "spot"}, nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])
    std, anywhere = world.flavor(nodeLabels={"pool": "std"}), world.flavor()
    world.queue([world.bare], flavors={flavor: {"cpu": 9} for flavor in (spot, std, anywhere)})
    not_std = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["std"]}]}]}}}
    for pod, flavor in [({}, std), ({"nodeSelector": {"pool": "spot"}}, anywhere), ({"affinity": not_std}, anywhere),
                        ({"tolerations": [{"key": "spot", "operator": "Exists"}]}, spot)]:
        assert assignment(world, world.job(pod=pod))["flavors"] == {"cpu": flavor}


def test_a_group_gets_one_flavor_and_fungibility_chooses_it(world):
    first, second, cohort = world.flavor(), world.flavor(), world.name("cohort")
    world.queue([world.bare], flavors={first: {"cpu": 10}}, cohortName=cohort)
    name = world.queue([world.bare], flavors={first: {"cpu": 2, GPU: 0}, second: {"cpu": 4, GPU: 1}}, cohortName=cohort)
    assert assignment(world, world.job(cpu=1, gpu=1))["flavors"] == {"cpu": second, GPU: second}
    assert assignment(world, world.job(cpu=3))["flavors"] == {"cpu": first}
    changed = edit(world, cluster_queue(world, name), flavorFungibility={"whenCanBorrow": "TryNextFlavor"})
    wait_seen(world, changed)
    assert assignment(world, world.job(cpu=3))["flavors"] == {"cpu": second}


def test_limits_bound_lending_and_borrowing_through_a_hierarchy(world):
    flavor, root, team = world.flavor(), world.name("cohort"), world.name("cohort")
    world.manager.create(kinds.COHORT.new(root, spec={"resourceGroups": [
        objects.resource_group({flavor: {"cpu": 2}})]}))
    world.manager.create(kinds.COHORT.new(team, spec={"parentName": root, "resourceGroups": [
        objects.resource_group({flavor: {"cpu": {"nominalQuota": 0, "borrowingLimit": 1}}})]}))
    lender = world.queue([world.bare], flavors={flavor: {"cpu": {"nominalQuota": 10, "lendingLimit": 4}}},
                         cohortName=root)
    limited = world.queue([world.bare], flavors={flavor: {"cpu": 2}}, cohortName=team)
    poor = world.queue([world.bare], flavors={flavor: {"cpu": 0}}, cohortName=root)
    hold(world, limited, flavor, cpu=4)
    start(world, limited, cpu=3)
    hold(world, poor, flavor, cpu=6)
    start(world, poor, cpu=5)
    start(world, lender, cpu=6)
    hold(world, lender, flavor, cpu=1)


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
def test_a_head_that_does_not_fit_blocks_only_a_strict_queue(world, strategy):
    name = world.queue([world.bare], quota={"cpu": 10}, queueingStrategy=strategy)
    running = start(world, cpu=6)
    head = hold(world, cpu=6, labels=priority(world, 1))
    small = world.job(cpu=3)
    if strategy == "StrictFIFO":
        world.wait_pending(small)
        wait_counters(world, cluster_queue(world, name), 2, 1, 1)
    else:
        world.wait_copy(small)
    world.finish(running)
    world.wait_copy(head)
    world.wait_copy(small)


def test_a_namespace_that_does_not_match_blocks_nobody(world):
    insider = world.namespace(labels={"team": "a"})
    name = world.queue([world.bare], queueingStrategy="StrictFIFO", namespaceSelector={"matchLabels": {"team": "a"}})
    world.local_queue(name, name, insider)
    outsider = hold(world, why="namespaceSelector")
    start(world, name, namespace=insider)
    world.manager.patch(kinds.NAMESPACE.new(world.ns), {"metadata": {"labels": {"team": "a"}}})
    world.wait_copy(outsider)


def test_both_kinds_of_priority_class_order_the_queue(world):
    pod_class = world.name("priority")
    world.manager.create(kinds.PRIORITY_CLASS.new(pod_class, value=50))
    world.queue([world.bare], quota={"cpu": 1})
    running = start(world, cpu=1)
    low = priority(world, 1)
    pod = {"priorityClassName": pod_class}
    plain, raised = hold(world, cpu=1), hold(world, cpu=1, labels=low, pod=pod)
    by_pod, by_label = hold(world, cpu=1, pod=pod), hold(world, cpu=1, labels=priority(world, 100))
    assert [world.workload(job)["spec"]["priority"] for job in (plain, raised, by_pod, by_label)] == [0, 1, 50, 100]
    world.manager.patch(kinds.WORKLOAD_PRIORITY_CLASS.new(low[PRIORITY_LABEL]), {"value": 200})
    eventually(lambda: world.workload(raised)["spec"]["priority"] == 200)
    for job in (running, raised, by_label, by_pod, plain):
        world.finish(job)


def test_a_running_job_whose_priority_falls_is_preempted(world):
    world.queue([world.bare], quota={"cpu": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    running = start(world, cpu=1, labels=priority(world, 9))
    waiting = hold(world, cpu=1, labels=priority(world, 5))
    world.manager.patch(running, {"metadata": {"labels": priority(world, 1)}})
    world.wait_copy(waiting)


def test_a_missing_priority_class_is_named(world):
    world.queue([world.bare])
    missing = world.name("priority")
    job = world.job(labels={PRIORITY_LABEL: missing})
    world.wait_event(job, message=missing)
    world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(missing, value=1))
    world.wait_copy(job)


def test_preemption_in_a_queue_takes_a_minimal_set_that_returns_later(world):
    world.queue([world.bare], quota={"cpu": 10}, preemption={"withinClusterQueue": "LowerPriority"})
    a, b, c = (start(world, cpu=cpu, labels=priority(world, rank)) for cpu, rank in [(2, 1), (3, 2), (5, 3)])
    urgent = start(world, cpu=3, labels=priority(world, 9))
    world.wait_condition(world.workload(b), "Preempted", reason="InClusterQueue")
    world.wait_event(b, message="reempted")
    assert is_admitted(world, a) and is_admitted(world, c) and not world.copies(b)
    assert world.manager.refresh(b)["spec"]["suspend"]
    world.finish(urgent)
    world.wait_copy(b)
    assert evictions(world, b) == {"Preempted": 1}


def test_an_older_job_may_preempt_a_newer_one_of_equal_priority(world):
    world.queue([world.bare], quota={"cpu": 4}, preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})
    blocker = start(world, cpu=2, labels=priority(world, 9))
    older = hold(world, cpu=4)
    born = world.workload(older)["metadata"]["creationTimestamp"]
    eventually(lambda: world.manager.submit(kinds.CONFIG_MAP.new("clock", world.ns), dry_run=True)
               .json["metadata"]["creationTimestamp"] > born, "the next second")
    newer = start(world, cpu=2)
    world.finish(blocker)
    world.wait_copy(older)
    assert evictions(world, newer) == {"Preempted": 1}


@pytest.mark.parametrize("cpu, preemption, reason", [
    (4, {"reclaimWithinCohort": "Any"}, "InCohortReclamation"),
    (6, {"reclaimWithinCohort": "LowerPriority", "borrowWithinCohort": {"policy": "LowerPriority"}},
     "InCohortReclaimWhileBorrowing")])
def test_lent_quota_is_reclaimed(world, cpu, preemption, reason):
    shared = {"flavors": {world.flavor(): {"cpu": 5}}, "cohortName": world.name("cohort")}
    owner, borrower = world.queue([world.bare], **shared), world.queue([world.bare], **shared)
    kept, victim = (start(world, borrower, cpu=4, labels=priority(world, rank)) for rank in (6, 5))
    job = hold(world, owner, cpu=cpu, labels=priority(world, 9))
    edit(world, cluster_queue(world, owner), preemption=preemption)
    world.wait_copy(job)
    world.wait_condition(world.workload(victim), "Preempted", reason=reason)
    assert is_admitted(world, kept)


def test_partial_admission_shrinks_the_copy(world):
    world.queue([world.bare], quota={"cpu": 3})
    job = world.job(cpu=1, pods=5, annotations={"kueue.x-k8s.io/job-min-parallelism": "2"})
    spec = world.wait_copy(job).obj["spec"]
    assert (spec["parallelism"], spec["completions"], assignment(world, job)["count"]) == (3, 5, 3)
    edit(world, world.workload(job), active=False)
    world.wait_gone(job)
    eventually(lambda: world.manager.refresh(job)["spec"]["parallelism"] == 5)


def test_finished_pods_give_their_quota_back(world):
    name = world.queue([world.worker1], quota={"cpu": 3})
    job = world.job(cpu=1, pods=3)
    world.wait_running(job, 3)
    waiting = hold(world, cpu=2)
    world.end_pods(world.pods(job)[:2])
    world.wait_copy(waiting)
    assert status(world, job)["reclaimablePods"] == [{"name": "main", "count": 2}]
    assert amounts(wait_counters(world, cluster_queue(world, name), 0, 2, 2), "flavorsUsage")["total"] == "3"


def test_a_queue_without_dispatch_runs_jobs_on_the_manager(world):
    world.queue([], flavors={world.flavor(nodeLabels={"kubernetes.io/hostname": "node-1"}): {"cpu": 1}})
    first = world.job(cpu=1)
    eventually(lambda: world.manager.refresh(first)["status"]["ready"] == 1)
    second = hold(world, cpu=1, seconds=0)
    [pod] = world.manager.list(kinds.POD, world.ns)
    assert pod["spec"]["nodeName"] == "node-1" and "managedBy" not in first["spec"]
    edit(world, world.workload(first), active=False)
    world.wait_condition(second, "Complete")
    world.wait_condition(world.workload(second), "Finished", reason="Succeeded")
    assert not world.ledger.copies()


@pytest.mark.davit(config={"fairSharing": {}, "manageJobsWithoutQueueName": True,
                           "managedJobsNamespaceSelector": {"matchExpressions": [
                               {"key": "unmanaged", "operator": "DoesNotExist"}]},
                           "resources": {"excludeResourcePrefixes": ["memory"],
                                         "transformations": [{"input": GPU, "strategy": "Replace",
                                                              "outputs": {"credits": 5}}]}})
class TestConfigured:
    def test_fair_sharing_evens_out_by_weight(self, world):
        flavor, name = world.flavor(), world.name("cohort")
        cohort = world.manager.create(
            kinds.COHORT.new(name, spec={"resourceGroups": [objects.resource_group({flavor: {"cpu": 12}})]}))
        shared = {"flavors": {flavor: {"cpu": 0}}, "cohortName": name, "preemption": {"reclaimWithinCohort": "Any"}}
        light = world.queue([world.bare], **shared)
        heavy = world.queue([world.bare], fairSharing={"weight": 3}, **shared)
        early = [start(world, light, cpu=3) for _ in range(4)]
        assert wait_counters(world, cluster_queue(world, light), 0, 4, 4)["fairSharing"] == {"weightedShare": 1000}
        for _ in range(4):
            world.job(heavy, cpu=3)
        assert wait_counters(world, cluster_queue(world, heavy), 1, 3, 3)["fairSharing"] == {"weightedShare": 250}
        wait_counters(world, cluster_queue(world, light), 3, 1, 1)
        for victim in (job for job in early if not is_admitted(world, job)):
            world.wait_condition(world.workload(victim), "Preempted", reason="InCohortFairSharing")
        eventually(lambda: world.manager.refresh(cohort)["status"]["fairSharing"] == {"weightedShare": 0})

    def test_requests_are_transformed_for_quota_but_not_for_room(self, world):
        world.queue([world.bare], flavors={world.flavor(): {"cpu": 9, "credits": 100}})
        job = world.job(cpu=1, gpu=2, pod={"requests": {"memory": "1Gi"}})
        assert assignment(world, job)["resourceUsage"] == {"cpu": "1", "credits": "10"}
        hold(world, why=GPU, gpu=9)

    def test_jobs_without_a_queue_wait_for_one_in_managed_namespaces(self, world):
        name = world.queue([])
        elsewhere = world.namespace(labels={"unmanaged": "true"})
        job = hold(world, "")
        assert job["spec"]["suspend"]
        eventually(lambda: not world.manager.submit(world.job_manifest("", namespace=elsewhere), dry_run=True)
                   .json["spec"]["suspend"])
        world.manager.patch(job, {"metadata": {"labels": {QUEUE_LABEL: name}}})
        eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
