"""A Pod's status as a kubelet writes it. All of a Pod's containers do the same, and so share one state."""

from typing import Optional

from .kinds import Json, condition
from .simulated_pod import restart_count, timestamp

INITIALIZING = {"waiting": {"reason": "PodInitializing"}}


def running() -> Json:
    return {"running": {"startedAt": timestamp()}}


def waiting(reason: str, message: str) -> Json:
    return {"waiting": {"reason": reason, "message": message}}


def terminated(before: Json, exit_code: int, reason: str = "") -> Json:
    return {"terminated": {"exitCode": exit_code, "reason": reason or ("Error" if exit_code else "Completed"),
                           "startedAt": before.get("running", {}).get("startedAt"), "finishedAt": timestamp()}}


def container_state(pod: Json, which: str = "state") -> Json:
    state: Json = pod["status"].get("containerStatuses", [{}])[0].get(which, {})
    return state


def has_init_container(pod: Json) -> bool:
    return not all(map(_is_sidecar, pod["spec"].get("initContainers", [])))


def _is_sidecar(container: Json) -> bool:
    return container.get("restartPolicy") == "Always"


def status(pod: Json, phase: str, state: Json, *, ready: bool = False, restarts: Optional[int] = None,
           last: Optional[Json] = None, init: Optional[Json] = None) -> Json:
    """A strategic merge patch. `init` is the state of the first init container, unless all have succeeded."""
    restarts = restart_count(pod) if restarts is None else restarts
    last = last or container_state(pod, "lastState")
    over = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase)
    unready = None if ready else over or "ContainersNotReady"
    return {
        "phase": phase,
        "startTime": pod["status"].get("startTime") or timestamp(),
        "conditions": [_condition(pod, "Initialized", "ContainersNotInitialized" if init else None),
                       _condition(pod, "ContainersReady", unready), _condition(pod, "Ready", unready)],
        "initContainerStatuses": _init_statuses(pod, init, bool(over)),
        "containerStatuses": [{**_container(container, state, ready), "restartCount": restarts, "lastState": last}
                              for container in pod["spec"]["containers"]],
    }


def _condition(pod: Json, type_: str, why_not: Optional[str]) -> Json:
    value = str(not why_not)
    since = condition(pod, type_, value).get("lastTransitionTime") or timestamp()
    return {"type": type_, "status": value, "reason": why_not, "lastTransitionTime": since}


def _container(container: Json, state: Json, ready: bool) -> Json:
    return {"name": container["name"], "image": container["image"], "imageID": "", "ready": ready,
            "started": "running" in state, "restartCount": 0, "state": state}


def _init_statuses(pod: Json, first: Optional[Json], over: bool) -> list[Json]:
    shown = {each["name"]: each["state"] for each in pod["status"].get("initContainerStatuses", [])}
    statuses, blocked = [], False
    for container in pod["spec"].get("initContainers", []):
        before, sidecar = shown.get(container["name"], {}), _is_sidecar(container)
        if blocked:
            state, ready = INITIALIZING, False
        elif sidecar and not over:
            state, ready = before if "running" in before else running(), True
        elif first and not sidecar:
            state, ready, blocked = first, False, True
        else:
            state, ready = before if "terminated" in before else terminated(before, 0), not sidecar
        statuses.append(_container(container, state, ready))
    return statuses
