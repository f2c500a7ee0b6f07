"""The commands of docs/install.md that remove Davit, on a cluster of their own."""

import re
import subprocess

import pytest

from harness import ROOT, Kind, eventually, kinds
from harness.davit import Davit
from harness.views import WORKER_VIEW
from localfleet import tools
from localfleet.cluster import ClusterSpec
from localfleet.fleet import Fleet


@pytest.mark.slow
def test_the_documented_removal_ends_and_leaves_nothing(tmp_path):
    script = re.search(r"To remove Davit.*?```sh\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)[1]
    (tmp_path / "kubectl").symlink_to(tools.kubernetes_tool("kubectl"))
    with Fleet.start([ClusterSpec("manager", scheduler=False)]) as fleet:
        cluster = fleet.manager
        cluster.kubectl("apply", "--server-side", "-f", ROOT / "deploy/crds")
        cluster.kubectl("apply", "--server-side", "-k", ROOT / "deploy/manager")
        deployment = cluster.get(Kind("apps/v1", "Deployment"), "davit-manager", "davit-system")
        davit = Davit(cluster, tmp_path / "davit")
        try:
            davit.restart()
            eventually(lambda: cluster.answers(WORKER_VIEW.path()))
            env = {"PATH": str(tmp_path), "HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}
            with subprocess.Popen(["/bin/sh", "-ec", script], cwd=ROOT, env=env) as removal:
                try:
                    # No kubelet runs the manager here, so the test stops it when its Deployment goes.
                    # Its Service goes too, as that of deploy/manager does.
                    eventually(lambda: not cluster.exists(deployment))
                    davit.stop()
                    cluster.delete(Kind("v1", "Service").new("davit-manager-external", "davit-system"))
                    assert removal.wait(60) == 0
                finally:
                    removal.kill()
            eventually(lambda: not cluster.find(kinds.NAMESPACE, "davit-system"), "the namespace to go", timeout=90)
        finally:
            davit.close()
        assert not davit.take_faults()
        left = [obj["metadata"]["name"] for kind in (kinds.API_SERVICE, kinds.CRD, kinds.MUTATING_WEBHOOKS,
                                                     kinds.VALIDATING_WEBHOOKS, kinds.CLUSTER_ROLE)
                for obj in cluster.list(kind)]
        assert not [name for name in left if "davit" in name or "kueue" in name]
