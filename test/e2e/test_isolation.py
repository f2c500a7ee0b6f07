"""One broken resource or watch delays nothing else, and is not taken for health."""

import copy

import pytest

from harness import FaultProxy, eventually
from harness.frameworks import FRAMEWORKS, PYTORCH_JOB, crds_of, wait_served
from localfleet.processes import free_port
from workers import wait_cluster


def following_jobs(proxy):
    return [stream for stream in proxy.streams.copy() if stream.request.path.endswith("/jobs")]


@pytest.mark.slow
def test_a_crd_whose_conversion_webhook_is_dead_holds_up_no_other_job(world):
    [sound] = crds_of([PYTORCH_JOB])
    stored, served = copy.deepcopy(sound), copy.deepcopy(sound)
    version = sound["spec"]["versions"][0]
    stored["spec"]["versions"] = [{**version, "name": "v0"}]
    served["spec"]["versions"] = [{**version, "name": "v0"}, {**version, "storage": False}]
    served["spec"]["conversion"] = {"strategy": "Webhook", "webhook": {
        "conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"}}}
    clusters = [world.manager, world.bare]
    world.crds.install(clusters, stored)
    for cluster in clusters:
        cluster.create({**FRAMEWORKS["PyTorchJob"].manifest("unreadable", world.ns, ""),
                        "apiVersion": "kubeflow.org/v0", "metadata": {"name": "unreadable", "namespace": world.ns}})
        cluster.patch(served, {"spec": served["spec"]})
    try:
        world.davit.restart()
        proxy = world.davit.proxy_manager()
        proxy.on("GET", "/pytorchjobs$").answer(429, "storage is (re)initializing", retry_after=60)
        eventually(lambda: any(request.status == 429 for request in proxy.requests))
        world.queue([world.bare])
        world.finish(world.job())
    finally:
        for cluster in clusters:
            cluster.patch(served, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    wait_served(world.davit, world.bare, PYTORCH_JOB)


@pytest.mark.slow
def test_a_silent_watch_is_shown_and_made_up_for_and_a_cut_one_is_no_fault(world):
    manager_side = world.davit.proxy_manager()
    manager_side.close_idle_watches(2)
    proxy = FaultProxy(world.bare)
    try:
        world.davit.start_agent(world.bare, proxy=proxy)
        job = world.job(world.queue([world.bare]))
        copy_ = world.wait_copy(job)
        eventually(lambda: following_jobs(proxy))
        world.davit.wait_agent(world.bare)
        eventually(lambda: not world.manager.refresh(job)["spec"]["suspend"])
        proxy.pause_watches("/jobs$")
        world.report(copy_, "Complete")
        world.wait_condition(job, "Complete", timeout=90)
        wait_cluster(world, world.bare, "davit.dev/Visible", "False", message="has gone silent")
        assert "watch failed" not in world.davit.replicas[0].output()
        assert len([each for each in manager_side.requests if each.watch and each.path.endswith("/workloads")]) > 5
        assert len([each for each in manager_side.requests if each.lists and each.path.endswith("/workloads")]) == 1
    finally:
        world.davit.start_agent(world.bare)
        proxy.close()
