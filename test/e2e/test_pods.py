"""Plain Pods and pod groups, with workers and without."""

import pytest

from harness import eventually
from harness.pods import (KUEUE, copies_of, is_ready, pod_manifest, submit_pod, wait_phase, wait_usage, where)
from localfleet import kinds
from localfleet.client import ApiError
from localfleet.cluster import GPU
from localfleet.kinds import condition
from localfleet.simulated_pod import PREFIX, Script
from test_topology import RACK, racks, topology_queue

PREEMPTS = {"withinClusterQueue": "LowerPriority"}


def urgent(world):
    name = world.name("urgent")
    world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(name, value=100))
    return {KUEUE + "priority-class": name}


def end(world, pod, exit_code=0):
    """By an edit of the original, which must reach the copy."""
    world.manager.annotate(pod, {PREFIX + "seconds": "0", PREFIX + "exit-code": str(exit_code)})


def test_a_pod_shows_its_copy_but_never_its_address(world):
    queue = world.queue([world.worker1], quota={GPU: 2})
    pod = submit_pod(world, queue, "step", gpu=2)
    wait_phase(world.manager, pod, "Running")
    second = submit_pod(world, queue, "next", gpu=1, script=Script(seconds=0))
    world.wait_pending(second, "insufficient unused quota")
    copy = copies_of(world)[0]
    world.worker1.patch(copy.obj, {"status": {"podIP": "10.1.2.3", "podIPs": [{"ip": "10.1.2.3"}],
                                              "message": "addressed"}}, "status")
    shown = eventually(lambda: (now := world.manager.refresh(pod))["status"].get("message") and now, "the new status")
    assert is_ready(shown) and "10.1.2.3" not in str(shown) and "nodeName" not in shown["spec"]
    assert {"name": KUEUE + "admission"} in shown["spec"]["schedulingGates"]
    assert " Running " in world.manager.kubectl("get", "pod", "step", "-n", world.ns).stdout

    world.davit.restart()
    end(world, pod, 3)
    failed = wait_phase(world.manager, pod, "Failed")
    assert failed["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    world.wait_condition(world.workload(pod), "Finished", reason="Failed", message="main exited with 3")
    wait_phase(world.manager, second, "Succeeded")
    eventually(lambda: not world.manager.refresh(pod)["metadata"].get("finalizers"), "its finalizer to go")
    assert len(world.ledger.pods(pod)) == 1 and len(copies_of(world)) == 2


def test_a_pod_that_ran_ends_with_its_eviction_and_one_that_did_not_moves(world):
    queue = world.queue(quota={GPU: 2}, placement="Ordered", preemption=PREEMPTS)
    ran = submit_pod(world, queue, "ran", gpu=1, script=Script(seconds=float("inf"), stop_exit_code=0))
    pulling = submit_pod(world, queue, "pulling", gpu=1, script=Script(waiting="ContainerCreating"))
    wait_phase(world.manager, ran, "Running")
    world.wait_condition(pulling, "PodScheduled")
    world.manager.annotate(world.davit.cluster_object(world.worker1), {"davit.dev/state": "Draining"})
    failed = wait_phase(world.manager, ran, "Failed")
    assert failed["status"]["reason"] == "WorkerDraining" and condition(failed, "DisruptionTarget", "True")
    world.wait_condition(pulling, "PodScheduled", message="worker2")
    world.manager.annotate(world.davit.cluster_object(world.worker1), {"davit.dev/state": None})
    assert [entry.cluster.name for entry in world.ledger.pods(ran)] == ["worker1"]

    world.manager.annotate(pulling, {PREFIX + "waiting": "", PREFIX + "seconds": "inf"})
    wait_phase(world.manager, pulling, "Running")
    winner = submit_pod(world, queue, "winner", gpu=2, labels=urgent(world))
    wait_phase(world.manager, winner, "Running")
    assert world.manager.refresh(pulling)["status"]["reason"] == "Preempted"

    copy = next(each for each in copies_of(world) if each.obj["metadata"]["name"] == "winner")
    copy.cluster.delete(copy.obj)
    assert wait_phase(world.manager, winner, "Failed")["status"]["reason"] == "CopyLost"
    wait_usage(world, queue, GPU, 0)


@pytest.mark.parametrize("dispatched", [True, False], ids=["with-workers", "without"])
def test_a_group_starts_whole_and_takes_a_replacement(world, dispatched):
    queue = world.queue(None if dispatched else [], quota={GPU: 8})
    group = ("ranks", 3)
    pods = [submit_pod(world, queue, f"rank-{index}", group=group, gpu=2) for index in range(2)]
    world.wait_event(pods[0], "ErrWorkloadCompose", "has 2 Pods that can run, of the 3")
    assert not world.manager.list(kinds.WORKLOAD, world.ns)
    pods.append(submit_pod(world, queue, "driver", group=group, gpu=1))
    for pod in pods:
        wait_phase(world.manager, pod, "Running")
    assert len(set(where(world).values())) == dispatched
    workload = world.manager.get(kinds.WORKLOAD, "ranks", world.ns)
    assert sorted(each["count"] for each in workload["spec"]["podSets"]) == [1, 2]
    extra = submit_pod(world, queue, "extra", group=group, gpu=2)
    eventually(lambda: not world.manager.exists(extra), "the Pod in excess to go")

    end(world, pods[0])
    end(world, pods[1], 1)
    wait_phase(world.manager, pods[1], "Failed")
    wait_usage(world, queue, GPU, 3)
    world.manager.delete(pods[0])  # Its success must still count.
    world.davit.restart()
    greedy = submit_pod(world, queue, "greedy", group=group, gpu=4, annotations={
        KUEUE + "role-hash": pods[1]["metadata"]["annotations"][KUEUE + "role-hash"]})
    world.wait_event(greedy, "OutOfSync")
    world.manager.delete(greedy)
    again = submit_pod(world, queue, "rank-1-again", group=group, gpu=2, script=Script(seconds=0))
    wait_phase(world.manager, again, "Succeeded")
    end(world, pods[2])
    world.wait_condition(workload, "Finished", reason="Succeeded", message="3/3")
    eventually(lambda: not world.manager.exists(pods[0]), "the deleted Pod to be let go")

    anew = submit_pod(world, queue, "anew", group=("ranks", 1), script=Script(seconds=0))
    wait_phase(world.manager, anew, "Succeeded")


def test_without_workers_a_pod_gets_its_flavor_and_is_deleted_when_preempted(world):
    world.nodes(world.manager, {"gpu": 8}, {"gpu": 8, "labels": {"pool": "b"}})
    queue = world.queue([], flavors={world.flavor(nodeLabels={"pool": "b"}): {"cpu": 10, GPU: 2}}, preemption=PREEMPTS)
    victim = submit_pod(world, queue, "victim", gpu=2, script=Script(seconds=float("inf"), stop_seconds=30))
    assert wait_phase(world.manager, victim, "Running")["spec"]["nodeName"] == "node-1"
    winner = submit_pod(world, queue, "winner", gpu=2, labels=urgent(world))
    world.wait_condition(victim, "TerminationTarget", reason="Preempted")
    eventually(lambda: world.manager.refresh(victim)["metadata"].get("deletionTimestamp"), "its deletion")
    assert world.manager.refresh(winner)["spec"]["schedulingGates"]
    world.manager.annotate(victim, {PREFIX + "stop-seconds": "0"})
    wait_phase(world.manager, winner, "Running")
    assert not world.manager.exists(victim) or world.manager.refresh(victim)["status"]["phase"] == "Failed"


def test_a_pod_cannot_leave_its_quota_and_others_never_meet_the_manager(world):
    queue = world.queue([world.worker1], quota={GPU: 1}, name="default")
    for wrong, field in [({"nodeName": "node-0"}, "spec.nodeName"),
                         ({"labels": {KUEUE + "pod-group-name": "g"}}, "pod-group-total-count"),
                         ({"group": ("g", 501)}, "from 1 to 500"), ({"group": ("G_", 2)}, "pod-group-name"),
                         ({"labels": {"davit.dev/attempt": "x"}}, "davit.dev/attempt")]:
        with pytest.raises(ApiError, match=field):
            submit_pod(world, queue, "wrong", **wrong)
    waiting = submit_pod(world, queue, "waiting", gpu=2)
    for patch, field in [({"spec": {"schedulingGates": None}}, "only Davit removes"),
                         ({"metadata": {"labels": {KUEUE + "managed": None}}}, "managed"),
                         ({"metadata": {"annotations": {"davit.dev/dependencies": "v1 secrets/a"}}}, "dependencies")]:
        with pytest.raises(ApiError, match=field):
            world.manager.patch(waiting, patch)
    # A Job's Pods are queued with it, whatever their template's labels say.
    local = world.queue([])
    manifest = world.job_manifest(local)
    manifest["spec"]["template"]["metadata"]["labels"] = {KUEUE + "queue-name": local}
    job = world.manager.create(manifest)
    eventually(lambda: world.manager.refresh(job)["status"].get("ready"), "the Job's Pod to run")
    assert len(world.manager.list(kinds.WORKLOAD, world.ns)) == 2

    world.davit.stop()
    unlabelled = submit_pod(world, None, "unlabelled")
    assert "schedulingGates" not in unlabelled["spec"]
    world.manager.annotate(waiting, {"example.com/note": "edited while no manager is up"})
    with pytest.raises(ApiError, match="failed calling webhook"):
        submit_pod(world, queue, "labelled")
    world.davit.start()
    assert "schedulingGates" not in submit_pod(world, None, "still-unlabelled")["spec"]

    world.davit.restart(config={"davit": {"manageUnlabelledPods": True}})
    trial = pod_manifest(world, None, "defaulted")
    eventually(lambda: world.manager.request("POST", kinds.POD.path(world.ns) + "?dryRun=All", trial)
               .json["metadata"].get("labels", {}).get(KUEUE + "queue-name") == "default", "the default queue")
    assert "schedulingGates" not in world.manager.refresh(unlabelled)["spec"]


def test_pods_land_in_one_rack_and_beside_their_originals(world):
    """The manager cluster is the worker here, and the first worker refuses Pods."""
    world.resource_quota(world.worker1, {"pods": 0})
    racks(world, world.manager, a1=1, a2=2)
    racks(world, world.worker1, b1=2)
    world.davit.register(world.manager)
    world.davit.enable_extra("local-topology")
    rack = {KUEUE + "podset-required-topology": RACK}
    for workers in ([world.worker1, world.manager], []):
        queue = topology_queue(world, workers, placement="Ordered")
        pods = [submit_pod(world, queue, f"{queue}-{index}", group=(queue, 2), gpu=8, annotations=rack)
                for index in range(2)]
        for pod in pods:
            wait_phase(world.manager, pod, "Running")
        members = world.manager.list(kinds.POD, world.ns, f"{KUEUE}pod-group-name={queue}")
        bound = [pod["spec"]["nodeName"] for pod in members if "nodeName" in pod["spec"]]
        assert sorted(bound) == ["a2-0", "a2-1"]
        for pod in pods:
            end(world, pod)
        world.wait_condition(world.manager.get(kinds.WORKLOAD, queue, world.ns), "Finished", reason="Succeeded")
