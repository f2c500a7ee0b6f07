"""The project's examples, upstream's samples and CRDs, and the old API version."""

import pytest

from harness import GPU, ROOT, Kind, condition, consistently, eventually, kinds, manifests, objects, upstream
from queueing import (answer_check, assignment, cluster_queue, edit, hold, outside_check, priority, start, status,
                      wait_counters)

EXAMPLES = ROOT / "deploy/examples"
OLD = "kueue.x-k8s.io/v1beta1"


def submit(world, *paths):
    """Create the files' objects in the test's namespace. Returns them by kind and name."""
    made = {}
    for obj in manifests.load(*paths):
        if obj["kind"] in ("Job", "LocalQueue"):
            obj["metadata"]["namespace"] = world.ns
        reply = world.manager.request(
            "POST", Kind.of(obj).path(obj["metadata"].get("namespace")) + "?fieldValidation=Strict", obj).json
        made[obj["kind"], obj["metadata"].get("name", "")] = reply
    for (kind, _), obj in made.items():
        if kind == "LocalQueue":
            world.wait_condition(obj, "Active")
    return made


def test_the_queue_examples_run(world):
    world.manager.kubectl("apply", "-n", world.ns, "-f", EXAMPLES / "queue.yaml")
    world.manager.kubectl("apply", "-n", world.ns, *(f"--filename={path}" for path in EXAMPLES.glob("queue-*.yaml")))
    jobs = {job["metadata"]["name"]: job for job in world.manager.list(kinds.JOB, world.ns)}
    assert len(jobs) == 7
    for job in jobs.values():
        world.wait_condition(job, "Complete", timeout=60)
    assert world.ledger.runs(jobs["pinned"]) == ["worker2"]
    assert assignment(world, jobs["thrifty"])["flavors"] == {"cpu": "any-node"}
    assert assignment(world, jobs["shrinks"])["count"] == 4 and not world.ledger.runs(jobs["shrinks"])


def test_upstreams_multikueue_sample_runs(world):
    samples = upstream("samples/kueue")
    world.manager.create(world.davit.kubeconfig_secret(
        "worker1-secret", world.davit.kubeconfig_text(world.worker1, "davit-dispatcher")))
    # The sample registers the worker under a name of its own, and one cluster cannot have two.
    world.davit.agent(world.worker1).terminate()
    world.manager.delete(world.davit.cluster_object(world.worker1))
    submit(world, samples / "multikueue-setup.yaml")
    job = submit(world, samples / "sample-job.yaml")["Job", ""]
    world.wait_condition(job, "Complete")
    assert status(world, job)["admission"]["clusterQueue"] == "cluster-queue"
    assert world.ledger.runs(job) == ["worker1"]
    world.manager.delete(job)
    world.wait_gone(job)
    world.manager.delete(kinds.MULTIKUEUE_CLUSTER.new("multikueue-test-worker1"))


def test_upstreams_partial_admission_sample_shrinks(world):
    samples = upstream("samples/kueue")
    submit(world, samples / "single-clusterqueue-setup.yaml")
    made = submit(world, samples / "sample-job-partial-admission.yaml")
    assert assignment(world, made["Job", "sample-job-partial-admission"])["count"] == 9


@pytest.mark.davit(config={"resources": {"transformations": [{"input": "cpu", "outputs": {"cpu_credits": 1}}]}})
def test_upstreams_shared_quota_sample_is_bound_by_its_credits(world):
    samples = upstream("samples/kueue")
    submit(world, samples / "shared-quota-setup.yaml")
    jobs = []
    for flavor in ("on-demand", "on-demand", "on-demand", "spot"):
        jobs.append(submit(world, samples / "shared-quota-sample-job.yaml")["Job", ""])
        assert assignment(world, jobs[-1])["flavors"] == {"cpu": flavor, "cpu_credits": "credits"}
    world.wait_pending(submit(world, samples / "shared-quota-sample-job.yaml")["Job", ""], "cpu_credits")


def test_every_queue_object_of_upstreams_samples_is_accepted(world):
    for obj in manifests.load(upstream("samples/kueue")):
        if obj["apiVersion"] == kinds.KUEUE:
            path = Kind.of(obj).path(obj["metadata"].get("namespace")) + "?dryRun=All&fieldValidation=Strict"
            reply = world.manager.send("POST", path, obj)
            # Upstream's own webhook refuses this one too: its onFlavors names a flavor that it has no quota for.
            refused = obj["metadata"]["name"] == "cluster-queue-2"
            assert (reply.status >= 400 and "onFlavors" in reply.text) if refused else reply.status == 201, reply.text


def test_a_config_may_list_256_clusters(world):
    def config_of(count):
        return objects.dispatch_check(world.name("wide"), [f"cluster-{index}" for index in range(count)])[0]

    assert len(world.manager.submit(config_of(256), dry_run=True).json["spec"]["clusters"]) == 256
    refusal = world.manager.send("POST", kinds.MULTIKUEUE_CONFIG.path() + "?dryRun=All", config_of(257))
    assert refusal.status == 422 and "at most 256" in refusal.text


