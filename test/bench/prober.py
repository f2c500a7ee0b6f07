"""Calls the manager's Job webhook 100 times a second, as an API server would. Usage: prober.py PORT PATH

It prints [when a call was due, seconds from then until its answer]. Counting from when it was due charges a stall
to every call that it delayed, not just to the one that met it.
"""

import itertools
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from localfleet.waiting import eventually

from . import samples
from .rig import manager_client, sleep_until

CALLS_PER_SECOND = 100
CONNECTIONS = 8  # An API server does not wait for one call to end before it makes the next.
REVIEW = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
    "uid": "probe", "operation": "CREATE", "namespace": samples.NAMESPACE, "userInfo": {"username": "prober"},
    "object": samples.job(0)}}


def call_in_turn(port: int, path: str, first_due: float) -> None:
    manager, body = manager_client(port), json.dumps(REVIEW).encode()
    for index in itertools.count():
        due = first_due + index * CONNECTIONS / CALLS_PER_SECOND
        sleep_until(due)
        reply = manager.request("POST", path, body)
        took = time.monotonic() - due
        assert reply.json["response"].get("patch"), reply.text
        os.write(sys.stdout.fileno(), f"[{due}, {took}]\n".encode())


def main(port: int, path: str) -> None:
    manager = manager_client(port)
    eventually(lambda: manager.answers("/readyz"), "the manager to be ready", timeout=120)
    started, pool = time.monotonic(), ThreadPoolExecutor(CONNECTIONS)
    callers = [pool.submit(call_in_turn, port, path, started + index / CALLS_PER_SECOND)
               for index in range(CONNECTIONS)]
    print(f"a webhook call failed: {next(as_completed(callers)).exception()}", flush=True)
    os._exit(1)  # The other callers never end.


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
