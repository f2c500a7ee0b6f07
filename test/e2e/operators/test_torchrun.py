"""Real torchrun in a HyperJob's pods, which have nothing but what Davit gave them."""

import os
import re

import pytest

from harness import condition, eventually
from harness.hyperjobs import Submitted, drain, hyperjob, replicated, task, torch, wait_volcano
from pod_processes import BALANCER, PodProcesses

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")

TRAIN = """
import pathlib, sys, time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
value = torch.tensor([2 ** dist.get_rank()])
dist.all_reduce(value)
print(f"rank {dist.get_rank()} of {dist.get_world_size()} has {value.item()}", flush=True)
orders = pathlib.Path(sys.argv[0]).with_name("orders")
go_on = torch.ones(1)
while go_on.item():
    if orders.read_text() == f"crash {dist.get_rank()}":
        sys.exit(3)
    time.sleep(0.1)
    go_on[0] = orders.read_text() != "finish"
    dist.all_reduce(go_on, dist.ReduceOp.MIN)
dist.destroy_process_group()
"""


class Training:
    """Two parts, on worker1 and worker2 at first. Only the first part's pods are in DNS."""

    def __init__(self, world, processes, directory):
        self.world, self.processes, self.script = world, processes, directory / "train.py"
        self.script.write_text(TRAIN)
        self.order("")

    def order(self, text):
        self.script.with_name("orders").write_text(text)

    def submit(self, backend, pods, per_pod=1, host=None, env=()):
        first, second = task(pods, gpu=16 // pods), task(pods, gpu=16 // pods)
        for each in (first, second):
            each["template"]["spec"]["containers"][0]["command"] = ["torchrun", str(self.script)]
        first["template"]["spec"]["subdomain"] = "ranks"
        first["template"]["spec"]["containers"][0]["env"] = list(env)
        host = host or f"{{pod}}.ranks.{self.world.ns}.svc.{{worker}}.local"
        for worker in self.world.workers[:2]:
            self.world.nodes(worker, {"gpu": 16})
        self.job = Submitted(self.world, hyperjob(
            self.world, self.world.queue(), replicated(first, name="a"), replicated(second, name="b"),
            plugins=torch(f"{host}:29400", f"--rdzv-backend={backend}", f"--nproc-per-node={per_pod}")))
        parts = self.job.wait_parts(2)
        assert parts["hj-a-0"].cluster is not parts["hj-b-0"].cluster
        return parts

    def wait(self, check, what):
        def synced():
            self.processes.sync(self.job.obj)
            return check()

        return eventually(synced, what, timeout=240)

    def wait_sums(self, size, skip=0):
        """Until each rank has all-reduced. Returns the host name of each."""
        def lines():
            found = [(each.hostname, *map(int, numbers)) for each in self.processes.started[skip:]
                     for numbers in re.findall(r"rank (\d+) of (\d+) has (\d+)", each.log.read_text())]
            return len(found) >= size and found

        found = sorted(self.wait(lines, f"{size} ranks to all-reduce"), key=lambda line: line[1])
        assert [line[1:] for line in found] == [(rank, size, 2 ** size - 1) for rank in range(size)]
        return [line[0] for line in found]

    def end(self, order, outcome):
        self.order(order)
        self.wait(lambda: self.job.current()["status"].get("conditions"), "the HyperJob to end")
        assert condition(self.job.current(), outcome, "True"), self.job.states()


@pytest.fixture(params=["without-volcano", "with-volcano"])
def training(request, world, operators, tmp_path):
    on_volcano = request.param == "with-volcano"
    operators.need("torchrun", *["volcano"] * on_volcano)
    wait_volcano(world, world.workers[:2], on_volcano)
    processes = PodProcesses(world, tmp_path, operators.directory.absolute())
    yield Training(world, processes, tmp_path)
    processes.close()
    for each in processes.started:
        request.node.add_report_section("teardown", f"{each.hostname} at {each.address}", each.log.read_text()[-3000:])


def test_c10d_forms_one_group_over_two_workers(training):
    training.submit("c10d", pods=2)
    assert len(set(training.wait_sums(4))) == 4
    training.end("finish", "Completed")
    assert training.job.count("succeeded") == 4


def test_a_static_group_restarts_whole_with_the_same_ranks(world, training):
    parts = training.submit("static", pods=2)
    ranks = training.wait_sums(4)
    assert ranks == ["hj-a-0-worker-0", "hj-a-0-worker-1", "hj-b-0-worker-0", "hj-b-0-worker-1"]
    parts["hj-b-0"].cluster.add_node("late", gpu=16)
    drain(world, parts["hj-a-0"].cluster)
    assert training.wait_sums(4, skip=4) == ranks
    training.end("finish", "Completed")
    assert training.job.eviction_reasons() == ["PartEvicted", "WorkerDraining"]


def test_a_rendezvous_behind_a_balancer_and_a_rank_that_crashes(world, training):
    training.processes.balanced = "hj-a-0-worker-0"
    training.submit("c10d", pods=1, per_pod=2, host=BALANCER, env=[{"name": "PET_RDZV_CONF", "value": "is_host=1"}])
    training.wait_sums(4)
    training.end("crash 3", "Failed")
    world.wait_stopped(training.job.obj)
    assert len(training.job.runs()) == 2
