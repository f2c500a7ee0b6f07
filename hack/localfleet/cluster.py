"""One cluster of the local fleet: its processes, and an administrator's client for it."""

import base64
import contextlib
import json
import signal
import ssl
import subprocess
import sys
from dataclasses import dataclass
from typing import Iterator, Optional, Sequence

from .client import Client
from .kinds import NAMESPACE, NODE, SERVICE_ACCOUNT, Json
from .pki import KeyPair
from .processes import PYTHON_ENV, Process, Workspace
from .tools import kubernetes_tool
from .waiting import eventually

CONTROLLERS = ("job,cronjob,ttl-after-finished,garbagecollector,namespace,clusterrole-aggregation,serviceaccount,"
               "serviceaccount-token,root-ca-cert-publisher,resourcequota,pvc-protection,pv-protection,"
               "resource-claim-controller")
SERVING_CONTROLLERS = "deployment,replicaset,statefulset"
GPU = "nvidia.com/gpu"
# Fewer garbage collections leave more of a small machine to the programs under test.
GO_ENV = {"GOGC": "200"}


class FleetError(Exception):
    pass


@dataclass(frozen=True)
class ClusterSpec:
    name: str
    controllers: bool = True  # kube-controller-manager
    scheduler: bool = True  # kube-scheduler, and the simulated kubelet that runs what it binds
    serving: bool = False  # Its controller manager runs SERVING_CONTROLLERS too.
    admission: str = ""  # Admission plugins beyond the default ones, with commas between.
    feature_gates: str = ""  # Of its API server, as in --feature-gates.
    shared_gates: str = ""  # The same for its controller manager too, and for its scheduler in gated_scheduler().
    port: int = 0  # The fleet chooses both ports.
    kubelet_port: int = 0


