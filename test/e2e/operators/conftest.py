"""Real operators and gang schedulers, from the folder that `hack/test --operators` names."""

import os
from pathlib import Path

import pytest

from harness.operators import Operators

DIRECTORY = os.environ.get("DAVIT_OPERATORS")
collect_ignore_glob = [] if DIRECTORY else ["*"]


def pytest_collection_modifyitems(items):
    """An operator stays once it has started, so the tests that need it absent go first."""
    items.sort(key=lambda item: "without-volcano" not in item.name)


@pytest.fixture(scope="session")
def all_operators(stage):
    running = Operators(stage, Path(DIRECTORY))
    yield running
    running.close()


@pytest.fixture
def operators(request, all_operators, world):
    """`operators.need("volcano")` starts that project, or skips the test."""
    yield all_operators
    for name, tail in all_operators.logs().items():
        request.node.add_report_section("teardown", name, tail)
    all_operators.end_test()
