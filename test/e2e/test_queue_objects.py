"""Conditions, counters, finalizers and webhooks of the queue objects."""

import pytest

from harness import MANAGED_BY, ApiError, condition, consistently, eventually, kinds, objects
from queueing import (amounts, cluster_queue, edit, hold, is_admitted, local_queue, outside_check, start,
                      wait_counters)

IN_USE = "kueue.x-k8s.io/resource-in-use"


def test_each_missing_link_is_named_until_it_is_there(world):
    name, create = world.name("queue"), world.manager.create
    local = world.local_queue(name, name, wait=False)
    world.wait_condition(local, "Active", "False", "ClusterQueueDoesNotExist", name)
    queue = create(objects.cluster_queue(name, {name: {"cpu": 1}}, [name]))
    world.wait_condition(queue, "Active", "False", "FlavorNotFound", f"ResourceFlavor {name}")
    world.wait_condition(local, "Active", "False", "ClusterQueueIsInactive", f"ResourceFlavor {name}")
    create(kinds.RESOURCE_FLAVOR.new(name))
    world.wait_condition(queue, "Active", "False", "AdmissionCheckNotFound")
    config, check = objects.dispatch_check(name, ["nowhere"])
    create(check)
    world.wait_condition(check, "Active", "False", "BadConfig", f"MultiKueueConfig {name} does not exist")
    world.wait_condition(queue, "Active", "False", "AdmissionCheckInactive")
    create(config)
    world.wait_condition(check, "Active", "False", "NoUsableClusters", "nowhere does not exist")
    job = hold(world, why="nowhere")

    edit(world, config, clusters=["nowhere", world.bare.name])
    world.wait_condition(check, "Active", "True", "SomeActiveClusters", "nowhere")
    world.wait_condition(queue, "Active", "True", "Ready")
    world.wait_condition(local, "Active", "True", "Ready")
    world.wait_copy(job, world.bare)
    edit(world, config, clusters=[world.bare.name, *(f"later-{index}" for index in range(255))])
    world.wait_condition(check, "Active", "True", "SomeActiveClusters", "and 247 more")
    edit(world, config, clusters=[world.bare.name])
    world.wait_condition(check, "Active", "True", "Active")


def test_a_job_may_come_before_the_manager_has_heard_of_its_queue(world):
    proxy = world.davit.proxy_manager()
    proxy.pause_watches("/(localqueues|clusterqueues|admissionchecks)$")
    world.queue([world.bare], wait=False)
    job = world.job()
    assert job["spec"]["managedBy"] == MANAGED_BY
    proxy.resume_watches()
    world.wait_copy(job)


def test_a_queue_takes_one_dispatch_check_for_all_flavors(world):
    other = world.queue([world.bare])
    first, second = world.flavor(), world.flavor()
    name = world.queue([world.bare], flavors={first: {"cpu": 1}, second: {"cpu": 1}}, checks=[other], wait=False)
    queue = cluster_queue(world, name)
    world.wait_condition(queue, "Active", "False", "MultipleMultiKueueAdmissionChecks")
    edit(world, queue, admissionChecksStrategy={"admissionChecks": [{"name": name, "onFlavors": [first]}]})
    world.wait_condition(queue, "Active", "False", "MultiKueueAdmissionCheckAppliedPerFlavor")


@pytest.mark.slow
def test_losing_every_worker_evicts_nothing(world):
    name = world.queue([world.bare])
    job = start(world)
    world.davit.isolate(world.bare)
    world.wait_condition(cluster_queue(world, name), "Active", "False", "AdmissionCheckInactive", timeout=60)
    waiting = hold(world, why=world.bare.name)
    assert is_admitted(world, job)
    world.davit.heal()
    world.wait_copy(waiting)
    assert world.ledger.runs(job) == [world.bare.name]


