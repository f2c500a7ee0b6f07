"""What a kubelet does next with a Pod, given its script and how long things have lasted."""

import time
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Optional

from .kinds import Json, condition
from .pod_status import INITIALIZING, container_state, has_init_container, running, status, terminated, waiting
from .simulated_pod import FOREVER, Script, has_ended, is_ready, restart_count

KILLED = 137
LONGEST_BACKOFF_SECONDS = 300
PAST_DEADLINE = {"reason": "DeadlineExceeded",
                 "message": "Pod was active on the node longer than the specified deadline"}


@dataclass(frozen=True)
class Step:
    status: Optional[Json] = None
    remove: bool = False
    wait: float = FOREVER


def stage(pod: Json) -> tuple[object, ...]:
    """Changes whenever the containers begin to wait or to run."""
    return restart_count(pod), *container_state(pod)


def must_stop(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"] or _until_deadline(pod) <= 0


def _until_deadline(pod: Json) -> float:
    seconds, start = pod["spec"].get("activeDeadlineSeconds"), pod["status"].get("startTime")
    if not seconds or not start:
        return FOREVER
    return datetime.strptime(start, "%Y-%m-%dT%H:%M:%S%z").timestamp() + float(seconds) - time.time()


def next_step(pod: Json, script: Script, in_stage_for: float, stopping_for: Optional[float]) -> Step:
    if has_ended(pod):
        return Step(remove=bool(pod["metadata"].get("deletionGracePeriodSeconds")))
    if stopping_for is not None:
        return _stop(pod, script, stopping_for)
    if pod["status"].get("phase") != "Running":
        step = _start(pod, script, in_stage_for)
    elif "waiting" in container_state(pod):
        step = _back_off(pod, script, in_stage_for)
    else:
        step = _run(pod, script, in_stage_for)
    return replace(step, wait=min(step.wait, _until_deadline(pod)))


def _start(pod: Json, script: Script, seconds: float) -> Step:
    shown = container_state(pod)
    if has_init_container(pod) and script.init_seconds and not condition(pod, "Initialized", "True"):
        if not shown:
            return Step(status(pod, "Pending", INITIALIZING, init=running()))
        if seconds < script.init_seconds:
            return Step(wait=script.init_seconds - seconds)
    if not script.waiting:
        return Step(status(pod, "Running", running(), ready=not script.ready_seconds))
    state = waiting(script.waiting, f"simulated {script.waiting}")
    return Step() if state == shown else Step(status(pod, "Pending", state))


def _run(pod: Json, script: Script, seconds: float) -> Step:
    if seconds >= script.seconds:
        return _exit(pod, script)
    if restart_count(pod) < script.restarts:
        return _restart(pod, script, script.restarts, terminated(container_state(pod), 1))
    ready = seconds >= script.ready_seconds
    if ready != is_ready(pod):
        return Step(status(pod, "Running", container_state(pod) or running(), ready=ready))
    return Step(wait=min(script.seconds, FOREVER if ready else script.ready_seconds) - seconds)


def _exit(pod: Json, script: Script) -> Step:
    state, policy = terminated(container_state(pod), script.exit_code, script.reason), pod["spec"]["restartPolicy"]
    if policy == "Never" or (policy == "OnFailure" and not script.exit_code):
        return Step(status(pod, "Failed" if script.exit_code else "Succeeded", state))
    if not restart_count(pod):
        return _restart(pod, script, 1, state)
    message = f"back-off {_backoff_seconds(pod, script):g}s restarting failed container"
    return Step(status(pod, "Running", waiting("CrashLoopBackOff", message), last=state))


def _backoff_seconds(pod: Json, script: Script) -> float:
    return min(script.backoff_seconds * 2.0 ** min(restart_count(pod) - 1, 30), LONGEST_BACKOFF_SECONDS)


def _back_off(pod: Json, script: Script, seconds: float) -> Step:
    left = _backoff_seconds(pod, script) - seconds
    return Step(wait=left) if left > 0 else _restart(pod, script, restart_count(pod) + 1, None)


def _restart(pod: Json, script: Script, restarts: int, last: Optional[Json]) -> Step:
    return Step(status(pod, "Running", running(), ready=not script.ready_seconds, restarts=restarts, last=last))


def _stop(pod: Json, script: Script, seconds: float) -> Step:
    """The phase changes only once nothing runs. It follows the exit code, unless the deadline has passed."""
    grace = pod["metadata"].get("deletionGracePeriodSeconds", pod["spec"]["terminationGracePeriodSeconds"])
    shown, init = container_state(pod), None
    exit_code = KILLED if script.stop_seconds > grace else script.stop_exit_code
    if "running" in shown:
        if (left := min(script.stop_seconds, grace) - seconds) > 0:
            return Step(wait=left)
        state = terminated(shown, exit_code)
    else:
        state = container_state(pod, "lastState") or terminated(shown, KILLED, "ContainerStatusUnknown")
        init = terminated({}, exit_code) if shown == INITIALIZING else None
    if _until_deadline(pod) <= 0:
        return Step({**status(pod, "Failed", state, init=init), **PAST_DEADLINE})
    return Step(status(pod, "Failed" if state["terminated"]["exitCode"] else "Succeeded", state, init=init))
