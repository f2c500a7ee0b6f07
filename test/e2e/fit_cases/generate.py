"""From a seed to a few nodes, what runs on them, the cluster's rules, and one pod that may or may not fit."""

import json
import random
from dataclasses import asdict, dataclass, field
from typing import Optional

from localfleet.cluster import GPU
from localfleet.kinds import Json

CASE_LABEL = "example.com/case"
DONGLE, HUGE_PAGES, STORAGE = "example.com/dongle", "hugepages-2Mi", "ephemeral-storage"
RESOURCES = ("cpu", "memory", STORAGE, HUGE_PAGES, GPU, DONGLE)
LABELS = {"zone": ("a", "b"), "generation": ("1", "5", "old"), "sandbox": ("yes",)}
TAINT_KEYS = ("team", "sandbox", GPU, DONGLE)
EFFECTS = ("NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule")
PRIORITY_CLASSES: dict[str, Json] = {
    "minus-ten": {"value": -10}, "minus-five": {"value": -5}, "minus-one": {"value": -1}, "hundred": {"value": 100},
    "patient": {"value": 100, "preemptionPolicy": "Never"}, "thousand": {"value": 1000}}


@dataclass
class Case:
    seed: int
    nodes: list[Json] = field(default_factory=list)  # Keywords of Cluster.add_node.
    tenants: list[Json] = field(default_factory=list)  # The specs of other people's Pods.
    pod: Json = field(default_factory=dict)
    limit_range: list[Json] = field(default_factory=list)
    runtime_class: Optional[Json] = None
    namespace_selector: str = ""
    rules_on_manager: bool = False  # The worker always has them.

    @property
    def name(self) -> str:
        return f"case-{self.seed}"

    def __str__(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if value})


class Dice(random.Random):
    def chance(self, percent: int) -> bool:
        return self.randrange(100) < percent

    def label(self) -> tuple[str, str]:
        key = self.choice(list(LABELS))
        return key, self.choice(LABELS[key])

    def amount(self, resource: str, units: int) -> str:
        """In several spellings. A unit is what makes the resources about equally scarce."""
        if resource == "cpu":
            return self.choice((f"{units * 500}m", str(units / 2)))
        if resource in ("memory", STORAGE):
            return self.choice((f"{units * 512}Mi", f"{units / 2}Gi", str(units << 29), f"{units * 537}M"))
        return f"{units * 2}Mi" if resource == HUGE_PAGES else str(units)


def _node(dice: Dice, case: Case, index: int) -> Json:
    labels = {key: dice.choice(values) for key, values in LABELS.items() if dice.chance(70)}
    taints = [{"key": key, "value": dice.choice(("", "x")), "effect": dice.choice(EFFECTS)}
              for key in TAINT_KEYS if dice.chance(25 if key == GPU else 8)]
    others = {resource: dice.amount(resource, dice.randint(2, 8))
              for resource in (STORAGE, HUGE_PAGES, GPU, DONGLE) if dice.chance(85)}
    return {"name": f"{case.name}-{index}", "cpu": dice.amount("cpu", dice.randint(3, 12)),
            "memory": dice.amount("memory", dice.randint(4, 12)), "pods": dice.choice((1, 2, 110, 110)),
            "resources": others, "labels": {**labels, CASE_LABEL: case.name}, "taints": taints,
            "unschedulable": dice.chance(10)}


def _container(dice: Dice, name: str, most_units: int) -> Json:
    requests, limits = {}, {}
    for resource in ("cpu", "memory", STORAGE):
        units = dice.randint(1, most_units)
        if dice.chance(10 if resource == STORAGE else 50):
            requests[resource] = dice.amount(resource, units)
        if dice.chance(5 if resource == STORAGE else 30):
            limits[resource] = dice.amount(resource, units + (dice.randint(1, 3) if resource in requests else 0))
    for resource, percent in ((GPU, 25), (DONGLE, 8), (HUGE_PAGES, 10 if "cpu" in requests else 0)):
        if dice.chance(percent):
            limits[resource] = dice.amount(resource, dice.randint(1, 3))
    return {"name": name, "image": "localhost/simulated", "resources": {"requests": requests, "limits": limits}}


def _pod_level(dice: Dice) -> Json:
    requests, limits = {}, {}
    for resource in ("cpu", "memory"):
        units = dice.randint(5, 10)
        if dice.chance(25):
            requests[resource] = dice.amount(resource, units)
        if dice.chance(60):
            limits[resource] = dice.amount(resource, units + dice.randint(1, 2))
    if "cpu" in limits and dice.chance(15):
        limits[HUGE_PAGES] = dice.amount(HUGE_PAGES, dice.randint(3, 8))
    return {"requests": requests, "limits": limits}


def _workload(dice: Dice, most_units: int) -> Json:
    spec: Json = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0,
                  "containers": [_container(dice, f"main-{i}", most_units) for i in range(dice.choice((1, 1, 2)))],
                  "initContainers": [_container(dice, f"init-{i}", most_units)
                                     for i in range(dice.choice((0, 0, 0, 1, 2)))]}
    for container in spec["initContainers"]:
        if dice.chance(50):
            container["restartPolicy"] = "Always"
    return spec