def test_counters_and_usage_follow_the_jobs(world):
    flavor, cohort, check = world.flavor(), world.name("cohort"), outside_check(world)
    checked = world.queue([world.bare], flavors={flavor: {"cpu": 3}}, cohortName=cohort, checks=[check])
    name = world.queue([world.bare], flavors={flavor: {"cpu": 2}}, cohortName=cohort)
    queue, local = cluster_queue(world, name), local_queue(world, name)
    wait_counters(world, queue, 0, 0, 0)
    job = start(world, cpu="3500m")
    world.job(checked, cpu=1)
    hold(world, cpu=9)

    found = wait_counters(world, queue, 1, 1, 1)
    assert amounts(found, "flavorsUsage") == {"name": "cpu", "total": "3500m", "borrowed": "1500m"}
    assert amounts(wait_counters(world, local, 1, 1, 1), "flavorsUsage") == {"name": "cpu", "total": "3500m"}
    found = wait_counters(world, cluster_queue(world, checked), 0, 1, 0)
    assert (amounts(found, "flavorsReservation")["total"], amounts(found, "flavorsUsage")["total"]) == ("1", "0")

    world.manager.patch(queue, {"status": {"pendingWorkloads": 77}}, "status")
    wait_counters(world, queue, 1, 1, 1)
    world.finish(job)
    assert amounts(wait_counters(world, local, 1, 0, 0), "flavorsReservation")["total"] == "0"


def test_a_restart_rewrites_no_queue_object(world):
    name = world.queue([world.bare], quota={"cpu": 1})
    running = start(world, cpu=1)
    hold(world, cpu=1)
    for queue in (cluster_queue(world, name), local_queue(world, name)):
        wait_counters(world, queue, 1, 1, 1)
    proxy = world.davit.proxy_manager()
    world.davit.leader()
    consistently(lambda: not proxy.writes("/(clusterqueues|localqueues|admissionchecks|resourceflavors)/"), seconds=2)
    world.finish(running)
    wait_counters(world, cluster_queue(world, name), 0, 1, 1)


def test_objects_in_use_outlive_their_deletion(world):
    flavor = world.flavor()
    name = world.queue([world.bare], flavors={flavor: {"cpu": 4}})
    job = start(world)
    held = [world.manager.get(kinds.RESOURCE_FLAVOR, flavor), world.manager.get(kinds.ADMISSION_CHECK, name),
            cluster_queue(world, name)]
    for obj in held:
        eventually(lambda: IN_USE in world.manager.refresh(obj)["metadata"]["finalizers"])
        world.manager.delete(obj)
    world.wait_condition(held[-1], "Active", "False", "Terminating")
    hold(world, why="being deleted")
    assert all(map(world.manager.exists, held)) and is_admitted(world, job)
    world.finish(job)
    eventually(lambda: not any(map(world.manager.exists, held)))


def refusal(call, *args):
    with pytest.raises(ApiError) as caught:
        call(*args)
    return caught.value.message


def test_invalid_objects_are_refused_with_the_field_named(world):
    create, name = world.manager.create, world.queue([world.bare])
    for quota in (-1, "lots"):
        assert "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota" in refusal(
            create, objects.cluster_queue("bad", {"f": {"cpu": quota}}, []))
    groups = [objects.resource_group({"f": {resource: 1}}) for resource in ("cpu", "memory")]
    assert "flavor f is listed twice" in refusal(create, kinds.COHORT.new("bad", spec={"resourceGroups": groups}))
    assert "spec.queueingStrategy" in refusal(create, kinds.CLUSTER_QUEUE.new("bad", spec={"queueingStrategy": "x"}))
    assert "spec.nodeLabels" in refusal(create, kinds.RESOURCE_FLAVOR.new("bad", spec={"nodeLabels": {"a b": ""}}))
    assert "Ordered, Pack, Spread" in refusal(create, objects.dispatch_check("bad", ["a"], "Random")[0])
    assert "spec.clusters" in refusal(create, objects.dispatch_check("bad", [f"w{n}" for n in range(257)])[0])
    assert "davit.dev/state" in refusal(create, objects.multikueue_cluster("bad", {"davit.dev/state": "Down"}))
    assert "spec.clusterQueue" in refusal(edit_as(world, clusterQueue="other"), local_queue(world, name))
    assert "spec.controllerName" in refusal(edit_as(world, controllerName="example.com/other"),
                                            world.manager.get(kinds.ADMISSION_CHECK, name))


def edit_as(world, **spec):
    return lambda obj: edit(world, obj, **spec)


