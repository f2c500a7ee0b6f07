"""Runs another project's program as a Pod would: with a service account's files, and a network of its own.

Such programs listen on fixed ports of every address. Here they reach only what is relayed to them, on loopback.
"""

import shlex
import shutil
from pathlib import Path
from typing import Mapping, Optional, Sequence

from localfleet.cluster import GO_ENV, Cluster
from localfleet.processes import Workspace, free_port

WEBHOOK_PORT = 9443
CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


def _relay(listen: str, connect: str) -> list[str]:
    return ["socat", f"{listen},fork", connect]


def _tcp(port: int, listen: bool = False) -> str:
    return f"TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr,nodelay" if listen else f"TCP:127.0.0.1:{port},nodelay"


class Sandbox:
    """`ports` are those outside that it may call, besides its API server's. Its webhooks are at `webhook_port`."""

    def __init__(self, workspace: Workspace, program: Path, cluster: Cluster, namespace: str,
                 ports: Sequence[int] = ()) -> None:
        name = f"{cluster.name}-{program.name}"
        self.directory, self.process = workspace.directory / name, workspace.process(name)
        self.webhook_port = free_port()
        self._program, self._cluster, self._namespace = program.resolve(), cluster, namespace
        self._ports = [cluster.port, *ports]
        self._write_files()
        workspace.process(f"{name}-webhook").start(
            _relay(_tcp(self.webhook_port, listen=True), f"UNIX:{self.directory}/webhook"))
        for port in self._ports:
            workspace.process(f"{name}-{port}").start(_relay(f"UNIX-LISTEN:{self.directory}/{port}", _tcp(port)))

    def _write_files(self) -> None:
        cluster = self._cluster
        self.directory.mkdir()
        for name, source in {"ca.crt": cluster.ca.cert, "tls.crt": cluster.serving.cert, "tls.key": cluster.serving.key,
                             "kubeconfig": cluster.kubeconfig}.items():
            shutil.copy(source, self.directory / name)
        (self.directory / "token").write_text(cluster.token)
        (self.directory / "namespace").write_text(self._namespace)

    def start(self, flags: Sequence[str], env: Optional[Mapping[str, str]] = None) -> None:
        """Or restart. Its working directory is `directory`."""
        self.process.stop()
        here = self.directory
        relays = [_relay(_tcp(port, listen=True), f"UNIX:{here}/{port}") for port in self._ports]
        relays.append(_relay(f"UNIX-LISTEN:{here}/webhook,unlink-early", _tcp(WEBHOOK_PORT)))
        script = "".join(f"{shlex.join(relay)} 2>/dev/null &\n" for relay in relays)
        script += f'socat -u /dev/null {_tcp(self._cluster.port)},retry=600,interval=0.05 && exec "$@"'
        self.process.start([
            "bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev",
            "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/run", "--bind", here, here, "--bind", here, ACCOUNT,
            "--bind", here, CERTIFICATES, "--ro-bind", self._program, self._program, "--chdir", here,
            "sh", "-c", script, "sh", self._program, *flags],
            {**GO_ENV, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self._cluster.port),
             "KUBECONFIG": str(here / "kubeconfig"), "NAMESPACE": self._namespace, "MY_POD_NAMESPACE": self._namespace,
             **(env or {})})
