"""Readings taken from outside: of processes through the kernel, and of servers through their metrics."""

import math
import re
import time
from collections import Counter
from pathlib import Path
from typing import Iterable, Iterator

from localfleet.client import Client
from localfleet.cluster import FleetError
from localfleet.processes import Process

WRITE_VERBS = ("POST", "PUT", "PATCH", "APPLY", "DELETE")


def pid_of(process: Process) -> int:
    if not (pid := process.pid):
        raise FleetError(f"{process.name} exited:\n{process.tail()}")
    return pid


def cpu_seconds(*processes: Process) -> float:
    """Through the clock that clock_getcpuclockid(3) would name, which is finer than the ticks in /proc."""
    return sum(time.clock_gettime(~pid_of(process) << 3 | 2) for process in processes)


def _status_mb(process: Process, field: str) -> float:
    return int(Path(f"/proc/{pid_of(process)}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def resident_mb(process: Process) -> float:
    return _status_mb(process, "VmRSS")


def peak_mb(process: Process) -> float:
    return _status_mb(process, "VmHWM")


def series(server: Client, name: str) -> Iterator[tuple[dict[str, str], float]]:
    for labels, value in re.findall(rf"^{name}(\{{.*\}})? (\S+)$", server.request("GET", "/metrics").text, re.M):
        yield dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)


def writes(*clusters: Client) -> Counter[str]:
    """Mutating requests so far by resource, refused ones included. A Lease's renewals are not work."""
    counts: Counter[str] = Counter()
    for cluster in clusters:
        for labels, value in series(cluster, "apiserver_request_total"):
            if labels["verb"] in WRITE_VERBS and labels["resource"] != "leases":
                counts[labels["resource"]] += round(value)
    return counts


def percentile_ms(seconds: Iterable[float], percent: float) -> float:
    ranked = sorted(seconds)
    return ranked[math.ceil(len(ranked) * percent / 100) - 1] * 1000