def test_invalid_objects_stored_behind_the_webhook_are_inactive(world):
    create, flavor = world.manager.create, world.flavor()
    good = world.queue([world.bare])
    world.davit.stop()
    negative = create(objects.cluster_queue(world.name("queue"), {flavor: {"cpu": -1}}, []))
    cohort = create(kinds.COHORT.new(
        world.name("cohort"), spec={"resourceGroups": [objects.resource_group({flavor: {"cpu": "many"}})]}))
    member = create(objects.cluster_queue(world.name("queue"), {flavor: {"cpu": 1}}, [],
                                          cohortName=cohort["metadata"]["name"]))
    world.davit.start()
    world.wait_condition(negative, "Active", "False", "InvalidSpec", "resources[0].nominalQuota: -1")
    for obj in (cohort, member):
        world.wait_condition(obj, "Active", "False", "InvalidCohort", 'resources[0].nominalQuota: "many"')
    start(world, good)
    edit(world, cohort, resourceGroups=None)
    world.wait_condition(member, "Active")


def test_a_cohort_cycle_stops_the_queues_below_it(world):
    low, high = world.name("cohort"), world.name("cohort")
    world.manager.create(kinds.COHORT.new(low, spec={"parentName": high}))
    reply = world.manager.submit(kinds.COHORT.new(high, spec={"parentName": low}))
    name = world.queue([world.bare], cohortName=low, wait=False)
    world.wait_condition(cluster_queue(world, name), "Active", "False", "CohortCycle", f"{low} > {high} > {low}")
    job = hold(world, why="spec.parentName")
    closing = world.manager.request("PATCH", kinds.path_of(reply.json) + "?dryRun=All", {"spec": {"parentName": high}},
                                    {"Content-Type": "application/merge-patch+json"})
    assert any("cycle" in warning for warning in closing.warnings)
    edit(world, reply.json, parentName=None)
    world.wait_copy(job)


def test_unimplemented_fields_are_kept_warned_of_and_named(world):
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    queue = cluster_queue(world, world.queue([world.bare], admissionScope=scope))
    assert queue["spec"]["admissionScope"] == scope and queue["spec"]["queueingStrategy"] == "BestEffortFIFO"
    assert world.manager.submit({**queue, "metadata": {"name": "other"}}, dry_run=True).warnings == [
        "spec.admissionScope.admissionMode has no effect until the manager's configuration has admissionFairSharing"]
    world.wait_condition(queue, "FieldsIgnored", message="spec.admissionScope.admissionMode")
    edit(world, queue, admissionScope=None)
    eventually(lambda: not condition(world.manager.refresh(queue), "FieldsIgnored"))


