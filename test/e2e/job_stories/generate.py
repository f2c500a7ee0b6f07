"""From a seed to a Job and what happens to it. Only moves whose effect depends on no race are chosen."""

import copy
import json
import random
from dataclasses import dataclass
from typing import Iterator, Optional

from localfleet.kinds import Json
from localfleet.objects import pod_template
from localfleet.simulated_pod import FOREVER, Script

from .model import (COUNTED, FAILS_INDEX, FAILS_JOB, IGNORED, PLAIN_FAILURE, Disrupt, Edit, Exit, Model, Move, Rest,
                    parse_indexes)

MOST_PODS = 6
MOST_BACKOFFS = 2  # Of 10 s each. One that has doubled is avoided.
DISTANT_DEADLINE = 3600


@dataclass(frozen=True)
class Story:
    seed: int
    spec: Json
    moves: list[Move]

    def __str__(self) -> str:
        template = self.spec["template"]
        spec = {**self.spec, "template": {"restartPolicy": template["spec"]["restartPolicy"],
                                          **{key.rpartition("/")[2]: value
                                             for key, value in template["metadata"]["annotations"].items()}}}
        return f"seed {self.seed}: {json.dumps(spec)}\n  moves: {', '.join(map(repr, self.moves))}"


def story(seed: int) -> Story:
    dice = random.Random(seed)
    spec = _spec(dice)
    model, moves = Model(spec), list[Move]()
    oddities = [] if model.over else [_oddity(model)]
    for _ in range(dice.randint(2, 7)):
        if not model.over and (move := _choose(dice, model)):
            moves.append(move)
            model.apply(move)
            oddities.append(0 if model.over else _oddity(model))
    if oddities:
        moves.insert(dice.choices(range(len(oddities)), oddities)[0], Rest())
    for move in _ending(dice, model):
        moves.append(move)
        model.apply(move)
    return Story(seed, spec, moves)


def _oddity(model: Model) -> int:
    """How much a state deserves the story's one rest: most where the Pods are not those that the spec suggests."""
    differs = len(model.running) != min(model.spec["parallelism"], model.spec.get("completions", MOST_PODS))
    return 1 + 3 * (differs or not model.running) + 10 * (differs and (bool(model.failed_indexes) or model.draining))


def _spec(dice: random.Random) -> Json:
    def maybe(chance: float, key: str, *values: object) -> None:
        if dice.random() < chance:
            spec[key] = dice.choice(values)

    mode = dice.choice(["NonIndexed", "NonIndexed", "Indexed", "Indexed", "Indexed", "work queue"])
    restart_policy = dice.choice(["Never", "Never", "Never", "OnFailure"])
    spec: Json = {"parallelism": dice.choice([0, 1, 2, 2, 3, 3, 4, 4, 5, 6]),
                  "template": _template(dice, restart_policy)}
    if mode != "work queue":
        spec["completionMode"] = mode
        spec["completions"] = 0 if dice.random() < 0.02 else dice.choice([1, 2, 3, 3, 4, 4, 5, 6])
    size = spec.get("completions", 0)
    if mode == "Indexed" and restart_policy == "Never":
        maybe(0.55, "backoffLimitPerIndex", 0, 0, 1)
    if per_index := "backoffLimitPerIndex" in spec:
        maybe(0.5, "maxFailedIndexes", *range(min(size, 2) + 1))
    maybe(0.15 if per_index else 0.7, "backoffLimit", 0, 1, 2, 3)
    if mode == "Indexed" and size and dice.random() < 0.3:
        spec["successPolicy"] = {"rules": [_success_rule(dice, size) for _ in range(dice.randint(1, 2))]}
    if restart_policy == "Never":
        maybe(0.4, "podFailurePolicy", _failure_policy(dice, per_index))
    maybe(0.5, "podReplacementPolicy", "Failed", *["TerminatingOrFailed"] * ("podFailurePolicy" not in spec))
    maybe(0.3, "activeDeadlineSeconds", 5, *[DISTANT_DEADLINE] * 5)
    maybe(0.25, "ttlSecondsAfterFinished", 0, 2, 3600)
    return spec


def _template(dice: random.Random, restart_policy: str) -> Json:
    script = Script(seconds=FOREVER, backoff_seconds=2, stop_seconds=dice.choice([0, 4, 4, 8]),
                    init_seconds=dice.choice([0, 0, 0, 2]), ready_seconds=dice.choice([0, 0, 0, 2]))
    init = [{"name": "prepare", "image": "localhost/simulated"}] if script.init_seconds else []
    return pod_template(script, cpu=1, restartPolicy=restart_policy, initContainers=init,
                        terminationGracePeriodSeconds=3600)


