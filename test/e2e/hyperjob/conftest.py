"""Runs a test with parts as batch Jobs, as Volcano Jobs, and as Volcano Jobs under upstream's CRDs."""

import pytest

from harness.crds import Crds, upstream
from harness.hyperjobs import VOLCANO_JOB_CRD, wait_volcano


@pytest.fixture(scope="module", params=["plain", "volcano", pytest.param("upstream", marks=pytest.mark.slow)])
def installed_form(request, stage):
    crds = Crds(stage.ledger)
    if request.param == "volcano":
        crds.install(stage.fleet.workers, VOLCANO_JOB_CRD)
    elif request.param == "upstream":
        crds.install(stage.fleet.workers, upstream("crds/volcano/batch.volcano.sh_jobs.yaml"))
        crds.install(stage.fleet.manager, upstream("crds/volcano-global"))
    yield request.param
    crds.restore()


@pytest.fixture
def form(installed_form, world):
    wait_volcano(world, world.workers, installed_form != "plain")
    return installed_form
