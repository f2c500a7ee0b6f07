"""Jobs that flow through Davit from submission to the removal of their copies."""

import time
from typing import Callable

from . import Figures, samples
from .meters import percentile_ms, resident_mb
from .rig import dispatching, sleep_until
from .tracker import Tracker, between

OWN_WRITES_PER_JOB = 3  # Its submission, and its copy's two statuses.


def _measure(jobs: int, workers: int, run_seconds: float, submit_all: Callable[[Tracker], None]) -> Figures:
    with dispatching(workers, cpus=1000) as rig, Tracker(rig, run_seconds) as tracker:
        writes = rig.settle()
        idle = {"idle_manager_mb": resident_mb(rig.program), "idle_agent_mb": max(map(resident_mb, rig.agents))}
        cpu, started = rig.cpu_seconds(), time.monotonic()
        submit_all(tracker)
        tracker.wait(tracker.shown, jobs)
        tracker.wait(tracker.removed, jobs)
        writes = rig.settle() - writes
        to_copy, to_status = between(tracker.submitted, tracker.copied), between(tracker.finished, tracker.shown)
        return {"jobs_per_s": jobs / (max(*tracker.shown.values(), *tracker.removed.values()) - started),
                "writes_per_job": writes.total() / jobs - OWN_WRITES_PER_JOB,
                "writes_per_job_less_events": (writes.total() - writes["events"]) / jobs - OWN_WRITES_PER_JOB,
                "cpu_ms_per_job": (rig.cpu_seconds() - cpu) * 1000 / jobs,
                "submit_to_copy_p50_ms": percentile_ms(to_copy, 50),
                "submit_to_copy_p95_ms": percentile_ms(to_copy, 95),
                "finish_to_status_p50_ms": percentile_ms(to_status, 50),
                "finish_to_status_p95_ms": percentile_ms(to_status, 95), **idle}


def submit_evenly(tracker: Tracker, jobs: int, per_second: float) -> None:
    started = time.monotonic()
    for index in range(jobs):
        sleep_until(started + index / per_second)
        tracker.submit(index)


def steady(jobs: int = 40, workers: int = 2) -> Figures:
    return _measure(jobs, workers, 2.25, lambda tracker: submit_evenly(tracker, jobs, 2))


def burst(jobs: int = 1000, workers: int = 2) -> Figures:
    return _measure(jobs, workers, 0, lambda tracker: samples.from_all_clients(tracker.submit, jobs))