def test_a_tenant_can_neither_edit_a_reservation_nor_forge_one(world):
    name = world.queue([world.bare], quota={"cpu": 2})
    running, waiting = world.workload(start(world, cpu=2)), world.workload(hold(world, cpu=2))
    tenant = world.user({"apiGroups": ["kueue.x-k8s.io"], "resources": ["workloads", "workloads/status"],
                         "verbs": ["*"]}).client
    eventually(lambda: tenant.answers(kinds.path_of(running)))
    admission = running["status"]["admission"]
    moved = {**admission["podSetAssignments"][0], "topologyAssignment": {"levels": ["rack"], "slices": [
        {"domainCount": 1, "podCounts": {"universal": 1}, "valuesPerLevel": [{"universal": "r1"}]}]}}
    smaller = [{**running["spec"]["podSets"][0], "count": 0}]
    passed = [{"name": name, "state": "Ready", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]
    for workload, change, subresource, field in [
            (running, {"spec": {"podSets": smaller}}, "", "spec.podSets"),
            (running, {"spec": {"queueName": "other"}}, "", "spec.queueName"),
            (running, {"metadata": {"annotations": {"davit.dev/started": "x"}}}, "", "davit.dev/started"),
            (running, {"status": {"admission": {"podSetAssignments": []}}}, "status", "status.admission"),
            (running, {"status": {"admission": {"podSetAssignments": [moved]}}}, "status", "status.admission"),
            (running, {"status": {"unhealthyNodes": [{"name": "a"}]}}, "status", "status.unhealthyNodes"),
            (running, {"status": {"clusterName": "worker1"}}, "status", "status.clusterName"),
            (running, {"status": {"reclaimablePods": [{"name": "main", "count": 1}]}}, "status", "reclaimablePods"),
            (waiting, {"status": {"admission": admission}}, "status", "status.admission"),
            (waiting, {"status": {"admissionChecks": passed}}, "status", "MultiKueue check")]:
        assert field in refusal(tenant.patch, workload, change, subresource)
    assert tenant.patch(running, {"spec": {"active": False}})["spec"]["active"] is False
    world.wait_condition(waiting, "Admitted")


def test_another_controllers_workload_is_defaulted_admitted_and_finished(world):
    name = world.queue([], quota={"cpu": 1})
    spec = {"queueName": name, "podSets": [{"template": objects.pod_template(cpu=1)}]}
    first = world.manager.create(kinds.WORKLOAD.new("first", world.ns, spec=spec))
    assert first["spec"]["active"] and (first["spec"]["podSets"][0]["name"], first["spec"]["podSets"][0]["count"]) == \
        ("main", 1)
    world.wait_condition(first, "Admitted")
    spec["preemptionGates"] = [{"name": "later"}]
    second = world.manager.create(kinds.WORKLOAD.new("second", world.ns, spec=spec))
    world.wait_condition(second, "FieldsIgnored", message="spec.preemptionGates")
    world.wait_condition(second, "QuotaReserved", "False")
    finished = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z"}
    world.manager.update(first, lambda now: now["status"]["conditions"].append(finished), "status")
    world.wait_condition(second, "Admitted")


def test_kubectl_shows_queues_by_their_short_names(world):
    name = world.queue([world.bare])
    job = start(world)
    assert world.manager.refresh(job)["spec"]["managedBy"] == MANAGED_BY
    wait_counters(world, cluster_queue(world, name), 0, 1, 1)
    rows = [line.split() for line in world.manager.kubectl("get", "cq,kwl", "-n", world.ns).stdout.splitlines()]
    assert rows[1][1:5] == ["0", "1", "True", "Ready"]
    assert rows[-1][1:5] == [name, name, world.bare.name, "True"]


def test_a_typed_client_updates_its_workload_and_releases_it_by_applying(world):
    name = world.queue([], quota={"memory": "1G"})
    pod = {"hostNetwork": False, "containers": [{"name": "c", "resources": {"requests": {"memory": "1000000000"}}}]}
    first, second = [kinds.WORKLOAD.new(each, world.ns, spec={
        "queueName": name, "podSets": [{"template": {"spec": pod}}]}) for each in ("first", "second")]
    world.wait_condition(first := world.manager.create(first), "Admitted")
    world.wait_event(second := world.manager.create(second), "Pending", "memory")
    assert world.manager.refresh(second)["status"]["resourceRequests"][0]["resources"].keys() == {"memory"}

    def deactivate(now):
        now["spec"]["active"] = False
        now["spec"]["podSets"][0]["template"] = {"metadata": {}, "spec": {
            "containers": [{"name": "c", "resources": {"requests": {"memory": "1G"}}}]}}

    world.manager.update(first, deactivate)
    world.wait_event(first, "EvictedDueToDeactivated")
    consistently(lambda: "admission" in world.manager.refresh(first)["status"])
    released = [{"type": each, "status": "False", "reason": "Pending", "message": "",
                 "lastTransitionTime": "2026-01-01T00:00:00Z"} for each in ("QuotaReserved", "Admitted")]
    world.manager.request("PATCH", kinds.path_of(first, "status") + "?fieldManager=other&force=true",
                          kinds.WORKLOAD.new("first", world.ns, status={"conditions": released}),
                          {"Content-Type": "application/apply-patch+yaml"})
    world.wait_condition(second, "Admitted")


def test_a_queue_that_is_resumed_admits_by_priority(world):
    name = world.queue([], quota={"cpu": 1})
    queue = cluster_queue(world, name)
    edit(world, queue, stopPolicy="Hold")
    world.wait_condition(queue, "Active", "False")
    spec = {"queueName": name, "podSets": [{"template": objects.pod_template(cpu=1)}]}
    waiting = [world.manager.create(kinds.WORKLOAD.new(f"w{rank}", world.ns, spec={**spec, "priority": rank}))
               for rank in range(80)]
    wait_counters(world, queue, len(waiting), 0, 0)
    edit(world, queue, stopPolicy="None")
    world.wait_condition(waiting[-1], "Admitted")
