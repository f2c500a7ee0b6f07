"""The image and the manifests of deploy/, installed as docs/install.md says, run real containers."""

import base64
import json

import pytest

from harness import BIN, QUEUE_LABEL, ROOT, condition, eventually, kinds, objects

pytestmark = pytest.mark.slow

NODE_PORT = 30443
SYSTEM = "--namespace=davit-system"


def install_manager(manager):
    manager.kubectl("apply", "--server-side", "-f", ROOT / "deploy/crds")
    manager.kubectl("apply", "--server-side", "-k", ROOT / "deploy/manager")
    manager.kubectl("patch", SYSTEM, "service/davit-manager", "-p", json.dumps(
        {"spec": {"type": "NodePort", "ports": [{"port": 443, "nodePort": NODE_PORT}]}}))
    manager.kubectl("patch", SYSTEM, "deployment/davit-manager", "--type=json", "-p", json.dumps([
        {"op": "add", "path": "/spec/template/spec/containers/0/args/-",
         "value": f"--advertise-url=https://{manager.address}:{NODE_PORT}"}]))
    manager.kubectl("rollout", "status", SYSTEM, "deployment/davit-manager", "--timeout=180s")


def register(manager, worker):
    worker.kubectl("apply", "--server-side", "-k", ROOT / "deploy/agent")
    token = eventually(lambda: worker.kubectl("get", SYSTEM, "secret/davit-dispatcher-token",
                                              "-o", "jsonpath={.data.token}"))
    kubeconfig = json.loads(worker.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": base64.b64decode(token).decode()}
    secret = kinds.SECRET.new(worker.name, "davit-system", stringData={"kubeconfig": json.dumps(kubeconfig)})
    manager.create(secret, objects.multikueue_cluster(worker.name))


def shell_pod(script):
    return {"spec": {"restartPolicy": "Never", "containers": [{
        "name": "main", "image": "localhost/busybox:test", "command": ["sh", "-c", script],
        "resources": {"requests": {"cpu": "10m"}}}]}}


def agents_reporting(manager):
    clusters = json.loads(manager.kubectl("get", "multikueueclusters", "-o", "json"))["items"]
    return sum(bool(condition(cluster, "davit.dev/Agent", "True")) for cluster in clusters)


def test_the_image_runs_a_job_and_a_hyper_job_in_real_containers(real_clusters):
    manager, *workers = real_clusters
    install_manager(manager)
    manager.run(BIN / "kubectl-davit", "join", workers[0].name, f"--worker-kubeconfig={workers[0].kubeconfig}")
    register(manager, workers[1])
    manager.create(kinds.RESOURCE_FLAVOR.new("plain"), *objects.dispatch_check("fleet", [w.name for w in workers]),
                   objects.cluster_queue("fleet", {"plain": {"cpu": 4}}, ["fleet"]),
                   kinds.LOCAL_QUEUE.new("fleet", "default", spec={"clusterQueue": "fleet"}))
    manager.kubectl("wait", "--for=condition=Active", "--timeout=90s", "multikueueclusters,localqueues", "--all")
    eventually(lambda: agents_reporting(manager) == 2, "both agents to report", timeout=90)

    assert "FAIL" not in manager.run(BIN / "kubectl-davit", "doctor")

    # The text that is looked for appears only if a shell has worked it out.
    compute = "echo answer $((6 * 7))"
    parts = [{"name": worker.name, "clusterNames": [worker.name], "templateSpec": {"tasks": [
        {"name": "task", "replicas": 1, "template": shell_pod(f"{compute} from {worker.name}; sleep 20")}]}}
        for worker in workers]
    manager.create(objects.job("good", "default", "fleet", shell_pod(compute)),
                   objects.job("bad", "default", "fleet", shell_pod(f"{compute}; exit 3")),
                   kinds.HYPER_JOB.new("both", "default", labels={QUEUE_LABEL: "fleet"},
                                       spec={"replicatedJobs": parts}))

    def logs(job):
        return manager.run(BIN / "kubectl-davit", "logs", job)

    eventually(lambda: all(f"answer 42 from {worker.name}" in logs("hyperjob/both") for worker in workers), timeout=90)
    for job, outcome in (("job/good", "Complete"), ("job/bad", "Failed"), ("hyperjob/both", "Completed")):
        manager.kubectl("wait", f"--for=condition={outcome}", "--timeout=120s", job)
    assert "answer 42" in logs("job/bad")
    assert manager.kubectl("get", "pods", "-o", "name") == ""
    for cluster in real_clusters:
        restarts = cluster.kubectl("get", SYSTEM, "pods", "-o", "jsonpath={..containerStatuses[*].restartCount}")
        assert set(restarts.split()) == {"0"}
