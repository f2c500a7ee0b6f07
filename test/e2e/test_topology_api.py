"""Topology objects and annotations, jobs from before them, and topology on the manager cluster's own nodes."""

import pytest

from harness import ApiError, Kind, condition, eventually, kinds
from harness.hyperjobs import hyperjob, replicated, task
from harness.leftovers import ADOPTED, Leftovers, workload_crd
from queueing import assignment, evictions, priority
from racks import (BLOCK, HOST, INDEX, K, POOL, PREFERRED, RACK, REQUIRED, asking, in_one_rack, nodes_by_rank,
                   racked_queue, racks, topology)


def refusal(call, *args, **options):
    with pytest.raises(ApiError) as caught:
        call(*args, **options)
    return caught.value.message


def test_a_topology_is_checked_awaited_and_kept_while_a_flavor_names_it(world):
    manager, name = world.manager, world.name("racks")
    assert "spec.levels[0].nodeLabel" in refusal(manager.create, topology(name, HOST, RACK))
    assert "spec.nodeLabels" in refusal(world.flavor, topologyName=name)
    assert "spec.topologyName" in refusal(world.flavor, topologyName="No Name", nodeLabels=POOL)
    flavor = kinds.RESOURCE_FLAVOR.new(world.flavor(topologyName=name, nodeLabels=POOL))
    queue = kinds.CLUSTER_QUEUE.new(world.queue([world.bare], flavors={flavor["metadata"]["name"]: {"cpu": 1}},
                                                wait=False))
    world.wait_condition(queue, "Active", "False", "TopologyNotFound", name)

    # Its level cannot be judged yet.
    early = manager.create(asking(world.job_manifest(), {REQUIRED: BLOCK}))
    world.wait_pending(early, f"Topology {name}")
    stored = manager.create(topology(name, RACK))
    world.wait_condition(queue, "Active")
    world.wait_pending(early, BLOCK)
    assert manager.get(Kind(f"{K}v1beta1", "Topology"), name)["spec"] == stored["spec"]
    assert "spec.levels" in refusal(manager.patch, stored, topology(name, BLOCK, RACK))
    assert "spec.topologyName" in refusal(manager.patch, flavor, {"spec": {"topologyName": "other"}})

    eventually(lambda: manager.refresh(stored)["metadata"]["finalizers"])
    for obj in stored, early, queue:
        manager.delete(obj)
    eventually(lambda: not manager.exists(queue))
    assert manager.exists(stored)
    manager.delete(flavor)
    eventually(lambda: not manager.exists(stored))


