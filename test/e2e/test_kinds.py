"""Every kind's life. No operator runs, so the tests write the copy's status as one would."""

from collections import Counter

import pytest

from harness import MANAGED_BY, ApiError, condition, eventually, kinds
from harness.frameworks import (CLUSTER_RUNTIME, CRD_SOURCES, FRAMEWORKS, JOB_KINDS, RUNTIME, child_job, conditions,
                                copy_on, crds_of, marked_templates, pod, ray_cluster, runtime, submit, wait_served)

JOB_SET, RAY_JOB = FRAMEWORKS["JobSet"], FRAMEWORKS["RayJob"]
PRIORITY = "kueue.x-k8s.io/priority-class"


@pytest.fixture(scope="module", params=CRD_SOURCES)
def installed(request, stage, module_crds):
    module_crds.restore()
    module_crds.install([stage.fleet.manager, stage.fleet.workers[-1]],
                        *crds_of([*JOB_KINDS, RUNTIME, CLUSTER_RUNTIME], request.param))


@pytest.fixture
def start(installed, world):
    """Submits a job of a framework to a queue that leads to the bare worker."""
    wait_served(world.davit, world.bare, *JOB_KINDS)
    flavor = world.flavor(nodeLabels={"pool": "a"}, tolerations=[{"key": "ml", "operator": "Exists"}])
    world.nodes(world.bare, {"cpu": 500, "pods": 500, "labels": {"pool": "a"}})
    queue = world.queue([world.bare], flavors={flavor: {"cpu": 100, "memory": "1Ti"}})
    world.manager.create(runtime(world.ns))

    def submit_job(framework, **options):
        return submit(world.manager, framework.manifest(world.name("job"), world.ns, queue, **options))

    submit_job.queue = queue
    return submit_job


def shows(world, job, status):
    """A CRD may add defaults."""
    return status.items() <= world.manager.refresh(job).get("status", {}).items()


def wait_status(world, job, status):
    eventually(lambda: world.manager.refresh(job).get("status") == status, f"{job['kind']} to show {status}")


def wait_finished(world, job, reason):
    return world.wait_condition(world.workload(job), "Finished", reason=reason)


def run(world, framework, job):
    copy = copy_on(world.bare, job)
    wait_status(world, job, world.bare.set_status(copy, framework.running)["status"])
    return copy


def all_runs(world):
    return Counter(entry.name for entry in world.ledger.copies())


def test_every_kind_is_counted_copied_and_finished(world, start):
    jobs = [(framework, start(framework)) for framework in FRAMEWORKS.values()]
    for framework, job in jobs:
        assert (framework.control(job)["managedBy"], framework.control(job)["suspend"]) == (MANAGED_BY, True)
        pod_sets = framework.pod_sets(job["metadata"]["name"])
        assert {each["name"]: each["count"] for each in world.workload(job)["spec"]["podSets"]} == pod_sets
        copy = run(world, framework, job)
        assert framework.control(copy).get("managedBy") != MANAGED_BY and not framework.control(copy)["suspend"]
        templates = marked_templates(copy["spec"])
        assert templates.keys() == pod_sets.keys()
        for template in templates.values():
            assert template["metadata"]["labels"]["davit.dev/job-uid"] == job["metadata"]["uid"]
            assert template["spec"]["nodeSelector"] == {"pool": "a"}
            assert template["spec"]["tolerations"] == [{"key": "ml", "operator": "Exists"}]
    for framework, job in jobs:
        world.wait_condition(world.workload(job), "PodsReady")
        assert not framework.control(world.manager.refresh(job))["suspend"]
        if framework.succeeded:
            wait_status(world, job, world.bare.set_status(copy_on(world.bare, job), framework.succeeded)["status"])
            wait_finished(world, job, "Succeeded")
    assert list(all_runs(world).values()) == [1] * len(jobs)


