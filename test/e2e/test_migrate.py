"""kubectl davit migrate, against stand-ins for what a Kueue installation leaves in an API server."""

import base64
import datetime
import hashlib

import pytest

from harness import ApiError, Kind, condition, eventually, kinds
from harness.frameworks import wait_served
from harness.leftovers import ADOPTED, Leftovers, workload_crd
from localfleet.installation import own_crds
from localfleet.processes import free_port

NAMESPACE = "davit-system"
KUEUE_LEASE = "c1f6bfd2.kueue.x-k8s.io"
CONVERTED = "clusterqueues.kueue.x-k8s.io"
ORIGIN = "kueue.x-k8s.io/multikueue-origin"
PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
KUEUE_CONFIG = """apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
multiKueue: {origin: headquarters}
"""


def migrate(world, *flags):
    return world.cli("migrate", f"--manager-namespace={NAMESPACE}", *flags)


def refusal(world, *flags):
    done = migrate(world, *flags)
    assert done.returncode == 1, done.stdout
    return done.stdout + done.stderr


def succeed(world, *flags):
    done = migrate(world, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def nobody(cluster, path):
    """A webhook's address at which nothing listens."""
    return {"url": f"https://127.0.0.1:{free_port()}{path}",
            "caBundle": base64.b64encode(cluster.ca.cert.read_bytes()).decode()}


def install_webhook(cluster, kind):
    """Like Kueue's once its manager is down, it refuses every job."""
    verb = "mutating" if kind == kinds.MUTATING_WEBHOOKS else "validating"
    return cluster.create(kind.new(f"kueue-{verb}-webhook-configuration", labels={"from": "kueue"}, webhooks=[{
        "name": "jobs.example.com", "clientConfig": nobody(cluster, "/jobs"), "sideEffects": "None",
        "admissionReviewVersions": ["v1"], "failurePolicy": "Fail",
        "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"],
                   "operations": ["CREATE", "UPDATE"]}]}]))


def install_visibility(cluster, version):
    return cluster.create(kinds.API_SERVICE.new(f"{version}.visibility.kueue.x-k8s.io", spec={
        "group": "visibility.kueue.x-k8s.io", "version": version, "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": NAMESPACE, "name": "kueue-visibility-server"}}))


def hold_kueues_lease(world, holder):
    now = datetime.datetime.utcnow().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return world.manager.apply(kinds.LEASE.new(KUEUE_LEASE, NAMESPACE, spec={
        "holderIdentity": holder, "leaseDurationSeconds": 3600, "renewTime": now}))


@pytest.fixture
def world(world):
    """Takes away what the harness does not know of."""
    yield world
    for obj in (kinds.LEASE.new(KUEUE_LEASE, NAMESPACE), kinds.CONFIG_MAP.new("davit-migration", NAMESPACE),
                kinds.CONFIG_MAP.new("kueue-manager-config", NAMESPACE),
                kinds.API_SERVICE.new("v1beta1.visibility.kueue.x-k8s.io")):
        world.manager.delete(obj)
    crd = world.manager.get(kinds.CRD, CONVERTED)
    address = crd["spec"]["conversion"].get("webhook", {}).get("clientConfig", {}).get("url")
    world.manager.annotate(crd, {"davit.dev/converted-at": address, "cert-manager.io/inject-ca-from": None})


def wiring(world):
    """What --revert must put back."""
    found = {(obj["kind"], obj["metadata"]["name"]): (obj.get("webhooks") or obj.get("spec"),
                                                      obj["metadata"].get("labels"))
             for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS, kinds.API_SERVICE)
             for obj in world.manager.list(kind) if kind != kinds.API_SERVICE or obj["spec"].get("service")}
    crd = world.manager.get(kinds.CRD, CONVERTED)
    return found, crd["spec"], crd["metadata"]["annotations"]


