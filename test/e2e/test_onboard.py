"""`kubectl davit onboard`, and the namespaces that the manager then makes on workers."""

import pytest

from harness import eventually, kinds
from harness.leftovers import multikueue_kubeconfig

ENFORCE = "pod-security.kubernetes.io/enforce"


@pytest.fixture
def team(world):
    return kinds.NAMESPACE.new(world.name("team"))


def onboard(world, team, queue, *flags):
    return world.cli("onboard", team["metadata"]["name"], "--queue", queue, *flags)


def level(cluster, team):
    return cluster.exists(team) and cluster.refresh(team)["metadata"]["labels"].get(ENFORCE)


def test_a_team_gets_its_namespace_on_present_and_later_workers(world, team):
    name, queue = team["metadata"]["name"], world.queue([world.worker1, world.worker2])
    own = world.worker2.add_namespace(name, {ENFORCE: "restricted"})
    planned = onboard(world, team, queue, "--dry-run")
    assert f"manager: namespace/{name} created (dry run)" in planned.stdout and "worker2: " in planned.stdout
    assert not world.manager.exists(team)

    done = onboard(world, team, queue, "--pod-security=baseline")
    assert done.returncode == 0, done.stderr
    assert f"worker1: namespace/{name} ready" in done.stdout
    assert f"worker2: namespace/{name} is the worker's own" in done.stdout
    assert level(world.manager, team) == level(world.worker1, team) == "baseline" and not world.bare.exists(team)
    assert onboard(world, team, queue).stdout.count("unchanged") == 2

    world.davit.restart()
    world.manager.patch(kinds.MULTIKUEUE_CONFIG.new(queue), {"spec": {"clusters": ["worker3", "worker2"]}})
    eventually(lambda: level(world.bare, team) == "baseline", "the namespace on the new worker")
    world.wait_copy(world.job(queue, namespace=name), on=world.bare)

    onboard(world, team, queue, "--pod-security=privileged")
    eventually(lambda: level(world.bare, team) == "privileged", "the level to follow")
    assert world.worker2.refresh(own) == own and level(world.worker1, team) == "baseline"


def test_onboard_names_what_is_in_the_way(world, team):
    queue, closed = world.queue([world.bare]), world.queue(wait=False, namespaceSelector={"matchLabels": {"a": "b"}})
    for args, cause in [((team, "absent"), "there is no ClusterQueue absent"),
                        ((team, closed), "would admit no job"),
                        ((team, queue, "--pod-security=high"), "--pod-security takes"),
                        ((kinds.NAMESPACE.new("kube-system"), queue), "belongs to Kubernetes"),
                        ((kinds.NAMESPACE.new(world.ns), queue, "--local-queue", closed), "another --local-queue")]:
        refused = onboard(world, *args)
        assert refused.returncode == 1 and cause in refused.stderr
    assert not world.manager.exists(team)

    world.davit.set_kubeconfig(world.bare, multikueue_kubeconfig(world, world.bare))
    eventually(lambda: "may not get serviceaccounts" in world.cli("doctor", "-n", world.ns).stdout)
    refused = onboard(world, team, queue)
    assert "worker3: Davit may not create the namespace" in refused.stdout and "join again" in refused.stderr
