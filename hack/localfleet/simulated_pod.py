"""What a Pod on a simulated node does, as its annotations declare. Its command is never executed."""

import json
import math
import time
from dataclasses import dataclass, replace
from typing import Optional

from .kinds import Json, condition

PREFIX = "simulated.davit.dev/"
FOREVER = math.inf
INDEX = "batch.kubernetes.io/job-completion-index"


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def has_ended(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_ready(pod: Json) -> bool:
    return bool(condition(pod, "Ready", "True"))


def restart_count(pod: Json) -> int:
    return max((each["restartCount"] for each in pod.get("status", {}).get("containerStatuses", [])), default=0)


def completion_index(pod: Json) -> Optional[int]:
    index = pod["metadata"].get("annotations", {}).get(INDEX)
    return None if index is None else int(index)


@dataclass(frozen=True)
class Script:
    """Each field is an annotation: PREFIX and its name, with dashes. They may change while the Pod runs."""

    seconds: float = 1  # How long it runs; "inf" for ever.
    exit_code: int = 0
    reason: str = ""  # Why it ended, such as OOMKilled.
    waiting: str = ""  # Keeps it Pending for this reason, such as ImagePullBackOff.
    init_seconds: float = 0  # How long its first init container runs, if it has one that is not a sidecar.
    ready_seconds: float = 0  # How long it runs before it is Ready.
    stop_seconds: float = 0  # How long it takes to stop when told to. It is killed after its grace period.
    stop_exit_code: int = 143
    backoff_seconds: float = 10  # Before the second restart under its restartPolicy; it doubles each time.
    log: str = ""  # $(POD), $(CONTAINER) and $(CLUSTER) are filled in.
    log_repeat: int = 1
    restarts: int = 0  # Raising it restarts the containers: the log so far becomes the previous one.
    cases: str = "[]"  # See `when`.

    def when(self, index: Optional[int] = None, nth: Optional[int] = None, restart: Optional[int] = None,
             **fields: object) -> "Script":
        """With other values for some Pods: those of a completion index, the nth Pod that starts for one owner and
        index, or those with a restartCount. All count from 0. Later cases override earlier ones."""
        wanted = {"index": index, "nth": nth, "restart": restart}
        case: Json = {key: value for key, value in wanted.items() if value is not None}
        case.update({_dashed(name): str(value) for name, value in fields.items()})
        return replace(self, cases=json.dumps([*json.loads(self.cases), case]))

    @staticmethod
    def of(pod: Json, nth: int = 0) -> "Script":
        declared = {key.removeprefix(PREFIX): value for key, value in pod["metadata"].get("annotations", {}).items()
                    if key.startswith(PREFIX)}
        if "/pause:" in pod["spec"]["containers"][0]["image"]:  # As YuniKorn's placeholders.
            declared.setdefault("seconds", "inf")
        try:
            facts = {"index": completion_index(pod), "nth": nth, "restart": restart_count(pod)}
            for case in json.loads(declared.get("cases", "[]")):
                if all(case.pop(key, value) == value for key, value in facts.items()):
                    declared.update(case)
            fields = {key.replace("-", "_"): value for key, value in declared.items()}
            return Script(**{name: Script.__annotations__[name](value) for name, value in fields.items()})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return Script(seconds=0, exit_code=128, reason="StartError", log=f"bad {PREFIX} annotation: {error}\n")

    def annotations(self) -> dict[str, str]:
        return {PREFIX + _dashed(name): str(value) for name, value in vars(self).items()
                if value != getattr(Script, name)}

    def log_text(self, pod: str, container: str, cluster: str) -> bytes:
        text = self.log.replace("$(POD)", pod).replace("$(CONTAINER)", container).replace("$(CLUSTER)", cluster)
        return text.encode() * self.log_repeat


def _dashed(field: str) -> str:
    return field.replace("_", "-")
