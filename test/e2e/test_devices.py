"""Dynamic resource allocation, with the real kube-scheduler and claim controller."""

import json

import pytest

from harness import ApiError, consistently, eventually, kinds
from harness.hyperjobs import hyperjob, replicated
from harness.views import output, rows, wait_state
from localfleet import devices, objects
from localfleet.cluster import GPU
from localfleet.devices import ATTRIBUTES, DRIVER, request
from localfleet.simulated_pod import FOREVER, Script
from queueing import priority

MAPPINGS = [{"name": GPU, "deviceClassNames": [DRIVER, "gpu.example.com", "mig.nvidia.com"]}]
pytestmark = pytest.mark.davit(config={"resources": {"deviceClassMappings": MAPPINGS}})
A100 = {"product": "NVIDIA A100-SXM4-40GB", "memory": "40Gi"}


def claiming(template):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}


def naming(claim):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}


def template(world, wanted, name=None):
    """Returns the fields of a pod that uses it."""
    made = world.manager.create(devices.claim_template(name or world.name("gpus"), world.ns, wanted))
    return claiming(made["metadata"]["name"])


def publish(world, cluster, *pools, classes=(), **spec):
    """A node for each list of devices."""
    world.nodes(cluster, *[{}] * len(pools))
    for each in classes or [devices.device_class()]:
        cluster.create(each)
    for index, pool in enumerate(pools):
        cluster.create(devices.resource_slice(f"node-{index}", pool, **spec))


def gpus(count, **model):
    return [devices.gpu(index, **model) for index in range(count)]


def charged(world, job):
    return world.workload(job)["status"]["admission"]["podSetAssignments"][0]["resourceUsage"].get(GPU)


def wait_free(world, worker, text):
    def shown():
        row = rows(output(world, "clusters"))[worker.name]
        assert text in row.values(), row
        return True

    eventually(shown, f"{text} GPUs on {worker.name}")


def test_claims_take_quota_and_room_through_preemption_and_a_restart(world):
    worker = world.worker1
    publish(world, worker, gpus(4), classes=[devices.device_class(), devices.device_class("gpu.example.com")])
    worker.create(devices.claim("shared", world.ns, request(1)))
    for name in "ab":
        pod = objects.pod_template(Script(seconds=FOREVER), **naming("shared"))
        worker.create(kinds.POD.new(name, world.ns, annotations=pod["metadata"]["annotations"], spec=pod["spec"]))
    wait_free(world, worker, "3/4")
    world.queue([worker], quota={GPU: 6}, preemption={"withinClusterQueue": "LowerPriority"})
    one, alias = template(world, request(1), "one"), template(world, request(2, "gpu.example.com"))
    low = world.job(pod=one, pods=2, labels=priority(world, 1))
    rival = world.job(pod=alias, labels=priority(world, 0))
    world.wait_running(low, pods=2)
    assert charged(world, low) == "2"
    assert wait_state(world, low, "Running")["requests"][f"deviceclass.resource.kubernetes.io/{DRIVER}"] == "2"
    world.wait_pending(rival, "gpu.example.com")
    world.wait_pending(world.job(pod=one, pods=7), f"quota for {GPU}")
    middle = world.job(pod=one, labels=priority(world, 5))
    world.wait_running(middle)
    kept = world.wait_copy(middle).obj["metadata"]["uid"]

    world.davit.kill()
    world.davit.start()
    wait_free(world, worker, "0/4")
    high = world.job(pod=alias, labels=priority(world, 9))
    world.wait_running(high)
    world.wait_gone(low)
    assert world.wait_copy(middle).obj["metadata"]["uid"] == kept and not world.copies(rival)
    for job in low, rival, middle, high:
        world.manager.delete(job, propagationPolicy="Background")
    eventually(lambda: not worker.list(kinds.CLAIM_TEMPLATE, world.ns), "the templates to leave")


