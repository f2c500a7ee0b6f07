"""What end-to-end tests import. docs/development.md is the guide; the fixtures are in conftest.py."""

from localfleet import ROOT, kinds, manifests, objects
from localfleet.client import ApiError, NotFound
from localfleet.cluster import GPU, Cluster
from localfleet.kinds import Kind, condition
from localfleet.objects import MANAGED_BY, QUEUE_LABEL, pod_template
from localfleet.simulated_pod import FOREVER, Script
from localfleet.waiting import consistently, eventually

from .crds import UPSTREAM, upstream
from .ledger import ATTEMPT, JOB_UID, ORIGIN
from .program import BIN, run_program
from .proxy import WRITES, FaultProxy
from .statuses import job_status

__all__ = ["ATTEMPT", "BIN", "FOREVER", "GPU", "JOB_UID", "MANAGED_BY", "ORIGIN", "QUEUE_LABEL", "ROOT", "UPSTREAM",
           "WRITES", "ApiError", "Cluster", "FaultProxy", "Kind", "NotFound", "Script", "condition", "consistently",
           "eventually", "job_status", "kinds", "manifests", "objects", "pod_template", "run_program", "upstream"]
