"""hack/bench at sizes too small to say anything of speed."""

import json
import os
import subprocess

import pytest

from harness import ROOT
from harness.program import BIN


def bench(*args):
    return subprocess.run([ROOT / "hack/bench", *args], env={**os.environ, "DAVIT_BIN": str(BIN)},
                          capture_output=True, text=True, timeout=600)


def test_a_wrong_size_is_explained():
    done = bench("burst:job=5")
    assert done.returncode == 2 and "its defaults are burst:jobs=1000,workers=2" in done.stderr


@pytest.mark.slow
def test_the_simulated_workers_run_jobs_and_survive_a_restart(tmp_path):
    steps = ["scheduler:workers=2,nodes=200,queues=2,jobs=10", "fleet:workers=3,nodes=200,jobs=6,per_second=20"]
    done = bench(f"--json={tmp_path / 'figures.json'}", *steps)
    assert done.returncode == 0, done.stderr
    scheduler, fleet = (json.loads((tmp_path / "figures.json").read_text())["medians"][step] for step in steps)
    assert scheduler["placed"] == 10
    assert 0 < fleet["snapshots_webhook_p50_ms"] <= fleet["snapshots_webhook_max_ms"]
    assert "manager_peak_mb" in done.stdout
