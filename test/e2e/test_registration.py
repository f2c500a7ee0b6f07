"""Registering workers, and what each kind of bad input says."""

import base64
import json

import pytest

from harness import Kind, condition, eventually, kinds, objects
from localfleet.pki import issue
from localfleet.processes import free_port
from workers import (ABILITIES, AGENT, IDENTITY, SETTINGS, VISIBLE, account_with, agent_secret, dispatcher_kubeconfig,
                     edited, set_source, wait_cluster)

TOKEN = "a-token-that-must-not-be-shown"
PROFILE = Kind("multicluster.x-k8s.io/v1alpha1", "ClusterProfile")


def open_crd(kind):
    group, version = kind.api_version.split("/")
    return kinds.CRD.new(f"{kind.plural}.{group}", annotations={"api-approved.kubernetes.io": "unapproved"}, spec={
        "group": group, "scope": "Namespaced", "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": {
            "type": "object", "x-kubernetes-preserve-unknown-fields": True}}}]})


def register(world, text):
    name = world.name("cluster")
    world.manager.create(world.davit.kubeconfig_secret(name, text))
    return world.manager.create(objects.multikueue_cluster(name))


def runs_a_job(world, worker):
    job = world.job(world.queue([worker]))
    world.finish(job)
    return world.ledger.runs(job) == [worker.name]


def test_a_registered_worker_says_what_it_is_and_has(world):
    assert wait_cluster(world, world.bare, "Active", reason="Active")["message"] == "Connected"
    wait_cluster(world, world.bare, AGENT, reason="Reporting")
    assert wait_cluster(world, world.bare, ABILITIES, message="agent")["message"] == "batch/v1/jobs,v1/pods,agent"
    assert wait_cluster(world, world.bare, IDENTITY, reason="WorkerCluster")["message"] == \
        world.bare.get(kinds.NAMESPACE, "kube-system")["metadata"]["uid"]
    secret = agent_secret(world.bare)
    assert (secret["url"], secret["origin"], secret["cluster"]) == (world.davit.url, world.davit.origin, "worker3")


def test_each_bad_kubeconfig_is_refused_with_its_cause(world, tmp_path):
    good = edited(dispatcher_kubeconfig(world, world.bare), user={"token": TOKEN})
    marker = world.davit.directory / world.name("ran")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "touch", "args": [str(marker)]}
    other_ca = base64.b64encode(issue(tmp_path / "other", "/CN=other").cert.read_bytes()).decode()
    cases = [
        (f"token: {TOKEN}\n  : [", "BadKubeConfig", "line"),
        ("{}", "BadKubeConfig", "context"),
        (edited(good, {"server": None}), "BadKubeConfig", "server"),
        (edited(good, {"server": f"http://127.0.0.1:{world.bare.port}"}), "InsecureKubeConfig", "https://"),
        (edited(good, {"insecure-skip-tls-verify": True, "certificate-authority-data": None}),
         "InsecureKubeConfig", "insecure-skip-tls-verify"),
        (edited(good, {"certificate-authority": str(world.bare.ca.cert)}), "InsecureKubeConfig", "--flatten"),
        (edited(good, user={"tokenFile": str(marker)}), "InsecureKubeConfig", "tokenFile"),
        (edited(good, user={"exec": plugin}), "InsecureKubeConfig", '"touch" is not allowed'),
        (edited(good, {"server": f"https://127.0.0.1:{free_port()}"}), "ClientConnectionFailed", "check that it is up"),
        (edited(good, {"certificate-authority-data": other_ca}), "ClientConnectionFailed", "certificate"),
        (good, "AuthenticationFailed", "replace them"),
        (edited(good, user={"token": None}), "AuthenticationFailed", "system:anonymous"),
    ]
    clusters = [register(world, text) for text, _, _ in cases]
    for cluster, (_, reason, cause) in zip(clusters, cases):
        said = world.wait_condition(cluster, "Active", "False", reason, cause)["message"]
        assert f"Secret davit-system/{cluster['metadata']['name']}" in said and TOKEN not in said
    assert not marker.exists()
    assert TOKEN not in world.davit.leader().output()
    assert runs_a_job(world, world.bare)


def test_a_secret_is_followed_live_and_the_old_connection_takes_no_jobs(world):
    good = dispatcher_kubeconfig(world, world.bare)
    running = world.job(world.queue([world.bare]))
    world.wait_copy(running)
    secret = world.davit.kubeconfig_secret(world.bare.name, good)

    world.manager.delete(secret)
    wait_cluster(world, world.bare, "Active", "False", "BadKubeConfig", "Secret davit-system/worker3 does not exist")
    waiting = world.job()
    world.manager.create({**secret, "data": {"config": secret["data"]["kubeconfig"]}})
    wait_cluster(world, world.bare, "Active", "False", "BadKubeConfig", 'under the key "kubeconfig"')
    world.davit.set_kubeconfig(world.bare, edited(good, {"insecure-skip-tls-verify": True}))
    wait_cluster(world, world.bare, "Active", "False", "InsecureKubeConfig")
    world.wait_pending(waiting)
    assert not world.copies(waiting)

    world.davit.set_kubeconfig(world.bare, good)
    for job in running, waiting:
        world.finish(job)
        assert world.ledger.runs(job) == ["worker3"]


