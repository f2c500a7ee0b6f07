"""The kustomize bases and the Helm chart."""

import itertools
import json
import re
import subprocess

import pytest

from harness import ROOT, kinds, manifests
from localfleet import tools

DEPLOY = ROOT / "deploy"
ROLES = ("manager", "agent")


def by_name(text):
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in manifests.parse(text) if obj["kind"] != "Namespace"}


def kustomized(base):
    return by_name(subprocess.run([tools.kubernetes_tool("kubectl"), "kustomize", DEPLOY / base], check=True,
                                  capture_output=True, text=True).stdout)


@pytest.fixture(scope="module")
def helm(helm_program):
    def template(values, *flags, namespace="davit-system"):
        return subprocess.run([helm_program, "template", "davit", DEPLOY / "chart", "-n", namespace, "-f", "-",
                               f"--kube-version={tools.RELEASE}", *flags],
                              input=json.dumps(values), capture_output=True, text=True)

    return template


@pytest.mark.parametrize("role", ROLES)
def test_the_chart_installs_what_kustomize_does(helm, role):
    rendered = helm({role: {"enabled": True}}, "--include-crds")
    assert rendered.returncode == 0, rendered.stderr
    crds = {(crd["kind"], crd["metadata"]["name"]): crd for crd in manifests.load(DEPLOY / "crds")}
    assert by_name(rendered.stdout) == {**kustomized(role), **crds}


def test_beside_kueue_nothing_of_kueues_is_overwritten(helm):
    overlay = subprocess.run([tools.kubernetes_tool("kubectl"), "kustomize", DEPLOY / "beside-kueue"], check=True,
                             capture_output=True, text=True).stdout
    for text in overlay, helm({"manager": {"enabled": True}}, "--skip-crds", namespace="kueue-system").stdout:
        found = manifests.parse(text)
        assert "davit-system" not in text and all(obj["metadata"]["name"].startswith("davit") for obj in found)
        assert by_name(text)["Deployment", "davit-manager"]["metadata"]["namespace"] == "kueue-system"
    assert "--config=/etc/davit/config.yaml" in overlay


def test_every_value_reaches_objects_that_the_api_server_takes(helm, fleet):
    rendered = helm({
        "image": {"repository": "localhost/other", "tag": "v7", "pullSecrets": [{"name": "pull"}]},
        "copyDependencies": True,
        "manager": {"enabled": True, "replicas": 3, "advertiseURL": "https://davit.example:443", "args": ["--extra"],
                    "service": {"type": "NodePort"}, "serviceAnnotations": {"a": "b"}, "localTopology": True,
                    "config": {"fairSharing": {}}, "resources": {"limits": {"memory": "2Gi"}}},
        "agent": {"enabled": True, "exec": True, "pod": {"nodeSelector": {"pool": "system"}}}}, namespace="default")
    fleet.workers[2].kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=rendered.stdout)
    found = by_name(rendered.stdout)
    manager, agent = (found["Deployment", f"davit-{role}"]["spec"] for role in ROLES)
    [container] = manager["template"]["spec"]["containers"]
    assert "davit-system" not in rendered.stdout
    assert (manager["replicas"], container["image"]) == (3, "localhost/other:v7")
    assert container["args"][2:] == ["--advertise-url=https://davit.example:443", "--copy-dependencies=true",
                                     "--config=/etc/davit/config.yaml", "--extra"]
    assert container["resources"] == {"limits": {"memory": "2Gi"}, "requests": {"cpu": "100m", "memory": "64Mi"}}
    assert manifests.parse(found["ConfigMap", "davit-config"]["data"]["config.yaml"]) == [
        {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "fairSharing": {}}]
    service = found["Service", "davit-manager"]
    assert (service["spec"]["type"], service["metadata"]["annotations"]) == ("NodePort", {"a": "b"})
    assert agent["template"]["spec"]["nodeSelector"] == {"pool": "system"}
    assert agent["template"]["spec"]["imagePullSecrets"] == [{"name": "pull"}]
    for role in ("davit-manager-copy-dependencies", "davit-dispatcher-copy-dependencies",
                 "davit-manager-local-topology", "davit-dispatcher-exec"):
        assert found["ClusterRoleBinding", f"{role}-default"]["roleRef"]["name"] == f"{role}-default"


