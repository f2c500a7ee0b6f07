"""What Davit writes for gang schedulers. None of them runs here."""

import json
import re

import pytest

from harness import ROOT, ApiError, eventually, job_status, kinds, manifests
from harness.frameworks import (COSCHEDULING_GROUP, CRD_SOURCES, FRAMEWORKS, JOB_KINDS, RAY_CLUSTER, RUNTIME,
                                VOLCANO_GROUP, abilities, child_job, copy_on, crds_of, marked_templates, ray_cluster,
                                runtime, submit, wait_served)
from harness.hyperjobs import hyperjob, replicated, task
from harness.world import AMPLE_QUOTA

GANG = "davit.dev/gang-scheduler"
YUNIKORN = "yunikorn.apache.org/"
RAY_JOB = FRAMEWORKS["RayJob"]
RAY_GANG = {"ray.io/gang-scheduling-enabled": "true"}
HEAD = {"name": "headgroup", "minMember": 1, "minResource": {"cpu": "1", "memory": "2Gi"}}
SMALL = {"name": "small", "minMember": 2, "minResource": {"cpu": "1", "memory": "1Gi"}}
SUBMITTER = {"name": "submittergroup", "minMember": 1, "minResource": {"cpu": "500m", "memory": "200Mi"}}


@pytest.fixture(scope="module", params=CRD_SOURCES)
def installed(request, stage, module_crds):
    module_crds.restore()
    module_crds.install([stage.fleet.manager, stage.fleet.workers[-1]], *crds_of([*JOB_KINDS, RUNTIME], request.param))
    module_crds.install(stage.fleet.workers[-1], *crds_of([VOLCANO_GROUP, COSCHEDULING_GROUP], request.param))


@pytest.fixture
def queue(installed, world):
    """To a worker that has all three schedulers."""
    wait_served(world.davit, world.bare, *JOB_KINDS, RUNTIME, VOLCANO_GROUP, COSCHEDULING_GROUP)
    world.nodes(world.bare, {"cpu": 500})
    configure(world, world.bare, "gang:yunikorn", {"davit.dev/gang-schedulers": "yunikorn,coscheduling=second"})
    world.manager.create(runtime(world.ns))
    return world.queue([world.bare])


def configure(world, worker, ability, annotations):
    world.manager.annotate(world.davit.cluster_object(worker), annotations)
    eventually(lambda: ability in abilities(world.davit, worker), f"{worker.name} to have {ability}")


def one_of_each(world, queue, scheduler):
    asks = {GANG: scheduler}
    return [world.job(queue, pods=3, annotations=asks),
            *(submit(world.manager, framework.manifest(world.name("job"), world.ns, queue, annotations=asks))
              for framework in FRAMEWORKS.values())]


def written(world, kind, job):
    return world.bare.list(kind, world.ns, f"davit.dev/job-uid={job['metadata']['uid']}")


def scheduler_names(world, copy):
    """A TrainJob's pods get theirs from the runtime."""
    if copy["kind"] == "TrainJob":
        spec = world.bare.get(RUNTIME, copy["spec"]["runtimeRef"]["name"], world.ns)["spec"]["template"]["spec"]
        return {child["template"]["spec"]["template"]["spec"]["schedulerName"] for child in spec["replicatedJobs"]}
    return {template["spec"]["schedulerName"] for template in marked_templates(copy["spec"]).values()}


@pytest.mark.parametrize("scheduler, kind, name_in_pods, section, key", [
    ("volcano", VOLCANO_GROUP, "volcano", "annotations", "scheduling.k8s.io/group-name"),
    ("coscheduling", COSCHEDULING_GROUP, "second", "labels", "scheduling.x-k8s.io/pod-group"),
], ids=["volcano", "coscheduling"])
def test_every_kind_gets_a_pod_group_that_goes_with_it(world, queue, scheduler, kind, name_in_pods, section, key):
    for job in one_of_each(world, queue, scheduler):
        copy = copy_on(world.bare, job)
        [group] = written(world, kind, job)
        assert group["spec"]["minMember"] == 3
        assert int(group["metadata"]["resourceVersion"]) < int(copy["metadata"]["resourceVersion"])
        assert scheduler_names(world, copy) == {name_in_pods}
        for name, template in marked_templates(copy["spec"]).items():
            joins = name != "submitter" or scheduler == "volcano"
            assert template["metadata"].get(section, {}).get(key) == (group["metadata"]["name"] if joins else None)
        world.manager.delete(job)
    eventually(lambda: not world.bare.list(kind, world.ns) and not world.bare.list(RUNTIME, world.ns),
               "what Davit wrote to go")