def become_kueue(world):
    """Stop Davit, and wire the manager cluster as a Kueue installation would have."""
    world.davit.stop()
    manager = world.manager
    for kind in kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS:
        manager.delete(kind.new("davit"))
        install_webhook(manager, kind)
    for name in "v1alpha1.davit.dev", "v1beta2.visibility.kueue.x-k8s.io":
        manager.delete(kinds.API_SERVICE.new(name))
    for version in "v1beta1", "v1beta2":
        install_visibility(manager, version)
    manager.create(kinds.CONFIG_MAP.new("kueue-manager-config", NAMESPACE,
                                        data={"controller_manager_config.yaml": KUEUE_CONFIG}))
    manager.patch(kinds.CRD.new(CONVERTED), {
        "metadata": {"annotations": {"davit.dev/converted-at": None, "cert-manager.io/inject-ca-from": "a/b"}},
        "spec": {"conversion": {"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"], "clientConfig": nobody(manager, "/convert")}}}})


def is_refused(world):
    try:
        world.manager.submit(world.job_manifest(), dry_run=True)
    except ApiError as error:
        return "failed calling webhook" in error.message
    return False


def marks(obj):
    return [key for part in ("labels", "annotations") for key in obj["metadata"].get(part, {})
            if key.startswith("davit.dev/")]


def test_kueues_wiring_is_replaced_and_comes_back_as_it_was(world):
    queue = world.queue([world.bare])
    flavor = world.flavor(topologyName="racks", nodeLabels={"a": "b"})
    become_kueue(world)
    lease = hold_kueues_lease(world, "kueue-0")
    before = wiring(world)

    report = refusal(world, "--apply")
    assert "FAIL  Topology racks is not on the manager" in report and f"ResourceFlavor {flavor}" in report
    assert f"Kueue's manager still holds Lease {KUEUE_LEASE}, as kueue-0" in report
    assert "nothing to revert" in succeed(world, "--revert")
    assert "not both" in refusal(world, "--apply", "--revert")
    assert "still holds Lease" in refusal(world, "--apply", "--force", "--timeout=1ms").splitlines()[-1]
    assert wiring(world) == before

    # An elected Davit stands by for as long as Kueue leads.
    world.davit.flags = ("--leader-elect=true",)
    world.davit.start(wait=False)
    eventually(lambda: "standing by" in world.davit.replicas[0].output())
    assert world.davit.metric("davit_leader") == 0 and wiring(world) == before
    world.davit.stop()

    hold_kueues_lease(world, "")
    assert "has not registered its webhooks" in refusal(world, "--apply", "--force", "--timeout=1ms")
    assert is_refused(world)
    world.davit.start()
    assert world.manager.refresh(lease)["spec"]["holderIdentity"] == "davit-manager"
    assert "Davit has taken over" in succeed(world, "--apply", "--force")
    assert {name for _, name in wiring(world)[0]} == {"davit", "v1alpha1.davit.dev",
                                                      "v1beta2.visibility.kueue.x-k8s.io"}
    eventually(lambda: world.manager.answers(Kind("kueue.x-k8s.io/v1beta1", "ClusterQueue").path(name=queue)))
    eventually(lambda: not is_refused(world))
    world.finish(world.job())
    assert "saved" not in succeed(world, "--apply", "--force")

    assert "Davit's manager still" in refusal(world, "--revert", "--timeout=1ms")
    world.davit.stop()
    assert "Start Kueue's manager" in succeed(world, "--revert")
    assert wiring(world) == before and is_refused(world)
    assert not [obj for obj in world.manager.list(kinds.API_SERVICE) if obj["metadata"].get("ownerReferences")]
    assert "Kueue is installed here" in world.cli("cleanup").stderr
    assert not world.manager.refresh(lease)["spec"]["holderIdentity"]
    assert [each["type"] for each in world.davit.cluster_object(world.bare)["status"]["conditions"]] == ["Active"]
    assert "nothing to revert" in succeed(world, "--revert")


