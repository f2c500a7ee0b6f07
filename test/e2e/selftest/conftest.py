"""These tests check the harness itself, and need no Davit."""

import secrets

import pytest

from harness import kinds
from harness.cleanup import delete, find


@pytest.fixture
def ns(fleet):
    name = f"self-{secrets.token_hex(4)}"
    for cluster in fleet.clusters.values():
        cluster.add_namespace(name)
    yield name
    for cluster in fleet.clusters.values():
        cluster.resume()
        delete([(cluster, obj) for kind in (kinds.JOB, kinds.POD) for obj in cluster.list(kind, name)], force=True)
        delete(find([cluster], [kinds.NODE], f"test={name}"))
