"""Shorthands for the tests of registration and agents."""

import base64
import json
import ssl

from harness import kinds
from localfleet.client import Client

AGENT = "davit.dev/Agent"
ABILITIES = "davit.dev/Abilities"
IDENTITY = "davit.dev/Identity"
VISIBLE = "davit.dev/Visible"
SETTINGS = "davit.dev/SettingsValid"


def wait_cluster(world, worker, *condition, **options):
    return world.wait_condition(world.davit.cluster_object(worker), *condition, **options)


def set_source(world, worker, source):
    world.manager.update(world.davit.cluster_object(worker), lambda obj: obj["spec"].update(clusterSource=source))


def dispatcher_kubeconfig(world, worker):
    return world.davit.kubeconfig(worker, "davit-dispatcher").read_text()


def edited(text, cluster=None, user=None):
    """A kubeconfig with these fields of its cluster and user replaced; None removes one."""
    config = json.loads(text)
    for part, changes in ((config["clusters"][0]["cluster"], cluster), (config["users"][0]["user"], user)):
        part.update(changes or {})
        for key in [key for key, value in part.items() if value is None]:
            del part[key]
    return json.dumps(config)


def account_with(world, worker, *rules):
    """The kubeconfig of a new account on the worker that holds only these cluster-wide rules."""
    name = world.name("account")
    worker.create(kinds.SERVICE_ACCOUNT.new(name, world.ns))
    worker.create(kinds.CLUSTER_ROLE.new(name, rules=list(rules)))
    worker.create(kinds.CLUSTER_ROLE_BINDING.new(
        name, roleRef={"kind": "ClusterRole", "name": name},
        subjects=[{"kind": "ServiceAccount", "name": name, "namespace": world.ns}]))
    return worker.kubeconfig_text(worker.account_token(name, world.ns))


def agent_secret(worker, namespace="davit-system"):
    secret = worker.get(kinds.SECRET, "davit-agent", namespace)
    return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}


class StandInAgent:
    """Speaks the report protocol to the test's own manager, with the identity that was delivered to a worker."""

    def __init__(self, world, worker):
        secret, stem = agent_secret(worker), world.davit.directory / world.name("identity")
        stem.write_text(secret["tls.crt"] + secret["tls.key"])
        context = ssl.create_default_context(cadata=secret["ca.crt"])
        context.check_hostname = False
        context.load_cert_chain(stem)
        self.client = Client(world.davit.leader().port, context)
        self._session, self._number = None, 0

    def send(self, **fields):
        self._number += bool(self._session)
        report = {"version": 1, "level": 3, "reporter": "stand-in", "starting": True, "number": self._number,
                  **({"session": self._session} if self._session else {}), **fields}
        reply = self.client.send("POST", "/agent/v1/reports", report)
        if reply.status == 200 and reply.json.get("session") != self._session:
            self._session, self._number = reply.json.get("session"), 0
        return reply

    def snapshot(self, **fields):
        self._session, self._number = None, 0
        assert self.send().status == 200
        return self.send(**fields)