class Cluster(Client):
    def __init__(self, spec: ClusterSpec, workspace: Workspace) -> None:
        self.spec, self.name, self.directory = spec, spec.name, workspace.directory
        self.ca, self.serving = KeyPair(self.directory / "ca"), KeyPair(self.directory / "serving")
        super().__init__(spec.port, ssl.create_default_context(cafile=self.ca.cert),
                         (self.directory / "tokens.csv").read_text().partition(",")[0])
        self.kubeconfig = self.directory / f"{self.name}.kubeconfig"
        self.api_server = workspace.process(f"{self.name}-apiserver")
        self._controller_manager = workspace.process(f"{self.name}-controller-manager")
        self._scheduler = workspace.process(f"{self.name}-scheduler")
        self._serving_controllers = workspace.process(f"{self.name}-serving-controllers")
        self._kubelet = workspace.process(f"{self.name}-kubelet")
        self.frozen = False

    def __repr__(self) -> str:
        return self.name

    def kubeconfig_text(self, token: str, port: Optional[int] = None) -> str:
        """A self-contained kubeconfig for this cluster, or for a proxy in front of it at `port`."""
        server = {"server": f"https://127.0.0.1:{port or self.port}",
                  "certificate-authority-data": base64.b64encode(self.ca.cert.read_bytes()).decode()}
        return json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": self.name,
                           "clusters": [{"name": self.name, "cluster": server}],
                           "users": [{"name": self.name, "user": {"token": token}}],
                           "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": self.name}}]})

    def account_token(self, name: str, namespace: str, seconds: int = 30 * 86400) -> str:
        request = {"spec": {"expirationSeconds": seconds}}
        return str(self.request("POST", f"{SERVICE_ACCOUNT.path(namespace, name)}/token", request)
                   .json["status"]["token"])

    def kubectl_argv(self, *args: object) -> list[str]:
        return [str(kubernetes_tool("kubectl")), f"--kubeconfig={self.kubeconfig}",
                f"--cache-dir={self.directory / 'kubectl-cache'}", *map(str, args)]

    def kubectl(self, *args: object, stdin: Optional[str] = None,
                check: bool = True) -> "subprocess.CompletedProcess[str]":
        done = subprocess.run(self.kubectl_argv(*args), input=stdin or "", text=True, capture_output=True, timeout=180)
        if check and done.returncode:
            raise FleetError(f"kubectl {' '.join(map(str, args))} on {self.name}: {done.stderr.strip()}")
        return done

    def add_namespace(self, name: str, labels: Optional[dict[str, str]] = None,
                      annotations: Optional[dict[str, str]] = None) -> Json:
        """It takes Pods at once: its default account does not wait for the controller."""
        namespace = self.create(NAMESPACE.new(name, labels=labels, annotations=annotations))
        if self.spec.controllers:
            self.apply(SERVICE_ACCOUNT.new("default", name))
        return namespace

    def add_node(self, name: str, cpu: object = 32, gpu: int = 0, memory: str = "256Gi", pods: int = 110,
                 resources: Optional[Json] = None, labels: Optional[dict[str, str]] = None,
                 taints: Sequence[Json] = (), ready: bool = True, unschedulable: bool = False) -> Json:
        room = {"cpu": cpu, "memory": memory, "pods": pods, **({GPU: gpu} if gpu else {}), **(resources or {})}
        room = {resource: str(amount) for resource, amount in room.items()}
        return self.create(NODE.new(
            name, labels={"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})},
            spec={"taints": list(taints), "unschedulable": unschedulable},
            status={"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": str(ready)}],
                    "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                    "daemonEndpoints": {"kubeletEndpoint": {"Port": self.spec.kubelet_port}}}))

    def stop(self) -> None:
        """Kill the control plane. Its objects stay in etcd, and its Pods stay as they are."""
        for process in (self.api_server, self._controller_manager, self._scheduler):
            process.stop()
        self.frozen = False
        self.close()

    def freeze(self) -> None:
        """The API server accepts connections and answers nothing, until `resume`."""
        self.api_server.send(signal.SIGSTOP)
        self.frozen = True

    def resume(self) -> None:
        """Undo `stop` or `freeze`, and wait until the API server is ready."""
        self.api_server.send(signal.SIGCONT)
        self.frozen = False
        if not self.api_server.running:
            self.api_server.start_again()
            self.finish_start()

    def restart(self) -> None:
        self.stop()
        self.resume()

    @property
    def reachable(self) -> bool:
        return self.api_server.running and not self.frozen

    def begin_start(self, etcd_url: str) -> None:
        self.kubeconfig.write_text(self.kubeconfig_text(self.token))
        proxy_ca, proxy = KeyPair(self.directory / "front-proxy-ca"), KeyPair(self.directory / "front-proxy")
        etcd_ca, etcd = KeyPair(self.directory / "etcd-ca"), KeyPair(self.directory / "etcd")
        self.api_server.start([
            kubernetes_tool("kube-apiserver"), f"--etcd-servers={etcd_url}", f"--etcd-prefix=/{self.name}",
            f"--etcd-cafile={etcd_ca.cert}", f"--etcd-certfile={etcd.cert}", f"--etcd-keyfile={etcd.key}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24", "--profiling=false",
            f"--tls-cert-file={self.serving.cert}", f"--tls-private-key-file={self.serving.key}",
            f"--client-ca-file={self.ca.cert}", f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--allow-privileged", "--authorization-mode=RBAC",
            f"--service-account-issuer=https://{self.name}.invalid",
            f"--service-account-key-file={self.serving.cert}",
            f"--service-account-signing-key-file={self.serving.key}",
            f"--requestheader-client-ca-file={proxy_ca.cert}", "--requestheader-allowed-names=front-proxy",
            "--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            f"--proxy-client-cert-file={proxy.cert}", f"--proxy-client-key-file={proxy.key}",
            "--kubelet-preferred-address-types=InternalIP", f"--kubelet-certificate-authority={self.ca.cert}",
            f"--enable-admission-plugins={self.spec.admission}",
            # Nothing here lifts a new node's taint, and only a controller manager makes default accounts.
            "--disable-admission-plugins=TaintNodesByCondition" + ("" if self.spec.controllers else ",ServiceAccount"),
            # Debian's etcd lacks the progress notices that streamed lists need.
            f"--feature-gates=WatchList=false,{self.spec.feature_gates},{self.spec.shared_gates}"], GO_ENV)

    def finish_start(self) -> None:
        def ready() -> bool:
            if not self.api_server.running:
                raise FleetError(f"the API server of {self.name} exited:\n{self.api_server.tail()}")
            return self.answers("/readyz") and self.answers("/api/v1/namespaces/default")

        eventually(ready, f"the API server of {self.name}", timeout=180)
        if self.spec.controllers and not self._controller_manager.running:
            self._start_controllers(self._controller_manager,
                                    CONTROLLERS + f",{SERVING_CONTROLLERS}" * self.spec.serving)
        if self.spec.scheduler and not self._scheduler.running:
            self._start_scheduler()
        if self.spec.scheduler and not self._kubelet.running:
            self._kubelet.start([sys.executable, "-m", f"{__package__}.kubelet", self.directory, self.name], PYTHON_ENV)

    def wait_for_controllers(self) -> None:
        def working() -> bool:
            if not self._controller_manager.running:
                raise FleetError(f"the controller manager of {self.name} exited:\n{self._controller_manager.tail()}")
            return self.answers(SERVICE_ACCOUNT.path("default", "default"))

        if self.spec.controllers:
            eventually(working, f"the controllers of {self.name}", timeout=180)

    @contextlib.contextmanager
    def gated_scheduler(self) -> Iterator[None]:
        """Not for all tests: with DRAExtendedResource, 1.34's scheduler binds pods to nodes that lack hugepages."""
        self._scheduler.stop()
        self._start_scheduler(self.spec.shared_gates)
        try:
            yield
        finally:
            self._scheduler.stop()
            self._start_scheduler()

    @contextlib.contextmanager
    def serving_controllers(self) -> Iterator[None]:
        """Not for all tests: the Deployments that install Davit would get Pods. Each has its own account."""
        self._start_controllers(self._serving_controllers, SERVING_CONTROLLERS, "--use-service-account-credentials")
        try:
            yield
        finally:
            self._serving_controllers.stop()

    def _start_controllers(self, process: Process, controllers: str, *flags: str) -> None:
        process.start([
            kubernetes_tool("kube-controller-manager"), f"--kubeconfig={self.kubeconfig}", "--secure-port=0",
            "--leader-elect=false", f"--controllers={controllers}", "--kube-api-qps=2000", "--kube-api-burst=4000",
            f"--service-account-private-key-file={self.serving.key}", f"--root-ca-file={self.ca.cert}",
            f"--feature-gates={self.spec.shared_gates}", *flags], GO_ENV)

    def _start_scheduler(self, gates: str = "") -> None:
        config = self.directory / f"{self.name}-scheduler.json"
        config.write_text(json.dumps({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 2000, "burst": 4000},
            "leaderElection": {"leaderElect": False}, "podMaxBackoffSeconds": 1}))
        self._scheduler.start([kubernetes_tool("kube-scheduler"), f"--config={config}", "--secure-port=0",
                               f"--feature-gates={gates}"], GO_ENV)