def test_every_kind_is_suspended_evicted_and_fails(world, start):
    jobs = [(framework, start(framework)) for framework in FRAMEWORKS.values()]

    def suspend(framework, job, value):
        world.manager.update(job, lambda current: framework.control(current).update(suspend=value))

    def wait_stopped(framework, job):
        world.wait_condition(world.workload(job), "QuotaReserved", "False")
        assert not world.bare.exists(job)
        eventually(lambda: not shows(world, job, framework.running), f"{framework} to show no pods")
        assert framework.control(world.manager.refresh(job))["suspend"]

    for framework, job in jobs:
        run(world, framework, job)
        suspend(framework, job, True)
    for framework, job in jobs:
        wait_stopped(framework, job)
        suspend(framework, job, False)
    for framework, job in jobs:
        run(world, framework, job)
        world.manager.patch(world.workload(job), {"spec": {"active": False}})
    for framework, job in jobs:
        wait_stopped(framework, job)
        world.manager.patch(world.workload(job), {"spec": {"active": True}})
    for framework, job in jobs:
        copy = copy_on(world.bare, job)
        if framework.failed:
            world.bare.set_status(copy, framework.failed)
            wait_finished(world, job, "Failed")
    assert list(all_runs(world).values()) == [3] * len(jobs)


def test_time_to_live_acts_on_the_original_and_never_on_the_copy(world, start):
    cases = [(JOB_SET, {"ttlSecondsAfterFinished": 0}),
             (FRAMEWORKS["TFJob"], {"runPolicy": {"ttlSecondsAfterFinished": 0}}),
             (RAY_JOB, {"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"},
                                             "onFailure": {"policy": "DeleteNone"}}})]
    jobs = [(framework, start(framework, **spec)) for framework, spec in cases]
    for framework, job in jobs:
        copy = run(world, framework, job)
        assert not framework.control(copy).get("ttlSecondsAfterFinished")
        assert framework is RAY_JOB or "ttlSecondsAfterFinished" not in framework.control(copy)
        assert "deletionStrategy" not in copy["spec"]
        world.manager.patch(job, {"metadata": {"finalizers": ["example.com/witness"]}})
        world.bare.set_status(copy, framework.succeeded)
    for framework, job in jobs:
        eventually(lambda: "deletionTimestamp" in world.manager.refresh(job)["metadata"], f"{framework} to expire")
        assert shows(world, job, framework.succeeded)
        world.manager.patch(job, {"metadata": {"finalizers": None}})
        assert world.ledger.runs(job) == ["worker3"]


def test_a_result_outlasts_its_time_to_live_while_nobody_listens(world):
    world.queue([world.worker1])
    job = world.job(ttlSecondsAfterFinished=0)
    world.manager.patch(job, {"metadata": {"finalizers": ["example.com/witness"]}})
    copy = world.wait_running(job)
    world.davit.stop()
    world.end_pods(world.pods(job))
    eventually(lambda: condition(world.worker1.refresh(copy.obj), "Complete", "True"))
    assert "ttlSecondsAfterFinished" not in copy.obj["spec"]
    world.davit.start()
    world.wait_condition(job, "Complete")
    eventually(lambda: "deletionTimestamp" in world.manager.refresh(job)["metadata"], "the original to expire")
    world.manager.patch(job, {"metadata": {"finalizers": None}})
    assert world.ledger.runs(job) == ["worker1"]


def test_a_waiting_job_takes_a_new_priority(world, start):
    low, high = (world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(world.name("class"), value=value))
                 ["metadata"]["name"] for value in (1, 9))
    most = {"replicatedJobs": [child_job("a", 60)], "labels": {PRIORITY: low}}
    running = start(JOB_SET, **most)
    copy = world.wait_copy(running)
    earlier, later = start(JOB_SET, **most), start(JOB_SET, **most)
    world.wait_pending(later)
    world.manager.patch(later, {"metadata": {"labels": {PRIORITY: high}}})
    eventually(lambda: world.workload(later)["spec"]["priority"] == 9)
    world.bare.set_status(copy.obj, JOB_SET.succeeded)
    assert world.wait_copy(later).obj["metadata"]["labels"][PRIORITY] == high
    assert not world.ledger.runs(earlier)


def test_an_invalid_ray_job_ends_and_gives_its_quota_back(world, start):
    job = start(RAY_JOB)
    world.bare.set_status(copy_on(world.bare, job), {"jobDeploymentStatus": "ValidationFailed",
                                                     "reason": "ValidationFailed", "message": "bad runtimeEnvYAML"})
    assert "bad runtimeEnvYAML" in wait_finished(world, job, "Failed")["message"]
    eventually(lambda: world.manager.get(kinds.CLUSTER_QUEUE, start.queue)["status"]["reservingWorkloads"] == 0)


