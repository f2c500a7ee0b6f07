"""Options of Kueue's configuration: admission fair sharing, undeclared resources, labels, metrics and TLS."""

import socket
import ssl

import pytest

from harness import GPU, eventually, kinds

CONFIG = {
    "admissionFairSharing": {"usageHalfLifeTime": "1h", "usageSamplingInterval": "1h"},
    "fairSharing": {},
    "resources": {"quotaCheckStrategy": "IgnoreUndeclared"},
    "integrations": {"labelKeysToCopy": ["team"]},
    "metrics": {"localQueueMetrics": {"enable": True, "localQueueSelector": {"matchLabels": {"watched": "yes"}}}},
    "tls": {"cipherSuites": ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"], "curvePreferences": [23, 24]},
}
pytestmark = pytest.mark.davit(config=CONFIG)


def test_usage_orders_local_queues_and_survives_a_restart(world):
    heavy = world.queue([world.bare], flavors={world.flavor(): {"cpu": 4}}, cohortName=world.name("cohort"),
                        admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    light = world.local_queue(world.name("light"), heavy)["metadata"]["name"]
    stored = world.manager.patch(kinds.LOCAL_QUEUE.new(heavy, world.ns), {"metadata": {"labels": {"watched": "yes"}}})
    first = world.job(heavy, cpu=4, gpu=1, labels={"team": "a", "other": "b"})
    world.wait_copy(first)
    workload = world.workload(first)
    assert workload["metadata"]["labels"]["team"] == "a" and "other" not in workload["metadata"]["labels"]
    assert GPU not in workload["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]

    def consumed():
        status = world.manager.refresh(stored)["status"]["fairSharing"]["admissionFairSharingStatus"]
        return float(status["consumedResources"]["cpu"])

    eventually(lambda: consumed() == pytest.approx(2, abs=0.1), "the entry penalty to be stored")
    world.davit.kill()
    world.davit.start()
    older, newer = world.job(heavy, cpu=4), world.job(light, cpu=4)
    for job in older, newer:
        world.wait_pending(job)
    usage = "kueue_local_queue_admission_fair_sharing_usage"
    assert world.davit.metric(usage, name=heavy) == pytest.approx(2, abs=0.1)
    assert world.davit.metric(usage, name=light) is None
    assert world.davit.metric("kueue_cluster_queue_weighted_share", cluster_queue=heavy) == 0
    world.finish(first)
    world.wait_copy(newer)
    assert not world.copies(older)


def test_the_port_offers_only_the_ciphers_and_curves_that_are_named(world):
    def handshake(ciphers, curve):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.maximum_version = ssl.TLSVersion.TLSv1_2 if ciphers else ssl.TLSVersion.TLSv1_3
        context.set_ciphers(ciphers or "DEFAULT")
        context.set_ecdh_curve(curve)
        with socket.create_connection(("127.0.0.1", world.davit.client().port)) as plain:
            with context.wrap_socket(plain) as secured:
                return secured.cipher()[0]

    assert handshake("ECDHE+AES128:ECDHE+AES256", "prime256v1") == "ECDHE-ECDSA-AES256-GCM-SHA384"
    assert handshake(None, "secp384r1").startswith("TLS_")
    for refused in [("ECDHE+AES128", "prime256v1"), (None, "secp521r1")]:
        with pytest.raises(OSError):
            handshake(*refused)
