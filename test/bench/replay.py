"""How long a trace's jobs wait under the scheduler, through replay_bench.c. Also the program of hack/replay."""

import argparse
import csv
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import BIN, Figures, trace
from .trace import NODE_GPUS, Job, TraceError

MAX_NODES = 100000


@dataclass(frozen=True)
class Start:
    time: int
    worker: int
    nodes: list[int]


def schedule(jobs: list[Job], workers: list[int]) -> list[Start]:
    order = sorted(range(len(jobs)), key=lambda number: jobs[number].submit)
    lines = [" ".join(map(str, [len(workers), *workers])),
             *(f"{job.submit} {job.duration} {job.gpus} {job.limit}" for job in (jobs[number] for number in order))]
    done = subprocess.run([BIN / "replay_bench"], input="\n".join(lines), capture_output=True, text=True)
    if done.returncode:
        raise TraceError(f"the scheduler did not start every job: {done.stderr}")
    starts = {}
    for line in done.stdout.splitlines():
        place, time, worker, *nodes = map(int, line.split())
        starts[order[place]] = Start(time, worker, nodes)
    return [starts[number] for number in range(len(jobs))]


def check(jobs: list[Job], starts: list[Start]) -> None:
    """Fails unless the schedule is possible."""
    changes = []
    for job, start in zip(jobs, starts):
        assert start.time >= job.submit and len(start.nodes) == job.pods, f"{job} cannot have {start}"
        for node in start.nodes:
            gpus = min(job.gpus, NODE_GPUS)
            changes += [(start.time, gpus, start.worker, node), (start.time + job.duration, -gpus, start.worker, node)]
    used: dict[tuple[int, int], int] = {}
    for time, gpus, worker, node in sorted(changes):
        used[worker, node] = used.get((worker, node), 0) + gpus
        assert used[worker, node] <= NODE_GPUS, f"node {node} of worker {worker} is overfull at {time} s"


def waits(jobs: list[Job], starts: list[Start]) -> Figures:
    hours = [(start.time - job.submit) / 3600 for job, start in zip(jobs, starts)]
    return {"mean_wait_h": sum(hours) / max(len(jobs), 1),
            "gpu_weighted_wait_h": sum(wait * job.gpus for wait, job in zip(hours, jobs))
            / max(sum(job.gpus for job in jobs), 1),
            "longest_wait_h": max(hours, default=0)}


def replay(jobs: int = 20000, workers: int = 4, nodes: int = 24, seed: int = 1) -> Figures:
    figures = {}
    for prefix, with_limits in (("", False), ("with_limits_", True)):
        made_up = [job for job in trace.synthetic(jobs, workers * nodes * NODE_GPUS, seed, with_limits)
                   if job.pods <= nodes]
        starts = schedule(made_up, [nodes] * workers)
        check(made_up, starts)
        figures.update({prefix + name: value for name, value in waits(made_up, starts).items()})
    return figures


def _node_counts(text: str) -> list[int]:
    counts = [int(word) if word.strip().isdecimal() else 0 for word in text.split(",")]
    if min(counts) < 1 or sum(counts) > MAX_NODES:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of positive numbers, up to {MAX_NODES} in all")
    return counts


def _write(path: Path, starts: list[Start]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("job", "start", "worker", "nodes"),
                                    *((number, start.time, start.worker, " ".join(map(str, start.nodes)))
                                      for number, start in enumerate(starts))])


def main() -> None:
    parser = argparse.ArgumentParser(prog="hack/replay")
    parser.add_argument("--trace", type=Path, required=True, metavar="FILE")
    parser.add_argument("--workers", type=_node_counts, required=True, metavar="N,...")
    parser.add_argument("--schedule", type=Path, metavar="FILE")
    args = parser.parse_args()
    if args.schedule and args.schedule.exists() and args.schedule.samefile(args.trace):
        parser.error("--schedule would overwrite the trace")
    jobs = trace.read(args.trace, max(args.workers))
    starts = schedule(jobs, args.workers)
    check(jobs, starts)
    if args.schedule:
        _write(args.schedule, starts)
    print(json.dumps({name: round(value, 3) for name, value in waits(jobs, starts).items()}))


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, OSError, TraceError) as error:
        sys.exit(f"replay: {error}")
