"""The fixtures of the end-to-end tests."""

import os
import resource
from pathlib import Path

import pytest

from harness.crds import Crds
from harness.ledger import Ledger
from harness.operators import missing_programs
from harness.program import SANITIZER_ENV
from harness.stage import Stage
from harness.views import wait_read_api
from harness.world import World
from localfleet import kinds, tools
from localfleet.fleet import TEST_CLUSTERS, Fleet, scratch_directory
from localfleet.processes import Workspace
from sharing import pytest_runtestloop  # noqa: F401

LOG_LINES_SHOWN = 150
CAUSE_LINES_KEPT = 25
FAILED = pytest.StashKey[bool]()
DAVITS = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def fleet():
    """The control planes, without Davit."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))
    kept = os.environ.get("DAVIT_FLEET")
    with Fleet.attach(Path(kept).resolve()) if kept else Fleet.start(TEST_CLUSTERS) as running:
        for cluster in running.clusters.values():
            cluster.resume()
        yield running


@pytest.fixture(scope="session")
def helm_program():
    try:
        return tools.helm()
    except tools.ToolError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def ledger(fleet):
    book = Ledger(fleet)
    for cluster in fleet.clusters.values():
        book.follow(cluster, kinds.JOB)
        book.follow(cluster, kinds.POD)
    yield book
    book.close()


@pytest.fixture(scope="session")
def stage(fleet, ledger):
    workspace = Workspace(scratch_directory("davit-test-"))
    shared = Stage(fleet, ledger, workspace.directory)
    yield shared
    shared.davit.close()
    faults = shared.davit.take_faults()
    workspace.remove()
    assert not faults, "at the end of the session:\n" + "\n".join(faults)


@pytest.fixture(scope="module")
def module_crds(stage):
    """Like world.crds, for CRDs that a whole file's tests need."""
    crds = Crds(stage.ledger)
    yield crds
    crds.restore()


@pytest.fixture
def world(request, stage):
    """The fleet with Davit running and nothing queued."""
    request.node.stash[DAVITS] = [stage.davit]
    marker = request.node.get_closest_marker("davit") or pytest.mark.davit().mark
    stage.prepare(*marker.args, **marker.kwargs)
    current = World(stage)
    davits = request.node.stash[DAVITS] = current.davits
    yield current
    try:
        overlaps = [] if current.overlap_allowed else stage.ledger.overlaps()
        for other in davits[1:]:
            other.close()
        if request.node.stash.get(FAILED, False):
            stage.abandon()
        else:
            stage.clean_up()
    finally:
        faults = [fault for davit in davits for fault in davit.take_faults()]
        current.crds.restore()
        assert not faults, "\n".join(faults)
    assert not overlaps, "a job had two runs at once"


def pytest_terminal_summary(terminalreporter):
    if directory := os.environ.get("DAVIT_OPERATORS"):
        missing = ", ".join(missing_programs(Path(directory)))
        terminalreporter.line(f"programs missing from {directory}: {missing or 'none'}")


def pytest_runtest_logreport(report):
    """hack/test ends with these, since a long log is read from its end."""
    if report.failed and (path := os.environ.get("DAVIT_TEST_FAILURES")):
        cause = [line[:300] for line in report.longreprtext.splitlines()[:CAUSE_LINES_KEPT]]
        with open(path, "a") as failures:
            print(f"FAILED {report.nodeid} ({report.when})", *cause, sep="\n    ", file=failures)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        item.stash[FAILED] = True
        for davit in item.stash.get(DAVITS, []):
            for program in davit.programs.values():
                if program.log.exists() and (lines := program.output().splitlines()[-LOG_LINES_SHOWN:]):
                    report.sections.append((f"{program.name} in {davit.namespace}", "\n".join(lines)))


@pytest.fixture
def without_quarantine(world, monkeypatch):
    """ASan holds on to freed memory, which would pass for growth."""
    with monkeypatch.context() as patch:
        patch.setitem(SANITIZER_ENV, "ASAN_OPTIONS", SANITIZER_ENV["ASAN_OPTIONS"] + ":quarantine_size_mb=0")
        world.davit.stop()
        world.davit.start()
        wait_read_api(world)
        yield
    world.davit.stop()
    world.davit.start()