def admit_on_worker(world, job, copy):
    """What a worker's Kueue makes for a job that names no Workload."""
    name, uid = job["metadata"]["name"], copy.obj["metadata"]["uid"]
    digest = hashlib.sha1("\n".join(["Job", "batch", name, uid]).encode()).hexdigest()[:5]
    original = world.workload(job)
    own = kinds.WORKLOAD.new(f"job-{name}-{digest}", world.ns, spec={
        "podSets": [{"name": "main", "count": 1, "template": copy.obj["spec"]["template"]}]})
    own["metadata"].update(finalizers=["kueue.x-k8s.io/resource-in-use"], ownerReferences=[owner(copy)])
    admission = {**original["status"]["admission"], "clusterQueue": "on-the-worker"}
    return copy.cluster.set_status(copy.cluster.create(own), {"admission": admission, "conditions": [
        condition(original, "QuotaReserved"), condition(original, "Admitted")]})


def owner(copy):
    metadata = copy.obj["metadata"]
    return {"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"],
            "controller": True}


def grant_on_workloads(world, worker, resources=("workloads", "workloads/status")):
    """What MultiKueue needs beyond Davit's account, in the test's namespace only."""
    name = world.name("multikueue")
    worker.create(kinds.ROLE.new(name, world.ns, rules=[
        {"apiGroups": ["kueue.x-k8s.io"], "resources": resources, "verbs": ["create", "patch"]}]))
    worker.create(kinds.ROLE_BINDING.new(name, world.ns, roleRef={"kind": "Role", "name": name}, subjects=[
        {"kind": "ServiceAccount", "name": "davit-dispatcher", "namespace": NAMESPACE}]))


def test_a_worker_whose_account_is_too_narrow_for_multikueue_is_named(world, tmp_path):
    worker = world.bare
    world.crds.install(worker, workload_crd())
    world.queue([worker], quota={"cpu": 1})
    job = world.job(cpu=2)
    eventually(lambda: world.workload(job))
    install_webhook(world.manager, kinds.MUTATING_WEBHOOKS)
    config = tmp_path / "kueue.yaml"
    config.write_text(KUEUE_CONFIG)
    revert = "--revert", f"--kueue-config={config}", f"--worker-kubeconfigs=worker3={worker.kubeconfig}"
    before = wiring(world)

    report = refusal(world, *revert, "--timeout=1ms")
    assert "FAIL  worker worker3: the account in Secret worker3 may not create workloads" in report
    assert report.count("FAIL  ") == 1  # The others run no Kueue.
    assert wiring(world) == before
    grant_on_workloads(world, worker, resources=["workloads"])
    eventually(lambda: "may not patch workloads/status" in refusal(world, *revert, "--dry-run"))
    grant_on_workloads(world, worker)
    eventually(lambda: migrate(world, *revert, "--dry-run").returncode == 0)


