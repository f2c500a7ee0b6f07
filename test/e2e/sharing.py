"""Lets several test runs, each with a fleet of its own, divide the files among them. Tests mostly wait."""

import os
from pathlib import Path
from typing import Iterable, Iterator, Optional

import pytest


def _won(items: Iterable[pytest.Item], claims: Path) -> Iterator[pytest.Item]:
    """Those of the files that this run reaches first."""
    mine: dict[str, bool] = {}
    for item in items:
        file = item.nodeid.partition("::")[0].replace("/", ".")
        if file not in mine:
            try:
                (claims / file).mkdir()
                mine[file] = True
            except FileExistsError:
                mine[file] = False
        if mine[file]:
            yield item


def pytest_runtestloop(session: pytest.Session) -> Optional[bool]:
    claims = os.environ.get("DAVIT_TEST_CLAIMS")
    if not claims or session.testsfailed:
        return None
    items = _won(session.items, Path(claims))
    item = next(items, None)
    while item:
        following = next(items, None)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        item = following
    return True
