"""What a Pod on a simulated node does, as its annotations declare. Its command is never executed."""

import math
import time
from dataclasses import dataclass
from typing import Optional

from .kinds import Json

PREFIX = "simulated.davit.dev/"
FOREVER = math.inf


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def has_ended(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


@dataclass(frozen=True)
class Script:
    """Each field is an annotation: PREFIX and its name, with dashes. They may change while the Pod runs."""

    seconds: float = 1  # How long it runs; "inf" for ever.
    exit_code: int = 0
    reason: str = ""  # Why it ended, such as OOMKilled.
    waiting: str = ""  # Keeps it Pending for this reason, such as ImagePullBackOff.
    stop_seconds: float = 0  # How long it takes to stop when deleted, within its grace period.
    log: str = ""  # $(POD), $(CONTAINER) and $(CLUSTER) are filled in.
    log_repeat: int = 1
    restarts: int = 0  # Raising it restarts the containers: the log so far becomes the previous one.

    @staticmethod
    def of(pod: Json) -> "Script":
        annotations = pod["metadata"].get("annotations", {})
        try:
            return Script(**{name: parse(annotations[key]) for name, parse in Script.__annotations__.items()
                             if (key := _annotation(name)) in annotations})
        except ValueError as error:
            return Script(seconds=0, exit_code=128, reason="StartError", log=f"bad {PREFIX} annotation: {error}\n")

    def annotations(self) -> dict[str, str]:
        return {_annotation(name): str(value) for name, value in vars(self).items() if value != getattr(Script, name)}

    def log_text(self, pod: str, container: str, cluster: str) -> bytes:
        text = self.log.replace("$(POD)", pod).replace("$(CONTAINER)", container).replace("$(CLUSTER)", cluster)
        return text.encode() * self.log_repeat


def _annotation(field: str) -> str:
    return PREFIX + field.replace("_", "-")


@dataclass(frozen=True)
class Step:
    status: Optional[Json] = None
    remove: bool = False
    wait: float = FOREVER


def next_step(pod: Json, running_for: float, deleted_for: float) -> Step:
    script, metadata = Script.of(pod), pod["metadata"]
    running = pod["status"].get("phase") == "Running"
    if has_ended(pod):
        return Step(remove=bool(metadata.get("deletionGracePeriodSeconds")))
    if "deletionTimestamp" in metadata:
        left = min(script.stop_seconds, metadata.get("deletionGracePeriodSeconds", 0)) - deleted_for
        return Step(wait=left) if running and left > 0 else Step(_ended(pod, 143, "Error"))
    if running:
        left = script.seconds - running_for
        reason = script.reason or ("Error" if script.exit_code else "Completed")
        if left > 0 and any(each["restartCount"] < script.restarts
                            for each in pod["status"].get("containerStatuses", [])):
            return Step(_status(pod, "Running", {"running": {"startedAt": timestamp()}}))
        return Step(wait=left) if left > 0 else Step(_ended(pod, script.exit_code, reason))
    if not script.waiting:
        return Step(_status(pod, "Running", {"running": {"startedAt": timestamp()}}))
    state = {"waiting": {"reason": script.waiting, "message": f"simulated {script.waiting}"}}
    shown = [container["state"] for container in pod["status"].get("containerStatuses", [])]
    return Step() if state in shown else Step(_status(pod, "Pending", state))


def _ended(pod: Json, exit_code: int, reason: str) -> Json:
    state = {"exitCode": exit_code, "reason": reason, "startedAt": pod["status"].get("startTime"),
             "finishedAt": timestamp()}
    return _status(pod, "Failed" if exit_code else "Succeeded", {"terminated": state})


def _status(pod: Json, phase: str, state: Json) -> Json:
    ready, restarts = phase == "Running", Script.of(pod).restarts
    conditions = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
    return {
        "phase": phase,
        "startTime": pod["status"].get("startTime") or timestamp(),
        "conditions": [{"type": name, "status": str(value), "lastTransitionTime": timestamp()}
                       for name, value in conditions.items()],
        "containerStatuses": [{"name": container["name"], "image": container["image"], "imageID": "", "ready": ready,
                               "started": ready, "restartCount": restarts, "state": state,
                               "lastState": {"terminated": {"exitCode": 1}} if restarts else {}}
                              for container in pod["spec"]["containers"]],
    }
