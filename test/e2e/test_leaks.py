"""What strangers and other tenants can learn, and what a tenant can gain by being dispatched."""

import json

import pytest

from harness import condition, eventually, kinds, objects
from harness.hyperjobs import hyperjob, replicated, task
from localfleet.client import ApiError
from queueing import priority

ENFORCE = "pod-security.kubernetes.io/enforce"
HOST_PATH = {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}


def test_metrics_need_a_token_that_rbac_allows(world):
    def scrape(token=""):
        reply = world.davit.client(token=token).send("GET", "/metrics")
        assert (reply.status == 200) == ("davit_leader" in reply.text)
        return reply.status

    user = world.user()
    assert [scrape(), scrape("made-up"), scrape(user.client.token)] == [401, 401, 403]
    world.manager.create(kinds.CLUSTER_ROLE_BINDING.new(
        world.name("scrape"), roleRef={"kind": "ClusterRole", "name": "davit-metrics-reader"},
        subjects=[{"kind": "User", "name": user.name}]))
    eventually(lambda: scrape(user.client.token) == 200)


@pytest.mark.davit("--metrics-auth=false", "--copy-dependencies")
def test_a_made_up_review_tells_nothing_even_where_metrics_are_open(world):
    assert world.davit.client().send("GET", "/metrics").status == 200
    queue = world.queue()
    reader = world.user({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]})

    def verdict(path, username):
        job = world.job_manifest(queue, name="job", annotations={"davit.dev/copy-dependencies": "true"},
                                 pod={"volumes": [{"name": "key", "secret": {"secretName": "key"}}]})
        return world.davit.client().send("POST", path, {"request": {
            "uid": "1", "operation": "CREATE", "userInfo": {"username": username}, "object": job}})

    path = world.davit.webhook_path()
    eventually(lambda: verdict(path, reader.name).json["response"]["allowed"])
    assert not verdict(path, "nobody").json["response"]["allowed"]
    guesses = path.rpartition("/")[0], path[:-1], path[:-32] + "0" * 32
    replies = [verdict(guess, username) for guess in guesses for username in (reader.name, "nobody")]
    assert {(reply.status, reply.text) for reply in replies} == {(401, replies[0].text)}


def test_a_victim_learns_only_the_queue_and_uid_of_another_namespaces_job(world):
    queue = world.queue([world.bare], quota={"cpu": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    victim = world.job(cpu=1)
    world.wait_copy(victim)
    other = world.namespace()
    world.local_queue(queue, queue, other)
    winner = world.job(namespace=other, name="takeover-bid", cpu=1, labels=priority(world, 9))
    world.wait_copy(winner)
    told = world.wait_event(victim, "Preempted")["message"]
    assert queue in told and world.workload(winner)["metadata"]["uid"] in told
    why = world.cli("why", victim["metadata"]["name"], "-n", world.ns).stdout
    seen = json.dumps([world.workload(victim), world.events(victim), why])
    assert "takeover-bid" not in seen and other not in seen


def test_the_managers_pod_security_level_binds_copies(world):
    namespace = world.manager.get(kinds.NAMESPACE, world.ns)
    world.manager.patch(namespace, {"metadata": {"labels": {ENFORCE: "baseline"}}})
    queue = world.queue([world.bare])
    job, part = world.job(pod=HOST_PATH), task(gpu=1)
    part["template"]["spec"].update(HOST_PATH)
    group = world.manager.create(hyperjob(world, queue, replicated(part)))
    for each in job, group:
        world.wait_pending(each, "on the manager forbids hostPath volumes")
    world.finish(world.job())
    assert not world.ledger.copies(job) and not world.ledger.copies(group)
    world.manager.patch(namespace, {"metadata": {"labels": {ENFORCE: None}}})
    world.wait_copy(job), world.wait_copy(group)


def contexts():
    """Pod-level and container-level fields, each to be laid over a pod that `restricted` allows."""
    both = [{"runAsUser": 0}, {"runAsUser": 7}, {"runAsNonRoot": False}, {"seccompProfile": {"type": "Unconfined"}},
            {"appArmorProfile": {"type": "Unconfined"}}, {"appArmorProfile": {"type": "RuntimeDefault"}},
            {"seLinuxOptions": {"type": "spc_t"}}, {"seLinuxOptions": {"type": "container_engine_t", "level": "s0"}},
            {"seLinuxOptions": {"user": "root"}}]
    of_pod = [{"runAsNonRoot": None}, {"seccompProfile": None}, {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]},
              {"sysctls": [{"name": "net.ipv4.tcp_keepalive_time", "value": "1"}]}]
    of_container = [{"privileged": True, "allowPrivilegeEscalation": True}, {"allowPrivilegeEscalation": None},
                    {"capabilities": None}, *({"capabilities": {"drop": ["ALL"], "add": [added]}}
                                              for added in ("NET_BIND_SERVICE", "CHOWN", "SYS_ADMIN"))]
    yield from (({"securityContext": each}, {}) for each in both + of_pod)
    yield from (({}, {"securityContext": each}) for each in both + of_container)
    yield from ((each, {}) for each in [
        {}, HOST_PATH, {"hostNetwork": True}, {"hostPID": True}, {"hostIPC": True},
        {"initContainers": [{"name": "first", "image": "localhost/first"}]},
        {"volumes": [{"name": "v", "nfs": {"server": "files", "path": "/"}}]},
        {"volumes": [{"name": "v", "emptyDir": {}}]}])
    yield from (({}, each) for each in [
        {"ports": [{"containerPort": 80, "hostPort": 80}]}, {"ports": [{"containerPort": 80}]},
        {"livenessProbe": {"tcpSocket": {"port": 80, "host": "peer"}}}])


def template_with(of_pod, of_container):
    template = objects.pod_template(
        securityContext={"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}})
    container = template["spec"]["containers"][0]
    container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    for target, fields in (template["spec"], of_pod), (container, of_container):
        target.update({**fields, "securityContext": {**target["securityContext"], **fields.get("securityContext", {})}})
    return template


@pytest.mark.slow
def test_a_job_is_held_back_exactly_when_the_managers_api_server_would_refuse_its_pod(world):
    queue, cases = world.queue([world.bare], quota={"cpu": 0}), []
    for level, version in ("baseline", "latest"), ("restricted", "latest"), ("restricted", "v1.21"):
        namespace = world.namespace([world.manager], {ENFORCE: level, f"{ENFORCE}-version": version})
        world.local_queue(queue, queue, namespace)
        for index, fields in enumerate(contexts()):
            template, refused = template_with(*fields), False
            try:
                world.manager.request("POST", f"{kinds.POD.path(namespace)}?dryRun=All",
                                      kinds.POD.new("trial", namespace, spec=template["spec"]))
            except ApiError as error:
                assert "violates PodSecurity" in str(error)
                refused = True
            job = world.manager.create(objects.job(f"job-{index}", namespace, queue, template))
            cases.append((job["metadata"]["uid"], (level, version, fields), refused))

    def messages():
        said = {each["metadata"]["ownerReferences"][0]["uid"]: condition(each, "QuotaReserved", "False")["message"]
                for each in world.manager.list(kinds.WORKLOAD)}
        return len(said) == len(cases) and said

    said = eventually(messages)
    assert [case for uid, case, refused in cases if refused != ("Pod Security" in said[uid])] == []
    assert 40 < sum(refused for _, _, refused in cases) < len(cases) - 30
