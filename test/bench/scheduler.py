"""The scheduler alone, through scheduler_bench.c. Its times are CPU time."""

import json
import statistics
import subprocess

from localfleet.cluster import FleetError

from . import BIN, Figures

VARIANTS = {"pack": "--policy=Pack", "spread": "--policy=Spread", "fair_sharing": "--fair-sharing",
            "preemption": "--preemption", "topology": "--topology"}
SMALL_RUNS = 5  # A tenth of the size is over too soon for one run to be steady.


def _run(sizes: dict[str, int], *flags: str) -> Figures:
    argv = [str(BIN / "scheduler_bench"), *(f"--{name}={size}" for name, size in sizes.items()), *flags]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode:
        raise FleetError(f"{' '.join(argv)} failed: {done.stderr}")
    figures: Figures = json.loads(done.stdout)
    return figures


def scheduler(workers: int = 100, nodes: int = 1000, queues: int = 1000, jobs: int = 100000) -> Figures:
    sizes = {"workers": workers, "nodes": nodes, "queues": queues, "jobs": jobs}
    tenth = {**{name: max(1, size // 10) for name, size in sizes.items()}, "nodes": nodes}
    runs = {"ordered": _run(sizes)}
    small = [_run(tenth) for _ in range(SMALL_RUNS)]
    runs.update({name: _run(sizes, flag) for name, flag in VARIANTS.items()})

    def growth(figure: str) -> float:
        # A sanitized build has no heap figures.
        return runs["ordered"][figure] / (statistics.median(run[figure] for run in small) or 1)

    return {**{f"{name}_per_s": run["placed"] / run["decide_s"] for name, run in runs.items()},
            "placed": runs["ordered"]["placed"], "heap_mb": runs["ordered"]["heap_mb"],
            "time_times_a_tenth": growth("decide_s"), "memory_times_a_tenth": growth("heap_mb"),
            "finish_ms": runs["ordered"]["finish_ms"],
            "longest_call_ms": max(run["longest_call_ms"] for run in runs.values())}
