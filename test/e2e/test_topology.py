"""Pods land where Davit put them, as judged by the real Job controller and kube-scheduler."""

import collections

import pytest

from harness import FOREVER, Script, consistently, eventually, kinds, pod_template
from harness.frameworks import wait_served
from harness.hyperjobs import Submitted, hyperjob, replicated, task
from harness.leftovers import workload_crd
from harness.world import AMPLE_QUOTA
from localfleet.simulated_pod import has_ended
from queueing import assignment, edit, evictions, priority

BLOCK, RACK, HOST = "example.com/block", "example.com/rack", "kubernetes.io/hostname"
REQUIRED = "kueue.x-k8s.io/podset-required-topology"
GATE = {"name": "kueue.x-k8s.io/topology"}
INDEX = "batch.kubernetes.io/job-completion-index"


def racks(world, worker, **sizes):
    """`a1=2` is rack 1 of block a, with the nodes a1-0 and a1-1 of 8 GPUs each."""
    world.nodes(worker, *({"name": f"{rack}-{index}", "gpu": 8, "labels": {BLOCK: rack[0], RACK: rack[1]}}
                          for rack, size in sizes.items() for index in range(size)))


def topology_queue(world, workers, levels=(BLOCK, RACK, HOST), **spec):
    name = world.name("topology")
    world.manager.create(kinds.TOPOLOGY.new(name, spec={"levels": [{"nodeLabel": level} for level in levels]}))
    flavor = world.flavor(topologyName=name, nodeLabels={"kubernetes.io/os": "linux"})
    return world.queue(workers, flavors={flavor: AMPLE_QUOTA}, **spec)


def in_one_rack(world, pods, gpu=8, **options):
    manifest = world.job_manifest(pods=pods, gpu=gpu, **{"completionMode": "Indexed", **options})
    manifest["spec"]["template"]["metadata"]["annotations"][REQUIRED] = RACK
    return world.manager.create(manifest)


def live(world, job):
    """By rank."""
    pods = [pod.obj for pod in world.pods(job)
            if not has_ended(pod.obj) and "deletionTimestamp" not in pod.obj["metadata"]]
    return sorted(pods, key=lambda pod: (pod["metadata"]["labels"]["job-name"], int(pod["metadata"]["labels"][INDEX])))


