"""Another mutating webhook on the manager cluster, as a policy engine registers. It is called after Davit's."""

import base64
import contextlib
import json
from pathlib import Path
from typing import Iterator, Sequence

from harness import eventually, kinds
from harness.world import World
from localfleet import pki
from localfleet.kinds import Json, Kind
from localfleet.serving import Handler, Listener, serve_https


@contextlib.contextmanager
def policy_webhook(world: World, directory: Path, patch: list[Json], more_kinds: Sequence[Kind] = ()
                   ) -> Iterator[None]:
    """Applies a JSON patch to every write of a job in the test's namespace. $UID differs from call to call."""
    calls = []

    class Policy(Handler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            calls.append(request["uid"])
            maps = [{"op": "add", "path": f"/metadata/{name}", "value": {}}
                    for name in ("labels", "annotations") if name not in request["object"]["metadata"]]
            text = json.dumps(maps + patch).replace("$UID", request["uid"])
            review["response"] = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch",
                                  "patch": base64.b64encode(text.encode()).decode()}
            self.reply(200, [("Content-Type", "application/json")], json.dumps(review).encode())

    authority = pki.issue(directory / "authority", "/CN=policy")
    tls = pki.issue(directory / "server", "/CN=server", authority).server_context()
    listener = Listener(lambda connection: serve_https(connection, tls, Policy))
    rules = [{"apiGroups": [kind.api_version.partition("/")[0]], "apiVersions": ["*"], "resources": [kind.plural],
              "operations": ["CREATE", "UPDATE"]} for kind in (kinds.JOB, *more_kinds)]
    configuration = world.manager.create(kinds.MUTATING_WEBHOOKS.new(world.name("policy"), webhooks=[{
        "name": "policy.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": rules,
        "failurePolicy": "Ignore", "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.ns}},
        "clientConfig": {"url": f"https://127.0.0.1:{listener.port}/",
                         "caBundle": base64.b64encode(authority.cert.read_bytes()).decode()}}]))
    try:
        eventually(lambda: world.manager.send("POST", kinds.JOB.path(world.ns) + "?dryRun=All", world.job_manifest(""))
                   and calls, "the API server to call the other webhook")
        yield
    finally:
        world.manager.delete(configuration)
        listener.close()