def _tenant(dice: Dice, node: Json) -> Json:
    spec = {**_workload(dice, 4), "nodeName": node["name"]}
    if dice.chance(40):
        spec["containers"] = [{"name": "filler", "image": "localhost/simulated",
                               "resources": {"requests": {"cpu": node["cpu"], "memory": node["memory"]}}}]
    if priority := dice.choice(("minus-ten", "minus-ten", "minus-one", "", "thousand")):
        spec["priorityClassName"] = priority
    return spec


def _toleration(dice: Dice) -> Json:
    if dice.chance(25):
        return {"operator": "Exists", **({"effect": dice.choice(EFFECTS)} if dice.chance(50) else {})}
    toleration = {"key": dice.choice((*TAINT_KEYS, "node.kubernetes.io/unschedulable"))}
    forms: list[dict[str, str]] = [{"operator": "Exists"}, {"operator": "Equal", "value": "x"}, {}]
    toleration.update(dice.choice(forms))
    return {**toleration, **({"effect": dice.choice(EFFECTS)} if dice.chance(40) else {})}


def _term(dice: Dice, case: Case) -> Json:
    term: Json = {}
    node = dice.choice(case.nodes)["name"]
    if dice.chance(30):
        term["matchFields"] = [{"key": "metadata.name", "operator": dice.choice(("In", "NotIn")), "values": [node]}]
    for _ in range(dice.choice((0, 1, 1, 1, 2))):
        key, value = dice.label() if dice.chance(85) else ("kubernetes.io/hostname", node)
        operator = dice.choice(("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
        if operator in ("Gt", "Lt"):
            key, value = "generation", dice.choice(("1", "3", "5"))
        values: Json = {} if "Exist" in operator else {"values": [value]}
        term.setdefault("matchExpressions", []).append({"key": key, "operator": operator, **values})
    return term


def _limit_range(dice: Dice) -> list[Json]:
    items: list[Json] = []
    resource = dice.choice(("cpu", "cpu", "memory"))
    if dice.chance(85):
        # The API server wants these in rising order.
        units = (1, dice.randint(2, 4), dice.randint(5, 6), dice.randint(7, 9))
        fields = zip(("min", "defaultRequest", "default", "max"), units, (20, 75, 35, 15))
        items.append({"type": "Container", **{name: {resource: dice.amount(resource, amount)}
                                              for name, amount, percent in fields if dice.chance(percent)}})
        if dice.chance(12):
            items[0]["maxLimitRequestRatio"] = {resource: dice.choice(("1500m", "2", "4"))}
    if dice.chance(25):
        bound, most = dice.choice((("min", 3), ("max", 12)))
        items.append({"type": "Pod", bound: {resource: dice.amount(resource, dice.randint(most // 2, most))}})
    return items


def _runtime_class(dice: Dice) -> Json:
    scheduling: Json = {}
    if dice.chance(50):
        scheduling["nodeSelector"] = dict([dice.label()])
    if dice.chance(60):
        scheduling["tolerations"] = [{"key": dice.choice(("sandbox", "team")), "operator": "Exists"}]
    overhead = {"overhead": {"podFixed": {"cpu": dice.amount("cpu", dice.randint(1, 4))}}} if dice.chance(60) else {}
    return {"handler": "any", "scheduling": scheduling, **overhead}


def generate(seed: int) -> Case:
    dice, case = Dice(seed), Case(seed)
    case.nodes = [_node(dice, case, index) for index in range(dice.choice((1, 1, 2, 3)))]
    case.tenants = [_tenant(dice, node) for node in case.nodes for _ in range(dice.choice((0, 0, 1, 1, 2)))]
    # The first label keeps the cases of one run apart.
    case.pod = {**_workload(dice, 3), "nodeSelector": {CASE_LABEL: case.name},
                "tolerations": [_toleration(dice) for _ in range(dice.choice((0, 0, 1, 2)))]}
    pod = case.pod
    if dice.chance(12):
        pod["nodeSelector"].update([dice.label()])
    if dice.chance(30):
        terms = [_term(dice, case) for _ in range(dice.choice((1, 2, 2)))]
        pod["affinity"] = {"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    if dice.chance(25):
        pod["resources"] = _pod_level(dice)
    if dice.chance(35):
        pod["priorityClassName"] = dice.choice(("minus-five", "minus-one", "hundred", "patient"))
    if dice.chance(3):
        pod["preemptionPolicy"] = "Never"
    if dice.chance(25):
        pod["runtimeClassName"] = case.name
        case.runtime_class = _runtime_class(dice) if dice.chance(92) else None
    case.limit_range = _limit_range(dice) if dice.chance(35) else []
    case.namespace_selector = "=".join(dice.label()) if dice.chance(8) else ""
    case.rules_on_manager = dice.chance(50)
    return case
