"""Which worker a job goes to."""

import pytest

from harness import FOREVER, GPU, FaultProxy, Script, condition, consistently, eventually, kinds, objects
from harness.hyperjobs import Submitted, hyperjob, replicated, task, wait_volcano
from queueing import assignment, edit, evictions, hold, is_admitted, priority, start, status

EIGHT_GPUS = {"gpu": 8}
PIN = "davit.dev/clusters"
PREEMPTS = {"withinClusterQueue": "LowerPriority"}


def test_room_is_not_spent_twice_between_reports(world):
    for worker in (world.bare, world.worker1):
        world.nodes(worker, EIGHT_GPUS)
    world.queue([world.bare, world.worker1])
    jobs = [world.job(gpu=8), world.job(gpu=8)]
    assert {world.wait_copy(job).cluster for job in jobs} == {world.bare, world.worker1}
    third = hold(world, gpu=8)
    on_bare = next(job for job in jobs if world.wait_copy(job).cluster is world.bare)
    world.finish(on_bare)
    world.wait_copy(third, world.bare)


def test_a_pod_needs_its_room_on_one_node(world):
    world.nodes(world.bare, *[{"gpu": 1}] * 8)
    world.queue([world.bare, world.worker1])
    start(world, on=world.worker1, gpu=8)
    start(world, on=world.bare, gpu=1, pods=8)


def test_nodes_that_cannot_take_the_pod_do_not_count(world):
    pool = {"labels": {"pool": "a"}}
    world.nodes(world.bare, {}, {**pool, "ready": False}, {**pool, "unschedulable": True}, {**pool, "pods": 1},
                {**pool, "taints": [{"key": "mine", "effect": "NoSchedule"}]})
    world.queue([world.bare])
    selects = {"nodeSelector": {"pool": "a"}}
    job = hold(world, why=world.bare.name, pods=2, pod=selects)
    start(world, pods=2, pod={**selects, "tolerations": [{"key": "mine", "operator": "Exists"}]})
    world.bare.patch(kinds.NODE.new("node-2"), {"spec": {"unschedulable": False}})
    world.wait_copy(job)


def test_other_tenants_pods_take_room(world):
    world.nodes(world.bare, EIGHT_GPUS)
    theirs = world.bare.create(
        kinds.POD.new("theirs", world.ns, spec=objects.pod_template(gpu=6, nodeName="node-0")["spec"]))
    # Reports keep their order, so the Pod is known once this later node is.
    world.bare.add_node("later", ready=False)
    world.davit.wait_nodes(world.bare)
    world.queue([world.bare])
    job = hold(world, why=GPU, gpu=4)
    world.bare.delete(theirs, gracePeriodSeconds=0)
    world.wait_copy(job)


