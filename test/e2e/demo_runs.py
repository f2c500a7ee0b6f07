"""Running the demo, and reading what it prints."""

import re
import subprocess
from pathlib import Path


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fleet_directory(transcript):
    return Path(re.search(r"Their files are in (\S+)", transcript)[1])


def assert_main_job_done(transcript):
    for worker in ("worker1", "worker2"):
        assert len(re.findall(rf"^train-\S+ +{worker}-node\d +Running", transcript, re.MULTILINE)) == 2
        assert len(re.findall(rf"^llm-\S+ +{worker}-node\d +Running", transcript, re.MULTILINE)) == 3
        assert transcript.count(f" is training on {worker}") == 3
        assert f" tried its setting on {worker}" in transcript
    assert transcript.count(" tried its setting on ") == 12
    assert len(re.findall(r"^train-[ab] +Complete +2/2", transcript, re.MULTILINE)) == 2
    assert "hyperjob.training.volcano.sh/llm condition met" in transcript


def assert_stopped(directory):
    assert not directory.exists()
    assert str(directory) not in run("ps", "-eww", "-o", "args")