def test_a_running_copy_is_handed_back_or_named(world, tmp_path):
    worker = world.bare
    wait_served(world.davit, worker, kinds.WORKLOAD, served=False)
    world.crds.install(worker, *(crd for crd in own_crds() if crd["spec"]["names"]["kind"] == "Workload"))
    wait_served(world.davit, worker, kinds.WORKLOAD)
    grant_on_workloads(world, worker)
    local = world.job(world.queue([]))
    world.wait_condition(world.workload(local), "Admitted")
    world.queue([worker])
    failed = world.job()
    world.finish(failed, exit_code=1)
    job = world.job()
    copy = world.wait_copy(job)
    world.report(copy, "Running")
    eventually(lambda: world.manager.refresh(job)["status"]["active"])
    unstarted = world.job()
    unstarted_copy = world.wait_copy(unstarted)
    workload, name = world.workload(job), job["metadata"]["name"]
    twin = kinds.WORKLOAD.new(workload["metadata"]["name"], world.ns)
    assert "neither installed nor saved" in refusal(world, "--revert")
    kueues = install_webhook(world.manager, kinds.MUTATING_WEBHOOKS)
    assert "give --kueue-config" in refusal(world, "--revert")
    config = tmp_path / "kueue.yaml"
    config.write_text(KUEUE_CONFIG)
    revert = "--revert", f"--kueue-config={config}"

    assert f"FAIL  Job {world.ns}/{name} on worker3: no Kueue on its worker" in refusal(world, *revert)
    own = admit_on_worker(world, job, copy)
    assert "give --worker-kubeconfigs worker3=FILE" in refusal(world, *revert)
    assert "another cluster" in refusal(world, *revert, f"--worker-kubeconfigs=worker3={world.worker1.kubeconfig}")
    assert "MultiKueueCluster's name" in refusal(world, *revert, "--worker-contexts=nowhere=x")
    as_administrator = *revert, f"--worker-kubeconfigs=worker3={worker.kubeconfig}"
    pending = worker.set_status(admit_on_worker(world, unstarted, unstarted_copy), {})
    worker.patch(pending, {"metadata": {"finalizers": None}})
    worker.patch(unstarted_copy.obj, {"spec": {"suspend": True}})
    assert "can keep every running job" in succeed(world, *as_administrator, "--dry-run")
    backup = kinds.CONFIG_MAP.new("davit-migration", NAMESPACE)
    assert not worker.exists(twin) and not world.manager.exists(backup)

    # Each run gets as far as the worker's Kueue lets it, which the test plays.
    world.davit.stop()
    visibility = install_visibility(world.manager, "v1beta1")
    guard = install_webhook(worker, kinds.VALIDATING_WEBHOOKS)
    assert "has not seen the new Workload" in refusal(world, *as_administrator, "--timeout=1ms")
    assert world.manager.exists(backup)
    assert PREBUILT not in worker.refresh(copy.obj)["metadata"].get("annotations", {})
    worker.patch(twin, {"status": {"admissionChecks": None}}, "status")
    eventually(lambda: "has not moved it" in refusal(world, *as_administrator, "--timeout=1ms"))
    assert worker.exists(own) and worker.refresh(guard)["webhooks"] == guard["webhooks"]
    worker.delete(guard)
    worker.patch(twin, {"metadata": {"ownerReferences": [owner(copy)]}})
    succeed(world, *as_administrator)

    kept, twin = worker.refresh(copy.obj), worker.refresh(twin)
    assert kept["metadata"]["uid"] == copy.obj["metadata"]["uid"] and not kept["spec"]["suspend"]
    assert kept["metadata"]["annotations"][PREBUILT] == workload["metadata"]["name"]
    assert kept["metadata"]["labels"][ORIGIN] == twin["metadata"]["labels"][ORIGIN] == "headquarters"
    for each in job, local:  # Kueue stops a job whose Workload has other containers.
        assert (world.workload(each)["spec"]["podSets"][0]["template"]["spec"]["containers"]
                == each["spec"]["template"]["spec"]["containers"])
    assert twin["spec"] == world.workload(job)["spec"] and twin["status"]["admission"] == own["status"]["admission"]
    assert "requeueState" not in twin["status"] and not twin["metadata"].get("annotations")
    assert world.workload(unstarted)["status"]["admissionChecks"][0]["state"] == "Retry"
    assert not worker.exists(unstarted_copy.obj) and not worker.exists(own) and not worker.exists(failed)
    assert not marks(kept) + marks(twin) + marks(world.manager.refresh(job)) + marks(world.workload(job))
    assert world.manager.refresh(kueues)["webhooks"] == kueues["webhooks"]
    # No --apply saved the APIService that Davit overwrote.
    assert (world.manager.get(kinds.API_SERVICE, "v1beta2.visibility.kueue.x-k8s.io")["spec"]
            == {**visibility["spec"], "version": "v1beta2"})
    assert not world.manager.exists(backup)

    # Kueue releases quota by leaving the admission out of an apply.
    for cluster in world.manager, worker:
        released = cluster.request(
            "PATCH", kinds.path_of(twin, "status") + "?fieldManager=kueue-admission&force=true&dryRun=All",
            kinds.WORKLOAD.new(twin["metadata"]["name"], world.ns, status={"conditions": []}),
            {"Content-Type": "application/apply-patch+yaml"}).json
        assert not {"admission", "clusterName"} & set(released.get("status") or {})
    worker.delete(kept)


