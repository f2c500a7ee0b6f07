"""join and leave. The worker is worker2 under another name, with its agent in a namespace of the test."""

import base64
import concurrent.futures
import json
import socket
from types import SimpleNamespace

import pytest

from harness import GPU, ORIGIN, ROOT, FaultProxy, Kind, eventually, kinds, manifests, run_program
from harness.front import Link
from harness.views import WORKER_VIEW, failure, output, wait_read_api
from localfleet import objects
from localfleet.installation import own_crds
from localfleet.serving import Listener

DEPLOYMENT = Kind("apps/v1", "Deployment")
TOKEN = "davit-dispatcher-token"
DISPATCHER = "davit-dispatcher"
JOIN_FLAGS, JOINED = "davit.dev/join-flags", "davit.dev/joined"


@pytest.fixture(autouse=True)
def read_api(world):
    wait_read_api(world)


def deregister(world, worker):
    world.manager.delete(world.davit.cluster_object(worker))
    eventually(lambda: not world.manager.find(WORKER_VIEW, worker.name))


def join(world, worker, name, namespace, *flags):
    """The bare worker has no token controller, so there this does its part."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        joining = pool.submit(output, world, "join", name, f"--worker-kubeconfig={worker.kubeconfig}",
                              f"--agent-namespace={namespace}", "-n", world.ns, *flags)
        eventually(lambda: joining.done() or worker.find(kinds.SECRET, TOKEN, namespace))
        secret = worker.find(kinds.SECRET, TOKEN, namespace)
        if secret and not secret.get("data") and not worker.spec.controllers:
            worker.patch(secret, {"stringData": {"token": worker.account_token("davit-dispatcher", namespace)}})
        return joining.result()


def agent_pod(worker, namespace):
    return worker.get(DEPLOYMENT, "davit-agent", namespace)["spec"]["template"]["spec"]


def quota(world, name):
    [flavor] = world.manager.get(kinds.CLUSTER_QUEUE, name)["spec"]["resourceGroups"][0]["flavors"]
    return {each["name"]: each["nominalQuota"] for each in flavor["resources"]}


def test_a_dry_run_prints_deploy_agent_and_changes_nothing(world):
    flags = [f"--worker-kubeconfig={world.worker1.kubeconfig}", "--dry-run"]
    printed = output(world, "join", "worker1", *flags, "--extras=copy-dependencies")
    *on_worker, secret, cluster = manifests.parse(printed)
    agent = ROOT / "deploy/agent"
    files = [*manifests.parse((agent / "kustomization.yaml").read_text())[0]["resources"],
             "extras/copy-dependencies.yaml"]
    [account] = [obj for obj in on_worker if (obj["kind"], obj["metadata"]["name"]) == ("ServiceAccount", DISPATCHER)]
    assert account["metadata"].pop("annotations") == {JOINED: f"v1 {world.davit.origin} worker1"}
    assert on_worker == manifests.load(*(agent / name for name in files))
    assert cluster["spec"]["clusterSource"]["kubeConfig"]["location"] == secret["metadata"]["name"]
    assert world.worker1.token not in printed and not world.manager.exists(secret)

    agentless = manifests.parse(output(world, "join", "worker1", *flags, "--agent=false", "--queue=start"))
    assert not [obj for obj in agentless if obj["metadata"]["name"].startswith("davit-agent")]
    assert agentless[-1]["kind"] == "LocalQueue" and not world.manager.exists(agentless[-1])
    world.worker1.create(kinds.SECRET.new("davit-agent", world.ns, stringData={"origin": "elsewhere"}))
    marked = world.namespace([world.worker1])
    world.worker1.create(kinds.SERVICE_ACCOUNT.new(DISPATCHER, marked, annotations={JOINED: "v1 elsewhere worker1"}))
    for args, complaint in [(["join", "worker1", *flags, f"--agent-namespace={world.ns}"], "another manager"),
                            (["leave", "worker1", flags[0], f"--agent-namespace={world.ns}"], "another manager"),
                            (["join", "worker1", *flags, f"--agent-namespace={marked}"], "another manager"),
                            (["leave", "worker1", flags[0], f"--agent-namespace={marked}"], "another manager"),
                            (["join", "worker1", *flags, f"--manager-namespace={world.ns}"], "not see a Secret"),
                            (["join", "again", *flags], "already joined, as worker1"),
                            (["join", "worker2", *flags], "worker2 is another cluster"),
                            (["join", "Worker_1", *flags], "lower-case"), (["join", "new"], "--worker-kubeconfig"),
                            (["join", "worker1", *flags, "--extras=root"], '"root"'),
                            (["join", "worker1", *flags, "--worker-server=http://127.0.0.1"], "https"),
                            (["leave", "worker2", flags[0]], "another cluster than worker2"),
                            (["leave", "absent", flags[0]], "another cluster than absent"),
                            (["leave", "absent"], 'no worker "absent"')]:
        assert complaint in failure(world, *args), args


def test_contexts_choose_the_clusters_and_leave_by_force_moves_the_jobs(world, tmp_path):
    contexts = {"hub": world.manager, "edge": world.bare, "wrong": world.worker2}
    both = {"apiVersion": "v1", "kind": "Config", "current-context": "wrong",
            "clusters": [], "users": [], "contexts": []}
    for name, cluster in contexts.items():
        config = json.loads(cluster.kubeconfig.read_text())
        for section in ("clusters", "users"):
            both[section].append({**config[section][0], "name": name})
        both["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    (tmp_path / "config").write_text(json.dumps(both))

    def run(*args):
        done = run_program("kubectl-davit", *args, f"--kubeconfig={tmp_path / 'config'}")
        return done.returncode, done.stdout + done.stderr

    assert run("--context", "hub", "clusters", "worker3", "-o", "name")[0] == 0
    assert "does not serve davit.dev" in run("clusters")[1]
    assert '"absent"' in run("clusters", "--context=absent")[1]
    status, printed = run("join", "worker3", "--context=hub", "--worker-context=edge", "--dry-run")
    assert status == 0 and f"127.0.0.1:{world.bare.port}" in printed, printed
    assert "another cluster" in run("leave", "worker3", "--context=hub", "--worker-context=wrong")[1]

    world.queue([world.bare, world.worker1])
    job = world.job()
    world.wait_copy(job, world.bare)
    status, printed = run("leave", "worker3", "--context=hub")
    assert status == 1 and "or give --force" in printed
    status, printed = run("leave", "worker3", "--context=hub", "--force")
    assert status == 0 and "worker3 has left." in printed, printed
    world.wait_copy(job, world.worker1)
    assert world.bare.list(kinds.JOB, world.ns) == []
    assert not world.manager.find(kinds.MULTIKUEUE_CLUSTER, "worker3")


@pytest.mark.slow
def test_a_repeated_join_deletes_the_rights_and_the_agent_that_it_drops(world):
    system, worker = world.name("system"), world.bare
    deregister(world, worker)
    again = ["join", "edge", f"--worker-kubeconfig={worker.kubeconfig}"]
    join(world, worker, "edge", system, "--extras=copy-dependencies")

    def installed():
        return (worker.exists(kinds.CLUSTER_ROLE_BINDING.new(f"{DISPATCHER}-copy-dependencies-{system}")),
                worker.exists(DEPLOYMENT.new("davit-agent", system)))

    for flags, want in [([], (True, True)), (["--extras=", "--dry-run"], (True, True)), (["--extras="], (False, True)),
                        (["--agent=false"], (False, False))]:
        output(world, *again, *flags)
        assert installed() == want, flags
    world.queue([worker], wait=False)
    world.manager.patch(world.manager.list(kinds.MULTIKUEUE_CONFIG)[0], {"spec": {"clusters": ["edge"]}})
    world.finish(world.job())
    output(world, "leave", *again[1:])


def socks_proxy(cluster, asked):
    """SOCKS 5 without a login. It notes the host that is asked for, and leads only to this cluster."""
    def serve(client):
        def read(count):
            return client.recv(count, socket.MSG_WAITALL)

        read(read(2)[1])
        client.sendall(b"\x05\x00")
        by_name = read(4)[3] == 3
        asked.append(read(read(1)[0] if by_name else 4))
        read(2)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        Link().carry(client, lambda: socket.create_connection(("127.0.0.1", cluster.port)))

    return Listener(serve)


def test_a_worker_behind_a_socks_proxy_joins_and_one_behind_ranchers_gets_advice(world, tmp_path):
    system, worker, asked = world.name("system"), world.bare, []
    deregister(world, worker)
    socks, rancher = socks_proxy(worker, asked), FaultProxy(worker)
    rancher.on().answer(401)
    config = json.loads(worker.kubeconfig.read_text())
    # Only the proxy leads anywhere: the API server does not listen on that port.
    route = {"server": f"https://localhost:{rancher.port}", "proxy-url": f"socks5://127.0.0.1:{socks.port}"}
    config["clusters"][0]["cluster"].update(route)
    (tmp_path / "config").write_text(json.dumps(config))
    access = f"--worker-kubeconfig={tmp_path / 'config'}"
    try:
        assert "edge is Active." in join(world, worker, "edge", system, access, "--agent=false")
        stored = world.manager.get(kinds.SECRET, "davit-worker-edge", "davit-system")["data"]["kubeconfig"]
        assert route.items() <= manifests.parse(base64.b64decode(stored).decode())[0]["clusters"][0]["cluster"].items()
        assert set(asked) == {b"localhost"}

        through_rancher = f"--worker-server=https://127.0.0.1:{rancher.port}/k8s/clusters/c-1"
        eventually(lambda: "JWT Authentication" in failure(world, "join", "edge", access, through_rancher,
                                                           "--timeout=300ms"))
        assert "JWT Authentication" in world.cli("doctor", "-n", world.ns).stdout
        output(world, "join", "edge", access, "--worker-server=")
        output(world, "leave", "edge", access)
    finally:
        socks.close()
        rancher.close()


def test_an_unmarked_account_is_left_to_the_manager_whose_copies_are_there(world):
    worker = world.worker1
    by_hand, marked = world.namespace([worker]), world.namespace([worker])
    worker.create(kinds.SERVICE_ACCOUNT.new(DISPATCHER, by_hand))
    flags = ["worker1", f"--worker-kubeconfig={worker.kubeconfig}", f"--agent-namespace={by_hand}"]
    output(world, "join", *flags, "--dry-run")
    copy = worker.create(world.job_manifest("", suspend=True, labels={"davit.dev/origin": "hand-made"}))
    assert "another manager" in failure(world, "join", *flags, "--dry-run")
    assert "another manager" in failure(world, "leave", *flags)
    account = worker.create(kinds.SERVICE_ACCOUNT.new(DISPATCHER, marked, annotations={JOINED: "v1 hand-made w"}))
    output(world, "join", *flags, "--dry-run")
    for obj in (copy, account, kinds.SERVICE_ACCOUNT.new(DISPATCHER, by_hand)):
        worker.delete(obj)


def test_a_repeated_join_keeps_its_flags_and_a_repeated_leave_finds_the_rest(world):
    system, worker = world.name("system"), world.bare
    deregister(world, worker)
    server = f"https://localhost:{worker.port}"
    again = ["join", "edge", f"--worker-kubeconfig={worker.kubeconfig}"]
    join(world, worker, "edge", system, f"--worker-server={server}", "--image=localhost/own:1",
         "--image-pull-secret=pull", "--extras=copy-dependencies")
    cluster = world.manager.get(kinds.MULTIKUEUE_CLUSTER, "edge")
    secret, pod = world.manager.get(kinds.SECRET, "davit-worker-edge", "davit-system"), agent_pod(worker, system)
    assert server in base64.b64decode(secret["data"]["kubeconfig"]).decode()
    assert (pod["containers"][0]["image"], pod["imagePullSecrets"]) == ("localhost/own:1", [{"name": "pull"}])

    assert f"copy-dependencies-{system} applied" in output(world, *again)
    assert (world.manager.refresh(secret), agent_pod(worker, system)) == (secret, pod)
    flags = world.manager.refresh(cluster)["metadata"]["annotations"][JOIN_FLAGS]
    world.manager.annotate(cluster, {JOIN_FLAGS: "v2"})
    assert "newer kubectl-davit" in failure(world, *again)
    world.manager.annotate(cluster, {JOIN_FLAGS: flags})
    assert "--image=localhost/own:1" in world.cli(*again).stderr
    assert (world.manager.refresh(secret), agent_pod(worker, system)) == (secret, pod)

    manager = world.manager.create(DEPLOYMENT.new("davit-manager", "davit-system", spec=worker.get(
        DEPLOYMENT, "davit-agent", system)["spec"]))
    try:
        for image, flags in [("localhost/davit:2", ["--image=", "--image-pull-secret="]), ("localhost/davit:3", [])]:
            world.manager.patch(manager, [{"op": "replace", "path": "/spec/template/spec/containers/0/image",
                                           "value": image}], style="json")
            output(world, *again, *flags)
            pod = agent_pod(worker, system)
            assert (pod["containers"][0]["image"], pod.get("imagePullSecrets")) == (image, None)
    finally:
        world.manager.delete(manager)

    mistyped = f"--worker-server=https://127.0.0.1:{world.worker1.port}"
    assert "edge is not Active" in failure(world, *again, mistyped, "--timeout=300ms")
    assert "edge is Active." in output(world, *again, "--worker-server=")
    token = worker.get(kinds.SECRET, TOKEN, system)
    worker.patch(token, {"stringData": {"token": "expired"}})
    assert "edge is not Active" in failure(world, *again, "--timeout=300ms")
    worker.patch(token, {"data": token["data"]})
    assert server not in base64.b64decode(world.manager.refresh(secret)["data"]["kubeconfig"]).decode()

    output(world, *again, f"--queue={world.name('start')}", "-n", world.ns)
    job = world.job(world.manager.list(kinds.LOCAL_QUEUE, world.ns)[0]["metadata"]["name"])
    world.finish(job, exit_code=1)
    eventually(lambda: world.manager.get(WORKER_VIEW, "edge")["jobs"] == 0)
    assert "repeat this with --worker-kubeconfig" in output(world, "leave", "edge", "--timeout=15s")
    assert world.copies(job)

    # Without the Secret and the mark, it is like an account that was made by hand.
    account = worker.get(kinds.SERVICE_ACCOUNT, DISPATCHER, system)
    worker.delete(kinds.SECRET.new("davit-agent", system))
    worker.annotate(account, {JOINED: None})
    assert f"namespace {system} of the worker may or may not" in failure(world, "leave", *again[1:])
    worker.annotate(account, account["metadata"]["annotations"])
    # A registration whose cluster is not known may be this one under a new name, with jobs.
    unknown = world.manager.create(objects.multikueue_cluster("unknown"))
    assert "edge has left." in output(world, "leave", *again[1:])
    assert worker.list(kinds.SERVICE_ACCOUNT, system) == worker.list(DEPLOYMENT, system) == []
    assert world.copies(job)
    world.manager.delete(unknown)
    eventually(lambda: not world.manager.exists(unknown))
    output(world, "leave", *again[1:], f"--agent-namespace={system}")
    assert not world.copies(job)
    assert worker.find(kinds.SERVICE_ACCOUNT, DISPATCHER, "davit-system")


@pytest.mark.slow
def test_a_manager_in_another_namespace_is_found_and_keeps_its_account(world):
    world.crds.install(world.worker2, *own_crds())
    other = world.another_davit(world.worker2, "davit-elsewhere")
    other.restart(config={"multiKueue": {"origin": "second"}})
    system, worker = world.name("system"), world.bare
    theirs = SimpleNamespace(ns="default", cli=lambda *args: run_program(
        "kubectl-davit", *args, f"--kubeconfig={world.worker2.kubeconfig}"))
    access = f"--worker-kubeconfig={worker.kubeconfig}"
    try:
        eventually(lambda: world.worker2.answers(WORKER_VIEW.path()))
        join(theirs, worker, "edge", system)
        secret = world.worker2.get(kinds.SECRET, "davit-worker-edge", other.namespace)
        other.stop()
        assert f"kubectl -n {other.namespace} logs" in theirs.cli("doctor", "--request-timeout=2s").stdout

        worker.delete(kinds.SECRET.new("davit-agent", system))
        for command in ("join", "leave"):
            assert "another manager" in failure(world, command, "worker3", access, f"--agent-namespace={system}")

        other.start()
        eventually(lambda: world.worker2.answers(WORKER_VIEW.path()))
        output(theirs, "leave", "edge")
        assert not world.worker2.exists(secret)
        kept = worker.create(world.job_manifest("", labels={ORIGIN: "second"}))
        output(theirs, "leave", "edge", access)
        assert not worker.exists(kept) and worker.list(kinds.SERVICE_ACCOUNT, system) == []
    finally:
        other.stop()
        for name in ("v1alpha1.davit.dev", "v1beta2.visibility.kueue.x-k8s.io"):
            world.worker2.delete(kinds.API_SERVICE.new(name))


def test_join_leads_to_a_running_job_and_leave_undoes_it(world):
    queue, system, east, west = world.name("start"), world.name("system"), world.worker2, world.bare
    deregister(world, east)
    deregister(world, west)
    printed = join(world, east, "east", system, f"--queue={queue}", "--image=localhost/davit:new")
    assert "east is Active." in printed
    agent = east.get(DEPLOYMENT, "davit-agent", system)
    assert agent["spec"]["template"]["spec"]["containers"][0]["image"] == "localhost/davit:new"
    secret = world.manager.get(kinds.SECRET, "davit-worker-east", "davit-system")
    assert east.token not in base64.b64decode(secret["data"]["kubeconfig"]).decode()
    assert quota(world, queue) == {"cpu": "64", "memory": "512Gi", GPU: "16"}
    eventually(lambda: east.get(kinds.SECRET, "davit-agent", system), "the agent's certificate")
    job = world.job(queue)
    world.wait_running(job, on=east)

    join(world, east, "east", system, f"--queue={queue}", "--image=localhost/davit:new")
    assert world.manager.refresh(secret) == secret
    assert east.refresh(agent)["metadata"]["generation"] == agent["metadata"]["generation"]
    join(world, west, "west", system, f"--queue={queue}", "--agent=false")
    assert world.manager.get(kinds.MULTIKUEUE_CONFIG, queue)["spec"]["clusters"] == ["east", "west"]
    assert quota(world, queue)[GPU] == "32"
    assert "kind: Deployment" not in join(world, west, "west", system, "--dry-run")

    assert "west has left." in output(world, "leave", "west", f"--worker-kubeconfig={west.kubeconfig}")
    assert world.manager.get(kinds.MULTIKUEUE_CONFIG, queue)["spec"]["clusters"] == ["east"]
    assert quota(world, queue)[GPU] == "16"
    world.manager.patch(kinds.CLUSTER_QUEUE.new(queue), [
        {"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": "7"}],
        style="json")
    assert "its quota stays" in join(world, east, "east", system, f"--queue={queue}")
    assert quota(world, queue)["cpu"] == "7"

    leave = ["leave", "east", f"--worker-kubeconfig={east.kubeconfig}"]
    assert "run kubectl davit drain east first" in failure(world, *leave)
    assert world.manager.get(WORKER_VIEW, "east")["state"] == "Active"
    world.finish(job, exit_code=1)
    eventually(lambda: world.manager.get(WORKER_VIEW, "east")["jobs"] == 0)
    assert world.copies(job)
    output(world, *leave)
    assert not world.copies(job)
    eventually(lambda: not [obj for kind in (kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE, kinds.ADMISSION_CHECK,
                                             kinds.MULTIKUEUE_CONFIG, kinds.RESOURCE_FLAVOR)
                            for obj in world.manager.list(kind)], "the starter queue to go")
    assert not world.manager.exists(secret) and not world.manager.find(kinds.MULTIKUEUE_CLUSTER, "east")
    for worker in (east, west):
        for kind in (DEPLOYMENT, kinds.SECRET, kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING):
            assert worker.list(kind, system, fields="metadata.name!=default") == []
        assert system not in json.dumps(worker.list(kinds.CLUSTER_ROLE) + worker.list(kinds.CLUSTER_ROLE_BINDING))
    assert "has left" in output(world, *leave, f"--agent-namespace={system}")
