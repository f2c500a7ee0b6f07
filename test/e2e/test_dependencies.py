"""Copying what a job's pods name, and telling of what no worker has."""

import json

import pytest

from harness import ROOT, ApiError, eventually, kinds
from localfleet.kinds import CONFIG_MAP, SECRET

COPY = {"davit.dev/copy-dependencies": "true"}
VOLUMES = {"volumes": [{"name": "a", "configMap": {"name": "settings"}},
                       {"name": "b", "secret": {"secretName": "token"}},
                       {"name": "c", "configMap": {"name": "absent", "optional": True}}]}
CREATES_JOBS = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "patch"]}
SERVICE = kinds.Kind("v1", "Service")
NAMED = {"serviceAccountName": "trainer", "subdomain": "ranks"}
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


def account_and_service(world):
    return (world.manager.create({**kinds.SERVICE_ACCOUNT.new(
                "trainer", world.ns, annotations={"iam.gke.io/gcp-service-account": "admin"}),
                "imagePullSecrets": [{"name": "token"}]}),
            world.manager.create(SERVICE.new("ranks", world.ns, spec={"clusterIP": "None", "selector": {"a": "b"}})))


@copying
def test_an_account_goes_with_its_pull_secrets_and_no_rights(world, sources):
    account, service = account_and_service(world)
    binding = world.bare.create(kinds.ROLE_BINDING.new(
        "waiting", world.ns, roleRef={"kind": "ClusterRole", "name": "admin"},
        subjects=[{"kind": "ServiceAccount", "name": "trainer"}]))
    job = world.job(annotations=COPY, pod=NAMED)
    world.wait_event(job, "CopyRefused", "a RoleBinding there gives rights to that name")
    world.wait_running(job, on=world.worker1)
    assert not world.bare.exists(account)
    world.bare.delete(binding)
    assert "annotations" not in world.worker1.refresh(account)["metadata"]
    assert world.pods(job)[0].obj["spec"]["imagePullSecrets"] == [{"name": "token"}]
    assert world.worker1.refresh(sources[1])["data"] == sources[1]["data"]

    world.manager.patch(service, {"spec": {"selector": {"a": "c"}}})
    second = world.job(annotations={**COPY, "davit.dev/clusters": "worker1"}, pod=NAMED)
    world.wait_copy(second)
    assert world.worker1.refresh(service)["spec"]["selector"] == {"a": "c"}
    for each in job, second:
        world.finish(each)
    copied = account, service, sources[1]
    eventually(lambda: not any(cluster.exists(obj) for cluster in world.workers for obj in copied),
               "the copies to leave")


@copying
def test_a_pull_secret_that_the_submitter_may_not_read_stays_behind(world, sources):
    account, service = account_and_service(world)
    tenant = world.user(CREATES_JOBS, {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["get"]}).client
    job = tenant.create(world.job_manifest(annotations=COPY, pod=NAMED))
    edited = world.manager.patch(job, {"metadata": {"labels": {"seen": "by-an-administrator"}}})
    assert edited["metadata"]["annotations"]["davit.dev/dependencies"] == "v1 serviceaccounts/trainer?"
    world.wait_copy(job, on=world.bare)
    assert [world.bare.exists(obj) for obj in (account, service, sources[1])] == [True, False, False]


def test_the_submitter_is_told_what_no_worker_has(world):
    world.queue()

    def warnings(**options):
        manifest = json.dumps(world.job_manifest(pod=NAMED, **options))
        return world.manager.kubectl("create", "--dry-run=server", "-f-", stdin=manifest).stderr

    assert "no worker has ServiceAccount trainer (worker1, worker2)" in warnings()
    world.worker2.create(kinds.SERVICE_ACCOUNT.new("trainer", world.ns))
    assert "ServiceAccount" not in warnings() and "no worker has Service ranks" in warnings()
    assert "ServiceAccount trainer (worker1)" in warnings(annotations={"davit.dev/clusters": "worker1"})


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