def test_selectors_choose_the_worker_and_others_are_taken_on_trust(world):
    publish(world, world.worker1, gpus(2, **A100))
    publish(world, world.worker2, gpus(2, **A100), gpus(2))
    world.davit.agent(world.worker2).terminate()
    world.queue()
    large = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('41Gi')) >= 0"
    first = world.job(pod=template(world, request(2, selector=large)))
    world.wait_running(first, on=world.worker2)
    h100 = f"{ATTRIBUTES}.productName.lowerAscii().matches('^.*h100.*$')"
    named = world.job(pod=template(world, request(1, selector=h100)))
    world.wait_pending(named, "gpu.nvidia.com[")
    world.finish(first)
    world.wait_running(named, on=world.worker2)

    odd = template(world, request(1, selector=f"size({ATTRIBUTES}.productName) > 3"))
    eventually(lambda: "selector beyond what Davit understands" in
               str(world.manager.submit(world.job_manifest(pod=odd), dry_run=True).warnings))
    trusted = world.job(pod=odd)
    world.wait_running(trusted, on=world.worker1)
    world.wait_event(trusted, "DevicesOnTrust", "selector beyond")


def test_a_job_with_a_new_selector_goes_by_its_queues_order_not_to_the_worker_that_counts_it_first(world):
    for worker in world.worker1, world.worker2:
        publish(world, worker, gpus(4))
        wait_free(world, worker, "4/4")
    orders = [world.worker1, world.worker2], [world.worker2, world.worker1]
    queues = [world.queue(order, placement="Ordered") for order in orders]
    for least in range(1, 4):
        selector = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('{least}Gi')) >= 0"
        pod = template(world, request(1, selector=selector))
        jobs = [world.job(queue=queue, pod=pod) for queue in queues]
        assert [world.wait_copy(job).cluster for job in jobs] == [order[0] for order in orders]


@pytest.fixture
def alpha_scheduler(world):
    with world.worker1.gated_scheduler():
        yield


def test_an_extended_resource_is_served_by_a_class_and_partitions_exclude_their_gpu(world, alpha_scheduler):
    def counters(*names):
        return {"counters": {name: {"value": "1"} for name in names}}

    def using(index, *names):
        return {"consumesCounters": [{"counterSet": f"set-{index}", **counters(*names)}]}

    classes = [devices.device_class(extendedResourceName=GPU), devices.device_class("mig.nvidia.com", "mig")]
    pool = [devices.gpu(0, **using(0, "left", "right")), devices.gpu(1, type_="mig", **using(0, "left")),
            devices.gpu(2, type_="mig", **using(0, "right"))]
    publish(world, world.worker1, pool, classes=classes,
            sharedCounters=[{"name": "set-0", **counters("left", "right")}])
    wait_free(world, world.worker1, "1/1")
    world.queue([world.worker1])
    half = template(world, request(1, "mig.nvidia.com"))
    whole, halves = world.job(gpu=1), world.job(pod=half, pods=2)
    world.wait_running(whole)
    world.wait_pending(halves, "mig.nvidia.com")
    assert charged(world, whole) == "1" and not world.copies(halves)
    world.finish(whole)
    wait_free(world, world.worker1, "0/1")  # Kubernetes 1.34 keeps this claim for as long as the Pod.
    world.manager.delete(whole, propagationPolicy="Background")
    world.wait_running(halves, pods=2)
    implicit = world.job(pod={"requests": {f"deviceclass.resource.kubernetes.io/{DRIVER}": 1}})
    world.wait_pending(implicit, "worker1")
    world.finish(halves)
    world.wait_copy(implicit)
    assert charged(world, implicit) == "1"


def test_a_claim_that_cannot_be_counted_waits_until_it_can(world):
    world.queue([], quota={GPU: 3})
    cases = {"DeviceClass nic.example.com counts for no quota": template(world, request(1, "nic.example.com")),
             "allocationMode All": template(world, request(0, allocationMode="All")),
             "resourceClaimTemplateName instead": naming("mine"),
             "ResourceClaimTemplate late does not exist": claiming("late")}
    jobs = {why: world.job(pod=pod) for why, pod in cases.items()}
    for why, job in jobs.items():
        world.wait_pending(job, why)
    template(world, {"firstAvailable": [request(1, name="large"), request(3, "mig.nvidia.com", name="small")]}, "late")
    *others, late = jobs.values()
    eventually(lambda: not world.manager.refresh(late)["spec"]["suspend"], "the job to start")
    assert charged(world, late) == "3"
    assert all(world.manager.refresh(job)["spec"]["suspend"] for job in others)


