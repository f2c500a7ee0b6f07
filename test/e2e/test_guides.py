"""The fleet that hack/demo --keep leaves up, and the guides of docs/tasks on it."""

import os
import re

import pytest

import guides
from demo_runs import assert_main_job_done, assert_stopped, fleet_directory, run
from harness import ROOT, condition, eventually, kinds
from localfleet.demo import fast_forward
from localfleet.fleet import Fleet

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def transcript():
    printed = run(ROOT / "hack/demo", "--keep")
    yield printed
    run(*printed.rpartition("Stop it with: ")[2].split(), cwd=ROOT)
    assert_stopped(fleet_directory(printed))


@pytest.fixture(scope="module")
def environment(transcript):
    """That of a shell into which the demo's export lines were pasted."""
    exports = re.findall(r"^export .*", transcript, re.MULTILINE)
    variables = run("bash", "-ec", "\n".join([*exports, "env -0"]), env={**os.environ, "NO_COLOR": "1"})
    return dict(variable.split("=", 1) for variable in variables.split("\0") if variable)


def test_the_demo_keeps_its_fleet_until_told(transcript, environment):
    assert_main_job_done(transcript)
    run("bash", "-ec", re.search(r"^kubectl replace .*", transcript, re.MULTILINE)[0], env=environment)
    fleet = Fleet.attach(fleet_directory(transcript))

    def complete():
        fast_forward(fleet)
        return [bool(condition(job, "Complete", "True")) for job in fleet.manager.list(kinds.JOB)] == [True, True]

    eventually(complete, "both Jobs to run again", timeout=120)


def test_the_guides_print_what_they_show(environment):
    preparation, *tasks = map(guides.steps, guides.pages())
    # These show an idle fleet with one queue, which is how every guide must leave it.
    idle = [step for step in preparation if step.read_only]
    for step in preparation:
        step.run(environment)
    for task in tasks:
        for step in task + idle:
            step.run(environment)
