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


def replay(tmp_path, trace, workers="1,2"):
    (tmp_path / "trace.csv").write_bytes(trace)
    return subprocess.run([ROOT / "hack/replay", "--trace=trace.csv", f"--workers={workers}", "--schedule=out.csv"],
                          cwd=tmp_path, env={**os.environ, "DAVIT_BIN": str(BIN)}, capture_output=True, text=True)


def test_a_trace_from_a_spreadsheet_is_replayed(tmp_path):
    done = replay(tmp_path, b'\xef\xbb\xbfgpus,submit,duration,limit\r\n'
                            b'16,3600,10,\r\n"16",0,7200,9000\r\n1,5,1,\r\n,,,\r\n')
    assert json.loads(done.stdout) == {"mean_wait_h": 0.333, "gpu_weighted_wait_h": 0.485, "longest_wait_h": 1}
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "job,start,worker,nodes", "0,7200,1,0 1", "1,0,1,0 1", "2,5,0,0"]


@pytest.mark.parametrize("trace, cause", [
    (b"submit,duration\n", "there is no column gpus"),
    (b"submit,duration,gpus\n0,soon,1\n", "line 2: duration is 'soon'"),
    (b"submit,duration,gpus\n0,1,24\n", "24 GPUs need 3 nodes, and the largest worker has 2")])
def test_a_wrong_trace_is_explained(tmp_path, trace, cause):
    done = replay(tmp_path, trace)
    assert done.returncode == 1 and cause in done.stderr and not (tmp_path / "out.csv").exists()
