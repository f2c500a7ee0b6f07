"""The aggregated APIs: registration, views, pendingworkloads, and who may see what."""

import json

import pytest

from harness import GPU, eventually, kinds
from harness.views import JOB_VIEW, QUEUE_VIEW, VISIBILITY_API, WORKER_VIEW, viewer, wait_read_api, wait_state


@pytest.fixture(autouse=True)
def read_api(world):
    wait_read_api(world)


def test_views_show_workers_queues_and_jobs_to_kubectl(world):
    queue = world.queue([world.bare], quota={"cpu": 4})
    placed = world.job(name="placed", cpu=3, gpu=2)
    world.wait_copy(placed)
    waiting = wait_state(world, world.job(name="waiting", cpu=3), "Pending")

    worker = world.manager.get(WORKER_VIEW, world.bare.name)
    assert (worker["state"], worker["jobs"], worker["nodes"], worker["kinds"][0]) == ("Active", 1, 2, "Job")
    assert [(worker["free"][name], worker["total"][name]) for name in ("cpu", GPU)] == [("61", "64"), ("14", "16")]
    [shown] = world.manager.list(QUEUE_VIEW, world.ns)
    assert (shown["state"], shown["admitted"], shown["workers"]) == ("Active", 1, [world.bare.name])
    assert [(row["nominal"], row["used"]) for row in shown["quota"] if row["resource"] == "cpu"] == [("4", "3")]
    assert (waiting["queue"], waiting["requests"], waiting["job"]["kind"]) == (queue, {"cpu": "3"}, "Job")

    listed = eventually(lambda: world.manager.kubectl("get", "jobviews", "-n", world.ns, "-ojson",
                                                      check=False).stdout)
    assert [(item["metadata"]["name"], item["workers"]) for item in json.loads(listed)["items"]] == [
        ("job.placed", [world.bare.name]), ("job.waiting", [])]

    views = JOB_VIEW.path(world.ns)
    for method, path, status in [("GET", f"{views}/job.absent", 404), ("GET", f"{views}/nodot", 404),
                                 ("GET", f"{views}/job.placed/other", 404), ("GET", f"{views}?watch=true", 405),
                                 ("GET", f"{views}?labelSelector=a%3Db", 400), ("DELETE", f"{views}/job.placed", 405),
                                 ("GET", f"{JOB_VIEW.path()}/job.placed", 404),
                                 ("GET", WORKER_VIEW.path(world.ns), 404),
                                 ("GET", f"{views}/job.placed/log", 400)]:
        reply = world.manager.send(method, path)
        assert (reply.status, reply.json["kind"]) == (status, "Status"), path


def test_pending_workloads_are_in_order_and_users_see_only_their_namespace(world):
    queue = world.queue([world.bare], quota={"cpu": 1})
    other = world.namespace()
    world.local_queue("theirs", queue, other)
    jobs = []
    for priority, name, namespace in [(10, "low", world.ns), (30, "high", other), (20, "middle", world.ns)]:
        rank = world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(world.name("rank"), value=priority))
        jobs.append(world.job(name=name, namespace=namespace, cpu=2,
                              labels={"kueue.x-k8s.io/priority-class": rank["metadata"]["name"]}))
    for job in jobs:
        world.wait_pending(job, "cpu")

    def pending(client, path):
        return [(item["metadata"]["ownerReferences"][0]["name"], item["priority"], item["localQueueName"],
                 item["positionInClusterQueue"], item["positionInLocalQueue"])
                for item in client.request("GET", path).json["items"]]

    whole = f"/apis/{VISIBILITY_API}/clusterqueues/{queue}/pendingworkloads"
    local = f"/apis/{VISIBILITY_API}/namespaces/{world.ns}/localqueues/{queue}/pendingworkloads"
    order = [("high", 30, "theirs", 0, 0), ("middle", 20, queue, 1, 0), ("low", 10, queue, 2, 1)]
    assert pending(world.manager, whole) == order
    assert pending(world.manager, f"{whole}?offset=1&limit=1") == order[1:2]
    assert world.manager.send("GET", f"{whole}?limit=-1").status == 400
    assert world.manager.send("GET", whole.replace(queue, "absent")).status == 404

    user = viewer(world).client
    assert pending(user, local) == order[1:]
    assert [(view["job"]["name"], view["position"]) for view in user.list(JOB_VIEW, world.ns)] == [
        ("low", 3), ("middle", 2)]
    for path in (whole, JOB_VIEW.path(), JOB_VIEW.path(other), JOB_VIEW.path(other, "job.high"), WORKER_VIEW.path()):
        assert user.send("GET", path).status == 403, path
    assert user.send("GET", JOB_VIEW.path(world.ns, "job.high")).status == 404
    assert world.davit.client().send("GET", JOB_VIEW.path(), headers={"X-Remote-User": "admin"}).status == 401


def test_the_registration_is_verified_and_put_back(world):
    for name in ("v1alpha1.davit.dev", "v1beta2.visibility.kueue.x-k8s.io"):
        before = world.manager.get(kinds.API_SERVICE, name)
        assert before["spec"]["caBundle"] and not before["spec"].get("insecureSkipTLSVerify")
        world.manager.patch(before, {"spec": {"caBundle": None, "insecureSkipTLSVerify": True,
                                              "service": {"name": "kueue-visibility-server"}}})
        eventually(lambda: world.manager.refresh(before)["spec"] == before["spec"])
    wait_read_api(world)
