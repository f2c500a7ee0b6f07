"""Real snapshots of a fleet's etcd. They take all its clusters back, so the shared fleet is not for this."""

import json
import shutil
import subprocess
from pathlib import Path

from localfleet.fleet import Fleet


def _etcd_flags(fleet: Fleet) -> dict[str, str]:
    argv = json.loads((fleet.directory / "etcd.process").read_text())["argv"]
    return dict(word.partition("=")[::2] for word in argv[1:])


def _etcdctl(*args: object) -> None:
    done = subprocess.run(["etcdctl", *map(str, args)], text=True, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr


def save(fleet: Fleet, snapshot: Path) -> Path:
    flags = _etcd_flags(fleet)
    _etcdctl("snapshot", "save", snapshot, f"--endpoints={flags['--advertise-client-urls']}",
             f"--cacert={flags['--trusted-ca-file']}", f"--cert={flags['--cert-file']}", f"--key={flags['--key-file']}")
    return snapshot


def _wipe(fleet: Fleet) -> dict[str, str]:
    for cluster in fleet.clusters.values():
        cluster.stop()
        fleet.workspace.process(f"{cluster.name}-kubelet").stop()
    fleet.workspace.process("etcd").stop()
    flags = _etcd_flags(fleet)
    shutil.rmtree(flags["--data-dir"])
    return flags


def _start(fleet: Fleet) -> None:
    fleet.workspace.process("etcd").start_again()
    for cluster in fleet.clusters.values():
        cluster.api_server.start_again()
    for cluster in fleet.clusters.values():
        cluster.finish_start()


def restore(fleet: Fleet, snapshot: Path) -> None:
    """As Kubernetes' docs say: with the control planes stopped."""
    flags = _wipe(fleet)
    _etcdctl("snapshot", "restore", snapshot, *(f"{name}={flags[name]}" for name in (
        "--data-dir", "--initial-cluster", "--initial-advertise-peer-urls")))
    _start(fleet)


def rebuild(fleet: Fleet) -> None:
    """New, empty clusters at the same addresses."""
    _wipe(fleet)
    _start(fleet)