def test_templates_go_under_the_submitters_right_and_never_ask_for_more_than_was_counted(world):
    for worker in world.worker1, world.worker2:
        publish(world, worker, gpus(4))
    queue, pod = world.queue(), template(world, request(1), "gpus")
    own = world.worker1.create(devices.claim_template("gpus", world.ns, request(4)))
    creates = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"]}
    with pytest.raises(ApiError, match="resourceclaimtemplates.*gpus"):
        world.user(creates).client.create(world.job_manifest(pod=pod))
    reads = {"apiGroups": ["resource.k8s.io"], "resources": ["resourceclaimtemplates"], "verbs": ["get"]}
    first = world.user(creates, reads).client.create(world.job_manifest(pod=pod))
    world.wait_running(first, on=world.worker2)
    assert world.worker1.refresh(own) == own

    world.manager.delete(own)
    template(world, request(3), "gpus")
    second = world.job(pod=pod)
    world.wait_pending(second, "still use an earlier one")
    world.davit.kill()
    world.davit.start()
    consistently(lambda: not world.copies(second), seconds=2)
    assert charged(world, first) == "1"
    world.finish(first)
    world.wait_running(second, on=world.worker2)
    assert charged(world, second) == "3"
    wait_free(world, world.worker2, "1/4")

    world.finish(second)
    task = {"name": "worker", "replicas": 1, "template": objects.pod_template(Script(seconds=FOREVER), **pod)}
    third = world.manager.create(hyperjob(world, queue, replicated(task, clusterNames=[world.worker2.name])))
    world.wait_running(third, on=world.worker2)
    assert charged(world, third) == "3"


def test_a_node_pool_grows_devices_for_the_claims_that_would_fit(world):
    worker = world.worker1
    publish(world, worker)
    pool = {"allocatable": {f"deviceclass.resource.kubernetes.io/{DRIVER}": 4}, "maxNodes": 1}
    world.manager.annotate(world.davit.cluster_object(worker), {"davit.dev/node-pools": json.dumps([pool])})
    world.queue([worker])
    world.wait_pending(world.job(pod=template(world, request(5))), "a node that it can grow has only 4")
    job = world.job(pod=template(world, request(3, selector=f"{ATTRIBUTES}.brand == 'Nvidia'")))
    world.wait_copy(job)
    beyond = world.job(pod=template(world, request(2)))
    world.wait_pending(beyond, "cannot grow beyond")
    worker.add_node("grown")
    worker.create(devices.resource_slice("grown", gpus(4)))
    world.wait_running(job)
    assert not world.copies(beyond)
    world.finish(job)
    world.wait_running(beyond)


def test_a_worker_whose_account_predates_devices_is_trusted_and_doctor_says_so(world):
    worker = world.worker1
    publish(world, worker, gpus(1))
    worker.create(devices.claim_template("gpus", world.ns, request(1)))
    role = worker.get(kinds.CLUSTER_ROLE, "davit-dispatcher")
    try:
        worker.patch(role, {"rules": [rule for rule in role["rules"] if rule["apiGroups"] != ["resource.k8s.io"]]})
        world.davit.agent(worker).terminate()
        eventually(lambda: "claims are placed on trust" in world.cli("doctor").stdout, "doctor to say so")
        world.queue([worker])
        job = world.job(pod=template(world, request(1), "gpus"))
        world.wait_running(job)
        world.wait_event(job, "DependenciesNotCopied", "ResourceClaimTemplate gpus")
        world.wait_event(job, "DevicesOnTrust", "cannot be read")
    finally:
        worker.patch(role, {"rules": role["rules"]})
