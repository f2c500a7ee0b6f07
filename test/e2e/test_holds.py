"""Shares, turns and backfill, under the real Job controller and kube-scheduler."""

import json
from datetime import datetime, timezone

import pytest

from harness import GPU, eventually
from queueing import edit, evictions, hold

pytestmark = pytest.mark.davit(config={"davit": {"starvationTimeout": "1s"}})

NODE = {"gpu": 8}
PIN = "davit.dev/clusters"


def limited(seconds):
    return {"kueue.x-k8s.io/max-exec-time-seconds": str(seconds)}


def wait_start(world, job):
    """What the job's view says of its start, once it has a hold."""
    return eventually(lambda: json.loads(cli(world, "why", job["metadata"]["name"], "-o", "json")).get("start"))


def cli(world, *args):
    done = world.cli("-n", world.ns, *args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def seconds_until(time):
    return (datetime.fromisoformat(time.replace("Z", "+00:00")) - datetime.now(timezone.utc)).total_seconds()


def teams(world, workers, *gpus, **spec):
    """A queue for each amount, all in one cohort."""
    flavor, cohort = world.flavor(), world.name("cohort")
    return [world.queue(workers, flavors={flavor: {"cpu": 99, GPU: each}}, cohortName=cohort, **spec) for each in gpus]


def test_an_owner_gets_its_quota_back_from_borrowers_on_two_workers(world):
    world.nodes(world.worker1, NODE, NODE)
    world.nodes(world.worker2, NODE)
    owner, guest = teams(world, [world.worker1, world.worker2], 16, 0, preemption={"reclaimWithinCohort": "Any"})
    guests = [world.job(guest, gpu=8, annotations={PIN: worker.name}) for worker in (world.worker1, world.worker2)]
    for job in guests:
        world.wait_running(job)
    world.wait_running(world.job(owner, gpu=8, pods=2), pods=2, on=world.worker1)
    assert all(evictions(world, job) for job in guests)


def test_a_large_job_gets_its_turn_while_quota_is_short(world):
    world.nodes(world.worker1, NODE, NODE, NODE)
    world.queue([world.worker1], quota={GPU: 16})
    first = world.job(gpu=8)
    world.wait_running(first)
    large = hold(world, why="quota", gpu=8, pods=2)
    assert wait_start(world, large)["unknown"] == "a job that it waits for has no time limit"
    later = hold(world, why="held for a waiting job", gpu=8)
    world.davit.stop()
    world.davit.start()
    wait_start(world, large)
    world.finish(first)
    world.wait_running(large, pods=2)
    assert not world.ledger.runs(later)


def test_a_borrower_s_hold_blocks_no_team_within_its_quota(world):
    world.nodes(world.worker1, NODE, NODE)
    ours, theirs = teams(world, [world.worker1], 8, 48)
    world.wait_running(world.job(theirs, gpu=8))
    wait_start(world, hold(world, ours, gpu=8, pods=2))
    hold(world, ours, "held for a waiting job", gpu=8)
    world.wait_running(world.job(theirs, gpu=8))


def test_short_jobs_fill_the_gap_before_a_start_time(world):
    world.nodes(world.worker1, NODE, NODE)
    world.queue([world.worker1])
    long = world.job(name="long", gpu=8, activeDeadlineSeconds=3600)
    world.wait_running(long)
    large = hold(world, name="large", gpu=8, pods=2)
    told = wait_start(world, large)
    assert told["waitsFor"] == ["job/long"] and 3500 < seconds_until(told["by"]) < 3632
    assert f"starts by {told['by']}. It waits for job/long to end." in cli(world, "why", "large")
    heading, *lines = cli(world, "jobs").splitlines()
    assert heading.endswith("STARTS-BY") and [line.split()[-1] for line in lines] == [told["by"], "-"]

    too_long = hold(world, why="held for a waiting job", gpu=4, labels=limited(7200))
    short = world.job(gpu=4, labels=limited(60))
    world.wait_running(short)
    edit(world, long, activeDeadlineSeconds=9000)
    world.wait_running(too_long)
    assert 8900 < seconds_until(wait_start(world, large)["by"]) < 9032
    for job in (short, too_long, long):
        world.finish(job)
    world.wait_running(large, pods=2)


def test_a_job_goes_where_its_pods_can_keep_apart_or_together(world):
    def zone(name):
        return {**NODE, "labels": {"zone": name}}

    def affinity(sort, name):
        term = {"labelSelector": {"matchLabels": {"job-name": name}}, "topologyKey": "zone"}
        return {"affinity": {sort: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}

    world.nodes(world.worker1, zone("a"))
    world.nodes(world.worker2, zone("a"), zone("b"), zone("b"))
    world.queue()
    together = world.job(name="together", gpu=6, pods=2, pod=affinity("podAffinity", "together"))
    world.wait_running(together, pods=2, on=world.worker2)
    apart = world.job(name="apart", gpu=1, pods=2, pod=affinity("podAntiAffinity", "apart"))
    world.wait_running(apart, pods=2, on=world.worker2)
    ports = world.job_manifest(pods=3)
    ports["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    world.wait_running(world.manager.create(ports), pods=3, on=world.worker2)
    hold(world, why="2 of 3 pods fit", name="three", pods=3, pod=affinity("podAntiAffinity", "three"))
