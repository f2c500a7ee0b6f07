"""Statuses for tests to write where no controller runs."""

from localfleet.kinds import Json
from localfleet.simulated_pod import timestamp

CONDITIONS = {"Running": (), "Complete": ("SuccessCriteriaMet", "Complete"), "Failed": ("FailureTarget", "Failed")}


def job_status(job: Json, state: str) -> Json:
    """What the Job controller would write for a batch Job that is Running, Complete or Failed."""
    now, pods = timestamp(), job["spec"].get("parallelism", 1)
    counts: dict[str, Json] = {
        "Running": {"active": pods, "ready": pods},
        "Complete": {"succeeded": job["spec"].get("completions", pods), "completionTime": now},
        "Failed": {"failed": pods}}
    reason = "BackoffLimitExceeded" if state == "Failed" else "CompletionsReached"
    return {"startTime": job.get("status", {}).get("startTime", now), **counts[state],
            "conditions": [{"type": name, "status": "True", "reason": reason, "lastTransitionTime": now}
                           for name in CONDITIONS[state]]}
