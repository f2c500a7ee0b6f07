"""The demo, and the programs as users get them: built from a clone, then installed or packaged."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from demo_runs import assert_main_job_done, assert_stopped, fleet_directory, run
from harness import BIN, ROOT, manifests
from localfleet.processes import PYTHON_ENV

pytestmark = pytest.mark.slow

PROGRAMS = ("davit-manager", "davit-agent", "kubectl-davit")
DEMO = [sys.executable, "-m", "localfleet.demo"]


def using(programs):
    return {**os.environ, **PYTHON_ENV, "DAVIT_BIN": str(programs)}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Two prefixes, made from a clone of the last commit that is then deleted."""
    base = tmp_path_factory.mktemp("installed")
    clone = base / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    run(clone / "hack/build")
    run("cmake", "--install", clone / "build/release", "--prefix", base / "cmake")
    run("cpack", "--config", clone / "build/release/CPackConfig.cmake", "-B", base / "packages")
    [package] = (base / "packages").glob("davit_*.deb")
    assert "libjansson4" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, base / "deb")
    shutil.rmtree(clone)
    return {"cmake": base / "cmake", "deb": base / "deb/usr"}


@pytest.mark.parametrize("way", ["cmake", "deb"])
def test_the_installed_programs_do_the_main_job(installed, way):
    prefix = installed[way]
    [chart] = manifests.load(prefix / "share/davit/chart/Chart.yaml")
    for program in PROGRAMS:
        assert chart["appVersion"] in run(prefix / "bin" / program, "--version")
        assert "--kubeconfig" in run(prefix / "bin" / program, "--help")
    assert manifests.load(prefix / "share/davit/chart/crds") == manifests.load(ROOT / "deploy/crds")

    transcript = run(*DEMO, env=using(prefix / "bin"), cwd=prefix)
    assert_main_job_done(transcript)
    assert_stopped(fleet_directory(transcript))


def test_the_demo_cleans_up_on_ctrl_c():
    # A shell that started the tests in the background has left SIGINT ignored.
    with subprocess.Popen(["env", "--default-signal=INT", *DEMO], env=using(BIN), stdout=subprocess.PIPE,
                          text=True) as demo:
        transcript = ""
        while "Registering" not in transcript and (line := demo.stdout.readline()):
            transcript += line
        demo.send_signal(signal.SIGINT)
        assert demo.wait() == 130
    assert_stopped(fleet_directory(transcript))
