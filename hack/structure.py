"""Checks what a compiler does not: a tag has one definition, and the scheduler's calls go one way."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PRODUCT = ("common", "manager", "worker-agent")
SCHEDULER = Path("manager/scheduler")
LAYERS = ("model", "quota", "fit", "order", "preempt", "plan", "scheduler")

NOT_CODE = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
TAG = re.compile(r"\b(?:struct|union|enum) (\w+)\s*\{")
EXPORT = re.compile(r"^(?!static)[a-z][^;{}()]*?\b(\w+)\([^;{}]*\)\n\{", re.MULTILINE)
CALL = re.compile(r"(?<![.>\w])(\w+)\(")


def code_of(path: Path) -> str:
    return NOT_CODE.sub("", path.read_text(encoding="utf-8"))


def repeated_tags() -> Iterator[str]:
    places = defaultdict(list)
    for folder in PRODUCT:
        for path in sorted(Path(folder).rglob("*.[ch]")):
            for tag in TAG.findall(code_of(path)):
                places[tag].append(str(path))
    for tag, paths in places.items():
        if len(paths) > 1:
            yield f"the tag {tag} is defined in {' and '.join(paths)}"


def backward_calls() -> Iterator[str]:
    sources = {path: code_of(path) for path in sorted(SCHEDULER.rglob("*.c"))}
    homes = {name: path for path, code in sources.items() for name in EXPORT.findall(code)}
    callees = {path: {homes[name] for name in CALL.findall(code) if name in homes} - {path}
               for path, code in sources.items()}
    for path, others in callees.items():
        for other in sorted(others):
            if LAYERS.index(other.parent.name) > LAYERS.index(path.parent.name):
                yield f"{path} calls {other}, which is in a later layer"
    try:
        graphlib.TopologicalSorter(callees).prepare()
    except graphlib.CycleError as cycle:
        yield f"these call each other in a circle: {', '.join(map(str, cycle.args[1]))}"


if __name__ == "__main__":
    sys.exit("\n".join([*repeated_tags(), *backward_calls()]) or None)