def test_what_only_the_manager_knows_is_not_copied(world, start):
    owner = world.manager.create(kinds.CONFIG_MAP.new("owner", world.ns))
    manifest = JOB_SET.manifest("owned", world.ns, start.queue)
    manifest["metadata"].update(finalizers=["example.com/mine"], ownerReferences=[
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}])
    job = submit(world.manager, manifest)
    copy = run(world, JOB_SET, job)
    world.manager.patch(job, {"metadata": {"finalizers": None}})
    assert not {"finalizers", "ownerReferences"} & copy["metadata"].keys()
    assert world.ledger.runs(job) == ["worker3"]


def test_allowed_edits_reach_the_running_copy(world, start):
    def carried(job, patch, arrived):
        world.manager.patch(job, {"spec": patch})
        eventually(lambda: arrived(copy_on(world.bare, job)["spec"]), f"{patch} to reach the copy")
        assert world.ledger.runs(job) == ["worker3"]

    def started(name, **spec):
        job = start(FRAMEWORKS[name], **spec)
        run(world, FRAMEWORKS[name], job)
        return job

    carried(started("RayJob", submissionMode="InteractiveMode"), {"jobId": "mine"}, lambda spec: "jobId" in spec)
    carried(started("RayService"), {"serveConfigV2": "applications: []"}, lambda spec: "serveConfigV2" in spec)
    carried(started("PyTorchJob", elasticPolicy={"minReplicas": 1, "maxReplicas": 8}),
            {"pytorchReplicaSpecs": {"Worker": {"replicas": 5}}},
            lambda spec: spec["pytorchReplicaSpecs"]["Worker"]["replicas"] == 5)
    cluster = started("RayCluster")
    carried(cluster, ray_cluster(7), lambda spec: spec["workerGroupSpecs"][0]["replicas"] == 7)
    assert world.workload(cluster)["status"]["admission"]["podSetAssignments"][1]["count"] == 7


def test_a_ray_group_does_not_grow_beyond_its_quota(world, start):
    job = start(FRAMEWORKS["RayCluster"])
    run(world, FRAMEWORKS["RayCluster"], job)
    larger = ray_cluster(200)
    larger["workerGroupSpecs"][0].update(minReplicas=200, maxReplicas=200)
    world.manager.patch(job, {"spec": larger})

    def group():
        return copy_on(world.bare, job)["spec"]["workerGroupSpecs"][0]

    eventually(lambda: group()["maxReplicas"] == 200, "the edit to reach the copy")
    assert (group()["replicas"], group()["minReplicas"]) == (2, 2)


def test_other_edits_are_refused_or_draw_a_warning(world, start):
    job = start(RAY_JOB)
    run(world, RAY_JOB, job)
    with pytest.raises(ApiError, match="workerGroupSpecs: the number, resources and placement of a running job's"):
        world.manager.patch(job, {"spec": {"rayClusterSpec": ray_cluster(3)}})
    edited = world.manager.kubectl("patch", "rayjob", job["metadata"]["name"], "-n", world.ns, "--type=merge",
                                   "-p", '{"spec": {"entrypoint": "false"}}')
    assert "spec.entrypoint: this change does not reach the running copy" in edited.stderr


def test_a_train_job_waits_for_its_runtime(world, start):
    manifest = FRAMEWORKS["TrainJob"].manifest("early", world.ns, start.queue, runtimeRef={"name": world.name("rt")})
    job = submit(world.manager, manifest)
    world.wait_event(job, message="does not exist on the manager cluster")
    late = world.manager.create(CLUSTER_RUNTIME.new(manifest["spec"]["runtimeRef"]["name"],
                                                    spec=runtime(world.ns)["spec"]))
    world.wait_copy(job)
    world.manager.delete(late)


def test_a_worker_without_a_kind_takes_the_others(world, start):
    queue = world.queue([world.worker1, world.bare])
    first = submit(world.manager, JOB_SET.manifest("first", world.ns, queue))
    world.wait_copy(first, on=world.bare)
    world.wait_copy(world.job(queue), on=world.worker1)

    pinned = JOB_SET.manifest("pinned", world.ns, queue, annotations={"davit.dev/clusters": "worker1"})
    reply = world.manager.submit(pinned)
    assert any("no worker has the JobSet API" in warning for warning in reply.warnings)
    assert "worker1" in world.wait_pending(reply.json, "JobSet")
    world.crds.install(world.worker1, *crds_of([JOB_SET.kind]))
    world.bare.set_status(world.wait_copy(first).obj, conditions("Completed"))
    world.wait_copy(reply.json, on=world.worker1)

    world.manager.delete(reply.json)
    world.wait_gone(reply.json)
    world.crds.remove(world.worker1, *crds_of([JOB_SET.kind]))
    wait_served(world.davit, world.worker1, JOB_SET.kind, served=False)
    world.wait_copy(submit(world.manager, JOB_SET.manifest("last", world.ns, queue)), on=world.bare)
    assert not condition(world.workload(first), "Evicted", "True")


