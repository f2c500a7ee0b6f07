"""Three clusters with real kubelets and containers, inside namespaces and cgroups of their own."""

import base64
import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import eventually
from localfleet import pki
from localfleet.tools import kubernetes_tool

HERE = Path(__file__).parent
NAMES = ("manager", "worker1", "worker2")
PROGRAMS = ("kubectl", "kubelet", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
LIFETIME_SECONDS = 1200


@dataclass
class RealCluster:
    directory: Path
    address: str
    network: str = ""  # The namespace from which its address can be reached.

    @property
    def name(self):
        return self.directory.name

    @property
    def kubeconfig(self):
        return self.directory / "kubeconfig"

    def command(self, program, *args, **variables):
        """The arguments for subprocess that run a program as the cluster's administrator."""
        return {"args": ["nsenter", f"--net={self.network}", program, *map(str, args)],
                "env": {"PATH": f"{self.directory.parent / 'bin'}:{os.environ['PATH']}", "KUBECONFIG": self.kubeconfig,
                        "HOME": self.directory, **variables}}

    def run(self, program, *args, stdin="", check=True):
        done = subprocess.run(**self.command(program, *args), input=stdin, text=True, capture_output=True, timeout=300)
        assert not check or done.returncode == 0, f"{args} on {self.name}: {done.stdout}{done.stderr}"
        return done.stdout

    def kubectl(self, *args, **options):
        return self.run(kubernetes_tool("kubectl"), *args, **options)

    def create(self, *objects):
        self.kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def write_credentials(self):
        self.directory.mkdir()
        ca = pki.issue(self.directory / "ca", f"/CN={self.name}")
        pki.issue(self.directory / "serving", "/CN=serving", ca, f"IP:{self.address},IP:10.96.0.1")
        pki.issue(self.directory / "front-proxy", "/CN=front-proxy",
                  pki.issue(self.directory / "front-proxy-ca", "/CN=front-proxy-ca"))
        admin = pki.issue(self.directory / "admin", "/O=system:masters/CN=admin", ca)

        def data(path):
            return base64.b64encode(path.read_bytes()).decode()

        self.kubeconfig.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": "admin"}}],
            "clusters": [{"name": self.name, "cluster": {"server": f"https://{self.address}:6443",
                                                         "certificate-authority-data": data(ca.cert)}}],
            "users": [{"name": "admin", "user": {"client-certificate-data": data(admin.cert),
                                                 "client-key-data": data(admin.key)}}]}))

    def usable(self):
        self.kubectl("get", "serviceaccount/default", "configmap/kube-root-ca.crt")
        node = json.loads(self.kubectl("get", "node", self.name, "-o", "json"))
        return not node["spec"].get("taints")

    def peak_memory(self, program):
        """The most that each of this program's processes in these clusters has had, in bytes."""
        listed = subprocess.check_output(["ps", "-eo", "pid=,ppid=,comm="], text=True)
        table = [line.split() for line in listed.splitlines()]
        family = [self.network.split("/")[2]]
        for parent in family:
            family += [pid for pid, ppid, *_ in table if ppid == parent]
        return [int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
                for pid, _, *name in table if pid in family and name == [program]]

    def report(self):
        logs = [*self.directory.glob("cluster.log"), *self.directory.glob("var/log/pods/*/*/*.log")]
        return "\n".join([self.kubectl("get", "pods,events", "-A", check=False),
                          *(f"--- {log}\n{log.read_text()[-4000:]}" for log in logs)])


def has_controllers():
    root = Path("/sys/fs/cgroup")
    enabled = root / "cgroup.subtree_control"
    offered = enabled.read_text().split() if enabled.exists() else [each.parent.name for each in root.glob("*/tasks")]
    return {"cpu", "memory", "pids"} <= set(offered)


def obstacle():
    if os.geteuid() != 0:
        return "real nodes need root"
    if not has_controllers():
        return "real nodes need the cpu, memory and pids controllers: mounted (cgroup v1), or enabled at the root (v2)"
    if subprocess.run(["unshare", "--net", "--mount", "--pid", "--cgroup", "--fork", "true"]).returncode:
        return "real nodes need the right to make namespaces"
    return None


def skip_unless_possible():
    if reason := obstacle():
        if os.environ.get("DAVIT_REQUIRE_REAL_NODES"):
            pytest.fail(f"{reason}, and DAVIT_REQUIRE_REAL_NODES forbids skipping them", pytrace=False)
        pytest.skip(reason)


def first_child(pid):
    found = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True).stdout.split()
    return int(found[0]) if found else None


def remove_cgroups(listing):
    for cgroup in listing.read_text().split() if listing.exists() else []:
        eventually(lambda: not subprocess.run(["find", cgroup, "-depth", "-type", "d", "-delete"]).returncode)


@pytest.fixture(scope="module")
def real_clusters(tmp_path_factory):
    skip_unless_possible()
    tmp_path = tmp_path_factory.mktemp("nodes")
    subprocess.run([HERE / "images.sh", tmp_path], check=True)
    (tmp_path / "bin").mkdir()
    for name in PROGRAMS:
        (tmp_path / "bin" / name).symlink_to(kubernetes_tool(name))
    clusters = [RealCluster(tmp_path / name, f"10.200.0.1{number}") for number, name in enumerate(NAMES, 1)]
    for cluster in clusters:
        cluster.write_credentials()

    # Every process, mount, link and firewall rule goes with the namespace's first process, `timeout`.
    outer = subprocess.Popen(
        ["unshare", "--net", HERE / "isolate.sh", tmp_path, "timeout", "--signal=KILL", str(LIFETIME_SECONDS),
         HERE / "network.sh", tmp_path, *NAMES], env={"PATH": f"{tmp_path / 'bin'}:/usr/sbin:/usr/bin:/sbin:/bin"})
    try:
        eventually(lambda: (tmp_path / NAMES[-1] / "cluster.log").exists(), "the network")
        for cluster in clusters:
            cluster.network = f"/proc/{outer.pid}/ns/net"
        for cluster in clusters:
            eventually(cluster.usable, f"a ready node in {cluster.name}", timeout=240)
        yield clusters
    finally:
        for cluster in clusters:
            print(cluster.report() if cluster.network else "")
        if outer.poll() is None:
            os.kill(first_child(outer.pid) or outer.pid, signal.SIGKILL)
        outer.wait()
        remove_cgroups(tmp_path / "cgroups")
