"""Agents: their identity, their restarts, and doing without them."""

import urllib.request

import pytest

from harness import (ATTEMPT, JOB_UID, ORIGIN, condition, consistently, eventually, job_status, kinds,
                     run_program)
from localfleet.installation import own_crds
from localfleet.processes import free_port
from workers import AGENT, StandInAgent, agent_secret, wait_cluster


def show_active(world, job, copy, count):
    """Have the copy report so many active Pods, and wait until the original does."""
    counts = {"active": count, "ready": 0}
    world.bare.update(copy.obj, lambda obj: obj.update(status={**job_status(obj, "Running"), **counts}), "status")
    eventually(lambda: world.manager.refresh(job)["status"].get("active") == count)


def test_the_manager_observes_without_an_agent_and_hands_back(world):
    proxy = world.davit.proxy_worker(world.bare)
    job = world.job(world.queue([world.bare]), pods=4)
    copy = world.wait_copy(job)
    show_active(world, job, copy, 1)
    world.davit.wait_agent(world.bare)
    since = condition(world.davit.cluster_object(world.bare), "Active")["lastTransitionTime"]

    world.davit.agent(world.bare).kill()
    show_active(world, job, copy, 2)
    wait_cluster(world, world.bare, AGENT, "False", "NotReporting", "run davit-agent there")
    assert any(stream.request.path.endswith("/pods") for stream in proxy.streams.copy())

    proxy.pause_watches()
    world.davit.start_agent(world.bare)
    show_active(world, job, copy, 3)
    wait_cluster(world, world.bare, AGENT)
    proxy.resume_watches()
    eventually(lambda: not proxy.streams, "the manager to stop watching the worker")
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]
    assert condition(world.davit.cluster_object(world.bare), "Active")["lastTransitionTime"] == since


def test_a_result_survives_restarts_of_either_side(world):
    world.queue([world.bare])
    first, second = world.job(), world.job()
    copies = [world.wait_copy(job) for job in (first, second)]

    world.davit.agent(world.bare).kill()
    world.report(copies[0], "Complete")
    world.davit.start_agent(world.bare)
    world.wait_condition(first, "Complete")

    for worker in world.workers:
        wait_cluster(world, worker, AGENT)
    before = [(world.davit.cluster_object(worker), agent_secret(worker)) for worker in world.workers]
    world.davit.kill()
    world.report(copies[1], "Complete")
    world.davit.start()
    world.wait_condition(second, "Complete")
    for worker in world.workers:
        world.davit.wait_agent(worker)
    assert [(world.davit.cluster_object(worker), agent_secret(worker)) for worker in world.workers] == before
    assert [world.ledger.runs(job) for job in (first, second)] == [["worker3"], ["worker3"]]


@pytest.mark.slow
def test_a_deleted_or_damaged_secret_is_delivered_again(world):
    secret = world.bare.get(kinds.SECRET, "davit-agent", "davit-system")
    for damage in (lambda: world.bare.delete(secret), lambda: world.bare.patch(secret, {"data": {"tls.key": "AAAA"}})):
        old = agent_secret(world.bare)["tls.crt"]
        damage()
        world.davit.start_agent(world.bare)
        eventually(lambda: world.bare.exists(secret) and agent_secret(world.bare)["tls.crt"] != old)
        world.davit.wait_agent(world.bare)


def test_a_removed_clusters_agent_is_locked_out_even_when_the_name_returns(world):
    world.davit.agent(world.bare).terminate()
    old = StandInAgent(world, world.bare)
    assert old.send().status == 200
    world.manager.delete(world.davit.cluster_object(world.bare))
    eventually(lambda: old.send().status == 403, timeout=5)
    world.davit.register(world.bare)
    world.davit.wait_agent(world.bare)
    assert old.send().status == 403


def test_only_an_agents_certificate_may_report(world):
    hello = {"version": 1, "reporter": "nobody", "number": 0}
    assert world.davit.client().send("POST", "/agent/v1/reports", hello).status == 401
    assert StandInAgent(world, world.bare).client.send("GET", "/apis/davit.dev/v1alpha1").status in (401, 403)


def test_a_lying_agent_cannot_touch_another_clusters_job(world):
    job = world.job(world.queue([world.bare, world.worker1]))
    copy = world.wait_copy(job, world.bare)
    metadata = copy.obj["metadata"]
    world.davit.agent(world.worker1).terminate()
    liar = StandInAgent(world, world.worker1)
    lie = {"jobUID": metadata["labels"][JOB_UID], "namespace": world.ns,
           "pods": {"live": 0, "unbound": 0, "bound": {}, "problems": []},
           "objects": [{"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"],
                        "resourceVersion": "999999999", "status": job_status(copy.obj, "Failed")}]}
    assert liar.snapshot(cluster="worker3", attempts={metadata["labels"][ATTEMPT]: lie}).status == 200
    show_active(world, job, copy, 1)

    refused = liar.send(nodes={"n": {"free": {"cpu": -1}}})
    assert (refused.status, "nodes" in refused.text) == (400, True)
    assert "version 1" in liar.send(version=2).text
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]


