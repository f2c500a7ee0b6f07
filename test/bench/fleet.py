"""One real manager and its API server, with many simulated workers and a prober of the webhook."""

import json
import sys
import time

from localfleet import objects
from localfleet.processes import Process, free_port
from localfleet.waiting import eventually

from . import Figures, meters
from .flow import submit_evenly
from .rig import Rig, bare_fleet
from .tracker import Tracker


def start_module(rig: Rig, module: str, *arguments: object) -> Process:
    """In a process of its own, so that it waits for no other's interpreter lock. It inherits PYTHONPATH."""
    process = rig.fleet.workspace.process(module)
    process.start([sys.executable, "-m", f"{__package__}.{module}", *arguments])
    eventually(lambda: meters.pid_of(process) and process.log.read_text(), f"{module} to start", timeout=120)
    return process


def _webhook_figures(prober: Process, since: float, prefix: str) -> Figures:
    meters.pid_of(prober)
    probes = [json.loads(line) for line in prober.log.read_text().split("\n")[:-1]]
    waits = [took for due, took in probes if due >= since]
    return {f"{prefix}webhook_p50_ms": meters.percentile_ms(waits, 50),
            f"{prefix}webhook_p99_ms": meters.percentile_ms(waits, 99), f"{prefix}webhook_max_ms": max(waits) * 1000}


def _flow(rig: Rig, jobs: int, per_second: int) -> Figures:
    prober = start_module(rig, "prober", rig.endpoint.port, rig.webhook_path())
    cpu, started = rig.cpu_seconds(), time.monotonic()
    with Tracker(rig, None) as tracker:
        submit_evenly(tracker, jobs, per_second)
        tracker.wait(tracker.shown, jobs)
    figures = {**_webhook_figures(prober, started, ""),
               "manager_cpu_percent": (rig.cpu_seconds() - cpu) * 100 / (time.monotonic() - started)}
    prober.stop()
    return figures


def _wait_for_snapshots(rig: Rig, simulation: Process, workers: int, after_line: int) -> None:
    """The simulation is asked first, since polling /metrics several times a second would load the manager."""
    eventually(lambda: len(set(simulation.log.read_text().splitlines()[after_line:])) >= workers,
               f"{workers} snapshots", timeout=300)
    rig.wait_for_agents(workers)


def _restart(rig: Rig, simulation: Process, workers: int) -> Figures:
    """The worst moment for the loop: every agent sends its snapshot at once."""
    rig.stop_manager()
    prober = rig.fleet.workspace.process("prober")
    prober.log.unlink()
    lines = len(simulation.log.read_text().splitlines())
    started = time.monotonic()
    rig.program.start_again()
    start_module(rig, "prober", rig.endpoint.port, rig.webhook_path())
    _wait_for_snapshots(rig, simulation, workers, lines)
    return {"snapshots_s": time.monotonic() - started, "snapshots_cpu_s": rig.cpu_seconds(),
            **_webhook_figures(prober, started, "snapshots_")}


def fleet(workers: int = 100, nodes: int = 1000, jobs: int = 400, per_second: int = 20) -> Figures:
    with bare_fleet(0) as clusters:
        rig = Rig(clusters)
        ports = {f"worker{index + 1}": free_port() for index in range(workers)}
        simulation = start_module(rig, "simulated_workers", clusters.directory, nodes, *ports.values())
        for name, port in ports.items():
            rig.create(rig.kubeconfig_secret(name, rig.manager.kubeconfig_text("simulated", port)),
                       objects.multikueue_cluster(name))
        rig.add_queue(list(ports), cpus=1000, placement="Spread")
        _wait_for_snapshots(rig, simulation, workers, 1)
        started = time.monotonic()
        text = rig.endpoint.request("GET", "/metrics").text
        figures = {"scrape_ms": (time.monotonic() - started) * 1000, "scrape_lines": text.count("\n")}
        assert rig.metric("davit_worker_nodes") == workers * nodes
        figures.update(_flow(rig, jobs, per_second))
        assert rig.metric("multikueue_workloads_dispatched_total") == jobs, "a Job was started twice"
        peak_mb = meters.peak_mb(rig.program)
        figures.update(_restart(rig, simulation, workers))
        meters.pid_of(simulation)
        return {"manager_peak_mb": max(peak_mb, meters.peak_mb(rig.program)), **figures}
