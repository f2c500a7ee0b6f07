"""The story that hack/demo tells. DAVIT_BIN names other programs than those of build/release/bin."""

import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Optional

import yaml

from . import ROOT, kinds, manifests, objects
from .client import NotFound
from .cluster import GPU, Cluster, ClusterSpec, FleetError
from .fleet import Fleet
from .installation import DEPLOY, Installation, own_crds
from .kinds import Json, condition
from .processes import free_port
from .simulated_pod import PREFIX, Script
from .tools import ToolError, kubernetes_tool
from .waiting import eventually

BIN = Path(os.environ.get("DAVIT_BIN", ROOT / "build/release/bin"))
CLUSTERS = (ClusterSpec("manager", scheduler=False, serving=True), ClusterSpec("worker1"), ClusterSpec("worker2"))
QUEUE = "gpus"
SCRIPT = Script(seconds=30, log="$(POD) is training on $(CLUSTER)\n")
RUNNING = "status.phase=Running"
POD_COLUMNS = "custom-columns=POD:.metadata.name,NODE:.spec.nodeName,STATUS:.status.phase"


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def kubectl(cluster: Cluster, *args: str) -> None:
    print(f"{cluster.name}$ kubectl {shlex.join(args)}", flush=True)
    done = cluster.kubectl(*args)
    print(done.stderr + done.stdout, end="", flush=True)


def plugin(fleet: Fleet, *args: str) -> None:
    print(f"{fleet.manager.name}$ kubectl davit {shlex.join(args)}", flush=True)
    if subprocess.run([BIN / "kubectl-davit", *args, f"--kubeconfig={fleet.manager.kubeconfig}"]).returncode:
        raise FleetError(f"kubectl davit {args[0]} failed")


def submit(fleet: Fleet, name: str, *documents: Json) -> None:
    """The file stays in the fleet's folder, for whoever keeps the fleet to read and change."""
    path = fleet.directory / f"{name}.yaml"
    path.write_text(yaml.safe_dump_all(documents, sort_keys=False))
    kubectl(fleet.manager, "create", "-f", str(path))


def start_davit(fleet: Fleet) -> None:
    installation = Installation(fleet.manager, fleet.directory)
    manifests.install_crds(fleet.manager, own_crds())
    installation.prepare_manager()
    installation.grant(fleet.manager, DEPLOY / "manager/user-roles.yaml")
    address = f"127.0.0.1:{free_port()}"
    manager = fleet.workspace.process("davit-manager")
    manager.start([BIN / "davit-manager", f"--kubeconfig={installation.kubeconfig(fleet.manager, 'davit-manager')}",
                   f"--listen={address}", f"--advertise-url=https://{address}"])
    for worker in fleet.workers:
        for index in range(2):
            worker.add_node(f"{worker.name}-node{index}", gpu=8)
        installation.prepare_worker(worker)
        installation.grant(worker, DEPLOY / "agent/extras/exec.yaml")
        fleet.workspace.process(f"davit-agent-{worker.name}").start(
            [BIN / "davit-agent", f"--kubeconfig={installation.kubeconfig(worker, 'davit-agent')}"])

    def serving() -> Optional[Json]:
        if not manager.running:
            raise FleetError("davit-manager exited")
        return fleet.manager.find(kinds.MUTATING_WEBHOOKS, "davit")

    eventually(serving, "the manager's webhooks")
    say("Registering each worker with a kubeconfig Secret, and making a queue over both")
    names = [worker.name for worker in fleet.workers]
    submit(fleet, "workers", *(obj for worker in fleet.workers for obj in installation.registration(worker)))
    submit(fleet, "queue", kinds.RESOURCE_FLAVOR.new("standard"), *objects.dispatch_check(QUEUE, names),
           objects.cluster_queue(QUEUE, {"standard": {"cpu": 128, "memory": "1Ti", GPU: 32}}, [QUEUE]),
           kinds.LOCAL_QUEUE.new(QUEUE, "default", spec={"clusterQueue": QUEUE}))
    kubectl(fleet.manager, "wait", "--for=condition=Active", "multikueueclusters,localqueues", "--all")


def show_pods(fleet: Fleet, count: int) -> None:
    eventually(lambda: count <= sum(len(worker.list(kinds.POD, fields=RUNNING))
                                    for worker in fleet.workers), f"{count} running Pods", timeout=60)
    for worker in fleet.workers:
        kubectl(worker, "get", "pods", f"--field-selector={RUNNING}", "-o", POD_COLUMNS)


def fast_forward(fleet: Fleet) -> None:
    for worker in fleet.workers:
        for pod in worker.list(kinds.POD, fields=RUNNING):
            with contextlib.suppress(NotFound):
                worker.annotate(pod, {f"{PREFIX}seconds": "0"})