def pruned(theirs, ours, path):
    """The paths of upstream's schema that ours would drop."""
    if ours is None:
        return [path]
    if "items" in theirs and "items" in ours:
        return pruned(theirs["items"], ours["items"], path + "[]")
    return [lost for name, field in theirs.get("properties", {}).items()
            if name in ours.get("properties", {}) or not ours.get("x-kubernetes-preserve-unknown-fields")
            for lost in pruned(field, ours.get("properties", {}).get(name), f"{path}.{name}")]


def test_our_crds_keep_every_field_and_short_name_of_upstreams():
    theirs = {crd["metadata"]["name"]: crd["spec"] for crd in manifests.load(upstream("crds/kueue"))}
    for crd in manifests.load(ROOT / "deploy/crds"):
        if spec := theirs.get(crd["metadata"]["name"]):
            assert crd["spec"]["names"]["shortNames"] == spec["names"]["shortNames"]
            for version in crd["spec"]["versions"]:
                their = next(each for each in spec["versions"] if each["name"] == version["name"])
                lost = pruned(their["schema"]["openAPIV3Schema"], version["schema"]["openAPIV3Schema"], "")
                assert set(lost) <= {".apiVersion", ".kind", ".metadata"}, (spec["names"]["kind"], version["name"])


def wait_old_version(world):
    for kind in ("ClusterQueue", "LocalQueue", "AdmissionCheck", "MultiKueueConfig", "ResourceFlavor", "Cohort",
                 "MultiKueueCluster", "WorkloadPriorityClass"):
        eventually(lambda: world.manager.answers(Kind(OLD, kind).path()), f"v1beta1 of {kind}")
    for plural in ("clusterqueues", "localqueues", "admissionchecks", "multikueueclusters"):
        name = f"{plural}.kueue.x-k8s.io"
        eventually(lambda: world.manager.get(kinds.CRD, name)["spec"]["conversion"].get("webhook"))


def test_v1beta1_manifests_work_and_read_back_as_written(world):
    wait_old_version(world)
    name = world.name("queue")
    config, check = objects.dispatch_check(name, [world.bare.name])
    check["spec"]["retryDelayMinutes"] = 5
    queue = objects.cluster_queue(name, {name: {"cpu": 1}}, [], cohort="old", admissionChecks=[name],
                                  flavorFungibility={"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"})
    written = [{**obj, "apiVersion": OLD} for obj in (
        kinds.RESOURCE_FLAVOR.new(name, spec={}), config, check, queue,
        kinds.LOCAL_QUEUE.new(name, world.ns, spec={"clusterQueue": name}))]
    for obj in written:
        world.manager.apply(obj)
    world.wait_condition(written[-1], "Active")
    start(world, name, on=world.bare)
    assert cluster_queue(world, name)["spec"]["cohortName"] == "old"
    assert "flavorUsage" in wait_counters(world, written[-1], 0, 1, 1)
    for obj in written:
        assert obj["spec"].items() <= world.manager.apply(obj)["spec"].items()
    assert world.manager.get(Kind(OLD, "MultiKueueCluster"), world.bare.name)["spec"]["kubeConfig"]["location"]
    assert not world.manager.answers(Kind(OLD, "Workload").path())


@pytest.mark.slow
def test_the_crds_can_be_applied_again_over_a_running_manager(world):
    def served():
        crd = world.manager.get(kinds.CRD, "cohorts.kueue.x-k8s.io")
        owners = [entry["manager"] for entry in crd["metadata"].get("managedFields", [])]
        return all(version["served"] for version in crd["spec"]["versions"]) and "davit-conversion" not in owners

    for force in (["--force-conflicts"], []):
        world.manager.kubectl("apply", "--server-side", *force, "-f", ROOT / "deploy/crds/cohorts.yaml")
        eventually(served)


@pytest.mark.slow
def test_a_jobs_whole_life_with_upstreams_crds(world):
    world.davit.stop()
    world.crds.install(world.manager, upstream("crds/kueue"))
    proxy = world.davit.proxy_manager()
    cohort = world.manager.create(kinds.COHORT.new(world.name("cohort"), spec={}))
    check = outside_check(world)
    checked = world.queue([world.bare], checks=[check])
    name = world.queue([world.bare], quota={GPU: 2}, cohortName=cohort["metadata"]["name"],
                       preemption={"withinClusterQueue": "LowerPriority"})
    victim = start(world, gpu=2)
    waiting = hold(world, gpu=3)
    world.finish(start(world, gpu=1, labels=priority(world, 9)))
    world.wait_copy(victim)
    edit(world, world.workload(victim), active=False)
    world.wait_gone(victim)
    late = world.job(checked)
    answer_check(world, late, check, "Ready")
    world.finish(late)
    assert condition(world.workload(waiting), "QuotaReserved", "False")

    old = {**world.workload(waiting), "apiVersion": OLD}
    eventually(lambda: world.manager.get(kinds.CRD, "workloads.kueue.x-k8s.io")["spec"]["conversion"]["webhook"])
    assert world.manager.refresh(old)["spec"]["queueName"] == name
    assert not [request.path for request in proxy.writes() if request.status in (400, 422)]
    # That CRD has no field for a Cohort's conditions, which must not make the manager write for ever.
    consistently(lambda: len(proxy.writes("/cohorts/")) <= 2)