def test_an_expired_token_is_named_and_a_new_one_needs_no_restart(world):
    proxy = world.davit.proxy_worker(world.bare)
    job = world.job(world.queue([world.bare]))
    world.wait_copy(job)
    old = proxy.requests[-1].headers
    token = next(value for name, value in old.items() if name.lower() == "authorization")
    proxy.on(where=lambda request: token in request.headers.values()).answer(401, "Unauthorized")
    wait_cluster(world, world.bare, "Active", "False", "AuthenticationFailed", timeout=15)
    world.davit.set_kubeconfig(world.bare, world.davit.kubeconfig_text(world.bare, "davit-dispatcher", proxy.port))
    world.davit.wait_active(world.bare)
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"]


def test_rotating_a_working_kubeconfig_disturbs_nothing(world):
    proxy = world.davit.proxy_worker(world.bare)
    wait_cluster(world, world.bare, AGENT)
    before, identity = world.davit.cluster_object(world.bare), agent_secret(world.bare)
    token = world.bare.account_token("davit-dispatcher", "davit-system")
    world.davit.set_kubeconfig(world.bare, world.bare.kubeconfig_text(token, proxy.port))
    eventually(lambda: f"Bearer {token}" in proxy.requests[-1].headers.values())
    assert runs_a_job(world, world.bare)
    assert (world.davit.cluster_object(world.bare), agent_secret(world.bare)) == (before, identity)


def test_a_second_name_for_a_cluster_waits_until_the_first_is_gone(world):
    job = world.job(world.queue([world.bare]))
    world.wait_copy(job)
    twin = register(world, edited(dispatcher_kubeconfig(world, world.bare), {"tls-server-name": "127.0.0.1"}))
    world.wait_condition(twin, "Active", "False", "DuplicateCluster", "already registered as worker3")
    world.finish(job)
    assert world.ledger.runs(job) == ["worker3"] and agent_secret(world.bare)["cluster"] == "worker3"

    world.manager.delete(world.davit.cluster_object(world.bare))
    world.wait_condition(twin, AGENT)
    world.manager.delete(twin)


@pytest.mark.slow
def test_the_first_name_keeps_its_cluster_across_a_restart_even_if_it_answers_last(world):
    proxy = world.davit.proxy_worker(world.bare)
    twin = register(world, dispatcher_kubeconfig(world, world.bare))
    world.wait_condition(twin, "Active", "False", "DuplicateCluster")
    world.davit.stop()
    world.manager.update(twin, lambda obj: obj.update(status={}), "status")
    slow = proxy.on().hold()
    world.davit.start()
    world.wait_condition(twin, "Active", "False", "DuplicateCluster")
    slow.remove()
    world.manager.delete(twin)


def test_the_managers_own_cluster_is_recognised(world):
    world.davit.register(world.manager, agent=False)
    wait_cluster(world, world.manager, IDENTITY, reason="ManagerCluster")


def test_malformed_annotations_are_named_and_mended_live(world):
    cluster = world.davit.cluster_object(world.bare)
    wrong = {"davit.dev/gang-schedulers": "unicorn", "davit.dev/operator-gangs": "RayJob"}
    world.manager.annotate(cluster, wrong)
    said = world.wait_condition(cluster, SETTINGS, "False", "BadAnnotation")["message"]
    assert all(key in said and value in said for key, value in wrong.items()), said
    world.manager.annotate(cluster, dict.fromkeys(wrong))
    eventually(lambda: not condition(world.manager.refresh(cluster), SETTINGS))


def test_kinds_and_gang_schedulers_are_discovered_as_they_come_and_go(world):
    def abilities():
        return set(condition(world.davit.cluster_object(world.bare), ABILITIES)["message"].split(",")) - {"agent"}

    crds = [open_crd(Kind("jobset.x-k8s.io/v1alpha2", "JobSet")),
            open_crd(Kind("scheduling.volcano.sh/v1beta1", "PodGroup"))]
    world.crds.install(world.bare, *crds)
    yunikorn = world.bare.create(Kind("apps/v1", "Deployment").new("yunikorn-scheduler", world.ns, spec={
        "selector": {"matchLabels": {"app": "yunikorn"}},
        "template": {"metadata": {"labels": {"app": "yunikorn"}},
                     "spec": {"containers": [{"name": "main", "image": "localhost/none"}]}}}))
    try:
        eventually(lambda: abilities() == {"batch/v1/jobs", "v1/pods", "jobset.x-k8s.io/v1alpha2/jobsets",
                                           "gang:volcano", "scheduling.volcano.sh/v1beta1/podgroups", "gang:yunikorn"})
    finally:
        world.bare.delete(yunikorn)
    world.crds.remove(world.bare, *crds)
    eventually(lambda: abilities() == {"batch/v1/jobs", "v1/pods"})


