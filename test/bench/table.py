"""The targets, and the table that shows figures beside them."""

import operator
import statistics

from . import Figures

RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
TARGETS: dict[str, dict[str, tuple[str, float]]] = {
    "steady": {"times_floor": ("at most", 2), "writes_per_job_less_events": ("at most", 12),
               "finish_to_status_p50_ms": ("at most", 25),
               "idle_manager_mb": ("at most", 20), "idle_agent_mb": ("at most", 20)},
    "burst": {"share_of_floor": ("at least", 0.85), "writes_per_job": ("at most", 9), "cpu_ms_per_job": ("at most", 6)},
    "backlog": {"manager_peak_mb": ("at most", 50), "idle_writes": ("at most", 0), "idle_cpu_percent": ("under", 1),
                "rewritten_by_a_finish": ("at most", 0), "restart_times_list": ("at most", 2),
                "rewritten_by_a_restart": ("at most", 0), "new_job_p50_ms": ("at most", 100)},
    "scheduler": {"ordered_per_s": ("at least", 20000), "pack_per_s": ("at least", 20000),
                  "spread_per_s": ("at least", 20000), "fair_sharing_per_s": ("at least", 20000),
                  "preemption_per_s": ("at least", 20000), "topology_per_s": ("at least", 5000),
                  "time_times_a_tenth": ("at most", 12), "memory_times_a_tenth": ("at most", 12)},
    "agent": {"agent_peak_mb": ("at most", 40), "agent_peak_with_devices_mb": ("under", 60)},
    "fleet": {"manager_peak_mb": ("under", 300), "webhook_p99_ms": ("under", 25),
              "snapshots_webhook_p99_ms": ("under", 25)},
    "split": {"times_one_cluster": ("at most", 1.2)},
    "worst": {"scheduler_call_ms": ("at most", 50), "longest_turn_ms": ("at most", 50),
              "most_times_size": ("at most", 10)},
}
# Where a larger size has a target of its own.
SIZED_TARGETS: dict[str, dict[str, tuple[str, float]]] = {
    "backlog:jobs=100000,": {"manager_peak_mb": ("at most", 300)},
    "fleet:workers=1000,nodes=100,": {"manager_peak_mb": ("at most", 500)},
}


def medians(rounds: list[dict[str, Figures]]) -> dict[str, Figures]:
    """The last round may have been cut short."""
    return {step: {name: statistics.median(each[step][name] for each in rounds if name in each.get(step, {}))
                   for name in figures}
            for step, figures in rounds[0].items()}


def render(results: dict[str, Figures]) -> str:
    lines = []
    for step, figures in results.items():
        lines += ["", step]
        sized = {name: target for start, each in SIZED_TARGETS.items() if step.startswith(start)
                 for name, target in each.items()}
        targets = {**TARGETS.get(step.partition(":")[0], {}), **sized}
        for name, value in figures.items():
            verdict = ""
            if name in targets:
                relation, bound = targets[name]
                verdict = f"{'met' if RELATIONS[relation](value, bound) else 'MISSED':8}{relation} {bound:,}"
            shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            lines.append(f"  {name:30}{shown:>11}   {verdict}".rstrip())
    return "\n".join(lines)
