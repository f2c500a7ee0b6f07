"""Who may call what on the manager's port, and rotation without a restart."""

import base64
import json
import ssl

import pytest

from harness import MANAGED_BY, ApiError, eventually, kinds
from localfleet import pki
from localfleet.client import Client

REPORTS = "/agent/v1/reports"
READ_API = "/apis/davit.dev/v1alpha1"


def decoded(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def authority_secret(world):
    return world.manager.get(kinds.SECRET, "davit-authority", world.davit.namespace)


def generations(world):
    return json.loads(decoded(authority_secret(world))["keyring"])["generations"]


def agent_secret(world):
    return decoded(world.bare.get(kinds.SECRET, "davit-agent", world.davit.namespace))


def saved(stem, cert, key):
    pair = pki.KeyPair(stem)
    pair.cert.write_text(cert)
    pair.key.write_text(key)
    return pair


def caller(replica, pair=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if pair:
        context.load_cert_chain(pair.cert, pair.key)
    return Client(replica.port, context)


def webhook_works(world):
    try:
        return world.manager.submit(world.job_manifest(), dry_run=True).json["spec"]["managedBy"] == MANAGED_BY
    except ApiError:
        return False


@pytest.mark.davit(replicas=2)
def test_no_certificate_passes_for_another_kind(world, tmp_path):
    world.davit.wait_agent(world.bare)
    identity = agent_secret(world)
    agent = saved(tmp_path / "agent", identity["tls.crt"], identity["tls.key"])
    proxy = pki.KeyPair(world.manager.directory / "front-proxy")
    proxy_ca = pki.KeyPair(world.manager.directory / "front-proxy-ca")
    name = f"{world.bare.name}/{world.davit.cluster_object(world.bare)['metadata']['uid']}"
    claims = {"Davit-V1-Agent": name, "Davit-V1-User": '{"username": "admin"}', "X-Remote-User": "admin"}
    known_as = {
        "nobody": (None, set()),
        "an agent": (agent, {REPORTS}),
        "the front proxy": (proxy, {READ_API}),
        "a self-made replica": (pki.issue(tmp_path / "self-made", "/CN=davit-manager"), set()),
        "a replica's name, by the proxy's CA": (pki.issue(tmp_path / "named", "/CN=davit-manager", proxy_ca), set()),
    }
    for replica in world.davit.replicas:
        for who, (pair, allowed) in known_as.items():
            client = caller(replica, pair)
            passed = {path for path in (REPORTS, READ_API) if client.send("POST", path, {}, claims).status != 401}
            assert passed == allowed, (replica.name, who)


def test_deleting_the_authorities_replaces_every_certificate(world, tmp_path):
    world.queue([world.bare])
    running, replica = world.job(), world.davit.replicas[0]
    world.wait_copy(running)
    old = agent_secret(world)
    holder = caller(replica, saved(tmp_path / "old", old["tls.crt"], old["tls.key"]))
    assert holder.send("GET", REPORTS).status != 401

    world.manager.delete(authority_secret(world))
    eventually(lambda: holder.send("GET", REPORTS).status == 401, "the old certificate to be refused")
    eventually(lambda: agent_secret(world)["ca.crt"] == generations(world)[0]["replicas"]["cert"], "a new identity")
    world.davit.start_agent(world.bare)
    reports = world.davit.metric("davit_reports_total", cluster=world.bare.name)
    eventually(lambda: world.davit.metric("davit_reports_total", cluster=world.bare.name) > reports, "reports")
    world.davit.front.others.cut()
    world.davit.heal()
    eventually(lambda: webhook_works(world), "the API server to trust the new authority")
    world.finish(running)
    assert world.ledger.runs(running) == [world.bare.name]


@pytest.mark.slow
def test_certificates_and_authorities_roll_over_unnoticed(world):
    world.queue([world.bare])
    running = world.job()
    world.wait_copy(running)
    world.davit.stop()
    world.manager.delete(authority_secret(world))
    world.davit.restart("--certificate-lifetime=8s", replicas=2)
    eventually(lambda: webhook_works(world), "the first authority to be trusted")
    world.davit.wait_agent(world.bare)
    first, serving = generations(world)[0], set()

    def first_is_gone():
        serving.add(ssl.get_server_certificate(("127.0.0.1", world.davit.replicas[0].port)))
        if not webhook_works(world) or not world.davit.metric("davit_worker_agent", cluster=world.bare.name):
            pytest.fail("the rollover was noticed")
        return first not in generations(world)

    eventually(first_is_gone, "the first authority to be retired", 120)
    assert len(serving) > 10
    world.finish(running)
    assert world.ledger.runs(running) == [world.bare.name]
    world.davit.stop()
    world.manager.delete(authority_secret(world))
    world.davit.restart()
    eventually(lambda: webhook_works(world), "a lasting authority to be trusted")


def test_the_managers_own_token_rotates(world, tmp_path):
    davit, token = world.davit, tmp_path / "token"
    short_lived = world.manager.create(kinds.SECRET.new(world.name("binding"), davit.namespace))
    token.write_text(world.manager.request(
        "POST", kinds.SERVICE_ACCOUNT.path(davit.namespace, "davit-manager") + "/token",
        {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": short_lived["metadata"]["name"]}}}
    ).json["status"]["token"])
    config = json.loads(world.manager.kubeconfig_text(""))
    config["users"][0]["user"] = {"tokenFile": "token"}
    (tmp_path / "config").write_text(json.dumps(config))
    davit.restart(f"--kubeconfig={tmp_path / 'config'}")
    world.queue([world.bare])

    old = Client(world.manager.port, world.manager.tls, token.read_text())
    token.write_text(world.manager.account_token("davit-manager", davit.namespace) + "\n")
    world.manager.delete(short_lived)
    eventually(lambda: old.send("GET", "/apis").status == 401, "the old token to be refused")
    world.finish(world.job())
    davit.restart()