def test_annotations_become_requests_or_are_refused_with_the_field_named(world):
    manager, plain = world.manager, world.queue([world.bare])
    queue = racked_queue(world, [world.bare])
    field = f"spec.template.metadata.annotations[{REQUIRED}]: "
    slices = {f"{K}podset-slice-required-topology": RACK, f"{K}podset-slice-size": "2"}
    split = {"completionMode": "Indexed", "annotations": {"davit.dev/split": "indexes"}}
    for manifest, words in [
            (asking(world.job_manifest(), {REQUIRED: "row"}), f"{field}row is not a topology level"),
            (asking(world.job_manifest(plain), {REQUIRED: RACK}), "none of its flavors has a topologyName"),
            (asking(world.job_manifest(pods=2), {REQUIRED: HOST, **slices}), f"{RACK} is wider"),
            (asking(world.job_manifest(pods=4, **split), slices), "podset-slice-size]")]:
        assert words in refusal(manager.create, manifest)
    parts = asking({"spec": task(2)}, {REQUIRED: "row"})["spec"]
    assert f"spec.replicatedJobs[0]: templateSpec.tasks[0].template.metadata.annotations[{REQUIRED}]" in refusal(
        manager.create, hyperjob(world, queue, replicated(parts)))
    assert "records each pod's node" in refusal(manager.create, hyperjob(world, queue, replicated(task(5000))))

    asking({"spec": parts}, {REQUIRED: RACK})
    for manifest, request in [
            (asking(world.job_manifest(pods=4), {PREFERRED: BLOCK, **slices}),
             {"preferred": BLOCK, "podSetSliceRequiredTopology": RACK, "podSetSliceSize": 2, "podIndexLabel": INDEX}),
            (asking(world.job_manifest(pods=4, **split), {REQUIRED: RACK}), {"required": RACK, "podIndexLabel": INDEX}),
            (hyperjob(world, queue, replicated(parts)), {"required": RACK})]:
        assert world.workload(manager.create(manifest))["spec"]["podSets"][0]["topologyRequest"] == request

    # A waiting job's Workload follows an edit, and a mere preference does not keep a job out of a plain queue.
    job = manager.create(asking(world.job_manifest(), {REQUIRED: RACK}))
    world.wait_pending(job)
    assert field in refusal(manager.patch, job, {"metadata": {"labels": {f"{K}queue-name": plain}}})
    manager.patch(job, {"spec": {"template": {"metadata": {"annotations": {REQUIRED: None, PREFERRED: RACK}}}}})
    eventually(lambda: world.workload(job)["spec"]["podSets"][0]["topologyRequest"]["preferred"] == RACK)
    manager.patch(job, {"metadata": {"labels": {f"{K}queue-name": plain}}})
    world.wait_copy(job)


def test_jobs_from_before_topology_and_from_multikueue_carry_on(world):
    worker = world.bare
    world.crds.install(worker, workload_crd())
    world.nodes(worker, *racks(a=1))
    plain, racked = Leftovers(world, world.queue([worker])), Leftovers(world, racked_queue(world, [worker]))
    plain.stop_davit()

    def submit(left):
        return left.submit(asking(world.job_manifest(left.queue), {REQUIRED: RACK}))

    def delay(job, state):
        world.manager.patch(job.workload, {"spec": {"podSets": [
            {**job.workload["spec"]["podSets"][0], "topologyRequest": {"required": RACK, "podIndexLabel": INDEX}}]}})
        world.manager.update(job.workload, lambda now: now["status"]["admission"]["podSetAssignments"][0].update(
            delayedTopologyRequest=state), "status")
        return job

    ignored, waiting, unrequested = submit(plain), submit(racked), submit(racked).run(worker)
    running, reserved = delay(submit(racked).run(worker), "Ready"), delay(submit(racked).reserve(), "Pending")
    sweep = world.manager.create(asking(world.job_manifest(
        plain.queue, completionMode="Indexed", annotations={"davit.dev/split": "indexes"}, suspend=True,
        managedBy=f"{K}multikueue"), {REQUIRED: RACK}))
    before = [world.manager.refresh(job.workload) for job in (unrequested, running)]
    world.davit.start()

    world.wait_copy(sweep)
    world.wait_copy(ignored.job)
    assert "topologyAssignment" not in assignment(world, ignored.job)
    for job in waiting, reserved:
        world.wait_copy(job.job)
        assert assignment(world, job.job)["topologyAssignment"]["levels"] == [HOST]
        assert assignment(world, job.job).get("delayedTopologyRequest") != "Pending"
    for job, was in zip((unrequested, running), before):
        world.wait_condition(job.workload, ADOPTED)
        now = world.workload(job.job)
        assert (now["spec"], now["status"]["admission"]) == (was["spec"], was["status"]["admission"])
        assert not condition(now, "Evicted") and worker.refresh(job.copy.obj)["spec"] == job.copy.obj["spec"]


