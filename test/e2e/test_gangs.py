"""What Davit writes for gang schedulers. None of them runs here."""

import json
import re

import pytest

from harness import ROOT, ApiError, eventually, kinds, manifests
from harness.frameworks import (COSCHEDULING_GROUP, CRD_SOURCES, FRAMEWORKS, JOB_KINDS, RUNTIME, VOLCANO_GROUP,
                                abilities, copy_on, crds_of, marked_templates, ray_cluster, runtime, submit,
                                wait_served)
from harness.hyperjobs import hyperjob, replicated, task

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


def test_every_kind_gets_task_groups(world, queue):
    for job in one_of_each(world, queue, "yunikorn"):
        copy = copy_on(world.bare, job)
        assert scheduler_names(world, copy) == {"yunikorn"}
        counts = {each["name"]: each["count"] for each in world.workload(job)["spec"]["podSets"]}
        for name, template in marked_templates(copy["spec"]).items():
            annotations = template["metadata"]["annotations"]
            sizes = {group["name"]: group["minMember"] for group in json.loads(annotations[f"{YUNIKORN}task-groups"])}
            assert sizes[annotations[f"{YUNIKORN}task-group-name"]] == counts[name]
            assert template["metadata"]["labels"][f"{YUNIKORN}app-id"] == job["metadata"]["name"]


def test_a_ray_job_on_yunikorn_has_exactly_its_task_groups(world, queue):
    own = [{"name": "small", "minMember": 1, "minResource": {"cpu": "2"}}]
    labels = {**RAY_GANG, f"{YUNIKORN}queue": "root.test"}
    everyone = {"head": "headgroup", "small": "small", "submitter": "submittergroup"}
    for name, options, app_id, groups, members in [
        ("k8s", {"labels": {**labels, f"{YUNIKORN}app-id": "mine"}}, "mine", [HEAD, SMALL, SUBMITTER], everyone),
        ("http", {"submissionMode": "HTTPMode"}, "http", [HEAD, SMALL], {"head": "headgroup", "small": "small"}),
        ("empty", {"rayClusterSpec": ray_cluster(0)}, "empty", [HEAD, SUBMITTER], {**everyone, "small": None}),
        ("own", {"annotations": {f"{YUNIKORN}task-groups": json.dumps(own)}}, "own", own,
         {"head": None, "small": "small", "submitter": None}),
    ]:
        job = submit(world.manager, RAY_JOB.manifest(name, world.ns, queue, **{"labels": labels, **options}))
        templates = marked_templates(copy_on(world.bare, job)["spec"])
        assert {pod_set: template["metadata"]["annotations"].get(f"{YUNIKORN}task-group-name")
                for pod_set, template in templates.items()} == members
        for template in templates.values():
            assert json.loads(template["metadata"]["annotations"][f"{YUNIKORN}task-groups"]) == groups
            assert template["metadata"]["labels"][f"{YUNIKORN}app-id"] == app_id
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
