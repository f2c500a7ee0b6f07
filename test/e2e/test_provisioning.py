"""ProvisioningRequests, on workers and on the manager's own cluster. The tests answer as an autoscaler would."""

import pytest

from harness import Kind, condition, consistently, eventually, kinds
from harness.crds import upstream
from harness.hyperjobs import OPEN, drain, hyperjob, replicated, task
from harness.views import output, wait_read_api
from localfleet import objects
from localfleet.cluster import GPU
from queueing import assignment, evictions, priority, status
from racks import POOL as RACKED, RACK, REQUIRED, asking, in_one_rack, nodes_by_rank, racked_queue, racks

GROUP = "autoscaling.x-k8s.io"
REQUEST, TEMPLATE = Kind(f"{GROUP}/v1", "ProvisioningRequest"), Kind("v1", "PodTemplate")
CONFIG = Kind("kueue.x-k8s.io/v1beta2", "ProvisioningRequestConfig")
CONSUMES = f"{GROUP}/consume-provisioning-request"
POOL = "example.com/pool"
REQUEST_CRD = kinds.CRD.new(
    f"{REQUEST.plural}.{GROUP}", annotations={"api-approved.kubernetes.io": "unapproved, for tests"}, spec={
        "group": GROUP, "scope": "Namespaced", "names": {"kind": REQUEST.name, "plural": REQUEST.plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "subresources": {"status": {}},
                      "schema": {"openAPIV3Schema": OPEN}}]})


@pytest.fixture(scope="module", autouse=True)
def served(module_crds, fleet):
    module_crds.install([fleet.manager, fleet.workers[0]], REQUEST_CRD)


def provisioning_check(world, **spec):
    name = world.name("nodes")
    check = world.manager.create(kinds.ADMISSION_CHECK.new(name, spec={
        "controllerName": "kueue.x-k8s.io/provisioning-request",
        "parameters": {"apiGroup": "kueue.x-k8s.io", "kind": CONFIG.name, "name": name}}))
    world.wait_condition(check, "Active", "False", message=f"{name} does not exist")
    world.manager.create(CONFIG.new(name, spec={"provisioningClassName": "atomic.example.com", **spec}))
    return name


def cloud_queue(world, checks, worker=None, pools=("spot", "on-demand"), gpus=32, **options):
    """On one worker without nodes."""
    worker = worker or world.worker1
    world.nodes(worker)
    world.manager.annotate(world.davit.cluster_object(worker), {"davit.dev/elastic": f"{GPU}=64,cpu=640"})
    flavors = {world.flavor(nodeLabels={POOL: pool}): {"cpu": 100, GPU: gpus} for pool in pools}
    return world.queue([worker], flavors=flavors, checks=checks, **options)


def wait_requests(world, pool=None, counts=None, cluster=None):
    """Until the namespace's requests are just these."""
    cluster = cluster or world.worker1

    def found():
        requests = cluster.list(REQUEST, world.ns)
        assert requests and counts in (None, sorted(each["count"] for request in requests
                                                    for each in request["spec"]["podSets"]))
        for request in requests:
            template = cluster.find(TEMPLATE, request["spec"]["podSets"][0]["podTemplateRef"]["name"], world.ns)
            assert template and pool == template["template"]["spec"].get("nodeSelector", {}).get(POOL)
        return requests

    return eventually(found, f"requests for {counts} pods in {pool}")


def answer(cluster, request, type_, holds=True, reason="Answered", message="", **fields):
    conditions = cluster.refresh(request).get("status", {}).get("conditions", [])
    cluster.patch(request, {"status": {**fields, "conditions": [
        *(each for each in conditions if each["type"] != type_),
        {"type": type_, "status": str(holds), "reason": reason, "message": message}]}}, "status")


def wait_no_requests(world, cluster):
    eventually(lambda: not cluster.list(REQUEST, world.ns) and not cluster.list(TEMPLATE, world.ns))