def test_multikueues_narrow_permissions_are_enough(world):
    world.davit.agent(world.bare).terminate()
    world.davit.set_kubeconfig(world.bare, account_with(
        world, world.bare, {"apiGroups": ["batch"], "resources": ["jobs"],
                            "verbs": ["create", "delete", "get", "list", "watch"]}))
    wait_cluster(world, world.bare, AGENT, "False", "SecretForbidden", "get, create and update")
    eventually(lambda: all(f"{kind} cannot be read" in wait_cluster(world, world.bare, VISIBLE, "False")["message"]
                           for kind in ("Nodes", "Pods")))
    assert runs_a_job(world, world.bare)


def test_a_missing_agent_namespace_is_explained_and_filled_once_it_exists(world):
    namespace = world.name("agent")
    world.davit.agent(world.bare).terminate()
    world.davit.set_kubeconfig(world.bare, world.bare.kubeconfig.read_text())
    world.manager.delete(world.davit.cluster_object(world.bare))
    cluster = world.manager.create(objects.multikueue_cluster("worker3", {"davit.dev/agent-namespace": namespace}))
    world.wait_condition(cluster, AGENT, "False", "NamespaceMissing", f"no namespace {namespace}")
    assert runs_a_job(world, world.bare)
    world.bare.create(kinds.NAMESPACE.new(namespace))
    secret = eventually(lambda: world.bare.find(kinds.SECRET, "davit-agent", namespace))
    world.manager.annotate(cluster, {"davit.dev/agent-namespace": None})
    world.wait_condition(cluster, AGENT, "False", "NotReporting", "--namespace=davit-system")
    world.bare.delete(secret)


def test_kubeconfigs_by_path_are_off_by_default(world):
    set_source(world, world.bare, {"kubeConfig": {"locationType": "Path", "location": str(world.bare.kubeconfig)}})
    wait_cluster(world, world.bare, "Active", "False", "InsecureKubeConfig", "davit.kubeconfigFolder")


@pytest.mark.slow
def test_kubeconfigs_by_path_stay_inside_their_folder(world, tmp_path):
    folder, outside = tmp_path / "allowed", tmp_path / "allowed-not"
    folder.mkdir()
    outside.mkdir()
    good = dispatcher_kubeconfig(world, world.bare)
    (outside / "config").write_text(good)
    (folder / "link").symlink_to(outside / "config")
    (folder / "folder").mkdir()
    world.davit.restart(config={"davit": {"kubeconfigFolder": str(folder)}})

    def use(location):
        set_source(world, world.bare, {"kubeConfig": {"locationType": "Path", "location": str(location)}})

    for location in outside / "config", f"{folder}/../allowed-not/config", "link", folder / "config":
        use(location)
        wait_cluster(world, world.bare, "Active", "False", "BadKubeConfig", f"{location} is not a file inside")
    (folder / "config").write_text(good)
    world.davit.wait_active(world.bare)
    assert runs_a_job(world, world.bare)
    use("folder")
    wait_cluster(world, world.bare, "Active", "False", "BadKubeConfig", "not a readable file")


@pytest.mark.slow
def test_a_cluster_profile_gives_the_address_and_the_operator_the_plugin(world, tmp_path):
    config = json.loads(dispatcher_kubeconfig(world, world.bare))
    api = "client.authentication.k8s.io/v1"
    credential = tmp_path / "credential.json"
    credential.write_text(json.dumps({"apiVersion": api, "kind": "ExecCredential",
                                      "status": config["users"][0]["user"]}))
    world.davit.restart(config={"multiKueue": {"clusterProfile": {"accessProviders": [
        {"name": "vault", "execConfig": {"apiVersion": api, "command": "/bin/cat", "args": [str(credential)]}}]}}})

    set_source(world, world.bare, {"clusterProfileRef": {"name": "far"}})
    wait_cluster(world, world.bare, "Active", "False", "BadClusterProfile", "install their CRD")
    world.crds.install(world.manager, open_crd(PROFILE))
    wait_cluster(world, world.bare, "Active", "False", "BadClusterProfile", "davit-system/far does not exist")
    profile = world.manager.create(PROFILE.new("far", "davit-system"))
    wait_cluster(world, world.bare, "Active", "False", "BadClusterProfile", "offers no provider")

    def offer(cluster):
        world.manager.patch(profile, {"status": {"accessProviders": [{"name": "vault", "cluster": cluster}]}})

    offer({"server": config["clusters"][0]["cluster"]["server"], "insecure-skip-tls-verify": True})
    wait_cluster(world, world.bare, "Active", "False", "InsecureKubeConfig")
    offer(config["clusters"][0]["cluster"])
    world.davit.wait_active(world.bare)
    assert runs_a_job(world, world.bare)
    set_source(world, world.bare, {"kubeConfig": {"location": "worker3"}})
    world.manager.delete(profile)
