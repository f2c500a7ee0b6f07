"""Which stories to tell."""

import os

import pytest


def seeds(default: int) -> range:
    given = os.environ.get("DAVIT_JOB_SEEDS", str(default))
    count, _, first = given.partition(",")
    if not (count.isdecimal() and int(count) and (first or "1").isdecimal()):
        pytest.fail(f"DAVIT_JOB_SEEDS must be COUNT or COUNT,FIRST, not {given!r}", pytrace=False)
    return range(int(first or 1), int(first or 1) + int(count))