def landed(world, job, count, on=None, without="", timeout=30):
    """The nodes of its Pods by rank, once that many run."""
    def nodes():
        pods = live(world, job)
        found = [pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"]
        assert len(found) == len(pods) == count and without not in found, [pod["status"] for pod in pods]
        assert all(on in (None, pod.cluster) for pod in world.pods(job))
        return found

    return eventually(nodes, f"{count} running Pods of {job['metadata']['name']}", timeout)


def racks_of(nodes):
    return {node[:2] for node in nodes}


def spelled(index, roots, prefix="", suffix=""):
    return prefix + roots[index] + suffix


def assigned(world, job):
    """The stored domain of each rank, with its values joined."""
    domains = []
    for part in assignment(world, job)["topologyAssignment"]["slices"]:
        for index in range(part["domainCount"]):
            values = [level.get("universal") or spelled(index, **level["individual"])
                      for level in part["valuesPerLevel"]]
            counts = part["podCounts"]
            domains += ["".join(values)] * (counts.get("universal") or counts["individual"][index])
    return domains


def tenant(world, worker, node):
    """Another tenant's Pod takes all the node's GPUs."""
    spec = pod_template(Script(seconds=FOREVER), gpu=8, nodeName=node)
    return worker.create(kinds.POD.new(world.name("tenant"), world.ns, spec=spec["spec"],
                                       annotations=spec["metadata"]["annotations"]))


def collect(worker, pod):
    """As the controllers that take a dead node's Pods away, which the fleet lacks; but without the Job's back-off."""
    worker.patch(pod, {"metadata": {"finalizers": None}})
    worker.delete(pod)


def warnings(world, job):
    return {event["reason"] for event in world.events(job) if event["type"] == "Warning"}


def test_eight_small_jobs_share_one_node_and_a_users_own_spread_wins(world):
    worker = world.worker1
    world.nodes(worker, *[{"gpu": 8}] * 4)
    world.queue([worker])
    jobs = [world.job(gpu=1, cpu=4, completionMode="Indexed") for _ in range(8)]
    packed = {node for job in jobs for node in landed(world, job, 1)}
    assert len(packed) == 1

    spread = [{"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "ScheduleAnyway",
               "labelSelector": {"matchLabels": {"job-name": "spread"}}}]
    job = world.job(name="spread", gpu=1, pods=3, completionMode="Indexed", pod={"topologySpreadConstraints": spread})
    assert len(set(landed(world, job, 3))) == 3
    assert "affinity" not in world.wait_copy(job).obj["spec"]["template"]["spec"]


def test_a_pod_runs_although_its_preferred_node_was_taken(world):
    worker = world.worker1
    world.nodes(worker, {"gpu": 8}, {"gpu": 8})
    world.queue([worker])
    create = world.davit.proxy_worker(worker).on("POST", "/jobs$").hold()
    job = world.job(gpu=1, completionMode="Indexed")
    affinity = create.wait()[0].json["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
    [term] = affinity["preferredDuringSchedulingIgnoredDuringExecution"]
    [preferred] = term["preference"]["matchExpressions"][0]["values"]
    other = tenant(world, worker, preferred)
    create.remove()
    assert landed(world, job, 1) != [preferred]
    worker.delete(other)


def test_the_tightest_rack_of_any_worker_gets_neighbouring_ranks_together(world):
    racks(world, world.worker1, a1=4, a2=1)
    racks(world, world.worker2, a1=1, b1=3)
    topology_queue(world, world.workers[:2])
    job = in_one_rack(world, 6, gpu=4)
    nodes = landed(world, job, 6, world.worker2)
    assert racks_of(nodes) == {"b1"} and nodes[0::2] == nodes[1::2]
    assert nodes == assigned(world, job)
    assert GATE in world.wait_copy(job).obj["spec"]["template"]["spec"]["schedulingGates"]
    world.finish(job)
    assert not warnings(world, job)


def test_two_blocks_racks_of_one_name_are_two_domains_through_waves_of_pods(world):
    worker = world.worker1
    racks(world, worker, a1=1, b1=1, b2=2)
    topology_queue(world, [worker], levels=(BLOCK, RACK))
    waves = in_one_rack(world, 2, completions=5)
    assert racks_of(landed(world, waves, 2)) == {"b2"} and assigned(world, waves) == ["b2", "b2"]
    second = in_one_rack(world, 2)
    world.wait_pending(second, "rack")
    world.finish(waves)
    assert [pod.obj["spec"]["nodeName"][:2] for pod in world.pods(waves)] == ["b2"] * 5
    assert racks_of(landed(world, second, 2)) == {"b2"}


def test_each_part_of_a_hyperjob_gets_a_rack(world):
    racks(world, world.worker1, a1=1, a2=2, b1=2)
    queue = topology_queue(world, [world.worker1])
    tasks = task(4, gpu=4)
    tasks["template"]["metadata"]["annotations"][REQUIRED] = RACK
    job = Submitted(world, hyperjob(world, queue, replicated(tasks, replicas=2)))
    nodes = landed(world, job.obj, 8)
    assert sorted([*racks_of(nodes[:4]), *racks_of(nodes[4:])]) == ["a2", "b1"] and nodes[0::2] == nodes[1::2]
    job.end()


def test_failed_nodes_are_replaced_within_the_rack_until_the_job_has_to_move(world):
    worker = world.worker1
    racks(world, worker, a1=4, a2=1)
    racks(world, world.worker2, a1=5)
    topology_queue(world, world.workers[:2])
    job = in_one_rack(world, 2, backoffLimit=6)
    kept, first = landed(world, job, 2, worker)
    survivor = live(world, job)[0]

    # A cordon alone moves nothing, also while another rank is being placed.
    worker.kubectl("cordon", kept)
    worker.kubectl("drain", first)
    _, second = landed(world, job, 2, worker, without=first)
    world.wait_event(job, "NodeReplaced", first)

    worker.set_status(worker.get(kinds.NODE, second), {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    collect(worker, live(world, job)[1])
    nodes = landed(world, job, 2, worker, without=second)
    assert racks_of(nodes) == {"a1"} and nodes == assigned(world, job)
    assert live(world, job)[0]["metadata"]["uid"] == survivor["metadata"]["uid"] and not evictions(world, job)

    worker.delete(worker.get(kinds.NODE, nodes[1]))
    collect(worker, live(world, job)[1])
    landed(world, job, 2, world.worker2)
    assert evictions(world, job) == {"NodeFailures": 1}
    world.wait_event(job, "NodeFailures", nodes[1])


def test_a_pod_whose_node_another_tenant_took_is_replaced_at_no_cost_in_retries(world):
    worker = world.worker1
    racks(world, worker, a1=3)
    topology_queue(world, [worker])
    ungate = world.davit.proxy_worker(worker).on("PATCH", "/pods/", times=1).hold()
    job = in_one_rack(world, 2, backoffLimit=0)
    taken = ungate.wait()[0].json["spec"]["nodeSelector"][HOST]
    other = tenant(world, worker, taken)
    ungate.remove()
    landed(world, job, 2, without=taken)
    assert not world.finish(job)["status"].get("failed") and world.ledger.runs(job) == ["worker1"]
    worker.delete(other)


@pytest.mark.slow
def test_a_retry_does_not_go_to_a_node_that_finished_pods_gave_up(world):
    worker = world.worker1
    racks(world, worker, a1=3)
    topology_queue(world, [worker])
    job = in_one_rack(world, 3, backoffLimit=1)
    nodes = landed(world, job, 3)
    world.end_pods(pod for pod in world.pods(job) if pod.obj["spec"]["nodeName"] != nodes[1])
    other = in_one_rack(world, 2)
    assert set(landed(world, other, 2)) == {nodes[0], nodes[2]}
    world.end_pods(world.pods(job), exit_code=1)
    eventually(lambda: len(world.pods(job)) == 4)
    assert landed(world, job, 1) == assigned(world, job) == [nodes[1]]


def test_a_job_grows_and_shrinks_within_its_rack(world):
    worker = world.worker1
    racks(world, worker, a1=3, b1=4)
    topology_queue(world, [worker])
    job = in_one_rack(world, 0, completions=2)
    world.wait_copy(job)
    edit(world, job, parallelism=2)
    before = landed(world, job, 2)
    edit(world, job, parallelism=3, completions=3)
    nodes = landed(world, job, 3)
    assert racks_of(nodes) == {"a1"} and nodes[:2] == before and nodes == assigned(world, job)
    edit(world, job, parallelism=1, completions=1)
    eventually(lambda: assigned(world, job) == before[:1])
    assert landed(world, job, 1) == before[:1]
    assert set(landed(world, in_one_rack(world, 2), 2)) == set(nodes[1:])
    assert world.ledger.runs(job) == ["worker1"]


def test_a_preempted_and_then_a_drained_job_get_a_whole_rack_again(world):
    one, two = world.worker1, world.worker2
    racks(world, one, a1=2, b1=1)
    racks(world, two, a1=1, b1=3)
    topology_queue(world, [one, two], preemption={"withinClusterQueue": "LowerPriority"})
    low = in_one_rack(world, 2)
    landed(world, low, 2, one)
    high = in_one_rack(world, 2, labels=priority(world, 9), annotations={"davit.dev/clusters": one.name})
    assert racks_of(landed(world, high, 2, one)) == {"a1"}
    assert racks_of(landed(world, low, 2, two)) == {"b1"}
    world.finish(high)
    world.manager.annotate(world.davit.cluster_object(two), {"davit.dev/state": "Draining"})
    assert racks_of(landed(world, low, 2, one)) == {"a1"}
    assert evictions(world, low) == {"Preempted": 1, "WorkerDraining": 1}


@pytest.mark.slow
def test_a_restart_in_the_middle_overfills_no_domain(world):
    worker = world.worker1
    racks(world, worker, a1=4)
    topology_queue(world, [worker])
    late = world.davit.proxy_worker(worker).on("PATCH", "/pods/", skip=3).hold()
    job = in_one_rack(world, 16, gpu=2, completionMode="NonIndexed")
    late.wait()
    world.davit.kill()
    world.davit.start()
    late.remove()
    world.wait_running(job, 16)
    nodes = collections.Counter(pod.obj["spec"]["nodeName"] for pod in world.pods(job))
    assert nodes == collections.Counter(assigned(world, job)) and world.ledger.runs(job) == ["worker1"]


def test_a_worker_whose_pods_may_not_be_patched_says_so_and_loses_the_job(world):
    racks(world, world.worker1, a1=1)
    racks(world, world.worker2, a1=2)
    topology_queue(world, world.workers[:2])
    world.davit.proxy_worker(world.worker1).on("PATCH", "/pods/").answer(403, "cannot patch resource pods")
    job = in_one_rack(world, 1)
    world.wait_event(job, "CopyRefused", "cannot patch resource pods")
    landed(world, job, 1, world.worker2)


@pytest.mark.slow
def test_under_a_workers_kueue_each_pod_is_given_a_domain_once(world):
    worker = world.worker1
    world.crds.install(worker, workload_crd())
    wait_served(world.davit, worker, kinds.WORKLOAD)
    racks(world, worker, a1=2, b1=3)
    topology_queue(world, [worker])

    # A Kueue without topology would never admit a job that asks for one, and leaves the gate alone.
    job = in_one_rack(world, 2, backoffLimit=1)
    nodes = landed(world, job, 2)
    assert nodes == assigned(world, job)
    copy = world.wait_copy(job).obj
    assert REQUIRED not in copy["spec"]["template"]["metadata"]["annotations"]
    world.finish(job)

    # One with topology annotates the pods as it admits the job, and ungates them itself.
    create = world.davit.proxy_worker(worker).on("POST", "/jobs$").hang()
    job = in_one_rack(world, 2)
    admitted = create.wait()[0].json
    admitted["spec"]["template"]["metadata"]["annotations"]["kueue.x-k8s.io/podset-unconstrained-topology"] = "true"
    worker.create(admitted)
    create.remove()
    eventually(lambda: len(live(world, job)) == 2 and not world.manager.refresh(job)["spec"]["suspend"])
    consistently(lambda: all(GATE in pod["spec"]["schedulingGates"] for pod in live(world, job)))
    for pod in live(world, job):
        worker.patch(pod, {"spec": {"schedulingGates": None}})
    assert sorted(landed(world, job, 2)) == sorted(assigned(world, job))


@pytest.mark.slow
def test_hundreds_of_pods_are_ungated_with_few_listings(world):
    worker = world.worker1
    racks(world, worker, a1=40)
    topology_queue(world, [worker])
    proxy = world.davit.proxy_worker(worker)
    patches, pages = proxy.on("PATCH", "/pods/").delay(0), proxy.on("GET", "/pods$", watch=False).delay(0)
    job = in_one_rack(world, 320, gpu=1)
    world.wait_condition(world.workload(job), "PodsReady", timeout=180)
    assert landed(world, job, 320) == assigned(world, job)
    assert len(patches.hits) == 320 and len(pages.hits) < 60
    assert not warnings(world, job)
