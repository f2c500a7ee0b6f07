"""Runs the commands of a job's Pods, each under its Pod's host name in namespaces of its own. Needs root.

They share a bridge that has no uplink. A hosts file stands in for the DNS between workers: it has
HOSTNAME.SUBDOMAIN.NAMESPACE.svc.WORKER.local for each Pod with those fields, as a headless Service would give it.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from harness.containers import container_of
from harness.world import Copy, World
from localfleet.kinds import Json

BALANCER = "balancer.example.com"
BALANCER_ADDRESS = "10.77.0.254"
ENTER = ('hostname "$1" && mount --bind "$2" /etc/hosts && mount --bind /dev/null /etc/resolv.conf && shift 2 && '
         'echo && read -r _ && exec "$@" >&2')


@dataclass
class PodProcess:
    pod: Copy
    hostname: str
    address: str
    hosts: Path
    log: Path
    process: "subprocess.Popen[bytes]"

    @property
    def dns_name(self) -> Optional[str]:
        spec, namespace = self.pod.obj["spec"], self.pod.obj["metadata"]["namespace"]
        if "hostname" not in spec or "subdomain" not in spec:
            return None
        return f"{spec['hostname']}.{spec['subdomain']}.{namespace}.svc.{self.pod.cluster.name}.local"


def _unshare(*arguments: object, log: Optional[Path] = None) -> "subprocess.Popen[bytes]":
    """Returns once the command has written a line."""
    with open(log or "/dev/null", "wb") as errors:
        process = subprocess.Popen(["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--pid", "--fork",
                                    "--kill-child",
                                    *map(str, arguments)],
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
    assert process.stdout and process.stdout.readline(), log and log.read_text()
    return process


def _ip(process: "subprocess.Popen[bytes]", *commands: str) -> None:
    subprocess.run(["nsenter", f"--target={process.pid}", "--net", "ip", "-batch", "-"],
                   input="\n".join(commands), text=True, check=True)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()


class PodProcesses:
    """`programs` is first on the PATH. BALANCER leads to the Pod whose host name is `balanced`."""

    def __init__(self, world: World, directory: Path, programs: Path) -> None:
        self.started: list[PodProcess] = []
        self.balanced = ""
        self._world, self._directory, self._programs = world, directory, programs
        self._live: dict[str, PodProcess] = {}
        self._switch = _unshare("sh", "-c", "echo; read -r _")
        _ip(self._switch, "link add switch type bridge", "link set switch up")

    def sync(self, job: Json) -> None:
        """As a kubelet: starts and kills processes as Pods come and go, and ends a Pod as its process does."""
        pods = {pod.obj["metadata"]["uid"]: pod for pod in self._world.pods(job)
                if pod.obj["status"]["phase"] == "Running" and "deletionTimestamp" not in pod.obj["metadata"]}
        for uid in self._live.keys() - pods.keys():
            _kill(self._live.pop(uid).process)
        for uid, pod in pods.items():
            if uid not in self._live:
                self._start(uid, pod)
            elif (code := self._live[uid].process.poll()) is not None:
                self._world.end_pods([pod], code)

    def close(self) -> None:
        for process in (*(each.process for each in self._live.values()), self._switch):
            _kill(process)

    def _start(self, uid: str, pod: Copy) -> None:
        number = len(self.started)
        address = f"10.77.0.{200 - number}"
        container = container_of(pod.obj, address)
        hosts, log = self._directory / f"{number}.hosts", self._directory / f"{number}.log"
        hosts.touch()
        env = {"PATH": f"{self._programs}:/usr/bin:/bin", **container.env}
        process = _unshare("--uts", "--mount-proc", "sh", "-c", ENTER, "sh", container.hostname, hosts,
                           "env", "-i", *(f"{name}={value}" for name, value in env.items()), *container.argv, log=log)
        self._live[uid] = PodProcess(pod, container.hostname, address, hosts, log, process)
        self.started.append(self._live[uid])
        _ip(self._switch, f"link add pod{number} type veth peer name eth0 netns {process.pid}",
            f"link set pod{number} master switch up")
        addresses = [address] + [BALANCER_ADDRESS] * (container.hostname == self.balanced)
        _ip(process, "link set lo up", *(f"address add {each}/24 dev eth0" for each in addresses), "link set eth0 up")
        self._publish()
        assert process.stdin
        process.stdin.write(b"\n")
        process.stdin.flush()

    def _publish(self) -> None:
        records = [f"{each.address} {each.dns_name}" for each in self._live.values() if each.dns_name]
        for each in self._live.values():
            own = f"{each.address} {each.dns_name or ''} {each.hostname}"
            text = "\n".join(["127.0.0.1 localhost", own, f"{BALANCER_ADDRESS} {BALANCER}", *records, ""])
            with each.hosts.open("r+") as file:  # In place, so that no reader finds it empty.
                file.write(text)
                file.truncate()