def _success_rule(dice: random.Random, size: int) -> Json:
    among = sorted(dice.sample(range(size), dice.randint(1, size)))
    indexes, count = {"succeededIndexes": ",".join(map(str, among))}, {"succeededCount": dice.randint(1, len(among))}
    rules: list[Json] = [indexes, count, {**indexes, **count}]
    return dice.choice(rules)


def _failure_policy(dice: random.Random, per_index: bool) -> Json:
    codes = {"Ignore": IGNORED, "FailJob": FAILS_JOB, "Count": COUNTED}
    rules: list[Json] = [{"action": action, "onExitCodes": {"operator": "In", "values": [code]}}
                         for action, code in codes.items()]
    rules.append({"action": dice.choice(["Ignore", "Ignore", "FailJob"]),
                  "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]})
    rules = dice.sample(rules, dice.randint(2, len(rules)))
    if per_index:
        rules.append({"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [FAILS_INDEX]}})
    return {"rules": rules}


def _choose(dice: random.Random, model: Model) -> Optional[Move]:
    weighted = [(weight, move) for weight, move in _candidates(dice, model) if _is_sound(model, move)]
    if not weighted:
        return None
    return dice.choices([move for _, move in weighted], [weight for weight, _ in weighted])[0]


def _candidates(dice: random.Random, model: Model) -> Iterator[tuple[float, Move]]:
    spec, running = model.spec, model.running
    if model.cut_from:
        # Which indexes run is the controller's secret, until it has started the others again.
        if dice.random() < 0.6:
            yield 1, Edit({"parallelism": dice.randint(model.cut_from, MOST_PODS)})
        return
    if model.restarted:
        yield 1, Exit((model.restarted[0],))
        yield 2, Exit((model.restarted[0],), PLAIN_FAILURE)
        return
    if running:
        rules = spec.get("podFailurePolicy", {}).get("rules", [])
        codes = [code for rule in rules for code in rule.get("onExitCodes", {}).get("values", [])]
        yield 4, _successes(dice, model, dice.randint(1, max(1, len(running) - 1)))
        yield 7 if model.per_index else 4, Exit((dice.choice(running),), PLAIN_FAILURE)
        for code in codes:
            yield 5 if code == FAILS_INDEX else 2, Exit((dice.choice(running),), code)
        if not model.draining:
            yield 1.5, Disrupt(dice.choice(running))
    if spec["parallelism"]:
        yield 1.5, Edit({"parallelism": 0})
        yield 2, Edit({"parallelism": dice.randint(1, max(1, spec["parallelism"] - 1))})
    yield 2 if running else 12, Edit({"parallelism": dice.randint(min(spec["parallelism"] + 1, MOST_PODS), MOST_PODS)})
    if model.indexed:
        size = dice.randint(_fewest_completions(spec), MOST_PODS)
        yield 4, Edit({"parallelism": size, "completions": size})
    yield 0.4, Edit({"activeDeadlineSeconds": 1})
    yield 0.4, Edit({"activeDeadlineSeconds": dice.choice([None, 2 * DISTANT_DEADLINE])})
    yield 0.5, Edit({"backoffLimit": dice.randint(0, 3)})
    if model.per_index:
        yield 0.7, Edit({"maxFailedIndexes": dice.randint(0, min(2, spec["completions"]))})


def _fewest_completions(spec: Json) -> int:
    """That the API server accepts beside the rest of the spec."""
    needs = [1, spec.get("maxFailedIndexes", 0)]
    for rule in spec.get("successPolicy", {}).get("rules", []):
        needs += [rule.get("succeededCount", 0), 1 + max(parse_indexes(rule.get("succeededIndexes", "0")))]
    return int(max(needs))


def _successes(dice: random.Random, model: Model, most: int) -> Exit:
    """Under a success policy one at a time, or the Job might end between two of them."""
    return Exit(tuple(sorted(dice.sample(model.running, 1 if "successPolicy" in model.spec else most))))


def _is_sound(model: Model, move: Move) -> bool:
    after = copy.deepcopy(model)
    after.apply(move)
    if isinstance(move, Edit) and after.spec == model.spec:
        return False
    if after.cut_from and model.per_index and any(model.streaks.values()):
        return False  # An index's failures would be forgotten or not, as the controller chooses.
    return len(after.backoffs) <= MOST_BACKOFFS and max(after.backoffs, default=0) <= 1


def _ending(dice: random.Random, model: Model) -> Iterator[Move]:
    """The caller applies each move before it asks for the next."""
    if model.restarted and not model.over:
        yield Exit((model.restarted[0],))
    if model.cut_from and "successPolicy" in model.spec and not model.over:
        yield Edit({"parallelism": model.cut_from})
    while not model.over:
        if model.running:
            yield _successes(dice, model, len(model.running))
        else:
            yield Edit({"parallelism": dice.randint(2, 4)})