@pytest.mark.slow
def test_a_device_taint_is_tolerated_by_those_who_ask_for_the_device(world):
    # This worker's admission adds no toleration itself.
    world.nodes(world.worker2, {**EIGHT_GPUS, "taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]})
    queue = world.queue([world.worker2])
    hold(world, why=f"{GPU}=present:NoSchedule")
    world.wait_running(world.job(gpu=1))
    wait_volcano(world, [world.worker2], present=False)
    parts = Submitted(world, hyperjob(world, queue, replicated(task(gpu=2), replicas=2)))
    world.wait_running(parts.obj, pods=2)


@pytest.mark.slow
def test_each_workers_own_runtime_class_decides_where_its_pods_fit(world):
    name = world.name("runtime")
    scheduling = {"nodeSelector": {"sandbox": "kata"}, "tolerations": [{"key": "sandbox", "operator": "Exists"}]}
    for cluster in (world.manager, world.worker1, world.worker2):
        overhead = {"overhead": {"podFixed": {"cpu": "1"}}} if cluster is world.worker2 else {}
        cluster.create(kinds.RUNTIME_CLASS.new(name, handler="kata", scheduling=scheduling, **overhead))
    world.nodes(world.worker2, {"labels": {"sandbox": "kata"}, "taints": [{"key": "sandbox", "effect": "NoSchedule"}]})
    world.queue()
    job = world.job(cpu=2, completions=9, pod={"runtimeClassName": name})
    world.wait_running(job, on=world.worker2)
    assert world.ledger.runs(job) == ["worker2"] and assignment(world, job)["resourceUsage"] == {"cpu": "3"}
    for pods in (3, 2):
        world.manager.patch(job, {"spec": {"parallelism": pods}})
        eventually(lambda: assignment(world, job)["count"] == pods, f"quota for {pods} pods")
        assert assignment(world, job)["resourceUsage"] == {"cpu": str(3 * pods)}


def test_a_pod_that_names_its_node_goes_to_that_worker(world):
    world.nodes(world.bare, {"name": "mine", "unschedulable": True})
    world.queue([world.worker1, world.bare])
    start(world, on=world.bare, pod={"nodeName": "mine"})


@pytest.mark.slow
def test_other_tenants_pods_of_negative_priority_give_way_to_pods_that_may_preempt(world):
    spare, patient = world.name("spare"), world.name("patient")
    for cluster in (world.manager, world.worker1):
        cluster.create(kinds.PRIORITY_CLASS.new(spare, value=-10))
        cluster.create(kinds.PRIORITY_CLASS.new(patient, value=10, preemptionPolicy="Never"))
    world.nodes(world.worker1, EIGHT_GPUS)
    placeholder = objects.pod_template(Script(seconds=FOREVER), gpu=8, nodeName="node-0", priorityClassName=spare)
    world.worker1.create(kinds.POD.new("placeholder", world.ns, annotations=placeholder["metadata"]["annotations"],
                                       spec=placeholder["spec"]))
    world.worker1.add_node("later", ready=False)
    world.davit.wait_nodes(world.worker1)
    world.queue([world.worker1])
    for name in (patient, spare):
        hold(world, why="has no room", gpu=1, pod={"priorityClassName": name})
    world.wait_running(world.job(gpu=8))


@pytest.mark.slow
def test_the_managers_rules_stand_in_for_those_that_a_worker_does_not_show(world):
    world.manager.create(kinds.LIMIT_RANGE.new("defaults", world.ns, spec={
        "limits": [{"type": "Container", "defaultRequest": {"cpu": "33"}}]}))
    world.queue([world.bare])
    proxy, cluster = FaultProxy(world.bare), world.davit.cluster_object(world.bare)
    try:
        proxy.on("GET", "/limitranges$").answer(403, "limitranges is forbidden", "Forbidden")
        world.davit.start_agent(world.bare, proxy=proxy)
        world.wait_condition(cluster, "davit.dev/Visible", "False", message="v1/limitranges")
        job = hold(world, why="needs 33 cpu", cpu=0)
    finally:
        world.davit.start_agent(world.bare)
        proxy.close()
    world.wait_copy(job)


@pytest.mark.slow
@pytest.mark.davit(config={
    "davit": {"resourcesWithoutRoom": ["example.com/declared"]},
    "resources": {"excludeResourcePrefixes": ["example.com/excluded"],
                  "transformations": [{"input": name, "strategy": "Replace", "outputs": {"example.com/credit": 1}}
                                      for name in ("example.com/replaced", GPU)]}})
def test_a_resource_that_no_node_lists_needs_none_once_a_setting_names_it(world):
    world.nodes(world.worker1, {})
    world.queue([world.worker1, world.bare],
                quota={f"example.com/{name}": 9 for name in ("declared", "credit", "unnamed")})
    hold(world, why="davit.resourcesWithoutRoom", pod={"requests": {"example.com/unnamed": 1}})
    for name in ("declared", "excluded", "replaced"):
        start(world, on=world.worker1, pod={"requests": {f"example.com/{name}": 1}})
    start(world, on=world.bare, gpu=1)


def test_a_flavor_that_fits_no_worker_gives_way_to_the_next(world):
    absent, present = world.flavor(nodeLabels={"pool": "nowhere"}), world.flavor()
    world.queue([world.bare], flavors={absent: {"cpu": 9}, present: {"cpu": 9}})
    assert assignment(world, start(world))["flavors"] == {"cpu": present}


def test_ordered_pack_and_spread(world):
    workers = [world.worker1, world.bare]
    start(world, world.queue([world.bare]), cpu=16, pods=2)
    start(world, world.queue(workers), on=world.worker1, cpu=1)
    start(world, world.queue(workers, placement="Pack"), on=world.bare, cpu=1)
    start(world, world.queue(workers[::-1], placement="Spread"), on=world.worker1, cpu=1)


def test_the_preferred_worker_fills_first_and_a_new_one_takes_the_rest(world):
    world.nodes(world.bare, EIGHT_GPUS)
    name = world.queue([world.bare])
    start(world, gpu=7)
    waiting = hold(world, gpu=2)
    edit(world, kinds.MULTIKUEUE_CONFIG.new(name), clusters=[world.bare.name, world.worker1.name])
    world.wait_copy(waiting, world.worker1)
    start(world, on=world.bare, gpu=1)
    start(world, on=world.worker1, gpu=1)


def test_a_pin_narrows_the_list_and_never_widens_it(world):
    world.queue([world.worker1, world.bare])
    pinned = {PIN: world.bare.name}
    start(world, on=world.bare, gpu=8, pods=2, annotations=pinned)
    hold(world, why=world.bare.name, gpu=1, annotations=pinned)
    outside = hold(world, why=world.worker2.name, annotations={PIN: world.worker2.name})
    world.manager.annotate(outside, {PIN: world.worker1.name})
    world.wait_copy(outside, world.worker1)


def test_victims_are_on_one_worker_and_only_when_needed(world):
    for worker in (world.worker1, world.worker2):
        world.nodes(worker, EIGHT_GPUS)
    world.queue(preemption=PREEMPTS)
    small = [start(world, gpu=4) for _ in range(4)]
    for job in small:
        world.wait_running(job)
    homes = [world.wait_copy(job).cluster for job in small]
    urgent = priority(world, 9)
    too_large = hold(world, gpu=8, pods=2, labels=urgent)
    assert all(is_admitted(world, job) for job in small)
    world.manager.delete(too_large)

    taken = world.wait_running(world.job(gpu=8, labels=urgent)).cluster
    assert [bool(evictions(world, job)) for job in small] == [home is taken for home in homes]
    edit(world, kinds.MULTIKUEUE_CONFIG.new(small[0]["metadata"]["labels"][objects.QUEUE_LABEL]),
         clusters=[world.worker1.name, world.worker2.name, world.bare.name])
    for job in small:
        world.wait_copy(job)
    start(world, on=world.bare, gpu=4, labels=urgent)
    assert sum(sum(evictions(world, job).values()) for job in small) == 2


def test_what_preemption_frees_is_held_for_the_preemptor(world):
    world.nodes(world.worker1, EIGHT_GPUS)
    other = world.queue([world.worker1])
    world.queue([world.worker1], preemption=PREEMPTS)
    victims = [world.job(gpu=4), world.job(gpu=4, script=Script(seconds=FOREVER, stop_seconds=2))]
    for job in victims:
        world.wait_running(job)
    lurker = hold(world, other, gpu=4)
    world.wait_running(world.job(gpu=8, labels=priority(world, 9)))
    assert not world.ledger.runs(lurker) and all(len(world.ledger.runs(job)) == 1 for job in victims)


def test_a_waiting_job_says_why_and_is_not_rewritten_for_amounts(world):
    small, large = world.flavor(), world.flavor()
    world.nodes(world.bare, {"cpu": 4})
    world.nodes(world.worker1, {"cpu": 6})
    world.queue([world.bare, world.worker1], flavors={small: {"cpu": 2}, large: {"cpu": 50}})
    job = hold(world, cpu=7)
    message = world.wait_pending(job)
    assert all(part in message for part in (small, large, world.bare.name, world.worker1.name, "7"))
    world.wait_event(job, message=world.bare.name)
    version = world.workload(job)["metadata"]["resourceVersion"]
    world.finish(start(world, cpu=3))
    assert world.workload(job)["metadata"]["resourceVersion"] == version


def test_a_worker_whose_nodes_are_unreadable_counts_as_having_room(world):
    world.queue([world.bare])
    job = hold(world, gpu=64)
    proxy = FaultProxy(world.bare)
    try:
        proxy.on("GET", "/nodes$").answer(403, "nodes is forbidden", "Forbidden")
        world.davit.start_agent(world.bare, proxy=proxy)
        world.wait_copy(job)
    finally:
        world.davit.start_agent(world.bare)
        proxy.close()


@pytest.mark.davit(config={"davit": {"startDeadline": "3s", "starvationTimeout": "1s"}})
class TestDeadlines:
    def test_an_elastic_worker_takes_jobs_before_its_nodes_exist(self, world):
        for worker in (world.worker1, world.worker2):
            world.nodes(worker)
            world.manager.annotate(world.davit.cluster_object(worker), {"davit.dev/elastic": f"{GPU}=16,cpu=64"})
        world.queue([world.worker1, world.worker2])
        hold(world, gpu=8, pods=3)
        job = start(world, on=world.worker1, gpu=8)
        assert len(world.copies(job)) == 1
        world.worker2.add_node("grown", gpu=8)
        world.wait_running(job, on=world.worker2)
        assert world.ledger.runs(job)[:2] == ["worker1", "worker2"]

    def test_pods_that_are_not_scheduled_in_time_are_tried_elsewhere(self, world):
        world.queue([world.bare, world.worker1])
        job = start(world, on=world.bare)
        world.wait_running(job, on=world.worker1)
        assert world.ledger.runs(job)[:2] == [world.bare.name, world.worker1.name]
        world.wait_event(job, message=world.bare.name)

    def test_small_jobs_do_not_starve_a_large_one(self, world):
        world.nodes(world.worker1, EIGHT_GPUS)
        world.queue([world.worker1])
        stream = [world.job(gpu=4)]
        world.wait_running(stream[0])
        large = hold(world, gpu=8)
        # Each small job ends only after the next has had its chance, so the node is never empty by itself.
        while not world.copies(large):
            assert len(stream) < 10
            stream.append(world.job(gpu=4))
            eventually(lambda: condition(world.workload(stream[-1]), "QuotaReserved"))
            world.finish(stream[-2])
            eventually(lambda: world.copies(large) or world.copies(stream[-1]))
        assert not world.ledger.runs(stream[-1])


@pytest.mark.davit(config={"multiKueue": {"dispatcherName": "example.com/mine"}})
def test_an_external_dispatcher_nominates_the_workers(world):
    world.queue([world.worker1, world.bare])
    job = world.job()
    workload = world.workload(job)
    world.wait_condition(workload, "QuotaReserved")
    world.manager.patch(workload, {"status": {"nominatedClusterNames": [world.worker2.name]}}, "status")
    consistently(lambda: not world.copies(job), seconds=0.5)
    world.manager.patch(workload, {"status": {"nominatedClusterNames": [world.bare.name]}}, "status")
    world.wait_copy(job, world.bare)
    assert status(world, job)["clusterName"] == world.bare.name and not status(world, job).get("nominatedClusterNames")
