"""Deployments and StatefulSets, under their real controllers on the manager cluster."""

import pytest

from harness import eventually
from harness.pods import KUEUE, copies_of, server_template, serving_manifest, wait_replicas, wait_usage, where
from localfleet import kinds
from localfleet.client import ApiError
from localfleet.cluster import GPU

BOTH = pytest.mark.parametrize("dispatched", [True, False], ids=["with-workers", "without"])


@pytest.fixture(scope="module")
def controllers(stage):
    with stage.fleet.manager.serving_controllers():
        yield


@pytest.fixture
def serve(world, controllers):
    made = []

    def create(manifest):
        made.append(world.manager.create(manifest))
        return made[-1]

    yield create
    for obj in made:
        world.manager.delete(obj, propagationPolicy="Foreground")
    eventually(lambda: not any(map(world.manager.exists, made)), "them to go with their Pods")


def set_image(world, obj, image):
    world.manager.kubectl("set", "image", f"{obj['kind']}/{obj['metadata']['name']}", f"main={image}", "-n", world.ns)


def scale(world, obj, replicas):
    world.manager.kubectl("scale", f"{obj['kind']}/{obj['metadata']['name']}", f"--replicas={replicas}", "-n", world.ns)


def wait_for_garbage_collector(world):
    """It takes up to 30 s to learn of Workloads, and orphans only what it knows."""
    pod_sets = [{"name": "main", "template": server_template("none")}]
    probe = kinds.WORKLOAD.new("probe", world.ns, spec={"podSets": pod_sets})
    probe["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"}]
    world.manager.create(probe)
    eventually(lambda: not world.manager.exists(probe), "the garbage collector", timeout=90)


def running_images(world, dispatched):
    pods = [copy.obj for copy in copies_of(world)] if dispatched else world.manager.list(kinds.POD, world.ns)
    return sorted(pod["spec"]["containers"][0]["image"] for pod in pods if pod["status"]["phase"] == "Running")


@BOTH
def test_a_deployments_replicas_are_admitted_preempted_and_updated_one_by_one(world, serve, dispatched):
    queue = world.queue(None if dispatched else [], quota={GPU: 20 if dispatched else 16},
                        preemption={"withinClusterQueue": "LowerPriority"})
    fitting = 5 if dispatched else 4
    manifest = serving_manifest(world, kinds.DEPLOYMENT, queue, "model", 6, gpu=4)
    server = serve(manifest)
    wait_replicas(world, server, fitting, total=6)
    assert set(where(world).values()) == ({"worker1", "worker2"} if dispatched else set())

    world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(queue, value=100))
    job = world.job(gpu=4, labels={KUEUE + "priority-class": queue})
    world.wait_condition(world.workload(job), "Admitted")
    wait_replicas(world, server, fitting - 1, total=6)
    world.manager.delete(job)
    scale(world, server, 2)
    wait_replicas(world, server, 2)
    set_image(world, server, "localhost/next")
    wait_replicas(world, server, 2)
    eventually(lambda: running_images(world, dispatched) == ["localhost/next"] * 2, "only the new Pods to run")
    wait_usage(world, queue, GPU, 8)

    # Sending the manifest again, without what Davit added to it, restarts nothing.
    manifest["spec"]["replicas"] = 2
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = "localhost/next"
    before = world.manager.refresh(server)["spec"]["template"]
    assert world.manager.request("PUT", kinds.path_of(server), manifest).json["spec"]["template"] == before


