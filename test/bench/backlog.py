"""Many Jobs wait for the quota that one running Job holds: what that costs, at rest and when something happens."""

import time

from localfleet.kinds import JOB, WORKLOAD
from localfleet.waiting import eventually

from . import Figures, meters, samples
from .rig import PATIENCE_SECONDS, Rig, dispatching
from .tracker import Tracker

QUOTA_CPUS, JOB_CPUS = 100, 60
NEWCOMERS = 9


def _versions(rig: Rig) -> dict[str, str]:
    """Of each Workload, by the name of its Job."""
    return {item["metadata"]["ownerReferences"][0]["name"]: item["metadata"]["resourceVersion"]
            for item in rig.manager.list(WORKLOAD, metadata_only=True)}


def _rewritten(rig: Rig, tracker: Tracker, before: dict[str, str]) -> int:
    """How many Workloads that still wait have changed."""
    rig.settle()
    return sum(version != before[name] for name, version in _versions(rig).items() if name not in tracker.copied)


def _finish_running_job(tracker: Tracker) -> None:
    tracker.finish(*list(tracker.copies.values())[-1])


def _fill(rig: Rig, tracker: Tracker, jobs: int) -> Figures:
    cpu = rig.cpu_seconds()
    samples.from_all_clients(lambda index: tracker.submit(index, str(JOB_CPUS)), jobs + 1)
    eventually(lambda: rig.settle() and rig.metric("kueue_pending_workloads") == jobs, f"{jobs} waiting Workloads",
               timeout=PATIENCE_SECONDS)
    tracker.wait(tracker.copied, 1)
    return {"cpu_ms_per_job": (rig.cpu_seconds() - cpu) * 1000 / jobs}


def _rest(rig: Rig, seconds: int) -> Figures:
    writes, cpu = rig.writes(), rig.cpu_seconds()
    time.sleep(seconds)
    return {"idle_cpu_percent": (rig.cpu_seconds() - cpu) * 100 / seconds,
            "idle_writes": (rig.writes() - writes).total()}


def _finish_one(rig: Rig, tracker: Tracker) -> Figures:
    before = _versions(rig)
    _finish_running_job(tracker)
    tracker.wait(tracker.copied, 2)
    return {"rewritten_by_a_finish": _rewritten(rig, tracker, before)}


def _restart(rig: Rig, tracker: Tracker) -> Figures:
    """The running Job ends while no manager is up, so the next one's copy shows when dispatch has resumed."""
    before = _versions(rig)
    rig.stop_manager()
    _finish_running_job(tracker)
    started = time.monotonic()
    for kind in (JOB, WORKLOAD):
        rig.manager.request("GET", kind.path())
    listed = time.monotonic()
    rig.program.start_again()
    tracker.wait(tracker.copied, 3)
    list_s, restart_s = listed - started, max(tracker.copied.values()) - listed
    return {"list_s": list_s, "restart_s": restart_s, "restart_times_list": restart_s / list_s,
            "rewritten_by_a_restart": _rewritten(rig, tracker, before)}


def _newcomers(tracker: Tracker) -> Figures:
    """Small Jobs, one at a time, for which the running Job leaves room."""
    for _ in range(NEWCOMERS):
        started = len(tracker.copied)
        tracker.submit(len(tracker.submitted))
        tracker.wait(tracker.copied, started + 1)
    waits = [tracker.copied[name] - tracker.submitted[name] for name in list(tracker.submitted)[-NEWCOMERS:]]
    return {"new_job_p50_ms": meters.percentile_ms(waits, 50), "new_job_max_ms": max(waits) * 1000}


def backlog(jobs: int = 10000, idle_seconds: int = 10) -> Figures:
    assert jobs >= 2, "a backlog needs at least 2 jobs: one starts after a finish, and one after a restart"
    with dispatching(2, QUOTA_CPUS) as rig, Tracker(rig, None) as tracker:
        figures = {**_fill(rig, tracker, jobs), **_rest(rig, idle_seconds), **_finish_one(rig, tracker)}
        peak_mb = meters.peak_mb(rig.program)
        figures.update({**_restart(rig, tracker), **_newcomers(tracker)})
        return {"manager_peak_mb": max(peak_mb, meters.peak_mb(rig.program)), **figures}