def test_an_older_account_ignores_topology_as_before_and_doctor_says_so(world):
    manager, role = world.manager, world.manager.get(kinds.CLUSTER_ROLE, "davit-manager")
    queue = kinds.CLUSTER_QUEUE.new(racked_queue(world, [world.bare]))
    world.nodes(world.bare, *racks(a=1, b=1))
    manager.patch(role, {"rules": [{**rule, "resources": [each for each in rule["resources"] if each != "topologies"]}
                                   for rule in role["rules"]]})
    try:
        eventually(lambda: "may not read Topologies" in world.cli("doctor").stdout)
        world.davit.restart()
        world.wait_condition(queue, "FieldsIgnored", message="cannot read Topologies")
        reply = manager.submit(asking(world.job_manifest(pods=2, gpu=8), {REQUIRED: RACK}))
        assert f"{REQUIRED} has no effect" in reply.warnings[0]
        world.wait_copy(reply.json)
    finally:
        manager.patch(role, {"rules": role["rules"]})
        eventually(lambda: "Topologies" not in world.cli("doctor").stdout)
        world.davit.restart()
    eventually(lambda: not condition(manager.refresh(queue), "FieldsIgnored"))
    assert not condition(world.workload(reply.json), "Evicted")


def fail_node(manager, node):
    """Its Pods lose their finalizers first, so that the Job controller does not back off."""
    manager.delete(kinds.NODE.new(node))
    for pod in manager.list(kinds.POD, fields=f"spec.nodeName={node}"):
        manager.delete(manager.patch(pod, {"metadata": {"finalizers": None}}), gracePeriodSeconds=0)


def test_a_queue_without_workers_lands_ranks_in_one_rack_of_the_manager_cluster(world):
    manager = world.manager
    world.nodes(manager, *racks(a=2, b=3))
    racked_queue(world, [])
    # Another tenant's Pod leaves rack a one place short.
    other = world.job_manifest(gpu=4, pod={"nodeName": "a0"})["spec"]["template"]
    manager.create(kinds.POD.new("other", world.ns, annotations=other["metadata"]["annotations"], spec=other["spec"]))
    job = in_one_rack(world)
    world.wait_pending(job, "extras/local-topology.yaml")
    assert "may not watch nodes" in world.cli("doctor").stdout
    world.davit.enable_extra("local-topology")
    first, _, second, _ = nodes = nodes_by_rank(world, job)
    assert nodes == [first, first, second, second]
    [spare] = {"b0", "b1", "b2"} - {first, second}
    waiting = in_one_rack(world)
    world.wait_pending(waiting, "the best rack has 12 of 16")

    fail_node(manager, first)
    world.wait_event(job, "NodeReplaced", first)
    assert nodes_by_rank(world, job) == [spare, spare, second, second]
    assert not condition(world.workload(job), "Evicted")

    # Its template is its own again once it stops, and its room goes to the next job.
    manager.patch(job, {"spec": {"suspend": True}})
    assert set(nodes_by_rank(world, waiting)) == {spare, second}
    assert manager.refresh(job)["spec"]["template"] == job["spec"]["template"]


@pytest.mark.slow
def test_on_the_manager_cluster_a_job_outlasts_a_leader_and_moves_when_preempted_or_short_of_a_node(world):
    world.nodes(world.manager, *racks(a=2, b=2, c=1))
    world.davit.enable_extra("local-topology")
    racked_queue(world, [], preemption={"withinClusterQueue": "LowerPriority"})
    job = in_one_rack(world)
    first = nodes_by_rank(world, job)[0]
    world.davit.restart()
    fail_node(world.manager, first)
    world.wait_event(job, "NodeFailures", first)
    eventually(lambda: first[0] not in nodes_by_rank(world, job)[0], "it to run in the other rack")

    taken = set(nodes_by_rank(world, job))
    manifest = world.job_manifest(pods=2, gpu=8, completionMode="Indexed", labels=priority(world, 9))
    assert set(nodes_by_rank(world, world.manager.create(asking(manifest, {REQUIRED: RACK})))) == taken
    world.wait_pending(job, "the best rack has 8 of 16")
    assert evictions(world, job) == {"NodeFailures": 1, "Preempted": 1}