@BOTH
def test_a_stateful_set_scales_and_rolls_within_its_quota(world, serve, dispatched):
    queue = world.queue(None if dispatched else [], quota={GPU: 3})
    server = serve(serving_manifest(world, kinds.STATEFUL_SET, queue, "db", 2, gpu=1))
    wait_replicas(world, server, 2)
    uids = {pod["metadata"]["uid"] for pod in world.manager.list(kinds.POD, world.ns)}
    scale(world, server, 4)
    world.wait_event(server, "Growing", "insufficient")
    scale(world, server, 3)
    wait_replicas(world, server, 3)
    wait_usage(world, queue, GPU, 3)
    assert uids < {pod["metadata"]["uid"] for pod in world.manager.list(kinds.POD, world.ns)}
    with pytest.raises(ApiError, match="scale it to 0 first"):
        world.manager.patch(server, {"spec": {"template": {"spec": {"nodeSelector": {"pool": "b"}}}}})

    # This is how a field that cannot change is changed.
    uids = {pod["metadata"]["uid"] for pod in world.manager.list(kinds.POD, world.ns)}
    workload = world.workload(server)
    wait_for_garbage_collector(world)
    world.manager.kubectl("delete", "statefulset/db", "--cascade=orphan", "-n", world.ns)
    world.davit.restart()
    server = serve(serving_manifest(world, kinds.STATEFUL_SET, queue, "db", 3, gpu=1))
    assert world.workload(server)["metadata"]["uid"] == workload["metadata"]["uid"]
    wait_replicas(world, server, 3)
    assert uids == {pod["metadata"]["uid"] for pod in world.manager.list(kinds.POD, world.ns)}

    set_image(world, server, "localhost/next")
    world.davit.restart()
    wait_replicas(world, server, 3)
    assert running_images(world, dispatched) == ["localhost/next"] * 3
    assert len({entry.cluster for entry in world.ledger.pods()}) == dispatched
    assert not world.workload(server)["status"].get("schedulingStats", {}).get("evictions")
    scale(world, server, 1)
    wait_usage(world, queue, GPU, 1)
    scale(world, server, 0)
    world.wait_pending(server, "scaled to 0")
    world.manager.patch(server, {"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}}})
    scale(world, server, 2)
    wait_replicas(world, server, 2)


def test_a_stateful_set_gets_its_claims_on_its_worker_and_returns_there(world, serve):
    queue = world.queue(placement="Ordered")
    for worker in (world.worker1, world.worker2):
        worker.create(kinds.Kind("storage.k8s.io/v1", "StorageClass").new(
            world.ns, provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer"))
    volume = world.worker1.create(kinds.VOLUME.new(world.ns, spec={
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": world.ns,
        "hostPath": {"path": "/data"}, "claimRef": {"namespace": world.ns, "name": "data-db-0"}},
        status={"phase": "Bound"}))
    manifest = serving_manifest(world, kinds.STATEFUL_SET, queue, "db", 1, volumeClaimTemplates=[{
        "metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": world.ns,
                                               "resources": {"requests": {"storage": "1Gi"}}}}])
    manifest["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    server = serve(manifest)
    claim = eventually(lambda: world.worker1.find(kinds.CLAIM, "data-db-0", world.ns), "the claim on the worker")
    # No volume controller runs here.
    world.worker1.patch(claim, {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
                                "spec": {"volumeName": volume["metadata"]["name"]}})
    world.worker1.patch(claim, {"status": {"phase": "Bound"}}, "status")
    wait_replicas(world, server, 1)
    world.wait_condition(world.workload(server), "davit.dev/WroteClaims")

    state = world.davit.cluster_object(world.worker1)
    world.manager.annotate(state, {"davit.dev/state": "Draining"})
    world.wait_pending(server, "data-db-0")
    assert not where(world) and not world.worker2.list(kinds.CLAIM, world.ns)
    world.manager.annotate(state, {"davit.dev/state": None})
    wait_replicas(world, server, 1)
    assert where(world) == {"db-0": "worker1"}
    world.worker1.delete(volume)


@pytest.mark.davit("--copy-dependencies=true")
def test_an_account_that_an_update_names_is_copied(world, serve):
    world.davit.enable_extra("copy-dependencies")
    manifest = serving_manifest(world, kinds.DEPLOYMENT, world.queue([world.worker1]), "model", 1)
    manifest["metadata"]["annotations"] = {"davit.dev/copy-dependencies": "true"}
    server = serve(manifest)
    account = world.manager.create(kinds.SERVICE_ACCOUNT.new("robot", world.ns))
    world.manager.kubectl("set", "serviceaccount", "deployment/model", "robot", "-n", world.ns)
    wait_replicas(world, server, 1)
    assert world.worker1.exists(account)


def test_a_deployment_from_before_is_left_as_it_is(world, serve):
    queue = world.queue()
    manifest = serving_manifest(world, kinds.DEPLOYMENT, queue, "old", 1)
    manifest["spec"]["template"]["metadata"]["labels"][KUEUE + "queue-name"] = queue
    world.davit.restart(config={"integrations": {"frameworks": ["batch/job"]}})
    server = eventually(lambda: serve(manifest), "the webhooks to follow")
    wait_replicas(world, server, 1)
    world.davit.restart(config={"integrations": {"frameworks": ["batch/job", "pod", "deployment"]}})
    scale(world, server, 2)
    set_image(world, server, "localhost/next")
    wait_replicas(world, server, 2)
    assert not world.manager.list(kinds.WORKLOAD, world.ns) and not copies_of(world)

    # Kueue's users also put the label in the template alone.
    manifest["metadata"] = {"name": "new", "namespace": world.ns}
    spec = manifest["spec"]
    spec["selector"]["matchLabels"]["app"] = spec["template"]["metadata"]["labels"]["app"] = "new"
    wait_replicas(world, serve(manifest), 1)
    assert len(where(world)) == 1
