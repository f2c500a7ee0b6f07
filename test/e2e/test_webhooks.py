"""Which writes reach the webhooks, and what happens to them while no manager is up."""

import pytest

from harness import MANAGED_BY, QUEUE_LABEL, ApiError, eventually, kinds


def webhooks(world):
    return world.manager.get(kinds.MUTATING_WEBHOOKS, "davit")["webhooks"]


def calls(world):
    return world.davit.metric("davit_admission_reviews_total") or 0


def namespace_with_default_queue(world):
    namespace = world.namespace()
    world.local_queue("default", world.queue([world.bare]), namespace)
    eventually(lambda: namespace in str(webhooks(world)), "the webhooks to name the namespace")
    return namespace


def unreadable(job):
    volume = {"name": "v", "csi": {"driver": "example.com", "volumeAttributes": {"a\0b": "c"}}}
    job["spec"]["suspend"], job["spec"]["template"]["spec"]["volumes"] = True, [volume]
    return job


def test_a_jobs_whole_life_costs_one_call(world):
    world.queue([world.bare])
    before = calls(world)
    job = world.job()
    assert (job["spec"]["suspend"], job["spec"]["managedBy"]) == (True, MANAGED_BY)
    world.finish(job)
    assert calls(world) - before == 1


def test_claiming_the_managers_field_manager_skips_nothing(world):
    world.queue([world.bare])
    job = world.manager.request("POST", kinds.JOB.path(world.ns) + "?fieldManager=davit", world.job_manifest()).json
    assert job["spec"]["managedBy"] == MANAGED_BY


def test_it_fails_closed_only_for_jobs_that_a_queue_would_take(world):
    defaulted = namespace_with_default_queue(world)
    ours = [world.job_manifest(), world.job_manifest("", namespace=defaulted),
            world.job_manifest("", managedBy=MANAGED_BY)]
    running = world.job("", namespace=defaulted)
    assert running["metadata"]["labels"][QUEUE_LABEL] == "default"
    world.davit.kill()

    def refuses(manifest):
        try:
            world.manager.submit(manifest, dry_run=True)
        except ApiError as error:
            return "failed calling webhook" in error.message
        return False

    eventually(lambda: all(map(refuses, ours)), "our jobs to be refused")
    with pytest.raises(ApiError, match="failed calling webhook"):
        world.manager.patch(running, {"metadata": {"labels": {QUEUE_LABEL: None}}})
    assert "managedBy" not in world.manager.submit(world.job_manifest(""), dry_run=True).json["spec"]
    world.manager.delete(running, propagationPolicy="Foreground")
    eventually(lambda: not world.manager.exists(running), "the job to lose its finalizer")


def test_an_unreadable_job_is_refused_only_if_ours_and_stops_no_other(world):
    defaulted = namespace_with_default_queue(world)
    for ours in (world.job_manifest(), world.job_manifest("", namespace=defaulted)):
        with pytest.raises(ApiError, match="cannot read this object.*NUL"):
            world.manager.create(unreadable(ours))
    world.manager.create(unreadable(world.job_manifest("")))
    world.finish(world.job())
    world.davit.restart()
    world.finish(world.job())


@pytest.mark.davit("--copy-dependencies")
def test_the_submitters_rights_are_checked(world):
    world.queue([world.bare])
    job = world.job_manifest(annotations={"davit.dev/copy-dependencies": "true"})
    job["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "pull"}]
    submit = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"]}
    tenant = world.user(submit)
    owner = world.user(submit, {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]})
    eventually(lambda: owner.client.send("POST", kinds.JOB.path(world.ns) + "?dryRun=All", job).status == 201,
               "the owner's job to pass")
    with pytest.raises(ApiError, match=f'{tenant.name} may not get secrets "pull"'):
        tenant.client.create(job)


def test_the_registration_is_repaired_and_a_restart_rewrites_nothing(world):
    proxy, before = world.davit.proxy_manager(), webhooks(world)
    world.queue([])
    assert not proxy.writes("webhookconfigurations|secrets")
    configuration = world.manager.get(kinds.MUTATING_WEBHOOKS, "davit")
    world.manager.update(configuration, lambda current: current["webhooks"][0].update(failurePolicy="Ignore"))
    eventually(lambda: webhooks(world) == before, "the edit to be undone")
    world.manager.delete(configuration)
    eventually(lambda: webhooks(world) == before, "the configuration to come back")


def test_webhooks_are_not_registered_where_nothing_answers(world):
    before, replica = webhooks(world), world.davit.replicas[0]
    world.davit.stop()
    world.davit.flags = (f"--advertise-url=https://127.0.0.1:{world.manager.port}",)
    world.davit.start(wait=False)
    eventually(lambda: "fix that flag" in replica.output(), "a warning")
    assert webhooks(world) == before
    world.davit.restart()