def test_a_resumed_gang_counts_only_the_pods_that_are_left(world, queue):
    job = world.job(queue, pods=5, annotations={GANG: "volcano"})
    first = world.wait_copy(job).obj
    world.bare.set_status(first, {"succeeded": 3})
    eventually(lambda: world.manager.refresh(job)["status"].get("succeeded") == 3)
    world.bare.delete(first)

    def regrown():
        status = world.workload(job)["status"]
        return status["schedulingStats"] and status["reclaimablePods"][0]["count"] == 3 and status["clusterName"]

    eventually(regrown, "the next attempt to hold quota for two pods of five")
    world.manager.patch(job, {"spec": {"backoffLimit": 7}})
    eventually(lambda: world.wait_copy(job).obj["spec"]["backoffLimit"] == 7, "an edit to arrive")
    eventually(lambda: [group["spec"]["minMember"] for group in written(world, VOLCANO_GROUP, job)] == [2])


def test_every_kind_gets_task_groups(world, queue):
    for job in one_of_each(world, queue, "yunikorn"):
        copy = copy_on(world.bare, job)
        assert scheduler_names(world, copy) == {"yunikorn"}
        counts = {each["name"]: each["count"] for each in world.workload(job)["spec"]["podSets"]}
        for name, template in marked_templates(copy["spec"]).items():
            annotations = template["metadata"]["annotations"]
            sizes = {group["name"]: group["minMember"] for group in json.loads(annotations[f"{YUNIKORN}task-groups"])}
            assert sizes[annotations[f"{YUNIKORN}task-group-name"]] == counts[name]
            assert template["metadata"]["labels"][f"{YUNIKORN}app-id"].startswith(job["metadata"]["name"] + "-")