def test_the_agent_serves_metrics_and_health(world):
    port = free_port()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    world.davit.start_agent(world.bare, f"--listen=127.0.0.1:{port}")

    def page(path):
        try:
            return opener.open(f"http://127.0.0.1:{port}{path}", timeout=5).read().decode()
        except OSError:
            return ""

    eventually(lambda: "\ndavit_agent_connected 1" in page("/metrics") and "\ndavit_agent_synced 1" in page("/metrics"))
    assert page("/healthz").strip() == "ok"


@pytest.mark.parametrize("flag, cause", [
    ("--namspace=x", "--namspace"), ("--namespace=Not A Name", "--namespace"), ("--log-level=loud", "--log-level"),
    ("--kubeconfig=no-such-file", "no-such-file")])
def test_the_agent_refuses_a_bad_command_line(flag, cause):
    done = run_program("davit-agent", flag)
    assert done.returncode != 0 and cause in done.stderr


@pytest.mark.slow
def test_a_restarted_agent_fences_without_a_manager(world):
    world.davit.wait_agent(world.bare)
    world.queue([world.bare])
    fenced, plain = world.job(annotations={"davit.dev/on-worker-lost": "Fence"}), world.job()
    for job in fenced, plain:
        world.wait_copy(job)
    world.davit.stop()
    world.davit.start_agent(world.bare)
    world.wait_gone(fenced)
    assert world.copies(plain)


@pytest.mark.slow
def test_two_agents_of_one_cluster_do_not_fight(world):
    twin = world.davit.agent(world.manager)
    world.davit.front.link(twin)
    twin.launch("davit-agent", [f"--kubeconfig={world.davit.kubeconfig(world.bare, 'davit-agent')}"])
    try:
        eventually(lambda: "reporting to the manager" in twin.output())
        world.finish(world.job(world.queue([world.bare])))
        consistently(lambda: world.davit.metric("davit_worker_active", cluster="worker3"), seconds=3)
    finally:
        twin.terminate()
    world.finish(world.job())


@pytest.mark.slow
@pytest.mark.davit("--certificate-lifetime=6s")
def test_certificates_rotate_under_a_running_agent(world):
    world.davit.stop()
    world.manager.delete(kinds.SECRET.new("davit-authority", "davit-system"))
    world.davit.start()
    world.davit.wait_agent(world.bare)
    job = world.job(world.queue([world.bare]))
    world.wait_copy(job)
    first, seen = agent_secret(world.bare), set()

    def rotated():
        if not world.davit.metric("davit_worker_agent", cluster="worker3"):
            raise RuntimeError("the agent was missed")
        secret = agent_secret(world.bare)
        seen.add(secret["tls.crt"])
        return first["ca.crt"] not in secret["ca.crt"]

    eventually(rotated, "the first authority to be retired", timeout=120)
    assert len(seen) > 3
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]


@pytest.mark.slow
def test_two_managers_share_a_worker_without_touching_each_others_objects(world):
    world.crds.install(world.worker2, *own_crds())
    other = world.another_davit(world.worker2, "davit-other")
    other.restart()
    other.register(world.bare, agent=False, annotations={"davit.dev/agent-namespace": "davit-system"})
    other.set_kubeconfig(world.bare, world.bare.kubeconfig.read_text())
    ours, theirs = agent_secret(world.bare), other.cluster_object(world.bare)
    eventually(lambda: condition(other.cluster_object(world.bare), AGENT, "False").get("reason") == "SecretTaken")
    assert agent_secret(world.bare) == ours

    world.worker2.annotate(theirs, {"davit.dev/agent-namespace": "davit-other"})
    other.start_agent(world.bare)
    other.wait_agent(world.bare)
    assert agent_secret(world.bare, "davit-other")["origin"] == other.origin != ours["origin"]

    job = world.job(world.queue([world.bare]))
    copy = world.wait_copy(job)
    orphan = world.job_manifest("", labels={ORIGIN: other.origin, JOB_UID: "gone", ATTEMPT: "gone-0"})
    orphan = world.bare.create(orphan)
    eventually(lambda: not world.bare.exists(orphan), "the other manager to sweep its own orphan", timeout=90)
    assert world.bare.exists(copy.obj)
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]
    world.worker2.delete(theirs)
    other.stop()
    for account in world.bare.list(kinds.SERVICE_ACCOUNT, "davit-other"):
        world.bare.delete(account)
    for name in ("v1alpha1.davit.dev", "v1beta2.visibility.kueue.x-k8s.io"):
        world.worker2.delete(world.worker2.get(kinds.API_SERVICE, name))