def wait_until_idle(fleet: Fleet) -> None:
    eventually(lambda: all(condition(workload, "Finished", "True") for workload in fleet.manager.list(kinds.WORKLOAD)),
               "the quota to come back", timeout=60)


def run_jobs(fleet: Fleet) -> None:
    say("Two Jobs of 16 GPUs each. A worker has 16, so they land on different workers")
    submit(fleet, "jobs", *(objects.job(name, "default", QUEUE, objects.pod_template(SCRIPT, gpu=8), pods=2)
                            for name in ("train-a", "train-b")))
    show_pods(fleet, 4)
    plugin(fleet, "clusters")
    say("Skipping to their end. The results come back to the manager, where no Pod ever ran")
    fast_forward(fleet)
    kubectl(fleet.manager, "wait", "--for=condition=Complete", "--timeout=60s", "jobs", "--all")
    kubectl(fleet.manager, "get", "jobs")
    wait_until_idle(fleet)


def run_hyper_job(fleet: Fleet) -> None:
    say("A HyperJob of 24 GPUs fits no single worker, so Davit splits it by the free room")
    task = {"name": "worker", "replicas": 1, "template": objects.pod_template(SCRIPT, gpu=4)}
    hyper_job = kinds.HYPER_JOB.new("llm", "default", labels={objects.QUEUE_LABEL: QUEUE}, spec={"replicatedJobs": [
        {"name": "trainer", "splitPolicy": {"mode": "auto", "accelerators": 24, "acceleratorType": GPU},
         "templateSpec": {"tasks": [task]}}]})
    submit(fleet, "hyperjob", hyper_job)
    show_pods(fleet, 6)
    plugin(fleet, "status", "hyperjob/llm")
    plugin(fleet, "logs", "hyperjob/llm")
    say("Skipping to its end. The parts report under one status")
    fast_forward(fleet)
    kubectl(fleet.manager, "wait", "--for=condition=Completed", "--timeout=60s", "hyperjob/llm")
    kubectl(fleet.manager, "get", "hyperjobs,workloads")
    print(condition(fleet.manager.refresh(hyper_job), "Completed").get("message", ""))
    wait_until_idle(fleet)


def run_sweep(fleet: Fleet) -> None:
    say("A sweep of 12 indexes, with 8 GPUs each. One annotation lets it use both workers")
    template = objects.pod_template(Script(seconds=2, log="$(POD) tried its setting on $(CLUSTER)\n"), gpu=8)
    submit(fleet, "sweep", objects.job("sweep", "default", QUEUE, template, annotations={"davit.dev/split": "indexes"},
                                       completionMode="Indexed", completions=12, parallelism=12))
    kubectl(fleet.manager, "wait", "--for=condition=Complete", "--timeout=120s", "job/sweep")
    plugin(fleet, "status", "job/sweep")
    plugin(fleet, "logs", "job/sweep")
    kubectl(fleet.manager, "delete", "job/sweep")
    eventually(lambda: not any(each["metadata"]["name"].startswith("job-sweep")
                               for each in fleet.manager.list(kinds.WORKLOAD)), "its Workloads to go", timeout=60)


def explain_kept(fleet: Fleet) -> None:
    say("The fleet stays up. Its kubeconfigs, logs and the manifests above are in one folder")
    programs = shlex.quote(f"{BIN}:{kubernetes_tool('kubectl').parent}")
    print(f"export PATH={programs}:$PATH\n"
          f"export FLEET={fleet.directory}\n"
          f"export KUBECONFIG={fleet.manager.kubeconfig}\n"
          "kubectl get jobs,hyperjobs,workloads\n"
          f"kubectl replace --force -f {fleet.directory / 'jobs.yaml'}\n"
          f"kubectl --kubeconfig {fleet.workers[0].kubeconfig} get pods\n\n"
          "The guides in docs/tasks start from here.\n"
          f"Stop it with: hack/fleet down {fleet.directory}")


def main(keep: bool) -> None:
    say("Starting a manager cluster and two workers on loopback: real control planes, simulated nodes")
    with Fleet.start(CLUSTERS) as fleet:
        print(f"Their files are in {fleet.directory}", flush=True)
        try:
            start_davit(fleet)
            run_jobs(fleet)
            run_hyper_job(fleet)
            run_sweep(fleet)
        except (AssertionError, FleetError):
            for log in sorted(fleet.directory.glob("davit-*.log")):
                print(f"\n{log.name} ends:\n{fleet.workspace.process(log.stem).tail()}", file=sys.stderr)
            raise
        if keep:
            fleet.keep()
            explain_kept(fleet)
        else:
            say("Done; stopping the fleet")


if __name__ == "__main__":
    try:
        main(keep="--keep" in sys.argv)
    except (AssertionError, FleetError, ToolError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted; the fleet is stopped.", file=sys.stderr)
        sys.exit(130)