@pytest.mark.parametrize("role", ROLES)
def test_the_usual_values_reach_the_pod_and_drop_nothing_of_the_charts(helm, fleet, role):
    as_given = {"nodeSelector": {"pool": "system"}, "tolerations": [{"operator": "Exists"}],
                "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
                "initContainers": [{"name": "fetch", "image": "localhost/plugins"}], "priorityClassName": "high"}
    digest = "sha256:" + "0" * 64
    rendered = helm({"image": {"digest": digest, "pullPolicy": "Always"}, role: {
        "enabled": True, **as_given, **({"config": {"fairSharing": {}}} if role == "manager" else {}),
        "env": [{"name": "NO_PROXY", "value": "a"}], "envFrom": [{"secretRef": {"name": "proxy"}}],
        "podAnnotations": {"a": "b"}, "podLabels": {"team": "x", "app.kubernetes.io/name": "other"},
        "serviceAccount": {"name": "own", "annotations": {"role": "arn"}},
        "securityContext": {"readOnlyRootFilesystem": False}, "podSecurityContext": {"runAsUser": 1000},
        "volumes": [{"name": "home", "emptyDir": {}}], "volumeMounts": [{"name": "home", "mountPath": "/home"}],
        "pod": {"volumes": [{"name": "plugins", "emptyDir": {}}]}}}, namespace="default")
    assert rendered.returncode == 0, rendered.stderr
    fleet.workers[2].kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=rendered.stdout)
    found = by_name(rendered.stdout)
    template = found["Deployment", f"davit-{role}"]["spec"]["template"]
    pod, [container] = template["spec"], template["spec"]["containers"]
    config = ["config"] if role == "manager" else []
    assert as_given.items() <= pod.items()
    assert (container["image"], container["imagePullPolicy"]) == (f"localhost/davit@{digest}", "Always")
    assert [volume["name"] for volume in pod["volumes"]] == [*config, "home", "plugins"]
    assert [mount["name"] for mount in container["volumeMounts"]] == [*config, "home"]
    assert {"POD_NAMESPACE", "NO_PROXY"} <= {variable["name"] for variable in container["env"]} and container["envFrom"]
    assert template["metadata"]["labels"] == {"team": "x", "app.kubernetes.io/name": f"davit-{role}"}
    assert template["metadata"]["annotations"]["a"] == "b"
    assert len(template["metadata"]["annotations"]) == 1 + len(config)
    assert pod["securityContext"]["runAsUser"] == 1000 and pod["securityContext"]["runAsNonRoot"]
    assert container["securityContext"] == {"readOnlyRootFilesystem": False, "allowPrivilegeEscalation": False,
                                            "capabilities": {"drop": ["ALL"]}}
    assert pod["serviceAccountName"] == "own"
    assert found["ServiceAccount", "own"]["metadata"]["annotations"] == {"role": "arn"}
    for binding in found["RoleBinding", f"davit-{role}"], found["ClusterRoleBinding", f"davit-{role}-default"]:
        assert [subject["name"] for subject in binding["subjects"]] == ["own"]


