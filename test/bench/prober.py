"""Calls the manager's Job webhook 100 times a second, as an API server would. Usage: prober.py PORT

It prints [when a call was due, seconds from then until its answer]. Counting from when it was due charges a stall
to every call that it delayed, not just to the one that met it.
"""

import itertools
import json
import sys
import time

from localfleet.waiting import eventually

from . import samples
from .rig import manager_client, sleep_until

CALLS_PER_SECOND = 100
REVIEW = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
    "uid": "probe", "operation": "CREATE", "namespace": samples.NAMESPACE, "userInfo": {"username": "prober"},
    "object": samples.job(0)}}


def main(port: int) -> None:
    manager, body = manager_client(port), json.dumps(REVIEW).encode()
    eventually(lambda: manager.answers("/readyz"), "the manager to be ready", timeout=120)
    started = time.monotonic()
    for index in itertools.count():
        due = started + index / CALLS_PER_SECOND
        sleep_until(due)
        reply = manager.request("POST", "/admit/v1/queued-job", body)
        took = time.monotonic() - due
        assert reply.json["response"].get("patch"), reply.text
        print([due, took], flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
