"""A Job that is preempted and drained through Davit runs the same pods, and ends the same, as one that is merely
suspended on a worker. DAVIT_JOB_SEEDS chooses the seeds, as for test_job_stories.py."""

import random
from dataclasses import dataclass

import pytest

from harness import Script, condition, eventually, kinds
from job_stories.history import has_finished, result
from job_stories.seeds import seeds
from localfleet.simulated_pod import FOREVER, PREFIX, completion_index, has_ended
from queueing import priority

AT_ONCE = 6
ROUNDS = 3


@dataclass
class Twin:
    home: object
    job: dict

    def pods(self, world):
        if self.home is world.manager:
            return [(pod.cluster, pod.obj) for pod in world.pods(self.job)]
        own = f"job-name={self.job['metadata']['name']}"
        return [(self.home, pod) for pod in self.home.list(kinds.POD, world.ns, own)]

    def live(self, world):
        return sorted(((cluster, pod) for cluster, pod in self.pods(world) if not has_ended(pod)),
                      key=lambda each: completion_index(each[1]) or 0)


class Story:
    """All its remaining work runs at once, so that the twins have the same pods whatever the order."""

    def __init__(self, world, queue, seed):
        self.world, self.dice, self.seed = world, random.Random(seed), seed
        self.left = self.dice.randint(ROUNDS + 1, ROUNDS + 3)
        sort = ("counted", "indexed", "split")[seed % 3]
        spec = {"completions": self.left, "parallelism": self.left, "cpu": 1,
                "script": Script(seconds=FOREVER, stop_exit_code=self.dice.choice([0, 143]))}
        self.may_fail = sort != "counted" and self.dice.random() < 0.6
        spec.update({"completionMode": "Indexed"} if sort != "counted" else {})
        spec.update({"backoffLimit": None, "backoffLimitPerIndex": 0} if self.may_fail else {})
        marks = {"davit.dev/split": "indexes"} if sort == "split" else None
        self.direct = Twin(world.worker2, world.worker2.create(world.job_manifest("", **spec)))
        self.dispatched = Twin(world.manager, world.job(queue, annotations=marks, **spec))

    def running(self):
        def found():
            both = [twin.live(self.world) for twin in (self.direct, self.dispatched)]
            for pods in both:
                states = [(pod["status"]["phase"], "deletionTimestamp" in pod["metadata"]) for _, pod in pods]
                assert states == [("Running", False)] * self.left
            return both

        both = eventually(found, f"seed {self.seed} to run {self.left} Pods", 90)
        expected, actual = ([completion_index(pod) for _, pod in pods] for pods in both)
        assert actual == expected, f"seed {self.seed}"
        return both

    def end_pods(self, count):
        codes = {position: int(self.may_fail and self.dice.random() < 0.4)
                 for position in self.dice.sample(range(self.left), count)}
        for pods in self.running():
            for position, code in codes.items():
                cluster, pod = pods[position]
                cluster.annotate(pod, {f"{PREFIX}seconds": "0", f"{PREFIX}exit-code": str(code)})
        self.left -= count

    def suspend_direct(self):
        twin = self.direct
        twin.home.patch(twin.job, {"spec": {"suspend": True}})

    def resume_direct(self):
        twin = self.direct
        eventually(lambda: condition(twin.home.refresh(twin.job), "Suspended", "True") and not twin.live(self.world))
        twin.home.patch(twin.job, {"spec": {"suspend": False}})

    def compare(self):
        twins = (self.direct, self.dispatched)
        eventually(lambda: all(has_finished(twin.home.refresh(twin.job)) for twin in twins), f"seed {self.seed}", 90)
        expected, actual = (result(twin.home.refresh(twin.job)) for twin in twins)
        assert actual == expected, f"seed {self.seed}"


def evict_all(world, queue, stories, turn):
    attempts = {pod["metadata"]["uid"] for story in stories for _, pod in story.dispatched.live(world)}
    workers = [world.davit.cluster_object(worker) for worker in (world.worker1, world.worker2)]
    urgent = world.job(queue, cpu=100, labels=priority(world, 100)) if turn % 2 else None
    for worker in [] if urgent else workers:
        world.manager.annotate(worker, {"davit.dev/state": "Draining"})
    eventually(lambda: not attempts & {pod["metadata"]["uid"] for story in stories
                                       for _, pod in story.dispatched.live(world)}, "the evictions", 90)
    if urgent:
        world.manager.delete(urgent)
    for worker in workers:
        world.manager.annotate(worker, {"davit.dev/state": None})


@pytest.mark.slow
def test_through_preemptions_and_drains_no_finished_index_runs_again(world):
    for worker in (world.worker1, world.worker2):
        world.nodes(worker, {"cpu": 200})
    queue = world.queue(quota={"cpu": 100}, preemption={"withinClusterQueue": "LowerPriority"})
    chosen = seeds(default=AT_ONCE)
    for first in range(0, len(chosen), AT_ONCE):
        stories = [Story(world, queue, seed) for seed in chosen[first:first + AT_ONCE]]
        for turn in range(ROUNDS):
            for story in stories:
                story.end_pods(1)
            for story in stories:
                story.running()
                story.suspend_direct()
            evict_all(world, queue, stories, turn)
            for story in stories:
                story.resume_direct()
        for story in stories:
            story.end_pods(story.left)
        for story in stories:
            story.compare()