def test_adopted_and_suspended_jobs_go_back_and_stray_copies_do_not(world, tmp_path):
    worker = world.bare
    world.crds.install(worker, workload_crd())
    grant_on_workloads(world, worker)
    left = Leftovers(world, world.queue([worker]))
    left.stop_davit()
    adopted = left.submit().run(worker)
    left.start_davit()
    world.wait_condition(adopted.workload, ADOPTED)
    eventually(lambda: marks(worker.refresh(adopted.copy.obj)))
    suspended = world.job()
    superseded = world.wait_copy(suspended).obj["metadata"]["labels"]
    eventually(lambda: marks(world.manager.refresh(suspended)))
    world.manager.patch(suspended, {"spec": {"suspend": True}})
    world.wait_condition(world.workload(suspended), "QuotaReserved", "False", "OnHold")

    world.davit.stop()
    orphaned = {**superseded, "davit.dev/attempt": "gone-0", "davit.dev/job-uid": "gone"}
    foreign = {**orphaned, "davit.dev/origin": "another-manager"}
    strays = [worker.create(world.job_manifest("", labels=labels)) for labels in (superseded, orphaned, foreign)]
    install_webhook(world.manager, kinds.MUTATING_WEBHOOKS)
    config = tmp_path / "kueue.yaml"
    config.write_text(KUEUE_CONFIG.partition("multiKueue")[0])
    succeed(world, "--revert", f"--kueue-config={config}", f"--worker-kubeconfigs=worker3={worker.kubeconfig}")

    kept = worker.refresh(adopted.copy.obj)
    assert (kept["metadata"]["uid"], kept["spec"]) == (adopted.copy.obj["metadata"]["uid"], adopted.copy.obj["spec"])
    assert adopted.holders() == [worker] and not marks(kept) + marks(world.manager.refresh(adopted.job))
    workload = world.manager.refresh(adopted.workload)
    assert workload["status"]["clusterName"] == worker.name and not condition(workload, ADOPTED)
    assert condition(world.workload(suspended), "QuotaReserved", "False")["reason"] == "Pending"
    assert condition(world.workload(suspended), "Requeued", "True")
    assert world.workload(suspended)["spec"]["active"] is False and workload["spec"].get("active", True)
    assert [worker.exists(stray) for stray in strays] == [False, False, True]
    worker.delete(strays[2])


@pytest.mark.slow
def test_objects_that_are_stored_as_v1beta1_are_stored_anew(world):
    """Else the manager, which must read them to be ready, could not start once no replica converts them."""
    manager, crd = world.manager, kinds.CRD.new(CONVERTED)

    def store_as(name):
        manager.update(crd, lambda stored: [each.update(storage=each["name"] == name)
                                            for each in stored["spec"]["versions"]])
        eventually(lambda: any(each.get("storageVersionHash") == storage_hash(name) for each in manager.request(
            "GET", "/apis/kueue.x-k8s.io/v1beta2").json["resources"]))

    def storage_hash(version):
        digest = hashlib.sha256(f"kueue.x-k8s.io/{version}/ClusterQueue".encode()).digest()
        return base64.b64encode(digest[:8]).decode()

    eventually(lambda: manager.refresh(crd)["spec"]["conversion"]["strategy"] == "Webhook")
    store_as("v1beta1")
    # For some seconds the API server goes on with the watches from before a CRD's change, which may not convert.
    world.davit.restart()
    eventually(lambda: manager.answers(Kind("kueue.x-k8s.io/v1beta1", "ClusterQueue").path()))
    queue = world.queue([world.bare], cohortName="old")
    world.wait_condition(kinds.CLUSTER_QUEUE.new(queue), "Active")
    store_as("v1beta2")
    assert "may still be stored as v1beta1" in succeed(world)
    assert "all its objects stored as v1beta2" in succeed(world, "--apply")
    assert manager.refresh(crd)["status"]["storedVersions"] == ["v1beta2"]
    world.davit.stop()
    assert manager.get(kinds.CLUSTER_QUEUE, queue)["spec"]["cohortName"] == "old"
