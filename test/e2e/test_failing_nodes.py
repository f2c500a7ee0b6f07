"""A node that fails the pods of unrelated jobs is named, and new jobs keep off it."""

from harness import Script, eventually
from harness.views import output, wait_read_api

BAD = "node-0"
HOSTNAME = "kubernetes.io/hostname"


def fail_on_bad_node(world, namespace):
    job = world.job(namespace=namespace, script=Script(seconds=0, exit_code=1), pod={"nodeSelector": {HOSTNAME: BAD}})
    world.wait_condition(job, "Failed")


def test_a_node_that_fails_unrelated_jobs_is_named_and_then_avoided(world):
    # The scheduler would choose the bad one, which is the emptiest.
    world.nodes(world.worker1, {"cpu": 64}, *[{"cpu": 2}] * 3)
    queue, other = world.queue([world.worker1]), world.namespace()
    world.local_queue(queue, queue, other)
    world.wait_running(world.job(pod={"nodeSelector": {HOSTNAME: "node-1"}}))
    for _ in range(3):
        fail_on_bad_node(world, world.ns)
    worker = world.davit.cluster_object(world.worker1)
    world.wait_condition(worker, "davit.dev/NodesHealthy", "False", message=f"node {BAD} and on no other. It stays")

    fail_on_bad_node(world, other)
    world.wait_condition(worker, "davit.dev/NodesHealthy", "False", message="New jobs keep off it until")
    assert world.davit.metric("davit_worker_failing_node", cluster="worker1", node=BAD, avoided="true") == 4
    wait_read_api(world)
    assert f"failed on node {BAD}" in world.cli("doctor", "-n", world.ns).stdout

    small = world.job(cpu=1, pods=3)
    world.wait_running(small, pods=3)
    assert BAD not in {pod.obj["spec"]["nodeName"] for pod in world.pods(small)}
    large = world.job(cpu=32)
    world.wait_pending(large, "is too small")
    assert f"failed on node {BAD}" in output(world, "why", f"job/{large['metadata']['name']}", "-n", world.ns)

    # A node that is replaced has no past.
    world.manager.delete(large)
    world.nodes(world.worker1)
    eventually(lambda: world.davit.metric("davit_worker_failing_node", cluster="worker1", node=BAD) is None)
