"""Which seeds a generated test runs."""

import os

import pytest


def seeds(variable: str, default_count: int) -> range:
    given = os.environ.get(variable, str(default_count))
    count, _, first = given.partition(",")
    if not (count.isdecimal() and int(count) and (first or "1").isdecimal()):
        pytest.fail(f"{variable} must be COUNT or COUNT,FIRST, not {given!r}", pytrace=False)
    return range(int(first or 1), int(first or 1) + int(count))