def test_a_malformed_spec_is_refused_with_the_field_named(world, start):
    start(JOB_SET)
    workers = {"Worker": {"replicas": 1, "template": pod()}}
    for name, spec, message in [
        ("JobSet", {"replicatedJobs": []}, "spec.replicatedJobs: at least one"),
        ("JobSet", {"replicatedJobs": [child_job("a", replicas=-1)]}, "spec.replicatedJobs[0].replicas: must be"),
        ("JAXJob", {"jaxReplicaSpecs": {"Worker": {"replicas": 2**31 - 1, "template": pod()}}},
         "spec.jaxReplicaSpecs.Worker.replicas: must be a whole number from 0 to 1000000"),
        ("JAXJob", {"jaxReplicaSpecs": {"Worker": {}}}, "spec.jaxReplicaSpecs.Worker.template: a pod template is"),
        ("MPIJob", {"mpiReplicaSpecs": workers}, "spec.mpiReplicaSpecs.Launcher: is required"),
        ("RayJob", {"clusterSelector": {"ray.io/cluster": "mine"}}, "spec.clusterSelector: the job runs in an exist"),
    ]:
        with pytest.raises(ApiError) as refusal:
            start(FRAMEWORKS[name], **spec)
        assert message in refusal.value.message


def test_a_child_is_left_alone_only_if_its_operator_made_it(world, start):
    parent = start(JOB_SET)
    child = world.job_manifest(start.queue, suspend=True)
    child["metadata"]["ownerReferences"] = [{**{key: parent[key] for key in ("apiVersion", "kind")}, "controller": True,
                                             **{key: parent["metadata"][key] for key in ("name", "uid")}}]
    creates_jobs = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"]}
    with pytest.raises(ApiError, match="jobsets"):
        world.user(creates_jobs).client.create(child)
    operator = world.user(creates_jobs, {"apiGroups": ["jobset.x-k8s.io"], "resources": ["jobsets/status"],
                                         "verbs": ["update"]})
    made = operator.client.create(child)
    assert "managedBy" not in made["spec"]
    world.wait_copy(world.job(start.queue))
    assert not world.workloads(made)


@pytest.mark.usefixtures("start")
def test_every_kind_runs_on_the_manager_in_a_queue_without_workers(world):
    queue = world.queue([], flavors={world.flavor(nodeLabels={"pool": "here"}): {"cpu": 100, "memory": "1Ti"}})
    wrapped = [{**FRAMEWORKS["AppWrapper"].spec["components"][0],
                "podSets": [{"replicas": 3, "path": "template.spec.template"}]}]
    jobs = [(framework, submit(world.manager, framework.manifest(
        world.name("job"), world.ns, queue, **({"components": wrapped} if name == "AppWrapper" else {}))))
        for name, framework in FRAMEWORKS.items()]

    def state(framework, job):
        current = world.manager.refresh(job)
        return framework.control(current)["suspend"], "'pool': 'here'" in str(current["spec"])

    for framework, job in jobs:
        assert framework.control(job).get("managedBy") != MANAGED_BY
        eventually(lambda: state(framework, job) == (False, True), f"{framework} to start on its flavor")
        world.manager.patch(world.workload(job), {"spec": {"active": False}})
    for framework, job in jobs:
        eventually(lambda: state(framework, job) == (True, False), f"{framework} to be stopped and restored")
    assert not all_runs(world)


def test_a_jax_jobs_original_is_gated_against_an_operator_that_ignores_managed_by(world, start):
    def gates(job):
        return job["spec"]["jaxReplicaSpecs"]["Worker"]["template"]["spec"].get("schedulingGates")

    framework = FRAMEWORKS["JAXJob"]
    job = start(framework)
    assert not gates(run(world, framework, job))
    assert gates(world.manager.refresh(job)) == [{"name": "davit.dev/runs-on-worker"}]