def test_with_a_topology_every_kinds_pods_are_gated_and_placeholders_keep_to_their_nodes(world, queue):
    host, topology = "kubernetes.io/hostname", world.name("topology")
    world.manager.create(kinds.TOPOLOGY.new(topology, spec={"levels": [{"nodeLabel": host}]}))
    flavor = world.flavor(topologyName=topology, nodeLabels={"kubernetes.io/os": "linux"})
    pinned = [{"matchExpressions": [{"key": host, "operator": "In", "values": ["node-0"]}]}]
    for job in one_of_each(world, world.queue([world.bare], flavors={flavor: AMPLE_QUOTA}), "yunikorn"):
        for template in marked_templates(copy_on(world.bare, job)["spec"]).values():
            assert template["spec"]["schedulingGates"] == [{"name": "kueue.x-k8s.io/topology"}], job["kind"]
            assert "affinity" not in template["spec"]
            for group in json.loads(template["metadata"]["annotations"][f"{YUNIKORN}task-groups"]):
                assert group["affinity"]["nodeAffinity"] == {
                    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": pinned}}


def test_a_ray_job_on_yunikorn_has_exactly_its_task_groups(world, queue):
    own = [{"name": "small", "minMember": 1, "minResource": {"cpu": "2"}}]
    labels = {**RAY_GANG, f"{YUNIKORN}queue": "root.test"}
    everyone = {"head": "headgroup", "small": "small", "submitter": "submittergroup"}
    for name, options, app_id, groups, members in [
        ("k8s", {"labels": {**labels, f"{YUNIKORN}app-id": "mine"}}, "mine", [HEAD, SMALL, SUBMITTER], everyone),
        ("http", {"submissionMode": "HTTPMode"}, "http-.+", [HEAD, SMALL],
         {"head": "headgroup", "small": "small"}),
        ("empty", {"rayClusterSpec": ray_cluster(0)}, "empty-.+", [HEAD, SUBMITTER], {**everyone, "small": None}),
        ("own", {"annotations": {f"{YUNIKORN}task-groups": json.dumps(own)}}, "own-.+", own,
         {"head": None, "small": "small", "submitter": None}),
    ]:
        job = submit(world.manager, RAY_JOB.manifest(name, world.ns, queue, **{"labels": labels, **options}))
        templates = marked_templates(copy_on(world.bare, job)["spec"])
        assert {pod_set: template["metadata"]["annotations"].get(f"{YUNIKORN}task-group-name")
                for pod_set, template in templates.items()} == members
        for template in templates.values():
            assert json.loads(template["metadata"]["annotations"][f"{YUNIKORN}task-groups"]) == groups
            assert re.fullmatch(app_id, template["metadata"]["labels"][f"{YUNIKORN}app-id"])
            assert template["metadata"]["labels"][f"{YUNIKORN}queue"] == "root.test"
            assert template["spec"]["schedulerName"] == "yunikorn"
    with pytest.raises(ApiError, match="gang scheduling cannot be used with an existing Ray cluster"):
        world.manager.create(RAY_JOB.manifest("x", world.ns, queue, labels, clusterSelector={"ray.io/cluster": "c"}))


@pytest.mark.usefixtures("queue")
def test_a_second_ray_job_starts_nothing_until_the_first_is_gone(world):
    small = world.queue([world.bare], quota={"cpu": 4})

    def ray_job(name):
        return submit(world.manager, RAY_JOB.manifest(name, world.ns, small, {**RAY_GANG, f"{YUNIKORN}queue": "root.a"},
                                                      rayClusterSpec=ray_cluster(1)))

    first = ray_job("first")
    world.bare.set_status(world.wait_copy(first).obj, RAY_JOB.running)
    second = ray_job("second")
    assert "cpu" in world.wait_pending(second, "quota")
    assert not world.ledger.copies(second)
    world.manager.delete(first)
    world.wait_copy(second)
    assert world.ledger.copies(first)[0].ended < world.ledger.copies(second)[0].began


def test_an_operator_that_makes_the_group_gets_no_second_one(world, queue):
    configure(world, world.bare, "gang:yunikorn/JobSet", {"davit.dev/operator-gangs": "RayJob=volcano"})
    labels = {"volcano.sh/queue-name": "research"}
    job = submit(world.manager, RAY_JOB.manifest("passed", world.ns, queue, labels, {GANG: "any"}))
    copy = copy_on(world.bare, job)
    assert {**labels, **RAY_GANG}.items() <= copy["metadata"]["labels"].items()
    assert "scheduling.k8s.io/group-name" not in json.dumps(copy)
    assert not written(world, VOLCANO_GROUP, job)
    other = submit(world.manager, RAY_JOB.manifest("other", world.ns, queue, annotations={GANG: "yunikorn"}))
    world.wait_pending(other, "the gang scheduler yunikorn")


def test_an_unknown_scheduler_is_refused_with_the_known_ones(world):
    world.queue()
    with pytest.raises(ApiError, match='"vulcano" is not a gang scheduler.*any, volcano, coscheduling, yunikorn'):
        world.job(annotations={GANG: "vulcano"})


def test_a_gang_says_what_is_lacking_and_starts_when_the_scheduler_appears(world):
    world.queue([world.worker1, world.worker2])
    manifest = world.job_manifest(pods=2, pod={"schedulerName": "volcano"})
    created = world.manager.kubectl("create", "-f", "-", "-o", "json", stdin=json.dumps(manifest))
    assert "Warning: no worker has the gang scheduler volcano (worker1, worker2)" in created.stderr
    job = json.loads(created.stdout)
    for message in world.wait_pending(job, "volcano"), world.wait_event(job, message="volcano")["message"]:
        assert "worker1" in message and "worker2" in message
    world.crds.install(world.worker2, *crds_of([VOLCANO_GROUP]))
    world.wait_copy(job, on=world.worker2)
    assert world.worker2.list(VOLCANO_GROUP, world.ns)[0]["spec"]["minMember"] == 2


def test_the_examples_run_as_the_manual_says(world, queue):
    world.local_queue("batch", queue)
    for file in "kind-pytorch.yaml", "kind-ray-yunikorn.yaml":
        [manifest] = manifests.load(ROOT / "deploy/examples" / file)
        manifest["metadata"]["namespace"] = world.ns
        copy = copy_on(world.bare, submit(world.manager, manifest))
    shown = re.search(r"```json\n(.*?)```", (ROOT / "docs/gangs.md").read_text(), re.DOTALL)[1]
    stated = marked_templates(copy["spec"])["head"]["metadata"]["annotations"][f"{YUNIKORN}task-groups"]
    assert json.loads(stated) == json.loads(shown)


def test_each_part_of_a_hyperjob_is_one_gang_that_leaves_with_it(world, queue):
    tasks = task(pods=2, gpu=0), task(pods=1, gpu=0, name="chief")
    job = world.manager.create(hyperjob(world, queue, replicated(*tasks, replicas=2),
                                        annotations={GANG: "coscheduling"}))
    eventually(lambda: len(world.bare.list(kinds.JOB, world.ns)) == 4)
    groups = {group["metadata"]["name"]: group["spec"]["minMember"]
              for group in written(world, COSCHEDULING_GROUP, job)}
    assert list(groups.values()) == [3, 3]
    assert sorted(copy["spec"]["template"]["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"]
                  for copy in world.bare.list(kinds.JOB, world.ns)) == sorted([*groups] * 2)
    world.manager.delete(job)
    eventually(lambda: written(world, COSCHEDULING_GROUP, job) == [])


def group_of(world, kind, job):
    [group] = written(world, kind, job)
    return group


@pytest.mark.parametrize("scheduler, kind", [("volcano", VOLCANO_GROUP), ("coscheduling", COSCHEDULING_GROUP)],
                         ids=["volcano", "coscheduling"])
def test_a_pod_group_follows_its_jobs_size(world, queue, scheduler, kind):
    job = world.job(queue, cpu=1, pods=3, annotations={GANG: scheduler})
    copy_on(world.bare, job)
    eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
    for pods in (1, 2):
        world.manager.patch(job, {"spec": {"parallelism": pods}})
        eventually(lambda: group_of(world, kind, job)["spec"]["minMember"] == pods, f"a group of {pods}")
        assert group_of(world, kind, job)["spec"]["minResources"] == {"cpu": str(pods)}
        assert world.bare.refresh(job)["spec"]["parallelism"] == pods


def test_coscheduling_awaits_only_the_pods_that_are_left(world, queue):
    job = world.job(queue, pods=3, completions=4, annotations={GANG: "coscheduling"})
    copy = copy_on(world.bare, job)
    world.bare.set_status(copy, {**job_status(copy, "Running"), "succeeded": 3, "active": 1, "ready": 0})
    eventually(lambda: group_of(world, COSCHEDULING_GROUP, job)["spec"]["minMember"] == 1)


def operators_group(owner, name):
    group = VOLCANO_GROUP.new(name, owner["metadata"]["namespace"], spec={"minMember": 3})
    group["metadata"]["ownerReferences"] = [{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
                                             "controller": True,
                                             "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}]
    return group


def test_a_group_gives_way_to_one_that_the_operator_makes(world, queue):
    def start(name):
        job = submit(world.manager,
                     FRAMEWORKS[name].manifest(name.lower(), world.ns, queue, annotations={GANG: "volcano"}))
        return job, copy_on(world.bare, job)

    (plain, plain_copy), (direct, direct_copy), (nested, nested_copy) = map(start,
                                                                            ("TFJob", "PyTorchJob", "RayService"))
    world.bare.create(operators_group(plain_copy, f"podgroup-{plain_copy['metadata']['uid']}"))
    world.bare.create(operators_group(direct_copy, "pytorchjob"))
    eventually(lambda: not written(world, VOLCANO_GROUP, direct))

    world.davit.agent(world.bare).terminate()
    child = RAY_CLUSTER.new("child", world.ns, spec=nested_copy["spec"]["rayClusterConfig"])
    child["metadata"]["ownerReferences"] = operators_group(nested_copy, "")["metadata"]["ownerReferences"]
    world.bare.create(operators_group(world.bare.create(child), "ray-child-pg"))
    world.davit.start_agent(world.bare)
    eventually(lambda: not written(world, VOLCANO_GROUP, nested))
    assert group_of(world, VOLCANO_GROUP, plain) and len(world.bare.list(VOLCANO_GROUP, world.ns)) == 4
    assert len(world.ledger.copies()) == 3


def test_kuberay_is_given_the_task_groups_that_it_would_overwrite(world, queue):
    for settings in ({}, {"davit.dev/operator-gangs": "RayJob=yunikorn"}):
        configure(world, world.bare, "gang:volcano/JobSet" if settings else "gang:volcano", settings)
        job = submit(world.manager, RAY_JOB.manifest(world.name("ray"), world.ns, queue, RAY_GANG, {GANG: "yunikorn"}))
        copy = copy_on(world.bare, job)
        head = marked_templates(copy["spec"])["head"]["metadata"]
        assert json.loads(copy["metadata"]["annotations"][f"{YUNIKORN}task-groups"]) == [HEAD, SMALL, SUBMITTER]
        assert copy["metadata"]["labels"][f"{YUNIKORN}app-id"] == head["labels"][f"{YUNIKORN}app-id"]


@pytest.mark.parametrize("staged", [False, True], ids=["plain", "staged"])
def test_a_runtimes_pod_group_policy_gets_its_scheduler(world, queue, staged):
    def add_policy(stored):
        stored["spec"]["podGroupPolicy"] = {"volcano": {}}
        if staged:
            children = stored["spec"]["template"]["spec"]["replicatedJobs"]
            children[0]["dependsOn"] = [{"name": "fetch", "status": "Complete"}]
            children.insert(0, child_job("fetch"))

    world.manager.update(runtime(world.ns), add_policy)
    manifest = FRAMEWORKS["TrainJob"].manifest("train", world.ns, world.queue([world.worker2], wait=True))
    eventually(lambda: "volcano" in "".join(world.manager.submit(manifest, dry_run=True).warnings), "the new runtime")
    job = submit(world.manager, FRAMEWORKS["TrainJob"].manifest("train", world.ns, queue))
    copy = copy_on(world.bare, job)
    assert scheduler_names(world, copy) == {"volcano"}
    own_runtime = world.bare.get(RUNTIME, copy["spec"]["runtimeRef"]["name"], world.ns)
    assert ("podGroupPolicy" in own_runtime["spec"]) != staged
    assert sorted(group["spec"]["minMember"] for group in written(world, VOLCANO_GROUP, job)) == [1, 3] * staged


@pytest.mark.davit("--start-deadline=2s")
def test_a_gang_that_yunikorn_holds_says_so_and_is_never_held_against_the_job(world):
    """YuniKorn leaves such a Pod without a node or a condition, as here where it does not run."""
    configure(world, world.worker1, "gang:yunikorn", {"davit.dev/gang-schedulers": "yunikorn"})
    job = world.job(world.queue([world.worker1]), annotations={GANG: "yunikorn"},
                    labels={f"{YUNIKORN}queue": "root.test"})
    eventually(lambda: "YuniKorn holds it until queue root.test has room"
               in world.cli("why", job["metadata"]["name"], "-n", world.ns).stdout)
    eventually(lambda: len(world.ledger.runs(job)) > 1, "another try")
    assert "requeueState" not in world.workload(job)["status"]


def test_each_attempt_is_an_application_of_its_own_to_yunikorn(world, queue):
    def app_ids(job):
        return [each.first["spec"]["template"]["metadata"]["labels"][f"{YUNIKORN}app-id"]
                for each in world.ledger.copies(job)]

    for labels in ({}, {f"{YUNIKORN}app-id": "mine"}):
        job = world.job(queue, annotations={GANG: "yunikorn"}, labels=labels)
        copy = copy_on(world.bare, job)
        eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
        world.bare.delete(copy, propagationPolicy="Background")
        eventually(lambda: len(set(app_ids(job))) == 2, "a second application")
        assert (app_ids(job)[0] == "mine") == bool(labels)
