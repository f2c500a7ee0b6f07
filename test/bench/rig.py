"""Davit's optimised programs on bare API servers, with its webhooks, agents and leader election on."""

import contextlib
import signal
import ssl
import time
from collections import Counter
from typing import Iterator, Optional, Sequence
from urllib.parse import urlsplit

from localfleet import kinds, manifests, objects
from localfleet.client import Client
from localfleet.cluster import Cluster, ClusterSpec
from localfleet.fleet import Fleet
from localfleet.installation import Installation, own_crds
from localfleet.kinds import Json, condition
from localfleet.processes import Process, free_port
from localfleet.waiting import eventually

from . import BIN, meters
from .samples import NAMESPACE, QUEUE

NODES_PER_WORKER = 16
WORKERS_PER_QUEUE = 250
YOUNG_CRD_SECONDS = 5.5  # An API server holds up each create of a kind that is newer than 5 s.
QUIET_SECONDS = 4  # Longer than Davit holds a write back.
PATIENCE_SECONDS = 1200


def bare_fleet(workers: int) -> Fleet:
    names = ["manager", *(f"worker{index + 1}" for index in range(workers))]
    return Fleet.start([ClusterSpec(name, controllers=False, scheduler=False) for name in names])


def manager_client(port: int) -> Client:
    """Like a kubelet's probe, it does not verify the manager's certificate."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return Client(port, tls)


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


class Rig(Installation):
    def __init__(self, fleet: Fleet, wrapper: Sequence[str] = ()) -> None:
        """`wrapper` is a command that ends by executing the manager."""
        super().__init__(fleet.manager, fleet.directory)
        self.fleet = fleet
        self.program = fleet.workspace.process("davit-manager")
        self.agents: list[Process] = []
        self.queues: list[str] = []
        self.endpoint = manager_client(free_port())
        manifests.install_crds(self.manager, own_crds())
        self._crds_usable = time.monotonic() + YOUNG_CRD_SECONDS
        self.prepare_manager()
        address = f"127.0.0.1:{self.endpoint.port}"
        self.program.start([*wrapper, BIN / "davit-manager",
                            f"--kubeconfig={self.kubeconfig(self.manager, 'davit-manager')}",
                            f"--listen={address}", f"--advertise-url=https://{address}", "--keep-succeeded=0",
                            "--metrics-auth=false"])
        eventually(lambda: meters.pid_of(self.program) and self.manager.find(kinds.MUTATING_WEBHOOKS, "davit"),
                   "the manager's webhooks")

    def stop_manager(self) -> None:
        self.program.stop(signal.SIGTERM)

    def webhook_path(self) -> str:
        """Of the webhook for queued jobs, which ends in a password."""
        hooks = self.manager.get(kinds.MUTATING_WEBHOOKS, "davit")["webhooks"]
        paths = (str(urlsplit(hook["clientConfig"]["url"]).path) for hook in hooks)
        return next(path for path in paths if "/queued-job/" in path)

    def metric(self, name: str) -> float:
        return sum(value for _, value in meters.series(self.endpoint, name))

    def create(self, *documents: Json) -> None:
        sleep_until(self._crds_usable)
        for document in documents:
            self.manager.create(document)

    def start_agent(self, worker: Cluster) -> None:
        self.prepare_worker(worker)
        self.agents.append(self.fleet.workspace.process(f"davit-agent-{worker.name}"))
        self.agents[-1].start([BIN / "davit-agent", f"--kubeconfig={self.kubeconfig(worker, 'davit-agent')}"])

    def wait_for_agents(self, count: int) -> None:
        def all_report() -> bool:
            # Each scrape is work for the manager, which is being measured.
            time.sleep(0.25)
            return self.metric("davit_worker_agent") == count and self.metric("davit_worker_active") == count

        eventually(all_report, f"{count} agents to report", timeout=300)

    def add_queue(self, workers: Sequence[str], cpus: int, placement: Optional[str] = None) -> None:
        """Workers past what one MultiKueueConfig can name get further queues."""
        self.create(kinds.RESOURCE_FLAVOR.new("standard"))
        for first in range(0, len(workers), WORKERS_PER_QUEUE):
            name = f"{QUEUE}-{len(self.queues)}" if first else QUEUE
            queue = kinds.LOCAL_QUEUE.new(name, NAMESPACE, spec={"clusterQueue": name})
            self.create(*objects.dispatch_check(name, workers[first:first + WORKERS_PER_QUEUE], placement),
                        objects.cluster_queue(name, {"standard": {"cpu": cpus, "memory": "100Ti"}}, [name]), queue)
            eventually(lambda: condition(self.manager.refresh(queue), "Active", "True"), "the queue to be active",
                       timeout=300)
            self.queues.append(name)

    def writes(self) -> Counter[str]:
        return meters.writes(*self.fleet.clusters.values())

    def settle(self) -> Counter[str]:
        """Waits until nothing more is written, and returns the count of writes."""
        counts = [self.writes()]

        def unchanged() -> bool:
            time.sleep(QUIET_SECONDS)
            counts.append(self.writes())
            return counts[-1] == counts[-2]

        eventually(unchanged, "the writes to end", timeout=PATIENCE_SECONDS)
        return counts[-1]

    def cpu_seconds(self) -> float:
        return meters.cpu_seconds(self.program, *self.agents)


@contextlib.contextmanager
def dispatching(workers: int, cpus: int) -> Iterator[Rig]:
    """A rig with real workers, an agent on each, and one queue of that quota over them."""
    with bare_fleet(workers) as fleet:
        rig = Rig(fleet)
        for worker in fleet.workers:
            for index in range(NODES_PER_WORKER):
                worker.add_node(f"node-{index}", cpu=64, gpu=8, memory="512Gi", pods=250)
            rig.start_agent(worker)
        for worker in fleet.workers:
            rig.create(*rig.registration(worker))
        rig.add_queue([worker.name for worker in fleet.workers], cpus)
        rig.wait_for_agents(workers)
        yield rig
