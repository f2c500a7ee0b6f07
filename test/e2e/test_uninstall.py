"""Installing, upgrading and removing Davit as docs/install.md says, on a cluster of their own."""

import os
import re
import subprocess

import pytest

from harness import BIN, ROOT, ApiError, Kind, eventually, kinds, objects, pod_template
from harness.davit import Davit
from harness.views import WORKER_VIEW
from localfleet import tools
from localfleet.cluster import ClusterSpec
from localfleet.fleet import Fleet

pytestmark = pytest.mark.slow

OLD = "kueue.x-k8s.io/v1beta1"
FIRST_RELEASE = "09ac257"
DEPLOYMENT = Kind("apps/v1", "Deployment")
REGISTRATIONS = (kinds.API_SERVICE, kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)


@pytest.fixture(scope="module")
def cluster():
    with Fleet.start([ClusterSpec("manager", scheduler=False)]) as fleet:
        yield fleet.manager


@pytest.fixture
def shell(cluster, tmp_path):
    """Starts a script in the project's root, with kubectl and kubectl-davit."""
    (tmp_path / "bin").mkdir()
    for program in tools.kubernetes_tool("kubectl"), BIN / "kubectl-davit":
        (tmp_path / "bin" / program.name).symlink_to(program.resolve())
    env = {"PATH": f"{tmp_path / 'bin'}:{os.defpath}", "HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}

    def run(script):
        done = subprocess.run(["/bin/sh", "-ec", script], cwd=ROOT, env=env, capture_output=True, text=True,
                              timeout=180)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    return run


@pytest.fixture
def start_manager(cluster, tmp_path):
    """No kubelet runs the Deployment, so a process stands in for it."""
    started = []

    def start():
        started.append(Davit(cluster, tmp_path / "davit"))
        started[0].restart()
        eventually(lambda: cluster.answers(WORKER_VIEW.path()))
        eventually(lambda: all(obj["metadata"].get("ownerReferences") for obj in davits(cluster, *REGISTRATIONS)))
        eventually(lambda: len(converted(cluster)) == 6)
        return started[0]

    yield start
    for davit in started:
        davit.close()
        assert not davit.take_faults()


def documented(after):
    """The commands of the first block after these words."""
    return re.search(after + r".*?```sh\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)[1].splitlines()


def davits(cluster, *wanted):
    """Not the APIServices that the API server keeps for CRDs."""
    return [obj for kind in wanted for obj in cluster.list(kind) if re.search("davit|kueue", obj["metadata"]["name"])
            and (kind != kinds.API_SERVICE or obj["spec"].get("service"))]


def converted(cluster):
    return [crd for crd in cluster.list(kinds.CRD) if crd["spec"]["conversion"]["strategy"] == "Webhook"]


def queue_a_job(cluster, namespace):
    """It waits for good, and its Workload has a finalizer."""
    cluster.add_namespace(namespace)
    cluster.create(kinds.RESOURCE_FLAVOR.new("plain", spec={}))
    cluster.create(objects.cluster_queue("main", {"plain": {"cpu": 1}}, []))
    cluster.create(kinds.LOCAL_QUEUE.new("main", namespace, spec={"clusterQueue": "main"}))
    cluster.create(objects.job("large", namespace, "main", pod_template(cpu=2)))
    eventually(lambda: cluster.list(kinds.WORKLOAD, namespace)[0]["metadata"].get("finalizers"))
    eventually(lambda: cluster.get(kinds.CLUSTER_QUEUE, "main")["metadata"].get("finalizers"))


def assert_nothing_blocks(cluster, namespace):
    eventually(lambda: not davits(cluster, *REGISTRATIONS), "the webhooks and APIServices to go")
    job = objects.job("later", namespace, "main", pod_template())
    eventually(lambda: cluster.send("POST", kinds.JOB.path(namespace) + "?dryRun=All", job).status == 201)
    assert cluster.get(kinds.CLUSTER_QUEUE, "main") and cluster.list(kinds.WORKLOAD, namespace)


def finish_removal(cluster, shell, namespace):
    shell(documented("To remove Davit")[1])
    assert not converted(cluster)
    assert not cluster.get(kinds.CLUSTER_QUEUE, "main")["metadata"].get("finalizers")
    assert not [obj for obj in cluster.list(kinds.WORKLOAD, namespace) if obj["metadata"].get("finalizers")]
    shell("kubectl delete --timeout=60s -f deploy/crds")
    assert "Nothing waits" in shell("kubectl davit cleanup")
    assert not davits(cluster, kinds.CRD, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, *REGISTRATIONS)


def test_kustomize_installs_without_drift_and_removes_what_blocks(cluster, shell, start_manager):
    install = "\n".join(documented("Or with kustomize")[:2])
    shell(install)
    # A GitOps controller applies the queues with the rest, before any manager can convert them.
    early = [{**obj, "apiVersion": OLD} for obj in (
        objects.cluster_queue("early", {"plain": {"cpu": 1}}, [], cohort="old", admissionChecks=["check"]),
        kinds.MULTIKUEUE_CLUSTER.new("early", spec={"kubeConfig": {"location": "absent", "locationType": "Secret"}}))]
    queue, worker = (eventually(lambda: cluster.apply(obj)) for obj in early)
    with pytest.raises(ApiError, match="use cohortName"):
        cluster.create(objects.cluster_queue("mistaken", {"plain": {"cpu": 1}}, [], cohort="old"))

    davit = start_manager()
    eventually(lambda: cluster.get(kinds.CLUSTER_QUEUE, "early")["spec"].get("cohortName") == "old")
    eventually(lambda: cluster.get(kinds.MULTIKUEUE_CLUSTER, "early")["spec"] == {"clusterSource": worker["spec"]})
    assert cluster.get(kinds.CLUSTER_QUEUE, "early")["spec"]["admissionChecksStrategy"]["admissionChecks"] == [
        {"name": "check"}]
    eventually(lambda: cluster.refresh(queue)["spec"] == queue["spec"], "it to read back as it was written")

    queue_a_job(cluster, "team-a")
    shell("kubectl diff --server-side -f deploy/crds; kubectl diff --server-side -k deploy/manager")
    generations = [crd["metadata"]["generation"] for crd in cluster.list(kinds.CRD)]
    shell(install)
    assert [crd["metadata"]["generation"] for crd in cluster.list(kinds.CRD)] == generations

    shell(documented("To remove Davit")[0])
    davit.stop()
    assert_nothing_blocks(cluster, "team-a")
    eventually(lambda: not cluster.find(kinds.NAMESPACE, "davit-system"), "the namespace to go", timeout=90)
    finish_removal(cluster, shell, "team-a")


def test_helm_upgrades_without_drift_and_removes_what_blocks(cluster, shell, start_manager, helm_program, tmp_path):
    (tmp_path / "bin/helm").symlink_to(helm_program)
    shell(f"git -c safe.directory='*' archive {FIRST_RELEASE} deploy | tar -x -C {tmp_path}")
    shell(f"helm install davit {tmp_path}/deploy/chart -n davit-system --create-namespace --set manager.enabled=true")
    # Without a kubelet there is nothing to wait for.
    notes = shell("\n".join(documented("To upgrade")).replace(" --wait", ""))
    assert "port 8443" in notes and "kubectl davit cleanup" in notes
    pod = cluster.get(DEPLOYMENT, "davit-manager", "davit-system")["spec"]["template"]["spec"]
    assert "runAsUser" not in pod["securityContext"]

    davit = start_manager()
    queue_a_job(cluster, "team-b")
    shell("kubectl diff --server-side -f deploy/crds\n"
          "helm get manifest davit -n davit-system | kubectl diff --server-side -f -")

    shell("helm uninstall davit -n davit-system")
    davit.stop()
    assert_nothing_blocks(cluster, "team-b")
    # Its caches start cold, while the CRDs still name a conversion webhook that is dead.
    cluster.restart()
    cluster.delete(kinds.JOB.new("large", "team-b"))
    eventually(lambda: cluster.list(kinds.WORKLOAD, "team-b")[0]["metadata"].get("deletionTimestamp"),
               "the garbage collector", timeout=90)
    finish_removal(cluster, shell, "team-b")
    cluster.delete(kinds.NAMESPACE.new("davit-system"))
    eventually(lambda: not cluster.find(kinds.NAMESPACE, "davit-system"), "the namespace to go", timeout=90)
