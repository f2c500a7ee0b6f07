"""Thousands of jobs while processes are killed at random. It uses the release build, whose memory means something."""

import contextlib
import os
import random
import subprocess
from pathlib import Path

import pytest

from harness import BIN, ROOT, ApiError, condition, eventually, job_status, kinds
from harness.usage import gpu_seconds, pods_gpu_seconds
from localfleet.client import NETWORK_ERRORS
from localfleet.simulated_pod import has_ended

ROUNDS, JOBS_PER_ROUND, WITH_PODS = 8, 250, 10
LAST_ROUND_THAT_KILLS_MANAGERS = 4
GPU_JOB_SECONDS = range(15, 45, 3)


@pytest.fixture
def release(world):
    subprocess.run([ROOT / "hack/build"], check=True, stdout=subprocess.DEVNULL)

    def switch(binaries):
        for program in world.davit.programs.values():
            program.binaries = binaries
        world.davit.stop()
        world.davit.start()
        for worker in world.workers:
            world.davit.start_agent(worker)

    switch(ROOT / "build/release/bin")
    yield
    switch(BIN)


def footprint(program):
    status = Path(f"/proc/{program.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024, len(os.listdir(f"/proc/{program.pid}/fd"))


class Chaos:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)

    def kill_manager(self):
        self.random.choice(self.world.davit.replicas).kill()
        self.world.davit.start()

    def kill_agent(self):
        worker = self.random.choice([self.world.bare, self.world.worker1])
        self.world.davit.agent(worker).kill()
        self.world.davit.start_agent(worker)

    def kill_api_server(self, spare_manager):
        cluster = self.random.choice([self.world.bare, self.world.worker1] + [self.world.manager] * (not spare_manager))
        cluster.stop()
        cluster.resume()

    def plan(self, with_managers):
        """Faults, by the number of jobs after which each strikes."""
        faults = [self.kill_agent, lambda: self.kill_api_server(not with_managers)]
        faults += [self.kill_manager] * with_managers
        return dict(zip(self.random.sample(range(JOBS_PER_ROUND), len(faults)), faults))


def submit(world, manifest):
    def stored():
        with contextlib.suppress(ApiError, *NETWORK_ERRORS):
            world.manager.create(manifest)
        return world.manager.refresh(manifest)

    return eventually(stored, "the job to be accepted", timeout=60)


def account_of(world, job):
    return {"name": job["metadata"]["name"], "spec": job["spec"], "status": job["status"],
            "workloads": [each.get("status") for each in world.workloads(job)],
            "copies": [(copy.cluster.name, copy.obj["status"]) for copy in world.copies(job)],
            "events": [(event["reason"], event["message"]) for event in world.events(job)]}


def run_round(world, queues, faults, gpu_jobs):
    ran = set()

    def play_controller():
        for copy in world.bare.list(kinds.JOB, world.ns):
            if copy["metadata"]["uid"] not in ran:
                ran.add(copy["metadata"]["uid"])
                world.bare.set_status(copy, job_status(copy, "Complete"))

    jobs = []
    for index in range(JOBS_PER_ROUND):
        jobs.append(submit(world, world.job_manifest(queues[index < WITH_PODS], seconds=0)))
        if index % (JOBS_PER_ROUND // len(GPU_JOB_SECONDS)) == 0:
            play_controller()
            # One at a time, so that they meet different faults and their times are not all cut alike.
            submit(world, gpu_jobs.pop())
        if index in faults:
            faults[index]()

    def all_complete():
        play_controller()
        stored = world.manager.list(kinds.JOB, world.ns)
        unfinished = [job for job in stored if not condition(job, "Complete", "True")]
        assert not unfinished, f"{len(unfinished)} unfinished, such as {account_of(world, unfinished[0])}"
        return len(stored) == JOBS_PER_ROUND

    eventually(all_complete, "every job to complete", timeout=180)
    for queue in queues:
        eventually(lambda: world.manager.get(kinds.CLUSTER_QUEUE, queue)["status"]["reservingWorkloads"] == 0)
    started = sorted(copy.label("davit.dev/job-uid") for copy in world.ledger.copies()
                     if copy.first["metadata"]["namespace"] == world.ns)
    assert started == sorted(job["metadata"]["uid"] for job in jobs), "each job has exactly one copy"
    assert not world.ledger.overlaps()
    world.manager.request("DELETE", f"/apis/batch/v1/namespaces/{world.ns}/jobs?propagationPolicy=Background")
    eventually(lambda: not world.manager.list(kinds.WORKLOAD, world.ns, metadata_only=True), "no Workloads", 120)
    eventually(lambda: not any(worker.list(kinds.JOB, world.ns) for worker in world.workers), "no copy to be left", 60)
    eventually(lambda: not world.worker1.list(kinds.POD, world.ns), "no Pods", 60)
    world.ledger.forget()


@pytest.mark.slow
@pytest.mark.davit(replicas=2)
def test_soak(world, release):
    seed = int(os.environ.get("DAVIT_SOAK_SEED", random.randrange(1 << 32)))
    print(f"DAVIT_SOAK_SEED={seed}")
    chaos = Chaos(world, seed)
    queues = [world.queue([world.bare], quota={"cpu": 10}), world.queue([world.worker1])]
    # These GPU jobs run through the faults. They are not deleted, so no crash excuses a second of theirs.
    billed = world.namespace()
    world.queue([world.worker1], namespace=billed)
    footprints = []
    for number in range(1, ROUNDS + 1):
        gpu_jobs = [world.job_manifest(namespace=billed, gpu=1, seconds=seconds + chaos.random.random())
                    for seconds in GPU_JOB_SECONDS]
        run_round(world, queues, chaos.plan(number <= LAST_ROUND_THAT_KILLS_MANAGERS), gpu_jobs)
        leader = world.davit.leader()
        footprints.append((leader.pid, *footprint(leader)))
    print("the leader's process, MB and descriptors after each round:", footprints)

    eventually(lambda: all(condition(job, "Complete", "True") for job in world.manager.list(kinds.JOB, billed)),
               "the GPU jobs to complete", timeout=120)
    pods = world.worker1.list(kinds.POD, billed)
    assert len(pods) == len(GPU_JOB_SECONDS) * ROUNDS and all(map(has_ended, pods))
    counted, real = gpu_seconds(world, namespace=billed)[billed], pods_gpu_seconds(pods)
    print(f"GPU-seconds: {counted:.1f} counted, {real:.0f} by the pods' own times")
    assert counted == pytest.approx(real, rel=0.01)

    (first_pid, first_mb, first_descriptors), (pid, mb, descriptors) = footprints[-4], footprints[-1]
    assert pid == first_pid
    assert mb <= first_mb + 4
    # Connection pools fill and drain, and one leak per job would add 750.
    assert descriptors <= first_descriptors + 40