def test_the_port_the_account_and_the_metrics_can_be_set(helm):
    own_config = {"name": "config", "configMap": {"name": "own"}}
    found = by_name(helm({"manager": {
        "enabled": True, "port": 10250, "serviceAccount": {"create": False},
        "config": {"fairSharing": {}}, "pod": {"volumes": [own_config]},
        "metrics": {"auth": False, "serviceMonitor": {"enabled": True, "labels": {"a": "b"}, "interval": "1m"}}}},
        namespace="other").stdout)
    pod = found["Deployment", "davit-manager"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert container["args"][1:3] == ["--listen=:10250", "--metrics-auth=false"]
    assert container["ports"] == [{"name": "https", "containerPort": 10250}] and pod["volumes"] == [own_config]
    assert ("ServiceAccount", "davit-manager") not in found and ("ClusterRole", "davit-installation") in found

    monitor, binding = found["ServiceMonitor", "davit-manager"], found["ClusterRoleBinding", "davit-metrics-reader"]
    [endpoint], service = monitor["spec"]["endpoints"], found["Service", "davit-manager"]
    assert (monitor["metadata"]["labels"], endpoint["interval"]) == ({"a": "b"}, "1m")
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    token = found["Secret", endpoint["authorization"]["credentials"]["name"]]["metadata"]
    assert binding["subjects"] == [{"kind": "ServiceAccount", "namespace": "other",
                                    "name": token["annotations"]["kubernetes.io/service-account.name"]}]
    assert found["ClusterRole", binding["roleRef"]["name"]]["rules"] == [
        {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]


@pytest.mark.parametrize("values, complaint", [({}, "set manager.enabled=true"),
                                               ({"image": {"digest": "latest"}}, "digest"),
                                               ({"manager": {"replica": 1}}, "replica")])
def test_the_chart_refuses_a_mistake(helm, values, complaint):
    rendered = helm(values)
    assert rendered.returncode != 0 and complaint in rendered.stderr


def test_the_image_and_the_chart_have_the_project_s_version():
    version = re.search(r"project\(davit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    [chart] = manifests.load(DEPLOY / "chart/Chart.yaml")
    assert chart["version"] == chart["appVersion"] == version


@pytest.mark.parametrize("role", ROLES)
def test_the_pods_meet_the_restricted_security_standard(fleet, role):
    cluster, namespace = fleet.workers[2], "restricted"
    cluster.apply(kinds.NAMESPACE.new(namespace, labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    spec = kustomized(role)["Deployment", f"davit-{role}"]["spec"]["template"]["spec"]
    cluster.submit(kinds.POD.new(role, namespace, spec=spec), dry_run=True)
    assert all(container["securityContext"]["readOnlyRootFilesystem"] for container in spec["containers"])
    assert not re.search("runAsUser|runAsGroup|fsGroup", json.dumps(spec)), "OpenShift refuses a fixed user"


@pytest.mark.parametrize("account, verb, group, resource, namespace, name", [
    ("manager", "get", "", "secrets", "default", "any"),
    ("manager", "update", "", "secrets", "davit-system", "worker1"),
    ("manager", "create", "batch", "jobs", "default", ""),
    ("manager", "create", "", "pods", "default", ""),
    ("manager", "create", "admissionregistration.k8s.io", "mutatingwebhookconfigurations", "", ""),
    ("manager", "patch", "apiregistration.k8s.io", "apiservices", "", "v1.apps"),
    ("manager", "delete", "apiregistration.k8s.io", "apiservices", "", "v1.apps"),
    ("manager", "list", "rbac.authorization.k8s.io", "clusterroles", "", ""),
    ("agent", "create", "batch", "jobs", "default", ""),
    ("agent", "get", "", "secrets", "davit-system", "davit-dispatcher-token"),
    ("dispatcher", "get", "", "secrets", "default", "any"),
    ("dispatcher", "patch", "", "nodes", "", "any"),
])
def test_the_roles_withhold(stage, account, verb, group, resource, namespace, name):
    cluster = stage.fleet.manager if account == "manager" else stage.fleet.workers[0]

    def allowed(**attributes):
        review = kinds.Kind("authorization.k8s.io/v1", "SubjectAccessReview").new("", spec={
            "user": f"system:serviceaccount:davit-system:davit-{account}", "resourceAttributes": attributes})
        return cluster.create(review)["status"]["allowed"]

    assert allowed(verb="watch", group="batch", resource="jobs")
    assert not allowed(verb=verb, group=group, resource=resource, namespace=namespace, name=name)


@pytest.mark.parametrize("role", ROLES)
def test_no_role_grants_a_right_twice(role):
    for name, obj in kustomized(role).items():
        rights = [right for rule in obj.get("rules", []) for right in itertools.product(
            rule.get("apiGroups", [""]), rule.get("resources") or rule["nonResourceURLs"],
            rule.get("resourceNames", [""]), rule["verbs"])]
        assert len(rights) == len(set(rights)), name


def test_the_manager_runs_as_two_probed_replicas_under_a_budget():
    objects = kustomized("manager")
    deployment = objects["Deployment", "davit-manager"]["spec"]
    container = deployment["template"]["spec"]["containers"][0]
    assert deployment["replicas"] == 2
    assert [container[probe]["httpGet"]["path"] for probe in ("livenessProbe", "readinessProbe")] == [
        "/healthz", "/readyz"]
    budget = objects["PodDisruptionBudget", "davit-manager"]["spec"]
    assert budget["selector"] == deployment["selector"]