@pytest.mark.davit("--start-deadline=4s")
def test_a_stock_out_of_spot_nodes_tries_on_demand_and_the_copy_waits_for_them(world):
    worker = world.worker1
    cloud_queue(world, [provisioning_check(
        world, parameters={"a": "config", "b": "config"}, retryStrategy={"backoffLimitCount": 0},
        podSetUpdates={"nodeSelector": [{"key": "example.com/order", "valueFromProvisioningClassDetail": "order"}]})])
    job = world.job(pods=2, gpu=4, annotations={"provreq.kueue.x-k8s.io/b": "job"},
                    labels={"kueue.x-k8s.io/max-exec-time-seconds": "4"})
    [spot] = wait_requests(world, "spot", [2])
    assert spot["spec"]["parameters"] == {"a": "config", "b": "job"}
    answer(worker, spot, "Provisioned", False, "CapacityIsNotFound")
    [request] = wait_requests(world, "on-demand", [2])
    answer(worker, request, "Provisioned", False, "InLine", "due at noon")
    wait_read_api(world)
    eventually(lambda: "due at noon" in output(world, "why", f"job/{job['metadata']['name']}", "-n", world.ns))
    world.davit.kill()
    world.davit.start()
    consistently(lambda: not world.copies(job), seconds=5)
    assert evictions(world, job) == {"ProvisioningFailed": 1} and worker.exists(request)

    worker.add_node("new", gpu=8, labels={POOL: "on-demand", "example.com/order": "7"})
    answer(worker, request, "Provisioned", provisioningClassDetails={"order": "7"})
    template = world.wait_copy(job).obj["spec"]["template"]
    assert template["metadata"]["annotations"][CONSUMES] == request["metadata"]["name"]
    assert template["spec"]["nodeSelector"] == {POOL: "on-demand", "example.com/order": "7"}
    world.davit.kill()
    world.manager.delete(job)
    world.davit.start()
    wait_no_requests(world, worker)


def test_room_is_used_first_and_growth_and_revoked_nodes_are_asked_for_anew(world):
    worker = world.worker1
    cloud_queue(world, [provisioning_check(world)])
    world.nodes(worker, {"gpu": 8, "labels": {POOL: "spot"}})
    world.wait_running(world.job(gpu=8))
    assert not worker.list(REQUEST, world.ns)
    job = world.job(gpu=8, completions=9)
    [first] = wait_requests(world, "spot", [1])
    worker.add_node("second", gpu=8, labels={POOL: "spot"})
    answer(worker, first, "Provisioned")
    world.wait_running(job)
    world.manager.patch(job, {"spec": {"parallelism": 3}})
    wait_requests(world, "spot", [1, 2])
    answer(worker, first, "CapacityRevoked")
    wait_requests(world, "on-demand", [3])


