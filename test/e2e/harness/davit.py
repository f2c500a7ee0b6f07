"""A running Davit: manager replicas behind one address, and an agent for each worker."""

import functools
import json
import re
import ssl
from pathlib import Path
from typing import Optional, Sequence

from localfleet.client import NETWORK_ERRORS, ApiError, Client
from localfleet.cluster import Cluster
from localfleet.installation import DEFAULT_NAMESPACE, DEPLOY, Installation
from localfleet.kinds import (CLUSTER_ROLE, CLUSTER_ROLE_BINDING, MULTIKUEUE_CLUSTER, MUTATING_WEBHOOKS, NAMESPACE,
                              NODE, SECRET, Json, Kind, condition)
from localfleet.waiting import eventually

from .front import Front, Link
from .program import Program
from .proxy import FaultProxy


@functools.cache
def _probe(port: int, token: str = "") -> Client:
    """Like a kubelet's, it does not verify the manager's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return Client(port, context, token)


class Davit(Installation):
    def __init__(self, manager: Cluster, directory: Path, namespace: str = DEFAULT_NAMESPACE) -> None:
        super().__init__(manager, directory, namespace)
        directory.mkdir(exist_ok=True)
        self.origin: str = manager.get(NAMESPACE, "kube-system")["metadata"]["uid"]
        self.flags: tuple[str, ...] = ()
        self.config: Optional[Json] = None
        self.replicas: list[Program] = []
        self.programs: dict[str, Program] = {}
        self.workers: dict[Cluster, list[Json]] = {}  # With the objects that register each.
        self.front = Front(lambda: [replica.port for replica in self.replicas])
        self.url = f"https://127.0.0.1:{self.front.port}"
        self._api_proxy: Optional[FaultProxy] = None
        self._worker_proxies: dict[Cluster, FaultProxy] = {}
        self.prepare_manager()

    def _program(self, name: str) -> Program:
        if name not in self.programs:
            self.programs[name] = Program(self.directory, name)
        return self.programs[name]

    # The manager

    def restart(self, *flags: str, replicas: int = 1, config: Optional[Json] = None) -> None:
        """Stop cleanly and start with exactly these options. Several replicas elect a leader; one does not,
        unless the flags say --leader-elect=true."""
        self.stop()
        self.flags, self.config = flags, config
        self.replicas = [self._program(f"manager-{index}") for index in range(replicas)]
        self.start()

    def start(self, wait: bool = True) -> None:
        """Start the replicas that are down, with the options that they had."""
        for replica in self.replicas:
            if not replica.running:
                replica.launch("davit-manager", self._manager_flags(replica))
        if wait:
            for replica in self.replicas:
                eventually(lambda: self._ready(replica), f"{replica.name} to be ready")
            eventually(lambda: self.url in json.dumps(self.manager.get(MUTATING_WEBHOOKS, "davit")), "the webhooks")

    def stop(self) -> None:
        for replica in self.replicas:
            replica.terminate()

    def kill(self) -> None:
        for replica in self.replicas:
            replica.kill()

    def _manager_flags(self, replica: Program) -> list[str]:
        kubeconfig = self.kubeconfig(self.manager, "davit-manager", self._api_proxy.port if self._api_proxy else None)
        defaults = {"--kubeconfig": kubeconfig, "--namespace": self.namespace, "--advertise-url": self.url,
                    "--listen": f"127.0.0.1:{replica.port}", "--leader-elect": json.dumps(len(self.replicas) > 1)}
        if self.config is not None:
            defaults["--config"] = path = self.directory / "config.json"
            path.write_text(json.dumps({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration",
                                        **self.config}))
        given = {flag.partition("=")[0] for flag in self.flags}
        return [*(f"{name}={value}" for name, value in defaults.items() if name not in given), *self.flags]

    def _ready(self, replica: Program) -> bool:
        if not replica.running:
            raise RuntimeError(f"{replica.name} did not start:\n{replica.tail()}")
        return self.client(replica).answers("/readyz")

    def client(self, replica: Optional[Program] = None, token: str = "") -> Client:
        """For the manager's own port, with no certificate."""
        return _probe(replica.port if replica else self.front.port, token)

    def webhook_path(self) -> str:
        """Of the webhook for queued jobs, with its password."""
        hooks = self.manager.get(MUTATING_WEBHOOKS, "davit")["webhooks"]
        paths = (hook["clientConfig"]["url"].removeprefix(self.url) for hook in hooks)
        return str(next(path for path in paths if "/queued-job/" in path))

    def metric(self, name: str, /, replica: Optional[Program] = None, **labels: str) -> Optional[float]:
        """The sum of the series with these labels, over one replica or all that run; None if there are none."""
        values = []
        for source in [replica] if replica else [each for each in self.replicas if each.running]:
            try:
                text = self.client(source, self.manager.token).request("GET", "/metrics").text
            except (ApiError, *NETWORK_ERRORS):
                continue
            values += [float(value) for found, value in re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
                       if all(re.search(f'[{{,]{key}="{re.escape(wanted)}"', found) for key, wanted in labels.items())]
        return sum(values) if values else None

    def leader(self) -> Program:
        return eventually(lambda: next((each for each in self.replicas if self.metric("davit_leader", each)), None),
                          "a leader")

    # Workers

    def register(self, worker: Cluster, agent: bool = True, annotations: Optional[dict[str, str]] = None) -> None:
        """The manager's own cluster may be given too."""
        self.prepare_worker(worker)
        self.workers[worker] = self.registration(worker, annotations)
        for obj in self.workers[worker]:
            self.manager.apply(obj)
        if agent:
            self.start_agent(worker)
        self.wait_active(worker)

    def cluster_object(self, worker: Cluster) -> Json:
        return self.manager.get(MULTIKUEUE_CLUSTER, worker.name)

    def wait_active(self, worker: Cluster, status: str = "True") -> Json:
        """Returns the condition."""
        return eventually(lambda: condition(self.cluster_object(worker), "Active", status),
                          f"{worker.name} to have Active={status}")

    def wait_nodes(self, worker: Cluster, count: Optional[int] = None) -> None:
        """Until the leader knows of that many nodes; by default, as many as the worker has."""
        if count is None:
            count = len(worker.list(NODE, metadata_only=True))
        eventually(lambda: self.metric("davit_worker_nodes", cluster=worker.name) == count,
                   f"the manager to know of {count} nodes on {worker.name}")

    def wait_agent(self, worker: Cluster, reporting: bool = True) -> None:
        """Until the leader takes this worker's state from its agent, or no longer does."""
        eventually(lambda: self.metric("davit_worker_agent", cluster=worker.name) == reporting,
                   f"the agent of {worker.name} to be {'reporting' if reporting else 'missed'}")

    def set_kubeconfig(self, worker: Cluster, text: str) -> None:
        self.manager.apply(self.kubeconfig_secret(worker.name, text))

    def agent(self, worker: Cluster) -> Program:
        """To terminate, kill or freeze."""
        return self._program(f"agent-{worker.name}")

    def start_agent(self, worker: Cluster, *flags: str, proxy: Optional[FaultProxy] = None) -> None:
        """Start it, or restart it. A proxy goes between it and its own API server."""
        agent = self.agent(worker)
        agent.terminate()
        self.front.link(agent)
        kubeconfig = self.kubeconfig(worker, "davit-agent", proxy.port if proxy else None)
        agent.launch("davit-agent", [f"--kubeconfig={kubeconfig}", f"--namespace={self.namespace}", *flags])
        agent.customised = bool(flags or proxy)

    # Faults

    def agent_link(self, worker: Cluster) -> Link:
        """The network between a worker's agent and the manager."""
        return self.front.link(self.agent(worker))

    def proxy_worker(self, worker: Cluster) -> FaultProxy:
        """Put a proxy between the manager and a worker's API server, by changing the kubeconfig Secret."""
        if worker not in self._worker_proxies:
            proxy = self._worker_proxies[worker] = FaultProxy(worker)
            self.set_kubeconfig(worker, self.kubeconfig_text(worker, "davit-dispatcher", proxy.port))
            eventually(lambda: any(request.status for request in proxy.requests), "the manager to use the proxy")
            self.wait_active(worker)
        return self._worker_proxies[worker]

    def proxy_manager(self) -> FaultProxy:
        """Put a proxy between the manager and its own API server, by restarting it."""
        if not self._api_proxy:
            self.stop()
            self._api_proxy = FaultProxy(self.manager)
            self.start()
        return self._api_proxy

    def isolate(self, worker: Cluster) -> None:
        """Cut both of a worker's ties to the manager, until `heal`. The worker itself runs on."""
        self.proxy_worker(worker).cut()
        self.agent_link(worker).cut()

    def heal(self) -> None:
        """Lift every network fault."""
        self.front.heal()
        for proxy in filter(None, (self._api_proxy, *self._worker_proxies.values())):
            proxy.heal()

    # Permissions beyond the base roles; they end with the test.

    def enable_extra(self, name: str) -> None:
        """Apply extras/NAME.yaml of deploy/manager and deploy/agent."""
        for base, clusters in (("manager", [self.manager]), ("agent", list(self.workers))):
            if (path := DEPLOY / base / f"extras/{name}.yaml").exists():
                for cluster in clusters:
                    self.grant(cluster, path)

    def allow_kind(self, kind: Kind) -> None:
        """What an operator grants for a kind that is added by configuration."""
        rule = {"apiGroups": [kind.api_version.partition("/")[0]], "verbs": ["*"],
                "resources": [kind.plural, f"{kind.plural}/status"]}
        subjects = [{"kind": "ServiceAccount", "name": f"davit-{name}", "namespace": self.namespace}
                    for name in ("manager", "agent", "dispatcher")]
        name = f"davit-{kind.plural}"
        for cluster in {self.manager, *self.workers}:
            cluster.apply(CLUSTER_ROLE.new(name, rules=[rule]))
            cluster.apply(CLUSTER_ROLE_BINDING.new(name, subjects=subjects,
                                                   roleRef={"kind": "ClusterRole", "name": name}))

    # Between tests

    def revive(self, workers: Sequence[Cluster]) -> None:
        """Have everything running and these workers registered as they first were."""
        self.heal()
        for program in self.programs.values():
            program.thaw()
        self.start()
        stored = {(obj["kind"], obj["metadata"]["name"]): obj for obj in
                  self.manager.list(MULTIKUEUE_CLUSTER) + self.manager.list(SECRET, self.namespace)}
        unsettled = [worker for worker in workers if self._restore_registration(worker, stored)]
        for worker in workers:
            if self.agent(worker).customised or not self.agent(worker).running:
                self.start_agent(worker)
        for worker in unsettled:
            self.wait_active(worker)

    def _restore_registration(self, worker: Cluster, stored: dict[tuple[str, str], Json]) -> bool:
        """Whether it was changed or is not active."""
        secret, cluster = self.workers[worker] = self.registration(worker)
        current = stored.get((MULTIKUEUE_CLUSTER.name, worker.name))
        intact = stored.get((SECRET.name, worker.name), {}).get("data") == secret["data"]
        if not intact:
            self.manager.apply(secret)
        if not current or "deletionTimestamp" in current["metadata"]:
            eventually(lambda: not self.manager.exists(cluster), f"the removal of {worker.name}")
            current = self.manager.create(cluster)
        elif current["spec"] != cluster["spec"] or current["metadata"].get("annotations"):
            def reset(obj: Json) -> None:
                obj["spec"], obj["metadata"]["annotations"] = cluster["spec"], {}
            intact, current = False, self.manager.update(cluster, reset)
        return not (intact and condition(current, "Active", "True"))

    def retire(self, keep: Sequence[Cluster]) -> None:
        """Stop the agents of other workers and take the proxies away. The manager may be left stopped."""
        for worker in self.workers.keys() - set(keep):
            self.agent(worker).terminate()
            del self.workers[worker]
        if self._api_proxy:
            self.stop()
        for proxy in filter(None, (self._api_proxy, *self._worker_proxies.values())):
            proxy.close()
        self._api_proxy, self._worker_proxies = None, {}

    def close(self) -> None:
        for program in self.programs.values():
            program.terminate()
        self.retire([])
        self.front.close()

    def take_faults(self) -> list[str]:
        return [fault for program in self.programs.values() for fault in program.take_faults()]
