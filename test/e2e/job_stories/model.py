"""Where the Job controller comes to rest after each move of a story.

This only chooses and paces moves. What a Job's result should be is learnt from the real controller.
"""

import collections
from dataclasses import dataclass, field
from typing import Optional, Union

from localfleet.kinds import Json

# Exit codes that generated failure policies single out. No rule matches any other.
IGNORED, FAILS_JOB, FAILS_INDEX, COUNTED = 41, 42, 43, 44
PLAIN_FAILURE = 1
NO_INDEX = -1


@dataclass(frozen=True)
class Exit:
    """The containers of these running Pods end. Under OnFailure, a failed one restarts."""

    indexes: tuple[int, ...]
    code: int = 0


@dataclass(frozen=True)
class Disrupt:
    """A running Pod is evicted, as by a node's drain."""

    index: int


@dataclass(frozen=True)
class Edit:
    spec: Json


@dataclass(frozen=True)
class Rest:
    """Nothing happens for longer than Davit's timeouts."""


Move = Union[Exit, Disrupt, Edit, Rest]


def parse_indexes(text: str) -> set[int]:
    ranges = [part.partition("-") for part in text.split(",") if part]
    return {index for first, _, last in ranges for index in range(int(first), int(last or first) + 1)}


@dataclass
class Model:
    spec: Json
    running: list[int] = field(default_factory=list)
    succeeded: list[int] = field(default_factory=list)
    failed: int = 0
    failed_indexes: set[int] = field(default_factory=set)
    tries: collections.Counter[int] = field(default_factory=collections.Counter)  # Counted failures by index.
    streaks: collections.Counter[int] = field(default_factory=collections.Counter)  # What a back-off grows with.
    backoffs: list[int] = field(default_factory=list)  # The streak behind each back-off so far.
    restarted: list[int] = field(default_factory=list)  # The one running Pod that has restarted, once for each time.
    # How many Pods ran before the controller was left to choose which indexes to stop; 0 while they are known.
    cut_from: int = 0
    over: bool = False

    def __post_init__(self) -> None:
        self._settle()

    @property
    def indexed(self) -> bool:
        return self.spec.get("completionMode") == "Indexed"

    @property
    def per_index(self) -> bool:
        return "backoffLimitPerIndex" in self.spec

    @property
    def restarts_in_place(self) -> bool:
        return bool(self.spec["template"]["spec"]["restartPolicy"] == "OnFailure")

    @property
    def draining(self) -> bool:
        """A work queue neither starts nor stops Pods once one has succeeded."""
        return "completions" not in self.spec and bool(self.succeeded)

    @property
    def replaces_terminating(self) -> bool:
        return "podFailurePolicy" not in self.spec and self.spec.get("podReplacementPolicy") != "Failed"

    def apply(self, move: Move) -> None:
        if isinstance(move, Edit):
            self._edit(move.spec)
        elif isinstance(move, Disrupt):
            self._fail(move.index, None)
        elif isinstance(move, Exit):
            for index in move.indexes:
                if not move.code:
                    self._succeed(index)
                elif self.restarts_in_place:
                    self.restarted.append(index)
                else:
                    self._fail(index, move.code)
        self._settle()

    def _edit(self, changes: Json) -> None:
        self.spec = {key: value for key, value in {**self.spec, **changes}.items() if value is not None}
        if "completions" in changes:
            size = changes["completions"]
            self.running = [index for index in self.running if index < size]
            self.succeeded = [index for index in self.succeeded if index < size]
            self.failed_indexes &= set(range(size))

    def _succeed(self, index: int) -> None:
        self.running.remove(index)
        self.succeeded.append(index)
        self.restarted = []
        self.streaks.pop(index if self.per_index else NO_INDEX, None)

    def _action(self, code: Optional[int]) -> str:
        for rule in self.spec.get("podFailurePolicy", {}).get("rules", []):
            if code in rule["onExitCodes"]["values"] if "onExitCodes" in rule else code is None:
                return str(rule["action"])
        return "Count"

    def _fail(self, index: int, code: Optional[int]) -> None:
        action = self._action(code)
        self.running.remove(index)
        self.over |= action == "FailJob"
        if action != "Ignore":
            self.failed += 1
            self.tries[index] += 1
        if self.per_index and (action == "FailIndex" or self.tries[index] > self.spec["backoffLimitPerIndex"]):
            self.failed_indexes.add(index)
        elif not self.draining and not self._ends():
            series = index if self.per_index else NO_INDEX
            self.streaks[series] += 1
            self.backoffs.append(self.streaks[series])

    def _ends(self) -> bool:
        spec = self.spec
        limit = spec.get("backoffLimit", 1 << 30 if self.per_index else 6)
        return bool(self.over or self.failed > limit or len(self.restarted) >= max(limit, 1)
                    or spec.get("activeDeadlineSeconds", 3600) < 3600
                    or len(self.failed_indexes) > spec.get("maxFailedIndexes", 1 << 30)
                    or len(self.succeeded) + len(self.failed_indexes) >= spec.get("completions", 1 << 30)
                    or any(map(self._meets, spec.get("successPolicy", {}).get("rules", [])))
                    or (self.draining and not self.running))

    def _meets(self, rule: Json) -> bool:
        among = parse_indexes(rule.get("succeededIndexes", "")) or set(range(self.spec["completions"]))
        return bool(len(among & set(self.succeeded)) >= rule.get("succeededCount", len(among)))

    def _settle(self) -> None:
        self.over = self._ends()
        if self.over:
            self.running = []
        if self.over or self.draining:
            return
        before, parallelism = len(self.running), self.spec["parallelism"]
        if not self.indexed:
            self.running = [NO_INDEX] * min(parallelism, self.spec.get("completions", 1 << 30) - len(self.succeeded))
            return
        self.running = sorted(set(range(self.spec["completions"])) - {*self.succeeded, *self.failed_indexes})
        del self.running[parallelism:]
        widest = max(before, self.cut_from)
        self.cut_from = widest if 0 < len(self.running) < widest else 0
        if self.per_index:
            # The controller keeps these on the index's Pod, and so forgets them when it stops that Pod.
            self.tries = collections.Counter({index: self.tries[index] for index in self.running})
            self.streaks = collections.Counter({index: self.streaks[index] for index in self.running})
