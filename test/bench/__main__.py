"""Runs the scenarios that the command line names, and shows their figures."""

import argparse
import inspect
import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from localfleet import ROOT
from localfleet.client import ApiError
from localfleet.cluster import FleetError
from localfleet.tools import ToolError

from . import Figures, table
from .agent import agent
from .backlog import backlog
from .fleet import fleet
from .floor import floor
from .flow import burst, steady
from .replay import replay
from .scheduler import scheduler
from .split import split
from .trace import TraceError
from .worst import worst

SCENARIOS: dict[str, Callable[..., Figures]] = {
    "floor": floor, "steady": steady, "burst": burst, "backlog": backlog, "scheduler": scheduler, "agent": agent,
    "fleet": fleet, "worst": worst, "split": split, "replay": replay}
EVERYTHING = ["floor", "burst", "steady", "burst:jobs=500,workers=5", "backlog", "scheduler", "agent",
              "agent:gpus=8", "fleet", "worst", "split", "replay"]


@dataclass(frozen=True)
class Step:
    name: str
    sizes: dict[str, int]

    def __str__(self) -> str:
        return f"{self.name}:{','.join(f'{key}={size}' for key, size in self.sizes.items())}"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def parse_step(text: str) -> Step:
    name, _, given = text.partition(":")
    if name not in SCENARIOS:
        raise argparse.ArgumentTypeError(f"there is no scenario '{name}'; choose from {', '.join(SCENARIOS)}")
    sizes = {key: each.default for key, each in inspect.signature(SCENARIOS[name]).parameters.items()}
    for setting in filter(None, given.split(",")):
        key, _, size = setting.partition("=")
        if key not in sizes:
            raise argparse.ArgumentTypeError(f"{name} has no size '{key}'; its defaults are {Step(name, sizes)}")
        sizes[key] = positive(size)
    return Step(name, sizes)


def run_round(steps: list[Step], results: dict[str, Figures]) -> None:
    """Ratios are taken within a round, since a machine's speed drifts."""
    for step in steps:
        print(f"running {step}", file=sys.stderr, flush=True)
        started = time.monotonic()
        results[str(step)] = {**SCENARIOS[step.name](**step.sizes), "run_s": time.monotonic() - started}
    limit = next((results[str(step)] for step in steps if step.name == "floor"), None)
    for step in steps:
        figures = results[str(step)]
        if limit and step.name == "burst" and step.sizes["workers"] == 2:
            figures["share_of_floor"] = figures["jobs_per_s"] / limit["jobs_per_s"]
        if limit and step.name == "steady":
            figures["times_floor"] = figures["submit_to_copy_p50_ms"] / limit["submit_to_copy_p50_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="hack/bench")
    parser.add_argument("steps", nargs="*", type=parse_step, metavar="NAME[:SIZE=N,...]")
    parser.add_argument("--repeat", type=positive, default=1, metavar="N")
    parser.add_argument("--json", type=Path, default=ROOT / "build/bench.json", metavar="FILE")
    args = parser.parse_intermixed_args()
    if not os.access(args.json.parent, os.W_OK):
        parser.error(f"cannot write to {args.json.parent}; name another place with --json")
    rounds: list[dict[str, Figures]] = []
    try:
        for _ in range(args.repeat):
            rounds.append({})
            run_round(args.steps or [parse_step(text) for text in EVERYTHING], rounds[-1])
    finally:
        if any(rounds):
            medians = table.medians(rounds)
            args.json.write_text(json.dumps({"version": 1, "cores": os.cpu_count(), "medians": medians,
                                             "rounds": rounds}, indent=1) + "\n")
            print(f"{table.render(medians)}\n\nMedians of {len(rounds)}. Every run's figures are in {args.json}")


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, ApiError, FleetError, ToolError, TraceError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