def test_a_request_names_the_jobs_claims_and_no_other_volume(world):
    worker = world.worker1
    cloud_queue(world, [provisioning_check(world)])
    claim = worker.create(kinds.CLAIM.new("data", world.ns, spec={
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}))
    worker.patch(claim, {"metadata": {"finalizers": None}})
    data = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    manifest = world.job_manifest(gpu=8, pod={"volumes": [data, {"name": "scratch", "emptyDir": {}}]})
    manifest["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "scratch", "mountPath": "/s"}]
    world.manager.create(manifest)
    wait_requests(world, "spot", [1])
    assert [each["template"]["spec"]["volumes"] for each in worker.list(TEMPLATE, world.ns)] == [[data]]


def test_an_edit_a_preemption_and_a_drain_replace_or_withdraw_a_waiting_request(world):
    cloud_queue(world, [provisioning_check(world)], pools=["spot"], preemption={"withinClusterQueue": "LowerPriority"})
    job = world.job(pods=3, gpu=8)
    wait_requests(world, "spot", [3])
    world.manager.patch(job, {"spec": {"parallelism": 2}})
    wait_requests(world, "spot", [2])
    world.job(pods=4, gpu=8, labels=priority(world, 10))
    wait_requests(world, "spot", [4])
    assert evictions(world, job) == {"Preempted": 1}
    drain(world, world.worker1)
    wait_no_requests(world, world.worker1)


def test_a_hyperjobs_parts_change_flavor_and_start_together(world):
    worker = world.worker1
    queue = cloud_queue(world, [provisioning_check(world)])
    job = world.manager.create(hyperjob(world, queue, replicated(task(1), name="a"), replicated(task(2), name="b")))
    answer(worker, wait_requests(world, "spot", [1, 2])[0], "Failed")
    first, second = wait_requests(world, "on-demand", [1, 2])
    answer(worker, first, "Provisioned")
    eventually(lambda: any("other parts" in condition(each, "PodsReady")["message"] for each in world.workloads(job)))
    assert not world.copies(job)
    answer(worker, second, "Provisioned")
    eventually(lambda: len(world.copies(job)) == 2)


@pytest.mark.davit("--start-deadline=2s")
def test_a_worker_without_the_api_is_trusted_and_a_stall_there_tries_its_next_flavor(world):
    cloud_queue(world, [provisioning_check(world)], world.worker2)
    job = world.job(gpu=8)
    spot = assignment(world, job)["flavors"]
    assert CONSUMES not in world.wait_copy(job).obj["spec"]["template"]["metadata"]["annotations"]
    eventually(lambda: world.copies(job)[0].obj["spec"]["template"]["spec"]["nodeSelector"] == {POOL: "on-demand"})
    assert assignment(world, job)["flavors"] != spot and "requeueState" not in status(world, job)


@pytest.mark.davit("--start-deadline=2s")
def test_a_request_that_is_refused_or_never_taken_tries_the_next_flavor(world):
    cloud_queue(world, [provisioning_check(world)], pools=["refused", "broken", "ignored", "last"])
    proxy = world.davit.proxy_worker(world.worker1)
    proxy.on("POST", "/provisioningrequests$", times=1).answer(403, "exceeded quota", "Forbidden")
    job = world.job(gpu=8)
    world.wait_event(job, "ProvisioningFailed", "exceeded quota")
    rule = proxy.on("POST", "/provisioningrequests$").answer(500, "webhook is down", "InternalError")
    world.wait_event(job, "ProvisioningFailed", "webhook is down")
    rule.remove()
    world.wait_event(job, "ProvisioningFailed", "has not been accepted")


def test_an_older_account_on_a_worker_is_trusted_as_before_and_doctor_says_so(world):
    worker, role = world.worker1, world.worker1.get(kinds.CLUSTER_ROLE, "davit-dispatcher")
    worker.patch(role, {"rules": [rule for rule in role["rules"] if rule["apiGroups"] != [GROUP]]})
    try:
        cloud_queue(world, [provisioning_check(world)])
        job = world.job(gpu=8)
        world.wait_copy(job)
        world.wait_event(job, "NotProvisioned")
        eventually(lambda: f"may not make ProvisioningRequests on {worker.name}" in world.cli("doctor").stdout)
    finally:
        worker.patch(role, {"rules": role["rules"]})


def test_upstreams_crd_of_the_config_serves_as_well(world):
    world.crds.install(world.manager, upstream("crds/kueue/kueue.x-k8s.io_provisioningrequestconfigs.yaml"))
    cloud_queue(world, [provisioning_check(world)])
    world.job(gpu=8)
    wait_requests(world, "spot", [1])


def test_a_queue_without_workers_retries_up_to_the_limit_and_follows_kueues_request(world):
    manager = world.manager
    check = provisioning_check(world, managedResources=[GPU],
                               retryStrategy={"backoffLimitCount": 1, "backoffBaseSeconds": 1})
    world.queue([], checks=[check])
    world.wait_condition(world.workload(world.job()), "Admitted")
    job = world.job(gpu=8)
    [first] = wait_requests(world, counts=[1], cluster=manager)
    answer(manager, first, "BookingExpired")
    eventually(lambda: not manager.exists(first))
    answer(manager, wait_requests(world, counts=[1], cluster=manager)[0], "Failed", message="no such machine")
    world.wait_condition(world.workload(job), "Evicted", reason="DeactivatedDueToAdmissionCheck", message="no such")
    wait_no_requests(world, manager)

    job = world.job(gpu=8)
    [ours] = wait_requests(world, counts=[1], cluster=manager)
    world.davit.stop()
    kueues = REQUEST.new(f"{world.workload(job)['metadata']['name']}-{check}-1", world.ns, spec=ours["spec"])
    kueues["metadata"]["ownerReferences"] = ours["metadata"]["ownerReferences"]
    manager.delete(ours)
    answer(manager, manager.create(kueues), "Provisioned")
    world.davit.start()
    eventually(lambda: manager.refresh(job)["spec"]["template"]["metadata"]["annotations"][CONSUMES]
               == kueues["metadata"]["name"])
    answer(manager, kueues, "CapacityRevoked")
    wait_no_requests(world, manager)


def test_a_job_that_needs_a_rack_gets_it_among_the_nodes_that_its_request_brings(world):
    manager = world.manager
    world.nodes(manager, *racks(old=2))
    world.davit.enable_extra("local-topology")
    check = provisioning_check(world, podSetUpdates={"nodeSelector": [
        {"key": "example.com/order", "valueFromProvisioningClassDetail": "order"}]})
    racked_queue(world, [], checks=[check], preemption={"withinClusterQueue": "LowerPriority"})
    low = in_one_rack(world)
    answer(manager, wait_requests(world, RACKED[POOL], [4], manager)[0], "Provisioned")
    assert set(nodes_by_rank(world, low)) == {"old0", "old1"}

    job = in_one_rack(world, pods=6, labels=priority(world, 10))
    wait_requests(world, RACKED[POOL], [4, 6], manager)
    assert assignment(world, job)["delayedTopologyRequest"] == "Pending"
    job = manager.patch(job, {"spec": {"parallelism": 2, "completions": 2}})
    wait_requests(world, RACKED[POOL], [2, 4], manager)
    workload = world.workload(job)
    request = manager.get(REQUEST, f"{workload['metadata']['name']}-{check}-1", world.ns)
    answer(manager, request, "Provisioned", provisioningClassDetails={"order": "7"})
    world.wait_condition(workload, "Admitted", "False", message="no schedulable node")
    world.davit.restart()

    for node in racks(other=1):
        manager.add_node(**node)
    for node in racks(new=1):
        manager.add_node(**{**node, "labels": {**node["labels"], "example.com/order": "7"}})
    assert nodes_by_rank(world, job) == ["new0", "new0"]
    assert assignment(world, job)["delayedTopologyRequest"] == "Ready"
    assert not evictions(world, low) and not evictions(world, job)


@pytest.mark.slow
@pytest.mark.davit("--start-deadline=4s")
def test_a_job_whose_nodes_do_not_come_preempts_for_a_rack_and_leaves_a_queue_that_gains_workers(world):
    manager = world.manager
    world.nodes(manager, *racks(old=2))
    world.davit.enable_extra("local-topology")
    check = provisioning_check(world, managedResources=[GPU])
    queue = racked_queue(world, [], checks=[check], preemption={"withinClusterQueue": "LowerPriority"})
    low = world.job(cpu=30, pods=2)
    world.wait_condition(world.workload(low), "Admitted")
    world.wait_pending(world.job(cpu=40), "too small")

    manifest = world.job_manifest(cpu=30, gpu=8, completionMode="Indexed", labels=priority(world, 10))
    job = manager.create(asking(manifest, {REQUIRED: RACK}))
    answer(manager, wait_requests(world, RACKED[POOL], [1], manager)[0], "Provisioned")
    assert nodes_by_rank(world, job)
    assert evictions(world, low) == {"Preempted": 1}

    late = in_one_rack(world)
    wait_requests(world, RACKED[POOL], [1, 4], manager)
    for obj in objects.dispatch_check(queue, [world.worker1.name], None):
        manager.create(obj)
    manager.patch(kinds.CLUSTER_QUEUE.new(queue), {"spec": {"admissionChecksStrategy": {"admissionChecks": [
        {"name": check}, {"name": queue}]}}})
    world.wait_event(late, "QueueChanged")
    assert manager.refresh(late)["spec"]["suspend"]
