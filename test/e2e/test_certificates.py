"""Who may call what on the manager's port, and rotation without a restart."""

import base64
import json
import ssl
import subprocess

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
    for who, (pair, allowed) in known_as.items():
        for path in (REPORTS, READ_API):
            answers = [caller(replica, pair).send("POST", path, {}, claims) for replica in world.davit.replicas]
            assert (answers[0].status != 401) == (path in allowed), (who, path)
            assert len({(answer.status, answer.text) for answer in answers}) == 1, "a follower answers as the leader"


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
    wait_reports(world)
    eventually(lambda: webhook_works(world), "the API server to trust the new authority")
    world.finish(running)
    assert world.ledger.runs(running) == [world.bare.name]


def edit_generations(world, edit):
    def rewrite(secret):
        keyring = json.loads(decoded(secret)["keyring"])
        edit(keyring["generations"])
        secret["data"]["keyring"] = base64.b64encode(json.dumps(keyring).encode()).decode()

    world.manager.update(authority_secret(world), rewrite)


def age_first_generation(world, days_left, folder):
    """Stands in for the months that would pass: the same names and keys, with less time left."""
    def resign(all_generations):
        for authority in all_generations[0].values():
            pair = saved(folder / "authority", authority["cert"], authority["key"])
            authority["cert"] = subprocess.check_output(
                ["openssl", "x509", "-in", pair.cert, "-signkey", pair.key, "-days", str(days_left)], text=True)

    edit_generations(world, resign)


def wait_bundle_everywhere(world, size):
    def delivered():
        bundle = "".join(generation["replicas"]["cert"] for generation in generations(world))
        webhook = world.manager.get(kinds.MUTATING_WEBHOOKS, "davit")["webhooks"][0]
        return (bundle.count("BEGIN") == size
                and bundle == agent_secret(world)["ca.crt"]
                and bundle == base64.b64decode(webhook["clientConfig"]["caBundle"]).decode())

    eventually(delivered, f"a bundle of {size} authorities to be delivered")


def certificates(world):
    return {agent_secret(world)["tls.crt"],
            *(ssl.get_server_certificate(("127.0.0.1", replica.port)) for replica in world.davit.replicas)}


def wait_reports(world):
    def reports():
        return world.davit.metric("davit_reports_total", cluster=world.bare.name) or 0

    before = reports()
    eventually(lambda: reports() > before + 2, "reports")
    world.davit.wait_agent(world.bare)


@pytest.mark.davit(replicas=2)
@pytest.mark.slow
def test_a_successor_is_trusted_before_it_signs(world, tmp_path):
    world.queue([world.bare])
    running = world.job()
    world.wait_copy(running)
    wait_bundle_everywhere(world, 1)
    identity, serving = agent_secret(world), certificates(world) - {agent_secret(world)["tls.crt"]}
    holder = caller(world.davit.leader(), saved(tmp_path / "old", identity["tls.crt"], identity["tls.key"]))

    age_first_generation(world, 80, tmp_path)
    wait_bundle_everywhere(world, 2)
    assert serving < certificates(world)
    eventually(lambda: webhook_works(world), "the webhook")

    before = certificates(world)
    age_first_generation(world, 50, tmp_path)
    eventually(lambda: not before & certificates(world), "the successor to sign every certificate")
    assert holder.send("GET", REPORTS).status != 401

    edit_generations(world, lambda all_generations: all_generations.pop(0))
    wait_bundle_everywhere(world, 1)
    eventually(lambda: holder.send("GET", REPORTS).status == 401, "the old certificate to be refused")
    eventually(lambda: webhook_works(world), "the webhook")
    wait_reports(world)
    world.finish(running)
    assert world.ledger.runs(running) == [world.bare.name]


@pytest.mark.slow
def test_certificates_are_renewed_as_they_age(world):
    world.davit.restart("--certificate-lifetime=5s")
    world.bare.delete(world.bare.get(kinds.SECRET, "davit-agent", world.davit.namespace))
    world.davit.agent(world.bare).terminate()
    first = eventually(lambda: certificates(world), "certificates")
    eventually(lambda: not first & certificates(world), "new certificates")
    world.davit.restart()


@pytest.mark.slow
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
