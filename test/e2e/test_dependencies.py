"""Copying the ConfigMaps and Secrets that a job's pods name."""

import pytest

from harness import ROOT, ApiError, eventually, kinds
from localfleet.kinds import CONFIG_MAP, SECRET

COPY = {"davit.dev/copy-dependencies": "true"}
VOLUMES = {"volumes": [{"name": "a", "configMap": {"name": "settings"}},
                       {"name": "b", "secret": {"secretName": "token"}},
                       {"name": "c", "configMap": {"name": "absent", "optional": True}}]}
CREATES_JOBS = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "patch"]}
copying = pytest.mark.davit("--copy-dependencies=true")


@pytest.fixture
def sources(world):
    world.davit.enable_extra("copy-dependencies")
    world.queue([world.bare, world.worker1])
    return (world.manager.create(CONFIG_MAP.new("settings", world.ns, data={"rate": "1"})),
            world.manager.create(SECRET.new("token", world.ns, data={"key": "c2VjcmV0"})))


def submit(world):
    return world.job(annotations=COPY, pod=VOLUMES)


def version(obj):
    return int(obj["metadata"]["resourceVersion"])


@copying
def test_dependencies_come_before_the_copy_and_leave_with_the_last_job(world, sources):
    first, second = submit(world), submit(world)
    for job in first, second:
        copy = world.wait_copy(job, on=world.bare)
        for source in sources:
            assert world.bare.refresh(source)["data"] == source["data"]
            assert version(world.bare.refresh(source)) < version(copy.obj)
            assert not world.worker1.exists(source)
    copied = [world.bare.refresh(source) for source in sources]

    world.finish(first)
    world.manager.delete(first)
    world.wait_gone(first)
    world.davit.kill()
    world.davit.start()
    world.finish(world.job())
    assert [world.bare.refresh(source) for source in sources] == copied

    world.finish(second)
    eventually(lambda: not any(map(world.bare.exists, sources)), "the copies to leave")


@copying
def test_a_new_leader_removes_those_whose_job_went_meanwhile(world, sources):
    job = submit(world)
    world.wait_copy(job)
    world.davit.kill()
    world.manager.delete(job)
    world.davit.start()
    eventually(lambda: not any(map(world.bare.exists, sources)), "the copies to leave")


@copying
def test_a_workers_own_are_never_touched_and_ours_are_refreshed(world, sources):
    own = world.bare.create(SECRET.new("token", world.ns, data={"key": "b3du"}))
    first = submit(world)
    world.wait_copy(first, on=world.bare)
    world.wait_event(first, "DependencyKept", "Secret token")
    world.manager.patch(sources[0], {"data": {"rate": "2"}})
    second = submit(world)
    world.wait_copy(second, on=world.bare)
    assert world.bare.refresh(sources[0])["data"] == {"rate": "2"}
    for job in first, second:
        world.finish(job)
    eventually(lambda: not world.bare.exists(sources[0]), "the ConfigMap to leave")
    assert world.bare.refresh(own) == own


@copying
def test_a_job_waits_for_one_that_is_missing(world, sources):
    world.manager.delete(sources[1])
    job = submit(world)
    world.wait_event(job, "DependencyMissing", "Secret token: it does not exist on the manager")
    assert not world.copies(job)
    world.manager.create(SECRET.new("token", world.ns, data=sources[1]["data"]))
    world.wait_copy(job)
    assert world.bare.exists(sources[1])


@copying
def test_the_submitter_must_be_allowed_to_read_them(world, sources):
    reads = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    tenant = world.user(CREATES_JOBS, reads).client
    with pytest.raises(ApiError, match="secrets.*token"):
        tenant.create(world.job_manifest(annotations=COPY, pod=VOLUMES))

    forged = {**COPY, "davit.dev/dependencies": "v1 secrets/token"}
    job = tenant.create(world.job_manifest(annotations=forged, pod={"volumes": VOLUMES["volumes"][:1]}))
    assert tenant.annotate(job, forged)["metadata"]["annotations"]["davit.dev/dependencies"] == "v1 configmaps/settings"
    world.wait_copy(job)
    assert [world.bare.exists(source) for source in sources] == [True, False]


def test_copying_is_off_unless_the_operator_turns_it_on(world):
    world.queue()
    with pytest.raises(ApiError, match="copying is turned off.*--copy-dependencies"):
        submit(world)


@copying
@pytest.mark.usefixtures("sources")
def test_the_example_runs(world):
    world.local_queue("batch", world.queue([world.bare]))
    world.manager.kubectl("apply", "-n", world.ns, "-f", ROOT / "deploy/examples/kind-job-with-config.yaml")
    world.wait_copy(world.manager.get(kinds.JOB, "report", world.ns))
    assert world.bare.get(CONFIG_MAP, "report-settings", world.ns)["data"] == {"REGION": "north"}
