"""Stand-ins for what EKS, GKE, AKS and OpenShift do to an installation."""

import base64
import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, ApiError, condition, eventually, kinds, manifests
from harness.views import wait_read_api
from localfleet.kinds import path_of
from localfleet.watch import Watch

SPARED = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}


@contextlib.contextmanager
def rival(cluster, kind, name, edit):
    """Rewrites the object whenever `edit` changes it. Yields the list of its writes."""
    writes = []

    def on_change(seen, deleted):
        if seen["metadata"]["name"] == name and not deleted:
            obj = cluster.get(kind, name)
            before = json.dumps(obj)
            edit(obj)
            with contextlib.suppress(ApiError):  # After a conflict it hears of the newer one.
                if json.dumps(obj) != before:
                    writes.append(cluster.request("PUT", f"{path_of(obj)}?fieldManager=rival", obj))

    watch = Watch(cluster, kind, on_change)
    try:
        yield writes
    finally:
        watch.close()


def spare_the_system(configuration):
    for webhook in configuration["webhooks"]:
        terms = webhook["namespaceSelector"].setdefault("matchExpressions", [])
        if SPARED not in terms:
            terms.append(SPARED)


def complaints(world):
    return re.findall(r"\w+ davit: .* rewrites it|the manager does not convert v1beta1",
                      world.cli("doctor", "-n", world.ns).stdout)


@pytest.mark.parametrize("kind", [kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS], ids=lambda kind: kind.name)
def test_the_webhooks_ask_aks_to_leave_them_alone(world, kind):
    assert world.manager.get(kind, "davit")["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"


@pytest.mark.slow
def test_a_rival_is_answered_ever_more_slowly_and_named(world):
    manager, bundle = world.manager, base64.b64encode(world.manager.ca.cert.read_bytes()).decode()
    crd = "clusterqueues.kueue.x-k8s.io"
    world.davit.restart()
    wait_read_api(world)
    eventually(lambda: manager.get(kinds.CRD, crd)["spec"]["conversion"].get("webhook"))
    rivals = [(kinds.VALIDATING_WEBHOOKS, "davit", spare_the_system),
              (kinds.API_SERVICE, "v1beta2.visibility.kueue.x-k8s.io", lambda obj: obj["spec"].update(caBundle=bundle)),
              (kinds.CRD, crd,
               lambda obj: obj["spec"]["conversion"]["webhook"]["clientConfig"].update(caBundle=bundle))]
    try:
        with contextlib.ExitStack() as stack:
            writes = [stack.enter_context(rival(manager, *each)) for each in rivals]
            eventually(lambda: world.davit.replicas[0].output().count("keeps rewriting") == 3, "a warning for each")
            assert all(3 <= len(each) <= 6 for each in writes)
            eventually(lambda: complaints(world) == ['ValidatingWebhookConfiguration davit: "rival" rewrites it',
                                                     "the manager does not convert v1beta1"])
    finally:
        world.davit.restart()
    eventually(lambda: not complaints(world))


def test_the_kubeconfig_that_eks_writes_works_under_the_documented_rule(world, tmp_path):
    worker, plugin = world.bare, tmp_path / "aws"
    credential = {"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
                  "status": {"token": worker.account_token("davit-dispatcher", "davit-system")}}
    plugin.write_text(f'#!/bin/sh\necho "$AWS_PROFILE $*" >{tmp_path}/ran\necho \'{json.dumps(credential)}\'\n')
    plugin.chmod(0o755)
    rule = re.search(r"--allow-exec-plugin=aws (eks [^'\"\]\n]*)", (ROOT / "docs/install.md").read_text())[1]
    world.davit.restart(f"--allow-exec-plugin={plugin} {rule}")
    config = json.loads(worker.kubeconfig_text(""))
    arguments = "--region eu-west-1 eks get-token --cluster-name east --output json"
    config["users"][0]["user"] = {"exec": {"apiVersion": credential["apiVersion"], "command": str(plugin),
                                           "args": arguments.split(), "env": [{"name": "AWS_PROFILE", "value": "p"}]}}
    world.davit.set_kubeconfig(worker, json.dumps(config))
    eventually(lambda: (tmp_path / "ran").exists() and (tmp_path / "ran").read_text() == f"p {arguments}\n")
    world.queue([worker])
    world.finish(world.job())
    assert condition(world.davit.cluster_object(worker), "Active", "True")


def test_a_plugin_is_added_to_the_image_with_its_libraries(tmp_path):
    root, bundle = tmp_path / "root", tmp_path / "dist"
    for folder in root, bundle:
        folder.mkdir()
    shutil.copy(shutil.which("openssl"), bundle / "bundled")
    (tmp_path / "script").write_text("#!/bin/sh\n")

    def add(*paths):
        return subprocess.run([ROOT / "hack/image-add", root.name, *paths], cwd=tmp_path, capture_output=True,
                              text=True)

    assert add(shutil.which("tar"), "dist").returncode == 0
    assert (root / "usr/local/bin/bundled").readlink() == Path("/opt/dist/bundled")
    [loader] = root.glob("lib*/ld-linux*")
    folders = ":".join({str(library.parent) for library in root.rglob("lib*.so*")})
    for program in "usr/local/bin/tar", "opt/dist/bundled":
        loaded = subprocess.run([loader, "--library-path", folders, "--list", root / program], check=True,
                                capture_output=True, text=True).stdout
        libraries = re.findall(r"=> (\S+)", loaded)
        assert libraries and all(library.startswith(str(root)) for library in libraries), loaded
    assert "no shell or interpreter" in add("script").stderr


def test_doctor_names_the_closed_port_and_the_refused_user(world):
    [deployment] = manifests.load(ROOT / "deploy/manager/deployment.yaml")
    pod = deployment["spec"]["template"]["spec"]
    pod["containers"][0]["ports"][0]["containerPort"] = 9443
    pod["securityContext"]["runAsUser"] = 65532
    pod["serviceAccountName"] = "default"
    world.manager.create(deployment)
    try:
        world.manager.set_status(deployment, {"replicas": 1, "readyReplicas": 1, "conditions": [
            {"type": "ReplicaFailure", "status": "True", "message": "unable to validate against any constraint"}]})
        world.davit.stop()
        report = world.cli("doctor", "-n", world.ns, "--request-timeout=1s").stdout
    finally:
        world.manager.delete(deployment)
    assert re.search("FAIL +manager: .*\n +Fix: .* on port 9443", report)
    assert re.search("its pods are refused: unable to validate.*\n +Fix: take runAsUser", report)
    assert "may not create TokenReviews" in report
